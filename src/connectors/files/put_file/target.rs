//! Where a FlowFile is written, and whether the FlowFile is the cause when writing fails.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::PutFile;
use crate::connectors::common::confine;
use crate::expr::Context;
use crate::processor::{Error, Result, Storage};
use crate::store;

impl PutFile {
    /// Whether every FlowFile goes to the same file.
    pub(super) fn has_one_target(&self) -> bool {
        self.directory.template().constant().is_some() && self.filename.constant().is_some()
    }

    /// The absolute path for one FlowFile, which lies below the fixed start of `directory`.
    pub(super) fn target(&self, context: &Context) -> Result<PathBuf> {
        confine::local_file(&self.directory, &self.filename, context)
    }

    /// Makes the folder of `path`. An error in the fixed part of the path is transient.
    pub(super) fn create_folder(&self, folder: &Path, storage: &Storage) -> Result<()> {
        let root = self.directory.root();
        storage.volume().create_folders(root).map_err(|error| transient(error, storage))?;
        if folder != root {
            storage.volume().create_folders(folder).map_err(|error| blame(error, storage))?;
        }
        Ok(())
    }
}

/// An error of the output's disk, which may go away.
pub(super) fn transient(error: store::Error, storage: &Storage) -> Error {
    if let store::Error::NoRoom(path) = &error {
        storage.free_room_for(path);
    }
    Error::try_again(error)
}

/// As [`transient`], unless it is the path that can never work.
pub(super) fn blame(error: store::Error, storage: &Storage) -> Error {
    use ErrorKind::{AlreadyExists, InvalidFilename, IsADirectory, NotADirectory};
    let kinds = [AlreadyExists, InvalidFilename, IsADirectory, NotADirectory];
    if kinds.into_iter().any(|kind| error.is_kind(kind)) {
        Error::bad_data(error)
    } else {
        transient(error, storage)
    }
}

pub(super) fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}
