//! Reads the keys of a batch of FlowFiles, and asks the server for each distinct key once.
//!
//! The pool's threads only parse records and evaluate keys. The step's own thread makes the calls.

use std::time::{Duration, Instant};

use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};

use super::index::Index;
use super::lookup::Lookup;
use super::remote::Memory;
use crate::processor::lookup::{Answer, RemoteTable, TableClient};
use crate::processor::records::content_of;
use crate::processor::{Batch, Error, Item, Result};
use crate::record::{Entry, in_order};

/// A batch takes no further FlowFile after this long, so that its first results do not wait long.
const BATCH_TIME: Duration = Duration::from_secs(1);
/// Keys are asked for once they have this many bytes, however few they are.
const MOST_WAITING_BYTES: usize = 128 << 10;
/// Work on a chunk pauses at this many bytes of keys, since a small record can have a large key.
const MOST_CHUNK_BYTES: usize = 1 << 20;

pub(super) struct Gatherer<'a> {
    pub lookup: &'a Lookup,
    pub table: &'a dyn RemoteTable,
    pub client: &'a mut dyn TableClient,
    pub memory: &'a Memory,
    pub answers: &'a mut Index,
    pub waiting: Waiting,
}

/// The keys that have no answer yet.
#[derive(Default)]
pub(super) struct Waiting {
    /// Each with the number of the first FlowFile that has it.
    keys: IndexMap<String, usize, RandomState>,
    bytes: usize,
    has_call_failed: bool,
}

impl Gatherer<'_> {
    /// Tells how many FlowFiles at the start of `batch` have all their answers, and any error that
    /// the next FlowFile met.
    pub fn gather(mut self, batch: &mut Batch) -> (usize, Result<()>) {
        let start = Instant::now();
        let mut count = 0;
        let mut outcome = Ok(());
        while count < batch.len() && (count == 0 || start.elapsed() < BATCH_TIME) {
            match batch.preview(count, |item| self.read_keys(item, count)) {
                Ok(()) => {}
                // Content that cannot be read fails its FlowFile when the fields are added.
                Err(Error::BadData(_)) if !self.waiting.has_call_failed => {}
                Err(error) => {
                    outcome = Err(error);
                    break;
                }
            }
            count += 1;
        }
        let outcome = outcome.and_then(|()| self.ask());
        (self.waiting.keys.first().map_or(count, |(_, flowfile)| *flowfile), outcome)
    }

    fn read_keys(&mut self, item: &Item, flowfile: usize) -> Result<()> {
        let lookup = self.lookup;
        let input = content_of(item);
        let context = item.context();
        let start = |_| (IndexSet::<String, RandomState>::default(), 0);
        let visit = |(keys, bytes): &mut (IndexSet<String, _>, usize), entry: Entry| {
            // A record that has no key becomes invalid when the fields are added.
            if let Ok(record) = entry.record
                && let Ok(key) = lookup.key.eval(&context.with_record(record, entry.place))
                && !keys.contains(&*key)
            {
                *bytes += key.len();
                keys.insert(key.into());
            }
            Ok(*bytes < MOST_CHUNK_BYTES)
        };
        in_order(lookup.adapter.reader.open(&input)?, start, visit, |(keys, _)| {
            for key in keys {
                if item.is_abandoned() {
                    return Err(Error::try_again("the engine has stopped"));
                }
                self.add(key, flowfile)?;
            }
            Ok(())
        })
    }

    fn add(&mut self, key: String, flowfile: usize) -> Result<()> {
        if self.waiting.keys.contains_key(&key) || self.answers.get(&key)?.is_some() {
            return Ok(());
        }
        let known = if self.table.is_blank(&key) {
            Some(Answer::MISSING)
        } else {
            self.memory.cached(&key)
        };
        if let Some(answer) = known {
            return self.answers.insert(&key, &answer.0).map(drop);
        }
        let Waiting { keys, bytes, .. } = &mut self.waiting;
        *bytes += key.len();
        keys.insert(key, flowfile);
        if keys.len() >= self.client.most_keys() || *bytes >= MOST_WAITING_BYTES {
            self.ask()?;
        }
        Ok(())
    }

    /// After an error, the keys without an answer are still waiting.
    fn ask(&mut self) -> Result<()> {
        if self.waiting.keys.is_empty() {
            return Ok(());
        }
        let keys = Vec::from_iter(self.waiting.keys.keys().map(String::as_str));
        let mut is_answered = vec![false; keys.len()];
        let asked = Instant::now();
        let outcome = Error::catching(|| {
            self.client.ask(&keys, &mut |at, answer| {
                self.answers.insert(keys[at], &answer.0)?;
                self.memory.cache(keys[at], &answer, asked);
                is_answered[at] = true;
                Ok(())
            })
        });
        self.memory.note_columns(self.client.columns());
        let mut is_answered = is_answered.into_iter();
        self.waiting.keys.retain(|_, _| is_answered.next() == Some(false));
        self.waiting.bytes = 0;
        self.waiting.has_call_failed = outcome.is_err();
        outcome
    }
}
