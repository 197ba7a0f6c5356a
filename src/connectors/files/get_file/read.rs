//! Reading one file that a scan found, unless it is not finished or its bytes were taken before.

use std::fs;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use super::GetFile;
use super::scan::Found;
use crate::connectors::files::opened::{Opened, Taken};
use crate::connectors::files::version::{Version, age};
use crate::connectors::files::watch::Watch;
use crate::connectors::files::writers::{UNSEEN_WRITER_AGE, Writing};
use crate::model::Content;
use crate::processor::{Result, Session};

/// The largest file that ListFile reads for its digest.
const MAX_LISTED_DIGEST_BYTES: u64 = 1 << 30;

pub(super) enum Read {
    New(Taken, Content),
    /// Its bytes were taken before, at this path.
    Again(Taken, PathBuf),
    /// It is open for writing, or has changed since the scan.
    Busy,
    /// A writer could not be seen, so it must stay as it is for this much longer.
    NotYet(Duration),
}

impl GetFile {
    /// The outer error is the store's.
    pub(super) fn read(
        &self,
        file: &Found,
        watch: &mut Watch,
        session: &mut Session,
    ) -> Result<io::Result<Read>> {
        let opened = match Opened::at(&file.path) {
            Ok(opened) => opened,
            Err(_) if self.lists_only => return Ok(list_unopened(file)),
            Err(error) => return Ok(Err(error)),
        };
        let start = match self.without_copying(file, &opened, watch).transpose() {
            Some(read) => return Ok(read),
            None => self.first_new_byte(file, &opened),
        };
        let mut writer = session.writer();
        let copied =
            start.map_or_else(|it| Ok(Err(it)), |start| opened.copy(start, &mut writer))?;
        Ok(match copied {
            Ok(Some(taken)) => Ok(Read::New(taken, session.finish(writer)?)),
            other => other.map(|_| Read::Busy),
        })
    }

    /// What a writer appended just before the file would have been deleted is taken by itself, as it
    /// would be had it come just after, in a new file.
    fn first_new_byte(&self, file: &Found, opened: &Opened) -> io::Result<u64> {
        Ok(match file.known.filter(|it| it.was_reopened && !self.after.keeps()) {
            Some(taken) if opened.has_grown_from(&taken)? => taken.version().len,
            _ => 0,
        })
    }

    /// What becomes of the file. `None` if it is to be copied into the store.
    fn without_copying(
        &self,
        file: &Found,
        opened: &Opened,
        watch: &mut Watch,
    ) -> io::Result<Option<Read>> {
        // A marker is the writer's own word that it has finished.
        let writing = if self.marker().is_some() { Writing::No } else { watch.writers.of(opened) };
        if writing == Writing::Yes || opened.version() != file.version {
            return Ok(Some(Read::Busy));
        } else if writing == Writing::Unknown {
            watch.is_needed = true;
            let wait = UNSEEN_WRITER_AGE.saturating_sub(age(&opened.metadata));
            if !wait.is_zero() && self.min_age.is_none() {
                return Ok(Some(Read::NotYet(wait)));
            }
        }
        let now = match self.lists_only {
            false if file.earlier.is_empty() => return Ok(None),
            true if file.version.len > MAX_LISTED_DIGEST_BYTES => {
                Some(Taken::of(&opened.metadata, None))
            }
            _ => opened.digest()?,
        };
        let Some(now) = now else { return Ok(Some(Read::Busy)) };
        Ok(again(file, now).or(self.lists_only.then(|| Read::New(now, Content::default()))))
    }
}

/// A file that the engine may not read is listed all the same.
fn list_unopened(file: &Found) -> io::Result<Read> {
    let metadata = fs::metadata(&file.path)?;
    let now = Taken::of(&metadata, None);
    Ok(match Version::of(&metadata) == file.version {
        true => again(file, now).unwrap_or(Read::New(now, Content::default())),
        false => Read::Busy,
    })
}

fn again(file: &Found, now: Taken) -> Option<Read> {
    let earlier = file.earlier.iter().find(|it| it.has_bytes_of(&now))?;
    Some(Read::Again(now, earlier.path.clone()))
}
