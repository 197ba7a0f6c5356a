//! Clearing away files on the server.

use std::io;
use std::path::Path;

use ssh2::{FileStat, RenameFlags};

use super::connection::Connection;
use super::state::Version;
use crate::connectors::common::confine::is_temporary;
use crate::connectors::common::folder::{Cleared, FileSystem};

impl FileSystem for &Connection {
    type Stored = Version;
    type Checked = Version;

    const MAY_ONLY_DELETE: bool = true;

    fn check(&mut self, path: &Path, version: Version) -> io::Result<Result<Version, Cleared>> {
        if self.look(path).ok().flatten().is_some_and(|now| version.is_listed_as(&now)) {
            return Ok(Ok(version));
        }
        // A version is what a listing says. Other answers may be missing or less exact.
        match self.listed(path)? {
            None => Ok(Err(Cleared::Gone)),
            Some(now) if version.is_listed_as(&now) => Ok(Ok(version)),
            Some(_) => Ok(Err(Cleared::Changed)),
        }
    }

    fn is_unchanged(&mut self, version: &Version, path: &Path) -> io::Result<bool> {
        // A server may hide a renamed file or give it a new time, so only another size is a change.
        let has_other_size = |now: FileStat| now.size.zip(version.len).is_some_and(|(a, b)| a != b);
        Ok(!self.look(path).ok().flatten().is_some_and(has_other_size)
            || !self.listed(path)?.is_some_and(has_other_size))
    }

    fn create_folders(&self, folder: &Path) -> io::Result<()> {
        Connection::create_folders(self, folder)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        // Some servers replace a file whatever the flags say. Only the engine uses temporary names.
        if !is_temporary(to) && self.look(to)?.is_some() {
            return Err(io::ErrorKind::AlreadyExists.into());
        }
        Ok(ssh2::Sftp::rename(self, from, to, Some(RenameFlags::empty()))?)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        Connection::remove(self, path)
    }
}
