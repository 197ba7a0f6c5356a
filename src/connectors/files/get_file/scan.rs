//! One look at the folder: which files are new, which are taken already, and which have gone.
//!
//! The state maps the raw bytes of each taken file's absolute path to its [`Taken`].

use std::ffi::{OsStr, OsString};
use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use foldhash::{HashMap, HashSet};

use super::earlier::Earlier;
use super::{After, GetFile};
use crate::connectors::files::after::set_aside_from;
use crate::connectors::files::confine::is_temporary;
use crate::connectors::files::listing::{key, walk};
use crate::connectors::files::opened::Taken;
use crate::connectors::files::version::{Version, age};
use crate::processor::state::from_json;

/// The most new files that one scan keeps, the oldest. Another scan follows for the rest.
const MOST_FOUND: usize = 100_000;

/// A version of a file.
#[derive(Debug)]
pub(super) struct Found {
    pub path: PathBuf,
    pub version: Version,
    /// What the state has under its path.
    pub known: Option<Taken>,
    pub earlier: Vec<Earlier>,
}

#[derive(Default)]
pub(super) struct Scan {
    /// The oldest is last.
    pub new: Vec<Found>,
    pub has_more: bool,
    /// Taken earlier, but not yet deleted or moved.
    pub taken: Vec<(PathBuf, Taken)>,
    /// The files whose deletion a crash interrupted.
    pub set_aside: Vec<(PathBuf, Option<Taken>)>,
    /// The keys of files that are no longer there.
    pub gone: Vec<Vec<u8>>,
    /// How many files are too young, and how soon the first is old enough.
    pub young: Option<(usize, Duration)>,
    pub unreadable: Vec<(PathBuf, io::Error)>,
    /// The files that turned out to be open for writing.
    pub open: HashSet<PathBuf>,
    /// For each file that was left to a writer, how long until it is worth another look.
    pub waits: Vec<Duration>,
}

impl GetFile {
    /// `known` is the state. It is an error if `directory` itself cannot be listed.
    pub(super) fn scan(
        &self,
        known: Vec<(Vec<u8>, Vec<u8>)>,
        min_age: Duration,
    ) -> io::Result<Scan> {
        let mut known: HashMap<_, _> =
            known.into_iter().map(|(key, value)| (key, (value, false))).collect();
        let mut recall = |path: &Path| {
            let (value, is_seen) = known.get_mut(key(path))?;
            *is_seen = true;
            from_json::<Taken>(value).ok()
        };
        let mut scan = Scan::default();
        let enters = |folder: &Path| self.enters(folder);
        let walked = walk(&self.directory, enters, |path, _| {
            if self.wants(&path) {
                let taken = recall(&path);
                let found = self.look_at(path, taken, min_age, &mut scan);
                scan.new.extend(found);
            } else if let Some(file) = set_aside_from(&path).filter(|_| !self.after.keeps()) {
                scan.set_aside.extend(self.wants(&file).then(|| (file.clone(), recall(&file))));
            }
            if scan.new.len() >= 2 * MOST_FOUND {
                scan.keep_oldest();
            }
        })?;
        scan.unreadable.extend(walked.unreadable);
        scan.keep_oldest();
        let unseen = known.into_iter().filter(|(_, (_, is_seen))| !is_seen).map(|(key, _)| key);
        let is_gone = |key: &Vec<u8>| matches!(fs::exists(OsStr::from_bytes(key)), Ok(false));
        scan.gone = unseen.filter(|key| !walked.is_empty && is_gone(key)).collect();
        Ok(scan)
    }

    /// The file, if it is to be read now.
    fn look_at(
        &self,
        path: PathBuf,
        taken: Option<Taken>,
        min_age: Duration,
        scan: &mut Scan,
    ) -> Option<Found> {
        let metadata = fs::metadata(&path).map_err(|error| scan.skip(path.clone(), error)).ok();
        let metadata = metadata.filter(Metadata::is_file)?;
        // One with no stamp has no digest either, and is read for that if it stays.
        let is_complete = |it: &Taken| it.stamp.is_some() || !self.after.keeps();
        if let Some(taken) = taken.filter(|it| it.is_current(&metadata) && is_complete(it)) {
            scan.taken.extend((!self.after.keeps()).then_some((path, taken)));
            return None;
        }
        let version = Version::of(&metadata);
        let mut found = Found { path, version, known: taken, earlier: Vec::new() };
        let earlier = taken.filter(|it| self.may_be_again(&found, it));
        found.earlier.extend(earlier.map(|taken| Earlier { path: found.path.clone(), taken }));
        // The marker of a file that was taken may be deleted already.
        let lacks_marker = self.marker_of(&found.path).is_some_and(|marker| !marker.exists());
        if lacks_marker && taken.is_none_or(|it| it.version() != version) {
            return None;
        }
        let wait = min_age.saturating_sub(age(&metadata));
        if !wait.is_zero() {
            let (count, soonest) = scan.young.unwrap_or((0, wait));
            scan.young = Some((count + 1, soonest.min(wait)));
        }
        wait.is_zero().then_some(found)
    }

    pub(super) fn relative<'a>(&self, path: &'a Path) -> &'a Path {
        path.strip_prefix(&self.directory).unwrap_or(path)
    }

    pub(super) fn marker(&self) -> Option<&str> {
        self.done_marker.as_deref().filter(|suffix| !suffix.is_empty())
    }

    pub(super) fn marker_of(&self, path: &Path) -> Option<PathBuf> {
        Some(OsString::from_iter([path.as_os_str(), self.marker()?.as_ref()]).into())
    }

    fn ignores(&self, path: &Path) -> bool {
        self.ignore.iter().any(|glob| glob.matches(self.relative(path)))
    }

    fn enters(&self, folder: &Path) -> bool {
        let is_done_folder = matches!(&self.after, After::Move(to) if **to == *folder);
        self.recurse && !is_done_folder && !self.ignores(folder)
    }

    fn wants(&self, file: &Path) -> bool {
        self.glob.as_ref().is_none_or(|glob| glob.matches(self.relative(file)))
            && !is_temporary(file)
            && self.marker().is_none_or(|suffix| !key(file).ends_with(suffix.as_bytes()))
            && !self.ignores(file)
    }
}

impl Scan {
    /// Sorts the new files, and leaves all but the oldest to another scan.
    fn keep_oldest(&mut self) {
        self.new.sort_by(|a, b| (b.version.modified, &b.path).cmp(&(a.version.modified, &a.path)));
        self.has_more |= self.new.len() > MOST_FOUND;
        self.new.drain(..self.new.len().saturating_sub(MOST_FOUND));
    }

    fn skip(&mut self, path: PathBuf, error: io::Error) {
        if error.kind() != ErrorKind::NotFound {
            self.unreadable.push((path, error));
        }
    }
}
