//! The tables that a processor has read, and which of them it has before it now.
//!
//! A ledger belongs to the data that it was made from. Other data gets a new one, and the old one is
//! kept in case the processor is pointed back.

use bincode::{Decode, Encode};

use super::Start;
use super::cursor::{CURSOR, Position};
use super::ledger::{Draft, Kept, Ledger, Nulls};
use super::sample::Sample;
use super::select::Select;
use crate::connectors::database::connection::Connection;
use crate::processor::state::{decode, encode};
use crate::processor::{Error, Result, Session};

const TABLES: &[u8] = b"tables";
/// How many tables are remembered besides the current one, and how much state they may take.
const MOST_OTHERS: usize = 7;
const MOST_OTHERS_BYTES: usize = 24 << 20;

/// Where a table is. Each part is a digest, since an address may be a secret.
#[derive(Clone, Copy, Default, Encode, Decode)]
pub(super) struct TableAddress {
    /// What the server calls itself and the table, under any address.
    pub identity: u64,
    /// Changes when the server writes the table anew, as for a `TRUNCATE`.
    pub storage: u64,
    pub address: u64,
}

#[derive(Clone, Default, Encode, Decode)]
struct Known {
    /// Of its ledger.
    number: u32,
    sections: Vec<Nulls>,
    name: String,
    columns: Vec<String>,
    place: TableAddress,
    sample: Sample,
}

#[derive(Default, Encode, Decode)]
pub(super) struct Memory {
    /// The state `cursor` as it was last written. Any other value there is the user's.
    shown: Vec<u8>,
    /// When the last sweep of a large table ended.
    pub swept: i64,
    /// The one that was read last comes first.
    tables: Vec<Known>,
}

/// The table that a poll has before it, within one snapshot.
pub(super) struct View<'a> {
    pub select: &'a Select,
    pub connection: &'a mut dyn Connection,
    pub place: TableAddress,
}

/// What follows from [`Memory::recognise`].
pub(super) enum Finding {
    /// The ledger of the last step holds.
    Unchanged,
    /// It holds, but many of its rows may be gone.
    Thinned,
    Other(Ledger),
}

impl Memory {
    pub fn load(session: &Session) -> Result<Self> {
        session.state(TABLES).map_or_else(|| Ok(Self::default()), |bytes| decode(&bytes))
    }

    /// The ledger of the table that was read last.
    pub fn ledger(&self, session: &Session) -> Result<Ledger> {
        Ledger::load(self.tables[0].number, &self.tables[0].sections, session)
    }

    pub fn save(&mut self, select: &Select, ledger: &Ledger, session: &mut Session) -> Result<()> {
        self.tables[0].sections = ledger.sections.keys().cloned().collect();
        self.shown = select.ordering.write(ledger.cursor())?;
        for (key, value) in [(CURSOR, self.shown.clone()), (TABLES, encode(self))] {
            if session.state(key).as_ref() != Some(&value) {
                session.set_state(key, value)?;
            }
        }
        Ok(())
    }

    /// Makes the table in `view` the current one. No ledger may have changed in `session` yet.
    pub fn recognise(
        &mut self,
        view: &mut View,
        start: Start,
        session: &mut Session,
    ) -> Result<Finding> {
        let sample = view.select.ends(view.connection)?;
        let finding = match session.state(CURSOR) {
            Some(shown) if shown == self.shown => self.search(view, &sample, start, session)?,
            Some(set) => {
                let after = view.select.ordering.read(&set, session)?;
                let is_it = |it: &Known| {
                    it.place.identity == view.place.identity
                        && it.columns == view.select.ordering.columns
                };
                let ledger = match self.tables.first().is_some_and(is_it) {
                    true => self.ledger(session)?,
                    false => self.add(view, start, session)?,
                };
                Finding::Other(set_back(ledger, view, after, session)?)
            }
            None => {
                self.forget(|_| true, session);
                Finding::Other(self.add(view, start, session)?)
            }
        };
        (self.tables[0].place, self.tables[0].sample) = (view.place, sample);
        self.tables[0].name = view.select.name().into();
        Ok(finding)
    }

    fn search(
        &mut self,
        view: &mut View,
        sample: &Sample,
        start: Start,
        session: &mut Session,
    ) -> Result<Finding> {
        let ordering = &view.select.ordering;
        for (at, known) in self.tables.iter().enumerate() {
            let is_comparable = known.columns == ordering.columns;
            if known.place.identity == view.place.identity {
                return match is_comparable {
                    true => self.resume(at, view, sample, session),
                    false => Err(ordering.misfit(&known.name, &known.columns, session)),
                };
            } else if is_comparable && known.has_its_data_in(view)? {
                return self.copy(known.clone(), view, session).map(Finding::Other);
            }
        }
        // The rows of a table that was made anew have all come since the start.
        let is_remade = self.tables.iter().any(|it| it.place.address == view.place.address);
        self.add(view, if is_remade { Start::Earliest } else { start }, session).map(Finding::Other)
    }

    /// Goes on with the very table that `self.tables[at]` was read from.
    fn resume(
        &mut self,
        at: usize,
        view: &mut View,
        sample: &Sample,
        session: &mut Session,
    ) -> Result<Finding> {
        self.tables[..=at].rotate_right(1);
        let Known { sample: then, place, .. } = &self.tables[0];
        if at == 0 && then == sample {
            return Ok(Finding::Unchanged);
        }
        let now = view.select.find(then, view.connection)?;
        let comparison = then.compare(&now);
        if comparison.is_refilled(place.storage != view.place.storage) {
            let actor = session.processor();
            let table = &view.select.ordering.table;
            tracing::info!(
                "{actor}: other rows have taken the keys of `{table}`, so it is read anew"
            );
            self.add(view, Start::Earliest, session).map(Finding::Other)
        } else if comparison.is_gone() && sample.rows.is_empty() {
            self.add(view, Start::Earliest, session).map(Finding::Other)
        } else if comparison.is_respelt() {
            let ledger = self.ledger(session)?;
            let after = ledger.cursor().clone();
            set_back(ledger, view, after, session).map(Finding::Other)
        } else if at > 0 {
            self.ledger(session).map(Finding::Other)
        } else {
            Ok(if comparison.is_gone() { Finding::Thinned } else { Finding::Unchanged })
        }
    }

    fn add(&mut self, view: &mut View, start: Start, session: &mut Session) -> Result<Ledger> {
        let columns = view.select.ordering.columns.clone();
        let mut ledger =
            Ledger::new(self.enter(Known { columns, ..Known::default() }, view, session));
        for nulls in view.select.sections(view.connection)? {
            let newest = match start {
                Start::Earliest => Position::default(),
                Start::Latest => view.select.newest(&nulls, view.connection)?,
            };
            ledger.begin(nulls, starting_after(newest), session)?;
        }
        self.swept = session.now();
        Ok(ledger)
    }

    /// The two tables may go their own ways from here, so each has its own ledger.
    fn copy(&mut self, known: Known, view: &View, session: &mut Session) -> Result<Ledger> {
        let old = Ledger::prefix(known.number);
        let new = Ledger::prefix(self.enter(known, view, session));
        for (key, value) in session.state_entries(&old) {
            session.set_state(&[&new, &key[old.len()..]].concat(), value)?;
        }
        self.ledger(session)
    }

    /// Makes `known` the entry of the table in `view`, and gives the number of its ledger.
    fn enter(&mut self, known: Known, view: &View, session: &mut Session) -> u32 {
        let number = self.tables.iter().map(|it| it.number + 1).max().unwrap_or(0);
        self.forget(|it| it.place.identity == view.place.identity, session);
        let mut bytes = 0;
        let mut kept = Vec::new();
        for other in self.tables.iter().take(MOST_OTHERS) {
            let entries = session.state_entries(&Ledger::prefix(other.number));
            bytes += entries.iter().map(|(key, value)| key.len() + value.len()).sum::<usize>();
            kept.extend((bytes <= MOST_OTHERS_BYTES).then_some(other.number));
        }
        self.forget(|it| !kept.contains(&it.number), session);
        self.tables.insert(0, Known { number, ..known });
        number
    }

    fn forget(&mut self, is_it: impl Fn(&Known) -> bool, session: &mut Session) {
        for known in self.tables.extract_if(.., |it| is_it(it)) {
            for (key, _) in session.state_entries(&Ledger::prefix(known.number)) {
                session.remove_state(&key);
            }
        }
    }
}

impl Known {
    fn has_its_data_in(&self, view: &mut View) -> Result<bool> {
        if self.name != view.select.name() {
            return Ok(false);
        }
        view.connection.script("SAVEPOINT sample")?;
        let now = match view.select.find(&self.sample, view.connection) {
            // Its positions are not even of the right type.
            Err(Error::BadData(_)) => {
                view.connection.script("ROLLBACK TO SAVEPOINT sample")?;
                return Ok(false);
            }
            found => found?,
        };
        let comparison = self.sample.compare(&now);
        Ok(match self.place.address == view.place.address {
            true => comparison.is_carried_on(),
            false => comparison.is_a_copy(),
        })
    }
}

/// Takes the rows up to `after` as sent, and no later one.
fn set_back(
    mut ledger: Ledger,
    view: &View,
    after: Position,
    session: &mut Session,
) -> Result<Ledger> {
    let no_nulls = vec![false; view.select.ordering.columns.len()];
    ledger.begin(no_nulls, starting_after(after), session).map(|()| ledger)
}

/// The ranges of a section in which the rows up to `after` count as sent.
pub(super) fn starting_after(after: Position) -> Vec<Draft> {
    let skipped = (!after.0.is_empty()).then(|| Draft::unread(Some(after), Kept::Nothing));
    skipped.into_iter().chain([Draft::unread(None, Kept::Marks)]).collect()
}
