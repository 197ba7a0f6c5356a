//! Takes files from a folder.

mod earlier;
mod list_file;
mod read;
mod reader;
mod scan;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

pub(crate) use self::list_file::ListFile;
use super::after::After;
use super::listing::{hidden, named};
use super::version::Version;
use crate::flow::{Duration, FlowPath, Glob};
use crate::processor::{Config, Processor, Relationship, Setup, Spec};

/// Takes each version of each file in a folder, once.
///
/// Files are taken oldest first. `filename` is the file's name, `path` its folder below `directory`
/// and `absolute.path` that folder in full; both end in `/`. The folder is watched, unless there is
/// a `schedule`. A file that is open for writing is left until it is closed, and one that is only
/// touched, or written again with the same bytes, is not taken again.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct GetFile {
    /// The folder to take files from.
    directory: FlowPath,
    /// Take only the files that match. A glob with a `/` is matched against the path below
    /// `directory`, and one without against the name.
    glob: Option<Glob>,
    /// Leave the files and folders that match any of these. The default leaves hidden ones.
    #[serde(default = "hidden")]
    ignore: Vec<Glob>,
    /// Whether to look in the folders below too.
    #[serde(default)]
    recurse: bool,
    /// Leave a file until it has not changed for this long. If it is left out: 1s, or 0s under `--once`,
    /// but 5s where the system cannot tell whether the file is open for writing.
    min_age: Option<Duration>,
    /// Leave a file until there is another with this suffix added to its name, such as `.done`.
    done_marker: Option<String>,
    /// What to do with a file once it is safe in the store.
    #[serde(default)]
    #[schemars(extend("default" = "keep"))]
    after: After,
    /// Whether it stands for a [`ListFile`], and so reads no content.
    #[serde(skip)]
    lists_only: bool,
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
        Spec::positioned_source([Version::described(named(Relationship::success()))])
    }

    fn build(self: Arc<Self>, _: &Setup) -> Box<dyn Processor> {
        Box::new(reader::Reader::new(self))
    }
}
