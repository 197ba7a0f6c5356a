//! A store to run recorded steps in. It has the id of the real one, reads that one's content and
//! swap files, and writes only to a folder of its own.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::{Archive, Queued, Run};
use crate::store::error::Result;
use crate::store::folder::Folder;
use crate::store::queue::QueueEntry;
use crate::store::snapshot::Snapshot;
use crate::store::{Memory, Store, StoreSettings, recovery};

/// Its own files are numbered from here, which no real store reaches.
const FIRST_FILE: u64 = 1 << 48;

impl Archive {
    /// Creates such a store in the empty folder `root`. Nothing is to be committed to it.
    pub fn scratch(&self, root: &Path) -> Result<Store> {
        let volume = &self.folder.volume;
        let (root, lock) = recovery::lock(volume, root)?;
        let mut folder = Folder::new(volume.clone(), root.clone(), self.store());
        folder.locator.clone_from(&self.folder.locator);
        Snapshot::of(&Memory::default(), 0, 1, FIRST_FILE)?.publish(&folder)?;
        let mut recovered = recovery::read(volume.clone(), root)?;
        recovered.folder = Arc::new(folder);
        recovered.repair()?;
        let settings = StoreSettings { disk_reserve: 0, history_size: 0, ..Default::default() };
        Store::from_recovered(recovered, lock, settings)
    }
}

impl Store {
    /// Reads a run that a session has staged.
    pub(crate) fn read_run(&self, run: &Run) -> impl Iterator<Item = Result<Queued>> + use<'_> {
        super::archive::read_run(&self.folder, run)
    }

    /// Replaces what a queue of a scratch store holds, and makes `next_id` the next new id.
    pub(crate) fn set_queue(&self, name: &str, resident: &[Queued], runs: &[Run], next_id: u64) {
        self.next_id.store(next_id, Ordering::Relaxed);
        let mut inner = self.inner.lock();
        let target = inner.memory.named(name);
        let entry = |it: &Queued| QueueEntry::new(it.flowfile.clone(), &target.0.order, it.arrival);
        inner.memory.change(&target, |queue| {
            queue.clear_resident();
            Vec::from_iter(queue.runs().cloned()).iter().for_each(|run| queue.remove_run(run));
            queue.admit(resident.iter().map(entry).collect());
            runs.iter().for_each(|run| queue.add_run(run.clone()));
        });
    }
}
