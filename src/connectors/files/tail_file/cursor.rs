//! What is remembered of each file. The state holds a [`Cursor`] under each file's number, and
//! the [`Baseline`](super::selection::Baseline).

use std::fs::File;
use std::sync::Arc;
use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::header::Header;
use super::reader::{Checksums, Position};
use super::selection::Relevance;
use crate::connectors::files::version::{Version, now};

pub(super) const BASELINE_KEY: &[u8] = b"outset";

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct Cursor {
    /// The `directory` that it was read in. If empty, the one that the outset names.
    pub folder: String,
    /// The path of the log below `directory`.
    pub log: String,
    /// How many bytes were taken. They are counted before decoding, and after decompressing.
    pub offset: u64,
    /// A cursor that a user has set may have none, and then matches any content.
    pub check: Option<Checksums>,
    /// The device is not kept, since its number may change with each mount.
    pub inode: u64,
    pub created: Option<u128>,
    /// The file's size on disk at the last look.
    pub size: u64,
    /// When the last bytes were taken, in nanoseconds since 1970.
    pub read_at: i128,
    /// Whether `offset` lies inside a line that is too long.
    pub in_long_line: bool,
    /// Whether the file is rotated, and was read to its end.
    pub finished: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub header: Option<Header>,
}

impl Cursor {
    pub fn is_at(&self, mark: Position) -> bool {
        self.offset == mark.offset && self.check.is_none_or(|check| check == mark.check)
    }

    pub fn move_to(&mut self, mark: Position) {
        if mark.offset != self.offset {
            self.read_at = now();
        }
        self.offset = mark.offset;
        self.check = Some(mark.check);
    }

    pub fn bind(&mut self, file: Version) {
        self.finished &= self.size == file.len;
        self.inode = file.inode;
        self.created = file.created;
        self.size = file.len;
    }
}

/// A cursor, with what is known of its file only in memory.
#[derive(Default)]
pub(super) struct Followed {
    pub cursor: Cursor,
    pub relevance: Relevance,
    /// Kept open, so that it can be finished if it is deleted or moved out of the folder.
    pub held: Option<Arc<File>>,
    /// The version that was read to its end, and whether the file was live then.
    pub settled: Option<(Version, bool)>,
    /// Since when the end of this rotated file has kept the later ones waiting.
    pub awaited_since: Option<Instant>,
}
