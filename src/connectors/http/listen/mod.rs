//! Takes HTTP requests.
//!
//! The [server](server) runs on the network's threads, and outlives a reload. It [reads](request)
//! each request and puts it in an inbox. The [running part](listener) commits all that is there as one
//! transaction and answers once that is durable, so the requests that come during one sync share
//! the next. With `reply`, it leaves both the sync and the answer to the step that responds.

mod guard;
mod listener;
mod origins;
mod request;
mod server;
mod signature;

use std::num::NonZeroUsize;
use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use self::signature::Signature;
use super::{Method, headers};
use crate::connectors::common::tls::Tls;
use crate::flow::{Address, Code, Diagnostic, Duration, Name, Secret, Size, defaults};
use crate::model::AttrType;
use crate::processor::requests::TOKEN;
use crate::processor::{Config, Processor, Relationship, Setup, Spec};

const METHOD: &str = "http.method";
const PATH: &str = "http.path";
const REMOTE: &str = "http.remote.host";

/// Makes a FlowFile of each HTTP request, and answers 200 once it is safe in the store.
///
/// The body is the content. The answer is 503 under back pressure, 413 for a body larger than
/// `max_size`, and 400 for a request that breaks `provides`. Such requests make no FlowFile. A reload
/// that keeps the port drops no connection. With `--once` the port is not opened.
///
/// With `reply: true`, the request stays open until a `RespondHTTP` step answers it.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ListenHttp {
    /// `HOST:PORT`, or just a port on loopback. `0.0.0.0:8080` opens it to the network.
    address: Address,
    /// The only path on which to accept requests. By default every path is accepted.
    path: Option<Name>,
    /// The methods to accept.
    #[serde(default = "default_methods")]
    methods: Vec<Method>,
    /// Hold each request until a `RespondHTTP` step answers it. The attribute `reply.token` ties the
    /// FlowFile to its request. A dead letter on the way answers 500.
    #[serde(default)]
    reply: bool,
    /// With `reply`, how long the flow has to answer before the client gets 504. The default is
    /// `timeout`.
    reply_timeout: Option<Duration>,
    /// Attributes to set, each with the header to take it from.
    #[serde(default)]
    headers: IndexMap<Name, Name>,
    /// Attributes to set, each with the query parameter to take it from.
    #[serde(default)]
    query: IndexMap<Name, String>,
    /// A token that each request must have, as `Authorization: Bearer TOKEN`.
    token: Option<Secret>,
    /// A header to read the token from instead. Its whole value is the token, without `Bearer`.
    token_header: Option<Name>,
    /// An HMAC that each request must have: of its body, or of a timestamp and its body.
    signature: Option<Signature>,
    /// The sites whose pages may send from a browser, such as `https://app.example.com`, or `*` for
    /// all. Other sites' pages get 403, unless `token` or `signature` is set.
    #[serde(default)]
    origins: Vec<Name>,
    /// Serve HTTPS.
    tls: Option<Tls>,
    /// The largest body to accept.
    #[serde(default = "defaults::mebibytes::<64>")]
    max_size: Size,
    /// The most connections at a time. Further connections are refused.
    #[serde(default = "defaults::number::<NonZeroUsize, 512>")]
    max_connections: NonZeroUsize,
    /// How long a client may stay idle, or take to send its headers or any 64 KiB of a body.
    #[serde(default = "defaults::seconds::<30>")]
    timeout: Duration,
}

fn default_methods() -> Vec<Method> {
    vec![Method::Post, Method::Put]
}

impl ListenHttp {
    fn reply_timeout(&self) -> Duration {
        self.reply_timeout.unwrap_or(self.timeout)
    }
}

impl Config for ListenHttp {
    const TYPE: &str = "ListenHTTP";
    const EXAMPLE: &str = r#"
address: 8080
path: /events
headers: {event: X-Event-Type}
max_size: 1 MiB
"#;

    fn describe(&self) -> Spec {
        let success = Relationship::success()
            .with(headers::effects(&self.headers, true))
            .with(headers::may_set(self.query.keys()))
            .sets(METHOD, AttrType::String)
            .sets(PATH, AttrType::String)
            .sets(REMOTE, AttrType::String);
        if self.reply {
            Spec::opens_requests(success, self.reply_timeout().0)
        } else {
            Spec::source([success])
        }
    }

    fn build(self: Arc<Self>, _: &Setup) -> Box<dyn Processor> {
        Box::new(listener::Listener::new(self))
    }

    fn mistakes(&self) -> Vec<Diagnostic> {
        let bad = |message: &str| Diagnostic::error(Code::BadValue, message);
        let signed = self.signature.as_ref().and_then(|signature| signature.header.as_ref());
        let mut found =
            headers::mistakes(self.headers.values().chain(&self.token_header).chain(signed));
        found.extend(self.signature.iter().flat_map(Signature::mistakes));
        found.extend(self.tls.as_ref().and_then(Tls::listener_mistakes));
        let is_path = |path: &String| path.starts_with('/') && !path.contains(['?', '#']);
        if let Some(path) = &self.path
            && path.sure().is_some_and(|it| !is_path(it))
        {
            found.push(bad("`path` must start with `/`, and can have no query").at(path.span()));
        }
        if let Some(header) = self.token_header.as_ref().filter(|_| self.token.is_none()) {
            found.push(bad("`token_header` needs a `token`").at(header.span()));
        }
        let holds_token = |header: &&Name| {
            self.token.is_some() && header.eq_ignore_ascii_case(self.token_header())
        };
        for header in self.headers.values().filter(holds_token) {
            let message = "this header holds the token, which must not reach the store";
            found.push(bad(message).at(header.span()));
        }
        found.extend(origins::mistakes(&self.origins));
        if self.methods.is_empty() {
            found.push(bad("`methods` must name at least one method"));
        }
        if self.timeout.is_zero() {
            found.push(bad("`timeout` must be longer than 0"));
        }
        match self.reply_timeout {
            Some(_) if !self.reply => found.push(bad("`reply_timeout` needs `reply: true`")),
            Some(time) if time.is_zero() => {
                found.push(bad("`reply_timeout` must be longer than 0"))
            }
            _ => {}
        }
        let chosen = self.headers.keys().chain(self.query.keys());
        for name in chosen.filter(|name| self.reply && name.as_str() == TOKEN) {
            let message =
                format!("`{TOKEN}` ties a FlowFile to its request, so no client may set it");
            found.push(bad(&message).at(name.span()));
        }
        found
    }
}
