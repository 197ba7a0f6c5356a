//! The diagram of a flow, independent of the output format. Its text has no control characters.
//!
//! `flowfile graph` and the web page both position it with `layout`, and draw its edges with `lines`.

mod layout;
mod lines;

use indexmap::IndexSet;
pub(crate) use layout::{Cell, arrange};
pub(crate) use lines::{ARROW, lines};

use crate::check::{CheckedConnection, CheckedFlow, Fact};
use crate::flow::words::without_controls;
use crate::model::CORE_ATTRIBUTES;
use crate::processor::{Effect, Relationship, Role, Unconnected};

/// The most lines of attributes on one connection.
const MAX_ATTRIBUTE_LINES: usize = 5;
/// The longest line on a connection, in characters.
const MAX_LINE_CHARS: usize = 48;

pub(crate) struct Diagram {
    pub title: String,
    pub nodes: Vec<Node>,
    /// The connections. In a running flow, an edge from each `via` sender to its receiver follows.
    pub edges: Vec<Edge>,
}

pub(crate) struct Node {
    pub name: String,
    pub kind: &'static str,
    pub role: Role,
}

#[derive(Default)]
pub(crate) struct Edge {
    pub from: usize,
    pub to: usize,
    /// The relationship, the type and the content, unless they are the defaults.
    pub heading: Vec<String>,
    /// The attributes that are new or changed.
    pub attributes: Vec<String>,
    /// Whether it carries FlowFiles that failed.
    pub is_failure: bool,
}

impl Diagram {
    pub fn of(flow: &CheckedFlow) -> Self {
        let nodes = flow.processors().iter().map(|it| Node {
            name: without_controls(&it.name),
            kind: it.type_name,
            role: it.spec.role,
        });
        let mut edges: Vec<_> = flow.connections().iter().map(|it| Edge::of(flow, it)).collect();
        for (to, receiver) in flow.processors().iter().enumerate() {
            if let Some(from) = receiver.sender {
                edges.push(Edge { from, to, ..Edge::default() });
            }
        }
        Self { title: without_controls(flow.name()), nodes: nodes.collect(), edges }
    }
}

impl Edge {
    fn of(flow: &CheckedFlow, connection: &CheckedConnection) -> Self {
        let from = &flow.processors()[connection.from];
        let facts = &connection.facts;
        let relationship = &from.spec.relationships[connection.relationship];
        let is_failure = from.spec.unconnected(connection.relationship) == Unconnected::DeadLetter;

        let mut heading = Vec::from_iter(connection.name.clone());
        if relationship.name.as_str() != Relationship::SUCCESS {
            heading.push(relationship.name.to_string());
        }
        let content = facts.content().map(|it| Some(it?.to_string())).collect::<Option<Vec<_>>>();
        heading.extend(match (&connection.type_name, content.map(|it| it.join(" or "))) {
            (Some(name), Some(content)) => Some(format!("{name} ({content})")),
            (name, content) => name.clone().or(content.map(|content| format!("({content})"))),
        });
        heading.extend(connection.via.iter().map(|service| format!("via {service}")));

        let promised = from.provides.iter().map(|it| it.name.as_str());
        let touched: IndexSet<_> =
            relationship.effects.iter().map(Effect::attribute).chain(promised).collect();
        let change = |name: &str| {
            let before = from.input.get(name);
            let after = facts.get(name);
            let is_same = before.map(Fact::to_string) == after.map(Fact::to_string);
            // Every failure has the same two attributes, and every FlowFile the core ones.
            if is_same || is_failure || CORE_ATTRIBUTES.iter().any(|(core, _)| *core == name) {
                return None;
            }
            Some(format!("{name}: {}", after.map_or("deleted".into(), Fact::to_string)))
        };
        let mut attributes: Vec<_> = touched.into_iter().filter_map(change).collect();
        if attributes.len() > MAX_ATTRIBUTE_LINES {
            let hidden = attributes.drain(MAX_ATTRIBUTE_LINES - 1..).count();
            attributes.push(format!("and {hidden} more"));
        }
        let heading = heading.iter().map(|it| short(it)).collect();
        let attributes = attributes.iter().map(|it| short(it)).collect();
        Self { from: connection.from, to: connection.to, heading, attributes, is_failure }
    }

    pub fn lines(&self) -> impl Iterator<Item = &str> {
        self.heading.iter().chain(&self.attributes).map(String::as_str)
    }
}

fn short(line: &str) -> String {
    let line = without_controls(line);
    match line.char_indices().nth(MAX_LINE_CHARS) {
        Some((cut, _)) => format!("{}…", &line[..cut]),
        None => line,
    }
}
