//! Access control: the token, and the checks that keep other sites in the user's browser out.
//!
//! The token travels only in a header, so no browser adds it by itself and no URL holds it. `Host`
//! is checked because another site can point its own name at this machine.

use std::net::IpAddr;
use std::str::FromStr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{self, HeaderName};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use subtle::ConstantTimeEq;

use super::{ApiError, page};

const MIN_TOKEN_CHARS: usize = 16;
/// The log target. The log never folds repeats under this module's own path.
const LOG: &str = "flowfile::http";

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";
const HEADERS: [(HeaderName, &str); 5] = [
    (header::CONTENT_SECURITY_POLICY, POLICY),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "no-referrer"),
    (header::CACHE_CONTROL, "no-store"),
    (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
];

/// It has neither `Debug` nor `Display`, so that it reaches no log.
pub(crate) struct Token(String);

pub(crate) struct Access {
    pub token: Token,
    /// The host that the server was told to listen on, in lower case.
    pub host: String,
    /// The names from `--allow-host`, in lower case. They are trusted as origins too.
    pub names: Vec<String>,
    pub is_loopback: bool,
}

impl Token {
    pub fn random() -> Self {
        Self(uuid::Uuid::new_v4().simple().to_string())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }

    fn is_in(&self, authorization: &str) -> bool {
        authorization.split_once(' ').is_some_and(|(scheme, given)| {
            scheme.eq_ignore_ascii_case("bearer")
                && given.trim().as_bytes().ct_eq(self.0.as_bytes()).into()
        })
    }
}

impl FromStr for Token {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim() {
            text if !text.bytes().all(|byte| byte.is_ascii_graphic()) => {
                Err("may hold only ASCII letters, digits and punctuation".into())
            }
            text if text.len() < MIN_TOKEN_CHARS => {
                Err(format!("needs at least {MIN_TOKEN_CHARS} characters"))
            }
            text => Ok(Self(text.into())),
        }
    }
}

impl Access {
    /// The name in `NAME` or `NAME:PORT`. Ports are not compared, since tunnels change them.
    pub fn host_name(text: &str) -> Result<String, &'static str> {
        let authority =
            text.trim().parse::<Authority>().ok().filter(|_| !text.contains(['@', '*']));
        let authority = authority.ok_or("write one host name, such as flows.example.com")?;
        Ok(authority.host().trim_matches(['[', ']']).to_lowercase())
    }

    fn is_named(&self, host: &str) -> bool {
        Self::host_name(host).is_ok_and(|name| self.names.contains(&name))
    }

    /// No other site can take `localhost` or an IP address as its name.
    fn is_ours(&self, host: &str) -> bool {
        let is_own =
            |it: String| it == self.host || it == "localhost" || it.parse::<IpAddr>().is_ok();
        self.is_named(host) || Self::host_name(host).is_ok_and(is_own)
    }

    /// Whether `origin` is this server. A proxy that replaces `host` must be in `names`.
    fn is_same_site(&self, origin: &str, host: &str) -> bool {
        let site = origin.strip_prefix("http://").or(origin.strip_prefix("https://"));
        site.is_some_and(|site| site.eq_ignore_ascii_case(host) || self.is_named(site))
    }

    fn refusal(&self, request: &Request) -> Option<(StatusCode, &'static str)> {
        let get = |name| request.headers().get(name).map(|it| it.to_str().unwrap_or_default());
        let path = request.uri().path();
        let host = get(header::HOST).unwrap_or_default();
        let is_probe = matches!(path, "/healthz" | "/metrics");
        // On a network these two paths are public, and scrapers use host names that we cannot know.
        let takes_any_host = is_probe && !self.is_loopback;
        if !takes_any_host && !self.is_ours(host) {
            return Some((StatusCode::FORBIDDEN, "the Host is unknown; name it with --allow-host"));
        }
        if get(header::ORIGIN).is_some_and(|origin| !self.is_same_site(origin, host)) {
            return Some((StatusCode::FORBIDDEN, "the Origin is another site"));
        }
        match get(header::AUTHORIZATION) {
            _ if is_probe || page::has(path) => None,
            Some(given) if self.token.is_in(given) => None,
            Some(_) => Some((StatusCode::UNAUTHORIZED, "the token is wrong")),
            None => {
                Some((StatusCode::UNAUTHORIZED, "send the header `Authorization: Bearer TOKEN`"))
            }
        }
    }
}

pub(super) async fn guard(
    State(access): State<Arc<Access>>,
    request: Request,
    next: Next,
) -> Response {
    // The query is left out of the log: it holds users' text, and a token that was put there by mistake.
    let method = request.method().clone();
    let path = request.uri().path().to_owned();
    let mut response = match access.refusal(&request) {
        None => {
            let response = next.run(request).await;
            let status = u64::from(response.status().as_u16());
            tracing::debug!(target: LOG, %method, path, status, "answered a request");
            response
        }
        Some((status, why)) => {
            tracing::warn!(target: LOG, "refused a request: {why}");
            ApiError::new(status, why).into_response()
        }
    };
    if response.status() == StatusCode::UNAUTHORIZED {
        response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn on_a_network_only_health_and_metrics_take_any_host() {
        let host = "0.0.0.0".into();
        let access = Access { token: Token::random(), host, names: Vec::new(), is_loopback: false };
        let status = |path| {
            let request = Request::get(path).header("host", "engine:8080");
            let request = request.body(axum::body::Body::empty()).unwrap();
            access.refusal(&request).map(|it| it.0.as_u16())
        };
        let paths = ["/healthz", "/metrics", "/", "/api/status"];
        assert_eq!(paths.map(status), [None, None, Some(403), Some(403)]);
    }
}
