//! `flowfile state`.

use std::io::Write;

use anyhow::{Result, bail};

use super::print::{self, count};
use super::{DataDir, Exit, Usage};
use crate::control::{Client, Reply, Request, StateEntry};
use crate::processor::Registry;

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
        Command::Show { processor, json } => return show(&entries(client, processor, None)?, json),
        Command::Set { processor, key, value, yes } => {
            if !yes
                && let Some(old) = entries(client, Some(processor.clone()), Some(&key))?.pop()
                && old.processor == processor
            {
                bail!(Usage(format!("this replaces the value {}; add --yes", shown(&old))));
            }
            (Request::SetState { processor, key, value }, "Set")
        }
        Command::Reset { processor, key, yes: true } => {
            (Request::ResetState { processor, key }, "Deleted")
        }
        Command::Reset { processor, key, yes: false } => {
            let keys = entries(client, Some(processor), key.as_deref())?.len() as u64;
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

fn entries(
    client: Client,
    processor: Option<String>,
    key: Option<&str>,
) -> Result<Vec<StateEntry>> {
    let mut entries = Vec::new();
    client.ask(&Request::State { processor }, |reply| {
        if let Reply::State(entry) = reply
            && key.is_none_or(|key| key == entry.key)
        {
            entries.push(entry);
        }
        Ok(())
    })?;
    Ok(entries)
}

fn show(entries: &[StateEntry], json: bool) -> Result<Exit> {
    let out = &mut std::io::stdout().lock();
    if json {
        entries.iter().try_for_each(|entry| writeln!(out, "{}", serde_json::to_string(entry)?))?;
    } else {
        let mut rows = vec![["PROCESSOR", "KEY", "VALUE"].map(String::from)];
        rows.extend(entries.iter().map(|it| [it.processor.clone(), it.key.clone(), shown(it)]));
        print::table(out, &rows, &[])?;
    }
    Ok(Exit::Done)
}

fn shown(entry: &StateEntry) -> String {
    entry.value.as_ref().map_or("(internal)".into(), ToString::to_string)
}
