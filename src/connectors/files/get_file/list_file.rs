//! Lists the files in a folder: GetFile without the content.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{After, GetFile, hidden};
use crate::flow::{Duration, FlowPath, Glob};
use crate::processor::{Config, Processor, Setup, Spec};

/// Makes an empty FlowFile for each version of each file in a folder, once.
///
/// It finds what `GetFile` would, and sets the same attributes, but stores no content. A flow can
/// then choose by name, size or date which files `FetchFile` takes. A file of up to 1 GiB is read for a
/// digest, so that it is not listed again when it is only touched.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ListFile {
    /// The folder to list.
    directory: FlowPath,
    /// List only the files that match. A glob with a `/` is matched against the path below
    /// `directory`, and one without against the name.
    glob: Option<Glob>,
    /// Leave out the files and folders that match any of these. The default leaves out hidden ones.
    #[serde(default = "hidden")]
    ignore: Vec<Glob>,
    /// Whether to list the folders below too.
    #[serde(default)]
    recurse: bool,
    /// List a file only once it has not changed for this long. If it is left out: 1s, or 0s under
    /// `--once`, but 5s where the system cannot tell whether the file is open for writing.
    min_age: Option<Duration>,
    /// List a file only once there is another with this suffix added to its name, such as `.done`.
    done_marker: Option<String>,
}

impl ListFile {
    fn as_get_file(&self) -> GetFile {
        GetFile {
            directory: self.directory.clone(),
            glob: self.glob.clone(),
            ignore: self.ignore.clone(),
            recurse: self.recurse,
            min_age: self.min_age,
            done_marker: self.done_marker.clone(),
            after: After::Keep,
            lists_only: true,
        }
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
        self.as_get_file().describe()
    }

    fn build(self: Arc<Self>, setup: &Setup) -> Box<dyn Processor> {
        Arc::new(self.as_get_file()).build(setup)
    }
}
