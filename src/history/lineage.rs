//! A lineage, as commands and the API give it.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

/// One FlowFile, those that it came from, and those that came from it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Lineage {
    /// The one that was asked for.
    pub id: u64,
    /// The FlowFiles that `failed` and then the others, each group by id. Parents come first.
    pub flowfiles: Vec<Relative>,
    /// A sentence for each kind of gap in the lineage. Empty if the lineage is complete.
    pub cut: Vec<String>,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Relative {
    pub id: u64,
    pub uuid: String,
    /// The one that it was split, cloned or replayed from, or the members of its merge.
    pub parents: Vec<u64>,
    /// How many more members, and children, the limit left out.
    pub more_parents: u64,
    pub more_children: u64,
    /// How many of those children failed, or led to a failure.
    pub more_failed: u64,
    /// Whether it or anything that came from it failed, and was not requeued.
    pub failed: bool,
    /// Whether a purge erased its attributes and content from the history.
    pub erased: bool,
    /// Oldest first.
    pub steps: Vec<LineageStep>,
    /// How many steps are left out of the middle of a long loop.
    pub more_steps: u64,
    /// As they last were, if that is known.
    pub attributes: Option<IndexMap<String, String>>,
    /// The queue that holds it now.
    pub waiting_in: Option<String>,
}

/// What one processor or command did with one FlowFile.
#[derive(Serialize, Deserialize)]
pub(crate) struct LineageStep {
    /// The number of the transaction, by which `replay` takes it.
    pub step: u64,
    /// RFC 3339.
    pub time: String,
    /// `FLOW/PROCESSOR`, or a command such as `queue requeue`.
    pub by: String,
    /// The innermost instance of a sub-flow around that processor, as `FLOW/INSTANCE`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instance: Option<String>,
    /// The start of the flow's hash. A command has none.
    pub version: Option<String>,
    pub event: Event,
    /// The queues that it came from and went to.
    pub from: Option<String>,
    pub to: Option<String>,
    /// The relationship that it left by. With no queue to go `to`, it was dropped there.
    pub relationship: Option<String>,
    /// The outside source or destination.
    pub place: Option<String>,
    pub merged_into: Option<u64>,
    /// The attributes that were set, and as null those that were removed.
    pub changes: IndexMap<String, Option<String>>,
    /// The size of its content in bytes, if this step gave it that content.
    pub size: Option<u64>,
    /// Whether the history knows enough to replay it from here. The content may still be gone.
    pub replayable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Event {
    Created,
    Received,
    Forked,
    Cloned,
    Joined,
    Replayed,
    Routed,
    Modified,
    Failed,
    /// It is in a bin, or a sink is delivering it.
    Held,
    Moved,
    Requeued,
    Sent,
    Merged,
    Dropped,
    Expired,
    Purged,
}
