//! Taking FlowFiles from anywhere in a queue, by their sort keys.
//!
//! A run can only be read from its cursor on. So a run that holds a wanted FlowFile is rewritten
//! without it, and the FlowFile is swapped in through a run of its own. The work for one FlowFile is
//! bounded by the size of a run, which a low swap threshold keeps small.

use super::Store;
use super::error::{Error, Result};
use super::folder::Written;
use super::format::{Frame, Unsealed};
use super::queue::{QueueEntry, QueueRef};
use super::run::{Merge, Run, RunReader};
use super::taken::{BATCH_WEIGHT, Taken};
use crate::model::SortKey;

/// One call rewrites about this many runs at most.
const MOST_RUNS: usize = 8;

/// What has been read out of some runs, and the runs that are to replace those.
#[derive(Default)]
struct Extraction {
    found: Vec<QueueEntry>,
    old: Vec<Run>,
    new: Vec<Run>,
    written: Written,
}

impl Store {
    /// Takes the FlowFiles that have the sort keys `wanted`, which must be in ascending order.
    /// Also returns how many of the keys it has looked for: the first at least.
    pub(crate) fn take_by_keys(
        &self,
        queue: &QueueRef,
        wanted: &[SortKey],
    ) -> Result<(Taken<'_>, usize)> {
        let mut readers = queue.0.readers.lock();
        self.swap_in_front(queue, &mut readers, wanted)?;
        let inner = self.lock()?;
        let runs = inner.memory.queue(queue).runs();
        let runs: Vec<Run> = runs.filter(|run| may_hold_any(run, wanted)).cloned().collect();
        drop(inner);

        let mut searched = wanted.len();
        let mut extraction = Extraction::default();
        for run in runs {
            let earlier = wanted.partition_point(|key| *key < run.cursor.head.key);
            if earlier > 0 && extraction.is_large() {
                searched = earlier;
                break;
            }
            match self.extract(queue, run, wanted, &mut extraction) {
                Err(Error::Damaged(damage)) => self.set_aside(queue, &damage)?,
                other => other?,
            }
        }
        self.swap_in_extracted(queue, extraction)?;

        let wanted = &wanted[..searched];
        let order = &queue.0.order;
        let mut inner = self.lock()?;
        let entries = inner.memory.change(queue, |queue| {
            queue.remove_where(|flowfile| wanted.binary_search(&order.key(flowfile)).is_ok())
        });
        let count = entries.len() as u64;
        Ok((self.track_taken(&mut inner, queue, entries, count), searched))
    }

    /// Swaps in the front of the queue if a wanted FlowFile may be there. So FlowFiles that leave in
    /// about the queue's order cost no rewrite.
    fn swap_in_front(
        &self,
        queue: &QueueRef,
        readers: &mut Vec<RunReader>,
        wanted: &[SortKey],
    ) -> Result<()> {
        let inner = self.lock()?;
        let held = inner.memory.queue(queue);
        let Some(first) = held.runs().next().filter(|run| may_hold_any(run, wanted)) else {
            return Ok(());
        };
        let ahead = held.resident().take_while(|(at, _)| **at < first.cursor.head).count();
        // Swapping out leaves this many in memory. Any more would only be written again.
        let staying = queue.0.swap_threshold / 2;
        if ahead > staying / 2 {
            return Ok(());
        }
        self.swap_in(inner, queue, readers, staying - ahead)
    }

    /// Adds `run` to `extraction`, unless it is small and holds nothing that is wanted. A large run
    /// is cut into small ones either way, so that it is read whole only once.
    fn extract(
        &self,
        queue: &QueueRef,
        run: Run,
        wanted: &[SortKey],
        extraction: &mut Extraction,
    ) -> Result<()> {
        let mut merge = Merge::of(std::slice::from_ref(&run));
        let mut found = Vec::new();
        let mut rest = Vec::new();
        while merge.head().is_some() {
            let mut entries = self.read_some(&mut merge, queue.0.swap_threshold)?;
            let is_wanted = |it: &mut QueueEntry| wanted.binary_search(&it.position.key).is_ok();
            found.extend(entries.extract_if(.., is_wanted));
            if found.is_empty() && rest.is_empty() && merge.head().is_none() {
                return Ok(());
            }
            rest.extend(self.write_sorted(&entries, &queue.0.order, &mut extraction.written)?);
        }
        extraction.found.append(&mut found);
        extraction.new.append(&mut rest);
        extraction.old.push(run);
        Ok(())
    }

    fn swap_in_extracted(&self, queue: &QueueRef, extraction: Extraction) -> Result<()> {
        let Extraction { mut found, old, mut new, mut written } = extraction;
        if old.is_empty() {
            return Ok(());
        }
        let own = self.write_run(&mut found, &queue.0.order, &mut written)?;
        new.extend(own.clone());
        self.replace(queue, None, &old, new, &written)?;
        let Some(own) = own else { return Ok(()) };

        let cursors = vec![(own.file(), own.left().count)];
        let frame = Unsealed::new(&Frame::SwapIn { queue: queue.name().to_owned(), cursors }, 0)?;
        let mut inner = self.lock()?;
        self.append(&mut inner, frame, &Written::default(), found.len())?;
        inner.memory.change(queue, |queue| {
            queue.exchange_runs(&[own], std::iter::empty());
            queue.restore(found);
        });
        Ok(())
    }
}

impl Extraction {
    fn is_large(&self) -> bool {
        let weight: usize = self.found.iter().map(|entry| entry.flowfile.weight()).sum();
        self.old.len() >= MOST_RUNS || weight >= BATCH_WEIGHT
    }
}

fn may_hold_any(run: &Run, wanted: &[SortKey]) -> bool {
    let first = wanted.partition_point(|key| *key < run.cursor.head.key);
    wanted.get(first).is_some_and(|key| *key <= run.info.last.key)
}
