//! GetFile, and ListFile, which is GetFile without the content.

mod earlier;
mod folder;
mod scan;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use self::folder::LocalFolder;
use super::watch::Watch;
use crate::connectors::common::folder::{After, FolderSource, Rules, Selection, spec};
use crate::flow::{Duration, FlowPath, Group};
use crate::processor::{Config, Processor, Setup, Spec};

/// Takes each version of each file in a folder, once.
///
/// Files are taken oldest first. `filename` is the file's name, `path` is its folder below `directory`,
/// and `absolute.path` is that folder in full. Both paths end in `/`. The folder is watched, unless there
/// is a `schedule`. A file that is open for writing is taken after it is closed. A file that is only
/// touched, or rewritten with the same bytes, is not taken again.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct GetFile {
    #[schemars(flatten)]
    files: Group<LocalFiles>,
    /// What to do with a file once its FlowFile is durable.
    #[serde(default)]
    #[schemars(extend("default" = "keep"))]
    after: After<FlowPath>,
}

/// Makes an empty FlowFile for each version of each file in a folder, once.
///
/// It finds the same files as `GetFile` and sets the same attributes, but stores no content. A flow can
/// then choose by name, size or date which files `FetchFile` takes. `ListFile` computes a digest of each
/// file of up to 1 GiB, so that a file that is only touched is not listed again.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ListFile {
    #[schemars(flatten)]
    files: Group<LocalFiles>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
struct LocalFiles {
    /// The folder that has the files.
    directory: FlowPath,
    #[schemars(flatten)]
    selection: Group<Selection>,
    /// Take a file only when it has not changed for this long. The default is 1s, or 0s under `--once`.
    /// Where the system cannot tell whether the file is open for writing, the default is 5s.
    min_age: Option<Duration>,
}

impl Config for GetFile {
    const TYPE: &str = "GetFile";
    const EXAMPLE: &str = r#"
directory: inbox
glob: "*.json"
min_age: 5s
after: {move: done}
"#;

    fn describe(&self) -> Spec {
        spec()
    }

    fn build(self: Arc<Self>, _: &Setup) -> Box<dyn Processor> {
        self.files.source(&self.after, false)
    }
}

impl Config for ListFile {
    const TYPE: &str = "ListFile";
    const EXAMPLE: &str = r#"
directory: archive
glob: "*.csv"
recurse: true
"#;

    fn describe(&self) -> Spec {
        spec()
    }

    fn build(self: Arc<Self>, _: &Setup) -> Box<dyn Processor> {
        self.files.source(&After::Keep, true)
    }
}

impl LocalFiles {
    fn source(&self, after: &After<FlowPath>, lists_only: bool) -> Box<dyn Processor> {
        let root = self.directory.to_path_buf();
        let after = after.map(|done| done.to_path_buf());
        let rules = Rules { root, selection: self.selection.0.clone(), after };
        let config = self.clone();
        let watch = Watch::default();
        let folder = LocalFolder { config, rules: rules.clone(), lists_only, watch, left_out: 0 };
        Box::new(FolderSource::new(folder, rules))
    }
}
