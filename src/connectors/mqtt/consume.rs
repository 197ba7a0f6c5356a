//! The properties of ConsumeMQTT.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Mqtt, client_mistakes, text};
use crate::connectors::common::message::{header_effects, topics_mistakes};
use crate::flow::{Diagnostic, Duration, Name, defaults};
use crate::model::AttrType;
use crate::processor::{Config, Processor, Relationship, Service, Setup, Spec};

/// Subscribes to MQTT topics, and makes a FlowFile of each message.
///
/// It asks for QoS 1, and acknowledges messages in order, each when it is durable in the store. The
/// session is persistent, so the broker keeps the messages that arrive while the engine is stopped.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ConsumeMqtt {
    /// The broker.
    pub(super) service: Service<Mqtt>,
    /// What to subscribe to. `+` stands for one level, and `#` for all that follow.
    pub(super) topics: Vec<Name>,
    /// The name of the session, which no other client may use. By default, the engine generates a
    /// name and keeps it in the processor's state.
    pub(super) client_id: Option<Name>,
    /// How long the broker keeps the session while the engine is stopped. With MQTT 3.1.1 the
    /// broker decides.
    #[serde(default = "defaults::seconds::<{ 7 * 86_400 }>")]
    pub(super) session_expiry: Duration,
    /// The user properties to copy to attributes of the same names.
    #[serde(default)]
    pub(super) user_properties: Vec<Name>,
}

impl Config for ConsumeMqtt {
    const TYPE: &str = "ConsumeMQTT";
    const EXAMPLE: &str = r#"
service: broker
topics: ["plant/+/temperature", "alarms/#"]
"#;

    fn describe(&self) -> Spec {
        Spec::positioned_source([Relationship::success()
            .with(header_effects(&self.user_properties))
            .sets("mqtt.broker", AttrType::String)
            .sets("mqtt.topic", AttrType::String)
            .sets("mqtt.qos", AttrType::Int)
            .sets("mqtt.isDuplicate", AttrType::Bool)
            .sets("mqtt.isRetained", AttrType::Bool)])
    }

    fn build(self: Arc<Self>, _: &Setup) -> Box<dyn Processor> {
        #[cfg(feature = "mqtt")]
        return super::client::subscriber(self);
        #[cfg(not(feature = "mqtt"))]
        crate::processor::lacking::lacking("mqtt")
    }

    fn mistakes(&self) -> Vec<Diagnostic> {
        let client_id = self.client_id.as_ref();
        let mut mistakes = client_mistakes(&self.service, client_id, self.user_properties.iter());
        mistakes.extend(topics_mistakes(&self.topics, text::check_filter));
        mistakes
    }
}
