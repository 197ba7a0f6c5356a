//! Goes through the records of one chunk.

use std::borrow::Cow;
use std::fmt::Write;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use super::chunks::{Chunk, Cursor, count_lines, line_end, too_long};
use super::decode::ENCODING_HELP;
use super::entries::EntryStart;
use super::fixed;
use super::pattern::{Captures, LinePattern};
use super::rules::Rules;
use super::{csv, json};
use crate::model::mix;
use crate::record::arrow::BatchRows;
use crate::record::json::unquoted;
use crate::record::layout::Layouts;
use crate::record::{Layout, Record, unfit};

/// Stored reports start with these words, and a requeue looks for them.
pub(super) const NOT_UTF_8: &str = "it is not UTF-8";

/// One record of the input, valid or not.
pub(crate) struct Entry<'r> {
    /// Where it starts, from 1. In a format without lines, its number.
    pub line: u64,
    pub raw: Raw<'r>,
    /// A number that no other entry of the input has.
    pub place: u64,
    /// Or why it is invalid.
    pub record: Result<&'r Record<'r>, String>,
}

/// A record as the input has it, for a report.
#[derive(Clone, Copy)]
pub(crate) enum Raw<'r> {
    Text(&'r str),
    Row(&'r BatchRows, usize),
}

impl<'r> Raw<'r> {
    /// The text, unless that would have to be made.
    pub fn as_written(self) -> Option<&'r str> {
        match self {
            Self::Text(text) => Some(text),
            Self::Row(..) => None,
        }
    }

    pub fn text(self) -> Cow<'r, str> {
        match self {
            Self::Text(text) => text.into(),
            Self::Row(rows, row) => rows.to_json(row).into(),
        }
    }
}

pub(in crate::record) struct Parser {
    pub(super) syntax: Syntax,
    pub(super) rules: Arc<Rules>,
    pub(super) max_record_bytes: usize,
}

pub(super) enum Syntax {
    Csv(csv::CsvFile),
    Fixed(Arc<fixed::Columns>),
    Json,
    Jsonl,
    Pattern(Arc<LinePattern>, Option<EntryStart>),
    /// Lines of JSON that were made from another format. A string says why its record is invalid.
    Converted,
    /// Chunks that are [batches](Chunk::batch).
    Batches(Arc<Layout>),
}

/// The result of parsing one record.
pub(super) struct Progress {
    /// Where the record's text ends, and where to go on.
    pub end: usize,
    pub next: usize,
    /// How many line ends were passed.
    pub lines: u64,
    /// Whether there was a record and not just blanks, or why it is invalid.
    pub outcome: Result<bool, String>,
}

impl Parser {
    /// Visits the entries from `cursor` on. If `visit` says to stop, tells where to go on.
    #[inline]
    pub fn each<E: From<io::Error>>(
        &self,
        chunk: &Chunk,
        mut cursor: Cursor,
        mut visit: impl FnMut(Entry) -> Result<bool, E>,
    ) -> Result<Option<Cursor>, E> {
        if let Syntax::Batches(layout) = &self.syntax {
            return self.each_row(chunk, layout, cursor, visit);
        }
        let (text, flaws) = self.text(chunk)?;
        let mut record = Record::over(&text);
        let mut layouts = Layouts::default();
        let mut captures = Captures::default();
        while cursor.at < text.len() {
            let Cursor { at, line } = cursor;
            record.clear();
            let parsed = match &self.syntax {
                Syntax::Csv(file) => file.row(at, &mut record),
                Syntax::Fixed(it) if it.is_comment(&text[at..]) => {
                    Progress { outcome: Ok(false), ..by_line(&text, at, |_| Ok(())) }
                }
                Syntax::Fixed(it) => by_line(&text, at, |line| it.read(line, &mut record)),
                Syntax::Json => json::element(at, &mut record, &mut layouts),
                Syntax::Converted if text[at..].starts_with('"') => {
                    by_line(&text, at, |line| Err(unquoted(&text[line]).into()))
                }
                Syntax::Jsonl | Syntax::Converted | Syntax::Batches(_) => {
                    by_line(&text, at, |line| json::object(&text[line], &mut record, &mut layouts))
                }
                Syntax::Pattern(it, Some(start)) => start.read(it, at, &mut record, &mut captures),
                Syntax::Pattern(it, None) => {
                    by_line(&text, at, |line| it.read(line, &mut record, &mut captures))
                }
            };
            cursor = Cursor { at: parsed.next, line: line + parsed.lines };
            if parsed.end - at > self.max_record_bytes && !matches!(self.syntax, Syntax::Converted)
            {
                return Err(too_long(line, self.max_record_bytes, parsed.lines > 1).into());
            }
            let next_flaw = flaws.get(flaws.partition_point(|flaw| *flaw < at));
            let is_flawed = next_flaw.is_some_and(|flaw| *flaw < parsed.end);
            let outcome = match parsed.outcome {
                _ if is_flawed => Err(format!("{NOT_UTF_8}; {ENCODING_HELP}")),
                Ok(false) => continue,
                Ok(true) => self.rules.apply(&mut record),
                Err(reason) => Err(reason),
            };
            let (line, raw) = match chunk.origins.get((line - chunk.line) as usize) {
                Some((line, raw)) => (*line, raw.as_str()),
                None => (line, &text[at..parsed.end]),
            };
            let place = mix(chunk.offset) ^ at as u64;
            if !visit(Entry {
                line,
                raw: Raw::Text(raw),
                place,
                record: outcome.map(|()| &record),
            })? {
                return Ok(Some(cursor));
            }
        }
        Ok(None)
    }

    /// The chunk as text. In a format of lines, a byte that is not UTF-8 makes only its line invalid.
    /// Each such byte is written as `\xNN`, and its offset is returned.
    fn text<'c>(&self, chunk: &'c Chunk) -> io::Result<(Cow<'c, str>, Vec<usize>)> {
        if matches!(self.syntax, Syntax::Csv(_) | Syntax::Json) {
            return Ok((utf8(&chunk.bytes, chunk.line)?.into(), Vec::new()));
        }
        if let Ok(text) = str::from_utf8(&chunk.bytes) {
            return Ok((text.into(), Vec::new()));
        }
        let mut text = String::new();
        let mut flaws = Vec::new();
        for part in chunk.bytes.utf8_chunks() {
            text.push_str(part.valid());
            for byte in part.invalid() {
                flaws.push(text.len());
                // Writing to a `String` cannot fail.
                _ = write!(text, "\\x{byte:02X}");
            }
        }
        Ok((text.into(), flaws))
    }
}

/// `bytes`, which start at `line`, as text.
pub(super) fn utf8(bytes: &[u8], line: u64) -> io::Result<&str> {
    str::from_utf8(bytes).map_err(|error| {
        let (before, after) = bytes.split_at(error.valid_up_to());
        let line = line + count_lines(before);
        let byte = after[0];
        unfit(format!("line {line} is not UTF-8 at the byte 0x{byte:02X}; {ENCODING_HELP}"))
    })
}

/// Has `read` read the line at `at`, unless that is blank.
#[inline]
fn by_line(
    text: &str,
    at: usize,
    read: impl FnOnce(Range<usize>) -> Result<(), String>,
) -> Progress {
    let (end, next) = line_end(text.as_bytes(), at);
    let is_blank = text.as_bytes()[at..end].trim_ascii_start().is_empty();
    let outcome = if is_blank { Ok(false) } else { read(at..end).map(|()| true) };
    Progress { end, next, lines: 1, outcome }
}
