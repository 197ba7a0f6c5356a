//! Taking a purged family's attributes and content out of the history's records.
//!
//! An erased row keeps its ids and times, so lineage still has every step. No other row is written
//! against an erased one. The states of processors go too, since they may name what was purged and
//! no reader of the history needs them.

use std::collections::BTreeMap;

use foldhash::HashSet;

use super::{Queued, Recorded, Sent, is_processor};
use crate::model::{FlowFile, Order, StoreId};
use crate::store::erase::{KeptContent, Redaction};
use crate::store::format::{
    Base, EntryBlock, Frame, Header, IdRange, Ids, Malformed, Note, OrderRecord, RowWriter, Rows,
    RunRecord, SnapshotRecord, TransactionRecord,
};
use crate::store::ranges::Ranges;

pub(super) struct Eraser<'k> {
    pub store: StoreId,
    pub family: Ranges,
    /// The members of the family that are still queued, by their count of steps. The latest version
    /// of each is not erased, since later frames are written against it.
    pub queued: BTreeMap<u64, Ranges>,
    /// The swap files that hold no erased row.
    pub intact: HashSet<u64>,
    pub redaction: Redaction,
    /// It gets the content of every row that stays.
    pub kept: &'k mut KeptContent,
}

impl Eraser<'_> {
    pub fn erases(&self, flowfile: &FlowFile) -> bool {
        let id = flowfile.id.0;
        self.family.contains(id)
            && !self.queued.get(&flowfile.steps).is_some_and(|queued| queued.contains(id))
    }

    pub fn entries(&mut self, block: &EntryBlock) -> Result<EntryBlock, Malformed> {
        let mut entries = block.read(self.store, &Order::Fifo, 0)?;
        for flowfile in entries.iter_mut().map(|entry| &mut entry.flowfile) {
            if self.erases(flowfile) {
                *flowfile = Queued::erased_row(flowfile, false);
            }
            self.kept.add(&flowfile.content);
        }
        Ok(EntryBlock::new(entries.iter().map(|it| (it.position.arrival, &it.flowfile))))
    }

    /// Says whether the record stays.
    pub fn snapshot(&mut self, record: &mut SnapshotRecord) -> Result<bool, Malformed> {
        match record {
            SnapshotRecord::Summary { .. } => {}
            SnapshotRecord::Entries { entries, .. } => *entries = self.entries(entries)?,
            SnapshotRecord::Runs { runs, .. } => self.runs(runs),
            SnapshotRecord::StateLayer { .. } => return Ok(false),
            SnapshotRecord::State { actor, .. } if is_processor(actor) => return Ok(false),
            SnapshotRecord::State { entries, .. } => {
                entries.iter_mut().for_each(|(key, value)| self.redact(key, value));
            }
        }
        Ok(true)
    }

    /// `recorded` is the transaction that `frame` holds. Says whether the frame stays.
    pub fn frame(&mut self, frame: &mut Frame, recorded: Option<&Recorded>) -> bool {
        match (frame, recorded) {
            (Frame::Transaction(record), Some(recorded)) => self.transaction(record, recorded),
            (Frame::Transaction(_), None) => return false,
            (Frame::SwapOut { runs, .. }, _) => self.runs(runs),
            _ => {}
        }
        true
    }

    fn transaction(&mut self, record: &mut TransactionRecord, recorded: &Recorded) {
        let mut all = recorded.inputs.iter().chain(recorded.rows());
        let is_touched = all.any(|it| self.family.contains(it.id()));
        // A row whose base is no longer kept cannot be rewritten, so it is erased too.
        for row in recorded.rows().filter(|it| is_touched && !it.is_known && it.erased.is_none()) {
            self.family.insert(row.id());
        }
        for (put, sent) in record.puts.iter_mut().zip(&recorded.sent) {
            if is_touched {
                put.rows = self.rows(&put.rows, sent, &recorded.inputs);
            }
            self.runs(&mut put.runs);
        }
        for Queued { flowfile, .. } in recorded.rows() {
            if !self.erases(flowfile) {
                self.kept.add(&flowfile.content);
            }
        }
        record.takes.iter_mut().for_each(|take| self.runs(&mut take.drained));
        let notes = std::mem::take(&mut record.notes).into_iter();
        record.notes = notes.flat_map(|(note, ids)| self.note(note, ids)).collect();
        if is_processor(&record.actor) {
            record.state.clear();
        }
        for (key, value) in &mut record.state {
            value.iter_mut().for_each(|value| self.redact(key, value));
        }
    }

    /// `old` with the rows of the family erased. `sent` has its FlowFiles.
    fn rows(&self, old: &Rows, sent: &Sent, inputs: &[Queued]) -> Rows {
        let mut writer = RowWriter::with_capacity(old.len());
        let mut previous = None;
        for (row @ Queued { flowfile, .. }, index) in sent.flowfiles().zip(old.inputs()) {
            let input = index.map(|index| (index, &inputs[index as usize]));
            if !row.is_known || self.erases(flowfile) {
                let differs = |(_, Queued { flowfile: old, .. }): (u32, &Queued)| {
                    (&old.attributes, &old.content) != (&flowfile.attributes, &flowfile.content)
                };
                let is_modified =
                    row.erased.map_or(input.is_some_and(differs), |it| it.is_modified);
                writer.push(&Queued::erased_row(flowfile, is_modified), Base::Blank);
                previous = None;
                continue;
            }
            let input = input.filter(|(_, input)| !self.erases(&input.flowfile));
            let base = match (previous.replace((flowfile, index)), input) {
                (Some((sibling, its_index)), _) if its_index == index => Base::Previous(sibling),
                (_, Some((index, input))) => Base::Input(index, &input.flowfile),
                _ => Base::Blank,
            };
            writer.push(flowfile, base);
        }
        writer.finish()
    }

    /// A file name or a URL reveals as much as an attribute, so it is emptied for the family.
    fn note(&self, note: Note, ids: Ids) -> Vec<(Note, Ids)> {
        let (kind, place): (fn(String) -> Note, _) = match &note {
            Note::Received(place) => (Note::Received, place),
            Note::Sent(place) => (Note::Sent, place),
            _ => return vec![(note, ids)],
        };
        let part = |place, is_erased| {
            let all = ids.ranges().flat_map(IdRange::iter);
            (kind(place), Ids::from_iter(all.filter(|id| self.family.contains(id.0) == is_erased)))
        };
        let parts = [part((self.redaction.place)(place), false), part(String::new(), true)];
        parts.into_iter().filter(|(_, ids)| ids.ranges().next().is_some()).collect()
    }

    fn runs(&self, runs: &mut [RunRecord]) {
        let is_changed = |run: &&mut RunRecord| {
            self.family.overlaps(run.ids) && !self.intact.contains(&run.file)
        };
        for run in runs.iter_mut().filter(is_changed) {
            // Rewriting moves the blocks. A cursor that counts from the first block fits both
            // files.
            run.block = Header::BYTES as u64;
            run.skip = run.read;
            if matches!(run.order, OrderRecord::Attribute { .. }) {
                run.head.forget_key();
                run.last.forget_key();
            }
        }
    }

    fn redact(&self, key: &[u8], value: &mut Vec<u8>) {
        if let Some(redacted) = (self.redaction.state)(key, value) {
            *value = redacted;
        }
    }
}
