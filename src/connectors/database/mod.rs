//! SQL databases: the `Database` service, a driver for each kind, and the processors that use them.
//!
//! Invariants:
//! - Data reaches a database as a bound value, a row of `COPY` or a quoted name, and never as SQL.
//! - A value travels as its text, so no number or time passes through a narrower type on the way.
//! - Each running processor has its own connection, which it opens on first use.

mod cells;
mod connection;
mod dialect;
mod execute_sql;
mod lookup;
#[cfg(feature = "mysql")]
mod mysql;
mod postgres;
mod put_database_record;
mod query_database_table;
mod results;
mod service;
mod sql;
mod sql_type;
mod sqlite;
mod statement;
mod table;
mod url;
mod values;

use std::time::Duration;

pub(crate) use execute_sql::ExecuteSql;
pub(crate) use lookup::LookupTable;
pub(crate) use put_database_record::PutDatabaseRecord;
pub(crate) use query_database_table::QueryDatabaseTable;
pub(crate) use service::Database;

use crate::processor::BatchSize;

/// If the engine dies after the database's commit and before its own, the batch is repeated. So a
/// batch is short, and the first batch after a start or an error is one FlowFile.
const BATCH: BatchSize = BatchSize::Timed(Duration::from_millis(200));
