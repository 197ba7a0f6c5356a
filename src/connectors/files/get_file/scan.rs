//! One look at the folder: which files are new, which are taken already, and which have gone.

use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::earlier::Earlier;
use super::folder::LocalFolder;
use crate::connectors::common::folder::names::{key, path_of};
use crate::connectors::common::folder::{NewFile, Scan};
use crate::connectors::files::opened::Stored;
use crate::connectors::files::version::{Version, age};
use crate::connectors::files::walk::walk;
use crate::processor::Session;
use crate::processor::state::from_json;

const DEFAULT_MIN_AGE: Duration = Duration::from_secs(1);

pub(super) struct Listed {
    pub version: Version,
    /// What the state has under the file's path.
    pub known: Option<Stored>,
    pub earlier: Vec<Earlier>,
}

impl LocalFolder {
    /// Fails if `directory` itself cannot be listed.
    pub(super) fn list(&mut self, session: &mut Session) -> io::Result<Scan<Self>> {
        let start = Instant::now();
        let rules = &self.rules;
        self.watch.begin_scan(&rules.root, rules.selection.recurse, session)?;
        let default_age = if session.is_once() { Duration::ZERO } else { DEFAULT_MIN_AGE };
        let min_age = self.config.min_age.map_or(default_age, |it| it.0);
        let known = session.state_entries(key(&rules.root.join("")));
        let mut known: HashMap<_, _> =
            known.into_iter().map(|(key, value)| (key, (value, false))).collect();
        let mut recall = |path: &Path| {
            let (value, is_seen) = known.get_mut(key(path))?;
            *is_seen = true;
            from_json::<Stored>(value).ok()
        };
        let enters = |folder: &Path| {
            let is_done_folder = rules.after.done_folder().is_some_and(|done| done == folder);
            rules.selection.recurse && !is_done_folder && !rules.ignores(folder)
        };
        let mut scan = Scan::new();
        let walked = walk(&rules.root, enters, |path, _| {
            if let Some(file) = rules.set_aside_from(&path) {
                let stored = recall(&file);
                scan.set_aside.push((file, stored));
            } else if rules.wants(&path) {
                let stored = recall(&path);
                match fs::metadata(&path) {
                    Ok(it) if it.is_file() => self.sort_file(path, &it, stored, min_age, &mut scan),
                    Err(error) if error.kind() != ErrorKind::NotFound => {
                        scan.unreadable.push((path, error));
                    }
                    _ => {}
                }
            }
        })?;
        scan.unreadable.extend(walked.unreadable);
        scan.keep_oldest();
        for (key, (_, is_seen)) in known {
            if !is_seen && !walked.is_empty && matches!(fs::exists(path_of(&key)), Ok(false)) {
                session.remove_state(&key);
            }
        }
        self.watch.end_scan(start);
        self.find_earlier_elsewhere(&mut scan.new, session);
        Ok(scan)
    }

    /// Adds a file to the scan as stored, young or new, or leaves it out.
    fn sort_file(
        &self,
        path: PathBuf,
        metadata: &Metadata,
        known: Option<Stored>,
        min_age: Duration,
        scan: &mut Scan<Self>,
    ) {
        let keeps = self.rules.after.keeps();
        match known.filter(|it| it.is_current(metadata)) {
            Some(stored) if !keeps => return scan.stored.push((path, stored)),
            // An entry with no stamp has no digest either, so its file is read to get one.
            Some(stored) if stored.stamp.is_some() => return,
            _ => {}
        }
        let version = Version::of(metadata);
        // The marker of a file that was taken may be deleted already.
        let lacks_marker = self.rules.marker_of(&path).is_some_and(|marker| !marker.exists());
        if lacks_marker && known.is_none_or(|it| it.version() != version) {
            return;
        }
        let wait = min_age.saturating_sub(age(metadata));
        if !wait.is_zero() {
            return scan.young.push(wait);
        }
        let mut earlier = Vec::new();
        if let Some(stored) = known.filter(|it| self.may_be_same_delivery(it, &version)) {
            earlier.push(Earlier { path: path.clone(), stored });
        }
        let content_bytes = if self.lists_only { 0 } else { version.len };
        let listed = Listed { version, known, earlier };
        scan.add(NewFile { path, modified: version.modified, content_bytes, listed });
    }
}
