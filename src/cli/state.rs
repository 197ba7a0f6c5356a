//! `flowfile state`.

use std::io::Write;
use std::path::Path;

use anyhow::{Result, bail};

use super::data_dir::DataDir;
use super::table::{self, count};
use super::{Exit, Usage};
use crate::control::{Reply, Request, StateEntry, ask};

/// Show or change what processors remember, such as a cursor or the files already taken
///
/// A processor is named FLOW/PROCESSOR. All of this works whether or not an engine is running.
#[derive(clap::Args)]
pub(super) struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    data_dir: DataDir,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show the keys and values of one processor, or of all
    Show {
        processor: Option<String>,
        /// Print a line of JSON for each key
        #[arg(long)]
        json: bool,
    },
    /// Set one key
    Set {
        processor: String,
        key: String,
        /// JSON, as `show` prints it
        #[arg(allow_hyphen_values = true)]
        value: String,
        /// Go ahead, though the key has a value
        #[arg(long)]
        yes: bool,
    },
    /// Forget one key, or all. A source then takes that input again
    Reset {
        processor: String,
        key: Option<String>,
        /// Go ahead. Without this it only says how much would be forgotten
        #[arg(long)]
        yes: bool,
    },
}

pub(super) fn run(args: Args) -> Result<Exit> {
    let dir = &args.data_dir.path;
    let out = &mut std::io::stdout().lock();
    let (request, verb) = match args.command {
        Command::Show { processor, json } => {
            return show(&entries(dir, processor, None)?, json, out);
        }
        Command::Set { processor, key, value, yes } => {
            if !yes && let Some(old) = entries(dir, Some(processor.clone()), Some(&key))?.first() {
                bail!(Usage(format!("this replaces the value {}; add --yes", shown(old))));
            }
            (Request::SetState { processor, key, value }, "Set")
        }
        Command::Reset { processor, key, yes: true } => {
            (Request::ResetState { processor, key }, "Forgot")
        }
        Command::Reset { processor, key, yes: false } => {
            let keys = entries(dir, Some(processor), key.as_deref())?.len() as u64;
            bail!(Usage(format!("this forgets {} for good; add --yes", count(keys, "key"))));
        }
    };
    ask(dir, &request, &mut |reply| match reply {
        Reply::Changed { count: keys, .. } => Ok(writeln!(out, "{verb} {}.", count(keys, "key"))?),
        _ => Ok(()),
    })?;
    Ok(Exit::Done)
}

fn entries(dir: &Path, processor: Option<String>, key: Option<&str>) -> Result<Vec<StateEntry>> {
    let mut entries = Vec::new();
    ask(dir, &Request::State { processor }, &mut |reply| {
        if let Reply::State(entry) = reply
            && key.is_none_or(|key| key == entry.key)
        {
            entries.push(entry);
        }
        Ok(())
    })?;
    Ok(entries)
}

fn show(entries: &[StateEntry], json: bool, out: &mut impl Write) -> Result<Exit> {
    if json {
        entries.iter().try_for_each(|entry| writeln!(out, "{}", serde_json::to_string(entry)?))?;
    } else {
        let mut rows = vec![["PROCESSOR", "KEY", "VALUE"].map(String::from).to_vec()];
        rows.extend(entries.iter().map(|it| vec![it.processor.clone(), it.key.clone(), shown(it)]));
        table::write(out, &rows, &[])?;
    }
    Ok(Exit::Done)
}

fn shown(entry: &StateEntry) -> String {
    entry.value.as_ref().map_or("(internal)".into(), ToString::to_string)
}
