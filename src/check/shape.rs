//! The shape of the graph: an order for its steps, its loops, and a way to each step.

use std::collections::VecDeque;
use std::ops::Range;

use super::graph::Graph;

pub(super) struct Shape {
    /// Every step. A step comes after those that feed it, except within a loop.
    pub order: Vec<usize>,
    /// The strongly connected components, as stretches of `order`.
    pub components: Vec<Range<usize>>,
    /// For each step, its component if that is a loop.
    pub loop_of: Vec<Option<usize>>,
    /// For each step, whether a FlowFile can get there.
    pub reachable: Vec<bool>,
    /// For each step, the last wire of a shortest way there.
    pub reached_by: Vec<Option<usize>>,
}

impl Shape {
    /// Kosaraju's algorithm, with explicit stacks.
    pub fn of(graph: &Graph) -> Self {
        let count = graph.steps.len();
        let mut order = finishing_order(graph);
        order.reverse();
        let mut component = vec![usize::MAX; count];
        let mut components: Vec<Range<usize>> = Vec::new();
        for &leader in &order {
            if component[leader] != usize::MAX {
                continue;
            }
            let number = components.len();
            let start = components.last().map_or(0, |last| last.end);
            let mut stack = vec![leader];
            let mut end = start;
            component[leader] = number;
            while let Some(step) = stack.pop() {
                end += 1;
                for from in graph.steps[step].incoming.iter().map(|wire| graph.wires[*wire].from) {
                    if component[from] == usize::MAX {
                        component[from] = number;
                        stack.push(from);
                    }
                }
            }
            components.push(start..end);
        }
        order.sort_by_key(|step| component[*step]);
        let mut loop_of = vec![None; count];
        for wire in graph.wires.iter().filter(|wire| component[wire.from] == component[wire.to]) {
            loop_of[wire.to] = Some(component[wire.to]);
        }
        let (reachable, reached_by) = shortest_ways(graph);
        Self { order, components, loop_of, reachable, reached_by }
    }
}

/// The steps in the order in which a depth-first search is done with them. It starts from the
/// roots, so that a loop is entered where FlowFiles enter it.
fn finishing_order(graph: &Graph) -> Vec<usize> {
    let all = || (0..graph.steps.len()).rev();
    let mut seen = vec![false; graph.steps.len()];
    let mut finished = Vec::with_capacity(seen.len());
    for root in all().filter(|step| graph.steps[*step].is_root()).chain(all()) {
        if std::mem::replace(&mut seen[root], true) {
            continue;
        }
        let mut stack = vec![(root, graph.steps[root].outgoing.iter())];
        while let Some((step, wires)) = stack.last_mut() {
            match wires.next_back().map(|wire| graph.wires[*wire].to) {
                Some(to) if std::mem::replace(&mut seen[to], true) => {}
                Some(to) => stack.push((to, graph.steps[to].outgoing.iter())),
                None => {
                    finished.push(*step);
                    stack.pop();
                }
            }
        }
    }
    finished
}

fn shortest_ways(graph: &Graph) -> (Vec<bool>, Vec<Option<usize>>) {
    let mut reachable: Vec<_> = graph.steps.iter().map(|step| step.is_root()).collect();
    let mut reached_by = vec![None; reachable.len()];
    let mut queue: VecDeque<_> = (0..reachable.len()).filter(|step| reachable[*step]).collect();
    while let Some(step) = queue.pop_front() {
        for &wire in &graph.steps[step].outgoing {
            let to = graph.wires[wire].to;
            if !std::mem::replace(&mut reachable[to], true) {
                reached_by[to] = Some(wire);
                queue.push_back(to);
            }
        }
    }
    (reachable, reached_by)
}
