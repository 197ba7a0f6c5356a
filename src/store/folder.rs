//! The store's folder: the names of its files, and which of them may be deleted.
//!
//! Nothing counts references. A checkpoint sees every live FlowFile anyway, and afterwards deletes
//! the content, swap and state files that none of them needs. A file that is still being written is
//! *pinned* until its transaction has committed, and is deleted at once if that never happens.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::disk::{Handle, Mode, Volume};
use super::error::Result;
use super::format::{Header, Kind};
use super::history::{FileLocator, Retention};
use crate::model::{Extent, StoreId, mix};

pub(super) const SNAPSHOT: &str = "snapshot";
pub(super) const NEW_SNAPSHOT: &str = "snapshot.new";
pub(super) const RESERVE: &str = "reserve";
pub(super) const MARK: &str = "mark";
pub(super) const LOCK: &str = "lock";
/// It is there unless something that was purged may still be in the store's files.
pub(super) const ERASED: &str = "erased";
pub(super) const HISTORY: &str = "history";
/// Where salvage keeps what it replaced.
pub(super) const DAMAGED: &str = "damaged";

/// The kinds of file that are numbered from one counter and collected by checkpoints.
pub(super) const DATA_KINDS: [Kind; 3] = [Kind::Content, Kind::Swap, Kind::State];

pub(crate) struct Folder {
    /// Files that are created on `volume` are private. Files that are created on `outside` are not.
    pub(super) volume: Volume,
    pub(super) outside: Volume,
    pub(super) root: PathBuf,
    pub(super) store: StoreId,
    pins: Mutex<Pins>,
    pub(super) history: Mutex<Retention>,
    /// For readers of the history: finds a file that has been retired.
    pub(super) locator: Option<Arc<FileLocator>>,
}

/// The files that are being written, or will be.
#[derive(Clone, Default)]
pub(super) struct Pins {
    open: BTreeSet<u64>,
    /// The open files that a frame names.
    committed: BTreeSet<u64>,
    /// The number that the next file gets.
    pub next: u64,
    /// The files of queues that someone is looking through.
    browsed: Vec<Weak<BTreeSet<u64>>>,
}

impl Pins {
    /// Whether the readers that were browsing queues have finished.
    pub fn readers_are_done(&self) -> bool {
        self.browsed.iter().all(|files| files.strong_count() == 0)
    }

    /// Whether the transactions that were adding content to committed files have finished.
    pub fn writers_are_done(&self, folder: &Folder) -> bool {
        self.committed.is_disjoint(&folder.pins.lock().open)
    }

    /// Keeps the answers of [`Self::covers`] from changing for as long as the result is held.
    pub fn freeze(&self) -> impl Sized + use<> {
        Vec::from_iter(self.browsed.iter().filter_map(Weak::upgrade))
    }

    pub fn covers(&self, file: u64) -> bool {
        file >= self.next
            || self.open.contains(&file)
            || self.browsed.iter().filter_map(Weak::upgrade).any(|files| files.contains(&file))
    }
}

/// A log segment. Its salt is in its name, so that its frames can be read without its header.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct SegmentName {
    pub first: u64,
    pub salt: u64,
}

impl SegmentName {
    fn path(self, root: &Path) -> PathBuf {
        folder_of(root, Kind::Log).join(format!("{:016}-{:016x}.log", self.first, self.salt))
    }
}

/// The log's segments, oldest first.
pub(super) fn segments_in(volume: &Volume, root: &Path) -> Result<Vec<SegmentName>> {
    let parse = |stem: &str| {
        let (first, salt) = stem.split_once('-')?;
        Some(SegmentName { first: first.parse().ok()?, salt: u64::from_str_radix(salt, 16).ok()? })
    };
    listed(volume, &folder_of(root, Kind::Log), parse, |name| name.path(root))
}

fn listed<T: Ord + Copy>(
    volume: &Volume,
    folder: &Path,
    parse: impl Fn(&str) -> Option<T>,
    path: impl Fn(T) -> PathBuf,
) -> Result<Vec<T>> {
    let ours = |name: &std::ffi::OsString| {
        let parsed = parse(Path::new(name).file_stem()?.to_str()?)?;
        (path(parsed).file_name() == Some(name)).then_some(parsed)
    };
    let mut found: Vec<T> = volume.list(folder)?.iter().filter_map(ours).collect();
    found.sort_unstable();
    Ok(found)
}

/// The folder that holds files of `kind`.
pub(super) fn folder_of(root: &Path, kind: Kind) -> PathBuf {
    match kind {
        Kind::Log => root.join("log"),
        Kind::Swap => root.join("swap"),
        Kind::Content => root.join("content"),
        Kind::State => root.join("state"),
        Kind::Snapshot | Kind::Mark => root.to_owned(),
    }
}

impl Folder {
    pub(super) fn new(outside: Volume, root: PathBuf, store: StoreId) -> Self {
        let (pins, history) = Default::default();
        Self { volume: outside.private(), outside, root, store, pins, history, locator: None }
    }

    pub(super) fn of(&self, kind: Kind) -> PathBuf {
        folder_of(&self.root, kind)
    }

    pub(super) fn path(&self, kind: Kind, file: u64) -> PathBuf {
        let extension = match kind {
            Kind::Swap => "swap",
            Kind::State => "keys",
            _ => "data",
        };
        self.of(kind).join(format!("{file:012}.{extension}"))
    }

    /// Opens a content, swap or state file that a record names.
    pub(super) fn open(&self, kind: Kind, file: u64) -> Result<Handle> {
        match (self.volume.open_recorded(&self.path(kind, file)), &self.locator) {
            (Err(_), Some(locator)) => locator.open(kind, file),
            (opened, _) => opened,
        }
    }

    pub(super) fn segment_path(&self, name: SegmentName) -> PathBuf {
        name.path(&self.root)
    }

    /// What the checksums of a swap file, a content file or a snapshot are salted with.
    pub(super) fn salt(&self, number: u64) -> u64 {
        mix(self.store.0 ^ mix(number))
    }

    pub(super) fn header(&self, kind: Kind, number: u64) -> [u8; Header::BYTES] {
        Header { kind, store: self.store, number }.encode()
    }

    /// The numbers of the content, swap or state files on disk. Other names are not ours, and are left.
    pub(super) fn files(&self, kind: Kind) -> Result<Vec<u64>> {
        listed(&self.volume, &self.of(kind), |stem| stem.parse().ok(), |file| self.path(kind, file))
    }

    pub(super) fn segments(&self) -> Result<Vec<SegmentName>> {
        segments_in(&self.volume, &self.root)
    }

    /// Deletes the content, swap and state files for which `needed` does not hold.
    pub(super) fn collect(&self, needed: impl Fn(u64) -> bool) -> Result<()> {
        for kind in DATA_KINDS {
            for file in self.files(kind)?.into_iter().filter(|file| !needed(*file)) {
                self.volume.remove(&self.path(kind, file))?;
            }
        }
        Ok(())
    }

    /// Deletes the segments that a snapshot taken after frame `last` has made needless.
    pub(super) fn retire_log(&self, last: u64) -> Result<()> {
        let retired = self.segments()?.into_iter().filter(|name| name.first <= last);
        retired.map(|name| self.segment_path(name)).try_for_each(|path| self.volume.remove(&path))
    }

    pub(super) fn number_from(&self, next: u64) {
        self.pins.lock().next = next;
    }

    /// Keeps `files`, which are live now, for as long as the result is held.
    pub(super) fn hold(&self, files: BTreeSet<u64>) -> Arc<BTreeSet<u64>> {
        let files = Arc::new(files);
        let mut pins = self.pins.lock();
        pins.browsed.retain(|held| held.strong_count() > 0);
        pins.browsed.push(Arc::downgrade(&files));
        files
    }

    pub(super) fn pins(&self) -> Pins {
        self.pins.lock().clone()
    }

    /// Starts a content, swap or state file, and writes its header.
    pub(super) fn create(self: &Arc<Self>, kind: Kind) -> Result<NewFile> {
        let mut pins = self.pins.lock();
        let number = pins.next;
        pins.next += 1;
        pins.open.insert(number);
        drop(pins);
        let pin = Arc::new(Pin { folder: self.clone(), kind, number, committed: false.into() });
        let handle =
            self.with_room(|| self.volume.open(&self.path(kind, number), Mode::Replace))?;
        let file = NewFile { number, handle: handle.into(), pin };
        file.write_at(&self.header(kind, number), 0).map(|()| file)
    }
}

/// A content, swap or state file that is being written.
#[derive(Clone)]
pub(super) struct NewFile {
    pub number: u64,
    pub handle: Arc<Handle>,
    pub pin: Arc<Pin>,
}

impl NewFile {
    pub fn write_at(&self, bytes: &[u8], offset: u64) -> Result<()> {
        self.pin.folder.with_room(|| self.handle.write_at(bytes, offset))
    }
}

pub(super) struct Pin {
    folder: Arc<Folder>,
    pub kind: Kind,
    pub number: u64,
    committed: AtomicBool,
}

impl Pin {
    /// Says that a frame names the file, and whether that is the first one to do so.
    pub fn commit(&self) -> bool {
        !self.committed.swap(true, Ordering::Relaxed)
            && self.folder.pins.lock().committed.insert(self.number)
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        if !*self.committed.get_mut() {
            // If this fails, the next checkpoint collects the file.
            let _ = self.folder.volume.remove(&self.folder.path(self.kind, self.number));
        }
        let mut pins = self.folder.pins.lock();
        pins.open.remove(&self.number);
        pins.committed.remove(&self.number);
    }
}

/// What was written for a frame that is not yet in the log, and must be durable before it is.
#[derive(Default)]
pub(crate) struct Written {
    /// The files that are not synced yet, and the content in them.
    pub(super) files: Vec<NewFile>,
    pub(super) extents: Vec<Extent>,
    /// The files that were synced early, and closed.
    pub(super) synced: Vec<Arc<Pin>>,
    pub(super) bytes: u64,
}

impl Written {
    pub(super) fn add(&mut self, file: &NewFile, bytes: u64) {
        if !self.files.iter().rev().any(|known| known.number == file.number) {
            self.files.push(file.clone());
        }
        self.bytes += bytes;
    }

    /// Takes over what `other` wrote.
    pub fn absorb(&mut self, other: &mut Self) {
        other.files.drain(..).for_each(|file| self.add(&file, 0));
        self.extents.append(&mut other.extents);
        self.synced.append(&mut other.synced);
        self.bytes += std::mem::take(&mut other.bytes);
    }

    /// How many bytes were written.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }
}
