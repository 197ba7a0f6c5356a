//! Loads FlowFiles into their tables.
//!
//! The FlowFiles that the engine commits together share one transaction of the database, which
//! commits first. Each FlowFile has a savepoint, and so has each attempt to write some rows.

use std::ops::Range;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::rows::{LoadPlan, Rows};
use super::update::update_or_write;
use super::{ExtraDigits, INVALID, PutDatabaseRecord};
use crate::connectors::database::cells::Converter;
use crate::connectors::database::connection::DbError;
use crate::connectors::database::service::DbClient;
use crate::connectors::database::table::{Mode, Table, TableName, WriteTarget};
use crate::flow::words::listed;
use crate::model::AttrType;
use crate::processor::records::{self, COUNT, Invalid};
use crate::processor::{Batch, BatchSize, Error, Item, Remote, Result, Route};
use crate::record::{Entry, Layout, Reader, in_order};

pub(super) struct Loader {
    config: Arc<PutDatabaseRecord>,
    reader: Reader,
    db: DbClient,
    transaction: Transaction,
    /// Cached only during one transaction, since a table may be altered.
    tables: HashMap<TableName, Arc<Table>>,
    /// The column lists in the current FlowFile that proved too short to insert a new row.
    partial: HashSet<Vec<usize>>,
}

enum Transaction {
    None,
    /// With how many FlowFiles it has written.
    Open(usize),
    /// It was aborted for this reason, after some of its FlowFiles were settled as written.
    Lost(String),
}

impl Remote for Loader {
    const BATCH: BatchSize = crate::connectors::database::BATCH;

    fn open(&mut self) -> Result<()> {
        self.db.dialect().map(drop)
    }

    fn call(&mut self, batch: &mut Batch) -> Result<()> {
        self.db.refresh();
        let is_alone = batch.len() == 1;
        let loaded = batch.each(|item| self.add(item, is_alone).map_err(|it| self.db.fail(it)));
        // After an error of the store, the transaction may have rows of an unsettled FlowFile.
        let committed = match &loaded {
            Err(error @ Error::Store(_)) => Err(error.clone()),
            // The adapter would catch a panic too, but would keep the settlements.
            _ => Error::catching(|| self.commit()).map_err(|it| self.db.fail(Error::try_again(it))),
        };
        committed.inspect_err(|_| batch.roll_back())?;
        loaded
    }
}

impl Loader {
    pub fn new(reader: Reader, config: Arc<PutDatabaseRecord>) -> Self {
        let db = DbClient::new(&config.service, false);
        let (tables, partial) = Default::default();
        Self { config, reader, db, transaction: Transaction::None, tables, partial }
    }

    /// Adds the rows of one FlowFile to the transaction. `is_alone` means that the batch has no other.
    fn add(&mut self, item: &mut Item, is_alone: bool) -> Result<Route> {
        let name = self.config.table_for(item)?;
        let written = match &self.transaction {
            Transaction::Lost(why) => return Err(Error::try_again(why)),
            Transaction::Open(written) => *written,
            Transaction::None => {
                self.db.defer(self.db.dialect()?.begin());
                self.tables.clear();
                0
            }
        };
        self.transaction = Transaction::Open(written);
        self.db.defer("SAVEPOINT flowfile");
        if let Err(error) = Error::catching(|| self.load(item, &name)) {
            let error = self.blame(error);
            self.db.defer("ROLLBACK TO SAVEPOINT flowfile; RELEASE SAVEPOINT flowfile");
            if !matches!(error, Error::BadData(_)) || self.db.connection().is_err() {
                self.db.close();
                self.transaction = match written {
                    0 => Transaction::None,
                    _ => Transaction::Lost(error.to_string()),
                };
            }
            return Err(error);
        }
        self.db.defer("RELEASE SAVEPOINT flowfile");
        self.transaction = Transaction::Open(written + 1);
        if is_alone {
            // If a deferred constraint refuses the commit, that is this FlowFile's failure.
            self.commit().inspect_err(|_| self.db.close())?;
        }
        Ok(Route::SUCCESS)
    }

    fn commit(&mut self) -> Result<()> {
        match std::mem::replace(&mut self.transaction, Transaction::None) {
            Transaction::None => Ok(()),
            Transaction::Open(_) => Ok(self.db.connection()?.script("COMMIT")?),
            Transaction::Lost(why) => Err(Error::TryAgain(why)),
        }
    }

    /// If the FlowFile chose the table, a missing privilege fails that FlowFile. Otherwise it would
    /// hold up the FlowFiles for other tables.
    fn blame(&mut self, error: Error) -> Error {
        let is_named = self.config.names().any(|name| name.constant().is_none());
        match error {
            Error::Denied(why) if is_named && self.db.connection().is_ok() => Error::BadData(why),
            other => other,
        }
    }

    fn load(&mut self, item: &mut Item, name: &TableName) -> Result<()> {
        self.partial.clear();
        let config = self.config.clone();
        let table = self.table(name)?;
        let key =
            if config.mode == Mode::Insert { Vec::new() } else { unique(&table, &config.key)? };
        let may_round = config.extra_digits == ExtraDigits::Round;
        let converter =
            Converter { dialect: table.dialect, reader: Some(&config.reader), may_round };
        let plan =
            LoadPlan { table: &table, key: &key, other_fields: config.other_fields, converter };
        let input = records::content_of(item);
        let source = self.reader.with_parts(|field| day_or_time(&table, field)).open(&input)?;
        let schema = source.schema();
        if !schema.columns.is_empty() {
            let header = Layout::new(schema.names()).map_err(Error::BadData)?;
            plan.places(&header).map_err(Error::BadData)?;
        }
        let mut invalid = Invalid::new(item.writer());
        let mut count = 0;
        let add = |rows: &mut Rows, entry: Entry| Ok(rows.add(&plan, entry));
        let write = |mut rows: Rows| {
            let allowed = config.max_invalid.map_or(u64::MAX, |most| most - invalid.count);
            count += self.write(&plan, &mut rows, allowed)?;
            config.reject(item, &mut rows.into_rejects(), &mut invalid)
        };
        in_order(source, |_| Rows::default(), add, write)?;
        invalid.emit(item, INVALID)?;
        item.set(COUNT, &count.to_string());
        if count > 0 {
            item.sent_to(format!("{}/{name}", self.db.lineage_name()));
        }
        Ok(())
    }

    fn table(&mut self, name: &TableName) -> Result<Arc<Table>> {
        if let Some(known) = self.tables.get(name) {
            return Ok(known.clone());
        }
        let table = Arc::new(self.db.connection()?.describe(name)?);
        if !table.has_transactions {
            let why = "has no transactions, so a retry could write rows twice; use InnoDB";
            return Err(Error::BadData(format!("the table `{name}` {why}")));
        }
        self.tables.insert(name.clone(), table.clone());
        Ok(table)
    }

    /// Writes all rows that the table accepts, and counts them. Stops past `allowed` rejects.
    ///
    /// A bad row is found by bisection. The size of the next attempt follows the distance between the
    /// last two bad rows, so a batch of only bad rows takes one attempt for each row.
    fn write(&mut self, plan: &LoadPlan, rows: &mut Rows, allowed: u64) -> Result<usize> {
        let mut at = 0;
        let mut size = rows.len();
        let mut written = 0;
        let mut rejected_range_end = 0;
        let mut bad_row_end = 0;
        while at < rows.len() && rows.rejected() <= allowed {
            if at < rejected_range_end {
                size = (rejected_range_end - at).div_ceil(2);
            }
            let end = rows.len().min(at + size);
            let outcome = match self.attempt(plan, rows, at..end) {
                Err(DbError::Data(_)) if end - at == 1 && self.try_as_partial(plan, rows, at) => {
                    let retried = self.attempt(plan, rows, at..end);
                    retried.inspect_err(|_| _ = self.partial.remove(rows.columns(at)))
                }
                other => other,
            };
            match outcome {
                Ok(()) => {
                    written += end - at;
                    at = end;
                    size *= 2;
                }
                Err(DbError::Data(reason)) if end - at == 1 => {
                    rows.reject(at, reason);
                    at = end;
                    size = (end - bad_row_end).div_ceil(2);
                    rejected_range_end = 0;
                    bad_row_end = end;
                }
                Err(DbError::Data(_)) => rejected_range_end = end,
                Err(other) => return Err(other.into()),
            }
        }
        Ok(written)
    }

    /// A rejected row may only lack columns that a new row needs, and so succeed as an update. If
    /// that is possible and untried, this adds the row's columns to `partial` and returns true.
    fn try_as_partial(&mut self, plan: &LoadPlan, rows: &Rows, row: usize) -> bool {
        let columns = rows.columns(row);
        let writable = plan.table.columns.iter().filter(|it| !it.is_generated).count();
        !plan.key.is_empty() && columns.len() != writable && self.partial.insert(columns.into())
    }

    /// Writes all of the rows in `range`, or none.
    fn attempt(
        &mut self,
        plan: &LoadPlan,
        rows: &Rows,
        range: Range<usize>,
    ) -> Result<(), DbError> {
        self.db.defer("SAVEPOINT attempt");
        let connection = self.db.connection()?;
        let mode = self.config.mode;
        let outcome = rows.groups(range, plan.key).into_iter().try_for_each(|(columns, group)| {
            let target = WriteTarget { table: plan.table, mode, columns, key: plan.key };
            if self.partial.contains(columns) {
                group.iter().try_for_each(|row| update_or_write(connection, &target, row))
            } else {
                connection.write(&target, &group)
            }
        });
        if outcome.is_err() {
            self.db.defer("ROLLBACK TO SAVEPOINT attempt");
        }
        self.db.defer("RELEASE SAVEPOINT attempt");
        outcome
    }
}

/// The type of the column for `field`, if that keeps only a part of a timestamp.
fn day_or_time(table: &Table, field: &str) -> Option<AttrType> {
    let ty = &table.columns[table.find(field)?].sql_type.ty;
    matches!(ty, AttrType::Date | AttrType::Time).then(|| ty.clone())
}

/// The columns of `key`, if the table keeps them unique.
fn unique(table: &Table, key: &[String]) -> Result<Vec<usize>> {
    let columns = table.key(key)?;
    let matches_key = |index: &Vec<usize>| {
        index.len() == columns.len() && index.iter().all(|column| columns.contains(column))
    };
    if !table.keys.values().any(matches_key) {
        let name = &table.name;
        let key = listed(key, "and");
        return Err(Error::BadData(format!("the table `{name}` has no unique index on {key}")));
    }
    Ok(columns)
}
