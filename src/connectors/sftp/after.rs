//! Deleting or moving a file on the server, once it is safe in the store.
//!
//! As with a local file, it is renamed first and then checked again, since it may change just after a
//! check. If it is not what was read, it is put back.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use ssh2::{FileStat, RenameFlags};

use super::connection::Connection;
use super::get_sftp::GetSftp;
use super::scan::Version;
use crate::connectors::files::after::{aside, numbered, numbered_alike};

impl GetSftp {
    /// Takes a file out of the folder, unless a version other than `taken` has come. Says whether the
    /// version that was taken is gone.
    pub(super) fn clear_away(
        &self,
        server: &Connection,
        path: &Path,
        taken: Version,
    ) -> io::Result<bool> {
        match is_at(server, path, taken)? {
            None => return Ok(true),
            Some(false) => return Ok(false),
            Some(true) => {}
        }
        // The marker goes first: left behind, it would vouch for the next file of this name.
        self.marker_of(path).map_or(Ok(()), |marker| server.remove(&marker))?;
        let Some(done) = self.done_folder() else { return delete(server, path, taken) };
        let to = done.join(path.strip_prefix(self.root()).map_err(io::Error::other)?);
        server.create_folders(to.parent().unwrap_or(&done))?;
        let moved = rename_to_first_free(server, path, numbered(&to))?;
        confirm(server, path, &moved, taken)
    }
}

/// Ends a deletion of `path` that a fault interrupted.
pub(super) fn recover(server: &Connection, path: &Path, taken: Option<Version>) -> io::Result<()> {
    let aside = aside(path);
    match taken {
        Some(taken)
            if server.look(path)?.is_some() && is_at(server, &aside, taken)? == Some(true) =>
        {
            server.remove(&aside)
        }
        _ => put_back(server, &aside, path),
    }
}

fn delete(server: &Connection, path: &Path, taken: Version) -> io::Result<bool> {
    let aside = aside(path);
    // An account may be allowed to delete and not to rename.
    if server.rename(path, &aside, Some(RenameFlags::empty())).is_err() {
        return server.remove(path).map(|()| true);
    } else if !confirm(server, path, &aside, taken)? {
        return Ok(false);
    }
    server.remove(&aside).map(|()| true).inspect_err(|_| drop(put_back(server, &aside, path)))
}

/// Says whether what was renamed to `now_at` is what was read, and puts it back if not.
fn confirm(server: &Connection, path: &Path, now_at: &Path, taken: Version) -> io::Result<bool> {
    // A server may hide what was moved, or date it anew, so only another size counts against it.
    let has_other_size = |now: FileStat| now.size.zip(taken.len).is_some_and(|(a, b)| a != b);
    let is_same = !server.look(now_at).ok().flatten().is_some_and(has_other_size)
        || !server.listed(now_at)?.is_some_and(has_other_size);
    if is_same { Ok(true) } else { put_back(server, now_at, path).map(|()| false) }
}

/// Whether the file at `path` is this version, if there is one.
fn is_at(server: &Connection, path: &Path, version: Version) -> io::Result<Option<bool>> {
    Ok(match server.look(path) {
        Ok(Some(now)) if Version::of(&now) == version => Some(true),
        // A version is what a listing says, and other answers may be missing or less exact.
        _ => server.listed(path)?.map(|now| Version::of(&now) == version),
    })
}

fn put_back(server: &Connection, from: &Path, path: &Path) -> io::Result<()> {
    let name = rename_to_first_free(server, from, numbered_alike(path))?;
    if name != path {
        tracing::warn!("{path:?} changed as it was taken away, and is back as {name:?}");
    }
    Ok(())
}

fn rename_to_first_free(
    server: &Connection,
    from: &Path,
    names: impl Iterator<Item = PathBuf>,
) -> io::Result<PathBuf> {
    for name in names {
        if server.look(&name)?.is_none() {
            server.rename(from, &name, Some(RenameFlags::empty()))?;
            return Ok(name);
        }
    }
    Err(ErrorKind::AlreadyExists.into())
}
