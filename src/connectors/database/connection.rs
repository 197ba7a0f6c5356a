//! What the processors need of a database, and each driver gives.

use super::statement::Statement;
use super::table::{Column, Table, TableName, Target};
use super::values::Cell;
use crate::processor::{Error, Result};
use crate::record::Record;

/// Why the database did not do as it was asked.
#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    /// It is down, busy or full.
    #[error("{0}")]
    Passing(String),
    /// It will not take some value or row.
    #[error("{0}")]
    Data(String),
    /// It will not run the statement, whatever the values.
    #[error("{0}")]
    Refused(String),
    /// It will not let this user in, or the user lacks a right.
    #[error("{0}")]
    Denied(String),
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Passing(why) => Self::TryAgain(why),
            Fault::Denied(why) => Self::Denied(why),
            Fault::Data(why) | Fault::Refused(why) => Self::BadData(why),
        }
    }
}

/// Puts the next row's values in a record, or tells that there are no more.
pub(super) type Fetch<'a> = &'a mut dyn FnMut(&mut Record) -> Result<bool>;

/// Is given the columns of a result, which may be none, and fetches its rows until there are no more.
pub(super) type Take<'a> = &'a mut dyn FnMut(&[Column], Fetch) -> Result<()>;

/// What a server calls a table, under whichever address it is reached.
#[derive(Default)]
pub(super) struct Identity {
    /// The same for no other table anywhere. `None` if the server will not tell.
    pub table: Option<String>,
    /// Changes when the table gets new files, where the server tells that.
    pub storage: String,
}

pub(super) trait Connection: Send {
    /// Whether it is still worth using, after a time of rest.
    fn is_alive(&mut self) -> bool;

    /// Runs statements of our own, which have no values and no result.
    fn script(&mut self, sql: &str) -> Result<(), Fault>;

    /// Runs a statement with a value for each of its names. Tells how many rows it changed, if it
    /// has no result.
    fn query(&mut self, statement: &Statement, values: &[Cell], take: Take) -> Result<u64>;

    fn describe(&mut self, name: &TableName) -> Result<Table, Fault>;

    fn identify(&mut self, name: &TableName) -> Result<Identity, Fault>;

    /// Writes rows in order, inside a savepoint that the caller rolls back after a fault.
    fn write(&mut self, target: &Target, rows: &[&[Cell]]) -> Result<(), Fault>;

    /// Runs a statement, and tells how many rows it gave or changed.
    fn execute(&mut self, statement: &Statement, values: &[Cell]) -> Result<u64> {
        let mut record = Record::default();
        let mut given = 0;
        let changed = self.query(statement, values, &mut |_, fetch| {
            while fetch(&mut record)? {
                given += 1;
            }
            Ok(())
        })?;
        Ok(changed.max(given))
    }
}
