//! A simulated disk, which keeps what is cached apart from what is durable.
//!
//! A test runs on [`SimDisk::volume`], with a [`Fault`] at some call if it likes, and goes on with
//! a copy of the disk as it would be [after a kill](SimDisk::after_kill) or
//! [after a power cut](SimDisk::after_power_cut). The disk promises what the parent module assumes
//! and no more: of all that was not synced, any part may survive.

mod bytes;
mod tree;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::{Mutex, MutexGuard};
use rustix::io::Errno;

use self::bytes::Dice;
use self::tree::{Inode, Tree};
use super::{Disk, File, Mode, Space, Stat, SyncPoint, Volume};

/// What goes wrong with one call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    /// The process ends in it: a write is half done, and no later call does anything.
    Crash,
    /// A write is half done and then lacks room. Other calls are not affected.
    ShortWrite,
    /// `EIO`. A file whose sync fails loses its unsynced bytes, as it does on Linux.
    Io,
    /// `ENOSPC`, from the calls that can give it.
    NoRoom,
}

impl Fault {
    pub const ALL: [Self; 4] = [Self::Crash, Self::ShortWrite, Self::Io, Self::NoRoom];
}

/// How much of what was not synced a power cut takes.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Loss {
    All,
    /// The changes to folders, and no bytes of a file.
    Names,
    /// Some, drawn from this seed: writes are dropped and torn, and names come in any order.
    Some(u64),
}

/// A file system in memory. Clones are the same disk.
#[derive(Clone)]
pub(crate) struct SimDisk(Arc<Mutex<State>>);

struct State {
    tree: Tree,
    capacity: u64,
    left_out: Option<SyncPoint>,
    locked: BTreeSet<Inode>,
    calls: u64,
    plan: Option<(u64, Fault)>,
    struck: Option<Fault>,
    interlude: Option<(u64, Box<dyn FnOnce() + Send>)>,
    log_gate: Arc<Mutex<()>>,
}

/// What a call does, which decides the faults that it can have.
#[derive(Clone, Copy, PartialEq)]
enum Call {
    Look,
    Grow,
    Write,
}

impl SimDisk {
    /// An empty disk of one terabyte, with the folder `/`.
    pub fn new() -> Self {
        Self::holding(Tree::new(), 1 << 40, None)
    }

    fn holding(tree: Tree, capacity: u64, left_out: Option<SyncPoint>) -> Self {
        let (locked, calls, plan, struck, interlude, log_gate) = Default::default();
        let state =
            State { tree, capacity, left_out, locked, calls, plan, struck, interlude, log_gate };
        Self(Arc::new(state.into()))
    }

    pub fn volume(&self) -> Volume {
        Volume(Arc::new(self.clone()))
    }

    /// Makes call number `call` fail. The first call on a disk is number 0.
    pub fn fail(&self, call: u64, fault: Fault) {
        self.0.lock().plan = Some((call, fault));
    }

    /// Runs `other` just before call number `call`, as another process might.
    pub fn before(&self, call: u64, other: impl FnOnce() + Send + 'static) {
        self.0.lock().interlude = Some((call, Box::new(other)));
    }

    /// No sync of the log goes through while this is locked.
    pub fn log_gate(&self) -> Arc<Mutex<()>> {
        self.0.lock().log_gate.clone()
    }

    /// Whether the planned fault has happened.
    pub fn has_failed(&self) -> bool {
        self.0.lock().struck.is_some()
    }

    pub fn calls(&self) -> u64 {
        self.0.lock().calls
    }

    /// Makes one of the product's syncs do nothing, here and on the disks that come of this one.
    pub fn leave_out(&self, point: SyncPoint) -> Self {
        self.0.lock().left_out = Some(point);
        self.clone()
    }

    /// Makes the disk so large that `bytes` are free.
    pub fn set_free(&self, bytes: u64) {
        let mut state = self.0.lock();
        state.capacity = state.tree.used() + bytes;
    }

    /// A copy as the next process would find it: what was not synced is there, and still at risk.
    pub fn after_kill(&self) -> Self {
        let state = self.0.lock();
        Self::holding(state.tree.clone(), state.capacity, state.left_out)
    }

    /// A copy as the next boot would find it.
    pub fn after_power_cut(&self, loss: Loss) -> Self {
        let state = self.0.lock();
        Self::holding(state.tree.after_power_cut(loss), state.capacity, state.left_out)
    }

    /// The path and the bytes of every file below `folder`. It does not count as a call.
    pub fn files(&self, folder: &Path) -> Vec<(PathBuf, Vec<u8>)> {
        self.0.lock().tree.files_below(folder)
    }

    /// Changes a file behind the product's back, durably.
    pub fn tamper(&self, path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
        let tree = &mut self.0.lock().tree;
        let found = tree.find(path).expect("the path is there");
        tree.file(found).expect("it is a file").tamper(change);
    }

    /// Counts a call, and gives the fault that it has.
    fn begin(&self, call: Call) -> io::Result<(MutexGuard<'_, State>, Option<Fault>)> {
        let mut state = self.0.lock();
        let calls = state.calls;
        if let Some((_, other)) = state.interlude.take_if(|(at, _)| *at == calls) {
            MutexGuard::unlocked(&mut state, other);
        }
        if state.struck == Some(Fault::Crash) {
            return Err(error_of(Fault::Crash));
        }
        let planned = state.plan.filter(|(at, _)| *at == state.calls).map(|(_, fault)| fault);
        let fault = planned.filter(|fault| match fault {
            Fault::Crash | Fault::Io => true,
            Fault::NoRoom => call != Call::Look,
            Fault::ShortWrite => call == Call::Write,
        });
        state.calls += 1;
        state.struck = state.struck.or(fault);
        Ok((state, fault))
    }

    /// Begins a call that has no effect if it fails.
    fn enter(&self, call: Call) -> io::Result<MutexGuard<'_, State>> {
        let (state, fault) = self.begin(call)?;
        fault.map_or(Ok(state), |fault| Err(error_of(fault)))
    }
}

fn error_of(fault: Fault) -> io::Error {
    match fault {
        Fault::Crash => io::Error::other("the process has crashed"),
        Fault::Io => Errno::IO.into(),
        Fault::ShortWrite | Fault::NoRoom => Errno::NOSPC.into(),
    }
}

impl State {
    fn free(&self) -> u64 {
        self.capacity.saturating_sub(self.tree.used())
    }
}

impl Disk for SimDisk {
    fn open(&self, path: &Path, mode: Mode) -> io::Result<Box<dyn File>> {
        let creates = !matches!(mode, Mode::Read | Mode::Write);
        let tree = &mut self.enter(if creates { Call::Grow } else { Call::Look })?.tree;
        let inode = match tree.find(path) {
            Err(error) if creates && error.kind() == io::ErrorKind::NotFound => {
                tree.create(path, false)?
            }
            found => found?,
        };
        let file = tree.file(inode)?;
        if mode == Mode::Replace {
            file.resize(0);
        }
        Ok(Box::new(SimFile { disk: self.clone(), inode, mode, has_lock: false.into() }))
    }

    fn stat(&self, path: &Path) -> io::Result<Stat> {
        let tree = &self.enter(Call::Look)?.tree;
        Ok(tree.stat(tree.find(path)?))
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<OsString>> {
        self.enter(Call::Look)?.tree.list(folder)
    }

    fn create_folder(&self, path: &Path) -> io::Result<()> {
        self.enter(Call::Grow)?.tree.create(path, true).map(drop)
    }

    fn rename(&self, from: &Path, to: &Path, replace: bool) -> io::Result<()> {
        self.enter(Call::Grow)?.tree.rename(from, to, replace)
    }

    fn link(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.enter(Call::Grow)?.tree.link(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.enter(Call::Look)?.tree.remove(path)
    }

    fn sync_folder(&self, path: &Path, point: SyncPoint) -> io::Result<()> {
        let mut state = self.enter(Call::Grow)?;
        let folder = state.tree.find(path)?;
        if state.left_out != Some(point) {
            state.tree.sync_folder(folder);
        }
        Ok(())
    }

    fn space(&self, _: &Path) -> io::Result<Space> {
        let state = self.enter(Call::Look)?;
        Ok(Space { total: state.capacity, free: state.free() })
    }
}

struct SimFile {
    disk: SimDisk,
    inode: Inode,
    mode: Mode,
    has_lock: AtomicBool,
}

impl SimFile {
    /// Writes at `offset`, or else at the end.
    fn write(&self, bytes: &[u8], offset: Option<u64>) -> io::Result<()> {
        assert!(self.mode != Mode::Read && offset.is_none() == (self.mode == Mode::Append));
        let (mut state, fault) = self.disk.begin(Call::Write)?;
        let free = state.free();
        let file = state.tree.file(self.inode)?;
        let offset = offset.unwrap_or(file.len());
        let fits = (file.len() + free).saturating_sub(offset).min(bytes.len() as u64) as usize;
        let (len, fault) = match fault {
            Some(Fault::Crash | Fault::ShortWrite) => (fits / 2, fault),
            Some(_) => (0, fault),
            None => (fits, (fits < bytes.len()).then_some(Fault::NoRoom)),
        };
        file.write(offset as usize, &bytes[..len]);
        fault.map_or(Ok(()), |fault| Err(error_of(fault)))
    }
}

impl File for SimFile {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let mut state = self.disk.enter(Call::Look)?;
        let from = state.tree.file(self.inode)?.cached().get(offset as usize..).unwrap_or_default();
        buffer.copy_from_slice(from.get(..buffer.len()).ok_or(io::ErrorKind::UnexpectedEof)?);
        Ok(())
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.write(bytes, Some(offset))
    }

    fn append(&self, bytes: &[u8]) -> io::Result<()> {
        self.write(bytes, None)
    }

    fn stat(&self) -> io::Result<Stat> {
        Ok(self.disk.enter(Call::Look)?.tree.stat(self.inode))
    }

    fn truncate(&self, len: u64) -> io::Result<()> {
        self.disk.enter(Call::Look)?.tree.file(self.inode)?.resize(len as usize);
        Ok(())
    }

    fn allocate(&self, _: u64, to: u64) -> io::Result<()> {
        let mut state = self.disk.enter(Call::Grow)?;
        let free = state.free();
        let file = state.tree.file(self.inode)?;
        if to > file.len() + free {
            return Err(error_of(Fault::NoRoom));
        }
        file.resize(to.max(file.len()) as usize);
        Ok(())
    }

    fn sync(&self, point: SyncPoint) -> io::Result<()> {
        if point == SyncPoint::Log {
            drop(self.disk.log_gate().lock());
        }
        let (mut state, fault) = self.disk.begin(Call::Grow)?;
        let left_out = state.left_out == Some(point);
        let seed = state.calls;
        let file = state.tree.file(self.inode)?;
        match fault {
            None if !left_out => *file = file.synced(),
            Some(Fault::Io | Fault::NoRoom) => {
                *file = file.after_power_cut(&mut Dice::new(Loss::Some(seed)));
            }
            _ => {}
        }
        fault.map_or(Ok(()), |fault| Err(error_of(fault)))
    }

    fn try_lock(&self) -> io::Result<bool> {
        let taken = self.disk.enter(Call::Look)?.locked.insert(self.inode);
        Ok(self.has_lock.fetch_or(taken, Relaxed) || taken)
    }
}

impl Drop for SimFile {
    fn drop(&mut self) {
        if *self.has_lock.get_mut() {
            self.disk.0.lock().locked.remove(&self.inode);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outcomes(disk: &SimDisk) -> BTreeSet<Vec<(PathBuf, Vec<u8>)>> {
        (0..400).map(|seed| disk.after_power_cut(Loss::Some(seed)).files(Path::new("/"))).collect()
    }

    #[test]
    fn a_power_cut_drops_tears_and_reorders_only_what_was_not_synced() {
        let (disk, path) = (SimDisk::new(), Path::new("/f"));
        let file = disk.volume().open(path, Mode::Create).unwrap();
        file.write_at(b"a", 0).unwrap();
        file.sync(SyncPoint::Data).unwrap();
        assert_eq!(disk.after_power_cut(Loss::All).files(Path::new("/")), []);
        disk.volume().sync_folder(Path::new("/"), SyncPoint::DataFolder).unwrap();
        file.write_at(b"bb", 1).unwrap();
        file.write_at(b"c", 3).unwrap();

        let seen: BTreeSet<_> =
            outcomes(&disk).into_iter().map(|files| files[0].1.clone()).collect();
        assert!(seen.iter().all(|bytes| bytes.starts_with(b"a")));
        for expected in [&b"a"[..], b"ab", b"a\0b", b"a\0\0c", b"a\0\0\0", b"abbc"] {
            assert!(seen.contains(expected), "{expected:?}");
        }
    }

    #[test]
    fn a_rename_is_atomic_and_needs_its_folder_synced() {
        let (disk, [old, new]) = (SimDisk::new(), ["/old", "/new"].map(Path::new));
        let volume = disk.volume();
        volume.open(old, Mode::Create).unwrap();
        volume.sync_folder(Path::new("/"), SyncPoint::DataFolder).unwrap();
        volume.rename(old, new, false).unwrap();
        let only = |path: &Path| vec![(path.to_owned(), Vec::new())];
        assert_eq!(outcomes(&disk.after_kill()), [only(old), only(new)].into());
        volume.sync_folder(Path::new("/"), SyncPoint::DataFolder).unwrap();
        assert_eq!(outcomes(&disk), [only(new)].into());
    }
}
