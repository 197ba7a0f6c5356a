//! Appending to the write-ahead log.
//!
//! Room for a frame is allocated before the frame is written. So a full disk is found before
//! anything has changed, and the commit can be retried. A write that fails is an I/O error, and
//! stops the store.

use std::sync::Arc;

use super::disk::{Handle, Mode};
use super::error::{Error, Result};
use super::folder::{SegmentName, Written};
use super::format::{Header, Kind, Unsealed};
use super::{Inner, Store};

/// Recovery reads a segment whole, so none grows much past this.
const SEGMENT_BYTES: u64 = 32 << 20;
/// A segment grows by its own size, within these bounds.
const LEAST_GROWTH: u64 = 4 << 10;
const MOST_GROWTH: u64 = 4 << 20;

#[derive(Default)]
pub(super) struct Log {
    /// Started by the first frame that needs it, so that opening a store takes no room.
    segment: Option<Segment>,
    /// The number of the last frame written.
    pub last: u64,
    /// The last frame that is durable, with all its content.
    pub synced: u64,
}

struct Segment {
    handle: Arc<Handle>,
    salt: u64,
    end: u64,
    allocated: u64,
}

impl Log {
    pub fn after(last: u64) -> Self {
        Self { segment: None, last, synced: last }
    }

    /// Makes the next frame start a new segment.
    pub fn rotate(&mut self) {
        self.segment = None;
    }
}

impl Store {
    /// Writes `frame`, which names `written` and takes `steps` to replay, and returns its number.
    /// The caller applies it to memory before it unlocks `inner`.
    pub(super) fn append(
        &self,
        inner: &mut Inner,
        frame: Unsealed,
        written: &Written,
        steps: usize,
    ) -> Result<u64> {
        self.append_group(inner, &mut [frame], written, steps)
    }

    /// The same for frames that recovery accepts together or not at all. Returns the last number.
    pub(super) fn append_group(
        &self,
        inner: &mut Inner,
        frames: &mut [Unsealed],
        written: &Written,
        steps: usize,
    ) -> Result<u64> {
        let first = inner.log.last + 1;
        let last = inner.log.last + frames.len() as u64;
        let synced = inner.log.synced;
        let len = frames.iter().map(Unsealed::len).sum();
        let segment = match self.segment_with_room(inner, len) {
            Ok(segment) => segment,
            Err(error @ Error::NoRoom(_)) => {
                self.request_checkpoint(inner);
                return Err(error);
            }
            Err(error) => return Err(self.stop(inner, error)),
        };
        let result = frames.iter_mut().zip(first..).try_for_each(|(frame, number)| {
            frame.is_continued = number < last;
            let offset = segment.end;
            segment.end += frame.len();
            segment.handle.write_at(frame.seal(number, synced, segment.salt), offset)
        });
        let handle = segment.handle.clone();
        result.map_err(|error| self.stop(inner, error))?;
        inner.log.last = last;
        if inner.unsynced.add(handle, len, written) {
            self.sync_wanted.notify_one();
        }
        if inner.tail.add(len, steps as u64, &self.settings) {
            self.checkpoint_wanted.notify_one();
        }
        Ok(last)
    }

    fn segment_with_room<'a>(&self, inner: &'a mut Inner, len: u64) -> Result<&'a mut Segment> {
        inner.log.segment.take_if(|segment| segment.end >= SEGMENT_BYTES);
        let segment = match &mut inner.log.segment {
            Some(segment) => segment,
            none => {
                let started = self.start_segment(inner.log.last + 1, len)?;
                inner.unsynced.new_segment = true;
                none.insert(started)
            }
        };
        self.grow(segment, len)?;
        Ok(segment)
    }

    fn start_segment(&self, first: u64, len: u64) -> Result<Segment> {
        let name = SegmentName { first, salt: uuid::Uuid::new_v4().as_u64_pair().1 };
        let volume = &self.folder.volume;
        let path = self.folder.segment_path(name);
        let handle = self.drawing_on_reserve(LEAST_GROWTH, || volume.open(&path, Mode::Replace))?;
        let end = Header::BYTES as u64;
        let mut segment = Segment { handle: handle.into(), salt: name.salt, end, allocated: 0 };
        self.grow(&mut segment, len)
            .and_then(|()| segment.handle.write_at(&self.folder.header(Kind::Log, first), 0))
            // Recovery deletes an empty segment if this cannot.
            .inspect_err(|_| drop(volume.remove(&path)))?;
        Ok(segment)
    }

    fn grow(&self, segment: &mut Segment, len: u64) -> Result<()> {
        let from = segment.allocated;
        let needed = (segment.end + len).next_multiple_of(LEAST_GROWTH);
        if needed <= from {
            return Ok(());
        }
        let ample = needed.max(from + from.min(MOST_GROWTH));
        segment.allocated = match segment.handle.allocate(from, ample) {
            Err(Error::NoRoom(_)) => self
                .drawing_on_reserve(needed - from, || segment.handle.allocate(from, needed))
                .map(|()| needed),
            result => result.map(|()| ample),
        }?;
        Ok(())
    }
}
