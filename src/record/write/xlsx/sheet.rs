//! A workbook of one sheet. Its rows wait in a temporary file that has no name, and so is gone
//! however the process ends.

use std::fmt::Display;
use std::io::{self, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};

use foldhash::HashMap;
use rust_xlsxwriter::{DocProperties, ExcelDateTime, Format, Formula, Workbook, XlsxError};

use super::cell::{Cell, NO_VALUES, Shown};
use crate::record::unfit;

/// The widths of columns, in characters.
const USUAL_WIDTH: usize = 8;
const MAX_WIDTH: usize = 60;
/// About how much XML a cell takes besides its text.
const CELL_BYTES: u64 = 64;
/// A part of 4 GiB needs Zip64, which not every spreadsheet reads. Escapes can make text six times longer.
const ZIP64_BYTES: u64 = (4 << 30) / 6;

pub(in crate::record) struct SheetWriter {
    workbook: Workbook,
    formats: HashMap<Shown, Format>,
    /// The longest cell of each column. Excel shows `####` for a number or date that does not fit.
    widths: Vec<usize>,
    bytes: u64,
}

impl SheetWriter {
    pub fn new(name: Option<&str>) -> io::Result<Self> {
        let mut workbook = Workbook::new();
        // Not the clock's time, so that the same records give the same file.
        let created = ExcelDateTime::from_ymd(2000, 1, 1).map_err(unfit)?;
        workbook.set_properties(&DocProperties::new().set_creation_datetime(&created));
        let sheet = workbook.add_worksheet_with_constant_memory().map_err(no_room)?;
        sheet.set_formula_result_default("");
        if let Some(name) = name {
            sheet.set_name(name).map_err(unfit)?;
        }
        Ok(Self { workbook, formats: HashMap::default(), widths: Vec::new(), bytes: 0 })
    }

    /// Keeps the first row in view.
    pub fn freeze_header(&mut self) -> io::Result<()> {
        self.workbook.worksheets_mut()[0].set_freeze_panes(1, 0).map(drop).map_err(unfit)
    }

    /// Gives the workbook a named constant.
    pub fn define(&mut self, name: &str, value: u32) -> io::Result<()> {
        self.workbook.define_name(name, &format!("={value}")).map(drop).map_err(unfit)
    }

    /// Rows must come in order. Each cell comes with its column.
    pub fn write_row<'c>(
        &mut self,
        row: u32,
        mut cells: impl Iterator<Item = (u16, Cell<'c>)>,
    ) -> io::Result<()> {
        with_temporary_file(|| cells.try_for_each(|(column, cell)| self.write(row, column, cell)))
    }

    fn write(&mut self, row: u32, column: u16, cell: Cell) -> Result<(), XlsxError> {
        let sheet = &mut self.workbook.worksheets_mut()[0];
        let width = match cell {
            Cell::Empty => return Ok(()),
            Cell::NoValues => sheet.write_formula(row, column, NO_VALUES).map(|_| 0)?,
            Cell::Text(text) => sheet.write_string(row, column, &*text).map(|_| text.len())?,
            Cell::Name(name) => {
                sheet.write_string_with_format(row, column, name, &Format::new().set_bold())?;
                name.len()
            }
            Cell::Number(number, Shown::General, width) => {
                sheet.write_number(row, column, number).map(|_| width.into())?
            }
            Cell::Number(number, shown, width) => {
                let new = || Format::new().set_num_format(shown.code());
                let format = self.formats.entry(shown).or_insert_with(new);
                sheet.write_number_with_format(row, column, number, format).map(|_| width.into())?
            }
            Cell::Bool(value) => sheet.write_boolean(row, column, value).map(|_| 0)?,
            // The library writes an error only as the result of a formula.
            Cell::Error(error) => {
                sheet.write_formula(row, column, Formula::new("NA()").set_result(error))?;
                error.len()
            }
        };
        let column = usize::from(column);
        self.widths.resize(self.widths.len().max(column + 1), 0);
        self.widths[column] = self.widths[column].max(width);
        self.bytes += CELL_BYTES + width as u64;
        Ok(())
    }

    pub fn finish<W: Write + Send>(mut self, out: W) -> io::Result<W> {
        let sheet = &mut self.workbook.worksheets_mut()[0];
        for (column, width) in (0..).zip(self.widths).filter(|(_, width)| *width > USUAL_WIDTH) {
            sheet.set_column_width(column, (width.min(MAX_WIDTH) + 2) as f64).map_err(unfit)?;
        }
        self.workbook.use_zip_large_file(self.bytes >= ZIP64_BYTES);
        let mut out = Watched { out, error: None };
        let saved = with_temporary_file(|| self.workbook.save_to_writer(&mut out));
        out.error.map_or(saved, Err).map(|()| out.out)
    }
}

/// The library panics if it cannot write to its temporary file.
fn with_temporary_file(work: impl FnOnce() -> Result<(), XlsxError>) -> io::Result<()> {
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(Err(XlsxError::IoError(error))) => Err(no_room(error)),
        Ok(result) => result.map_err(|error| unfit(format!("cannot write the workbook: {error}"))),
        Err(panic) => match panic.downcast_ref::<String>() {
            Some(message) if message.contains("Os {") => Err(no_room(message)),
            _ => std::panic::resume_unwind(panic),
        },
    }
}

/// An error of this kind is transient.
fn no_room(why: impl Display) -> io::Error {
    let folder = std::env::temp_dir();
    let message = format!(
        "cannot keep the workbook's rows in {}; make room there, or set TMPDIR: {why}",
        folder.display()
    );
    io::Error::new(io::ErrorKind::StorageFull, message)
}

/// Keeps the first error of the store, which the library would wrap or drop, and discards the rest
/// of the output.
struct Watched<W> {
    out: W,
    error: Option<io::Error>,
}

impl<W: Write> Write for Watched<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.error.is_none() {
            self.error = self.out.write_all(bytes).err();
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
