//! The history and the live log, as they were at one moment.
//!
//! An archive takes no lock and pins no file, so a running engine may delete a part that has not
//! been read yet. Such a part counts as missing, like a damaged one.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::names::{self, RetiredFile, RetiredKind};
use super::recorded::{Queued, Recorded, Sent};
use super::{FileLocator, QueueContents};
use crate::model::{FlowFileId, StoreId};
use crate::store::browse::Browser;
use crate::store::content::ContentReader;
use crate::store::disk::Handle;
use crate::store::error::{Result, unless_lost};
use crate::store::folder::{Folder, SNAPSHOT, SegmentName};
use crate::store::format::{Block, Frame, Head, IdRange, Ids, Kind, TouchedIds, scan};
use crate::store::recovery::{is_foreign, load_snapshot, read_header};
use crate::store::replay::Replay;
use crate::store::run::{Run, RunReader};

pub(crate) struct Archive {
    /// A view of the store's folder that finds retired files too.
    pub(super) folder: Arc<Folder>,
    /// By their first frames. Those of the live log have no name in the history.
    segments: BTreeMap<u64, (SegmentName, Option<RetiredFile>)>,
    /// By the first frame after each. The store's own is held open, since a checkpoint replaces it.
    snapshots: BTreeMap<u64, Option<Handle>>,
    /// The last frame that counts.
    pub(super) last: u64,
    present: QueueContents,
}

/// A segment of the log, in memory.
pub(crate) struct Segment<'a> {
    archive: &'a Archive,
    name: SegmentName,
    bytes: Vec<u8>,
}

/// A transaction of which only the start has been read.
pub(crate) struct TransactionHead<'a> {
    store: StoreId,
    block: Block<'a>,
    pub(super) is_command: bool,
    inputs: Ids,
    /// The range of the ids that it created, or had in swap files.
    pub others: IdRange,
}

impl Archive {
    pub fn of(store: &Browser) -> Result<Self> {
        let (live, present, last) = match store {
            Browser::Files(folder, memory, last) => (folder, QueueContents::of(memory), *last),
            Browser::Open(store) => {
                let inner = store.lock()?;
                let present = QueueContents::of(&inner.memory);
                let last = inner.log.last;
                drop(inner);
                // Sync first: after a crash, an id that is not durable could go to another
                // FlowFile.
                store.sync()?;
                (&store.folder, present, last)
            }
        };
        Self::up_to(live, present, last)
    }

    /// As far as frame `last`, after which the queues held what is `present`.
    pub(in crate::store) fn up_to(
        live: &Arc<Folder>,
        present: QueueContents,
        last: u64,
    ) -> Result<Self> {
        let mut folder = Folder::new(live.volume.clone(), live.root.clone(), live.store);
        folder.locator = Some(FileLocator::new(live.clone()).into());

        // List the live log first, so that a segment which retires meanwhile is in one of the
        // lists.
        let in_use = folder.segments()?.into_iter();
        let mut segments: BTreeMap<_, _> = in_use.map(|name| (name.first, (name, None))).collect();
        let own = folder.volume.open_recorded(&folder.root.join(SNAPSHOT))?;
        let mut snapshots =
            BTreeMap::from([(read_header(&own, Kind::Snapshot)?.number + 1, Some(own))]);
        for kept in names::list(&folder)?.0 {
            let first = kept.frame;
            if let RetiredKind::Segment { salt, .. } = kept.kind {
                segments.entry(first).or_insert((SegmentName { first, salt }, Some(kept)));
            } else if kept.kind == RetiredKind::Snapshot {
                snapshots.entry(first).or_default();
            }
        }
        segments.retain(|first, _| *first <= last);
        Ok(Self { folder: folder.into(), segments, snapshots, last, present })
    }

    pub fn store(&self) -> StoreId {
        self.folder.store
    }

    /// What is queued.
    pub fn present(&self) -> &QueueContents {
        &self.present
    }

    /// Reads content, whether or not a queued FlowFile still has it.
    pub fn reader(&self) -> ContentReader<'_> {
        ContentReader::new(&self.folder)
    }

    /// The first frame of each segment, oldest first, and bounds on the FlowFiles in it.
    pub fn index(&self) -> impl DoubleEndedIterator<Item = (u64, TouchedIds)> {
        self.segments.iter().map(|(first, (_, kept))| match kept.map(|kept| kept.kind) {
            Some(RetiredKind::Segment { touched, .. }) => (*first, touched),
            _ => (*first, TouchedIds::ALL),
        })
    }

    /// The first frame of each segment that may hold frames after `frame`.
    pub(super) fn segments_after(&self, frame: u64) -> impl Iterator<Item = u64> {
        let from = self.segments.range(..=frame + 1).next_back().map_or(0, |(first, _)| *first);
        self.segments.range(from..).map(|(first, _)| *first)
    }

    /// Whether every frame after `frame` is there.
    pub(super) fn has_frames_after(&self, frame: u64) -> Result<bool> {
        let mut count = 0;
        for first in self.segments_after(frame) {
            count += self.segment(first)?.blocks().filter(|it| it.number > frame).count() as u64;
        }
        Ok(frame + count == self.last)
    }

    /// The segment that starts with frame `first`. It is empty if its file is gone.
    pub fn segment(&self, first: u64) -> Result<Segment<'_>> {
        let folder = &self.folder;
        let Some(&(name, kept)) = self.segments.get(&first) else {
            let name = SegmentName { first, salt: 0 };
            return Ok(Segment { archive: self, name, bytes: Vec::new() });
        };
        let read = |path: std::path::PathBuf| {
            let file = folder.volume.open_recorded(&path)?;
            Ok(Some(file.read_all()?).filter(|bytes| !is_foreign(folder, &file, bytes)))
        };
        let path = kept.map_or_else(|| folder.segment_path(name), |kept| kept.path(folder));
        let mut bytes = unless_lost(read(path))?.flatten();
        if bytes.is_none() && kept.is_none() {
            let is_it = |kept: &RetiredFile| kept.frame == first && kept.retired().is_some();
            if let Some(retired) = names::list(folder)?.0.into_iter().find(is_it) {
                bytes = unless_lost(read(retired.path(folder)))?.flatten();
            }
        }
        Ok(Segment { archive: self, name, bytes: bytes.unwrap_or_default() })
    }

    /// The first frame after the newest snapshot that does not hold `frame`.
    pub fn snapshot_before(&self, frame: u64) -> Option<u64> {
        self.snapshots.range(..=frame).next_back().map(|(first, _)| *first)
    }

    /// What was queued just before frame `first`, if a snapshot says.
    pub fn queues_before(&self, first: u64) -> Result<Option<QueueContents>> {
        Ok(self.replay_from(first)?.map(|replay| QueueContents::of(&replay.finish())))
    }

    pub(super) fn replay_from(&self, first: u64) -> Result<Option<Replay<'_>>> {
        let folder = &self.folder;
        let Some(own) = self.snapshots.get(&first) else { return Ok(None) };
        let mut replay = Replay::new(folder);
        let mut load =
            |file: &Handle| load_snapshot(&mut replay, file, folder.salt(first.saturating_sub(1)));
        let loaded = match own {
            Some(file) => load(file),
            None => {
                let path = RetiredFile { frame: first, kind: RetiredKind::Snapshot }.path(folder);
                folder.volume.open_recorded(&path).and_then(|file| load(&file))
            }
        };
        Ok(unless_lost(loaded)?.map(|()| replay))
    }

    /// What a swap file holds from its cursor on.
    pub fn read(&self, run: &Run) -> impl Iterator<Item = Result<Queued>> + use<'_> {
        read_run(&self.folder, run)
    }

    /// The same, as far as it is still there and whole.
    pub fn read_whole(&self, run: &Run) -> impl Iterator<Item = Queued> + use<'_> {
        self.read(run).map_while(Result::ok)
    }

    /// The ids of the FlowFiles in `sent`, as far as its swap files can be read.
    pub fn ids_sent(&self, sent: &Sent) -> impl Iterator<Item = u64> {
        let staged = sent.staged.iter().flat_map(|run| self.read_whole(run));
        sent.flowfiles().map(Queued::id).chain(staged.map(|queued| queued.id()))
    }
}

impl Segment<'_> {
    pub(super) fn blocks(&self) -> impl Iterator<Item = Block<'_>> {
        let blocks = scan(&self.bytes, self.name.salt, self.name.first).filter_map(|(_, it)| it);
        blocks.filter(|block| block.number <= self.archive.last)
    }

    /// Its transactions that are whole, in order.
    pub fn transactions(&self) -> impl Iterator<Item = TransactionHead<'_>> {
        self.blocks().filter_map(|block| {
            let Head::Transaction { actor, inputs, others, .. } = block.decode_start().ok()?;
            let is_command = !super::is_processor(&actor);
            Some(TransactionHead { store: self.archive.store(), block, is_command, inputs, others })
        })
    }
}

impl TransactionHead<'_> {
    pub fn frame(&self) -> u64 {
        self.block.number
    }

    /// The FlowFiles that it took from memory.
    pub fn inputs(&self) -> impl Iterator<Item = IdRange> {
        self.inputs.ranges()
    }

    /// Reads the whole transaction, knowing only the ids of its inputs.
    pub fn read(&self) -> Option<Recorded> {
        self.read_with(|_, _| None)
    }

    /// `input` returns a FlowFile as the given frame queued it, if that is known.
    pub fn read_with(
        &self,
        input: impl FnMut(FlowFileId, u64) -> Option<Queued>,
    ) -> Option<Recorded> {
        let Ok(Frame::Transaction(record)) = self.block.decode() else { return None };
        Recorded::new(self.store, self.block.number, &record, input).ok()
    }
}

/// The FlowFiles of `run` from its cursor on. The iterator ends after an error.
pub(super) fn read_run<'f>(
    folder: &'f Folder,
    run: &Run,
) -> impl Iterator<Item = Result<Queued>> + use<'f> {
    let mut reader = Some(RunReader::new(run.clone()));
    std::iter::from_fn(move || {
        let next = reader.as_mut()?.next(folder).transpose()?;
        reader.take_if(|_| next.is_err());
        Some(next.map(|entry| Queued::known(entry.position.arrival, entry.flowfile)))
    })
}
