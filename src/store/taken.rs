//! Taking FlowFiles from a queue. They stay in the store, and in its snapshots, until a commit
//! consumes them. If a [`Taken`] is dropped, its FlowFiles go back to their positions.

use std::sync::Arc;

use super::error::{Error, Result};
use super::queue::{Queue, QueueEntry, QueueRef, depth_of};
use super::run::{Merge, Run};
use super::{Inner, Store};
use crate::model::FlowFile;

/// The most memory that the FlowFiles of one batch take, unless the first alone takes more.
pub(super) const BATCH_WEIGHT: usize = 8 << 20;

pub(crate) struct Taken<'s> {
    store: &'s Store,
    pub(super) queue: QueueRef,
    /// Identifies the entries among those in flight. `None` once they are no longer in flight.
    ticket: Option<u64>,
    pub(super) entries: Arc<Vec<QueueEntry>>,
    /// The swap files of a queue that was taken whole.
    pub(super) runs: Vec<Run>,
    /// How many entries, from the first, a commit consumes.
    pub used: usize,
    /// How many FlowFiles the queue counts as taken for this.
    counted: u64,
}

impl Store {
    /// The first FlowFiles of `queue`: up to `limit`, and fewer if they are large.
    pub(crate) fn take(&self, queue: &QueueRef, limit: usize) -> Result<Taken<'_>> {
        let mut readers = queue.0.readers.lock();
        loop {
            let mut inner = self.lock()?;
            let held = inner.memory.queue(queue);
            let (ready, more_behind) =
                if held.draining.is_some() { (0, false) } else { ready(held, limit) };
            if more_behind {
                self.swap_in(inner, queue, &mut readers, limit - ready)?;
                continue;
            }
            let entries = inner.memory.change(queue, |queue| queue.remove_first(ready));
            return Ok(self.track_taken(&mut inner, queue, entries, ready as u64));
        }
    }

    /// Those FlowFiles of `queue` that are in memory and `wanted`, wherever they stand in it.
    pub(crate) fn take_where(
        &self,
        queue: &QueueRef,
        wanted: impl Fn(&FlowFile) -> bool,
    ) -> Result<Taken<'_>> {
        let _readers = queue.0.readers.lock();
        let mut inner = self.lock()?;
        let entries = inner.memory.change(queue, |queue| queue.remove_where(wanted));
        let count = entries.len() as u64;
        Ok(self.track_taken(&mut inner, queue, entries, count))
    }

    /// All of `queue`, however large, to be read through [`Taken::all`] and consumed as a whole.
    pub(crate) fn take_all(&self, queue: &QueueRef) -> Result<Taken<'_>> {
        let _readers = queue.0.readers.lock();
        let mut inner = self.lock()?;
        let (entries, runs) = inner.memory.change(queue, |queue| {
            (queue.remove_first(queue.resident_len()), queue.runs().cloned().collect())
        });
        let mut taken = self.track_taken(&mut inner, queue, entries, queue.waiting());
        inner.memory.change(queue, |queue| queue.draining = taken.ticket);
        taken.used = taken.entries.len();
        taken.runs = runs;
        Ok(taken)
    }

    pub(super) fn track_taken(
        &self,
        inner: &mut Inner,
        queue: &QueueRef,
        entries: Vec<QueueEntry>,
        counted: u64,
    ) -> Taken<'_> {
        inner.last_ticket += 1;
        let ticket = inner.last_ticket;
        let entries = Arc::new(entries);
        inner.memory.change(queue, |queue| {
            queue.in_flight.push((ticket, entries.clone()));
            queue.count_taken(counted as i64);
        });
        let queue = queue.clone();
        let ticket = Some(ticket);
        Taken { store: self, queue, ticket, entries, runs: Vec::new(), used: 0, counted }
    }
}

/// How many resident entries make the next batch, and whether swapped ones belong in it too.
fn ready(queue: &Queue, limit: usize) -> (usize, bool) {
    let first_swapped = queue.runs().next().map(|run| &run.cursor.head);
    if first_swapped.is_none() && queue.weight <= BATCH_WEIGHT {
        return (queue.resident_len().min(limit), false);
    }
    let mut count = 0;
    let mut weight = 0;
    for (position, flowfile) in queue.resident().take(limit) {
        if weight >= BATCH_WEIGHT || first_swapped.is_some_and(|first| first < position) {
            break;
        }
        count += 1;
        weight += flowfile.weight();
    }
    (count, first_swapped.is_some() && count < limit && weight < BATCH_WEIGHT)
}

impl Taken<'_> {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Whether a commit would take anything out of the queue.
    pub fn consumes_any(&self) -> bool {
        self.used > 0 || !self.runs.is_empty()
    }

    pub fn get(&self, index: usize) -> &FlowFile {
        &self.entries[index].flowfile
    }

    /// The entries that a commit consumes.
    pub(super) fn inputs(&self) -> &[QueueEntry] {
        &self.entries[..self.used]
    }

    /// Puts back all but the FlowFiles at `places`, which are in ascending order.
    pub fn keep_only(&mut self, places: &[usize]) {
        let all = self.entries.iter().enumerate();
        let others = all.filter(|(at, _)| places.binary_search(at).is_err());
        let others: Vec<_> = others.map(|(_, entry)| entry.clone()).collect();
        self.entries = Arc::new(places.iter().map(|at| self.entries[*at].clone()).collect());
        self.counted -= others.len() as u64;
        self.store.inner.lock().memory.change(&self.queue, |queue| {
            for (_, entries) in queue.in_flight.iter_mut().filter(|it| Some(it.0) == self.ticket) {
                *entries = self.entries.clone();
            }
            queue.count_taken(-(others.len() as i64));
            queue.restore(others);
        });
    }

    /// The swap files of a queue that was taken whole.
    pub fn swap_files(&self) -> impl Iterator<Item = u64> {
        self.runs.iter().map(Run::file)
    }

    /// Every FlowFile in order, swapped ones included. One that is in memory comes with its index
    /// among the entries. A damaged swap file is set aside.
    pub fn all(&self) -> impl Iterator<Item = Result<(FlowFile, Option<u32>)>> {
        let mut resident = self.entries.iter().zip(0..).peekable();
        let mut swapped = Merge::of(&self.runs);
        std::iter::from_fn(move || {
            if let Some((entry, place)) = resident.next_if(|(entry, _)| swapped.follows(entry)) {
                return Some(Ok((entry.flowfile.clone(), Some(place))));
            }
            Some(match swapped.next(&self.store.folder).transpose()? {
                Ok(entry) => Ok((entry.flowfile, None)),
                Err(Error::Damaged(damage)) => {
                    self.store.set_aside(&self.queue, &damage).and(Err(damage.into()))
                }
                Err(error) => Err(error),
            })
        })
    }

    /// Ends the take, because the entries are now in a run of the same queue.
    pub(super) fn swapped(&mut self, inner: &mut Inner) {
        let ticket = self.ticket.take();
        inner.memory.change(&self.queue, |queue| queue.in_flight.retain(|it| Some(it.0) != ticket));
    }

    /// Ends the take: the used entries leave the queue, and the others go back into it.
    pub(super) fn settle(&mut self, inner: &mut Inner) {
        let Some(ticket) = self.ticket.take() else { return };
        let (used, unused) = self.entries.split_at(self.used);
        inner.memory.change(&self.queue, |queue| {
            queue.in_flight.retain(|(other, _)| *other != ticket);
            queue.restore(unused.to_vec());
            queue.forget(depth_of(used));
            self.runs.iter().for_each(|run| queue.remove_run(run));
            queue.draining.take_if(|holder| *holder == ticket);
            queue.count_taken(-(self.counted as i64));
        });
    }
}

impl Drop for Taken<'_> {
    fn drop(&mut self) {
        if self.ticket.is_some() {
            self.used = 0;
            self.runs = Vec::new();
            self.settle(&mut self.store.inner.lock());
        }
    }
}
