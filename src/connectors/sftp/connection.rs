//! One session with a server, and whose fault it is when a request fails.

use std::cell::{OnceCell, RefCell};
use std::io::{self, ErrorKind};
use std::net::{Shutdown, TcpStream};
use std::ops::Deref;
use std::path::Path;
use std::time::{Duration, Instant};

use ssh2::{ErrorCode, FileStat};

use super::posix_rename::PosixRename;
use super::{Sftp, fingerprint};
use crate::connectors::files::listing::escaped;
use crate::processor::{Error, Result};

/// How much is read or written at once. The library keeps that much under way, in several requests.
pub(super) const BUFFER_BYTES: usize = 1 << 20;
/// A connection that was not used for this long is tried before it is relied on.
const STALE: Duration = Duration::from_secs(1);
/// The statuses `BAD_MESSAGE`, which is OpenSSH's for a name that is too long, and `INVALID_FILENAME`.
const BAD_NAMES: [i32; 2] = [5, 20];
const PERMISSION_DENIED: i32 = 3;
const UNSUPPORTED: i32 = 8;
/// How the library says that a folder has no more entries.
pub(super) const END_OF_FOLDER: ErrorCode = ErrorCode::Session(-16);
/// The bits of a mode that tell a file from a folder.
const TYPE_BITS: u32 = 0o170_000;

pub(super) struct Connection {
    sftp: ssh2::Sftp,
    socket: TcpStream,
    session: ssh2::Session,
    posix_rename: OnceCell<Option<RefCell<PosixRename>>>,
    place: String,
    /// `USER@HOST:PORT`, and the fingerprint of the key that the server showed.
    pub account: String,
    pub host_key: String,
    used: Instant,
}

impl Connection {
    /// The connection in `slot`, or a new one if that is none or has ended.
    pub fn reuse<'a>(slot: &'a mut Option<Self>, server: &Sftp) -> Result<&'a Self> {
        let kept = slot.take().filter(|it| it.used.elapsed() < STALE || it.answers());
        let connection = slot.insert(kept.map_or_else(|| Self::open(server), Ok)?);
        connection.used = Instant::now();
        Ok(connection)
    }

    fn open(server: &Sftp) -> Result<Self> {
        let (session, socket) = server.log_in()?;
        let sftp = session.sftp().map_err(|error| server.unreachable(error.message()))?;
        let place = server.place();
        let account = format!("{}@{}", server.user, server.place());
        let host_key = fingerprint(session.host_key().map_or(&[], |(key, _)| key));
        let posix_rename = OnceCell::new();
        let used = Instant::now();
        Ok(Self { sftp, socket, session, posix_rename, place, account, host_key, used })
    }

    /// Finds out, once, whether the server can [replace](Self::replace) a file.
    pub fn prepare_to_replace(&self, server: &Sftp) -> Result<()> {
        if self.posix_rename.get().is_none() {
            let found = match self.sort(PosixRename::open(&self.session))? {
                Ok(found) => found,
                // OpenSSH has the extension, but may allow only one channel to each connection.
                Err(_) if self.session.banner().is_some_and(|it| it.contains("OpenSSH")) => {
                    PosixRename::open(&server.log_in()?.0).map_err(|it| server.unreachable(it))?
                }
                Err(_) => None,
            };
            self.posix_rename.get_or_init(|| found.map(RefCell::new));
        }
        Ok(())
    }

    /// Renames a file over another in one step. `None` if the server cannot.
    pub fn replace(&self, from: &Path, to: &Path) -> Option<io::Result<()>> {
        match self.posix_rename.get()?.as_ref()?.borrow_mut().rename(from, to) {
            Err(error) if error.kind() == ErrorKind::Unsupported => None,
            // That is about one file, and not about the account.
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                Some(Err(io::Error::other(error)))
            }
            other => Some(other),
        }
    }

    fn answers(&self) -> bool {
        self.stat(".".as_ref()).err().is_none_or(|it| matches!(it.code(), ErrorCode::SFTP(_)))
    }

    /// Where a file is, for lineage and messages.
    pub fn url(&self, path: &Path) -> String {
        let home = if path.is_absolute() { "" } else { "/~/" };
        format!("sftp://{}{home}{}", self.place, escaped(path.strip_prefix(".").unwrap_or(path)))
    }

    /// Tells the trouble of one file, the inner error, from that of the connection. The library
    /// gives reads and writes no code to go by.
    pub fn sort<T>(&self, result: io::Result<T>) -> Result<io::Result<T>> {
        match result.map_err(io::Error::downcast::<crate::store::Error>) {
            Ok(value) => Ok(Ok(value)),
            Err(Ok(of_store)) => Err(of_store.into()),
            Err(Err(error)) if error.kind() != ErrorKind::TimedOut && self.answers() => {
                Ok(Err(error))
            }
            Err(Err(error)) => {
                Err(Error::TryAgain(format!("lost the connection to {}: {error}", self.place)))
            }
        }
    }

    /// What is at `path`, if anything.
    pub fn look(&self, path: &Path) -> io::Result<Option<FileStat>> {
        match self.stat(path).map_err(named) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            other => other.map(Some),
        }
    }

    /// What a listing of its folder says of `path`, or of what it links to.
    pub fn listed(&self, path: &Path) -> io::Result<Option<FileStat>> {
        let mut entries = match self.opendir(path.parent().unwrap_or(path)).map_err(named) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            other => other?,
        };
        loop {
            match entries.readdir() {
                Ok((name, _)) if path.file_name() != Some(name.as_os_str()) => {}
                Ok((_, stat)) if stat.file_type().is_symlink() => return self.look(path),
                Ok((_, stat)) => return Ok(Some(stat)),
                Err(error) if error.code() == END_OF_FOLDER => return Ok(None),
                Err(error) => return Err(error.into()),
            }
        }
    }

    pub fn create_folders(&self, folder: &Path) -> io::Result<()> {
        match self.look(folder)? {
            Some(found) if found.is_dir() || !has_type(&found) => return Ok(()),
            Some(_) => {
                let why = format!("{folder:?} is not a folder");
                return Err(io::Error::new(ErrorKind::NotADirectory, why));
            }
            None => {}
        }
        if let Some(parent) = folder.parent().filter(|it| *it != Path::new("")) {
            self.create_folders(parent)?;
        }
        match self.mkdir(folder, 0o777) {
            // Someone else may have made it meanwhile.
            Err(error) if self.look(folder)?.is_none() => Err(named(error)),
            _ => Ok(()),
        }
    }

    /// Deletes a file, if it is there.
    pub fn remove(&self, file: &Path) -> io::Result<()> {
        match self.unlink(file).map_err(named) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            other => other,
        }
    }
}

/// Whether the server said what kind of thing it is, which it need not.
pub(super) fn has_type(stat: &FileStat) -> bool {
    stat.perm.is_some_and(|mode| mode & TYPE_BITS != 0)
}

/// The library's own conversion, with kinds for more statuses.
pub(super) fn named(error: ssh2::Error) -> io::Error {
    match error.code() {
        ErrorCode::SFTP(status) if BAD_NAMES.contains(&status) => ErrorKind::InvalidFilename.into(),
        ErrorCode::SFTP(PERMISSION_DENIED) => ErrorKind::PermissionDenied.into(),
        ErrorCode::SFTP(UNSUPPORTED) => ErrorKind::Unsupported.into(),
        _ => error.into(),
    }
}

impl Deref for Connection {
    type Target = ssh2::Sftp;

    fn deref(&self) -> &ssh2::Sftp {
        &self.sftp
    }
}

impl Drop for Connection {
    /// Otherwise the library waits for a server that may never answer.
    fn drop(&mut self) {
        drop(self.socket.shutdown(Shutdown::Both));
    }
}
