//! Findings about paths that lead to an answer, but not with one whole FlowFile of an open request.

use std::collections::VecDeque;

use foldhash::HashSet;

use super::Outlet;
use super::paths::{Paths, defragments, splits};
use crate::flow::{Code, Diagnostic};
use crate::processor::requests::TOKEN;
use crate::processor::{Copies, Relationship};

/// The outlets in `reported` have a finding already.
pub(super) fn report(paths: &Paths, reported: &HashSet<Outlet>) {
    let gathering = Gathering::of_steps(paths);
    for step in (0..paths.graph.steps.len()).filter(|step| !paths.is_opaque(*step)) {
        for outlet in paths.outlets(step).filter(|outlet| !reported.contains(outlet)) {
            no_request(paths, outlet);
            if paths.gets_requests[step] && paths.keeps_request(outlet) {
                via(paths, outlet);
                partial_answer(paths, outlet, &gathering);
            }
        }
        if paths.gets_requests[step] {
            several_answers(paths, step);
        }
    }
}

fn no_request(paths: &Paths, outlet: Outlet) {
    let step = &paths.graph.steps[outlet.0];
    let name = step.name;
    let (label, help) = if step.is_source() && !paths.opens(outlet.0) {
        let help = "if this source is an HTTP listener, give it `reply: true`; \
            otherwise keep its FlowFiles away from the answer";
        ("this source holds no request open".to_owned(), help)
    } else if !paths.gets_requests[outlet.0] || paths.keeps_request(outlet) {
        return;
    } else if paths.is_after_answer(outlet) {
        let help = "a request has one answer, so remove one of the two steps from this path";
        ("this step has already answered".into(), help)
    } else {
        let help = "keep these FlowFiles away from the answer";
        (format!("this step does not keep `{TOKEN}`"), help)
    };
    let Some(responder) = paths.wires(outlet).iter().find_map(|it| paths.responder[paths.to(*it)])
    else {
        return;
    };
    let responder = paths.graph.steps[responder].name;
    let message = format!("`{responder}` has no request to answer for a FlowFile from `{name}`");
    let finding = Diagnostic::error(Code::NoRequest, message).at(name.span()).label(label);
    paths.graph.cx.report(finding.related(responder.span(), "its FlowFiles reach this").help(help));
}

fn via(paths: &Paths, outlet: Outlet) {
    for wire in paths.wires(outlet).iter().map(|wire| &paths.graph.wires[*wire]) {
        let (Some(via), Some(responder)) =
            (wire.setting(|it| it.via.as_ref()), paths.responder[wire.to])
        else {
            continue;
        };
        let responder = paths.graph.steps[responder].name;
        let message = format!("a request cannot cross `via` on its way to `{responder}`");
        let finding = Diagnostic::error(Code::UnansweredRequest, message)
            .at(via.name.span())
            .note("another engine may take the FlowFile, but only this one has the client's connection")
            .help("remove `via`, or move it after the answer or to a branch beside it");
        paths.graph.cx.report(finding);
    }
}

/// How well the FlowFiles that come to a step are gathered before an answer, on the worst path.
#[derive(Clone, Copy)]
struct Gathering {
    /// How many of the splits before the step are undone.
    merges: usize,
    responder: usize,
}

impl Gathering {
    /// More nested splits than this are not told apart, which bounds the search.
    const MOST_MERGES: usize = 8;

    /// An error in one piece may well answer for the whole request, so errors are left out.
    fn of_steps(paths: &Paths) -> Vec<Option<Self>> {
        let graph = paths.graph;
        let at_answer = |step| paths.responds(step).then_some(Self { merges: 0, responder: step });
        let mut all: Vec<_> = (0..graph.steps.len()).map(at_answer).collect();
        let mut queue: VecDeque<_> = all.iter().flatten().map(|it| (it.responder, *it)).collect();
        while let Some((step, after)) = queue.pop_front() {
            for &wire in &graph.steps[step].incoming {
                let merges = match graph.relationship(wire).filter(|it| !it.is_for_errors()) {
                    None => continue,
                    Some(it) if defragments(it) => Self::MOST_MERGES.min(after.merges + 1),
                    Some(it) if splits(it) => after.merges.saturating_sub(1),
                    Some(_) => after.merges,
                };
                let from = graph.wires[wire].from;
                if all[from].is_none_or(|known| merges < known.merges) {
                    let before = Self { merges, ..after };
                    all[from] = Some(before);
                    queue.push_back((from, before));
                }
            }
        }
        all
    }
}

fn partial_answer(paths: &Paths, outlet: Outlet, gathering: &[Option<Gathering>]) {
    if !splits(paths.relationship(outlet)) {
        return;
    }
    let mut next = paths.wires(outlet).iter().filter_map(|wire| gathering[paths.to(*wire)]);
    let Some(Gathering { responder, .. }) = next.find(|it| it.merges == 0) else { return };
    let name = paths.graph.steps[outlet.0].name;
    let responder = paths.graph.steps[responder].name;
    let message = format!("`{responder}` would answer with only the first piece from `{name}`");
    let help = format!(
        "merge the pieces with `defragment: true` before the answer, or answer from `{name}.{}`",
        Relationship::ORIGINAL
    );
    let finding = Diagnostic::error(Code::PartialAnswer, message)
        .at(name.span())
        .label("this splits a request")
        .related(responder.span(), "each piece reaches this");
    paths.graph.cx.report(finding.help(help));
}

/// Warns if two copies of one FlowFile leave `step`, and each can answer.
fn several_answers(paths: &Paths, step: usize) {
    let mut original = None;
    let mut other = None;
    for outlet in paths.outlets(step).filter(|outlet| paths.keeps_request(*outlet)) {
        let wires = paths.wires(outlet).iter().copied();
        let mut answering = wires.filter(|wire| paths.direct_answer[paths.to(*wire)].is_some());
        let Some(first) = answering.next() else { continue };
        if let Some(second) = answering.next() {
            return warn_of_race(paths, step, [first, second]);
        }
        let relationship = paths.relationship(outlet);
        if relationship.name.as_str() == Relationship::ORIGINAL {
            original = Some(first);
        } else if !relationship.is_for_errors() && !splits(relationship) {
            let can_both_match = paths.copies(step) == Copies::ToMatches
                && relationship.name.as_str() != Relationship::UNMATCHED;
            if can_both_match && let Some(earlier) = other {
                return warn_of_race(paths, step, [earlier, first]);
            }
            other = Some(first);
        }
    }
    if let Some((original, other)) = original.zip(other) {
        warn_of_race(paths, step, [other, original]);
    }
}

fn warn_of_race(paths: &Paths, step: usize, wires: [usize; 2]) {
    let steps = &paths.graph.steps;
    let name = steps[step].name;
    let [first, second] = wires.map(|wire| steps[paths.to(wire)].name);
    let message = format!("two copies of a request leave `{name}`, and each can answer it");
    let finding = Diagnostic::warning(Code::SeveralAnswers, message)
        .at(name.span())
        .note(format!("they go to `{first}` and `{second}`, and the client gets the faster answer"))
        .help(format!("answer on only one branch, or merge the branches with `by: [{TOKEN}]`"));
    paths.graph.cx.report(finding);
}
