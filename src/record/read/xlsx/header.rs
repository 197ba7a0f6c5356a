//! Finds the header of a sheet. A title above the header is passed over. Where a row could be
//! either, the sheet is refused with the option that settles it.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use foldhash::HashSet;

use super::Sheet;
use super::book::{Book, Row};
use super::cell::{Cell, address};
use crate::flow::words::counted;
use crate::record::{Layout, unfit};

/// How many rows are looked at to find the header, and the most text that they may have.
const PROBED_ROWS: usize = 60;
const PROBED_BYTES: usize = 8 << 20;
/// The most rows with cells that a title has.
const TITLE_ROWS: usize = 20;
const HELP: &str = "if rows stand above the header, set the reader's `skip_rows`; to name the columns yourself, set `columns`";

#[derive(Default)]
pub(super) struct Header {
    pub layout: Arc<Layout>,
    /// The sheet's column for each name, from left to right.
    pub columns: Vec<u32>,
    /// The column in which pandas or R has numbered the rows.
    pub row_numbers: Option<u32>,
    /// The row where the data starts.
    pub start: u32,
}

impl Header {
    pub fn find(book: &mut Book, sheet: &Sheet) -> io::Result<Self> {
        let skipped = sheet.skip_rows.map(|rows| rows.try_into().unwrap_or(u32::MAX));
        let is_excerpt = book.excerpt_start.is_some();
        let known = book.excerpt_start.map(|start| start.saturating_sub(sheet.has_header.into()));
        let top = skipped.or(known);
        let rows = probe(book, top.unwrap_or(0))?;
        let own = sheet.columns.as_deref();
        if !sheet.has_header || rows.is_empty() {
            let names = (0..).zip(own.unwrap_or_default().iter().cloned());
            return Self::named(names, None, top.unwrap_or(0)).map_err(unfit);
        }
        let at = if top.is_some() { 0 } else { header_among(&rows).map_err(unfit)? };
        let (row, below) = (&rows[at], &rows[at + 1..]);
        let refuse = |why: String| unfit(format!("row {}: {why}", row.index + 1));
        let header = Self::of(row, below, own).map_err(refuse)?;
        // An excerpt holds only invalid rows, which say nothing about the header.
        if !is_excerpt && !mostly(below, |it| header.stray_cell(it).is_none()) {
            let names = counted(header.layout.len(), "name");
            return Err(refuse(format!(
                "the header has {names}, but most rows have cells in other columns; {HELP}"
            )));
        }
        Ok(header)
    }

    /// The header in `row`, or the reader's `own` names in its place.
    fn of(row: &Row, below: &[Row], own: Option<&[String]>) -> Result<Self, String> {
        let first = row.cells.keys().next().copied().unwrap_or(0);
        let before = first.checked_sub(1);
        let before = before.filter(|column| below.iter().any(|it| it.cells.contains_key(column)));
        let start = row.index + 1;
        if let Some(names) = own {
            let width = row.cells.keys().next_back().map_or(0, |last| last - first + 1);
            return match before {
                Some(column) if names.len() > width as usize => {
                    Self::named((column..).zip(names.iter().cloned()), None, start)
                }
                _ => Self::named((first..).zip(names.iter().cloned()), before, start),
            };
        }
        let mut names = BTreeMap::new();
        for (column, cell) in &row.cells {
            if let Cell::Error(error) = cell {
                let cell = address(row.index, *column);
                return Err(format!("the header's cell {cell} is the error `{error}`; {HELP}"));
            }
            names.insert(*column, cell.text().trim().to_owned());
        }
        let header = Self::named(names.into_iter(), before, start);
        header.map_err(|why| format!("in the header, {why}; {HELP}"))
    }

    fn named(
        names: impl Iterator<Item = (u32, String)>,
        row_numbers: Option<u32>,
        start: u32,
    ) -> Result<Self, String> {
        let (columns, names): (_, Vec<_>) = names.filter(|(_, name)| !name.is_empty()).unzip();
        Ok(Self { layout: Layout::new(names)?, columns, row_numbers, start })
    }

    /// The first column in which `row` has a value, though the column has no name.
    pub fn stray_cell(&self, row: &Row) -> Option<u32> {
        let is_stray = |(column, cell): &(&u32, &Cell)| {
            let is_row_number = self.row_numbers == Some(**column) && is_row_number(cell);
            self.columns.binary_search(column).is_err() && !is_row_number && !is_blank(cell)
        };
        row.cells.iter().find(is_stray).map(|(column, _)| *column)
    }
}

/// The first rows from `top` on.
fn probe(book: &mut Book, top: u32) -> io::Result<Vec<Row>> {
    let mut rows = book.rows(&[])?;
    let mut found = Vec::new();
    let mut bytes = 0;
    while found.len() < PROBED_ROWS
        && bytes < PROBED_BYTES
        && let Some(mut row) = rows.next()?
    {
        row.cells.retain(|_, cell| !is_blank(cell));
        if row.index >= top && !row.cells.is_empty() {
            bytes +=
                row.cells.values().map(|it| size_of::<Cell>() + it.text().len()).sum::<usize>();
            found.push(row);
        }
    }
    Ok(found)
}

/// Which of `rows` is the header.
fn header_among(rows: &[Row]) -> Result<usize, String> {
    let follows_gap = |at: usize| rows[at].index > rows[at - 1].index + 1;
    let fits = |at: &usize| covers(&rows[*at], &rows[at + 1..]);
    let mut at = (0..rows.len().min(TITLE_ROWS)).find(fits).unwrap_or(0);
    if at > 0 && !follows_gap(at) && rows[..at].iter().any(|row| row.cells.len() > 1) {
        at = 0;
    }
    if at > 0 && !has_only_names(&rows[at]) {
        return Err(either(&rows[0], &rows[at]));
    }
    // A title can be as wide as the table. The header below it then has text above numbers or dates.
    let next = (at + 1..rows.len().min(TITLE_ROWS)).find(|it| follows_gap(*it));
    for other in next.into_iter().chain([at + 1]).filter(|other| other + 1 < rows.len()) {
        let is_set_apart = follows_gap(other) || !has_only_names(&rows[at]);
        let typed = typed_columns(&rows[other], &rows[other + 1..]);
        let is_lone_name = rows[other].cells.len() == 1 && other == at + 1 && follows_gap(other);
        let is_likely = typed > 1 || typed == 1 && is_set_apart || is_lone_name;
        if is_likely && has_only_names(&rows[other]) && fits(&other) {
            return Err(either(&rows[at], &rows[other]));
        }
    }
    Ok(at)
}

fn either(upper: &Row, lower: &Row) -> String {
    let [upper, lower] = [upper.index, lower.index];
    format!(
        "the header may be row {} or row {}; give the reader `skip_rows: {upper}` or `skip_rows: {lower}`",
        upper + 1,
        lower + 1,
    )
}

/// Whether `header` has a cell above the cells of most rows `below`, except perhaps for the column
/// just left of it.
fn covers(header: &Row, below: &[Row]) -> bool {
    let first = header.cells.keys().next().copied().unwrap_or(0);
    let is_covered = |column: &u32| header.cells.contains_key(column) || column + 1 == first;
    let is_all_covered = |row: &Row| row.cells.keys().all(is_covered);
    let is_wider_header = |row: &Row| has_only_names(row) && !is_all_covered(row);
    let is_title = header.cells.len() == 1 && below.first().is_some_and(is_wider_header);
    !is_title && mostly(below, is_all_covered)
}

/// Whether `holds` is true of at least half of the rows, or of all rows but one.
fn mostly(rows: &[Row], holds: impl Fn(&Row) -> bool) -> bool {
    let others = rows.iter().filter(|row| !holds(row)).count();
    others <= 1 || 2 * others <= rows.len()
}

fn has_only_names(row: &Row) -> bool {
    let mut seen = HashSet::default();
    row.cells.values().all(|cell| cell.is_text() && seen.insert(cell.text()))
}

/// Counts the columns of `row` that have values `below`, none of which is text.
fn typed_columns(row: &Row, below: &[Row]) -> usize {
    let is_typed = |column: &&u32| {
        let mut cells = below.iter().filter_map(|row| row.cells.get(*column)).peekable();
        cells.peek().is_some() && !cells.any(Cell::is_text)
    };
    row.cells.keys().filter(is_typed).count()
}

fn is_blank(cell: &Cell) -> bool {
    matches!(cell, Cell::Text(text) if text.trim().is_empty())
}

fn is_row_number(cell: &Cell) -> bool {
    cell.text().parse::<u32>().is_ok()
}
