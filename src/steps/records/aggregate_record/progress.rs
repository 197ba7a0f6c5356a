//! What the step remembers apart from its windows.

use serde::{Deserialize, Serialize};

use super::watermark::Watermark;
use crate::processor::state::{State, from_json, to_json};
use crate::processor::{HOLDS_RECORDS, Result};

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
}

impl Progress {
    pub fn get(state: &State) -> Result<Self> {
        state.get(PROGRESS)?.map_or_else(|| Ok(Self::default()), |bytes| from_json(&bytes))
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
