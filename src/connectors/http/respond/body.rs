//! A FlowFile's content as the body of a response.
//!
//! A large body is read as the client takes it, so a slow client holds up no other, and takes little
//! memory. The FlowFile may be gone by then. Its file stays readable, because it is already open.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use hyper::body::{Frame, SizeHint};
use tokio::sync::mpsc;
use tokio::task::block_in_place;

use crate::model::{Content, ContentType};
use crate::processor::requests::Body;
use crate::processor::{Error, Item, Result, Storage};
use crate::{net, store};

/// A body of up to this size is read at once.
const SMALL_BYTES: u64 = 64 << 10;

/// The default is no body.
#[derive(Default)]
pub(super) struct Payload {
    /// The first block, until it is sent.
    first: Bytes,
    later: Option<mpsc::Receiver<store::Result<Bytes>>>,
    /// How many bytes the connection has yet to take.
    left: u64,
}

impl Payload {
    pub fn of(item: &mut Item) -> Result<Self> {
        let content = item.input().content();
        let left = content.len();
        if left <= SMALL_BYTES {
            return Ok(Self { first: Bytes::copy_from_slice(&item.read()?), later: None, left });
        }
        let (sender, mut blocks) = mpsc::channel(1);
        let runtime = net::runtime().map_err(Error::try_again)?;
        runtime.spawn(read_blocks(item.storage().clone(), content.clone(), sender));
        let first =
            blocks.blocking_recv().ok_or(Error::try_again("the body could not be read"))??;
        Ok(Self { first, later: Some(blocks), left })
    }

    pub fn is_empty(&self) -> bool {
        self.left == 0
    }

    /// The `Content-Type` for content in `format`. Without one, the first bytes decide.
    pub fn media_type(&self, format: Option<ContentType>) -> &'static str {
        match format {
            Some(ContentType::Json) => "application/json",
            Some(ContentType::Jsonl) => "application/x-ndjson",
            Some(ContentType::Csv) => "text/csv; charset=utf-8",
            Some(ContentType::Xml) => "application/xml",
            Some(ContentType::Xlsx) => {
                "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
            }
            Some(ContentType::Gzip) => "application/gzip",
            Some(ContentType::Zstd) => "application/zstd",
            Some(ContentType::Zip) => "application/zip",
            Some(ContentType::Text) | None if self.starts_as_text() => "text/plain; charset=utf-8",
            _ => "application/octet-stream",
        }
    }

    fn starts_as_text(&self) -> bool {
        // The block may end inside a character.
        let is_cut =
            |error: std::str::Utf8Error| self.later.is_some() && error.error_len().is_none();
        !self.first.contains(&0) && str::from_utf8(&self.first).err().is_none_or(is_cut)
    }

    pub fn into_body(self) -> Body {
        Body::new(self)
    }
}

/// Ends at an error, or when the client has gone.
async fn read_blocks(storage: Storage, content: Content, to: mpsc::Sender<store::Result<Bytes>>) {
    let mut reader = storage.reader();
    let mut at = 0;
    while at < content.len() {
        let block = block_in_place(|| reader.chunk(&content, at));
        let block = block.map(|block| Bytes::copy_from_slice(&block));
        at = block.as_ref().map_or(content.len(), |block| at + block.len() as u64);
        if to.send(block).await.is_err() {
            return;
        }
    }
}

impl hyper::body::Body for Payload {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let mut block = std::mem::take(&mut self.first);
        if block.is_empty() {
            let Some(later) = &mut self.later else { return Poll::Ready(None) };
            let Some(next) = ready!(later.poll_recv(context)) else { return Poll::Ready(None) };
            block = next.inspect_err(|error| tracing::warn!("an answer was cut short: {error}"))?;
        }
        self.left -= block.len() as u64;
        Poll::Ready(Some(Ok(Frame::data(block))))
    }

    fn is_end_stream(&self) -> bool {
        self.is_empty()
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.left)
    }
}
