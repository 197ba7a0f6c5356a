//! One request and its response, for a thread that may block. Connections run on the network's
//! threads, and are kept for the next request.

use std::io::{self, BufRead, Read};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bytes::{Buf, Bytes};
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use hyper::header::{self, HeaderValue};
use hyper::{Response, StatusCode};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::time::{Instant, timeout_at};
use url::Position;

use super::connect::{Connection, Connector};
use super::upload::Upload;
use super::wire::Traffic;
use super::{Request, Settings, fault};
use crate::net;
use crate::processor::{Error, Item, Result};

const MOST_KEPT: usize = 8;
/// A connection that is idle for longer may have been forgotten by a firewall on the way.
const MAX_IDLE: Duration = Duration::from_secs(15);
/// The longest single wait, since a flow's limits may reach past the end of the clock.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);
const DEFAULT_HEADERS: [(header::HeaderName, &str); 3] = [
    (header::USER_AGENT, concat!("flowfile/", env!("CARGO_PKG_VERSION"))),
    (header::ACCEPT, "*/*"),
    (header::ACCEPT_ENCODING, "gzip"),
];

pub(super) struct Transport {
    connector: Connector,
    kept: Mutex<Vec<Connection>>,
    runtime: Handle,
    timeout: Duration,
    max_time: Duration,
}

/// The body of a response, as it was sent. The faults of reading it hold an [`Error`].
pub(super) struct Download<'a> {
    transport: &'a Transport,
    start: Instant,
    /// Until the body has ended.
    connection: Option<Connection>,
    body: Incoming,
    piece: Bytes,
    unsent: Arc<AtomicU64>,
    is_refusal: bool,
    traffic: Arc<Mutex<Traffic>>,
}

impl Transport {
    pub fn new(settings: &Settings) -> Result<Self> {
        Ok(Self {
            connector: Connector::new(settings)?,
            kept: Mutex::default(),
            runtime: net::runtime().map_err(Error::try_again)?,
            timeout: settings.timeout.0,
            max_time: settings.max_time.0,
        })
    }

    pub fn send(
        &self,
        request: &mut Request,
        body: Option<&Item>,
    ) -> Result<Response<Download<'_>>> {
        let start = Instant::now();
        let mut message = self.message(request, body)?;
        let unsent = message.body().left.clone();
        loop {
            let kept = self.take_kept(&request.url.origin());
            let is_new = kept.is_none();
            let connect = || self.wait(start, None, self.connector.connect(&request.url))?;
            let mut connection = kept.map_or_else(connect, Ok)?;
            request.may_have_arrived = true;
            let response = connection.sender.try_send_request(message);
            let mut failure = match self.wait(start, Some(&connection.traffic), response)? {
                Ok(response) => {
                    let is_refusal = response.status() >= StatusCode::BAD_REQUEST;
                    return Ok(response.map(|body| Download {
                        transport: self,
                        start,
                        traffic: connection.traffic.clone(),
                        connection: Some(connection),
                        body,
                        piece: Bytes::new(),
                        unsent,
                        is_refusal,
                    }));
                }
                Err(failure) => failure,
            };
            // The server may have closed a kept connection before any of the request was written.
            let untouched = failure.take_message().filter(|_| !is_new);
            message = untouched.ok_or_else(|| fault::of_exchange(failure.into_error()))?;
        }
    }

    fn message(&self, request: &Request, body: Option<&Item>) -> Result<hyper::Request<Upload>> {
        let url = &request.url;
        let proxy = self.connector.proxy.as_ref().filter(|_| url.scheme() == "http");
        let start = if proxy.is_some() { Position::BeforeScheme } else { Position::BeforePath };
        let mut message = hyper::Request::new(body.map_or(Ok(Upload::default()), Upload::of)?);
        *message.uri_mut() = url[start..Position::AfterQuery].parse().map_err(Error::bad_data)?;
        *message.method_mut() = request.method.clone();
        let headers = message.headers_mut();
        let host = url[Position::BeforeHost..Position::AfterPort].parse();
        headers.insert(header::HOST, host.map_err(Error::bad_data)?);
        headers.extend(DEFAULT_HEADERS.map(|(name, it)| (name, HeaderValue::from_static(it))));
        headers.extend(body.map(|it| (header::CONTENT_LENGTH, it.input().content().len().into())));
        let for_proxy = proxy.and_then(|proxy| proxy.authorization.clone());
        headers.extend(for_proxy.map(|value| (header::PROXY_AUTHORIZATION, value)));
        headers.extend(request.headers.clone());
        Ok(message)
    }

    fn take_kept(&self, server: &url::Origin) -> Option<Connection> {
        let mut kept = self.kept.lock();
        kept.retain(|it| it.sender.is_ready() && it.traffic.lock().latest.elapsed() < MAX_IDLE);
        let at = kept.iter().position(|connection| connection.server == *server)?;
        Some(kept.remove(at))
    }

    fn keep(&self, connection: Connection) {
        let mut kept = self.kept.lock();
        kept.insert(0, connection);
        kept.truncate(MOST_KEPT);
    }

    /// Waits for `work`, until there has been no `traffic` for `timeout`, or `max_time` after `start`.
    fn wait<T>(
        &self,
        start: Instant,
        traffic: Option<&Mutex<Traffic>>,
        work: impl Future<Output = T>,
    ) -> Result<T> {
        let mut work = pin!(work);
        let begun = Instant::now();
        let latest = || traffic.map_or(begun, |traffic| traffic.lock().latest.max(begun));
        loop {
            let time_left = self.max_time.saturating_sub(start.elapsed());
            let silence_left = self.timeout.saturating_sub(latest().elapsed());
            if time_left.is_zero() {
                return Err(Error::try_again(fault::LATE));
            } else if silence_left.is_zero() {
                return Err(Error::try_again(fault::SILENT));
            }
            let deadline = Instant::now() + time_left.min(silence_left).min(LONGEST_WAIT);
            if let Ok(done) = self.runtime.block_on(async { timeout_at(deadline, &mut work).await })
            {
                return Ok(done);
            }
        }
    }
}

impl Download<'_> {
    /// Takes the next piece, or ends the exchange.
    fn advance(&mut self) -> Result<()> {
        let transport = self.transport;
        let traffic = Some(&*self.traffic);
        if let Some(frame) = transport.wait(self.start, traffic, self.body.frame())? {
            self.piece = frame.map_err(fault::of_exchange)?.into_data().unwrap_or_default();
            return Ok(());
        }
        // A server that accepts may answer first, and read the request afterwards.
        let goes_on = !self.is_refusal || self.is_all_sent();
        let Some(mut connection) = self.connection.take().filter(|_| goes_on) else {
            return Ok(());
        };
        match transport.wait(self.start, traffic, connection.sender.ready()) {
            Ok(Ok(())) => transport.keep(connection),
            Ok(Err(_closed)) => {}
            Err(_stalled) => self.traffic.lock().is_cut = true,
        }
        Ok(())
    }

    /// How many bytes the server has said are to come, or 0.
    pub fn stated_len(&self) -> u64 {
        self.body.size_hint().lower()
    }

    /// Whether all of the request has gone to the server.
    pub fn is_all_sent(&self) -> bool {
        self.unsent.load(Ordering::Relaxed) == 0 && !self.traffic.lock().is_cut
    }
}

impl BufRead for Download<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.piece.is_empty() && self.connection.is_some() {
            self.advance().map_err(io::Error::other)?;
        }
        Ok(&self.piece)
    }

    fn consume(&mut self, amount: usize) {
        self.piece.advance(amount);
    }
}

impl Read for Download<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.fill_buf()?.read(buffer)?;
        self.consume(len);
        Ok(len)
    }
}
