//! What a flow is loaded with, besides its text.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;
use indexmap::IndexMap;

use super::SourceFile;

/// What a flow is loaded for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// A parameter with no value is noted, and what depends on it goes unchecked.
    Validate,
    /// Every parameter needs a value.
    #[default]
    Run,
    /// As `Run`, but no environment variable or secret is read, and a path or a secret needs no value.
    Test,
}

/// What a flow is loaded with, besides its text.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Options {
    /// What it is loaded for.
    pub mode: Mode,
    /// Values of parameters, as `-p` gives them. They come before all other sources. A list or
    /// a map is given as YAML.
    pub parameters: IndexMap<String, String>,
    /// The file of `--params`, whose values come next.
    pub(crate) params_file: Option<Arc<SourceFile>>,
    /// The values that a flow test sets. They override both of those.
    pub(crate) test_values: IndexMap<String, String>,
    /// For a stored version: where the paths in a default start, if not at the flow's folder.
    pub(crate) folders: HashMap<String, PathBuf>,
    /// Texts to take in the place of sub-flows' files, by the full name of the instance.
    pub(crate) sub_flows: HashMap<String, String>,
    /// Whether it is a stored version, which is loaded to read its history and not to run.
    pub(crate) is_stored: bool,
}

impl Options {
    /// With no values for parameters.
    pub fn new(mode: Mode) -> Self {
        Self { mode, ..Self::default() }
    }

    /// Reads values of parameters from a YAML file, as `--params` does. If the file cannot be
    /// read, the check of a flow says why.
    pub fn read_params(&mut self, path: &Path) {
        let mut file = SourceFile::read(path);
        file.is_private = true;
        self.params_file = Some(file.into());
    }

    pub(crate) fn is_params_file(&self, path: &Path) -> bool {
        let params = self.params_file.as_ref().and_then(|file| file.path().canonicalize().ok());
        params.is_some() && params == path.canonicalize().ok()
    }
}

impl fmt::Debug for Options {
    /// Leaves out the values, which may be secrets.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.parameters.keys().collect();
        f.debug_struct("Options").field("mode", &self.mode).field("parameters", &names).finish()
    }
}
