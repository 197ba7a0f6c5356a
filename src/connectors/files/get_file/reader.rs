//! The running part of GetFile. It works in *passes*: a scan, and then batches of what it found.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashSet;

use super::GetFile;
use super::read::Read;
use super::scan::{Found, Scan};
use crate::connectors::files::after::{Cleared, forget, recover};
use crate::connectors::files::listing::{Reported, escaped, key, names, unlisted};
use crate::connectors::files::watch::Watch;
use crate::flow::words::counted;
use crate::model::Content;
use crate::processor::{Next, Processor, Result, Route, Session};

const DEFAULT_MIN_AGE: Duration = Duration::from_secs(1);
/// The time until the next look at a file that a writer is busy with.
const BUSY_WAIT: Duration = Duration::from_secs(1);
/// A batch ends after this long, even if its files turn out to be taken already.
const BATCH_TIME: Duration = Duration::from_secs(1);

pub(super) struct Reader {
    config: Arc<GetFile>,
    watch: Watch,
    pass: Option<Scan>,
    reported: Reported,
    /// The files that the last pass left to their writers, which is logged once.
    left_open: HashSet<PathBuf>,
    /// Whether the files in the pass's `taken` are known to be durable.
    is_durable: bool,
    /// Under `--once`: it has waited for writers, and then it has ended.
    has_waited: bool,
    has_ended: bool,
}

impl Processor for Reader {
    fn run(&mut self, session: &mut Session) -> Result<Next> {
        let mut pass = match self.pass.take() {
            Some(pass) => pass,
            None if self.has_ended => return Ok(Next::Idle),
            None if session.is_full() => return Ok(Next::Now),
            None if let Some(pause) = self.watch.pause() => return Ok(Next::After(pause)),
            None => self.begin_pass(session)?,
        };
        if std::mem::take(&mut self.is_durable) {
            self.clear_away(&mut pass, session)?;
        }
        self.take_files(&mut pass, session)?;
        if !pass.taken.is_empty() || !pass.new.is_empty() {
            self.is_durable = !pass.taken.is_empty();
            self.pass = Some(pass);
            return Ok(if self.is_durable { Next::WhenDurable } else { Next::Now });
        } else if pass.has_more {
            return Ok(Next::Now);
        }
        Ok(self.end_pass(pass, session))
    }

    fn blocks(&self) -> bool {
        true
    }
}

impl Reader {
    pub fn new(config: Arc<GetFile>) -> Self {
        let (watch, pass, reported, left_open, is_durable, has_waited, has_ended) =
            Default::default();
        Self { config, watch, pass, reported, left_open, is_durable, has_waited, has_ended }
    }

    fn begin_pass(&mut self, session: &mut Session) -> Result<Scan> {
        let config = self.config.clone();
        let default_age = if session.is_once() { Duration::ZERO } else { DEFAULT_MIN_AGE };
        let scan = self.watch.scan(&config.directory, config.recurse, session, || {
            let known = session.state_entries(key(&config.directory.join("")));
            config.scan(known, config.min_age.map_or(default_age, |it| it.0))
        });
        let mut scan = scan.map_err(|error| unlisted(&config.directory, error))?;
        self.reported.begin_pass();
        let mut has_recovered = false;
        for (path, taken) in std::mem::take(&mut scan.set_aside) {
            match recover(&path, taken.as_ref()) {
                Ok(()) => has_recovered = true,
                Err(error) => self.reported.report("restore", &path, &error, session),
            }
        }
        if has_recovered {
            return Ok(Scan { has_more: true, ..Scan::default() });
        }
        config.recall_elsewhere(&mut scan.new, session);
        scan.gone.drain(..).for_each(|key| session.remove_state(&key));
        for (path, error) in std::mem::take(&mut scan.unreadable) {
            self.reported.report("read", &path, &error, session);
        }
        Ok(scan)
    }

    fn end_pass(&mut self, pass: Scan, session: &Session) -> Next {
        if let Some(longest) = pass.waits.iter().max().filter(|_| session.is_once())
            && !std::mem::replace(&mut self.has_waited, true)
        {
            return Next::NotBefore(*longest);
        }
        self.has_ended = session.is_once();
        let later = if self.has_ended { "the next run" } else { "later" };
        for path in pass.open.difference(&self.left_open) {
            tracing::info!("left {path:?} for {later}: it is still being written");
        }
        self.left_open = pass.open;
        if let Some((count, _)) = pass.young.filter(|_| self.has_ended) {
            let files = counted(count, "file");
            let folder = self.config.directory.display();
            tracing::info!("left {files} in {folder} for the next run: younger than `min_age`");
        }
        self.watch.next(pass.waits.into_iter().chain(pass.young.map(|(_, wait)| wait)).min())
    }

    fn take_files(&mut self, pass: &mut Scan, session: &mut Session) -> Result<()> {
        let start = Instant::now();
        let mut is_first = true;
        while let Some(file) =
            pass.new.pop_if(|_| !session.is_full() && start.elapsed() < BATCH_TIME)
        {
            match session.check_room(if self.config.lists_only { 0 } else { file.version.len }) {
                Err(error) if is_first => return Err(error),
                Err(_) => {
                    pass.new.push(file);
                    break;
                }
                Ok(()) => {}
            }
            let mut taken = match self.config.read(&file, &mut self.watch, session)? {
                Ok(Read::New(taken, content)) => {
                    self.send(&file, content, session);
                    taken
                }
                Ok(Read::Again(taken, earlier)) => {
                    if earlier != file.path && !earlier.exists() {
                        session.remove_state(key(&earlier));
                    }
                    taken
                }
                Ok(Read::NotYet(wait)) => {
                    pass.waits.push(wait);
                    pass.open.extend(session.is_once().then_some(file.path));
                    continue;
                }
                Ok(Read::Busy) => {
                    pass.waits.push(BUSY_WAIT);
                    pass.open.insert(file.path);
                    continue;
                }
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                Err(error) => {
                    self.reported.report("read", &file.path, &error, session);
                    continue;
                }
            };
            session.set_state(key(&file.path), taken.encode())?;
            // As it is remembered if it then turns out to have changed.
            taken.was_reopened = true;
            pass.taken.extend((!self.config.after.keeps()).then_some((file.path, taken)));
            is_first = false;
        }
        Ok(())
    }

    fn send(&self, file: &Found, content: Content, session: &mut Session) {
        let mut flowfile = session.create();
        flowfile.set_content(content);
        flowfile.attributes = names(&self.config.directory, &file.path);
        file.version.describe(&mut flowfile);
        session.received(&flowfile, escaped(&file.path));
        session.send(flowfile, Route::SUCCESS);
    }

    fn clear_away(&mut self, pass: &mut Scan, session: &mut Session) -> Result<()> {
        let (GetFile { directory, after, .. }, mut gone) = (&*self.config, Vec::new());
        for (path, taken) in std::mem::take(&mut pass.taken) {
            let marker = self.config.marker_of(&path);
            match after.clear_away(directory, &path, &taken, marker, &mut self.watch.writers) {
                Ok(Cleared::Gone) => gone.push(path),
                Ok(stays) => {
                    let path = if let Cleared::Renamed(to) = stays { to } else { path };
                    session.set_state(key(&path), taken.encode())?;
                    pass.waits.push(BUSY_WAIT);
                }
                Err(error) => self.reported.report(after.verb(), &path, &error, session),
            }
        }
        forget(gone, session);
        Ok(())
    }
}
