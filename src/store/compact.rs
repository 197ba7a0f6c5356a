//! Compaction, so that a few small survivors do not pin a large content file for ever.
//!
//! The live FlowFiles are swapped out with copies of their content. That keeps their positions in
//! their queues, and needs no special kind of frame. The next checkpoint then deletes the file.

use foldhash::HashMap;

use super::Store;
use super::error::Result;
use super::folder::Written;
use super::format::Kind;
use super::queue::QueueRef;
use super::run::Run;

/// A content file is sparse when less than this share of it is live.
const LIVE_SHARE: u64 = 4;
/// The most that is copied out of one file while the store closes.
const MOST_COPIED_ON_CLOSE: u64 = 16 << 20;

/// The sparse files, with their live bytes.
pub(super) type SparseFiles = HashMap<u64, u64>;

impl Store {
    /// Empties the sparse files whose live bytes have not changed since the last call. A file whose
    /// FlowFiles are still being processed will soon be deleted anyway.
    pub(super) fn compact_settled(&self, seen: &mut SparseFiles) -> Result<()> {
        let sparse = self.stop_on(self.sparse_files())?.into_iter();
        let (settled, moving) = sparse.partition(|(file, live)| seen.get(file) == Some(live));
        *seen = moving;
        self.stop_on(self.evacuate(&settled))
    }

    /// Empties the sparse files that have little to copy.
    pub(super) fn compact_small(&self) -> Result<()> {
        let mut sparse = self.stop_on(self.sparse_files())?;
        sparse.retain(|_, live| *live <= MOST_COPIED_ON_CLOSE);
        super::ignore_full_disk(self.stop_on(self.evacuate(&sparse)))
    }

    fn sparse_files(&self) -> Result<SparseFiles> {
        let live = self.lock()?.memory.live_content();
        let mut sparse = HashMap::default();
        for (file, live) in live {
            let stat = self.folder.volume.stat(&self.folder.path(Kind::Content, file))?;
            let len = stat.map_or(0, |stat| stat.len);
            if len >= self.settings.compact_from_bytes && live < len / LIVE_SHARE {
                sparse.insert(file, live);
            }
        }
        Ok(sparse)
    }

    fn evacuate(&self, files: &SparseFiles) -> Result<()> {
        if files.is_empty() {
            return Ok(());
        }
        let is_sparse = |file| files.contains_key(&file);
        let queues = self.lock()?.memory.queue_refs();
        queues.iter().try_for_each(|queue| self.evacuate_queue(queue, is_sparse))
    }

    fn evacuate_queue(&self, queue: &QueueRef, sparse: impl Fn(u64) -> bool + Copy) -> Result<()> {
        let _readers = queue.0.readers.lock();
        let mut inner = self.lock()?;
        if !inner.memory.is_current(queue) || inner.memory.queue(queue).draining.is_some() {
            return Ok(());
        }
        let runs = inner.memory.queue(queue).runs();
        let runs: Vec<Run> = runs.filter(|run| run.files().any(sparse)).cloned().collect();
        let survivors = inner.memory.change(queue, |queue| {
            queue.remove_where(|flowfile| flowfile.content.file().is_some_and(sparse))
        });
        let taken = self.track_taken(&mut inner, queue, survivors, 0);
        drop(inner);

        if !taken.is_empty() {
            let mut entries = taken.entries.to_vec();
            let mut written = Written::default();
            self.copy_contents(entries.iter_mut().map(|e| &mut e.flowfile.content), &mut written)?;
            let run = self.write_run(&mut entries, &queue.0.order, &mut written)?;
            self.replace(queue, Some(taken), &[], run.into_iter().collect(), &written)?;
        }
        runs.into_iter().try_for_each(|run| self.rewrite(queue, &[run], 0, sparse))
    }
}
