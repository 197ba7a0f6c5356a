//! The wire format of a FlowFile between engines: one line of JSON, and then its content.
//!
//! Engines of different releases read each other's messages, so keys may be added but not changed.

use std::borrow::Cow;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::model::FlowFile;
use crate::processor::changes::MAX_ATTRIBUTE_BYTES;
use crate::processor::state::to_json;
use crate::processor::{Error, Result};

/// JSON spells a byte in six at most.
pub(super) const MAX_HEADER_BYTES: usize = 7 * MAX_ATTRIBUTE_BYTES;

#[derive(Serialize, Deserialize)]
pub(super) struct Header<'a> {
    /// What the sender's store calls it.
    pub uuid: Cow<'a, str>,
    entry_date: i64,
    lineage_start: i64,
    attributes: IndexMap<Cow<'a, str>, Cow<'a, str>>,
}

impl Header<'_> {
    /// With its line end. The default `filename` is spelt out, since it follows from the store.
    pub fn write(flowfile: &FlowFile) -> Vec<u8> {
        let set = flowfile.attributes().iter().map(|(name, value)| (name.into(), value.into()));
        let filename = flowfile.get("filename").map(|value| ("filename".into(), value));
        let mut line = to_json(&Header {
            uuid: flowfile.uuid().to_string().into(),
            entry_date: flowfile.entry_date,
            lineage_start: flowfile.lineage_start,
            attributes: set.chain(filename).collect(),
        });
        line.push(b'\n');
        line
    }

    /// The head at the start of `bytes`, and what follows it.
    pub fn read(bytes: &[u8]) -> Result<(Self, &[u8])> {
        let end = memchr::memchr(b'\n', bytes).unwrap_or(bytes.len());
        let unread = |why: &dyn std::fmt::Display| {
            Error::BadData(format!("the message is not a FlowFile from an engine: {why}"))
        };
        let head: Self = serde_json::from_slice(&bytes[..end]).map_err(|error| unread(&error))?;
        for time in [head.entry_date, head.lineage_start] {
            jiff::Timestamp::from_millisecond(time).map_err(|error| unread(&error))?;
        }
        Ok((head, bytes.get(end + 1..).unwrap_or_default()))
    }

    /// Gives a new FlowFile the attributes and the age of the one that was sent.
    pub fn apply(&self, flowfile: &mut FlowFile) {
        flowfile.entry_date = self.entry_date;
        flowfile.lineage_start = self.lineage_start;
        self.attributes.iter().for_each(|(name, value)| flowfile.set(name, value));
    }
}
