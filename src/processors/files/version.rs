//! Telling one version of a file from the next, and reading exactly one.

use std::fs::{File, Metadata};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use crate::model::{AttrType, FlowFile};
use crate::processor::{Relationship, Result};
use crate::store::{self, ContentWriter, disk};

const READ_BYTES: u64 = 256 << 10;

/// Times are nanoseconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub(crate) struct Version {
    pub modified: i128,
    pub len: u64,
    pub inode: u64,
    pub created: Option<u128>,
}

impl Version {
    pub fn of(metadata: &Metadata) -> Self {
        let created = metadata.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        Self {
            modified: nanoseconds(metadata.mtime(), metadata.mtime_nsec()),
            len: metadata.len(),
            inode: metadata.ino(),
            created: created.map(|time| time.as_nanos()),
        }
    }

    /// Declares what [`Self::describe`] sets.
    pub fn described(relationship: Relationship) -> Relationship {
        relationship.sets("file.size", AttrType::Int).sets("file.modified", AttrType::Timestamp)
    }

    pub fn describe(&self, flowfile: &mut FlowFile) {
        describe(flowfile, self.len, self.modified);
    }

    /// Copies the file at `path`, and says whether it was this version from start to end. The outer
    /// error is the store's.
    pub fn copy(&self, path: &Path, writer: &mut ContentWriter) -> Result<io::Result<bool>> {
        let copied = File::open(path).and_then(|file| {
            let is_same = || file.metadata().map(|now| Self::of(&now) == *self);
            Ok(is_same()? && copy_start(&file, self.len, writer)? && is_same()?)
        });
        match copied.map_err(io::Error::downcast::<store::Error>) {
            Ok(is_whole) => Ok(Ok(is_whole)),
            Err(Ok(of_store)) => Err(of_store.into()),
            Err(Err(of_file)) => Ok(Err(of_file)),
        }
    }
}

/// Copies the first `len` bytes of `file`, and says whether it had that many.
fn copy_start(file: &File, len: u64, writer: &mut ContentWriter) -> io::Result<bool> {
    let (mut buffer, mut at) = (vec![0; len.min(READ_BYTES) as usize], 0);
    while at < len {
        let part = &mut buffer[..(len - at).min(READ_BYTES) as usize];
        match file.read_exact_at(part, at) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(false),
            other => other?,
        }
        writer.write_all(part)?;
        disk::has_read(file, at..at + part.len() as u64);
        at += part.len() as u64;
    }
    Ok(true)
}

/// [`Version::describe`], for a file that is not on this machine.
pub(crate) fn describe(flowfile: &mut FlowFile, len: u64, modified: i128) {
    let modified = jiff::Timestamp::from_nanosecond(modified).unwrap_or_default();
    flowfile.set("file.size", &len.to_string());
    flowfile.set("file.modified", &modified.to_string());
}

/// How long ago a file last changed. One that is dated in the future goes by the system's own stamp.
pub(super) fn age(metadata: &Metadata) -> Duration {
    let modified = nanoseconds(metadata.mtime(), metadata.mtime_nsec());
    if modified <= now() { since(modified) } else { untouched_for(metadata) }
}

/// How long ago a file was last written, renamed or deleted.
pub(super) fn untouched_for(metadata: &Metadata) -> Duration {
    since(nanoseconds(metadata.ctime(), metadata.ctime_nsec()))
}

pub(super) fn now() -> i128 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as i128
}

fn since(time: i128) -> Duration {
    Duration::from_nanos((now() - time).clamp(0, u64::MAX.into()) as u64)
}

fn nanoseconds(seconds: i64, rest: i64) -> i128 {
    i128::from(seconds) * 1_000_000_000 + i128::from(rest)
}
