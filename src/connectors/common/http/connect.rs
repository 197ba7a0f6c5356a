//! Opening a connection to a server: directly or through a proxy, with TLS or without.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::combinators::UnsyncBoxBody;
use hyper::client::conn::http1::{Builder, SendRequest};
use hyper::header::{HOST, HeaderValue, PROXY_AUTHORIZATION};
use hyper::{Method, StatusCode};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use rustls::pki_types::ServerName;
use tokio::net::{TcpStream, lookup_host};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use url::{Origin, Url};

use super::errors;
use super::wire::{ByteStream, Traffic, Wire};
use crate::processor::{Error, Result};

/// The largest head of a response.
const MAX_HEADERS: usize = 1000;
const MAX_HEAD_BYTES: usize = 256 << 10;

pub(super) type RequestBody = UnsyncBoxBody<Bytes, Box<dyn std::error::Error + Send + Sync>>;

pub(super) struct Connector {
    pub tls: TlsConnector,
    pub proxy: Option<Proxy>,
    pub timeout: Duration,
}

pub(crate) struct Proxy {
    pub url: Url,
    pub authorization: Option<HeaderValue>,
}

/// Dropping it closes the socket.
pub(super) struct Connection {
    pub server: Origin,
    pub sender: SendRequest<RequestBody>,
    pub traffic: Arc<Mutex<Traffic>>,
    pub task: JoinSet<hyper::Result<()>>,
}

impl Connector {
    /// With a proxy, an HTTPS request goes through a tunnel, and an HTTP request to the proxy itself.
    pub async fn connect(&self, url: &Url) -> Result<Connection> {
        let stream = match &self.proxy {
            None => self.open(url).await?,
            Some(proxy) if url.scheme() == "http" => self.open(&proxy.url).await?,
            Some(proxy) => {
                let tunnel = proxy.tunnel(self.open(&proxy.url).await?, url).await?;
                self.secure(tunnel, url).await?
            }
        };
        Connection::over(stream, url.origin()).await
    }

    async fn open(&self, url: &Url) -> Result<Box<dyn ByteStream>> {
        let stream = Box::new(self.dial(url).await.map_err(Error::try_again)?);
        if url.scheme() == "https" { self.secure(stream, url).await } else { Ok(stream) }
    }

    /// The host's addresses share the time, so that a silent one leaves some for the next.
    async fn dial(&self, url: &Url) -> io::Result<TcpStream> {
        let addresses = Vec::from_iter(lookup_host((host(url), port(url))).await?);
        let mut last_error = io::Error::other("the host has no address");
        for address in &addresses {
            let share = self.timeout / addresses.len() as u32;
            match timeout(share, TcpStream::connect(address)).await {
                Ok(Ok(stream)) => return stream.set_nodelay(true).map(|()| stream),
                Ok(Err(error)) => last_error = error,
                Err(_) => last_error = io::Error::other(errors::SILENT),
            }
        }
        Err(last_error)
    }

    async fn secure(&self, stream: Box<dyn ByteStream>, url: &Url) -> Result<Box<dyn ByteStream>> {
        let name = ServerName::try_from(host(url).to_owned()).map_err(Error::bad_data)?;
        Ok(Box::new(self.tls.connect(name, stream).await.map_err(|it| errors::of_socket(&it))?))
    }
}

impl Connection {
    async fn over(stream: Box<dyn ByteStream>, server: Origin) -> Result<Self> {
        let wire = Wire::new(stream);
        let traffic = wire.traffic.clone();
        let handshake = Builder::new()
            .max_headers(MAX_HEADERS)
            .max_header_size(MAX_HEAD_BYTES)
            .allow_obsolete_multiline_headers_in_responses(true)
            .allow_spaces_after_header_name_in_responses(true)
            .handshake(TokioIo::new(wire));
        let (sender, driver) = handshake.await.map_err(errors::of_exchange)?;
        let mut task = JoinSet::new();
        task.spawn(driver.with_upgrades());
        Ok(Self { server, sender, traffic, task })
    }
}

impl Proxy {
    async fn tunnel(&self, stream: Box<dyn ByteStream>, to: &Url) -> Result<Box<dyn ByteStream>> {
        let target = format!("{}:{}", to.host_str().unwrap_or_default(), port(to));
        let mut request = hyper::Request::builder().method(Method::CONNECT).uri(&target);
        if let Some(authorization) = &self.authorization {
            request = request.header(PROXY_AUTHORIZATION, authorization);
        }
        let request = request.header(HOST, target).body(RequestBody::default());
        let mut connection = Connection::over(stream, self.url.origin()).await?;
        let response = connection.sender.send_request(request.map_err(Error::bad_data)?).await;
        let response = response.map_err(errors::of_exchange)?;
        let refusal = format!("the proxy answered CONNECT with {}", response.status());
        match response.status() {
            StatusCode::PROXY_AUTHENTICATION_REQUIRED => Err(Error::Denied(refusal)),
            status if !status.is_success() => Err(Error::TryAgain(refusal)),
            _ => {
                let tunnel = hyper::upgrade::on(response).await.map_err(errors::of_exchange)?;
                Ok(Box::new(TokioIo::new(tunnel)))
            }
        }
    }
}

/// Without the brackets of an IPv6 address.
fn host(url: &Url) -> &str {
    url.host_str().unwrap_or_default().trim_matches(['[', ']'])
}

fn port(url: &Url) -> u16 {
    url.port_or_known_default().unwrap_or_default()
}
