//! Group sync: one round makes durable whatever has been written since the last.
//!
//! Content and swap files go first and the log last. The kernel may still write a frame out before
//! its content, so frames record how far the log was *known* to be synced, and recovery verifies
//! the content of everything after that.

use std::sync::Arc;

use super::disk::{Handle, Mode, SyncPoint};
use super::error::Result;
use super::folder::{MARK, Written};
use super::format::Kind;
use super::{Inner, Store};

/// Past this many bytes or files, a commit syncs before it returns.
const MOST_UNSYNCED_BYTES: u64 = 256 << 20;
const MOST_UNSYNCED_FILES: usize = 128;

/// Told whether its frame became durable.
pub(super) type Waiter = Box<dyn FnOnce(Result<()>) + Send>;

#[derive(Default)]
pub(super) struct Unsynced {
    /// Each file is synced through the handle that wrote it. Another handle might miss a failure.
    data: Vec<Arc<Handle>>,
    segments: Vec<Arc<Handle>>,
    /// The kinds of data whose folder has a new name in it.
    new_names: Vec<Kind>,
    pub new_segment: bool,
    bytes: u64,
    pub waiters: Vec<Waiter>,
}

impl Unsynced {
    /// Notes a frame, and says whether it is the first since the last round.
    pub fn add(&mut self, segment: Arc<Handle>, len: u64, written: &Written) -> bool {
        let first = self.segments.is_empty();
        add_once(&mut self.segments, &segment);
        self.bytes += len + written.bytes;
        written.files.iter().for_each(|file| add_once(&mut self.data, &file.handle));
        for pin in written.files.iter().map(|file| &file.pin).chain(&written.synced) {
            if pin.commit() && !self.new_names.contains(&pin.kind) {
                self.new_names.push(pin.kind);
            }
        }
        first
    }

    /// Whether there is nothing to sync, and no one waits for a sync.
    pub fn is_idle(&self) -> bool {
        self.segments.is_empty() && self.waiters.is_empty()
    }

    pub fn is_excessive(&self) -> bool {
        self.bytes > MOST_UNSYNCED_BYTES || self.data.len() > MOST_UNSYNCED_FILES
    }
}

fn add_once(handles: &mut Vec<Arc<Handle>>, handle: &Arc<Handle>) {
    if !handles.iter().rev().any(|known| Arc::ptr_eq(known, handle)) {
        handles.push(handle.clone());
    }
}

impl Store {
    /// Calls `then` once all that is committed now is durable, or the store has stopped.
    pub(crate) fn when_durable(&self, then: impl FnOnce(Result<()>) + Send + 'static) {
        let outcome = match self.lock() {
            Ok(mut inner) if inner.log.synced < inner.log.last => {
                inner.unsynced.waiters.push(Box::new(then));
                self.sync_wanted.notify_one();
                return;
            }
            other => other.map(drop),
        };
        then(outcome);
    }

    /// Makes all that is committed now durable.
    pub(crate) fn sync(&self) -> Result<()> {
        let round = self.syncing.lock();
        let mut inner = self.inner.lock();
        let mut unsynced = std::mem::take(&mut inner.unsynced);
        let last = inner.log.last;
        let failure = inner.failure.clone();
        drop(inner);
        let waiters = std::mem::take(&mut unsynced.waiters);
        let result = failure.map_or_else(|| self.stop_on(self.sync_files(unsynced)), Err);
        if result.is_ok() {
            self.inner.lock().log.synced = last;
        }
        drop(round);
        waiters.into_iter().for_each(|waiter| waiter(result.clone()));
        result
    }

    fn sync_files(&self, unsynced: Unsynced) -> Result<()> {
        let folder = &self.folder;
        unsynced.data.iter().try_for_each(|file| file.sync(SyncPoint::Data))?;
        for kind in unsynced.new_names {
            folder.volume.sync_folder(&folder.of(kind), SyncPoint::DataFolder)?;
        }
        unsynced.segments.iter().try_for_each(|segment| segment.sync(SyncPoint::Log))?;
        if unsynced.new_segment {
            folder.volume.sync_folder(&folder.of(Kind::Log), SyncPoint::LogFolder)?;
        }
        Ok(())
    }

    /// Syncs, and records that in the mark file. No later frame says that the last frames are
    /// durable, so without the mark, damage to them would look like a torn tail. The mark has its
    /// own file so that it survives a segment that is cut or deleted.
    pub(crate) fn mark(&self) -> Result<()> {
        self.sync()?;
        let mut marked = self.syncing.lock();
        let synced = self.lock()?.log.synced;
        if *marked < synced {
            let folder = &self.folder;
            let written =
                folder.volume.open(&folder.root.join(MARK), Mode::Create).and_then(|file| {
                    file.write_at(&folder.header(Kind::Mark, synced), 0)?;
                    file.sync(SyncPoint::Mark)
                });
            self.stop_on(written)?;
            *marked = synced;
        }
        Ok(())
    }

    /// Keeps a transaction that writes many files from holding them all open, and from
    /// remembering each piece of content in them.
    pub(crate) fn limit_open_files(&self, written: &mut Written) -> Result<()> {
        if written.files.len() < self.settings.open_files {
            return Ok(());
        }
        self.stop_on(written.files.iter().try_for_each(|it| it.handle.sync(SyncPoint::EarlyData)))?;
        if !written.extents.is_empty() {
            let content = self.folder.of(Kind::Content);
            self.stop_on(self.folder.volume.sync_folder(&content, SyncPoint::EarlyFolder))?;
            written.extents.clear();
        }
        written.synced.extend(written.files.drain(..).map(|file| file.pin));
        Ok(())
    }
}

impl Inner {
    /// Whether the threads that serve the store should end.
    pub(super) fn is_ending(&self) -> bool {
        self.closing || self.failure.is_some()
    }
}
