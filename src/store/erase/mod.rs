//! Erasing what was purged from every file of the store.
//!
//! A checkpoint first retires the log and the swap files that name the purged FlowFiles. Then the
//! history is written again without their attributes and content, and content that nothing points
//! to any more is zeroed. No file is changed in place: each gets a `replacement`.
//!
//! The empty file `erased` says that nothing is left to erase. A purge removes that file before it
//! commits, so whoever opens the store after a crash finishes the work. Each step can be repeated.

mod content;
mod replacement;

use std::time::{Duration, Instant};

use parking_lot::MutexGuard;

pub(super) use self::content::KeptContent;
pub(super) use self::replacement::Replacement;
use super::disk::{Mode, SyncPoint};
use super::error::{Error, Result};
use super::folder::{ERASED, Folder};
use super::history::{Archive, QueueContents};
use super::run::Run;
use super::{Browser, Store, Transaction, ignore_full_disk};

/// How long an erasure waits for the users of its files, and how often it checks.
const TIMEOUT: Duration = Duration::from_secs(20);
const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// How to take secrets out of the records that an older release wrote.
#[derive(Clone, Copy)]
pub(crate) struct Redaction {
    /// From the value of a key of the state. `None` leaves it as it is.
    pub state: fn(&[u8], &[u8]) -> Option<Vec<u8>>,
    /// From the outside source or destination of a FlowFile.
    pub place: fn(&str) -> String,
}

/// An erasure that is due. It stays due after a restart, unless it is finished or cancelled.
pub(crate) struct Erasure<'s> {
    store: &'s Store,
    /// Everything purged up to this frame is already erased. `None` if that is not known.
    since: Option<u64>,
    _alone: MutexGuard<'s, ()>,
}

impl Folder {
    pub(super) fn is_erasure_due(&self) -> Result<bool> {
        Ok(self.volume.stat(&self.root.join(ERASED))?.is_none())
    }
}

impl Store {
    /// Call this before a purge commits.
    pub(crate) fn begin_erasure(&self) -> Result<Erasure<'_>> {
        let _alone = self.erasing.lock();
        let folder = &self.folder;
        let last = self.lock()?.log.last;
        let since = (!self.is_erasure_due()?).then_some(last);
        folder.volume.remove(&folder.root.join(ERASED))?;
        folder.volume.sync_folder(&folder.root, SyncPoint::ErasureDue)?;
        Ok(Erasure { store: self, since, _alone })
    }

    /// Whether an erasure was cut short, or the store is from a release that erased nothing.
    pub(crate) fn is_erasure_due(&self) -> Result<bool> {
        self.folder.is_erasure_due()
    }

    /// Takes the secrets out of the current state. The next erasure takes them out of the files.
    pub(crate) fn redact_state(&self, redaction: Redaction, time: i64) -> Result<()> {
        // Only format 1 has such secrets, and it has no state files.
        for actor in &self.actors_where(|state| state.files().next().is_none())? {
            let mut state = Vec::new();
            for entry in Browser::Open(self).state(actor) {
                let (key, old) = entry?;
                let new = (redaction.state)(&key, &old).filter(|new| *new != old);
                state.extend(new.map(|new| (key, Some(new))));
            }
            if !state.is_empty() {
                self.commit(Transaction { actor, time, state, ..Transaction::default() })?;
            }
        }
        Ok(())
    }

    /// Keeps the history's files as they are, for someone who copies a FlowFile out of them.
    pub(crate) fn delay_erasure(&self) -> impl Sized + use<'_> {
        self.erasing.lock()
    }

    fn erase(&self, since: Option<u64>, redaction: Redaction) -> Result<()> {
        // On a full disk, this frees the room for the rest.
        self.checkpoint()?;
        // A step may have held purged records in its state, and removed them since.
        let old_values = self.drop_old_state_values();
        ignore_full_disk(old_values.clone())?;
        let mut is_complete = self.drop_swapped_in_rows()?;
        self.shared_content.lock().take();
        let users = self.folder.pins();
        is_complete &=
            wait_for(|| users.readers_are_done() && users.writers_are_done(&self.folder));

        // Held to the end, so that no file retires or is deleted under the erasure.
        let _alone = self.checkpointing.lock();
        let (last, pins, (present, set_aside)) = self.write_checkpoint(|memory| {
            let set_aside = memory.set_aside.iter().flat_map(|(_, run)| run.files());
            (QueueContents::of(memory), Vec::from_iter(set_aside))
        })?;
        is_complete &= wait_for(|| pins.readers_are_done());
        let archive = Archive::up_to(&self.folder, present, last)?;
        let mut kept = KeptContent::default();
        set_aside.into_iter().for_each(|file| kept.add_file(file));
        self.folder.erase_history(&archive, since, redaction, &mut kept)?;
        self.folder.erase_content(&kept, |file| pins.covers(file))?;
        if is_complete { old_values } else { Err(Error::InUse(self.folder.root.clone())) }
    }

    /// A partly read swap file still has the rows of the FlowFiles that left it. Rewrites each such
    /// file without those rows. Returns false if a session prevented that.
    fn drop_swapped_in_rows(&self) -> Result<bool> {
        let queues = self.lock()?.memory.queue_refs();
        let mut is_complete = true;
        for queue in &queues {
            let _readers = queue.0.readers.lock();
            let inner = self.lock()?;
            let held = inner.memory.queue(queue);
            let runs: Vec<Run> = held.runs().filter(|run| run.cursor.read > 0).cloned().collect();
            if !inner.memory.is_current(queue) || held.draining.is_some() {
                is_complete &= runs.is_empty();
                continue;
            }
            drop(inner);
            for run in runs {
                self.stop_on(self.rewrite(queue, &[run], 0, |_| false))?;
            }
        }
        Ok(is_complete)
    }
}

/// Says whether the users of some files released them in time.
fn wait_for(are_done: impl Fn() -> bool) -> bool {
    let deadline = Instant::now() + TIMEOUT;
    while !are_done() {
        if Instant::now() >= deadline {
            return false;
        }
        std::thread::sleep(POLL_INTERVAL);
    }
    true
}

impl Erasure<'_> {
    /// Erases all that was purged.
    pub fn finish(self, redaction: Redaction) -> Result<()> {
        self.store.erase(self.since, redaction)?;
        self.mark_done()
    }

    /// For a purge that deleted nothing.
    pub fn cancel(self) -> Result<()> {
        // A store that has stopped may hold a purge whose commit seemed to fail.
        drop(self.store.lock()?);
        if self.since.is_some() { self.mark_done() } else { Ok(()) }
    }

    /// Creates the file `erased`. If a power cut or a full disk prevents that, the erasure repeats.
    fn mark_done(self) -> Result<()> {
        let folder = &self.store.folder;
        ignore_full_disk(folder.volume.open(&folder.root.join(ERASED), Mode::Create).map(drop))
    }
}
