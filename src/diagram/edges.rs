//! The edges of a diagram, and their labels.

use foldhash::HashMap;
use indexmap::IndexSet;

use super::groups::is_inside;
use super::{Node, Subject};
use crate::check::{CheckedConnection, CheckedFlow, CheckedInstance, Fact};
use crate::flow::words::without_controls;
use crate::model::CORE_ATTRIBUTES;
use crate::processor::{Effect, Relationship, Unconnected};

/// The most lines of attributes on one connection.
const MAX_ATTRIBUTE_LINES: usize = 5;
/// The longest line on a connection, in characters.
const MAX_LINE_CHARS: usize = 48;

#[derive(Default)]
pub(crate) struct Edge {
    pub from: usize,
    pub to: usize,
    /// The numbers of its connections. Several can pass one port of a closed instance. The edge
    /// from a `via` sender to its receiver has none.
    pub connections: Vec<usize>,
    /// The relationship or the ports, the type and the content, unless they are the defaults.
    pub heading: Vec<String>,
    /// The attributes that are new or changed.
    pub attributes: Vec<String>,
    /// Whether it carries FlowFiles that failed.
    pub is_failure: bool,
}

impl Edge {
    pub fn lines(&self) -> impl Iterator<Item = &str> {
        self.heading.iter().chain(&self.attributes).map(String::as_str)
    }
}

/// `node_of` has the number of the node that shows each step.
pub(super) fn of(flow: &CheckedFlow, nodes: &[Node], node_of: &[usize]) -> Vec<Edge> {
    let closed = |node: usize| match nodes[node].subject {
        Subject::Instance(number) => Some(&flow.instances()[number]),
        Subject::Step(_) => None,
    };
    let mut edges: Vec<Edge> = Vec::new();
    let mut at_ports = HashMap::default();
    for (number, connection) in flow.connections().iter().enumerate() {
        let from = node_of[connection.from];
        let to = node_of[connection.to];
        let output = closed(from).and_then(|it| port_of(flow, it, connection, false));
        let input = closed(to).and_then(|it| port_of(flow, it, connection, true));
        if from == to && closed(from).is_some() && output.is_none() {
            continue;
        }
        let spec = &flow.processors()[connection.from].spec;
        let is_failure = spec.unconnected(connection.relationship) == Unconnected::DeadLetter;
        let named_input = flow.processors()[connection.to].spec.input_name(connection.input);
        let named_input = named_input.filter(|_| closed(to).is_none());
        let heading = heading(flow, connection, output, input.or(named_input));
        // Every failure has the same two attributes.
        let attributes =
            if is_failure { Vec::new() } else { changes(flow, connection, closed(from)) };
        if output.or(input).is_some() {
            let key = (from, to, heading.clone(), is_failure);
            let first = *at_ports.entry(key).or_insert(edges.len());
            if let Some(edge) = edges.get_mut(first) {
                edge.connections.push(number);
                edge.attributes.retain(|it| attributes.contains(it));
                continue;
            }
        }
        edges.push(Edge { from, to, connections: vec![number], heading, attributes, is_failure });
    }
    for Edge { attributes, .. } in &mut edges {
        if attributes.len() > MAX_ATTRIBUTE_LINES {
            let hidden = attributes.drain(MAX_ATTRIBUTE_LINES - 1..).count();
            attributes.push(format!("and {hidden} more"));
        }
    }
    for (receiver, &to) in flow.processors().iter().zip(node_of) {
        if let Some(from) = receiver.sender.map(|it| node_of[it]).filter(|from| *from != to) {
            edges.push(Edge { from, to, ..Edge::default() });
        }
    }
    edges
}

/// The input, or the output, of `instance` that the FlowFiles of `connection` pass.
pub(crate) fn port_of<'a>(
    flow: &CheckedFlow,
    instance: &'a CheckedInstance,
    connection: &CheckedConnection,
    is_input: bool,
) -> Option<&'a str> {
    // A running flow has two connections for one with `via`. The ports know only the whole.
    let steps = flow.processors();
    let mut all = flow.connections().iter();
    let mut first = connection;
    let mut last = connection;
    if let Some(sender) = steps[connection.from].sender {
        first = all.find(|it| it.to == sender)?;
    } else if steps[connection.to].type_name == super::groups::VIA_SENDER {
        last = all.find(|it| steps[it.from].sender == Some(connection.to))?;
    }
    let mut ports = instance.ports.iter().filter(|port| port.is_input == is_input);
    let start = (first.from, first.relationship);
    let end = (last.to, last.input);
    let port = ports.find(|port| port.feeds.contains(&end) && port.fed_by.contains(&start))?;
    Some(&port.name)
}

fn heading(
    flow: &CheckedFlow,
    connection: &CheckedConnection,
    output: Option<&str>,
    input: Option<&str>,
) -> Vec<String> {
    let spec = &flow.processors()[connection.from].spec;
    let relationship = spec.relationships[connection.relationship].name.as_str();
    let start = output.or(Some(relationship).filter(|it| *it != Relationship::SUCCESS));
    let mut heading = Vec::from_iter(connection.name.clone());
    heading.extend(match (start, input) {
        (Some(start), Some(input)) => Some(format!("{start} → {input}")),
        (start, input) => start.or(input).map(Into::into),
    });
    let content = connection.facts.content().map(|it| Some(it?.to_string()));
    let content = content.collect::<Option<Vec<_>>>();
    heading.extend(match (&connection.type_name, content.map(|it| it.join(" or "))) {
        (Some(name), Some(content)) => Some(format!("{name} ({content})")),
        (name, content) => name.clone().or(content.map(|content| format!("({content})"))),
    });
    heading.extend(connection.via.iter().map(|service| format!("via {service}")));
    heading.extend(connection.by.iter().map(|by| format!("by [{}]", by.join(", "))));
    heading.iter().map(|it| short(it)).collect()
}

/// What the step that feeds `connection` did to the attributes, or what the `closed` instance
/// around that step set.
fn changes(
    flow: &CheckedFlow,
    connection: &CheckedConnection,
    closed: Option<&CheckedInstance>,
) -> Vec<String> {
    let from = &flow.processors()[connection.from];
    let facts = &connection.facts;
    let mut names = IndexSet::new();
    if let Some(instance) = closed {
        let is_own = |step: &usize| is_inside(&flow.processors()[*step].name, &instance.name);
        let set = facts.attributes().filter(|(_, fact)| fact.set_by().iter().any(is_own));
        names.extend(set.map(|(name, _)| name));
    } else {
        let relationship = &from.spec.relationships[connection.relationship];
        let input = from.facts_at(relationship.input);
        names.extend(relationship.effects.iter().map(Effect::attribute));
        names.extend(from.provides.iter().map(|it| it.name.as_str()));
        names.retain(|name| {
            input.get(name).map(Fact::to_string) != facts.get(name).map(Fact::to_string)
        });
    }
    // Every FlowFile has the core attributes.
    names.retain(|name| CORE_ATTRIBUTES.iter().all(|(core, _)| core != name));
    let line = |name: &str| {
        short(&format!("{name}: {}", facts.get(name).map_or("deleted".into(), Fact::to_string)))
    };
    names.into_iter().map(line).collect()
}

fn short(line: &str) -> String {
    let line = without_controls(line);
    match line.char_indices().nth(MAX_LINE_CHARS) {
        Some((cut, _)) => format!("{}…", &line[..cut]),
        None => line,
    }
}
