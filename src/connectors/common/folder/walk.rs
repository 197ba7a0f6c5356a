//! Going through the files below a folder in the order of their paths' bytes.
//!
//! That is the order of the keys in the state, so a scan can read both side by side. Only the names
//! in the folders that lead to the current file are in memory.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::after::original_name;
use super::names::{key, path_of};

/// The entries of one folder. `T` is what a listing tells of each.
pub(crate) struct Listing<T> {
    pub folder: PathBuf,
    /// All names in one buffer, since a folder may have millions. A subfolder's name ends in `/`.
    names: Vec<u8>,
    /// After sorting, the next entry is last.
    entries: Vec<Entry<T>>,
}

struct Entry<T> {
    start: usize,
    len: u32,
    details: T,
}

impl<T> Listing<T> {
    pub fn add(&mut self, name: &Path, is_folder: bool, details: T) {
        let start = self.names.len();
        self.names.extend(key(name));
        if is_folder {
            self.names.push(b'/');
        }
        self.entries.push(Entry { start, len: (self.names.len() - start) as u32, details });
    }

    fn sort(&mut self) {
        // A file that is set aside takes the place of its original name, which is its key.
        let place = |entry: &Entry<T>| {
            let name = entry.name(&self.names);
            original_name(name).filter(|_| !name.ends_with(b"/")).unwrap_or(name)
        };
        self.entries.sort_unstable_by(|a, b| place(b).cmp(place(a)));
    }
}

impl<T> Entry<T> {
    fn name<'a>(&self, names: &'a [u8]) -> &'a [u8] {
        &names[self.start..][..self.len as usize]
    }
}

/// Gives each file with its details, and each subfolder that cannot be listed with its error.
pub(crate) struct Walk<T, L, E> {
    list: L,
    enters: E,
    open: Vec<Listing<T>>,
    /// An empty folder may be a share that is not mounted, whose files will be back.
    pub is_empty: bool,
}

impl<T, L: Fn(&mut Listing<T>) -> io::Result<()>, E: Fn(&Path) -> bool> Walk<T, L, E> {
    /// `list` fills a listing, and `enters` chooses the subfolders. Fails if `root` cannot be listed.
    pub fn new(root: &Path, list: L, enters: E) -> io::Result<Self> {
        let mut walk = Self { list, enters, open: Vec::new(), is_empty: false };
        walk.enter(root)?;
        walk.is_empty = walk.open[0].entries.is_empty();
        Ok(walk)
    }

    fn enter(&mut self, folder: &Path) -> io::Result<()> {
        let mut listing = Listing { folder: folder.into(), names: Vec::new(), entries: Vec::new() };
        (self.list)(&mut listing)?;
        listing.sort();
        self.open.push(listing);
        Ok(())
    }
}

impl<T, L: Fn(&mut Listing<T>) -> io::Result<()>, E: Fn(&Path) -> bool> Iterator for Walk<T, L, E> {
    type Item = (PathBuf, io::Result<T>);

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let listing = self.open.last_mut()?;
            let Some(entry) = listing.entries.pop() else {
                self.open.pop();
                continue;
            };
            let name = entry.name(&listing.names);
            let Some(subfolder) = name.strip_suffix(b"/") else {
                return Some((listing.folder.join(path_of(name)), Ok(entry.details)));
            };
            let folder = listing.folder.join(path_of(subfolder));
            if (self.enters)(&folder)
                && let Err(error) = self.enter(&folder)
                && error.kind() != ErrorKind::NotFound
            {
                return Some((folder, Err(error)));
            }
        }
    }
}
