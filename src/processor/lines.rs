//! Keeps the attributes that describe a FlowFile's records true when a step changes its content.

use super::fragments::SKIPPED_LINES;
use super::records::{NO_PLACES, PLACES};
use crate::model::FlowFile;
use crate::record::SCHEMA;

/// What a relationship's content has to do with the lines that came in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lines {
    /// It has the same lines, or the processor itself describes its records.
    Kept,
    /// It has the same records, at other places.
    Regrouped,
    /// It is made of them in some other way.
    Edited,
    /// It is another file, from its first line.
    Fetched,
}

impl Lines {
    /// Takes away what no longer holds of a FlowFile that leaves by the relationship.
    pub fn mark(self, flowfile: &mut FlowFile) {
        if matches!(self, Self::Edited | Self::Fetched) {
            flowfile.remove(SCHEMA);
        }
        match self {
            Self::Kept => {}
            Self::Regrouped | Self::Edited => flowfile.set(PLACES, NO_PLACES),
            Self::Fetched => {
                flowfile.remove(PLACES);
                flowfile.remove(SKIPPED_LINES);
            }
        }
    }
}
