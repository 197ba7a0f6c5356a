//! The shape of the graph: an order for its steps, its loops, and a way to each step.

use std::collections::VecDeque;
use std::ops::Range;

use super::graph::{Graph, Step};
use super::order;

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
    pub fn of(graph: &Graph) -> Self {
        let count = graph.steps.len();
        let next = |step: &Step| step.outgoing.iter().map(|wire| graph.wires[*wire].to).collect();
        let next: Vec<_> = graph.steps.iter().map(next).collect();
        // The roots go first, so that a loop is entered where FlowFiles enter it.
        let roots = (0..count).rev().filter(|step| graph.steps[*step].is_root());
        let (mut order, leaders) = order::sorted(&next, roots.chain((0..count).rev()));
        // A leader comes before the rest of its component.
        let mut component = vec![0; count];
        let mut sizes = Vec::new();
        for &step in &order {
            if leaders[step] == step {
                component[step] = sizes.len();
                sizes.push(0);
            }
            component[step] = component[leaders[step]];
            sizes[component[step]] += 1;
        }
        order.sort_by_key(|step| component[*step]);
        let mut components: Vec<Range<usize>> = Vec::new();
        for size in sizes {
            let start = components.last().map_or(0, |last| last.end);
            components.push(start..start + size);
        }
        let mut loop_of = vec![None; count];
        for wire in graph.wires.iter().filter(|wire| component[wire.from] == component[wire.to]) {
            loop_of[wire.to] = Some(component[wire.to]);
        }
        let (reachable, reached_by) = shortest_ways(graph);
        Self { order, components, loop_of, reachable, reached_by }
    }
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
