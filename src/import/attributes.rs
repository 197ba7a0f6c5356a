//! The attributes in which our processors differ from NiFi's. A step that corrects an attribute is
//! added only if a later step reads that attribute.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use regex::Regex;

use super::flatten::Graph;
use super::mapping::{Difference, Mapping};
use super::names;
use super::syntax::expression;
use super::yaml::{Yaml, map};
use crate::flow::words::listed;

/// How later steps read an attribute.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Usage {
    Never,
    /// As one of all the attributes, or of all that match a pattern.
    ByPattern,
    ByName,
}

/// Adds those steps. Returns the nodes that cannot set an attribute that is read by name, and why.
pub(super) fn supply(graph: &Graph, mappings: &mut [Mapping]) -> Vec<(usize, String)> {
    let named: Vec<_> = mappings.iter().map(names_read).collect();
    let mut reads = HashMap::default();
    for (_, name, _) in mappings.iter().flat_map(|it| &it.differences) {
        reads.entry(name.clone()).or_insert_with(|| usages(graph, mappings, &named, name));
    }
    let mut refused = Vec::new();
    for (node, mapping) in mappings.iter_mut().enumerate() {
        let mut changes = IndexMap::<String, (Vec<_>, Vec<_>)>::new();
        let mut lacking = BTreeSet::new();
        for (relationship, name, difference) in std::mem::take(&mut mapping.differences) {
            let edges = graph.leaving(node).filter(|edge| edge.relationship == relationship);
            let read = edges.map(|edge| reads[&name][edge.to]).max().unwrap_or(Usage::Never);
            if read == Usage::Never || mapping.unused.contains(&relationship) {
                continue;
            }
            match difference {
                Difference::Computed(value) => {
                    changes.entry(relationship).or_default().0.push((name, value))
                }
                Difference::Extra => changes.entry(relationship).or_default().1.push(name),
                Difference::Lacking if read == Usage::ByPattern => _ = lacking.insert(name),
                Difference::Lacking => {
                    let why =
                        format!("a later step reads `{name}`, an attribute that only NiFi sets");
                    refused.push((node, why));
                }
            }
        }
        if !lacking.is_empty() {
            mapping.note(format!("unlike NiFi, this step does not set {}", listed(lacking, "or")));
        }
        let is_alone = changes.len() == 1;
        for (relationship, (set, delete)) in changes {
            let own = format!("{}_attributes", names::short(&relationship, ""));
            let properties = map! {"set" => Yaml::from_iter(set), "delete" => delete};
            let suffix = if is_alone { "attributes" } else { &own };
            let step = mapping.after(&relationship, suffix, "UpdateAttribute", properties);
            let description = "Gives later steps the same attributes as in NiFi";
            mapping.steps[step].description = Some(description.into());
        }
    }
    refused
}

/// The attributes that the templates of `mapping` name, and the patterns by which they read others.
fn names_read(mapping: &Mapping) -> (HashSet<String>, Vec<Regex>) {
    let texts = || mapping.steps.iter().flat_map(|step| step.properties.texts());
    let names = texts().flat_map(expression::attributes).chain(mapping.reads.iter().cloned());
    (names.collect(), texts().flat_map(expression::patterns).collect())
}

/// For each node, how that node or a later one reads the attribute `name` of the node's input.
fn usages(
    graph: &Graph,
    mappings: &[Mapping],
    named: &[(HashSet<String>, Vec<Regex>)],
    name: &str,
) -> Vec<Usage> {
    let own = |(mapping, (names, patterns)): (&Mapping, &(HashSet<String>, Vec<Regex>))| {
        let fits = |(only, except): &(Regex, Option<Regex>)| {
            only.is_match(name) && !except.as_ref().is_some_and(|it| it.is_match(name))
        };
        let is_matched =
            mapping.reads_matching.iter().any(fits) || patterns.iter().any(|it| it.is_match(name));
        match (names.contains(name), is_matched) {
            (true, _) => Usage::ByName,
            (_, true) => Usage::ByPattern,
            _ => Usage::Never,
        }
    };
    let mut reads: Vec<_> = mappings.iter().zip(named).map(own).collect();
    let mut open: Vec<_> = (0..reads.len()).filter(|at| reads[*at] != Usage::Never).collect();
    while let Some(node) = open.pop() {
        for edge in graph.entering(node) {
            let from = &mappings[edge.from];
            let gives =
                |it: &(String, String, Difference)| it.0 == edge.relationship && it.1 == name;
            let is_replaced =
                from.sets.iter().any(|it| it == name) || from.differences.iter().any(gives);
            if !is_replaced && reads[edge.from] < reads[node] {
                reads[edge.from] = reads[node];
                open.push(edge.from);
            }
        }
    }
    reads
}
