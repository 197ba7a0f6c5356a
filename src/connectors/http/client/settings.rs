//! The properties of a processor that makes requests.

use std::collections::BTreeSet;
use std::time::Duration;

use indexmap::IndexMap;

use super::{Holds, target};
use crate::connectors::common::tls::Tls;
use crate::connectors::http::headers;
use crate::flow::{Code, Diagnostic, Name, Secret, SecretTemplate, Size, Template};
use crate::processor::{Error, Result};

/// Headers that follow from the content.
const FRAMING: [&str; 2] = ["content-length", "transfer-encoding"];

/// Defines a config with the shared properties around its own, since a flow's fields cannot be flattened.
macro_rules! with_client_properties {
    ($(#[$meta:meta])* struct $name:ident { $($own:tt)* }) => {
        $(#[$meta])*
        #[derive(Debug, serde::Deserialize, schemars::JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub(crate) struct $name {
            /// Where to send the request. What an expression gives is percent-encoded, unless the
            /// URL starts with it.
            url: $crate::flow::SecretTemplate,
            $($own)*
            /// Headers to send.
            #[serde(default)]
            headers: indexmap::IndexMap<$crate::flow::Name, $crate::flow::SecretTemplate>,
            /// Attributes to set, each with the header of the response to take it from.
            #[serde(default)]
            response_headers: $crate::connectors::http::headers::Chosen,
            /// A token to send, as `Authorization: Bearer TOKEN`.
            token: Option<$crate::flow::Secret>,
            /// The user, for basic authentication.
            username: Option<String>,
            /// The password of `username`.
            password: Option<$crate::flow::Secret>,
            /// For HTTPS: other authorities than the system's, or a certificate to show.
            tls: Option<$crate::connectors::common::tls::Tls>,
            /// An HTTP proxy, as `http://[USER:PASSWORD@]HOST:PORT`. The environment's is not used.
            proxy: Option<$crate::flow::Secret>,
            /// How long the server may be silent. That is a transient error.
            #[serde(default = "defaults::timeout")]
            timeout: $crate::flow::Duration,
            /// The same for how long a request and its response may take in all.
            #[serde(default = "defaults::max_time")]
            max_time: $crate::flow::Duration,
            /// The largest response, once it is decompressed.
            #[serde(default = "defaults::max_size")]
            max_size: $crate::flow::Size,
            /// The statuses that mean a transient error, which is tried again as `retry` says.
            #[serde(default = "defaults::retry_statuses")]
            retry_statuses: std::collections::BTreeSet<u16>,
            /// The longest `Retry-After` to honour. Up to a fifth is added at random.
            #[serde(default = "defaults::max_retry_after")]
            max_retry_after: $crate::flow::Duration,
            #[serde(skip)]
            holds: $crate::connectors::http::client::Holds,
        }

        impl $name {
            fn settings(&self) -> $crate::connectors::http::client::Settings<'_> {
                $crate::connectors::http::client::Settings {
                    url: &self.url,
                    headers: &self.headers,
                    response_headers: &self.response_headers,
                    token: self.token.as_ref(),
                    username: self.username.as_deref(),
                    password: self.password.as_ref(),
                    tls: self.tls.as_ref(),
                    proxy: self.proxy.as_ref(),
                    timeout: self.timeout.0,
                    max_time: self.max_time.0,
                    max_size: self.max_size,
                    retry_statuses: &self.retry_statuses,
                    max_retry_after: self.max_retry_after.0,
                    holds: &self.holds,
                }
            }
        }
    };
}
pub(crate) use with_client_properties;

pub(crate) mod defaults {
    use crate::flow::{Duration, Size};

    pub fn timeout() -> Duration {
        Duration::from_millis(20_000)
    }

    pub fn max_time() -> Duration {
        Duration::from_millis(3_600_000)
    }

    pub fn max_size() -> Size {
        Size(1 << 30)
    }

    pub fn retry_statuses() -> super::BTreeSet<u16> {
        [408, 425, 429, 500, 502, 503, 504].into()
    }

    pub fn max_retry_after() -> Duration {
        Duration::from_millis(300_000)
    }
}

/// A view of those properties.
pub(crate) struct Settings<'a> {
    pub url: &'a SecretTemplate,
    pub headers: &'a IndexMap<Name, SecretTemplate>,
    pub response_headers: &'a headers::Chosen,
    pub token: Option<&'a Secret>,
    pub username: Option<&'a str>,
    pub password: Option<&'a Secret>,
    pub tls: Option<&'a Tls>,
    pub proxy: Option<&'a Secret>,
    pub timeout: Duration,
    pub max_time: Duration,
    pub max_size: Size,
    pub retry_statuses: &'a BTreeSet<u16>,
    pub max_retry_after: Duration,
    /// Kept with the config, since a transient error ends the running part.
    pub holds: &'a Holds,
}

impl<'a> Settings<'a> {
    pub fn texts(&self) -> impl Iterator<Item = &'a SecretTemplate> + use<'a> {
        std::iter::once(self.url).chain(self.headers.values())
    }

    pub fn templates(&self) -> impl Iterator<Item = &'a Template> + use<'a> {
        self.texts().map(SecretTemplate::template)
    }

    pub fn mistakes(&self) -> Vec<Diagnostic> {
        let bad = |message: &str| Diagnostic::error(Code::BadValue, message);
        let mut found =
            headers::mistakes(self.headers.keys().chain(self.response_headers.values()));
        let named =
            |name: &'static str| self.headers.keys().find(|it| it.eq_ignore_ascii_case(name));
        for name in FRAMING.into_iter().filter_map(named) {
            found.push(bad(&format!("`{name}` follows from the content")).at(name.span()));
        }
        let ways =
            [self.token.is_some(), self.username.is_some(), named("authorization").is_some()];
        if ways.into_iter().filter(|is_used| *is_used).count() > 1 {
            found.push(bad("give only one of `token`, `username` and an `Authorization` header"));
        }
        if self.password.is_some() && self.username.is_none() {
            found.push(Diagnostic::error(Code::MissingKey, "`password` needs a `username`"));
        }
        let has_secrets = self.texts().any(|text| text.secrets().next().is_some());
        found.extend(target::mistake(self.url, has_secrets || ways.contains(&true)));
        found.extend(self.tls.and_then(Tls::mistakes));
        let statuses = self.retry_statuses.iter().filter(|it| !(300..600).contains(*it));
        found.extend(statuses.map(|it| bad(&format!("{it} is not the status of a fault"))));
        if self.timeout.min(self.max_time).is_zero() {
            found.push(bad("`timeout` and `max_time` must be longer than 0"));
        }
        found
    }

    /// What only the values of secrets can show. It would fail every FlowFile, so it stops the start.
    pub fn check_secrets(&self) -> Result<()> {
        let own = self.token.map(|token| ("token", token.expose()));
        let mut all = self.texts().flat_map(SecretTemplate::secrets).chain(own);
        match all.find(|(_, value)| value.trim().contains(char::is_control)) {
            Some((name, _)) => Err(Error::BadData(format!(
                "`{name}` holds a line end or another control character"
            ))),
            None => target::check(self.url),
        }
    }
}
