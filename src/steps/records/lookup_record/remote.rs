//! A table on a server. The step first gathers the answers for a batch of FlowFiles, and then adds
//! the fields as it would from a file.
//!
//! Unless there is a `cache`, every answer that a FlowFile gets was asked for after that FlowFile
//! reached the step.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashSet;
use parking_lot::Mutex;

use super::cache::{Cache, CacheLimits};
use super::gather::{Gatherer, Waiting};
use super::index::Index;
use super::lookup::{Lookup, Rows};
use crate::expr::Context;
use crate::model::FlowFileId;
use crate::processor::lookup::{Answer, RemoteTable, TableClient};
use crate::processor::{Batch, BatchSize, Remote, Result};
use crate::record::Column;

/// See [`Index::new`].
const MOST_HELD_BYTES: usize = 3 << 20;

/// What outlasts a transient error, which ends the running part.
pub(super) struct Memory {
    cache: Option<Mutex<Cache>>,
    columns: Mutex<Vec<Column>>,
    /// Without these, a FlowFile with more keys than a rate limit allows would never be finished.
    unfinished: Mutex<Vec<Unfinished>>,
}

/// The answers that a batch got before an error, and the FlowFiles that may use them.
struct Unfinished {
    flowfiles: HashSet<FlowFileId>,
    answers: Index,
}

impl Memory {
    pub fn new(cache: Option<CacheLimits>) -> Self {
        let cache = cache.map(|limits| Mutex::new(Cache::new(limits)));
        Self { cache, columns: Mutex::default(), unfinished: Mutex::default() }
    }

    pub fn cached(&self, key: &str) -> Option<Answer> {
        self.cache.as_ref()?.lock().get(key)
    }

    pub fn cache(&self, key: &str, answer: &Answer, asked: Instant) {
        if let Some(cache) = &self.cache {
            cache.lock().insert(key, answer, asked);
        }
    }

    /// When a column's type changes, the cached values may no longer fit the type.
    pub fn note_columns(&self, columns: &[Column]) {
        let mut known = self.columns.lock();
        if columns.is_empty() || *known == columns {
            return;
        }
        if let Some(cache) = self.cache.as_ref().filter(|_| !known.is_empty()) {
            cache.lock().clear();
        }
        *known = columns.to_vec();
    }

    /// The answers that `batch` starts with. It ends before the first FlowFile that is newer than those.
    fn resume(&self, batch: &mut Batch) -> Index {
        let mut all = self.unfinished.lock();
        let Some(at) = all.iter().position(|it| it.flowfiles.contains(&batch.id(0))) else {
            // Each run leaves one entry at most. The FlowFiles of any more have left the queue.
            if all.len() >= batch.concurrency() {
                all.remove(0);
            }
            return Index::new(MOST_HELD_BYTES);
        };
        let Unfinished { flowfiles, answers } = all.remove(at);
        batch
            .truncate((0..batch.len()).take_while(|at| flowfiles.contains(&batch.id(*at))).count());
        answers
    }
}

pub(super) struct RemoteStep {
    pub lookup: Lookup,
    pub table: Arc<dyn RemoteTable>,
    pub memory: Arc<Memory>,
    /// A flow test sets this before the step is opened.
    pub client: Option<Box<dyn TableClient>>,
}

impl Remote for RemoteStep {
    const BATCH: BatchSize = BatchSize::UpTo(1000);

    fn open(&mut self) -> Result<()> {
        if self.client.is_none() {
            self.client = Some(self.table.clone().client(self.lookup.wanted.clone())?);
        }
        Ok(())
    }

    fn call(&mut self, batch: &mut Batch) -> Result<()> {
        let mut answers = self.memory.resume(batch);
        let gatherer = Gatherer {
            lookup: &self.lookup,
            table: &*self.table,
            client: self.client.as_deref_mut().expect("it is opened before it is called"),
            memory: &self.memory,
            answers: &mut answers,
            waiting: Waiting::default(),
        };
        let (ready, gathered) = gatherer.gather(batch);
        let columns = self.memory.columns.lock().clone();
        let rows = Arc::new(Rows { index: answers, columns, is_whole_table: false });
        let Err(error) = gathered else { return self.add_fields(batch, ready, &rows) };
        let mut flowfiles = HashSet::from_iter((ready..batch.len()).map(|at| batch.id(at)));
        let outcome = if ready > 0 {
            // The next batch meets the error again, at its head.
            self.add_fields(batch, ready, &rows)
        } else {
            batch.truncate(1);
            // If the FlowFile fails for good and is requeued, it needs new answers.
            batch.each(|_| Err(error.clone())).inspect(|()| _ = flowfiles.remove(&batch.id(0)))
        };
        if let Some(rows) = Arc::into_inner(rows).filter(|rows| !rows.index.is_empty()) {
            self.memory.unfinished.lock().push(Unfinished { flowfiles, answers: rows.index });
        }
        outcome
    }

    fn pause_for(&self, _: &Context) -> Option<Duration> {
        self.table.pause()
    }
}

impl RemoteStep {
    fn add_fields(&self, batch: &mut Batch, count: usize, rows: &Arc<Rows>) -> Result<()> {
        batch.truncate(count);
        batch.each(|item| self.lookup.run(item, rows))
    }
}
