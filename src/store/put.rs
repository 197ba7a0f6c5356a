//! What a transaction adds to one queue.

use super::Store;
use super::error::Result;
use super::folder::Written;
use super::format::{Base, Event, IdRange, PutRecord, RowWriter};
use super::queue::{Position, QueueEntry, QueueRef};
use super::run::Run;
use crate::model::FlowFile;

/// Staged FlowFiles arrive after those in their frame, which are numbered below this.
const FIRST_STAGED: u64 = 1 << 32;

/// The FlowFiles in memory, and after them the staged runs.
pub(crate) struct Put {
    pub queue: QueueRef,
    /// Already in the form that the queue keeps, so that a commit moves none of them.
    pub(super) entries: Vec<QueueEntry>,
    /// One for each entry.
    pub(super) origins: Vec<Origin>,
    pub staged: Vec<Run>,
}

/// Where an output came from: the index of its input, if it has one, and the event.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Origin(pub Option<u32>, pub Event);

impl Origin {
    /// It is input number `index`, passed on.
    pub fn input(index: u32) -> Self {
        Self(Some(index), Event::Routed)
    }
}

impl Put {
    /// With room for `expected` FlowFiles.
    pub fn new(queue: QueueRef, expected: usize) -> Self {
        let entries = Vec::with_capacity(expected);
        Self { queue, entries, origins: Vec::with_capacity(expected), staged: Vec::new() }
    }

    pub fn of(queue: QueueRef, outputs: impl IntoIterator<Item = (FlowFile, Origin)>) -> Self {
        let mut put = Self::new(queue, 0);
        outputs.into_iter().for_each(|(flowfile, origin)| put.push(flowfile, origin));
        put
    }

    #[inline(always)]
    pub fn push(&mut self, flowfile: FlowFile, origin: Origin) {
        self.entries.push(QueueEntry { position: Position::default(), flowfile });
        self.origins.push(origin);
    }

    /// Takes over all that `later` has.
    pub fn append(&mut self, later: &mut Self) {
        self.entries.append(&mut later.entries);
        self.origins.append(&mut later.origins);
        self.staged.append(&mut later.staged);
    }

    /// Exchanges what the two have in memory.
    pub fn swap_entries(&mut self, other: &mut Self) {
        std::mem::swap(&mut self.entries, &mut other.entries);
        std::mem::swap(&mut self.origins, &mut other.origins);
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty() && self.staged.is_empty()
    }

    /// The FlowFiles that are in memory.
    pub fn flowfiles(&self) -> impl Iterator<Item = &FlowFile> {
        self.entries.iter().map(|entry| &entry.flowfile)
    }

    /// Gives the entries their positions, except for the frame's number, which is not known yet.
    /// `next` counts the outputs of the transaction.
    pub(super) fn assign_positions(&mut self, next: &mut u64) {
        for QueueEntry { position, flowfile } in &mut self.entries {
            position.key = self.queue.0.order.key(flowfile);
            position.arrival.index = *next;
            *next += 1;
        }
    }

    /// The range of ids that it touches, apart from the transaction's inputs.
    pub(super) fn others(&self) -> IdRange {
        let mut others: IdRange = self.staged.iter().map(Run::ids).collect();
        for (flowfile, Origin(_, event)) in self.flowfiles().zip(&self.origins) {
            match event {
                Event::Routed => {}
                Event::Replayed => others.cover(IdRange::from_iter([flowfile.parent, flowfile.id])),
                _ => others.cover(flowfile.id),
            }
        }
        others
    }

    pub(super) fn record(&self, inputs: &[&FlowFile]) -> PutRecord {
        let mut rows = RowWriter::with_capacity(self.entries.len());
        let mut events: Vec<(Event, u32)> = Vec::new();
        let mut previous = None;
        for (flowfile, origin @ Origin(input, event)) in self.flowfiles().zip(&self.origins) {
            let base = match (previous.filter(|(_, before)| *before == origin), *input) {
                (Some((sibling, _)), _) => Base::Previous(sibling),
                (None, Some(input)) => Base::Input(input, inputs[input as usize]),
                (None, None) => Base::Blank,
            };
            rows.push(flowfile, base);
            match events.last_mut() {
                Some((last, count)) if last == event => *count += 1,
                _ => events.push((*event, 1)),
            }
            previous = Some((flowfile, origin));
        }
        let runs = self.staged.iter().map(Run::record).collect();
        PutRecord { queue: self.queue.name().to_owned(), rows: rows.finish(), events, runs }
    }
}

impl Store {
    /// Moves the entries of `puts` to swap files, for a transaction with too many outputs for
    /// memory. `staged` counts the entries that the transaction has staged.
    pub(crate) fn stage(
        &self,
        puts: &mut [Put],
        staged: &mut u64,
        written: &mut Written,
    ) -> Result<()> {
        for put in puts.iter_mut().filter(|put| !put.entries.is_empty()) {
            put.assign_positions(&mut (FIRST_STAGED + *staged));
            *staged += put.entries.len() as u64;
            put.staged.extend(self.write_run(&mut put.entries, &put.queue.0.order, written)?);
            put.entries.clear();
            put.origins.clear();
        }
        Ok(())
    }
}
