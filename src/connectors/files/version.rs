//! Telling one version of a file from the next.

use std::fs::Metadata;
use std::hash::BuildHasher;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// Times are nanoseconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Version {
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

    /// A short stand-in for comparisons. It may differ between releases, so it is never stored.
    pub fn fingerprint(&self) -> u64 {
        foldhash::quality::FixedState::default().hash_one(self)
    }

    /// Whether both are versions of one file, and not just of one name.
    pub fn is_same_file(&self, other: &Self) -> bool {
        (self.inode, self.created) == (other.inode, other.created)
    }
}

/// Whether `folder` was made after a file in it was `created`. The file is then gone, or the folder
/// was restored or copied with it.
pub(super) fn is_younger_than(folder: &Path, created: Option<u128>) -> bool {
    created.is_some() && folder.metadata().is_ok_and(|it| Version::of(&it).created > created)
}

/// How long ago a file last changed. For a modification time in the future, the ctime counts.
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
