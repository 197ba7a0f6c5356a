//! Takes out the groups, ports and funnels, so that each queue leads from one step to another.

use foldhash::HashSet;

use super::Unreadable;
use super::canvas::{Canvas, Component, Queue, Role};
use crate::check::order;

/// The most connections that are followed in all. Funnels can multiply paths, or form a loop.
const MAX_HOPS: usize = 1_000_000;

/// Nodes are sorted in the direction of the data, and edges by the node that they leave.
pub(super) struct Graph<'a> {
    /// Processors, unsupported ports, and the ports and funnels at which a flow starts or ends.
    pub nodes: Vec<Node<'a>>,
    pub edges: Vec<Edge>,
}

pub(super) struct Node<'a> {
    pub component: &'a Component,
    /// The numbers of its edges.
    pub incoming: Vec<usize>,
    pub outgoing: Vec<usize>,
    /// Whether any connection leads to it, if only from a port that nothing feeds.
    pub is_wired: bool,
    /// The same for all the nodes of a loop.
    pub loop_id: usize,
}

pub(super) struct Edge {
    pub from: usize,
    pub relationship: String,
    pub to: usize,
    pub queue: Queue,
}

impl<'a> Graph<'a> {
    pub fn of(canvas: &'a Canvas) -> Result<Self, Unreadable> {
        let mut edges = edges(canvas)?;
        let mut next = vec![Vec::new(); canvas.components.len()];
        // Error paths come after the main path.
        edges.sort_by_key(|edge| is_side_path(&edge.relationship));
        edges.iter().for_each(|edge| next[edge.from].push(edge.to));
        let ends: HashSet<_> = edges.iter().flat_map(|edge| [edge.from, edge.to]).collect();
        let fed: HashSet<_> = edges.iter().filter(|it| it.from != it.to).map(|it| it.to).collect();
        let sources = (0..next.len()).rev().filter(|at| !fed.contains(at));
        let (mut sorted, loop_ids) = order::sorted(&next, sources.chain(0..next.len()));
        sorted.retain(|at| canvas.components[*at].role == Role::Processor || ends.contains(at));
        let mut numbers = vec![0; next.len()];
        sorted.iter().enumerate().for_each(|(number, at)| numbers[*at] = number);
        let wired: HashSet<_> = canvas.connections.iter().map(|it| it.to).collect();
        let node = |at: &usize| Node {
            component: &canvas.components[*at],
            incoming: Vec::new(),
            outgoing: Vec::new(),
            is_wired: wired.contains(at),
            loop_id: loop_ids[*at],
        };
        let mut nodes: Vec<_> = sorted.iter().map(node).collect();
        edges.sort_by_key(|edge| numbers[edge.from]);
        for (at, edge) in edges.iter_mut().enumerate() {
            edge.from = numbers[edge.from];
            edge.to = numbers[edge.to];
            nodes[edge.from].outgoing.push(at);
            nodes[edge.to].incoming.push(at);
        }
        Ok(Self { nodes, edges })
    }

    pub fn leaving(&self, node: usize) -> impl Iterator<Item = &Edge> {
        self.nodes[node].outgoing.iter().map(|at| &self.edges[*at])
    }

    pub fn entering(&self, node: usize) -> impl Iterator<Item = &Edge> {
        self.nodes[node].incoming.iter().map(|at| &self.edges[*at])
    }
}

fn is_side_path(relationship: &str) -> bool {
    let name = relationship.to_lowercase();
    ["fail", "retry", "unmatched", "invalid", "original", "nonzero"]
        .iter()
        .any(|it| name.contains(it))
}

/// The edges between components, by their numbers on the canvas.
fn edges(canvas: &Canvas) -> Result<Vec<Edge>, Unreadable> {
    let mut leaving = vec![Vec::new(); canvas.components.len()];
    canvas.connections.iter().for_each(|it| leaving[it.from].push(it));
    let fed: HashSet<_> = canvas.connections.iter().map(|it| it.to).collect();
    let is_junction = |at: usize| {
        matches!(canvas.components[at].role, Role::InputPort | Role::OutputPort | Role::Funnel)
    };
    let processors = canvas.components.iter().filter(|it| it.role == Role::Processor);
    let with_processors: HashSet<_> = processors.map(|it| it.group).collect();
    // A port with no processor in any group around it takes its data from outside the file.
    let is_entry = |at: usize| {
        let port = &canvas.components[at];
        let mut around = canvas.outwards(port.group).skip(1);
        port.role == Role::InputPort
            && !fed.contains(&at)
            && !around.any(|it| with_processors.contains(&it))
    };
    let mut edges = Vec::new();
    let mut hops = 0;
    for first in canvas.connections.iter().filter(|it| !is_junction(it.from) || is_entry(it.from)) {
        let unnamed = ["success".to_owned()];
        let names =
            if first.relationships.is_empty() { &unnamed[..] } else { &first.relationships };
        let mut open = vec![(first.to, first.queue.clone())];
        while let Some((to, queue)) = open.pop() {
            hops += names.len();
            if hops > MAX_HOPS {
                let why = "its ports and funnels form a loop, or more than a million paths";
                return Err(Unreadable(why.into()));
            }
            if is_junction(to) && !leaving[to].is_empty() {
                open.extend(leaving[to].iter().rev().map(|it| (it.to, queue.before(&it.queue))));
                continue;
            }
            for relationship in names.iter().cloned() {
                edges.push(Edge { from: first.from, relationship, to, queue: queue.clone() });
            }
        }
    }
    Ok(edges)
}
