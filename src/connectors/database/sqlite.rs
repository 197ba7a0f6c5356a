//! The driver for SQLite, which is a part of this program.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Instant, UNIX_EPOCH};

use rusqlite::types::ValueRef;
use rusqlite::{ErrorCode, OpenFlags};

use super::connection::{Connection, Fault, Identity, Take};
use super::dialect::Dialect;
use super::statement::Statement;
use super::table::{Column, PRIMARY, Table, TableName, Target};
use super::values::{Cell, Class, base64};
use crate::flow::Duration;
use crate::flow::words::quoted;
use crate::processor::{Error, Result};
use crate::record::{Kind, Record, Value};

/// How many of SQLite's steps lie between two looks at the clock.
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
        let database = rusqlite::Connection::open_with_flags(path, flags).map_err(fault)?;
        database.busy_timeout(*timeout.min(LONGEST_WAIT)).map_err(fault)?;
        Ok(Self { database, path: path.into(), inode: inode(path), timeout })
    }

    /// The connection, on which what starts now has `timeout`.
    fn timed(&mut self) -> Result<&rusqlite::Connection, Fault> {
        let start = Instant::now();
        let timeout = *self.timeout;
        let is_late = move || start.elapsed() > timeout;
        self.database.progress_handler(STEPS_PER_CHECK, Some(is_late)).map_err(fault)?;
        Ok(&self.database)
    }
}

impl Connection for Sqlite {
    /// A file that was deleted or replaced would take rows that nobody can read.
    fn is_alive(&mut self) -> bool {
        inode(&self.path) == self.inode
    }

    fn script(&mut self, sql: &str) -> Result<(), Fault> {
        self.timed()?.execute_batch(sql).map_err(fault)
    }

    fn query(&mut self, statement: &Statement, values: &[Cell], take: Take) -> Result<u64> {
        let database = self.timed()?;
        let before = database.total_changes();
        let mut query = database.prepare(&statement.text).map_err(fault)?;
        if query.parameter_count() != values.len() {
            return Err(Error::bad_data("the SQL has a value that is not written `:name`"));
        }
        bind(&mut query, values)?;
        let column =
            |it: rusqlite::Column| Column::new(it.name(), class(it.decl_type().unwrap_or("")));
        let columns: Vec<_> = query.columns().map(column).collect();
        let mut rows = query.raw_query();
        take(&columns, &mut |record: &mut Record| {
            let Some(row) = rows.next().map_err(fault)? else { return Ok(false) };
            record.clear();
            for (at, column) in columns.iter().enumerate() {
                record.push(&value(row.get_ref(at).map_err(fault)?, column)?);
            }
            Ok(true)
        })?;
        // `changes` is that of the last statement that could change anything.
        Ok(if database.total_changes() == before { 0 } else { database.changes() })
    }

    fn describe(&mut self, name: &TableName) -> Result<Table, Fault> {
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
                let column = Column::new(&row.get::<_, String>(0)?, class(&declared));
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
        let table = Some(read().map_err(fault)?).filter(|it| !it.columns.is_empty());
        table.ok_or_else(|| Fault::Refused(format!("there is no table `{name}`")))
    }

    fn identify(&mut self, name: &TableName) -> Result<Identity, Fault> {
        let table = self.path.metadata().ok().map(|file| {
            // A new file may get the inode of one that was deleted.
            let born = file.created().ok().and_then(|it| it.duration_since(UNIX_EPOCH).ok());
            let born = born.unwrap_or_default().as_nanos();
            let schema = name.schema.as_deref().unwrap_or("main");
            format!("{}/{born}/{schema}.{}", file.ino(), name.name).to_ascii_lowercase()
        });
        Ok(Identity { table, ..Identity::default() })
    }

    fn write(&mut self, target: &Target, rows: &[&[Cell]]) -> Result<(), Fault> {
        let database = self.timed()?;
        let marks = vec!["?"; target.columns.len()].join(", ");
        let sql =
            format!("INSERT INTO {} VALUES ({marks}) {}", target.head(), target.on_conflict());
        let mut insert = database.prepare(&sql).map_err(fault)?;
        for row in rows {
            bind(&mut insert, row)?;
            insert.raw_execute().map_err(|error| match fault(error) {
                // The table or a trigger says ROLLBACK, so this is no longer about one row.
                Fault::Data(why) if database.is_autocommit() => Fault::Refused(why),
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
fn class(declared: &str) -> Class {
    let declared = declared.to_ascii_uppercase();
    let has = |words: &[&str]| words.iter().any(|word| declared.contains(word));
    match declared.as_str() {
        "" | "ANY" => Class::Any,
        _ if has(&["JSON"]) => Class::Json,
        _ if has(&["BOOL"]) => Class::Bool,
        _ if has(&["POINT", "INTERVAL"]) => Class::Other,
        _ if has(&["INT"]) => Class::Int,
        _ if has(&["CHAR", "CLOB", "TEXT"]) => Class::Text,
        _ if has(&["BLOB"]) => Class::Bytes,
        _ if has(&["REAL", "FLOA", "DOUB", "NUM", "DEC"]) => Class::Decimal,
        _ if has(&["DATE", "TIME"]) => Class::Other,
        _ if has(&["STRING"]) => Class::Text,
        _ => Class::Unknown,
    }
}

/// Fails if SQLite would store something else. Outside a column for text it makes a number of
/// whatever looks like one, and a float of a whole number that is too large.
pub(super) fn check_kept(cell: &Cell, column: &Column) -> Result<(), String> {
    let has = |words: &[&str]| words.iter().any(|word| column.declared.contains(word));
    match (cell, &column.class) {
        (Cell::Number(text), _) if text.len() > SAFE_DIGITS && text.parse::<i64>().is_err() => {
            let is_whole = !text.contains(['.', 'e', 'E']);
            if is_whole && !has(&["REAL", "FLOA", "DOUB"]) {
                return Err(format!(
                    "is {}, which is too large for SQLite's 64 bits",
                    quoted(text)
                ));
            }
        }
        (Cell::Text(text), Class::Text | Class::Unknown) => {
            let number = text.trim().parse().ok().filter(|_| text.contains(char::is_numeric));
            if let Some(number) = number.filter(|_| !has(&["CHAR", "CLOB", "TEXT"])) {
                let spelt =
                    text.parse().map_or_else(|_| f64::to_string(&number), |it: i64| it.to_string());
                // In a type such as `money`, zeros at the end of a fraction mean nothing.
                let is_padded = column.class == Class::Unknown
                    && text.contains('.')
                    && text.trim_end_matches('0').trim_end_matches('.') == spelt;
                if spelt != *text && !is_padded {
                    let how =
                        "which SQLite would change into a number; declare the column as `text`";
                    return Err(format!("is {}, {how}", quoted(text)));
                }
            }
        }
        _ => {}
    }
    Ok(())
}

fn bind(statement: &mut rusqlite::Statement, cells: &[Cell]) -> Result<(), Fault> {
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
        statement.raw_bind_parameter(at + 1, value).map_err(fault)?;
    }
    Ok(())
}

fn value<'a>(cell: ValueRef<'a>, column: &Column) -> Result<Value<'a>> {
    Ok(match (cell, &column.class) {
        (ValueRef::Null, _) => Value::new(Kind::Null, ""),
        (ValueRef::Integer(number @ 0..=1), Class::Bool) => {
            Value::new(Kind::Bool, if number == 1 { "true" } else { "false" })
        }
        (ValueRef::Integer(number), _) => Value::new(Kind::Int, number.to_string()),
        (ValueRef::Real(number), _) => Class::Decimal.value(format!("{number:?}").into()),
        (ValueRef::Blob(bytes), _) => base64(bytes),
        (ValueRef::Text(bytes), class) => {
            let text = str::from_utf8(bytes).map_err(|_| {
                Error::BadData(format!("the column `{}` has text that is not UTF-8", column.name))
            })?;
            if *class == Class::Json { class } else { &Class::Text }.value(text.into())
        }
    })
}

fn fault(error: rusqlite::Error) -> Fault {
    match error.sqlite_error_code() {
        Some(ErrorCode::ConstraintViolation | ErrorCode::TypeMismatch | ErrorCode::TooBig) => {
            Fault::Data(error.to_string())
        }
        Some(ErrorCode::OperationInterrupted) => Fault::Passing("it ran past the `timeout`".into()),
        // This is the code of every mistake in SQL.
        None | Some(ErrorCode::Unknown) => Fault::Refused(error.to_string()),
        Some(_) => Fault::Passing(error.to_string()),
    }
}
