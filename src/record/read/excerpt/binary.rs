//! Excerpts of Avro and Parquet, with the input's schema and its values as they are stored.

use std::io::{self, Write};
use std::sync::Arc;

use arrow_array::{RecordBatch, UInt64Array};
use arrow_cast::cast;
use arrow_schema::{ArrowError, SchemaRef};
use arrow_select::take::take;

use super::no_record_at;
use crate::record::read::parquet::ParquetFile;
use crate::record::read::rows::Batches;
use crate::record::read::{Form, Input, avro};
use crate::record::write::parquet::ParquetWriter;
use crate::record::write::{self, Compression};
use crate::record::{Reports, unfit};

/// No row becomes text here, so only the limits on memory apply.
const ANY_SIZE: usize = usize::MAX;

pub(super) fn avro(
    form: &Form,
    input: &dyn Input,
    reports: Reports,
    out: &mut impl Write,
) -> io::Result<()> {
    let mut from = avro::Container::open(input.read_from(0), form.max_record_bytes)?;
    let mut to = write::avro::Container::start(&from.schema_text, Compression::Deflate, out)?;
    for report in reports.iter() {
        let line = report?.line;
        while from.count < line {
            let is_wanted = from.count + 1 == line;
            let (record, _) = from.next_record()?.ok_or_else(|| no_record_at(line))?;
            if is_wanted {
                to.push(record)?;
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
    let mut from = ParquetFile::open(input, ANY_SIZE)?;
    let mut to = ParquetWriter::new(&from.schema(), Compression::Snappy, out)?;
    let mut reports = reports.iter();
    let mut next = reports.next().transpose()?;
    let mut first = 1;
    while let Some(wanted) = next.as_ref().map(|report| report.line) {
        let (batch, _) = from.next()?.ok_or_else(|| no_record_at(wanted))?;
        let end = first + batch.num_rows() as u64;
        let mut rows = Vec::new();
        while let Some(report) = next.take_if(|report| report.line < end) {
            rows.push(report.line.checked_sub(first).ok_or_else(|| no_record_at(report.line))?);
            next = reports.next().transpose()?;
        }
        if !rows.is_empty() {
            to.push(&rows_of(&batch, rows.into(), to.schema.clone()).map_err(unfit)?)?;
        }
        first = end;
    }
    to.finish().map(drop)
}

fn rows_of(
    batch: &RecordBatch,
    rows: UInt64Array,
    schema: SchemaRef,
) -> Result<RecordBatch, ArrowError> {
    let mut columns = Vec::new();
    for (column, field) in batch.columns().iter().zip(schema.fields()) {
        columns.push(cast(&take(column, &rows, None)?, field.data_type())?);
    }
    RecordBatch::try_new(schema, columns)
}
