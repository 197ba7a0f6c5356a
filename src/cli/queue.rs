//! `flowfile queue`.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::data_dir::DataDir;
use super::table::{self, count, size};
use super::{Exit, Usage, status};
use crate::control::{Filter, Listed, Reply, Request, ask, ask_with};
use crate::flow::words::without_controls;
use crate::processor::Registry;
use crate::store::disk::{create_private_file, create_private_folder};

/// How much content `show` prints as text.
const SHOWN_BYTES: u64 = 64 << 10;

/// Look into queues, and move or delete what they hold
///
/// A queue is named FLOW/FROM.RELATIONSHIP:TO, and a dead-letter queue FLOW/PROCESSOR.failure.
/// All of this works whether or not an engine is running.
#[derive(clap::Args)]
pub(super) struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    data_dir: DataDir,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List a queue's FlowFiles in its order, or else the queues
    List {
        queue: Option<String>,
        #[command(flatten)]
        choice: Choice,
        /// Skip so many
        #[arg(long, default_value_t = 0, value_name = "N")]
        offset: u64,
        /// List so many at most
        #[arg(long, default_value_t = 50, value_name = "N")]
        limit: u64,
        /// Print a line of JSON for each, with all its attributes
        #[arg(long)]
        json: bool,
    },
    /// Show one FlowFile's attributes and content
    Show {
        queue: String,
        /// Its number or UUID [default: the first in the queue]
        id: Option<String>,
        /// Print only the content, byte for byte
        #[arg(long)]
        content: bool,
    },
    /// Copy FlowFiles to a folder: the content as UUID, and the attributes as UUID.json
    Export {
        queue: String,
        folder: PathBuf,
        #[command(flatten)]
        choice: Choice,
    },
    /// Move FlowFiles to the end of another queue
    Move {
        queue: String,
        to: String,
        #[command(flatten)]
        choice: Choice,
    },
    /// Give dead letters back to the processor that made them, and of invalid records only those
    Requeue {
        queue: String,
        #[command(flatten)]
        choice: Choice,
    },
    /// Delete FlowFiles for good, from the history too
    Purge {
        queue: String,
        #[command(flatten)]
        choice: Choice,
        /// Go ahead. Without this it only says how many would go
        #[arg(long)]
        yes: bool,
    },
}

#[derive(clap::Args)]
struct Choice {
    /// Only those for which this gives true, such as '${fileSize:gt(0)}'
    #[arg(long = "where", value_name = "EXPR")]
    condition: Option<String>,
    /// Only the one with this number or UUID. It can be repeated
    #[arg(long = "id", value_name = "ID")]
    ids: Vec<String>,
}

impl From<Choice> for Filter {
    fn from(Choice { condition, ids }: Choice) -> Self {
        Self { ids, condition }
    }
}

pub(super) fn run(args: Args, registry: &Registry) -> Result<Exit> {
    let dir = &args.data_dir.path;
    let out = &mut io::stdout().lock();
    let (request, verb) = match args.command {
        Command::List { queue: None, json, .. } => return status::show(dir, json),
        Command::List { queue: Some(queue), choice, offset, limit, json } => {
            let request = Request::List { queue, filter: choice.into(), offset, limit, content: 0 };
            return list(dir, &request, offset.saturating_add(limit), json, out);
        }
        Command::Show { queue, id, content } => return show(dir, queue, id, content, out),
        Command::Export { queue, folder, choice } => {
            return export(dir, queue, choice.into(), &folder, out);
        }
        Command::Move { queue, to, choice } => {
            (Request::Move { queue, to, filter: choice.into() }, "Moved")
        }
        Command::Requeue { queue, choice } => {
            (Request::Requeue { queue, filter: choice.into() }, "Requeued")
        }
        Command::Purge { queue, choice, yes: true } => {
            (Request::Purge { queue, filter: choice.into() }, "Purged")
        }
        Command::Purge { queue, choice, yes: false } => {
            (Request::Count { queue, filter: choice.into() }, "")
        }
    };
    ask_with(Some(registry), dir, &request, &mut |reply| match reply {
        Reply::Count(all) => {
            bail!(Usage(format!("this deletes {} for good; add --yes", count(all, "FlowFile"))))
        }
        Reply::Changed { count: all, to } => {
            let to = to.map_or(String::new(), |to| format!(" to {to}"));
            Ok(writeln!(out, "{verb} {}{to}.", count(all, "FlowFile"))?)
        }
        _ => Ok(()),
    })?;
    Ok(Exit::Done)
}

fn list(dir: &Path, request: &Request, end: u64, json: bool, out: &mut impl Write) -> Result<Exit> {
    let mut rows = vec![["ID", "SIZE", "ENTERED", "FILENAME", "ERROR"].map(String::from).to_vec()];
    let mut has_more = false;
    ask(dir, request, &mut |reply| {
        match reply {
            Reply::FlowFile(it) if json => writeln!(out, "{}", serde_json::to_string(&it)?)?,
            Reply::FlowFile(Listed { id, size: bytes, entered, mut attributes, .. }) => {
                let [name, error] = ["filename", "error.message"]
                    .map(|it| attributes.swap_remove(it).unwrap_or_default());
                rows.push(vec![id.to_string(), size(bytes), entered, name, error]);
            }
            _ => has_more = true,
        }
        Ok(())
    })?;
    if !json {
        table::write(out, &rows, &[0, 1])?;
    }
    if has_more {
        eprintln!("There are more: go on with --offset {end}.");
    }
    Ok(Exit::Done)
}

fn show(
    dir: &Path,
    queue: String,
    id: Option<String>,
    raw: bool,
    out: &mut impl Write,
) -> Result<Exit> {
    let missing = format!(
        "{queue} holds {}",
        id.as_ref().map_or("nothing".into(), |id| format!("no FlowFile {id}"))
    );
    let filter = Filter { ids: id.into_iter().collect(), condition: None };
    let content = if raw { u64::MAX } else { SHOWN_BYTES };
    let mut found = None;
    let mut start = Vec::new();
    ask(dir, &Request::List { queue, filter, offset: 0, limit: 1, content }, &mut |reply| {
        match reply {
            Reply::FlowFile(it) if raw => found = Some(it.size),
            Reply::FlowFile(it) => {
                let facts = [
                    ("id".into(), it.id.to_string()),
                    ("entered".into(), it.entered),
                    ("size".into(), size(it.size)),
                ];
                let rows: Vec<_> = facts
                    .into_iter()
                    .chain(it.attributes)
                    .map(|(name, value)| vec![name, value])
                    .collect();
                table::write(out, &rows, &[])?;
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
        String::from_utf8_lossy(&start)
            .lines()
            .try_for_each(|it| writeln!(out, "{}", without_controls(it)))?;
        if size > SHOWN_BYTES {
            eprintln!("That is only the start: --content prints it all.");
        }
    }
    Ok(Exit::Done)
}

fn export(
    dir: &Path,
    queue: String,
    filter: Filter,
    folder: &Path,
    out: &mut impl Write,
) -> Result<Exit> {
    let mut open = None::<(PathBuf, File)>;
    let mut exported = 0;
    let mut exit = Exit::Done;
    let request = Request::List { queue, filter, offset: 0, limit: u64::MAX, content: u64::MAX };
    ask(dir, &request, &mut |reply| {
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
                exported = exported - 1;
                exit = Exit::Failed;
                fs::remove_file(path)
            }
            _ => Ok(()),
        };
        written.with_context(|| format!("cannot write to {}", folder.display()))
    })?;
    writeln!(out, "Exported {} to {}.", count(exported, "FlowFile"), folder.display())?;
    Ok(exit)
}
