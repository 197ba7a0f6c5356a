//! Proves that a flow answers each request that one of its sources holds open.
//!
//! `paths` works out which steps always lead to an answer. This module reports the paths that do
//! not. `misuse` reports answers that would be partial, doubled or without a request, and `delays`
//! those that would be late. The specs then say which steps owe an answer, so that the engine can
//! fail a request at once.

mod delays;
mod misuse;
mod paths;

use foldhash::HashSet;

use self::paths::Paths;
use super::graph::Graph;
use super::trace::SHOWN_AT_EACH_END;
use crate::flow::{Code, Diagnostic, Span};
use crate::processor::requests::TOKEN;
use crate::processor::{Answering, Relationship, Replies, Start};

/// A step and one of its relationships, by their numbers.
type Outlet = (usize, usize);

pub(super) fn settle(graph: &mut Graph) {
    let mut specs = graph.steps.iter().filter_map(|step| step.spec());
    // A connection with a mistake may be the one that leads to the answer.
    if graph.is_miswired || specs.all(|spec| spec.replies == Replies::No) {
        return;
    }
    let paths = Paths::of(graph);
    let mut search = Search::new(&paths);
    for source in paths.listeners().filter(|source| !paths.answers[*source]) {
        search.explore(source);
    }
    misuse::report(&paths, &search.reported);
    delays::report(&paths);

    let owing = (0..graph.steps.len()).filter(|step| paths.owes_answer(*step));
    let marks: Vec<(usize, Vec<Answering>)> = owing
        .map(|step| (step, paths.outlets(step).map(|it| paths.answering(it)).collect()))
        .collect();
    for (step, answering) in marks {
        let Some(known) = &mut graph.steps[step].known else { continue };
        known.spec.owes_answer = true;
        for (relationship, answering) in known.spec.relationships.iter_mut().zip(answering) {
            relationship.answering = answering;
        }
    }
}

/// Follows a request through the steps that may not answer it, to each place where it is lost.
struct Search<'a> {
    paths: &'a Paths<'a>,
    /// For each step that was seen, the wire that led there.
    reached_by: Vec<Option<usize>>,
    reported: HashSet<Outlet>,
}

impl<'a> Search<'a> {
    fn new(paths: &'a Paths<'a>) -> Self {
        Self { paths, reached_by: vec![None; paths.answers.len()], reported: HashSet::default() }
    }

    fn explore(&mut self, source: usize) {
        let paths = self.paths;
        let mut open = vec![source];
        while let Some(step) = open.pop() {
            if !paths.can_answer(step) {
                self.follow_dead_end(step);
                continue;
            }
            for outlet in paths.unanswered(step) {
                // One branch of a fan-out needs mending, and that is likely the one with an answer.
                let wires = paths.wires(outlet);
                let nearest = wires.iter().find(|wire| paths.can_answer(paths.to(**wire)));
                match nearest.or(wires.first()) {
                    Some(wire) if paths.keeps_request(outlet) => open.extend(self.enter(*wire)),
                    _ => self.report_outlet(outlet),
                }
            }
        }
    }

    /// No answer lies beyond `step`. That is one mistake, so this reports only one of the paths.
    fn follow_dead_end(&mut self, mut step: usize) {
        let paths = self.paths;
        let mut walked = HashSet::default();
        loop {
            walked.insert(step);
            let name = paths.graph.steps[step].name;
            let Some(outlet) = paths.outlets(step).next() else {
                return self.report(step, name.span(), format!("stays in the queue of `{name}`"));
            };
            let Some(&wire) = paths.wires(outlet).first() else {
                return self.report_outlet(outlet);
            };
            if walked.contains(&paths.to(wire)) {
                return self.report(
                    step,
                    name.span(),
                    format!("stays in the loop through `{name}`"),
                );
            }
            match self.enter(wire) {
                Some(next) => step = next,
                None => return,
            }
        }
    }

    /// The step that `wire` leads to, unless that was seen before.
    fn enter(&mut self, wire: usize) -> Option<usize> {
        let to = self.paths.to(wire);
        self.reached_by[to].is_none().then(|| {
            self.reached_by[to] = Some(wire);
            to
        })
    }

    fn report_outlet(&mut self, outlet: Outlet) {
        self.reported.insert(outlet);
        let paths = self.paths;
        let step = &paths.graph.steps[outlet.0];
        let relationship = paths.relationship(outlet);
        let title = paths.title(outlet);
        if paths.wires(outlet).is_empty() {
            let drop = step.written.drop.iter().find(|name| **name == relationship.name);
            let at = drop.unwrap_or(step.name).span();
            let mut help = format!("add a connection from `{title}` to a step that answers");
            if relationship.is_for_errors() {
                help += ", or remove the `drop` so that the dead letter answers 500";
            } else if relationship.writer.is_some() && paths.can_answer(outlet.0) {
                help += "; to answer with only some of the records, select them with QueryRecord";
            }
            let finding = self.finding(outlet.0, &format!("ends at `{title}`"));
            paths.graph.cx.report(finding.at(at).help(help));
        } else if let Start::New = relationship.start {
            let finding = self.finding(outlet.0, &format!("does not go on in `{title}`"));
            let help =
                format!("answer each request from `{}.{}`", step.name, Relationship::ORIGINAL);
            paths.graph.cx.report(finding.at(step.name.span()).help(help));
        } else if let Start::Merged(_) = relationship.start {
            let finding = self.finding(outlet.0, &format!("is merged with others in `{title}`"));
            let help = format!(
                "answer each request from `{}.{}`, or merge with `by: [{TOKEN}]`",
                step.name,
                Relationship::ORIGINAL
            );
            paths.graph.cx.report(finding.at(step.name.span()).help(help));
        } else {
            let finding = self.finding(outlet.0, &format!("loses its `{TOKEN}` in `{title}`"));
            let at = paths::token_change(relationship).map(|name| name.span());
            let help = format!("leave `{TOKEN}` as it is: it ties the FlowFile to its request");
            paths
                .graph
                .cx
                .report(finding.at(at.unwrap_or_default().or(step.name.span())).help(help));
        }
    }

    fn report(&self, step: usize, at: Span, fate: String) {
        let help = "answer the request before this step, or on a branch beside it";
        self.paths.graph.cx.report(self.finding(step, &fate).at(at).help(help));
    }

    /// Says that a request meets its `fate` at `step`, and by which path.
    fn finding(&self, step: usize, fate: &str) -> Diagnostic {
        let graph = self.paths.graph;
        let before = |wire: &usize| self.reached_by[graph.wires[*wire].from];
        let mut wires: Vec<_> = std::iter::successors(self.reached_by[step], before).collect();
        wires.reverse();
        let source = wires.first().map_or(step, |wire| graph.wires[*wire].from);
        let source = graph.steps[source].name;
        let mut path: Vec<_> = wires.iter().map(|wire| self.paths.start_of(*wire)).collect();
        path.push(graph.steps[step].name.to_string());
        if path.len() > 2 * SHOWN_AT_EACH_END + 1 {
            path.splice(SHOWN_AT_EACH_END..path.len() - SHOWN_AT_EACH_END, ["...".into()]);
        }
        let message = format!("a request to `{source}` gets no answer if it {fate}");
        Diagnostic::error(Code::UnansweredRequest, message)
            .note(format!("the request takes the path {}", path.join(" -> ")))
    }
}
