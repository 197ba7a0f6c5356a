//! How a file appears in attributes and in the keys of the state.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use crate::model::{AttrType, Attributes, FlowFile};
use crate::processor::Relationship;

/// Declares what [`names`] gives.
pub(crate) fn with_names(relationship: Relationship) -> Relationship {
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

/// Declares what [`set_size_and_time`] sets.
pub(crate) fn with_size_and_time(relationship: Relationship) -> Relationship {
    relationship.sets("file.size", AttrType::Int).sets("file.modified", AttrType::Timestamp)
}

/// `modified` is in nanoseconds since 1970.
pub(crate) fn set_size_and_time(flowfile: &mut FlowFile, size: u64, modified: i128) {
    let modified = jiff::Timestamp::from_nanosecond(modified).unwrap_or_default();
    flowfile.set("file.size", &size.to_string());
    flowfile.set("file.modified", &modified.to_string());
}

/// A path as a key of the state.
pub(crate) fn key(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

pub(crate) fn path_of(key: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(key))
}

/// A path as text. Bytes that are not UTF-8 are written as `\xFF`, so that different names stay different.
pub(crate) fn escaped(path: &Path) -> String {
    let mut text = String::new();
    for chunk in key(path).utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().map(|byte| format!("\\x{byte:02X}")));
    }
    text
}

/// The path that was [`escaped`]. No ASCII byte is ever escaped, so this makes no slash and no dot.
pub(crate) fn unescaped(path: &Path) -> PathBuf {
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
