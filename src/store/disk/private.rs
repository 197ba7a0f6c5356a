//! Files and folders that only their owner can use, whatever the umask.

use std::fs;
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use super::Mode;

const FILE_MODE: u32 = 0o600;
const FOLDER_MODE: u32 = 0o700;
/// The bits of a mode that say who may read, write and enter.
const ACCESS: u32 = 0o777;

/// Creates or empties a private file.
pub(crate) fn create_private_file(path: &Path) -> io::Result<fs::File> {
    open(path, Mode::Replace)
}

/// Creates a private folder, and plain ones above it. One that is there stays as it is.
pub(crate) fn create_private_folder(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        return Ok(());
    }
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    create_folder(path)
}

pub(super) fn open(path: &Path, mode: Mode) -> io::Result<fs::File> {
    let file = super::real::options(mode).mode(FILE_MODE).open(path)?;
    if !matches!(mode, Mode::Read | Mode::Write) {
        // The file may be an old one, and a umask can take the owner's rights too. Some file
        // systems have no modes.
        let _ = file.set_permissions(fs::Permissions::from_mode(FILE_MODE));
    }
    Ok(file)
}

fn private_mode(of: &fs::Metadata) -> u32 {
    if of.is_dir() { FOLDER_MODE } else { FILE_MODE }
}

pub(super) fn create_folder(path: &Path) -> io::Result<()> {
    fs::DirBuilder::new().mode(FOLDER_MODE).create(path)?;
    let _ = restrict(path);
    Ok(())
}

pub(super) fn is_private(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|it| it.permissions().mode() & ACCESS == private_mode(&it))
}

pub(super) fn restrict(path: &Path) -> io::Result<()> {
    fs::set_permissions(path, fs::Permissions::from_mode(private_mode(&fs::metadata(path)?)))
}
