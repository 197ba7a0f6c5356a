//! How far a table has been read.
//!
//! Every row up to the cursor is done with. With a look-back the cursor stays behind the newest
//! rows, each poll reads those again, and the ones that were sent are known by their marks.

use std::borrow::Cow;
use std::collections::BTreeMap;

use bincode::{Decode, Encode};
use foldhash::HashSet;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use crate::flow::Duration;
use crate::flow::read::Here;
use crate::flow::words::listed;
use crate::processor::state::{decode, encode, from_json, to_json};
use crate::processor::{Error, Result, Session};
use crate::record::{Kind, Value};

const CURSOR: &[u8] = b"cursor";
const SENT: &[u8] = b"sent/";

/// A row's values in the columns that order the table, each as JSON. Empty is before every row.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Position(pub Vec<String>);

impl Position {
    /// Its first value as a number to reckon with, and whether that is a time in nanoseconds.
    pub fn measure(&self) -> Option<(i128, bool)> {
        let Value { kind, text, .. } = Value::from_json(self.0.first()?).ok()?;
        if kind != Kind::Text {
            let whole =
                text.parse().ok().or_else(|| Some(text.parse::<f64>().ok()?.floor() as i128));
            return Some((whole?, false));
        }
        let in_utc = |_| jiff::tz::Offset::UTC.to_timestamp(text.parse()?);
        Some((text.parse::<jiff::Timestamp>().or_else(in_utc).ok()?.as_nanosecond(), true))
    }

    /// What cannot be measured, as `-infinity` cannot, is taken to be long past.
    pub fn height(&self) -> i128 {
        self.measure().map_or(i128::MIN, |(height, _)| height)
    }

    pub fn mark(&self) -> u128 {
        let digest = Sha256::digest(self.0.join(","));
        digest.iter().take(16).fold(0, |mark, byte| mark << 8 | u128::from(*byte))
    }
}

/// The state, as `flowfile state` shows it.
#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Saved {
    table: String,
    columns: Vec<String>,
    after: Vec<Box<RawValue>>,
}

/// What a cursor is a place in.
pub(super) struct Ordering {
    pub table: String,
    pub columns: Vec<String>,
}

impl Ordering {
    /// The cursor, if there is one.
    pub fn load(&self, session: &Session) -> Result<Option<Position>> {
        let Some(bytes) = session.state(CURSOR) else { return Ok(None) };
        let Saved { table, columns, after } = from_json(&bytes)?;
        let why = if (&table, &columns) != (&self.table, &self.columns) {
            let (old, new) = (listed(&columns, "and"), listed(&self.columns, "and"));
            format!("is for {old} of `{table}`, but it now reads by {new} of `{}`", self.table)
        } else if !after.is_empty() && after.len() != columns.len() {
            "needs a value under `after` for each of `columns`".into()
        } else {
            return Ok(Some(Position(after.iter().map(|it| it.get().into()).collect())));
        };
        let actor = &session.wiring.actor;
        Err(Error::BadData(format!(
            "its saved cursor {why}; `flowfile state reset {actor}` starts over, \
             and `flowfile state set` gives it another"
        )))
    }

    pub fn save(&self, cursor: &Position, session: &mut Session) -> Result<()> {
        let after = cursor.0.iter().map(|json| RawValue::from_string(json.clone()));
        let after = after.collect::<Result<_, _>>().map_err(Error::bad_data)?;
        let saved = Saved { table: self.table.clone(), columns: self.columns.clone(), after };
        session.set_state(CURSOR, to_json(&saved))
    }
}

/// The rows past the cursor that have been sent.
#[derive(Default)]
pub(super) struct Sent {
    /// By their keys in the state.
    pages: BTreeMap<Vec<u8>, Page>,
    marks: HashSet<u128>,
}

#[derive(Default, Encode, Decode)]
pub(super) struct Page {
    /// The height of its last row.
    pub top: i128,
    pub marks: Vec<u128>,
}

impl Sent {
    pub fn load(session: &Session) -> Result<Self> {
        let mut sent = Self::default();
        for (key, bytes) in session.state_entries(SENT) {
            let page: Page = decode(&bytes)?;
            sent.marks.extend(&page.marks);
            sent.pages.insert(key, page);
        }
        Ok(sent)
    }

    pub fn len(&self) -> usize {
        self.marks.len()
    }

    pub fn has(&self, position: &Position) -> bool {
        !self.marks.is_empty() && self.marks.contains(&position.mark())
    }

    pub fn add(&mut self, page: Page, session: &mut Session) -> Result<()> {
        let Some(first) = page.marks.first() else { return Ok(()) };
        let key = [SENT, format!("{first:032x}").as_bytes()].concat();
        session.set_state(&key, encode(&page))?;
        self.marks.extend(&page.marks);
        self.pages.insert(key, page);
        Ok(())
    }

    /// Forgets the pages whose rows are all lower than `height`.
    pub fn forget_below(&mut self, height: i128, session: &mut Session) {
        for (key, page) in self.pages.extract_if(.., |_, page| page.top < height) {
            session.remove_state(&key);
            page.marks.iter().for_each(|mark| _ = self.marks.remove(mark));
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum LookBack {
    Time(Duration),
    Number(u64),
}

impl LookBack {
    /// The height below which no row can still be committed, once there is a row at `newest`.
    pub fn horizon(self, newest: &Position) -> Result<i128> {
        let needed = match (self, newest.measure()) {
            (Self::Time(time), Some((height, true))) => return Ok(height - time.as_nanos() as i128),
            (Self::Number(count), Some((height, false))) => {
                return Ok(height.saturating_sub(count.into()));
            }
            _ if newest.0.is_empty() => return Ok(i128::MIN),
            (Self::Time(_), _) => "a duration, so the cursor must be a time",
            (Self::Number(_), _) => "a number, so the cursor must be one",
        };
        Err(Error::BadData(format!("`look_back` is {needed}, but its highest is {}", newest.0[0])))
    }
}

impl<'de> Deserialize<'de> for LookBack {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let parse = |text: &str| {
            text.parse().map(Self::Number).or_else(|_| text.parse().map(Self::Time).map_err(Some))
        };
        let here = Here::deserialize(deserializer)?;
        Ok(here.parse("a duration or a whole number", parse).unwrap_or(Self::Number(0)))
    }
}

impl JsonSchema for LookBack {
    fn schema_name() -> Cow<'static, str> {
        "LookBack".into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [Duration::json_schema(generator), {"type": "integer", "minimum": 0}]})
    }
}
