//! One session with a server, and telling the error of a file from a lost connection.

use std::cell::{OnceCell, RefCell};
use std::io::{self, ErrorKind};
use std::net::{Shutdown, TcpStream};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use ssh2::{ErrorCode, FileStat};

use super::posix_rename::PosixRename;
use super::{Sftp, fingerprint};
use crate::connectors::common::folder::file_error;
use crate::connectors::common::folder::names::escaped;
use crate::processor::{Error, Result};

/// How much is read or written at once. The library keeps that much in flight, in several requests.
pub(super) const BUFFER_BYTES: usize = 1 << 20;
/// A connection that was not used for this long is tested before its next use.
const STALE: Duration = Duration::from_secs(1);
/// The statuses `BAD_MESSAGE`, which is OpenSSH's for a name that is too long, and `INVALID_FILENAME`.
const BAD_NAMES: [i32; 2] = [5, 20];
const PERMISSION_DENIED: i32 = 3;
pub(super) const UNSUPPORTED: i32 = 8;
/// How the library says that a folder has no more entries.
const END_OF_FOLDER: ErrorCode = ErrorCode::Session(-16);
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

    /// The inner error is about one file. The outer one is about the connection or the store.
    pub fn sort<T>(&self, result: io::Result<T>) -> Result<io::Result<T>> {
        let Err(error) = result else { return Ok(result) };
        let error = file_error(error)?;
        self.check_alive(&error)?;
        Ok(Err(error))
    }

    /// Fails if the cause of `error` is a lost connection. The library gives no code for that after a
    /// read or a write, so this asks the server.
    pub fn check_alive(&self, error: &io::Error) -> Result<()> {
        if error.kind() == ErrorKind::TimedOut || !self.answers() {
            return Err(Error::TryAgain(format!("lost the connection to {}: {error}", self.place)));
        }
        Ok(())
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
        for entry in self.entries(path.parent().unwrap_or(path)) {
            let (name, stat) = match entry {
                Err(error) if error.kind() == ErrorKind::NotFound => break,
                other => other?,
            };
            if path.file_name() == Some(name.as_os_str()) {
                return if stat.file_type().is_symlink() {
                    self.look(path)
                } else {
                    Ok(Some(stat))
                };
            }
        }
        Ok(None)
    }

    /// The names in a folder, as they arrive. They end at the first error.
    pub fn entries(&self, folder: &Path) -> impl Iterator<Item = io::Result<(PathBuf, FileStat)>> {
        let mut opened = Some(self.opendir(folder));
        std::iter::from_fn(move || {
            match opened.take()?.and_then(|mut it| Ok((it.readdir()?, it))) {
                Ok((entry, folder)) => {
                    opened = Some(Ok(folder));
                    Some(Ok(entry))
                }
                Err(error) if error.code() == END_OF_FOLDER => None,
                Err(error) => Some(Err(named(error))),
            }
        })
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
            // Another program may have created it meanwhile.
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

/// Whether the server said if this is a file or a folder. A server need not say.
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
