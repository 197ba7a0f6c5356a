//! What InvokeHTTP and PollHTTP share: their properties, and making a request.
//!
//! No secret leaves here but in a request. A message shows the URL as the flow has it, and any text
//! from the server or the library passes through [`Secrets::hide`].

mod connect;
mod credentials;
mod fault;
mod holds;
mod reply;
mod request;
mod secrets;
mod settings;
mod target;
mod transport;
mod upload;
mod wire;

use hyper::header::{CONTENT_TYPE, LOCATION};
use hyper::{Method, StatusCode};

pub(super) use self::fault::reworded;
pub(super) use self::holds::Holds;
pub(super) use self::reply::{Refusal, Reply};
pub(super) use self::request::Request;
pub(super) use self::secrets::Secrets;
pub(super) use self::settings::Settings;
pub(super) use self::target::{sample, without_user};
use self::transport::Transport;
use super::headers;
use crate::processor::{Error, Item, Result};

const MAX_REDIRECTS: usize = 10;

pub(super) struct Client {
    transport: Transport,
    has_proxy: bool,
    pub secrets: Secrets,
}

impl Client {
    /// Reads certificates, and connects to nothing.
    pub fn new(settings: &Settings) -> Result<Self> {
        settings.check_secrets()?;
        let transport = Transport::new(settings)?;
        let secrets = Secrets::of(settings)?;
        Ok(Self { transport, has_proxy: settings.proxy.is_some(), secrets })
    }

    /// Sends `request`, with the content of `body`, and follows redirects. Any status is a reply.
    /// Afterwards `request` is the last one that was tried.
    pub fn send(&self, request: &mut Request, mut body: Option<&Item>) -> Result<Reply<'_>> {
        for _ in 0..=MAX_REDIRECTS {
            let response = self.transport.send(request, body);
            let response = response.map_err(|error| self.secrets.explain(request, error))?;
            let follows = match response.status() {
                StatusCode::SEE_OTHER
                | StatusCode::TEMPORARY_REDIRECT
                | StatusCode::PERMANENT_REDIRECT => true,
                // By custom these turn a POST into a GET, which would pass for a delivery.
                StatusCode::MOVED_PERMANENTLY | StatusCode::FOUND => request.method.is_safe(),
                _ => false,
            };
            let location = headers::text(response.headers(), LOCATION.as_str());
            let mut reply = Reply::new(response, request, &self.secrets);
            if reply.status() == StatusCode::PROXY_AUTHENTICATION_REQUIRED && self.has_proxy {
                return Err(Error::Denied(format!(
                    "{request}: the proxy answered {}",
                    reply.status()
                )));
            }
            let Some(location) = location.filter(|_| follows) else { return Ok(reply) };
            if reply.status() == StatusCode::SEE_OTHER && !request.method.is_safe() {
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
}
