//! One look at a folder on the server.

use std::io;
use std::path::Path;

use ssh2::FileStat;

use super::connection::{Connection, has_type};
use super::folder::SftpFolder;
use super::state::Version;
use crate::connectors::common::folder::{Listing, NewFile, Scan, Walk, cannot_list};
use crate::processor::{Result, Session};

impl SftpFolder {
    /// Fails if `directory` itself cannot be listed.
    pub(super) fn list(&self, session: &mut Session) -> Result<Scan<Self>> {
        let server = self.server();
        let rules = &self.rules;
        // One folder has many spellings, and only the server knows which are the same.
        let done = rules.after.done_folder().and_then(|it| server.realpath(it).ok());
        let is_done = |folder: &Path| done.is_some() && server.realpath(folder).ok() == done;
        let enters =
            |folder: &Path| rules.selection.recurse && !rules.ignores(folder) && !is_done(folder);
        let list = |listing: &mut Listing<FileStat>| self.list_folder(listing);
        let walk = server.sort(Walk::new(&rules.root, list, enters))?;
        let walk = walk.map_err(|error| cannot_list(server.url(&rules.root), error))?;
        // The scan that finds files old enough must keep the same ones as the scan before it.
        let mut scan = Scan::new(0);
        if !walk.is_empty {
            let known = self.state.known_files(session)?;
            scan.compare(self, rules, walk, known, |path, stat, stored, scan| {
                self.sort_file(path, stat, stored, scan)
            })?;
        }
        Ok(scan)
    }

    fn list_folder(&self, listing: &mut Listing<FileStat>) -> io::Result<()> {
        let folder = listing.folder.clone();
        for entry in self.server().entries(&folder) {
            let (name, stat) = entry?;
            // Besides `.` and `..`, this leaves out a name that would lead to another folder.
            if name.file_name() == Some(name.as_os_str()) {
                let path = folder.join(&name);
                let is_folder =
                    !self.rules.ignores(&path) && is_folder(self.server(), &path, &stat);
                listing.add(&name, is_folder, stat);
            }
        }
        Ok(())
    }

    fn sort_file(
        &self,
        path: &Path,
        stat: FileStat,
        known: Option<Version>,
        scan: &mut Scan<Self>,
    ) -> io::Result<()> {
        let server = self.server();
        let stat = if stat.file_type().is_symlink() { server.look(path)? } else { Some(stat) };
        let Some(stat) = stat.filter(|it| it.is_file() || !has_type(it)) else { return Ok(()) };
        let listed = Version::of(&stat);
        match (known.filter(|it| it.is_listed_as(&stat)), self.rules.marker_of(path)) {
            (Some(_), _) if self.rules.after.keeps() => {}
            (Some(stored), _) => scan.stored.push((path.into(), stored)),
            (None, Some(marker)) if server.look(&marker)?.is_none() => {}
            (None, _) => {
                let modified = i128::from(listed.modified) * 1_000_000_000;
                let content_bytes = listed.len.unwrap_or(0);
                scan.add(NewFile { path: path.into(), modified, content_bytes, listed });
            }
        }
        Ok(())
    }
}

/// Where the server gives no type, a folder is whatever has execute permission and can be listed.
fn is_folder(server: &Connection, path: &Path, stat: &FileStat) -> bool {
    if has_type(stat) {
        return stat.is_dir();
    }
    match server.stat(path).ok().filter(has_type) {
        Some(stat) => stat.is_dir(),
        None => stat.perm.is_none_or(|it| it & 0o111 != 0) && server.opendir(path).is_ok(),
    }
}
