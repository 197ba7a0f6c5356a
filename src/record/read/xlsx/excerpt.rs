//! A workbook with the top of a sheet and the rows that were refused, each at its own row number.

use std::io::{self, Write};
use std::sync::Arc;

use super::Sheet;
use super::book::Book;
use super::cell::Cell;
use super::header::Header;
use super::package::Package;
use crate::record::read::options::MAX_RECORD_BYTES;
use crate::record::read::rules::Rules;
use crate::record::write::xlsx::{self, SheetWriter};
use crate::record::{Input, Reports, unfit};

/// What invalid rows alone might not show. An excerpt has it among its defined names.
#[derive(Clone, Copy)]
pub(super) struct Mark {
    /// The row where the data starts.
    pub start: u32,
    /// Whether the column before the header has row numbers.
    pub numbers_rows: bool,
}

impl Mark {
    const START: &str = "flowfile_excerpt_start";
    const NUMBERS_ROWS: &str = "flowfile_excerpt_numbers_rows";

    pub fn among(names: &[(String, String)]) -> Option<Self> {
        let value = |name: &str| names.iter().find(|it| it.0 == name)?.1.parse::<u32>().ok();
        Some(Self { start: value(Self::START)?, numbers_rows: value(Self::NUMBERS_ROWS)? == 1 })
    }
}

/// Writes the rows of `input` that `reports` name.
pub(in crate::record::read) fn excerpt(
    input: &Arc<dyn Input>,
    sheet: &Sheet,
    reports: Reports,
    out: &mut (impl Write + Send),
) -> io::Result<()> {
    let package = Package::new(&**input);
    package.or_store_error(copy_rows(&package, sheet, reports))?.finish(out).map(drop)
}

fn copy_rows(package: &Package, sheet: &Sheet, reports: Reports) -> io::Result<SheetWriter> {
    let mut book = Book::open(package, sheet.name.as_deref(), MAX_RECORD_BYTES as usize)?;
    let Header { start, row_numbers, .. } = Header::find(&mut book, sheet, &Rules::default())?;
    let surveys = book.survey(start, |_| false)?;
    let mut writer = SheetWriter::new(None)?;
    writer.define(Mark::START, start)?;
    writer.define(Mark::NUMBERS_ROWS, row_numbers.is_some().into())?;
    let mut rows = book.rows(&surveys)?;
    for report in reports.iter() {
        let line = report?.line;
        loop {
            let missing = || unfit(format!("the sheet has no row {line}, where one was refused"));
            let row = rows.next()?.ok_or_else(missing)?;
            let is_refused = u64::from(row.index) + 1 == line;
            if is_refused || row.index < start {
                let cells = row.cells.iter().map(|(column, cell)| (*column as u16, written(cell)));
                writer.write_row(row.index, cells)?;
            }
            if is_refused {
                break;
            }
        }
    }
    Ok(writer)
}

fn written(cell: &Cell) -> xlsx::Cell<'_> {
    let typed = match cell {
        Cell::Text(text) => text.is_empty().then_some(xlsx::Cell::NoValues),
        Cell::Number(digits) => xlsx::Cell::number(digits),
        Cell::Bool(value) => Some(xlsx::Cell::Bool(*value)),
        Cell::Moment(moment) => xlsx::Cell::moment(*moment),
        Cell::Time(nanos) => xlsx::Cell::time(*nanos),
        Cell::Error(error) => Some(xlsx::Cell::Error(error)),
    };
    typed.unwrap_or_else(|| xlsx::Cell::Text(cell.text()))
}
