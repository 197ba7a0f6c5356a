//! Avro object container files, in which every field may be null.

use std::io::{self, Write};

use arrow_array::RecordBatch;
use arrow_avro::compression::CompressionCodec;
use arrow_avro::writer::WriterBuilder;
use arrow_schema::SchemaRef;
use md5::{Digest, Md5};

use super::Compression;
use crate::record::arrow::Packer;
use crate::record::avro::{MAGIC, push_bytes, push_long};
use crate::record::{Schema, unfit};

/// A block ends once it has this many bytes or records.
const BLOCK_BYTES: usize = 256 << 10;
const BLOCK_RECORDS: i64 = 16_384;

pub(super) struct AvroWriter<W: Write>(arrow_avro::writer::AvroWriter<W>);

impl<W: Write> AvroWriter<W> {
    pub fn new(schema: SchemaRef, compression: Compression, out: W) -> io::Result<Self> {
        let codec = match compression {
            Compression::Bzip2 => Some(CompressionCodec::Bzip2),
            Compression::Xz => Some(CompressionCodec::Xz),
            Compression::Brotli | Compression::Lz4 => return Err(unfit("Avro has no such codec")),
            Compression::None => None,
            Compression::Deflate => Some(CompressionCodec::Deflate),
            Compression::Snappy => Some(CompressionCodec::Snappy),
            Compression::Zstd => Some(CompressionCodec::ZStandard),
        };
        let builder = WriterBuilder::new((*schema).clone()).with_compression(codec);
        builder.build(out).map(Self).map_err(unfit)
    }

    pub fn push(&mut self, batch: &RecordBatch) -> io::Result<()> {
        self.0.write(batch).map_err(unfit)
    }

    pub fn finish(mut self) -> io::Result<W> {
        self.0.finish().map_err(unfit)?;
        Ok(self.0.into_inner())
    }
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
            _ => return Err(unfit("an excerpt has no such codec")),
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
            _ => block,
        };
        let mut head = Vec::new();
        push_long(std::mem::take(&mut self.count), &mut head);
        push_long(packed.len() as i64, &mut head);
        [&head[..], &packed, &self.marker].into_iter().try_for_each(|part| self.out.write_all(part))
    }
}

pub(super) fn packer(schema: &Schema) -> Packer {
    Packer::new(schema.to_arrow().fields())
}
