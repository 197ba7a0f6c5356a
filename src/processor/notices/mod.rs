//! `on_failure`: a notice for each new dead letter, and for each step that is stuck.
//!
//! The transaction that makes a dead letter also puts a draft of its notice in the *pending* queue,
//! so a crash neither loses a notice nor repeats one. The source step `on_failure` empties that
//! queue whether or not it has room, and sends each draft on or counts it (`source`). So a step
//! that fails never waits for the step that handles its notices.

mod notice;
mod source;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;

pub(crate) use self::notice::Notice;
pub(crate) use self::source::NoticeSource;
use super::wiring::Wiring;
use crate::model::FlowFile;
use crate::store::{Put, QueueRef, Taken};

/// The source's own queue, for drafts.
pub(crate) const PENDING: &str = "pending";

/// How a step reports its failures. A step that gets nothing but notices has none.
pub(crate) struct Reporting {
    flow: String,
    pending: QueueRef,
    /// How many dead letters of one transaction get a draft each.
    limit: usize,
    /// Whether the step gets notices as well as data.
    is_shared: bool,
    /// Whether a shared step has taken data since it was last reported as stuck. Without this, a
    /// step that is slow on every notice would cause notices for ever.
    has_taken_data: AtomicBool,
}

impl Reporting {
    pub fn new(flow: &str, pending: QueueRef, limit: u32, is_shared: bool) -> Self {
        // A sink may start with data in its outbox.
        let has_taken_data = true.into();
        Self { flow: flow.into(), pending, limit: limit as usize, is_shared, has_taken_data }
    }

    pub fn flow(&self) -> &str {
        &self.flow
    }

    /// Whether `flowfile` is one of this flow's notices, or was made from them.
    pub fn is_notice(&self, flowfile: &FlowFile) -> bool {
        self.is_shared && notice::is_from(&self.flow, flowfile)
    }

    pub fn note_taken(&self, taken: &Taken) {
        if self.is_shared && (0..taken.len()).any(|at| !self.is_notice(taken.get(at))) {
            self.has_taken_data.store(true, Relaxed);
        }
    }

    /// Whether the step may be reported as stuck now. If so, the caller must report it.
    pub fn claim_stuck_notice(&self) -> bool {
        !self.is_shared || self.has_taken_data.swap(false, Relaxed)
    }
}

/// The notices for the dead letters of one transaction. Past the limit, the last counts the rest.
#[derive(Default)]
pub(crate) struct Drafts(Vec<Notice>);

impl Drafts {
    pub fn add(&mut self, letter: &FlowFile, wiring: &Wiring) {
        let Some(reporting) = wiring.reporting.as_ref().filter(|it| !it.is_notice(letter)) else {
            return;
        };
        match self.0.get_mut(reporting.limit) {
            Some(rest) => rest.count += 1,
            None => self.0.push(Notice::dead_letter(letter, &reporting.flow, wiring)),
        }
    }

    /// Takes over the drafts of a later part of the batch.
    #[inline]
    pub fn append(&mut self, later: &mut Self, wiring: &Wiring) {
        let Some(reporting) = &wiring.reporting else { return };
        for notice in later.0.drain(..) {
            match self.0.get_mut(reporting.limit) {
                Some(rest) => rest.count += notice.count,
                None => self.0.push(notice),
            }
        }
    }

    /// What the transaction adds to the pending queue.
    #[inline]
    pub fn into_put(self, wiring: &Wiring) -> Option<Put> {
        let reporting = wiring.reporting.as_ref().filter(|_| !self.0.is_empty())?;
        let drafts = self.0.iter().map(|notice| notice.draft(&wiring.common));
        Some(Put::of(reporting.pending.clone(), drafts))
    }
}

/// The notices of stuck steps, on their way from the scheduler, which cannot commit, to the source.
#[derive(Default)]
pub(crate) struct StuckNotices(Mutex<Vec<Notice>>);

impl StuckNotices {
    /// Keeps one notice for each step, so that a full disk does not make the list grow.
    pub fn add(&self, notice: Notice) {
        let mut all = self.0.lock();
        match all.iter_mut().find(|it| (&it.flow, &it.step) == (&notice.flow, &notice.step)) {
            Some(earlier) => earlier.count += notice.count,
            None => all.push(notice),
        }
    }

    fn take(&self, flow: &str) -> Vec<Notice> {
        self.0.lock().extract_if(.., |notice| notice.flow == flow).collect()
    }
}
