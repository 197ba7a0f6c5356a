//! The first rows of a file, as one delimiter divides them.

use std::borrow::Cow;

use memchr::memchr_iter;

use super::Lexer;
use crate::record::Record;
use crate::record::read::chunks::CHUNK_BYTES;
use crate::record::read::title::SAMPLED_ROWS;

pub(super) struct Sample<'t> {
    pub lexer: Lexer,
    /// Without comments, and with one row for each run of blank rows.
    pub rows: Vec<Row<'t>>,
}

pub(super) struct Row<'t> {
    /// A blank row has none, and a broken row has its whole text as one.
    pub cells: Vec<Cell<'t>>,
    pub text: &'t str,
    /// Where it starts, and where the next row starts.
    pub start: usize,
    pub next: usize,
    /// Why it cannot be divided into cells.
    pub flaw: Option<String>,
}

pub(super) struct Cell<'t> {
    pub text: Cow<'t, str>,
    pub is_quoted: bool,
}

impl<'t> Sample<'t> {
    pub fn new(text: &'t str, lexer: Lexer) -> Self {
        // A long text may be only the start of the file, and end inside quotes.
        let whole = (2 * text.len() > CHUNK_BYTES).then(|| lexer.cut(text.as_bytes()));
        let text = &text[..whole.filter(|it| *it > 0).unwrap_or(text.len())];
        let mut rows = Vec::<Row>::new();
        let mut record = Record::over(text);
        let mut left = SAMPLED_ROWS;
        let mut at = 0;
        while at < text.len() && left > 0 {
            record.clear();
            let parsed = lexer.split(at, &mut record);
            let start = std::mem::replace(&mut at, parsed.next);
            let whole = &text[start..parsed.end];
            let mut cells = Vec::with_capacity(record.cells.len());
            match parsed.outcome {
                Ok(true) => {
                    cells.extend(record.cells.iter().map(|cell| Cell {
                        text: match text.get(cell.text.clone()) {
                            Some(text) => text.into(),
                            None => record.text(&cell.text).to_owned().into(),
                        },
                        is_quoted: super::is_quoted(&record, cell, lexer.quote),
                    }));
                }
                Ok(false) if lexer.is_comment(whole.as_bytes()) => continue,
                Ok(false) if rows.last().is_some_and(Row::is_blank) => continue,
                Ok(false) => {}
                Err(_) => cells.push(Cell { text: whole.into(), is_quoted: false }),
            }
            left -= usize::from(!cells.is_empty());
            rows.push(Row { cells, text: whole, start, next: at, flaw: parsed.outcome.err() });
        }
        Self { lexer, rows }
    }

    /// The rows from the one at `index` on that are not blank.
    pub fn filled_from(&self, index: usize) -> impl Iterator<Item = &Row<'t>> + Clone {
        self.rows.iter().skip(index).filter(|row| !row.is_blank())
    }
}

impl Row<'_> {
    pub fn is_blank(&self) -> bool {
        self.cells.is_empty()
    }

    /// The text of a cell without the spaces around it, or nothing if the row is too short.
    pub fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", |cell| cell.text.trim())
    }

    pub fn ends_empty(&self) -> bool {
        self.cells.len() > 1 && self.cell(self.cells.len() - 1).is_empty()
    }

    /// Whether `sign` is in it outside quotes.
    pub fn has_bare(&self, sign: u8, quote: u8) -> bool {
        let bytes = self.text.as_bytes();
        // A lone quote, as in `5" disk`, encloses nothing.
        let step = if memchr_iter(quote, bytes).count().is_multiple_of(2) { 2 } else { 1 };
        bytes.split(|byte| *byte == quote).step_by(step).any(|part| part.contains(&sign))
    }

    pub fn has_decimal_commas(&self) -> bool {
        let is_digit = |c: char| c.is_ascii_digit();
        let mut sides = self.text.match_indices(',').map(|(at, _)| self.text.split_at(at));
        sides.all(|(before, after)| before.ends_with(is_digit) && after[1..].starts_with(is_digit))
    }

    /// Whether a space follows each delimiter, as in `a, b, c`.
    pub fn is_padded(&self) -> bool {
        let mut bare = self.cells.iter().skip(1).filter(|cell| !cell.is_quoted).peekable();
        bare.peek().is_some() && bare.all(|cell| cell.text.starts_with(' '))
    }
}

impl<'t> AsRef<[Cell<'t>]> for Row<'t> {
    fn as_ref(&self) -> &[Cell<'t>] {
        &self.cells
    }
}

impl AsRef<str> for Cell<'_> {
    fn as_ref(&self) -> &str {
        &self.text
    }
}
