//! The tables that a processor has read, and which of them it is connected to now.
//!
//! A ledger is valid only for the data that it was built from. A table with other data gets a new
//! ledger, and the old ledger is kept in case the user switches back.

use bincode::{Decode, Encode};

use super::Start;
use super::cursor::CURSOR;
use super::ledger::{Nulls, RowLedger};
use super::sample::Sample;
use super::select::Select;
use super::step::PollStep;
use crate::processor::state::{decode, encode};
use crate::processor::{Error, Result, Session};

const TABLES: &[u8] = b"tables";
/// How many tables are remembered besides the current one. A table that is recreated
/// each night would otherwise leave a ledger each night.
const MOST_OTHERS: usize = 7;

/// Where a table is. Each part is a digest, since an address may be a secret.
#[derive(Clone, Copy, Default, Encode, Decode)]
pub(super) struct TableAddress {
    /// The server's own identifier for the table, which is the same under any address.
    pub identity: u64,
    /// Changes when the server rewrites the table's files, as for a `TRUNCATE`.
    pub storage: u64,
    pub address: u64,
}

#[derive(Clone, Default, Encode, Decode)]
struct KnownTable {
    /// The number of the table's ledger.
    number: u32,
    sections: Vec<Nulls>,
    name: String,
    columns: Vec<String>,
    place: TableAddress,
    sample: Sample,
}

#[derive(Default, Encode, Decode)]
pub(super) struct KnownTables {
    /// The state `cursor` as it was last written. Any other value there was set by the user.
    shown: Vec<u8>,
    /// When the last sweep of a large table ended.
    pub swept: i64,
    /// The table that was read last comes first.
    tables: Vec<KnownTable>,
}

/// How the current table differs from the table of the last step.
pub(super) enum TableChange {
    /// The ledger of the last step is still valid.
    Unchanged,
    /// The ledger is valid, but many of its rows may have been deleted.
    RowsDeleted,
    /// This ledger replaces the ledger of the last step.
    Switched(RowLedger),
}

impl KnownTables {
    pub fn load(session: &Session) -> Result<Self> {
        session.state(TABLES).map_or_else(|| Ok(Self::default()), |bytes| decode(&bytes))
    }

    /// The ledger of the table that was read last.
    pub fn ledger(&self, session: &Session) -> Result<RowLedger> {
        RowLedger::load(self.tables[0].number, &self.tables[0].sections, session)
    }

    pub fn save(
        &mut self,
        select: &Select,
        ledger: &RowLedger,
        session: &mut Session,
    ) -> Result<()> {
        self.tables[0].sections = ledger.sections.keys().cloned().collect();
        self.shown = select.ordering.write(ledger.cursor())?;
        for (key, value) in [(CURSOR, self.shown.clone()), (TABLES, encode(self))] {
            if session.state(key).as_ref() != Some(&value) {
                session.set_state(key, value)?;
            }
        }
        Ok(())
    }

    /// Makes the table of `step` the current one. No ledger may have changed in `session` yet.
    pub fn recognise(&mut self, step: &mut PollStep, session: &mut Session) -> Result<TableChange> {
        let start = step.config.start;
        let sample = step.select.ends(step.connection)?;
        let change = match session.state(CURSOR) {
            Some(shown) if shown == self.shown => self.search(step, &sample, session)?,
            Some(set) => {
                let after = step.select.ordering.read(&set, session)?;
                let is_current = self.tables.first().is_some_and(|it| {
                    it.place.identity == step.place.identity
                        && it.columns == step.select.ordering.columns
                });
                let mut ledger = if is_current {
                    self.ledger(session)?
                } else {
                    self.add(step, start, session)?
                };
                ledger.begin(step.select.no_nulls(), after, session)?;
                TableChange::Switched(ledger)
            }
            None => {
                self.forget(|_| true, session)?;
                TableChange::Switched(self.add(step, start, session)?)
            }
        };
        self.tables[0].place = step.place;
        self.tables[0].sample = sample;
        self.tables[0].name = step.select.name().into();
        Ok(change)
    }

    fn search(
        &mut self,
        step: &mut PollStep,
        sample: &Sample,
        session: &mut Session,
    ) -> Result<TableChange> {
        let ordering = &step.select.ordering;
        for (at, known) in self.tables.iter().enumerate() {
            let is_comparable = known.columns == ordering.columns;
            if known.place.identity == step.place.identity {
                if !is_comparable {
                    return Err(ordering.mismatch(&known.name, &known.columns, session));
                }
                return self.resume(at, step, sample, session);
            } else if is_comparable && known.has_its_data_in(step)? {
                return self.copy(known.clone(), step, session).map(TableChange::Switched);
            }
        }
        // All rows of a recreated table were added after the start, so `start` does not apply.
        let is_recreated = self.tables.iter().any(|it| it.place.address == step.place.address);
        let start = if is_recreated { Start::Earliest } else { step.config.start };
        self.add(step, start, session).map(TableChange::Switched)
    }

    /// Continues with the same table that `self.tables[at]` was read from.
    fn resume(
        &mut self,
        at: usize,
        step: &mut PollStep,
        sample: &Sample,
        session: &mut Session,
    ) -> Result<TableChange> {
        self.tables[..=at].rotate_right(1);
        let KnownTable { sample: then, place, .. } = &self.tables[0];
        if at == 0 && then == sample {
            return Ok(TableChange::Unchanged);
        }
        let now = step.select.find(then, step.connection)?;
        let comparison = then.compare(&now);
        if comparison.is_refilled(place.storage != step.place.storage) {
            let processor = session.processor();
            let table = &step.select.ordering.table;
            tracing::info!("{processor}: `{table}` was refilled, so it is read from the start");
            self.add(step, Start::Earliest, session).map(TableChange::Switched)
        } else if comparison.is_gone() && sample.rows.is_empty() {
            self.add(step, Start::Earliest, session).map(TableChange::Switched)
        } else if comparison.is_respelt() {
            let mut ledger = self.ledger(session)?;
            ledger.begin(step.select.no_nulls(), ledger.cursor().clone(), session)?;
            Ok(TableChange::Switched(ledger))
        } else if at > 0 {
            self.ledger(session).map(TableChange::Switched)
        } else {
            Ok(if comparison.is_gone() { TableChange::RowsDeleted } else { TableChange::Unchanged })
        }
    }

    fn add(
        &mut self,
        step: &mut PollStep,
        start: Start,
        session: &mut Session,
    ) -> Result<RowLedger> {
        let columns = step.select.ordering.columns.clone();
        self.insert(KnownTable { columns, ..KnownTable::default() }, step, session)?;
        let mut ledger = self.ledger(session)?;
        step.add_sections(&mut ledger, start, session)?;
        self.swept = session.now();
        Ok(ledger)
    }

    /// Copies the ledger of `known` for a copy of that table, since the two tables may diverge.
    fn copy(
        &mut self,
        known: KnownTable,
        step: &PollStep,
        session: &mut Session,
    ) -> Result<RowLedger> {
        let old = RowLedger::prefix(known.number);
        let new = RowLedger::prefix(self.insert(known, step, session)?);
        for entry in session.keyed_ref().committed(&old) {
            let (key, value) = entry?;
            session.set_state(&[&new, &key[old.len()..]].concat(), value)?;
        }
        self.ledger(session)
    }

    /// Makes `known` the entry of the table of `step`, and returns the number of its ledger.
    fn insert(&mut self, known: KnownTable, step: &PollStep, session: &mut Session) -> Result<u32> {
        let number = self.tables.iter().map(|it| it.number + 1).max().unwrap_or(0);
        self.forget(|it| it.place.identity == step.place.identity, session)?;
        if let Some(oldest) = self.tables.get(MOST_OTHERS) {
            let KnownTable { name, number: oldest, .. } = oldest.clone();
            tracing::info!(
                "{}: forgot which rows of the earlier table `{name}` were sent; only the last {} tables are remembered",
                session.processor(),
                MOST_OTHERS + 1
            );
            self.forget(|it| it.number == oldest, session)?;
        }
        self.tables.insert(0, KnownTable { number, ..known });
        Ok(number)
    }

    fn forget(
        &mut self,
        matches: impl Fn(&KnownTable) -> bool,
        session: &mut Session,
    ) -> Result<()> {
        for known in self.tables.extract_if(.., |it| matches(it)) {
            for entry in session.keyed_ref().committed(&RowLedger::prefix(known.number)) {
                session.remove_state(&entry?.0);
            }
        }
        Ok(())
    }
}

impl KnownTable {
    fn has_its_data_in(&self, step: &mut PollStep) -> Result<bool> {
        if self.name != step.select.name() {
            return Ok(false);
        }
        step.connection.script("SAVEPOINT sample")?;
        let now = match step.select.find(&self.sample, step.connection) {
            // The sample's positions do not have the types of this table's columns.
            Err(Error::BadData(_)) => {
                step.connection.script("ROLLBACK TO SAVEPOINT sample")?;
                return Ok(false);
            }
            found => found?,
        };
        let comparison = self.sample.compare(&now);
        let is_same_address = self.place.address == step.place.address;
        Ok(if is_same_address { comparison.is_continuation() } else { comparison.is_a_copy() })
    }
}
