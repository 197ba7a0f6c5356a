//! Takes FlowFiles to their table.
//!
//! The FlowFiles that the engine commits together share one transaction of the database, which
//! commits first. Each has a savepoint in it, and so has each attempt to write some rows.

use std::ops::Range;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::batch::{Plan, Rows};
use super::update::update_or_write;
use super::{INVALID, PutDatabaseRecord};
use crate::connectors::database::connection::Fault;
use crate::connectors::database::service::Link;
use crate::connectors::database::table::{Mode, Table, TableName, Target};
use crate::flow::words::listed;
use crate::processor::records::{self, COUNT, Invalid};
use crate::processor::{Batch, BatchSize, Error, Item, Remote, Result, Route};
use crate::record::{Reader, in_order};

pub(super) struct Loader {
    config: Arc<PutDatabaseRecord>,
    reader: Reader,
    link: Link,
    transaction: Transaction,
    /// Only for as long as the transaction, since a table may be altered.
    tables: HashMap<TableName, Arc<Table>>,
    /// The lists of columns that the current FlowFile has shown to be too few for a new row.
    partial: HashSet<Vec<usize>>,
}

enum Transaction {
    None,
    /// With how many FlowFiles it has written.
    Open(usize),
    /// It ended with FlowFiles in it that the engine takes as written, for this reason.
    Lost(String),
}

impl Remote for Loader {
    const BATCH: BatchSize = crate::connectors::database::BATCH;

    fn open(&mut self) -> Result<()> {
        self.link.dialect().map(drop)
    }

    fn call(&mut self, batch: &mut Batch) -> Result<()> {
        self.link.refresh();
        let is_alone = batch.len() == 1;
        let loaded = batch.each(|item| self.add(item, is_alone).map_err(|it| self.link.fail(it)));
        // After an error of the store, the transaction may have rows of an unsettled FlowFile.
        let committed = match &loaded {
            Err(error @ Error::Store(_)) => Err(error.clone()),
            _ => self.commit().map_err(|error| self.link.fail(Error::try_again(error))),
        };
        committed.inspect_err(|_| batch.roll_back())?;
        loaded
    }
}

impl Loader {
    pub fn new(reader: Reader, config: Arc<PutDatabaseRecord>) -> Self {
        let link = Link::new(&config.service, false);
        let (tables, partial) = Default::default();
        Self { config, reader, link, transaction: Transaction::None, tables, partial }
    }

    /// Adds the rows of one FlowFile to the transaction. `is_alone` tells that no other will follow.
    fn add(&mut self, item: &mut Item, is_alone: bool) -> Result<Route> {
        let name = self.config.table_for(item)?;
        let written = match &self.transaction {
            Transaction::Lost(why) => return Err(Error::try_again(why)),
            Transaction::Open(written) => *written,
            Transaction::None => {
                self.link.defer(self.link.dialect()?.begin());
                self.tables.clear();
                0
            }
        };
        self.transaction = Transaction::Open(written);
        self.link.defer("SAVEPOINT flowfile");
        if let Err(error) = Error::catching(|| self.load(item, &name)) {
            let error = self.blame(error);
            self.link.defer("ROLLBACK TO SAVEPOINT flowfile; RELEASE SAVEPOINT flowfile");
            if !matches!(error, Error::BadData(_)) || self.link.connection().is_err() {
                self.link.close();
                self.transaction = match written {
                    0 => Transaction::None,
                    _ => Transaction::Lost(error.to_string()),
                };
            }
            return Err(error);
        }
        self.link.defer("RELEASE SAVEPOINT flowfile");
        self.transaction = Transaction::Open(written + 1);
        if is_alone {
            // If a deferred constraint refuses the commit, that is this FlowFile's failure.
            self.commit().inspect_err(|_| self.link.close())?;
        }
        Ok(Route::SUCCESS)
    }

    fn commit(&mut self) -> Result<()> {
        match std::mem::replace(&mut self.transaction, Transaction::None) {
            Transaction::None => Ok(()),
            Transaction::Open(_) => Ok(self.link.connection()?.script("COMMIT")?),
            Transaction::Lost(why) => Err(Error::TryAgain(why)),
        }
    }

    /// A missing right to a table that the FlowFile named must not hold up those for other tables.
    fn blame(&mut self, error: Error) -> Error {
        let is_named = self.config.names().any(|name| name.constant().is_none());
        match error {
            Error::Denied(why) if is_named && self.link.connection().is_ok() => Error::BadData(why),
            other => other,
        }
    }

    fn load(&mut self, item: &mut Item, name: &TableName) -> Result<()> {
        self.partial.clear();
        let config = self.config.clone();
        let table = self.table(name)?;
        let key =
            if config.mode == Mode::Insert { Vec::new() } else { unique(&table, &config.key)? };
        let plan = Plan { table: &table, key: &key, other_fields: config.other_fields };
        let input = records::input(item.shared_store(), item.input().content());
        let source = self.reader.open(&input)?;
        if let Some(header) = source.layout().filter(|it| it.len() > 0) {
            plan.places(header).map_err(Error::BadData)?;
        }
        let mut invalid = Invalid::new(item.writer());
        let mut count = 0;
        let add = |batch: &mut Rows, entry: crate::record::Entry| Ok(batch.add(&plan, entry));
        in_order(
            source,
            |_| Rows::default(),
            add,
            |mut batch| {
                let allowed = config.max_invalid.map_or(u64::MAX, |most| most - invalid.count);
                count += self.write(&plan, &mut batch, allowed)?;
                config.reject(&mut batch.into_rejects(), &mut invalid)
            },
        )?;
        invalid.emit(item, INVALID)?;
        item.set(COUNT, &count.to_string());
        if count > 0 {
            item.sent_to(format!("{}/{name}", self.link.place()));
        }
        Ok(())
    }

    fn table(&mut self, name: &TableName) -> Result<Arc<Table>> {
        if let Some(known) = self.tables.get(name) {
            return Ok(known.clone());
        }
        let table = Arc::new(self.link.connection()?.describe(name)?);
        if !table.has_transactions {
            let why = "has no transactions, so a fault would leave rows twice; use InnoDB";
            return Err(Error::BadData(format!("the table `{name}` {why}")));
        }
        self.tables.insert(name.clone(), table.clone());
        Ok(table)
    }

    /// Writes all rows that the table takes, and counts them. Stops past `allowed` rejects.
    ///
    /// A bad row is found by halving. The next is looked for about as far on as this one was from the
    /// last, so that a batch of nothing but bad rows takes one attempt for each.
    fn write(&mut self, plan: &Plan, batch: &mut Rows, allowed: u64) -> Result<usize> {
        let mut at = 0;
        let mut size = batch.len();
        let mut written = 0;
        // The end of the last range that was refused, and of the last bad row.
        let (mut suspects, mut last_bad) = (0, 0);
        while at < batch.len() && batch.rejected() <= allowed {
            if at < suspects {
                size = (suspects - at).div_ceil(2);
            }
            let end = batch.len().min(at + size);
            let outcome = match self.attempt(plan, batch, at..end) {
                Err(Fault::Data(why)) if end - at == 1 => self.attempt_update(plan, batch, at, why),
                other => other,
            };
            match outcome {
                Ok(()) => (written, at, size) = (written + end - at, end, 2 * size),
                Err(Fault::Data(reason)) if end - at == 1 => {
                    batch.refuse(at, reason);
                    at = end;
                    size = (end - last_bad).div_ceil(2);
                    suspects = 0;
                    last_bad = end;
                }
                Err(Fault::Data(_)) => suspects = end,
                Err(other) => return Err(other.into()),
            }
        }
        Ok(written)
    }

    /// Tries a row that was refused for `why` again, in case it only lacks what a new row needs.
    fn attempt_update(
        &mut self,
        plan: &Plan,
        batch: &Rows,
        row: usize,
        why: String,
    ) -> Result<(), Fault> {
        let columns = batch.columns(row);
        let is_whole =
            plan.table.columns.iter().filter(|it| !it.is_generated).count() == columns.len();
        if plan.key.is_empty() || is_whole || !self.partial.insert(columns.into()) {
            return Err(Fault::Data(why));
        }
        self.attempt(plan, batch, row..row + 1).inspect_err(|_| _ = self.partial.remove(columns))
    }

    /// Writes all of the rows, or none.
    fn attempt(&mut self, plan: &Plan, batch: &Rows, rows: Range<usize>) -> Result<(), Fault> {
        self.link.defer("SAVEPOINT attempt");
        let connection = self.link.connection()?;
        let mode = self.config.mode;
        let outcome = batch.groups(rows, plan.key).into_iter().try_for_each(|(columns, rows)| {
            let target = Target { table: plan.table, mode, columns, key: plan.key };
            match self.partial.contains(columns) {
                true => rows.iter().try_for_each(|row| update_or_write(connection, &target, row)),
                false => connection.write(&target, &rows),
            }
        });
        if outcome.is_err() {
            self.link.defer("ROLLBACK TO SAVEPOINT attempt");
        }
        self.link.defer("RELEASE SAVEPOINT attempt");
        outcome
    }
}

/// The columns of `key`, if the table keeps them unique.
fn unique(table: &Table, key: &[String]) -> Result<Vec<usize>> {
    let columns = table.key(key)?;
    let is_it = |index: &Vec<usize>| {
        index.len() == columns.len() && index.iter().all(|column| columns.contains(column))
    };
    if !table.keys.values().any(is_it) {
        let name = &table.name;
        let key = listed(key, "and");
        return Err(Error::BadData(format!("the table `{name}` has no unique index on {key}")));
    }
    Ok(columns)
}
