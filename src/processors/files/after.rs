//! Deleting or moving a file that is safe in the store.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;

use super::listing::key;
use super::version::Version;
use crate::flow::FlowPath;
use crate::processor::Session;
use crate::store::disk::{Disk, RealDisk, SyncPoint, Volume};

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

impl After {
    pub fn verb(&self) -> &'static str {
        if matches!(self, Self::Delete) { "delete" } else { "move" }
    }

    /// Takes `file` and its marker out of `root`, unless a version other than `taken` has come.
    /// Says whether it is gone.
    pub fn clear_away(
        &self,
        root: &Path,
        file: &Path,
        taken: Version,
        marker: Option<PathBuf>,
    ) -> io::Result<bool> {
        match fs::metadata(file) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(true),
            Ok(now) if Version::of(&now) != taken => return Ok(false),
            other => other?,
        };
        // The marker goes first: left behind, it would vouch for the next file of this name.
        if let Some(marker) = marker {
            Volume::real().remove(&marker).map_err(io::Error::other)?;
        }
        match self {
            Self::Keep => return Ok(false),
            Self::Delete => fs::remove_file(file)?,
            Self::Move(to) => {
                move_file(file, &to.join(file.strip_prefix(root).map_err(io::Error::other)?))?
            }
        }
        Ok(true)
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

fn move_file(from: &Path, to: &Path) -> io::Result<()> {
    let folder = to.parent().unwrap_or(to);
    if !folder.is_dir() {
        Volume::real().create_folders(folder).map_err(io::Error::other)?;
    }
    match rename_to_free_name(from, to) {
        Err(error) if error.kind() == ErrorKind::CrossesDevices => {
            let copy = folder.join(format!(".flowfile-{}.tmp", uuid::Uuid::new_v4()));
            let copied = fs::copy(from, &copy).and_then(|_| fs::File::open(&copy)?.sync_all());
            copied.and_then(|()| rename_to_free_name(&copy, to)).inspect_err(|_| {
                drop(fs::remove_file(&copy));
            })?;
            // The copy must have its name for good before the original loses its own.
            RealDisk.sync_folder(folder, SyncPoint::OutputFolder)?;
            fs::remove_file(from)
        }
        other => other,
    }
}

/// Renames `from` to `to`, or else to the first free one of `to.1`, `to.2` and so on.
fn rename_to_free_name(from: &Path, to: &Path) -> io::Result<()> {
    let (mut name, mut number) = (to.as_os_str().to_owned(), 0);
    loop {
        match RealDisk.rename(from, name.as_ref(), false) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => number += 1,
            other => return other,
        }
        name = OsString::from_iter([to.as_os_str(), format!(".{number}").as_ref()]);
    }
}
