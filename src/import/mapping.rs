//! What one NiFi processor becomes: some steps, and where each of its relationships comes out.

use std::collections::BTreeSet;

use regex::Regex;

use super::Converted;
use super::canvas::Component;
use super::document::Block;
use super::names;
use super::node_ref::NodeRef;
use super::properties::Properties;
use super::syntax::units;
use super::yaml::{Yaml, map};

/// NiFi's default.
const PENALTY_MS: u64 = 30_000;

/// A relationship of one of the steps, by that step's number.
pub(super) type Port = (usize, String);

#[derive(Default)]
pub(super) struct ImportedStep {
    /// Appended to the processor's name. Empty for the main step.
    pub suffix: String,
    pub kind: String,
    pub description: Option<String>,
    pub service: Option<Block>,
    pub properties: Yaml,
    /// Its other keys, such as `schedule`.
    pub settings: Yaml,
}

/// How an attribute differs between NiFi's processor and our steps.
pub(super) enum Difference {
    /// This template computes NiFi's value from the attributes that our steps set.
    Computed(String),
    /// NiFi sets it, and our steps cannot.
    Lacking,
    /// Only our steps set it, so it is deleted.
    Extra,
}

#[derive(Default)]
pub(super) struct Mapping {
    pub steps: Vec<ImportedStep>,
    /// The step that takes the input. A source has none.
    pub input: Option<usize>,
    pub links: Vec<(Port, usize)>,
    /// The port at which each of NiFi's relationships comes out. One may have several ports.
    pub outlets: Vec<(String, Port)>,
    /// NiFi's relationships that receive no FlowFiles after the import.
    pub unused: Vec<String>,
    /// NiFi's relationships for transient errors.
    pub transient: Vec<String>,
    /// NiFi's relationships whose loop back to the processor is left out.
    pub looped: Vec<String>,
    pub dropped: Vec<Port>,
    /// A relationship, an attribute, and what to correct if a later step reads that attribute.
    pub differences: Vec<(String, String, Difference)>,
    /// Attributes that it reads outside templates: by name, or by a pattern and its exceptions.
    pub reads: Vec<String>,
    pub reads_matching: Vec<(Regex, Option<Regex>)>,
    /// Attributes that it always sets.
    pub sets: Vec<String>,
    /// Whether one run in NiFi takes many FlowFiles.
    pub takes_many: bool,
    /// The step that gets a source's schedule. A listener has none.
    pub scheduled: Option<usize>,
    pub notes: Vec<String>,
    /// Why it is marked, if it is.
    pub refusal: Option<String>,
}

pub(super) fn success(step: usize) -> Port {
    port(step, "success")
}

pub(super) fn port(step: usize, name: &str) -> Port {
    (step, name.into())
}

impl Mapping {
    /// The step that has the processor's own name.
    pub fn main(&self) -> usize {
        self.steps.iter().position(|step| step.suffix.is_empty()).unwrap_or(0)
    }

    /// Adds a step that is not connected yet.
    pub fn add(&mut self, suffix: &str, kind: &str, properties: Yaml) -> usize {
        self.steps.push(ImportedStep {
            suffix: suffix.into(),
            kind: kind.into(),
            properties,
            settings: map! {},
            ..ImportedStep::default()
        });
        self.steps.len() - 1
    }

    /// Adds the main step, which takes the input.
    pub fn step(&mut self, kind: &str, properties: Yaml) -> usize {
        let step = self.add("", kind, properties);
        self.input = Some(step);
        step
    }

    /// Like `step`, and these `relationships` of it are NiFi's.
    pub fn step_with(&mut self, kind: &str, properties: Yaml, relationships: &[&str]) -> usize {
        let step = self.step(kind, properties);
        self.same(step, relationships);
        step
    }

    /// Like `step`, and its `success` and `failure` are NiFi's.
    pub fn simple(&mut self, kind: &str, properties: Yaml) -> usize {
        self.step_with(kind, properties, &["success", "failure"])
    }

    /// Adds the main step of a source that runs by its schedule, and whose `success` is NiFi's.
    pub fn source(&mut self, kind: &str, properties: Yaml) -> usize {
        let step = self.listener(kind, properties);
        self.scheduled = Some(step);
        step
    }

    /// Like `source`, for a source that has no schedule.
    pub fn listener(&mut self, kind: &str, properties: Yaml) -> usize {
        let step = self.add("", kind, properties);
        self.same(step, &["success"]);
        step
    }

    /// Adds a step in front of the one that takes the input.
    pub fn before(&mut self, suffix: &str, kind: &str, properties: Yaml) -> usize {
        let step = self.add(suffix, kind, properties);
        if let Some(next) = self.input.replace(step) {
            self.links.push((success(step), next));
        }
        step
    }

    /// Adds a timer if the processor has no input, because NiFi then runs it without a FlowFile.
    pub fn may_start(&mut self, node: NodeRef) {
        if !node.has_input() {
            self.scheduled = Some(self.before("timer", "GenerateFlowFile", map! {}));
            self.input = None;
            let relationships: BTreeSet<_> = self.outlets.iter().map(|it| it.0.clone()).collect();
            relationships.iter().for_each(|it| self.extra(it, &["generate.index"]));
        }
    }

    /// Adds a step that takes what leaves by `from`.
    pub fn then(&mut self, from: Port, suffix: &str, kind: &str, properties: Yaml) -> usize {
        let step = self.add(suffix, kind, properties);
        self.links.push((from, step));
        step
    }

    /// Adds a step at the end of NiFi's relationship `outlet`.
    pub fn after(&mut self, outlet: &str, suffix: &str, kind: &str, properties: Yaml) -> usize {
        let step = self.add(suffix, kind, properties);
        let ports = self.outlets.extract_if(.., |(name, _)| name == outlet);
        self.links.extend(ports.map(|(_, port)| (port, step)));
        self.outlet(outlet, success(step));
        step
    }

    /// Drops what would leave by `relationship`, unless `condition` holds.
    pub fn keep_if(&mut self, relationship: &str, condition: &str) {
        let routes = map! {"success" => condition};
        let router = self.after(relationship, "any", "RouteOnAttribute", map! {"routes" => routes});
        self.dropped.push(port(router, "unmatched"));
    }

    /// Makes `relationship` wait, as NiFi's penalty does.
    pub fn penalize(&mut self, relationship: &str, component: &Component) {
        let millis = units::millis(&component.penalty).unwrap_or(PENALTY_MS);
        if millis > 0 {
            let step = self.after(relationship, "penalty", "UpdateAttribute", map! {});
            self.steps[step].settings.set("schedule", map! {"every" => units::duration(millis)});
        }
    }

    pub fn outlet(&mut self, relationship: &str, port: Port) {
        self.outlets.push((relationship.into(), port));
    }

    /// These relationships of NiFi's have the same names on `step`.
    pub fn same(&mut self, step: usize, relationships: &[&str]) {
        relationships.iter().for_each(|name| self.outlet(name, port(step, name)));
    }

    pub fn never(&mut self, relationships: &[&str]) {
        self.unused.extend(relationships.iter().map(|name| name.to_string()));
    }

    /// Divides `from` among NiFi's relationships: the first of `cases` whose condition holds, or else
    /// `rest`. No router is added if they all lead to the same steps.
    pub fn divide(&mut self, node: NodeRef, from: Port, cases: &[(&str, &str)], rest: &str) {
        // The engine retries instead of looping, so a looped relationship receives nothing.
        let all = cases.iter().copied().chain([(rest, "")]);
        let (looped, mut cases): (Vec<_>, Vec<_>) = all.partition(|(name, _)| node.is_looped(name));
        self.never(&Vec::from_iter(looped.iter().map(|(name, _)| *name)));
        let Some((rest, _)) = cases.pop() else { return };
        let names = || cases.iter().map(|(name, _)| *name).chain([rest]);
        let way = |name| (node.targets(name), node.is_terminated(name));
        if names().all(|name| way(name) == way(rest)) {
            self.never(&Vec::from_iter(cases.iter().map(|(name, _)| *name)));
            return self.outlet(rest, from);
        }
        let routes: Yaml =
            cases.iter().map(|(name, test)| (names::short(name, ""), *test)).collect();
        let router = self.then(from, "outcome", "RouteOnAttribute", map! {"routes" => routes});
        cases.iter().for_each(|(name, _)| self.outlet(name, (router, names::short(name, ""))));
        self.outlet(rest, port(router, "unmatched"));
    }

    /// On `relationship` NiFi sets `attribute`, and `template` computes the same value.
    pub fn gives(&mut self, relationship: &str, attribute: &str, template: impl Into<String>) {
        let difference = Difference::Computed(template.into());
        self.differences.push((relationship.into(), attribute.into(), difference));
    }

    /// On `relationship` NiFi sets these attributes, and our steps cannot.
    pub fn lacks(&mut self, relationship: &str, attributes: &[&str]) {
        let difference = |name: &&str| (relationship.into(), name.to_string(), Difference::Lacking);
        self.differences.extend(attributes.iter().map(difference));
    }

    /// On `relationship` our steps set these attributes, and NiFi does not.
    pub fn extra(&mut self, relationship: &str, attributes: &[&str]) {
        let difference = |name: &&str| (relationship.into(), name.to_string(), Difference::Extra);
        self.differences.extend(attributes.iter().map(difference));
    }

    pub fn note(&mut self, note: impl Into<String>) {
        let note = note.into();
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    /// Notes the parameters that were filled in, and refuses any property that was not dealt with.
    pub fn finish(&mut self, properties: &Properties) -> Converted {
        for subject in properties.filled.take() {
            self.note(format!("the parameter in {subject} was replaced by its current value"));
        }
        properties.finish()
    }
}
