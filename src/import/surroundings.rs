//! What a mapper can ask about the flow around its processor.

use std::collections::BTreeSet;

use super::Carried;
use super::canvas::{Component, Property};
use super::flatten::Graph;
use super::properties::Properties;
use super::syntax::expression;

/// The processors whose own properties are attributes and their values, or the ways to find those.
const SETTERS: [&str; 2] = ["UpdateAttribute", "GenerateFlowFile"];
const FINDERS: [&str; 3] = ["EvaluateJsonPath", "ExtractText", "PartitionRecord"];
const NIFIS_KEYS: [&str; 9] = [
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

/// A processor's place in its flow.
#[derive(Clone, Copy)]
pub(super) struct Surroundings<'a> {
    pub graph: &'a Graph<'a>,
    pub node: usize,
}

impl<'a> Surroundings<'a> {
    /// Whether anything but a loop of its own leads here. Only then does NiFi wait for a FlowFile.
    pub fn has_input(self) -> bool {
        let node = &self.graph.nodes[self.node];
        node.is_wired && node.incoming.is_empty()
            || self.graph.entering(self.node).any(|edge| edge.from != self.node)
    }

    /// The nodes that `relationship` leads to.
    pub fn targets(self, relationship: &str) -> BTreeSet<usize> {
        let edges = self.graph.leaving(self.node).filter(|it| it.relationship == relationship);
        edges.map(|edge| edge.to).collect()
    }

    pub fn is_connected(self, relationship: &str) -> bool {
        !self.targets(relationship).is_empty()
    }

    /// Whether `relationship` leads back here and nowhere else, as it does to try again.
    pub fn is_looped(self, relationship: &str) -> bool {
        self.targets(relationship).into_iter().eq([self.node])
    }

    pub fn is_terminated(self, relationship: &str) -> bool {
        let terminated = &self.graph.nodes[self.node].component.terminated;
        terminated.iter().any(|name| name == relationship) && !self.is_connected(relationship)
    }

    /// The value of `keys` with its expression settled, if that only reads an attribute which the
    /// steps before this one set to one fixed text.
    pub fn settled(self, properties: &Properties, keys: &str, default: &str) -> Carried<String> {
        let value = properties.fill(keys, properties.raw(keys).unwrap_or(default))?;
        let mut values = Vec::new();
        for subject in expression::subjects(&value) {
            let group = properties.component.group;
            let variable = |at| Some(properties.parameters.with_variables(group, &value[at]));
            let found = self
                .attribute(properties, subject.name)
                .or_else(|| variable(subject.whole.clone()?));
            match subject.whole.zip(found.filter(|it| !it.contains("${"))) {
                Some(found) => values.push(found),
                None => {
                    return Err(properties
                        .refusal(keys, "depends on the FlowFile, and here it must be fixed"));
                }
            }
        }
        Ok(expression::spliced(&value, values))
    }

    /// The one fixed text that the steps before this one set the attribute `name` to.
    pub fn attribute(self, properties: &Properties, name: &str) -> Option<String> {
        let names = |it: &Component| {
            it.annotation.contains(name) || it.properties.iter().any(|it| it.key == name)
        };
        let value = |component: &Component| {
            let is_plain =
                SETTERS.contains(&component.kind()) && !component.annotation.contains(name);
            let property = component.properties.iter().find(|it| is_plain && it.key == name)?;
            properties.parameters.filled(component.group, property.value.as_deref()?).ok()
        };
        let mut values =
            self.nearest_earlier(names).into_iter().map(value).collect::<Option<BTreeSet<_>>>()?;
        values.pop_first().filter(|_| values.is_empty())
    }

    /// On each path to here, the last component for which `is_it` holds.
    pub fn nearest_earlier(self, is_it: impl Fn(&Component) -> bool) -> Vec<&'a Component> {
        let mut found = self.reach(true, |it| !is_it(it));
        found.retain(|it| is_it(it));
        found
    }

    /// The components before this one, or else after it, as far as each `passes`.
    fn reach(self, is_backwards: bool, passes: impl Fn(&Component) -> bool) -> Vec<&'a Component> {
        let graph = self.graph;
        let mut open = vec![self.node];
        let mut seen = BTreeSet::new();
        while let Some(node) = open.pop() {
            let before = graph.entering(node).map(|it| it.from).filter(|_| is_backwards);
            let after = graph.leaving(node).map(|it| it.to).filter(|_| !is_backwards);
            let new = before.chain(after).filter(|it| *it != self.node && seen.insert(*it));
            open.extend(new.filter(|it| passes(graph.nodes[*it].component)));
        }
        seen.into_iter().map(|node| graph.nodes[node].component).collect()
    }

    /// The attributes that users' own properties set on the way here.
    pub fn set_earlier(self) -> Vec<String> {
        own_attributes(&self.reach(true, |_| true)).into_iter().map(Into::into).collect()
    }

    /// The attributes that later steps read by name, and that nothing is seen to set.
    pub fn read_later(self) -> Vec<String> {
        let later = self.reach(false, |_| true);
        let mut set = own_attributes(&later);
        set.extend(own_attributes(&self.reach(true, |_| true)));
        let read = |property: &Property| {
            let value = property.value.as_deref().unwrap_or_default();
            let listed = value.split(',').filter(|_| property.key == "Attributes List");
            [expression::attributes(value), listed.map(|it| it.trim().into()).collect()].concat()
        };
        let is_open = |name: &String| {
            !["", "uuid", "filename", "path", "fileSize", "mime.type"].contains(&name.as_str())
                && !["kafka.", "fragment.", "invokehttp.", "record."]
                    .iter()
                    .any(|it| name.starts_with(it))
                && !set.contains(name.as_str())
        };
        let names = later.iter().flat_map(|it| &it.properties).flat_map(read).filter(is_open);
        names.collect::<BTreeSet<_>>().into_iter().collect()
    }
}

/// The names of the properties of `components` that are the names of attributes too.
fn own_attributes<'a>(components: &[&'a Component]) -> BTreeSet<&'a str> {
    let sets = |it: &&&Component| SETTERS.iter().chain(&FINDERS).any(|kind| *kind == it.kind());
    // NiFi's own keys have a space, or else are these.
    let is_users = |it: &&Property| {
        let is_nifis = it.key.contains(' ') || NIFIS_KEYS.contains(&it.key.as_str());
        it.value.is_some() && it.is_dynamic.unwrap_or(!is_nifis)
    };
    let properties = components.iter().filter(sets).flat_map(|it| &it.properties);
    properties.filter(is_users).map(|it| it.key.as_str()).collect()
}
