//! The imported flow as text.

use std::fmt::Write;
use std::ops::Range;

use super::yaml::{self, Yaml, map};
use crate::flow::words::without_controls;

#[derive(Default)]
pub(super) struct Document {
    pub name: String,
    pub description: String,
    pub parameters: Yaml,
    pub services: Vec<Entry>,
    pub steps: Vec<Entry>,
    pub connections: Vec<Yaml>,
    pub processors: usize,
    pub marked_processors: usize,
}

/// A step or a service.
#[derive(Default)]
pub(super) struct Entry {
    pub name: String,
    pub body: Yaml,
    /// The name of its group in NiFi, unless it was added.
    pub group: String,
    /// The nodes that it stands for, or serves.
    pub nodes: Vec<usize>,
    pub notes: Vec<String>,
    pub refusal: Option<String>,
    /// Whether it is written as a comment.
    pub is_disabled: bool,
}

/// Something that is said about one step.
pub(crate) struct Remark {
    pub step: String,
    pub text: String,
}

/// Which nodes each stretch of the text is for, in order.
#[derive(Default)]
pub(super) struct Owners<'a>(Vec<(Range<usize>, &'a [usize])>);

impl Owners<'_> {
    pub fn at(&self, offset: usize) -> &[usize] {
        let found = self.0.get(self.0.partition_point(|(range, _)| range.end <= offset));
        found.filter(|(range, _)| range.contains(&offset)).map_or(&[], |(_, nodes)| nodes)
    }
}

impl Entry {
    pub fn new(name: String, body: Yaml) -> Self {
        Self { name, body, ..Self::default() }
    }

    fn write<'a>(&'a self, out: &mut String, owners: &mut Owners<'a>) {
        for note in &self.notes {
            _ = writeln!(out, "  # Note: {}.", without_controls(note));
        }
        let mut text = format!("{}:\n", yaml::key(&self.name));
        self.body.write_entries(2, &mut text);
        let start = out.len();
        let lead = if self.is_disabled { "  # " } else { "  " };
        for line in text.split_inclusive('\n') {
            *out += if line == "\n" { lead.trim_end() } else { lead };
            *out += line;
        }
        if self.refusal.is_none() {
            owners.0.push((start..out.len(), &self.nodes));
        }
    }
}

impl Document {
    pub fn write(&self) -> (String, Owners<'_>) {
        let mut out = String::new();
        let mut owners = Owners::default();
        let description = Some(self.description.as_str()).filter(|it| !it.is_empty());
        map! {"version" => 1, "name" => &*self.name, "description" => description, "check" => "lenient"}
            .write_entries(0, &mut out);
        if !self.parameters.is_empty() {
            out += "\nparameters:\n";
            self.parameters.write_entries(2, &mut out);
        }
        if !self.services.is_empty() {
            out += "\nservices:\n";
            self.services.iter().for_each(|service| service.write(&mut out, &mut owners));
        }
        out += "\nprocessors:\n";
        let groups = || self.steps.iter().map(|it| it.group.as_str()).filter(|it| !it.is_empty());
        let mut group = groups().next().filter(|first| groups().all(|other| other == *first));
        for (at, step) in self.steps.iter().enumerate() {
            out += if at == 0 { "" } else { "\n" };
            if !step.group.is_empty() && group.replace(&step.group) != Some(&step.group) {
                _ = writeln!(out, "  # --- {} ---", without_controls(step.group.trim()));
            }
            step.write(&mut out, &mut owners);
        }
        if !self.connections.is_empty() {
            out += "\nconnections:\n";
            self.connections.iter().for_each(|connection| connection.write("-", 2, &mut out));
        }
        (out, owners)
    }

    /// Why each marked step is, and the notes on the others.
    pub fn remarks(&self) -> (Vec<Remark>, Vec<Remark>) {
        let remark = |step: &Entry, text: &String| Remark {
            step: step.name.clone(),
            text: without_controls(text),
        };
        let active = self.steps.iter().filter(|step| !step.is_disabled);
        let marked = active.flat_map(|step| step.refusal.iter().map(move |it| remark(step, it)));
        let notes =
            self.steps.iter().flat_map(|step| step.notes.iter().map(move |it| remark(step, it)));
        (marked.collect(), notes.collect())
    }
}
