//! One look at a folder on the server.

use std::collections::BinaryHeap;
use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};
use ssh2::FileStat;

use super::connection::{Connection, END_OF_FOLDER, has_type};
use super::get_sftp::{GetSftp, RemoteAfter};
use super::memory::Taken;
use super::remote_folder;
use crate::connectors::files::after::set_aside_from;
use crate::connectors::files::confine::is_temporary;
use crate::connectors::files::listing::key;
use crate::processor::{Error, Result};

/// The most new files that one scan keeps, the oldest. Another scan follows for the rest.
const MOST_FOUND: usize = 100_000;

/// All that SFTP tells of a version. The time is in seconds since 1970, and 0 if it is not given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Version {
    pub modified: u64,
    pub len: Option<u64>,
}

impl Version {
    pub fn of(stat: &FileStat) -> Self {
        Self { modified: stat.mtime.unwrap_or(0), len: stat.size }
    }

    /// Whether they are the same in all that both say.
    pub fn agrees_with(&self, stat: &FileStat) -> bool {
        stat.mtime.is_none_or(|it| it == self.modified || self.modified == 0)
            && stat.size.zip(self.len).is_none_or(|(a, b)| a == b)
    }
}

#[derive(Default)]
pub(super) struct Scan {
    /// The oldest is last.
    pub new: Vec<(Version, PathBuf)>,
    pub has_more: bool,
    /// Taken earlier, but not yet deleted or moved.
    pub taken: Vec<(Version, PathBuf)>,
    /// The files that were taken, and are no longer there.
    pub gone: Vec<PathBuf>,
    /// The files whose deletion a fault interrupted.
    pub set_aside: Vec<(PathBuf, Option<Version>)>,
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

    pub(super) fn keeps(&self) -> bool {
        matches!(self.after, RemoteAfter::Keep)
    }

    fn ignores(&self, path: &Path, root: &Path) -> bool {
        self.ignore.iter().any(|glob| glob.matches(path.strip_prefix(root).unwrap_or(path)))
    }

    fn wants(&self, file: &Path, root: &Path) -> bool {
        self.glob.as_ref().is_none_or(|glob| glob.matches(file.strip_prefix(root).unwrap_or(file)))
            && !is_temporary(file)
            && !self.ignores(file, root)
    }

    fn marker(&self) -> Option<&str> {
        self.done_marker.as_deref().filter(|suffix| !suffix.is_empty())
    }

    /// `known` are the files that were taken.
    pub(super) fn scan(
        &self,
        server: &Connection,
        known: &HashMap<PathBuf, Taken>,
    ) -> Result<Scan> {
        let root = self.root();
        let mut scan = Scan::default();
        let mut new = BinaryHeap::new();
        // One folder has many spellings, and only the server knows which are one.
        let done = self.done_folder().and_then(|it| server.realpath(&it).ok());
        let is_done = |folder: &Path| done.is_some() && server.realpath(folder).ok() == done;
        let mut folders = vec![root.clone()];
        let mut is_empty = true;
        let mut unseen: HashSet<_> = known.keys().map(PathBuf::as_path).collect();
        let taken = |path: &Path| known.get(path).map(Taken::version);
        while let Some(folder) = folders.pop() {
            let listed = each_entry(server, &folder, |path, stat| {
                is_empty = false;
                unseen.remove(&*path);
                if let Some(file) = set_aside_from(&path).filter(|_| !self.keeps()) {
                    unseen.remove(&*file);
                    scan.set_aside
                        .extend(self.wants(&file, &root).then(|| (file.clone(), taken(&file))));
                } else if self.ignores(&path, &root) {
                    return Ok(());
                } else if is_folder(server, &path, &stat) {
                    folders.extend((self.recurse && !is_done(&path)).then_some(path));
                } else if self.wants(&path, &root) {
                    match server.sort(self.look_at(server, &path, stat, taken(&path)))? {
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
                    unseen.retain(|file| !file.starts_with(&folder));
                    scan.unreadable.push((folder, error));
                }
                _ => {}
            }
        }
        scan.new = new.into_sorted_vec();
        scan.new.reverse();
        scan.taken.retain(|_| !self.keeps());
        // An empty folder may be a disk that the server has not mounted.
        scan.gone = unseen.into_iter().filter(|_| !is_empty).map(Into::into).collect();
        Ok(scan)
    }

    /// The version of a file that is ready, and whether it was taken before.
    fn look_at(
        &self,
        server: &Connection,
        path: &Path,
        stat: FileStat,
        taken: Option<Version>,
    ) -> io::Result<Option<(Version, bool)>> {
        let is_marker = self.marker().is_some_and(|it| key(path).ends_with(it.as_bytes()));
        let stat = if stat.file_type().is_symlink() { server.look(path)? } else { Some(stat) };
        let Some(stat) = stat.filter(|it| !is_marker && (it.is_file() || !has_type(it))) else {
            return Ok(None);
        };
        let version = Version::of(&stat);
        let is_taken = taken == Some(version);
        let is_ready = match self.marker_of(path) {
            Some(marker) if !is_taken => server.look(&marker)?.is_some(),
            _ => true,
        };
        Ok(is_ready.then_some((version, is_taken)))
    }
}

/// Where a listing does not say, a folder is what has a right to be entered and can be listed.
fn is_folder(server: &Connection, path: &Path, stat: &FileStat) -> bool {
    let can_be_listed =
        || stat.perm.is_none_or(|it| it & 0o111 != 0) && server.opendir(path).is_ok();
    match has_type(stat) {
        true => stat.is_dir(),
        false => {
            server.stat(path).ok().filter(has_type).map_or_else(can_be_listed, |it| it.is_dir())
        }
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
