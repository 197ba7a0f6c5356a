//! The HTTP client under the library's. It has our TLS settings, and it keeps the code of a refusal,
//! which the library gives only as prose.

use std::error::Error as StdError;

use futures_util::future::BoxFuture;
use http_body_util::{BodyExt, Limited};
use hyper::StatusCode;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use serde::Deserialize;

use crate::connectors::s3::S3;
use crate::flow::words::without_controls;
use crate::processor::{Error, Result};

/// The most that is read of a refusal.
const MAX_REFUSAL_BYTES: usize = 64 << 10;

#[derive(Clone, Debug)]
pub(super) struct Transport(reqwest::Client);

/// What the server said. The rest of its reply is left out, since it repeats what was signed.
#[derive(Debug, Default, Deserialize, thiserror::Error)]
#[serde(default, rename_all = "PascalCase")]
#[error("the server answered {status}{}", said(.code, .message))]
pub(super) struct Refusal {
    #[serde(skip)]
    pub status: StatusCode,
    pub code: String,
    pub message: String,
}

fn said(code: &str, message: &str) -> String {
    let parts = [code, message].into_iter().filter(|part| !part.is_empty());
    parts.map(|part| format!(": {}", without_controls(part))).collect()
}

impl Transport {
    pub fn new(service: &S3) -> Result<Self> {
        let client = reqwest::Client::builder()
            .tls_backend_preconfigured(service.tls.clone().unwrap_or_default().client()?)
            .user_agent(concat!("flowfile/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .no_proxy()
            .connect_timeout(service.timeout.0)
            .read_timeout(service.timeout.0);
        client.build().map(Self).map_err(Error::try_again)
    }

    /// Any status but a success is an error, with a [`Refusal`] as its source.
    pub async fn send(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let response = HttpService::call(&self.0, request).await?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let body = Limited::new(response.into_body(), MAX_REFUSAL_BYTES).collect().await;
        let body = body.map(|body| body.to_bytes()).unwrap_or_default();
        let refusal = Refusal { status, ..quick_xml::de::from_reader(&*body).unwrap_or_default() };
        // The library repeats a request that fails in the first way.
        let may_pass = status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS;
        let kind = if may_pass { HttpErrorKind::Request } else { HttpErrorKind::Unknown };
        Err(HttpError::new(kind, refusal))
    }
}

impl HttpService for Transport {
    fn call<'a, 'f>(
        &'a self,
        request: HttpRequest,
    ) -> BoxFuture<'f, Result<HttpResponse, HttpError>>
    where
        'a: 'f,
        Self: 'f,
    {
        Box::pin(self.send(request))
    }
}

impl HttpConnector for Transport {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

/// The innermost reason for `error`, which is a [`Refusal`] if the server answered.
pub(super) fn cause<'a>(error: &'a (dyn StdError + 'static)) -> &'a (dyn StdError + 'static) {
    std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error)
}
