//! The properties of PublishKafka, and the message that they make of a FlowFile.

use std::borrow::Cow;
use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::key::KeyEncoding;
use super::{Kafka, check_topic};
use crate::connectors::common::dry_run::dry_run;
use crate::connectors::common::message::{self, Headers};
use crate::expr::Context;
use crate::flow::words::quoted;
use crate::flow::{Condition, Diagnostic, Name, Size, Template};
use crate::model::FlowFile;
use crate::processor::{Config, Error, Processor, Relationship, Result, Service, Setup, Spec};

/// Publishes each FlowFile's content as a Kafka message.
///
/// The producer is idempotent. A FlowFile is done only when all in-sync replicas have its message.
/// Each partition gets its messages in order. The header `flowfile.uuid` is the same on every attempt.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct PublishKafka {
    /// The cluster.
    pub(super) service: Service<Kafka>,
    /// The topic.
    pub(super) topic: Template,
    /// The key. It picks the same partition as in Kafka's Java client. An empty key is not sent.
    key: Option<Template>,
    /// How `key` is written.
    #[serde(default)]
    key_encoding: KeyEncoding,
    /// The partition number. If this is set, the key does not pick the partition.
    pub(super) partition: Option<Template>,
    /// Headers to send. A header whose value is empty is not sent.
    #[serde(default)]
    headers: IndexMap<Name, Template>,
    /// When to send a tombstone instead of the content. It deletes its key from a compacted topic.
    tombstone: Option<Condition>,
    /// How batches of messages are compressed.
    #[serde(default)]
    pub(super) compression: Compression,
    /// Larger content goes to `failure`. Set it to the topic's `max.message.bytes`.
    #[serde(default = "one_megabyte")]
    #[schemars(extend("default" = "1 MB"))]
    pub(super) max_size: Size,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum Compression {
    #[default]
    None,
    Gzip,
    Snappy,
    Lz4,
    Zstd,
}

/// All of a message but its value.
pub(super) struct Envelope<'a> {
    pub topic: Cow<'a, str>,
    pub partition: Option<i32>,
    pub key: Option<Vec<u8>>,
    pub headers: Headers<'a>,
    pub is_tombstone: bool,
}

fn one_megabyte() -> Size {
    Size(1_000_000)
}

impl Config for PublishKafka {
    const TYPE: &str = "PublishKafka";
    const EXAMPLE: &str = r#"
service: cluster
topic: orders
key: "${filename}"
compression: zstd
"#;

    fn describe(&self) -> Spec {
        let optional = [self.key.as_ref(), self.partition.as_ref(), self.tombstone.as_deref()];
        Spec::sink(Relationship::success())
            .evaluates([&self.topic])
            .evaluates(optional.into_iter().flatten())
            .evaluates(self.headers.values())
    }

    fn build(self: Arc<Self>, _: &Setup) -> Box<dyn Processor> {
        #[cfg(feature = "kafka")]
        return super::client::producer(self);
        #[cfg(not(feature = "kafka"))]
        crate::processor::lacking::lacking("kafka")
    }

    fn build_for_test(self: Arc<Self>, _: &Setup) -> Option<Box<dyn Processor>> {
        dry_run(move |flowfile, context| self.envelope(flowfile, context).map(drop))
    }

    fn mistakes(&self) -> Vec<Diagnostic> {
        Vec::from_iter(message::topic_mistake(&self.topic, check_topic))
    }
}

impl PublishKafka {
    pub(super) fn envelope<'a>(
        &'a self,
        flowfile: &FlowFile,
        context: &Context<'a>,
    ) -> Result<Envelope<'a>> {
        let is_tombstone = self.tombstone.as_ref().map_or(Ok(false), |it| it.eval_bool(context))?;
        if !is_tombstone {
            message::check_size(flowfile, self.max_size)?;
        }
        let text = |template: &'a Option<Template>| {
            template.as_ref().map(|template| template.eval(context)).transpose()
        };
        let key = text(&self.key)?.filter(|key| !key.is_empty());
        Ok(Envelope {
            topic: message::topic(&self.topic, context, check_topic)?,
            partition: text(&self.partition)?.as_deref().map(partition).transpose()?,
            key: key.map(|key| self.key_encoding.bytes(key)).transpose()?,
            headers: message::headers(&self.headers, flowfile, context)?,
            is_tombstone,
        })
    }
}

fn partition(text: &str) -> Result<i32> {
    let wrong = || Error::BadData(format!("{} is not a partition number", quoted(text)));
    text.parse().ok().filter(|number| *number >= 0).ok_or_else(wrong)
}
