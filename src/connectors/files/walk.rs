//! Listing the files below a folder.

use std::fs::{self, DirEntry};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

/// What a [`walk`] met besides files.
pub(super) struct Walked {
    /// An empty folder may be a share that is not mounted, whose files will be back.
    pub is_empty: bool,
    pub unreadable: Vec<(PathBuf, io::Error)>,
}

/// Calls `visit` for each file in `root`, and in the subfolders that `enters` accepts. Links to folders
/// are not followed, so there are no cycles. Fails if `root` itself cannot be listed.
pub(super) fn walk(
    root: &Path,
    enters: impl Fn(&Path) -> bool,
    mut visit: impl FnMut(PathBuf, &DirEntry),
) -> io::Result<Walked> {
    let mut walked = Walked { is_empty: true, unreadable: Vec::new() };
    let mut folders = vec![root.to_path_buf()];
    while let Some(folder) = folders.pop() {
        let entries = match fs::read_dir(&folder) {
            Ok(entries) => entries,
            Err(error) if folder == root => return Err(error),
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            Err(error) => {
                walked.unreadable.push((folder, error));
                continue;
            }
        };
        for entry in entries {
            let entry = entry?;
            walked.is_empty = false;
            let path = entry.path();
            if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                visit(path, &entry);
            } else if enters(&path) {
                folders.push(path);
            }
        }
    }
    Ok(walked)
}
