//! How the rows of a file differ from its header by design.
//!
//! One row that differs is damage. So a habit is found only where several rows show it, and none
//! speaks against it.

use super::sample::Row;
use crate::record::read::ShortRows;
use crate::record::read::title::{is_no_value, is_value};

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Habits {
    /// The first column has no name, and holds the row numbers of pandas or R.
    pub numbers_rows: bool,
    /// The header has no cell for those numbers, as with R's `write.table`.
    pub lacks_first_cell: bool,
    /// A delimiter follows each row, but not the header.
    pub ends_with_delimiter: bool,
    /// Empty cells at the end of a row are left off.
    pub leaves_off_cells: bool,
    /// The option, which overrides `leaves_off_cells`.
    pub short_rows: Option<ShortRows>,
}

impl Habits {
    /// How many of them come from the rows.
    pub const FOUND: usize = 4;

    pub fn found(&self) -> [bool; Self::FOUND] {
        [self.numbers_rows, self.lacks_first_cell, self.ends_with_delimiter, self.leaves_off_cells]
    }

    pub fn from_found(found: [bool; Self::FOUND]) -> Self {
        let [numbers_rows, lacks_first_cell, ends_with_delimiter, leaves_off_cells] = found;
        Self {
            numbers_rows,
            lacks_first_cell,
            ends_with_delimiter,
            leaves_off_cells,
            short_rows: None,
        }
    }

    /// The habits of `rows` with these `names`, which are all in quotes if `has_quoted_names`.
    pub fn find(names: &[&str], has_quoted_names: bool, rows: &[&Row]) -> Self {
        let width = names.len();
        let named = names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        let longer: Vec<_> = rows.iter().filter(|row| row.cells.len() == width + 1).collect();
        let are_longer = 2 * longer.len() > rows.len();
        // R quotes a row's number, and no other number.
        let is_like_r = has_quoted_names
            && longer.iter().all(|row| row.cells[0].is_quoted)
            && (longer.len() > 1
                || longer.iter().any(|row| row.cells.iter().any(|it| !it.is_quoted)));
        let lacks_first_cell = are_longer && is_like_r && are_counted(rows);
        let ended = longer.iter().filter(|row| row.ends_empty()).count();
        let ends_with_delimiter = ended > 1 && 2 * ended > rows.len() && !lacks_first_cell;
        Self {
            numbers_rows: lacks_first_cell || names[0].is_empty() && are_counted(rows),
            lacks_first_cell,
            ends_with_delimiter,
            leaves_off_cells: leave_off_cells(rows, named),
            short_rows: None,
        }
    }

    /// Whether a row with too few cells is read as if the rest were empty.
    pub fn pads(&self, is_remark: bool, has_line_end: bool) -> bool {
        match self.short_rows {
            Some(stated) => stated == ShortRows::Pad,
            // A last line without its end may have been cut off.
            None => self.leaves_off_cells && has_line_end && !is_remark,
        }
    }

    /// Whether `text` would be lost if it were dropped from this column.
    pub fn is_value(&self, column: usize, text: &str) -> bool {
        let text = text.trim();
        let is_row_number = column == 0 && self.numbers_rows && text.parse::<u64>().is_ok();
        !text.is_empty() && !is_row_number
    }
}

/// Whether the first cells count up from 0 or 1. Other numbers, such as years, may well be data.
fn are_counted(rows: &[&Row]) -> bool {
    let Some(first @ (0 | 1)) = rows.first().and_then(|row| row.cell(0).parse().ok()) else {
        return false;
    };
    // The number of a broken row is not known, and a footer has none.
    let mut numbers = rows.iter().zip(first..).filter(|(row, _)| row.cells.len() > 1);
    numbers.all(|(row, number)| row.cell(0).parse::<u64>() == Ok(number))
}

/// Whether the short ones among `rows` lack only empty cells at their end.
fn leave_off_cells(rows: &[&Row], width: usize) -> bool {
    let is_row = |row: &Row| !is_remark(row.cell(0), row.cells.len(), width);
    let is_short = |row: &Row| row.cells.len() < width && is_row(row);
    let has_line_end = |row: &Row| row.next > row.start + row.text.len();
    if rows.iter().filter(|row| is_short(row) && has_line_end(row)).count() < 2 {
        return false;
    }
    // Whatever leaves empty cells off never writes one at the end of a row.
    if rows.iter().any(|row| row.flaw.is_some() || row.cells.len() > width || row.ends_empty()) {
        return false;
    }
    // A line break in a cell without quotes gives two short rows, with one cell more than a full row.
    // The first then ends in text. The second lacks the number that the other rows start with, if they do.
    let (full, short): (Vec<&Row>, Vec<&Row>) = rows.iter().partition(|it| it.cells.len() == width);
    let is_keyed = |row: &Row| row.cell(0).contains(|c: char| c.is_ascii_digit());
    let has_keys = full.iter().all(|row| is_keyed(row));
    let are_halves = |pair: &&[&Row]| {
        let [first, second] = [pair[0].cells.len(), pair[1].cells.len()];
        let is_whole = is_value(pair[0].cell(first - 1)) || has_keys && is_keyed(pair[1]);
        first + second == width + 1 && !is_whole
    };
    let pairs = rows.windows(2).filter(|pair| pair.iter().all(|row| row.cells.len() < width));
    // With no full row, any column could be the one that is missing.
    if full.is_empty() || 2 * pairs.filter(are_halves).count() >= short.len() {
        return false;
    }
    // A cell that is missing from the middle moves words into a column of numbers, or the reverse.
    (0..width).all(|column| {
        let kinds = |rows: &[&Row]| {
            let cells = rows.iter().filter(|row| is_row(row));
            let texts = cells.map(|row| row.cell(column)).filter(|it| !is_no_value(it));
            [true, false].map(|wanted| texts.clone().any(|it| is_value(it) == wanted))
        };
        let ([values, words], [short_values, short_words]) = (kinds(&full), kinds(&short));
        values == words || (values || !short_values) && (words || !short_words)
    })
}

/// Whether a row with so many `cells` is a single text in a wider table, as a footer is.
pub(super) fn is_remark(first: &str, cells: usize, width: usize) -> bool {
    cells == 1 && width > 2 && !is_value(first)
}
