//! Which program to run, and what it gets of the engine's environment.

use std::path::PathBuf;
use std::process::Command;

use rustix::fs::{Access, access};

use crate::flow::read::Here;
use crate::flow::words::quoted;
use crate::flow::{Code, Diagnostic, FlowPath, Name};
use crate::processor::{Error, Result};

/// What every program gets of the engine's environment, which may hold the flow's secrets.
const INHERITED: [&str; 6] = ["PATH", "HOME", "LANG", "LC_ALL", "TZ", "TMPDIR"];

#[derive(Clone, Debug, Default)]
pub(crate) struct Program {
    /// As it was written.
    pub name: String,
    /// Where it is, if it was written as a path.
    path: Option<FlowPath>,
    /// The folder of the flow's file.
    pub folder: PathBuf,
}

impl Program {
    /// If `name` is a path, it must be the text of the value `here`.
    pub fn new(name: String, here: &Here) -> Self {
        let path = if name.contains('/') { here.read() } else { None };
        Self { name, path, folder: here.user().folder.clone() }
    }

    /// The program's file. The engine's `PATH` decides, so that no `env` can choose another.
    pub fn locate(&self) -> Result<PathBuf> {
        let runs = |file: &PathBuf| file.is_file() && access(file, Access::EXEC_OK).is_ok();
        let name = quoted(&self.name);
        if let Some(file) = self.path.as_deref() {
            let why = if file.exists() { "is not executable" } else { "is not there" };
            let missing = || Error::TryAgain(format!("the program `{}` {why}", file.display()));
            return Some(file.into()).filter(runs).ok_or_else(missing);
        }
        let folders = std::env::var_os("PATH").unwrap_or("/usr/bin:/bin".into());
        let files = std::env::split_paths(&folders).map(|folder| folder.join(&self.name));
        files.filter_map(|file| std::path::absolute(file).ok()).find(runs).ok_or_else(|| {
            let is_beside = self.folder.join(&self.name).is_file();
            let hint =
                if is_beside { "; for the one beside the flow, start it with `./`" } else { "" };
            Error::TryAgain(format!("there is no program {name} in `PATH`{hint}"))
        })
    }
}

/// Leaves `command` only the usual variables of the engine's environment, and `more`.
pub(crate) fn inherit(command: &mut Command, more: &[&str]) {
    let names = INHERITED.iter().chain(more);
    command.env_clear().envs(names.filter_map(|name| Some((name, std::env::var_os(name)?))));
}

/// A finding for each of the `names` that no environment variable can have.
pub(crate) fn bad_variables<'a>(
    names: impl Iterator<Item = &'a Name>,
) -> impl Iterator<Item = Diagnostic> {
    names.filter(|name| name.is_empty() || name.contains(['=', '\0'])).map(|name| {
        let message = format!("{} cannot be the name of a variable", quoted(name));
        Diagnostic::error(Code::BadValue, message).at(name.span())
    })
}
