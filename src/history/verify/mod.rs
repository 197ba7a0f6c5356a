//! Running recorded steps again, and comparing what they give with what they gave.
//!
//! Each step is run on its recorded input, with its recorded clock and bin, so one difference does
//! not spread. Nothing is committed, and nothing is run that could act on the outside.

mod compare;
mod rerun;
mod runners;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;

use anyhow::{Context, Result};
use indexmap::IndexMap;
use serde::Serialize;

use self::rerun::Rerun;
use self::runners::{Mode, Runners};
use crate::check::CheckedFlow;
use crate::processor::Registry;
use crate::store::history::Archive;

#[derive(Default, Serialize)]
pub(crate) struct Verdict {
    /// How many steps gave the same result. A step is one input, or one bin.
    pub same: u64,
    /// By `FLOW/PROCESSOR`, in the order in which they first ran.
    pub processors: IndexMap<String, Tally>,
    /// How many transactions are damaged or gone, between the history's first and its last.
    pub missing_transactions: u64,
    /// The first step that gave another result. No later step was run.
    pub difference: Option<Difference>,
}

#[derive(Default, Serialize)]
pub(crate) struct Tally {
    pub same: u64,
    /// By the reason.
    pub not_run: BTreeMap<&'static str, u64>,
}

#[derive(Serialize)]
pub(crate) struct Difference {
    pub step: u64,
    pub time: String,
    pub processor: String,
    /// The FlowFile that the step took, or created if it took none or many.
    pub id: u64,
    /// A sentence for each thing that differs.
    pub what: Vec<String>,
}

/// Verifies the lineage of the FlowFile `id`, or else all of the history. Steps run under `flows`
/// if there are any, and else under the versions that they ran under.
pub(crate) fn run(
    archive: &Archive,
    id: Option<&str>,
    flows: Vec<CheckedFlow>,
    registry: &Registry,
) -> Result<Verdict> {
    let family = |id| -> Result<BTreeSet<u64>> {
        let (lineage, _) = super::trace(archive, super::identify(archive, id)?, usize::MAX)?;
        Ok(lineage.flowfiles.iter().map(|relative| relative.id).collect())
    };
    let only = id.map(family).transpose()?;
    let folder = tempfile::tempdir().context("cannot create a temporary folder; set TMPDIR")?;
    let mut runners = Runners::new(archive.scratch(folder.path())?, flows, registry);
    let mut verdict = Verdict::default();
    let gaps = archive.walk(|recorded, states| -> Result<_> {
        if recorded.is_command() || recorded.takes.len() + recorded.sent.len() == 0 {
            return Ok(ControlFlow::Continue(()));
        }
        let runner = runners.runner(recorded, states)?;
        if let Mode::Ready(dry_run) = &runner.mode {
            dry_run.recall_columns(states, &recorded.actor);
        }
        let tally = verdict.processors.entry(recorded.actor.clone()).or_default();
        let differs =
            Rerun { archive, recorded, runner: &runner, only: only.as_ref(), tally }.run()?;
        verdict.difference = differs.map(|(id, what)| Difference {
            step: recorded.frame,
            time: super::time(recorded.time),
            processor: recorded.actor.clone(),
            id,
            what,
        });
        let is_done = verdict.difference.is_some();
        Ok(if is_done { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    })?;
    verdict.processors.retain(|_, tally| tally.same > 0 || !tally.not_run.is_empty());
    verdict.same = verdict.processors.values().map(|tally| tally.same).sum();
    verdict.missing_transactions = gaps.into_iter().map(|gap| gap.end() - gap.start() + 1).sum();
    Ok(verdict)
}
