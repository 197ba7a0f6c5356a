//! `flowfile status`.

use std::io::Write;

use super::print::{self, count, number, size};
use super::{DataDir, Exit};
use crate::control::{Client, Overview, Reply, Request};
use crate::engine::QueueRole;
use crate::flow::words::without_controls;
use crate::processor::Registry;

/// Show the queues and dead letters, whether or not an engine is running
#[derive(clap::Args)]
pub(super) struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    data_dir: DataDir,
}

pub(super) fn run(args: Args, registry: &Registry) -> anyhow::Result<Exit> {
    show(args.data_dir.client(registry), args.json)
}

pub(super) fn show(client: Client, json: bool) -> anyhow::Result<Exit> {
    let mut out = std::io::stdout().lock();
    client.ask(&Request::Status, |reply| match reply {
        Reply::Status(all) if json => Ok(writeln!(out, "{}", serde_json::to_string_pretty(&all)?)?),
        Reply::Status(all) => Ok(write(&mut out, &all)?),
        _ => Ok(()),
    })?;
    Ok(Exit::Done)
}

fn write(out: &mut impl Write, overview: &Overview) -> std::io::Result<()> {
    let Overview { status, running, reloads } = overview;
    let mut rows = vec![["QUEUE", "COUNT", "SIZE", "SWAPPED", ""].map(String::from)];
    for queue in &status.queues {
        let held = &queue.held;
        let note = match (queue.role, &queue.reason) {
            _ if held.set_aside > 0 => {
                let damaged = number(held.set_aside);
                format!("{damaged} more in damaged swap files: see `store salvage`")
            }
            (_, Some(reason)) => format!("dead letters; the first: {reason}"),
            (QueueRole::DeadLetters, None) => "dead letters".into(),
            (QueueRole::Parked, _) => "parked: nothing in a running flow reads this queue".into(),
            (QueueRole::Draining, _) => "draining: its connection was removed".into(),
            (QueueRole::Connection | QueueRole::Internal, _) => String::new(),
        };
        let name = held.name.clone();
        rows.push([name, number(held.count), size(held.bytes), number(held.swapped), note]);
    }
    print::table(out, &rows, &[1, 2, 3])?;
    let all: u64 = status.queues.iter().map(|queue| queue.held.count).sum();
    let queued = count(all - status.dead_letters, "FlowFile");
    writeln!(out, "\n{queued} queued, {}.", count(status.dead_letters, "dead letter"))?;
    writeln!(out, "{} engine is running.", if *running { "An" } else { "No" })?;
    for waiting in &status.waiting {
        writeln!(out, "{} is waiting: {}", waiting.processor, without_controls(&waiting.reason))?;
    }
    for (file, findings) in reloads.iter().flat_map(|reloads| &reloads.findings) {
        writeln!(out, "\nThe latest version of {file} was rejected:\n{}", findings.trim_end())?;
    }
    Ok(())
}
