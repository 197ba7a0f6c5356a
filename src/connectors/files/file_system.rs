//! Clearing away files on this machine.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::opened::{Opened, Stored};
use super::writers::{Writers, Writing};
use crate::connectors::common::access::{copy_access, create_private};
use crate::connectors::common::confine::TEMPORARY;
use crate::connectors::common::folder::after::{delete, numbered, rename_to_first_free};
use crate::connectors::common::folder::names::key;
use crate::connectors::common::folder::{Cleared, FileSystem};
use crate::processor::Session;
use crate::store::disk::{Disk, RealDisk, SyncPoint, Volume};

pub(super) struct LocalFileSystem<'a> {
    /// `None` where a marker says that the writer has finished.
    pub writers: Option<&'a mut Writers>,
}

impl FileSystem for LocalFileSystem<'_> {
    type Stored = Stored;
    type Checked = Opened;

    fn check(&mut self, path: &Path, stored: Stored) -> io::Result<Result<Opened, Cleared>> {
        match Opened::at(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Err(Cleared::Gone)),
            Err(error) => Err(error),
            Ok(opened) if self.has_writer(&opened) => Ok(Err(Cleared::Busy)),
            Ok(opened) if !opened.is(&stored)? => Ok(Err(Cleared::Changed)),
            Ok(opened) => Ok(Ok(opened)),
        }
    }

    fn is_unchanged(&mut self, opened: &Opened, path: &Path) -> io::Result<bool> {
        Ok(!self.has_writer(opened) && opened.is_unchanged_at(path).unwrap_or(false))
    }

    fn create_folders(&self, folder: &Path) -> io::Result<()> {
        if !folder.is_dir() {
            Volume::real().create_folders(folder).map_err(io::Error::other)?;
        }
        Ok(())
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        RealDisk.rename(from, to, false)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        Volume::real().remove(path).map_err(io::Error::other)
    }

    fn move_across(&mut self, opened: &Opened, to: &Path) -> io::Result<Cleared> {
        let folder = to.parent().unwrap_or(to);
        let temporary = folder.join(format!("{TEMPORARY}{}.tmp", uuid::Uuid::new_v4()));
        let copy = copy(opened, &temporary)
            .and_then(|()| rename_to_first_free(self, &temporary, numbered(to)))
            .inspect_err(|_| _ = fs::remove_file(&temporary))?;
        // The copy's name must be durable before the original is deleted.
        let synced = RealDisk.sync_folder(folder, SyncPoint::OutputFolder);
        let cleared = synced.and_then(|()| delete(self, opened, &opened.path));
        if !matches!(cleared, Ok(Cleared::Gone)) {
            fs::remove_file(copy)?;
        }
        cleared
    }
}

impl LocalFileSystem<'_> {
    fn has_writer(&mut self, opened: &Opened) -> bool {
        self.writers.as_mut().is_some_and(|writers| writers.of(opened) == Writing::Yes)
    }
}

fn copy(opened: &Opened, to: &Path) -> io::Result<()> {
    let mut copy = create_private(to)?;
    io::copy(&mut &opened.file, &mut copy)?;
    // Not every file system lets a time be set.
    _ = copy.set_modified(opened.metadata.modified()?);
    copy_access(&opened.path, &opened.metadata, &copy);
    copy.sync_all()
}

/// Removes files that were cleared away from the state, after a sync of their folders.
pub(super) fn forget(mut gone: Vec<PathBuf>, session: &mut Session) {
    gone.sort_by(|a, b| a.parent().cmp(&b.parent()));
    for files in gone.chunk_by(|a, b| a.parent() == b.parent()) {
        // Without the sync, a power cut could bring back a forgotten file, to be taken again.
        let folder = files[0].parent().unwrap_or(&files[0]);
        let synced = File::open(folder).and_then(|folder| folder.sync_all());
        if synced.err().is_none_or(|error| error.kind() == ErrorKind::NotFound) {
            files.iter().for_each(|path| session.remove_state(key(path)));
        }
    }
}
