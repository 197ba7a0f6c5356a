//! Deleting or moving a file that is safe in the store.
//!
//! A writer may open the file, or put another in its place, just after it was checked. So it is first
//! renamed, which takes it out of any writer's reach, and then checked again. If it is not what was
//! read, it is put back.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;

use super::access::{copy_access, create_private};
use super::confine::TEMPORARY;
use super::listing::key;
use super::opened::{Opened, Taken};
use super::writers::{Writers, Writing};
use crate::flow::FlowPath;
use crate::processor::Session;
use crate::store::disk::{Disk, RealDisk, SyncPoint, Volume};

/// What is put before the name of a file that is about to be deleted.
const ASIDE: &str = ".flowfile-taken-";

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum After {
    /// Leave it where it is.
    #[default]
    Keep,
    /// Delete it.
    Delete,
    /// Move it to this folder. A name that is taken there gets a number added.
    Move(FlowPath),
}

type IsOpen<'a> = &'a mut dyn FnMut(&Opened) -> bool;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Cleared {
    Gone,
    /// It stays, since it has bytes that were not read.
    Changed,
    /// It stays for now, since a writer has it open or has just had.
    Busy,
    /// The same, but another file has taken its name, so it now has this one.
    Renamed(PathBuf),
}

impl After {
    pub fn keeps(&self) -> bool {
        matches!(self, Self::Keep)
    }

    pub fn verb(&self) -> &'static str {
        if matches!(self, Self::Delete) { "delete" } else { "move" }
    }

    /// Takes `file` and its marker out of `root`, if it is still as it was `taken`.
    pub fn clear_away(
        &self,
        root: &Path,
        file: &Path,
        taken: &Taken,
        marker: Option<PathBuf>,
        writers: &mut Writers,
    ) -> io::Result<Cleared> {
        let opened = match Opened::at(file) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Cleared::Gone),
            other => other?,
        };
        // A marker is the writer's own word that it has finished.
        let is_open = &mut |opened: &Opened| marker.is_none() && writers.of(opened) == Writing::Yes;
        if is_open(&opened) {
            return Ok(Cleared::Busy);
        } else if !opened.is(taken)? {
            return Ok(Cleared::Changed);
        }
        // The marker goes first: left behind, it would vouch for the next file of this name.
        if let Some(marker) = &marker {
            Volume::real().remove(marker).map_err(io::Error::other)?;
        }
        match self {
            Self::Keep => Ok(Cleared::Changed),
            Self::Delete => delete(&opened, is_open),
            Self::Move(to) => {
                let to = to.join(file.strip_prefix(root).map_err(io::Error::other)?);
                move_to(&opened, &to, is_open)
            }
        }
    }
}

/// Removes files that were cleared away from the state, once they are gone for good.
pub(super) fn forget(mut gone: Vec<PathBuf>, session: &mut Session) {
    gone.sort_by(|a, b| a.parent().cmp(&b.parent()));
    for files in gone.chunk_by(|a, b| a.parent() == b.parent()) {
        // A file that a power cut brought back would be taken again, were it forgotten.
        let folder = files[0].parent().unwrap_or(&files[0]);
        let synced = File::open(folder).and_then(|folder| folder.sync_all());
        if synced.err().is_none_or(|error| error.kind() == ErrorKind::NotFound) {
            files.iter().for_each(|path| session.remove_state(key(path)));
        }
    }
}

/// The name that `file` has for the moment before it is deleted.
pub(crate) fn aside(file: &Path) -> PathBuf {
    file.with_file_name(OsString::from_iter([ASIDE.as_ref(), file.file_name().unwrap_or_default()]))
}

/// The file whose [`aside`] this is, if it is one.
pub(crate) fn set_aside_from(path: &Path) -> Option<PathBuf> {
    let name = path.file_name()?.as_bytes().strip_prefix(ASIDE.as_bytes())?;
    (!name.is_empty()).then(|| path.with_file_name(OsStr::from_bytes(name)))
}

/// Ends a deletion of `file` that a crash interrupted, if there was one.
pub(super) fn recover(file: &Path, taken: Option<&Taken>) -> io::Result<()> {
    let aside = aside(file);
    if !aside.exists() {
        return Ok(());
    }
    match taken {
        Some(taken) if file.exists() && Opened::at(&aside)?.is(taken)? => fs::remove_file(aside),
        _ => put_back(&aside, file).map(drop),
    }
}

/// `to`, and then `to.1`, `to.2` and so on.
pub(crate) fn numbered(to: &Path) -> impl Iterator<Item = PathBuf> {
    let suffix = |number| if number == 0 { String::new() } else { format!(".{number}") };
    (0_u64..).map(move |it| OsString::from_iter([to.as_os_str(), suffix(it).as_ref()]).into())
}

/// As [`numbered`], but with the ending kept, so that a glob for `file` is likely to match.
pub(crate) fn numbered_alike(file: &Path) -> impl Iterator<Item = PathBuf> {
    let stem = file.with_extension("");
    let others = (1_u64..).map(move |number| stem.with_added_extension(number.to_string()));
    let others = others.map(|it| it.with_added_extension(file.extension().unwrap_or_default()));
    std::iter::once(file.into()).chain(others)
}

fn delete(opened: &Opened, is_open: IsOpen) -> io::Result<Cleared> {
    let aside = aside(&opened.path);
    match RealDisk.rename(&opened.path, &aside, false) {
        // The name has no room for more.
        Err(error) if error.kind() == ErrorKind::InvalidFilename => fs::remove_file(&opened.path)?,
        Err(error) => return Err(error),
        Ok(()) => match confirm(opened, &aside, is_open)? {
            Cleared::Gone => fs::remove_file(aside)?,
            stays => return Ok(stays),
        },
    }
    Ok(Cleared::Gone)
}

fn move_to(opened: &Opened, to: &Path, is_open: IsOpen) -> io::Result<Cleared> {
    let folder = to.parent().unwrap_or(to);
    if !folder.is_dir() {
        Volume::real().create_folders(folder).map_err(io::Error::other)?;
    }
    match rename_to_first_free(&opened.path, numbered(to)) {
        Err(error) if error.kind() == ErrorKind::CrossesDevices => {}
        moved => return confirm(opened, &moved?, is_open),
    }
    let temporary = folder.join(format!("{TEMPORARY}{}.tmp", uuid::Uuid::new_v4()));
    let copy =
        copy(opened, &temporary).and_then(|()| rename_to_first_free(&temporary, numbered(to)));
    let copy = copy.inspect_err(|_| drop(fs::remove_file(&temporary)))?;
    // The copy must have its name for good before the original loses its own.
    let synced = RealDisk.sync_folder(folder, SyncPoint::OutputFolder);
    let cleared = synced.and_then(|()| delete(opened, is_open));
    if !matches!(cleared, Ok(Cleared::Gone)) {
        fs::remove_file(copy)?;
    }
    cleared
}

fn copy(opened: &Opened, to: &Path) -> io::Result<()> {
    let mut copy = create_private(to)?;
    io::copy(&mut &opened.file, &mut copy)?;
    // Not every file system lets a time be set.
    _ = copy.set_modified(opened.metadata.modified()?);
    copy_access(&opened.path, &opened.metadata, &copy);
    copy.sync_all()
}

/// Puts back what was renamed to `now_at`, unless it is what was read.
fn confirm(opened: &Opened, now_at: &Path, is_open: IsOpen) -> io::Result<Cleared> {
    if !is_open(opened) && opened.is_unchanged_at(now_at).unwrap_or(false) {
        return Ok(Cleared::Gone);
    }
    put_back(now_at, &opened.path)
}

fn put_back(from: &Path, file: &Path) -> io::Result<Cleared> {
    let name = rename_to_first_free(from, numbered_alike(file))?;
    if name == file {
        return Ok(Cleared::Busy);
    }
    tracing::warn!("{file:?} changed as it was taken away, and is back as {name:?}");
    Ok(Cleared::Renamed(name))
}

fn rename_to_first_free(from: &Path, names: impl Iterator<Item = PathBuf>) -> io::Result<PathBuf> {
    for name in names {
        match RealDisk.rename(from, &name, false) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            other => return other.map(|()| name),
        }
    }
    Err(ErrorKind::AlreadyExists.into())
}
