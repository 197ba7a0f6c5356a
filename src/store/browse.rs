//! Looking through a store without changing it, whether it is open here or only its files are.

use std::path::Path;
use std::sync::Arc;

use super::Store;
use super::content::ContentReader;
use super::disk::Volume;
use super::error::{Error, Result};
use super::folder::{Folder, SNAPSHOT};
use super::format::Kind;
use super::memory::Memory;
use super::queue::QueueEntry;
use super::recovery::{Recovered, header_at, read};
use super::run::{Merge, Run};
use super::state::Scan;
use crate::model::{FlowFile, Order};

/// How often a reader tries before it gives up on an engine that keeps changing the files.
const ATTEMPTS: usize = 50;

pub(crate) enum Browser<'s> {
    Open(&'s Store),
    /// A store that was read from its files, with the last frame that was accepted.
    Files(Arc<Folder>, Box<Memory>, u64),
}

impl Browser<'_> {
    /// Reads the store in `root`, and takes no lock.
    pub fn of_files(root: &Path) -> Result<Self> {
        let read = read_live(&Volume::real(), root)?;
        Ok(Self::Files(read.folder, read.memory.into(), read.last))
    }

    pub fn look<T>(&self, look: impl FnOnce(&Memory) -> T) -> T {
        match self {
            Self::Open(store) => store.look(look),
            Self::Files(_, memory, _) => look(memory),
        }
    }

    /// See [`Store::is_erasure_due`].
    pub fn is_erasure_due(&self) -> Result<bool> {
        self.folder().is_erasure_due()
    }

    pub fn reader(&self) -> ContentReader<'_> {
        ContentReader::new(self.folder())
    }

    /// The FlowFiles of the queue `name`, in `order`, which must be the queue's latest order. Swap
    /// files are read on demand. The content stays on disk until the iterator is dropped.
    pub fn flowfiles(
        &self,
        name: &str,
        order: &Order,
    ) -> Result<impl Iterator<Item = Result<FlowFile>> + use<'_>> {
        let (mut resident, runs, held) = self.look(|memory| {
            let queue = memory.find(name);
            let in_memory = queue.into_iter().flat_map(|queue| queue.in_memory());
            let resident: Vec<_> =
                in_memory.map(|(at, it)| QueueEntry::new(it.clone(), order, at.arrival)).collect();
            let runs: Vec<Run> =
                queue.into_iter().flat_map(|queue| queue.runs().cloned()).collect();
            let files = resident.iter().filter_map(|entry| entry.flowfile.content.file());
            let held = self.folder().hold(files.chain(runs.iter().flat_map(Run::files)).collect());
            (resident, runs, held)
        });
        if let Self::Open(store) = self {
            // Sync first: after a crash, an id that is not durable could go to another FlowFile.
            store.sync()?;
        }
        resident.sort_unstable_by(|a, b| a.position.cmp(&b.position));
        let mut resident = resident.into_iter().peekable();
        let mut swapped = Merge::of(&runs);
        Ok(std::iter::from_fn(move || {
            let _ = &held;
            if let Some(entry) = resident.next_if(|entry| swapped.follows(entry)) {
                return Some(Ok(entry.flowfile));
            }
            Some(swapped.next(self.folder()).transpose()?.map(|entry| entry.flowfile))
        }))
    }

    /// The keys and values of `actor`'s state as they are now. They are read on demand.
    pub fn state(&self, actor: &str) -> Scan<'_> {
        let state = self.look(|memory| memory.states.get(actor).cloned());
        state.unwrap_or_default().scan(self.folder(), b"")
    }

    pub(super) fn folder(&self) -> &Folder {
        match self {
            Self::Open(store) => &store.folder,
            Self::Files(folder, ..) => folder,
        }
    }
}

/// Reads a store's files without its lock, while an engine may be deleting them as it checkpoints.
/// Gives all that was committed before the call, and changes nothing.
pub(super) fn read_live(volume: &Volume, root: &Path) -> Result<Recovered> {
    let snapshot = || Some(header_at(volume, &root.join(SNAPSHOT), Kind::Snapshot).ok()?.number);
    let mut suspected = None;
    for _ in 0..ATTEMPTS {
        match read(volume.clone(), root.to_owned()) {
            // A file that a checkpoint deleted looks like one that a crash lost, so read again.
            Ok(read) if read.log.cut.is_some() && snapshot() != Some(read.snapshot) => {}
            // Real damage is the same each time.
            Err(Error::Damaged(damage)) if suspected.as_ref() != Some(&damage) => {
                suspected = Some(damage);
            }
            settled => return settled.map_err(Error::unrecoverable),
        }
    }
    Err(Error::Busy(root.to_owned()))
}
