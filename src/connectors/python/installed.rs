//! Which interpreters `validate` may start. A flow can come from a stranger, together with any file
//! that its `python` names, so only a Python that the user has installed will do.

use std::path::{Path, PathBuf};

use crate::connectors::common::child::Program;
use crate::flow::words::quoted;
use crate::processor::{Error, Result};

/// Where installers keep the interpreters that `PATH` reaches only through links, or not at all.
const INSTALLED_BELOW: [&str; 7] = [
    "/usr/bin",
    "/usr/local/bin",
    "/usr/local/Cellar",
    "/opt/homebrew/Cellar",
    "/Library/Frameworks/Python.framework",
    "~/.pyenv/versions",
    "~/.local/share/uv/python",
];

/// The installed Python that `python` is or links to.
pub(super) fn locate(python: &Program) -> Result<PathBuf> {
    let file = python.locate()?;
    let path = std::env::var_os("PATH").unwrap_or_default();
    let searched = Vec::from_iter(std::env::split_paths(&path).filter(|it| it.is_absolute()));
    if is_named_python(&file) && searched.iter().any(|folder| file.parent() == Some(folder)) {
        return Ok(file);
    }
    // The link itself will not do: a `pyvenv.cfg` beside it would choose Python's library.
    let target = file.canonicalize().ok();
    target.filter(|it| is_named_python(it) && is_installed(it, &searched)).ok_or_else(|| {
        Error::TryAgain(format!(
            "{} is not a Python in `PATH` or a link to an installed Python, and a check starts no \
             other program",
            quoted(&python.name)
        ))
    })
}

/// Whether its name is like `python`, `python3.13t` or `pypy3`.
fn is_named_python(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let version = name.strip_prefix("python").or(name.strip_prefix("pypy"));
    version.is_some_and(|it| it.chars().all(|c| c.is_ascii_digit() || c == '.' || c == 't'))
}

/// `file` has no links in it, and `searched` are the folders of `PATH`.
fn is_installed(file: &Path, searched: &[PathBuf]) -> bool {
    let searched = Vec::from_iter(searched.iter().filter_map(|it| it.canonicalize().ok()));
    let expanded = |folder: &str| match folder.strip_prefix("~/") {
        Some(rest) => std::env::home_dir()?.join(rest).canonicalize().ok(),
        None => Some(folder.into()),
    };
    // pyenv, asdf and mise keep their interpreters beside their folder of shims.
    let mut managers =
        searched.iter().filter(|it| it.ends_with("shims")).flat_map(|it| it.parent());
    searched.iter().any(|folder| file.parent() == Some(folder))
        || managers.any(|it| {
            file.starts_with(it.join("versions")) || file.starts_with(it.join("installs"))
        })
        || INSTALLED_BELOW.into_iter().filter_map(expanded).any(|folder| file.starts_with(folder))
}
