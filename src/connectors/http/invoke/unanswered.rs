//! Requests that the server may still be working on, though no answer came.
//!
//! A server that meets an `Idempotency-Key` for the second time answers 409 until it has finished
//! with the first. A true conflict has the same status, so the wait has an end.

use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::model::FlowFileId;

/// The server gets this many times `timeout` to finish, and at least `LEAST_PATIENCE`.
const TIMEOUTS: u32 = 2;
const LEAST_PATIENCE: Duration = Duration::from_secs(10);
/// Entries stay behind only where FlowFiles leave the queue without an answer.
const MOST_REMEMBERED: usize = 10_000;

/// For each FlowFile, when its first 409 came, if any has.
#[derive(Default)]
pub(super) struct Unanswered(Mutex<HashMap<FlowFileId, Option<Instant>>>);

impl Unanswered {
    pub fn note(&self, flowfile: FlowFileId) {
        let mut all = self.0.lock();
        if all.len() >= MOST_REMEMBERED {
            all.clear();
        }
        all.entry(flowfile).or_default();
    }

    pub fn forget(&self, flowfile: FlowFileId) {
        self.0.lock().remove(&flowfile);
    }

    /// Whether a 409 is to be waited out.
    pub fn explains_conflict(&self, flowfile: FlowFileId, timeout: Duration) -> bool {
        let patience = timeout.saturating_mul(TIMEOUTS).max(LEAST_PATIENCE);
        let is_recent = |since: &mut Option<Instant>| {
            since.get_or_insert_with(Instant::now).elapsed() < patience
        };
        self.0.lock().get_mut(&flowfile).is_some_and(is_recent)
    }
}
