//! What takes the room in a store's folder.

use std::collections::BTreeSet;
use std::path::Path;

use serde::Serialize;

use crate::store::Store;
use crate::store::browse::read_live;
use crate::store::disk::Volume;
use crate::store::error::Result;
use crate::store::folder::{DAMAGED, DATA_KINDS, HISTORY, RESERVE, SNAPSHOT};
use crate::store::format::Kind;
use crate::store::recovery::Recovered;

/// Sizes of files, in bytes.
#[derive(Debug, Default, Serialize)]
pub(crate) struct Usage {
    pub log: u64,
    pub snapshot: u64,
    pub swap: u64,
    pub content: u64,
    pub state: u64,
    /// What is kept for `lineage` and `replay`.
    pub history: u64,
    /// Content, swap and state files that nothing needs. A checkpoint deletes them.
    pub released: u64,
    pub reserve: u64,
    /// What salvage has kept.
    pub damaged: u64,
    pub total: u64,
    /// What is left of the disk.
    pub free: u64,
    /// The queues that hold anything, the largest first.
    pub queues: Vec<QueueUsage>,
    pub states: Vec<StateUsage>,
}

#[derive(Debug, Serialize)]
pub(crate) struct QueueUsage {
    pub name: String,
    pub count: u64,
    pub swapped: u64,
    pub set_aside: u64,
    /// The sum of its FlowFiles' sizes.
    pub bytes: u64,
    /// The size of its swap files.
    pub swap: u64,
    /// The size of the content files that it keeps. Other queues may keep the same ones.
    pub content: u64,
}

#[derive(Debug, Serialize)]
pub(crate) struct StateUsage {
    pub processor: String,
    pub keys: usize,
    pub bytes: usize,
}

/// Measures the store in `root`. An engine may be running on it.
pub(crate) fn usage(volume: &Volume, root: &Path) -> Result<Usage> {
    let Recovered { folder, memory, snapshot, .. } = read_live(volume, root)?;
    let size = |path: &Path| size_of(volume, path);
    let sizes = |kind, files: BTreeSet<u64>| -> Result<u64> {
        files.into_iter().map(|file| size(&folder.path(kind, file))).sum()
    };
    let mut usage = Usage {
        snapshot: size(&root.join(SNAPSHOT))?,
        reserve: size(&root.join(RESERVE))?,
        history: size(&root.join(HISTORY))?,
        damaged: size(&root.join(DAMAGED))?,
        free: volume.space(root)?.free,
        ..Usage::default()
    };
    for name in folder.segments()? {
        let part = if name.first > snapshot { &mut usage.log } else { &mut usage.released };
        *part += size(&folder.segment_path(name))?;
    }
    let live = memory.live_files();
    for kind in DATA_KINDS {
        let (needed, released) = folder.files(kind)?.into_iter().partition(|it| live.contains(it));
        let part = match kind {
            Kind::Swap => &mut usage.swap,
            Kind::State => &mut usage.state,
            _ => &mut usage.content,
        };
        *part = sizes(kind, needed)?;
        usage.released += sizes(kind, released)?;
    }

    let Usage { log, snapshot, swap, content, state, history, released, reserve, damaged, .. } =
        usage;
    usage.total = log + snapshot + swap + content + state + history + released + reserve + damaged;

    for (queue, status) in memory.queues().iter().zip(memory.statuses()) {
        let aside = memory.set_aside.iter().filter(|(name, _)| *name == status.name);
        let runs: Vec<_> = queue.runs().chain(aside.map(|(_, run)| run)).collect();
        let resident = queue.resident().filter_map(|(_, flowfile)| flowfile.content.file());
        let swapped = runs.iter().flat_map(|run| &run.info.content).map(|(file, _)| *file);
        if status.depth.count + status.set_aside > 0 {
            usage.queues.push(QueueUsage {
                swap: sizes(Kind::Swap, runs.iter().map(|run| run.info.file).collect())?,
                content: sizes(Kind::Content, resident.chain(swapped).collect())?,
                name: status.name,
                count: status.depth.count,
                swapped: status.swapped,
                set_aside: status.set_aside,
                bytes: status.depth.bytes,
            });
        }
    }
    usage.queues.sort_by_key(|queue| std::cmp::Reverse((queue.swap + queue.content, queue.count)));
    for (actor, state) in memory.states.iter() {
        let mut used = StateUsage { processor: actor.clone(), keys: 0, bytes: 0 };
        // The count ends at any damage, which `store check` reports.
        for (key, value) in state.scan(&folder, b"").map_while(Result::ok) {
            used.keys += 1;
            used.bytes += key.len() + value.len();
        }
        usage.states.extend((used.keys > 0).then_some(used));
    }
    Ok(usage)
}

impl Store {
    /// The size of each part of the folder, and what is left of the disk. Unlike [`usage`] this reads
    /// no file, so it can be asked often.
    pub(crate) fn repositories(&self) -> Result<(Vec<(&'static str, u64)>, u64)> {
        let folder = &self.folder;
        let volume = self.volume();
        let files =
            [SNAPSHOT, HISTORY, RESERVE, DAMAGED].map(|name| (name, folder.root.join(name)));
        let folders = [
            ("log", Kind::Log),
            ("content", Kind::Content),
            ("swap", Kind::Swap),
            ("state", Kind::State),
        ];
        let parts = folders.map(|(name, kind)| (name, folder.of(kind))).into_iter().chain(files);
        let sizes = parts.map(|(name, path)| Ok((name, size_of(volume, &path)?)));
        Ok((sizes.collect::<Result<_>>()?, volume.space(&folder.root)?.free))
    }
}

/// The size of a file, or of all that a folder of the store's holds.
fn size_of(volume: &Volume, path: &Path) -> Result<u64> {
    match volume.stat(path)? {
        Some(stat) if stat.is_folder => {
            volume.list(path)?.iter().map(|name| size_of(volume, &path.join(name))).sum()
        }
        stat => Ok(stat.map_or(0, |stat| stat.len)),
    }
}
