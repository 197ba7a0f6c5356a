//! What InvokeHTTP, PollHTTP and LookupRecord share: their properties, and making a request.
//!
//! No secret leaves here but in a request. A message shows the URL as the flow has it, and any text
//! from the server or the library passes through [`Secrets::hide`].

mod reply;
mod request;
mod retry_after;
mod secrets;
mod settings;
mod target;
mod upload;

use std::time::Duration;

use hyper::header::{self, CONTENT_TYPE, HeaderValue, LOCATION};
use hyper::{Method, Response, StatusCode};
use url::Url;

pub(super) use self::reply::{Refusal, Reply};
pub(super) use self::request::Request;
pub(super) use self::retry_after::RetryAfter;
pub(super) use self::secrets::Secrets;
pub(super) use self::settings::Settings;
pub(super) use self::target::{sample, without_user};
use self::upload::Upload;
use super::headers;
use crate::connectors::common::http::{Download, Proxy, Transport};
use crate::processor::{Error, Item, Result};

const MAX_REDIRECTS: usize = 10;
/// The pauses between the tries of a request that is retried within a call, and not from the queue.
pub(super) const QUICK_RETRIES: [Duration; 3] =
    [Duration::from_millis(100), Duration::from_millis(500), Duration::from_millis(2000)];

pub(super) struct Client {
    transport: Transport,
    has_proxy: bool,
    pub secrets: Secrets,
}

impl Client {
    /// Reads certificates, and connects to nothing.
    pub fn new(settings: &Settings) -> Result<Self> {
        settings.check_secrets()?;
        let Settings { tls, proxy, timeout, max_time, .. } = settings;
        let proxy = proxy.as_ref().map(|url| parse_proxy(url.expose().trim())).transpose()?;
        let transport = Transport::new(tls.as_ref(), proxy, timeout.0, max_time.0)?;
        Ok(Self { transport, has_proxy: settings.proxy.is_some(), secrets: Secrets::of(settings)? })
    }

    /// Sends `request`, with the content of `body`, and follows redirects. Any status is a reply.
    /// Afterwards `request` is the last one that was tried.
    pub fn send(&self, request: &mut Request, mut body: Option<&Item>) -> Result<Reply<'_>> {
        let secrets = &self.secrets;
        for _ in 0..=MAX_REDIRECTS {
            let response = self.send_once(request, body);
            let response = response.map_err(|error| secrets.explain(request, error))?;
            let status = response.status();
            let follows = match status {
                StatusCode::SEE_OTHER
                | StatusCode::TEMPORARY_REDIRECT
                | StatusCode::PERMANENT_REDIRECT => true,
                // By custom these turn a POST into a GET, which would pass for a delivery.
                StatusCode::MOVED_PERMANENTLY | StatusCode::FOUND => request.method.is_safe(),
                _ => false,
            };
            let location = headers::text(response.headers(), LOCATION.as_str());
            let server = request.destination.clone();
            let mut reply = Reply { response, request: request.to_string(), server, secrets };
            if status == StatusCode::PROXY_AUTHENTICATION_REQUIRED && self.has_proxy {
                return Err(Error::Denied(format!("{request}: the proxy answered {status}")));
            }
            let Some(location) = location.filter(|_| follows) else { return Ok(reply) };
            if status == StatusCode::SEE_OTHER && !request.method.is_safe() {
                reply.start_of_body();
                reply.finish_sending()?;
                request.method = Method::GET;
                body = None;
                request.headers.remove(CONTENT_TYPE);
            }
            request.move_to(&location)?;
        }
        Err(Error::BadData(format!("{request} is redirected more than {MAX_REDIRECTS} times")))
    }

    fn send_once(
        &self,
        request: &mut Request,
        body: Option<&Item>,
    ) -> Result<Response<Download<'_>>> {
        let Request { method, url, may_have_arrived, .. } = request;
        let mut headers = request.headers.clone();
        headers.entry(header::ACCEPT_ENCODING).or_insert(HeaderValue::from_static("gzip"));
        let mut upload = Upload::default();
        if let Some(item) = body {
            headers.insert(header::CONTENT_LENGTH, item.input().content().len().into());
            upload = Upload::of(item)?;
        }
        let response = self.transport.send(method.clone(), url, headers, upload, may_have_arrived);
        self.transport.runtime.block_on(response)
    }
}

fn parse_proxy(text: &str) -> Result<Proxy> {
    let scheme = if text.contains("://") { "" } else { "http://" };
    let url = Url::parse(&format!("{scheme}{text}")).ok();
    let url = url.filter(|url| ["http", "https"].contains(&url.scheme()));
    let mut url = url.ok_or_else(|| Error::bad_data("`proxy` is not the URL of a proxy"))?;
    let authorization = request::take_user(&mut url).and_then(|text| text.try_into().ok());
    Ok(Proxy { url, authorization })
}
