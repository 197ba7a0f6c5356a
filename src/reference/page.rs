//! The reference page, `docs/processors.md`.

use super::Entry;
use crate::processor::Registry;

const INTRODUCTION: &str = "\
# Processors and services

<!-- Made by `flowfile processors --markdown`, from the doc comments in src/steps/ and src/connectors/. -->

`flowfile processors TYPE` prints any of these entries. [The flow language](language.md) describes
the kinds of value, and the keys that every processor has. Any value can be a `#{parameter}`; only a
template, a path template or a condition can contain a `${...}`. [Formats](formats.md) lists the keys of a
reader and a writer.

| Type | Purpose |
|---|---|
";

/// Every type in `registry`, as Markdown.
pub(crate) fn page(registry: &Registry) -> String {
    let entries: Vec<_> = Entry::all(registry).collect();
    let mut text = INTRODUCTION.to_owned();
    for entry in &entries {
        text +=
            &row([&format!("[{}](#{})", entry.name, entry.name.to_lowercase()), entry.summary()]);
    }
    text.extend(entries.iter().map(section));
    text
}

fn section(entry: &Entry) -> String {
    let mut text = format!("\n## {}\n\n{}\n", entry.name, entry.description);
    if !entry.properties.is_empty() {
        text += "\n| Property | Value | Default | Meaning |\n|---|---|---|---|\n";
    }
    for property in &entry.properties {
        let default = match &property.default {
            _ if property.required => "required".into(),
            Some(default) => format!("`{default}`"),
            None => String::new(),
        };
        text +=
            &row([&format!("`{}`", property.name), &property.kind, &default, &property.meaning]);
    }
    text += &format!("\n```yaml\n{}```\n\n{}\n", entry.example, entry.input);
    if !entry.relationships.is_empty() {
        text += "\n| Relationship | FlowFiles |\n|---|---|\n";
    }
    text.extend(entry.relationships.iter().map(|it| row([&format!("`{}`", it.name), &it.what])));
    text
}

fn row<const N: usize>(cells: [&str; N]) -> String {
    format!("| {} |\n", cells.map(|cell| cell.replace('|', "\\|")).join(" | "))
}
