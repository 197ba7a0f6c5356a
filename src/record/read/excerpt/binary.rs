//! Excerpts of Avro and Parquet, with the input's schema and its values as they are encoded.

use std::io::{self, Write};
use std::sync::Arc;

use parquet::basic::{Compression, LogicalType};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use parquet::errors::ParquetError;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::reader::FileReader;
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::schema::types::{Type, TypePtr};

use super::no_record_at;
use crate::record::read::parquet::{file, unreadable};
use crate::record::read::{Form, Input, avro};
use crate::record::{Reports, write};

/// A row group is made in memory. It ends once its rows take this many bytes as JSON.
const GROUP_BYTES: usize = 12 << 20;

pub(super) fn avro(
    form: &Form,
    input: &dyn Input,
    reports: Reports,
    out: &mut impl Write,
) -> io::Result<()> {
    let mut from = avro::Container::open(input.read_from(0))?;
    let mut to =
        write::avro::Container::start(&from.schema_text, write::Compression::Deflate, out)?;
    let mut number = 0;
    let mut json = Vec::new();
    for report in reports.iter() {
        let line = report?.line;
        while number < line {
            json.clear();
            number += 1;
            let record = from.push_encoded(&mut json, form.max_record_bytes)?;
            let record = record.ok_or_else(|| no_record_at(line))?;
            if number == line {
                to.push_one(record)?;
            }
        }
    }
    to.finish().map(drop)
}

pub(super) fn parquet(
    input: &Arc<dyn Input>,
    reports: Reports,
    out: &mut impl Write,
) -> io::Result<()> {
    let from = file(input)?;
    let about = from.metadata().file_metadata();
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_statistics_enabled(EnabledStatistics::None)
        .set_key_value_metadata(about.key_value_metadata().cloned());
    let schema = writable(&about.schema_descr().root_schema_ptr()).map_err(unreadable)?;
    // Writes to memory, because the crate would turn the store's errors into text.
    let mut to = SerializedFileWriter::new(Vec::new(), schema, properties.build().into())
        .map_err(unreadable)?;
    let mut reports = reports.iter();
    let mut end = 1;
    let mut next = reports.next().transpose()?;
    for group in 0..from.num_row_groups() {
        let group = from.get_row_group(group).map_err(unreadable)?;
        let mut number = end;
        let mut columns = Vec::new();
        end += group.metadata().num_rows() as u64;
        while next.as_ref().is_some_and(|it| it.line < end) {
            let mut skips = Vec::new();
            let mut bytes = 0;
            while let Some(report) = next.take_if(|it| it.line < end && bytes < GROUP_BYTES) {
                let skip = report.line.checked_sub(number);
                skips.push(skip.ok_or_else(|| no_record_at(report.line))? as usize);
                number = report.line + 1;
                bytes += report.raw.len();
                next = reports.next().transpose()?;
            }
            for column in columns.len()..group.num_columns() {
                columns.push(group.get_column_reader(column).map_err(unreadable)?);
            }
            copy_group(&mut columns, &skips, &mut to).map_err(unreadable)?;
            to.flush()?;
            out.write_all(&std::mem::take(to.inner_mut()))?;
        }
    }
    match next {
        Some(report) => Err(no_record_at(report.line)),
        None => out.write_all(&to.into_inner().map_err(unreadable)?),
    }
}

/// `ty` without the logical types that the crate does not know: it reads past those, and cannot write them.
fn writable(ty: &TypePtr) -> Result<TypePtr, ParquetError> {
    let info = ty.get_basic_info();
    let is_unknown = matches!(info.logical_type_ref(), Some(LogicalType::_Unknown { .. }));
    let id = info.has_id().then(|| info.id());
    let built = match &**ty {
        Type::PrimitiveType { .. } if !is_unknown => return Ok(ty.clone()),
        Type::PrimitiveType { physical_type, type_length, .. } => {
            let plain = Type::primitive_type_builder(ty.name(), *physical_type);
            plain.with_repetition(info.repetition()).with_length(*type_length).with_id(id).build()
        }
        Type::GroupType { fields, .. } => {
            let group = Type::group_type_builder(ty.name())
                .with_fields(fields.iter().map(writable).collect::<Result<_, _>>()?)
                .with_converted_type(info.converted_type())
                .with_logical_type(info.logical_type_ref().filter(|_| !is_unknown).cloned())
                .with_id(id);
            if info.has_repetition() { group.with_repetition(info.repetition()) } else { group }
                .build()
        }
    };
    built.map(Arc::new)
}

/// Copies a row for each of `skips`, which says how many rows in front of it are left out.
fn copy_group(
    columns: &mut [ColumnReader],
    skips: &[usize],
    to: &mut SerializedFileWriter<Vec<u8>>,
) -> Result<(), ParquetError> {
    let mut group = to.next_row_group()?;
    let mut columns = columns.iter_mut();
    while let Some((to, from)) = group.next_column()?.zip(columns.next()) {
        match from {
            ColumnReader::BoolColumnReader(from) => copy_column(from, skips, to),
            ColumnReader::Int32ColumnReader(from) => copy_column(from, skips, to),
            ColumnReader::Int64ColumnReader(from) => copy_column(from, skips, to),
            ColumnReader::Int96ColumnReader(from) => copy_column(from, skips, to),
            ColumnReader::FloatColumnReader(from) => copy_column(from, skips, to),
            ColumnReader::DoubleColumnReader(from) => copy_column(from, skips, to),
            ColumnReader::ByteArrayColumnReader(from) => copy_column(from, skips, to),
            ColumnReader::FixedLenByteArrayColumnReader(from) => copy_column(from, skips, to),
        }?;
    }
    group.close().map(drop)
}

fn copy_column<T: DataType>(
    from: &mut ColumnReaderImpl<T>,
    skips: &[usize],
    mut to: SerializedColumnWriter,
) -> Result<(), ParquetError> {
    for skip in skips {
        let mut values = Vec::new();
        let mut definitions = Vec::new();
        let mut repetitions = Vec::new();
        from.skip_records(*skip)?;
        from.read_records(1, Some(&mut definitions), Some(&mut repetitions), &mut values)?;
        // A column that cannot be null, or cannot repeat, has no such levels.
        let [definitions, repetitions] =
            [&definitions[..], &repetitions[..]].map(|it| Some(it).filter(|it| !it.is_empty()));
        to.typed::<T>().write_batch(&values, definitions, repetitions)?;
    }
    to.close()
}
