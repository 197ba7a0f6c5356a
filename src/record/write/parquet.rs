//! Parquet files, in which every column may be null.
//!
//! Records wait in Avro's encoding, which is compact, until there are enough for a row group.

use std::io::{self, Write};
use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{self, LogicalType, Repetition, TimeUnit};
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, DataType, DoubleType, Int64Type};
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::schema::types::Type;

use super::avro::records;
use super::{Columns, Compression};
use crate::record::avro::{read_array, read_long, take_bytes};
use crate::record::{Kind, unfit};

/// A row group ends once its records take this much memory.
const GROUP_BYTES: usize = 12 << 20;
/// How many values of a column are handed over at a time.
const BATCH: usize = 4096;

pub(super) struct ParquetWriter<W> {
    /// Writes to memory, because the crate turns errors into text: a full disk would pass for bad data.
    file: SerializedFileWriter<Vec<u8>>,
    out: W,
    kinds: Vec<Kind>,
    group: Vec<u8>,
    /// Where each record of the group starts.
    starts: Vec<usize>,
}

impl<W: Write> ParquetWriter<W> {
    pub fn new(columns: &Columns, compression: Compression, out: W) -> io::Result<Self> {
        let fields = columns.iter().map(column).collect::<Result<_, _>>().map_err(unfit)?;
        let schema =
            Type::group_type_builder("schema").with_fields(fields).build().map_err(unfit)?;
        let properties = WriterProperties::builder().set_compression(match compression {
            Compression::None => basic::Compression::UNCOMPRESSED,
            Compression::Deflate => basic::Compression::GZIP(Default::default()),
            Compression::Snappy => basic::Compression::SNAPPY,
            Compression::Zstd => basic::Compression::ZSTD(Default::default()),
        });
        let file = SerializedFileWriter::new(Vec::new(), schema.into(), properties.build().into());
        let kinds = columns.iter().map(|(_, kind)| kind).collect();
        Ok(Self { file: file.map_err(unfit)?, out, kinds, group: Vec::new(), starts: Vec::new() })
    }

    pub fn push(&mut self, encoded: &[u8]) -> io::Result<()> {
        for record in records(encoded) {
            if self.kinds.is_empty() {
                return Err(unfit("Parquet cannot hold records that have no fields"));
            }
            self.starts.push(self.group.len());
            self.group.extend_from_slice(record);
            if self.group.len() + size_of_val(&self.starts[..]) >= GROUP_BYTES {
                self.end_group().map_err(unfit)?;
                self.file.flush()?;
                self.out.write_all(&std::mem::take(self.file.inner_mut()))?;
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<W> {
        if !self.starts.is_empty() {
            self.end_group().map_err(unfit)?;
        }
        self.out.write_all(&self.file.into_inner().map_err(unfit)?)?;
        Ok(self.out)
    }

    fn end_group(&mut self) -> Result<(), ParquetError> {
        let data = Bytes::from(std::mem::take(&mut self.group));
        let mut places = std::mem::take(&mut self.starts);
        let mut group = self.file.next_row_group()?;
        for kind in &self.kinds {
            let Some(mut column) = group.next_column()? else { break };
            let mut cells = Cells { data: &data, places: &mut places, column: &mut column };
            match kind {
                Kind::Int | Kind::Timestamp => cells.write::<Int64Type>(|it| read_long(it)),
                Kind::Decimal => {
                    cells.write::<DoubleType>(|it| read_array(it).map(f64::from_le_bytes))
                }
                Kind::Bool => cells.write::<BoolType>(|it| read_array(it).map(|byte| byte != [0])),
                _ => cells.write::<ByteArrayType>(|it| {
                    Ok(ByteArray::from(data.slice_ref(take_bytes(it)?)))
                }),
            }?;
            column.close()?;
        }
        group.close().map(drop)
    }
}

/// The next value of each record.
struct Cells<'a, 'w> {
    data: &'a [u8],
    places: &'a mut [usize],
    column: &'a mut SerializedColumnWriter<'w>,
}

impl Cells<'_, '_> {
    fn write<T: DataType>(
        &mut self,
        read: impl Fn(&mut &[u8]) -> io::Result<T::T>,
    ) -> Result<(), ParquetError> {
        for batch in self.places.chunks_mut(BATCH) {
            let mut values = Vec::with_capacity(batch.len());
            let mut levels = Vec::with_capacity(batch.len());
            for place in batch {
                let mut rest = &self.data[*place..];
                let is_there = read_long(&mut rest)? == 1;
                levels.push(is_there.into());
                if is_there {
                    values.push(read(&mut rest)?);
                }
                *place = self.data.len() - rest.len();
            }
            self.column.typed::<T>().write_batch(&values, Some(&levels), None)?;
        }
        Ok(())
    }
}

fn column((name, kind): (&str, Kind)) -> Result<Arc<Type>, ParquetError> {
    let (physical, logical) = match kind {
        Kind::Int => (basic::Type::INT64, None),
        Kind::Decimal => (basic::Type::DOUBLE, None),
        Kind::Bool => (basic::Type::BOOLEAN, None),
        Kind::Timestamp => {
            (basic::Type::INT64, Some(LogicalType::timestamp(true, TimeUnit::MICROS)))
        }
        Kind::Json => (basic::Type::BYTE_ARRAY, Some(LogicalType::Json)),
        _ => (basic::Type::BYTE_ARRAY, Some(LogicalType::String)),
    };
    let column = Type::primitive_type_builder(name, physical).with_logical_type(logical);
    column.with_repetition(Repetition::OPTIONAL).build().map(Arc::new)
}
