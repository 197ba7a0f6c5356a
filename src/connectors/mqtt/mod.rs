//! MQTT: a broker, and the processors that subscribe and publish to it.

#![cfg_attr(not(feature = "mqtt"), allow(dead_code, reason = "the client reads the settings"))]

#[cfg(feature = "mqtt")]
mod client;
mod consume;
mod publish;
mod text;

use std::fmt;

pub(crate) use consume::ConsumeMqtt;
pub(crate) use publish::PublishMqtt;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use url::Url;

use crate::connectors::common::message::parsed;
use crate::connectors::common::tls::Tls;
use crate::flow::{Code, Diagnostic, Duration, Name, Secret, defaults};
use crate::processor::{Service, ServiceConfig};

/// An MQTT broker.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Mqtt {
    /// `mqtt://HOST:PORT`, or `mqtts://HOST:PORT` for TLS. The port is 1883 or 8883 if it is left out.
    #[schemars(with = "String")]
    url: Endpoint,
    /// The user to log in as.
    username: Option<String>,
    /// That user's password.
    password: Option<Secret>,
    /// Certificates for `mqtts://`.
    tls: Option<Tls>,
    /// The version of the protocol.
    #[serde(default)]
    version: Version,
    /// How long a connection may be silent before either side treats it as lost.
    #[serde(default = "defaults::seconds::<30>")]
    keep_alive: Duration,
    /// How long to wait for a connection or an answer.
    #[serde(default = "defaults::seconds::<10>")]
    timeout: Duration,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Version {
    /// MQTT 5, in which a broker can say that it refuses a message.
    #[default]
    V5,
    /// MQTT 3.1.1.
    V3,
}

/// Where a broker listens. The host may be empty in a flow with findings.
#[derive(Clone, Debug, Default)]
struct Endpoint {
    /// As in a URL, so an IPv6 address has its brackets.
    host: String,
    port: u16,
    is_tls: bool,
}

impl ServiceConfig for Mqtt {
    const TYPE: &str = "Mqtt";
    const EXAMPLE: &str = "
url: mqtts://broker.example.com
username: plant-7
";

    fn mistakes(&self) -> Vec<Diagnostic> {
        let is_plain = !self.url.is_tls && !self.url.host.is_empty();
        let mistakes = [
            (self.tls.is_some() && is_plain, "`tls` needs a `url` that starts with `mqtts://`"),
            (self.password.is_some() && self.username.is_none(), "`password` needs a `username`"),
        ];
        let found = mistakes.into_iter().filter(|(is_so, _)| *is_so);
        let found = found.map(|(_, message)| Diagnostic::error(Code::BadValue, message));
        found.chain(self.tls.as_ref().and_then(Tls::mistakes)).collect()
    }
}

impl Endpoint {
    fn parse(text: &str) -> Result<Self, &'static str> {
        let form = "an address starts with `mqtt://`, or with `mqtts://` for TLS";
        let url = Url::parse(text).map_err(|_| form)?;
        let is_tls = match url.scheme() {
            "mqtt" | "tcp" => false,
            "mqtts" | "ssl" => true,
            _ => return Err(form),
        };
        if !url.username().is_empty() || url.password().is_some() {
            return Err("give the login as `username` and `password`");
        } else if url.path().len() > 1 || url.query().or(url.fragment()).is_some() {
            return Err("the address must end after the port; a processor names its topics");
        }
        let port = url.port().unwrap_or(if is_tls { 8883 } else { 1883 });
        Ok(Self { host: url.host_str().ok_or(form)?.into(), port, is_tls })
    }
}

impl<'de> Deserialize<'de> for Endpoint {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let expected = "an address such as `mqtt://localhost:1883`";
        Ok(parsed(deserializer, expected, Self::parse)?.unwrap_or_default())
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = if self.is_tls { "mqtts" } else { "mqtt" };
        write!(f, "{scheme}://{}:{}", self.host, self.port)
    }
}

/// What is wrong with the properties that both processors have.
fn client_mistakes<'a>(
    service: &Service<Mqtt>,
    client_id: Option<&'a Name>,
    user_properties: impl Iterator<Item = &'a Name> + Clone,
) -> Vec<Diagnostic> {
    let at = |name: &Name, message| Diagnostic::error(Code::BadValue, message).at(name.span());
    let unfit = client_id.into_iter().chain(user_properties.clone()).filter_map(|name| {
        let why = text::check_name(name.sure()?).err()?;
        Some(at(name, format!("MQTT cannot carry this name: {why}")))
    });
    let is_old = service.known().is_some_and(|it| it.version == Version::V3);
    let too_new = user_properties.take(usize::from(is_old)).map(|name| {
        at(name, format!("`user_properties` needs `version: v5` in `{}`", service.name()))
    });
    unfit.chain(too_new).collect()
}
