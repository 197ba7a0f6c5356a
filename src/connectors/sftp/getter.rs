//! The running part of GetSFTP. It works in *passes*: a scan, and then batches of what has settled.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::after::recover;
use super::connection::Connection;
use super::download::download;
use super::get_sftp::{GetSftp, RemoteAfter};
use super::memory::Memory;
use super::scan::{Scan, Version};
use crate::connectors::files::listing::{Reported, names};
use crate::connectors::files::version;
use crate::flow::words::counted;
use crate::model::Content;
use crate::processor::{Next, Processor, Result, Route, Session};

/// The time between scans, without a schedule.
const POLL: Duration = Duration::from_secs(10);
/// A batch ends after this long, so that a lost connection undoes little work.
const BATCH_TIME: Duration = Duration::from_millis(500);

pub(super) struct Getter {
    config: Arc<GetSftp>,
    connection: Option<Connection>,
    pass: Option<(Memory, Scan)>,
    /// The new files of the last scan that were not taken, and since when each has been as it is.
    young: HashMap<PathBuf, (Version, Instant)>,
    reported: Reported,
    /// Whether the files in the pass's `taken` are known to be durable.
    is_durable: bool,
    /// Whether this tick, or this run of `--once`, has waited for young files.
    has_waited: bool,
    has_ended: bool,
}

impl Processor for Getter {
    fn run(&mut self, session: &mut Session) -> Result<Next> {
        if self.has_ended {
            return Ok(Next::Idle);
        } else if session.is_full() && !self.is_durable {
            return Ok(Next::Now);
        }
        let mut slot = self.connection.take();
        let server = Connection::reuse(&mut slot, self.config.service.config())?;
        let (memory, mut pass) =
            self.pass.take().map_or_else(|| self.begin_pass(server, session), Ok)?;
        if std::mem::take(&mut self.is_durable) {
            // By itself, so that a fault in a download cannot make the state forget what is gone.
            self.clear_away(server, &memory, std::mem::take(&mut pass.taken), session)?;
        } else {
            self.take_files(server, &memory, &mut pass, session)?;
        }
        self.connection = slot;
        if !pass.taken.is_empty() || !pass.new.is_empty() {
            self.is_durable = !pass.taken.is_empty();
            self.pass = Some((memory, pass));
            return Ok(if self.is_durable { Next::WhenDurable } else { Next::Now });
        } else if pass.has_more && self.young.is_empty() {
            self.has_waited = false;
            return Ok(Next::Now);
        }
        Ok(self.after_pass(session))
    }

    fn blocks(&self) -> bool {
        true
    }
}

impl Getter {
    pub fn new(config: Arc<GetSftp>) -> Self {
        let (connection, pass, young, reported, is_durable, has_waited, has_ended) =
            Default::default();
        Self { config, connection, pass, young, reported, is_durable, has_waited, has_ended }
    }

    fn begin_pass(&mut self, server: &Connection, session: &mut Session) -> Result<(Memory, Scan)> {
        let (memory, known) = Memory::load(self.config.root(), server, session)?;
        let start = Instant::now();
        let mut scan = self.config.scan(server, &known)?;
        self.reported.begin_pass();
        if !scan.set_aside.is_empty() {
            for (path, taken) in scan.set_aside {
                if let Err(error) = server.sort(recover(server, &path, taken))? {
                    self.reported.report("restore", &path, &error, session);
                }
            }
            scan = self.config.scan(server, &known)?;
        }
        scan.gone.drain(..).for_each(|path| memory.forget(&path, session));
        for (path, error) in std::mem::take(&mut scan.unreadable) {
            self.reported.report("read", &path, &error, session);
        }
        let before = std::mem::take(&mut self.young);
        let end = Instant::now();
        scan.new.retain(|(version, path)| {
            let since = before.get(path).filter(|it| it.0 == *version).map_or(end, |it| it.1);
            let has_settled = start.saturating_duration_since(since) >= *self.config.min_age;
            if !has_settled {
                self.young.insert(path.clone(), (*version, since));
            }
            has_settled
        });
        Ok((memory, scan))
    }

    fn after_pass(&mut self, session: &Session) -> Next {
        let waits =
            self.young.values().map(|it| self.config.min_age.saturating_sub(it.1.elapsed()));
        if !session.is_once() && !session.is_scheduled() {
            return Next::After(waits.fold(POLL, Duration::min));
        }
        if let Some(wait) = waits.max().filter(|_| !self.has_waited) {
            self.has_waited = true;
            return Next::NotBefore(wait);
        }
        self.has_waited = false;
        self.has_ended = session.is_once();
        if self.has_ended && !self.young.is_empty() {
            let files = counted(self.young.len(), "file");
            let folder = &self.config.directory;
            tracing::info!("left {files} in {folder} for the next run: younger than `min_age`");
        }
        Next::Idle
    }

    fn take_files(
        &mut self,
        server: &Connection,
        memory: &Memory,
        pass: &mut Scan,
        session: &mut Session,
    ) -> Result<()> {
        let start = Instant::now();
        let mut is_first = true;
        while let Some((version, path)) =
            pass.new.pop_if(|_| !session.is_full() && start.elapsed() < BATCH_TIME)
        {
            let has_room = session.check_room(version.len.unwrap_or(0));
            if has_room.is_err() && !is_first {
                pass.new.push((version, path));
                break;
            }
            has_room?;
            let mut writer = session.writer();
            match server.sort(download(server, &path, version, &mut writer))? {
                Ok(Some(taken)) => {
                    if !memory.has(&path, taken, session) {
                        let content = session.finish(writer)?;
                        self.send(server, &path, version, content, session);
                    }
                    memory.remember(&path, taken, session)?;
                    is_first = false;
                    pass.taken.extend((!self.config.keeps()).then_some((version, path)));
                }
                Ok(None) => tracing::info!("{path:?} is still changing, and is left for later"),
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => self.reported.report("read", &path, &error, session),
            }
        }
        Ok(())
    }

    fn send(
        &self,
        server: &Connection,
        path: &Path,
        version: Version,
        content: Content,
        session: &mut Session,
    ) {
        let mut flowfile = session.create();
        flowfile.attributes = names(&self.config.root(), path);
        version::describe(
            &mut flowfile,
            content.len(),
            i128::from(version.modified) * 1_000_000_000,
        );
        flowfile.set_content(content);
        session.received(&flowfile, server.url(path));
        session.send(flowfile, Route::SUCCESS);
    }

    fn clear_away(
        &mut self,
        server: &Connection,
        memory: &Memory,
        files: Vec<(Version, PathBuf)>,
        session: &mut Session,
    ) -> Result<()> {
        let verb = if matches!(self.config.after, RemoteAfter::Delete) { "delete" } else { "move" };
        for (version, path) in files {
            match server.sort(self.config.clear_away(server, &path, version))? {
                Ok(true) => memory.forget(&path, session),
                Ok(false) => {}
                Err(error) => self.reported.report(verb, &path, &error, session),
            }
        }
        Ok(())
    }
}
