//! Looking into a store from outside: what is damaged, what takes the room, and what can be saved.
//!
//! `rebuild` reads the snapshot and the log as recovery does, but goes on past damage. `flowfiles`
//! then reads every FlowFile that was found. A check stops there. `salvage` goes on to write the
//! whole FlowFiles as the store's new snapshot.

mod flowfiles;
mod rebuild;
mod salvage;
mod usage;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

pub(crate) use salvage::salvage;
use serde_json::{Value, json};
pub(crate) use usage::{Usage, usage};

use super::disk::Volume;
use super::error::{Damage, Result};

/// What is wrong with a store, and what that costs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Report {
    pub damage: BTreeSet<Damage>,
    /// How many FlowFiles are whole.
    pub whole: u64,
    pub losses: Losses,
    /// Where salvage put the damaged files.
    pub kept_in: Option<PathBuf>,
}

/// What a damaged store held and no longer does.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Losses {
    /// By queue. With lost frames these are upper bounds: some may only be set back a few steps.
    pub flowfiles: BTreeMap<String, u64>,
    /// By processor. Each of these keys is gone, or has an earlier value again.
    pub state_keys: BTreeMap<String, u64>,
    /// The lost frames. What they held is unknown.
    pub frames: Vec<RangeInclusive<u64>>,
    /// Both of the snapshot's summaries are gone, so nothing says what it held either.
    pub snapshot: bool,
}

impl Report {
    pub fn to_json(&self) -> Value {
        let damage = self.damage.iter().map(|Damage { path, offset, what }| {
            json!({"file": path.to_string_lossy(), "offset": offset, "what": what})
        });
        let Losses { flowfiles, state_keys, frames, snapshot } = &self.losses;
        let frames = frames.iter().map(|it| json!({"first": it.start(), "last": it.end()}));
        json!({
            "damage": Value::from_iter(damage),
            "whole": self.whole,
            "lost": {
                "flowfiles": flowfiles,
                "state_keys": state_keys,
                "frames": Value::from_iter(frames),
                "snapshot": snapshot,
            },
            "kept_in": self.kept_in.as_deref().map(Path::to_string_lossy),
        })
    }
}

/// Reads all that the store in `root` holds, and changes nothing. An engine may be running on it.
pub(crate) fn check(volume: &Volume, root: &Path) -> Result<Report> {
    let attempt =
        || -> Result<Report> { Ok(flowfiles::inspect(&rebuild::rebuild(volume, root)?)?.report) };
    let first = attempt()?;
    if first.damage.is_empty() {
        return Ok(first);
    }
    // A file that a checkpoint deleted during the first reading is not needed by the second.
    let mut second = attempt()?;
    second.damage.retain(|damage| first.damage.contains(damage));
    if second.damage.is_empty() {
        second.losses = Losses::default();
    }
    Ok(second)
}
