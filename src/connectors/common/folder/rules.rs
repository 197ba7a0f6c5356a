//! Which files a source takes, going by their names.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;

use super::after::After;
use super::names::key;
use crate::connectors::common::confine::is_temporary;
use crate::flow::Glob;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub(crate) struct Selection {
    /// Take only the files that match this glob. A glob with a `/` is matched against the path below
    /// `directory`. Any other glob is matched against the file's name.
    glob: Option<Glob>,
    /// Skip the files and folders that match any of these globs. The default skips hidden ones.
    #[serde(default = "hidden")]
    ignore: Vec<Glob>,
    /// Whether to look in subfolders too.
    #[serde(default)]
    pub recurse: bool,
    /// Take a file only when a marker file exists. The marker has the file's name plus this suffix,
    /// such as `.done`.
    done_marker: Option<String>,
}

/// The default of `ignore`.
pub(crate) fn hidden() -> Vec<Glob> {
    vec![Glob::fixed(".*")]
}

/// The properties that are the same for every kind of folder.
#[derive(Clone)]
pub(crate) struct Rules {
    pub root: PathBuf,
    pub selection: Selection,
    pub after: After<PathBuf>,
}

impl Rules {
    pub fn relative<'a>(&self, path: &'a Path) -> &'a Path {
        path.strip_prefix(&self.root).unwrap_or(path)
    }

    pub fn ignores(&self, path: &Path) -> bool {
        self.selection.ignore.iter().any(|glob| glob.matches(self.relative(path)))
    }

    pub fn wants(&self, file: &Path) -> bool {
        self.selection.glob.as_ref().is_none_or(|glob| glob.matches(self.relative(file)))
            && !is_temporary(file)
            && self.marker().is_none_or(|suffix| !key(file).ends_with(suffix.as_bytes()))
            && !self.ignores(file)
    }

    pub fn marker(&self) -> Option<&str> {
        self.selection.done_marker.as_deref().filter(|suffix| !suffix.is_empty())
    }

    pub fn marker_of(&self, path: &Path) -> Option<PathBuf> {
        Some(OsString::from_iter([path.as_os_str(), self.marker()?.as_ref()]).into())
    }
}
