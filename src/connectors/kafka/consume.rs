//! The properties of ConsumeKafka.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::key::KeyEncoding;
use super::{Kafka, check_topic, time_mistake};
use crate::connectors::common::message::{header_effects, topics_mistakes};
use crate::flow::{Code, Diagnostic, Duration, Name, Spanned};
use crate::model::AttrType;
use crate::processor::{Config, Effect, Processor, Relationship, Service, Setup, Spec};

/// Reads Kafka topics as a member of a consumer group, and makes a FlowFile of each message.
///
/// An offset is committed only once its message is safe in the store. Each partition keeps its
/// order. `kafka.timestamp` is in milliseconds since 1970, and a tombstone has no content.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ConsumeKafka {
    /// The cluster.
    pub(super) service: Service<Kafka>,
    /// The topics to read.
    pub(super) topics: Vec<Name>,
    /// The consumer group. Engines in the same group share the partitions.
    pub(super) group: Name,
    /// Where the group starts in a topic that it has never read. A partition that is added later is
    /// read from its oldest message.
    #[serde(default)]
    pub(super) start: Start,
    /// The headers to copy to attributes of the same names.
    #[serde(default)]
    pub(super) headers: Vec<Name>,
    /// How the key is written in `kafka.key`.
    #[serde(default)]
    pub(super) key_encoding: KeyEncoding,
    /// How long an engine may be silent before the group gives its partitions to others.
    #[serde(default = "ten_seconds")]
    #[schemars(extend("default" = "10s"))]
    pub(super) session_timeout: Spanned<Duration>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum Start {
    /// At the oldest message that the cluster has.
    #[default]
    Earliest,
    /// After the newest message.
    Latest,
}

fn ten_seconds() -> Spanned<Duration> {
    Spanned::new(Duration::from_millis(10_000), Default::default())
}

impl Config for ConsumeKafka {
    const TYPE: &str = "ConsumeKafka";
    const EXAMPLE: &str = "
service: cluster
topics: [orders]
group: archive
headers: [trace-id]
";

    fn describe(&self) -> Spec {
        Spec::positioned_source([Relationship::success()
            .with(header_effects(&self.headers))
            .with([Effect::MaySet("kafka.key".into(), AttrType::String)])
            .sets("kafka.topic", AttrType::String)
            .sets("kafka.partition", AttrType::Int)
            .sets("kafka.offset", AttrType::Int)
            .sets("kafka.timestamp", AttrType::Int)
            .sets("kafka.tombstone", AttrType::Bool)])
    }

    fn build(self: Arc<Self>, _: &Setup) -> Box<dyn Processor> {
        #[cfg(feature = "kafka")]
        return super::client::consumer(self);
        #[cfg(not(feature = "kafka"))]
        crate::processor::lacking::lacking("kafka")
    }

    fn mistakes(&self) -> Vec<Diagnostic> {
        let mut mistakes = topics_mistakes(&self.topics, check_topic);
        mistakes.extend(time_mistake("session_timeout", &self.session_timeout));
        if self.group.sure().is_some_and(|group| group.trim().is_empty()) {
            let nameless = Diagnostic::error(Code::BadValue, "`group` needs a name");
            mistakes.push(nameless.at(self.group.span()));
        }
        mistakes
    }
}
