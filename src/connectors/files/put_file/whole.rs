//! Writing whole files: a synced temporary, an intent, and a rename.
//!
//! An intent whose temporary is gone has been carried out. So a temporary is deleted only while no
//! intent names it, and its name follows from its FlowFile, so that the next try finds it.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::target::{blame, folder_of, transient};
use super::{BUFFER_BYTES, IfExists, MOST_BYTES, MOST_FILES, PutFile};
use crate::connectors::common::access::{copy_access, create_private};
use crate::connectors::common::confine::TEMPORARY;
use crate::connectors::common::folder::names::{key, path_of};
use crate::model::FlowFile;
use crate::processor::sink::{Delivery, Outcome, Planned, at_once};
use crate::processor::{Error, Result, Session, Storage, refused};
use crate::store::disk::{Handle, Mode, SyncPoint};
use crate::store::{self, ContentReader};

#[derive(Serialize, Deserialize)]
pub(super) struct Intent {
    replace: bool,
    /// For each FlowFile its path, and whether it has a temporary. One that is skipped, or replaced
    /// within its batch, has none.
    files: Vec<(Vec<u8>, bool)>,
}

pub(super) struct Draft<'s> {
    storage: &'s Storage,
    reader: ContentReader<'s>,
    intent: Intent,
    /// For each path, its place in the intent and its temporary.
    temporaries: HashMap<PathBuf, (usize, Handle)>,
    folders: HashSet<PathBuf>,
    bytes: u64,
}

impl<'s> Draft<'s> {
    pub fn new(config: &PutFile, storage: &'s Storage) -> Self {
        let intent = Intent { replace: config.if_exists == IfExists::Replace, files: Vec::new() };
        let (temporaries, folders) = Default::default();
        Self { storage, reader: storage.reader(), intent, temporaries, folders, bytes: 0 }
    }

    pub fn add(
        &mut self,
        config: &PutFile,
        flowfile: &FlowFile,
        session: &Session,
    ) -> Result<Planned> {
        let storage = self.storage;
        let volume = self.storage.volume();
        if self.temporaries.len() >= MOST_FILES || self.bytes >= MOST_BYTES {
            return Ok(Planned::Later);
        }
        let mut path = config.target(&session.context(flowfile))?;
        if let Some(beside) = refused::path_beside(&path, flowfile)
            && (self.temporaries.contains_key(&path)
                || volume.stat(&path).map_err(|error| blame(error, storage))?.is_some())
        {
            path = beside;
        }
        if self.folders.is_empty() {
            // A crash must not take back the ids that name the temporaries, nor the end of the last
            // intent, which may have named the same ones.
            storage.sync()?;
        }
        if !self.folders.contains(folder_of(&path)) {
            config.create_folder(folder_of(&path), storage)?;
            self.folders.insert(folder_of(&path).into());
        }
        let temporary = temporary(&path, flowfile);
        let written = match self.is_wanted(config, &path) {
            Ok(true) => self.write(&temporary, &path, flowfile, config.terminator()).map(Some),
            other => other.map(|_| None),
        };
        if !matches!(written, Ok(Some(_))) {
            volume.remove(&temporary).map_err(|error| transient(error, storage))?;
        }
        let file = written?;
        self.intent.files.push((key(&path).into(), file.is_some()));
        let at = self.intent.files.len() - 1;
        // Two renames to one name could reach the disk in either order.
        if let Some((earlier, old)) = file.and_then(|it| self.temporaries.insert(path, (at, it))) {
            self.intent.files[earlier].1 = false;
            drop(volume.remove(old.path()));
        }
        Ok(Planned::Added)
    }

    fn is_wanted(&self, config: &PutFile, path: &Path) -> Result<bool> {
        let found = self.storage.volume().stat(path).map_err(|error| blame(error, self.storage))?;
        match config.if_exists {
            _ if found.is_some_and(|found| found.is_folder) => {
                Err(Error::BadData(format!("{path:?} is a folder")))
            }
            _ if found.is_none() && !self.temporaries.contains_key(path) => Ok(true),
            IfExists::Fail => Err(exists(path)),
            other => Ok(other != IfExists::Skip),
        }
    }

    /// Makes the temporary for `path`. Nobody can open it who could not open the file that it replaces.
    fn create(&self, temporary: &Path, path: &Path) -> Result<Handle> {
        let storage = self.storage;
        let volume = self.storage.volume();
        let open = || volume.open(temporary, Mode::Replace).map_err(|it| blame(it, storage));
        let Some(old) = self.intent.replace.then(|| fs::metadata(path).ok()).flatten() else {
            return open();
        };
        volume.remove(temporary).map_err(|it| transient(it, storage))?;
        let private = create_private(temporary)
            .map_err(|error| Error::TryAgain(format!("cannot create {temporary:?}: {error}")))?;
        open().inspect(|_| copy_access(path, &old, &private))
    }

    fn write(
        &mut self,
        temporary: &Path,
        path: &Path,
        flowfile: &FlowFile,
        terminator: &[u8],
    ) -> Result<Handle> {
        let storage = self.storage;
        let file = self.create(temporary, path)?;
        let mut buffer = Vec::new();
        let mut at = 0;
        let mut flush = |buffer: &mut Vec<u8>| {
            file.write_at(buffer, at).map_err(|error| transient(error, storage))?;
            file.wrote(at..at + buffer.len() as u64);
            at += buffer.len() as u64;
            buffer.clear();
            Ok(())
        };
        self.reader.each_chunk(flowfile.content(), |chunk| {
            buffer.extend_from_slice(chunk);
            if buffer.len() < BUFFER_BYTES { Ok::<(), Error>(()) } else { flush(&mut buffer) }
        })?;
        buffer.extend_from_slice(terminator);
        flush(&mut buffer)?;
        self.bytes += flowfile.content().len();
        Ok(file)
    }

    pub fn seal(self, concurrency: usize) -> Result<Intent> {
        let storage = self.storage;
        let files: Vec<_> = self.temporaries.values().map(|(_, file)| file).collect();
        at_once(concurrency, &files, |file| {
            file.sync(SyncPoint::Temporary).map_err(|error| transient(error, storage))
        })?;
        for folder in &self.folders {
            let synced = storage.volume().sync_folder(folder, SyncPoint::TemporaryFolder);
            synced.map_err(|error| transient(error, storage))?;
        }
        Ok(self.intent)
    }
}

impl Intent {
    pub fn deliver(&self, delivery: &Delivery, session: &Session) -> Result<Vec<Outcome>> {
        let storage = session.storage();
        let mut folders = HashSet::default();
        let mut outcomes = Vec::new();
        for ((path, has_temporary), flowfile) in self.files.iter().zip(delivery.flowfiles) {
            let path = path_of(path);
            let outcome = if *has_temporary {
                self.publish(path, flowfile, delivery.untried, storage)
            } else {
                Ok(sent(format!("{} (not written)", path.display())))
            };
            let outcome = outcome.or_else(|error| {
                delivery.count_attempt(transient(error, storage), flowfile).map(Outcome::Failed)
            })?;
            if *has_temporary && matches!(outcome, Outcome::Sent(_)) {
                folders.insert(folder_of(path));
            }
            outcomes.push(outcome);
        }
        for folder in folders {
            let synced = storage.volume().sync_folder(folder, SyncPoint::OutputFolder);
            synced.map_err(|error| transient(error, storage))?;
        }
        Ok(outcomes)
    }

    fn publish(
        &self,
        path: &Path,
        flowfile: &FlowFile,
        untried: bool,
        storage: &Storage,
    ) -> store::Result<Outcome> {
        let volume = storage.volume();
        let Err(error) = volume.rename(&temporary(path, flowfile), path, self.replace) else {
            return Ok(sent(path.display().to_string()));
        };
        if error.is_not_found() {
            // Unless someone else took it away, it was renamed before a crash.
            let done = !untried && volume.stat(folder_of(path))?.is_some();
            Ok(if done { sent(path.display().to_string()) } else { Outcome::PlanAgain })
        } else if error.is_kind(ErrorKind::AlreadyExists) || error.is_kind(ErrorKind::IsADirectory)
        {
            // A link that leads nowhere holds the name, and no new plan would see it.
            let seen = volume.stat(path)?.is_some();
            Ok(if seen { Outcome::PlanAgain } else { Outcome::Failed(exists(path).to_string()) })
        } else {
            Err(error)
        }
    }
}

fn temporary(path: &Path, flowfile: &FlowFile) -> PathBuf {
    path.with_file_name(format!("{TEMPORARY}{}-{}.tmp", flowfile.uuid(), flowfile.steps))
}

fn sent(destination: String) -> Outcome {
    Outcome::Sent(destination.into())
}

fn exists(path: &Path) -> Error {
    Error::BadData(format!("{path:?} exists; `if_exists` can replace it, skip it or append to it"))
}
