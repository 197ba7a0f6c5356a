//! One look at the folder: which files are new, which are taken already, and which have gone.
//!
//! The state maps the raw bytes of each taken file's absolute path to its [`Version`].

use std::collections::BinaryHeap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use foldhash::HashMap;

use super::{After, GetFile};
use crate::processor::state::to_json;
use crate::processors::files::listing::{key, walk};
use crate::processors::files::version::{Version, age};

/// The most new files that one scan keeps, the oldest. Another scan follows for the rest.
const MOST_FOUND: usize = 100_000;

/// A version of a file. These sort oldest first, and then by path.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Found {
    modified: i128,
    pub path: PathBuf,
    pub version: Version,
}

#[derive(Default)]
pub(super) struct Scan {
    /// The oldest is last.
    pub new: Vec<Found>,
    pub has_more: bool,
    /// Taken earlier, but not yet deleted or moved.
    pub taken: Vec<Found>,
    /// The keys of files that are no longer there.
    pub gone: Vec<Vec<u8>>,
    /// How many files are too young, and how soon the first is old enough.
    pub young: Option<(usize, Duration)>,
    pub unreadable: Vec<(PathBuf, io::Error)>,
}

impl GetFile {
    /// `known` is the state. It is an error if `directory` itself cannot be listed.
    pub(super) fn scan(
        &self,
        mut known: HashMap<Vec<u8>, Vec<u8>>,
        min_age: Duration,
    ) -> io::Result<Scan> {
        let (mut scan, mut new) = (Scan::default(), BinaryHeap::new());
        let enters = |folder: &Path| self.enters(folder);
        let walked = walk(&self.directory, enters, |path, _| {
            if self.wants(&path) {
                let taken = known.remove(key(&path));
                new.extend(self.look_at(path, taken, min_age, &mut scan));
                scan.has_more |= new.len() > MOST_FOUND && new.pop().is_some();
            }
        })?;
        scan.unreadable.extend(walked.unreadable);
        scan.new = new.into_sorted_vec();
        scan.new.reverse();
        let is_gone = |key: &Vec<u8>| matches!(fs::exists(OsStr::from_bytes(key)), Ok(false));
        scan.gone = known.into_keys().filter(|key| !walked.is_empty && is_gone(key)).collect();
        Ok(scan)
    }

    /// The file, if it is to be taken now.
    fn look_at(
        &self,
        path: PathBuf,
        taken: Option<Vec<u8>>,
        min_age: Duration,
        scan: &mut Scan,
    ) -> Option<Found> {
        let metadata = fs::metadata(&path).map_err(|error| scan.skip(path.clone(), error)).ok();
        let metadata = metadata.filter(Metadata::is_file)?;
        let version = Version::of(&metadata);
        let found = Found { modified: version.modified, path, version };
        if taken.is_some_and(|taken| taken == to_json(&version)) {
            scan.taken.extend((!matches!(self.after, After::Keep)).then_some(found));
            return None;
        } else if self.marker_of(&found.path).is_some_and(|marker| !marker.exists()) {
            return None;
        }
        let wait = min_age.saturating_sub(age(&metadata));
        if !wait.is_zero() {
            let (count, soonest) = scan.young.unwrap_or((0, wait));
            scan.young = Some((count + 1, soonest.min(wait)));
        }
        wait.is_zero().then_some(found)
    }

    fn relative<'a>(&self, path: &'a Path) -> &'a Path {
        path.strip_prefix(&self.directory).unwrap_or(path)
    }

    pub(super) fn marker_of(&self, path: &Path) -> Option<PathBuf> {
        let suffix = self.done_marker.as_deref().filter(|suffix| !suffix.is_empty())?;
        Some(OsString::from_iter([path.as_os_str(), suffix.as_ref()]).into())
    }

    fn ignores(&self, path: &Path) -> bool {
        self.ignore.iter().any(|glob| glob.matches(self.relative(path)))
    }

    fn enters(&self, folder: &Path) -> bool {
        let is_done_folder = matches!(&self.after, After::Move(to) if **to == *folder);
        self.recurse && !is_done_folder && !self.ignores(folder)
    }

    fn wants(&self, file: &Path) -> bool {
        let marker = self.done_marker.as_deref().filter(|suffix| !suffix.is_empty());
        self.glob.as_ref().is_none_or(|glob| glob.matches(self.relative(file)))
            && marker.is_none_or(|suffix| !key(file).ends_with(suffix.as_bytes()))
            && !self.ignores(file)
    }
}

impl Scan {
    fn skip(&mut self, path: PathBuf, error: io::Error) {
        if error.kind() != ErrorKind::NotFound {
            self.unreadable.push((path, error));
        }
    }
}
