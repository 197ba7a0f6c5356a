//! `flowfile processors`.

use std::io::Write;

use super::{Exit, Usage};
use crate::control::unknown;
use crate::flow::words::columns;
use crate::processor::Registry;
use crate::reference::{Entry, page};

/// List the processor types and service types, or describe one type
#[derive(clap::Args)]
pub(super) struct Args {
    /// The type to describe, such as GetFile
    #[arg(value_name = "TYPE")]
    kind: Option<String>,
    /// Print the whole reference, as Markdown
    #[arg(long, conflicts_with = "kind")]
    markdown: bool,
}

pub(super) fn run(args: Args, registry: &Registry) -> anyhow::Result<Exit> {
    let text = match &args.kind {
        Some(name) => describe(&find(name, registry)?),
        None if args.markdown => page(registry),
        None => {
            let entries = Entry::all(registry);
            let rows: Vec<_> = entries.map(|it| [it.name.into(), it.summary().into()]).collect();
            columns("", &rows) + "\n`flowfile processors TYPE` describes one.\n"
        }
    };
    std::io::stdout().write_all(text.as_bytes())?;
    Ok(Exit::Done)
}

fn find(name: &str, registry: &Registry) -> Result<Entry, Usage> {
    let service = || registry.service(name).map(Entry::of_service);
    registry.get(name).map(Entry::of).or_else(service).ok_or_else(|| {
        let names = registry.types().map(|it| it.name).chain(registry.services().map(|it| it.name));
        Usage(unknown("processor type", name, names, "`flowfile processors` lists the types"))
    })
}

fn describe(entry: &Entry) -> String {
    let mut text = format!("{}\n\n{}\n", entry.name, entry.description);
    if !entry.properties.is_empty() {
        text += "\nProperties\n";
    }
    for property in &entry.properties {
        let default = match &property.default {
            _ if property.required => "; required".into(),
            Some(default) => format!("; default `{default}`"),
            None => String::new(),
        };
        text += &format!("  {} ({}{default})\n", property.name, property.kind);
        text += &format!("      {}\n", property.meaning);
    }
    text += "\nExample\n";
    text.extend(entry.example.lines().map(|line| format!("  {line}\n")));
    text += &format!("\n{}\n", entry.input);
    let rows = entry.relationships.iter().map(|it| [it.name.clone(), it.what.clone()]);
    text + &columns("  ", &rows.collect::<Vec<_>>())
}
