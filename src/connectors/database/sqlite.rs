//! The driver for SQLite, which is a part of this program.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Instant, UNIX_EPOCH};

use rusqlite::types::ValueRef;
use rusqlite::{ErrorCode, OpenFlags};

use super::cells::Cell;
use super::connection::{Connection, DbError, Identity, ReadResult};
use super::dialect::Dialect;
use super::sql_type::{Notation, SqlType, arguments};
use super::statement::Statement;
use super::table::{Column, PRIMARY, Table, TableName, WriteTarget};
use super::values::{base64, of_type};
use crate::flow::Duration;
use crate::flow::words::quoted;
use crate::model::AttrType;
use crate::processor::{Error, Result};
use crate::record::{JsonKind, Record, Value};

/// The timeout is checked after this many steps of SQLite's virtual machine.
const STEPS_PER_CHECK: i32 = 10_000;
/// The longest wait for a lock that SQLite can be asked for.
const LONGEST_WAIT: Duration = Duration::from_millis(i32::MAX as u64);
/// A whole number with this many digits always fits in 64 bits.
const SAFE_DIGITS: usize = 18;

pub(super) struct Sqlite {
    database: rusqlite::Connection,
    path: PathBuf,
    inode: Option<u64>,
    timeout: Duration,
}

impl Sqlite {
    pub fn open(path: &Path, may_create: bool, timeout: Duration) -> Result<Self> {
        let mut flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let unusable = |why| Error::TryAgain(format!("`{}`: {why}", path.display()));
        if may_create {
            flags |= OpenFlags::SQLITE_OPEN_CREATE;
            path.parent().map_or(Ok(()), std::fs::create_dir_all).map_err(unusable)?;
        } else {
            path.metadata().map_err(unusable)?;
        }
        let database = rusqlite::Connection::open_with_flags(path, flags).map_err(classify)?;
        database.busy_timeout(*timeout.min(LONGEST_WAIT)).map_err(classify)?;
        Ok(Self { database, path: path.into(), inode: inode(path), timeout })
    }

    /// The connection, with `timeout` counted from now.
    fn timed(&mut self) -> Result<&rusqlite::Connection, DbError> {
        let start = Instant::now();
        let timeout = *self.timeout;
        let is_late = move || start.elapsed() > timeout;
        self.database.progress_handler(STEPS_PER_CHECK, Some(is_late)).map_err(classify)?;
        Ok(&self.database)
    }
}

impl Connection for Sqlite {
    /// A file that was deleted or replaced would take rows that nobody can read.
    fn is_alive(&mut self) -> bool {
        inode(&self.path) == self.inode
    }

    fn script(&mut self, sql: &str) -> Result<(), DbError> {
        self.timed()?.execute_batch(sql).map_err(classify)
    }

    fn query(&mut self, statement: &Statement, values: &[Cell], read: ReadResult) -> Result<u64> {
        let database = self.timed()?;
        let before = database.total_changes();
        let mut query = database.prepare(&statement.text).map_err(classify)?;
        if query.parameter_count() != values.len() {
            return Err(Error::bad_data("the SQL has a value that is not written `:name`"));
        }
        bind(&mut query, values)?;
        let column =
            |it: rusqlite::Column| Column::new(it.name(), sql_type(it.decl_type().unwrap_or("")));
        let columns: Vec<_> = query.columns().map(column).collect();
        let mut rows = query.raw_query();
        read(&columns, &mut |record: &mut Record| {
            let Some(row) = rows.next().map_err(classify)? else { return Ok(false) };
            record.clear();
            for (at, column) in columns.iter().enumerate() {
                record.push(&value(row.get_ref(at).map_err(classify)?, column)?);
            }
            Ok(true)
        })?;
        // `changes` is that of the last statement that could change anything.
        Ok(if database.total_changes() == before { 0 } else { database.changes() })
    }

    fn describe(&mut self, name: &TableName) -> Result<Table, DbError> {
        const COLUMNS: &str =
            "SELECT name, type, hidden > 1 FROM pragma_table_xinfo(?1, ?2) WHERE hidden != 1";
        const KEYS: &str = "
            SELECT ?3, name, pk FROM pragma_table_info(?1, ?2) WHERE pk > 0
            UNION ALL
            SELECT 'index ' || i.name, coalesce(c.name, ''), c.seqno
            FROM pragma_index_list(?1, ?2) i, pragma_index_info(i.name, ?2) c
            WHERE i.`unique` AND NOT i.partial
            ORDER BY 1, 3";
        let database = self.timed()?;
        let read = || {
            let column = |row: &rusqlite::Row| {
                let declared = row.get::<_, String>(1)?.to_ascii_uppercase();
                let column = Column::new(&row.get::<_, String>(0)?, sql_type(&declared));
                Ok(Column { is_generated: row.get(2)?, declared, ..column })
            };
            let mut columns = database.prepare(COLUMNS)?;
            let mut keys = database.prepare(KEYS)?;
            let columns = columns.query_map((&name.name, &name.schema), column)?;
            let keys = keys.query_map((&name.name, &name.schema, PRIMARY), |row| {
                Ok((row.get(0)?, row.get(1)?))
            })?;
            let keys: Vec<_> = keys.collect::<rusqlite::Result<_>>()?;
            Ok(Table::new(name, Dialect::Sqlite, columns.collect::<rusqlite::Result<_>>()?, keys))
        };
        let table = Some(read().map_err(classify)?).filter(|it| !it.columns.is_empty());
        table.ok_or_else(|| DbError::Refused(format!("there is no table `{name}`")))
    }

    fn identify(&mut self, name: &TableName) -> Result<Identity, DbError> {
        let table = self.path.metadata().ok().map(|file| {
            // A new file may get the inode of one that was deleted.
            let born = file.created().ok().and_then(|it| it.duration_since(UNIX_EPOCH).ok());
            let born = born.unwrap_or_default().as_nanos();
            let schema = name.schema.as_deref().unwrap_or("main");
            format!("{}/{born}/{schema}.{}", file.ino(), name.name).to_ascii_lowercase()
        });
        Ok(Identity { table, ..Identity::default() })
    }

    fn write(&mut self, target: &WriteTarget, rows: &[&[Cell]]) -> Result<(), DbError> {
        let database = self.timed()?;
        let row = target.placeholders();
        let sql = format!("INSERT INTO {} VALUES {row} {}", target.head(), target.on_conflict());
        let mut insert = database.prepare(&sql).map_err(classify)?;
        for row in rows {
            bind(&mut insert, row)?;
            insert.raw_execute().map_err(|error| match classify(error) {
                // The table or a trigger says ROLLBACK, so this is no longer about one row.
                DbError::Data(why) if database.is_autocommit() => DbError::Refused(why),
                other => other,
            })?;
        }
        Ok(())
    }
}

fn inode(path: &Path) -> Option<u64> {
    path.metadata().ok().map(|it| it.ino())
}

/// By SQLite's own rules for a declared type, with the common names that those leave out.
fn sql_type(declared: &str) -> SqlType {
    let declared = declared.to_ascii_uppercase();
    let has = |words: &[&str]| words.iter().any(|word| declared.contains(word));
    let as_given = |ty| SqlType::written(ty, Notation::AsGiven);
    match declared.as_str() {
        "" | "ANY" => AttrType::NOTHING.into(),
        _ if has(&["JSON"]) => AttrType::Json.into(),
        _ if has(&["BOOL"]) => AttrType::Bool.into(),
        _ if has(&["POINT", "INTERVAL"]) => SqlType::parsed(),
        _ if has(&["INT"]) => AttrType::Int.into(),
        _ if has(&["CHAR", "CLOB", "TEXT"]) => AttrType::String.into(),
        _ if has(&["BLOB"]) => as_given(AttrType::Bytes),
        _ if has(&["REAL", "FLOA", "DOUB"]) => AttrType::Float.into(),
        _ if has(&["NUM", "DEC"]) => match arguments(&declared)[..] {
            // SQLite does not round to the scale.
            [precision, scale] => SqlType::decimal(precision, scale).ty.into(),
            _ => AttrType::Decimal.into(),
        },
        _ if has(&["TIMESTAMPTZ", "TIMESTAMP WITH "]) => as_given(AttrType::Timestamp),
        _ if has(&["DATETIME", "TIMESTAMP"]) => as_given(AttrType::DateTime),
        "DATE" => as_given(AttrType::Date),
        "TIME" => as_given(AttrType::Time),
        _ if has(&["DATE", "TIME"]) => SqlType::parsed(),
        _ if has(&["STRING"]) => AttrType::String.into(),
        _ => SqlType::written(AttrType::String, Notation::Unknown),
    }
}

/// Fails if SQLite would store something else. Except in a text column, SQLite converts text that
/// looks like a number to a number, and a whole number that is too large to a float.
pub(super) fn check_kept(cell: &Cell, column: &Column) -> Result<(), String> {
    let has = |words: &[&str]| words.iter().any(|word| column.declared.contains(word));
    let SqlType { ty, notation, .. } = &column.sql_type;
    let is_for_text = *ty == AttrType::String && *notation != Notation::Parsed;
    match cell {
        Cell::Number(text) if overflows(text) && !has(&["REAL", "FLOA", "DOUB"]) => {
            Err(format!("is {}, which is too large for SQLite's 64 bits", quoted(text)))
        }
        Cell::Text(text)
            if is_for_text
                && !has(&["CHAR", "CLOB", "TEXT"])
                && changes_as_number(text, notation) =>
        {
            let how = "which SQLite would change into a number; declare the column as `text`";
            Err(format!("is {}, {how}", quoted(text)))
        }
        _ => Ok(()),
    }
}

/// Whether `text` is a whole number that does not fit in 64 bits.
fn overflows(text: &str) -> bool {
    text.len() > SAFE_DIGITS && text.parse::<i64>().is_err() && !text.contains(['.', 'e', 'E'])
}

/// Whether `text` looks like a number, and would be read back with another spelling.
fn changes_as_number(text: &str, notation: &Notation) -> bool {
    let Ok(number) = text.trim().parse::<f64>() else { return false };
    let spelt = text.parse::<i64>().map_or_else(|_| number.to_string(), |it| it.to_string());
    // In a type such as `money`, zeros at the end of a fraction mean nothing.
    let is_padded = *notation == Notation::Unknown
        && text.contains('.')
        && text.trim_end_matches('0').trim_end_matches('.') == spelt;
    text.contains(char::is_numeric) && spelt != text && !is_padded
}

fn bind(statement: &mut rusqlite::Statement, cells: &[Cell]) -> Result<(), DbError> {
    for (at, cell) in cells.iter().enumerate() {
        let value = match cell {
            Cell::Null => ValueRef::Null,
            Cell::Bool(truth) => ValueRef::Integer((*truth).into()),
            Cell::Number(text) => {
                let real = || text.parse().ok().filter(|it: &f64| !it.is_nan()).map(ValueRef::Real);
                text.parse().ok().map(ValueRef::Integer).or_else(real).unwrap_or(text[..].into())
            }
            Cell::Text(text) => text[..].into(),
            Cell::Bytes(bytes) => ValueRef::Blob(bytes),
        };
        statement.raw_bind_parameter(at + 1, value).map_err(classify)?;
    }
    Ok(())
}

fn value<'a>(cell: ValueRef<'a>, column: &Column) -> Result<Value<'a>> {
    Ok(match (cell, &column.sql_type.ty) {
        (ValueRef::Null, _) => Value::new(JsonKind::Null, ""),
        (ValueRef::Integer(number @ 0..=1), AttrType::Bool) => {
            Value::new(JsonKind::Bool, if number == 1 { "true" } else { "false" })
        }
        (ValueRef::Integer(number), _) => Value::new(JsonKind::Number, number.to_string()),
        (ValueRef::Real(number), _) => of_type(&AttrType::Float, format!("{number:?}").into()),
        (ValueRef::Blob(bytes), _) => base64(bytes),
        (ValueRef::Text(bytes), ty) => {
            let text = str::from_utf8(bytes).map_err(|_| {
                Error::BadData(format!("the column `{}` has text that is not UTF-8", column.name))
            })?;
            let plain = Value::new(JsonKind::Text, text);
            match ty {
                AttrType::Json => of_type(ty, text.into()),
                // Having its JSON tells it from the Base64 of a blob.
                AttrType::Bytes => Value { json: plain.to_json().into(), ..plain },
                _ => plain,
            }
        }
    })
}

fn classify(error: rusqlite::Error) -> DbError {
    match error.sqlite_error_code() {
        Some(ErrorCode::ConstraintViolation | ErrorCode::TypeMismatch | ErrorCode::TooBig) => {
            DbError::Data(error.to_string())
        }
        Some(ErrorCode::OperationInterrupted) => {
            DbError::Transient("the statement ran past the `timeout`".into())
        }
        // This is the code of every mistake in SQL.
        None | Some(ErrorCode::Unknown) => DbError::Refused(error.to_string()),
        Some(_) => DbError::Transient(error.to_string()),
    }
}
