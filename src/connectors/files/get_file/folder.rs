//! A folder on this machine.
//!
//! The state maps the raw bytes of each taken file's absolute path to its [`Stored`].

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use super::LocalFiles;
use super::earlier::Earlier;
use super::scan::Listed;
use crate::connectors::common::folder::names::key;
use crate::connectors::common::folder::{FileSystem, Folder, NewFile, Read, Rules, Scan};
use crate::connectors::files::file_system::{LocalFileSystem, forget};
use crate::connectors::files::opened::{Opened, Stored};
use crate::connectors::files::version::{Version, age};
use crate::connectors::files::watch::Watch;
use crate::connectors::files::writers::{UNSEEN_WRITER_AGE, Writers, Writing};
use crate::processor::state::from_json;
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
    /// How many new files the last scan left to the next.
    pub left_out: usize,
}

impl Folder for LocalFolder {
    type Stored = Stored;
    type Listed = Listed;

    fn pause(&self) -> Option<Duration> {
        self.watch.pause()
    }

    fn scan(&mut self, session: &mut Session) -> Result<Scan<Self>> {
        self.list(session)
    }

    fn read(
        &mut self,
        file: &NewFile<Listed>,
        writer: &mut ContentWriter,
        session: &mut Session,
    ) -> io::Result<Read<Stored>> {
        let known = file.listed.is_known.then(|| session.state(key(&file.path))).flatten();
        let known: Option<Stored> = known.and_then(|value| from_json(&value).ok());
        let opened = match Opened::at(&file.path) {
            // A file that the engine may not read is listed all the same.
            Err(_) if self.lists_only => {
                let metadata = fs::metadata(&file.path)?;
                if Version::of(&metadata).fingerprint() != file.listed.fingerprint {
                    return Ok(Read::Busy);
                }
                return Ok(self.new_or_again(file, known, Stored::of(&metadata, None), session));
            }
            other => other?,
        };
        let version = opened.version();
        let writing = self.writers().map_or(Writing::No, |writers| writers.of(&opened));
        if writing == Writing::Yes || version.fingerprint() != file.listed.fingerprint {
            return Ok(Read::Busy);
        } else if writing == Writing::Unknown {
            self.watch.is_needed = true;
            let wait = UNSEEN_WRITER_AGE.saturating_sub(age(&opened.metadata));
            if !wait.is_zero() && self.config.min_age.is_none() {
                return Ok(Read::NotYet(wait));
            }
        }
        let may_be_known = known.is_some_and(|it| self.may_be_same_delivery(&it, &version))
            || !file.listed.elsewhere.is_empty();
        if self.lists_only && version.len > MAX_LISTED_DIGEST_BYTES {
            return Ok(self.new_or_again(file, known, Stored::of(&opened.metadata, None), session));
        } else if self.lists_only || may_be_known {
            let Some(now) = opened.digest()? else { return Ok(Read::Busy) };
            let read = self.new_or_again(file, known, now, session);
            if self.lists_only || matches!(read, Read::Again(_)) {
                return Ok(read);
            }
        }
        // If a writer appended just before the deletion, only the added bytes are taken. Just after
        // the deletion, the writer would have put the same bytes in a new file.
        let start = match known.filter(|it| it.was_reopened && !self.rules.after.keeps()) {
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

    /// `known` is the entry under the file's own path. If the file was taken under a path that is gone,
    /// the state forgets that path.
    fn new_or_again(
        &self,
        file: &NewFile<Listed>,
        known: Option<Stored>,
        now: Stored,
        session: &mut Session,
    ) -> Read<Stored> {
        let here = known.filter(|it| self.may_be_same_delivery(it, &now.version()));
        let here = here.map(|stored| Earlier { path: file.path.clone(), stored });
        let mut candidates = here.iter().chain(&file.listed.elsewhere);
        let Some(earlier) = candidates.find(|it| it.has_bytes_of(&now)) else {
            return Read::New(now, now.version().len);
        };
        if earlier.path != file.path && !earlier.path.exists() {
            session.remove_state(key(&earlier.path));
        }
        Read::Again(now)
    }
}
