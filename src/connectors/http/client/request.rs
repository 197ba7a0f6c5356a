//! A request, and which of its headers may follow a redirect to another server.

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::header::{self, HeaderName};
use hyper::{HeaderMap, Method};
use percent_encoding::percent_decode_str;
use url::Url;

use super::Settings;
use super::target::{self, Evaluate};
use crate::connectors::http::headers;
use crate::expr::Context;
use crate::flow::{Part, SecretTemplate};
use crate::processor::{Error, Result};

/// The headers that follow a request to another server. Any other may be a credential.
const HARMLESS: [HeaderName; 5] = [
    header::ACCEPT,
    header::ACCEPT_LANGUAGE,
    header::CONTENT_ENCODING,
    header::CONTENT_TYPE,
    header::USER_AGENT,
];

/// Its `Display` holds no secret.
#[derive(Clone)]
pub(crate) struct Request {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    /// The URL, with the names of secrets for their values.
    pub shown: String,
    /// The server that it was first meant for.
    pub destination: url::Origin,
    /// Whether a redirect or a link has led to another server, which gets no credentials.
    pub is_on_other_server: bool,
    /// Whether a connection was made for it.
    pub may_have_arrived: bool,
}

impl Settings {
    pub fn request(&self, method: Method, context: &Context) -> Result<Request> {
        self.request_with(method, &mut |expression| Ok(expression.eval(context)?.into()))
    }

    /// The same, where `evaluate` gives the results of the expressions in `url` and then in `headers`.
    pub fn request_with(&self, method: Method, evaluate: Evaluate) -> Result<Request> {
        let (mut url, shown) = target::evaluate(&self.url, evaluate)?;
        let in_url = take_user(&mut url);
        let mut request = Request {
            destination: url.origin(),
            method,
            url,
            headers: HeaderMap::new(),
            shown,
            is_on_other_server: false,
            may_have_arrived: false,
        };
        if let Some(value) = self.authorization().or(in_url) {
            request.set(header::AUTHORIZATION.as_str(), &value)?;
        }
        for (name, value) in &self.headers {
            request.set(name, &text(value, evaluate)?)?;
        }
        Ok(request)
    }

    /// The server that a request would go to.
    pub fn destination(&self, context: &Context) -> Option<url::Origin> {
        let url =
            target::evaluate(&self.url, &mut |expression| Ok(expression.eval(context)?.into()));
        Some(url.ok()?.0.origin())
    }

    pub(super) fn authorization(&self) -> Option<String> {
        let password = self.password.as_ref().map_or("", |password| password.expose());
        let bearer = self.token.as_ref().map(|token| format!("Bearer {}", token.expose().trim()));
        bearer.or(self.username.as_ref().map(|user| basic(format!("{user}:{password}").as_bytes())))
    }
}

fn basic(pair: &[u8]) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(pair))
}

/// Removes `USER:PASSWORD@` from `url`, and gives it as an `Authorization`.
pub(super) fn take_user(url: &mut Url) -> Option<String> {
    let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    url.set_username("").and(url.set_password(None)).ok()?;
    (pair != ":").then(|| basic(&Vec::from_iter(percent_decode_str(&pair))))
}

fn text(template: &SecretTemplate, evaluate: Evaluate) -> Result<String> {
    let mut text = String::new();
    for part in template.parts() {
        match part {
            Part::Text(fixed) => text += fixed,
            Part::Secret { value, .. } => text += value.trim(),
            Part::Expression(expression) => text += &evaluate(expression)?,
        }
    }
    Ok(text)
}

impl Request {
    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let value = headers::value(name, value)?;
        self.headers.insert(HeaderName::try_from(name).map_err(Error::bad_data)?, value);
        Ok(())
    }

    /// The URL that the server means by `reference`, if it is safe to go there.
    pub fn resolve(&self, reference: &str) -> Result<Url> {
        let refusal =
            |what: &str| Error::BadData(format!("the response to {self} points to {what}"));
        let mut url = self.url.join(reference).map_err(|_| refusal("an invalid URL"))?;
        take_user(&mut url);
        match (self.url.scheme(), url.scheme()) {
            (_, "https") | ("http", "http") => Ok(url),
            (_, "http") => Err(refusal("a URL without TLS")),
            _ => Err(refusal("a URL that is not HTTP")),
        }
    }

    /// Follows a redirect or a link. The credentials are removed if it leads to another server.
    pub fn move_to(&mut self, reference: &str) -> Result<()> {
        let url = self.resolve(reference)?;
        let is_upgrade = url.host() == self.url.host() && url.port().or(self.url.port()).is_none();
        if url.origin() != self.url.origin() && !is_upgrade {
            let kept = |name: HeaderName| Some((name.clone(), self.headers.get(name)?.clone()));
            self.headers = HARMLESS.into_iter().filter_map(kept).collect();
            self.is_on_other_server = true;
        }
        self.url = url;
        Ok(())
    }
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.method, self.shown)
    }
}
