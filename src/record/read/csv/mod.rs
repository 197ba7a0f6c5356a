//! CSV as programs, spreadsheets and people save it.
//!
//! What the options leave open is found once for each file, in a sample of its first rows: the
//! delimiter, the header's place below a title, and the [`Habits`] of whatever wrote the rows. Where
//! the sample can be read in two ways, the file is refused with the option that would decide.

mod habits;
mod header;
mod lexer;
mod pin;
mod reguard;
mod sample;
mod start;
mod top;

use std::sync::Arc;

use self::habits::{Habits, is_remark};
pub(super) use self::lexer::{Lexer, NO_SIGN};
pub(super) use self::pin::{GAP, Pin};
pub(crate) use self::reguard::Reguarded;
use super::ShortRows;
use super::chunks::END_MARK;
use super::parser::Progress;
use super::token::Token;
use crate::flow::words::counted;
use crate::record::row::Cell;
use crate::record::{Layout, MAX_FIELDS, Record};

/// The delimiters that need no option, and what the option says for each.
const DELIMITERS: [(u8, &str); 4] =
    [(b',', "\",\""), (b';', "\";\""), (b'\t', "tab"), (b'|', "\"|\"")];

/// The options of a CSV reader, other than the names in `columns`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Dialect {
    pub(super) delimiter: Option<Token>,
    pub(super) quote: u8,
    pub(super) escape: u8,
    pub(super) comment: Option<Token>,
    pub(super) trim: Option<bool>,
    pub(super) skip_rows: Option<u64>,
    pub(super) skip_last: usize,
    pub(super) short_rows: Option<ShortRows>,
    pub(super) has_header: bool,
    /// How many names `columns` has.
    pub(super) width: Option<usize>,
    /// Whether `fields` names columns, by which the reader can tell the header from a title.
    pub(super) names_columns: bool,
}

/// A file whose header has been read.
pub(super) struct CsvFile {
    lexer: Lexer,
    pub layout: Arc<Layout>,
    /// Where in a row the columns without a name are, in order. They must stay empty, unless the first
    /// has row numbers.
    unnamed: Vec<usize>,
    habits: Habits,
    /// Whether the file could be read in another way, as far as its content tells.
    pub is_in_doubt: bool,
}

impl CsvFile {
    /// Reads the row at `at`.
    #[inline]
    pub fn row(&self, at: usize, record: &mut Record) -> Progress {
        let mut parsed = self.lexer.split(at, record);
        let is_plain = self.unnamed.is_empty() && record.cells.len() == self.layout.len();
        if !is_plain && parsed.outcome == Ok(true) {
            parsed.outcome = self.fit(record, parsed.next > parsed.end);
        }
        record.set_layout(&self.layout);
        parsed
    }

    /// Leaves a cell for each name, or says why that would lose or misplace a value. Tells whether the
    /// row is a record.
    fn fit(&self, record: &mut Record, has_line_end: bool) -> Result<bool, String> {
        let cells = record.cells.len();
        if cells == 1 && record.bytes(&record.cells[0].text) == [END_MARK] {
            return Ok(false);
        }
        let width = self.layout.len() + self.unnamed.len();
        let missing = width.saturating_sub(cells);
        let only_unnamed_are_missing =
            self.unnamed.iter().filter(|at| **at >= cells).count() == missing;
        let is_remark = is_remark(record.text(&record.cells[0].text), cells, width);
        let is_padded = self.habits.pads(is_remark, has_line_end);
        if cells > width || !only_unnamed_are_missing && !is_padded {
            return Err(self.wrong_width(record, width));
        }
        if let Some(column) = self.unnamed_value(record) {
            let help = "to name the columns, give the reader `columns`";
            return Err(format!("it has a value in column {column}, which has no name; {help}"));
        }
        record.cells.resize(width, Cell::text(0..0));
        let mut places = 0..;
        record
            .cells
            .retain(|_| places.next().is_some_and(|at| self.unnamed.binary_search(&at).is_err()));
        Ok(true)
    }

    fn wrong_width(&self, record: &Record, width: usize) -> String {
        let cells = record.cells.len();
        let ends_empty = record.cells.last().is_some_and(|it| it.text.is_empty());
        let help = if cells < width && self.habits.short_rows != Some(ShortRows::Invalid) {
            ShortRows::HELP
        } else if cells == width + 1 && ends_empty && !self.habits.ends_with_delimiter {
            "; if every row ends with a delimiter, give the reader `columns`, with \"\" as the last name"
        } else {
            ""
        };
        let more = if cells > MAX_FIELDS { " or more" } else { "" };
        let named = width - usize::from(self.habits.ends_with_delimiter);
        format!("it has {}{more}, and the header has {named}{help}", counted(cells, "cell"))
    }

    /// The first column, from 1, that has no name and yet has a value in `record`.
    fn unnamed_value(&self, record: &Record) -> Option<usize> {
        let text = |at: usize| record.cells.get(at).map_or("", |it| record.text(&it.text));
        self.unnamed.iter().find(|at| self.habits.is_value(**at, text(**at))).map(|at| at + 1)
    }
}

/// Whether the text of `cell` was in quotes, or had a character escaped. The lexer keeps no note of
/// that, since few cells are ever asked.
pub(super) fn is_quoted(record: &Record, cell: &Cell, quote: u8) -> bool {
    let input = record.input.as_bytes();
    cell.text.end > input.len() || input[..cell.text.start].last() == Some(&quote)
}
