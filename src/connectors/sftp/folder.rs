//! A folder on a server. Writers cannot be seen there, so a file counts as finished when two scans
//! that are `min_age` apart show the same version.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::GetSftp;
use super::connection::Connection;
use super::download::download;
use super::state::{FolderState, Version};
use crate::connectors::common::folder::{FileSystem, Folder, NewFile, Read, Rules, Scan};
use crate::processor::{Next, Result, Session};
use crate::store::ContentWriter;

/// The time between scans, without a schedule.
const POLL: Duration = Duration::from_secs(10);

pub(super) struct SftpFolder {
    config: Arc<GetSftp>,
    pub rules: Rules,
    connection: Option<Connection>,
    pub state: FolderState,
    /// The new files that are not read yet, and since when each has had its version.
    unread: HashMap<PathBuf, (Version, Instant)>,
}

impl SftpFolder {
    pub fn new(config: Arc<GetSftp>, rules: Rules) -> Self {
        let (connection, state, unread) = Default::default();
        Self { config, rules, connection, state, unread }
    }

    pub fn server(&self) -> &Connection {
        self.connection.as_ref().expect("`connect` comes first")
    }
}

impl Folder for SftpFolder {
    type Stored = Version;
    type Listed = Version;

    const NEEDS_TWO_SCANS: bool = true;

    fn connect(&mut self) -> Result<()> {
        Connection::reuse(&mut self.connection, self.config.service.config()).map(drop)
    }

    fn check_connection(&self, error: &io::Error) -> Result<()> {
        self.server().check_alive(error)
    }

    fn scan(&mut self, session: &mut Session) -> Result<Scan<Self>> {
        self.state = FolderState::load(self.rules.root.clone(), self.server(), session)?;
        let start = Instant::now();
        let mut scan = self.list(session)?;
        let end = Instant::now();
        let before = std::mem::take(&mut self.unread);
        scan.new.retain(|NewFile { path, listed, .. }| {
            let since = before.get(path).filter(|it| it.0 == *listed).map_or(end, |it| it.1);
            self.unread.insert(path.clone(), (*listed, since));
            let is_young = start.saturating_duration_since(since) < *self.config.min_age;
            if is_young {
                scan.young.push(self.config.min_age.saturating_sub(end - since));
            }
            !is_young
        });
        // Until the young files are taken, another scan would keep the same files.
        if !scan.young.is_empty() {
            scan.left_out = 0;
        }
        Ok(scan)
    }

    fn read(
        &mut self,
        NewFile { path, listed, .. }: &NewFile<Version>,
        writer: &mut ContentWriter,
        session: &mut Session,
    ) -> io::Result<Read<Version>> {
        self.unread.remove(path);
        match download(self.server(), path, *listed, writer)? {
            Some((stored, _)) if self.state.has(path, stored, session) => Ok(Read::Again(stored)),
            Some((stored, size)) => Ok(Read::New(stored, size)),
            None => Ok(Read::Busy),
        }
    }

    fn remember(&self, path: &Path, stored: Version, session: &mut Session) -> Result<Version> {
        self.state.remember(path, stored, session)?;
        Ok(stored)
    }

    fn forget(&self, paths: Vec<PathBuf>, session: &mut Session) {
        paths.iter().for_each(|path| self.state.forget(path, session));
    }

    fn next_scan(&self, soonest: Option<Duration>, session: &Session) -> Next {
        if session.is_once() || session.is_scheduled() {
            return Next::Idle;
        }
        Next::After(soonest.map_or(POLL, |wait| wait.min(POLL)))
    }

    fn url(&self, path: &Path) -> String {
        self.server().url(path)
    }

    fn file_system(&mut self) -> impl FileSystem<Stored = Version> {
        self.server()
    }
}
