//! What can go wrong in a store. Every error names a path, and an offset where there is one.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

/// The result of a store operation.
pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// A storage error.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The operating system refused an operation.
    #[error("cannot {operation} {}{}: {cause}", path.display(), at(*offset))]
    Io {
        /// What was tried.
        operation: &'static str,
        /// On which file or folder.
        path: PathBuf,
        /// At which byte.
        offset: Option<u64>,
        /// The system's reason.
        cause: Arc<io::Error>,
    },
    /// The disk is full. Nothing was changed, and the operation can be tried again.
    #[error("no room on the disk for {}", .0.display())]
    NoRoom(PathBuf),
    /// Stored bytes have changed or gone since they were written.
    #[error(transparent)]
    Damaged(#[from] Damage),
    /// The log, the snapshot or a state file is damaged, so what the store holds is not known.
    #[error(
        "{0}; nothing was changed: `flowfile store check` says what is lost, and `flowfile store salvage` keeps the rest"
    )]
    Unrecoverable(Damage),
    /// Another process has the store open.
    #[error("another engine is running on {}; stop it, or give this one its own --data-dir", .0.display())]
    Locked(PathBuf),
    /// A running engine replaced the store's files each time before they were read.
    #[error("the running engine keeps replacing the files in {} before they can be read; try again when the engine is less busy", .0.display())]
    Busy(PathBuf),
    /// An erasure had to leave out files that something was using.
    #[error("a transaction or a download is still using files in {}", .0.display())]
    InUse(PathBuf),
    /// The store was written by a later release.
    #[error("{} has store format {found}, and this release reads up to format {}; upgrade flowfile", path.display(), super::format::VERSION)]
    Newer {
        /// The file that says so.
        path: PathBuf,
        /// Its format version.
        found: u32,
    },
    /// The folder holds no store.
    #[error("there is no store in {}; name its folder with --data-dir", .0.display())]
    Missing(PathBuf),
    /// One transaction does not fit a frame of the log.
    #[error("a transaction of {0} bytes is larger than the store's limit of {max} bytes", max = super::format::MAX_BLOCK_BYTES)]
    TooLarge(usize),
    /// A write or sync failed earlier, so what the disk holds is unknown until the next start.
    #[error("the store has stopped, and will recover from disk on the next start: {0}")]
    Stopped(Box<Error>),
}

/// A damaged place in a store's file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
#[error("{} is damaged at offset {offset}: {what}", path.display())]
#[non_exhaustive]
pub struct Damage {
    /// The file.
    pub path: PathBuf,
    /// Where the header, frame or block that is damaged begins.
    pub offset: u64,
    /// What is wrong with it.
    pub what: String,
}

impl Damage {
    /// The error for a file that is damaged as a whole.
    pub(super) fn of(path: impl Into<PathBuf>, what: impl Into<String>) -> Error {
        Self { path: path.into(), offset: 0, what: what.into() }.into()
    }
}

impl Error {
    /// Whether a file or folder was not there.
    pub(crate) fn is_not_found(&self) -> bool {
        self.is_kind(io::ErrorKind::NotFound)
    }

    /// The same error, met where the store cannot go on without what is damaged.
    pub(super) fn unrecoverable(self) -> Self {
        if let Self::Damaged(damage) = self { Self::Unrecoverable(damage) } else { self }
    }

    pub(crate) fn is_kind(&self, kind: io::ErrorKind) -> bool {
        matches!(self, Self::Io { cause, .. } if cause.kind() == kind)
    }
}

/// Lets a storage error pass through `Read` and `Write`, to be taken out again by `downcast`.
impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        io::Error::other(error)
    }
}

/// `None` for what is damaged or gone, where that is no error.
pub(super) fn unless_lost<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Error::Damaged(_)) => Ok(None),
        other => other.map(Some),
    }
}

fn at(offset: Option<u64>) -> String {
    offset.map(|offset| format!(" at offset {offset}")).unwrap_or_default()
}
