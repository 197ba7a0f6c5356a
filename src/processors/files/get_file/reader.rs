//! The running part of GetFile. It works in *passes*: a scan, and then batches of what it found.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use super::scan::{Found, Scan};
use super::{After, GetFile};
use crate::flow::words::counted;
use crate::model::Content;
use crate::processor::state::to_json;
use crate::processor::{Next, Processor, Result, Route, Session};
use crate::processors::files::after::forget;
use crate::processors::files::listing::{Reported, escaped, key, names, unlisted};
use crate::processors::files::watch::Watch;

const DEFAULT_MIN_AGE: Duration = Duration::from_secs(1);

pub(super) struct Reader {
    config: Arc<GetFile>,
    watch: Watch,
    pass: Option<Scan>,
    has_finished_a_pass: bool,
    reported: Reported,
    /// Whether the files in the pass's `taken` are known to be durable.
    is_durable: bool,
}

impl Reader {
    pub fn new(config: Arc<GetFile>) -> Self {
        let (watch, pass, reported) = Default::default();
        Self { config, watch, pass, has_finished_a_pass: false, reported, is_durable: false }
    }
}

impl Processor for Reader {
    fn run(&mut self, session: &mut Session) -> Result<Next> {
        let mut pass = match self.pass.take() {
            Some(pass) => pass,
            None if session.is_once() && self.has_finished_a_pass => return Ok(Next::Idle),
            None if session.is_full() => return Ok(Next::Now),
            None if let Some(pause) = self.watch.pause() => return Ok(Next::After(pause)),
            None => self.begin_pass(session)?,
        };
        if std::mem::take(&mut self.is_durable) {
            self.clear_away(std::mem::take(&mut pass.taken), session);
        }
        self.take_files(&mut pass, session)?;
        if !pass.taken.is_empty() || !pass.new.is_empty() {
            self.is_durable = !pass.taken.is_empty();
            self.pass = Some(pass);
            return Ok(if self.is_durable { Next::WhenDurable } else { Next::Now });
        } else if pass.has_more {
            return Ok(Next::Now);
        }
        self.has_finished_a_pass = true;
        Ok(self.watch.next(pass.young.map(|(_, wait)| wait)))
    }

    fn blocks(&self) -> bool {
        true
    }
}

impl Reader {
    fn begin_pass(&mut self, session: &mut Session) -> Result<Scan> {
        let config = self.config.clone();
        let default_age = if session.is_once() { Duration::ZERO } else { DEFAULT_MIN_AGE };
        let scan = self.watch.scan(&config.directory, config.recurse, session, || {
            let known = session.state_entries(key(&config.directory.join("")));
            config.scan(known.into_iter().collect(), config.min_age.map_or(default_age, |it| it.0))
        });
        let mut scan = scan.map_err(|error| unlisted(&config.directory, error))?;
        self.reported.begin_pass();
        scan.gone.drain(..).for_each(|key| session.remove_state(&key));
        for (path, error) in std::mem::take(&mut scan.unreadable) {
            self.reported.report("read", &path, &error, session);
        }
        if let Some((count, _)) = scan.young.filter(|_| session.is_once()) {
            let (files, folder) = (counted(count, "file"), config.directory.display());
            tracing::info!("left {files} in {folder} for the next run: younger than `min_age`");
        }
        Ok(scan)
    }

    fn take_files(&mut self, pass: &mut Scan, session: &mut Session) -> Result<()> {
        let mut is_first = true;
        while let Some(file) = pass.new.pop_if(|_| !session.is_full()) {
            match session.check_room(if self.config.lists_only { 0 } else { file.version.len }) {
                Err(error) if is_first => return Err(error),
                Err(_) => {
                    pass.new.push(file);
                    break;
                }
                Ok(()) => {}
            }
            match self.read(&file, session)? {
                Ok(Some(content)) => {
                    self.send(&file, content, session)?;
                    is_first = false;
                    pass.taken.extend((!matches!(self.config.after, After::Keep)).then_some(file));
                }
                Ok(None) => {
                    tracing::info!("{:?} is still changing, and is left for later", file.path)
                }
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => self.reported.report("read", &file.path, &error, session),
            }
        }
        Ok(())
    }

    fn send(&self, file: &Found, content: Content, session: &mut Session) -> Result<()> {
        session.set_state(key(&file.path), to_json(&file.version))?;
        let mut flowfile = session.create();
        flowfile.set_content(content);
        flowfile.attributes = names(&self.config.directory, &file.path);
        file.version.describe(&mut flowfile);
        session.received(&flowfile, escaped(&file.path));
        session.send(flowfile, Route::SUCCESS);
        Ok(())
    }

    /// The file's content, or `None` if it is no longer the version that was found. The outer error
    /// is the store's.
    fn read(&self, file: &Found, session: &mut Session) -> Result<io::Result<Option<Content>>> {
        if self.config.lists_only {
            return Ok(Ok(Some(Content::default())));
        }
        let mut writer = session.writer();
        Ok(match file.version.copy(&file.path, &mut writer)? {
            Ok(true) => Ok(Some(session.finish(writer)?)),
            other => other.map(|_| None),
        })
    }

    fn clear_away(&mut self, files: Vec<Found>, session: &mut Session) {
        let (GetFile { directory, after, .. }, mut gone) = (&*self.config, Vec::new());
        for Found { path, version, .. } in files {
            match after.clear_away(directory, &path, version, self.config.marker_of(&path)) {
                Ok(is_gone) => gone.extend(is_gone.then_some(path)),
                Err(error) => self.reported.report(after.verb(), &path, &error, session),
            }
        }
        forget(gone, session);
    }
}
