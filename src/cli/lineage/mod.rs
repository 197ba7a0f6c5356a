//! `flowfile lineage`.

mod tree;

use std::io::{self, Write};

use anyhow::{Result, bail};

use super::data_dir::DataDir;
use super::{Exit, Usage};
use crate::control::{Reply, Request, ask};
use crate::flow::words::quoted;

/// Show where a FlowFile came from and where it went
///
/// It reads the store's history, whether or not an engine is running.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("which").required(true).multiple(true))]
pub(super) struct Args {
    /// The number or UUID of a FlowFile
    #[arg(value_name = "ID", group = "which", conflicts_with_all = ["attributes", "condition"])]
    ids: Vec<String>,
    /// Find those that had this attribute, such as filename=a.csv. It can be repeated
    #[arg(long = "attr", value_name = "NAME=VALUE", group = "which")]
    attributes: Vec<String>,
    /// Find those for which this gave true, such as '${total:gt(100)}'
    #[arg(long = "where", value_name = "EXPR", group = "which")]
    condition: Option<String>,
    /// Show so many matches, children of one FlowFile and members of one merge
    #[arg(long, default_value_t = 10, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=10_000))]
    limit: u64,
    /// Print a line of JSON for each lineage
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    data_dir: DataDir,
}

pub(super) fn run(
    Args { mut ids, attributes, condition, limit, json, data_dir }: Args,
) -> Result<Exit> {
    let dir = &data_dir.path;
    let out = &mut io::stdout().lock();
    let mut has_more = false;
    if ids.is_empty() {
        let pair = |pair: &String| match pair.split_once('=') {
            Some((name, value)) => Ok((name.into(), value.into())),
            None => {
                Err(Usage(format!("`--attr` takes `NAME=VALUE`, and {} has no `=`", quoted(pair))))
            }
        };
        let attributes = attributes.iter().map(pair).collect::<Result<_, _>>()?;
        ask(dir, &Request::Find { attributes, condition, limit }, &mut |reply| {
            match reply {
                Reply::FlowFile(found) => ids.push(found.id.to_string()),
                _ => has_more = true,
            }
            Ok(())
        })?;
    }
    if ids.is_empty() {
        bail!("no FlowFile in the history or in a queue matches");
    }
    for (at, id) in ids.into_iter().enumerate() {
        ask(dir, &Request::Lineage { id, limit }, &mut |reply| {
            match reply {
                Reply::Lineage(lineage) if json => {
                    writeln!(out, "{}", serde_json::to_string(&lineage)?)?
                }
                Reply::Lineage(lineage) => {
                    out.write_all(if at > 0 { b"\n" } else { b"" })?;
                    tree::write(out, &lineage)?;
                }
                _ => {}
            }
            Ok(())
        })?;
    }
    if has_more {
        eprintln!("Older FlowFiles match too: raise --limit.");
    }
    Ok(Exit::Done)
}
