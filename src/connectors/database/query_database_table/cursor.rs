//! Positions in a table's order, and the cursor: the position that `flowfile state` shows and sets.

use bincode::{Decode, Encode};
use foldhash::HashSet;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};
use xxhash_rust::xxh3::xxh3_64;

use crate::flow::words::listed;
use crate::processor::state::{decode, from_json, to_json};
use crate::processor::{Error, Result, Session};

pub(super) const CURSOR: &[u8] = b"cursor";
const SENT_AHEAD: &[u8] = b"sent/";
pub(super) const NULL: &str = "null";

/// A row's values in the columns that order the table, each as JSON. Empty is before every row.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub(super) struct Position(pub Vec<String>);

impl Position {
    /// Its value, if it has just one and that is a whole number.
    pub fn number(&self) -> Option<i64> {
        let mut values = self.0.iter().filter(|it| *it != NULL);
        values.next().filter(|_| values.next().is_none())?.parse().ok()
    }

    /// Its first value, if that is a date or a time. These sort as their text does.
    pub fn time(&self) -> Option<&str> {
        let text = self.0.first()?.strip_prefix('"')?;
        let (year, _) = text.split_once('-').unwrap_or_default();
        let is_dated = year.len() == 4 && year.bytes().all(|it| it.is_ascii_digit());
        (is_dated || text == "infinity\"").then_some(text)
    }

    /// The row's mark: 64 bits that identify the row within its range. A whole number is its own
    /// mark, so that consecutive keys compress well. Any other position is hashed.
    pub fn mark(&self) -> u64 {
        self.number().map_or_else(|| xxh3_64(self.0.join(",").as_bytes()), i64::cast_unsigned)
    }
}

/// The state `cursor`.
#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Saved {
    table: String,
    columns: Vec<String>,
    after: Vec<Box<RawValue>>,
}

/// The table and columns that a cursor refers to.
pub(super) struct CursorColumns {
    pub table: String,
    pub columns: Vec<String>,
}

impl CursorColumns {
    /// Reads a value of the state `cursor`.
    pub fn read(&self, bytes: &[u8], session: &Session) -> Result<Position> {
        let Saved { table, columns, after } = from_json(bytes)?;
        if (&table, &columns) != (&self.table, &self.columns) {
            Err(self.mismatch(&table, &columns, session))
        } else if !after.is_empty() && after.len() != columns.len() {
            Err(unusable("needs a value under `after` for each of `columns`", session))
        } else {
            Ok(Position(after.iter().map(|it| it.get().into()).collect()))
        }
    }

    pub fn write(&self, cursor: &Position) -> Result<Vec<u8>> {
        let after = cursor.0.iter().map(|json| RawValue::from_string(json.clone()));
        let after = after.collect::<Result<_, _>>().map_err(Error::bad_data)?;
        Ok(to_json(&Saved { table: self.table.clone(), columns: self.columns.clone(), after }))
    }

    /// The error for a cursor that was saved for another table or other columns.
    pub fn mismatch(&self, table: &str, columns: &[String], session: &Session) -> Error {
        let old = listed(columns, "and");
        let new = listed(&self.columns, "and");
        let now = format!("the processor now orders rows by {new} of `{}`", self.table);
        unusable(&format!("is for {old} of `{table}`, but {now}"), session)
    }
}

fn unusable(why: &str, session: &Session) -> Error {
    let processor = session.processor();
    Error::BadData(format!(
        "the saved cursor {why}; run `flowfile state reset {processor}` to start over, \
         or `flowfile state set` to set another cursor"
    ))
}

/// The rows past the cursor that were sent, as an earlier release stored them without a ledger.
#[derive(Default)]
pub(super) struct SentAhead {
    keys: Vec<Vec<u8>>,
    digests: HashSet<u128>,
}

impl SentAhead {
    pub fn load(session: &Session) -> Result<Self> {
        let mut sent = Self::default();
        for (key, bytes) in session.state_entries(SENT_AHEAD) {
            let (_, digests): (i128, Vec<u128>) = decode(&bytes)?;
            sent.digests.extend(digests);
            sent.keys.push(key);
        }
        Ok(sent)
    }

    pub fn has(&self, position: &Position) -> bool {
        let digest = || {
            let digest = Sha256::digest(position.0.join(","));
            digest.iter().take(16).fold(0, |all, byte| all << 8 | u128::from(*byte))
        };
        !self.digests.is_empty() && self.digests.contains(&digest())
    }

    /// Removes these rows from the state. Call it once a whole poll has added them to the ledger.
    pub fn forget(&mut self, session: &mut Session) {
        std::mem::take(self).keys.iter().for_each(|key| session.remove_state(key));
    }
}
