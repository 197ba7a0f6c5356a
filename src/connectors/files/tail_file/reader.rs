//! The bytes of one file from an offset on, and the evidence that it is still the same file.

use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Read};
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::connectors::files::version::untouched_for;
use crate::processor::decompressor::Decompressor;

/// The most bytes that each half of a [`Checksums`] covers.
pub(super) const CHECKED_BYTES: usize = 1024;
const READ_BYTES: u64 = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Codec {
    Plain,
    Gzip,
    Zstd,
}

/// Checksums of a file's first line, and of the bytes just before an offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub(super) struct Checksums {
    pub first: u32,
    last: u32,
}

/// A place in a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Position {
    pub offset: u64,
    pub check: Checksums,
}

/// The error for a file that was renamed or truncated while it was looked at.
pub(super) fn moved() -> io::Error {
    ErrorKind::NotFound.into()
}

pub(super) fn is_moved(error: &io::Error) -> bool {
    error.kind() == ErrorKind::NotFound
}

pub(super) struct LogReader {
    file: Arc<File>,
    unpacked: Option<Box<dyn Read + Send>>,
    /// The file's first bytes, as far as they were read.
    pub head: Vec<u8>,
    /// What was read: the last of the `used` bytes, for the check, and then the unread ones.
    buffer: Vec<u8>,
    used: usize,
    /// The offset of the first unread byte.
    offset: u64,
    /// A plain file is read no further than this.
    pub end: u64,
    /// Why reading ended early. The bytes before the error are good.
    pub error: Option<io::Error>,
}

impl LogReader {
    /// Starts at `offset`, or at the end of a file that is shorter.
    pub fn open(file: Arc<File>, codec: Codec, offset: u64) -> io::Result<Self> {
        let unpacked: Option<Box<dyn Read + Send>> = match codec {
            Codec::Plain => None,
            Codec::Gzip => Some(Box::new(Decompressor::gzip(BufReader::new(file.clone())))),
            Codec::Zstd => Some(Box::new(Decompressor::zstd(BufReader::new(file.clone()))?)),
        };
        let end = file.metadata()?.len();
        let (head, buffer, error) = Default::default();
        let mut stream = Self { file, unpacked, head, buffer, used: 0, offset: 0, end, error };
        if codec == Codec::Plain {
            stream.offset = offset.min(end);
            stream.used = stream.offset.min(CHECKED_BYTES as u64) as usize;
            stream.head = stream.bytes_before(stream.used as u64, stream.used)?;
            stream.buffer = stream.bytes_before(stream.offset, stream.used)?;
        } else {
            while stream.offset < offset && stream.fill() {
                stream.consume((stream.unread().len() as u64).min(offset - stream.offset) as usize);
            }
        }
        Ok(stream)
    }

    pub fn offset(&self) -> u64 {
        self.offset
    }

    pub fn unread(&self) -> &[u8] {
        &self.buffer[self.used..]
    }

    pub fn consume(&mut self, len: usize) {
        self.used += len;
        self.offset += len as u64;
    }

    /// Whether any byte is unread, if need be after reading more.
    pub fn has_more(&mut self) -> bool {
        !self.unread().is_empty() || self.fill()
    }

    pub fn mark(&self) -> Position {
        let head = &self.head[..(self.head.len() as u64).min(self.offset) as usize];
        let first = head.split_inclusive(|byte| *byte == b'\n').next().unwrap_or_default();
        let last = &self.buffer[self.used.saturating_sub(CHECKED_BYTES)..self.used];
        let check = Checksums { first: crc32fast::hash(first), last: crc32fast::hash(last) };
        Position { offset: self.offset, check }
    }

    /// Adds to the unread bytes, and says whether there were any to add.
    pub fn fill(&mut self) -> bool {
        let dropped = self.used.saturating_sub(CHECKED_BYTES);
        self.buffer.drain(..dropped);
        self.used -= dropped;
        let known = self.buffer.len();
        if self.error.is_none() {
            self.error = self.read().err();
        }
        let new = &self.buffer[known..];
        self.head.extend(new.iter().take(CHECKED_BYTES - self.head.len()));
        !new.is_empty()
    }

    /// Once [`Self::fill`] has found no more: how long the file has ended there.
    pub fn quiet_for(&self) -> Duration {
        match self.file.metadata() {
            _ if self.error.is_some() => Duration::ZERO,
            _ if self.unpacked.is_some() => Duration::MAX,
            Ok(now) if now.len() == self.position() => untouched_for(&now),
            _ => Duration::ZERO,
        }
    }

    /// The offset of the first byte that is not in the buffer.
    fn position(&self) -> u64 {
        self.offset + self.unread().len() as u64
    }

    fn read(&mut self) -> io::Result<()> {
        if let Some(unpacked) = &mut self.unpacked {
            return unpacked.take(READ_BYTES).read_to_end(&mut self.buffer).map(drop);
        }
        let at = self.position();
        let len = self.end.saturating_sub(at).min(READ_BYTES);
        let new = self.bytes_before(at + len, len as usize)?;
        // Compared after the read, these bytes show that the file was not truncated and written anew.
        let known = &self.buffer[self.buffer.len().saturating_sub(CHECKED_BYTES)..];
        if len > 0 && self.bytes_before(at, known.len())? != known {
            return Err(moved());
        }
        self.buffer.extend_from_slice(&new);
        Ok(())
    }

    fn bytes_before(&self, end: u64, len: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; len];
        match self.file.read_exact_at(&mut bytes, end - len as u64) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Err(moved()),
            other => other.map(|()| bytes),
        }
    }
}
