//! Making a damaged store usable again.
//!
//! All that is about to be replaced is first copied to `damaged/N`. The one step that changes what
//! the store holds is the rename of a new snapshot, so a salvage that is cut short can be run again.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde_json::{Map, json};

use super::Report;
use super::flowfiles::{Inspection, Integrity, Verifier, inspect, read_whole};
use super::rebuild::{Rebuilt, rebuild};
use crate::store::disk::{Handle, Mode, SyncPoint, Volume};
use crate::store::error::{Error, Result};
use crate::store::folder::{DAMAGED, DATA_KINDS, Folder, MARK, SNAPSHOT, Written};
use crate::store::format::Kind;
use crate::store::queue::QueueEntry;
use crate::store::recovery;
use crate::store::run::RunWriter;
use crate::store::snapshot::Snapshot;
use crate::store::state::{Layer, StateWriter};

/// How much is read or gathered for one write.
const CHUNK_BYTES: usize = 256 << 10;
/// More ids than the lost end of a log can have given out.
const ID_LEAP: u64 = 1 << 40;

/// Keeps what is whole in the store in `root`, and reports the rest. No engine may be running on it.
pub(crate) fn salvage(volume: &Volume, root: &Path) -> Result<Report> {
    if !recovery::exists(volume, root)? {
        return Err(Error::Missing(root.into()));
    }
    let (root, _lock) = recovery::lock(volume, root)?;
    let volume = &volume.private();
    let mut rebuilt = rebuild(volume, &root)?;
    let Inspection { mut report, to_rewrite } = inspect(&rebuilt)?;
    if report.damage.is_empty() {
        return Ok(report);
    }
    let folder = rebuilt.folder.clone();
    let backup = create_backup_folder(&rebuilt.folder)?;
    report.kept_in = Some(backup.clone());
    let mut old_files = Vec::new();
    for kind in DATA_KINDS {
        volume.create_folders(&folder.of(kind))?;
        old_files.extend(folder.files(kind)?.into_iter().map(|file| (kind, file)));
    }
    let numbers = old_files.iter().map(|(_, file)| file).chain(&rebuilt.totals.files);
    folder.number_from(numbers.max().map_or(1, |highest| highest + 1).max(next_file(&rebuilt)));

    let mut lost = JsonLines::new(volume, &backup.join("lost.jsonl"))?;
    drop_damaged(&mut rebuilt, |file| to_rewrite.contains(&file), &mut lost)?;
    lost.finish()?;
    rewrite_state_files(&mut rebuilt, |file| to_rewrite.contains(&file))?;
    let mut summary = JsonLines::new(volume, &backup.join("report.json"))?;
    summary.add(&report.to_json())?;
    summary.finish()?;

    let live = rebuilt.memory.live_files();
    let mut originals: BTreeSet<_> = report.damage.iter().map(|it| it.path.clone()).collect();
    if rebuilt.has_gaps {
        // These may hold what the lost records pointed to.
        let orphans = old_files.iter().filter(|(kind, file)| {
            !live.contains(file) && (*kind != Kind::Swap || !rebuilt.totals.files.contains(file))
        });
        originals.extend(orphans.map(|(kind, file)| folder.path(*kind, *file)));
        originals.extend(folder.segments()?.into_iter().map(|name| folder.segment_path(name)));
        originals.extend([SNAPSHOT, MARK].map(|name| root.join(name)));
    }
    originals.iter().try_for_each(|path| back_up(volume, path, &backup))?;
    volume.sync_folder(&backup, SyncPoint::KeptFolder)?;

    for (kind, number) in old_files.into_iter().filter(|(_, file)| live.contains(file)) {
        let path = folder.path(kind, number);
        let file = volume.open(&path, Mode::Write)?;
        if originals.contains(&path) {
            file.write_at(&folder.header(kind, number), 0)?;
        }
        // A killed engine may have left it in the page cache.
        file.sync(SyncPoint::RecoveredData)?;
    }
    for kind in DATA_KINDS {
        volume.sync_folder(&folder.of(kind), SyncPoint::DataFolder)?;
    }
    Snapshot::of(&rebuilt.memory, rebuilt.last, next_id(&rebuilt), folder.pins().next)?
        .publish(&folder)?;
    folder.retire_log(rebuilt.last)?;
    folder.collect(|file| live.contains(&file))?;
    Ok(report)
}

/// The outside world may have seen ids from lost records, so new ids start far beyond them.
fn next_id(rebuilt: &Rebuilt) -> u64 {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64;
    let next_id = rebuilt.totals.next_id;
    if rebuilt.has_gaps { next_id.saturating_add(ID_LEAP).max(now) } else { next_id }
}

/// Without the snapshot, the numbers of the files in the history are unknown, so skip far ahead.
fn next_file(rebuilt: &Rebuilt) -> u64 {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
    if rebuilt.report.losses.snapshot { now } else { rebuilt.totals.next_file }
}

fn create_backup_folder(Folder { volume, root, .. }: &Folder) -> Result<PathBuf> {
    let names = volume.list(&root.join(DAMAGED))?;
    let last = names.iter().filter_map(|name| name.to_str()?.parse::<u32>().ok()).max();
    let backup = root.join(DAMAGED).join(last.map_or(1, |last| u64::from(last) + 1).to_string());
    volume.create_folders(&backup)?;
    Ok(backup)
}

/// Leaves in `rebuilt.memory` the FlowFiles that are whole, and lists those that lack content.
fn drop_damaged(
    rebuilt: &mut Rebuilt,
    rewrites: impl Fn(u64) -> bool,
    lost: &mut JsonLines,
) -> Result<()> {
    let Rebuilt { folder, memory, runs, has_gaps, .. } = rebuilt;
    let mut verifier = Verifier::new(folder, *has_gaps);
    let mut admit = |queue: &str, entry: QueueEntry| match verifier.verify(&entry.flowfile)? {
        Integrity::Whole => Ok(Some(entry)),
        Integrity::Repeated => Ok(None),
        Integrity::Damaged(damage) => {
            let all = entry.flowfile.all_attributes();
            let attributes: Map<_, _> = all.map(|(k, v)| (k.to_owned(), v.into())).collect();
            let size = entry.flowfile.content.len();
            let reason = damage.to_string();
            let line =
                json!({"queue": queue, "size": size, "reason": reason, "attributes": attributes});
            lost.add(&line).map(|()| None)
        }
    };

    for name in memory.queue_refs() {
        memory.change(&name, |queue| -> Result<()> {
            let all = queue.clear_resident();
            let whole = all.into_iter().filter_map(|entry| admit(name.name(), entry).transpose());
            queue.admit(whole.collect::<Result<_>>()?);
            Ok(())
        })?;
    }
    runs.append(&mut memory.set_aside);
    for (name, old) in runs.drain(..) {
        let run = if rewrites(old.info.file) {
            let mut writer = RunWriter::new(folder, &old.info.order, old.info.level)?;
            read_whole(folder, &old, |it| admit(&name, it)?.map_or(Ok(()), |it| writer.push(it)))?;
            let mut written = Written::default();
            let run = writer.finish(&mut written)?;
            for file in written.files {
                file.handle.sync(SyncPoint::Data)?;
                file.pin.commit();
            }
            run
        } else {
            Some(old)
        };
        let queue = memory.named(&name);
        memory.change(&queue, |queue| run.into_iter().for_each(|run| queue.add_run(run)));
    }
    Ok(())
}

/// Replaces each damaged state file by one with its entries that are whole.
fn rewrite_state_files(rebuilt: &mut Rebuilt, rewrites: impl Fn(u64) -> bool) -> Result<()> {
    let Rebuilt { folder, memory, .. } = rebuilt;
    let damaged = memory.states.files().filter(|file| rewrites(file.record.file));
    for old in Vec::from_iter(damaged.cloned()) {
        let mut writer = StateWriter::new(folder);
        old.read_whole(folder, |key, value| writer.push(key, value))?;
        memory.states.replace(&[Layer::File(old)], writer.finish()?);
    }
    Ok(())
}

/// Copies the file at `path`, if there is one, into `backup`. File names are unique within a store.
fn back_up(volume: &Volume, path: &Path, backup: &Path) -> Result<()> {
    let stat = volume.stat(path)?.filter(|stat| !stat.is_folder);
    let Some((stat, name)) = stat.zip(path.file_name()) else { return Ok(()) };
    let from = volume.open(path, Mode::Read)?;
    let to = volume.open(&backup.join(name), Mode::Replace)?;
    for offset in (0..stat.len).step_by(CHUNK_BYTES) {
        let chunk = from.read(offset..stat.len.min(offset + CHUNK_BYTES as u64))?;
        to.write_at(&chunk, offset)?;
    }
    to.sync(SyncPoint::Kept)
}

/// A file of JSON lines.
struct JsonLines {
    file: Handle,
    buffer: String,
}

impl JsonLines {
    fn new(volume: &Volume, path: &Path) -> Result<Self> {
        Ok(Self { file: volume.open(path, Mode::Append)?, buffer: String::new() })
    }

    fn add(&mut self, line: &serde_json::Value) -> Result<()> {
        self.buffer += &format!("{line}\n");
        if self.buffer.len() >= CHUNK_BYTES {
            self.file.append(std::mem::take(&mut self.buffer).as_bytes())?;
        }
        Ok(())
    }

    fn finish(self) -> Result<()> {
        self.file.append(self.buffer.as_bytes())?;
        self.file.sync(SyncPoint::Kept)
    }
}
