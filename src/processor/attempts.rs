//! `retry.attempts`: how often each FlowFile has met a transient error at one processor.
//!
//! A count outlives a rollback, and ends when its FlowFile leaves the queue. Counts are kept in
//! memory, so they start again after a restart. Without a limit nothing is counted.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use foldhash::HashMap;
use parking_lot::Mutex;

use super::{Error, Result};
use crate::model::{FlowFile, FlowFileId};

#[derive(Default)]
pub(crate) struct Attempts {
    limit: Option<u32>,
    /// How many tries have failed, and why the last one did.
    failed: Mutex<HashMap<FlowFileId, (u32, String)>>,
    /// Whether `failed` has any entry, which spares the lock while all goes well.
    any: AtomicBool,
    latest: AtomicU32,
}

impl Attempts {
    pub fn new(limit: Option<u32>) -> Self {
        Self { limit, ..Self::default() }
    }

    /// Whether the next transient error sends `flowfile` to `failure`.
    pub fn is_last(&self, flowfile: &FlowFile) -> bool {
        let failed = || self.failed.lock().get(&flowfile.id).map_or(0, |(count, _)| *count);
        self.limit.is_some_and(|limit| failed() + 1 >= limit)
    }

    /// Counts a failed try. Gives the reason to send `flowfile` to `failure` with, or else the
    /// error to wait out.
    pub fn verdict(&self, error: Error, flowfile: &FlowFile) -> Result<String> {
        match (error, self.limit) {
            (Error::BadData(reason), _) => Ok(reason),
            (Error::TryAgain(reason), Some(limit)) => {
                let mut failed = self.failed.lock();
                let count = failed.get(&flowfile.id).map_or(0, |(count, _)| *count) + 1;
                failed.insert(flowfile.id, (count, reason.clone()));
                self.any.store(true, Relaxed);
                if count >= limit {
                    return Ok(reason);
                }
                self.latest.store(count, Relaxed);
                Err(Error::TryAgain(reason))
            }
            (other, _) => Err(other),
        }
    }

    /// The last error of a FlowFile that has had all its tries, but whose failure was rolled back.
    #[inline]
    pub fn used_up(&self, flowfile: &FlowFile) -> Option<String> {
        if !self.any.load(Relaxed) {
            return None;
        }
        let (count, reason) = self.failed.lock().get(&flowfile.id).cloned()?;
        (count >= self.limit?).then_some(reason)
    }

    /// How many tries the FlowFile has had that last met an error, if one has since the last call.
    pub fn take_latest(&self) -> u32 {
        self.latest.swap(0, Relaxed)
    }

    /// Those of `ids` that have a count.
    pub fn counted(&self, ids: impl Iterator<Item = FlowFileId>) -> Vec<FlowFileId> {
        if !self.any.load(Relaxed) {
            return Vec::new();
        }
        let failed = self.failed.lock();
        ids.filter(|id| failed.contains_key(id)).collect()
    }

    pub fn forget(&self, id: FlowFileId) {
        let mut failed = self.failed.lock();
        failed.remove(&id);
        self.any.store(!failed.is_empty(), Relaxed);
    }
}
