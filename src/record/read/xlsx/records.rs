//! Turns rows into lines of JSON, with each cell in the form that its field's type asks for.

use std::borrow::Cow;
use std::io;

use super::Sheet;
use super::book::{Row, Rows};
use super::cell::{Cell, NO_DATE, NO_RESULT, address};
use super::header::Header;
use crate::expr::DateReader;
use crate::flow::words::quoted;
use crate::model::AttrType;
use crate::model::time::{DAY, Moment};
use crate::record::read::chunks::{CHUNK_BYTES, Chunk};
use crate::record::read::rules::Rules;
use crate::record::{JsonKind, json, unfit};

pub(super) struct Records<'a> {
    header: &'a Header,
    rules: &'a Rules,
    /// The type that each field must have.
    types: Vec<Option<&'a AttrType>>,
    /// Gives a date and time the reader's zone, since a sheet has no zones.
    zoned: DateReader,
    /// How many bytes the earlier chunks have.
    offset: u64,
}

impl<'a> Records<'a> {
    pub fn new(header: &'a Header, sheet: &Sheet, rules: &'a Rules) -> io::Result<Self> {
        let mut zoned = DateReader::new();
        for pattern in ["", ".S", ".SS", ".SSS"] {
            zoned.add_pattern(&format!("yyyy-MM-dd'T'HH:mm:ss{pattern}")).map_err(unfit)?;
        }
        if let Some(zone) = &sheet.time_zone {
            zoned.set_zone(zone).map_err(unfit)?;
        }
        let types = header.layout.names().map(|name| rules.type_of(name)).collect();
        Ok(Self { header, rules, types, zoned, offset: 0 })
    }

    pub fn next_chunk(&mut self, rows: &mut Rows) -> io::Result<Option<Chunk>> {
        let mut chunk = Chunk { offset: self.offset, ..Chunk::default() };
        let mut held = 0;
        while held < CHUNK_BYTES
            && let Some(row) = rows.next()?
        {
            if row.index < self.header.start {
                continue;
            }
            let object = self.object(&row);
            match self.flaw(&row) {
                Some(reason) => json::push_string(reason, &mut chunk.bytes),
                None if !self.has_values(&row) => continue,
                None => chunk.bytes.extend_from_slice(&object),
            }
            chunk.bytes.push(b'\n');
            held += object.len();
            chunk.origins.push((u64::from(row.index) + 1, String::from_utf8_lossy(&object).into()));
        }
        self.offset += chunk.bytes.len() as u64;
        Ok(Some(chunk).filter(|chunk| !chunk.bytes.is_empty()))
    }

    fn has_values(&self, row: &Row) -> bool {
        let is_row_number = |column: &u32| self.header.row_numbers == Some(*column);
        let has_value = |column: &u32| row.cells.contains_key(column);
        self.header.columns.iter().any(has_value) || row.cells.keys().any(is_row_number)
    }

    fn object(&self, row: &Row) -> Vec<u8> {
        let mut object = vec![b'{'];
        for (at, column) in self.header.columns.iter().enumerate() {
            let (kind, text) = match row.cells.get(column) {
                Some(cell) => self.value(cell, self.types[at]),
                None => (JsonKind::Null, "".into()),
            };
            // Each key comes with a comma in front.
            object.extend_from_slice(&self.header.layout.keys[at][usize::from(at == 0)..]);
            json::push_value(kind, text.as_bytes(), b"", &mut object);
        }
        object.push(b'}');
        object
    }

    fn value<'c>(&self, cell: &'c Cell, ty: Option<&AttrType>) -> (JsonKind, Cow<'c, str>) {
        let kind = match (cell, ty.map(AttrType::base)) {
            (Cell::Text(text), _) if text.is_empty() => JsonKind::Null,
            (Cell::Text(text) | Cell::Error(text), _) if self.rules.is_null(text) => JsonKind::Null,
            (Cell::Moment(moment), Some(ty)) if !moment.has_offset => {
                return (JsonKind::Text, self.moment(*moment, ty).into());
            }
            (_, Some(AttrType::String | AttrType::OneOf(_))) => JsonKind::Text,
            (Cell::Number(_), _) => JsonKind::Number,
            (Cell::Bool(_), _) => JsonKind::Bool,
            _ => JsonKind::Text,
        };
        (kind, cell.text())
    }

    /// A sheet stores a date and the midnight that starts it as the same number.
    fn moment(&self, moment: Moment, ty: &AttrType) -> String {
        let with_time = |has_time| Moment { has_time, ..moment }.to_string();
        match ty {
            AttrType::Date => with_time(moment.nanos % DAY != 0),
            AttrType::DateTime => with_time(true),
            AttrType::Timestamp => {
                let local = with_time(true);
                self.zoned.read(&local).unwrap_or(local)
            }
            _ => moment.to_string(),
        }
    }

    /// Why the row is invalid, whatever the types of its fields.
    fn flaw(&self, row: &Row) -> Option<String> {
        if let Some(column) = self.header.stray_cell(row) {
            let value = quoted(&row.cells[&column].text());
            let cell = address(row.index, column);
            return Some(format!("the cell {cell} is {value}, but its column has no name"));
        }
        for (name, column) in self.header.layout.names().zip(&self.header.columns) {
            let Some(Cell::Error(error)) = row.cells.get(column) else { continue };
            let why = match error.as_str() {
                _ if self.rules.is_null(error) => continue,
                NO_RESULT => "a formula that was saved without its result; open the workbook in a \
                              spreadsheet and save it again"
                    .into(),
                NO_DATE => format!(
                    "formatted as a date, but is no day of the calendar; to read it as null, add \
                     \"{NO_DATE}\" to the reader's `nulls`"
                ),
                _ => format!(
                    "the error {}; to read it as null, add it to the reader's `nulls`",
                    quoted(error)
                ),
            };
            let cell = address(row.index, *column);
            return Some(format!("{} in the cell {cell} is {why}", quoted(name)));
        }
        None
    }
}
