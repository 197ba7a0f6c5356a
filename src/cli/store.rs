//! `flowfile store`.

use std::io::{self, Write};

use super::print::{self, count, number, shown, size};
use super::{DataDir, Exit};
use crate::flow::words::without_controls;
use crate::store::disk::Volume;
use crate::store::inspect::{self, Losses, Report, Usage};

/// How many damaged places are listed, unless the output is JSON.
const MOST_PLACES: usize = 20;

/// Check the store for damage, show its disk usage, or salvage it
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
    /// The check changes nothing, and works while an engine runs. It exits with 1 if it finds damage.
    Check,
    /// Show the disk space that each part of the store and each queue uses
    Usage,
    /// Make a damaged store usable again, and report what was lost
    ///
    /// Stop the engine first. To see beforehand what would be lost, run `store check`. The command
    /// keeps copies of the damaged files and the report in `damaged/N` in the store's folder.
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
            if json {
                writeln!(out, "{}", serde_json::to_string_pretty(&usage)?)?;
            } else {
                write_usage(out, &usage)?;
            }
            return Ok(Exit::Done);
        }
    };
    if json {
        writeln!(out, "{:#}", report.to_json())?;
    } else {
        write_report(out, &report)?;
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
    let Some(folder) = &report.kept_in else {
        let advice = format!("`flowfile store salvage` would keep {whole}");
        return writeln!(out, "\nNothing was changed. {advice}.");
    };
    write!(out, "\nKept {whole}, and the store can be used again. ")?;
    writeln!(out, "The damaged files are in {}.", shown(folder))
}

fn describe(Losses { flowfiles, state_keys, frames, snapshot }: &Losses) -> Vec<String> {
    let mut lines = Vec::new();
    if *snapshot {
        lines.push("the snapshot, which listed the FlowFiles that were queued at that time".into());
    }
    lines.extend(frames.iter().map(|frames| {
        let which = match (frames.start(), frames.end()) {
            (first, last) if first == last => format!("frame {first}"),
            (first, last) => format!("frames {first} to {last}"),
        };
        format!("{which} of the log: data received in that time is gone, and its steps run again")
    }));
    let bound = if frames.is_empty() { "" } else { "up to " };
    for (queue, lost) in flowfiles {
        lines.push(format!("{bound}{} of {queue}", count(*lost, "FlowFile")));
    }
    for (processor, lost) in state_keys {
        let lost = count(*lost, "key");
        lines.push(format!("{lost} of the state of {processor}, which may repeat its work or go back to earlier values"));
    }
    lines
}

fn write_usage(out: &mut impl Write, usage: &Usage) -> io::Result<()> {
    let free = format!("{} free on the disk", size(usage.free));
    let parts = [
        ("log", usage.log, ""),
        ("snapshot", usage.snapshot, ""),
        ("swap", usage.swap, ""),
        ("content", usage.content, ""),
        ("state", usage.state, ""),
        ("history", usage.history, "for lineage and replay"),
        ("released", usage.released, "freed at the next checkpoint"),
        ("reserve", usage.reserve, "reserved for a full disk"),
        ("damaged", usage.damaged, "kept by salvage"),
        ("total", usage.total, &free),
    ];
    let row = |(part, bytes, note): (&str, _, &str)| [part.into(), size(bytes), note.into()];
    print::table(out, &parts.map(row), &[1])?;

    let queues = usage.queues.iter().map(|queue| {
        let all = number(queue.count + queue.set_aside);
        let swapped = number(queue.swapped + queue.set_aside);
        [queue.name.clone(), all, swapped, size(queue.bytes), size(queue.swap), size(queue.content)]
    });
    let heading = ["QUEUE", "COUNT", "SWAPPED", "SIZE", "SWAP FILES", "CONTENT FILES"];
    write_section(out, heading, queues.collect())?;
    let states = (usage.states.iter())
        .map(|it| [it.processor.clone(), number(it.keys as u64), size(it.bytes as u64)]);
    write_section(out, ["STATE OF", "KEYS", "SIZE"], states.collect())
}

/// A table of names and numbers, unless it has no rows.
fn write_section<const N: usize>(
    out: &mut impl Write,
    heading: [&str; N],
    mut rows: Vec<[String; N]>,
) -> io::Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    rows.insert(0, heading.map(String::from));
    writeln!(out)?;
    print::table(out, &rows, &Vec::from_iter(1..N))
}
