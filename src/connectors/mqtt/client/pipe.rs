//! The bytes of one connection, carried by a task on the shared runtime.
//!
//! The task limits its read-ahead, which puts back pressure on the broker. It also sends pings,
//! whatever the processor is doing, to keep the connection alive.

use std::io::{self, ErrorKind};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, mpsc as blocking};
use std::task::Waker;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_rustls::TlsConnector;

use super::packet::{DISCONNECT, PING};
use crate::connectors::mqtt::Endpoint;

/// About the most bytes of one read or write.
const CHUNK_BYTES: usize = 64 << 10;
/// How many reads may wait for the processor.
const READ_AHEAD: usize = 64;
/// How long the broker has to take the last acknowledgements and hang up.
const CLOSE_TIME: Duration = Duration::from_secs(1);

trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

pub struct Pipe {
    runtime: Handle,
    outgoing: mpsc::UnboundedSender<Bytes>,
    incoming: mpsc::Receiver<io::Result<Bytes>>,
    counters: Arc<Counters>,
    task: JoinHandle<()>,
    /// Disconnects when the task ends.
    ended: blocking::Receiver<()>,
}

#[derive(Default)]
struct Counters {
    keep_alive_seconds: AtomicU64,
    pings: AtomicU64,
    /// Without pings. While this grows, an answer may be stuck behind a large message.
    written_bytes: AtomicU64,
}

impl Pipe {
    /// `waker` is used whenever something has arrived.
    pub fn open(
        to: &Endpoint,
        tls: Option<ClientConfig>,
        time_limit: Duration,
        keep_alive_seconds: u16,
        waker: &Waker,
    ) -> io::Result<Self> {
        let runtime = crate::net::runtime()?;
        let stream = runtime.block_on(async { timeout(time_limit, connect(to, tls)).await })??;
        let counters = Arc::new(Counters::default());
        counters.keep_alive_seconds.store(keep_alive_seconds.into(), Relaxed);
        let (outgoing, to_write) = mpsc::unbounded_channel();
        let (arrivals, incoming) = mpsc::channel(READ_AHEAD);
        let (running, ended) = blocking::channel();
        let shared = counters.clone();
        let waker = waker.clone();
        let task = runtime.spawn(async move {
            let (reader, writer) = tokio::io::split(stream);
            let writing = async {
                // The reader gets the same error, after any explanation that the broker sent.
                drop(write(writer, to_write, &shared).await);
                std::future::pending().await
            };
            let error = tokio::select! {
                error = read(reader, &arrivals, &shared, &waker) => error,
                error = writing => error,
            };
            drop((arrivals.send(Err(error)).await, running));
            waker.wake();
        });
        Ok(Self { runtime, outgoing, incoming, counters, task, ended })
    }

    pub fn set_keep_alive(&self, seconds: u16) {
        self.counters.keep_alive_seconds.store(seconds.into(), Relaxed);
    }

    /// If the connection is lost, [`Self::receive`] will say so.
    pub fn send(&self, bytes: Bytes) {
        drop(self.outgoing.send(bytes));
    }

    /// Sends a ping, and says how many there have been.
    pub fn ping(&self) -> u64 {
        self.send(Bytes::from_static(PING));
        self.counters.pings.fetch_add(1, Relaxed) + 1
    }

    /// What has arrived, or does within `wait`. Time in which a long write goes on is not counted.
    pub fn receive(&mut self, wait: Duration) -> io::Result<Option<Bytes>> {
        if wait.is_zero() && self.incoming.is_empty() && !self.incoming.is_closed() {
            return Ok(None);
        }
        loop {
            let written = self.counters.written_bytes.load(Relaxed);
            match self.runtime.block_on(async { timeout(wait, self.incoming.recv()).await }) {
                Ok(arrival) => return arrival.unwrap_or_else(|| Err(closed())).map(Some),
                Err(_) if self.counters.has_written_much_since(written) => {}
                Err(_) => return Ok(None),
            }
        }
    }

    /// Whether so much is unread that the end of the connection could be waiting behind it.
    pub fn is_stalled(&self) -> bool {
        self.incoming.capacity() == 0
    }
}

/// Closing a socket that has unread bytes resets it, and the broker could miss what was sent last.
impl Drop for Pipe {
    fn drop(&mut self) {
        self.incoming.close();
        self.send(Bytes::from_static(DISCONNECT));
        let _ = self.ended.recv_timeout(CLOSE_TIME);
        self.task.abort();
    }
}

impl Counters {
    fn keep_alive(&self) -> Duration {
        Duration::from_secs(self.keep_alive_seconds.load(Relaxed))
    }

    fn has_written_much_since(&self, written: u64) -> bool {
        self.written_bytes.load(Relaxed) >= written + CHUNK_BYTES as u64
    }
}

async fn connect(to: &Endpoint, tls: Option<ClientConfig>) -> io::Result<Box<dyn Socket>> {
    let host = to.host.trim_matches(['[', ']']);
    let stream = TcpStream::connect((host, to.port)).await?;
    stream.set_nodelay(true)?;
    let Some(tls) = tls else { return Ok(Box::new(stream)) };
    let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
    Ok(Box::new(TlsConnector::from(Arc::new(tls)).connect(name, stream).await?))
}

/// Ends with the connection.
async fn read(
    mut reader: impl AsyncRead + Unpin,
    arrivals: &mpsc::Sender<io::Result<Bytes>>,
    counters: &Counters,
    waker: &Waker,
) -> io::Error {
    let mut buffer = BytesMut::new();
    loop {
        if buffer.capacity() < CHUNK_BYTES / 4 {
            buffer.reserve(CHUNK_BYTES);
        }
        let written = counters.written_bytes.load(Relaxed);
        match timeout(counters.keep_alive() * 3 / 2, reader.read_buf(&mut buffer)).await {
            Ok(Ok(0)) => return closed(),
            Ok(Ok(_)) => {
                if arrivals.send(Ok(buffer.split().freeze())).await.is_ok() {
                    waker.wake_by_ref();
                }
            }
            Ok(Err(error)) if error.kind() == ErrorKind::UnexpectedEof => return closed(),
            Ok(Err(error)) => return error,
            Err(_) if counters.has_written_much_since(written) => {}
            Err(_) => return io::Error::other("the broker does not answer pings"),
        }
    }
}

async fn write(
    mut writer: impl AsyncWrite + Unpin,
    mut to_write: mpsc::UnboundedReceiver<Bytes>,
    counters: &Counters,
) -> io::Result<()> {
    let mut last_ping = Instant::now();
    loop {
        match timeout_at(last_ping + counters.keep_alive() / 2, to_write.recv()).await {
            Ok(Some(bytes)) => {
                for chunk in bytes.chunks(CHUNK_BYTES) {
                    writer.write_all(chunk).await?;
                    counters.written_bytes.fetch_add(chunk.len() as u64, Relaxed);
                }
            }
            Ok(None) => return Ok(()),
            Err(_) => {
                last_ping = Instant::now();
                counters.pings.fetch_add(1, Relaxed);
                writer.write_all(PING).await?;
            }
        }
        writer.flush().await?;
    }
}

fn closed() -> io::Error {
    io::Error::other("the broker closed the connection")
}
