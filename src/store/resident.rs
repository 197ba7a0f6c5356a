//! A queue's entries in memory, in order.
//!
//! Most entries arrive in order: all those of a FIFO queue, and all that come back from swap files.
//! They go in a deque, and only the others pay for a tree.

use std::collections::{BTreeMap, VecDeque};

use super::queue::{Position, QueueEntry};
use crate::model::FlowFile;

#[derive(Default)]
pub(super) struct Resident {
    deque: VecDeque<QueueEntry>,
    tree: BTreeMap<Position, FlowFile>,
}

impl Resident {
    pub fn len(&self) -> usize {
        self.deque.len() + self.tree.len()
    }

    pub fn insert(&mut self, entries: Vec<QueueEntry>) {
        let (Some(first), Some(last)) = (entries.first(), entries.last()) else { return };
        let is_sorted = entries.is_sorted_by(|a, b| a.position < b.position);
        match self.deque.front().zip(self.deque.back()).filter(|_| is_sorted) {
            None if is_sorted => self.deque = entries.into(),
            Some((_, back)) if back.position < first.position => self.deque.extend(entries),
            Some((front, _)) if last.position < front.position => {
                entries.into_iter().rev().for_each(|entry| self.deque.push_front(entry));
            }
            _ => self.tree.extend(entries.into_iter().map(|it| (it.position, it.flowfile))),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Position, &FlowFile)> {
        let mut deque = self.deque.iter().map(|it| (&it.position, &it.flowfile)).peekable();
        let mut tree = self.tree.iter().peekable();
        std::iter::from_fn(move || {
            let is_first = |(position, _): &(_, _)| tree.peek().is_none_or(|it| *position < it.0);
            deque.next_if(is_first).or_else(|| tree.next())
        })
    }

    pub fn remove_first(&mut self, count: usize) -> Vec<QueueEntry> {
        if !self.tree.is_empty() {
            gather(count, || self.pop_first())
        } else if count == self.deque.len() {
            std::mem::take(&mut self.deque).into()
        } else {
            self.deque.drain(..count).collect()
        }
    }

    /// The result is in queue order, not reversed.
    pub fn remove_last(&mut self, count: usize) -> Vec<QueueEntry> {
        if self.tree.is_empty() {
            return self.deque.split_off(self.deque.len() - count).into();
        }
        let mut entries = gather(count, || self.pop_last());
        entries.reverse();
        entries
    }

    fn pop_first(&mut self) -> Option<QueueEntry> {
        let rival = self.deque.front().map(|entry| &entry.position);
        let first = self.tree.first_entry().filter(|it| rival.is_none_or(|rival| it.key() < rival));
        first.map(|it| entry(it.remove_entry())).or_else(|| self.deque.pop_front())
    }

    fn pop_last(&mut self) -> Option<QueueEntry> {
        let rival = self.deque.back().map(|entry| &entry.position);
        let last = self.tree.last_entry().filter(|it| rival.is_none_or(|rival| it.key() > rival));
        last.map(|it| entry(it.remove_entry())).or_else(|| self.deque.pop_back())
    }
}

fn gather(count: usize, next: impl FnMut() -> Option<QueueEntry>) -> Vec<QueueEntry> {
    let mut entries = Vec::with_capacity(count);
    entries.extend(std::iter::from_fn(next).take(count));
    entries
}

fn entry((position, flowfile): (Position, FlowFile)) -> QueueEntry {
    QueueEntry { position, flowfile }
}
