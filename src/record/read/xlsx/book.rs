//! The rows of one sheet. Each pass over them unpacks the sheet again, so none holds more than a row.

use std::collections::BTreeMap;
use std::io;

use calamine::{
    DataRef, Dimensions, Reader, SheetType, SheetVisible, Xlsx, XlsxCellReader, XlsxError,
    XlsxFormulaMetadata,
};

use super::cell::{Cell, NO_RESULT, address};
use super::excerpt::Mark;
use super::package::{File, Package, damaged};
use super::survey::{Shows, Survey};
use crate::flow::words::{listed, quoted, without_controls};
use crate::record::read::chunks::too_long;
use crate::record::write::xlsx::{MAX_ROWS, NO_VALUES};
use crate::record::{MAX_FIELDS, unfit};

pub(super) struct Book<'p, 'a> {
    workbook: Xlsx<File<'p, 'a>>,
    sheet: String,
    pub excerpt: Option<Mark>,
    /// In the order of their first rows.
    merged: Vec<Dimensions>,
    max_row_bytes: usize,
}

/// The cells of a row that are not empty, by column. Rows and columns count from 0.
#[derive(Default)]
pub(super) struct Row {
    pub index: u32,
    pub cells: BTreeMap<u32, Cell>,
}

pub(super) struct Rows<'b, 'p, 'a> {
    reader: XlsxCellReader<'b, File<'p, 'a>>,
    surveys: &'b [Survey],
    is_1904: bool,
    is_excerpt: bool,
    max_row_bytes: usize,
    /// The first cell of the next row, with its row and column.
    ahead: Option<((u32, u32), Cell)>,
    /// The place of the last cell that was read.
    last: Option<(u32, u32)>,
    has_ended: bool,
    /// The merged ranges that start below the last row.
    merged: &'b [Dimensions],
    /// For each column, the value of a merged range and the last row of that range.
    spanning: BTreeMap<u32, (Cell, u32)>,
}

impl<'p, 'a> Book<'p, 'a> {
    pub fn open(
        package: &'p Package<'a>,
        sheet: Option<&str>,
        max_row_bytes: usize,
    ) -> io::Result<Self> {
        let has_merged_cells = package.check()?;
        let mut workbook = Xlsx::new(package.file()).map_err(|error| match error {
            XlsxError::FileNotFound(_) => unfit("the content is a zip archive, but no workbook"),
            other => damaged(other),
        })?;
        let excerpt = Mark::among(workbook.defined_names());
        let sheet = match sheet {
            Some(name) if excerpt.is_none() => named_sheet(&workbook, name)?,
            _ => only_sheet(&mut workbook)?,
        };
        let mut merged = Vec::new();
        if has_merged_cells {
            merged = workbook.merge_cells_by_sheet_name(&sheet).map_err(damaged)?;
            merged.retain(|range| range.end.0 > range.start.0);
            merged.sort_unstable();
        }
        Ok(Self { workbook, sheet, excerpt, merged, max_row_bytes })
    }

    /// Looks at every cell from the row `start` on.
    pub fn survey(
        &mut self,
        start: u32,
        is_null: impl Fn(&str) -> bool,
    ) -> io::Result<Vec<Survey>> {
        let is_1904 = self.workbook.has_1904_epoch();
        let mut reader = self.workbook.worksheet_cells_reader(&self.sheet).map_err(damaged)?;
        let styles = Vec::from_iter(reader.styles().iter().map(Shows::of));
        let mut surveys = Vec::new();
        while let Some((cell, style)) = reader.next_cell_with_style_id().map_err(damaged)? {
            let (row, column) = check_place(cell.get_position())?;
            if row >= start {
                let column = column as usize;
                surveys.resize(surveys.len().max(column + 1), Survey::default());
                let shows = styles.get(style).copied().unwrap_or_default();
                surveys[column].see(cell.get_value().clone(), shows, is_1904, &is_null);
            }
        }
        Ok(surveys)
    }

    pub fn rows<'b>(&'b mut self, surveys: &'b [Survey]) -> io::Result<Rows<'b, 'p, 'a>> {
        Ok(Rows {
            is_1904: self.workbook.has_1904_epoch(),
            reader: self.workbook.worksheet_cells_reader(&self.sheet).map_err(damaged)?,
            surveys,
            is_excerpt: self.excerpt.is_some(),
            max_row_bytes: self.max_row_bytes,
            ahead: None,
            last: None,
            has_ended: false,
            merged: &self.merged,
            spanning: BTreeMap::new(),
        })
    }
}

/// Excel takes two names that differ only in letter case for the same.
fn named_sheet(workbook: &Xlsx<File>, wanted: &str) -> io::Result<String> {
    let sheets = workbook.sheets_metadata().iter().filter(|it| it.typ == SheetType::WorkSheet);
    let names = Vec::from_iter(sheets.map(|sheet| &sheet.name));
    let exact = names.iter().find(|name| **name == wanted);
    let alike = || names.iter().find(|name| name.to_lowercase() == wanted.to_lowercase());
    exact.or_else(alike).map(|name| name.to_string()).ok_or_else(|| {
        let names = listed(names.iter().map(|name| without_controls(name)), "and");
        unfit(format!("the workbook has no sheet {}, only {names}", quoted(wanted)))
    })
}

/// The only visible sheet that has cells. If no sheet has any, the first.
fn only_sheet(workbook: &mut Xlsx<File>) -> io::Result<String> {
    let mut sheets = workbook.sheets_metadata().to_vec();
    sheets.retain(|sheet| sheet.typ == SheetType::WorkSheet);
    let mut filled = Vec::new();
    for sheet in &sheets {
        let mut reader = workbook.worksheet_cells_reader(&sheet.name).map_err(damaged)?;
        while let Some(cell) = reader.next_cell_with_formula_metadata().map_err(damaged)? {
            if cell.value != DataRef::Empty || cell.formula.is_some() {
                filled.push(sheet);
                break;
            }
        }
    }
    let visible = Vec::from_iter(filled.iter().filter(|it| it.visible == SheetVisible::Visible));
    let why = match (&visible[..], sheets.first()) {
        ([only], _) => return Ok(only.name.clone()),
        (_, None) => return Err(unfit("the workbook has no sheet with cells")),
        (_, Some(first)) if filled.is_empty() => return Ok(first.name.clone()),
        ([], _) => "only hidden sheets of the workbook have cells",
        _ => "the workbook has several sheets",
    };
    let names = listed(filled.iter().map(|sheet| without_controls(&sheet.name)), "or");
    Err(unfit(format!("{why}; set the reader's `sheet` to {names}")))
}

fn check_place((row, column): (u32, u32)) -> io::Result<(u32, u32)> {
    if row >= MAX_ROWS || column as usize >= MAX_FIELDS {
        return Err(damaged("a cell lies outside the rows and columns that a sheet can have"));
    }
    Ok((row, column))
}

impl Rows<'_, '_, '_> {
    /// The next row that is not empty.
    pub fn next(&mut self) -> io::Result<Option<Row>> {
        let mut row = Row::default();
        let mut bytes = 0;
        while let Some(((index, column), cell)) = self.next_cell()? {
            if index != row.index && !row.cells.is_empty() {
                self.ahead = Some(((index, column), cell));
                break;
            }
            row.index = index;
            bytes += text_bytes(&cell);
            self.check_size(&row, bytes)?;
            row.cells.insert(column, cell);
        }
        if row.cells.is_empty() {
            return Ok(None);
        }
        bytes += self.fill_merged(&mut row);
        self.check_size(&row, bytes)?;
        Ok(Some(row))
    }

    fn check_size(&self, row: &Row, bytes: usize) -> io::Result<()> {
        if bytes > self.max_row_bytes {
            return Err(too_long(u64::from(row.index) + 1, self.max_row_bytes, false));
        }
        Ok(())
    }

    /// The next cell that is not empty, with its row and column.
    fn next_cell(&mut self) -> io::Result<Option<((u32, u32), Cell)>> {
        while self.ahead.is_none() && !self.has_ended {
            let Some(found) = self.reader.next_cell_with_formula_metadata().map_err(damaged)?
            else {
                self.has_ended = true;
                break;
            };
            let (row, column) = check_place(found.pos)?;
            let survey = self.surveys.get(column as usize).copied().unwrap_or_default();
            let cell = match (found.value, found.formula) {
                (_, Some(XlsxFormulaMetadata::Normal { formula })) if formula == NO_VALUES => {
                    Some(Cell::Text(String::new()))
                }
                (DataRef::Empty, Some(_)) => Some(Cell::Error(NO_RESULT.into())),
                (DataRef::String(error), Some(_)) if self.is_excerpt => Some(Cell::Error(error)),
                (value, _) => Cell::read(value, survey.notation, self.is_1904),
            };
            let Some(cell) = cell else { continue };
            if self.last.replace(found.pos).is_some_and(|last| last >= found.pos) {
                return Err(damaged(format!("the cell {} is out of order", address(row, column))));
            }
            self.ahead = Some((found.pos, cell));
        }
        Ok(self.ahead.take())
    }

    /// A value that is merged over several rows belongs to each of them. Tells how much text that added.
    fn fill_merged(&mut self, row: &mut Row) -> usize {
        self.spanning.retain(|_, (_, last)| *last >= row.index);
        let mut bytes = 0;
        for (column, (cell, _)) in &self.spanning {
            bytes += text_bytes(row.cells.entry(*column).or_insert_with(|| cell.clone()));
        }
        let reached = self.merged.partition_point(|range| range.start.0 <= row.index);
        for range in self.merged[..reached].iter().filter(|range| range.start.0 == row.index) {
            if let Some(cell) = row.cells.get(&range.start.1) {
                self.spanning.insert(range.start.1, (cell.clone(), range.end.0));
            }
        }
        self.merged = &self.merged[reached..];
        bytes
    }
}

fn text_bytes(cell: &Cell) -> usize {
    match cell {
        Cell::Text(text) | Cell::Error(text) => text.len(),
        _ => 0,
    }
}
