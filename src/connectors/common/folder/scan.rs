//! What one scan of a folder found, which is the work of one pass.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use super::Folder;

/// The most new files that one scan keeps, the oldest. Another scan follows for the rest.
const MAX_NEW_FILES: usize = 100_000;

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
    /// After [`Self::keep_oldest`], the oldest is last.
    pub new: Vec<NewFile<F::Listed>>,
    pub has_more: bool,
    /// For each file that is younger than `min_age`, how long until it is old enough.
    pub young: Vec<Duration>,
    /// The files that are in the store, and are not yet cleared away.
    pub stored: Vec<(PathBuf, F::Stored)>,
    /// The files whose deletion was interrupted, each under its original name.
    pub set_aside: Vec<(PathBuf, Option<F::Stored>)>,
    pub unreadable: Vec<(PathBuf, io::Error)>,
}

impl<F: Folder> Scan<F> {
    pub fn new() -> Self {
        let (new, has_more, young, stored, set_aside, unreadable) = Default::default();
        Self { new, has_more, young, stored, set_aside, unreadable }
    }

    pub fn add(&mut self, file: NewFile<F::Listed>) {
        self.new.push(file);
        if self.new.len() >= 2 * MAX_NEW_FILES {
            self.keep_oldest();
        }
    }

    /// Sorts the new files, and leaves all but the oldest to another scan.
    pub fn keep_oldest(&mut self) {
        self.new.sort_by(|a, b| (b.modified, &b.path).cmp(&(a.modified, &a.path)));
        self.has_more |= self.new.len() > MAX_NEW_FILES;
        self.new.drain(..self.new.len().saturating_sub(MAX_NEW_FILES));
    }
}
