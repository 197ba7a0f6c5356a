//! The HTTP/1.1 client of every connector: one request and its response.
//!
//! Connections run on the network's threads, and are kept for the next request. This layer follows
//! no redirect, decompresses nothing, and takes no proxy from the environment.

mod connect;
pub(crate) mod errors;
mod wire;

use std::error::Error as StdError;
use std::io::{self, BufRead, Read};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bytes::{Buf, Bytes};
use http_body_util::BodyExt;
use hyper::body::{Body, Frame, Incoming};
use hyper::header::{self, HeaderValue};
use hyper::{HeaderMap, Method, Request, Response, StatusCode};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::time::{Instant, timeout};
use url::{Origin, Position, Url};

pub(crate) use self::connect::Proxy;
use self::connect::{Connection, Connector, RequestBody};
use self::wire::Traffic;
use super::tls::Tls;
use crate::net;
use crate::processor::{Error, Result};

const MOST_KEPT: usize = 8;
/// A connection that is idle for longer may have been forgotten by a firewall on the way.
const MAX_IDLE: Duration = Duration::from_secs(15);
const USER_AGENT: &str = concat!("flowfile/", env!("CARGO_PKG_VERSION"));

pub(crate) struct Transport {
    connector: Connector,
    kept: Mutex<Vec<Connection>>,
    max_time: Duration,
    pub runtime: Handle,
}

/// The body of a response, as the server sent it. Only a thread that may block can use it as a
/// [`Read`], whose errors then wrap an [`Error`].
pub(crate) struct Download<'a> {
    transport: &'a Transport,
    start: Instant,
    /// `None` once the body has ended.
    connection: Option<Connection>,
    body: Incoming,
    piece: Bytes,
    /// How many bytes of the request's body the connection has yet to take.
    unsent: Arc<AtomicU64>,
    is_refusal: bool,
    traffic: Arc<Mutex<Traffic>>,
}

impl Transport {
    /// Reads certificates, and connects to nothing. `timeout` limits the server's silence, and
    /// `max_time` a request together with its response.
    pub fn new(
        tls: Option<&Tls>,
        proxy: Option<Proxy>,
        timeout: Duration,
        max_time: Duration,
    ) -> Result<Self> {
        let tls = Arc::new(tls.unwrap_or(&Tls::default()).client()?).into();
        let connector = Connector { tls, proxy, timeout };
        let runtime = net::runtime().map_err(Error::try_again)?;
        Ok(Self { connector, kept: Mutex::default(), max_time, runtime })
    }

    /// Returns with the head of the response, whatever its status. `may_have_arrived` is set once
    /// there is a connection for the request.
    pub async fn send(
        &self,
        method: Method,
        url: &Url,
        headers: HeaderMap,
        body: impl Body<Data = Bytes, Error: StdError + Send + Sync> + Send + 'static,
        may_have_arrived: &mut bool,
    ) -> Result<Response<Download<'_>>> {
        let start = Instant::now();
        let unsent = Arc::new(AtomicU64::new(body.size_hint().lower()));
        let counter = unsent.clone();
        let body = body.inspect_frame(move |frame: &Frame<Bytes>| {
            counter.fetch_sub(frame.data_ref().map_or(0, Bytes::len) as u64, Ordering::Relaxed);
        });
        let mut request = self.request(url, body.map_err(Box::from).boxed_unsync())?;
        *request.method_mut() = method;
        request.headers_mut().extend(headers);
        loop {
            let (mut connection, is_new) = match self.take_kept(&url.origin()) {
                Some(kept) => (kept, false),
                None => (self.wait(start, None, self.connector.connect(url)).await??, true),
            };
            *may_have_arrived = true;
            let response = connection.sender.try_send_request(request);
            let mut failure = match self.wait(start, Some(&connection.traffic), response).await? {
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
            if let Some(untouched) = failure.take_message().filter(|_| !is_new) {
                request = untouched;
                continue;
            }
            // If the connection broke before it took the request, only its task has the cause.
            if failure.error().is_canceled()
                && let Some(Ok(Err(cause))) =
                    self.wait(start, None, connection.task.join_next()).await?
            {
                return Err(errors::of_exchange(cause));
            }
            return Err(errors::of_exchange(failure.into_error()));
        }
    }

    /// A request for `url`, with the default headers.
    fn request(&self, url: &Url, body: RequestBody) -> Result<Request<RequestBody>> {
        let proxy = self.connector.proxy.as_ref().filter(|_| url.scheme() == "http");
        let start = if proxy.is_some() { Position::BeforeScheme } else { Position::BeforePath };
        let mut request = Request::get(&url[start..Position::AfterQuery])
            .header(header::HOST, &url[Position::BeforeHost..Position::AfterPort])
            .header(header::USER_AGENT, HeaderValue::from_static(USER_AGENT))
            .header(header::ACCEPT, HeaderValue::from_static("*/*"));
        if let Some(authorization) = proxy.and_then(|proxy| proxy.authorization.as_ref()) {
            request = request.header(header::PROXY_AUTHORIZATION, authorization);
        }
        request.body(body).map_err(Error::bad_data)
    }

    fn take_kept(&self, server: &Origin) -> Option<Connection> {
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
    async fn wait<T>(
        &self,
        start: Instant,
        traffic: Option<&Mutex<Traffic>>,
        work: impl Future<Output = T>,
    ) -> Result<T> {
        let mut work = pin!(work);
        let begun = Instant::now();
        loop {
            let latest = traffic.map_or(begun, |traffic| traffic.lock().latest.max(begun));
            let time_left = self.max_time.saturating_sub(start.elapsed());
            let silence_left = self.connector.timeout.saturating_sub(latest.elapsed());
            if time_left.is_zero() {
                return Err(Error::try_again(errors::LATE));
            } else if silence_left.is_zero() {
                return Err(Error::try_again(errors::SILENT));
            } else if let Ok(done) = timeout(time_left.min(silence_left), &mut work).await {
                return Ok(done);
            }
        }
    }
}

impl Download<'_> {
    /// The next piece of the body. Only a body that is read to its end leaves the connection open
    /// for another request.
    pub async fn next(&mut self) -> Result<Option<Bytes>> {
        let transport = self.transport;
        let traffic = Some(&*self.traffic);
        if let Some(frame) = transport.wait(self.start, traffic, self.body.frame()).await? {
            return Ok(Some(frame.map_err(errors::of_exchange)?.into_data().unwrap_or_default()));
        }
        // A server that accepts may answer first, and read the request afterwards.
        if let Some(mut connection) = self.connection.take()
            && (!self.is_refusal || self.is_all_sent())
        {
            match transport.wait(self.start, traffic, connection.sender.ready()).await {
                Ok(Ok(())) => transport.keep(connection),
                Ok(Err(_closed)) => {}
                Err(_stalled) => self.traffic.lock().is_cut = true,
            }
        }
        Ok(None)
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
        let runtime = &self.transport.runtime;
        while self.piece.is_empty() && self.connection.is_some() {
            let piece = runtime.block_on(self.next()).map_err(io::Error::other)?;
            self.piece = piece.unwrap_or_default();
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
