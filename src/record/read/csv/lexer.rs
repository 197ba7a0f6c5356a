//! Splits CSV into rows and cells, as RFC 4180 has them and as people type them.
//!
//! The `csv` crate copies each field, and takes a stray quote as the start of a value that swallows
//! the rows after it. Here a quote opens a value only at the start of a cell, and only if it is
//! closed at the end of one; else its line alone is invalid.
//!
//! Most files have a delimiter of one byte and no escape character. Functions with `IS_PLAIN` are
//! compiled once more for those files.

use memchr::{memchr, memchr2, memmem};

use super::GAP;
use crate::record::read::chunks::{after_last_line, after_line_end, count_lines, line_end};
use crate::record::read::parser::Progress;
use crate::record::read::token::Token;
use crate::record::row::Cell;
use crate::record::{MAX_FIELDS, Record};

/// The quote or the escape character of a dialect that has none: no text has this byte.
pub(in crate::record::read) const NO_SIGN: u8 = 0xFF;

#[derive(Clone, Copy)]
pub(in crate::record::read) struct Lexer {
    pub(super) delimiter: Token,
    pub(super) quote: u8,
    pub(super) escape: u8,
    pub(super) comment: Option<Token>,
    pub(super) trims: bool,
    /// Whether the file is an excerpt with [`GAP`]s.
    pub(super) has_gaps: bool,
}

/// How a value in quotes ends.
pub(super) enum Quoted {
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

impl Lexer {
    /// For what the CSV writer writes.
    pub(super) fn standard(delimiter: u8) -> Self {
        let delimiter = Token::byte(delimiter);
        Self {
            delimiter,
            quote: b'"',
            escape: NO_SIGN,
            comment: None,
            trims: false,
            has_gaps: false,
        }
    }

    #[inline]
    fn is_plain(&self) -> bool {
        self.delimiter.len() == 1 && self.escape == NO_SIGN
    }

    #[inline]
    fn is_padding(&self, byte: u8) -> bool {
        (byte == b' ' || byte == b'\t') && byte != self.delimiter.first()
    }

    #[inline]
    fn after_padding(&self, bytes: &[u8], at: usize) -> usize {
        at + bytes[at..].iter().take_while(|byte| self.is_padding(**byte)).count()
    }

    /// Where the next cell starts, if a delimiter is at `at`.
    #[inline]
    fn after_delimiter<const IS_PLAIN: bool>(&self, bytes: &[u8], at: usize) -> Option<usize> {
        if IS_PLAIN {
            return (bytes.get(at) == Some(&self.delimiter.first())).then_some(at + 1);
        }
        self.delimiter.starts(&bytes[at..]).then_some(at + self.delimiter.len())
    }

    #[inline]
    fn ends_cell<const IS_PLAIN: bool>(&self, bytes: &[u8], at: usize) -> bool {
        self.after_delimiter::<IS_PLAIN>(bytes, at).is_some()
            || matches!(bytes.get(at), None | Some(b'\n' | b'\r'))
    }

    /// Where the cell ends that `at` is in, if it is not in quotes. Looks at eight bytes at a time.
    #[inline]
    pub(super) fn cell_end<const IS_PLAIN: bool>(&self, bytes: &[u8], mut at: usize) -> usize {
        while IS_PLAIN && let Some(word) = bytes[at..].first_chunk() {
            match marks(word, [self.delimiter.first(), b'\n', b'\r']) {
                0 => at += word.len(),
                found => return at + found.trailing_zeros() as usize / 8,
            }
        }
        while !self.ends_cell::<IS_PLAIN>(bytes, at) {
            let is_escape = !IS_PLAIN && bytes[at] == self.escape;
            at += 1 + if is_escape { self.escaped_len(&bytes[at + 1..]) } else { 0 };
        }
        at
    }

    /// How many bytes of `rest` an escape character in front of it turns into text. If none, the
    /// character is itself text, as in `\N`.
    fn escaped_len(&self, rest: &[u8]) -> usize {
        match *rest {
            _ if self.delimiter.starts(rest) => self.delimiter.len(),
            [b'\r', b'\n', ..] => 2,
            [b'\r' | b'\n', ..] => 1,
            [byte, ..] => usize::from(byte == self.quote || byte == self.escape),
            [] => 0,
        }
    }

    #[inline]
    pub(super) fn quoted<const IS_PLAIN: bool>(&self, bytes: &[u8], open: usize) -> Quoted {
        let mut at = open + 1;
        let mut has_escapes = false;
        loop {
            let rest = &bytes[at..];
            let found = if IS_PLAIN {
                memchr(self.quote, rest)
            } else {
                memchr2(self.quote, self.escape, rest)
            };
            if self.has_gaps && memmem::find(&rest[..found.unwrap_or(rest.len())], GAP).is_some() {
                return Quoted::Broken;
            }
            let Some(close) = found.map(|found| at + found) else { return Quoted::Unclosed };
            if !IS_PLAIN && bytes[close] == self.escape {
                at = close + 1 + self.escaped_len(&bytes[close + 1..]);
            } else if bytes.get(close + 1) == Some(&self.quote) {
                at = close + 2;
            } else {
                let end = self.after_padding(bytes, close + 1);
                let is_closed = self.ends_cell::<IS_PLAIN>(bytes, end);
                return if is_closed {
                    Quoted::Closed { close, end, has_escapes }
                } else {
                    Quoted::Broken
                };
            }
            has_escapes = true;
        }
    }

    #[inline]
    pub(super) fn is_comment(&self, line: &[u8]) -> bool {
        self.comment.is_some_and(|sign| sign.starts(line))
    }

    /// How many of `bytes` are whole rows, when more may follow. It must agree with [`Self::split`].
    pub fn cut(&self, bytes: &[u8]) -> usize {
        if self.is_plain() && self.comment.is_none() {
            self.cut_by_quotes(bytes)
        } else {
            self.cut_by_cells(&bytes[..after_last_line(bytes).unwrap_or(0)])
        }
    }

    /// Goes from quote to quote.
    fn cut_by_quotes(&self, bytes: &[u8]) -> usize {
        let mut whole = 0;
        let mut at = 0;
        loop {
            let open = match bytes[at..] {
                [sign, quote, ..] if (sign, quote) == (self.delimiter.first(), self.quote) => {
                    at + 1
                }
                _ => {
                    let open = memchr(self.quote, &bytes[at..]).map(|found| at + found);
                    let outside = &bytes[at..open.unwrap_or(bytes.len())];
                    whole = after_last_line(outside).map_or(whole, |next| at + next);
                    let Some(open) = open else { return whole };
                    open
                }
            };
            let before = bytes[..open].iter().rposition(|byte| !self.is_padding(*byte));
            let starts_cell = before.is_none_or(|before| self.ends_cell::<true>(bytes, before));
            at = match starts_cell.then(|| self.quoted::<true>(bytes, open)) {
                None => open + 1,
                Some(Quoted::Closed { end, .. }) => end,
                Some(Quoted::Broken) => line_end(bytes, open).0,
                Some(Quoted::Unclosed) => return whole,
            };
        }
    }

    /// Goes from cell to cell, in `bytes` that end with a line end.
    fn cut_by_cells(&self, bytes: &[u8]) -> usize {
        let mut whole = 0;
        let mut at = 0;
        loop {
            let first = self.after_padding(bytes, at);
            let end = if at == whole && self.is_comment(&bytes[at..]) {
                line_end(bytes, at).0
            } else if bytes.get(first) == Some(&self.quote) {
                match self.quoted::<false>(bytes, first) {
                    Quoted::Closed { end, .. } => end,
                    Quoted::Broken => line_end(bytes, first).0,
                    Quoted::Unclosed => return whole,
                }
            } else {
                self.cell_end::<false>(bytes, first)
            };
            if end == bytes.len() {
                return whole;
            }
            at = self.after_delimiter::<false>(bytes, end).unwrap_or_else(|| {
                whole = after_line_end(bytes, end);
                whole
            });
        }
    }

    /// Gives `record` the cells of the row at `start`. A comment is blank, and so is a row of empty cells.
    #[inline]
    pub(super) fn split(&self, start: usize, record: &mut Record) -> Progress {
        let bytes = record.input.as_bytes();
        if self.is_comment(&bytes[start..]) {
            let (end, next) = line_end(bytes, start);
            Progress { end, next, lines: 1, outcome: Ok(false) }
        } else if self.is_plain() {
            self.split_row::<true>(start, record)
        } else {
            self.split_uncommon(start, record)
        }
    }

    #[inline(never)]
    fn split_uncommon(&self, start: usize, record: &mut Record) -> Progress {
        self.split_row::<false>(start, record)
    }

    /// Gives `record` the first cells of a plain row, up to one that has a quote or ends the line. Tells
    /// where that cell starts. Most cells take this way, which looks at each byte only once.
    #[inline]
    fn split_bare(&self, mut start: usize, record: &mut Record) -> usize {
        let bytes = record.input.as_bytes();
        let delimiter = self.delimiter.first();
        let mut at = start;
        while let Some(word) = bytes[at..].first_chunk() {
            let mut found = marks(word, [delimiter, self.quote, b'\n', b'\r']);
            while found != 0 {
                let index = found.trailing_zeros() as usize / 8;
                if word[index] != delimiter || record.cells.len() > MAX_FIELDS {
                    return start;
                }
                record.cells.push(Cell::text(start..at + index));
                start = at + index + 1;
                found &= found - 1;
            }
            at += word.len();
        }
        start
    }

    #[inline]
    fn split_row<const IS_PLAIN: bool>(self, start: usize, record: &mut Record) -> Progress {
        let text = record.input;
        let bytes = record.input.as_bytes();
        let mut at = if IS_PLAIN && !self.trims { self.split_bare(start, record) } else { start };
        let mut has_quotes = false;
        let (end, is_whole) = loop {
            let first = self.after_padding(bytes, at);
            let (end, value) = if bytes.get(first) == Some(&self.quote) {
                has_quotes = true;
                let Quoted::Closed { close, end, has_escapes } =
                    self.quoted::<IS_PLAIN>(bytes, first)
                else {
                    break (line_end(bytes, first).0, false);
                };
                let inside = first + 1..close;
                let unescape =
                    |out: &mut String| self.unescape(&text[inside.clone()], self.quote, out);
                (end, if has_escapes { record.build(unescape) } else { inside })
            } else {
                let end = self.cell_end::<IS_PLAIN>(bytes, first);
                let trimmed = || first..first + bytes[first..end].trim_ascii_end().len();
                let value = if self.trims { trimmed() } else { at..end };
                let unescape = |out: &mut String| self.unescape(&text[value.clone()], NO_SIGN, out);
                let has_escapes = !IS_PLAIN && self.has_escapes(&bytes[value.clone()]);
                (end, if has_escapes { record.build(unescape) } else { value })
            };
            // One past the limit is enough to refuse the row.
            if record.cells.len() <= MAX_FIELDS {
                record.cells.push(Cell::text(value));
            }
            match self.after_delimiter::<IS_PLAIN>(bytes, end) {
                Some(next) => at = next,
                None => break (end, true),
            }
        };
        let row = &bytes[start..end];
        let outcome = if !is_whole {
            Err("a quote opens a cell, and does not close at its end".into())
        } else if row.starts_with(&[self.quote; 2]) && self.is_all_quotes(row, record) {
            Ok(false)
        } else if IS_PLAIN {
            Ok(row.iter().any(|byte| *byte != self.delimiter.first() && !self.is_padding(*byte)))
        } else {
            let has_text = |cell: &Cell| !record.bytes(&cell.text).trim_ascii().is_empty();
            Ok(has_quotes || record.cells.iter().any(has_text))
        };
        let lines = 1 + if has_quotes || !IS_PLAIN { count_lines(row) } else { 0 };
        Progress { end, next: after_line_end(bytes, end), lines, outcome }
    }

    /// Whether `row` is `"",""`, as a program that quotes every cell writes a blank row. The writer's
    /// record of empty values has quotes only around its first.
    fn is_all_quotes(&self, row: &[u8], record: &Record) -> bool {
        let quotes = row.iter().filter(|byte| **byte == self.quote).count();
        let cells = &record.cells;
        cells.len() > 1 && quotes == 2 * cells.len() && cells.iter().all(|it| it.text.is_empty())
    }

    fn has_escapes(&self, cell: &[u8]) -> bool {
        memchr::memchr_iter(self.escape, cell).any(|at| self.escaped_len(&cell[at + 1..]) > 0)
    }

    /// Appends `cell` without its escape characters, and without the first of each two of `quote`.
    fn unescape(&self, cell: &str, quote: u8, out: &mut String) {
        let mut rest = cell;
        while let Some(at) = memchr2(quote, self.escape, rest.as_bytes()) {
            let end = at + 1 + self.escaped_len(&rest.as_bytes()[at + 1..]);
            out.push_str(&rest[..at]);
            out.push_str(&rest[if end > at + 1 { at + 1 } else { at }..end]);
            rest = &rest[end..];
        }
        out.push_str(rest);
    }
}

/// Sets the top bit of each byte of `word` that is one of `signs`. After the first such byte, it may
/// set that of others too.
#[inline]
fn marks<const N: usize>(word: &[u8; 8], signs: [u8; N]) -> u64 {
    const ONES: u64 = u64::MAX / 255;
    let mut found = 0;
    for sign in signs {
        let rest = u64::from_le_bytes(*word) ^ (ONES * u64::from(sign));
        found |= rest.wrapping_sub(ONES) & !rest;
    }
    found & (ONES << 7)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Each row of `text`: its cells, and whether it is blank or broken.
    fn rows(lexer: &Lexer, text: &str) -> Vec<(Vec<String>, Result<bool, String>)> {
        let mut record = Record::over(text);
        let mut rows = Vec::new();
        let mut at = 0;
        while at < text.len() {
            record.clear();
            let parsed = lexer.split(at, &mut record);
            let cells = record.cells.iter().map(|it| record.text(&it.text).to_owned());
            rows.push((cells.collect(), parsed.outcome));
            at = parsed.next;
        }
        rows
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn rows_do_not_depend_on_where_the_text_is_cut(
            text in "[a¦|\"\\\\# \n]{0,24}",
            held in 0..24_usize,
            delimiter in prop::sample::select(&["|", "||", "¦"]),
            escape in prop::sample::select(&[NO_SIGN, b'\\']),
            has_comments: bool,
        ) {
            let delimiter = Token::new(delimiter).unwrap();
            let comment = has_comments.then_some(Token::byte(b'#'));
            let lexer = Lexer { delimiter, escape, comment, ..Lexer::standard(b',') };
            let (before, after) = text.split_at(lexer.cut(&text.as_bytes()[..held.min(text.len())]));
            prop_assert_eq!([rows(&lexer, before), rows(&lexer, after)].concat(), rows(&lexer, &text));
        }
    }
}
