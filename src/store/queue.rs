//! A queue: FlowFiles in memory, and sorted runs on disk, in one total order.
//!
//! Every entry has a [`Position`] that no other has. It never changes while the entry is queued,
//! so it does not matter for the order whether an entry is in memory, swapped or handed back.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use super::resident::Resident;
use super::run::{Run, RunReader};
use crate::model::{FlowFile, Order, SortKey};

/// When an entry came: the frame that put it in its queue, and its place among that frame's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Arrival {
    /// Zero in a swap file that was staged before its frame had a number.
    pub frame: u64,
    pub index: u64,
}

impl Arrival {
    pub fn in_frame(self, frame: u64) -> Self {
        if self.frame == 0 { Self { frame, ..self } } else { self }
    }
}

/// An entry's place in its queue: the least goes first.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Position {
    pub key: SortKey,
    pub arrival: Arrival,
}

#[derive(Clone, Debug)]
pub(crate) struct QueueEntry {
    pub position: Position,
    pub flowfile: FlowFile,
}

impl QueueEntry {
    pub fn new(flowfile: FlowFile, order: &Order, arrival: Arrival) -> Self {
        Self { position: Position { key: order.key(&flowfile), arrival }, flowfile }
    }
}

/// How much a queue holds, taken and swapped FlowFiles included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Depth {
    pub count: u64,
    /// Of content.
    pub bytes: u64,
}

/// Names a queue of an open store, and reads its depth without a lock.
#[derive(Clone, Default)]
pub(crate) struct QueueRef(pub(super) Arc<QueueInfo>);

#[derive(Default)]
pub(super) struct QueueInfo {
    pub index: usize,
    pub name: String,
    pub order: Order,
    pub swap_threshold: usize,
    /// The read-ahead of the runs. A thread must hold this lock to take from the queue or to change
    /// its runs, so swap files are read and written without the store's lock. Take this lock first.
    pub readers: Mutex<Vec<RunReader>>,
    count: AtomicU64,
    bytes: AtomicU64,
    taken: AtomicU64,
    has_runs: AtomicBool,
}

impl QueueRef {
    pub fn name(&self) -> &str {
        &self.0.name
    }

    pub fn depth(&self) -> Depth {
        Depth { count: self.0.count.load(Relaxed), bytes: self.0.bytes.load(Relaxed) }
    }

    /// Whether any of it is in swap files.
    pub fn has_swapped(&self) -> bool {
        self.0.has_runs.load(Relaxed)
    }

    /// How many FlowFiles no session has taken.
    pub fn waiting(&self) -> u64 {
        self.0.count.load(Relaxed).saturating_sub(self.0.taken.load(Relaxed))
    }
}

impl PartialEq for QueueRef {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

#[derive(Default)]
pub(super) struct Queue {
    pub shared: QueueRef,
    resident: Resident,
    /// The memory that the resident entries take.
    pub weight: usize,
    /// By the position of their next entry.
    runs: BTreeMap<Position, Run>,
    /// The entries that a session or a swap has taken, by ticket. Snapshots include them.
    pub in_flight: Vec<(u64, Arc<Vec<QueueEntry>>)>,
    /// The ticket of a session that is reading all the runs, which must stay as they are.
    pub draining: Option<u64>,
}

impl Queue {
    pub fn new(index: usize, name: &str, order: Order, swap_threshold: usize) -> Self {
        let name = name.to_owned();
        let shared = QueueInfo { index, name, order, swap_threshold, ..QueueInfo::default() };
        Self { shared: QueueRef(shared.into()), ..Self::default() }
    }

    /// Moves everything into `other`, under its order. Runs keep the order that they were written in.
    pub fn move_into(mut self, other: &mut Self) {
        let order = &other.shared.0.order;
        let mut entries = self.remove_first(self.resident_len());
        entries.iter_mut().for_each(|entry| entry.position.key = order.key(&entry.flowfile));
        entries.sort_unstable_by(|a, b| a.position.cmp(&b.position));
        other.admit(entries);
        self.runs.into_values().for_each(|run| other.add_run(run));
    }

    /// Adds entries that were not counted before.
    pub fn admit(&mut self, entries: Vec<QueueEntry>) {
        let depth = depth_of(&entries);
        self.shared.0.count.fetch_add(depth.count, Relaxed);
        self.shared.0.bytes.fetch_add(depth.bytes, Relaxed);
        self.restore(entries);
    }

    /// Stops counting entries that have left for good.
    pub fn forget(&mut self, depth: Depth) {
        self.shared.0.count.fetch_sub(depth.count, Relaxed);
        self.shared.0.bytes.fetch_sub(depth.bytes, Relaxed);
    }

    /// Changes how many entries sessions hold.
    pub fn count_taken(&mut self, change: i64) {
        self.shared.0.taken.fetch_add(change as u64, Relaxed);
    }

    /// Puts entries that are still counted back in their places.
    pub fn restore(&mut self, entries: Vec<QueueEntry>) {
        self.weight += entries.iter().map(|entry| entry.flowfile.weight()).sum::<usize>();
        self.resident.insert(entries);
    }

    pub fn resident_len(&self) -> usize {
        self.resident.len()
    }

    /// The entries in memory that are not in flight, in order.
    pub fn resident(&self) -> impl Iterator<Item = (&Position, &FlowFile)> {
        self.resident.iter()
    }

    /// Every entry in memory, in flight or not.
    pub fn in_memory(&self) -> impl Iterator<Item = (&Position, &FlowFile)> {
        let in_flight = self.in_flight.iter().flat_map(|(_, entries)| entries.iter());
        in_flight.map(|entry| (&entry.position, &entry.flowfile)).chain(self.resident())
    }

    /// Takes the first `count` entries out of memory. They stay counted.
    pub fn remove_first(&mut self, count: usize) -> Vec<QueueEntry> {
        let entries = self.resident.remove_first(count);
        self.lighten(entries)
    }

    /// Takes all entries out of memory, and stops counting them.
    pub fn clear_resident(&mut self) -> Vec<QueueEntry> {
        let all = self.remove_first(self.resident_len());
        self.forget(depth_of(&all));
        all
    }

    /// Takes the last `count` entries out of memory. They stay counted.
    pub fn remove_last(&mut self, count: usize) -> Vec<QueueEntry> {
        let entries = self.resident.remove_last(count);
        self.lighten(entries)
    }

    /// Takes the `wanted` entries out of memory. They stay counted.
    pub fn remove_where(&mut self, wanted: impl Fn(&FlowFile) -> bool) -> Vec<QueueEntry> {
        let all = self.remove_first(self.resident_len());
        let (removed, kept) = all.into_iter().partition(|entry| wanted(&entry.flowfile));
        self.restore(kept);
        removed
    }

    fn lighten(&mut self, entries: Vec<QueueEntry>) -> Vec<QueueEntry> {
        self.weight -= entries.iter().map(|entry| entry.flowfile.weight()).sum::<usize>();
        entries
    }

    /// The runs, by the position of their next entry.
    pub fn runs(&self) -> impl Iterator<Item = &Run> {
        self.runs.values()
    }

    pub fn add_run(&mut self, run: Run) {
        self.shared.0.count.fetch_add(run.left().count, Relaxed);
        self.shared.0.bytes.fetch_add(run.left().bytes, Relaxed);
        self.runs.insert(run.cursor.head.clone(), run);
        self.note_runs();
    }

    pub fn remove_run(&mut self, run: &Run) {
        if let Some(run) = self.runs.remove(&run.cursor.head) {
            self.forget(run.left());
        }
        self.note_runs();
    }

    /// Replaces runs when entries only change their place in the store, so the depth stays.
    pub fn exchange_runs(&mut self, old: &[Run], new: impl Iterator<Item = Run>) {
        old.iter().for_each(|run| drop(self.runs.remove(&run.cursor.head)));
        let unfinished = new.filter(|run| run.left().count > 0);
        self.runs.extend(unfinished.map(|run| (run.cursor.head.clone(), run)));
        self.note_runs();
    }

    fn note_runs(&self) {
        self.shared.0.has_runs.store(!self.runs.is_empty(), Relaxed);
    }
}

pub(super) fn depth_of(entries: &[QueueEntry]) -> Depth {
    let bytes = entries.iter().map(|entry| entry.flowfile.content.len()).sum();
    Depth { count: entries.len() as u64, bytes }
}
