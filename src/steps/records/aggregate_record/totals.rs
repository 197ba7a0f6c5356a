//! What is kept of some records of one group. Totals can be merged, and exactly so.

use std::cmp::Ordering;

use bincode::{Decode, Encode};

use super::number::Number;
use super::rows::{Input, Measure, Row};
use super::values::Function;
use crate::model::AttrType;
use crate::processor::Result;
use crate::processor::state::{State, decode, encode, ordered};
use crate::record::{JsonKind, Record, Value};

/// Totals that are kept in memory are written to the state when they take about this much.
pub(super) const MOST_HELD_BYTES: usize = 4 << 20;

#[derive(Clone, Encode, Decode)]
pub(super) struct Totals {
    /// The packed values of the `by` fields, as the first record spelt them.
    by: Vec<u8>,
    /// One for each measure.
    totals: Vec<Total>,
}

#[derive(Clone, Encode, Decode)]
enum Total {
    /// No value so far. The values for `distinct` have keys of their own.
    Nothing,
    Count(u64),
    /// With the number of its terms.
    Sum(Number, u64),
    /// As in [`Input::Candidate`].
    Chosen(Option<Number>, Vec<u8>),
}

/// The totals of one session, or of one slice of time that no window starts or ends within.
#[derive(Encode, Decode)]
pub(super) struct Pane {
    pub totals: Totals,
    /// The start of a neighbour in a sliding window's [queue](super::fixed::Queue).
    pub link: Option<i64>,
}

impl Pane {
    pub fn key(group: &[u8], start: i64) -> Vec<u8> {
        [b"pane/", group, &ordered(start)].concat()
    }

    pub fn get(state: &State, key: &[u8]) -> Result<Option<Self>> {
        state.get(key)?.map(|bytes| decode(&bytes)).transpose()
    }

    /// One that the rest of the state refers to.
    pub fn known(state: &State, key: &[u8]) -> Result<Self> {
        decode(&state.get(key)?.unwrap_or_default())
    }

    /// Removes a [known](Self::known) pane.
    pub fn take(state: &mut State, group: &[u8], start: i64) -> Result<Self> {
        let key = Self::key(group, start);
        let pane = Self::known(state, &key)?;
        state.remove(&key)?;
        Ok(pane)
    }

    pub fn set(&self, state: &mut State, key: &[u8]) -> Result<()> {
        state.set(key, encode(self))
    }
}

impl Totals {
    /// For the group of `row`, with no record in them.
    pub fn new(row: &Row) -> Self {
        Self { by: row.by.to_vec(), totals: vec![Total::Nothing; row.inputs.len()] }
    }

    /// About how much memory they take in a table.
    pub fn bytes(&self) -> usize {
        const ENTRY_BYTES: usize = 160;
        let held =
            |total: &Total| if let Total::Chosen(_, value) = total { value.len() } else { 0 };
        let totals = self.totals.iter().map(|total| size_of::<Total>() + held(total));
        ENTRY_BYTES + 2 * self.by.len() + totals.sum::<usize>()
    }

    /// Tells by how many bytes they have grown.
    #[inline]
    pub fn add(&mut self, row: &Row, measures: &[Measure]) -> Result<usize> {
        let mut growth = 0;
        for ((total, input), measure) in self.totals.iter_mut().zip(row.inputs).zip(measures) {
            match input {
                Input::Null | Input::Key(_) => {}
                Input::Counted => total.count(1),
                Input::Term(number) => total.sum(number, 1),
                Input::Candidate(rank, value) => {
                    growth += total.choose(measure.function, rank, &row.bytes[value.clone()])?;
                }
            }
        }
        Ok(growth)
    }

    /// Adds the totals of records whose times are later.
    pub fn merge(&mut self, later: &Self, measures: &[Measure]) -> Result<()> {
        for ((total, later), measure) in self.totals.iter_mut().zip(&later.totals).zip(measures) {
            match later {
                Total::Nothing => {}
                Total::Count(count) => total.count(*count),
                Total::Sum(sum, terms) => total.sum(sum, *terms),
                Total::Chosen(rank, value) => _ = total.choose(measure.function, rank, value)?,
            }
        }
        Ok(())
    }

    /// Appends the `by` fields, the `bounds` of the window, and the values. `distinct` has a count for
    /// each measure.
    pub fn fill(
        &self,
        record: &mut Record,
        bounds: [String; 2],
        measures: &[Measure],
        distinct: &[u64],
    ) -> Result<()> {
        let null = || Value::new(JsonKind::Null, "");
        let mut by = &self.by[..];
        while !by.is_empty() {
            let value = Value::unpack(&mut by)?;
            record.push(&if value.kind.has_value() { value } else { null() });
        }
        for bound in bounds {
            record.push(&Value::new(JsonKind::Text, bound));
        }
        for (at, (total, measure)) in self.totals.iter().zip(measures).enumerate() {
            let number = |text: String| Value::new(JsonKind::Number, text);
            record.push(&match (total, measure.function) {
                (_, Function::Distinct) => number(distinct[at].to_string()),
                (Total::Nothing, Function::Count) => number("0".into()),
                (Total::Nothing, _) => null(),
                (Total::Count(count), _) => number(count.to_string()),
                (Total::Sum(sum, terms), Function::Mean) => float(sum.divided_by(*terms)),
                (Total::Sum(sum, _), _) if measure.ty == AttrType::Float => {
                    float(sum.divided_by(1))
                }
                (Total::Sum(sum, _), _) => number(sum.to_text()),
                (Total::Chosen(_, value), _) => Value::unpack(&mut &value[..])?,
            });
        }
        Ok(())
    }
}

fn float(number: f64) -> Value<'static> {
    match serde_json::Number::from_f64(number) {
        Some(finite) => Value::new(JsonKind::Number, finite.to_string()),
        None => Value::new(JsonKind::Text, number.to_string()),
    }
}

impl Total {
    #[inline]
    fn count(&mut self, more: u64) {
        match self {
            Self::Count(count) => *count += more,
            _ => *self = Self::Count(more),
        }
    }

    #[inline]
    fn sum(&mut self, number: &Number, more: u64) {
        match self {
            Self::Sum(sum, terms) => {
                sum.add(number);
                *terms += more;
            }
            _ => *self = Self::Sum(number.clone(), more),
        }
    }

    /// Keeps `value` if `function` prefers it, and tells by how many bytes that grew the total. Of
    /// equals, only `last` takes the newer.
    #[inline]
    fn choose(
        &mut self,
        function: Function,
        rank: &Option<Number>,
        mut value: &[u8],
    ) -> Result<usize> {
        let Self::Chosen(old_rank, old) = self else {
            *self = Self::Chosen(rank.clone(), value.to_vec());
            return Ok(value.len());
        };
        let packed = value;
        let order = match (rank, &*old_rank) {
            (Some(rank), Some(old_rank)) => rank.compare(old_rank),
            _ => Value::unpack(&mut value)?.text.cmp(&Value::unpack(&mut &old[..])?.text),
        };
        let is_better = match function {
            Function::Max => order == Ordering::Greater,
            Function::Last => order != Ordering::Less,
            _ => order == Ordering::Less,
        };
        let before = old.capacity();
        if is_better {
            old_rank.clone_from(rank);
            old.clear();
            old.extend_from_slice(packed);
        }
        Ok(old.capacity() - before)
    }
}
