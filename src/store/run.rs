//! Swap files. Each is a *run*: entries in their queue's order, written once and read in blocks.

use std::cmp::Ordering;
use std::collections::binary_heap::PeekMut;
use std::collections::{BTreeMap, BinaryHeap};
use std::sync::Arc;

use super::disk::Handle;
use super::error::{Damage, Error, Result};
use super::folder::{Folder, NewFile, Written};
use super::format::{
    EntryBlock, Header, IdRange, Kind, Malformed, RunRecord, Unsealed, find_block, read_block,
};
use super::queue::{Depth, Position, QueueEntry};
use crate::model::{FlowFile, Order};

/// The memory that one block's entries take. A merge holds one block of each of its runs.
const BLOCK_WEIGHT: usize = 48 << 10;
/// How many bytes of blocks are gathered for one write.
const WRITE_BYTES: usize = 256 << 10;

#[derive(Clone, Debug)]
pub(crate) struct Run {
    pub(super) info: Arc<RunInfo>,
    pub(super) cursor: Cursor,
}

#[derive(Clone, Debug)]
pub(super) struct RunInfo {
    pub file: u64,
    pub order: Order,
    /// How many times its entries have been merged.
    pub level: u8,
    /// The frame that added it, which staged entries arrived in.
    pub frame: u64,
    pub count: u64,
    /// Bounds the ids of its entries.
    pub ids: IdRange,
    pub last: Position,
    /// The content files that its entries point to, and how many bytes of each.
    pub content: Vec<(u64, u64)>,
}

/// The first entry of a run that has not been swapped in.
#[derive(Clone, Debug)]
pub(super) struct Cursor {
    /// How many entries lie before it: in the run, and in its block.
    pub read: u64,
    pub skip: u64,
    /// The offset of its block.
    pub block: u64,
    pub bytes_left: u64,
    pub head: Position,
}

impl Run {
    pub(crate) fn left(&self) -> Depth {
        Depth { count: self.info.count - self.cursor.read, bytes: self.cursor.bytes_left }
    }

    pub(crate) fn file(&self) -> u64 {
        self.info.file
    }

    pub(crate) fn ids(&self) -> IdRange {
        self.info.ids
    }

    /// Gives a new run the number of the frame that adds it.
    pub(super) fn in_frame(mut self, frame: u64) -> Self {
        let info = Arc::make_mut(&mut self.info);
        info.frame = frame;
        info.last.arrival = info.last.arrival.in_frame(frame);
        self.cursor.head.arrival = self.cursor.head.arrival.in_frame(frame);
        self
    }

    /// Its own file and those of its content.
    pub(super) fn files(&self) -> impl Iterator<Item = u64> {
        self.info.content.iter().map(|(file, _)| *file).chain([self.info.file])
    }

    pub(super) fn record(&self) -> RunRecord {
        let Self { info, cursor } = self;
        RunRecord {
            file: info.file,
            order: (&info.order).into(),
            level: info.level,
            frame: info.frame,
            count: info.count,
            ids: info.ids,
            last: (&info.last).into(),
            content: info.content.clone(),
            read: cursor.read,
            block: cursor.block,
            skip: cursor.skip,
            bytes_left: cursor.bytes_left,
            head: (&cursor.head).into(),
        }
    }

    pub(super) fn from_record(record: RunRecord) -> Result<Self, Malformed> {
        let RunRecord { file, level, frame, count, read, block, skip, bytes_left, .. } = record;
        let content = record.content.iter().flat_map(|(file, bytes)| [*file, *bytes]);
        Malformed::if_huge([file, count, block, skip, bytes_left].into_iter().chain(content))?;
        let order = record.order.into();
        let last = record.last.into();
        let content = record.content;
        let info = RunInfo { file, order, level, frame, count, ids: record.ids, last, content };
        let cursor = Cursor { read, skip, block, bytes_left, head: record.head.into() };
        (read < count).then(|| Self { info: info.into(), cursor }).ok_or(Malformed)
    }
}

/// Whether a block that weighs `weight` so far ends after `flowfile`.
pub(super) fn ends_block(weight: &mut usize, flowfile: &FlowFile) -> bool {
    *weight += flowfile.weight();
    let full = *weight >= BLOCK_WEIGHT;
    if full {
        *weight = 0;
    }
    full
}

/// Writes one run from entries that come in order.
pub(super) struct RunWriter {
    file: NewFile,
    salt: u64,
    order: Order,
    level: u8,
    block: Vec<QueueEntry>,
    weight: usize,
    /// Sealed blocks, which belong at offset `flushed`.
    buffer: Vec<u8>,
    flushed: u64,
    depth: Depth,
    ids: IdRange,
    bounds: Option<(Position, Position)>,
    content: BTreeMap<u64, u64>,
}

impl RunWriter {
    pub fn new(folder: &Arc<Folder>, order: &Order, level: u8) -> Result<Self> {
        let file = folder.create(Kind::Swap)?;
        Ok(Self {
            salt: folder.salt(file.number),
            file,
            order: order.clone(),
            level,
            block: Vec::new(),
            weight: 0,
            buffer: Vec::new(),
            flushed: Header::BYTES as u64,
            depth: Depth::default(),
            ids: IdRange::default(),
            bounds: None,
            content: BTreeMap::new(),
        })
    }

    pub fn push(&mut self, entry: QueueEntry) -> Result<()> {
        let is_full = ends_block(&mut self.weight, &entry.flowfile);
        self.block.push(entry);
        if is_full { self.end_block() } else { Ok(()) }
    }

    /// Adds entries without taking them over.
    pub fn extend(&mut self, entries: &[QueueEntry]) -> Result<()> {
        self.end_block()?;
        let mut weight = 0;
        let mut blocks = entries.split_inclusive(|entry| ends_block(&mut weight, &entry.flowfile));
        blocks.try_for_each(|block| self.seal(block))
    }

    fn end_block(&mut self) -> Result<()> {
        let mut block = std::mem::take(&mut self.block);
        self.seal(&block)?;
        block.clear();
        self.block = block;
        Ok(())
    }

    fn seal(&mut self, entries: &[QueueEntry]) -> Result<()> {
        let (Some(first), Some(last)) = (entries.first(), entries.last()) else { return Ok(()) };
        let head = self.bounds.take().map_or_else(|| first.position.clone(), |(head, _)| head);
        self.bounds = Some((head, last.position.clone()));
        let block = EntryBlock::new(entries.iter().map(|it| (it.position.arrival, &it.flowfile)));
        let offset = self.flushed + self.buffer.len() as u64;
        let mut block = Unsealed::new(&block, block.size_hint())?;
        self.buffer.extend_from_slice(block.seal(offset, self.depth.count, self.salt));

        self.depth.count += entries.len() as u64;
        self.ids.cover(IdRange::from_iter(entries.iter().map(|entry| entry.flowfile.id)));
        for content in entries.iter().map(|entry| &entry.flowfile.content) {
            self.depth.bytes += content.len();
            if let Some(file) = content.file() {
                *self.content.entry(file).or_default() += content.len();
            }
        }
        if self.buffer.len() >= WRITE_BYTES { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        self.file.write_at(&self.buffer, self.flushed)?;
        self.flushed += self.buffer.len() as u64;
        self.buffer.clear();
        Ok(())
    }

    /// The run, unless it has no entries.
    pub fn finish(mut self, written: &mut Written) -> Result<Option<Run>> {
        self.end_block()?;
        self.flush()?;
        let Some((head, last)) = self.bounds else { return Ok(None) };
        written.add(&self.file, self.flushed);
        let Self { order, level, depth, ids, .. } = self;
        let file = self.file.number;
        let count = depth.count;
        let content = self.content.into_iter().collect();
        let info = RunInfo { file, order, level, frame: 0, count, ids, last, content };
        let block = Header::BYTES as u64;
        let cursor = Cursor { read: 0, skip: 0, block, bytes_left: depth.bytes, head };
        Ok(Some(Run { info: info.into(), cursor }))
    }
}

/// Reads a run from its cursor. It holds one block and no open file, and does no I/O until used.
pub(super) struct RunReader {
    pub run: Run,
    /// The rest of the cursor's block; empty until it is needed.
    entries: std::vec::IntoIter<QueueEntry>,
    next_block: u64,
}

impl RunReader {
    pub fn new(run: Run) -> Self {
        Self { run, entries: Vec::new().into_iter(), next_block: 0 }
    }

    /// The next entry. After an error the reader is of no further use.
    pub fn next(&mut self, folder: &Folder) -> Result<Option<QueueEntry>> {
        self.fill(folder)?;
        let entry = self.pop();
        self.fill(folder)?;
        Ok(entry)
    }

    /// The next entry that can be read. Damaged blocks are skipped, and added to `found`.
    pub fn next_whole(
        &mut self,
        folder: &Folder,
        found: &mut Vec<Damage>,
    ) -> Result<Option<QueueEntry>> {
        self.fill_whole(folder, found)?;
        let entry = self.pop();
        self.fill_whole(folder, found)?;
        Ok(entry)
    }

    #[inline]
    fn pop(&mut self) -> Option<QueueEntry> {
        let entry = self.entries.next()?;
        let cursor = &mut self.run.cursor;
        cursor.read += 1;
        cursor.skip += 1;
        cursor.bytes_left = cursor.bytes_left.saturating_sub(entry.flowfile.content.len());
        match self.entries.as_slice().first() {
            Some(next) => cursor.head = next.position.clone(),
            None => (cursor.block, cursor.skip) = (self.next_block, 0),
        }
        Some(entry)
    }

    #[inline]
    fn fill(&mut self, folder: &Folder) -> Result<()> {
        let is_due = self.entries.len() == 0 && self.run.left().count > 0;
        if is_due { self.load(folder) } else { Ok(()) }
    }

    fn fill_whole(&mut self, folder: &Folder, found: &mut Vec<Damage>) -> Result<()> {
        let mut known = None;
        loop {
            match self.fill(folder) {
                Err(Error::Damaged(damage)) => found.push(damage),
                other => return other,
            }
            let next = match self.open(folder) {
                Err(Error::Damaged(_)) => None,
                file => find_block(&file?, self.run.cursor.block.saturating_add(1))?,
            };
            // The next block's count of earlier entries is trusted only once it passes its
            // checksum.
            let cursor = &mut self.run.cursor;
            let count = self.run.info.count;
            let least = *known.get_or_insert(cursor.read);
            (cursor.block, cursor.read, cursor.skip) = match next {
                Some((offset, before)) => (offset, before.clamp(least, count - 1), 0),
                None => (cursor.block, count, 0),
            };
        }
    }

    /// Checks every block from the cursor on.
    pub fn verify(mut self, folder: &Folder) -> Result<()> {
        let file = self.open(folder)?;
        let salt = folder.salt(self.run.info.file);
        let cursor = &mut self.run.cursor;
        let mut read = cursor.read - cursor.skip.min(cursor.read);
        while read < self.run.info.count {
            let block: EntryBlock;
            (block, cursor.block) = read_block(&file, cursor.block, salt)?;
            read += block.len() as u64;
        }
        Ok(())
    }

    fn open(&self, folder: &Folder) -> Result<Handle> {
        folder.open(Kind::Swap, self.run.info.file)
    }

    fn load(&mut self, folder: &Folder) -> Result<()> {
        let file = self.open(folder)?;
        let Run { info, cursor } = &mut self.run;
        let (block, next) = loop {
            let (block, next): (EntryBlock, _) =
                read_block(&file, cursor.block, folder.salt(info.file))?;
            // After an erasure, a cursor in the history counts from the file's first block.
            match cursor.skip.checked_sub(block.len() as u64) {
                Some(skip) => (cursor.block, cursor.skip) = (next, skip),
                None => break (block, next),
            }
        };
        let entries = block.read(folder.store, &info.order, info.frame).ok();
        let mut entries = entries.ok_or_else(|| file.damaged(cursor.block, Malformed::WHAT))?;
        entries.drain(..cursor.skip as usize);
        entries.truncate(self.run.left().count as usize);
        self.run.cursor.head = entries[0].position.clone();
        self.entries = entries.into_iter();
        self.next_block = next;
        Ok(())
    }
}

/// Several runs of one order, read as one.
pub(super) struct Merge {
    open: BinaryHeap<ByHead>,
    finished: Vec<RunReader>,
}

/// Orders readers so that the heap's top is the one whose next entry comes first.
struct ByHead(Box<RunReader>);

impl Merge {
    pub fn new(readers: impl IntoIterator<Item = RunReader>) -> Self {
        let open = readers.into_iter().map(|reader| ByHead(reader.into())).collect();
        Self { open, finished: Vec::new() }
    }

    pub fn of(runs: &[Run]) -> Self {
        Self::new(runs.iter().cloned().map(RunReader::new))
    }

    /// Whether all that is left of it comes after `entry`.
    pub fn follows(&self, entry: &QueueEntry) -> bool {
        self.head().is_none_or(|head| entry.position < *head)
    }

    /// The position of the next entry.
    pub fn head(&self) -> Option<&Position> {
        self.open.peek().map(|least| &least.0.run.cursor.head)
    }

    pub fn next(&mut self, folder: &Folder) -> Result<Option<QueueEntry>> {
        let Some(mut least) = self.open.peek_mut() else { return Ok(None) };
        let entry = least.0.next(folder)?;
        if least.0.run.left().count == 0 {
            self.finished.push(RunReader::new(PeekMut::pop(least).0.run));
        }
        Ok(entry)
    }

    /// Every reader, as far as it has come.
    pub fn into_readers(mut self) -> Vec<RunReader> {
        self.finished.extend(self.open.into_iter().map(|least| *least.0));
        self.finished
    }
}

impl Ord for ByHead {
    fn cmp(&self, other: &Self) -> Ordering {
        other.0.run.cursor.head.cmp(&self.0.run.cursor.head)
    }
}

impl PartialOrd for ByHead {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for ByHead {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for ByHead {}
