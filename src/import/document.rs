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
    pub services: Vec<Block>,
    pub steps: Vec<Block>,
    pub connections: Vec<Yaml>,
    pub processors: usize,
    pub marked_processors: usize,
}

/// A step or a service.
#[derive(Default)]
pub(super) struct Block {
    pub name: String,
    pub body: Yaml,
    /// The name of its group in NiFi. Empty for a step that the importer added.
    pub group: String,
    /// The node that a step came from, or the nodes that use a service.
    pub nodes: Vec<usize>,
    pub notes: Vec<String>,
    pub refusal: Option<String>,
    /// Whether it is written as a comment.
    pub is_disabled: bool,
}

/// A note on a step, or the reason why the step is marked.
pub(crate) struct Remark {
    pub step: String,
    pub text: String,
}

/// The nodes behind each range of the text, in order. It leads from a finding to the nodes to mark.
#[derive(Default)]
pub(super) struct Owners<'a>(Vec<(Range<usize>, &'a [usize])>);

impl Owners<'_> {
    pub fn at(&self, offset: usize) -> &[usize] {
        let found = self.0.get(self.0.partition_point(|(range, _)| range.end <= offset));
        found.filter(|(range, _)| range.contains(&offset)).map_or(&[], |(_, nodes)| nodes)
    }
}

impl Block {
    pub fn new(name: String, body: Yaml) -> Self {
        Self { name, body, ..Self::default() }
    }

    /// A step that has no properties.
    pub fn described(name: &str, kind: &str, description: &str) -> Self {
        Self::new(name.into(), map! {"type" => kind, "description" => description})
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
        // Each group gets a heading, unless the flow has only one.
        let groups = || self.steps.iter().map(|it| it.group.as_str()).filter(|it| !it.is_empty());
        let mut group = groups().next().filter(|first| groups().all(|other| other == *first));
        for (at, step) in self.steps.iter().enumerate() {
            out += if at == 0 { "" } else { "\n" };
            if !step.group.is_empty() && group != Some(&step.group) {
                group = Some(&step.group);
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

    /// The reason for each marked step, and the notes on the other steps.
    pub fn remarks(&self) -> (Vec<Remark>, Vec<Remark>) {
        let mut marked = Vec::new();
        let mut notes = Vec::new();
        for step in &self.steps {
            let remark =
                |it: &String| Remark { step: step.name.clone(), text: without_controls(it) };
            marked.extend(step.refusal.iter().filter(|_| !step.is_disabled).map(remark));
            notes.extend(step.notes.iter().map(remark));
        }
        (marked, notes)
    }
}
