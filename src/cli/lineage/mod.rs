//! `flowfile lineage`.

mod tree;

use std::collections::BTreeSet;
use std::io::{self, Write};

use anyhow::{Result, bail};

use super::open::{self, Open};
use super::{DataDir, Exit, Usage};
use crate::control::{Reply, Request};
use crate::diagram::groups::levels;
use crate::flow::words::quoted;
use crate::processor::Registry;

/// Show where a FlowFile came from and where it went
///
/// The command reads the store's history. It works whether or not an engine is running. The steps
/// that a FlowFile took in an instance of a sub-flow are one line, except for a step that failed.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("which").required(true).multiple(true))]
pub(super) struct Args {
    /// The number or UUID of a FlowFile
    #[arg(value_name = "ID", group = "which", conflicts_with_all = ["attributes", "condition"])]
    ids: Vec<String>,
    /// Find the FlowFiles that had this attribute, such as filename=a.csv. Repeat it to require more
    #[arg(long = "attr", value_name = "NAME=VALUE", group = "which")]
    attributes: Vec<String>,
    /// Find the FlowFiles for which this expression was true, such as '${total:gt(100)}'
    #[arg(long = "where", value_name = "EXPR", group = "which")]
    condition: Option<String>,
    /// Show at most this many matches, children of each FlowFile, and members of each merge
    #[arg(long, default_value_t = 10, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=10_000))]
    limit: u64,
    /// Print a line of JSON for each lineage, with every step
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    open: Open,
    #[command(flatten)]
    data_dir: DataDir,
}

pub(super) fn run(args: Args, registry: &Registry) -> Result<Exit> {
    let Args { mut ids, attributes, condition, limit, json, open, data_dir } = args;
    let client = data_dir.client(registry);
    let out = &mut io::stdout().lock();
    let mut has_more = false;
    if ids.is_empty() {
        let pair = |pair: &String| match pair.split_once('=') {
            Some((name, value)) => Ok((name.into(), value.into())),
            None => Err(Usage(format!("`--attr` takes `NAME=VALUE`; {} has no `=`", quoted(pair)))),
        };
        let attributes = attributes.iter().map(pair).collect::<Result<_, _>>()?;
        client.ask(&Request::Find { attributes, condition, limit }, |reply| {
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
    let mut closed = None;
    for (at, id) in ids.into_iter().enumerate() {
        client.ask(&Request::Lineage { id, limit }, |reply| {
            let Reply::Lineage(lineage) = reply else { return Ok(()) };
            if json {
                return Ok(writeln!(out, "{}", serde_json::to_string(&lineage)?)?);
            } else if at > 0 {
                writeln!(out)?;
            }
            let steps = lineage.flowfiles.iter().flat_map(|it| &it.steps);
            let homes = steps.filter_map(|step| step.instance.as_deref());
            let instances = Vec::from_iter(BTreeSet::from_iter(homes.flat_map(levels)));
            let opened = open.among(&instances);
            if closed.is_none() {
                closed = instances.iter().find_map(|it| opened.closed_around(it)).map(open::hint);
            }
            Ok(tree::write(out, &lineage, &opened)?)
        })?;
    }
    if let Some(hint) = closed {
        writeln!(out, "\n{hint}")?;
    }
    if has_more {
        eprintln!("Older FlowFiles match too. To see them, raise --limit.");
    }
    Ok(Exit::Done)
}
