//! `flowfile processors`.

use std::io::Write;

use anyhow::bail;

use super::{Exit, Usage};
use crate::flow::words::{closest, columns, quoted};
use crate::processor::Registry;
use crate::reference::{Entry, page};

/// List the types of processor and of service, or describe one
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

fn find(name: &str, registry: &Registry) -> anyhow::Result<Entry> {
    let service = || registry.service(name).map(Entry::of_service);
    let Some(found) = registry.get(name).map(Entry::of).or_else(service) else {
        let names = registry.types().map(|it| it.name).chain(registry.services().map(|it| it.name));
        let help = match closest(name, names) {
            Some(likely) => format!("did you mean `{likely}`?"),
            None => "`flowfile processors` lists them".into(),
        };
        bail!(Usage(format!("there is no processor type {}; {help}", quoted(name))));
    };
    Ok(found)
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
        let name = &property.name;
        let kind = &property.kind;
        text += &format!("  {name} ({kind}{default})\n      {}\n", property.meaning);
    }
    text += "\nExample\n";
    text.extend(entry.example.lines().map(|line| format!("  {line}\n")));
    text += &format!("\n{}\n", entry.input);
    let rows = entry.relationships.iter().map(|it| [it.name.clone(), it.what.clone()]);
    text + &columns("  ", &rows.collect::<Vec<_>>())
}
