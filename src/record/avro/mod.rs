//! What reading and writing Avro share. `arrow-avro` decodes and encodes the records.
//!
//! The container around the records is handled here. The crate's reader unpacks a block of any size,
//! and its writer puts a random marker in each file.

pub(super) mod codec;
mod fields;
mod rewrite;
mod schema;

use std::io::{self, Read};

pub(super) use self::schema::{Schema, Shape, Type, full_name};
use super::unfit;

/// The most bytes in a block, packed or not, and in the header.
pub(super) const MAX_BLOCK_BYTES: usize = 64 << 20;
pub(super) const MAGIC: &[u8; 4] = b"Obj\x01";

pub(super) fn push_long(number: i64, out: &mut Vec<u8>) {
    let mut rest = (number << 1 ^ number >> 63).cast_unsigned();
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}

pub(super) fn push_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    push_long(bytes.len() as i64, out);
    out.extend_from_slice(bytes);
}

#[inline]
pub(super) fn read_array<const N: usize>(input: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    match input.read_exact(&mut bytes) {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Err(cut_short()),
        other => other.map(|()| bytes),
    }
}

#[inline]
pub(super) fn read_long(input: &mut impl Read) -> io::Result<i64> {
    let mut bits = 0_u64;
    for shift in (0..u64::BITS).step_by(7) {
        let [byte] = read_array(input)?;
        bits |= u64::from(byte & 0x7F) << shift;
        if byte < 0x80 {
            return Ok((bits >> 1).cast_signed() ^ -(bits & 1).cast_signed());
        }
    }
    Err(damaged("a number has more than 64 bits"))
}

/// A length, a count or an index.
#[inline]
pub(super) fn read_size(input: &mut impl Read) -> io::Result<usize> {
    usize::try_from(read_long(input)?).map_err(|_| damaged("a size is negative"))
}

/// Bytes with their length in front.
#[inline]
pub(super) fn take_bytes<'a>(input: &mut &'a [u8]) -> io::Result<&'a [u8]> {
    let length = read_size(input)?;
    input.split_off(..length).ok_or_else(cut_short)
}

pub(super) fn cut_short() -> io::Error {
    damaged("it ends too soon")
}

pub(super) fn damaged(how: impl std::fmt::Display) -> io::Error {
    unfit(format!("the Avro data is damaged: {how}"))
}

pub(super) fn within_limit(bytes: usize) -> io::Result<usize> {
    if bytes > MAX_BLOCK_BYTES {
        let limit = MAX_BLOCK_BYTES >> 20;
        return Err(unfit(format!("an Avro block is past the limit of {limit} MiB")));
    }
    Ok(bytes)
}
