//! Avro object container files, in which every field may be null.

use std::io::{self, Write};

use md5::{Digest, Md5};
use serde_json::json;

use super::{Columns, Compression};
use crate::flow::words::quoted;
use crate::record::avro::{MAGIC, push_bytes, push_long};
use crate::record::{Kind, unfit};

/// A block ends once it has this many bytes or records.
const BLOCK_BYTES: usize = 256 << 10;
const BLOCK_RECORDS: i64 = 16_384;
/// Each encoded record has its length in front, in so many bytes.
const LENGTH_BYTES: usize = size_of::<usize>();

/// Appends a record that has these `cells` in columns of these `kinds`.
pub(super) fn push_record<'a>(
    kinds: impl Iterator<Item = Kind>,
    cells: impl Iterator<Item = (Kind, &'a str)>,
    out: &mut Vec<u8>,
) -> io::Result<()> {
    let start = out.len();
    out.extend([0; LENGTH_BYTES]);
    for (column, (kind, text)) in kinds.zip(cells) {
        let misfit = || unfit(format!("{} does not fit the type of its column", quoted(text)));
        push_long(kind.has_value().into(), out);
        match column {
            _ if !kind.has_value() => {}
            Kind::Int => push_long(text.parse().map_err(|_| misfit())?, out),
            Kind::Decimal => out.extend(text.parse::<f64>().map_err(|_| misfit())?.to_le_bytes()),
            Kind::Bool => out.push((text == "true").into()),
            Kind::Timestamp => push_long(super::columns::micros(text).ok_or_else(misfit)?, out),
            _ => push_bytes(text.as_bytes(), out),
        }
    }
    let length = out.len() - start - LENGTH_BYTES;
    out[start..start + LENGTH_BYTES].copy_from_slice(&length.to_le_bytes());
    Ok(())
}

/// Each of the records that [`push_record`] has made.
pub(super) fn records(mut encoded: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let length;
        (length, encoded) = encoded.split_first_chunk()?;
        encoded.split_off(..usize::from_le_bytes(*length))
    })
}

pub(in crate::record) struct Container<W> {
    out: W,
    compression: Compression,
    marker: [u8; 16],
    block: Vec<u8>,
    count: i64,
}

impl<W: Write> Container<W> {
    /// Starts a file with this `schema`.
    pub fn start(schema: &[u8], compression: Compression, mut out: W) -> io::Result<Self> {
        let codec = match compression {
            Compression::None => "null",
            Compression::Deflate => "deflate",
            Compression::Snappy => "snappy",
            Compression::Zstd => "zstandard",
        };
        let mut header = MAGIC.to_vec();
        push_long(2, &mut header);
        for text in [b"avro.schema", schema, b"avro.codec", codec.as_bytes()] {
            push_bytes(text, &mut header);
        }
        push_long(0, &mut header);
        // Not random, so that the same records give the same file.
        let marker: [u8; 16] = Md5::digest(&header).into();
        header.extend(marker);
        out.write_all(&header)?;
        Ok(Self { out, compression, marker, block: Vec::new(), count: 0 })
    }

    pub fn push(&mut self, encoded: &[u8]) -> io::Result<()> {
        records(encoded).try_for_each(|record| self.push_one(record))
    }

    /// Adds a record in Avro's own encoding.
    pub fn push_one(&mut self, record: &[u8]) -> io::Result<()> {
        self.block.extend_from_slice(record);
        self.count += 1;
        if self.block.len() >= BLOCK_BYTES || self.count == BLOCK_RECORDS {
            self.end_block()?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<W> {
        if self.count > 0 {
            self.end_block()?;
        }
        Ok(self.out)
    }

    fn end_block(&mut self) -> io::Result<()> {
        let block = std::mem::take(&mut self.block);
        let packed = match self.compression {
            Compression::None => block,
            Compression::Deflate => {
                let mut encoder =
                    flate2::write::DeflateEncoder::new(Vec::new(), flate2::Compression::new(3));
                encoder.write_all(&block)?;
                encoder.finish()?
            }
            Compression::Snappy => {
                let mut packed = snap::raw::Encoder::new().compress_vec(&block)?;
                packed.extend(crc32fast::hash(&block).to_be_bytes());
                packed
            }
            Compression::Zstd => zstd::bulk::compress(&block, zstd::DEFAULT_COMPRESSION_LEVEL)?,
        };
        let mut head = Vec::new();
        push_long(std::mem::take(&mut self.count), &mut head);
        push_long(packed.len() as i64, &mut head);
        [&head[..], &packed, &self.marker].into_iter().try_for_each(|part| self.out.write_all(part))
    }
}

pub(super) fn schema(columns: &Columns) -> io::Result<String> {
    let field = |(name, kind): (&str, Kind)| {
        let is_word = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        if !is_word || !name.starts_with(|first: char| !first.is_ascii_digit()) {
            let name = quoted(name);
            let rule = "use only ASCII letters, digits and `_`, with no digit first";
            return Err(unfit(format!(
                "Avro cannot have a field called {name}; rename it: {rule}"
            )));
        }
        let ty = match kind {
            Kind::Int => json!("long"),
            Kind::Decimal => json!("double"),
            Kind::Bool => json!("boolean"),
            Kind::Timestamp => json!({"type": "long", "logicalType": "timestamp-micros"}),
            // A reader that does not know a logical type passes over it.
            Kind::Json => json!({"type": "string", "logicalType": "json"}),
            _ => json!("string"),
        };
        Ok(json!({"name": name, "type": ["null", ty], "default": null}))
    };
    let fields = columns.iter().map(field).collect::<io::Result<Vec<_>>>()?;
    Ok(json!({"type": "record", "name": "Record", "fields": fields}).to_string())
}
