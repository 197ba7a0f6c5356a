//! The running part of GetSFTP. It works in *passes*: a scan, and then batches of what has settled.

use std::ffi::OsString;
use std::io::{self, BufReader, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use ssh2::RenameFlags;

use super::connection::{BUFFER_BYTES, Connection};
use super::get_sftp::{GetSftp, RemoteAfter};
use super::scan::{Scan, Version};
use crate::flow::words::counted;
use crate::model::Content;
use crate::processor::state::to_json;
use crate::processor::{Next, Processor, Result, Route, Session};
use crate::processors::files::listing::{Reported, key, names};
use crate::processors::files::version;
use crate::store::ContentWriter;

/// The time between scans, without a schedule.
const POLL: Duration = Duration::from_secs(10);
/// A batch ends after this long, so that a lost connection undoes little work.
const BATCH_TIME: Duration = Duration::from_millis(500);

pub(super) struct Getter {
    config: Arc<GetSftp>,
    connection: Option<Connection>,
    pass: Option<Scan>,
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
        let mut pass = self.pass.take().map_or_else(|| self.begin_pass(server, session), Ok)?;
        if std::mem::take(&mut self.is_durable) {
            // By itself, so that a fault in a download cannot make the state forget what is gone.
            self.clear_away(server, std::mem::take(&mut pass.taken), session)?;
        } else {
            self.take_files(server, &mut pass, session)?;
        }
        self.connection = slot;
        if !pass.taken.is_empty() || !pass.new.is_empty() {
            self.is_durable = !pass.taken.is_empty();
            self.pass = Some(pass);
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

    fn begin_pass(&mut self, server: &Connection, session: &mut Session) -> Result<Scan> {
        let (known, start) =
            (session.state_entries(key(&self.config.root().join(""))), Instant::now());
        let mut scan = self.config.scan(server, known.into_iter().collect())?;
        self.reported.begin_pass();
        scan.gone.drain(..).for_each(|key| session.remove_state(&key));
        for (path, error) in std::mem::take(&mut scan.unreadable) {
            self.reported.report("read", &path, &error, session);
        }
        let (before, end) = (std::mem::take(&mut self.young), Instant::now());
        scan.new.retain(|(version, path)| {
            let since = before.get(path).filter(|it| it.0 == *version).map_or(end, |it| it.1);
            let has_settled = start.saturating_duration_since(since) >= *self.config.min_age;
            if !has_settled {
                self.young.insert(path.clone(), (*version, since));
            }
            has_settled
        });
        Ok(scan)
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
        (self.has_waited, self.has_ended) = (false, session.is_once());
        if self.has_ended && !self.young.is_empty() {
            let (files, folder) = (counted(self.young.len(), "file"), &self.config.directory);
            tracing::info!("left {files} in {folder} for the next run: younger than `min_age`");
        }
        Next::Idle
    }

    fn take_files(
        &mut self,
        server: &Connection,
        pass: &mut Scan,
        session: &mut Session,
    ) -> Result<()> {
        let (start, mut is_first) = (Instant::now(), true);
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
                Ok(true) => {
                    let content = session.finish(writer)?;
                    self.send(server, &path, version, content, session)?;
                    is_first = false;
                    let stays = matches!(self.config.after, RemoteAfter::Keep);
                    pass.taken.extend((!stays).then_some((version, path)));
                }
                Ok(false) => tracing::info!("{path:?} is still changing, and is left for later"),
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
    ) -> Result<()> {
        session.set_state(key(path), to_json(&version))?;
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
        Ok(())
    }

    fn clear_away(
        &mut self,
        server: &Connection,
        files: Vec<(Version, PathBuf)>,
        session: &mut Session,
    ) -> Result<()> {
        let verb = if matches!(self.config.after, RemoteAfter::Delete) { "delete" } else { "move" };
        for (version, path) in files {
            match server.sort(self.config.clear_away(server, &path, version))? {
                Ok(()) => session.remove_state(key(&path)),
                Err(error) => self.reported.report(verb, &path, &error, session),
            }
        }
        Ok(())
    }
}

impl GetSftp {
    /// Takes a file out of the folder, unless a version other than `taken` has come.
    fn clear_away(&self, server: &Connection, path: &Path, taken: Version) -> io::Result<()> {
        if server.look(path)?.is_none_or(|now| Version::of(&now) != taken) {
            return Ok(());
        }
        // The marker goes first: left behind, it would vouch for the next file of this name.
        self.marker_of(path).map_or(Ok(()), |marker| server.remove(&marker))?;
        let Some(done) = self.done_folder() else { return server.remove(path) };
        let to = done.join(path.strip_prefix(self.root()).map_err(io::Error::other)?);
        server.create_folders(to.parent().unwrap_or(&done))?;
        let (mut free, mut number) = (to.clone(), 0);
        while server.look(&free)?.is_some() {
            number += 1;
            free = OsString::from_iter([to.as_os_str(), format!(".{number}").as_ref()]).into();
        }
        Ok(server.rename(path, &free, Some(RenameFlags::empty()))?)
    }
}

/// Copies a file, and says whether it was `version` from start to end.
fn download(
    server: &Connection,
    path: &Path,
    version: Version,
    writer: &mut ContentWriter,
) -> io::Result<bool> {
    let (mut file, most) = (server.open(path)?, version.len.unwrap_or(u64::MAX));
    if Version::of(&file.stat()?) != version {
        return Ok(false);
    }
    let capacity = most.clamp(1, BUFFER_BYTES as u64) as usize;
    let len = io::copy(&mut BufReader::with_capacity(capacity, (&mut file).take(most)), writer)?;
    Ok(version.len.is_none_or(|listed| listed == len) && Version::of(&file.stat()?) == version)
}
