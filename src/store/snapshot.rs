//! The snapshot: everything that is in memory, and the lists of swap and state files, as of one frame.

use super::disk::{Mode, SyncPoint};
use super::error::Result;
use super::folder::{Folder, NEW_SNAPSHOT, SNAPSHOT};
use super::format::{Change, EntryBlock, Header, Kind, LayerRecord, SnapshotRecord, Unsealed};
use super::memory::Memory;
use super::run::{Run, ends_block};
use super::state::{Changes, Layer, State};

/// The most swap files, and bytes of state, in one block.
const RUNS_PER_BLOCK: usize = 64;
const STATE_BYTES_PER_BLOCK: usize = 64 << 10;
/// How many bytes of blocks are gathered for one write.
const WRITE_BYTES: usize = 256 << 10;

/// An encoded snapshot.
pub(super) struct Snapshot {
    last: u64,
    blocks: Vec<Unsealed>,
}

impl Snapshot {
    /// Encodes `memory` as it is after frame `last`.
    pub fn of(memory: &Memory, last: u64, next_id: u64, next_file: u64) -> Result<Self> {
        let queues = memory.statuses().into_iter().map(|q| (q.name, q.depth.count + q.set_aside));
        let states = memory.states.iter().map(|(actor, it)| (actor.clone(), it.len()));
        let summary = SnapshotRecord::Summary {
            next_id,
            next_file,
            queues: queues.filter(|(_, count)| *count > 0).collect(),
            states: states.collect(),
        };
        let mut blocks = vec![Unsealed::new(&summary, 0)?];
        let mut add = |record, size| Unsealed::new(&record, size).map(|block| blocks.push(block));

        files(memory).try_for_each(|record| add(record, 0))?;
        for queue in memory.queues() {
            let name = || queue.shared.name().to_owned();
            let entries: Vec<_> =
                queue.in_memory().map(|(at, flowfile)| (at.arrival, flowfile)).collect();
            let mut weight = 0;
            for block in entries.split_inclusive(|(_, it)| ends_block(&mut weight, it)) {
                let entries = EntryBlock::new(block.iter().copied());
                let size = entries.size_hint();
                add(SnapshotRecord::Entries { queue: name(), entries }, size)?;
            }
        }
        for (actor, state) in memory.states.iter() {
            for (changes, size) in in_blocks(&state.resident) {
                let entries = changes.into_iter().filter_map(|(key, value)| Some((key, value?)));
                add(
                    SnapshotRecord::State { actor: actor.clone(), entries: entries.collect() },
                    size,
                )?;
            }
            for (depth, layer) in layers(state) {
                let Layer::Memory(changes) = layer else { continue };
                for (changes, size) in in_blocks(changes) {
                    let part = LayerRecord::Changes(changes);
                    add(SnapshotRecord::StateLayer { actor: actor.clone(), depth, part }, size)?;
                }
            }
        }
        files(memory).try_for_each(|record| add(record, 0))?;
        add(summary, 0)?;
        Ok(Self { last, blocks })
    }

    /// Makes this the store's snapshot. Until that is done and durable, the old one stands.
    pub fn publish(&mut self, folder: &Folder) -> Result<()> {
        let volume = &folder.volume;
        let new = folder.root.join(NEW_SNAPSHOT);
        self.write(folder, &new)
            .and_then(|()| volume.rename(&new, &folder.root.join(SNAPSHOT), true))
            .inspect_err(|_| drop(volume.remove(&new)))?;
        volume.sync_folder(&folder.root, SyncPoint::SnapshotFolder)
    }

    fn write(&mut self, folder: &Folder, path: &std::path::Path) -> Result<()> {
        let file = folder.volume.open(path, Mode::Replace)?;
        let mut buffer = folder.header(Kind::Snapshot, self.last).to_vec();
        let mut flushed = 0;
        let mut offset = Header::BYTES as u64;
        for block in &mut self.blocks {
            if buffer.len() >= WRITE_BYTES {
                file.write_at(&buffer, std::mem::replace(&mut flushed, offset))?;
                buffer.clear();
            }
            buffer.extend_from_slice(block.seal(offset, self.last, folder.salt(self.last)));
            offset += block.len();
        }
        file.write_at(&buffer, flushed)?;
        file.sync(SyncPoint::Snapshot)
    }
}

/// The layers that have entries, each with its number.
fn layers(state: &State) -> impl Iterator<Item = (usize, &Layer)> {
    state.layers.iter().filter(|layer| layer.len() > 0).enumerate()
}

/// `changes` in parts that each fit a block, with their sizes.
fn in_blocks(changes: &Changes) -> impl Iterator<Item = (Vec<Change>, usize)> {
    let mut rest = changes.entries.iter().peekable();
    std::iter::from_fn(move || {
        rest.peek()?;
        let mut block = Vec::new();
        let mut size = 0;
        while let Some((key, value)) = rest.next_if(|_| size < STATE_BYTES_PER_BLOCK) {
            size += key.len() + value.as_ref().map_or(0, Vec::len);
            block.push((key.clone(), value.clone()));
        }
        Some((block, size))
    })
}

/// The records that name swap files and state files.
fn files(memory: &Memory) -> impl Iterator<Item = SnapshotRecord> {
    let state_files = memory.states.iter().flat_map(|(actor, state)| {
        layers(state).filter_map(|(depth, layer)| {
            let part = LayerRecord::File(layer.file()?.record);
            Some(SnapshotRecord::StateLayer { actor: actor.clone(), depth, part })
        })
    });
    runs(memory).chain(state_files)
}

fn runs(memory: &Memory) -> impl Iterator<Item = SnapshotRecord> {
    let live = memory.queues().iter().flat_map(|queue| {
        let mut rest = queue.runs().map(Run::record).peekable();
        std::iter::from_fn(move || {
            rest.peek()?;
            let runs = rest.by_ref().take(RUNS_PER_BLOCK).collect();
            Some(SnapshotRecord::Runs { queue: queue.shared.name().into(), runs, set_aside: false })
        })
    });
    live.chain(memory.set_aside.iter().map(|(queue, run)| SnapshotRecord::Runs {
        queue: queue.clone(),
        runs: vec![run.record()],
        set_aside: true,
    }))
}
