//! What Parquet and Avro share: packed rows are gathered, and written a batch at a time.

use std::io::{self, Write};

use super::Compression;
use super::avro::AvroWriter;
use super::parquet::ParquetWriter;
use crate::record::arrow::{BatchBuilder, packed_rows};
use crate::record::{Schema, unfit};

/// A batch ends at this many rows or bytes.
const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: usize = 1 << 20;

enum BatchFile<W: Write> {
    Avro(AvroWriter<W>),
    Parquet(ParquetWriter<W>),
}

pub(super) struct BatchWriter<W: Write> {
    file: BatchFile<W>,
    batch: BatchBuilder,
}

impl<W: Write> BatchWriter<W> {
    pub fn avro(schema: &Schema, compression: Compression, out: W) -> io::Result<Self> {
        let file = AvroWriter::new(schema, compression, out)?;
        Ok(Self { batch: BatchBuilder::new(file.schema.clone()), file: BatchFile::Avro(file) })
    }

    pub fn parquet(schema: &Schema, compression: Compression, out: W) -> io::Result<Self> {
        let file = ParquetWriter::new(schema, compression, out)?;
        Ok(Self { batch: BatchBuilder::new(file.schema.clone()), file: BatchFile::Parquet(file) })
    }

    pub fn push(&mut self, packed: &[u8]) -> io::Result<()> {
        for row in packed_rows(packed) {
            self.batch.push(row);
            if self.batch.rows() >= BATCH_ROWS || self.batch.bytes() >= BATCH_BYTES {
                self.end_batch()?;
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<W> {
        if self.batch.rows() > 0 {
            self.end_batch()?;
        }
        match self.file {
            BatchFile::Avro(file) => file.finish(),
            BatchFile::Parquet(file) => file.finish(),
        }
    }

    fn end_batch(&mut self) -> io::Result<()> {
        let batch = self.batch.finish().map_err(unfit)?;
        match &mut self.file {
            BatchFile::Avro(file) => file.push(&batch),
            BatchFile::Parquet(file) => file.push(&batch),
        }
    }
}
