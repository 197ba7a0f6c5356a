//! What the binary formats share: each of their records becomes a line of JSON.

use std::io::{self, Write};

use base64::Engine;
use jiff::SignedDuration;
use jiff::civil::{DateTime, Time, datetime};

use super::Cursor;
use super::chunks::{CHUNK_BYTES, Chunk, Chunks};
use super::parser::{Entry, Parser, Raw};
use crate::model::mix;
use crate::record::{Layout, Record, json, unfit};
use std::sync::Arc;

const EPOCH: DateTime = datetime(1970, 1, 1, 0, 0, 0, 0);
/// The most bytes of a decimal, which then has some 150 digits, and the most digits after its point.
const MAX_DECIMAL_BYTES: usize = 64;
const MAX_SCALE: usize = 1000;

pub(super) trait Rows {
    /// Appends the next record, and tells whether there was one. It may stop at `limit` bytes of `out`.
    fn push(&mut self, out: &mut Vec<u8>, limit: usize) -> io::Result<bool>;
}

/// Chunks whose lines are numbered as the records are.
pub(super) struct Numbered<R> {
    rows: R,
    max_record_bytes: usize,
    count: u64,
    offset: u64,
}

impl<R: Rows> Numbered<R> {
    pub fn new(rows: R, max_record_bytes: usize) -> Self {
        Self { rows, max_record_bytes, count: 0, offset: 0 }
    }
}

impl<R: Rows> Chunks for Numbered<R> {
    fn next(&mut self) -> io::Result<Option<Chunk>> {
        let mut chunk = Chunk { line: self.count + 1, offset: self.offset, ..Chunk::default() };
        while chunk.bytes.len() < CHUNK_BYTES {
            let number = self.count + 1;
            let limit = chunk.bytes.len() + self.max_record_bytes;
            let pushed = self.rows.push(&mut chunk.bytes, limit);
            if chunk.bytes.len() > limit {
                return Err(too_long(number, self.max_record_bytes));
            }
            match pushed {
                Ok(true) => self.count = number,
                Ok(false) => break,
                // An error of the store, or one that names its own record, must stay as it is.
                Err(error) if error.kind() != io::ErrorKind::InvalidData => return Err(error),
                Err(error) => return Err(unfit(format!("at record {number}, {error}"))),
            }
            chunk.bytes.push(b'\n');
        }
        self.offset += chunk.bytes.len() as u64;
        Ok(Some(chunk).filter(|chunk| !chunk.bytes.is_empty()))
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
            let filled = rows.fill(row, &mut record, &mut scratch);
            if record.cells.iter().map(|cell| cell.text.len()).sum::<usize>()
                > self.max_record_bytes
            {
                return Err(too_long(line, self.max_record_bytes).into());
            }
            let outcome = filled.and_then(|()| self.rules.apply(&mut record));
            let record = outcome.map(|()| &record);
            if !visit(Entry { line, raw: Raw::Row(rows, row), place: mix(line), record })? {
                return Ok(Some(Cursor { at: row + 1, line: line + 1 }));
            }
        }
        Ok(None)
    }
}

/// The error for record `number`, from 1.
pub(super) fn too_long(number: u64, max: usize) -> io::Error {
    let why =
        format!("record {number} is longer than the reader's `max_record_size` of {max} bytes");
    io::Error::new(io::ErrorKind::FileTooLarge, why)
}

/// What a whole number stands for. A unit is in nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Meaning {
    Number,
    Date,
    TimeOfDay { unit: i64 },
    Timestamp { unit: i64, is_utc: bool },
}

pub(super) const MILLI: i64 = 1_000_000;
pub(super) const MICRO: i64 = 1_000;

/// Appends `number` as what it means. A date that no calendar has stays a number.
pub(super) fn push_whole(number: i64, meaning: Meaning, out: &mut Vec<u8>) {
    let span =
        |unit: i64| SignedDuration::try_from_nanos_i128(i128::from(number) * i128::from(unit));
    let since_1970 = |unit| EPOCH.checked_add(span(unit)?).ok();
    let text = match meaning {
        Meaning::Number => None,
        Meaning::Date => since_1970(86_400_000 * MILLI).map(|it| it.date().to_string()),
        Meaning::TimeOfDay { unit } => {
            span(unit).and_then(|it| Time::midnight().checked_add(it).ok()).map(|it| it.to_string())
        }
        Meaning::Timestamp { unit, is_utc } => {
            since_1970(unit).map(|it| format!("{it}{}", if is_utc { "Z" } else { "" }))
        }
    };
    match text {
        Some(text) => json::push_string(text, out),
        None => out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes()),
    }
}

/// JSON has no number for what is not finite, so that becomes text.
pub(super) fn push_float<F: serde::Serialize + Into<f64> + Copy>(
    number: F,
    out: &mut Vec<u8>,
) -> io::Result<()> {
    match number.into() {
        finite if finite.is_finite() => Ok(serde_json::to_writer(out, &number)?),
        other => write!(out, "\"{other}\""),
    }
}

/// Appends a number in two's complement, highest byte first, with `scale` digits after the point.
pub(super) fn push_decimal(bytes: &[u8], scale: usize, out: &mut Vec<u8>) -> io::Result<()> {
    if bytes.len() > MAX_DECIMAL_BYTES || scale > MAX_SCALE {
        let why = format!("more than {MAX_DECIMAL_BYTES} bytes, or a scale above {MAX_SCALE}");
        return Err(unfit(format!("a decimal has {why}")));
    }
    let number = num_bigint::BigInt::from_signed_bytes_be(bytes);
    let digits = format!("{:0>width$}", number.magnitude().to_string(), width = scale + 1);
    let (whole, fraction) = digits.split_at(digits.len() - scale);
    let sign = if number.sign() == num_bigint::Sign::Minus { "-" } else { "" };
    write!(out, "{sign}{whole}{}{fraction}", if scale > 0 { "." } else { "" })
}

pub(super) fn push_bytes(bytes: &[u8], is_uuid: bool, out: &mut Vec<u8>) {
    match uuid::Uuid::from_slice(bytes).ok().filter(|_| is_uuid) {
        Some(uuid) => json::push_string(uuid.to_string(), out),
        None => json::push_string(base64::engine::general_purpose::STANDARD.encode(bytes), out),
    }
}

/// Text that is said to be JSON goes in as the value that it spells, if it does.
pub(super) fn push_text(text: &str, is_json: bool, out: &mut Vec<u8>) {
    let is_valid = is_json && crate::model::AttrType::Json.admits(text);
    match is_valid.then(|| json::on_one_line(text.trim()).ok()).flatten() {
        Some(value) => out.extend_from_slice(value.as_bytes()),
        None => json::push_string(text, out),
    }
}

/// Ends an array or an object, each of whose members has a comma after it.
pub(super) fn close(bracket: u8, out: &mut Vec<u8>) {
    out.pop_if(|last| *last == b',');
    out.push(bracket);
}
