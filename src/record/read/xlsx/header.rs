//! Finds the header of a sheet. A title above the header is passed over. Where a row could be
//! either, the sheet is refused with the option that settles it.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

use super::Sheet;
use super::book::{Book, Row};
use super::cell::{Cell, address};
use crate::flow::words::counted;
use crate::record::read::rules::{Rules, TOP_HELP};
use crate::record::read::title::{self, Heading, SAMPLED_ROWS};
use crate::record::{Layout, unfit};

/// The most memory for the rows that are looked at to find the header.
const SAMPLED_BYTES: usize = 8 << 20;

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
    /// The header must have the columns that `rules` need.
    pub fn find(book: &mut Book, sheet: &Sheet, rules: &Rules) -> io::Result<Self> {
        let skipped = sheet.skip_rows.map(|rows| rows.try_into().unwrap_or(u32::MAX));
        let known = book.excerpt.map(|mark| mark.start.saturating_sub(sheet.has_header.into()));
        let top = skipped.or(known);
        let rows = sample(book, top.unwrap_or(0))?;
        if sheet.has_header && rows.is_empty() && (top > Some(0) || !rules.needed.is_empty()) {
            return Err(unfit("the sheet ends before its header"));
        }
        if !sheet.has_header || rows.is_empty() {
            let names = (0..).zip(sheet.columns.iter().flatten().cloned());
            return Self::named(names, None, top.unwrap_or(0)).map_err(unfit);
        }
        let found = if top.is_some() { None } else { heading(&rows) };
        let Heading { header: at, rival } = found.unwrap_or(Heading { header: 0, rival: None });
        let (row, below) = (&rows[at], &rows[at + 1..]);
        let rival = rival.filter(|_| rules.refuses_doubt);
        let doubt = rival.map(|rival| either(row, &rows[rival]));
        let checked = || {
            let numbers_rows = book.excerpt.map(|mark| mark.numbers_rows);
            let header = Self::of(row, below, sheet.columns.as_deref(), numbers_rows)?;
            // An excerpt holds only invalid rows, which say nothing about the header.
            if book.excerpt.is_none() {
                header.check_rows(below)?;
            }
            rules.header(&header.layout).map(|layout| Self { layout, ..header })
        };
        let refuse = |why: String| unfit(format!("row {}: {why}", row.index + 1));
        // A doubt is the likely cause of any other trouble.
        let header = checked().map_err(|why| refuse(doubt.clone().unwrap_or(why)))?;
        let is_confirmed =
            sheet.columns.is_none() && header.layout.names().any(|name| rules.knows(name));
        match doubt {
            Some(doubt) if !is_confirmed => Err(refuse(doubt)),
            _ => Ok(header),
        }
    }

    /// The header in `row`, or the reader's `own` names in its place. `numbers_rows` says whether
    /// the column before the header has row numbers, if the rows `below` cannot tell.
    fn of(
        row: &Row,
        below: &[Row],
        own: Option<&[String]>,
        numbers_rows: Option<bool>,
    ) -> Result<Self, String> {
        let first = row.cells.keys().next().copied().unwrap_or(0);
        let before = first.checked_sub(1);
        let before = before.filter(|column| below.iter().any(|it| it.cells.contains_key(column)));
        let counting = before.filter(|it| numbers_rows.unwrap_or_else(|| counts_rows(*it, below)));
        let start = row.index + 1;
        if let Some(names) = own {
            let width = row.cells.keys().next_back().map_or(0, |last| last - first + 1);
            let from = |column: u32| (column..).zip(names.iter().cloned());
            return match before.filter(|_| names.len() > width as usize) {
                Some(column) if names[0].is_empty() => Self::named(from(column), before, start),
                Some(column) => Self::named(from(column), None, start),
                None => Self::named(from(first), counting, start),
            };
        }
        let mut names = Vec::new();
        for (column, cell) in &row.cells {
            if let Cell::Error(error) = cell {
                let cell = address(row.index, *column);
                return Err(format!("the header's cell {cell} is the error `{error}`; {TOP_HELP}"));
            }
            names.push((*column, cell.text().trim().to_owned()));
        }
        let header = Self::named(names.into_iter(), counting, start);
        header.map_err(|why| format!("in the header, {why}; {TOP_HELP}"))
    }

    fn named(
        names: impl Iterator<Item = (u32, String)>,
        row_numbers: Option<u32>,
        start: u32,
    ) -> Result<Self, String> {
        let (columns, names): (_, Vec<_>) = names.filter(|(_, name)| !name.is_empty()).unzip();
        Ok(Self { layout: Layout::new(names)?, columns, row_numbers, start })
    }

    /// Refuses a header that lacks a name for a value in most `rows`.
    fn check_rows(&self, rows: &[Row]) -> Result<(), String> {
        let strays = rows.iter().filter_map(|row| Some(address(row.index, self.stray_cell(row)?)));
        let strays = Vec::from_iter(strays);
        if strays.len() > 1 && 2 * strays.len() > rows.len() {
            return Err(format!(
                "the header has {}, but most rows have cells in other columns, such as {}; {TOP_HELP}",
                counted(self.layout.len(), "name"),
                strays[0],
            ));
        }
        Ok(())
    }

    /// The first column in which `row` has a value, though the column has no name.
    pub fn stray_cell(&self, row: &Row) -> Option<u32> {
        let is_stray = |(column, cell): &(&u32, &Cell)| {
            let is_row_number = self.row_numbers == Some(**column) && whole_number(cell).is_some();
            self.columns.binary_search(column).is_err() && !is_row_number && !is_blank(cell)
        };
        row.cells.iter().find(is_stray).map(|(column, _)| *column)
    }
}

/// The first rows from `top` on.
fn sample(book: &mut Book, top: u32) -> io::Result<Vec<Row>> {
    let mut rows = book.rows(&[])?;
    let mut found = Vec::new();
    let mut bytes = 0;
    while found.len() < SAMPLED_ROWS
        && bytes < SAMPLED_BYTES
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

/// Which of `rows` is the header, by the rule for any table.
fn heading(rows: &[Row]) -> Option<Heading> {
    let used = BTreeSet::from_iter(rows.iter().flat_map(|row| row.cells.keys()));
    let follows_blank = |at: usize| at > 0 && rows[at].index > rows[at - 1].index + 1;
    let mut table: Vec<Vec<Cow<str>>> = Vec::new();
    // For each row of `table`, its place in `rows`.
    let mut places = Vec::new();
    for (at, row) in rows.iter().enumerate() {
        if follows_blank(at) {
            table.push(Vec::new());
        }
        let text = |column: &&u32| row.cells.get(column).map(Cell::text).unwrap_or_default();
        table.push(used.iter().map(text).collect());
        places.resize(table.len(), at);
    }
    let found = title::find(&table, false)?;
    let header = places[found.header];
    // In a sheet, an empty row sets a title apart far more often than it does a header.
    let is_set_apart = |at: &usize| {
        let cells = &rows[*at].cells;
        follows_blank(*at)
            && cells.len() >= rows[header].cells.len()
            && cells.values().all(|cell| matches!(cell, Cell::Text(_)))
    };
    let next = Some(header + 1).filter(|at| at + 1 < rows.len()).filter(is_set_apart);
    Some(Heading { header, rival: found.rival.map(|at| places[at]).or(next) })
}

fn either(upper: &Row, lower: &Row) -> String {
    let [upper, lower] = [upper.index, lower.index];
    format!(
        "the header may be this row or row {}; give the reader `skip_rows: {upper}` or `skip_rows: {lower}`",
        lower + 1,
    )
}

/// Whether the column counts up from 0 or 1. Other numbers, such as years, may well be data.
fn counts_rows(column: u32, rows: &[Row]) -> bool {
    let numbers = rows.iter().filter_map(|row| row.cells.get(&column)).map(whole_number);
    [0, 1].into_iter().any(|first| numbers.clone().zip(first..).all(|(it, n)| it == Some(n)))
}

fn is_blank(cell: &Cell) -> bool {
    matches!(cell, Cell::Text(text) if text.trim().is_empty())
}

fn whole_number(cell: &Cell) -> Option<u64> {
    cell.text().parse().ok()
}
