//! `flowfile state`.

use std::io::Write;

use anyhow::{Result, bail};

use super::print::{self, count};
use super::{DataDir, Exit, Usage};
use crate::control::{Client, Reply, Request, StateEntry};
use crate::processor::Registry;

/// How many rows are aligned with each other. A state can be larger than memory.
const ALIGNED_ROWS: usize = 10_000;

/// Show or change what processors remember, such as a cursor or the files already read
///
/// A processor is named FLOW/PROCESSOR. For `show` and `reset`, FLOW/INSTANCE stands for every
/// step in an instance of a sub-flow. These commands work whether or not an engine is running.
#[derive(clap::Args)]
pub(super) struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    data_dir: DataDir,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show the keys and values of one processor, or of all processors
    Show {
        /// The processor, as FLOW/PROCESSOR
        processor: Option<String>,
        /// Print a line of JSON for each key
        #[arg(long)]
        json: bool,
    },
    /// Set the value of one key
    Set {
        /// The processor, as FLOW/PROCESSOR
        processor: String,
        /// The key, as `state show` prints it
        key: String,
        /// The new value in JSON, as `state show` prints it
        #[arg(allow_hyphen_values = true)]
        value: String,
        /// Confirm that the key's current value is replaced
        #[arg(long)]
        yes: bool,
    },
    /// Delete one key, or all keys of a processor. A source then reads that input again
    Reset {
        /// The processor, as FLOW/PROCESSOR
        processor: String,
        /// The key to delete [default: all keys]
        key: Option<String>,
        /// Confirm the deletion. Without --yes, the command only counts the keys
        #[arg(long)]
        yes: bool,
    },
}

pub(super) fn run(args: Args, registry: &Registry) -> Result<Exit> {
    let client = args.data_dir.client(registry);
    let (request, verb) = match args.command {
        Command::Show { processor, json } => return show(client, processor, json),
        Command::Set { processor, key, value, yes } => {
            if !yes {
                each_entry(client, Some(processor.clone()), Some(key.clone()), |old| {
                    if old.processor == processor {
                        bail!(Usage(format!("this replaces the value {}; add --yes", shown(&old))));
                    }
                    Ok(())
                })?;
            }
            (Request::SetState { processor, key, value }, "Set")
        }
        Command::Reset { processor, key, yes: true } => {
            (Request::ResetState { processor, key }, "Deleted")
        }
        Command::Reset { processor, key, yes: false } => {
            let mut keys = 0;
            each_entry(client, Some(processor), key, |_| {
                keys += 1;
                Ok(())
            })?;
            bail!(Usage(format!("this deletes {} permanently; add --yes", count(keys, "key"))));
        }
    };
    let out = &mut std::io::stdout().lock();
    client.ask(&request, |reply| match reply {
        Reply::Changed { count: keys, .. } => Ok(writeln!(out, "{verb} {}.", count(keys, "key"))?),
        _ => Ok(()),
    })?;
    Ok(Exit::Done)
}

fn each_entry(
    client: Client,
    processor: Option<String>,
    key: Option<String>,
    mut take: impl FnMut(StateEntry) -> Result<()>,
) -> Result<()> {
    client.ask(&Request::State { processor, key }, |reply| match reply {
        Reply::State(entry) => take(entry),
        _ => Ok(()),
    })
}

fn show(client: Client, processor: Option<String>, json: bool) -> Result<Exit> {
    let out = &mut std::io::BufWriter::new(std::io::stdout().lock());
    let mut rows = Vec::from_iter((!json).then(|| ["PROCESSOR", "KEY", "VALUE"].map(String::from)));
    each_entry(client, processor, None, |entry| {
        if json {
            return Ok(writeln!(out, "{}", serde_json::to_string(&entry)?)?);
        }
        let value = shown(&entry);
        rows.push([entry.processor, entry.key, value]);
        if rows.len() == ALIGNED_ROWS {
            print::table(out, &std::mem::take(&mut rows), &[])?;
        }
        Ok(())
    })?;
    print::table(out, &rows, &[])?;
    out.flush()?;
    Ok(Exit::Done)
}

fn shown(entry: &StateEntry) -> String {
    entry.value.as_ref().map_or("(internal)".into(), ToString::to_string)
}
