//! Finding what a file may have been taken as before, so that the same bytes are not taken again.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use foldhash::HashMap;

use super::GetFile;
use super::scan::Found;
use crate::connectors::files::opened::{Opened, Taken};
use crate::connectors::files::version::is_younger_than;
use crate::processor::Session;
use crate::processor::state::from_json;

/// An entry of the state that a file which is found may turn out to be.
#[derive(Debug)]
pub(super) struct Earlier {
    pub path: PathBuf,
    pub taken: Taken,
}

impl GetFile {
    /// Whether a file counts as the one that was `taken` at its path, if it has the same bytes.
    pub(super) fn may_be_again(&self, found: &Found, taken: &Taken) -> bool {
        let then = taken.version();
        // Where files are taken away, another of the same name is a new delivery, whatever it holds.
        let files_stay = self.after.keeps() && !self.lists_only;
        then.len == found.version.len
            && (files_stay
                || then.is_same_file(&found.version)
                || is_younger_than(&self.directory, then.created))
    }

    /// Gives the files that the state lacks what it has of their names in a folder that may be this one.
    pub(super) fn recall_elsewhere(&self, files: &mut [Found], session: &Session) {
        let mut unknown: HashMap<_, Vec<_>> = HashMap::default();
        for file in files.iter_mut().filter(|it| it.known.is_none()) {
            unknown.entry(file.path.file_name().map(OsStr::to_owned)).or_default().push(file);
        }
        let entries = if unknown.is_empty() { Vec::new() } else { session.state_entries(b"") };
        for (key, value) in entries {
            let path = Path::new(OsStr::from_bytes(&key));
            let namesakes = unknown.get_mut(&path.file_name().map(OsStr::to_owned));
            for file in namesakes.into_iter().flatten() {
                let taken = self.folder_of(path, file).zip(from_json::<Taken>(&value).ok());
                let taken =
                    taken.filter(|(folder, taken)| self.may_have_moved(folder, taken, file));
                file.earlier.extend(taken.map(|(_, taken)| Earlier { path: path.into(), taken }));
            }
        }
    }

    /// The folder below which `path` lies as `file` does below `directory`.
    fn folder_of<'a>(&self, path: &'a Path, file: &Found) -> Option<&'a Path> {
        let relative = self.relative(&file.path);
        path.ancestors().nth(relative.components().count()).filter(|_| path.ends_with(relative))
    }

    fn may_have_moved(&self, folder: &Path, taken: &Taken, file: &Found) -> bool {
        let then = taken.version();
        then.len == file.version.len
            && (then.is_same_file(&file.version)
                || self.directory.may_have_been(folder)
                || then.modified == file.version.modified && !folder.exists())
    }
}

impl Earlier {
    /// Whether it has the bytes of `now`. If no digest was kept, the file itself may still be there.
    pub fn has_bytes_of(&self, now: &Taken) -> bool {
        let reread = || {
            let opened = Opened::at(&self.path).ok()?;
            self.taken.is_current(&opened.metadata).then(|| opened.digest().ok())??
        };
        let lacks_digest = self.taken.digest.is_none() && now.digest.is_some();
        self.taken.has_bytes_of(now)
            || lacks_digest && reread().is_some_and(|it| it.has_bytes_of(now))
    }
}
