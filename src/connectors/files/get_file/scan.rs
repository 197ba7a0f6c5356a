//! One look at the folder: which files are new, which are taken already, and which have gone.

use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, io};

use super::earlier::Earlier;
use super::folder::LocalFolder;
use crate::connectors::common::folder::names::key;
use crate::connectors::common::folder::{KnownFiles, NewFile, Scan, Walk, cannot_list};
use crate::connectors::files::listing::list_folder;
use crate::connectors::files::opened::Stored;
use crate::connectors::files::version::{Version, age};
use crate::processor::{Result, Session};

const DEFAULT_MIN_AGE: Duration = Duration::from_secs(1);

/// It is small, since a scan holds many.
pub(super) struct Listed {
    /// See [`Version::fingerprint`].
    pub fingerprint: u64,
    /// Whether the state has another version under the file's path.
    pub is_known: bool,
    /// The entries of the state under paths that the file may have had.
    pub elsewhere: Vec<Earlier>,
}

impl LocalFolder {
    /// Fails if `directory` itself cannot be listed.
    pub(super) fn list(&mut self, session: &mut Session) -> Result<Scan<Self>> {
        let start = Instant::now();
        let rules = &self.rules;
        let unlisted = |error| cannot_list(rules.root.display(), error);
        self.watch.begin_scan(&rules.root, rules.selection.recurse, session).map_err(unlisted)?;
        let default_age = if session.is_once() { Duration::ZERO } else { DEFAULT_MIN_AGE };
        let min_age = self.config.min_age.map_or(default_age, |it| it.0);
        let enters = |folder: &Path| {
            let is_done_folder = rules.after.done_folder().is_some_and(|done| done == folder);
            rules.selection.recurse && !is_done_folder && !rules.ignores(folder)
        };
        let walk = Walk::new(&rules.root, list_folder, enters).map_err(unlisted)?;
        let mut scan = Scan::new(self.left_out);
        if !walk.is_empty {
            let prefix = key(&rules.root.join("")).to_vec();
            let is_gone = |path: &Path| matches!(fs::exists(path), Ok(false));
            let known = KnownFiles::new(&rules.root, prefix, is_gone, session.keyed())?;
            scan.compare(self, rules, walk, known, |path, _, stored, scan| {
                self.sort_file(path, stored, min_age, scan)
            })?;
        }
        self.left_out = scan.left_out;
        self.watch.end_scan(start);
        self.find_earlier_elsewhere(&mut scan.new, session)?;
        Ok(scan)
    }

    fn sort_file(
        &self,
        path: &Path,
        known: Option<Stored>,
        min_age: Duration,
        scan: &mut Scan<Self>,
    ) -> io::Result<()> {
        let metadata = fs::metadata(path)?;
        if !metadata.is_file() {
            return Ok(());
        }
        match known.filter(|it| it.is_current(&metadata)) {
            Some(stored) if !self.rules.after.keeps() => {
                scan.stored.push((path.into(), stored));
                return Ok(());
            }
            // An entry with no stamp has no digest either, so its file is read to get one.
            Some(stored) if stored.stamp.is_some() => return Ok(()),
            _ => {}
        }
        let version = Version::of(&metadata);
        // The marker of a file that was taken may be deleted already.
        let lacks_marker = self.rules.marker_of(path).is_some_and(|marker| !marker.exists());
        if lacks_marker && known.is_none_or(|it| it.version() != version) {
            return Ok(());
        }
        let wait = min_age.saturating_sub(age(&metadata));
        if !wait.is_zero() {
            scan.young.push(wait);
            return Ok(());
        }
        let content_bytes = if self.lists_only { 0 } else { version.len };
        let fingerprint = version.fingerprint();
        let listed = Listed { fingerprint, is_known: known.is_some(), elsewhere: Vec::new() };
        scan.add(NewFile { path: path.into(), modified: version.modified, content_bytes, listed });
        Ok(())
    }
}
