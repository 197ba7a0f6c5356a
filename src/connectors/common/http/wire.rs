//! The bytes of one connection, as the HTTP library is to see them.
//!
//! A server may answer on the head of a request and hang up. Writing the rest then fails, and the
//! library would give up with the answer unread. So a failed write is reported as a success, and
//! reading goes on until it finds the answer or the end of the connection.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::Instant;

pub(super) trait ByteStream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> ByteStream for T {}

pub(super) struct Traffic {
    /// When bytes last went either way.
    pub latest: Instant,
    /// Whether any bytes of a request were dropped instead of sent.
    pub is_cut: bool,
}

pub(super) struct Wire {
    stream: Box<dyn ByteStream>,
    pub traffic: Arc<Mutex<Traffic>>,
}

impl Wire {
    pub fn new(stream: Box<dyn ByteStream>) -> Self {
        let traffic = Traffic { latest: Instant::now(), is_cut: false };
        Self { stream, traffic: Arc::new(traffic.into()) }
    }

    /// Runs `write`. Once a write has failed, this returns `if_cut` instead.
    fn send<T>(
        &mut self,
        if_cut: T,
        write: impl FnOnce(Pin<&mut dyn ByteStream>) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        if !self.traffic.lock().is_cut
            && let Ok(done) = ready!(write(Pin::new(&mut *self.stream)))
        {
            return Poll::Ready(Ok(done));
        }
        self.traffic.lock().is_cut = true;
        Poll::Ready(Ok(if_cut))
    }
}

impl AsyncRead for Wire {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let read = ready!(Pin::new(&mut self.stream).poll_read(cx, buffer));
        self.traffic.lock().latest = Instant::now();
        // Many servers end TLS without `close_notify`.
        let is_end = read.as_ref().is_err_and(|it| it.kind() == io::ErrorKind::UnexpectedEof);
        Poll::Ready(if is_end { Ok(()) } else { read })
    }
}

impl AsyncWrite for Wire {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        let len = slices.iter().map(|slice| slice.len()).sum();
        let written = ready!(self.send(len, |stream| stream.poll_write_vectored(cx, slices)));
        self.traffic.lock().latest = Instant::now();
        Poll::Ready(written)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        self.send((), |stream| stream.poll_flush(cx))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx).map(|_| Ok(()))
    }
}
