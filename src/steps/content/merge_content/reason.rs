//! Why a bin closed.

use bincode::{Decode, Encode};

use crate::model::AttrType;

/// The order of the variants is part of the store's format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub(super) enum Reason {
    MaxCount,
    MaxSize,
    MaxAge,
    MaxBins,
    Minimum,
    Complete,
    EndOfInput,
    FlowChanged,
    /// The state was reset, or is from a release that kept no reason.
    Unknown,
}

/// The values of `merge.reason`, in the order of the variants.
const WORDS: [&str; 9] = [
    "max_count",
    "max_size",
    "max_age",
    "max_bins",
    "minimum",
    "complete",
    "end_of_input",
    "flow_changed",
    "unknown",
];

impl Reason {
    pub fn word(self) -> &'static str {
        WORDS[self as usize]
    }

    /// The type of `merge.reason`.
    pub fn attr_type() -> AttrType {
        AttrType::OneOf(WORDS.map(String::from).into())
    }
}
