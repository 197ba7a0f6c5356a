//! Finding the entries of the state that a new file may match, so that no bytes are taken twice.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use foldhash::HashMap;

use super::LocalFolder;
use super::scan::Listed;
use crate::connectors::common::folder::NewFile;
use crate::connectors::common::folder::names::path_of;
use crate::connectors::files::opened::{Opened, Stored};
use crate::connectors::files::version::{Version, is_younger_than};
use crate::processor::Session;
use crate::processor::state::from_json;

/// An entry of the state. A new file is not taken if it has the same bytes.
pub(super) struct Earlier {
    pub path: PathBuf,
    pub stored: Stored,
}

impl LocalFolder {
    /// Whether a file counts as the one that was `stored` under its path, if it has the same bytes.
    pub(super) fn may_be_same_delivery(&self, stored: &Stored, now: &Version) -> bool {
        let then = stored.version();
        // Where files are cleared away, another of the same name is a new delivery, whatever it holds.
        let files_stay = self.rules.after.keeps() && !self.lists_only;
        then.len == now.len
            && (files_stay
                || then.is_same_file(now)
                || is_younger_than(&self.config.directory, then.created))
    }

    /// For the files that the state lacks, finds entries under a path that this folder may have had.
    pub(super) fn find_earlier_elsewhere(&self, files: &mut [NewFile<Listed>], session: &Session) {
        let mut unknown: HashMap<_, Vec<_>> = HashMap::default();
        for file in files.iter_mut().filter(|it| it.listed.known.is_none()) {
            unknown.entry(file.path.file_name().map(OsStr::to_owned)).or_default().push(file);
        }
        if unknown.is_empty() {
            return;
        }
        for (key, value) in session.state_entries(b"") {
            let path = path_of(&key);
            let same_name = unknown.get_mut(&path.file_name().map(OsStr::to_owned));
            for file in same_name.into_iter().flatten() {
                if let Some(folder) = self.folder_of(path, &file.path)
                    && let Ok(stored) = from_json::<Stored>(&value)
                    && self.may_have_moved(folder, &stored.version(), &file.listed.version)
                {
                    file.listed.earlier.push(Earlier { path: path.into(), stored });
                }
            }
        }
    }

    /// The folder below which `path` lies as `file` does below `directory`.
    fn folder_of<'a>(&self, path: &'a Path, file: &Path) -> Option<&'a Path> {
        let relative = self.rules.relative(file);
        path.ancestors().nth(relative.components().count()).filter(|_| path.ends_with(relative))
    }

    fn may_have_moved(&self, folder: &Path, then: &Version, now: &Version) -> bool {
        then.len == now.len
            && (then.is_same_file(now)
                || self.config.directory.may_have_been(folder)
                || then.modified == now.modified && !folder.exists())
    }
}

impl Earlier {
    /// Whether it has the bytes of `now`. If no digest was kept, the file itself may still be there.
    pub fn has_bytes_of(&self, now: &Stored) -> bool {
        let reread = || {
            let opened = Opened::at(&self.path).ok();
            opened.filter(|it| self.stored.is_current(&it.metadata))?.digest().ok()?
        };
        let lacks_digest = self.stored.digest.is_none() && now.digest.is_some();
        self.stored.has_bytes_of(now)
            || lacks_digest && reread().is_some_and(|it| it.has_bytes_of(now))
    }
}
