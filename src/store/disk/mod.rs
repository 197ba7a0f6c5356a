//! The seam between the store and the file system, so that tests can run on a simulated disk.
//!
//! What is assumed of a disk: nothing is durable until it is synced, a new name not until its
//! folder is; a rename is atomic; and a write that is cut short harms no bytes outside it.

mod handle;
mod private;
mod real;
#[cfg(any(test, fuzzing))]
#[cfg_attr(fuzzing, allow(dead_code))]
pub(crate) mod sim;
mod stream;

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::sync::Arc;

pub(crate) use handle::{Handle, Volume};
pub(crate) use private::{create_private_file, create_private_folder};
pub(crate) use real::OsDisk::RealDisk;
pub(crate) use stream::has_read;

/// A file system.
pub(crate) trait Disk: Send + Sync {
    fn open(&self, path: &Path, mode: Mode) -> io::Result<Box<dyn File>>;
    /// What `path` names, following links.
    fn stat(&self, path: &Path) -> io::Result<Stat>;
    fn list(&self, folder: &Path) -> io::Result<Vec<OsString>>;
    /// Creates one folder, whose parent exists.
    fn create_folder(&self, path: &Path) -> io::Result<()>;
    /// Fails with `AlreadyExists` where `to` exists and `replace` is off.
    fn rename(&self, from: &Path, to: &Path, replace: bool) -> io::Result<()>;
    /// Gives a file a second name, which must not exist.
    fn link(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn remove(&self, path: &Path) -> io::Result<()>;
    fn sync_folder(&self, path: &Path, point: SyncPoint) -> io::Result<()>;
    fn space(&self, path: &Path) -> io::Result<Space>;
    /// The same disk, where new files and folders are private. `None` if it has no modes.
    fn private(&self) -> Option<Arc<dyn Disk>> {
        None
    }

    /// On a private disk, whether only the owner can use `path`.
    fn is_private(&self, _path: &Path) -> bool {
        true
    }

    /// On a private disk, makes `path` private.
    fn restrict(&self, _path: &Path) -> io::Result<()> {
        Ok(())
    }
}

/// An open file.
pub(crate) trait File: Send + Sync {
    /// Fills `buffer`, or fails with `UnexpectedEof`.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()>;
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
    /// Writes at the end of a file that was opened with [`Mode::Append`].
    fn append(&self, bytes: &[u8]) -> io::Result<()>;
    fn stat(&self) -> io::Result<Stat>;
    fn truncate(&self, len: u64) -> io::Result<()>;
    /// Grows the file with zeros from `from` to `to` bytes, so that writes there cannot lack room.
    fn allocate(&self, from: u64, to: u64) -> io::Result<()>;
    fn sync(&self, point: SyncPoint) -> io::Result<()>;
    /// Hints that these bytes may be written out now, and need not stay cached once they are.
    fn release(&self, _offset: u64, _len: u64) {}
    /// Hints that these bytes will soon be read.
    fn read_ahead(&self, _offset: u64, _len: u64) {}
    /// Takes the file's exclusive lock until it is closed. False if another has it.
    fn try_lock(&self) -> io::Result<bool>;
}

/// How a file is opened. All modes can read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    Read,
    /// Write to a file that exists.
    Write,
    /// Write to a file, which is created if needed.
    Create,
    /// Write to a file, which is created or emptied.
    Replace,
    /// Write only at the end of a file, which is created if needed.
    Append,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stat {
    pub len: u64,
    pub inode: u64,
    pub is_folder: bool,
}

/// The size of a file system and what is left of it, in bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Space {
    pub total: u64,
    pub free: u64,
}

/// Every sync in the product, with what a power cut would do without it. The simulated disk can
/// leave out any one of them, to show that a test then fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum SyncPoint {
    /// A new folder would vanish with all that is in it.
    NewFolder,
    /// A durable frame would point to content or a swap file that is not whole.
    Data,
    /// A durable frame would point to a file that has no name.
    DataFolder,
    /// Content that a large transaction wrote early, and recovery does not verify, would be torn.
    EarlyData,
    /// The same content would have no name.
    EarlyFolder,
    /// A frame or a snapshot would point to a state file that is not whole.
    State,
    /// The same file would have no name.
    StateFolder,
    /// An acknowledged transaction would be lost.
    Log,
    /// The log segment that holds it would have no name.
    LogFolder,
    /// Later damage to the last frames would pass for a torn tail.
    Mark,
    /// The snapshot would have its name but not its bytes.
    Snapshot,
    /// The old snapshot would come back after the log that follows it was deleted.
    SnapshotFolder,
    /// What a checkpoint deletes would not be in the history either.
    History,
    /// Frames that a killed process left in the page cache would be acted on, and then lost.
    RecoveredLog,
    /// The same for its content and swap files.
    RecoveredData,
    /// The same for the names of its files, and files that recovery deleted would come back.
    RecoveredFolder,
    /// The same for the name of its last snapshot, after the log before it was deleted.
    RecoveredRoot,
    /// Salvage would replace a damaged file and keep only part of it.
    Kept,
    /// What salvage kept would have no name.
    KeptFolder,
    /// A purge would be durable, and the record that an erasure is due would not.
    ErasureDue,
    /// A file that an erasure wrote again would have its name but not its bytes.
    Replacement,
    /// The file that it replaced would come back.
    ReplacementFolder,
    /// An output file would get its name but not its bytes.
    Temporary,
    /// A temporary file would vanish, which reads as "renamed, so delivered".
    TemporaryFolder,
    /// Appended bytes would be lost after their FlowFiles left the store.
    Output,
    /// An output file would lose its name after its FlowFiles left the store.
    OutputFolder,
}
