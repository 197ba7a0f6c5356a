//! Opening a store: read the snapshot and the log, then make the disk agree with what was read.
//!
//! The *mark* is the last frame that is known to have been synced. Every frame up to the mark must
//! be whole. If one is not, recovery reports the damage and changes nothing. After the mark a crash
//! may have left anything, so recovery verifies content too, and cuts the log at the first frame
//! that is not whole.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashSet;

use super::checkpoint::Tail;
use super::content::ContentReader;
use super::disk::{Handle, Mode, SyncPoint, Volume};
use super::error::{Damage, Error, Result, unless_lost};
use super::folder::{
    DATA_KINDS, ERASED, Folder, LOCK, MARK, NEW_SNAPSHOT, RESERVE, SNAPSHOT, SegmentName,
    folder_of, segments_in,
};
use super::format::{
    Block, Frame, Header, Kind, Malformed, SnapshotRecord, groups, read_block, scan,
};
use super::memory::Memory;
use super::replay::{Replay, ReplayError, Totals};
use super::run::{Run, RunReader};
use super::snapshot::Snapshot;
use crate::model::{Content, Location, StoreId};

/// A store as its files describe it.
pub(super) struct Recovered {
    pub folder: Arc<Folder>,
    pub memory: Memory,
    pub totals: Totals,
    /// The last frame in the snapshot, the last known to be synced, and the last accepted.
    pub snapshot: u64,
    pub mark: u64,
    pub last: u64,
    pub tail: Tail,
    pub log: Progress,
}

/// Creates the folder if needed, takes its lock, and makes it private. Returns its absolute path.
pub(super) fn lock(volume: &Volume, root: &Path) -> Result<(PathBuf, Handle)> {
    let root = std::path::absolute(root).unwrap_or_else(|_| root.into());
    // The folders above are not the store's, so they get the usual modes.
    if let Some(parent) = root.parent()
        && volume.stat(parent)?.is_none()
    {
        volume.create_folders(parent)?;
    }
    let volume = volume.private();
    volume.create_folders(&root)?;
    let lock = volume.open(&root.join(LOCK), Mode::Create)?;
    if !lock.try_lock()? {
        return Err(Error::Locked(root));
    }
    super::private::make_private(&volume, &root);
    Ok((root, lock))
}

/// A store exists from the moment that its first snapshot does. The reserve comes after that, and
/// shows that a store whose snapshot is gone is not a new one.
pub(super) fn exists(volume: &Volume, root: &Path) -> Result<bool> {
    let in_use = |kind| volume.list(&folder_of(root, kind)).map(|names| !names.is_empty());
    Ok(volume.stat(&root.join(SNAPSHOT))?.is_some()
        || volume.stat(&root.join(RESERVE))?.is_some()
        || in_use(Kind::Log)?
        || in_use(Kind::Swap)?
        || in_use(Kind::State)?
        || in_use(Kind::Content)?)
}

pub(super) fn create_if_missing(volume: &Volume, root: &Path) -> Result<()> {
    if exists(volume, root)? {
        return Ok(());
    }
    let folder = Folder::new(volume.clone(), root.to_owned(), StoreId::random());
    let volume = &folder.volume;
    volume.open(&root.join(ERASED), Mode::Create)?;
    volume.open(&root.join(MARK), Mode::Replace)?.write_at(&folder.header(Kind::Mark, 0), 0)?;
    Snapshot::of(&Memory::default(), 0, 1, 1)?.publish(&folder)
}

/// Reads a store without changing anything.
pub(super) fn read(volume: Volume, root: PathBuf) -> Result<Recovered> {
    if !exists(&volume, &root)? {
        return Err(Error::Missing(root));
    }
    let listing = LogListing::of(&volume, &root)?;
    let file = volume.open_recorded(&root.join(SNAPSHOT))?;
    let header = read_header(&file, Kind::Snapshot)?;
    let folder = Arc::new(Folder::new(volume, root, header.store));
    let mut replay = Replay::new(&folder);
    load_snapshot(&mut replay, &file, folder.salt(header.number))?;

    let (segments, mark) = log_after(&folder, &listing, header.number)?;
    let progress = Progress::default();
    let mut log = LogReplay { folder: &folder, replay, mark, last: header.number, progress };
    for name in &segments {
        let (file, bytes) = read_segment(&folder, *name)?;
        // The name says all that the header does, so the frames can be read without it.
        if is_foreign(&folder, &file, &bytes) {
            return Err(file.damaged(0, "the file belongs to another store").into());
        }
        log.segment(*name, &file, &bytes)?;
    }
    let LogReplay { mut replay, last, progress, .. } = log;
    if last < mark {
        let mut damage = progress.cut.unwrap_or_else(|| breaks_off(&folder, progress.end));
        damage.what += &format!(" after frame {last}, though frame {mark} was synced");
        return Err(damage.into());
    }
    let tail = Tail::replayed(progress.bytes, replay.steps);
    let totals = std::mem::take(&mut replay.totals);
    let memory = replay.finish();
    memory.states.files().try_for_each(|file| file.open(&folder).map(drop))?;
    let snapshot = header.number;
    Ok(Recovered { folder, memory, totals, snapshot, mark, last, tail, log: progress })
}

pub(super) fn read_header(file: &Handle, kind: Kind) -> Result<Header> {
    let mut bytes = [0; Header::BYTES];
    file.read_at(&mut bytes, 0)?;
    Header::decode(&bytes, kind, file.path())
}

pub(super) fn header_at(volume: &Volume, path: &Path, kind: Kind) -> Result<Header> {
    read_header(&volume.open_recorded(path)?, kind)
}

/// The log's files. List them before opening the snapshot: a running engine deletes segments only
/// after it has published a newer snapshot, so in this order no frame is missed.
pub(super) struct LogListing {
    /// The mark file is written in place, so it may be torn. It only ever adds to what frames say.
    mark: Option<Header>,
    pub segments: Vec<SegmentName>,
}

impl LogListing {
    pub fn of(volume: &Volume, root: &Path) -> Result<Self> {
        // The mark comes first: a running engine may move it into a segment that was not listed.
        let mark = unless_lost(header_at(volume, &root.join(MARK), Kind::Mark))?;
        Ok(Self { mark, segments: segments_in(volume, root)? })
    }

    /// The last frame that the mark file says was synced, if it is this store's.
    pub fn mark(&self, store: StoreId) -> u64 {
        self.mark.filter(|header| header.store == store).map_or(0, |header| header.number)
    }
}

pub(super) fn load_snapshot(replay: &mut Replay<'_>, file: &Handle, salt: u64) -> Result<()> {
    let mut offset = Header::BYTES as u64;
    let mut summaries = 0;
    while summaries < 2 {
        let (record, next) = read_block(file, offset, salt)?;
        summaries += usize::from(matches!(record, SnapshotRecord::Summary { .. }));
        replay.load(record).map_err(|_| file.damaged(offset, Malformed::WHAT))?;
        offset = next;
    }
    Ok(())
}

/// The segments after frame `snapshot`, and the last frame that is known to have been synced.
pub(super) fn log_after(
    folder: &Folder,
    listing: &LogListing,
    snapshot: u64,
) -> Result<(Vec<SegmentName>, u64)> {
    let mut mark = listing.mark(folder.store).max(snapshot);
    let segments =
        Vec::from_iter(listing.segments.iter().copied().filter(|it| it.first > snapshot));
    for name in &segments {
        let (file, bytes) = read_segment(folder, *name)?;
        if is_foreign(folder, &file, &bytes) {
            continue;
        }
        for frame in scan(&bytes, name.salt, name.first).filter_map(|(_, block)| block) {
            mark = mark.max(frame.synced);
        }
    }
    Ok((segments, mark))
}

pub(super) fn read_segment(folder: &Folder, name: SegmentName) -> Result<(Handle, Vec<u8>)> {
    let file = folder.volume.open_recorded(&folder.segment_path(name))?;
    let bytes = file.read_all()?;
    match Header::decode(&bytes, Kind::Log, file.path()) {
        Err(newer @ Error::Newer { .. }) => Err(newer),
        _ => Ok((file, bytes)),
    }
}

pub(super) fn is_foreign(folder: &Folder, segment: &Handle, bytes: &[u8]) -> bool {
    Header::decode(bytes, Kind::Log, segment.path()).is_ok_and(|it| it.store != folder.store)
}

/// Says that frames are missing at `end`, or from the very start of the log.
pub(super) fn breaks_off(folder: &Folder, end: Option<(SegmentName, u64)>) -> Damage {
    let (path, offset) =
        end.map_or((folder.of(Kind::Log), 0), |(name, end)| (folder.segment_path(name), end));
    Damage { path, offset, what: "the log breaks off".into() }
}

struct LogReplay<'f> {
    folder: &'f Folder,
    replay: Replay<'f>,
    mark: u64,
    last: u64,
    progress: Progress,
}

/// How much of the log has been accepted.
#[derive(Default)]
pub(super) struct Progress {
    /// The first damage after the last accepted frame, which is where the log is cut.
    pub cut: Option<Damage>,
    /// The segments with accepted frames, and where the last of those ends in each.
    accepted: Vec<(SegmentName, u64)>,
    /// Where the next frame should begin.
    end: Option<(SegmentName, u64)>,
    /// The content and swap files that were written for frames after the mark.
    unsynced: HashSet<(Kind, u64)>,
    bytes: u64,
}

impl Progress {
    fn accept(&mut self, segment: SegmentName, offset: u64, len: u64) {
        self.accepted.pop_if(|(known, _)| *known == segment);
        self.accepted.push((segment, offset + len));
        self.end = Some((segment, offset + len));
        self.cut = None;
        self.bytes += len;
    }
}

impl LogReplay<'_> {
    fn segment(&mut self, name: SegmentName, file: &Handle, bytes: &[u8]) -> Result<()> {
        if name.first == self.last + 1 {
            self.progress.end = Some((name, Header::BYTES as u64));
        }
        for (offset, found) in groups(bytes, name.salt, name.first) {
            let cut = match found {
                None => file.damaged(offset, "a frame is torn or fails its checksum"),
                Some(group) if group[0].number != self.last + 1 => {
                    breaks_off(self.folder, self.progress.end)
                }
                Some(group) => match self.group(&group, file, offset)? {
                    Some(damage) => {
                        file.damaged(offset, format!("a frame's data is not whole ({damage})"))
                    }
                    None => {
                        self.progress.accept(name, offset, group.iter().map(Block::len).sum());
                        self.last += group.len() as u64;
                        continue;
                    }
                },
            };
            self.progress.cut.get_or_insert(cut);
        }
        Ok(())
    }

    /// Applies the next group of frames, or says which of its unsynced data did not reach the disk.
    fn group(&mut self, group: &[Block<'_>], file: &Handle, offset: u64) -> Result<Option<Damage>> {
        let to_error = |error| match error {
            ReplayError::Malformed(_) => file.damaged(offset, Malformed::WHAT).into(),
            ReplayError::Store(error) => error,
        };
        let VerifiedGroup { frames, unsynced } = match verify_group(self.folder, group, self.mark) {
            Err(ReplayError::Store(Error::Damaged(damage))) => return Ok(Some(damage)),
            verified => verified.map_err(to_error)?,
        };
        self.progress.unsynced.extend(unsynced);
        for (number, frame) in frames {
            self.replay.apply(number, frame).map_err(to_error)?;
        }
        if let Some(damage) = self.replay.gaps.damage.pop() {
            return Err(damage.into());
        }
        if self.replay.gaps.inputs > 0 {
            let what = "a frame names FlowFiles that the store does not hold";
            return Err(file.damaged(offset, what).into());
        }
        Ok(None)
    }
}

pub(super) struct VerifiedGroup {
    /// Each with its number.
    pub frames: Vec<(u64, Frame)>,
    /// The files that were written for the frames after the mark.
    unsynced: Vec<(Kind, u64)>,
}

/// Decodes a group of frames, and checks the data of those after `mark`.
pub(super) fn verify_group(
    folder: &Folder,
    group: &[Block<'_>],
    mark: u64,
) -> Result<VerifiedGroup, ReplayError> {
    let mut verified = VerifiedGroup { frames: Vec::new(), unsynced: Vec::new() };
    for block in group {
        let frame = block.decode()?;
        if block.number > mark {
            verified.unsynced.extend(verify(folder, &frame)?);
        }
        verified.frames.push((block.number, frame));
    }
    Ok(verified)
}

/// Checks the content and swap files that were written for `frame`, and says which they are. A
/// state file is synced before any frame names it.
fn verify(folder: &Folder, frame: &Frame) -> Result<Vec<(Kind, u64)>, ReplayError> {
    let (runs, extents): (Vec<_>, _) = match frame {
        Frame::Transaction(t) => (t.puts.iter().flat_map(|put| &put.runs).collect(), &t.extents),
        Frame::SwapOut { runs, extents, .. } => (runs.iter().collect(), extents),
        _ => return Ok(Vec::new()),
    };
    let mut reader = ContentReader::new(folder);
    let mut files = Vec::new();
    for extent in extents {
        let extent = extent.checked()?;
        let content = Content(Location::Stored { extent, offset: 0, len: extent.len });
        reader.verify(&content)?;
        files.push((Kind::Content, extent.file));
    }
    for record in runs {
        RunReader::new(Run::from_record(record.clone())?).verify(folder)?;
        files.push((Kind::Swap, record.file));
    }
    Ok(files)
}

impl Recovered {
    /// Deletes what was not accepted and syncs what was, before anything acts on it. It needs no
    /// free space, and a crash at any point of it leaves a store that recovers as well.
    pub fn repair(&self) -> Result<()> {
        let Folder { volume, root, .. } = &*self.folder;
        if let Some(Damage { path, offset, what }) = &self.log.cut {
            tracing::warn!(
                "recovery cut the log at offset {offset} of {}: {what}; no later transaction was known to be synced",
                path.display()
            );
        }
        volume.remove(&root.join(NEW_SNAPSHOT))?;
        volume.sync_folder(root, SyncPoint::RecoveredRoot)?;
        for (kind, file) in &self.log.unsynced {
            let file = volume.open(&self.folder.path(*kind, *file), Mode::Read)?;
            file.sync(SyncPoint::RecoveredData)?;
        }
        for name in self.folder.segments()? {
            let path = self.folder.segment_path(name);
            let Some((_, end)) = self.log.accepted.iter().find(|(it, _)| *it == name) else {
                volume.remove(&path)?;
                continue;
            };
            let segment = volume.open(&path, Mode::Write)?;
            segment.truncate(*end)?;
            segment.sync(SyncPoint::RecoveredLog)?;
        }
        self.folder.collect(|file| self.totals.files.contains(&file))?;
        for kind in DATA_KINDS.into_iter().chain([Kind::Log]) {
            let folder = self.folder.of(kind);
            match volume.stat(&folder)? {
                Some(_) => volume.sync_folder(&folder, SyncPoint::RecoveredFolder)?,
                // Created with its first file, because a store of format 1 may have no room for it.
                None if kind == Kind::State => {}
                None => volume.create_folders(&folder)?,
            }
        }
        let unnamed = self.totals.files.iter().max().map_or(1, |highest| highest + 1);
        self.folder.number_from(unnamed.max(self.totals.next_file));
        Ok(())
    }
}
