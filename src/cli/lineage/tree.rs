//! A lineage as a tree of text. A merged FlowFile is listed under the last of its members.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use crate::cli::print::{count, number, size};
use crate::flow::words::without_controls;
use crate::history::{Event, Lineage, LineageStep, Relative};

/// How much of a value, and of a flow's hash, is shown.
const VALUE_CHARS: usize = 100;
const VERSION_CHARS: usize = 8;
/// Generations past this many are indented no further.
const MOST_INDENT_CHARS: usize = 90;

pub(super) fn write(out: &mut impl Write, lineage: &Lineage) -> io::Result<()> {
    let shown = BTreeSet::from_iter(lineage.flowfiles.iter().map(|it| it.id));
    let is_shown = |id: &&u64| shown.contains(id);
    let mut below: BTreeMap<Option<u64>, Vec<&Relative>> = BTreeMap::new();
    for relative in &lineage.flowfiles {
        let parent = relative.parents.iter().filter(is_shown).max().copied();
        below.entry(parent).or_default().push(relative);
    }
    let roots = below.remove(&None).unwrap_or_default().into_iter();
    let mut open: Vec<_> = roots.rev().map(|root| (root, String::new(), String::new())).collect();
    while let Some((relative, lead, indent)) = open.pop() {
        let mark = if relative.id == lineage.id { "  <--" } else { "" };
        writeln!(out, "{lead}#{} {}{mark}", relative.id, relative.uuid)?;
        let children = below.remove(&Some(relative.id)).unwrap_or_default();
        let rail = if children.is_empty() { ' ' } else { '│' };
        for line in lines(relative) {
            writeln!(out, "{indent}{rail} {}", without_controls(&line))?;
        }
        for (from_end, child) in children.into_iter().rev().enumerate() {
            let (branch, rail) =
                if from_end == 0 { ("└─ ", "   ") } else { ("├─ ", "│  ") };
            let rail = if indent.chars().count() < MOST_INDENT_CHARS { rail } else { "" };
            open.push((child, format!("{indent}{branch}"), format!("{indent}{rail}")));
        }
    }
    lineage.cut.iter().try_for_each(|why| writeln!(out, "Cut short: {why}"))
}

fn lines(relative: &Relative) -> Vec<String> {
    let mut lines = Vec::new();
    for (at, step) in relative.steps.iter().enumerate() {
        if relative.more_steps > 0 && at == relative.steps.len() / 2 {
            lines.push(format!("... {}", count(relative.more_steps, "more step")));
        }
        let version = step.version.as_deref().and_then(|it| it.get(..VERSION_CHARS));
        let version = version.map_or(String::new(), |version| format!(" @{version}"));
        let event = describe(step, relative);
        lines.push(format!("{} step {}  {}{version}  {event}", step.time, step.step, step.by));
        lines.extend(step.changes.iter().map(|(name, value)| match value {
            Some(value) if value.chars().nth(VALUE_CHARS).is_some() => {
                format!("    {name} = {}...", value.chars().take(VALUE_CHARS).collect::<String>())
            }
            Some(value) => format!("    {name} = {value}"),
            None => format!("    {name} removed"),
        }));
    }
    lines.extend(relative.waiting_in.iter().map(|queue| format!("now in {queue}")));
    if relative.erased {
        lines.push("a purge erased its attributes and content from the history".into());
    }
    if relative.more_children > 0 {
        let noun = if relative.more_children == 1 { "child" } else { "children" };
        let failed = match relative.more_failed {
            0 => String::new(),
            failed => format!(", of which {} failed", number(failed)),
        };
        let more = number(relative.more_children);
        lines.push(format!("... {more} more {noun}{failed}; see --limit"));
    }
    lines
}

/// Such as "modified, 12 B -> success".
fn describe(step: &LineageStep, relative: &Relative) -> String {
    let mut text = match step.event {
        Event::Received if let Some(place) = &step.place => format!("received from {place}"),
        Event::Sent if let Some(place) = &step.place => format!("sent to {place}"),
        Event::Merged => format!("merged into #{}", step.merged_into.unwrap_or_default()),
        Event::Joined => {
            let members = relative.parents.len() as u64 + relative.more_parents;
            format!("joined from {}", count(members, "FlowFile"))
        }
        event => format!("{event:?}").to_lowercase(),
    };
    text.extend(step.size.map(|bytes| format!(", {}", size(bytes))));
    match (&step.relationship, &step.to) {
        (Some(relationship), Some(_)) => text + " -> " + relationship,
        (None, Some(queue)) => text + " -> " + queue,
        (Some(relationship), None) if step.event == Event::Dropped => text + " at " + relationship,
        (Some(relationship), None) if step.event != Event::Sent => {
            text + ", dropped at " + relationship
        }
        _ => text,
    }
}
