//! A lineage as a tree of text. A merged FlowFile is listed under the last of its members.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use indexmap::{IndexMap, IndexSet};

use crate::cli::print::{count, number, size};
use crate::diagram::groups::Opened;
use crate::flow::words::without_controls;
use crate::history::{Event, Lineage, LineageStep, Relative};
use crate::processor::Relationship;

/// How much of a value, and of a flow's hash, is shown.
const VALUE_CHARS: usize = 100;
const VERSION_CHARS: usize = 8;
/// Generations past this many are indented no further.
const MOST_INDENT_CHARS: usize = 90;

pub(super) fn write(out: &mut impl Write, lineage: &Lineage, opened: &Opened) -> io::Result<()> {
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
        for line in lines(relative, opened) {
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

fn lines(relative: &Relative, opened: &Opened) -> Vec<String> {
    let is_same_group = |a: &LineageStep, b: &LineageStep| {
        let group = closed_around(a, opened);
        group.is_some() && group == closed_around(b, opened) && a.version == b.version
    };
    let mut lines = Vec::new();
    let gap = if relative.more_steps > 0 { relative.steps.len() / 2 } else { 0 };
    let (before, after) = relative.steps.split_at(gap);
    for steps in before.chunk_by(is_same_group) {
        lines.extend(step_lines(steps, relative, opened));
    }
    if relative.more_steps > 0 {
        lines.push(format!("... {}", count(relative.more_steps, "more step")));
    }
    for steps in after.chunk_by(is_same_group) {
        lines.extend(step_lines(steps, relative, opened));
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

/// The closed instance that stands for a step. A step that went wrong is always shown itself.
fn closed_around<'a>(step: &'a LineageStep, opened: &Opened) -> Option<&'a str> {
    let went_wrong = step.event == Event::Expired
        || matches!(
            step.relationship.as_deref(),
            Some(Relationship::FAILURE | Relationship::INVALID)
        );
    opened.closed_around(step.instance.as_deref().filter(|_| !went_wrong)?)
}

/// One step, or those that follow each other in a closed instance, and the attributes that changed.
fn step_lines(steps: &[LineageStep], relative: &Relative, opened: &Opened) -> Vec<String> {
    let (Some(first), Some(last)) = (steps.first(), steps.last()) else { return Vec::new() };
    let numbers = match steps {
        [_] => format!("step {}", first.step),
        _ => format!("steps {} to {}", first.step, last.step),
    };
    let by = match closed_around(first, opened) {
        Some(instance) => format!("{instance} (instance)"),
        None => first.by.clone(),
    };
    let version = first.version.as_deref().and_then(|it| it.get(..VERSION_CHARS));
    let version = version.map_or(String::new(), |version| format!(" @{version}"));
    let events: IndexSet<_> = steps.iter().map(|step| event(step, relative)).collect();
    let mut text = Vec::from_iter(events).join(", ");
    let bytes = steps.iter().rev().find_map(|step| step.size);
    text.extend(bytes.map(|bytes| format!(", {}", size(bytes))));
    let mut lines =
        vec![format!("{} {numbers}  {by}{version}  {}", first.time, with_outcome(text, last))];
    let changes: IndexMap<_, _> = steps.iter().flat_map(|step| &step.changes).collect();
    lines.extend(changes.into_iter().map(|(name, value)| match value {
        Some(value) if value.chars().nth(VALUE_CHARS).is_some() => {
            format!("    {name} = {}...", value.chars().take(VALUE_CHARS).collect::<String>())
        }
        Some(value) => format!("    {name} = {value}"),
        None => format!("    {name} removed"),
    }));
    lines
}

fn event(step: &LineageStep, relative: &Relative) -> String {
    match step.event {
        Event::Received if let Some(place) = &step.place => format!("received from {place}"),
        Event::Sent if let Some(place) = &step.place => format!("sent to {place}"),
        Event::Merged => format!("merged into #{}", step.merged_into.unwrap_or_default()),
        Event::Joined => {
            let members = relative.parents.len() as u64 + relative.more_parents;
            format!("joined from {}", count(members, "FlowFile"))
        }
        event => format!("{event:?}").to_lowercase(),
    }
}

/// `text`, and then where `step` sent the FlowFile, as in "modified, 12 B -> success".
fn with_outcome(text: String, step: &LineageStep) -> String {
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
