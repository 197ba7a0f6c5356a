//! CSV rows, as RFC 4180 has them and as people type them.
//!
//! The `csv` crate copies each field, and takes a stray quote as the start of a value that swallows
//! the rows after it. Here a quote opens a value only at the start of a cell, and only if it is
//! closed at the end of one; else its line alone is invalid.

mod header;
mod reguard;

use std::sync::Arc;

use memchr::{memchr, memmem};

pub(crate) use self::reguard::Reguarded;
use super::chunks::{after_last_line, after_line_end, count_lines, line_end};
use super::parser::Progress;
use crate::flow::words::counted;
use crate::record::row::Cell;
use crate::record::{Layout, MAX_FIELDS, Record};

/// The options of a CSV reader.
#[derive(Clone, Debug)]
pub(super) struct Dialect {
    pub delimiter: Option<u8>,
    pub quote: u8,
    pub trim: Option<bool>,
    pub skip_rows: u64,
    pub has_header: bool,
    pub columns: Option<Vec<String>>,
}

/// The quote of a dialect that has none: no text has this byte.
pub(super) const NO_QUOTE: u8 = 0xFF;

/// A blank line that an excerpt has above its first row, and wherever it leaves rows out. The rows
/// around it were not neighbours in the input, so a quoted cell cannot continue across it.
pub(super) const GAP: &[u8] = b" \t \t \t \t\n";

/// What splits a file into rows and cells.
#[derive(Clone, Copy)]
pub(super) struct Lexer {
    delimiter: u8,
    quote: u8,
    trims: bool,
    /// Whether the file is an excerpt with [`GAP`]s.
    has_gaps: bool,
}

/// How a value in quotes ends.
enum Quoted {
    /// At the quote `close`, and its cell at `end`.
    Closed {
        close: usize,
        end: usize,
        has_escapes: bool,
    },
    /// With text after the closing quote.
    Broken,
    Unclosed,
}

/// A file whose header has been read.
pub(super) struct CsvFile {
    lexer: Lexer,
    pub layout: Arc<Layout>,
    /// Where in a row the columns without a name are, in order. They must stay empty.
    unnamed: Vec<usize>,
}

impl Lexer {
    #[inline]
    fn is_padding(self, byte: u8) -> bool {
        (byte == b' ' || byte == b'\t') && byte != self.delimiter
    }

    #[inline]
    fn ends_cell(self, byte: u8) -> bool {
        byte == self.delimiter || byte == b'\n' || byte == b'\r'
    }

    #[inline]
    fn after_padding(self, bytes: &[u8], at: usize) -> usize {
        at + bytes[at..].iter().take_while(|byte| self.is_padding(**byte)).count()
    }

    /// Where the cell ends that `at` is in, if it is not in quotes. Looks at eight bytes at a time.
    #[inline]
    fn cell_end(self, bytes: &[u8], mut at: usize) -> usize {
        const ONES: u64 = u64::MAX / 255;
        while let Some(word) = bytes[at..].first_chunk() {
            let equal = |byte: u8| {
                let rest = u64::from_le_bytes(*word) ^ (ONES * u64::from(byte));
                rest.wrapping_sub(ONES) & !rest & (ONES << 7)
            };
            match equal(self.delimiter) | equal(b'\n') | equal(b'\r') {
                0 => at += word.len(),
                found => return at + found.trailing_zeros() as usize / 8,
            }
        }
        at + bytes[at..].iter().take_while(|byte| !self.ends_cell(**byte)).count()
    }

    #[inline]
    fn quoted(self, bytes: &[u8], open: usize) -> Quoted {
        let mut at = open + 1;
        let mut has_escapes = false;
        loop {
            let close = memchr(self.quote, &bytes[at..]).map(|found| at + found);
            let passed = &bytes[at..close.unwrap_or(bytes.len())];
            if self.has_gaps && memmem::find(passed, GAP).is_some() {
                return Quoted::Broken;
            }
            let Some(close) = close else { return Quoted::Unclosed };
            if bytes.get(close + 1) == Some(&self.quote) {
                at = close + 2;
                has_escapes = true;
                continue;
            }
            let end = self.after_padding(bytes, close + 1);
            let is_closed = bytes.get(end).is_none_or(|byte| self.ends_cell(*byte));
            return if is_closed {
                Quoted::Closed { close, end, has_escapes }
            } else {
                Quoted::Broken
            };
        }
    }

    /// How many of `bytes` are whole rows, when more may follow. It goes from quote to quote, and
    /// must agree with [`Self::split`].
    pub fn cut(self, bytes: &[u8]) -> usize {
        let mut whole = 0;
        let mut at = 0;
        loop {
            let open = match bytes[at..] {
                [sign, quote, ..] if (sign, quote) == (self.delimiter, self.quote) => at + 1,
                _ => {
                    let open = memchr(self.quote, &bytes[at..]).map(|found| at + found);
                    let outside = &bytes[at..open.unwrap_or(bytes.len())];
                    whole = after_last_line(outside).map_or(whole, |next| at + next);
                    let Some(open) = open else { return whole };
                    open
                }
            };
            let before = bytes[..open].iter().rfind(|byte| !self.is_padding(**byte));
            let starts_cell = before.is_none_or(|byte| self.ends_cell(*byte));
            at = match starts_cell.then(|| self.quoted(bytes, open)) {
                None => open + 1,
                Some(Quoted::Closed { end, .. }) => end,
                Some(Quoted::Broken) => line_end(bytes, open).0,
                Some(Quoted::Unclosed) => return whole,
            };
        }
    }

    /// Gives `record` the cells of the row at `start`. A row of empty cells is blank.
    #[inline]
    fn split(self, start: usize, record: &mut Record) -> Progress {
        let text = record.input;
        let bytes = record.input.as_bytes();
        let mut at = start;
        let mut has_quotes = false;
        let (end, is_whole) = loop {
            let first = self.after_padding(bytes, at);
            let (end, value) = if bytes.get(first) == Some(&self.quote) {
                has_quotes = true;
                let Quoted::Closed { close, end, has_escapes } = self.quoted(bytes, first) else {
                    break (line_end(bytes, first).0, false);
                };
                let inside = first + 1..close;
                let unescape = |out: &mut String| self.unescape(&text[inside.clone()], out);
                (end, if has_escapes { record.build(unescape) } else { inside })
            } else {
                let end = self.cell_end(bytes, first);
                let trimmed = || first..first + bytes[first..end].trim_ascii_end().len();
                (end, if self.trims { trimmed() } else { at..end })
            };
            // One past the limit is enough to refuse the row.
            if record.cells.len() <= MAX_FIELDS {
                record.cells.push(Cell::text(value));
            }
            if bytes.get(end) != Some(&self.delimiter) {
                break (end, true);
            }
            at = end + 1;
        };
        let row = &bytes[start..end];
        let outcome = if is_whole {
            Ok(row.iter().any(|byte| *byte != self.delimiter && !self.is_padding(*byte)))
        } else {
            Err("a quote opens a cell, and does not close at its end".into())
        };
        let lines = 1 + if has_quotes { count_lines(row) } else { 0 };
        Progress { end, next: after_line_end(bytes, end), lines, outcome }
    }

    /// Appends `inside` without the second of each two quotes.
    fn unescape(self, inside: &str, out: &mut String) {
        let mut rest = inside;
        while let Some(quote) = memchr(self.quote, rest.as_bytes()) {
            out.push_str(&rest[..=quote]);
            rest = &rest[quote + 2..];
        }
        out.push_str(rest);
    }
}

impl CsvFile {
    /// Reads the row at `at`.
    #[inline]
    pub fn row(&self, at: usize, record: &mut Record) -> Progress {
        let mut parsed = self.lexer.split(at, record);
        let is_plain = self.unnamed.is_empty() && record.cells.len() == self.layout.len();
        if !is_plain && parsed.outcome == Ok(true) {
            parsed.outcome = self.fit(record).map(|()| true);
        }
        record.set_layout(&self.layout);
        parsed
    }

    /// Leaves a cell for each name, or says why that would lose or misplace a value.
    fn fit(&self, record: &mut Record) -> Result<(), String> {
        let cells = record.cells.len();
        let width = self.layout.len() + self.unnamed.len();
        let missing = width.saturating_sub(cells);
        let only_unnamed_are_missing =
            self.unnamed.iter().filter(|at| **at >= cells).count() == missing;
        if cells > width || !only_unnamed_are_missing {
            let more = if cells > MAX_FIELDS { " or more" } else { "" };
            let cells = counted(cells, "cell");
            return Err(format!("it has {cells}{more}, and the header has {width}"));
        }
        if let Some(column) = self.unnamed_value(record) {
            return Err(format!("it has a value in column {column}, which has no name"));
        }
        let mut places = 0..;
        record
            .cells
            .retain(|_| places.next().is_some_and(|at| self.unnamed.binary_search(&at).is_err()));
        Ok(())
    }

    /// The first column, from 1, that has no name and yet has a value in `record`.
    fn unnamed_value(&self, record: &Record) -> Option<usize> {
        let has_value = |cell: &Cell| !record.text(&cell.text).trim().is_empty();
        let found = self.unnamed.iter().find(|at| record.cells.get(**at).is_some_and(has_value));
        found.map(|at| at + 1)
    }
}
