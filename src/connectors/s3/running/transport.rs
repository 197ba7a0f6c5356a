//! Sends the library's requests, and our own, with the engine's HTTP client. It keeps the code of a
//! refusal, which the library would give only as prose.

use std::error::Error as StdError;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use hyper::{Response, StatusCode};
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use serde::Deserialize;

use crate::connectors::common::http::{self, Download};
use crate::connectors::common::tls::refuses_certificate;
use crate::connectors::s3::S3;
use crate::flow::words::without_controls;
use crate::processor::{Error, Result};

/// The most that is read of a refusal.
const MAX_REFUSAL_BYTES: usize = 64 << 10;
/// The most that is read of any other response but an object.
pub(super) const MAX_RESPONSE_BYTES: usize = 16 << 20;

pub(super) type Failure = Box<dyn StdError + Send + Sync>;

#[derive(Clone)]
pub(super) struct Transport(Arc<http::Transport>);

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
        let tls = service.tls.as_ref();
        Ok(Self(http::Transport::new(tls, None, service.timeout.0, Duration::MAX)?.into()))
    }

    /// Any status but a success is a [`Refusal`].
    pub async fn send(&self, request: HttpRequest) -> Result<Response<Download<'_>>, Failure> {
        let (head, body) = request.into_parts();
        let url = head.uri.to_string().parse()?;
        let response = self.0.send(head.method, &url, head.headers, body, &mut false).await?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let body = read(response.into_body(), MAX_REFUSAL_BYTES).await.unwrap_or_default();
        Err(Refusal { status, ..quick_xml::de::from_reader(&*body).unwrap_or_default() }.into())
    }

    /// The library leaves some bodies unread, which would close the connection. None is an object.
    async fn send_and_read(&self, request: HttpRequest) -> Result<HttpResponse, Failure> {
        let (head, body) = self.send(request).await?.into_parts();
        Ok(Response::from_parts(head, read(body, MAX_RESPONSE_BYTES).await?.into()))
    }
}

pub(super) async fn read(mut body: Download<'_>, max_bytes: usize) -> Result<Vec<u8>, Failure> {
    let mut bytes = Vec::new();
    while let Some(piece) = body.next().await? {
        bytes.extend_from_slice(&piece);
        if bytes.len() > max_bytes {
            return Err(format!("the response is larger than {max_bytes} bytes").into());
        }
    }
    Ok(bytes)
}

/// The library retries an error of the kind `Request`. Each request that we have it make is safe
/// to repeat.
fn for_library(error: Failure) -> HttpError {
    let is_transient = match error.downcast_ref() {
        Some(Refusal { status, .. }) => {
            status.is_server_error() || *status == StatusCode::TOO_MANY_REQUESTS
        }
        None => {
            matches!(error.downcast_ref(), Some(Error::TryAgain(it)) if !refuses_certificate(it))
        }
    };
    let kind = if is_transient { HttpErrorKind::Request } else { HttpErrorKind::Unknown };
    HttpError::new_boxed(kind, error)
}

impl std::fmt::Debug for Transport {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("Transport")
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
        Box::pin(async { self.send_and_read(request).await.map_err(for_library) })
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
