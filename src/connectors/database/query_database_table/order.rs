//! Positions in SQL.
//!
//! Reading in pages is sound only if `>` agrees with `ORDER BY`, and if a value that was read compares
//! equal to itself when it is bound. Some types need help with each.

use serde::{Deserialize, Serialize};

use super::cursor::{NULL, Position};
use crate::connectors::database::cells::{Cell, Converter};
use crate::connectors::database::dialect::{Dialect, joined};
use crate::connectors::database::table::Table;
use crate::connectors::database::values::{base64, from_hex};
use crate::model::AttrType;
use crate::processor::{Error, Result};
use crate::record::{JsonKind, Record, Value};

/// The columns that order a table.
#[derive(Clone, Copy)]
pub(super) struct Order<'a> {
    pub table: &'a Table,
    pub columns: &'a [usize],
}

/// A value in a position, tagged because any SQLite column can hold text or a blob. An untagged string
/// is a blob only in a blob column.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
enum Stored {
    Text(String),
    Blob(String),
}

impl Order<'_> {
    /// What to select for [`Self::position`].
    pub fn selected(self) -> String {
        let select = |at: &usize| match (self.table.dialect, self.table.quote(*at)) {
            (Dialect::Sqlite, it) => format!(
                r"CASE typeof({it}) WHEN 'text' THEN 't' || {it} WHEN 'blob' THEN '\x' || hex({it}) ELSE {it} END"
            ),
            (_, it) => it,
        };
        joined(self.columns.iter().map(select), ", ")
    }

    /// The position that starts at the value `first` of `row`.
    pub fn position(self, row: &Record, first: usize) -> Position {
        let spell = |(at, column): (usize, &usize)| match row.value(first + at) {
            Value { kind: JsonKind::Text, text, .. } if self.table.dialect == Dialect::Sqlite => {
                stored_in_sqlite(&text, &self.table.columns[*column].sql_type.ty)
            }
            value => value.to_json(),
        };
        Position(self.columns.iter().enumerate().map(spell).collect())
    }

    /// What follows `ORDER BY`.
    pub fn sorted(self, direction: &str) -> String {
        joined(self.columns.iter().map(|at| self.table.compared(*at) + direction), ", ")
    }

    /// The condition that a row has NULL in exactly these columns.
    pub fn has_nulls(self, nulls: &[bool]) -> String {
        let is_not_null = |at| format!("{} IS NOT NULL", self.table.quote(at));
        let test = |(&at, &is_null): (&usize, &bool)| {
            if is_null { self.table.is_null(at) } else { is_not_null(at) }
        };
        joined(self.columns.iter().zip(nulls).map(test), " AND ")
    }

    /// The condition that a row is at `position`. Adds the values to bind to `values`.
    pub fn is_at(self, position: &Position, values: &mut Vec<Cell>) -> Result<String> {
        let nulls = Vec::from_iter(position.0.iter().map(|it| it == NULL));
        let equal = self.pairs(position, values)?.into_iter().map(|(a, b)| format!("{a} = {b}"));
        Ok(joined(equal.chain([self.has_nulls(&nulls)]), " AND "))
    }

    /// The condition that a row with the same NULLs lies past `position`, or its negation if `is` is
    /// false. The condition has a form that can use an index.
    pub fn is_past(self, is: bool, position: &Position, values: &mut Vec<Cell>) -> Result<String> {
        let pairs = self.pairs(position, values)?;
        let (whole, part, if_equal) = if is { (">", ">", "1 = 0") } else { ("<=", "<", "1 = 1") };
        if self.table.dialect == Dialect::Mysql || pairs.is_empty() {
            let nest = |rest, (a, b): &(_, _)| format!("({a} {part} {b} OR {a} = {b} AND {rest})");
            return Ok(pairs.iter().rev().fold(if_equal.into(), nest));
        }
        let (columns, values): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
        Ok(format!("({}) {whole} ({})", columns.join(", "), values.join(", ")))
    }

    /// Each column in which `position` has a value, and the placeholder for that value.
    fn pairs(self, position: &Position, values: &mut Vec<Cell>) -> Result<Vec<(String, String)>> {
        let mut pairs = Vec::new();
        for (&at, json) in self.columns.iter().zip(&position.0).filter(|(_, json)| *json != NULL) {
            let name = &self.table.columns[at].name;
            let bad_value = |how| Error::BadData(format!("the saved cursor's `{name}` {how}"));
            pairs.push((self.table.compared(at), self.table.placeholder(at, values.len())));
            values.push(self.cell(at, json).map_err(bad_value)?);
        }
        Ok(pairs)
    }

    fn cell(self, at: usize, json: &str) -> Result<Cell, String> {
        let column = &self.table.columns[at];
        let dialect = self.table.dialect;
        let is_mysql_float = dialect == Dialect::Mysql && column.declared.starts_with("float");
        let value = Value::from_json(json)?;
        let converted = || Converter::for_statement(dialect).cell(&value, &column.sql_type);
        match (value.kind, &column.sql_type.ty) {
            (JsonKind::Json, _) if dialect == Dialect::Sqlite => match serde_json::from_str(json) {
                Ok(Stored::Blob(text)) => Cell::bytes(&text),
                Ok(Stored::Text(text)) => Ok(Cell::Text(text)),
                Err(_) => Ok(Cell::Text(json.into())),
            },
            (JsonKind::Text, AttrType::Bytes) => Cell::bytes(&value.text),
            (JsonKind::Text, AttrType::Json | AttrType::DateTime | AttrType::Timestamp)
                if dialect != Dialect::Sqlite =>
            {
                converted()
            }
            (JsonKind::Json, _) => converted(),
            // MySQL widens the column's value to compare it, and 0.7 is then no longer 0.7.
            (JsonKind::Number, _) if is_mysql_float => {
                let narrow: f32 = value.text.parse().map_err(|_| "is not a number")?;
                Ok(Cell::Text(format!("{:?}", f64::from(narrow))))
            }
            _ => Ok(Cell::untyped(&value)),
        }
    }
}

/// As JSON, a value that [`Order::selected`] gave as text.
fn stored_in_sqlite(selected: &str, ty: &AttrType) -> String {
    let stored = match (selected.strip_prefix('t'), from_hex(selected)) {
        (Some(text), _) => Stored::Text(text.into()),
        (_, Some(bytes)) => Stored::Blob(base64(&bytes).text.into()),
        // SQLite reads these as the infinities.
        _ => return if selected.starts_with('-') { "-9e999" } else { "9e999" }.into(),
    };
    match (stored, *ty == AttrType::Bytes) {
        (Stored::Text(text), false) | (Stored::Blob(text), true) => {
            Value::new(JsonKind::Text, text).to_json()
        }
        (odd, _) => serde_json::to_string(&odd).unwrap_or_default(),
    }
}
