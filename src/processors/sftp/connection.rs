//! One session with a server, and whose fault it is when a request fails.

use std::io::{self, ErrorKind};
use std::net::{Shutdown, TcpStream};
use std::ops::Deref;
use std::path::Path;
use std::time::{Duration, Instant};

use ssh2::{ErrorCode, FileStat};

use super::Sftp;
use crate::processor::{Error, Result};
use crate::processors::files::listing::escaped;

/// How much is read or written at once. The library keeps that much under way, in several requests.
pub(super) const BUFFER_BYTES: usize = 1 << 20;
/// A connection that was not used for this long is tried before it is relied on.
const STALE: Duration = Duration::from_secs(1);
/// The statuses `BAD_MESSAGE`, which is OpenSSH's for a name that is too long, and `INVALID_FILENAME`.
const BAD_NAMES: [i32; 2] = [5, 20];

pub(super) struct Connection {
    sftp: ssh2::Sftp,
    socket: TcpStream,
    place: String,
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
        Ok(Self { sftp, socket, place: server.place(), used: Instant::now() })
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

    pub fn create_folders(&self, folder: &Path) -> io::Result<()> {
        match self.look(folder)? {
            Some(found) if found.is_dir() => return Ok(()),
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

/// The library's own conversion, and a kind for a name that the server cannot have.
pub(super) fn named(error: ssh2::Error) -> io::Error {
    match error.code() {
        ErrorCode::SFTP(status) if BAD_NAMES.contains(&status) => ErrorKind::InvalidFilename.into(),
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
