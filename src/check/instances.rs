//! What a checked flow remembers of its sub-flows, for people: the engine needs none of it.

use std::path::PathBuf;

use foldhash::HashMap;

use super::graph::Graph;
use crate::flow::Definition;
use crate::flow::definition::EntryKind;

/// One use of a sub-flow. The names of its steps start with its own and a `/`.
#[derive(Clone)]
pub(crate) struct CheckedInstance {
    /// Its full name, as in `acme/clean` for `clean` within `acme`.
    pub name: String,
    /// The `name` in the sub-flow's file.
    pub sub_flow: String,
    pub file: PathBuf,
    /// Its own, or else the sub-flow's.
    pub description: Option<String>,
    pub ports: Vec<CheckedPort>,
}

#[derive(Clone)]
pub(crate) struct CheckedPort {
    pub name: String,
    pub is_input: bool,
    /// The numbers of the processors and relationships whose FlowFiles pass it.
    pub fed_by: Vec<(usize, usize)>,
    /// The numbers of the processors that get those, and of their named inputs.
    pub feeds: Vec<(usize, Option<usize>)>,
    /// The ports that a connection leads to from it, each as `INSTANCE.PORT`.
    pub next_ports: Vec<String>,
}

/// Each instance comes after the one around it.
pub(super) fn of(definition: &Definition, graph: &Graph) -> Vec<CheckedInstance> {
    let mut ports: HashMap<&str, Vec<CheckedPort>> = HashMap::default();
    for port in &graph.ports {
        let mut feeds = port.feeds.clone();
        feeds.sort_unstable();
        feeds.dedup();
        let (name, fed_by) = (port.name.to_string(), port.fed_by.clone());
        let next_ports = port.next.iter().map(|next| graph.ports[*next].full_name()).collect();
        let checked = CheckedPort { name, is_input: port.is_input, fed_by, feeds, next_ports };
        ports.entry(port.instance).or_default().push(checked);
    }
    let mut instances = Vec::new();
    for outer in definition.all() {
        for (name, full_name, entry) in outer.entries() {
            let (EntryKind::Use(used), Some(inner)) =
                (&entry.kind, outer.instances.get(name.as_str()))
            else {
                continue;
            };
            instances.push(CheckedInstance {
                name: full_name.to_string(),
                sub_flow: inner.flow.name.to_string(),
                file: graph.cx.source.path_of(inner.root.node.span),
                description: used.description.clone().or(inner.flow.description.clone()),
                ports: ports.remove(full_name.as_str()).unwrap_or_default(),
            });
        }
    }
    instances
}
