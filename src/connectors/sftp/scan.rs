//! One look at a folder on the server.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};
use ssh2::FileStat;

use super::connection::{Connection, has_type};
use super::folder::SftpFolder;
use super::state::Version;
use crate::connectors::common::folder::{NewFile, Rules, Scan, cannot_list};
use crate::processor::Result;

/// `known` are the files that were taken. Also returns those of them that are gone.
pub(super) fn scan(
    server: &Connection,
    rules: &Rules,
    known: &HashMap<PathBuf, Version>,
) -> Result<(Scan<SftpFolder>, Vec<PathBuf>)> {
    let mut scan = Scan::new();
    // One folder has many spellings, and only the server knows which are the same.
    let done = rules.after.done_folder().and_then(|it| server.realpath(it).ok());
    let is_done = |folder: &Path| done.is_some() && server.realpath(folder).ok() == done;
    let mut folders = vec![rules.root.clone()];
    let mut is_empty = true;
    let mut unseen: HashSet<_> = known.keys().map(PathBuf::as_path).collect();
    while let Some(folder) = folders.pop() {
        for entry in server.entries(&folder) {
            let (name, stat) = match server.sort(entry)? {
                Ok(entry) => entry,
                Err(error) if folder == rules.root => {
                    return Err(cannot_list(server.url(&folder), error));
                }
                Err(error) if error.kind() == ErrorKind::NotFound => break,
                Err(error) => {
                    unseen.retain(|file| !file.starts_with(&folder));
                    scan.unreadable.push((folder.clone(), error));
                    break;
                }
            };
            // Besides `.` and `..`, this leaves out a name that would lead to another folder.
            if name.file_name() != Some(name.as_os_str()) {
                continue;
            }
            let path = folder.join(name);
            is_empty = false;
            unseen.remove(&*path);
            if let Some(file) = rules.set_aside_from(&path) {
                unseen.remove(&*file);
                let stored = known.get(&file).copied();
                scan.set_aside.push((file, stored));
            } else if rules.ignores(&path) {
                continue;
            } else if is_folder(server, &path, &stat) {
                if rules.selection.recurse && !is_done(&path) {
                    folders.push(path);
                }
            } else if rules.wants(&path)
                && let Err(error) = sort_file(server, rules, &path, stat, known, &mut scan)
            {
                server.check_alive(&error)?;
                scan.unreadable.push((path, error));
            }
        }
    }
    scan.keep_oldest();
    // An empty folder may be a disk that the server has not mounted.
    let gone = if is_empty { Vec::new() } else { unseen.into_iter().map(Into::into).collect() };
    Ok((scan, gone))
}

/// Adds a file to the scan as stored or new, or leaves it out.
fn sort_file(
    server: &Connection,
    rules: &Rules,
    path: &Path,
    stat: FileStat,
    known: &HashMap<PathBuf, Version>,
    scan: &mut Scan<SftpFolder>,
) -> io::Result<()> {
    let stat = if stat.file_type().is_symlink() { server.look(path)? } else { Some(stat) };
    let Some(stat) = stat.filter(|it| it.is_file() || !has_type(it)) else { return Ok(()) };
    let listed = Version::of(&stat);
    match (known.get(path).filter(|it| it.is_listed_as(&stat)), rules.marker_of(path)) {
        (Some(_), _) if rules.after.keeps() => {}
        (Some(stored), _) => scan.stored.push((path.into(), *stored)),
        (None, Some(marker)) if server.look(&marker)?.is_none() => {}
        (None, _) => {
            let modified = i128::from(listed.modified) * 1_000_000_000;
            let content_bytes = listed.len.unwrap_or(0);
            scan.add(NewFile { path: path.into(), modified, content_bytes, listed });
        }
    }
    Ok(())
}

/// Where the server gives no type, a folder is whatever has execute permission and can be listed.
fn is_folder(server: &Connection, path: &Path, stat: &FileStat) -> bool {
    if has_type(stat) {
        return stat.is_dir();
    }
    match server.stat(path).ok().filter(has_type) {
        Some(stat) => stat.is_dir(),
        None => stat.perm.is_none_or(|it| it & 0o111 != 0) && server.opendir(path).is_ok(),
    }
}
