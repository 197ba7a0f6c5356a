//! The diagram of a flow, independent of the output format. Its text has no control characters.
//!
//! `flowfile graph` and the web page both position it with `layout`, and draw its edges with `lines`.
//! A closed instance of a sub-flow is one node, and an open one is a frame around its nodes.

mod edges;
mod grid;
pub(crate) mod groups;
mod layout;
mod level;
mod lines;
mod ranks;

pub(crate) use edges::{Edge, port_of};
use foldhash::HashMap;
pub(crate) use grid::Cell;
use groups::{Opened, instance_of, levels, outer};
use indexmap::IndexMap;
pub(crate) use layout::{Sizes, arrange};
pub(crate) use lines::{ARROW, lines};

use crate::check::CheckedFlow;
use crate::flow::words::{counted, without_controls};
use crate::processor::Role;

pub(crate) struct Diagram {
    pub title: String,
    pub nodes: Vec<Node>,
    /// The open instances. Each comes after the one around it.
    pub frames: Vec<Frame>,
    /// The connections. In a running flow, an edge from each `via` sender to its receiver follows.
    pub edges: Vec<Edge>,
}

pub(crate) struct Node {
    pub subject: Subject,
    /// An instance has none.
    pub role: Option<Role>,
    /// Without the name of its frame.
    pub name: String,
    /// The type of a step, or the sub-flow of an instance.
    pub kind: String,
    /// The number of the innermost frame around it.
    pub frame: Option<usize>,
}

/// What a node stands for, by its number in the flow.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Subject {
    Step(usize),
    Instance(usize),
}

pub(crate) struct Frame {
    /// The number of its instance in the flow.
    pub instance: usize,
    /// Without the name of the frame around it.
    pub name: String,
    pub sub_flow: String,
    /// The number of the frame around it.
    pub outer: Option<usize>,
}

impl Diagram {
    pub fn of(flow: &CheckedFlow, opened: &Opened) -> Self {
        let names = instance_names(flow);
        let numbers: HashMap<_, _> = names.iter().map(String::as_str).zip(0..).collect();
        let mut frames = IndexMap::new();
        for (instance, name) in names.iter().enumerate() {
            if opened.closed_around(name).is_none() {
                let frame = Frame {
                    instance,
                    name: last_part(name),
                    sub_flow: without_controls(&flow.instances()[instance].sub_flow),
                    outer: outer(name).and_then(|it| frames.get_index_of(it)),
                };
                frames.insert(name.as_str(), frame);
            }
        }
        let mut sizes: HashMap<&str, usize> = HashMap::default();
        let homes = flow.processors().iter();
        let homes: Vec<_> =
            homes.map(|it| instance_of(flow.name(), &it.name, Some(it.type_name))).collect();
        for level in homes.iter().flatten().flat_map(|home| levels(home)) {
            *sizes.entry(level).or_default() += 1;
        }

        let mut nodes = IndexMap::new();
        let mut node_of = Vec::new();
        for (number, (step, home)) in flow.processors().iter().zip(&homes).enumerate() {
            let closed = home.as_deref().and_then(|home| opened.closed_around(home));
            let node = match closed.and_then(|name| numbers.get_key_value(name)) {
                Some((name, &instance)) => {
                    let sub_flow = without_controls(&flow.instances()[instance].sub_flow);
                    Node {
                        subject: Subject::Instance(instance),
                        role: None,
                        name: last_part(name),
                        kind: format!("{sub_flow} ({})", counted(sizes[name], "step")),
                        frame: outer(name).and_then(|it| frames.get_index_of(it)),
                    }
                }
                None => {
                    let prefix = home.as_deref().map(|it| format!("{}/", groups::without_flow(it)));
                    let name = prefix.and_then(|prefix| step.name.strip_prefix(&prefix));
                    Node {
                        subject: Subject::Step(number),
                        role: Some(step.spec.role),
                        name: without_controls(name.unwrap_or(&step.name)),
                        kind: step.type_name.into(),
                        frame: home.as_deref().and_then(|it| frames.get_index_of(it)),
                    }
                }
            };
            node_of.push(nodes.insert_full(node.subject, node).0);
        }
        let nodes: Vec<_> = nodes.into_values().collect();
        let edges = edges::of(flow, &nodes, &node_of);
        let frames = frames.into_values().collect();
        Self { title: without_controls(flow.name()), nodes, frames, edges }
    }
}

/// The full names of a flow's instances, in their order.
pub(crate) fn instance_names(flow: &CheckedFlow) -> Vec<String> {
    flow.instances().iter().map(|it| format!("{}/{}", flow.name(), it.name)).collect()
}

fn last_part(name: &str) -> String {
    without_controls(name.rsplit('/').next().unwrap_or(name))
}
