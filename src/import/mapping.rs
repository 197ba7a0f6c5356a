//! What one NiFi processor becomes: some steps, and where each of its relationships comes out.

use std::collections::BTreeSet;

use regex::Regex;

use super::Carried;
use super::canvas::Component;
use super::names;
use super::properties::Properties;
use super::surroundings::Surroundings;
use super::syntax::units;
use super::yaml::{Yaml, map};

/// NiFi's default.
const PENALTY_MS: u64 = 30_000;

/// A relationship of one of the steps, by that step's number.
pub(super) type Port = (usize, String);

#[derive(Clone, Default)]
pub(super) struct Mapped {
    /// What its name adds to the processor's. The main step's is empty.
    pub suffix: String,
    pub kind: String,
    pub properties: Yaml,
    /// Its other keys, such as `schedule`.
    pub settings: Vec<(&'static str, Yaml)>,
}

/// How an attribute that NiFi sets, or that only we do, comes out right.
#[derive(Clone, PartialEq)]
pub(super) enum Given {
    /// By this template, over the attributes that our steps give.
    As(String),
    /// It cannot.
    Lacking,
    /// NiFi does not set it, so it is deleted.
    Extra,
}

#[derive(Clone, PartialEq)]
pub(super) struct Service {
    pub name: String,
    pub definition: Yaml,
}

#[derive(Default)]
pub(super) struct Mapping {
    pub steps: Vec<Mapped>,
    /// The step that takes the input. A source has none.
    pub entry: Option<usize>,
    pub links: Vec<(Port, usize)>,
    /// NiFi's relationships. One may come out at several ports.
    pub outlets: Vec<(String, Port)>,
    /// Those of NiFi's relationships that get nothing here.
    pub unused: Vec<String>,
    /// Those that get what met a transient error.
    pub faults: Vec<String>,
    /// Those whose loop back to the processor is left out.
    pub looped: Vec<String>,
    pub dropped: Vec<Port>,
    /// Relationships, each with an attribute that needs work if a later step reads it.
    pub given: Vec<(String, String, Given)>,
    /// Attributes that it reads outside templates: by name, or by a pattern and its exceptions.
    pub reads: Vec<String>,
    pub reads_matching: Vec<(Regex, Option<Regex>)>,
    /// Attributes that it always sets.
    pub sets: Vec<String>,
    /// Whether one run in NiFi takes many FlowFiles.
    pub takes_many: bool,
    /// The step that a source's schedule belongs to, unless it listens.
    pub clock: Option<usize>,
    /// Each service, with the step that has it as its `service`.
    pub services: Vec<(usize, Service)>,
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
        let suffix = suffix.into();
        let kind = kind.into();
        self.steps.push(Mapped { suffix, kind, properties, settings: Vec::new() });
        self.steps.len() - 1
    }

    /// Adds the main step, which takes the input.
    pub fn step(&mut self, kind: &str, properties: Yaml) -> usize {
        let step = self.add("", kind, properties);
        self.entry = Some(step);
        step
    }

    /// The same for one whose `success` and `failure` are NiFi's.
    pub fn simple(&mut self, kind: &str, properties: Yaml) -> usize {
        let step = self.step(kind, properties);
        self.same(step, &["success", "failure"]);
        step
    }

    /// Adds the main step of a source that runs by its schedule, and whose `success` is NiFi's.
    pub fn source(&mut self, kind: &str, properties: Yaml) -> usize {
        let step = self.listener(kind, properties);
        self.clock = Some(step);
        step
    }

    /// The same for one that takes data as it comes.
    pub fn listener(&mut self, kind: &str, properties: Yaml) -> usize {
        let step = self.add("", kind, properties);
        self.same(step, &["success"]);
        step
    }

    /// Adds a step that takes the input, and passes it on to the one that did.
    pub fn before(&mut self, suffix: &str, kind: &str, properties: Yaml) -> usize {
        let step = self.add(suffix, kind, properties);
        self.links.extend(self.entry.replace(step).map(|next| (success(step), next)));
        step
    }

    /// Makes a source of it, if nothing else feeds it: NiFi then runs it with no FlowFile.
    pub fn may_start(&mut self, place: Surroundings) {
        if !place.has_input() {
            self.clock = Some(self.before("timer", "GenerateFlowFile", map! {}));
            self.entry = None;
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

    /// Adds a step through which all of `relationship` passes.
    pub fn after(
        &mut self,
        relationship: &str,
        suffix: &str,
        kind: &str,
        properties: Yaml,
    ) -> usize {
        let step = self.add(suffix, kind, properties);
        let ports = self.outlets.extract_if(.., |(name, _)| name == relationship);
        self.links.extend(ports.map(|(_, port)| (port, step)));
        self.outlet(relationship, success(step));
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
            self.steps[step].settings.push(("schedule", map! {"every" => units::duration(millis)}));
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

    /// What leaves by `from` is, to NiFi, the first of `cases` whose condition holds, or else
    /// `rest`. A router tells them apart, unless all lead the same way.
    pub fn divide(&mut self, place: Surroundings, from: Port, cases: &[(&str, &str)], rest: &str) {
        // What loops back is tried again, and never comes out.
        let all = cases.iter().copied().chain([(rest, "")]);
        let (looped, mut cases): (Vec<_>, Vec<_>) =
            all.partition(|(name, _)| place.is_looped(name));
        self.never(&Vec::from_iter(looped.iter().map(|(name, _)| *name)));
        let Some((rest, _)) = cases.pop() else { return };
        let names = || cases.iter().map(|(name, _)| *name).chain([rest]);
        let way = |name| (place.targets(name), place.is_terminated(name));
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

    /// On `relationship` NiFi sets `attribute` to what `template` gives here.
    pub fn gives(&mut self, relationship: &str, attribute: &str, template: impl Into<String>) {
        self.given.push((relationship.into(), attribute.into(), Given::As(template.into())));
    }

    /// On `relationship` NiFi sets these, and nothing here can.
    pub fn lacks(&mut self, relationship: &str, attributes: &[&str]) {
        let given = |name: &&str| (relationship.into(), name.to_string(), Given::Lacking);
        self.given.extend(attributes.iter().map(given));
    }

    /// On `relationship` we set these, and NiFi does not.
    pub fn extra(&mut self, relationship: &str, attributes: &[&str]) {
        let given = |name: &&str| (relationship.into(), name.to_string(), Given::Extra);
        self.given.extend(attributes.iter().map(given));
    }

    pub fn note(&mut self, note: impl Into<String>) {
        let note = note.into();
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    /// Closes the account of a service or a processor.
    pub fn finish(&mut self, properties: &Properties) -> Carried {
        for subject in properties.filled.take() {
            self.note(format!("{subject} had to be translated, so it has its parameter's value"));
        }
        properties.finish()
    }
}
