//! Reads the file that a FlowFile names.
//!
//! The state maps the path of each file that is yet to be deleted or moved to its [`Stored`].

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;

use super::file_system::{LocalFileSystem, forget};
use super::opened::{Opened, Stored};
use super::version::age;
use super::writers::{UNSEEN_WRITER_AGE, Writers, Writing};
use crate::connectors::common::confine;
use crate::connectors::common::folder::after::{aside, recover};
use crate::connectors::common::folder::names::{
    escaped, key, path_of, set_size_and_time, unescaped, with_size_and_time,
};
use crate::connectors::common::folder::{After, Cleared, file_error};
use crate::flow::{FlowPath, PathTemplate, Template};
use crate::processor::state::from_json;
use crate::processor::{
    Batch, Config, Error, Gives, Item, Lines, Next, Processor, Relationship, Remote, RemoteAdapter,
    Result, Route, Session, Setup, Spec,
};

/// The time between two tries to clear away a file that a writer has opened again.
const POLL: Duration = Duration::from_secs(1);
/// How long a file that is being written may hold up the FlowFiles behind its own.
const LONGEST_WAIT: Duration = Duration::from_secs(300);

/// Replaces each FlowFile's content with that of a file.
///
/// After `ListFile`, set only the same `directory`. A FlowFile goes to `failure` if its file is missing
/// or cannot be read. If the file is still being written, the FlowFile waits for up to five minutes, and
/// then fails. FlowFiles also wait while the fixed start of `directory` does not exist. A flow test reads
/// no file, but takes the content from `mock`.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct FetchFile {
    /// The folder to read from. No attribute and no link can lead outside the fixed start of this
    /// path, which is the part before the first `${...}`.
    directory: PathTemplate,
    /// The file's path below `directory`.
    #[serde(default = "as_listed")]
    filename: Template,
    /// What to do with a file once its FlowFile is durable.
    #[serde(default)]
    #[schemars(extend("default" = "keep"))]
    after: After<FlowPath>,
    /// The files that are waited for, and since when. The engine replaces the [`Fetcher`] at each wait.
    #[serde(skip)]
    awaited: Mutex<HashMap<PathBuf, Instant>>,
}

fn as_listed() -> Template {
    Template::fixed("${path}/${filename}")
}

impl Config for FetchFile {
    const TYPE: &str = "FetchFile";
    const EXAMPLE: &str = "
directory: archive
after: delete
";

    fn describe(&self) -> Spec {
        let success = with_size_and_time(Relationship::success())
            .gives(Gives::Unknown)
            .with_lines(Lines::Fetched);
        Spec::transform([success])
            .calls_out()
            .evaluates([self.directory.template(), &self.filename])
    }

    fn build(self: Arc<Self>, _: &Setup) -> Box<dyn Processor> {
        let fetcher = Fetcher { config: self, fetched: Vec::new(), writers: Writers::default() };
        Box::new(FetchAndClear { adapter: RemoteAdapter::new(fetcher), is_durable: false })
    }
}

struct Fetcher {
    config: Arc<FetchFile>,
    /// The files of this batch that are to be cleared away.
    fetched: Vec<(PathBuf, Stored)>,
    writers: Writers,
}

impl Remote for Fetcher {
    fn call(&mut self, batch: &mut Batch) -> Result<()> {
        batch.each(|item| self.fetch(item))
    }
}

impl Fetcher {
    fn fetch(&mut self, item: &mut Item) -> Result<Route> {
        let FetchFile { directory, filename, after, awaited } = &*self.config;
        let named = confine::local_file(directory, filename, &item.context())?;
        let path = if named.exists() { named } else { unescaped(&named) };
        let since = awaited.lock().remove(&path).unwrap_or_else(Instant::now);
        let root = directory.root().canonicalize().map_err(|error| {
            Error::TryAgain(format!("cannot open {}: {error}", directory.root().display()))
        })?;
        let refused = |why: &str| Error::BadData(format!("cannot read {path:?}: {why}"));
        let unread = |error: io::Error| refused(&error.to_string());
        let real = path.canonicalize().map_err(unread)?;
        if !real.starts_with(&root) {
            return Err(refused(&format!("a link leads outside {}", directory.root().display())));
        }
        if !real.metadata().map_err(unread)?.is_file() {
            return Err(refused("it is not a regular file"));
        }
        let opened = Opened::at(&real).map_err(unread)?;
        let mut writer = item.writer();
        let is_finished = match self.writers.of(&opened) {
            Writing::Unknown => age(&opened.metadata) >= UNSEEN_WRITER_AGE,
            known => known == Writing::No,
        };
        let copied = if is_finished { opened.copy(0, &mut writer) } else { Ok(None) };
        let stored = match copied {
            Ok(Some(stored)) => stored,
            Ok(None) => return Err(self.wait_for(path, since)),
            Err(error) => return Err(unread(file_error(error)?)),
        };
        let content = item.finish(writer)?;
        item.set_content(content);
        set_size_and_time(item, opened.version().len, opened.version().modified);
        item.fetched(escaped(&path));
        // A FlowFile that fails loses this content, so its file must stay.
        item.check(Route::SUCCESS)?;
        if !after.keeps() {
            self.fetched.push((path, stored));
        }
        Ok(Route::SUCCESS)
    }

    fn wait_for(&self, path: PathBuf, since: Instant) -> Error {
        let reason = format!("cannot read {path:?}: it is still being written");
        if since.elapsed() >= LONGEST_WAIT {
            return Error::BadData(reason);
        }
        self.config.awaited.lock().insert(path, since);
        // This kind of error uses up none of the FlowFile's attempts.
        Error::Denied(reason)
    }

    /// Says whether any of the files must be tried again.
    fn clear_away(
        &mut self,
        files: Vec<(Vec<u8>, Vec<u8>)>,
        session: &mut Session,
    ) -> Result<bool> {
        let FetchFile { directory, after, .. } = &*self.config;
        let mut system = LocalFileSystem { writers: Some(&mut self.writers) };
        let mut gone = Vec::new();
        let mut is_any_busy = false;
        for (key, value) in files {
            let path = path_of(&key);
            let stored = from_json(&value)?;
            let mut clear_away = || {
                if aside(path).exists() {
                    recover(&mut system, path, Some(stored))?;
                }
                after.clear_away(&mut system, directory.root(), path, stored, None)
            };
            match clear_away() {
                Ok(Cleared::Busy) => is_any_busy = true,
                Ok(_) => gone.push(path.into()),
                Err(error) => {
                    session.report(format!("cannot {} {path:?}: {error}", after.verb()));
                    gone.push(path.into());
                }
            }
        }
        forget(gone, session);
        Ok(is_any_busy)
    }
}

/// Runs the [`Fetcher`], and clears its files away once their transaction is durable.
struct FetchAndClear {
    adapter: RemoteAdapter<Fetcher>,
    /// Whether all that the state lists is known to be durable.
    is_durable: bool,
}

impl Processor for FetchAndClear {
    fn run(&mut self, session: &mut Session) -> Result<Next> {
        let waiting = session.state_entries(b"");
        if !waiting.is_empty() && !std::mem::replace(&mut self.is_durable, true) {
            return Ok(Next::WhenDurable);
        }
        let has_busy_files = self.adapter.remote.clear_away(waiting, session)?;
        let next = match self.adapter.run(session)? {
            Next::Idle if has_busy_files => Next::After(POLL),
            other => other,
        };
        let fetched = std::mem::take(&mut self.adapter.remote.fetched);
        self.is_durable |= !fetched.is_empty();
        for (path, stored) in &fetched {
            session.set_state(key(path), stored.encode())?;
        }
        Ok(if fetched.is_empty() { next } else { Next::WhenDurable })
    }

    fn blocks(&self) -> bool {
        true
    }
}
