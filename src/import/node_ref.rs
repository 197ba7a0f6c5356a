//! What a mapper can ask about the flow around its processor.

use std::collections::BTreeSet;

use super::canvas::{Component, Property};
use super::flatten::Graph;
use super::parameters::Parameters;
use super::syntax::expression;

/// Processors whose dynamic properties are attributes with their values.
const SETTERS: [&str; 2] = ["UpdateAttribute", "GenerateFlowFile"];
/// Processors whose dynamic properties are attributes with a path or a pattern to extract them.
const EXTRACTORS: [&str; 3] = ["EvaluateJsonPath", "ExtractText", "PartitionRecord"];
/// The built-in keys of those processors that contain no space. All their other built-in keys do.
const BUILT_IN_KEYS: [&str; 9] = [
    "Destination",
    "canonical-value-lookup-cache-size",
    "generate-ff-custom-text",
    "character-set",
    "mime-type",
    "extract-text-enable-repeating-capture-group",
    "extract-text-enable-named-groups",
    "record-reader",
    "record-writer",
];

/// A node together with its graph.
#[derive(Clone, Copy)]
pub(super) struct NodeRef<'a> {
    pub graph: &'a Graph<'a>,
    pub index: usize,
}

impl<'a> NodeRef<'a> {
    pub fn component(self) -> &'a Component {
        self.graph.nodes[self.index].component
    }

    /// Whether another component is connected to it. Only then does NiFi wait for a FlowFile.
    pub fn has_input(self) -> bool {
        let node = &self.graph.nodes[self.index];
        node.is_wired && node.incoming.is_empty()
            || self.graph.entering(self.index).any(|edge| edge.from != self.index)
    }

    /// The nodes that `relationship` leads to.
    pub fn targets(self, relationship: &str) -> BTreeSet<usize> {
        let edges = self.graph.leaving(self.index).filter(|it| it.relationship == relationship);
        edges.map(|edge| edge.to).collect()
    }

    pub fn is_connected(self, relationship: &str) -> bool {
        !self.targets(relationship).is_empty()
    }

    /// Whether `relationship` leads only back to this node, which is NiFi's way to retry.
    pub fn is_looped(self, relationship: &str) -> bool {
        self.targets(relationship).into_iter().eq([self.index])
    }

    pub fn is_terminated(self, relationship: &str) -> bool {
        self.component().terminated.iter().any(|name| name == relationship)
            && !self.is_connected(relationship)
    }

    /// The value of the attribute `name`, if the steps before this one all set it to the same text.
    pub fn fixed_attribute(self, parameters: &Parameters, name: &str) -> Option<String> {
        let mentions = |it: &Component| {
            it.annotation.contains(name) || it.properties.iter().any(|it| it.key == name)
        };
        let mut values = BTreeSet::new();
        for setter in self.nearest_earlier(mentions) {
            if !SETTERS.contains(&setter.kind()) || setter.annotation.contains(name) {
                return None;
            }
            let property = setter.properties.iter().find(|it| it.key == name)?;
            values.insert(parameters.filled(setter.group, property.value.as_deref()?).ok()?);
        }
        values.pop_first().filter(|_| values.is_empty())
    }

    /// On each path to this node, the last component that `is_wanted`.
    pub fn nearest_earlier(self, is_wanted: impl Fn(&Component) -> bool) -> Vec<&'a Component> {
        let mut found = self.reach(true, |it| !is_wanted(it));
        found.retain(|it| is_wanted(it));
        found
    }

    /// The components upstream or downstream. A path ends at the first component that fails `passes`.
    fn reach(self, is_upstream: bool, passes: impl Fn(&Component) -> bool) -> Vec<&'a Component> {
        let graph = self.graph;
        let mut open = vec![self.index];
        let mut seen = BTreeSet::new();
        while let Some(node) = open.pop() {
            let before = graph.entering(node).map(|it| it.from).filter(|_| is_upstream);
            let after = graph.leaving(node).map(|it| it.to).filter(|_| !is_upstream);
            let new = before.chain(after).filter(|it| *it != self.index && seen.insert(*it));
            open.extend(new.filter(|it| passes(graph.nodes[*it].component)));
        }
        seen.into_iter().map(|node| graph.nodes[node].component).collect()
    }

    /// The attributes that dynamic properties set upstream.
    pub fn set_earlier(self) -> Vec<String> {
        attributes_set(&self.reach(true, |_| true)).into_iter().map(Into::into).collect()
    }

    /// The attributes that later steps read by name, and that no step is known to set.
    pub fn read_later(self) -> Vec<String> {
        let later = self.reach(false, |_| true);
        let mut set = attributes_set(&later);
        set.extend(attributes_set(&self.reach(true, |_| true)));
        set.extend(["", "uuid", "filename", "path", "fileSize", "mime.type"]);
        let mut names = BTreeSet::new();
        for property in later.iter().flat_map(|it| &it.properties) {
            let value = property.value.as_deref().unwrap_or_default();
            names.extend(expression::attributes(value));
            if property.key == "Attributes List" {
                names.extend(value.split(',').map(|it| it.trim().into()));
            }
        }
        let prefixes = ["kafka.", "fragment.", "invokehttp.", "record."];
        names.retain(|name| {
            !set.contains(&**name) && !prefixes.iter().any(|it| name.starts_with(it))
        });
        names.into_iter().collect()
    }
}

/// The attributes that the dynamic properties of `components` set.
fn attributes_set<'a>(components: &[&'a Component]) -> BTreeSet<&'a str> {
    let sets = |it: &&&Component| SETTERS.contains(&it.kind()) || EXTRACTORS.contains(&it.kind());
    let is_dynamic = |it: &&Property| {
        let is_built_in = it.key.contains(' ') || BUILT_IN_KEYS.contains(&it.key.as_str());
        it.value.is_some() && it.is_dynamic.unwrap_or(!is_built_in)
    };
    let properties = components.iter().filter(sets).flat_map(|it| &it.properties);
    properties.filter(is_dynamic).map(|it| it.key.as_str()).collect()
}
