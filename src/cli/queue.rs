//! `flowfile queue`.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::open::Open;
use super::print::{self, count, size};
use super::{DataDir, Exit, Usage, status};
use crate::control::{Client, Filter, Reply, Request};
use crate::flow::words::without_controls;
use crate::processor::Registry;
use crate::store::disk::{create_private_file, create_private_folder};

/// How much content `show` prints as text.
const SHOWN_BYTES: u64 = 64 << 10;

/// Inspect queues, and move, requeue or delete their FlowFiles
///
/// A queue is named FLOW/FROM.RELATIONSHIP:TO. A dead-letter queue is named FLOW/PROCESSOR.failure.
/// FLOW/INSTANCE.failure stands for the dead letters of every step in an instance of a sub-flow.
/// These commands work whether or not an engine is running.
#[derive(clap::Args)]
pub(super) struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    data_dir: DataDir,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the FlowFiles of a queue in order. Without QUEUE, list the queues
    List {
        /// The name of a queue
        queue: Option<String>,
        #[command(flatten)]
        filter: Filter,
        /// Skip this many FlowFiles
        #[arg(long, default_value_t = 0, value_name = "N")]
        offset: u64,
        /// List at most this many FlowFiles
        #[arg(long, default_value_t = 50, value_name = "N")]
        limit: u64,
        /// Print a line of JSON for each FlowFile, with all its attributes
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        open: Open,
    },
    /// Show one FlowFile's attributes and content
    Show {
        /// The name of a queue, as `flowfile status` shows it
        queue: String,
        /// The number or UUID of the FlowFile [default: the first in the queue]
        id: Option<String>,
        /// Print only the content, byte for byte
        #[arg(long)]
        content: bool,
    },
    /// Copy FlowFiles to a folder: the content to the file UUID, and the attributes to UUID.json
    Export {
        #[command(flatten)]
        from: Selection,
        /// The folder to write to
        folder: PathBuf,
    },
    /// Move FlowFiles to the end of another queue
    Move {
        #[command(flatten)]
        from: Selection,
        /// The connection or dead-letter queue that receives the FlowFiles
        to: String,
    },
    /// Send dead letters back to the processor where they failed
    ///
    /// If a dead letter holds invalid records, the processor receives only those records.
    /// QUEUE can be FLOW/INSTANCE, for the dead letters of every step in an instance of a sub-flow.
    Requeue(Selection),
    /// Delete FlowFiles permanently, and erase them from the history
    Purge {
        #[command(flatten)]
        from: Selection,
        /// Confirm the deletion. Without --yes, the command only counts the FlowFiles
        #[arg(long)]
        yes: bool,
    },
}

#[derive(clap::Args)]
struct Selection {
    /// The name of a queue, as `flowfile status` shows it
    queue: String,
    #[command(flatten)]
    filter: Filter,
}

pub(super) fn run(args: Args, registry: &Registry) -> Result<Exit> {
    let client = args.data_dir.client(registry);
    let (request, verb) = match args.command {
        Command::List { queue: None, json, open, .. } => return status::show(client, json, &open),
        Command::List { queue: Some(queue), filter, offset, limit, json, .. } => {
            let request = Request::List { queue, filter, offset, limit, content: 0 };
            return list(client, &request, offset.saturating_add(limit), json);
        }
        Command::Show { queue, id, content } => return show(client, queue, id, content),
        Command::Export { from, folder } => return export(client, from, &folder),
        Command::Move { from, to } => {
            (Request::Move { queue: from.queue, to, filter: from.filter }, "Moved")
        }
        Command::Requeue(Selection { queue, filter }) => {
            (Request::Requeue { queue, filter }, "Requeued")
        }
        Command::Purge { from, yes } => (Request::purge(from.queue, from.filter, yes), "Purged"),
    };
    client.ask(&request, |reply| match reply {
        Reply::Count(all) => {
            bail!(Usage(format!("this deletes {} permanently; add --yes", count(all, "FlowFile"))))
        }
        Reply::Changed { count: all, to } => {
            let to = to.map_or(String::new(), |to| format!(" to {to}"));
            Ok(writeln!(io::stdout(), "{verb} {}{to}.", count(all, "FlowFile"))?)
        }
        _ => Ok(()),
    })?;
    Ok(Exit::Done)
}

fn list(client: Client, request: &Request, end: u64, json: bool) -> Result<Exit> {
    let out = &mut io::stdout().lock();
    let mut rows = vec![["ID", "SIZE", "ENTERED", "FILENAME", "ERROR"].map(String::from)];
    let mut has_more = false;
    client.ask(request, |reply| {
        match reply {
            Reply::FlowFile(it) if json => writeln!(out, "{}", serde_json::to_string(&it)?)?,
            Reply::FlowFile(mut it) => {
                let name = it.attributes.swap_remove("filename").unwrap_or_default();
                let error = it.attributes.swap_remove("error.message").unwrap_or_default();
                rows.push([it.id.to_string(), size(it.size), it.entered, name, error]);
            }
            _ => has_more = true,
        }
        Ok(())
    })?;
    if !json {
        print::table(out, &rows, &[0, 1])?;
    }
    if has_more {
        eprintln!("There are more FlowFiles. To list them, use --offset {end}.");
    }
    Ok(Exit::Done)
}

fn show(client: Client, queue: String, id: Option<String>, raw: bool) -> Result<Exit> {
    let out = &mut io::stdout().lock();
    let missing = match &id {
        Some(id) => format!("{queue} holds no FlowFile {id}"),
        None => format!("{queue} holds nothing"),
    };
    let filter = Filter { ids: id.into_iter().collect(), condition: None };
    let content = if raw { u64::MAX } else { SHOWN_BYTES };
    let mut found = None;
    let mut start = Vec::new();
    client.ask(&Request::List { queue, filter, offset: 0, limit: 1, content }, |reply| {
        match reply {
            Reply::FlowFile(it) if raw => found = Some(it.size),
            Reply::FlowFile(it) => {
                let mut rows = vec![
                    ["id".into(), it.id.to_string()],
                    ["entered".into(), it.entered],
                    ["size".into(), size(it.size)],
                ];
                rows.extend(it.attributes.into_iter().map(|(name, value)| [name, value]));
                print::table(out, &rows, &[])?;
                found = Some(it.size);
            }
            Reply::Content(part) if raw => out.write_all(&part)?,
            Reply::Content(part) => start.extend(part),
            Reply::Damaged(why) => bail!(why),
            _ => {}
        }
        Ok(())
    })?;
    let size = found.context(missing)?;
    if !raw && size > 0 {
        writeln!(out)?;
        for line in String::from_utf8_lossy(&start).lines() {
            writeln!(out, "{}", without_controls(line))?;
        }
        if size > SHOWN_BYTES {
            eprintln!("This is only the start of the content. To print all of it, use --content.");
        }
    }
    Ok(Exit::Done)
}

fn export(client: Client, Selection { queue, filter }: Selection, folder: &Path) -> Result<Exit> {
    let mut open = None::<(PathBuf, File)>;
    let mut exported = 0;
    let mut exit = Exit::Done;
    let request = Request::List { queue, filter, offset: 0, limit: u64::MAX, content: u64::MAX };
    client.ask(&request, |reply| {
        let written = match (reply, &mut open) {
            // Files are named by UUID, since an attribute could name any path.
            (Reply::FlowFile(it), _) => create_private_folder(folder).and_then(|()| {
                let path = folder.join(&it.uuid);
                let attributes = serde_json::to_string_pretty(&it.attributes)? + "\n";
                create_private_file(&path.with_extension("json"))?
                    .write_all(attributes.as_bytes())?;
                exported += 1;
                create_private_file(&path).map(|file| open = Some((path, file)))
            }),
            (Reply::Content(part), Some((_, file))) => file.write_all(&part),
            (Reply::Damaged(why), Some((path, _))) => {
                eprintln!("error: no content for {}: {why}", path.display());
                exported -= 1;
                exit = Exit::Failed;
                fs::remove_file(path)
            }
            _ => Ok(()),
        };
        written.with_context(|| format!("cannot write to {}", folder.display()))
    })?;
    writeln!(io::stdout(), "Exported {} to {}.", count(exported, "FlowFile"), folder.display())?;
    Ok(exit)
}
