//! `flowfile status`.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;

use super::open::{self, Open};
use super::print::{self, count, number, size};
use super::{DataDir, Exit};
use crate::control::{Client, InstanceStatus, Overview, Reply, Request};
use crate::diagram::groups::Opened;
use crate::engine::{QueueName, QueueRole, Status};
use crate::flow::words::without_controls;
use crate::processor::Registry;

/// Show the queues and dead letters, whether or not an engine is running
///
/// An instance of a sub-flow is one line, which adds up the queues of its steps. The bins of a
/// processor are one line too.
#[derive(clap::Args)]
pub(super) struct Args {
    /// Print JSON, with every queue
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    open: Open,
    #[command(flatten)]
    data_dir: DataDir,
}

type Row = [String; 5];

pub(super) fn run(args: Args, registry: &Registry) -> anyhow::Result<Exit> {
    show(args.data_dir.client(registry), args.json, &args.open)
}

pub(super) fn show(client: Client, json: bool, open: &Open) -> anyhow::Result<Exit> {
    let mut out = std::io::stdout().lock();
    client.ask(&Request::Status, |reply| {
        let Reply::Status(all) = reply else { return Ok(()) };
        let instances: Vec<_> = all.instances.iter().map(|it| it.name.as_str()).collect();
        open.check(&instances)?;
        if json {
            return Ok(writeln!(out, "{}", serde_json::to_string_pretty(&all)?)?);
        }
        Ok(write(&mut out, &all, &open.among(&instances))?)
    })?;
    Ok(Exit::Done)
}

fn write(out: &mut impl Write, overview: &Overview, opened: &Opened) -> std::io::Result<()> {
    let Overview { status, instances, running, reloads } = overview;
    let is_closed = |it: &&InstanceStatus| opened.closed_around(&it.name) == Some(&it.name);
    let closed: Vec<_> = instances.iter().filter(is_closed).collect();
    let mut rows = queue_rows(status, &closed);
    rows.extend(instance_rows(status, &closed));
    rows.sort();
    rows.insert(0, ["QUEUE", "COUNT", "SIZE", "SWAPPED", ""].map(String::from));
    print::table(out, &rows, &[1, 2, 3])?;
    let all: u64 = status.queues.iter().map(|queue| queue.held.count).sum();
    let queued = count(all - status.dead_letters, "FlowFile");
    writeln!(out, "\n{queued} queued, {}.", count(status.dead_letters, "dead letter"))?;
    writeln!(out, "{} engine is running.", if *running { "An" } else { "No" })?;
    for partitions in &status.partitions {
        let when = if *running { "" } else { ", when it last ran" };
        let description = without_controls(&partitions.description);
        writeln!(out, "{}{when}: {description}.", partitions.processor)?;
    }
    for waiting in &status.waiting {
        writeln!(out, "{} is waiting: {}", waiting.processor, without_controls(&waiting.reason))?;
    }
    let troubled = closed.iter().find(|it| !troubles(it).is_empty());
    if let Some(instance) = troubled.or(closed.first()) {
        writeln!(out, "{}", open::hint(&instance.name))?;
    }
    for (file, findings) in reloads.iter().flat_map(|reloads| &reloads.findings) {
        writeln!(out, "\nThe latest version of {file} was rejected:\n{}", findings.trim_end())?;
    }
    Ok(())
}

/// The queues outside the `closed` instances. One that leads out of those is left out while it is empty.
fn queue_rows(status: &Status, closed: &[&InstanceStatus]) -> Vec<Row> {
    let queues: BTreeSet<_> = closed.iter().flat_map(|it| &it.queues).collect();
    let steps: BTreeSet<_> = closed.iter().flat_map(|it| &it.steps).collect();
    let mut rows = Vec::new();
    for queue in &status.queues {
        let held = &queue.held;
        let from = QueueName::parse(&held.name).map(|it| format!("{}/{}", it.flow, it.from));
        let leads_out = from.is_some_and(|from| steps.contains(&from));
        if queues.contains(&held.name) || leads_out && held.count + held.set_aside == 0 {
            continue;
        }
        let note = match (queue.role, &queue.reason) {
            _ if held.set_aside > 0 => damaged(held.set_aside),
            (_, Some(reason)) => format!("dead letters; the first: {reason}"),
            (QueueRole::DeadLetters, None) => "dead letters".into(),
            (QueueRole::Parked, _) => "parked: nothing in a running flow reads this queue".into(),
            (QueueRole::Draining, _) => "draining: its connection was removed".into(),
            (QueueRole::Connection | QueueRole::Internal, _) => {
                queue.open_bins.map_or(String::new(), |bins| count(bins, "open bin"))
            }
        };
        let name = held.name.clone();
        rows.push([name, number(held.count), size(held.bytes), number(held.swapped), note]);
    }
    rows
}

fn instance_rows(status: &Status, closed: &[&InstanceStatus]) -> Vec<Row> {
    let reasons = status.queues.iter().filter_map(|it| Some((&it.held.name, it.reason.as_ref()?)));
    let reasons: BTreeMap<_, _> = reasons.collect();
    let row = |it: &&InstanceStatus| {
        let mut note = "instance".to_owned();
        let troubles = troubles(it);
        if !troubles.is_empty() {
            note += &format!(": {} queued, {}", number(it.queued), troubles.join(", "));
        }
        if let Some((queue, reason)) = it.queues.iter().find_map(|it| reasons.get_key_value(it)) {
            note += &format!("; the first in {queue}: {reason}");
        }
        let all = number(it.queued + it.dead_letters);
        [it.name.clone(), all, size(it.bytes), number(it.swapped), note]
    };
    closed.iter().map(row).collect()
}

fn troubles(instance: &InstanceStatus) -> Vec<String> {
    let InstanceStatus { parked, set_aside, waiting, dead_letters, .. } = *instance;
    let all = [
        (parked, format!("{} of them parked", number(parked))),
        (set_aside, damaged(set_aside)),
        (waiting, format!("{} waiting after an error", count(waiting, "step"))),
        (dead_letters, count(dead_letters, "dead letter")),
    ];
    all.into_iter().filter(|(count, _)| *count > 0).map(|(_, text)| text).collect()
}

fn damaged(count: u64) -> String {
    format!("{} more in damaged swap files: see `store salvage`", number(count))
}
