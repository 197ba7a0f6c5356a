//! `flowfile diff`.

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail};

use super::flows::{self, Parameters};
use super::{Exit, Usage, table};
use crate::check::{CheckedFlow, Report};
use crate::engine::{Difference, Expanded, Moves, Outline, renames};
use crate::flow::Mode;
use crate::processor::Registry;

/// Show what a reload would do: which processors restart, and what becomes of each queue
#[derive(clap::Args)]
pub(super) struct Args {
    /// The flow file as it runs now
    old: PathBuf,
    /// Its next version. Relative paths in both are taken from this one's folder
    new: PathBuf,
    #[command(flatten)]
    parameters: Parameters,
}

pub(super) fn run(args: Args, registry: &Registry) -> Result<Exit> {
    let options = args.parameters.options(Mode::Validate)?;
    let [old, new] = flows::versions(&args.old, &args.new, &options, registry)?;
    let old = draft(&old)?;
    let new = draft(&new)?;
    let out = &mut std::io::stdout().lock();
    if old.name() != new.name() {
        let old = old.name();
        let new = new.name();
        writeln!(
            out,
            "`{old}` stops, and its queues and state are kept under that name. `{new}` starts with none."
        )?;
        return Ok(Exit::Done);
    }
    let before = Expanded::of(&Arc::new(old.clone()), Vec::new(), None);
    let new = renames::recognise(&Arc::new(new.clone()), Some(old.frozen()));
    let after = Expanded::of(&new, before.current, Some(&before.flow));
    let old = &*before.flow;
    let new = &*after.flow;
    let mut queues = queues(old, new);
    let draining = after.draining.iter().map(|it| (it, format!("drains into {}", it.into)));
    let left = draining.chain(after.stranded.iter().map(|it| (it, "stays there".into())));
    queues.extend(
        left.map(|(it, what)| (format!("{} in {}", it.queue(new.name()), it.service), what)),
    );
    let steps = Difference::between(Some(old), new).describe(Some(old), new);
    let untouched =
        new.processors().iter().filter(|it| steps.iter().all(|(name, _)| *name != it.name));
    let untouched = table::count(untouched.count() as u64, "processor");
    for (heading, lines) in [("PROCESSOR", steps), ("QUEUE", queues)] {
        if !lines.is_empty() {
            let lines = [(heading.into(), String::new())].into_iter().chain(lines);
            table::write(out, &Vec::from_iter(lines.map(|(name, what)| vec![name, what])), &[])?;
            writeln!(out)?;
        }
    }
    writeln!(out, "{untouched} would not stop.")?;
    Ok(Exit::Done)
}

fn draft(report: &Report) -> Result<&CheckedFlow> {
    match report.draft() {
        Some(flow) => Ok(flow),
        None => bail!(Usage(format!(
            "the shape of {} depends on a parameter; give it with `-p`",
            report.source().path().display()
        ))),
    }
}

/// What becomes of each queue that does not stay as it is, should it hold anything.
fn queues(old: &CheckedFlow, new: &CheckedFlow) -> Vec<(String, String)> {
    let before = Outline::of(old);
    let moves = Moves::plan(new, &before, before.connections());
    let mut lines = Vec::new();
    for was in old.connections() {
        let moved = moves.queues.iter().find(|(from, _)| *from == was.queue).map(|(_, to)| to);
        let name = moved.unwrap_or(&was.queue);
        let now = new.connections().iter().find(|it| it.queue == *name);
        let drained = moves.drains.iter().find(|(queue, ..)| queue == name);
        let what = match (now, drained) {
            (Some(_), _) if moved.is_some() => format!("moves to {name}"),
            (Some(now), _) if now.order != was.order => "is sorted again".into(),
            (Some(_), _) => continue,
            (None, Some((_, to, _))) => format!("drains into {}", new.processors()[*to].name),
            (None, None) => "is parked".into(),
        };
        lines.push((was.queue.clone(), what));
    }
    let is_new = |name: &&String| {
        !before.lanes.contains_key(*name) && moves.queues.iter().all(|(_, to)| to != *name)
    };
    lines.extend(
        new.connections()
            .iter()
            .map(|it| &it.queue)
            .filter(is_new)
            .map(|it| (it.clone(), "is new".into())),
    );
    lines
}
