//! Makes an HTTP request for each FlowFile.

mod denials;
mod invoker;
mod unanswered;

use std::collections::BTreeSet;
use std::sync::Arc;

use hyper::header::CONTENT_TYPE;

use self::denials::Denials;
use self::invoker::Invoker;
use self::unanswered::Unanswered;
use super::client::{Request, Settings};
use super::{Method, headers};
use crate::flow::{Code, Diagnostic, Group, Template};
use crate::model::AttrType;
use crate::processor::{
    Config, Effect, Gives, Item, Processor, Relationship, Remote, Result, Route, Setup, Spec,
};

const ORIGINAL: Route = Route(1);
const FAILURE: Route = Route(2);
const STATUS: &str = "invokehttp.status.code";
const URL: &str = "invokehttp.request.url";
const BODY: &str = "invokehttp.response.body";
const IDEMPOTENCY_KEY: &str = "idempotency-key";

/// Makes an HTTP request for each FlowFile, and takes the response as its content.
///
/// `POST`, `PUT` and `PATCH` send the content, with `mime.type` as its `Content-Type`. With any
/// method except `GET` and `HEAD`, you need not connect `success`. After a success, `original` gets
/// the FlowFile that was sent.
///
/// After a network error, or a status in `retry_statuses`, the request is retried and FlowFiles
/// keep their order. While the server refuses the flow's own credentials, the queue waits. With any
/// other status the FlowFile goes to `failure`, with the first 4 KiB of the response in
/// `invokehttp.response.body`.
///
/// `concurrency` sets how many requests run at once. After a transient error or a crash, a request
/// may be sent again. A flow test sends nothing, and takes its replies from `mock`.
#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct InvokeHttp {
    /// The HTTP method.
    #[serde(default)]
    method: Method,
    /// The `Idempotency-Key` header, which is the same on every attempt. For `POST` and `PATCH`
    /// the default is a UUID for this FlowFile at this processor. With empty text, no key is sent.
    idempotency_key: Option<Template>,
    /// Keep the content as it is, with the first 4 KiB of the response in `invokehttp.response.body`.
    #[serde(default)]
    keep_content: bool,
    /// Statuses that count as success, besides 200 to 299.
    #[serde(default)]
    success_statuses: BTreeSet<u16>,
    // These are kept with the config, since a transient error ends the running part.
    #[serde(skip)]
    denials: Denials,
    #[serde(skip)]
    unanswered: Unanswered,
    #[schemars(flatten)]
    settings: Group<Settings>,
}

impl Config for InvokeHttp {
    const TYPE: &str = "InvokeHTTP";
    const EXAMPLE: &str = r#"
method: PUT
url: https://api.example.com/documents/${filename}
headers: {Content-Type: application/json}
"#;

    fn describe(&self) -> Spec {
        let success = Relationship::success()
            .with(headers::effects(&self.settings.response_headers, !self.keep_content))
            .sets(STATUS, AttrType::Int)
            .sets(URL, AttrType::String)
            .with(self.keep_content.then(|| Effect::Set(BODY.into(), AttrType::String)))
            .gives(if self.keep_content { Gives::Same } else { Gives::Unknown });
        let mut spec = match self.method {
            Method::Get | Method::Head => Spec::transform([success]),
            _ => Spec::sink(success),
        };
        let kept = [(STATUS, AttrType::Int), (URL, AttrType::String), (BODY, AttrType::String)];
        let [status, url, body] = kept.map(|(name, ty)| Effect::MaySet(name.into(), ty));
        let original = Relationship::original().with([status.clone(), url.clone()]);
        spec.relationships.insert(ORIGINAL.0, original);
        spec.relationships[FAILURE.0].effects.extend([status, url, body]);
        spec.calls_out().evaluates(self.settings.templates().chain(&self.idempotency_key))
    }

    fn build(self: Arc<Self>, _: &Setup) -> Box<dyn Processor> {
        Invoker { config: self, client: None }.into_processor()
    }

    fn mistakes(&self) -> Vec<Diagnostic> {
        let mut found = self.settings.mistakes();
        for status in self.success_statuses.iter().filter(|it| !(200..600).contains(*it)) {
            let message = format!("{status} is not the status of a response");
            found.push(Diagnostic::error(Code::BadValue, message));
        }
        found
    }
}

impl InvokeHttp {
    fn sends_content(&self) -> bool {
        matches!(self.method, Method::Post | Method::Put | Method::Patch)
    }

    fn request(&self, item: &Item) -> Result<Request> {
        let mut request = self.settings.request(self.method.into(), &item.context())?;
        if self.sends_content() && !request.headers.contains_key(CONTENT_TYPE) {
            let known = item.input().get(headers::MIME_TYPE);
            let media_type = known.as_deref().unwrap_or("application/octet-stream");
            request.set(CONTENT_TYPE.as_str(), media_type)?;
        }
        let key = match (&self.idempotency_key, self.method) {
            (Some(key), _) => key.eval(&item.steady_context())?.into(),
            (None, Method::Post | Method::Patch) => {
                // Two steps of a flow may call one API for the same FlowFile.
                uuid::Uuid::new_v5(&item.input().uuid(), item.processor().as_bytes()).to_string()
            }
            (None, _) => String::new(),
        };
        if !key.is_empty() && !request.headers.contains_key(IDEMPOTENCY_KEY) {
            request.set(IDEMPOTENCY_KEY, &key)?;
        }
        Ok(request)
    }
}
