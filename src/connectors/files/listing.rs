//! Looking through a folder, and naming what is found there.

use std::ffi::OsString;
use std::fs::{self, DirEntry};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use foldhash::HashSet;

use crate::flow::Glob;
use crate::model::{AttrType, Attributes};
use crate::processor::{Error, Relationship, Session};

/// What a [`walk`] met besides files.
pub(super) struct Walked {
    /// An empty folder may be a share that is not mounted, whose files will be back.
    pub is_empty: bool,
    pub unreadable: Vec<(PathBuf, io::Error)>,
}

/// Shows `visit` all but the folders in `root`, and in the folders below it that it `enters`. Links
/// to folders are not followed, so there are no cycles. It fails if `root` itself cannot be listed.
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
            Err(error) => {
                let is_there = error.kind() != ErrorKind::NotFound;
                walked.unreadable.extend(is_there.then_some((folder, error)));
                continue;
            }
        };
        for entry in entries {
            let entry = entry?;
            walked.is_empty = false;
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                folders.extend(Some(entry.path()).filter(|path| enters(path)));
            } else {
                visit(entry.path(), &entry);
            }
        }
    }
    Ok(walked)
}

pub(super) fn unlisted(folder: &Path, error: io::Error) -> Error {
    Error::BadData(format!("cannot list {}: {error}", folder.display()))
}

/// The default of `ignore`.
pub(crate) fn hidden() -> Vec<Glob> {
    vec![Glob::fixed(".*")]
}

/// Declares what [`names`] gives.
pub(crate) fn named(relationship: Relationship) -> Relationship {
    relationship
        .sets("filename", AttrType::String)
        .sets("path", AttrType::String)
        .sets("absolute.path", AttrType::String)
}

/// The attributes that say where `file` is, which was found below `root`.
pub(crate) fn names(root: &Path, file: &Path) -> Attributes {
    let folder = file.parent().unwrap_or(file);
    let relative = folder.strip_prefix(root).ok().filter(|it| *it != Path::new(""));
    let mut names = Attributes::default();
    names.append("filename", &escaped(file.file_name().unwrap_or_default().as_ref()));
    names.append("path", &escaped(&relative.unwrap_or(".".as_ref()).join("")));
    names.append("absolute.path", &escaped(&folder.join("")));
    names
}

/// A path as a key of the state.
pub(crate) fn key(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

/// A path as text. Bytes that are not UTF-8 are written as `\xFF`, so that two names stay two.
pub(crate) fn escaped(path: &Path) -> String {
    let mut text = String::new();
    for chunk in key(path).utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().map(|byte| format!("\\x{byte:02X}")));
    }
    text
}

/// The path that was [`escaped`]. No ASCII byte is ever escaped, so this makes no slash and no dot.
pub(super) fn unescaped(path: &Path) -> PathBuf {
    let mut bytes = Vec::new();
    let mut rest = key(path);
    while let [first, others @ ..] = rest {
        let digits = rest.strip_prefix(b"\\x").and_then(|it| str::from_utf8(it.get(..2)?).ok());
        let byte = digits.and_then(|it| u8::from_str_radix(it, 16).ok());
        let byte = byte.filter(|byte| !byte.is_ascii());
        bytes.push(byte.unwrap_or(*first));
        rest = if byte.is_some() { &rest[4..] } else { others };
    }
    OsString::from_vec(bytes).into()
}

/// The files whose trouble was reported in the last pass, and in this one. Every pass tries again,
/// but says so only once.
#[derive(Default)]
pub(crate) struct Reported([HashSet<PathBuf>; 2]);

impl Reported {
    pub fn begin_pass(&mut self) {
        self.0 = [std::mem::take(&mut self.0[1]), HashSet::default()];
    }

    pub fn report(&mut self, action: &str, path: &Path, error: &io::Error, session: &mut Session) {
        if self.0[1].insert(path.into()) && !self.0[0].contains(path) {
            session.report(format!("cannot {action} {path:?}: {error}"));
        }
    }
}
