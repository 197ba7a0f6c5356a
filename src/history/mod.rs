//! What became of FlowFiles, read from the store's history.
//!
//! `search` finds FlowFiles by their attributes. `ancestry` follows a FlowFile back, and `trace`
//! follows it forward, with its `failures` first. `verify` runs recorded steps again. Each holds a
//! bounded part of the history in memory, and reports any part that it needs and that is gone.

mod ancestry;
mod failures;
mod lineage;
mod outputs;
mod search;
mod steps;
mod trace;
pub(crate) mod verify;

use anyhow::{Context, Result};
pub(crate) use lineage::{Event, Lineage, LineageStep, Relative};
pub(crate) use search::search;
pub(crate) use trace::{Again, trace};

use crate::flow::words::quoted;
use crate::store::history::Archive;

/// The number of the FlowFile that a user names by its number or UUID.
pub(crate) fn identify(archive: &Archive, id: &str) -> Result<u64> {
    match id.trim().parse() {
        Ok(uuid) => archive.store().id_of(uuid).map(|id| id.0).with_context(|| {
            format!("{uuid} is not the UUID of a FlowFile of this store; check --data-dir")
        }),
        Err(_) => id.trim().trim_start_matches('#').parse().ok().with_context(|| {
            format!(
                "{} is neither the number nor the UUID of a FlowFile; \
                 `flowfile lineage --attr NAME=VALUE` finds one by an attribute",
                quoted(id)
            )
        }),
    }
}

/// Milliseconds since 1970 in RFC 3339.
fn time(millis: i64) -> String {
    format!("{:.3}", jiff::Timestamp::from_millisecond(millis).unwrap_or_default())
}
