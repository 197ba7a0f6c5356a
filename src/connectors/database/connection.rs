//! The interface between the processors and the database drivers.

use super::cells::Cell;
use super::statement::Statement;
use super::table::{Column, Table, TableName, WriteTarget};
pub(super) use crate::processor::records::Fetch;
use crate::processor::{Error, Result};
use crate::record::Record;

/// Why a request to the database failed.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) enum DbError {
    /// The database is down, busy or full.
    Transient(String),
    /// The database rejects a value or a row.
    Data(String),
    /// The database rejects the statement, whatever the values.
    Refused(String),
    /// The database rejects the login, or the user lacks a privilege.
    Denied(String),
}

impl From<DbError> for Error {
    fn from(error: DbError) -> Self {
        match error {
            DbError::Transient(why) => Self::TryAgain(why),
            DbError::Denied(why) => Self::Denied(why),
            DbError::Data(why) | DbError::Refused(why) => Self::BadData(why),
        }
    }
}

/// Receives the columns of a result (possibly none), and must fetch all of its rows.
pub(super) type ReadResult<'a> = &'a mut dyn FnMut(&[Column], Fetch) -> Result<()>;

pub(super) type SeeRow<'a> = &'a mut dyn FnMut(&Record) -> Result<()>;

/// The server's own identifiers for a table. They do not depend on the server's address.
#[derive(Default)]
pub(super) struct Identity {
    /// Unique across all servers. `None` if the server does not reveal it.
    pub table: Option<String>,
    /// Changes when the table gets new files. Empty if the server does not report that.
    pub storage: String,
}

pub(super) trait Connection: Send {
    /// Whether the connection is still usable after it was idle.
    fn is_alive(&mut self) -> bool;

    /// Runs statements of our own, which have no values and no result.
    fn script(&mut self, sql: &str) -> Result<(), DbError>;

    /// Runs a statement with a value for each of its names. For a statement without a result,
    /// returns how many rows it changed.
    fn query(&mut self, statement: &Statement, values: &[Cell], read: ReadResult) -> Result<u64>;

    fn describe(&mut self, name: &TableName) -> Result<Table, DbError>;

    fn identify(&mut self, name: &TableName) -> Result<Identity, DbError>;

    /// Writes rows in order, inside a savepoint that the caller rolls back after an error.
    fn write(&mut self, target: &WriteTarget, rows: &[&[Cell]]) -> Result<(), DbError>;

    /// Runs a statement, and returns how many rows it returned or changed.
    fn execute(&mut self, statement: &Statement, values: &[Cell]) -> Result<u64> {
        let mut returned = 0;
        let changed = self.for_each_row(statement, values, &mut |_| {
            returned += 1;
            Ok(())
        })?;
        Ok(changed.max(returned))
    }

    /// As [`Self::query`], for a caller that does not need the columns.
    fn for_each_row(&mut self, statement: &Statement, values: &[Cell], see: SeeRow) -> Result<u64> {
        let mut row = Record::default();
        self.query(statement, values, &mut |_, fetch| {
            while fetch(&mut row)? {
                see(&row)?;
            }
            Ok(())
        })
    }
}
