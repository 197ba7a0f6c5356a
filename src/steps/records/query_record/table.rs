//! The records of one FlowFile in a temporary database, which moves to disk as it grows.
//!
//! Values reach SQLite only as bound parameters. A column's declared type tells a result which kind
//! of value it came from. A decimal is a float there, so its text is kept beside the table wherever
//! that float would be written otherwise.

use std::io;
use std::time::{Duration, Instant};

use base64::Engine;
use rusqlite::limits::Limit;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, ErrorCode, OptionalExtension, Statement};

use super::sql::{Sql, UNNAMED, identifier, only_select, reason};
use crate::model::AttrType;
use crate::processor::{Error, Result};
use crate::record::{JsonKind, Layout, Record, Value};

/// The longest value that a query can make.
const MAX_VALUE_BYTES: i32 = 64 << 20;
/// How many of SQLite's steps lie between two looks at the clock.
const STEPS_PER_CHECK: i32 = 10_000;
const DECIMAL: &str = "REAL_";

pub(super) struct TempTable {
    database: Connection,
    columns: Vec<(String, JsonKind)>,
}

impl TempTable {
    pub fn create(mut columns: Vec<(String, JsonKind)>) -> Result<Self> {
        let declare = |(at, (name, kind)): (usize, &(String, JsonKind))| {
            let ty = match kind {
                JsonKind::Number => "INTEGER",
                JsonKind::Number => &format!("{DECIMAL}{at}"),
                JsonKind::Bool => "BOOLEAN",
                JsonKind::Text => "TIME_TEXT",
                JsonKind::Json => "JSON_TEXT",
                _ => "TEXT",
            };
            format!("{} {ty}", identifier(name))
        };
        if columns.is_empty() {
            columns.push((UNNAMED.into(), JsonKind::Absent));
        }
        let declared: Vec<_> = columns.iter().enumerate().map(declare).collect();
        let database = Connection::open("").map_err(failed)?;
        let setup = format!(
            "PRAGMA temp_store = FILE; PRAGMA journal_mode = OFF; PRAGMA cache_size = -16000; BEGIN;
             CREATE TABLE records ({});
             CREATE TABLE spellings (field, value, text, PRIMARY KEY (field, value)) WITHOUT ROWID",
            declared.join(", ")
        );
        database.execute_batch(&setup).map_err(failed)?;
        Ok(Self { database, columns })
    }

    pub fn loader(&self) -> Result<Loader<'_>> {
        let marks = vec!["?"; self.columns.len()].join(", ");
        let spell = "INSERT INTO spellings VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET text = NULL WHERE text != excluded.text";
        let insert = self.database.prepare(&format!("INSERT INTO records VALUES ({marks})"));
        let spell = self.database.prepare(spell).map_err(failed)?;
        Ok(Loader { columns: &self.columns, insert: insert.map_err(failed)?, spell })
    }

    /// Ends the loading. All queries together then have `timeout`.
    pub fn seal(&mut self, timeout: Duration) -> Result<()> {
        let start = Instant::now();
        self.database.execute_batch("COMMIT").map_err(failed)?;
        self.database.set_limit(Limit::SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES).map_err(failed)?;
        let is_late = move || start.elapsed() > timeout;
        self.database.progress_handler(STEPS_PER_CHECK, Some(is_late)).map_err(failed)?;
        only_select(&mut self.database).map_err(failed)
    }

    /// Hands each row of the result to `take`. `values` are for [`Sql::values`], in that order.
    pub fn query(
        &self,
        sql: &Sql,
        values: &[Value],
        mut take: impl FnMut(&Record) -> io::Result<()>,
    ) -> Result<()> {
        let mut query = self.database.prepare(&sql.text).map_err(failed)?;
        for (at, value) in values.iter().enumerate() {
            query.raw_bind_parameter(at + 1, bound(value.kind, &value.text)).map_err(failed)?;
        }
        let mut names = Vec::new();
        let mut types = Vec::new();
        for (at, column) in query.columns().enumerate().filter(|it| it.1.name() != UNNAMED) {
            names.push(column.name().to_owned());
            types.push((at, column.decl_type().unwrap_or_default().to_owned()));
        }
        let layout = Layout::new(names)
            .map_err(|why| Error::BadData(format!("among its results, {why}")))?;
        let spelling = "SELECT text FROM spellings WHERE field = ? AND value = ? AND text NOT NULL";
        let mut spelling = self.database.prepare(spelling).map_err(failed)?;
        let mut rows = query.raw_query();
        let mut record = Record::default();
        record.set_layout(&layout);
        while let Some(row) = rows.next().map_err(failed)? {
            record.clear();
            for (at, ty) in &types {
                let cell = row.get_ref(*at).map_err(failed)?;
                record.push(&result(cell, ty, &mut spelling).map_err(failed)?);
            }
            take(&record)?;
        }
        Ok(())
    }
}

pub(super) struct Loader<'t> {
    columns: &'t [(String, JsonKind)],
    insert: Statement<'t>,
    spell: Statement<'t>,
}

impl Loader<'_> {
    pub fn add(&mut self, record: &Record) -> Result<()> {
        for (at, (name, kind)) in self.columns.iter().enumerate() {
            let value =
                record.layout().position(name).map(|place| record.value(place)).unwrap_or_default();
            let cell = bound(if value.kind.has_value() { *kind } else { JsonKind::Null }, &value.text);
            if let ValueRef::Real(number) = cell
                && float(number).text != value.text
            {
                self.spell.execute((at as i64, number, &*value.text)).map_err(failed)?;
            }
            self.insert.raw_bind_parameter(at + 1, cell).map_err(failed)?;
        }
        self.insert.raw_execute().map(drop).map_err(failed)
    }
}

fn bound(kind: JsonKind, text: &str) -> ValueRef<'_> {
    let number = match kind {
        JsonKind::Absent | JsonKind::Null => return ValueRef::Null,
        JsonKind::Number => text.parse().ok().map(ValueRef::Integer),
        JsonKind::Number => text.parse().ok().map(ValueRef::Real),
        JsonKind::Bool => Some(ValueRef::Integer((text == "true").into())),
        JsonKind::Text | JsonKind::Json => None,
    };
    number.unwrap_or(text.into())
}

/// A cell of a result, from a column that was declared as `ty` or from an expression.
fn result<'a>(
    cell: ValueRef<'a>,
    ty: &str,
    spelling: &mut Statement,
) -> rusqlite::Result<Value<'a>> {
    Ok(match (cell, ty) {
        (ValueRef::Null, _) => Value::new(JsonKind::Null, ""),
        (ValueRef::Integer(0), "BOOLEAN") => Value::new(JsonKind::Bool, "false"),
        (ValueRef::Integer(1), "BOOLEAN") => Value::new(JsonKind::Bool, "true"),
        (ValueRef::Integer(number), _) => Value::new(JsonKind::Number, number.to_string()),
        (ValueRef::Real(number), _) => {
            let field = ty.strip_prefix(DECIMAL).and_then(|at| at.parse::<i64>().ok());
            let find = |field| {
                spelling.query_row((field, number), |row| row.get::<_, String>(0)).optional()
            };
            let text = field.map(find).transpose()?.flatten();
            text.and_then(|text| Value::typed(&AttrType::Decimal, text.into()).ok())
                .unwrap_or_else(|| float(number))
        }
        (ValueRef::Text(bytes), _) => {
            let text = String::from_utf8_lossy(bytes);
            // In a UNION, a column has the declared type of its first part alone.
            let ty = match ty {
                "JSON_TEXT" => AttrType::Json,
                "TIME_TEXT" => AttrType::Timestamp,
                _ => AttrType::String,
            };
            Value::typed(&ty, text.clone()).unwrap_or(Value::new(JsonKind::Text, text))
        }
        (ValueRef::Blob(bytes), _) => {
            Value::new(JsonKind::Text, base64::engine::general_purpose::STANDARD.encode(bytes))
        }
    })
}

fn float(number: f64) -> Value<'static> {
    Value::new(if number.is_finite() { JsonKind::Number } else { JsonKind::Text }, format!("{number:?}"))
}

fn failed(error: rusqlite::Error) -> Error {
    match error.sqlite_error_code() {
        Some(
            ErrorCode::DiskFull
            | ErrorCode::SystemIoFailure
            | ErrorCode::CannotOpen
            | ErrorCode::OutOfMemory,
        ) => Error::TryAgain(format!("SQLite's temporary database: {}", reason(error))),
        Some(ErrorCode::OperationInterrupted) => Error::bad_data("it ran past the `timeout`"),
        _ => Error::BadData(reason(error)),
    }
}
