//! Parquet files.

mod categories;
mod columns;
mod metadata;

use std::io::{self, Write};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_schema::SchemaRef;
use parquet::arrow::arrow_writer::{ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic;
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{ColumnDescPtr, SchemaDescriptor};

use self::categories::Categories;
pub(in crate::record) use self::columns::{EDGE_ALGORITHMS, like};
use super::Compression;
use crate::record::arrow::{Note, Packer};
use crate::record::{Schema, unfit};

/// A row group ends once it takes this much memory for each column, within these bounds. The footer
/// grows with each column of each row group, so a wide table needs larger row groups.
const COLUMN_BYTES: usize = 64 << 10;
const LEAST_GROUP_BYTES: usize = 16 << 20;
const MOST_GROUP_BYTES: usize = 32 << 20;
/// A wider table has no dictionaries, since even an empty one takes tens of kilobytes.
const MOST_DICTIONARIES: usize = 256;

pub(super) fn packer(schema: &Schema) -> Packer {
    Packer::new(&columns::encoded_fields(schema))
}

pub(in crate::record) struct ParquetWriter<W> {
    /// What its batches must have.
    pub schema: SchemaRef,
    /// Writes to memory, because the crate turns errors into text: a full disk would pass for bad data.
    file: SerializedFileWriter<Vec<u8>>,
    factory: ArrowRowGroupWriterFactory,
    /// The columns of the row group that is being made, if there is one.
    columns: Vec<Column>,
    out: W,
}

enum Column {
    Usual(Box<ArrowColumnWriter>),
    Ordered(Categories),
}

impl Column {
    fn memory_size(&self) -> usize {
        match self {
            Self::Usual(column) => column.memory_size(),
            Self::Ordered(column) => column.memory_size(),
        }
    }
}

impl<W: Write> ParquetWriter<W> {
    pub fn new(schema: &Schema, compression: Compression, out: W) -> io::Result<Self> {
        if schema.columns.is_empty() {
            return Err(unfit("Parquet cannot hold records that have no fields"));
        }
        let codec = match compression {
            Compression::None => basic::Compression::UNCOMPRESSED,
            Compression::Deflate => basic::Compression::GZIP(Default::default()),
            Compression::Snappy => basic::Compression::SNAPPY,
            Compression::Zstd => basic::Compression::ZSTD(Default::default()),
            Compression::Brotli => basic::Compression::BROTLI(Default::default()),
            Compression::Lz4 => basic::Compression::LZ4_RAW,
            Compression::Bzip2 | Compression::Xz => return Err(unfit("Parquet has no such codec")),
        };
        Self::start(schema, codec, out).map_err(unwritable)
    }

    fn start(schema: &Schema, codec: basic::Compression, out: W) -> Result<Self> {
        let fields = columns::encoded_fields(schema);
        let [of_file, encoded] = columns::types(schema, &fields)?;
        let metadata = metadata::of(schema, &of_file)?;
        let width = SchemaDescriptor::new(of_file.clone()).num_columns();
        // An index of the pages would stay in memory until the file ends.
        let properties = WriterProperties::builder()
            .set_compression(codec)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true)
            .set_dictionary_enabled(width <= MOST_DICTIONARIES)
            .set_key_value_metadata(Some(metadata).filter(|it| !it.is_empty()));
        let properties = Arc::new(properties.build());
        let schema = Arc::new(arrow_schema::Schema::new(fields));
        let model = SerializedFileWriter::new(io::sink(), encoded, properties.clone())?;
        let factory = ArrowRowGroupWriterFactory::try_new(&model, schema.clone())?;
        let file = SerializedFileWriter::new(Vec::new(), of_file, properties)?;
        Ok(Self { schema, file, factory, columns: Vec::new(), out })
    }

    pub fn push(&mut self, batch: &RecordBatch) -> io::Result<()> {
        self.encode(batch).map_err(unwritable)?;
        let most = (self.columns.len() * COLUMN_BYTES).clamp(LEAST_GROUP_BYTES, MOST_GROUP_BYTES);
        let bytes: usize = self.columns.iter().map(Column::memory_size).sum();
        if bytes >= most {
            self.file.inner_mut().reserve(bytes);
            self.end_group().map_err(unwritable)?;
            self.file.flush()?;
            self.out.write_all(&std::mem::take(self.file.inner_mut()))?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<W> {
        if !self.columns.is_empty() {
            self.end_group().map_err(unwritable)?;
        }
        self.out.write_all(&self.file.into_inner().map_err(unwritable)?)?;
        Ok(self.out)
    }

    fn start_group(&mut self) -> Result<()> {
        let usual = self.factory.create_column_writers(self.file.flushed_row_groups().len())?;
        for (leaf, column) in usual.into_iter().enumerate() {
            let outermost = self.schema.field(self.file.schema_descr().get_column_root_idx(leaf));
            self.columns.push(match Note::of(outermost) {
                Some(Note::Categories(categories)) => Column::Ordered(Categories::new(categories)),
                _ => Column::Usual(column.into()),
            });
        }
        Ok(())
    }

    fn encode(&mut self, batch: &RecordBatch) -> Result<()> {
        if self.columns.is_empty() {
            self.start_group()?;
        }
        let mut columns = self.columns.iter_mut();
        for (field, array) in self.schema.fields().iter().zip(batch.columns()) {
            for (leaf, column) in compute_leaves(field, array)?.iter().zip(&mut columns) {
                match column {
                    Column::Usual(column) => column.write(leaf)?,
                    Column::Ordered(column) => column.push(array.as_string()),
                }
            }
        }
        Ok(())
    }

    fn end_group(&mut self) -> Result<()> {
        let types = self.file.schema_descr().columns().to_vec();
        let mut group = self.file.next_row_group()?;
        for (column, ty) in self.columns.drain(..).zip(types) {
            match column {
                Column::Ordered(column) => column.append_to(&mut group, ty)?,
                Column::Usual(column) => {
                    let mut chunk = column.close()?;
                    if ty.physical_type() == basic::Type::INT96 {
                        chunk.close_mut().metadata = retyped(&chunk.close().metadata, ty)?;
                    }
                    chunk.append_to_row_group(&mut group)?;
                }
            }
        }
        group.close().map(drop)
    }
}

/// Describes the same pages as a column of type `ty`, for which their statistics would be wrong.
fn retyped(chunk: &ColumnChunkMetaData, ty: ColumnDescPtr) -> Result<ColumnChunkMetaData> {
    ColumnChunkMetaData::builder(ty)
        .set_compression_codec(chunk.compression_codec())
        .set_encodings_mask(*chunk.encodings_mask())
        .set_num_values(chunk.num_values())
        .set_total_compressed_size(chunk.compressed_size())
        .set_total_uncompressed_size(chunk.uncompressed_size())
        .set_data_page_offset(chunk.data_page_offset())
        .set_dictionary_page_offset(chunk.dictionary_page_offset())
        .build()
}

fn unwritable(error: parquet::errors::ParquetError) -> io::Error {
    unfit(format!("the records cannot be written as Parquet: {error}"))
}
