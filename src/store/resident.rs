//! A queue's entries in memory, in order.
//!
//! Most entries arrive in order: all those of a FIFO queue, and all that come back from swap files.
//! They go in a deque, and only the others pay for a tree.

use std::collections::{BTreeMap, VecDeque};

use super::queue::{Entry, Position};
use crate::model::FlowFile;

#[derive(Default)]
pub(super) struct Resident {
    line: VecDeque<Entry>,
    tree: BTreeMap<Position, FlowFile>,
}

impl Resident {
    pub fn len(&self) -> usize {
        self.line.len() + self.tree.len()
    }

    pub fn insert(&mut self, entries: Vec<Entry>) {
        let (Some(first), Some(last)) = (entries.first(), entries.last()) else { return };
        let is_sorted = entries.is_sorted_by(|a, b| a.position < b.position);
        match self.line.front().zip(self.line.back()).filter(|_| is_sorted) {
            None if is_sorted => self.line = entries.into(),
            Some((_, back)) if back.position < first.position => self.line.extend(entries),
            Some((front, _)) if last.position < front.position => {
                entries.into_iter().rev().for_each(|entry| self.line.push_front(entry));
            }
            _ => self.tree.extend(entries.into_iter().map(|it| (it.position, it.flowfile))),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Position, &FlowFile)> {
        let mut line = self.line.iter().map(|it| (&it.position, &it.flowfile)).peekable();
        let mut tree = self.tree.iter().peekable();
        std::iter::from_fn(move || {
            let is_first = |(position, _): &(_, _)| tree.peek().is_none_or(|it| *position < it.0);
            line.next_if(is_first).or_else(|| tree.next())
        })
    }

    pub fn remove_first(&mut self, count: usize) -> Vec<Entry> {
        if !self.tree.is_empty() {
            gather(count, || self.pop_first())
        } else if count == self.line.len() {
            std::mem::take(&mut self.line).into()
        } else {
            self.line.drain(..count).collect()
        }
    }

    /// The result is in queue order, not reversed.
    pub fn remove_last(&mut self, count: usize) -> Vec<Entry> {
        if self.tree.is_empty() {
            return self.line.split_off(self.line.len() - count).into();
        }
        let mut entries = gather(count, || self.pop_last());
        entries.reverse();
        entries
    }

    fn pop_first(&mut self) -> Option<Entry> {
        let rival = self.line.front().map(|entry| &entry.position);
        let first = self.tree.first_entry().filter(|it| rival.is_none_or(|rival| it.key() < rival));
        first.map(|it| entry(it.remove_entry())).or_else(|| self.line.pop_front())
    }

    fn pop_last(&mut self) -> Option<Entry> {
        let rival = self.line.back().map(|entry| &entry.position);
        let last = self.tree.last_entry().filter(|it| rival.is_none_or(|rival| it.key() > rival));
        last.map(|it| entry(it.remove_entry())).or_else(|| self.line.pop_back())
    }
}

fn gather(count: usize, next: impl FnMut() -> Option<Entry>) -> Vec<Entry> {
    let mut entries = Vec::with_capacity(count);
    entries.extend(std::iter::from_fn(next).take(count));
    entries
}

fn entry((position, flowfile): (Position, FlowFile)) -> Entry {
    Entry { position, flowfile }
}
