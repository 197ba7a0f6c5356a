//! All that an evaluation can see.

use std::borrow::Cow;

use super::Record;
use super::value::Value;
use crate::model::{Attributes, FlowFile, mix};

/// What happens where NiFi would carry on with a wrong or empty value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Mode {
    /// It is an error: an unguarded read of an absent attribute, a number that is missing or
    /// overflows, an impossible date.
    #[default]
    Strict,
    /// As in NiFi.
    Lenient,
}

/// The attributes, the clock and the rules for one evaluation. It costs nothing to make.
#[derive(Clone, Copy, Debug)]
pub struct Context<'a> {
    source: Source<'a>,
    pub(super) record: Option<&'a dyn Record>,
    /// Tells the record's random draws from those of the FlowFile's other records.
    place: u64,
    pub(super) now: i64,
    pub(super) mode: Mode,
}

#[derive(Clone, Copy, Debug)]
enum Source<'a> {
    FlowFile(&'a FlowFile),
    Attributes(&'a Attributes, u64),
}

impl<'a> Context<'a> {
    /// Reads `flowfile`. `now` is the transaction's clock, in milliseconds since 1970.
    #[inline]
    pub(crate) fn new(flowfile: &'a FlowFile, now: i64, mode: Mode) -> Self {
        Self { source: Source::FlowFile(flowfile), record: None, place: 0, now, mode }
    }

    /// Reads `attributes` and nothing else. `random()` and `UUID()` draw from `seed`.
    pub(crate) fn of_attributes(
        attributes: &'a Attributes,
        seed: u64,
        now: i64,
        mode: Mode,
    ) -> Self {
        Self { source: Source::Attributes(attributes, seed), record: None, place: 0, now, mode }
    }

    /// Reads `record` too. No other record of the content may have the same `place`.
    #[inline]
    pub(crate) fn with_record(self, record: &'a dyn Record, place: u64) -> Self {
        Self { record: Some(record), place, ..self }
    }

    #[inline]
    pub(super) fn attributes(&self) -> &'a Attributes {
        match self.source {
            Source::FlowFile(flowfile) => flowfile.attributes(),
            Source::Attributes(attributes, _) => attributes,
        }
    }

    #[inline]
    pub(super) fn get(&self, name: &str) -> Value<'a> {
        match (self.attributes().get(name), self.source) {
            (Some(text), _) => text.into(),
            (None, Source::FlowFile(flowfile)) => derived(flowfile, name),
            (None, Source::Attributes(..)) => Value::Null,
        }
    }

    pub(super) fn all(&self) -> Vec<(&'a str, Cow<'a, str>)> {
        match self.source {
            Source::FlowFile(flowfile) => flowfile.all_attributes().collect(),
            Source::Attributes(attributes, _) => {
                attributes.iter().map(|(name, text)| (name, text.into())).collect()
            }
        }
    }

    pub(super) fn seed(&self) -> [u64; 2] {
        let seed = match self.source {
            Source::FlowFile(flowfile) => flowfile.seed(),
            Source::Attributes(_, seed) => [seed, !seed],
        };
        if self.record.is_some() { seed.map(|half| mix(half ^ mix(self.place))) } else { seed }
    }
}

/// What a FlowFile has without storing it. The numbers skip the trip through text.
fn derived<'a>(flowfile: &'a FlowFile, name: &str) -> Value<'a> {
    match name {
        "fileSize" => Value::Int(flowfile.content().len().cast_signed()),
        "entryDate" => Value::Int(flowfile.entry_date),
        "lineageStartDate" => Value::Int(flowfile.lineage_start),
        _ => flowfile.get(name).map_or(Value::Null, Value::Text),
    }
}
