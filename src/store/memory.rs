//! What a store holds in memory: its queues, and the state of its processors.

use foldhash::{HashMap, HashSet};

use super::queue::{Depth, Queue, QueueRef};
use super::run::Run;
use super::state::States;
use crate::model::Order;

/// The threshold of a queue that no running flow has claimed.
const PARKED_SWAP_THRESHOLD: usize = 20_000;

#[derive(Default)]
pub(crate) struct Memory {
    queues: Vec<Queue>,
    indexes: HashMap<String, usize>,
    /// The memory that all resident entries take.
    weight: usize,
    pub(super) states: States,
    /// Damaged swap files, with their queue. They and their content are kept for salvage.
    pub(super) set_aside: Vec<(String, Run)>,
}

/// A queue at one moment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct QueueStatus {
    pub name: String,
    pub depth: Depth,
    /// How many of its FlowFiles are in swap files.
    pub swapped: u64,
    /// How many more are in damaged swap files.
    pub set_aside: u64,
}

impl Memory {
    pub(super) fn queues(&self) -> &[Queue] {
        &self.queues
    }

    pub(super) fn queue_refs(&self) -> Vec<QueueRef> {
        self.queues.iter().map(|queue| queue.shared.clone()).collect()
    }

    pub(super) fn queue(&self, queue: &QueueRef) -> &Queue {
        &self.queues[queue.0.index]
    }

    /// False once the queue has been claimed or renamed since `queue` was handed out.
    pub(super) fn is_current(&self, queue: &QueueRef) -> bool {
        self.queue(queue).shared == *queue
    }

    pub(super) fn weight(&self) -> usize {
        self.weight
    }

    pub(super) fn change<T>(&mut self, queue: &QueueRef, edit: impl FnOnce(&mut Queue) -> T) -> T {
        let queue = &mut self.queues[queue.0.index];
        self.weight -= queue.weight;
        let result = edit(queue);
        self.weight += queue.weight;
        result
    }

    /// The queue called `name`, which is created if there is none.
    pub(super) fn named(&mut self, name: &str) -> QueueRef {
        let index = *self.indexes.entry(name.to_owned()).or_insert(self.queues.len());
        if index == self.queues.len() {
            self.queues.push(Queue::new(index, name, Order::Fifo, PARKED_SWAP_THRESHOLD));
        }
        self.queues[index].shared.clone()
    }

    pub(super) fn find(&self, name: &str) -> Option<&Queue> {
        Some(&self.queues[*self.indexes.get(name)?])
    }

    /// Gives a queue its order and threshold. References to it from before must not be used.
    pub(super) fn configure(&mut self, name: &str, order: Order, threshold: usize) -> QueueRef {
        let old = self.named(name);
        self.change(&old, |queue| {
            let new = Queue::new(old.0.index, name, order, threshold);
            std::mem::replace(queue, new).move_into(queue);
            queue.shared.clone()
        })
    }

    /// Moves what one queue holds into another, where each entry keeps its time of arrival.
    pub(super) fn move_queue(&mut self, from: &str, to: &str) {
        self.move_set_aside(from, to);
        let from = self.named(from);
        let to = self.named(to);
        let empty = Queue::new(from.0.index, from.name(), Order::Fifo, PARKED_SWAP_THRESHOLD);
        let old = self.change(&from, |queue| std::mem::replace(queue, empty));
        self.change(&to, |queue| old.move_into(queue));
    }

    pub(super) fn move_set_aside(&mut self, from: &str, to: &str) {
        let aside = self.set_aside.iter_mut().filter(|(queue, _)| queue == from);
        aside.for_each(|(queue, _)| *queue = to.to_owned());
    }

    pub fn statuses(&self) -> Vec<QueueStatus> {
        let status = |queue: &Queue| {
            let name = queue.shared.name();
            let aside = self.set_aside.iter().filter(|(from, _)| from == name);
            QueueStatus {
                name: name.to_owned(),
                depth: queue.shared.depth(),
                swapped: queue.runs().map(|run| run.left().count).sum(),
                set_aside: aside.map(|(_, run)| run.left().count).sum(),
            }
        };
        self.queues.iter().map(status).collect()
    }

    /// The first FlowFile that the queue called `name` has in memory.
    pub fn first_resident(&self, name: &str) -> Option<&crate::model::FlowFile> {
        self.find(name)?.resident().next().map(|(_, flowfile)| flowfile)
    }

    /// The earliest entry date among the FlowFiles that the queue called `name` has in memory.
    pub fn oldest_entry_date(&self, name: &str) -> Option<i64> {
        self.find(name)?.in_memory().map(|(_, flowfile)| flowfile.entry_date).min()
    }

    /// The processors and flows that have a state.
    pub fn actors(&self) -> impl Iterator<Item = &str> {
        self.states.iter().map(|(actor, _)| actor.as_str())
    }

    pub fn has_state(&self, actor: &str) -> bool {
        self.states.get(actor).is_some()
    }

    /// The value of one of the keys in [`Self::resident_state`].
    pub fn state_value(&self, actor: &str, key: &[u8]) -> Option<&[u8]> {
        self.states.get(actor)?.resident.entries.get(key)?.as_deref()
    }

    /// The part of a state that the engine reads: all of a flow's, and a few keys of a processor's.
    pub fn resident_state(&self, actor: &str) -> impl Iterator<Item = (&[u8], &[u8])> {
        let entries = self.states.get(actor).into_iter().flat_map(|it| &it.resident.entries);
        entries.filter_map(|(key, value)| Some((&key[..], value.as_deref()?)))
    }

    fn all_runs(&self) -> impl Iterator<Item = &Run> {
        self.queues.iter().flat_map(Queue::runs).chain(self.set_aside.iter().map(|(_, run)| run))
    }

    /// For each content file, how many of its bytes are pointed to. Clones count again.
    pub(super) fn live_content(&self) -> HashMap<u64, u64> {
        let in_memory = self.queues.iter().flat_map(Queue::in_memory);
        let pointers = in_memory.filter_map(|(_, f)| Some((f.content.file()?, f.content.len())));
        let swapped = self.all_runs().flat_map(|run| run.info.content.iter().copied());
        let mut live = HashMap::default();
        for (file, bytes) in pointers.chain(swapped) {
            let total: &mut u64 = live.entry(file).or_default();
            *total = total.saturating_add(bytes);
        }
        live
    }

    /// The content, swap and state files that are needed.
    pub(super) fn live_files(&self) -> HashSet<u64> {
        let swap = self.all_runs().map(|run| run.info.file);
        let state = self.states.files().map(|file| file.record.file);
        self.live_content().into_keys().chain(swap).chain(state).collect()
    }
}
