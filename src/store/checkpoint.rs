//! Checkpoints: a snapshot replaces the log before it, and files that nothing needs are deleted.
//!
//! Commits stop only while the FlowFiles in memory are encoded, which `queue_memory` bounds. Large
//! changes to a state go to a state file first, while commits go on.

use super::error::{Error, Result};
use super::folder::Pins;
use super::format::TouchedIds;
use super::memory::Memory;
use super::settings::StoreSettings;
use super::snapshot::Snapshot;
use super::{Inner, Store, ignore_full_disk};

/// A small frame can be slow to replay: a few bytes drop a thousand swapped FlowFiles, which
/// recovery must read. So each step of a FlowFile counts as at least this many bytes of log.
const BYTES_PER_STEP: u64 = 32;
/// A checkpoint is also due once the consumed content reaches this many times `checkpoint_size`.
const CONTENT_FACTOR: u64 = 16;

/// What has happened since the last snapshot.
#[derive(Clone, Copy, Default)]
pub(super) struct Tail {
    bytes: u64,
    steps: u64,
    /// Bytes of stored content whose FlowFiles were consumed, and which may be garbage now.
    pub content: u64,
    requested: bool,
    pub touched: TouchedIds,
    /// Whether a state has files that neither the snapshot nor the log names.
    pub has_new_layers: bool,
}

impl Tail {
    pub fn replayed(bytes: u64, steps: u64) -> Self {
        let touched = if bytes > 0 { TouchedIds::ALL } else { TouchedIds::default() };
        Self { bytes, steps, touched, ..Self::default() }
    }

    /// Counts a frame, and says whether to wake the checkpoint thread.
    pub fn add(&mut self, bytes: u64, steps: u64, settings: &StoreSettings) -> bool {
        let was_dirty = self.is_dirty();
        let was_due = self.requested;
        self.bytes += bytes;
        self.steps += steps;
        let size = settings.checkpoint_size;
        self.requested |= self.cost() >= size || self.content / CONTENT_FACTOR >= size;
        !was_dirty || self.requested != was_due
    }

    fn cost(&self) -> u64 {
        self.bytes.max(self.steps * BYTES_PER_STEP)
    }

    pub fn is_dirty(&self) -> bool {
        self.bytes > 0 || self.has_new_layers
    }

    /// Whether commits have outrun checkpoints, so that a restart would be slow.
    pub fn is_excessive(&self, settings: &StoreSettings) -> bool {
        self.cost() / 2 >= settings.checkpoint_size
    }

    pub fn take_request(&mut self) -> bool {
        std::mem::take(&mut self.requested)
    }
}

impl Store {
    pub(super) fn request_checkpoint(&self, inner: &mut Inner) {
        if inner.tail.is_dirty() {
            inner.tail.requested = true;
            self.checkpoint_wanted.notify_one();
        }
    }

    /// Writes a snapshot, if anything has changed since the last.
    pub(crate) fn checkpoint(&self) -> Result<()> {
        self.checkpoint_if(Tail::is_dirty)
    }

    /// Waits for any checkpoint that is under way, and then writes one if it is still `wanted`.
    pub(super) fn checkpoint_if(&self, wanted: impl Fn(&Tail) -> bool) -> Result<()> {
        let _alone = self.checkpointing.lock();
        // A file that is open for more pieces is pinned, and could never be collected.
        self.shared_content.lock().take();
        if !wanted(&self.lock()?.tail) {
            return Ok(());
        }
        // Without room for state files, the snapshot holds the changes, and may use the reserve.
        ignore_full_disk(self.flush_states())?;
        self.write_checkpoint(|_| ()).map(drop)
    }

    /// Frees the memory of large states, unless a checkpoint that is under way does.
    pub(super) fn flush_states_if_over_budget(&self) -> Result<()> {
        let _alone = self.checkpointing.lock();
        let unwritten = self.lock()?.memory.states.unwritten();
        if unwritten > self.settings.unwritten_state_bytes() { self.flush_states() } else { Ok(()) }
    }

    /// The caller holds `checkpointing`. Returns the snapshot's last frame, the files that were
    /// pinned at that moment, and the result of `look` on the same memory.
    pub(super) fn write_checkpoint<T>(
        &self,
        look: impl FnOnce(&Memory) -> T,
    ) -> Result<(u64, Pins, T)> {
        let mut inner = self.lock()?;
        let seen = look(&inner.memory);
        let next_id = self.next_id.load(std::sync::atomic::Ordering::Relaxed);
        let live = inner.memory.live_files();
        let pins = self.folder.pins();
        let snapshot = Snapshot::of(&inner.memory, inner.log.last, next_id, pins.next);
        let mut snapshot = snapshot.map_err(|error| self.stop(&mut inner, error))?;
        let last = inner.log.last;
        let tail = std::mem::take(&mut inner.tail);
        inner.log.rotate();
        drop(inner);

        // The snapshot points to content and swap files, and nothing verifies them on recovery.
        self.sync()?;
        let _frozen = pins.freeze();
        let needed = |file| live.contains(&file) || pins.covers(file);
        self.folder.retain(last, tail.touched, needed);
        if let Err(error) = self.stop_on(self.publish(&mut snapshot)) {
            let since = &mut self.inner.lock().tail;
            *since = Tail::replayed(since.bytes + tail.bytes, since.steps + tail.steps);
            since.has_new_layers = true;
            return Err(error);
        }
        self.folder.history.lock().snapshot = last;
        let tidied = self.folder.retire_log(last).and_then(|()| {
            self.folder.collect(needed)?;
            self.reserve.lock().make_room(&self.folder, 0).map(drop)
        });
        self.stop_on(tidied).map(|()| (last, pins, seen))
    }

    fn publish(&self, snapshot: &mut Snapshot) -> Result<()> {
        match self.folder.with_room(|| snapshot.publish(&self.folder)) {
            Err(Error::NoRoom(_)) if self.reserve.lock().shrink_to(0)? => {
                let result = snapshot.publish(&self.folder);
                self.reserve.lock().refill(&self.folder)?;
                result
            }
            result => result,
        }
    }
}
