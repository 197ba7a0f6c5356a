//! Reads the file that a FlowFile names.
//!
//! The state maps the path of each file that is yet to be deleted or moved to its [`Taken`].

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;

use super::after::{After, Cleared, forget, recover};
use super::confine;
use super::listing::{escaped, key, unescaped};
use super::opened::{Opened, Taken};
use super::version::{Version, age};
use super::writers::{UNSEEN_WRITER_AGE, Writers, Writing};
use crate::flow::{PathTemplate, Template};
use crate::processor::state::from_json;
use crate::processor::{
    Config, Error, Gives, Item, Next, Processor, Relationship, Result, Route, Session, Setup, Spec,
    Transform,
};

/// The time between two tries to clear away a file that a writer has opened again.
const POLL: Duration = Duration::from_secs(1);
/// How long a file that is being written may hold up the FlowFiles behind its own.
const LONGEST_WAIT: Duration = Duration::from_secs(300);

/// Replaces each FlowFile's content with that of a file.
///
/// After `ListFile` it needs only the same `directory`. A FlowFile goes to `failure` if its file is
/// missing or cannot be read. It waits for a file that is still being written, and fails if that lasts five
/// minutes. If the fixed start of `directory` is missing, the FlowFile waits for that too.
/// A flow test reads no file, but takes the content from `mock`.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct FetchFile {
    /// The folder to read from. Neither the text of attributes nor a link can lead outside its fixed
    /// start.
    directory: PathTemplate,
    /// The file's path below `directory`.
    #[serde(default = "as_listed")]
    filename: Template,
    /// What to do with a file once it is safe in the store.
    #[serde(default)]
    #[schemars(extend("default" = "keep"))]
    after: After,
    /// The files that are waited for, and since when. Kept here, since a wait ends the running part.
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
        let success = Version::described(Relationship::success()).gives(Gives::Unknown);
        Spec::transform([success])
            .calls_out()
            .evaluates([self.directory.template(), &self.filename])
    }

    fn build(self: Arc<Self>, _: &Setup) -> Box<dyn Processor> {
        let (fetched, writers) = Default::default();
        let fetcher = Arc::new(Fetcher { config: self, fetched, writers });
        Box::new(Clearer {
            transform: fetcher.clone().into_processor(),
            fetcher,
            is_durable: false,
        })
    }
}

struct Fetcher {
    config: Arc<FetchFile>,
    /// The files of this batch that are to be cleared away.
    fetched: Mutex<Vec<(PathBuf, Taken)>>,
    writers: Mutex<Writers>,
}

impl Transform for Fetcher {
    fn apply(&self, item: &mut Item) -> Result<Route> {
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
        let copied =
            if self.is_finished(&opened) { opened.copy(0, &mut writer)? } else { Ok(None) };
        let Some(taken) = copied.map_err(unread)? else { return Err(self.wait_for(path, since)) };
        let content = item.finish(writer)?;
        item.set_content(content);
        opened.version().describe(item);
        item.fetched(escaped(&path));
        // A FlowFile that fails loses this content, so its file must stay.
        item.check(Route::SUCCESS)?;
        self.fetched.lock().extend((!after.keeps()).then_some((path, taken)));
        Ok(Route::SUCCESS)
    }
}

impl Fetcher {
    fn is_finished(&self, opened: &Opened) -> bool {
        match self.writers.lock().of(opened) {
            Writing::Yes => false,
            Writing::No => true,
            Writing::Unknown => age(&opened.metadata) >= UNSEEN_WRITER_AGE,
        }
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
}

/// Runs the [`Fetcher`], and clears its files away once their transaction is durable.
struct Clearer {
    fetcher: Arc<Fetcher>,
    transform: Box<dyn Processor>,
    /// Whether all that the state lists is known to be durable.
    is_durable: bool,
}

impl Processor for Clearer {
    fn run(&mut self, session: &mut Session) -> Result<Next> {
        let waiting = session.state_entries(b"");
        if !waiting.is_empty() && !std::mem::replace(&mut self.is_durable, true) {
            return Ok(Next::WhenDurable);
        }
        let has_busy_files = self.clear_away(waiting, session)?;
        let next = match self.transform.run(session)? {
            Next::Idle if has_busy_files => Next::After(POLL),
            other => other,
        };
        let fetched = std::mem::take(&mut *self.fetcher.fetched.lock());
        self.is_durable |= !fetched.is_empty();
        for (path, taken) in &fetched {
            session.set_state(key(path), taken.encode())?;
        }
        Ok(if fetched.is_empty() { next } else { Next::WhenDurable })
    }

    fn blocks(&self) -> bool {
        true
    }
}

impl Clearer {
    /// Says whether any of the files must be tried again.
    fn clear_away(&self, files: Vec<(Vec<u8>, Vec<u8>)>, session: &mut Session) -> Result<bool> {
        let FetchFile { directory, after, .. } = &*self.fetcher.config;
        let mut writers = self.fetcher.writers.lock();
        let mut gone = vec![];
        let mut is_any_busy = false;
        for (path, taken) in files {
            let path = PathBuf::from(OsStr::from_bytes(&path));
            let taken = from_json(&taken)?;
            let cleared = recover(&path, Some(&taken)).and_then(|()| {
                after.clear_away(directory.root(), &path, &taken, None, &mut writers)
            });
            match cleared {
                Ok(Cleared::Busy) => is_any_busy = true,
                Ok(_) => gone.push(path),
                Err(error) => {
                    session.report(format!("cannot {} {path:?}: {error}", after.verb()));
                    gone.push(path);
                }
            }
        }
        forget(gone, session);
        Ok(is_any_busy)
    }
}
