//! A flow as it was written. The doc comments on these types are what an editor shows.

use std::num::{NonZeroU64, NonZeroUsize};
use std::rc::Rc;
use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::indentation;
use super::parameters::{self, Declaration};
use super::read::{Context, Here};
use super::settings::{AttributeOrder, NoLimit, PlainOrder, WordOr, WrittenSchedule};
use super::types::{Attributes, Contract, ContractRef};
use super::words::closest;
use super::yaml::{self, Kind};
use super::{
    BackPressure, Code, Diagnostic, Duration, Name, Options, Retry, Schedule, Source, Spanned,
};

/// The version of the language that this build reads.
const VERSION: u32 = 1;

/// The keys of a [`Processor`].
pub(crate) const PROCESSOR_KEYS: [&str; 12] = [
    "type",
    "description",
    "was",
    "properties",
    "requires",
    "provides",
    "drop",
    "schedule",
    "concurrency",
    "batch",
    "retry",
    "lease",
];

/// A dataflow: processors, and the connections between them.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[allow(dead_code, reason = "`parameters` is read before the rest, and is here for the schema")]
pub(crate) struct Flow {
    /// The version of the flow language, which is 1.
    #[schemars(extend("const" = VERSION))]
    version: Spanned<u32>,
    /// The name under which the flow's queues and state are stored. It cannot contain `/` or `:`.
    pub name: Name,
    /// What the flow is for.
    pub description: Option<String>,
    /// How strictly attributes are checked.
    #[serde(default)]
    pub check: Checking,
    /// Values that can change from one run to the next.
    #[schemars(with = "Option<IndexMap<String, Declaration>>")]
    parameters: Option<Here>,
    /// Types, by name, for connections to use.
    #[serde(default)]
    pub types: IndexMap<Name, Spanned<Contract>>,
    /// Databases, brokers and buckets, by name.
    #[serde(default)]
    pub services: IndexMap<Name, Spanned<Service>>,
    /// The steps, by name. A name cannot contain `.`, `/` or `:`.
    pub processors: Spanned<IndexMap<Name, Spanned<Processor>>>,
    /// The queues between the steps.
    #[serde(default)]
    pub connections: Vec<Spanned<Connection>>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Checking {
    /// An attribute that may be missing, or of the wrong type, is an error.
    #[default]
    Strict,
    /// A missing or mistyped attribute is only a warning, and expressions behave as in NiFi.
    Lenient,
}

/// A database, broker or bucket that processors share.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Service {
    /// The type of service. `flowfile processors` lists them.
    #[serde(rename = "type")]
    pub kind: Name,
    /// The settings of that type.
    #[schemars(with = "Option<Map<String, Value>>")]
    pub properties: Option<Here>,
}

/// One step of the flow.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Processor {
    /// The type of processor. `flowfile processors` lists them.
    #[serde(rename = "type")]
    pub kind: Name,
    /// What this step is for.
    pub description: Option<String>,
    /// The processor's earlier name. Set it after a rename, to keep the state and queues.
    pub was: Option<Name>,
    /// The settings of this type of processor.
    #[schemars(with = "Option<Map<String, Value>>")]
    pub properties: Option<Here>,
    /// Attributes that every incoming FlowFile must have, besides those that its expressions read.
    #[serde(default)]
    pub requires: Attributes,
    /// Attributes that come from the data, and that every outgoing FlowFile is promised to have.
    /// A FlowFile that breaks the promise goes to `failure`.
    #[serde(default)]
    pub provides: Attributes,
    /// Relationships whose FlowFiles are dropped.
    #[serde(default)]
    pub drop: Vec<Name>,
    /// When the processor runs. By default it runs whenever it has work.
    #[schemars(with = "Option<WrittenSchedule>")]
    pub schedule: Option<Schedule>,
    /// How many of its batches may run at once. Above 1, FlowFiles can overtake each other.
    pub concurrency: Option<Spanned<NonZeroUsize>>,
    /// The maximum number of FlowFiles in one transaction.
    pub batch: Option<NonZeroUsize>,
    /// How a transient error is retried.
    #[serde(default)]
    pub retry: Retry,
    /// For a source: a `Nats` service that lets only one engine at a time run the source. The
    /// source's state is kept in NATS, so another engine can take over.
    pub lease: Option<Name>,
}

/// A queue from one processor's relationship to another processor.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Connection {
    /// `PROCESSOR.RELATIONSHIP`, or `PROCESSOR` for its `success`.
    pub from: Name,
    /// The processor that takes from the queue.
    pub to: Name,
    /// The attributes, content and fields that the connection's FlowFiles must have.
    #[serde(rename = "type")]
    pub contract: Option<Spanned<ContractRef>>,
    /// A label for diagrams of the flow.
    pub name: Option<String>,
    /// How much the queue holds before the processor that feeds it is paused: 10,000 FlowFiles or 1 GiB by default.
    pub back_pressure: Option<WordOr<NoLimit, BackPressure>>,
    /// Which FlowFile goes first. The default is `fifo`.
    pub order: Option<WordOr<PlainOrder, AttributeOrder>>,
    /// How many FlowFiles stay in memory before the rest go to disk: 20,000 by default.
    pub swap_threshold: Option<NonZeroU64>,
    /// Drop a FlowFile that is older than this.
    pub expire_after: Option<Duration>,
    /// A `Nats` service to carry the queue, so that several engines can share it.
    pub via: Option<Name>,
}

/// A flow's file, read as far as it can be without knowing the types of processor.
pub(crate) struct Definition {
    pub flow: Flow,
    /// Whether nothing in `flow` had to be guessed.
    pub sure: bool,
    pub root: Here,
}

impl Definition {
    /// Reads `source`. Findings gather in the definition's context, unless they leave no definition.
    pub fn read(source: &Arc<Source>, options: &Options) -> Result<Self, Vec<Diagnostic>> {
        if let Some(finding) = &source.unreadable {
            return Err(vec![finding.clone()]);
        }
        let mut findings = Vec::new();
        let Some(node) = yaml::parse(source, &mut findings) else { return Err(findings) };
        let root = Here::root(node, Rc::new(Context::new(Arc::clone(source), findings)));
        let cx = Rc::clone(&root.cx);
        if let Some(finding) = another_kind_of_file(&root) {
            root.report(finding);
            return Err(cx.take_findings());
        }
        let mistakes = indentation::mistakes(&root);
        if !mistakes.is_empty() {
            return Err(mistakes);
        }
        parameters::resolve(block(&root, "parameters"), &cx, options);
        let (flow, sure) = root.watching(Here::read::<Flow>);
        let Some(flow) = flow else { return Err(cx.take_findings()) };
        if let Some(version) = flow.version.sure().filter(|version| **version != VERSION) {
            let message =
                format!("this build reads version {VERSION} of the language, not {version}");
            // The other findings would only be about what the two versions do not share.
            return Err(vec![Diagnostic::error(Code::BadValue, message).at(flow.version.span())]);
        }
        cx.lenient.set(flow.check == Checking::Lenient);
        Ok(Self { flow, sure, root })
    }

    /// The keys that are written in a processor, known or not.
    pub fn keys_of(&self, processor: &Name) -> Vec<Name> {
        let written = block(&self.root, "processors").and_then(|all| all.get(processor));
        written.iter().flat_map(Here::entries).map(|(key, _)| key).collect()
    }

    /// The `properties` of a processor, ready to be read as its type's config.
    pub fn properties(&self, name: &Name, processor: &Processor) -> Here {
        self.root.cx.templates.set(0);
        self.settings(name, &processor.kind, processor.properties.as_ref())
    }

    /// The same for anything that has a `type` and `properties`.
    pub fn settings(&self, name: &Name, kind: &str, properties: Option<&Here>) -> Here {
        match properties {
            Some(here) if matches!(here.node.kind, Kind::Map(_)) || here.node.is_blank() => {
                here.called(kind, here.heading())
            }
            Some(here) => here.clone(),
            None => self.root.holding(Kind::Map(Vec::new())).called(kind, name.span()),
        }
    }
}

/// The block under `key`, or under a near miss that will be read as it.
fn block(root: &Here, key: &str) -> Option<Here> {
    let near = |(name, _): &(Name, Here)| closest(name, [key]).is_some();
    root.get(key).or_else(|| root.entries().into_iter().find(near).map(|(_, here)| here))
}

/// One finding for a YAML file that is no flow at all, in place of one for each of its keys.
fn another_kind_of_file(root: &Here) -> Option<Diagnostic> {
    if block(root, "processors").is_some() {
        return None;
    }
    if block(root, "connections").is_some() {
        let finding = Diagnostic::error(Code::MissingKey, "a flow needs `processors`");
        return Some(finding.at(root.heading()).help("write `processors:` at the start of a line"));
    }
    let finding = Diagnostic::error(Code::MissingKey, "this is not a flow: it has no `processors`");
    Some(finding.at(root.heading()).help(match root.get("tests") {
        Some(_) => "it looks like a file of tests, whose name must end in `.test.yaml`",
        None => "a flow is a map with `version`, `name`, `processors` and `connections`",
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_list_of_keys_is_that_of_a_processor() {
        let schema = schemars::schema_for!(Processor).to_value();
        assert!(schema["properties"].as_object().unwrap().keys().eq(PROCESSOR_KEYS));
    }
}
