//! Writes the rows of a result as records.

use std::io::{BufReader, BufWriter, Seek, Write};

use bincode::config::standard;

use super::connection::Fetch;
use super::table::Column;
use crate::model::{Field, Fields};
use crate::processor::{Error, Result};
use crate::record::{Columns, Kind, Layout, Record, Value, Writer};

/// Buffered rows move to a temporary file at this size.
const MOST_HELD_BYTES: usize = 8 << 20;
/// A buffered value's kind is stored as its index in this list.
const KINDS: [Kind; 7] =
    [Kind::Null, Kind::Text, Kind::Int, Kind::Decimal, Kind::Bool, Kind::Timestamp, Kind::Json];

/// Writes all rows from `fetch` to `out`, and counts them. Values past `columns` are left out.
pub(super) fn write(
    writer: &Writer,
    columns: &[Column],
    fetch: Fetch,
    out: &mut (impl Write + Send),
) -> Result<u64> {
    let layout = Layout::new(columns.iter().map(|it| it.name.as_str()))
        .map_err(|why| Error::BadData(format!("the result needs an `AS`: {why}")))?;
    let mut record = Record::default();
    let mut written = writer.columns(Some(&layout));
    record.set_layout(&layout);
    if !writer.needs_scan(&written) {
        return encode(writer, &written, &mut record, fetch, out);
    }
    // The writer must see every row before it writes one, and a statement cannot be run twice.
    let mut spool = BufWriter::new(tempfile::spooled_tempfile(MOST_HELD_BYTES));
    let mut left = 0_u64;
    while fetch(&mut record)? {
        written.see(&record)?;
        left += 1;
        for Value { kind, text, .. } in (0..columns.len()).map(|at| record.value(at)) {
            let kind = KINDS.iter().position(|it| *it == kind).unwrap_or_default();
            bincode::encode_into_std_write((kind, text), &mut spool, standard())
                .map_err(spool_error)?;
        }
    }
    let field = |it: &Column| (it.name.clone(), Field::new(it.class.attr_type(), true));
    written.settle(&Fields::exactly(columns.iter().map(field)));
    let mut spool = BufReader::new(spool.into_inner().map_err(spool_error)?);
    spool.rewind().map_err(spool_error)?;
    let mut again = |record: &mut Record| {
        let Some(rest) = left.checked_sub(1) else { return Ok(false) };
        left = rest;
        record.clear();
        for _ in columns {
            let (kind, text): (usize, String) =
                bincode::decode_from_std_read(&mut spool, standard()).map_err(spool_error)?;
            record.push(&Value::new(KINDS[kind], text));
        }
        Ok(true)
    };
    encode(writer, &written, &mut record, &mut again, out)
}

fn encode(
    writer: &Writer,
    columns: &Columns,
    record: &mut Record,
    fetch: Fetch,
    out: &mut (impl Write + Send),
) -> Result<u64> {
    let mut encoder = writer.encoder(columns);
    let mut sink = writer.open(columns, out)?;
    let mut encoded = Vec::new();
    let mut count = 0;
    while fetch(record)? {
        encoded.clear();
        encoder.push(record, &mut encoded)?;
        sink.push(&encoded)?;
        count += 1;
    }
    sink.finish()?;
    Ok(count)
}

fn spool_error(why: impl std::fmt::Display) -> Error {
    Error::TryAgain(format!("cannot keep the result in a temporary file: {why}"))
}
