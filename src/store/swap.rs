//! Swapping: a queue's last entries go to disk as runs, and come back as its order reaches them.
//!
//! Each move is a frame of the log, so the log alone decides which swap files count and how far
//! they have been read. Whoever changes a queue's runs holds its `readers`.

use parking_lot::MutexGuard;

use super::content::{ContentReader, ContentWriter};
use super::error::{Damage, Error, Result, unless_lost};
use super::folder::Written;
use super::format::{Frame, Kind, OrderRecord, Unsealed};
use super::queue::{Queue, QueueEntry, QueueRef};
use super::run::{Merge, Run, RunReader, RunWriter};
use super::taken::{BATCH_WEIGHT, Taken};
use super::{Inner, Store};
use crate::model::{Content, Location, Order};

/// The fewest entries that are swapped in at a time, unless half the threshold is less.
const LEAST_SWAP_IN: usize = 256;

impl Store {
    /// Claims the queue called `name`, and creates it if needed. Swap files that are in another
    /// order are sorted again one by one, so a crash loses none of that work.
    pub(crate) fn queue(&self, name: &str, order: Order, threshold: usize) -> Result<QueueRef> {
        let wanted = OrderRecord::from(&order);
        // Another thread may be swapping or compacting the unclaimed queue. Wait for it.
        let unclaimed = self.lock()?.memory.named(name);
        let _upkeep = unclaimed.0.readers.lock();
        let mut inner = self.lock()?;
        let queue = inner.memory.configure(name, order, threshold);
        // This breaks the lock order, but no other thread can know the new `readers` yet.
        let readers = queue.0.readers.lock();
        let runs = inner.memory.queue(&queue).runs();
        let stale: Vec<_> =
            runs.filter(|run| OrderRecord::from(&run.info.order) != wanted).cloned().collect();
        drop(inner);
        for run in stale {
            self.unless_damaged(&queue, || self.sort_again(&queue, run))?;
        }
        drop(readers);
        // A merge that a kill cut short is left to a later commit, so that starting stays quick.
        let swapped = self.swap_excess_with(std::slice::from_ref(&queue), 2 * self.settings.fan_in);
        super::ignore_full_disk(swapped)?;
        Ok(queue)
    }

    fn sort_again(&self, queue: &QueueRef, run: Run) -> Result<()> {
        let mut written = Written::default();
        let mut sorted = Vec::new();
        let order = &queue.0.order;
        let mut merge = Merge::of(std::slice::from_ref(&run));
        while merge.head().is_some() {
            let entries = self.read_some(&mut merge, self.settings.swap_file_count)?.into_iter();
            let entries = entries.map(|e| QueueEntry::new(e.flowfile, order, e.position.arrival));
            sorted.extend(self.write_run(&mut entries.collect::<Vec<_>>(), order, &mut written)?);
        }
        self.replace(queue, None, &[run], sorted, &written)
    }

    pub(super) fn read_some(&self, merge: &mut Merge, limit: usize) -> Result<Vec<QueueEntry>> {
        let mut entries = Vec::with_capacity(limit.min(1024));
        let mut weight = 0;
        while entries.len() < limit && weight < BATCH_WEIGHT {
            let Some(entry) = merge.next(&self.folder)? else { break };
            weight += entry.flowfile.weight();
            entries.push(entry);
        }
        Ok(entries)
    }

    /// Brings the first `count` swapped entries of `queue` back to memory.
    pub(super) fn swap_in(
        &self,
        inner: MutexGuard<'_, Inner>,
        queue: &QueueRef,
        readers: &mut Vec<RunReader>,
        count: usize,
    ) -> Result<()> {
        let count = count.max(LEAST_SWAP_IN.min(queue.0.swap_threshold / 2));
        let before = leading_runs(inner.memory.queue(queue), count as u64);
        drop(inner);
        let place = |run: &Run| (run.info.file, run.cursor.read);
        let mut cached: foldhash::HashMap<_, _> =
            readers.drain(..).map(|r| (place(&r.run), r)).collect();
        let reader =
            |run: &Run| cached.remove(&place(run)).unwrap_or_else(|| RunReader::new(run.clone()));
        let mut merge = Merge::new(before.iter().map(reader));
        let entries = match self.read_some(&mut merge, count) {
            Err(Error::Damaged(damage)) => return self.set_aside(queue, &damage),
            read => read?,
        };
        *readers = merge.into_readers();

        let unmoved: foldhash::HashSet<_> = before.iter().map(place).collect();
        let moved =
            readers.iter().map(|reader| place(&reader.run)).filter(|at| !unmoved.contains(at));
        let frame = Frame::SwapIn { queue: queue.name().to_owned(), cursors: moved.collect() };
        let frame = Unsealed::new(&frame, 0)?;
        let mut inner = self.lock()?;
        self.append(&mut inner, frame, &Written::default(), entries.len())?;
        inner.memory.change(queue, |queue| {
            queue.exchange_runs(&before, readers.iter().map(|reader| reader.run.clone()));
            queue.restore(entries);
        });
        Ok(())
    }

    /// Swaps until the `crowded` queues are within their thresholds, and all within `queue_memory`.
    pub(super) fn swap_excess(&self, crowded: &[QueueRef]) -> Result<()> {
        self.swap_excess_with(crowded, self.settings.fan_in)
    }

    fn swap_excess_with(&self, crowded: &[QueueRef], fan_in: usize) -> Result<()> {
        for queue in crowded {
            let threshold = queue.0.swap_threshold;
            let excess = |queue: &Queue| match queue.resident_len() {
                len if len > threshold => len - threshold / 2,
                _ => 0,
            };
            while self.stop_on(self.swap_out(queue, excess, fan_in))? {}
        }
        loop {
            let inner = self.lock()?;
            let heavy = inner.memory.weight() as u64 > self.settings.queue_memory;
            let heaviest = inner.memory.queues().iter().max_by_key(|queue| queue.weight);
            let Some(queue) = heaviest.filter(|_| heavy).map(|queue| queue.shared.clone()) else {
                return Ok(());
            };
            drop(inner);
            self.stop_on(self.swap_out(&queue, |queue| queue.resident_len().div_ceil(2), fan_in))?;
        }
    }

    /// Writes one swap file of at most `excess` entries, and says whether there were any.
    /// Then it merges runs wherever `fan_in` of them overlap.
    fn swap_out(
        &self,
        queue: &QueueRef,
        excess: impl Fn(&Queue) -> usize,
        fan_in: usize,
    ) -> Result<bool> {
        let _readers = queue.0.readers.lock();
        let mut inner = self.lock()?;
        if !inner.memory.is_current(queue) {
            return Ok(false);
        }
        let count = excess(inner.memory.queue(queue)).min(self.settings.swap_file_count);
        if count > 0 {
            let entries = inner.memory.change(queue, |queue| queue.remove_last(count));
            let first = &entries[0].position;
            let is_last = inner.memory.queue(queue).runs().all(|run| run.info.last < *first);
            let taken = self.track_taken(&mut inner, queue, entries, 0);
            drop(inner);
            let entries = &taken.entries;
            let order = &queue.0.order;
            let mut written = Written::default();
            // While the queue is in arrival order, its content is read from the disk sequentially.
            let stays_in_line = is_last && entries.is_sorted_by_key(|it| it.position.arrival);
            let run = if !stays_in_line && entries.iter().any(|it| self.is_inlined(it, order)) {
                self.write_run(&mut entries.to_vec(), order, &mut written)?
            } else {
                self.write_sorted(entries, order, &mut written)?
            };
            self.replace(queue, Some(taken), &[], run.into_iter().collect(), &written)?;
            inner = self.lock()?;
        }
        while let Some(runs) = overlapping(inner.memory.queue(queue), fan_in) {
            drop(inner);
            self.rewrite(queue, &runs, 1, |_| false)?;
            inner = self.lock()?;
        }
        Ok(count > 0)
    }

    /// Sorts `entries` into a new run.
    pub(super) fn write_run(
        &self,
        entries: &mut [QueueEntry],
        order: &Order,
        written: &mut Written,
    ) -> Result<Option<Run>> {
        let inlined = entries.iter_mut().filter(|entry| self.is_inlined(entry, order));
        self.copy_contents(inlined.map(|entry| &mut entry.flowfile.content), written)?;
        entries.sort_unstable_by(|a, b| a.position.cmp(&b.position));
        self.write_sorted(entries, order, written)
    }

    /// Whether to copy the entry's content into its run. Otherwise each tiny content would cost a
    /// block read. A FIFO queue needs no copy, because neighbours share their blocks.
    fn is_inlined(&self, QueueEntry { flowfile, .. }: &QueueEntry, order: &Order) -> bool {
        let is_tiny = flowfile.content.len() <= self.settings.inline_bytes as u64;
        is_tiny && flowfile.content.file().is_some() && *order != Order::Fifo
    }

    pub(super) fn write_sorted(
        &self,
        entries: &[QueueEntry],
        order: &Order,
        written: &mut Written,
    ) -> Result<Option<Run>> {
        let mut writer = RunWriter::new(&self.folder, order, 0)?;
        writer.extend(entries)?;
        let run = writer.finish(written)?;
        self.limit_open_files(written)?;
        Ok(run)
    }

    /// Points each stored content to a copy of itself, reading them in the order of the disk.
    pub(super) fn copy_contents<'a>(
        &self,
        contents: impl Iterator<Item = &'a mut Content>,
        written: &mut Written,
    ) -> Result<()> {
        let mut stored: Vec<_> = contents.filter(|content| content.file().is_some()).collect();
        stored.sort_unstable_by_key(|content| match content.0 {
            Location::Stored { extent, offset, .. } => (extent.file, extent.start, offset),
            _ => (0, 0, 0),
        });
        let mut reader = self.reader();
        stored.into_iter().try_for_each(|content| self.copy_content(content, &mut reader, written))
    }

    /// Damaged content stays where it is, to fail the step that reads it.
    fn copy_content(
        &self,
        content: &mut Content,
        reader: &mut ContentReader<'_>,
        written: &mut Written,
    ) -> Result<()> {
        let copy = if content.len() <= self.settings.inline_bytes as u64 {
            reader.read(content).map(|bytes| Content::inline(&bytes))
        } else {
            let mut writer = ContentWriter::new(self);
            let copied = reader.each_chunk(content, |chunk| writer.push(chunk));
            copied.and_then(|()| writer.finish(written))
        };
        if let Some(copy) = unless_lost(copy)? {
            *content = copy;
        }
        Ok(())
    }

    /// Merges `runs`, which share an order, into one run that is `levels_up` levels higher. Content
    /// in the files to `evacuate` is copied. A damaged run is set aside instead.
    pub(super) fn rewrite(
        &self,
        queue: &QueueRef,
        runs: &[Run],
        levels_up: u8,
        evacuate: impl Fn(u64) -> bool,
    ) -> Result<()> {
        self.unless_damaged(queue, || {
            let mut merge = Merge::of(runs);
            let mut reader = self.reader();
            let mut written = Written::default();
            let level = runs[0].info.level.saturating_add(levels_up);
            let mut writer = RunWriter::new(&self.folder, &runs[0].info.order, level)?;
            while let Some(mut entry) = merge.next(&self.folder)? {
                if entry.flowfile.content.file().is_some_and(&evacuate) {
                    self.copy_content(&mut entry.flowfile.content, &mut reader, &mut written)?;
                }
                writer.push(entry)?;
            }
            let run = writer.finish(&mut written)?;
            self.replace(queue, None, runs, run.into_iter().collect(), &written)
        })
    }

    /// Logs that the runs in `new` now hold what `taken` and the runs in `old` held.
    pub(super) fn replace(
        &self,
        queue: &QueueRef,
        mut taken: Option<Taken<'_>>,
        old: &[Run],
        new: Vec<Run>,
        written: &Written,
    ) -> Result<()> {
        let entries = taken.as_ref().map_or(&[][..], |taken| &taken.entries);
        let frame = Frame::SwapOut {
            queue: queue.name().to_owned(),
            flowfiles: entries.iter().map(|entry| entry.flowfile.id).collect(),
            replaced: old.iter().map(|run| run.info.file).collect(),
            runs: new.iter().map(Run::record).collect(),
            extents: written.extents.iter().map(|extent| (*extent).into()).collect(),
        };
        let frame = Unsealed::new(&frame, 0)?;
        let steps = entries.len();
        let mut inner = self.lock()?;
        inner.tail.content += if old.is_empty() { 0 } else { written.bytes };
        let number = self.append(&mut inner, frame, written, steps)?;
        let new = new.into_iter().map(|run| run.in_frame(number));
        inner.memory.change(queue, |queue| queue.exchange_runs(old, new));
        if let Some(taken) = &mut taken {
            taken.swapped(&mut inner);
        }
        Ok(())
    }

    /// Runs `work`. If it meets a damaged swap file, sets that file aside.
    fn unless_damaged(&self, queue: &QueueRef, work: impl FnOnce() -> Result<()>) -> Result<()> {
        match work() {
            Err(Error::Damaged(damage)) => self.set_aside(queue, &damage),
            other => other,
        }
    }

    pub(super) fn set_aside(&self, queue: &QueueRef, damage: &Damage) -> Result<()> {
        let mut inner = self.lock()?;
        let named = |run: &&Run| self.folder.path(Kind::Swap, run.info.file) == damage.path;
        let run = inner.memory.queue(queue).runs().find(named).cloned();
        let run = run.ok_or_else(|| damage.clone())?;
        let name = queue.name().to_owned();
        let frame =
            Unsealed::new(&Frame::SetAside { queue: name.clone(), file: run.info.file }, 0)?;
        self.append(&mut inner, frame, &Written::default(), 0)?;
        tracing::error!(
            "{damage}; the {} FlowFiles of the queue {name} in that file are set aside for `flowfile store salvage`",
            run.left().count
        );
        inner.memory.change(queue, |queue| queue.remove_run(&run));
        inner.memory.set_aside.push((name, run));
        Ok(())
    }
}

/// The runs that can hold any of the first `count` swapped entries.
fn leading_runs(queue: &Queue, count: u64) -> Vec<Run> {
    let mut runs = Vec::new();
    let mut held = 0;
    let mut end = None;
    for run in queue.runs() {
        if held >= count && end.is_some_and(|end| end < &run.cursor.head) {
            break;
        }
        if held < count {
            held += run.left().count;
            end = end.max(Some(&run.info.last));
        }
        runs.push(run.clone());
    }
    runs
}

/// `fan_in` runs of one level that would all be open at once, if there are that many. Runs that
/// follow each other, as those of a FIFO queue do, are read one at a time and need no merge.
fn overlapping(queue: &Queue, fan_in: usize) -> Option<Vec<Run>> {
    if queue.draining.is_some() {
        return None;
    }
    let order = OrderRecord::from(&queue.shared.0.order);
    let mut open: Vec<&Run> = Vec::new();
    for run in queue.runs() {
        open.retain(|earlier| earlier.info.last > run.cursor.head);
        open.push(run);
        let peers = || open.iter().filter(|other| other.info.level == run.info.level);
        if open.len() >= fan_in && peers().count() >= fan_in {
            let same_order = peers().all(|peer| OrderRecord::from(&peer.info.order) == order);
            return same_order.then(|| peers().map(|run| (*run).clone()).collect());
        }
    }
    None
}
