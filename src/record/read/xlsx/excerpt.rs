//! A workbook with the top of a sheet and the rows that were refused, each at its own row number.

use std::io::{self, Write};
use std::sync::Arc;

use super::Sheet;
use super::book::Book;
use super::cell::Cell;
use super::header::Header;
use super::package::Package;
use crate::record::read::options::MAX_RECORD_BYTES;
use crate::record::write::xlsx::{self, SheetWriter};
use crate::record::{Input, Reports, unfit};

/// The defined name that marks an excerpt. Its value is the row where the data starts, which invalid
/// rows alone might not show.
pub(super) const FIRST_DATA_ROW: &str = "flowfile_excerpt_start";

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
    let start = Header::find(&mut book, sheet)?.start;
    let surveys = book.survey(start, |_| false)?;
    let mut writer = SheetWriter::new(None)?;
    writer.define(FIRST_DATA_ROW, start)?;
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
        Cell::Text(_) => None,
        Cell::Number(digits) => xlsx::Cell::number(digits),
        Cell::Bool(value) => Some(xlsx::Cell::Bool(*value)),
        Cell::Moment(moment) => xlsx::Cell::moment(*moment),
        Cell::Time(nanos) => xlsx::Cell::time(*nanos),
        Cell::Error(error) => Some(xlsx::Cell::Error(error)),
    };
    typed.unwrap_or_else(|| xlsx::Cell::Text(cell.text()))
}
