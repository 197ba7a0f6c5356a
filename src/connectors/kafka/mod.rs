//! Kafka: a cluster, and the processors that consume from it and publish to it.

#![cfg_attr(not(feature = "kafka"), allow(dead_code, reason = "the client reads the settings"))]

#[cfg(feature = "kafka")]
mod client;
mod consume;
mod key;
mod publish;

pub(crate) use consume::ConsumeKafka;
pub(crate) use publish::PublishKafka;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use crate::connectors::common::message::parsed;
use crate::connectors::common::tls::Tls;
use crate::flow::{Code, Diagnostic, Duration, Secret, Spanned};
use crate::processor::ServiceConfig;

/// The longest name of a topic, in bytes.
const MAX_TOPIC_BYTES: usize = 249;

/// A Kafka cluster.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Kafka {
    /// Some of its brokers, each as `HOST:PORT`, with commas between them.
    #[schemars(with = "String")]
    brokers: Brokers,
    /// Connect with TLS. `tls: {}` trusts the system's authorities.
    tls: Option<Tls>,
    /// Log in with SASL.
    sasl: Option<Sasl>,
    /// How long to wait for the cluster before the wait ends with a transient error.
    #[serde(default = "twenty_seconds")]
    #[schemars(extend("default" = "20s"))]
    timeout: Spanned<Duration>,
}

/// A user of the cluster.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Sasl {
    /// The SASL mechanism. `PLAIN` sends the password unencrypted, so use it with `tls`.
    mechanism: Mechanism,
    /// The user to log in as.
    username: String,
    /// That user's password.
    password: Secret,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
enum Mechanism {
    #[serde(rename = "PLAIN")]
    Plain,
    #[serde(rename = "SCRAM-SHA-256")]
    Scram256,
    #[serde(rename = "SCRAM-SHA-512")]
    Scram512,
}

/// Addresses with only commas between them. It may be empty in a flow with findings.
#[derive(Debug, Default)]
struct Brokers(String);

fn twenty_seconds() -> Spanned<Duration> {
    Spanned::new(Duration::from_millis(20_000), Default::default())
}

impl ServiceConfig for Kafka {
    const TYPE: &str = "Kafka";
    const EXAMPLE: &str = "
brokers: kafka-1.example.com:9093, kafka-2.example.com:9093
tls: {}
";

    fn mistakes(&self) -> Vec<Diagnostic> {
        let tls = self.tls.as_ref().and_then(Tls::mistakes);
        tls.into_iter().chain(time_mistake("timeout", &self.timeout)).collect()
    }
}

impl Kafka {
    /// What lineage calls a topic.
    fn url_of(&self, topic: &str) -> String {
        format!("kafka://{}/{topic}", self.brokers.0.split(',').next().unwrap_or_default())
    }
}

impl Brokers {
    fn parse(text: &str) -> Result<Self, &'static str> {
        let addresses: Vec<_> = text.split([',', ' ', '\n']).filter(|it| !it.is_empty()).collect();
        let is_address = |address: &&str| {
            let (host, port) = address.rsplit_once(':').unwrap_or((address, "9092"));
            url::Host::parse(host).is_ok() && port.parse::<u16>().is_ok()
        };
        if text.contains("://") {
            Err("leave out the scheme: `tls` and `sasl` say how to connect")
        } else if addresses.is_empty() || !addresses.iter().all(is_address) {
            Err("write each broker as `HOST:PORT`, with commas between them")
        } else {
            Ok(Self(addresses.join(",")))
        }
    }
}

impl<'de> Deserialize<'de> for Brokers {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let expected = "text such as `kafka-1:9092, kafka-2:9092`";
        Ok(parsed(deserializer, expected, Self::parse)?.unwrap_or_default())
    }
}

/// The finding for a time that is outside the client's range.
fn time_mistake(property: &str, time: &Spanned<Duration>) -> Option<Diagnostic> {
    let message = format!("`{property}` must be from `1s` to `5m`");
    let fits = (1_000..=300_000).contains(&time.sure()?.as_millis());
    (!fits).then(|| Diagnostic::error(Code::BadValue, message).at(time.span()))
}

fn check_topic(topic: &str) -> Result<(), &'static str> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    if ["", ".", ".."].contains(&topic) {
        Err("it needs a name")
    } else if topic.len() > MAX_TOPIC_BYTES {
        Err("it is longer than 249 characters")
    } else if !topic.bytes().all(is_allowed) {
        Err("Kafka allows only ASCII letters, digits, `.`, `_` and `-`")
    } else {
        Ok(())
    }
}
