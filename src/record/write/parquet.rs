//! Parquet files.

use std::io::{self, Write};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use parquet::arrow::ArrowWriter;
use parquet::basic;
use parquet::file::properties::WriterProperties;

use super::Compression;
use crate::record::arrow::Packer;
use crate::record::{Schema, unfit};

/// A row group ends once it takes this much memory.
const GROUP_BYTES: usize = 16 << 20;

pub(super) struct ParquetWriter<W> {
    /// Writes to memory, because the crate turns errors into text: a full disk would pass for bad data.
    file: ArrowWriter<Vec<u8>>,
    out: W,
}

impl<W: Write> ParquetWriter<W> {
    pub fn new(schema: SchemaRef, compression: Compression, out: W) -> io::Result<Self> {
        if schema.fields().is_empty() {
            return Err(unfit("Parquet cannot hold records that have no fields"));
        }
        let properties = WriterProperties::builder().set_compression(match compression {
            Compression::None => basic::Compression::UNCOMPRESSED,
            Compression::Deflate => basic::Compression::GZIP(Default::default()),
            Compression::Brotli => basic::Compression::BROTLI(Default::default()),
            Compression::Lz4 => basic::Compression::LZ4_RAW,
            Compression::Bzip2 | Compression::Xz => return Err(unfit("Parquet has no such codec")),
            Compression::Snappy => basic::Compression::SNAPPY,
            Compression::Zstd => basic::Compression::ZSTD(Default::default()),
        });
        let file = ArrowWriter::try_new(Vec::new(), schema, Some(properties.build()));
        Ok(Self { file: file.map_err(unfit)?, out })
    }

    pub fn push(&mut self, batch: &RecordBatch) -> io::Result<()> {
        self.file.write(batch).map_err(unfit)?;
        if self.file.memory_size() >= GROUP_BYTES {
            self.file.flush().map_err(unfit)?;
        }
        self.file.sync()?;
        self.out.write_all(&std::mem::take(self.file.inner_mut()))
    }

    pub fn finish(mut self) -> io::Result<W> {
        self.out.write_all(&self.file.into_inner().map_err(unfit)?)?;
        Ok(self.out)
    }
}

pub(super) fn packer(schema: &Schema) -> Packer {
    Packer::new(schema.to_arrow().fields())
}
