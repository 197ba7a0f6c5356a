//! A folder on this machine.
//!
//! The state maps the raw bytes of each taken file's absolute path to its [`Stored`].

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use super::LocalFiles;
use super::scan::Listed;
use crate::connectors::common::folder::names::key;
use crate::connectors::common::folder::{
    FileSystem, Folder, NewFile, Read, Rules, Scan, cannot_list,
};
use crate::connectors::files::file_system::{LocalFileSystem, forget};
use crate::connectors::files::opened::{Opened, Stored};
use crate::connectors::files::version::{Version, age};
use crate::connectors::files::watch::Watch;
use crate::connectors::files::writers::{UNSEEN_WRITER_AGE, Writers, Writing};
use crate::processor::{Next, Result, Session};
use crate::store::ContentWriter;

/// The largest file that ListFile reads for its digest.
const MAX_LISTED_DIGEST_BYTES: u64 = 1 << 30;

pub(super) struct LocalFolder {
    pub config: LocalFiles,
    pub rules: Rules,
    /// Whether this is for ListFile.
    pub lists_only: bool,
    pub watch: Watch,
}

impl Folder for LocalFolder {
    type Stored = Stored;
    type Listed = Listed;

    fn pause(&self) -> Option<Duration> {
        self.watch.pause()
    }

    fn scan(&mut self, session: &mut Session) -> Result<Scan<Self>> {
        self.list(session).map_err(|error| cannot_list(self.rules.root.display(), error))
    }

    fn read(
        &mut self,
        file: &NewFile<Listed>,
        writer: &mut ContentWriter,
        session: &mut Session,
    ) -> io::Result<Read<Stored>> {
        let version = file.listed.version;
        let opened = match Opened::at(&file.path) {
            // A file that the engine may not read is listed all the same.
            Err(_) if self.lists_only => {
                let metadata = fs::metadata(&file.path)?;
                if Version::of(&metadata) != version {
                    return Ok(Read::Busy);
                }
                return Ok(new_or_again(file, Stored::of(&metadata, None), session));
            }
            other => other?,
        };
        let writing = self.writers().map_or(Writing::No, |writers| writers.of(&opened));
        if writing == Writing::Yes || opened.version() != version {
            return Ok(Read::Busy);
        } else if writing == Writing::Unknown {
            self.watch.is_needed = true;
            let wait = UNSEEN_WRITER_AGE.saturating_sub(age(&opened.metadata));
            if !wait.is_zero() && self.config.min_age.is_none() {
                return Ok(Read::NotYet(wait));
            }
        }
        if self.lists_only && version.len > MAX_LISTED_DIGEST_BYTES {
            return Ok(new_or_again(file, Stored::of(&opened.metadata, None), session));
        } else if self.lists_only || !file.listed.earlier.is_empty() {
            let Some(now) = opened.digest()? else { return Ok(Read::Busy) };
            let read = new_or_again(file, now, session);
            if self.lists_only || matches!(read, Read::Again(_)) {
                return Ok(read);
            }
        }
        // If a writer appended just before the deletion, only the added bytes are taken. Just after
        // the deletion, the writer would have put the same bytes in a new file.
        let start =
            match file.listed.known.filter(|it| it.was_reopened && !self.rules.after.keeps()) {
                Some(stored) if opened.has_grown_from(&stored)? => stored.version().len,
                _ => 0,
            };
        Ok(opened.copy(start, writer)?.map_or(Read::Busy, |now| Read::New(now, version.len)))
    }

    fn remember(&self, path: &Path, mut stored: Stored, session: &mut Session) -> Result<Stored> {
        session.set_state(key(path), stored.encode())?;
        stored.was_reopened = true;
        Ok(stored)
    }

    fn forget(&self, paths: Vec<PathBuf>, session: &mut Session) {
        forget(paths, session);
    }

    fn next_scan(&self, soonest: Option<Duration>, _: &Session) -> Next {
        self.watch.next(soonest)
    }

    fn file_system(&mut self) -> impl FileSystem<Stored = Stored> {
        LocalFileSystem { writers: self.writers() }
    }
}

impl LocalFolder {
    /// `None` under `done_marker`, since a marker says that the writer has finished.
    fn writers(&mut self) -> Option<&mut Writers> {
        self.rules.marker().is_none().then_some(&mut self.watch.writers)
    }
}

/// If the file was taken under a path that is gone, the state forgets that path.
fn new_or_again(file: &NewFile<Listed>, now: Stored, session: &mut Session) -> Read<Stored> {
    let Some(earlier) = file.listed.earlier.iter().find(|it| it.has_bytes_of(&now)) else {
        return Read::New(now, file.listed.version.len);
    };
    if earlier.path != file.path && !earlier.path.exists() {
        session.remove_state(key(&earlier.path));
    }
    Read::Again(now)
}
