//! Taking each version of each file in a folder once, on this machine or on a server.
//!
//! A [`FolderSource`] works in *passes*. A pass scans the folder, and then takes the new files in
//! batches. A file is remembered in the transaction that stores its FlowFile. Only when that
//! transaction is durable is the file *cleared away*, that is, deleted or moved.
//!
//! What differs between kinds of folder is behind two traits. A [`Folder`] lists, reads and remembers
//! files. A [`FileSystem`] renames and deletes them, which is all that FetchFile needs.

pub(crate) mod after;
mod known;
pub(crate) mod names;
mod reported;
mod rules;
mod scan;
mod source;
mod walk;

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::de::DeserializeOwned;

pub(crate) use self::after::{After, Cleared, FileSystem};
pub(crate) use self::known::KnownFiles;
pub(crate) use self::reported::Reported;
pub(crate) use self::rules::{Rules, Selection, hidden};
pub(crate) use self::scan::{NewFile, Scan};
pub(crate) use self::source::FolderSource;
pub(crate) use self::walk::{Listing, Walk};
use crate::processor::{Error, Next, Relationship, Result, Session, Spec};
use crate::store::{self, ContentWriter};

/// An [`io::Error`] is about one file, and holds up no other. An [`Error`] rolls the session back.
pub(crate) trait Folder: Sized + Send {
    /// What the state holds about a file that was read.
    type Stored: Copy + Send + DeserializeOwned;
    /// What a scan learns about a new file, for [`Self::read`].
    type Listed: Send;

    /// Whether only a later scan can show that a file is old enough. If so, `--once` and each tick of
    /// a schedule wait for the young files.
    const NEEDS_TWO_SCANS: bool = false;

    /// How long the next scan must wait, if it must.
    fn pause(&self) -> Option<Duration> {
        None
    }

    /// Comes first in each transaction that uses the folder.
    fn connect(&mut self) -> Result<()> {
        Ok(())
    }

    /// Fails if the cause of `error` is a lost connection, and not the file.
    fn check_connection(&self, _error: &io::Error) -> Result<()> {
        Ok(())
    }

    /// Compares the folder with the state, and forgets the files that are gone.
    fn scan(&mut self, session: &mut Session) -> Result<Scan<Self>>;

    /// Copies the file's bytes to `writer`, if they are needed.
    fn read(
        &mut self,
        file: &NewFile<Self::Listed>,
        writer: &mut ContentWriter,
        session: &mut Session,
    ) -> io::Result<Read<Self::Stored>>;

    /// Puts a file that was read into the state. Returns the value to remember instead, if a writer
    /// comes back to the file before it is cleared away.
    fn remember(
        &self,
        path: &Path,
        stored: Self::Stored,
        session: &mut Session,
    ) -> Result<Self::Stored>;

    /// Removes files that were cleared away from the state.
    fn forget(&self, paths: Vec<PathBuf>, session: &mut Session);

    /// What follows a pass. An unfinished file is worth another look after `soonest`.
    fn next_scan(&self, soonest: Option<Duration>, session: &Session) -> Next;

    /// Where a file is, for lineage.
    fn url(&self, path: &Path) -> String {
        names::escaped(path)
    }

    fn file_system(&mut self) -> impl FileSystem<Stored = Self::Stored>;
}

pub(crate) enum Read<S> {
    /// The file becomes a FlowFile, with this `file.size`.
    New(S, u64),
    /// The same bytes were taken before.
    Again(S),
    /// The file is open for writing, or has changed since the scan.
    Busy,
    /// Not every writer would be seen, so the file must stay unchanged for this much longer.
    NotYet(Duration),
}

/// What a [`FolderSource`] declares.
pub(crate) fn spec() -> Spec {
    Spec::positioned_source([names::with_size_and_time(names::with_names(Relationship::success()))])
}

/// For an error of a copy into the store. Fails if the store caused it, and not the file.
pub(crate) fn file_error(error: io::Error) -> Result<io::Error> {
    match error.downcast::<store::Error>() {
        Ok(of_store) => Err(of_store.into()),
        Err(of_file) => Ok(of_file),
    }
}

pub(crate) fn cannot_list(folder: impl Display, error: io::Error) -> Error {
    Error::BadData(format!("cannot list {folder}: {error}"))
}
