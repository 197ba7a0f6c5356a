//! A look at the pages of a column before the `parquet` crate has them. The crate allocates whatever
//! a page's header claims.

use std::io::{self, Read};

use flate2::bufread::MultiGzDecoder;
use parquet::basic::{Compression, Type};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};

use super::MAX_PART_BYTES;
use super::input::InputAt;
use super::thrift::{count, each_field, skip};

/// How many bytes are read to find a header. Only one with long statistics needs the later sizes.
const HEADER_BYTES: [u64; 3] = [1 << 10, 128 << 10, 16 << 20];
/// The memory of one decoded value, at most, besides its text.
pub(super) const VALUE_BYTES: usize = 32;
/// The memory of the two lengths that the delta encodings of text decode for each value at once.
const LENGTHS_BYTES: usize = 8;
/// The memory of zstd's decoder, of which each column has one.
const ZSTD_BYTES: usize = 96 << 10;
/// How many bytes one byte can stand for.
const GZIP_RATIO: usize = 1032;
const LZ4_RATIO: usize = 255;
const BROTLI_BUFFER_BYTES: usize = 4096;
const LZ4_FRAME: &[u8] = b"\x04\x22\x4D\x18";

/// The memory that reading one column of a row group takes.
#[derive(Default)]
pub(super) struct Pages {
    /// Its dictionary, its decoder and its largest page.
    pub held: usize,
    /// The most memory that the values of any page take on average.
    pub per_value: usize,
    /// Whether it has text in a delta encoding.
    pub has_deltas: bool,
    /// The bytes that its pages take in the file.
    pub len: u64,
}

#[derive(Default)]
struct Header {
    unpacked: usize,
    stored: usize,
    values: usize,
    /// The bytes at its start that are not compressed.
    levels: usize,
    is_dictionary: bool,
    has_deltas: bool,
}

impl Pages {
    pub fn of(file: &InputAt, column: &ColumnChunkMetaData) -> Result<Self> {
        let (mut at, len) = column.byte_range();
        let mut pages = Self { per_value: VALUE_BYTES, ..Self::default() };
        let end = at.saturating_add(len);
        let mut largest = 0;
        if matches!(column.compression(), Compression::ZSTD(_)) {
            pages.held = ZSTD_BYTES;
        }
        while at < end {
            let (page, start) = Header::read(file, at)?;
            let size = page.stored.max(page.unpacked);
            let bytes = size + page.values * page.bytes_per_value();
            if bytes > MAX_PART_BYTES || page.may_outgrow(file, start, column.compression())? {
                return Err(ParquetError::General(format!(
                    "a page of the column {} unpacks past the limit of {} MiB",
                    column.column_path(),
                    MAX_PART_BYTES >> 20
                )));
            } else if page.is_dictionary {
                pages.held += bytes;
            } else {
                largest = largest.max(bytes);
                pages.per_value = pages.per_value.max(size / page.values.max(1) + VALUE_BYTES);
            }
            pages.has_deltas |= page.has_deltas;
            pages.len += start + page.stored as u64 - at;
            at = start + page.stored as u64;
        }
        // A null takes as much room as a value.
        if column.column_type() == Type::FIXED_LEN_BYTE_ARRAY {
            let width = column.column_descr().type_length().unsigned_abs() as usize;
            pages.per_value = pages.per_value.max(width);
        }
        Ok(Self { held: pages.held + largest, ..pages })
    }
}

impl Header {
    /// The header at `at`, and where its page starts.
    fn read(file: &InputAt, at: u64) -> Result<(Self, u64)> {
        for most in HEADER_BYTES {
            let bytes = file.get_bytes(at, most.min(file.len().saturating_sub(at)) as usize)?;
            let mut rest = &bytes[..];
            if let Some(header) = Self::parse(&mut rest) {
                return Ok((header, at + (bytes.len() - rest.len()) as u64));
            }
        }
        Err(ParquetError::General(format!("the header of the page at byte {at} is damaged")))
    }

    /// The numbers are those of `PageHeader` in the format's `parquet.thrift`.
    fn parse(data: &mut &[u8]) -> Option<Self> {
        const DATA: i64 = 5;
        const DICTIONARY: i64 = 7;
        const DATA_V2: i64 = 8;
        const DELTA_ENCODINGS: [usize; 2] = [6, 7];
        let mut page = Self::default();
        each_field(data, |data, part, kind| match part {
            2 => count(data).map(|bytes| page.unpacked = bytes),
            3 => count(data).map(|bytes| page.stored = bytes),
            DATA | DICTIONARY | DATA_V2 => each_field(data, |data, number, kind| {
                page.is_dictionary |= part == DICTIONARY;
                match (part, number) {
                    (_, 1) => page.values = page.values.max(count(data)?),
                    (DATA, 2) | (DATA_V2, 4) => {
                        page.has_deltas |= DELTA_ENCODINGS.contains(&count(data)?);
                    }
                    (DATA_V2, 5 | 6) => page.levels += count(data)?,
                    _ => skip(data, kind, 0)?,
                }
                Some(())
            }),
            _ => skip(data, kind, 0),
        })?;
        Some(page)
    }

    /// The memory that the crate takes for each value as soon as it opens the page.
    fn bytes_per_value(&self) -> usize {
        if self.is_dictionary { VALUE_BYTES } else { usize::from(self.has_deltas) * LENGTHS_BYTES }
    }

    /// Whether the page could unpack past the limit, whatever it claims. With three codecs the crate
    /// compares the sizes only afterwards.
    fn may_outgrow(&self, file: &InputAt, start: u64, codec: Compression) -> Result<bool> {
        let packed = || {
            let page = file.get_bytes(start, self.stored);
            page.map(|page| page.slice(self.levels.min(self.stored)..))
        };
        Ok(match codec {
            Compression::GZIP(_) if self.stored > MAX_PART_BYTES / GZIP_RATIO => {
                outgrows(MultiGzDecoder::new(&packed()?[..]))
            }
            Compression::BROTLI(_) => {
                outgrows(brotli::Decompressor::new(&packed()?[..], BROTLI_BUFFER_BYTES))
            }
            Compression::LZ4 if self.stored > 2 * MAX_PART_BYTES / LZ4_RATIO => {
                packed()?.starts_with(LZ4_FRAME)
            }
            _ => false,
        })
    }
}

fn outgrows(decoder: impl Read) -> bool {
    let limit = MAX_PART_BYTES as u64;
    io::copy(&mut decoder.take(limit + 1), &mut io::sink()).is_ok_and(|len| len > limit)
}
