//! A [`Disk`] and its files, with errors that name the operation, the path and the offset.

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Disk, File, Mode, RealDisk, Space, Stat, SyncPoint, stream};
use crate::store::error::{Damage, Error, Result};

/// A shared file system.
#[derive(Clone)]
pub(crate) struct Volume(pub Arc<dyn Disk>);

/// An open file that knows its path.
pub(crate) struct Handle {
    file: Box<dyn File>,
    path: PathBuf,
    /// The first failure of a sync. The system reports it only once, so later syncs repeat it.
    synced: Mutex<Result<()>>,
}

impl Volume {
    pub fn real() -> Self {
        Self(Arc::new(RealDisk))
    }

    /// The same file system, where new files and folders are private to their owner.
    pub fn private(&self) -> Self {
        self.0.private().map_or_else(|| self.clone(), Self)
    }

    /// On a private volume, makes `path` private.
    pub fn restrict(&self, path: &Path) -> Result<()> {
        self.0.restrict(path).map_err(failed("change the mode of", path, None))
    }

    pub fn open(&self, path: &Path, mode: Mode) -> Result<Handle> {
        let file = self.0.open(path, mode).map_err(failed("open", path, None))?;
        Ok(Handle { file, path: path.to_owned(), synced: Ok(()).into() })
    }

    /// Opens a file that the store's records name, so that its absence is damage.
    pub fn open_recorded(&self, path: &Path) -> Result<Handle> {
        match self.open(path, Mode::Read) {
            Err(error) if error.is_not_found() => Err(Damage::of(path, "the file is missing")),
            opened => opened,
        }
    }

    /// What `path` names, if anything.
    pub fn stat(&self, path: &Path) -> Result<Option<Stat>> {
        match self.0.stat(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            result => result.map(Some).map_err(failed("read the metadata of", path, None)),
        }
    }

    /// The names in `folder`; none if it does not exist.
    pub fn list(&self, folder: &Path) -> Result<Vec<OsString>> {
        match self.0.list(folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            result => result.map_err(failed("list", folder, None)),
        }
    }

    /// Creates the folder at the absolute `path` and those above it, durably.
    pub fn create_folders(&self, path: &Path) -> Result<()> {
        let Some(parent) = path.parent() else { return Ok(()) };
        if self.stat(path)?.is_some_and(|stat| stat.is_folder) {
            // A killed process may have created the folder without syncing its parent. That cannot
            // have happened in a parent that we cannot read or sync, so an error is ignored.
            let _ = self.sync_folder(parent, SyncPoint::NewFolder);
            return Ok(());
        }
        self.create_folders(parent)?;
        match self.0.create_folder(path) {
            Err(_) if self.stat(path)?.is_some_and(|stat| stat.is_folder) => {}
            result => result.map_err(failed("create the folder", path, None))?,
        }
        self.sync_folder(parent, SyncPoint::NewFolder)
    }

    pub fn rename(&self, from: &Path, to: &Path, replace: bool) -> Result<()> {
        self.0.rename(from, to, replace).map_err(failed("rename a file to", to, None))
    }

    pub fn link(&self, from: &Path, to: &Path) -> Result<()> {
        self.0.link(from, to).map_err(failed("link a file to", to, None))
    }

    /// Deletes a file, if it is there.
    pub fn remove(&self, path: &Path) -> Result<()> {
        match self.0.remove(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            result => result.map_err(failed("delete", path, None)),
        }
    }

    pub fn sync_folder(&self, path: &Path, point: SyncPoint) -> Result<()> {
        self.0.sync_folder(path, point).map_err(sync_failed(path))
    }

    pub fn space(&self, path: &Path) -> Result<Space> {
        self.0.space(path).map_err(failed("read the free space of", path, None))
    }
}

impl Handle {
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn damaged(&self, offset: u64, what: impl Into<String>) -> Damage {
        Damage { path: self.path.clone(), offset, what: what.into() }
    }

    /// Fills `buffer`. A file that ends before that is damaged.
    pub fn read_at(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        self.file.read_at(buffer, offset).map_err(|error| match error.kind() {
            ErrorKind::UnexpectedEof => self.damaged(offset, "the file is cut short").into(),
            _ => failed("read", &self.path, Some(offset))(error),
        })
    }

    pub fn read(&self, range: Range<u64>) -> Result<Vec<u8>> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.read_at(&mut bytes, range.start).map(|()| bytes)
    }

    pub fn read_all(&self) -> Result<Vec<u8>> {
        self.read(0..self.stat()?.len)
    }

    pub fn write_at(&self, bytes: &[u8], offset: u64) -> Result<()> {
        self.file.write_at(bytes, offset).map_err(failed("write", &self.path, Some(offset)))
    }

    pub fn append(&self, bytes: &[u8]) -> Result<()> {
        self.file.append(bytes).map_err(failed("append to", &self.path, None))
    }

    pub fn stat(&self) -> Result<Stat> {
        self.file.stat().map_err(failed("read the metadata of", &self.path, None))
    }

    pub fn truncate(&self, len: u64) -> Result<()> {
        self.file.truncate(len).map_err(failed("truncate", &self.path, Some(len)))
    }

    pub fn allocate(&self, from: u64, to: u64) -> Result<()> {
        self.file.allocate(from, to).map_err(failed("grow", &self.path, Some(from)))
    }

    pub fn sync(&self, point: SyncPoint) -> Result<()> {
        let mut synced = self.synced.lock();
        if synced.is_ok() {
            *synced = self.file.sync(point).map_err(sync_failed(&self.path));
        }
        synced.clone()
    }

    /// See [`stream::wrote`].
    pub fn wrote(&self, range: Range<u64>) {
        stream::wrote(&*self.file, range);
    }

    /// See [`stream::has_read`].
    pub fn has_read(&self, range: Range<u64>) {
        stream::has_read(&*self.file, range);
    }

    pub fn try_lock(&self) -> Result<bool> {
        self.file.try_lock().map_err(failed("lock", &self.path, None))
    }
}

fn failed(
    operation: &'static str,
    path: &Path,
    offset: Option<u64>,
) -> impl FnOnce(io::Error) -> Error {
    move |cause| match cause.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => Error::NoRoom(path.into()),
        _ => Error::Io { operation, path: path.into(), offset, cause: cause.into() },
    }
}

/// A sync that fails for lack of room has lost data all the same, so it is never `NoRoom`.
fn sync_failed(path: &Path) -> impl FnOnce(io::Error) -> Error {
    |cause| Error::Io { operation: "sync", path: path.into(), offset: None, cause: cause.into() }
}
