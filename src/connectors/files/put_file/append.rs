//! Appending exactly once. The intent says where in which file a batch begins.
//!
//! After a crash the bytes found there are compared with those that belong there. What matches is
//! kept, zeros that a power cut left are written again, and the rest is appended. At the first byte
//! that is someone else's, the FlowFiles that are not whole yet are planned again.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::target::{blame, folder_of, transient};
use super::{BUFFER_BYTES, MOST_BYTES, MOST_FILES, PutFile};
use crate::connectors::common::folder::names::{key, path_of};
use crate::model::FlowFile;
use crate::processor::sink::{Delivery, Outcome, Planned, at_once};
use crate::processor::{Result, Session, Storage};
use crate::store::disk::{Handle, Mode, SyncPoint};
use crate::store::{self, ContentReader};

#[derive(Serialize, Deserialize)]
pub(super) struct Intent {
    terminator: Vec<u8>,
    files: Vec<AppendedFile>,
    /// The FlowFiles in order, as runs: the number of a file, and how many go to it.
    runs: Vec<(usize, usize)>,
}

#[derive(Serialize, Deserialize)]
struct AppendedFile {
    /// As bytes, since a path need not be UTF-8.
    path: Vec<u8>,
    inode: u64,
    offset: u64,
}

pub(super) struct Draft<'s> {
    reader: ContentReader<'s>,
    pub intent: Intent,
    numbers: HashMap<PathBuf, usize>,
    has_one_target: bool,
    bytes: u64,
}

impl<'s> Draft<'s> {
    pub fn new(config: &PutFile, storage: &'s Storage) -> Self {
        let (files, runs, numbers) = Default::default();
        let intent = Intent { terminator: config.terminator().into(), files, runs };
        Self {
            reader: storage.reader(),
            intent,
            numbers,
            has_one_target: config.has_one_target(),
            bytes: 0,
        }
    }

    pub fn add(
        &mut self,
        config: &PutFile,
        flowfile: &FlowFile,
        session: &Session,
    ) -> Result<Planned> {
        if self.bytes >= MOST_BYTES {
            return Ok(Planned::Later);
        }
        // This costs an eighth of the time. Without it, damage could leave half a FlowFile in the file.
        self.reader.verify(flowfile.content())?;
        let number = if self.has_one_target && !self.numbers.is_empty() {
            Some(0)
        } else {
            self.number_of(config.target(&session.context(flowfile))?, config, session)?
        };
        match (number, self.intent.runs.last_mut()) {
            (None, _) => return Ok(Planned::Later),
            (Some(number), Some((last, count))) if *last == number => *count += 1,
            (Some(number), _) => self.intent.runs.push((number, 1)),
        }
        self.bytes += flowfile.content().len();
        Ok(Planned::Added)
    }

    /// The number of the file at `path` in the intent, unless it must wait for another batch.
    fn number_of(
        &mut self,
        path: PathBuf,
        config: &PutFile,
        session: &Session,
    ) -> Result<Option<usize>> {
        let storage = session.storage();
        let files = &mut self.intent.files;
        if self.numbers.contains_key(&path) || files.len() >= MOST_FILES {
            return Ok(self.numbers.get(&path).copied());
        }
        let volume = storage.volume();
        let blamed = |error| blame(error, storage);
        let is_new = !matches!(volume.stat(&path), Ok(Some(found)) if found.len > 0);
        if is_new {
            // A crash must not take back what the name was made from.
            storage.sync()?;
            config.create_folder(folder_of(&path), storage)?;
        }
        let file = volume.open(&path, Mode::Append).map_err(blamed)?;
        let inode = file.stat().map_err(blamed)?.inode;
        if files.iter().any(|other| other.inode == inode) || !session.claim(inode) {
            return Ok(None);
        }
        if is_new {
            volume.sync_folder(folder_of(&path), SyncPoint::OutputFolder).map_err(blamed)?;
        }
        files.push(AppendedFile {
            path: key(&path).into(),
            inode,
            offset: file.stat().map_err(blamed)?.len,
        });
        self.numbers.insert(path, files.len() - 1);
        Ok(Some(files.len() - 1))
    }
}

impl Intent {
    pub fn inodes(&self) -> Vec<u64> {
        self.files.iter().map(|file| file.inode).collect()
    }

    pub fn deliver(&self, delivery: &Delivery, session: &Session) -> Result<Vec<Outcome>> {
        let mut places = vec![Vec::new(); self.files.len()];
        let numbers = self.runs.iter().flat_map(|(file, count)| std::iter::repeat_n(*file, *count));
        numbers.enumerate().for_each(|(at, file)| places[file].push(at));
        let mut outcomes = vec![Outcome::PlanAgain; delivery.flowfiles.len()];
        let files = Vec::from_iter(self.files.iter().zip(places));
        let storage = session.storage();
        let filled = at_once(session.concurrency(), &files, |(target, places)| {
            let flowfiles: Vec<_> = places.iter().map(|at| delivery.flowfiles[*at]).collect();
            self.fill(target, &flowfiles, delivery, storage)
        })?;
        for ((target, places), (whole, failure)) in files.into_iter().zip(filled) {
            let sent = Outcome::Sent(path_of(&target.path).display().to_string().into());
            for at in &places[..whole] {
                outcomes[*at] = sent.clone();
            }
            if let Some((reason, at)) = failure.zip(places.get(whole)) {
                outcomes[*at] = Outcome::Failed(reason);
            }
        }
        Ok(outcomes)
    }

    /// How many of `flowfiles` are durably in the file, and why the next has failed if it has.
    fn fill(
        &self,
        target: &AppendedFile,
        flowfiles: &[&FlowFile],
        delivery: &Delivery,
        storage: &Storage,
    ) -> Result<(usize, Option<String>)> {
        let Some(first) = flowfiles.first() else { return Ok((0, None)) };
        let verdict = |error| delivery.count_attempt(error, first);
        let mut tail = match FileEnd::open(target, delivery.untried, storage) {
            Ok(Some(tail)) => tail,
            Ok(None) => return Ok((0, None)),
            Err(error) => return Ok((0, Some(verdict(transient(error, storage))?))),
        };
        let start = tail.at;
        let mut reader = storage.reader();
        let written = flowfiles.iter().try_for_each(|flowfile| {
            reader.each_chunk(flowfile.content(), |chunk| tail.push(chunk))?;
            tail.push(&self.terminator)
        });
        let failure = written.and_then(|()| tail.flush()).err();
        let failure = failure.map(verdict).transpose()?;
        if failure.is_some() {
            // What was gathered before a damaged FlowFile is good.
            drop(tail.flush());
        }
        let mut whole = 0;
        let mut end = start;
        for flowfile in flowfiles {
            let next = end + flowfile.content().len() + self.terminator.len() as u64;
            if next > tail.at {
                break;
            }
            whole += 1;
            end = next;
        }
        tail.finish(end).map_err(|error| transient(error, storage))?;
        Ok((whole, failure))
    }
}

/// The end of a file, from where an intent begins.
struct FileEnd<'s> {
    storage: &'s Storage,
    file: Handle,
    buffer: Vec<u8>,
    /// Where `buffer` belongs. All before that is in the file.
    at: u64,
    /// The file's length when it was opened.
    found: u64,
    /// It was rotated away, so it is only looked at.
    is_rotated: bool,
    /// Nothing more can be written under this intent.
    has_stopped: bool,
    /// Whether what lies past the last whole FlowFile is known to be this intent's own.
    owns_end: bool,
}

impl<'s> FileEnd<'s> {
    /// `None` if the file is gone, or was cut to before the intent's start.
    fn open(
        target: &AppendedFile,
        untried: bool,
        storage: &'s Storage,
    ) -> store::Result<Option<Self>> {
        let volume = storage.volume();
        let path = path_of(&target.path);
        let is_it = |path: &Path| Ok(volume.stat(path)?.is_some_and(|it| it.inode == target.inode));
        let is_rotated = !(is_it(path) as store::Result<bool>)?;
        let file = if !is_rotated {
            volume.open(path, Mode::Append)?
        } else if untried {
            return Ok(None);
        } else {
            let mut others =
                volume.list(folder_of(path))?.into_iter().map(|it| path.with_file_name(it));
            let Some(other) = others.find(|other| is_it(other).unwrap_or(false)) else {
                return Ok(None);
            };
            volume.open(&other, Mode::Read)?
        };
        let found = file.stat()?.len;
        let at = if untried { found } else { target.offset };
        let tail = Self {
            storage,
            file,
            buffer: Vec::new(),
            at,
            found,
            is_rotated,
            has_stopped: false,
            owns_end: false,
        };
        Ok((at <= found).then_some(tail))
    }

    #[inline]
    fn push(&mut self, bytes: &[u8]) -> Result<()> {
        self.buffer.extend_from_slice(bytes);
        if self.buffer.len() < BUFFER_BYTES { Ok(()) } else { self.flush() }
    }

    fn flush(&mut self) -> Result<()> {
        let written = if self.has_stopped { Ok(()) } else { self.write() };
        self.buffer.clear();
        self.has_stopped |= written.is_err();
        written.map_err(|error| transient(error, self.storage))
    }

    fn write(&mut self) -> store::Result<()> {
        let overlap = self.found.saturating_sub(self.at).min(self.buffer.len() as u64) as usize;
        let (ours, rest) = self.buffer.split_at(overlap);
        let mut found = vec![0; overlap];
        if overlap > 0 {
            self.file.read_at(&mut found, self.at)?;
        }
        let same = found.iter().zip(ours).take_while(|(found, ours)| found == ours).count();
        let is_foreign = found.iter().zip(ours).any(|(found, ours)| found != ours && *found != 0);
        if is_foreign || self.is_rotated {
            self.at += same as u64;
            self.has_stopped = same < self.buffer.len();
            return Ok(());
        }
        if same < overlap {
            self.storage.volume().open(self.file.path(), Mode::Write)?.write_at(ours, self.at)?;
        }
        self.at += overlap as u64;
        if !rest.is_empty() {
            self.owns_end = true;
            self.file.append(rest)?;
            self.file.wrote(self.at..self.at + rest.len() as u64);
            self.at += rest.len() as u64;
        }
        Ok(())
    }

    /// Cuts off any part of a FlowFile that failed, which begins at `end`, and syncs.
    fn finish(self, end: u64) -> store::Result<()> {
        if self.owns_end && (self.has_stopped || end < self.at) {
            self.file.truncate(end)?;
        }
        match self.file.sync(SyncPoint::Output) {
            // A pipe or a terminal has nothing to sync.
            Err(error) if error.is_kind(ErrorKind::InvalidInput) => Ok(()),
            other => other,
        }
    }
}
