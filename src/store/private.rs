//! Taking other users' access away from a store that an older release created, or that was copied.
//!
//! `--data-dir` may name a folder with other things in it. Those keep their modes, and so does each
//! folder that holds any of them.

use std::path::Path;

use super::disk::Volume;
use super::error::Result;
use super::folder::{DAMAGED, ERASED, HISTORY, LOCK, MARK, NEW_SNAPSHOT, RESERVE, SNAPSHOT};

/// What the store and the engine keep in the data folder.
const FILES: [&str; 7] = [SNAPSHOT, NEW_SNAPSHOT, RESERVE, MARK, LOCK, ERASED, "running"];
const FOLDERS: [&str; 7] = ["log", "swap", "content", "state", HISTORY, DAMAGED, "control"];
/// The name of each file in those folders starts with a number of at least so many digits.
const LEAST_DIGITS: usize = 12;

/// A file system without modes, or a file of another owner, is no reason not to start.
pub(super) fn make_private(volume: &Volume, root: &Path) {
    let is_ours = |name: &str| FILES.contains(&name) || FOLDERS.contains(&name);
    let is_numbered = |name: &str| {
        name.bytes().take_while(u8::is_ascii_digit).count() >= LEAST_DIGITS
            || name.ends_with(".budget")
    };
    let restrict = |path: &Path| {
        let is_backup = path.ends_with(DAMAGED);
        restrict_tree(volume, path, &|name| is_backup || is_numbered(name))
    };
    if let Err(error) = restrict_folder(volume, root, is_ours, restrict) {
        tracing::warn!("other users may be able to read the store: {error}");
    }
}

fn restrict_tree(volume: &Volume, path: &Path, is_ours: &dyn Fn(&str) -> bool) -> Result<()> {
    // A folder is restricted last, so one that is private need not be looked through at each start.
    if volume.0.is_private(path) {
        return Ok(());
    }
    match volume.stat(path)? {
        Some(stat) if stat.is_folder => {
            restrict_folder(volume, path, is_ours, |path| restrict_tree(volume, path, is_ours))
        }
        Some(_) => volume.restrict(path),
        None => Ok(()),
    }
}

fn restrict_folder(
    volume: &Volume,
    folder: &Path,
    is_ours: impl Fn(&str) -> bool,
    restrict: impl Fn(&Path) -> Result<()>,
) -> Result<()> {
    let (ours, others): (Vec<_>, Vec<_>) =
        volume.list(folder)?.into_iter().partition(|name| name.to_str().is_some_and(&is_ours));
    ours.iter().try_for_each(|name| restrict(&folder.join(name)))?;
    if others.is_empty() && !volume.0.is_private(folder) { volume.restrict(folder) } else { Ok(()) }
}
