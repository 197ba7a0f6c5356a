//! A FlowFile's content as the body of a request.

use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use hyper::body::{Body, Frame, SizeHint};
use tokio::task::block_in_place;

use crate::model::Content;
use crate::processor::{Item, Storage};
use crate::store;

/// How much is read from the store at a time.
const PIECE_BYTES: u64 = 256 << 10;

/// The default is no body.
#[derive(Default)]
pub(super) struct Upload {
    source: Option<(Storage, Content)>,
    /// Read ahead, so that a small body needs no disk on the network's threads.
    first: Option<Bytes>,
    /// How many bytes the connection has yet to take.
    left: u64,
}

impl Upload {
    pub fn of(item: &Item) -> store::Result<Self> {
        let content = item.input().content().clone();
        let left = content.len();
        let upload = Self { source: Some((item.storage().clone(), content)), first: None, left };
        Ok(Self { first: Some(upload.next_piece()?), ..upload })
    }

    fn next_piece(&self) -> store::Result<Bytes> {
        let Some((storage, content)) = &self.source else { return Ok(Bytes::new()) };
        let start = content.len() - self.left;
        let piece = content.slice(start..content.len().min(start + PIECE_BYTES));
        storage.reader().read(&piece).map(|bytes| Bytes::copy_from_slice(&bytes))
    }
}

impl Body for Upload {
    type Data = Bytes;
    type Error = store::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context,
    ) -> Poll<Option<store::Result<Frame<Bytes>>>> {
        if self.is_end_stream() {
            return Poll::Ready(None);
        }
        let piece = self.first.take().map_or_else(|| block_in_place(|| self.next_piece()), Ok)?;
        self.left -= piece.len() as u64;
        Poll::Ready(Some(Ok(Frame::data(piece))))
    }

    fn is_end_stream(&self) -> bool {
        self.left == 0
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.left)
    }
}
