//! The properties of PublishMQTT, and the message that they make of a FlowFile.

use std::borrow::Cow;
use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Mqtt, client_mistakes, text};
use crate::connectors::common::dry_run::dry_run;
use crate::connectors::common::message::{self, Headers};
use crate::expr::Context;
use crate::flow::{Diagnostic, Name, Size, Template, defaults};
use crate::model::FlowFile;
use crate::processor::{Config, Error, Processor, Relationship, Result, Service, Setup, Spec};

/// Publishes each FlowFile's content as an MQTT message.
///
/// Messages are sent in order with QoS 1. A FlowFile is done only when the broker has acknowledged
/// its message. With MQTT 5 the user property `flowfile.uuid` is the same on every attempt.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct PublishMqtt {
    /// The broker.
    pub(super) service: Service<Mqtt>,
    /// The topic. A FlowFile whose attributes would put a wildcard in it goes to `failure`.
    pub(super) topic: Template,
    /// Whether the broker keeps each topic's last message for later subscribers.
    #[serde(default)]
    pub(super) retain: bool,
    /// User properties to send. A property whose value is empty is not sent.
    #[serde(default)]
    user_properties: IndexMap<Name, Template>,
    /// The client id, which no other client may use. By default, the engine generates one.
    pub(super) client_id: Option<Name>,
    /// Larger content goes to `failure`. A message is held in memory.
    #[serde(default = "defaults::mebibytes::<16>")]
    max_size: Size,
}

/// All of a message but its payload.
pub(super) struct Envelope<'a> {
    pub topic: Cow<'a, str>,
    pub user_properties: Headers<'a>,
}

impl Config for PublishMqtt {
    const TYPE: &str = "PublishMQTT";
    const EXAMPLE: &str = r#"
service: broker
topic: "reports/${filename}"
retain: true
"#;

    fn describe(&self) -> Spec {
        let spec = Spec::sink(Relationship::success());
        spec.evaluates([&self.topic]).evaluates(self.user_properties.values())
    }

    fn build(self: Arc<Self>, _: &Setup) -> Box<dyn Processor> {
        #[cfg(feature = "mqtt")]
        return super::client::sender(self);
        #[cfg(not(feature = "mqtt"))]
        crate::processor::lacking::lacking("mqtt")
    }

    fn build_for_test(self: Arc<Self>, _: &Setup) -> Option<Box<dyn Processor>> {
        dry_run(move |flowfile, context| self.envelope(flowfile, context).map(drop))
    }

    fn mistakes(&self) -> Vec<Diagnostic> {
        let client_id = self.client_id.as_ref();
        let mut mistakes = client_mistakes(&self.service, client_id, self.user_properties.keys());
        mistakes.extend(message::topic_mistake(&self.topic, text::check_topic));
        mistakes
    }
}

impl PublishMqtt {
    pub(super) fn envelope<'a>(
        &'a self,
        flowfile: &FlowFile,
        context: &Context<'a>,
    ) -> Result<Envelope<'a>> {
        message::check_size(flowfile, self.max_size)?;
        let rule: message::Rule = match self.topic.prefix() {
            "" => text::check_topic_from_data,
            _ => text::check_topic,
        };
        let topic = message::topic(&self.topic, context, rule)?;
        let user_properties = message::headers(&self.user_properties, flowfile, context)?;
        for (name, value) in &user_properties {
            text::check_string(value).map_err(|why| {
                Error::BadData(format!("MQTT cannot carry the user property `{name}`: {why}"))
            })?;
        }
        Ok(Envelope { topic, user_properties })
    }
}
