//! A processor's place in a running flow: its queues, and what is checked on the way in and out.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::task::Waker;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;

use super::attempts::Attempts;
use super::backlog::Upstream;
use super::claims::Claims;
use super::crashes::CrashGuard;
use super::notices::{Reporting, StuckNotices};
use super::requests::Requests;
use super::{Requirement, Spec, Storage};
use crate::expr::Mode;
use crate::model::{FlowFile, Order};
use crate::store::{self, Note, QueueRef, Store};

/// The swap threshold of the queues that no connection describes.
pub(crate) const DEFAULT_SWAP_THRESHOLD: usize = 20_000;

/// What all the processors of one engine share.
pub(crate) struct Common {
    pub store: Arc<Store>,
    pub storage: Storage,
    pub claims: Claims,
    pub crashes: CrashGuard,
    pub requests: Requests,
    pub stuck: StuckNotices,
    /// Whether the engine takes only the input that is there, and then ends.
    pub once: bool,
    /// How long it then retries a transient error.
    pub patience: Duration,
    pub clock: Clock,
    pub has_ended: AtomicBool,
    queues: Mutex<HashMap<String, (QueueRef, Order, usize)>>,
}

/// Where transactions get their time.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Clock {
    System,
    /// It stands at so many milliseconds since 1970.
    Fixed(i64),
}

impl Clock {
    /// Milliseconds since 1970.
    pub fn now(self) -> i64 {
        match self {
            Self::System => jiff::Timestamp::now().as_millisecond(),
            Self::Fixed(now) => now,
        }
    }
}

/// A processor with named inputs has a clone for each, in which `spec` and `requires` are that input's.
#[derive(Clone)]
pub(crate) struct Wiring {
    pub common: Arc<Common>,
    /// `FLOW/PROCESSOR`.
    pub actor: String,
    pub name: String,
    /// Its state keys start with this, so one that changes its type finds no state of the old one.
    pub type_name: &'static str,
    pub version: u64,
    pub mode: Mode,
    pub spec: Spec,
    /// The number of the named input that this clone is for.
    pub input: Option<usize>,
    pub batch: Option<usize>,
    pub concurrency: usize,
    pub attempts: Arc<Attempts>,
    pub is_scheduled: bool,
    pub inlets: Vec<Inlet>,
    /// Empty unless it has named inputs.
    pub upstream: Vec<Upstream>,
    /// One for each relationship.
    pub outlets: Vec<Outlet>,
    pub dead_letters: QueueRef,
    /// `None` unless its failures go to the flow's `on_failure`.
    pub reporting: Option<Arc<Reporting>>,
    pub requires: Vec<Requirement>,
    pub provides: Vec<Requirement>,
    pub waker: Waker,
    /// Locked while a writer reads and updates the columns that it remembers.
    pub columns: Arc<Mutex<ColumnsIn>>,
}

/// Where the columns are that a processor's writers remember.
#[derive(Default)]
pub(crate) enum ColumnsIn {
    #[default]
    State,
    /// In a copy of the state as the history has it, which a dry run must not change.
    Recorded(HashMap<Vec<u8>, Vec<u8>>),
}

#[derive(Clone)]
pub(crate) struct Inlet {
    pub queue: QueueRef,
    /// The number of the named input that it feeds.
    pub input: Option<usize>,
    pub expire_after: Option<Duration>,
    /// It is part of a loop, or what is left of a removed connection. It is emptied before the
    /// others, and a full loop does not stop it.
    pub goes_first: bool,
    /// The depth past which a loop is taken to be running away.
    pub hard_limit: Option<u64>,
}

#[derive(Clone)]
pub(crate) struct Outlet {
    /// Each gets a clone. With none, the FlowFile is dropped.
    pub queues: Vec<QueueRef>,
    pub dropped: Note,
    pub keeps_promises: bool,
    /// Whether a record reader gets the content, sooner or later.
    pub feeds_reader: bool,
    /// The first relationship whose records may end in the same folder. The two share their columns.
    pub table: usize,
}

impl Common {
    pub fn new(store: Arc<Store>, clock: Clock, once: bool, patience: Duration) -> Self {
        let (claims, crashes, requests, stuck, has_ended, queues) = Default::default();
        let storage = Storage(store.clone());
        Self {
            store,
            storage,
            claims,
            crashes,
            requests,
            stuck,
            once,
            patience,
            clock,
            has_ended,
            queues,
        }
    }

    /// The queue called `name`. With other settings than before, it must not be in use.
    pub fn queue(&self, name: &str, order: &Order, threshold: usize) -> store::Result<QueueRef> {
        let mut queues = self.queues.lock();
        if let Some((queue, ..)) = queues.get(name).filter(|it| (&it.1, it.2) == (order, threshold))
        {
            return Ok(queue.clone());
        }
        let queue = self.store.queue(name, order.clone(), threshold)?;
        queues.insert(name.to_owned(), (queue.clone(), order.clone(), threshold));
        Ok(queue)
    }

    /// See [`Store::rename`].
    pub fn rename(
        &self,
        queues: &[(String, String)],
        states: &[(String, String)],
    ) -> store::Result<()> {
        let mut claimed = self.queues.lock();
        self.store.rename(queues, states)?;
        queues.iter().for_each(|(from, _)| drop(claimed.remove(from)));
        Ok(())
    }
}

impl Inlet {
    /// Whether `flowfile` has been in the flow for too long to be taken from here.
    #[inline]
    pub fn has_expired(&self, flowfile: &FlowFile, now: i64) -> bool {
        self.expire_after.is_some_and(|age| now - flowfile.entry_date > age.as_millis() as i64)
    }
}
