//! What one scan of a folder found, which is the work of one pass.

use std::cmp::Ordering;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::after::set_aside_from;
use super::{Folder, KnownFiles, Rules};
use crate::processor::Result;
use crate::processor::state::from_json;

/// How many new files one scan keeps, the oldest. Another scan follows for the rest.
const KEPT_FILES: usize = 100_000;
/// A scan keeps more if that is less than this fraction of what the last scan left out. With a fixed
/// number, the time for a large folder would grow with the square of its size.
const KEPT_FRACTION: usize = 8;

/// A version of a file that the state does not have.
pub(crate) struct NewFile<L> {
    pub path: PathBuf,
    /// In nanoseconds since 1970.
    pub modified: i128,
    /// How much room its FlowFile needs in the store.
    pub content_bytes: u64,
    pub listed: L,
}

pub(crate) struct Scan<F: Folder> {
    /// The oldest is last.
    pub new: Vec<NewFile<F::Listed>>,
    most_new: usize,
    /// How many more new files there are.
    pub left_out: usize,
    /// For each file that is younger than `min_age`, how long until it is old enough.
    pub young: Vec<Duration>,
    /// The files that are in the store, and are not yet cleared away.
    pub stored: Vec<(PathBuf, F::Stored)>,
    /// The files whose deletion was interrupted, each under its original name.
    pub set_aside: Vec<(PathBuf, Option<F::Stored>)>,
    pub unreadable: Vec<(PathBuf, io::Error)>,
}

impl<F: Folder> Scan<F> {
    /// A scan that follows one which had `left_out_before`.
    pub fn new(left_out_before: usize) -> Self {
        let (new, left_out, young, stored, set_aside, unreadable) = Default::default();
        let most_new = KEPT_FILES.max(left_out_before / KEPT_FRACTION);
        Self { new, most_new, left_out, young, stored, set_aside, unreadable }
    }

    /// Compares the files of a [`Walk`](super::Walk) with the state. `sort_file` gets each file that
    /// the rules want, and adds it to the scan as stored, young or new, or leaves it out.
    pub fn compare<T>(
        &mut self,
        folder: &F,
        rules: &Rules,
        walk: impl Iterator<Item = (PathBuf, io::Result<T>)>,
        mut known: KnownFiles,
        sort_file: impl Fn(&Path, T, Option<F::Stored>, &mut Self) -> io::Result<()>,
    ) -> Result<()> {
        for (path, found) in walk {
            let details = match found {
                Ok(details) => details,
                Err(error) => {
                    folder.check_connection(&error)?;
                    known.keep_below(&path)?;
                    self.unreadable.push((path, error));
                    continue;
                }
            };
            let original = set_aside_from(&path);
            let is_set_aside = original.is_some();
            let path = original.unwrap_or(path);
            let value = known.find(&path)?;
            if !rules.wants(&path) || is_set_aside && rules.after.keeps() {
                continue;
            }
            let stored = value.map(from_json).transpose()?;
            if is_set_aside {
                self.set_aside.push((path, stored));
            } else if let Err(error) = sort_file(&path, details, stored, self)
                && error.kind() != ErrorKind::NotFound
            {
                folder.check_connection(&error)?;
                self.unreadable.push((path, error));
            }
        }
        self.keep_oldest();
        self.new.sort_unstable_by(|a, b| by_age(b, a));
        known.finish()
    }

    pub fn add(&mut self, file: NewFile<F::Listed>) {
        self.new.push(file);
        if self.new.len() >= self.most_new + self.most_new / 4 {
            self.keep_oldest();
        }
    }

    fn keep_oldest(&mut self) {
        if self.new.len() > self.most_new {
            self.left_out += self.new.len() - self.most_new;
            self.new.select_nth_unstable_by(self.most_new, by_age);
            self.new.truncate(self.most_new);
        }
    }
}

fn by_age<L>(a: &NewFile<L>, b: &NewFile<L>) -> Ordering {
    (a.modified, &a.path).cmp(&(b.modified, &b.path))
}
