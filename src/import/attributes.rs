//! The attributes that NiFi sets and our processors do not, or not alike. A step that makes up the
//! difference is added only where a later one would see it.

use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use regex::Regex;

use super::flatten::Graph;
use super::mapping::{Given, Mapping};
use super::names;
use super::syntax::expression;
use super::yaml::{Yaml, map};
use crate::flow::words::listed;

/// How an attribute is read further on.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Read {
    Never,
    /// With all others, or all that fit a pattern.
    Along,
    ByName,
}

/// Adds those steps. Gives the nodes that lack what is read by name, each with the reason.
pub(super) fn supply(graph: &Graph, mappings: &mut [Mapping]) -> Vec<(usize, String)> {
    let named: Vec<_> = mappings.iter().map(names_read).collect();
    let wanted: HashSet<_> =
        mappings.iter().flat_map(|it| &it.given).map(|it| it.1.clone()).collect();
    let reads: HashMap<_, _> = wanted
        .into_iter()
        .map(|name| (name.clone(), reads(graph, mappings, &named, &name)))
        .collect();
    let mut refused = Vec::new();
    for (node, mapping) in mappings.iter_mut().enumerate() {
        let mut changes = IndexMap::<String, (Vec<_>, Vec<_>)>::new();
        let mut lacking = Vec::new();
        for (relationship, name, given) in std::mem::take(&mut mapping.given) {
            let edges = graph.leaving(node).filter(|edge| edge.relationship == relationship);
            let read = edges.map(|edge| reads[&name][edge.to]).max().unwrap_or(Read::Never);
            match (given, read) {
                (_, Read::Never) => {}
                _ if mapping.unused.contains(&relationship) => {}
                (Given::As(value), _) => {
                    changes.entry(relationship).or_default().0.push((name, value))
                }
                (Given::Extra, _) => changes.entry(relationship).or_default().1.push(name),
                (Given::Lacking, Read::Along) => lacking.push(name),
                (Given::Lacking, Read::ByName) => {
                    refused.push((
                        node,
                        format!("a later step reads `{name}`, which is not set here"),
                    ));
                }
            }
        }
        if !lacking.is_empty() {
            lacking.sort();
            lacking.dedup();
            mapping.note(format!("it does not set {}", listed(lacking, "or")));
        }
        let is_alone = changes.len() == 1;
        for (relationship, (set, delete)) in changes {
            let own = format!("{}_attributes", names::short(&relationship, ""));
            let properties = map! {"set" => Yaml::from_iter(set), "delete" => delete};
            let suffix = if is_alone { "attributes" } else { &own };
            let step = mapping.after(&relationship, suffix, "UpdateAttribute", properties);
            let description = "The attributes as NiFi has them, for the steps that read them";
            mapping.steps[step].settings.push(("description", description.into()));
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

/// For each node, how the attribute `name` of its input is read there or further on.
fn reads(
    graph: &Graph,
    mappings: &[Mapping],
    named: &[(HashSet<String>, Vec<Regex>)],
    name: &str,
) -> Vec<Read> {
    let own = |(mapping, (names, patterns)): (&Mapping, &(HashSet<String>, Vec<Regex>))| {
        let fits = |(only, except): &(Regex, Option<Regex>)| {
            only.is_match(name) && !except.as_ref().is_some_and(|it| it.is_match(name))
        };
        let is_along =
            mapping.reads_matching.iter().any(fits) || patterns.iter().any(|it| it.is_match(name));
        match (names.contains(name), is_along) {
            (true, _) => Read::ByName,
            (_, true) => Read::Along,
            _ => Read::Never,
        }
    };
    let mut reads: Vec<_> = mappings.iter().zip(named).map(own).collect();
    let mut open: Vec<_> = (0..reads.len()).filter(|at| reads[*at] != Read::Never).collect();
    while let Some(node) = open.pop() {
        for edge in graph.entering(node) {
            let from = &mappings[edge.from];
            let gives = |it: &(String, String, Given)| it.0 == edge.relationship && it.1 == name;
            let is_replaced = from.sets.iter().any(|it| it == name) || from.given.iter().any(gives);
            if !is_replaced && reads[edge.from] < reads[node] {
                reads[edge.from] = reads[node];
                open.push(edge.from);
            }
        }
    }
    reads
}
