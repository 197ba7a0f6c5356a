//! Reading a snapshot and a log that may be damaged anywhere.

use std::path::Path;
use std::sync::Arc;

use super::Report;
use crate::model::StoreId;
use crate::store::disk::{Handle, Volume};
use crate::store::error::{Damage, Error, Result};
use crate::store::folder::{DATA_KINDS, Folder, MARK, SNAPSHOT, folder_of};
use crate::store::format::{
    Block, Header, Kind, Malformed, SnapshotRecord, find_block, groups, read_block, scan,
};
use crate::store::memory::Memory;
use crate::store::recovery::{
    LogListing, breaks_off, exists, header_at, is_foreign, log_after, read_header, read_segment,
    verify_group,
};
use crate::store::replay::{Replay, ReplayError, Totals};
use crate::store::run::Run;
use crate::store::state::State;

/// What could be read of a store's snapshot and log. Swap files and content are not read yet.
pub(super) struct Rebuilt {
    pub folder: Arc<Folder>,
    /// Without its swap files, but for those that were set aside.
    pub memory: Memory,
    pub runs: Vec<(String, Run)>,
    pub totals: Totals,
    /// No frame on the disk has a higher number.
    pub last: u64,
    /// Whether records were lost, so that a FlowFile may be there twice and a file be orphaned.
    pub has_gaps: bool,
    pub report: Report,
}

pub(super) fn rebuild(volume: &Volume, root: &Path) -> Result<Rebuilt> {
    if !exists(volume, root)? {
        return Err(Error::Missing(root.into()));
    }
    let listing = LogListing::of(volume, root)?;
    let mut report = Report::default();
    let file = reporting(&mut report, volume.open_recorded(&root.join(SNAPSHOT)))?;
    let header = file.as_ref().map(|file| read_header(file, Kind::Snapshot)).transpose();
    let header = reporting(&mut report, header)?.flatten();
    let store = header.map_or_else(|| store_of_other_files(volume, root), |it| Ok(it.store))?;
    let folder = Arc::new(Folder::new(volume.clone(), root.into(), store));
    let number = match (header, &file) {
        (Some(header), _) => Some(header.number),
        (None, Some(file)) => number_in_blocks(&folder, file)?,
        (None, None) => None,
    };

    let mut reading = LenientReplay { folder: &folder, replay: Replay::new(&folder), report };
    let (last, is_whole) = match file.zip(number) {
        Some((file, number)) => (number, reading.snapshot(&file, number)?),
        None => {
            reading.report.losses.snapshot = true;
            let first = listing.segments.first().map(|name| name.first.saturating_sub(1));
            (first.unwrap_or(listing.mark(store)), false)
        }
    };
    let last = reading.log(&listing, last)?;

    let LenientReplay { mut replay, mut report, .. } = reading;
    let has_gaps = !is_whole || !report.losses.frames.is_empty() || !replay.gaps.damage.is_empty();
    report.damage.extend(replay.gaps.damage.drain(..));
    if replay.gaps.inputs > 0 && !has_gaps {
        let what = "some frames name FlowFiles that the store does not hold".into();
        report.damage.insert(Damage { path: folder.of(Kind::Log), offset: 0, what });
    }
    let has_gaps = has_gaps || replay.gaps.inputs > 0;
    let totals = std::mem::take(&mut replay.totals);
    let runs = replay.take_runs();
    let memory = replay.finish();
    Ok(Rebuilt { folder, memory, runs, totals, last, has_gaps, report })
}

/// Adds any damage to the report, and does not treat it as an error.
pub(super) fn reporting<T>(report: &mut Report, result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Error::Damaged(damage)) => {
            report.damage.insert(damage);
            Ok(None)
        }
        other => other.map(Some),
    }
}

/// Fails unless `file` starts with the very header that it was given.
pub(super) fn check_header(folder: &Folder, file: &Handle, kind: Kind, number: u64) -> Result<()> {
    let mut bytes = [0; Header::BYTES];
    file.read_at(&mut bytes, 0)?;
    let header = Header::decode(&bytes, kind, file.path())?;
    if header != (Header { kind, store: folder.store, number }) || !Header::is_padded(&bytes) {
        return Err(file.damaged(0, "its header is not the one that was written").into());
    }
    Ok(())
}

/// The store's id from the first whole header, or a new one where there is none.
fn store_of_other_files(volume: &Volume, root: &Path) -> Result<StoreId> {
    let mut files = vec![(root.join(MARK), Kind::Mark)];
    for kind in [Kind::Log].into_iter().chain(DATA_KINDS) {
        let folder = folder_of(root, kind);
        files.extend(volume.list(&folder)?.iter().map(|name| (folder.join(name), kind)));
    }
    let found = files.iter().find_map(|(path, kind)| header_at(volume, path, *kind).ok());
    Ok(found.map_or_else(StoreId::random, |header| header.store))
}

/// The snapshot's last frame, as its first whole block has it.
fn number_in_blocks(folder: &Folder, file: &Handle) -> Result<Option<u64>> {
    let mut from = Header::BYTES as u64;
    while let Some((offset, number)) = find_block(file, from)? {
        match read_block::<SnapshotRecord>(file, offset, folder.salt(number)) {
            Err(Error::Damaged(_)) => from = offset + 1,
            other => return other.map(|_| Some(number)),
        }
    }
    Ok(None)
}

struct LenientReplay<'f> {
    folder: &'f Folder,
    replay: Replay<'f>,
    report: Report,
}

impl LenientReplay<'_> {
    /// Loads the blocks that are whole, and says whether all were.
    fn snapshot(&mut self, file: &Handle, number: u64) -> Result<bool> {
        reporting(&mut self.report, check_header(self.folder, file, Kind::Snapshot, number))?;
        let bytes = file.read_all()?;
        let mut summaries = Vec::new();
        let mut damage = Vec::new();
        for (offset, found) in scan(&bytes, self.folder.salt(number), 0) {
            if summaries.len() == 2 {
                break;
            }
            let Some(block) = found else {
                damage.push(file.damaged(offset, "a block fails its checksum"));
                continue;
            };
            let loaded = block.decode().and_then(|record| {
                if let SnapshotRecord::Summary { states, .. } = &record {
                    summaries.push(states.clone());
                }
                self.replay.load(record)
            });
            damage.extend(loaded.err().map(|_| file.damaged(offset, Malformed::WHAT)));
        }
        if summaries.len() < 2 && damage.is_empty() {
            damage.push(file.damaged(bytes.len() as u64, "the file is cut short"));
        }
        self.report.losses.snapshot = summaries.is_empty();
        for (actor, keys) in summaries.pop().unwrap_or_default() {
            let lost =
                keys.saturating_sub(self.replay.states().states.get(&actor).map_or(0, State::len));
            if lost > 0 {
                self.report.losses.state_keys.insert(actor, lost);
            }
        }
        let is_whole = damage.is_empty();
        self.report.damage.extend(damage);
        Ok(is_whole)
    }

    /// Applies every whole frame up to the mark, and the later frames that recovery would accept.
    /// Returns a number at least as high as that of any frame on the disk.
    fn log(&mut self, listing: &LogListing, mut last: u64) -> Result<u64> {
        let folder = self.folder;
        let Some((segments, mark)) = reporting(&mut self.report, log_after(folder, listing, last))?
        else {
            return Ok(last);
        };
        let mut highest = mark;
        let mut first_damage = None;
        let mut end = None;
        for name in segments {
            highest = highest.max(name.first);
            if name.first - 1 == last {
                end = Some((name, Header::BYTES as u64));
            }
            let Some((file, bytes)) = reporting(&mut self.report, read_segment(folder, name))?
            else {
                continue;
            };
            let is_foreign = is_foreign(folder, &file, &bytes);
            if name.first <= mark || is_foreign {
                reporting(&mut self.report, check_header(folder, &file, Kind::Log, name.first))?;
            }
            for (offset, found) in groups(&bytes, name.salt, name.first).filter(|_| !is_foreign) {
                let Some(group) = found else {
                    first_damage.get_or_insert(file.damaged(offset, "a frame fails its checksum"));
                    continue;
                };
                let before = group[0].number - 1;
                highest = highest.max(before + group.len() as u64);
                if before < last || before > last.max(mark) {
                    continue;
                }
                match self.group(&group, mark) {
                    Ok(()) => {}
                    Err(ReplayError::Store(Error::Damaged(_))) => continue,
                    Err(ReplayError::Store(error)) => return Err(error),
                    Err(ReplayError::Malformed(_)) => {
                        self.report.damage.insert(file.damaged(offset, Malformed::WHAT));
                        first_damage.get_or_insert(file.damaged(offset, Malformed::WHAT));
                        continue;
                    }
                }
                let cause = first_damage.take();
                self.lose(last, before, || cause.unwrap_or(breaks_off(folder, end)));
                last = before + group.len() as u64;
                end = Some((name, offset + group.iter().map(Block::len).sum::<u64>()));
            }
        }
        self.lose(last, mark, || first_damage.unwrap_or(breaks_off(folder, end)));
        Ok(highest)
    }

    fn group(&mut self, group: &[Block<'_>], mark: u64) -> Result<(), ReplayError> {
        let mut frames = verify_group(self.folder, group, mark)?.frames.into_iter();
        frames.try_for_each(|(number, frame)| self.replay.apply(number, frame))
    }

    /// Notes that the frames after `last` are lost up to `until`, if there are any.
    fn lose(&mut self, last: u64, until: u64, cause: impl FnOnce() -> Damage) {
        if last < until {
            self.report.losses.frames.push(last + 1..=until);
            self.report.damage.insert(cause());
        }
    }
}
