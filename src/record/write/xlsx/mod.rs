//! Excel workbooks, with a row for each record.

mod cell;
mod sheet;

use std::io::{self, Write};
use std::sync::Arc;

use bincode::config::standard;

pub(in crate::record) use self::cell::{Cell, DAY_ZERO, DIGITS, MILLISECOND, NO_VALUES};
pub(in crate::record) use self::sheet::SheetWriter;
use crate::flow::words::quoted;
use crate::record::{JsonKind, Schema, unfit};

/// The most rows in a sheet.
pub(in crate::record) const MAX_ROWS: u32 = 1_048_576;

#[derive(Clone, Debug)]
pub(super) struct Style {
    pub sheet: Option<Arc<str>>,
    pub has_header: bool,
}

/// Appends the cells of a record, for [`Workbook::push`].
pub(super) fn push_row<'a>(
    schema: &Schema,
    values: impl Iterator<Item = (JsonKind, &'a str)>,
    out: &mut Vec<u8>,
) -> Result<(), String> {
    let mut cells = Vec::with_capacity(schema.columns.len());
    for ((name, column), (kind, text)) in schema.columns.iter().zip(values) {
        let cell = Cell::of(kind, text, &column.ty);
        cells.push(cell.map_err(|why| format!("{} {why}", quoted(name)))?);
    }
    if cells.iter().all(|cell| matches!(cell, Cell::Empty)) {
        cells = vec![Cell::NoValues];
    }
    bincode::encode_into_std_write(cells, out, standard()).map(drop).map_err(|it| it.to_string())
}

pub(super) struct Workbook<W> {
    sheet: SheetWriter,
    rows: u32,
    out: W,
}

impl<W: Write + Send> Workbook<W> {
    pub fn new(style: &Style, schema: &Schema, out: W) -> io::Result<Self> {
        let mut sheet = SheetWriter::new(style.sheet.as_deref())?;
        if style.has_header {
            for name in schema.names() {
                let refuse = |why| unfit(format!("the name {} {why}", quoted(name)));
                cell::check_length(name).map_err(refuse)?;
            }
            sheet.write_row(0, (0..).zip(schema.names().map(Cell::Name)))?;
            sheet.freeze_header()?;
        }
        Ok(Self { sheet, rows: style.has_header.into(), out })
    }

    pub fn push(&mut self, mut records: &[u8]) -> io::Result<()> {
        while !records.is_empty() {
            if self.rows == MAX_ROWS {
                return Err(unfit(format!(
                    "a sheet holds at most {MAX_ROWS} rows, and there are more records; write the \
                     workbooks with SplitRecord and `records: 1000000`"
                )));
            }
            let (cells, length): (Vec<Cell>, _) =
                bincode::borrow_decode_from_slice(records, standard()).map_err(unfit)?;
            self.sheet.write_row(self.rows, (0..).zip(cells))?;
            self.rows += 1;
            records = &records[length..];
        }
        Ok(())
    }

    pub fn finish(self) -> io::Result<W> {
        self.sheet.finish(self.out)
    }
}
