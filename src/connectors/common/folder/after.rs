//! Deleting or moving a file that is durable in the store.
//!
//! A writer may open the file, or put another in its place, just after it was checked. So the file is
//! first renamed, which takes it out of any writer's reach, and then checked again. If it is not what
//! was read, it is put back.

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;

use super::names::{key, path_of};

/// The prefix of a file's name while it is *set aside*, just before its deletion.
const ASIDE: &str = ".flowfile-taken-";

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
pub(crate) enum After<P> {
    /// Leave the file where it is.
    #[default]
    Keep,
    /// Delete the file.
    Delete,
    /// Move the file to this folder. If the name is in use there, a number is added to it.
    Move(P),
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Cleared {
    Gone,
    /// The file stays, since it has bytes that were not read.
    Changed,
    /// The file stays for now, since a writer has it open or has just written to it.
    Busy,
    /// As `Busy`, but another file has taken its name, so it now has this path.
    Renamed(PathBuf),
}

/// The operations that clear a file away.
pub(crate) trait FileSystem: Sized {
    type Stored: Copy;
    /// A file that has passed [`Self::check`].
    type Checked;

    /// Whether an account may be allowed to delete a file and not to rename it.
    const MAY_ONLY_DELETE: bool = false;

    /// Checks that the file is as it was `stored`. The inner error says why it is not cleared away.
    fn check(
        &mut self,
        path: &Path,
        stored: Self::Stored,
    ) -> io::Result<Result<Self::Checked, Cleared>>;

    /// Checks the file again, after it was renamed to `path`.
    fn is_unchanged(&mut self, file: &Self::Checked, path: &Path) -> io::Result<bool>;

    fn create_folders(&self, folder: &Path) -> io::Result<()>;

    /// Fails with [`ErrorKind::AlreadyExists`] if there is a file at `to`.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;

    /// Succeeds if the file is gone already.
    fn remove(&self, path: &Path) -> io::Result<()>;

    /// Moves a file to another device, which a rename cannot do.
    fn move_across(&mut self, _file: &Self::Checked, _to: &Path) -> io::Result<Cleared> {
        Err(ErrorKind::CrossesDevices.into())
    }
}

impl<P> After<P> {
    pub fn keeps(&self) -> bool {
        matches!(self, Self::Keep)
    }

    pub fn verb(&self) -> &'static str {
        if matches!(self, Self::Delete) { "delete" } else { "move" }
    }

    pub fn done_folder(&self) -> Option<&P> {
        if let Self::Move(to) = self { Some(to) } else { None }
    }

    pub fn map(&self, to_path: impl FnOnce(&P) -> PathBuf) -> After<PathBuf> {
        match self {
            Self::Keep => After::Keep,
            Self::Delete => After::Delete,
            Self::Move(to) => After::Move(to_path(to)),
        }
    }
}

impl<P: AsRef<Path>> After<P> {
    /// Takes a file and its marker out of `root`, if the file is still as it was `stored`.
    pub fn clear_away<S: FileSystem>(
        &self,
        system: &mut S,
        root: &Path,
        path: &Path,
        stored: S::Stored,
        marker: Option<PathBuf>,
    ) -> io::Result<Cleared> {
        let file = match system.check(path, stored)? {
            Ok(file) => file,
            Err(cleared) => return Ok(cleared),
        };
        // The marker goes first. Left behind, it would mark the next file of this name as finished.
        if let Some(marker) = marker {
            system.remove(&marker)?;
        }
        let done = match self {
            Self::Keep => return Ok(Cleared::Changed),
            Self::Delete => return delete(system, &file, path),
            Self::Move(done) => done.as_ref(),
        };
        let to = done.join(path.strip_prefix(root).map_err(io::Error::other)?);
        system.create_folders(to.parent().unwrap_or(done))?;
        match rename_to_first_free(system, path, numbered(&to)) {
            Ok(moved) if system.is_unchanged(&file, &moved)? => Ok(Cleared::Gone),
            Ok(moved) => put_back(system, &moved, path),
            Err(error) if error.kind() == ErrorKind::CrossesDevices => {
                system.move_across(&file, &to)
            }
            Err(error) => Err(error),
        }
    }
}

pub(crate) fn delete<S: FileSystem>(
    system: &mut S,
    file: &S::Checked,
    path: &Path,
) -> io::Result<Cleared> {
    let aside = aside(path);
    match system.rename(path, &aside) {
        // The name may be too long for a prefix.
        Err(error) if S::MAY_ONLY_DELETE || error.kind() == ErrorKind::InvalidFilename => {
            system.remove(path)?
        }
        Err(error) => return Err(error),
        Ok(()) if !system.is_unchanged(file, &aside)? => return put_back(system, &aside, path),
        Ok(()) => system.remove(&aside).inspect_err(|_| _ = put_back(system, &aside, path))?,
    }
    Ok(Cleared::Gone)
}

/// Finishes or undoes the deletion of `path`, which a crash or a lost connection interrupted.
pub(crate) fn recover<S: FileSystem>(
    system: &mut S,
    path: &Path,
    stored: Option<S::Stored>,
) -> io::Result<()> {
    let aside = aside(path);
    match system.rename(&aside, path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        other => return other,
    }
    match stored {
        Some(stored) if system.check(&aside, stored)?.is_ok() => system.remove(&aside),
        _ => put_back(system, &aside, path).map(drop),
    }
}

pub(crate) fn aside(path: &Path) -> PathBuf {
    path.with_file_name(OsString::from_iter([ASIDE.as_ref(), path.file_name().unwrap_or_default()]))
}

/// The reverse of [`aside`].
pub(super) fn set_aside_from(path: &Path) -> Option<PathBuf> {
    let name = original_name(key(path.file_name()?.as_ref()))?;
    Some(path.with_file_name(path_of(name)))
}

/// The same for a name alone.
pub(super) fn original_name(name: &[u8]) -> Option<&[u8]> {
    name.strip_prefix(ASIDE.as_bytes()).filter(|original| !original.is_empty())
}

fn put_back(system: &impl FileSystem, from: &Path, path: &Path) -> io::Result<Cleared> {
    let name = rename_to_first_free(system, from, numbered_before_extension(path))?;
    if name == path {
        return Ok(Cleared::Busy);
    }
    tracing::warn!(
        "{path:?} changed just before it was to be deleted or moved; another file has its name now, \
         so it is kept as {name:?}"
    );
    Ok(Cleared::Renamed(name))
}

pub(crate) fn rename_to_first_free(
    system: &impl FileSystem,
    from: &Path,
    names: impl Iterator<Item = PathBuf>,
) -> io::Result<PathBuf> {
    for name in names {
        match system.rename(from, &name) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            other => return other.map(|()| name),
        }
    }
    Err(ErrorKind::AlreadyExists.into())
}

/// `a.csv`, and then `a.csv.1`, `a.csv.2` and so on.
pub(crate) fn numbered(path: &Path) -> impl Iterator<Item = PathBuf> {
    let others = (1_u64..).map(|number| path.with_added_extension(number.to_string()));
    std::iter::once(path.into()).chain(others)
}

/// `a.csv`, and then `a.1.csv` and so on, so that a glob for the file is likely to match.
fn numbered_before_extension(path: &Path) -> impl Iterator<Item = PathBuf> {
    let stem = path.with_extension("");
    let others = (1_u64..).map(move |number| stem.with_added_extension(number.to_string()));
    let others = others.map(|it| it.with_added_extension(path.extension().unwrap_or_default()));
    std::iter::once(path.into()).chain(others)
}
