//! Finding the entries of the state that a new file may match, so that no bytes are taken twice.

use std::path::{Path, PathBuf};

use foldhash::HashMap;

use super::LocalFolder;
use super::scan::Listed;
use crate::connectors::common::folder::NewFile;
use crate::connectors::common::folder::names::{key, path_of};
use crate::connectors::files::opened::{Opened, Stored};
use crate::connectors::files::version::{Version, is_younger_than};
use crate::processor::state::from_json;
use crate::processor::{Result, Session};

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
    pub(super) fn find_earlier_elsewhere(
        &self,
        files: &mut [NewFile<Listed>],
        session: &Session,
    ) -> Result<()> {
        // By their paths below `directory`.
        let mut unknown = HashMap::default();
        for NewFile { path, listed, .. } in files.iter_mut().filter(|it| !it.listed.is_known) {
            unknown.insert(key(self.rules.relative(path)), &mut listed.elsewhere);
        }
        let Some(longest) = unknown.keys().map(|name| name.len()).max() else { return Ok(()) };
        // This includes the entries that the scan has just found to be gone.
        for entry in session.keyed_ref().committed(b"") {
            let (old_key, value) = entry?;
            let first = old_key.len().saturating_sub(longest + 1);
            for slash in (first..old_key.len()).filter(|at| old_key[*at] == b'/') {
                let (folder, name) = old_key.split_at(slash + 1);
                if let Some(elsewhere) = unknown.get_mut(name)
                    && let Ok(stored) = from_json::<Stored>(&value)
                    && let Ok(now) = self.rules.root.join(path_of(name)).metadata()
                    && self.may_have_moved(path_of(folder), &stored.version(), &Version::of(&now))
                {
                    elsewhere.reserve_exact(1);
                    elsewhere.push(Earlier { path: path_of(&old_key).into(), stored });
                }
            }
        }
        Ok(())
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
