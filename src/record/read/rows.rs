//! What Parquet and Avro share: their records come in Arrow's batches.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::slice;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, FieldRef, Fields};

use super::chunks::{Chunk, Chunks};
use super::parser::{Entry, Parser, Raw, Syntax};
use super::{Cursor, Rules, Source};
use crate::flow::words::quoted;
use crate::model::mix;
use crate::record::arrow::BatchRows;
use crate::record::{Layout, Record, Schema, unfit};

pub(super) trait Batches {
    /// The layout of its batches, and what their values mean.
    fn fields(&self) -> &Fields;

    /// The next records, and about how many bytes they take.
    fn next(&mut self) -> io::Result<Option<(RecordBatch, usize)>>;
}

/// The records in `batches`, whose columns are those of `schema`. Without a schema, the batches have
/// one column, and each of its values is a record.
pub(super) fn source<'a>(
    batches: impl Batches + 'a,
    schema: Option<Schema>,
    rules: Arc<Rules>,
    max_record_bytes: usize,
) -> io::Result<Source<'a>> {
    if let Some(name) = repeated_name(batches.fields()) {
        let name = quoted(name);
        return Err(unfit(format!("in the file's schema, the name {name} is there twice")));
    }
    let syntax = match &schema {
        Some(schema) => Syntax::Batches(Layout::new(schema.names()).map_err(unfit)?),
        None => Syntax::Converted,
    };
    let has_columns = schema.is_some();
    let chunks = Box::new(Numbered { batches, has_columns, max_record_bytes, count: 0 });
    Ok(Source { chunks, parser: Parser { syntax, rules, max_record_bytes }, schema })
}

/// A name that two columns have, or two members of one object. A record would hold only one of them.
fn repeated_name(fields: &[FieldRef]) -> Option<&str> {
    let mut names = foldhash::HashSet::default();
    for field in fields {
        if !names.insert(field.name()) {
            return Some(field.name());
        }
        let inside = match field.data_type() {
            DataType::Struct(members) => repeated_name(members),
            DataType::List(inner) | DataType::Map(inner, _) => {
                repeated_name(slice::from_ref(inner))
            }
            _ => None,
        };
        if inside.is_some() {
            return inside;
        }
    }
    None
}

/// Chunks whose lines are numbered as the records are.
struct Numbered<B> {
    batches: B,
    has_columns: bool,
    max_record_bytes: usize,
    count: u64,
}

impl<B: Batches> Chunks for Numbered<B> {
    fn next(&mut self) -> io::Result<Option<Chunk>> {
        let Some((batch, bytes)) = self.batches.next()? else { return Ok(None) };
        let rows = BatchRows::read_as(self.batches.fields(), &batch, self.max_record_bytes);
        let mut chunk = Chunk { line: self.count + 1, offset: self.count, ..Chunk::default() };
        self.count += rows.len() as u64;
        if self.has_columns {
            return Ok(Some(Chunk { batch: Some((rows, bytes)), ..chunk }));
        }
        let mut record = Record::default();
        for (row, line) in (0..rows.len()).zip(chunk.line..) {
            record.clear();
            fill(&rows, row, line, &mut record, &mut Vec::new(), self.max_record_bytes)?
                .map_err(|why| unfit(format!("at record {line}, {why}")))?;
            chunk.bytes.extend(record.value(0).to_json().as_bytes());
            chunk.bytes.push(b'\n');
        }
        Ok(Some(chunk))
    }
}

impl Parser {
    /// As [`Self::each`], for a chunk that is a batch. The cursor counts its rows.
    pub(super) fn each_row<E: From<io::Error>>(
        &self,
        chunk: &Chunk,
        layout: &Arc<Layout>,
        cursor: Cursor,
        mut visit: impl FnMut(Entry) -> Result<bool, E>,
    ) -> Result<Option<Cursor>, E> {
        let Some((rows, _)) = &chunk.batch else { return Ok(None) };
        let mut record = Record::default();
        let mut scratch = Vec::new();
        record.set_layout(layout);
        for row in cursor.at..rows.len() {
            let line = chunk.line + row as u64;
            record.clear();
            let filled = fill(rows, row, line, &mut record, &mut scratch, self.max_record_bytes)?;
            let outcome = filled.and_then(|()| self.rules.apply(&mut record));
            let record = outcome.map(|()| &record);
            if !visit(Entry { line, raw: Raw::Row(rows, row), place: mix(line), record })? {
                return Ok(Some(Cursor { at: row + 1, line: line + 1 }));
            }
        }
        Ok(None)
    }
}

/// [`BatchRows::fill`], except that a record of more than `max` bytes fails the whole input.
#[inline]
fn fill(
    rows: &BatchRows,
    row: usize,
    line: u64,
    record: &mut Record,
    scratch: &mut Vec<u8>,
    max: usize,
) -> io::Result<Result<(), String>> {
    let filled = rows.fill(row, record, scratch);
    if scratch.len() > max { Err(too_long(line, max)) } else { Ok(filled) }
}

/// The error for record `number`, from 1.
pub(super) fn too_long(number: u64, max: usize) -> io::Error {
    let why =
        format!("record {number} is longer than the reader's `max_record_size` of {max} bytes");
    io::Error::new(io::ErrorKind::FileTooLarge, why)
}

/// Runs a decoder of `format`. Arrow's decoders panic on some damage, which is only bad data.
pub(super) fn decoding<T>(format: &str, work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    let damaged = |_| Err(unfit(format!("the content cannot be read as {format}: it is damaged")));
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(damaged)
}
