//! Reading exactly one version of a file, and what is remembered of it.

use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use xxhash_rust::xxh3::Xxh3Default;

use super::version::Version;
use crate::processor::state::to_json;
use crate::store::{ContentWriter, disk};

const READ_BYTES: u64 = 256 << 10;

/// A file as it was taken. The state holds its fields as a list, which is short, or by their names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub(super) struct Stored {
    modified: i128,
    len: u64,
    inode: u64,
    created: Option<u128>,
    /// See [`stamp`].
    pub stamp: Option<u32>,
    /// The XXH3 of its bytes, if they were read.
    pub digest: Option<u64>,
    /// Whether a writer came back to it between the read and its deletion.
    #[serde(default)]
    pub was_reopened: bool,
}

impl Stored {
    pub fn of(metadata: &Metadata, digest: Option<u64>) -> Self {
        let Version { modified, len, inode, created } = Version::of(metadata);
        Self {
            modified,
            len,
            inode,
            created,
            stamp: Some(stamp(metadata)),
            digest,
            was_reopened: false,
        }
    }

    pub fn version(&self) -> Version {
        let Self { modified, len, inode, created, .. } = *self;
        Version { modified, len, inode, created }
    }

    pub fn encode(&self) -> Vec<u8> {
        let Self { modified, len, inode, created, stamp, digest, was_reopened } = *self;
        if was_reopened {
            return to_json(&(modified, len, inode, created, stamp, digest, true));
        }
        to_json(&(modified, len, inode, created, stamp, digest))
    }

    /// Whether nothing at all has happened to the file.
    pub fn is_current(&self, metadata: &Metadata) -> bool {
        self.version() == Version::of(metadata) && self.stamp.is_none_or(|it| it == stamp(metadata))
    }

    /// Whether `now` has the same bytes. Without both digests, the modification times are compared.
    pub fn has_bytes_of(&self, now: &Self) -> bool {
        let digests = self.digest.zip(now.digest);
        self.len == now.len && digests.map_or(self.modified == now.modified, |(a, b)| a == b)
    }
}

/// The low bits of the time of a file's last change, which no writer can set back.
fn stamp(metadata: &Metadata) -> u32 {
    metadata.ctime().wrapping_mul(1_000_000_000).wrapping_add(metadata.ctime_nsec()) as u32
}

/// A file that is open for reading, with its metadata from that moment.
pub(super) struct Opened {
    pub path: PathBuf,
    pub file: File,
    pub metadata: Metadata,
}

impl Opened {
    pub fn at(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        Ok(Self { path: path.into(), metadata: file.metadata()?, file })
    }

    pub fn version(&self) -> Version {
        Version::of(&self.metadata)
    }

    /// Copies it from byte `start` on. `None` if it changed meanwhile.
    pub fn copy(&self, start: u64, writer: &mut ContentWriter) -> io::Result<Option<Stored>> {
        self.read(self.metadata.len(), |part, at| {
            writer.write_all(&part[start.saturating_sub(at).min(part.len() as u64) as usize..])?;
            disk::has_read(&self.file, at..at + part.len() as u64);
            Ok(())
        })
    }

    /// Reads it only for its digest. `None` if it changed meanwhile.
    pub fn digest(&self) -> io::Result<Option<Stored>> {
        self.read(self.metadata.len(), |_, _| Ok(()))
    }

    /// Whether it is the same file that was `stored`, with more bytes after those.
    pub fn has_grown_from(&self, stored: &Stored) -> io::Result<bool> {
        Ok(stored.version().is_same_file(&self.version())
            && stored.len < self.metadata.len()
            && self.read(stored.len, |_, _| Ok(()))?.is_some_and(|it| it.digest == stored.digest))
    }

    /// Whether it is the same file that was `stored`, and has the same bytes.
    pub fn is(&self, stored: &Stored) -> io::Result<bool> {
        let then = stored.version();
        let now = self.version();
        Ok(stored.is_current(&self.metadata)
            || then.is_same_file(&now)
                && then.len == now.len
                && self.digest()?.is_some_and(|now| stored.has_bytes_of(&now)))
    }

    /// Whether it is unchanged, and is what `path` names.
    pub fn is_unchanged_at(&self, path: &Path) -> io::Result<bool> {
        let now = self.file.metadata()?;
        let named = fs::symlink_metadata(path)?;
        // Some network file systems give a renamed file a new inode number.
        Ok(self.is_like(&now) && (named.is_symlink() || named.ino() == now.ino()))
    }

    fn is_like(&self, now: &Metadata) -> bool {
        let then = self.version();
        let now = Version::of(now);
        (then.modified, then.len) == (now.modified, now.len)
    }

    /// Calls `visit` with each part of the first `len` bytes, with its offset.
    fn read(
        &self,
        len: u64,
        mut visit: impl FnMut(&[u8], u64) -> io::Result<()>,
    ) -> io::Result<Option<Stored>> {
        let mut digest = Xxh3Default::new();
        let mut buffer = vec![0; len.min(READ_BYTES) as usize];
        let mut at = 0;
        while at < len {
            let part = &mut buffer[..(len - at).min(READ_BYTES) as usize];
            match self.file.read_exact_at(part, at) {
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(None),
                other => other?,
            }
            digest.update(part);
            visit(part, at)?;
            at += part.len() as u64;
        }
        let is_whole = self.is_like(&self.file.metadata()?);
        Ok(is_whole.then(|| Stored::of(&self.metadata, Some(digest.digest()))))
    }
}
