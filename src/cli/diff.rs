//! `flowfile diff`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail};

use super::flows::{self, Parameters};
use super::{Exit, Usage, print};
use crate::check::{self, CheckedConnection, CheckedFlow, Report};
use crate::engine::{Difference, Expanded, Moves, Outline, QueueName, renames};
use crate::flow::{BackPressure, Duration, Mode, Options, Source};
use crate::processor::{Registry, input_label};

/// Show what a reload would do: which processors restart, and what happens to each queue
#[derive(clap::Args)]
pub(super) struct Args {
    /// The flow file as it runs now
    old: PathBuf,
    /// The new version of the flow file. Relative paths in both files start from its folder
    new: PathBuf,
    /// For two versions of a sub-flow: show the effect on this flow, which uses NEW
    #[arg(long = "in", value_name = "FLOW")]
    user: Option<PathBuf>,
    #[command(flatten)]
    parameters: Parameters,
    /// The file of `--params` as it is now, if that file changes too
    #[arg(long, value_name = "FILE")]
    old_params: Option<PathBuf>,
}

pub(super) fn run(args: Args, registry: &Registry) -> Result<Exit> {
    let options = args.parameters.options(Mode::Validate)?;
    let mut old_options = options.clone();
    if let Some(file) = &args.old_params {
        old_options.read_params(file);
    }
    let new =
        check::check(Source::read(args.user.as_ref().unwrap_or(&args.new)), &options, registry);
    flows::print_findings(std::slice::from_ref(&new))?;
    flows::refuse_errors(std::slice::from_ref(&new))?;
    let old = match args.user {
        Some(_) => with_old_sub_flow(&new, &args, old_options, registry)?,
        None => moved_to(&args.new, &args.old, old_options, registry),
    };
    // Warnings about the old version are of no interest.
    if old.has_errors() {
        flows::print_findings(std::slice::from_ref(&old))?;
        flows::refuse_errors(std::slice::from_ref(&old))?;
    }
    let old = draft(&old)?;
    let new = draft(&new)?;
    let out = &mut std::io::stdout().lock();
    if old.name() != new.name() {
        writeln!(out, "`{}` stops, and the store keeps its queues and state.", old.name())?;
        writeln!(out, "`{}` is a new flow, and starts with no queues or state.", new.name())?;
        return Ok(Exit::Done);
    }
    let before = Expanded::of(&Arc::new(old.clone()), Vec::new(), None);
    let new = renames::recognise(&Arc::new(new.clone()), Some(old.frozen()));
    let after = Expanded::of(&new, before.current, Some(&before.flow));
    let old = &*before.flow;
    let new = &*after.flow;
    let mut queues = queues(old, new);
    for it in &after.draining {
        let name = format!("{} in {}", it.queue(new.name()), it.service);
        queues.push([name, format!("drains into {}", it.into)]);
    }
    for it in &after.stranded {
        queues.push([format!("{} in {}", it.queue(new.name()), it.service), "stays there".into()]);
    }
    let steps = Difference::between(Some(old), new).describe(Some(old), new);
    let untouched =
        new.processors().iter().filter(|it| steps.iter().all(|(name, _)| *name != it.name));
    let untouched = print::count(untouched.count() as u64, "processor");
    let steps = steps.into_iter().map(Into::into).collect();
    for (heading, mut rows) in [("PROCESSOR", steps), ("QUEUE", queues)] {
        if !rows.is_empty() {
            rows.insert(0, [heading.into(), String::new()]);
            print::table(out, &rows, &[])?;
            writeln!(out)?;
        }
    }
    writeln!(out, "{untouched} would not stop.")?;
    Ok(Exit::Done)
}

/// Checks the flow in `old` as if it had the path `new`, because it is often a copy from version
/// control. Where a sub-flow stands beside the copy, that is the old version of the sub-flow.
fn moved_to(new: &Path, old: &Path, mut options: Options, registry: &Registry) -> Report {
    let in_place = check::check(Source::read(old), &options, registry);
    let source = in_place.source();
    if source.main().unreadable.is_some() {
        return in_place;
    }
    let (copies, absent): (Vec<_>, Vec<_>) =
        source.sub_flows().into_iter().partition(|(_, file)| file.unreadable.is_none());
    if !absent.is_empty() {
        eprintln!(
            "note: {} has no sub-flows beside it, so both versions use the new ones; to compare two \
             versions of a sub-flow, use `--in`",
            old.display()
        );
    }
    options.sub_flows =
        copies.into_iter().map(|(it, file)| (it.name, file.text().into())).collect();
    let moved = check::check(Source::new(new, source.text()), &options, registry);
    // Findings about the copy in its own place name the right file.
    if moved.has_errors() && in_place.has_errors() && absent.is_empty() { in_place } else { moved }
}

/// Checks the flow of `user` again, with the old version in the place of the sub-flow's file.
fn with_old_sub_flow(
    user: &Report,
    args: &Args,
    mut options: Options,
    registry: &Registry,
) -> Result<Report> {
    let old = Source::read(&args.old);
    if let Some(finding) = &old.main().unreadable {
        bail!("{}", finding.render(&old, false));
    }
    let user = user.source();
    let changed = args.new.canonicalize().ok();
    for (instance, file) in user.sub_flows() {
        if file.path().canonicalize().ok() == changed {
            options.sub_flows.insert(instance.name, old.text().into());
        }
    }
    if options.sub_flows.is_empty() {
        bail!(Usage(format!("{} does not use {}", user.path().display(), args.new.display())));
    }
    Ok(check::check(Source::new(user.path(), user.text()), &options, registry))
}

fn draft(report: &Report) -> Result<&CheckedFlow, Usage> {
    report.draft().ok_or_else(|| {
        let file = report.source().path().display();
        Usage(format!(
            "the structure of {file} depends on a parameter; set the parameter with `-p`"
        ))
    })
}

/// A row for each queue that the reload changes, with what happens to any FlowFiles in it.
fn queues(old: &CheckedFlow, new: &CheckedFlow) -> Vec<[String; 2]> {
    let before = Outline::of(old);
    let moves = Moves::plan(new, &before, before.connections());
    let mut lines = Vec::new();
    for was in old.connections() {
        let moved = moves.queues.iter().find(|(from, _)| *from == was.queue).map(|(_, to)| to);
        let name = moved.unwrap_or(&was.queue);
        let now = new.connections().iter().find(|it| it.queue == *name);
        let drained = moves.drains.iter().find(|(queue, ..)| queue == name);
        let mut effects = Vec::new();
        match (now, drained) {
            (Some(now), _) => {
                effects.extend(moved.map(|to| format!("moves to {to}")));
                effects.extend(changed_settings(was, now));
            }
            (None, Some((_, to, _))) => {
                let input = QueueName::parse(name).and_then(QueueName::input);
                let to = input_label(&new.processors()[*to].name, input);
                effects.push(format!("drains into {to}"));
            }
            (None, None) => effects.push("is parked".into()),
        }
        if !effects.is_empty() {
            lines.push([was.queue.clone(), effects.join("; ")]);
        }
    }
    for CheckedConnection { queue, .. } in new.connections() {
        if !before.lanes.contains_key(queue) && moves.queues.iter().all(|(_, to)| to != queue) {
            lines.push([queue.clone(), "is new".into()]);
        }
    }
    lines
}

/// What the settings of `now` do to a queue that had those of `was`.
fn changed_settings(was: &CheckedConnection, now: &CheckedConnection) -> Vec<String> {
    let mut effects = Vec::new();
    if now.expire_after != was.expire_after {
        effects.push(match (was.expire_after.map(Duration), now.expire_after.map(Duration)) {
            (None, Some(age)) => format!("drops FlowFiles older than {age}, also those queued now"),
            (Some(old), Some(age)) => format!("drops FlowFiles older than {age} instead of {old}"),
            (_, None) => "no longer drops old FlowFiles".into(),
        });
    }
    if now.order != was.order {
        effects.push("is sorted again".into());
    }
    if now.back_pressure != was.back_pressure {
        effects.push(match now.back_pressure {
            Some(BackPressure { count, size }) => {
                format!("is full at {} or {size}", print::count(count.get(), "FlowFile"))
            }
            None => "has no back pressure".into(),
        });
    }
    if now.swap_threshold != was.swap_threshold {
        let threshold = print::count(now.swap_threshold, "FlowFile");
        effects.push(format!("swaps to disk past {threshold}"));
    }
    effects
}
