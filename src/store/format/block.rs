//! The checksummed envelope around every record: `length, CRC, number, synced, payload`.
//!
//! The CRC takes in the payload first, so that the costly part is done before the log's lock is
//! taken, and the file's salt last, so that a block of another file, or one that lies inside a
//! user's data, never passes. Numbers start at 1, so zeros are never a block.

use std::ops::Range;

use bincode::config::{Configuration, Limit, LittleEndian, Varint};
use bincode::enc::write::Writer;
use bincode::error::EncodeError;
use bincode::{Decode, Encode};

use super::{Header, MAX_BLOCK_BYTES, Malformed, u32_at, u64_at};
use crate::store::disk::Handle;
use crate::store::error::{Error, Result};

const HEAD_BYTES: usize = 24;
/// This bit of a frame's length says that the frame counts only together with the next one.
const CONTINUED: u32 = 1 << 31;

/// bincode's limit counts decoded bytes, and keeps a wrong length from being allocated.
const CODEC: Configuration<LittleEndian, Varint, Limit<{ 16 * MAX_BLOCK_BYTES }>> =
    bincode::config::standard().with_limit();

/// An encoded record that still lacks its place in a file.
pub(in crate::store) struct Unsealed {
    bytes: Vec<u8>,
    crc: crc32fast::Hasher,
    pub is_continued: bool,
}

impl Unsealed {
    /// Encodes `record`, which takes about `size_hint` bytes.
    pub fn new(record: &impl Encode, size_hint: usize) -> Result<Self> {
        let mut bytes = Vec::with_capacity(HEAD_BYTES + 256 + size_hint);
        bytes.resize(HEAD_BYTES, 0);
        let written = bincode::encode_into_writer(record, Appending(&mut bytes), CODEC);
        if written.is_err() || bytes.len() - HEAD_BYTES > MAX_BLOCK_BYTES {
            return Err(Error::TooLarge(bytes.len()));
        }
        let mut crc = crc32fast::Hasher::new();
        crc.update(&bytes[HEAD_BYTES..]);
        Ok(Self { bytes, crc, is_continued: false })
    }

    pub fn len(&self) -> u64 {
        self.bytes.len() as u64
    }

    /// The bytes to write.
    pub fn seal(&mut self, number: u64, synced: u64, salt: u64) -> &[u8] {
        let flag = if self.is_continued { CONTINUED } else { 0 };
        let len = (self.bytes.len() - HEAD_BYTES) as u32 | flag;
        let crc = finish(self.crc.clone(), len, number, synced, salt);
        self.bytes[..4].copy_from_slice(&len.to_le_bytes());
        self.bytes[4..8].copy_from_slice(&crc.to_le_bytes());
        self.bytes[8..16].copy_from_slice(&number.to_le_bytes());
        self.bytes[16..24].copy_from_slice(&synced.to_le_bytes());
        &self.bytes
    }
}

/// Unlike `io::Write`, this cannot fail, so each number comes down to a few instructions.
struct Appending<'a>(&'a mut Vec<u8>);

impl Writer for Appending<'_> {
    #[inline(always)]
    fn write(&mut self, bytes: &[u8]) -> Result<(), EncodeError> {
        self.0.extend_from_slice(bytes);
        Ok(())
    }
}

fn finish(mut crc: crc32fast::Hasher, len: u32, number: u64, synced: u64, salt: u64) -> u32 {
    crc.update([u64::from(len), number, synced, salt].map(u64::to_le_bytes).as_flattened());
    crc.finalize()
}

/// A block that passed its checksum.
pub(in crate::store) struct Block<'a> {
    /// In the log, the frame's sequence number; in other files, the block's own offset.
    pub number: u64,
    /// In the log and the snapshot, the last frame that was known to be durable when this was
    /// written. In a swap file, how many entries come before this block.
    pub synced: u64,
    pub payload: &'a [u8],
    is_continued: bool,
}

impl<'a> Block<'a> {
    /// The block at the start of `bytes`, if it is whole and `plausible` holds for its number.
    fn parse(bytes: &'a [u8], salt: u64, plausible: impl Fn(u64) -> bool) -> Option<Self> {
        let number = u64_at(bytes, 8).filter(|number| *number > 0 && plausible(*number))?;
        let len = u32_at(bytes, 0)?;
        let stored = u32_at(bytes, 4)?;
        let synced = u64_at(bytes, 16)?;
        let payload = bytes.get(HEAD_BYTES..)?.get(..(len & !CONTINUED) as usize)?;
        let mut crc = crc32fast::Hasher::new();
        crc.update(payload);
        let is_whole = finish(crc, len, number, synced, salt) == stored;
        is_whole.then_some(Self { number, synced, payload, is_continued: len & CONTINUED != 0 })
    }

    /// Its size in the file.
    pub fn len(&self) -> u64 {
        (HEAD_BYTES + self.payload.len()) as u64
    }

    /// Reads only as much as `T` takes.
    pub fn decode_start<T: Decode<()>>(&self) -> Result<T, Malformed> {
        bincode::decode_from_slice(self.payload, CODEC).map(|(it, _)| it).map_err(|_| Malformed)
    }

    pub fn decode<T: Decode<()>>(&self) -> Result<T, Malformed> {
        match bincode::decode_from_slice(self.payload, CODEC) {
            Ok((record, len)) if len == self.payload.len() => Ok(record),
            _ => Err(Malformed),
        }
    }
}

/// Reads the record at `offset` of a file that is not a segment, and returns the offset after it.
pub(in crate::store) fn read_block<T: Decode<()>>(
    file: &Handle,
    offset: u64,
    salt: u64,
) -> Result<(T, u64)> {
    let mut len = [0; 4];
    file.read_at(&mut len, offset)?;
    let end = offset + HEAD_BYTES as u64 + u64::from(u32::from_le_bytes(len));
    Ok((read_block_in(file, offset..end, salt)?, end))
}

/// The same in one read, for a record whose end is known.
pub(in crate::store) fn read_block_in<T: Decode<()>>(
    file: &Handle,
    place: Range<u64>,
    salt: u64,
) -> Result<T> {
    let offset = place.start;
    let bad = || file.damaged(offset, "a block fails its checksum");
    if place.end.wrapping_sub(offset) > (HEAD_BYTES + MAX_BLOCK_BYTES) as u64 {
        return Err(bad().into());
    }
    let bytes = file.read(place)?;
    let block = Block::parse(&bytes, salt, |number| number == offset).ok_or_else(bad)?;
    Ok(block.decode().map_err(|_| file.damaged(offset, Malformed::WHAT))?)
}

/// The first place from `offset` on that may be a block of a file that is not a segment, with its
/// `synced`. It reads a window at a time, since a merged swap file can be larger than memory.
pub(in crate::store) fn find_block(file: &Handle, mut offset: u64) -> Result<Option<(u64, u64)>> {
    const WINDOW_BYTES: u64 = 64 << 10;
    let len = file.stat()?.len;
    while len.saturating_sub(offset) >= HEAD_BYTES as u64 {
        let window = file.read(offset..len.min(offset + WINDOW_BYTES))?;
        for head in window.windows(HEAD_BYTES) {
            if u64_at(head, 8) == Some(offset) {
                return Ok(u64_at(head, 16).map(|synced| (offset, synced)));
            }
            offset += 1;
        }
    }
    Ok(None)
}

/// The blocks of a whole file, with their offsets. After damage it searches for the next block.
/// Zeros at the end are unused room. Block numbers lie within the file's length of `first`.
/// `None` stands for bytes that are no block, up to the next block or the end.
pub(in crate::store) fn scan(
    file: &[u8],
    salt: u64,
    first: u64,
) -> impl Iterator<Item = (u64, Option<Block<'_>>)> {
    let used = file.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1);
    let plausible = move |number: u64| number.wrapping_sub(first) <= file.len() as u64;
    let mut at = Header::BYTES;
    std::iter::from_fn(move || {
        let start = Some(at).filter(|at| *at < used)?;
        if let Some(block) = Block::parse(&file[at..], salt, plausible) {
            at += block.len() as usize;
            return Some((start as u64, Some(block)));
        }
        let next = (at + 1..used).find(|at| Block::parse(&file[*at..], salt, plausible).is_some());
        at = next.unwrap_or(used);
        Some((start as u64, None))
    })
}

/// As [`scan`] for a segment, in the *groups* of frames that count together or not at all. Most
/// groups are one frame. `None` also stands for a group that lacks its end.
pub(in crate::store) fn groups(
    segment: &[u8],
    salt: u64,
    first: u64,
) -> impl Iterator<Item = (u64, Option<Vec<Block<'_>>>)> {
    let mut frames = scan(segment, salt, first).peekable();
    std::iter::from_fn(move || {
        let (offset, mut next) = frames.next()?;
        let mut group = Vec::new();
        while let Some(frame) = next {
            let Block { number, is_continued, .. } = frame;
            group.push(frame);
            if !is_continued {
                return Some((offset, Some(group)));
            }
            let follows = |frame: &Block| frame.number == number + 1;
            next = frames.next_if(|(_, it)| it.as_ref().is_some_and(follows)).and_then(|it| it.1);
        }
        Some((offset, None))
    })
}
