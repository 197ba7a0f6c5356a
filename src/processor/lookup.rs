//! What LookupRecord asks of a table that a connector reaches. The step names no connector:
//! `builtin.rs` gives it the [`RemoteTable`] of each.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use serde_json::value::RawValue;

use super::json::query;
use super::json::wanted::Segment;
use super::{Error, Result, text};
use crate::expr::{self, Context, FieldPath};
use crate::flow::words::listed;
use crate::flow::{Diagnostic, JsonPath, Template};
use crate::model::{Fields, Presence};
use crate::record::{Column, JsonKind, Objects, Record, Schema, Value, Writer};

/// The properties that say where a table is.
pub(crate) trait RemoteTable: Send + Sync + 'static {
    /// See [`Config::mistakes`](super::Config::mistakes).
    fn mistakes(&self) -> Vec<Diagnostic>;

    /// Makes no call yet. An error stops the flow from starting.
    fn client(self: Arc<Self>, wanted: Arc<Wanted>) -> Result<Box<dyn TableClient>>;

    /// The templates that it evaluates for each record.
    fn templates(&self) -> Vec<&Template> {
        Vec::new()
    }

    /// The key, if that follows from these properties and not from the step's `key`.
    fn key(&self) -> Option<LookupKey> {
        None
    }

    /// Whether `key` is too empty to name a row, so that it is unmatched without a call.
    fn is_blank(&self, _key: &str) -> bool {
        false
    }

    /// How much longer the server has asked not to be called.
    fn pause(&self) -> Option<Duration> {
        None
    }
}

/// Receives the answer for the key with this number.
pub(crate) type TakeAnswer<'a> = &'a mut dyn FnMut(usize, Answer) -> Result<()>;

/// One running step's connection to its table. It is used on a thread that may block.
pub(crate) trait TableClient: Send {
    /// How many keys to ask for at once.
    fn most_keys(&self) -> usize;

    /// Gives `take` an answer for each of the distinct `keys`, in any order. An error is about the
    /// first key that has no answer.
    fn ask(&mut self, keys: &[&str], take: TakeAnswer) -> Result<()>;

    /// The types of the fields to add, as of the latest answer. Empty if the table has no types.
    fn columns(&self) -> &[Column] {
        &[]
    }
}

/// The expressions whose results together name a row.
pub(crate) struct LookupKey(pub Vec<expr::Template>);

impl LookupKey {
    /// The result of the only expression, or else a JSON array of all the results.
    #[inline]
    pub fn eval<'a>(&'a self, context: &Context<'a>) -> Result<Cow<'a, str>> {
        if let [only] = &self.0[..] {
            return Ok(only.eval(context)?);
        }
        let values = self.0.iter().map(|it| it.eval(context)).collect::<Result<Vec<_>, _>>()?;
        Ok(serde_json::to_string(&values).map_err(Error::bad_data)?.into())
    }

    /// The result of each expression, from a `key` that [`Self::eval`] gave.
    pub fn values(&self, key: &str) -> Vec<String> {
        match self.0.len() {
            1 => vec![key.into()],
            _ => serde_json::from_str(key).expect("`eval` wrote the key"),
        }
    }
}

/// What a table says of one key. It is bytes, since it may wait in a file.
#[derive(Clone)]
pub(crate) struct Answer(pub Vec<u8>);

/// The first byte of an [`Answer`]. The values to add, or the reason, come after it.
const ROW: u8 = 0;
const INVALID: u8 = 1;

impl Answer {
    /// The table has no row for the key.
    pub const MISSING: Self = Self(Vec::new());

    /// The records with the key go to `invalid`.
    pub fn invalid(reason: &str) -> Self {
        Self([&[INVALID], reason.as_bytes()].concat())
    }

    /// Turns bad data into an answer that makes the key's records invalid.
    pub fn or_invalid(answer: Result<Self>) -> Result<Self> {
        match answer {
            Err(Error::BadData(reason)) => Ok(Self::invalid(&reason)),
            other => other,
        }
    }

    pub fn is_invalid(&self) -> bool {
        self.0.first() == Some(&INVALID)
    }

    /// Gives `take` each value to add, with its number. Tells whether the key has a row.
    #[inline]
    pub fn read(bytes: &[u8], mut take: impl FnMut(usize, Value)) -> Result<bool> {
        let mut rest = match bytes {
            [] => return Ok(false),
            [INVALID, reason @ ..] => return Err(Error::bad_data(String::from_utf8_lossy(reason))),
            [_, values @ ..] => values,
        };
        let mut number = 0;
        while !rest.is_empty() {
            take(number, Value::unpack(&mut rest).map_err(Error::try_again)?);
            number += 1;
        }
        Ok(true)
    }
}

/// What the step wants of each row.
pub(crate) struct Wanted {
    /// The column that has the keys. Empty for an API.
    pub column: String,
    pub add: Vec<FieldPath>,
    /// What the flow says of a row's fields.
    pub fields: Fields,
    /// Where the row is in a JSON response, unless the row is the whole response.
    pub row: Option<JsonPath>,
    pub writer: Writer,
}

impl Wanted {
    /// Whether the flow says that a row may lack this field.
    pub fn is_optional(&self, name: &str) -> bool {
        self.fields.named(name).is_some_and(|it| it.presence == Presence::Optional)
    }

    /// The types of the fields to add, in a table with this `schema`.
    pub fn columns(&self, schema: &Schema) -> Vec<Column> {
        self.add.iter().map(|path| schema.column(path).nullable()).collect()
    }

    pub fn answer(&self, row: &Record) -> Answer {
        let mut bytes = vec![ROW];
        for path in &self.add {
            row.get(path).pack(&mut bytes);
        }
        Answer(bytes)
    }

    /// The answer in a response of JSON. Bad data means that the key's records are invalid.
    pub fn answer_in(&self, response: &[u8]) -> Result<Answer> {
        let mut objects = Objects::new(&self.fields);
        let row = match self.rows_in(response)?[..] {
            [] => return Ok(Answer::MISSING),
            [only] => objects.read(only.get()),
            ref several => {
                return Err(Error::TryAgain(format!(
                    "the response has {} rows for one key; to take the first, end `row` with `[0]`",
                    several.len()
                )));
            }
        };
        let row = row.map_err(|why| Error::BadData(format!("in the response's row, {why}")))?;
        if row.len() == 0 {
            return Ok(Answer::MISSING);
        }
        // An object around the row would pass for a row that has nothing to add.
        let is_lacking = |path: &FieldPath| {
            row.get(path).kind == JsonKind::Absent && !self.is_optional(&path.name)
        };
        if !self.add.is_empty() && self.add.iter().all(is_lacking) {
            return Err(Error::BadData(format!(
                "the response's row has no field of `add`, only {}; if the row lies inside one of \
                 those, give its path in `row`",
                listed(row.layout().names(), "and")
            )));
        }
        Ok(self.answer(row))
    }

    fn rows_in<'r>(&self, response: &'r [u8]) -> Result<Vec<&'r RawValue>> {
        if response.trim_ascii().is_empty() {
            return Ok(Vec::new());
        }
        let not_json = |why| Error::BadData(format!("the response is not JSON: {why}"));
        let whole: &RawValue = serde_json::from_str(text::decode(response)?).map_err(not_json)?;
        let whole = whole.get();
        let mut selected = vec![whole];
        if let Some(path) = self.row.as_ref().filter(|_| whole != "null") {
            let places = query::select(path, whole.as_bytes(), &query::parse(whole.as_bytes())?)?;
            // A list or a filter may have nothing to select. A name that is not there is a mistake.
            let is_name = |step: &Segment| matches!(step, Segment::Key(_));
            if places.is_empty()
                && query::plain_steps(path).is_some_and(|it| it.iter().all(is_name))
            {
                let path = path.as_str();
                return Err(Error::BadData(format!("the response has no `{path}`; check `row`")));
            }
            selected = places.iter().map(|it| &whole[it.start as usize..it.end as usize]).collect();
        }
        let mut rows: Vec<&RawValue> = Vec::new();
        for value in selected {
            if value.starts_with('[') {
                rows.extend(serde_json::from_str::<Vec<&RawValue>>(value).map_err(not_json)?);
            } else {
                rows.push(serde_json::from_str(value).map_err(not_json)?);
            }
        }
        rows.retain(|row| row.get() != "null");
        Ok(rows)
    }
}
