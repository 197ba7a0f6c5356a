//! Reads the file that a FlowFile names.
//!
//! The state maps the path of each file that is yet to be deleted or moved to its [`Version`].

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;

use super::after::{After, forget};
use super::confine;
use super::listing::{escaped, key, unescaped};
use super::version::Version;
use crate::flow::{PathTemplate, Template};
use crate::processor::state::{from_json, to_json};
use crate::processor::{
    Config, Error, Gives, Item, Next, Processor, Relationship, Result, Route, Session, Setup, Spec,
    Transform,
};

/// Replaces each FlowFile's content with that of a file.
///
/// After `ListFile` it needs only the same `directory`. A FlowFile goes to `failure` if its file is
/// missing, cannot be read or changes while it is read. If the fixed start of `directory` is missing,
/// the FlowFile waits for it. A flow test reads no file, but takes the content from `mock`.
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
        let fetcher = Arc::new(Fetcher { config: self, fetched: Mutex::default() });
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
    fetched: Mutex<Vec<(PathBuf, Version)>>,
}

impl Transform for Fetcher {
    fn apply(&self, item: &mut Item) -> Result<Route> {
        let FetchFile { directory, filename, after } = &*self.config;
        let named = confine::local_file(directory, filename, &item.context())?;
        let path = if named.exists() { named } else { unescaped(&named) };
        let root = directory.root().canonicalize().map_err(|error| {
            Error::TryAgain(format!("cannot open {}: {error}", directory.root().display()))
        })?;
        let refused = |why: &str| Error::BadData(format!("cannot read {path:?}: {why}"));
        let unread = |error: io::Error| refused(&error.to_string());
        let real = path.canonicalize().map_err(unread)?;
        if !real.starts_with(&root) {
            return Err(refused(&format!("a link leads outside {}", directory.root().display())));
        }
        let metadata = real.metadata().map_err(unread)?;
        if !metadata.is_file() {
            return Err(refused("it is not a regular file"));
        }
        let (version, mut writer) = (Version::of(&metadata), item.writer());
        if !version.copy(&real, &mut writer)?.map_err(unread)? {
            return Err(refused("it changed while it was read"));
        }
        let content = item.finish(writer)?;
        item.set_content(content);
        version.describe(item);
        item.fetched(escaped(&path));
        // A FlowFile that fails loses this content, so its file must stay.
        item.check(Route::SUCCESS)?;
        self.fetched.lock().extend((!matches!(after, After::Keep)).then_some((path, version)));
        Ok(Route::SUCCESS)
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
        let (FetchFile { directory, after, .. }, mut gone) = (&*self.fetcher.config, Vec::new());
        for (path, version) in waiting {
            let path = PathBuf::from(OsStr::from_bytes(&path));
            let cleared = after.clear_away(directory.root(), &path, from_json(&version)?, None);
            if let Err(error) = cleared {
                session.report(format!("cannot {} {path:?}: {error}", after.verb()));
            }
            gone.push(path);
        }
        forget(gone, session);
        let next = self.transform.run(session)?;
        let fetched = std::mem::take(&mut *self.fetcher.fetched.lock());
        self.is_durable = !fetched.is_empty();
        for (path, version) in fetched {
            session.set_state(key(&path), to_json(&version))?;
        }
        Ok(if self.is_durable { Next::WhenDurable } else { next })
    }

    fn blocks(&self) -> bool {
        true
    }
}
