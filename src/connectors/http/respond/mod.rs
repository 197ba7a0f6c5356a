//! Answers the requests that a listener holds open.
//!
//! The listener does not wait for a sync. This step does, as every [`Remote`] does, so a request
//! waits for one sync in all, and shares it with the other requests in its batch.

mod body;

use std::sync::Arc;

use hyper::StatusCode;
use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use self::body::Payload;
use super::headers;
use crate::flow::words::quoted;
use crate::flow::{Code, Diagnostic, Name, Template};
use crate::model::{AttrType, ContentType};
use crate::processor::requests::{Response, TOKEN};
use crate::processor::{
    Batch, BatchSize, Config, Error, Item, Processor, Relationship, Remote, Result, Route, Setup,
    Spec, Transform,
};

const STATUS: &str = "http.response.status";
/// Headers that describe the connection or the length of the body, which are the server's to set.
const RESERVED_HEADERS: [&str; 8] = [
    "connection",
    "content-length",
    "keep-alive",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

/// Answers the request that a `ListenHTTP` with `reply: true` holds open.
///
/// The content is the body. The answer leaves once every step before this one is safe in the store.
/// A FlowFile whose request has ended, for example by a timeout or a restart, goes to `success`
/// without an answer. A status or a header that HTTP does not allow sends the FlowFile to `failure`.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct RespondHttp {
    /// The status, from 200 to 599. With 204, 205 or 304, no body is sent.
    #[serde(default = "default_status")]
    status: Template,
    /// Headers to send. A header with an empty value is left out. The default `Content-Type` follows
    /// from the format of the content, and never from the request.
    #[serde(default)]
    headers: IndexMap<Name, Template>,
}

fn default_status() -> Template {
    Template::fixed("200")
}

impl Config for RespondHttp {
    const TYPE: &str = "RespondHTTP";
    const EXAMPLE: &str = r#"
status: 201
headers: {Content-Type: application/json, Location: "/orders/${uuid}"}
"#;

    fn describe(&self) -> Spec {
        Spec::answers_requests(Relationship::success().sets(STATUS, AttrType::Int))
            .evaluates(self.headers.values().chain([&self.status]))
    }

    fn build(self: Arc<Self>, setup: &Setup) -> Box<dyn Processor> {
        Remote::into_processor(Responder { config: self, content: setup.content() })
    }

    fn build_for_test(self: Arc<Self>, _: &Setup) -> Option<Box<dyn Processor>> {
        Some(self.into_processor())
    }

    fn mistakes(&self) -> Vec<Diagnostic> {
        let mut found = headers::mistakes(self.headers.keys());
        let mut refuse = |message: String, span| {
            found.push(Diagnostic::error(Code::BadValue, message).at(span));
        };
        if let Some(Err(error)) = fixed_text(&self.status).map(status) {
            refuse(error.to_string(), self.status.span());
        }
        for (name, value) in &self.headers {
            if RESERVED_HEADERS.iter().any(|reserved| name.eq_ignore_ascii_case(reserved)) {
                refuse(format!("the server sets `{name}`, so you cannot set it"), name.span());
            } else if let Some(Err(error)) = fixed_text(value).map(|it| headers::value(name, it)) {
                refuse(error.to_string(), value.span());
            }
        }
        found
    }
}

fn fixed_text(template: &Template) -> Option<&str> {
    template.constant().filter(|_| template.is_sure())
}

fn status(text: &str) -> Result<StatusCode> {
    match StatusCode::from_bytes(text.as_bytes()) {
        Ok(status) if (200..600).contains(&status.as_u16()) => Ok(status),
        _ => Err(Error::BadData(format!("`status` must be from 200 to 599, not {}", quoted(text)))),
    }
}

impl RespondHttp {
    /// Works out the status and the flow's headers, and makes `item` ready for `success`.
    fn head(&self, item: &mut Item) -> Result<(StatusCode, HeaderMap)> {
        let context = item.context();
        let status = status(&self.status.eval(&context)?)?;
        let mut all = HeaderMap::new();
        for (name, template) in &self.headers {
            let text = template.eval(&context)?;
            if text.is_empty() {
                continue;
            }
            let header = HeaderName::try_from(name.as_str()).map_err(Error::bad_data)?;
            all.append(header, headers::value(name, &text)?);
        }
        item.remove(TOKEN);
        item.set(STATUS, status.as_str());
        item.check(Route::SUCCESS)?;
        Ok((status, all))
    }

    /// Whether the flow's own text says what the body is.
    fn fixes_content_type(&self) -> bool {
        self.headers.iter().any(|(name, value)| {
            name.eq_ignore_ascii_case("content-type")
                && value.constant().is_some_and(|text| !text.is_empty())
        })
    }
}

/// In a flow test there is no client, and all else is as in a run.
impl Transform for RespondHttp {
    fn apply(&self, item: &mut Item) -> Result<Route> {
        self.head(item).map(|_| Route::SUCCESS)
    }
}

struct Responder {
    config: Arc<RespondHttp>,
    /// The format of the content, if the checker knows it.
    content: Option<ContentType>,
}

impl Remote for Responder {
    const BATCH: BatchSize = BatchSize::UpTo(1000);

    fn call(&mut self, batch: &mut Batch) -> Result<()> {
        batch.each(|item| self.respond(item))
    }
}

impl Responder {
    fn respond(&self, item: &mut Item) -> Result<Route> {
        let (status, mut headers) = self.config.head(item)?;
        if !item.requests().awaits(item.input()) {
            return Ok(Route::SUCCESS);
        }
        let payload = match status {
            StatusCode::NO_CONTENT | StatusCode::RESET_CONTENT | StatusCode::NOT_MODIFIED => {
                Payload::default()
            }
            _ => Payload::of(item)?,
        };
        if !payload.is_empty() {
            self.describe_body(&payload, &mut headers);
        }
        let mut response = Response::new(payload.into_body());
        *response.status_mut() = status;
        *response.headers_mut() = headers;
        if item.requests().answer(item.input(), response) {
            item.sent_to(format!("the HTTP client, with status {}", status.as_str()));
        }
        Ok(Route::SUCCESS)
    }

    /// Adds the headers that the flow left out. A browser runs scripts from the body only if the
    /// flow has fixed a type that allows them.
    fn describe_body(&self, payload: &Payload, headers: &mut HeaderMap) {
        let is_from_data =
            headers.contains_key(header::CONTENT_TYPE) && !self.config.fixes_content_type();
        // XML can hold XHTML.
        let is_default_xml =
            !headers.contains_key(header::CONTENT_TYPE) && self.content == Some(ContentType::Xml);
        let mut add = |name: HeaderName, value: &'static str| {
            headers.entry(name).or_insert(HeaderValue::from_static(value));
        };
        add(header::CONTENT_TYPE, payload.media_type(self.content));
        add(header::X_CONTENT_TYPE_OPTIONS, "nosniff");
        if is_from_data || is_default_xml {
            add(header::CONTENT_SECURITY_POLICY, "sandbox");
        }
    }
}
