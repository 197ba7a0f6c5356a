//! The properties of a processor that makes requests.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{RetryAfter, target};
use crate::connectors::common::tls::Tls;
use crate::connectors::http::headers;
use crate::flow::{
    Code, Diagnostic, Duration, Name, Part, Secret, SecretTemplate, Size, Template, defaults,
};
use crate::processor::{Error, Result};

/// Headers that follow from the content.
const FRAMING: [&str; 2] = ["content-length", "transfer-encoding"];
/// A header or a parameter whose name contains one of these counts as a credential. That is wider
/// than what `flow::credentials` hides, since here a wrong guess only makes a queue wait.
const CREDENTIAL_WORDS: [&str; 7] = ["auth", "cookie", "key", "pass", "secret", "sig", "token"];

/// The properties that InvokeHTTP, PollHTTP and LookupRecord share.
#[derive(Debug, Deserialize, JsonSchema)]
pub(crate) struct Settings {
    /// Where to send the request. The result of an expression is percent-encoded, unless the URL
    /// starts with that expression.
    pub url: SecretTemplate,
    /// Headers to send.
    #[serde(default)]
    pub headers: IndexMap<Name, SecretTemplate>,
    /// Attributes to set, each with the response header to take it from.
    #[serde(default)]
    pub response_headers: headers::Chosen,
    /// A token to send, as `Authorization: Bearer TOKEN`.
    pub token: Option<Secret>,
    /// The user, for basic authentication.
    pub username: Option<String>,
    /// The password of `username`.
    pub password: Option<Secret>,
    /// For HTTPS: certificate authorities to trust instead of the system's, or a client certificate.
    pub tls: Option<Tls>,
    /// An HTTP proxy, as `http://[USER:PASSWORD@]HOST:PORT`. Proxy variables in the environment are
    /// ignored.
    pub proxy: Option<Secret>,
    /// How long the server may be silent. A longer silence is a transient error.
    #[serde(default = "defaults::seconds::<20>")]
    pub timeout: Duration,
    /// How long a request and its response may take in total. Taking longer is a transient error.
    #[serde(default = "defaults::seconds::<3600>")]
    pub max_time: Duration,
    /// The largest response to accept, measured after decompression.
    #[serde(default = "defaults::mebibytes::<1024>")]
    pub max_size: Size,
    /// The statuses that mean a transient error. The request is retried as `retry` says.
    #[serde(default = "retry_statuses")]
    pub retry_statuses: BTreeSet<u16>,
    /// The longest `Retry-After` to honour. Up to 20% is added to each wait at random.
    #[serde(default = "defaults::seconds::<300>")]
    pub max_retry_after: Duration,
    /// Kept with the config, since a transient error ends the running part.
    #[serde(skip)]
    pub retry_after: RetryAfter,
}

fn retry_statuses() -> BTreeSet<u16> {
    [408, 425, 429, 500, 502, 503, 504].into()
}

impl Settings {
    pub fn texts(&self) -> impl Iterator<Item = &SecretTemplate> {
        std::iter::once(&self.url).chain(self.headers.values())
    }

    pub fn templates(&self) -> impl Iterator<Item = &Template> {
        self.texts().map(SecretTemplate::template)
    }

    pub fn mistakes(&self) -> Vec<Diagnostic> {
        let bad = |message: &str| Diagnostic::error(Code::BadValue, message);
        let mut found =
            headers::mistakes(self.headers.keys().chain(self.response_headers.values()));
        let named =
            |name: &'static str| self.headers.keys().find(|it| it.eq_ignore_ascii_case(name));
        for name in FRAMING.into_iter().filter_map(named) {
            let message = format!("`{name}` follows from the content, so you cannot set it");
            found.push(bad(&message).at(name.span()));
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
        found.extend(target::mistake(&self.url, has_secrets || ways.contains(&true)));
        found.extend(self.tls.as_ref().and_then(Tls::mistakes));
        let statuses = self.retry_statuses.iter().filter(|it| !(300..600).contains(*it));
        found.extend(statuses.map(|it| bad(&format!("{it} is not the status of an error"))));
        if self.timeout.0.min(self.max_time.0).is_zero() {
            found.push(bad("`timeout` and `max_time` must be longer than 0"));
        }
        found
    }

    /// Checks the values of the secrets. A bad one would fail every FlowFile, so it stops the start.
    pub fn check_secrets(&self) -> Result<()> {
        let own = self.token.as_ref().map(|token| ("token", token.expose()));
        let mut all = self.texts().flat_map(SecretTemplate::secrets).chain(own);
        if let Some((name, _)) = all.find(|(_, value)| value.trim().contains(char::is_control)) {
            let reason = format!("`{name}` holds a line end or another control character");
            return Err(Error::BadData(reason));
        }
        target::sample(&self.url)?;
        Ok(())
    }

    /// Whether every request has a credential that the flow gives.
    pub fn has_own_credentials(&self) -> bool {
        let is_header = |(name, value): (&str, _)| names_credential(name) && !has_data(value);
        self.token.is_some()
            || self.username.is_some()
            || self.tls.as_ref().is_some_and(|tls| tls.cert.is_some())
            || self.texts().any(|text| text.secrets().next().is_some())
            || self.headers.iter().map(|(name, value)| (name.as_str(), value)).any(is_header)
            || self.url.parts().iter().any(|it| matches!(it, Part::Text(it) if is_in_url(it)))
    }

    /// Whether the URL or a header depends on the FlowFile.
    pub fn depends_on_data(&self) -> bool {
        self.texts().any(has_data)
    }
}

fn has_data(text: &SecretTemplate) -> bool {
    text.parts().iter().any(|part| matches!(part, Part::Expression(_)))
}

fn names_credential(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    CREDENTIAL_WORDS.iter().any(|word| name.contains(word)) && !name.contains("idempotency")
}

/// Whether a fixed piece of a URL holds a credential.
fn is_in_url(text: &str) -> bool {
    let mut pairs = text.split(['?', '&']).skip(1).filter_map(|pair| pair.split_once('='));
    target::without_user(text) != text
        || pairs.any(|(name, it)| names_credential(name) && !it.is_empty())
}
