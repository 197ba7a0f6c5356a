//! Rebuilding a store's queues and states from snapshot blocks and frames.
//!
//! Frames name FlowFiles by id, so during a replay they stand in one map, and go back into their
//! queues at the end. A frame that names what is not there is applied as far as it goes and counted
//! in [`Gaps`]: recovery takes any gap as damage, and salvage reports them.

use std::collections::hash_map::Entry::Occupied;

use foldhash::{HashMap, HashSet};

use super::error::{Damage, Error, Result};
use super::folder::Folder;
use super::format::{
    ExtentRecord, Frame, Ids, LayerRecord, Malformed, RunRecord, SnapshotRecord, TransactionRecord,
};
use super::memory::Memory;
use super::queue::{Arrival, QueueEntry};
use super::run::{Run, RunReader};
use super::state::StateFile;
use crate::model::{FlowFile, FlowFileId, Order};

pub(super) struct Replay<'f> {
    folder: &'f Folder,
    /// Holds the names of queues and the states. The queues are filled at the end.
    memory: Memory,
    /// With the index of their queue.
    flowfiles: HashMap<FlowFileId, (usize, Arrival, FlowFile)>,
    runs: HashMap<u64, (usize, RunReader)>,
    pub totals: Totals,
    /// How many FlowFiles the frames moved.
    pub steps: u64,
    pub gaps: Gaps,
}

/// What the records say of the store as a whole.
#[derive(Default)]
pub(super) struct Totals {
    pub next_id: u64,
    /// As the snapshot has it.
    pub next_file: u64,
    /// Every content, swap and state file that was named, whether or not it is still live.
    pub files: HashSet<u64>,
    /// How many FlowFiles each queue should hold, by the counts in the records alone.
    pub expected: HashMap<String, i64>,
}

/// What frames referred to and the replay did not have.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Gaps {
    /// FlowFiles and swap files that were to be consumed or moved.
    pub inputs: u64,
    /// Blocks of swap files that could not be read.
    pub damage: Vec<Damage>,
}

/// Why a record could not be applied.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub(super) enum ReplayError {
    Malformed(#[from] Malformed),
    Store(#[from] Error),
}

impl<'f> Replay<'f> {
    pub fn new(folder: &'f Folder) -> Self {
        let (memory, flowfiles, runs, gaps) = Default::default();
        let totals = Totals { next_id: 1, next_file: 1, ..Totals::default() };
        Self { folder, memory, flowfiles, runs, totals, steps: 0, gaps }
    }

    pub fn load(&mut self, record: SnapshotRecord) -> Result<(), Malformed> {
        match record {
            SnapshotRecord::Summary { next_id, next_file, queues, .. } => {
                Malformed::if_huge([next_file])?;
                self.totals.next_file = next_file;
                self.totals.next_id = self.totals.next_id.max(next_id);
                self.totals.expected =
                    queues.into_iter().map(|(name, n)| (name, n as i64)).collect();
            }
            SnapshotRecord::Entries { queue, entries } => {
                let queue = self.index(&queue);
                for entry in entries.read(self.folder.store, &Order::Fifo, 0)? {
                    self.insert(queue, entry.position.arrival, entry.flowfile);
                }
            }
            SnapshotRecord::Runs { queue, runs, set_aside } => {
                let files: Vec<_> = runs.iter().map(|run| run.file).filter(|_| set_aside).collect();
                self.add_runs(&queue, runs, None)?;
                files.into_iter().for_each(|file| self.set_aside(file));
            }
            SnapshotRecord::State { actor, entries } => {
                let changes = entries.into_iter().map(|(key, value)| (key, Some(value)));
                self.memory.states.set(&actor, changes.collect());
            }
            SnapshotRecord::StateLayer { actor, depth, part } => {
                let file =
                    if let LayerRecord::File(record) = &part { Some(record.file) } else { None };
                self.memory.states.load(&actor, depth, part)?;
                self.totals.files.extend(file);
            }
        }
        Ok(())
    }

    /// Applies frame `number`.
    pub fn apply(&mut self, number: u64, frame: Frame) -> Result<(), ReplayError> {
        match frame {
            Frame::Transaction(transaction) => self.transaction(number, transaction)?,
            Frame::SwapOut { queue, flowfiles, replaced, runs, extents } => {
                self.remove(&flowfiles, std::iter::empty())?;
                self.remove_runs(&replaced);
                self.add_runs(&queue, runs, Some(number))?;
                self.add_extents(&extents)?;
            }
            Frame::SwapIn { cursors, .. } => {
                for (file, read) in cursors {
                    self.swap_in(file, read)?;
                }
            }
            Frame::SetAside { file, .. } => self.set_aside(file),
            Frame::Rename { queues, states } => {
                for (from, to) in queues {
                    let moved = self.totals.expected.remove(&from).unwrap_or(0);
                    self.expect(&to, moved);
                    self.memory.move_set_aside(&from, &to);
                    let from = self.index(&from);
                    let to = self.index(&to);
                    let resident = self.flowfiles.values_mut().map(|(queue, ..)| queue);
                    let all = resident.chain(self.runs.values_mut().map(|(queue, _)| queue));
                    all.filter(|queue| **queue == from).for_each(|queue| *queue = to);
                }
                states.into_iter().for_each(|(from, to)| self.memory.states.rename(&from, &to));
            }
            Frame::StateFiles { actor, files } => {
                let files: Vec<_> =
                    files.into_iter().map(StateFile::new).collect::<Result<_, _>>()?;
                self.totals.files.extend(files.iter().map(|file| file.record.file));
                self.memory.states.add_files(&actor, files.into_iter());
            }
            Frame::ClearState { actor } => self.memory.states.clear(&actor),
        }
        Ok(())
    }

    fn transaction(&mut self, number: u64, record: TransactionRecord) -> Result<(), Malformed> {
        let inputs = self.remove(&record.inputs, record.arrived.iter())?;
        for take in &record.takes {
            self.remove_runs(&Vec::from_iter(take.drained.iter().map(|run| run.file)));
            self.expect(&take.queue, (take.count as i64).wrapping_neg());
        }
        let inputs = Vec::from_iter(inputs.iter().map(Option::as_ref));
        let mut arrival = Arrival { frame: number, index: 0 };
        for put in record.puts {
            let queue = self.index(&put.queue);
            for flowfile in put.rows.read(self.folder.store, &inputs)? {
                arrival.index += 1;
                flowfile.into_iter().for_each(|flowfile| self.insert(queue, arrival, flowfile));
            }
            self.expect(&put.queue, put.rows.len() as i64);
            put.runs.iter().for_each(|run| self.expect(&put.queue, run.count as i64));
            self.add_runs(&put.queue, put.runs, Some(number))?;
        }
        self.steps += arrival.index.saturating_sub(inputs.len() as u64);
        self.memory.states.set(&record.actor, record.state);
        self.totals.next_id = self.totals.next_id.max(record.next_id);
        self.add_extents(&record.extents)
    }

    fn swap_in(&mut self, file: u64, upto: u64) -> Result<()> {
        let Some((queue, mut reader)) = self.runs.remove(&file) else {
            self.gaps.inputs += 1;
            return Ok(());
        };
        while reader.run.cursor.read < upto {
            let Some(entry) = reader.next_whole(self.folder, &mut self.gaps.damage)? else { break };
            self.insert(queue, entry.position.arrival, entry.flowfile);
            self.steps += 1;
        }
        if reader.run.left().count > 0 {
            self.runs.insert(file, (queue, reader));
        }
        Ok(())
    }

    fn expect(&mut self, queue: &str, change: i64) {
        let count = self.totals.expected.entry(queue.to_owned()).or_default();
        *count = count.wrapping_add(change);
    }

    fn index(&mut self, queue: &str) -> usize {
        self.memory.named(queue).0.index
    }

    fn insert(&mut self, queue: usize, arrival: Arrival, flowfile: FlowFile) {
        self.totals.files.extend(flowfile.content.file());
        self.flowfiles.insert(flowfile.id, (queue, arrival, flowfile));
    }

    /// If a FlowFile was queued by another frame than `arrived` says, it is an earlier version that
    /// a lost frame left behind. It stays, to be processed again.
    fn remove(
        &mut self,
        ids: &Ids,
        mut arrived: impl Iterator<Item = u64>,
    ) -> Result<Vec<Option<FlowFile>>, Malformed> {
        let removed = ids.iter()?.map(|id| match (self.flowfiles.entry(id), arrived.next()) {
            (Occupied(found), frame) if frame.is_none_or(|frame| frame == found.get().1.frame) => {
                Some(found.remove().2)
            }
            _ => None,
        });
        let removed: Vec<_> = removed.collect();
        self.steps += removed.len() as u64;
        self.gaps.inputs += removed.iter().filter(|flowfile| flowfile.is_none()).count() as u64;
        Ok(removed)
    }

    /// Adds runs that are new in `frame`, or come from the snapshot.
    fn add_runs(
        &mut self,
        queue: &str,
        runs: Vec<RunRecord>,
        frame: Option<u64>,
    ) -> Result<(), Malformed> {
        for record in runs {
            let queue = self.index(queue);
            let mut run = Run::from_record(record)?;
            if let Some(frame) = frame {
                run = run.in_frame(frame);
            }
            self.totals.files.extend(run.files());
            self.runs.insert(run.info.file, (queue, RunReader::new(run)));
        }
        Ok(())
    }

    fn remove_runs(&mut self, files: &[u64]) {
        self.gaps.inputs +=
            files.iter().filter(|file| self.runs.remove(file).is_none()).count() as u64;
    }

    fn set_aside(&mut self, file: u64) {
        match self.runs.remove(&file) {
            Some((queue, reader)) => {
                let name = self.memory.queues()[queue].shared.name().to_owned();
                self.memory.set_aside.retain(|(_, known)| known.info.file != file);
                self.memory.set_aside.push((name, reader.run));
            }
            None => self.gaps.inputs += 1,
        }
    }

    fn add_extents(&mut self, extents: &[ExtentRecord]) -> Result<(), Malformed> {
        for extent in extents {
            self.totals.files.insert(extent.checked()?.file);
        }
        Ok(())
    }

    /// A FlowFile that is in memory, and when it came.
    pub fn resident(&self, id: FlowFileId) -> Option<(Arrival, &FlowFile)> {
        self.flowfiles.get(&id).map(|(_, arrival, flowfile)| (*arrival, flowfile))
    }

    /// Holds the states so far, and no FlowFiles.
    pub fn states(&self) -> &Memory {
        &self.memory
    }

    /// Takes out the swap files with their queues, oldest first. After gaps they may overlap.
    pub fn take_runs(&mut self) -> Vec<(String, Run)> {
        let name = |queue: usize| self.memory.queues()[queue].shared.name().to_owned();
        let runs = self.runs.drain().map(|(_, (queue, reader))| (name(queue), reader.run));
        let mut runs: Vec<_> = runs.collect();
        runs.sort_unstable_by_key(|(_, run)| run.info.file);
        runs
    }

    /// The queues, in the order of arrival until a flow claims them.
    pub fn finish(mut self) -> Memory {
        let queues = self.memory.queue_refs();
        let mut entries = vec![Vec::new(); queues.len()];
        for (queue, arrival, flowfile) in self.flowfiles.into_values() {
            entries[queue].push(QueueEntry::new(flowfile, &Order::Fifo, arrival));
        }
        for (queue, mut entries) in queues.iter().zip(entries) {
            entries.sort_unstable_by_key(|entry| entry.position.arrival);
            self.memory.change(queue, |queue| queue.admit(entries));
        }
        for (queue, reader) in self.runs.into_values() {
            self.memory.change(&queues[queue], |queue| queue.add_run(reader.run));
        }
        self.memory
    }
}
