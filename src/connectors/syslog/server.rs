//! Reading from a socket into an inbox. A server outlives the versions of its listener.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use super::frames::{Frame, Framer};
use super::inbox::{Arrival, INBOX_BYTES, Inbox};
use crate::net;

/// No datagram is larger.
const DATAGRAM_BYTES: usize = 64 << 10;
const READ_BYTES: usize = 16 << 10;
const HANDSHAKE_TIME: Duration = Duration::from_secs(10);
/// How long to wait after a failure to receive a datagram.
const PAUSE: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(super) struct Settings {
    pub actor: String,
    pub max_bytes: usize,
    pub max_connections: usize,
    pub tls: Option<Arc<rustls::ServerConfig>>,
}

pub(super) struct Server {
    pub address: SocketAddr,
    pub inbox: Arc<Inbox>,
    pub settings: watch::Sender<Settings>,
    /// Dropping it ends the task.
    _task: JoinSet<()>,
}

/// What the tasks of a server have of it.
#[derive(Clone)]
struct Reader {
    inbox: Arc<Inbox>,
    settings: watch::Receiver<Settings>,
}

impl Server {
    pub fn tcp(listener: std::net::TcpListener) -> io::Result<Self> {
        Self::start(listener.local_addr()?, |reader| {
            Ok(reader.accept(TcpListener::from_std(listener)?))
        })
    }

    pub fn udp(socket: std::net::UdpSocket) -> io::Result<Self> {
        // The system may grant less, which only makes a burst more likely to be dropped.
        drop(SockRef::from(&socket).set_recv_buffer_size(INBOX_BYTES));
        Self::start(socket.local_addr()?, |reader| Ok(reader.receive(UdpSocket::from_std(socket)?)))
    }

    /// Nothing is read until there are [settings](Self::settings).
    fn start<F: Future<Output = ()> + Send + 'static>(
        address: SocketAddr,
        serve: impl FnOnce(Reader) -> io::Result<F>,
    ) -> io::Result<Self> {
        let runtime = net::runtime()?;
        let inbox = Arc::new(Inbox::new());
        let _inside = runtime.enter();
        let (settings, mut first) = watch::channel(Settings::default());
        let serving = serve(Reader { inbox: inbox.clone(), settings: first.clone() })?;
        let mut task = JoinSet::new();
        task.spawn(async move {
            if first.changed().await.is_ok() {
                serving.await;
            }
        });
        Ok(Self { address, inbox, settings, _task: task })
    }
}

impl Reader {
    fn max_bytes(&self) -> usize {
        self.settings.borrow().max_bytes
    }

    async fn receive(self, socket: UdpSocket) {
        let mut buffer = vec![0; DATAGRAM_BYTES];
        loop {
            let Ok((len, from)) = socket.recv_from(&mut buffer).await else {
                tokio::time::sleep(PAUSE).await;
                continue;
            };
            if let Some(frame) = Frame::whole(&buffer[..len], self.max_bytes()) {
                self.inbox.offer(Arrival { frame, sender: from.ip() });
            }
        }
    }

    /// The connections end with this task.
    async fn accept(mut self, listener: TcpListener) {
        let mut connections = JoinSet::new();
        let mut was_secure = false;
        loop {
            let (most, is_secure) = {
                let settings = self.settings.borrow_and_update();
                (settings.max_connections, settings.tls.is_some())
            };
            // Once TLS is asked for, no one may go on without it.
            if is_secure && !was_secure {
                connections.abort_all();
            }
            was_secure = is_secure;
            tokio::select! {
                (stream, from) = net::next_connection(&listener), if connections.len() < most => {
                    connections.spawn(self.clone().serve(stream, from.ip()));
                }
                Some(_) = connections.join_next() => {}
                changed = self.settings.changed() => if changed.is_err() { return },
            }
        }
    }

    async fn serve(self, stream: TcpStream, sender: IpAddr) {
        // A sender may be silent for days, so only keepalive can detect one that has vanished.
        drop(SockRef::from(&stream).set_keepalive(true));
        let tls = self.settings.borrow().tls.clone();
        let Some(tls) = tls else { return self.read(stream, sender).await };
        let handshake = tokio::time::timeout(HANDSHAKE_TIME, TlsAcceptor::from(tls).accept(stream));
        match handshake.await.unwrap_or_else(|late| Err(late.into())) {
            Ok(stream) => self.read(stream, sender).await,
            // A health check connects and hangs up.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {}
            Err(error) => {
                tracing::warn!("{}: no TLS with {sender}: {error}", self.settings.borrow().actor);
            }
        }
    }

    async fn read(&self, mut stream: impl AsyncRead + Unpin, sender: IpAddr) {
        let mut framer = Framer::default();
        let is_closed = loop {
            framer.buffer().reserve(READ_BYTES);
            match stream.read_buf(framer.buffer()).await {
                Ok(1..) => {}
                ended => break ended.is_ok(),
            }
            let max_bytes = self.max_bytes();
            while let Some(frame) = framer.next(max_bytes) {
                self.inbox.put(Arrival { frame, sender }).await;
            }
        };
        if let Some(frame) = framer.finish(is_closed, self.max_bytes()) {
            self.inbox.put(Arrival { frame, sender }).await;
        }
    }
}
