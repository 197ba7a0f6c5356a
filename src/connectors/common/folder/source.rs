//! The running part of GetFile, ListFile and GetSFTP.

use std::io::ErrorKind;
use std::mem::take;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use foldhash::HashSet;

use super::after::recover;
use super::names::{names, set_size_and_time};
use super::{Cleared, Folder, NewFile, Read, Reported, Rules, Scan, file_error};
use crate::flow::words::counted;
use crate::processor::{Next, Processor, Result, Route, Session};

/// A batch ends after this long, so that a rollback undoes little work.
const BATCH_TIME: Duration = Duration::from_millis(500);
/// The time until the next look at a file that a writer is busy with.
const BUSY_WAIT: Duration = Duration::from_secs(1);

pub(crate) struct FolderSource<F: Folder> {
    folder: F,
    rules: Rules,
    phase: Phase<F>,
    reported: Reported,
    /// For each file that this pass left to a writer, how long until it is worth another look.
    waits: Vec<Duration>,
    /// The files that this pass and the last one left to their writers. Each is logged once.
    busy: HashSet<PathBuf>,
    busy_before: HashSet<PathBuf>,
    /// Whether this pass follows a wait for unfinished files. There is no second wait.
    has_waited: bool,
}

/// What the next transaction does.
enum Phase<F: Folder> {
    Scan,
    Take(Scan<F>),
    /// The FlowFiles of the scan's `stored` files are durable.
    ClearAway(Scan<F>),
    /// Under `--once`, the last pass is over.
    Ended,
}

impl<F: Folder> Processor for FolderSource<F> {
    fn run(&mut self, session: &mut Session) -> Result<Next> {
        match self.phase {
            Phase::Ended => return Ok(Next::Idle),
            Phase::Scan | Phase::Take(_) if session.is_full() => return Ok(Next::Now),
            Phase::Scan if let Some(pause) = self.folder.pause() => return Ok(Next::After(pause)),
            _ => self.folder.connect()?,
        }
        let scan = match std::mem::replace(&mut self.phase, Phase::Scan) {
            // In a transaction of its own, since a failed read would roll back what it forgets.
            Phase::ClearAway(scan) => self.clear_away(scan, session)?,
            Phase::Take(scan) => self.take_batch(scan, session)?,
            Phase::Scan | Phase::Ended => {
                let scan = self.begin_pass(session)?;
                self.take_batch(scan, session)?
            }
        };
        if !scan.stored.is_empty() {
            self.phase = Phase::ClearAway(scan);
            return Ok(Next::WhenDurable);
        } else if !scan.new.is_empty() {
            self.phase = Phase::Take(scan);
        } else if scan.left_out > 0 {
            self.has_waited = false;
        } else {
            return Ok(self.end_pass(&scan.young, session));
        }
        Ok(Next::Now)
    }

    fn blocks(&self) -> bool {
        true
    }
}

impl<F: Folder> FolderSource<F> {
    pub fn new(folder: F, rules: Rules) -> Self {
        let (reported, waits, busy, busy_before, has_waited) = Default::default();
        Self { folder, rules, phase: Phase::Scan, reported, waits, busy, busy_before, has_waited }
    }

    fn begin_pass(&mut self, session: &mut Session) -> Result<Scan<F>> {
        let mut scan = self.folder.scan(session)?;
        self.reported.begin_pass();
        self.waits.clear();
        self.busy.clear();
        if !scan.set_aside.is_empty() {
            for (path, stored) in scan.set_aside {
                let recovered = recover(&mut self.folder.file_system(), &path, stored);
                if let Err(error) = recovered {
                    self.folder.check_connection(&error)?;
                    self.reported.report("restore", &path, &error, session);
                }
            }
            scan = self.folder.scan(session)?;
        }
        for (path, error) in take(&mut scan.unreadable) {
            self.reported.report("read", &path, &error, session);
        }
        Ok(scan)
    }

    fn take_batch(&mut self, mut scan: Scan<F>, session: &mut Session) -> Result<Scan<F>> {
        let start = Instant::now();
        let mut has_taken = false;
        while !session.is_full()
            && start.elapsed() < BATCH_TIME
            && let Some(file) = scan.new.pop()
        {
            let room = session.check_room(file.content_bytes);
            if room.is_err() && has_taken {
                scan.new.push(file);
                break;
            }
            room?;
            let Some(stored) = self.take_file(&file, session)? else { continue };
            let stored = self.folder.remember(&file.path, stored, session)?;
            if !self.rules.after.keeps() {
                scan.stored.push((file.path, stored));
            }
            has_taken = true;
        }
        Ok(scan)
    }

    /// `None` if the file is unfinished, gone or unreadable.
    fn take_file(
        &mut self,
        file: &NewFile<F::Listed>,
        session: &mut Session,
    ) -> Result<Option<F::Stored>> {
        let mut writer = session.writer();
        match self.folder.read(file, &mut writer, session) {
            Ok(Read::New(stored, size)) => {
                let mut flowfile = session.create();
                flowfile.set_content(session.finish(writer)?);
                flowfile.attributes = names(&self.rules.root, &file.path);
                set_size_and_time(&mut flowfile, size, file.modified);
                session.received(&flowfile, self.folder.url(&file.path));
                session.send(flowfile, Route::SUCCESS);
                return Ok(Some(stored));
            }
            Ok(Read::Again(stored)) => return Ok(Some(stored)),
            Ok(Read::NotYet(wait)) => {
                self.waits.push(wait);
                if session.is_once() {
                    self.busy.insert(file.path.clone());
                }
            }
            Ok(Read::Busy) => {
                self.waits.push(BUSY_WAIT);
                self.busy.insert(file.path.clone());
            }
            Err(error) => {
                let error = file_error(error)?;
                self.folder.check_connection(&error)?;
                if error.kind() != ErrorKind::NotFound {
                    self.reported.report("read", &file.path, &error, session);
                }
            }
        }
        Ok(None)
    }

    fn clear_away(&mut self, mut scan: Scan<F>, session: &mut Session) -> Result<Scan<F>> {
        let mut gone = Vec::new();
        for (path, stored) in take(&mut scan.stored) {
            let Rules { root, after, .. } = &self.rules;
            let marker = self.rules.marker_of(&path);
            let cleared =
                after.clear_away(&mut self.folder.file_system(), root, &path, stored, marker);
            match cleared {
                Ok(Cleared::Gone) => gone.push(path),
                Ok(stays) => {
                    let path = if let Cleared::Renamed(to) = stays { to } else { path };
                    self.folder.remember(&path, stored, session)?;
                    self.waits.push(BUSY_WAIT);
                }
                Err(error) => {
                    self.folder.check_connection(&error)?;
                    self.reported.report(after.verb(), &path, &error, session);
                }
            }
        }
        self.folder.forget(gone, session);
        Ok(scan)
    }

    fn end_pass(&mut self, young: &[Duration], session: &Session) -> Next {
        let awaited = if F::NEEDS_TWO_SCANS { young } else { &[] };
        let longest = self.waits.iter().chain(awaited).max();
        let may_wait = session.is_once() || session.is_scheduled() && F::NEEDS_TWO_SCANS;
        let has_waited = take(&mut self.has_waited);
        if let Some(longest) = longest.filter(|_| may_wait && !has_waited) {
            self.has_waited = true;
            return Next::NotBefore(*longest);
        }
        let later = if session.is_once() { "the next run" } else { "later" };
        for path in self.busy.difference(&self.busy_before) {
            tracing::info!("left {path:?} for {later}: it is still being written");
        }
        self.busy_before = take(&mut self.busy);
        if session.is_once() {
            self.phase = Phase::Ended;
            if !young.is_empty() {
                let files = counted(young.len(), "file");
                let folder = self.rules.root.display();
                tracing::info!("left {files} in {folder} for the next run: younger than `min_age`");
            }
        }
        self.folder.next_scan(self.waits.iter().chain(young).min().copied(), session)
    }
}
