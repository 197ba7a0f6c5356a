//! Makes an HTTP request for each FlowFile.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use hyper::header::CONTENT_TYPE;

use super::client::{Client, Request, defaults, with_client_properties};
use super::{Method, headers};
use crate::expr::Context;
use crate::flow::{Code, Diagnostic, Template};
use crate::model::AttrType;
use crate::processor::call::Call;
use crate::processor::{
    Config, Effect, Error, Gives, Item, Processor, Relationship, Result, Route, Setup, Spec,
};

const ORIGINAL: Route = Route(1);
const FAILURE: Route = Route(2);
const STATUS: &str = "invokehttp.status.code";
const URL: &str = "invokehttp.request.url";
const BODY: &str = "invokehttp.response.body";
const IDEMPOTENCY_KEY: &str = "idempotency-key";

with_client_properties! {
    /// Makes an HTTP request for each FlowFile, and takes the response as its content.
    ///
    /// `POST`, `PUT` and `PATCH` send the content, with `mime.type` as its `Content-Type`. With any
    /// method but `GET` and `HEAD`, `success` need not be connected. A fault of the network, or one
    /// of `retry_statuses`, is tried again in order. Any other status goes to `failure`, with the
    /// first 4 KiB of the response in `invokehttp.response.body`. After a success, `original` gets the
    /// FlowFile that was sent.
    ///
    /// Requests run outside the pool; `concurrency` sets how many at once. After a fault or a crash
    /// one may be sent again. A flow test sends nothing, but takes its replies from `mock`.
    struct InvokeHttp {
        /// The method.
        #[serde(default)]
        method: Method,
        /// The `Idempotency-Key` header, which is the same on every attempt. For `POST` and `PATCH`
        /// the default is a UUID for this FlowFile at this processor. Empty text sends none.
        idempotency_key: Option<Template>,
        /// Keep the content as it is, with the first 4 KiB of the response in `invokehttp.response.body`.
        #[serde(default)]
        keep_content: bool,
        /// Statuses that count as success, besides 200 to 299.
        #[serde(default)]
        success_statuses: BTreeSet<u16>,
    }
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
            .with(headers::effects(&self.response_headers, !self.keep_content))
            .sets(STATUS, AttrType::Int)
            .sets(URL, AttrType::String)
            .with(self.keep_content.then(|| Effect::Set(BODY.into(), AttrType::String)))
            .gives(if self.keep_content { Gives::Same } else { Gives::Unknown });
        let mut spec = match self.method {
            Method::Get | Method::Head => Spec::transform([success]),
            _ => Spec::sink(success),
        };
        let original = Relationship::original().with(
            [(STATUS, AttrType::Int), (URL, AttrType::String)]
                .map(|(name, ty)| Effect::MaySet(name.into(), ty)),
        );
        spec.relationships.insert(ORIGINAL.0, original);
        let kept = [(STATUS, AttrType::Int), (URL, AttrType::String), (BODY, AttrType::String)];
        let kept = kept.map(|(name, ty)| Effect::MaySet(name.into(), ty));
        spec.relationships[FAILURE.0].effects.extend(kept);
        spec.calls_out().evaluates(self.settings().templates().chain(&self.idempotency_key))
    }

    fn build(self: Arc<Self>, _: &Setup) -> Box<dyn Processor> {
        Invoker(self).into_processor()
    }

    fn mistakes(&self) -> Vec<Diagnostic> {
        let unknown = self.success_statuses.iter().filter(|it| !(200..600).contains(*it));
        let unknown = unknown.map(|status| format!("{status} is not the status of a response"));
        let statuses = unknown.map(|message| Diagnostic::error(Code::BadValue, message));
        self.settings().mistakes().into_iter().chain(statuses).collect()
    }
}

impl InvokeHttp {
    fn sends_content(&self) -> bool {
        matches!(self.method, Method::Post | Method::Put | Method::Patch)
    }

    fn request(&self, item: &Item) -> Result<Request> {
        let mut request = self.settings().request(self.method.into(), &item.context())?;
        if self.sends_content() && !request.headers.contains_key(CONTENT_TYPE) {
            let known = item.input().get(headers::MIME_TYPE);
            request.set(
                CONTENT_TYPE.as_str(),
                known.as_deref().unwrap_or("application/octet-stream"),
            )?;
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

struct Invoker(Arc<InvokeHttp>);

impl Call for Invoker {
    type Client = Client;

    fn open(&self) -> Result<Client> {
        Client::new(&self.0.settings())
    }

    fn wait(&self, context: &Context) -> Option<Duration> {
        self.0.holds.wait(|| self.0.settings().destination(context))
    }

    fn call(&self, client: &Client, item: &mut Item, is_last_try: bool) -> Result<Route> {
        let (config, settings) = (&*self.0, &self.0.settings());
        let mut request = config.request(item)?;
        let mut reply = client.send(&mut request, config.sends_content().then_some(&*item))?;
        let status = reply.status();
        let route = if status.is_success() || config.success_statuses.contains(&status.as_u16()) {
            if !item.drops(ORIGINAL) {
                item.set(STATUS, status.as_str());
                item.set(URL, &request.shown);
                item.emit_clone(ORIGINAL)?;
            }
            reply.copy_headers(settings, !config.keep_content, item);
            if config.keep_content {
                item.set(BODY, &reply.start_of_body());
            } else {
                let mut writer = item.writer();
                reply.read(settings, |block| Ok(writer.push(block)?))?;
                let content = item.finish(writer)?;
                item.set_content(content);
            }
            match config.method {
                Method::Get | Method::Head => item.fetched(request.shown.clone()),
                _ => item.sent_to(request.shown.clone()),
            }
            Route::SUCCESS
        } else {
            let refusal = reply.refusal(settings);
            if refusal.may_pass && !is_last_try {
                return Err(Error::TryAgain(refusal.reason));
            }
            item.set(BODY, &refusal.body);
            item.blame(&refusal.reason);
            FAILURE
        };
        item.set(STATUS, status.as_str());
        item.set(URL, &request.shown);
        Ok(route)
    }
}
