//! The connections of one port, and the inbox that their requests wait in.
//!
//! A connection has one request at a time, so the limit on connections bounds the inbox too, and
//! the requests that wait for a reply.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::task::Waker;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, watch};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use super::ListenHttp;
use super::request::{self, Arrival};
use crate::net;
use crate::processor::Storage;

/// The most that is read from a connection at a time, and the largest head of a request.
const BUFFER_BYTES: usize = 64 << 10;
/// How long the last answers have to go out when the port is given up.
const CLOSE_TIME: Duration = Duration::from_secs(1);
/// How long a client may go on sending after its last answer.
const LINGER_TIME: Duration = Duration::from_secs(2);
/// How many connections past the limit get a 503 at a time. Further ones are just closed.
const MOST_TURNED_AWAY: usize = 64;
const TOO_MANY: &[u8] = b"HTTP/1.1 503 Service Unavailable\r\nretry-after: 1\r\n\
    connection: close\r\ncontent-length: 21\r\n\r\ntoo many connections\n";

/// The settings of the version of the listener that is running.
pub(super) struct Version {
    pub config: Arc<ListenHttp>,
    pub tls: Option<TlsAcceptor>,
    pub waker: Waker,
    pub storage: Storage,
}

/// `None` before the first version, and once the port is given up. Each task has a receiver.
type Versions = watch::Receiver<Option<Arc<Version>>>;

pub(super) struct Server {
    pub address: SocketAddr,
    pub inbox: Arc<Inbox>,
    version: watch::Sender<Option<Arc<Version>>>,
    /// Until it starts to accept.
    listener: Mutex<Option<TcpListener>>,
    runtime: Handle,
}

pub(super) struct Inbox {
    /// `None` once nobody will take from it.
    arrivals: Mutex<Option<VecDeque<Arrival>>>,
    /// Whether there is back pressure, so that a body is not worth reading.
    pub is_full: AtomicBool,
}

impl Inbox {
    /// Returns whether the inbox was empty, in which case the running part must be woken.
    pub fn push(&self, arrival: Arrival) -> bool {
        self.arrivals.lock().as_mut().is_some_and(|arrivals| {
            arrivals.push_back(arrival);
            arrivals.len() == 1
        })
    }

    pub fn pop(&self) -> Option<Arrival> {
        self.arrivals.lock().as_mut()?.pop_front()
    }
}

impl Server {
    pub fn new(listener: std::net::TcpListener) -> io::Result<Self> {
        let address = listener.local_addr()?;
        let runtime = net::runtime()?;
        let listener = {
            let _inside = runtime.enter();
            Some(TcpListener::from_std(listener)?).into()
        };
        let inbox = Inbox { arrivals: Some(VecDeque::new()).into(), is_full: false.into() }.into();
        Ok(Self { address, inbox, version: watch::Sender::new(None), listener, runtime })
    }

    /// Serves further requests as `version` says.
    pub fn serve(&self, version: Version) {
        self.version.send_replace(Some(version.into()));
        if let Some(listener) = self.listener.lock().take() {
            self.runtime.spawn(accept(listener, self.version.subscribe(), self.inbox.clone()));
        }
    }
}

impl Drop for Server {
    /// The process may be about to end, so this waits for answers that are on their way.
    fn drop(&mut self) {
        self.version.send_replace(None);
        self.inbox.arrivals.lock().take();
        let version = self.version.clone();
        let (done, is_done) = std::sync::mpsc::channel();
        self.runtime.spawn(async move {
            version.closed().await;
            done.send(())
        });
        let _ = is_done.recv_timeout(CLOSE_TIME);
    }
}

pub(super) async fn given_up(versions: &mut Versions) {
    let _ = versions.wait_for(Option::is_none).await;
}

async fn accept(listener: TcpListener, mut versions: Versions, inbox: Arc<Inbox>) {
    let port = listener.local_addr().map_or(0, |address| address.port());
    let open = Arc::new(AtomicUsize::new(0));
    let turned_away = Arc::new(Semaphore::new(MOST_TURNED_AWAY));
    loop {
        let (mut stream, peer) = tokio::select! {
            accepted = net::next_connection(&listener) => accepted,
            () = given_up(&mut versions) => return,
        };
        let Some(version) = versions.borrow().clone() else { return };
        if open.load(Ordering::Relaxed) < version.config.max_connections.get() {
            open.fetch_add(1, Ordering::Relaxed);
            let versions = versions.clone();
            let inbox = inbox.clone();
            let peer = peer.ip().to_canonical();
            let connection = Connection { version, versions, inbox, peer, port };
            let open = open.clone();
            tokio::spawn(async move {
                connection.serve(&mut stream).await;
                linger(stream).await;
                open.fetch_sub(1, Ordering::Relaxed);
            });
        } else if let (None, Ok(place)) = (&version.tls, turned_away.clone().try_acquire_owned()) {
            tokio::spawn(async move {
                let _place = place;
                drop(stream.write_all(TOO_MANY).await);
                linger(stream).await;
            });
        }
    }
}

/// Closing with input unread resets the connection, and the client might never see why it was refused.
async fn linger(mut stream: TcpStream) {
    drop(stream.shutdown().await);
    drop(timeout(LINGER_TIME, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await);
}

pub(super) struct Connection {
    /// The version that accepted it.
    pub version: Arc<Version>,
    pub versions: Versions,
    pub inbox: Arc<Inbox>,
    pub peer: IpAddr,
    /// The listener's port.
    pub port: u16,
}

impl Connection {
    async fn serve(self, stream: &mut TcpStream) {
        let patience = self.version.config.timeout.0;
        // For a client that does not read its answers.
        #[cfg(target_os = "linux")]
        drop(socket2::SockRef::from(&*stream).set_tcp_user_timeout(Some(patience)));
        let Some(tls) = &self.version.tls else { return self.converse(stream).await };
        if let Ok(Ok(stream)) = timeout(patience, tls.accept(stream)).await {
            self.converse(stream).await;
        }
    }

    async fn converse(&self, stream: impl AsyncRead + AsyncWrite + Unpin) {
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(self.version.config.timeout.0);
        http.max_buf_size(BUFFER_BYTES).max_header_size(BUFFER_BYTES).half_close(true);
        let answer = |request| async { Ok::<_, Infallible>(request::answer(request, self).await) };
        let mut exchange = pin!(http.serve_connection(TokioIo::new(stream), service_fn(answer)));
        let mut versions = self.versions.clone();
        tokio::select! {
            // A client that goes away, or speaks no HTTP, is no trouble of ours.
            _ = exchange.as_mut() => return,
            () = given_up(&mut versions) => exchange.as_mut().graceful_shutdown(),
        }
        drop(timeout(CLOSE_TIME, exchange).await);
    }
}
