//! `flowfile store`.

use std::io::{self, Write};
use std::path::Path;

use super::Exit;
use super::data_dir::DataDir;
use super::table::{self, count, number, size};
use crate::flow::words::without_controls;
use crate::store::disk::Volume;
use crate::store::inspect::{self, Losses, Report, Usage};

/// How many damaged places are listed, unless the output is JSON.
const MOST_PLACES: usize = 20;

/// Check, measure or salvage the store
#[derive(clap::Args)]
pub(super) struct Args {
    #[command(subcommand)]
    command: Command,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(flatten)]
    data_dir: DataDir,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Read every queued FlowFile and its content, and report any damage
    ///
    /// It changes nothing, and an engine may be running. The exit status is 1 if there is damage.
    Check,
    /// Show what takes the room, and which queue holds what
    Usage,
    /// Make a damaged store usable again, and say what was lost
    ///
    /// The damaged files are first copied to `damaged/N` in the store's folder, with the report.
    /// No engine may be running. `store check` shows beforehand what would be lost.
    Salvage,
}

pub(super) fn run(Args { command, json, data_dir }: Args) -> anyhow::Result<Exit> {
    let volume = Volume::real();
    let out = &mut io::stdout().lock();
    let report = match command {
        Command::Check => inspect::check(&volume, &data_dir.path)?,
        Command::Salvage => inspect::salvage(&volume, &data_dir.path)?,
        Command::Usage => {
            let usage = inspect::usage(&volume, &data_dir.path)?;
            match json {
                true => writeln!(out, "{}", serde_json::to_string_pretty(&usage)?)?,
                false => write_usage(out, &usage)?,
            }
            return Ok(Exit::Done);
        }
    };
    match json {
        true => writeln!(out, "{:#}", report.to_json())?,
        false => write_report(out, &report)?,
    }
    Ok(if report.damage.is_empty() || report.kept_in.is_some() { Exit::Done } else { Exit::Failed })
}

fn write_report(out: &mut impl Write, report: &Report) -> io::Result<()> {
    let whole = count(report.whole, "FlowFile");
    if report.damage.is_empty() {
        return writeln!(out, "No damage: read {whole}, with content.");
    }
    for damage in report.damage.iter().take(MOST_PLACES) {
        writeln!(out, "{}", without_controls(&damage.to_string()))?;
    }
    if let Some(more @ 1..) = report.damage.len().checked_sub(MOST_PLACES) {
        writeln!(out, "and {}, which --json lists", count(more as u64, "more place"))?;
    }
    let losses = describe(&report.losses);
    writeln!(out, "\n{}", if losses.is_empty() { "Nothing is lost." } else { "Lost:" })?;
    losses.iter().try_for_each(|loss| writeln!(out, "  {}", without_controls(loss)))?;
    match report.kept_in.as_deref().map(Path::to_string_lossy) {
        Some(folder) => writeln!(
            out,
            "\nKept {whole}, and the store can be used again. The damaged files are in {}.",
            without_controls(&folder)
        ),
        None => writeln!(out, "\nNothing was changed. `flowfile store salvage` keeps {whole}."),
    }
}

fn describe(Losses { flowfiles, state_keys, frames, snapshot }: &Losses) -> Vec<String> {
    let mut lines = Vec::new();
    if *snapshot {
        lines.push("the snapshot, with all record of what was queued when it was written".into());
    }
    lines.extend(frames.iter().map(|frames| {
        let which = match (frames.start(), frames.end()) {
            (first, last) if first == last => format!("frame {first}"),
            (first, last) => format!("frames {first} to {last}"),
        };
        format!("{which} of the log: what came in then is gone, and steps taken then are repeated")
    }));
    let bound = if frames.is_empty() { "" } else { "up to " };
    lines.extend(
        flowfiles
            .iter()
            .map(|(queue, lost)| format!("{bound}{} of {queue}", count(*lost, "FlowFile"))),
    );
    lines.extend(state_keys.iter().map(|(processor, lost)| {
        format!("{} of the state of {processor}, which may repeat its work", count(*lost, "key"))
    }));
    lines
}

fn write_usage(out: &mut impl Write, usage: &Usage) -> io::Result<()> {
    let free = format!("{} free on the disk", size(usage.free));
    let parts = [
        ("log", usage.log, ""),
        ("snapshot", usage.snapshot, ""),
        ("swap", usage.swap, ""),
        ("content", usage.content, ""),
        ("history", usage.history, "for lineage and replay"),
        ("released", usage.released, "let go by the next checkpoint"),
        ("reserve", usage.reserve, "held back for a full disk"),
        ("damaged", usage.damaged, "kept by salvage"),
        ("total", usage.total, &free),
    ];
    let row = |(part, bytes, note): (&str, _, &str)| vec![part.into(), size(bytes), note.into()];
    table::write(out, &parts.map(row), &[1])?;

    let queues = usage.queues.iter().map(|queue| {
        let counts = [queue.count + queue.set_aside, queue.swapped + queue.set_aside].map(number);
        let sizes = [queue.bytes, queue.swap, queue.content].map(size);
        [queue.name.clone()].into_iter().chain(counts).chain(sizes).collect()
    });
    let heading = ["QUEUE", "COUNT", "SWAPPED", "SIZE", "SWAP FILES", "CONTENT FILES"];
    write_section(out, &heading, queues.collect())?;
    let states = (usage.states.iter())
        .map(|it| vec![it.processor.clone(), number(it.keys as u64), size(it.bytes as u64)]);
    write_section(out, &["STATE OF", "KEYS", "SIZE"], states.collect())
}

/// A table of names and numbers, unless it has no rows.
fn write_section(
    out: &mut impl Write,
    heading: &[&str],
    mut rows: Vec<Vec<String>>,
) -> io::Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    rows.insert(0, heading.iter().map(|title| (*title).into()).collect());
    writeln!(out)?;
    table::write(out, &rows, &Vec::from_iter(1..heading.len()))
}
