//! What the step remembers apart from its windows.

use serde::{Deserialize, Serialize};

use super::watermark::Watermark;
use crate::processor::state::{State, from_json, to_json, unreadable};
use crate::processor::{HOLDS_RECORDS, Result};
use crate::record::Schema;

const PROGRESS: &[u8] = b"progress";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Progress {
    /// The properties that the open windows were made with.
    pub made_with: String,
    pub watermark: Watermark,
    /// Whether the watermark has moved since the timers were last worked off.
    pub has_moved: bool,
    /// Whether a record has been added since all windows were last closed.
    pub may_be_open: bool,
    /// Whether all windows are being closed. That is finished before any input, even after a crash.
    pub is_closing_all: bool,
    /// The latest end of a window that closed ahead of the watermark.
    pub closed_early_until: Option<i64>,
    /// The types that Parquet, Avro or a database gave to the records in the open windows, as in the
    /// attribute `record.schema`.
    given_types: Option<String>,
}

impl Progress {
    pub fn get(state: &State) -> Result<Self> {
        state.get(PROGRESS)?.map_or_else(|| Ok(Self::default()), |bytes| from_json(&bytes))
    }

    pub fn given_types(&self) -> Result<Schema> {
        let Some(text) = &self.given_types else { return Ok(Schema::default()) };
        Schema::from_attribute(text).map_err(unreadable)
    }

    /// Makes the types hold for a FlowFile that has the `given` ones too.
    pub fn add_types(&mut self, mut given: Schema) -> Result<()> {
        if self.may_be_open {
            given.merge(&self.given_types()?);
        }
        self.given_types = (!given.columns.is_empty()).then(|| given.to_attribute());
        Ok(())
    }

    pub fn set(&self, state: &mut State) -> Result<()> {
        if self.may_be_open {
            state.set(HOLDS_RECORDS, Vec::new())?;
        } else {
            state.remove(HOLDS_RECORDS)?;
        }
        state.set(PROGRESS, to_json(self))
    }
}
