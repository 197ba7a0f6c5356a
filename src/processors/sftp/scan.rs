//! One look at a folder on the server.
//!
//! The state maps the path of each taken file to its [`Version`].

use std::collections::BinaryHeap;
use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use serde::Serialize;
use ssh2::{ErrorCode, FileStat};

use super::connection::Connection;
use super::get_sftp::{GetSftp, RemoteAfter};
use super::remote_folder;
use crate::processor::state::to_json;
use crate::processor::{Error, Result};
use crate::processors::files::listing::key;

/// The most new files that one scan keeps, the oldest. Another scan follows for the rest.
const MOST_FOUND: usize = 100_000;
/// How the library says that a folder has no more entries.
const END_OF_FOLDER: ErrorCode = ErrorCode::Session(-16);

/// All that SFTP tells of a version. The time is in seconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct Version {
    pub modified: u64,
    pub len: Option<u64>,
}

impl Version {
    pub fn of(stat: &FileStat) -> Self {
        Self { modified: stat.mtime.unwrap_or(0), len: stat.size }
    }
}

#[derive(Default)]
pub(super) struct Scan {
    /// The oldest is last.
    pub new: Vec<(Version, PathBuf)>,
    pub has_more: bool,
    /// Taken earlier, but not yet deleted or moved.
    pub taken: Vec<(Version, PathBuf)>,
    /// The keys of files that are no longer there.
    pub gone: Vec<Vec<u8>>,
    pub unreadable: Vec<(PathBuf, io::Error)>,
}

impl GetSftp {
    pub(super) fn root(&self) -> PathBuf {
        remote_folder(&self.directory)
    }

    pub(super) fn done_folder(&self) -> Option<PathBuf> {
        if let RemoteAfter::Move(to) = &self.after { Some(remote_folder(to)) } else { None }
    }

    pub(super) fn marker_of(&self, path: &Path) -> Option<PathBuf> {
        Some(OsString::from_iter([path.as_os_str(), self.marker()?.as_ref()]).into())
    }

    fn marker(&self) -> Option<&str> {
        self.done_marker.as_deref().filter(|suffix| !suffix.is_empty())
    }

    /// `known` is the state.
    pub(super) fn scan(
        &self,
        server: &Connection,
        mut known: HashMap<Vec<u8>, Vec<u8>>,
    ) -> Result<Scan> {
        let (root, mut scan, mut new) = (self.root(), Scan::default(), BinaryHeap::new());
        // One folder has many spellings, and only the server knows which are one.
        let done = self.done_folder().and_then(|it| server.realpath(&it).ok());
        let is_done = |folder: &Path| done.is_some() && server.realpath(folder).ok() == done;
        let (mut folders, mut is_empty) = (vec![root.clone()], true);
        while let Some(folder) = folders.pop() {
            let listed = each_entry(server, &folder, |path, stat| {
                let (relative, taken) =
                    (path.strip_prefix(&root).unwrap_or(&path), known.remove(key(&path)));
                is_empty = false;
                if self.ignore.iter().any(|glob| glob.matches(relative)) {
                    return Ok(());
                } else if stat.is_dir() {
                    folders.extend((self.recurse && !is_done(&path)).then_some(path));
                } else if self.glob.as_ref().is_none_or(|glob| glob.matches(relative)) {
                    match server.sort(self.look_at(server, &path, stat, taken))? {
                        Ok(Some((version, true))) => scan.taken.push((version, path)),
                        Ok(found) => new.extend(found.map(|(version, _)| (version, path))),
                        Err(error) => scan.unreadable.push((path, error)),
                    }
                    scan.has_more |= new.len() > MOST_FOUND && new.pop().is_some();
                }
                Ok(())
            });
            match listed? {
                Err(error) if folder == root => {
                    return Err(Error::BadData(format!(
                        "cannot list {}: {error}",
                        server.url(&root)
                    )));
                }
                Err(error) if error.kind() != ErrorKind::NotFound => {
                    known.retain(|file, _| !file.starts_with(key(&folder.join(""))));
                    scan.unreadable.push((folder, error));
                }
                _ => {}
            }
        }
        scan.new = new.into_sorted_vec();
        scan.new.reverse();
        scan.taken.retain(|_| !matches!(self.after, RemoteAfter::Keep));
        // An empty folder may be a disk that the server has not mounted.
        scan.gone = known.into_keys().filter(|_| !is_empty).collect();
        Ok(scan)
    }

    /// The version of a file that is ready, and whether it was taken before.
    fn look_at(
        &self,
        server: &Connection,
        path: &Path,
        stat: FileStat,
        taken: Option<Vec<u8>>,
    ) -> io::Result<Option<(Version, bool)>> {
        let is_marker = self.marker().is_some_and(|it| key(path).ends_with(it.as_bytes()));
        let stat = if stat.file_type().is_symlink() { server.look(path)? } else { Some(stat) };
        let Some(stat) = stat.filter(|it| !is_marker && (it.is_file() || it.perm.is_none())) else {
            return Ok(None);
        };
        let version = Version::of(&stat);
        let is_taken = taken == Some(to_json(&version));
        let is_ready = match self.marker_of(path) {
            Some(marker) if !is_taken => server.look(&marker)?.is_some(),
            _ => true,
        };
        Ok(is_ready.then_some((version, is_taken)))
    }
}

/// Shows `visit` the entries of a folder as they arrive. The inner error is the folder's.
fn each_entry(
    server: &Connection,
    folder: &Path,
    mut visit: impl FnMut(PathBuf, FileStat) -> Result<()>,
) -> Result<io::Result<()>> {
    let mut entries = match server.opendir(folder) {
        Ok(entries) => entries,
        Err(error) => return server.sort(Err(error.into())),
    };
    loop {
        match entries.readdir() {
            // Besides `.` and `..`, this leaves out a name that would lead to another folder.
            Ok((name, _)) if name.file_name() != Some(name.as_os_str()) => {}
            Ok((name, stat)) => visit(folder.join(name), stat)?,
            Err(error) if error.code() == END_OF_FOLDER => return Ok(Ok(())),
            Err(error) => return server.sort(Err(error.into())),
        }
    }
}
