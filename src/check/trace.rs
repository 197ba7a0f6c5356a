//! Finds a path on which a need is not met, unless the cause has been reported upstream.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;

use foldhash::{HashMap, HashSet};

use super::facts::Facts;
use super::graph::Graph;
use super::propagate::Solution;
use super::shape::Shape;
use crate::processor::Relationship;

/// How many steps are shown at each end of a long path.
pub(super) const SHOWN_AT_EACH_END: usize = 5;

/// What a finding is about: an attribute, or else the content.
pub(super) type Topic = Option<String>;

pub(super) struct Tracer<'a> {
    graph: &'a Graph<'a>,
    shape: &'a Shape,
    solution: &'a Solution,
    /// The wires whose problem has been reported, there or upstream.
    explained: HashMap<Topic, HashSet<usize>>,
}

impl<'a> Tracer<'a> {
    pub fn new(graph: &'a Graph, shape: &'a Shape, solution: &'a Solution) -> Self {
        Self { graph, shape, solution, explained: HashMap::default() }
    }

    pub fn explain(&mut self, topic: &Topic, wires: &[usize]) {
        self.explained.entry(topic.clone()).or_default().extend(wires);
    }

    /// Searches upstream from `wires`, along those whose facts are `faulty`, for the nearest
    /// relationship that `causes` the problem, or whose step's input does not have the problem.
    ///
    /// Gives the wires from there to the need: none if no wire leads to the problem, as at a source.
    /// `None` if all that is wrong here has been reported upstream.
    pub fn trace(
        &mut self,
        topic: &Topic,
        wires: &[usize],
        faulty: &dyn Fn(&Facts) -> bool,
        causes: &dyn Fn(&Relationship) -> bool,
    ) -> Option<Vec<usize>> {
        let Self { graph, shape, solution, .. } = *self;
        let explained = self.explained.entry(topic.clone()).or_default();
        let is_faulty = |wire: &usize| {
            shape.reachable[graph.wires[*wire].from] && faulty(&solution.wires[*wire])
        };
        // For each wire that was seen, the next one downstream.
        let mut next = HashMap::default();
        let mut expanded = HashSet::default();
        let mut queue: VecDeque<_> = wires.iter().copied().map(|wire| (wire, None)).collect();
        // A wire's type can hide what the wire receives, so a single wire is always followed.
        queue.retain(|(wire, _)| wires.len() == 1 || is_faulty(wire));
        let mut is_reported = false;
        while let Some((wire, after)) = queue.pop_front() {
            let Entry::Vacant(unseen) = next.entry(wire) else { continue };
            unseen.insert(after);
            if explained.contains(&wire) {
                is_reported = true;
                continue;
            }
            let from = graph.wires[wire].from;
            let input = graph.relationship(wire).and_then(|it| it.input);
            let feeds = |before: &usize| input.is_none() || graph.wires[*before].input == input;
            let upstream =
                || graph.steps[from].incoming.iter().copied().filter(feeds).filter(is_faulty);
            if graph.relationship(wire).is_none_or(causes) || upstream().next().is_none() {
                explained.extend(wires);
                return Some(std::iter::successors(Some(wire), |wire| next[wire]).collect());
            }
            if expanded.insert((from, input)) {
                queue.extend(upstream().map(|before| (before, Some(wire))));
            }
        }
        if !is_reported {
            return Some(Vec::new());
        }
        explained.extend(next.into_keys());
        None
    }

    /// A path from a source, as in `read -> extract.unmatched -> save`.
    pub fn show(&self, path: &[usize]) -> String {
        let graph = self.graph;
        let mut passed = HashSet::default();
        let mut before = |wire: &usize| {
            let from = graph.wires[*wire].from;
            // The shortest way to a step may lead to another of its inputs. In a loop, only that way ends.
            match graph.relationship(*wire).and_then(|it| it.input) {
                Some(input) if passed.insert(from) => {
                    graph.wires_into(from, Some(input)).first().copied()
                }
                _ => self.shape.reached_by[from],
            }
        };
        let mut wires: Vec<_> =
            std::iter::successors(path.first().and_then(&mut before), before).collect();
        wires.reverse();
        wires.extend(path);
        let cause = wires.len() - path.len();
        let mut parts = Vec::new();
        for (place, wire) in wires.iter().enumerate() {
            let is_shown = place < SHOWN_AT_EACH_END
                || place + SHOWN_AT_EACH_END >= wires.len()
                || place == cause;
            let from = graph.wires[*wire].from_name.as_str();
            if is_shown {
                parts.push(from.strip_suffix(".success").unwrap_or(from));
            } else if parts.last() != Some(&"...") {
                parts.push("...");
            }
        }
        let last = wires.last().map(|wire| &graph.wires[*wire]);
        let end = last.map(|wire| graph.steps[wire.to].label(wire.input));
        parts.extend(end.as_deref());
        parts.join(" -> ")
    }
}
