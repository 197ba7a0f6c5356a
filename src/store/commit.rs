//! Committing a transaction: encode it, write it as one frame, and only then change memory.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::error::{Error, Result};
use super::folder::Written;
use super::format::{
    Change, Frame, IdRange, Ids, Note, TakeRecord, TouchedIds, TransactionRecord, Unsealed,
};
use super::put::Put;
use super::queue::QueueRef;
use super::run::Run;
use super::state::{StagedState, StateFile};
use super::taken::Taken;
use super::{Inner, Store, ignore_full_disk};
use crate::model::FlowFile;

/// A set of changes that happen together or not at all.
#[derive(Default)]
pub(crate) struct Transaction<'s> {
    /// `FLOW/PROCESSOR`, whose state this changes.
    pub actor: &'s str,
    pub version: u64,
    pub time: i64,
    /// The inputs are the used entries of these batches, in order.
    pub taken: Vec<Taken<'s>>,
    pub puts: Vec<Put>,
    pub notes: Vec<(Note, Ids)>,
    pub state: Vec<Change>,
    pub staged_state: StagedState,
    pub written: Written,
}

impl Store {
    /// Commits `transaction`. After an error nothing of it has happened.
    pub(crate) fn commit(&self, mut transaction: Transaction<'_>) -> Result<()> {
        let taken = &transaction.taken;
        let inputs: Vec<_> = taken.iter().flat_map(Taken::inputs).map(|it| &it.flowfile).collect();
        let outputs: usize = transaction.puts.iter().map(|put| put.entries.len()).sum();
        let stored = inputs.iter().filter(|input| input.content.file().is_some());
        let drained = taken.iter().flat_map(|taken| &taken.runs).map(|run| run.left().bytes);
        let consumed: u64 = stored.map(|input| input.content.len()).chain(drained).sum();
        let grows = outputs > inputs.len();
        let steps = outputs.max(inputs.len());

        let state = std::mem::take(&mut transaction.state);
        let record = self.record(&transaction, &inputs, state);
        let touched =
            TouchedIds { inputs: record.inputs.ranges().collect(), others: record.others };
        let size = record.puts.iter().map(|put| put.rows.size_hint()).sum();
        let record = Frame::Transaction(record);
        let frame = Unsealed::new(&record, size)?;
        let Frame::Transaction(TransactionRecord { state, .. }) = record else { unreachable!() };
        let StagedState(state_files) = std::mem::take(&mut transaction.staged_state);
        let mut index = 1;
        transaction.puts.iter_mut().for_each(|put| put.assign_positions(&mut index));

        let mut inner = self.lock()?;
        if grows && inner.memory.weight() as u64 / 2 > self.settings.queue_memory {
            // Swapping has fallen behind, or the disk is full. Memory must stay bounded even so.
            drop(inner);
            self.swap_excess(&[])?;
            inner = self.lock()?;
        }
        let states = &inner.memory.states;
        if states.unwritten() > self.settings.unwritten_state_bytes()
            && !state.is_empty()
            && states.is_large(transaction.actor)
        {
            // Writing state files has fallen behind, or the disk is full. A small state, such as a sink's, does not wait.
            drop(inner);
            self.flush_states_if_over_budget()?;
            inner = self.lock()?;
        }
        inner.tail.content += consumed;
        inner.tail.touched.cover(touched);
        let number = if state_files.is_empty() {
            self.append(&mut inner, frame, &transaction.written, steps)?
        } else {
            let actor = transaction.actor;
            self.append_with_state(
                &mut inner,
                actor,
                state_files,
                frame,
                &transaction.written,
                steps,
            )?
        };

        transaction.taken.iter_mut().for_each(|taken| taken.settle(&mut inner));
        let mut crowded = Vec::new();
        for Put { queue, mut entries, staged, .. } in transaction.puts {
            entries.iter_mut().for_each(|entry| entry.position.arrival.frame = number);
            let is_crowded = inner.memory.change(&queue, |target| {
                let wants_merge = !staged.is_empty();
                target.admit(entries);
                staged.into_iter().for_each(|run| target.add_run(run.in_frame(number)));
                wants_merge || target.resident_len() > queue.0.swap_threshold
            });
            if is_crowded {
                crowded.push(queue);
            }
        }
        inner.memory.states.set(transaction.actor, state);
        if inner.memory.states.unwritten() > self.settings.unwritten_state_bytes() / 2 {
            self.request_checkpoint(&mut inner);
        }
        let heavy = inner.memory.weight() as u64 > self.settings.queue_memory;
        let unsynced = inner.unsynced.is_excessive();
        let overdue = inner.tail.is_excessive(&self.settings);
        drop(inner);
        drop((transaction.taken, transaction.written));

        // The transaction is committed even if this maintenance fails. The next call reports that.
        if heavy || !crowded.is_empty() {
            let _ = self.swap_excess(&crowded);
        }
        if overdue {
            let _ = ignore_full_disk(self.checkpoint_if(|tail| tail.is_excessive(&self.settings)));
        } else if unsynced {
            let _ = self.sync();
        }
        Ok(())
    }

    /// Appends a transaction's `frame` after one that names its state files, and adds those files.
    fn append_with_state(
        &self,
        inner: &mut Inner,
        actor: &str,
        files: Vec<Arc<StateFile>>,
        frame: Unsealed,
        written: &Written,
        steps: usize,
    ) -> Result<u64> {
        let records: Vec<_> = files.iter().map(|file| file.record).collect();
        let bytes = records.iter().map(|record| record.root).sum();
        let naming = Unsealed::new(&Frame::StateFiles { actor: actor.into(), files: records }, 0)?;
        let appended = self.append_group(inner, &mut [naming, frame], written, steps);
        // After a failed write the frames may be on the disk, so their files must stay.
        if !matches!(appended, Err(Error::NoRoom(_))) {
            files.iter().for_each(|file| file.commit());
        }
        let number = appended?;
        inner.memory.states.add_files(actor, files.into_iter());
        self.note_state_written(inner, bytes);
        Ok(number)
    }

    fn record(
        &self,
        transaction: &Transaction<'_>,
        inputs: &[&FlowFile],
        state: Vec<Change>,
    ) -> TransactionRecord {
        let taken = transaction.taken.iter();
        let used = taken.clone().flat_map(Taken::inputs);
        let take = |taken: &Taken<'_>| TakeRecord {
            queue: taken.queue.name().to_owned(),
            count: taken.used as u64 + taken.runs.iter().map(|run| run.left().count).sum::<u64>(),
            drained: taken.runs.iter().map(Run::record).collect(),
        };
        TransactionRecord {
            actor: transaction.actor.to_owned(),
            version: transaction.version,
            time: transaction.time,
            next_id: self.next_id.load(Ordering::Relaxed),
            inputs: inputs.iter().map(|input| input.id).collect(),
            others: transaction.others(),
            arrived: used.map(|entry| entry.position.arrival.frame).collect(),
            takes: taken.map(take).collect(),
            puts: transaction.puts.iter().map(|put| put.record(inputs)).collect(),
            notes: transaction.notes.clone(),
            state,
            extents: transaction.written.extents.iter().map(|extent| (*extent).into()).collect(),
        }
    }

    /// Gives queues and the states of processors new names, as `(from, to)`. A queue's FlowFiles
    /// join any that its new name already has. No session may be using either queue.
    pub(crate) fn rename(
        &self,
        queues: &[(String, String)],
        states: &[(String, String)],
    ) -> Result<()> {
        let frame = Frame::Rename { queues: queues.to_vec(), states: states.to_vec() };
        let frame = Unsealed::new(&frame, 0)?;
        let names: BTreeSet<_> = queues.iter().map(|(from, _)| from).collect();
        let sources = names.into_iter().map(|name| Ok(self.lock()?.memory.named(name)));
        let sources: Vec<QueueRef> = sources.collect::<Result<_>>()?;
        let _upkeep: Vec<_> = sources.iter().map(|queue| queue.0.readers.lock()).collect();
        let mut inner = self.lock()?;
        self.append(&mut inner, frame, &Written::default(), 0)?;
        queues.iter().for_each(|(from, to)| inner.memory.move_queue(from, to));
        states.iter().for_each(|(from, to)| inner.memory.states.rename(from, to));
        Ok(())
    }

    /// Deletes the whole state of `actor`, which no session may be using.
    pub(crate) fn clear_state(&self, actor: &str) -> Result<()> {
        let frame = Unsealed::new(&Frame::ClearState { actor: actor.into() }, 0)?;
        let mut inner = self.lock()?;
        self.append(&mut inner, frame, &Written::default(), 0)?;
        inner.memory.states.clear(actor);
        Ok(())
    }
}

impl Transaction<'_> {
    /// The range of ids that the transaction touches, apart from its inputs.
    fn others(&self) -> IdRange {
        let drained = self.taken.iter().flat_map(|taken| &taken.runs);
        let dropped = self.notes.iter().filter(|(note, _)| matches!(note, Note::DroppedNew(..)));
        let dropped = dropped.flat_map(|(_, ids)| ids.ranges());
        drained.map(Run::ids).chain(self.puts.iter().map(Put::others)).chain(dropped).collect()
    }
}
