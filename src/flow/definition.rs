//! A flow as it was written. The doc comments on these types are what an editor shows.

use std::num::{NonZeroU64, NonZeroUsize};

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use super::on_failure::{OnFailure, WrittenOnFailure};
use super::parameters::Declaration;
use super::read::Here;
use super::services::ServiceName;
use super::settings::{AttributeOrder, NoLimit, PlainOrder, WordOr, WrittenSchedule};
use super::sub_flow::Use;
use super::types::{Attributes, Contract, ContractRef, PortType};
use super::{BackPressure, Duration, Name, Retry, Schedule, Span, Spanned};

/// The version of the language that this build reads.
pub(super) const VERSION: u32 = 1;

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
    pub version: Spanned<u32>,
    /// The name under which the flow's queues and state are stored. It cannot contain `/` or `:`.
    pub name: Name,
    /// What the flow is for.
    pub description: Option<String>,
    /// How strictly attributes are checked. The default is `strict`. A sub-flow follows the flow
    /// that uses it.
    pub check: Option<Spanned<Checking>>,
    /// Values that can change from one run to the next.
    #[schemars(with = "Option<IndexMap<String, Declaration>>")]
    parameters: Option<Here>,
    /// Types, by name, for connections to use.
    #[serde(default)]
    pub types: IndexMap<Name, Spanned<Contract>>,
    /// Databases, brokers and buckets, by name.
    #[serde(default)]
    pub services: IndexMap<Name, Spanned<Service>>,
    /// For a sub-flow: where FlowFiles come in, each with the type that it needs.
    #[serde(default)]
    pub inputs: IndexMap<Name, Spanned<PortType>>,
    /// For a sub-flow: where FlowFiles leave, each with the type that it gives.
    #[serde(default)]
    pub outputs: IndexMap<Name, Spanned<PortType>>,
    /// The steps, by name. A name cannot contain `.`, `/` or `:`.
    #[schemars(with = "IndexMap<String, EntryKind>")]
    pub processors: Spanned<IndexMap<Name, Entry>>,
    /// The queues between the steps.
    #[serde(default)]
    pub connections: Vec<Spanned<Connection>>,
    /// The step that gets a notice for each new dead letter, and for each step that is stuck.
    #[schemars(with = "Option<WrittenOnFailure>")]
    pub on_failure: Option<OnFailure>,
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

/// What stands under a name in `processors`.
pub(crate) struct Entry {
    pub here: Here,
    pub kind: EntryKind,
}

/// A processor, or a use of a sub-flow.
#[derive(JsonSchema)]
#[schemars(untagged, inline)]
pub(crate) enum EntryKind {
    Processor(Box<Spanned<Processor>>),
    Use(Box<Spanned<Use>>),
}

impl<'de> Deserialize<'de> for Entry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let here = Here::deserialize(deserializer)?;
        let has = |key| here.get(key).is_some();
        let kind = if has("use") || !has("type") && (has("uses") || has("with")) {
            EntryKind::Use(here.nested()?)
        } else {
            EntryKind::Processor(here.nested()?)
        };
        Ok(Self { here, kind })
    }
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
    #[schemars(with = "Option<String>")]
    pub lease: Option<ServiceName>,
}

impl Processor {
    /// The settings of a step that the flow implies at `span`, and does not write out.
    pub fn implied(span: Span) -> Spanned<Self> {
        let processor = Self {
            kind: Name::new(String::new(), span),
            description: None,
            was: None,
            properties: None,
            requires: Attributes::new(),
            provides: Attributes::new(),
            drop: Vec::new(),
            schedule: None,
            concurrency: None,
            batch: None,
            retry: Retry::default(),
            lease: None,
        };
        Spanned::new(processor, span)
    }
}

/// A queue from one processor's relationship to another processor.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Connection {
    /// `PROCESSOR.RELATIONSHIP`, or `PROCESSOR` for its `success`. Or `INSTANCE.OUTPUT` for a
    /// sub-flow, or one of this sub-flow's own inputs.
    pub from: Name,
    /// The processor that takes from the queue, as `PROCESSOR.INPUT` if it has named inputs. Or
    /// `INSTANCE.INPUT` for a sub-flow, or one of this sub-flow's own outputs.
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
    #[schemars(with = "Option<String>")]
    pub via: Option<ServiceName>,
    /// With `via`: FlowFiles that have equal values for these attributes go to one engine. With `[]`,
    /// all FlowFiles do.
    pub by: Option<Spanned<Vec<Name>>>,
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
