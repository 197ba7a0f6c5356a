//! Which steps get requests, and which of them lead to an answer.
//!
//! A step sends each input to `failure`, or else to one of its usual relationships. A step that has
//! `original` sends the input there too. So a step *always answers* if its `failure` does, and
//! either its `original` or each of the others does. Where each route gets a copy, as each query of
//! QueryRecord does, one route is enough. A relationship answers if it makes dead letters, or if
//! one of its connections leads to a step that always answers.

use std::collections::VecDeque;

use super::Outlet;
use crate::check::graph::Graph;
use crate::check::port_steps::INPUT;
use crate::flow::Name;
use crate::processor::requests::TOKEN;
use crate::processor::{
    Answering, Copies, Effect, Relationship, Replies, Route, Start, Unconnected,
};

const FRAGMENT_SET: &str = "fragment.identifier";

pub(super) struct Paths<'a> {
    pub graph: &'a Graph<'a>,
    /// The wires of each relationship of each step.
    wires: Vec<Vec<Vec<usize>>>,
    /// For each step, the nearest step that answers.
    pub responder: Vec<Option<usize>>,
    /// For each step, whether a FlowFile with an open request can get there.
    pub gets_requests: Vec<bool>,
    /// For each step, whether it always answers. An opaque step is taken to.
    pub answers: Vec<bool>,
    /// For each step, the nearest step that answers or is opaque.
    pub nearest_answer: Vec<Option<usize>>,
    /// For each step, the nearest answer that its FlowFiles reach with no merge and no error.
    pub direct_answer: Vec<Option<usize>>,
}

impl<'a> Paths<'a> {
    pub fn of(graph: &'a Graph<'a>) -> Self {
        let mut wires: Vec<_> =
            graph.steps.iter().map(|step| vec![Vec::new(); step.relationships().len()]).collect();
        for (number, wire) in graph.wires.iter().enumerate() {
            if let Some(relationship) = wire.relationship {
                wires[wire.from][relationship].push(number);
            }
        }
        let (responder, gets_requests, answers, nearest_answer, direct_answer) = Default::default();
        let mut paths =
            Self { graph, wires, responder, gets_requests, answers, nearest_answer, direct_answer };
        paths.responder = paths.nearest(|step| paths.responds(step), |_| true);
        paths.gets_requests = paths.find_requests();
        paths.nearest_answer =
            paths.nearest(|step| paths.responds(step) || paths.is_opaque(step), |_| true);
        paths.direct_answer = paths.nearest(
            |step| paths.responds(step),
            |it| matches!(it.start, Start::Input) && !it.is_for_errors(),
        );
        paths.settle_answers();
        paths
    }

    /// The sources whose FlowFiles have open requests.
    pub fn listeners(&self) -> impl Iterator<Item = usize> {
        (0..self.graph.steps.len()).filter(|step| self.opens(*step))
    }

    pub fn opens(&self, step: usize) -> bool {
        self.replies(step) == Replies::Opens || self.is_port_for_requests(step)
    }

    /// In a sub-flow that is checked alone, an input that leads to an answer must bring requests.
    fn is_port_for_requests(&self, step: usize) -> bool {
        let known = self.graph.steps[step].known.as_ref();
        known.is_some_and(|it| it.type_name == INPUT) && self.responder[step].is_some()
    }

    /// Whether the checker cannot tell what the step does with a request.
    pub fn is_opaque(&self, step: usize) -> bool {
        !self.graph.steps[step].is_transparent() && !self.is_port_for_requests(step)
    }

    pub fn copies(&self, step: usize) -> Copies {
        self.graph.steps[step].spec().map_or(Copies::No, |spec| spec.copies)
    }

    fn replies(&self, step: usize) -> Replies {
        self.graph.steps[step].spec().map_or(Replies::No, |spec| spec.replies)
    }

    pub fn responds(&self, step: usize) -> bool {
        self.replies(step) == Replies::Answers
    }

    pub fn can_answer(&self, step: usize) -> bool {
        self.nearest_answer[step].is_some()
    }

    pub fn owes_answer(&self, step: usize) -> bool {
        self.gets_requests[step] && self.answers[step]
    }

    pub fn outlets(&self, step: usize) -> impl Iterator<Item = Outlet> + use<> {
        (0..self.wires[step].len()).map(move |relationship| (step, relationship))
    }

    pub fn wires(&self, (step, relationship): Outlet) -> &[usize] {
        &self.wires[step][relationship]
    }

    pub fn to(&self, wire: usize) -> usize {
        self.graph.wires[wire].to
    }

    pub fn relationship(&self, (step, relationship): Outlet) -> &'a Relationship {
        &self.graph.steps[step].relationships()[relationship]
    }

    /// What a connection from `outlet` has as its `from`.
    pub fn title(&self, outlet: Outlet) -> String {
        let step = self.graph.steps[outlet.0].name;
        match self.relationship(outlet).name.as_str() {
            Relationship::SUCCESS => step.to_string(),
            relationship => format!("{step}.{relationship}"),
        }
    }

    /// The [title](Self::title) of the outlet that `wire` leaves by.
    pub fn start_of(&self, wire: usize) -> String {
        let wire = &self.graph.wires[wire];
        match wire.relationship {
            Some(relationship) => self.title((wire.from, relationship)),
            None => self.graph.steps[wire.from].name.to_string(),
        }
    }

    /// Whether the FlowFiles that leave by `outlet` have been answered.
    pub fn is_after_answer(&self, (step, relationship): Outlet) -> bool {
        self.responds(step) && Route(relationship) == Route::SUCCESS
    }

    /// Whether a FlowFile that leaves by `outlet` is still tied to its request.
    pub fn keeps_request(&self, outlet: Outlet) -> bool {
        let relationship = self.relationship(outlet);
        let is_one_request = match &relationship.start {
            Start::Input => true,
            Start::New => false,
            Start::Merged(by) => {
                by.iter().any(|name| [TOKEN, FRAGMENT_SET].contains(&name.as_str()))
            }
        };
        self.opens(outlet.0) || is_one_request && token_change(relationship).is_none()
    }

    /// Whether `outlet` leads to an answer, for the engine.
    pub fn answering(&self, outlet: Outlet) -> Answering {
        let next = self.wires(outlet).iter().map(|wire| self.to(*wire));
        let mut answering = next.filter(|step| self.answers[*step]).peekable();
        if !self.keeps_request(outlet) || answering.peek().is_none() {
            Answering::No
        } else if answering.any(|step| self.direct_answer[step].is_some()) {
            Answering::Directly
        } else {
            Answering::AfterMerge
        }
    }

    /// The relationships that keep `step` from always answering.
    pub fn unanswered(&self, step: usize) -> Vec<Outlet> {
        let named = |name: &str| {
            self.outlets(step).find(|outlet| self.relationship(*outlet).name.as_str() == name)
        };
        let failure = named(Relationship::FAILURE);
        let original = named(Relationship::ORIGINAL);
        let mut needed: Vec<_> =
            self.outlets(step).filter(|it| ![failure, original].contains(&Some(*it))).collect();
        let reaches =
            |it: &Outlet| self.wires(*it).iter().any(|wire| self.can_answer(self.to(*wire)));
        if self.copies(step) == Copies::ToAll {
            let is_route = |it: &Outlet| !self.relationship(*it).is_for_errors();
            let routes = needed.iter().copied().filter(is_route);
            let best = routes.min_by_key(|it| (!self.is_answered(*it), !reaches(it)));
            needed.retain(|it| !is_route(it) || Some(*it) == best);
        }
        if let Some(original) = original {
            let is_meant = reaches(&original) && !needed.iter().any(reaches);
            if is_meant || self.is_answered(original) {
                needed = vec![original];
            }
        }
        needed.extend(failure);
        needed.retain(|outlet| !self.is_answered(*outlet));
        needed
    }

    fn is_answered(&self, outlet: Outlet) -> bool {
        let step = &self.graph.steps[outlet.0];
        let is_dead_letter = self.wires(outlet).is_empty()
            && !step.dropped[outlet.1]
            && step.spec().is_some_and(|it| it.unconnected(outlet.1) == Unconnected::DeadLetter);
        is_dead_letter || self.is_after_answer(outlet) || self.answering(outlet) != Answering::No
    }

    /// Starts from every step that can answer, and takes away those that need not. So a loop that
    /// answers at each of its exits is taken to answer.
    fn settle_answers(&mut self) {
        let graph = self.graph;
        self.answers = self.nearest_answer.iter().map(Option::is_some).collect();
        let mut is_queued = vec![true; graph.steps.len()];
        let mut queue: VecDeque<_> = (0..graph.steps.len()).rev().collect();
        while let Some(step) = queue.pop_front() {
            is_queued[step] = false;
            if !self.answers[step] || self.is_opaque(step) || self.unanswered(step).is_empty() {
                continue;
            }
            self.answers[step] = false;
            for wire in &graph.steps[step].incoming {
                let from = graph.wires[*wire].from;
                if !std::mem::replace(&mut is_queued[from], true) {
                    queue.push_back(from);
                }
            }
        }
    }

    fn find_requests(&self) -> Vec<bool> {
        let mut found = vec![false; self.graph.steps.len()];
        let mut open: Vec<_> = self.listeners().collect();
        while let Some(step) = open.pop() {
            if std::mem::replace(&mut found[step], true) {
                continue;
            }
            for outlet in self.outlets(step).filter(|outlet| self.keeps_request(*outlet)) {
                open.extend(self.wires(outlet).iter().map(|wire| self.to(*wire)));
            }
        }
        found
    }

    /// For each step, the nearest goal along the relationships that `may_take` allows.
    fn nearest(
        &self,
        is_goal: impl Fn(usize) -> bool,
        may_take: impl Fn(&Relationship) -> bool,
    ) -> Vec<Option<usize>> {
        let graph = self.graph;
        let mut nearest: Vec<_> =
            (0..graph.steps.len()).map(|step| is_goal(step).then_some(step)).collect();
        let mut queue: VecDeque<_> = nearest.iter().flatten().copied().collect();
        while let Some(step) = queue.pop_front() {
            for &wire in &graph.steps[step].incoming {
                let from = graph.wires[wire].from;
                if nearest[from].is_none() && graph.relationship(wire).is_some_and(&may_take) {
                    nearest[from] = nearest[step];
                    queue.push_back(from);
                }
            }
        }
        nearest
    }
}

/// Where a relationship sets or removes the token.
pub(super) fn token_change(relationship: &Relationship) -> Option<&Name> {
    relationship.effects.iter().find_map(|effect| match effect {
        Effect::Set(name, _) | Effect::MaySet(name, _) | Effect::Compute(name, _) => {
            Some(name).filter(|name| name.as_str() == TOKEN)
        }
        Effect::Remove(name) => Some(name).filter(|name| name.as_str() == TOKEN),
        Effect::Prove(_) => None,
    })
}

/// Whether its FlowFiles are the pieces of one input.
pub(super) fn splits(relationship: &Relationship) -> bool {
    let mut effects = relationship.effects.iter();
    effects.any(|it| matches!(it, Effect::Set(name, _) if name.as_str() == FRAGMENT_SET))
}

/// Whether each of its FlowFiles is made of all the pieces of one split.
pub(super) fn defragments(relationship: &Relationship) -> bool {
    matches!(&relationship.start, Start::Merged(by) if by.iter().any(|it| it.as_str() == FRAGMENT_SET))
}
