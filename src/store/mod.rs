//! The store: queues of FlowFiles and the state of processors, which survive any crash.
//!
//! Every change is one frame of a write-ahead log, and memory changes only once that frame is
//! written. Writing is not syncing: any prefix of the log is consistent, so work goes on at once,
//! and only what the outside world sees waits for [`Store::when_durable`]. Recovery is the
//! snapshot plus the frames after it.
//!
//! Locks are taken in this order: `erasing`, `checkpointing` or `merging` (never both), a queue's `readers`,
//! `syncing`, `inner`, `reserve`, the folder's `history`. No sync and no bulk I/O happens under `inner`.

mod background;
mod browse;
mod checkpoint;
mod commit;
mod compact;
mod content;
pub(crate) mod disk;
mod erase;
mod error;
mod folder;
mod format;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
pub(crate) mod history;
pub(crate) mod inspect;
mod log;
mod memory;
mod pick;
mod private;
mod put;
mod queue;
mod ranges;
mod recovery;
mod replay;
mod resident;
mod run;
mod settings;
mod snapshot;
mod space;
mod state;
mod swap;
mod sync;
mod taken;
#[cfg(test)]
pub(crate) mod tests;
mod transfer;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::{Condvar, Mutex, MutexGuard};

pub(crate) use background::{BackgroundThreads, ignore_full_disk};
pub(crate) use browse::Browser;
pub(crate) use commit::Transaction;
pub(crate) use content::ContentReader;
pub use content::{Bytes, ContentStream, ContentWriter};
pub(crate) use erase::Redaction;
pub(crate) use error::Result;
pub use error::{Damage, Error};
pub(crate) use folder::Written;
pub(crate) use format::{Change, Event, IdRange, Ids, Note, OrderRecord};
pub(crate) use memory::{Memory, QueueStatus};
pub(crate) use put::{Origin, Put};
pub(crate) use queue::{Depth, QueueRef};
pub(crate) use ranges::Ranges;
pub use settings::StoreSettings;
pub(crate) use state::{Scan, StateEdit, prefix_end};
pub(crate) use taken::Taken;
pub(crate) use transfer::Transfer;

use self::disk::{Handle, Volume};
use self::folder::Folder;
use crate::model::{FlowFileId, StoreId};

/// How often a thread tries for the lock before it waits: some ten microseconds.
const LOCK_SPINS: usize = 400;

/// An open store. Only one process has a folder open at a time.
pub(crate) struct Store {
    folder: Arc<Folder>,
    settings: StoreSettings,
    inner: Mutex<Inner>,
    next_id: AtomicU64,
    shared_content: Mutex<Option<content::OpenFile>>,
    reserve: Mutex<space::Reserve>,
    /// Held through a round of syncs. It holds the last frame that the mark file covers.
    syncing: Mutex<u64>,
    checkpointing: Mutex<()>,
    erasing: Mutex<()>,
    merging: Mutex<()>,
    sections: state::SectionCache,
    sync_wanted: Condvar,
    checkpoint_wanted: Condvar,
    merge_wanted: Condvar,
    _lock: Handle,
}

#[derive(Default)]
struct Inner {
    memory: Memory,
    log: log::Log,
    unsynced: sync::Unsynced,
    tail: checkpoint::Tail,
    last_ticket: u64,
    /// How many bytes of changes have gone to state files since the store was opened.
    state_written: u64,
    /// Once set, nothing more is written: the next start finds out what the disk holds.
    failure: Option<Error>,
    closing: bool,
}

impl Store {
    /// Opens the store in `root`, creating it if there is none and recovering it if needed.
    pub fn open(volume: Volume, root: &Path, settings: StoreSettings) -> Result<Self> {
        let (root, lock) = recovery::lock(&volume, root)?;
        recovery::create_if_missing(&volume, &root)?;
        let recovered = recovery::read(volume, root).map_err(Error::unrecoverable)?;
        recovered.repair()?;
        Self::from_recovered(recovered, lock, settings)
    }

    fn from_recovered(
        from: recovery::Recovered,
        lock: Handle,
        settings: StoreSettings,
    ) -> Result<Self> {
        *from.folder.history.lock() = history::Retention::new(&settings, from.snapshot);
        let reserve = space::Reserve::open(&from.folder, settings.disk_reserve)?;
        let log = log::Log::after(from.last);
        Ok(Self {
            inner: Inner { memory: from.memory, log, tail: from.tail, ..Inner::default() }.into(),
            folder: from.folder,
            sections: state::SectionCache::new(settings.state_cache_bytes()),
            settings,
            next_id: from.totals.next_id.into(),
            shared_content: Mutex::default(),
            reserve: reserve.into(),
            syncing: from.mark.into(),
            checkpointing: Mutex::default(),
            erasing: Mutex::default(),
            merging: Mutex::default(),
            sync_wanted: Condvar::new(),
            checkpoint_wanted: Condvar::new(),
            merge_wanted: Condvar::new(),
            _lock: lock,
        })
    }

    /// Leaves the store with an empty log, no garbage, and a reserve only if work is queued.
    pub fn close(&self) -> Result<()> {
        ignore_full_disk(self.settle_states())?;
        let checkpointed = self.compact_small().and_then(|()| self.checkpoint());
        match checkpointed {
            // The log holds everything that the snapshot would have.
            Err(Error::NoRoom(_)) => self.mark(),
            Ok(()) if self.queues().iter().all(|queue| queue.depth.count == 0) => {
                self.reserve.lock().shrink_to(0).map(drop)
            }
            other => other,
        }
    }

    pub fn id(&self) -> StoreId {
        self.folder.store
    }

    /// The file system that the store is on, which sinks use too. Their files are not private.
    #[expect(clippy::misnamed_getters, reason = "the private volume is for the store alone")]
    pub fn volume(&self) -> &Volume {
        &self.folder.outside
    }

    pub fn new_id(&self) -> FlowFileId {
        FlowFileId(self.next_id.fetch_add(1, Ordering::Relaxed))
    }

    /// The queue called `name`, with whatever order it has now.
    pub fn named(&self, name: &str) -> QueueRef {
        self.inner.lock().memory.named(name)
    }

    /// Every queue, those of no running flow included.
    pub fn queues(&self) -> Vec<QueueStatus> {
        self.inner.lock().memory.statuses()
    }

    /// Calls `look` with the queues and states. Commits wait meanwhile.
    pub fn look<T>(&self, look: impl FnOnce(&Memory) -> T) -> T {
        look(&self.inner.lock().memory)
    }

    /// The holder is usually in one small write, which ends sooner than a sleep would.
    fn spin_lock(&self) -> MutexGuard<'_, Inner> {
        for _ in 0..LOCK_SPINS {
            if let Some(inner) = self.inner.try_lock() {
                return inner;
            }
            std::hint::spin_loop();
        }
        self.inner.lock()
    }

    fn lock(&self) -> Result<MutexGuard<'_, Inner>> {
        let inner = self.spin_lock();
        match &inner.failure {
            Some(failure) => Err(failure.clone()),
            None => Ok(inner),
        }
    }

    /// Stops the store for good on any error but a full disk.
    fn stop_on<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|error| match error {
            Error::NoRoom(_) => error,
            _ => self.stop(&mut self.inner.lock(), error),
        })
    }

    fn stop(&self, inner: &mut Inner, cause: Error) -> Error {
        self.sync_wanted.notify_all();
        self.checkpoint_wanted.notify_all();
        self.merge_wanted.notify_all();
        inner.failure.get_or_insert_with(|| Error::Stopped(cause.into())).clone()
    }
}
