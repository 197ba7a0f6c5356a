//! Takes HTTP requests.
//!
//! The [server](server) runs on the network's threads, and outlives a reload. It [reads](request)
//! each request and puts it in an inbox. The [running part](intake) commits all that is there as one
//! transaction and answers once that is durable, so the requests that come during one sync share
//! the next.

mod guard;
mod intake;
mod origins;
mod request;
mod server;

use std::num::NonZeroUsize;
use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use self::guard::Signature;
use super::{Method, headers};
use crate::connectors::common::tls::Tls;
use crate::flow::{Address, Code, Diagnostic, Duration, Name, Secret, Size};
use crate::model::AttrType;
use crate::processor::{Config, Processor, Relationship, Setup, Spec};

const METHOD: &str = "http.method";
const PATH: &str = "http.path";
const REMOTE: &str = "http.remote.host";

/// Makes a FlowFile of each HTTP request, and answers 200 once it is safe in the store.
///
/// The body is the content. Under back pressure the answer is 503, past `max_size` 413, and 400 if
/// the request breaks `provides`; none of these makes a FlowFile. A reload that keeps the port drops
/// no connection. Under `--once` the port stays shut.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ListenHttp {
    /// `HOST:PORT`, or just a port on loopback. `0.0.0.0:8080` opens it to the network.
    address: Address,
    /// The one path to take requests on. If it is left out, any will do.
    path: Option<Name>,
    /// The methods to take.
    #[serde(default = "default_methods")]
    methods: Vec<Method>,
    /// Attributes to set, each with the header to take it from.
    #[serde(default)]
    headers: IndexMap<Name, Name>,
    /// Attributes to set, each with the parameter of the query to take it from.
    #[serde(default)]
    query: IndexMap<Name, String>,
    /// A token that each request must have, as `Authorization: Bearer TOKEN`.
    token: Option<Secret>,
    /// Another header for the token, which is then all of its value.
    token_header: Option<Name>,
    /// An HMAC of the body that each request must have.
    signature: Option<Signature>,
    /// The sites whose pages may send from a browser, such as `https://app.example.com`, or `*` for
    /// all. Other sites' pages get 403, unless `token` or `signature` is set.
    #[serde(default)]
    origins: Vec<Name>,
    /// Serve HTTPS.
    tls: Option<Tls>,
    /// The largest body.
    #[serde(default = "default_max_size")]
    max_size: Size,
    /// The most connections at a time. Further ones are turned away.
    #[serde(default = "default_max_connections")]
    max_connections: NonZeroUsize,
    /// How long a client may stay idle, or take over a request's head or any 64 KiB of its body.
    #[serde(default = "default_timeout")]
    timeout: Duration,
}

fn default_methods() -> Vec<Method> {
    vec![Method::Post, Method::Put]
}

fn default_max_size() -> Size {
    Size(64 << 20)
}

fn default_max_connections() -> NonZeroUsize {
    const { NonZeroUsize::new(512).expect("it is not 0") }
}

fn default_timeout() -> Duration {
    Duration::from_millis(30_000)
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
        Spec::source([Relationship::success()
            .with(headers::effects(&self.headers, true))
            .with(headers::may_set(self.query.keys()))
            .sets(METHOD, AttrType::String)
            .sets(PATH, AttrType::String)
            .sets(REMOTE, AttrType::String)])
    }

    fn build(self: Arc<Self>, _: &Setup) -> Box<dyn Processor> {
        Box::new(intake::Intake::new(self))
    }

    fn mistakes(&self) -> Vec<Diagnostic> {
        let bad = |message: &str| Diagnostic::error(Code::BadValue, message);
        let signed = self.signature.as_ref().map(|signature| &signature.header);
        let mut found =
            headers::mistakes(self.headers.values().chain(&self.token_header).chain(signed));
        found.extend(self.tls.as_ref().and_then(Tls::listener_mistakes));
        let is_path = |path: &String| path.starts_with('/') && !path.contains(['?', '#']);
        if let Some(path) = self.path.as_ref().filter(|it| it.sure().is_some_and(|it| !is_path(it)))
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
        found.extend(self.methods.is_empty().then(|| bad("`methods` must name at least one")));
        found.extend(self.timeout.is_zero().then(|| bad("`timeout` must be longer than 0")));
        found
    }
}
