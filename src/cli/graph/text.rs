//! The formats that another program lays out. Nodes are identified by number, so that a user's
//! text appears only inside quoted labels.

use crate::diagram::{Diagram, Frame, Node};
use crate::processor::Role;

/// How a format writes nodes and frames.
struct Syntax {
    node: fn(usize, &Node) -> String,
    frame_start: fn(usize, &Frame) -> String,
    frame_end: &'static str,
}

impl Syntax {
    /// A line for each node in the frame `within`, and then the frames in it with their own lines.
    fn members(&self, diagram: &Diagram, within: Option<usize>, indent: &str) -> String {
        let mut text = String::new();
        for (index, node) in diagram.nodes.iter().enumerate().filter(|it| it.1.frame == within) {
            text += &format!("{indent}{}\n", (self.node)(index, node));
        }
        for (index, frame) in diagram.frames.iter().enumerate().filter(|it| it.1.outer == within) {
            text += &format!("{indent}{}\n", (self.frame_start)(index, frame));
            text += &self.members(diagram, Some(index), &format!("{indent}  "));
            text += &format!("{indent}{}\n", self.frame_end);
        }
        text
    }
}

pub(super) fn mermaid(diagram: &Diagram) -> String {
    let node = |index, node: &Node| {
        let (open, close) = match node.role {
            Some(Role::Transform) => ("[", "]"),
            Some(_) => ("([", "])"),
            None => ("[[", "]]"),
        };
        let name = mermaid_text(&node.name);
        let kind = mermaid_text(&node.kind);
        format!("n{index}{open}\"<b>{name}</b><br>{kind}\"{close}")
    };
    let frame_start = |index, frame: &Frame| {
        let name = mermaid_text(&frame.name);
        format!("subgraph g{index} [\"<b>{name}</b> ({})\"]", mermaid_text(&frame.sub_flow))
    };
    let mut text = String::from("flowchart TD\n");
    text += &Syntax { node, frame_start, frame_end: "end" }.members(diagram, None, "  ");
    for edge in &diagram.edges {
        let arrow = if edge.is_failure { "-.->" } else { "-->" };
        let label = edge.lines().map(mermaid_text).collect::<Vec<_>>().join("<br>");
        let label = if label.is_empty() { label } else { format!("|\"{label}\"|") };
        text += &format!("  n{} {arrow}{label} n{}\n", edge.from, edge.to);
    }
    text
}

/// Mermaid interprets HTML, Markdown, icons and directives in a label, so every symbol that could
/// start one of those is escaped.
fn mermaid_text(text: &str) -> String {
    let chars: Vec<_> = text.chars().collect();
    let is_word =
        |at: Option<usize>| at.and_then(|at| chars.get(at)).is_some_and(|c| c.is_alphanumeric());
    let escape = |(at, &c): (usize, &char)| {
        let is_plain = match c {
            ' ' | ',' | '?' | '(' | ')' | '→' => true,
            '.' | '_' | '-' => is_word(at.checked_sub(1)) && is_word(Some(at + 1)),
            ':' => chars.get(at + 1) == Some(&' '),
            _ => c.is_alphanumeric(),
        };
        if is_plain { c.to_string() } else { format!("#{};", u32::from(c)) }
    };
    chars.iter().enumerate().map(escape).collect()
}

pub(super) fn dot(diagram: &Diagram) -> String {
    let mut text = format!("digraph \"{}\" {{\n", dot_text(&diagram.title));
    text += "  node [shape=box, fontname=\"sans-serif\"]\n";
    text += "  edge [fontname=\"sans-serif\", fontsize=10]\n";
    let node = |index, node: &Node| {
        let style = match node.role {
            Some(Role::Transform) => "",
            Some(_) => ", style=rounded",
            None => ", shape=box3d",
        };
        format!("n{index} [label=\"{}\\n{}\"{style}]", dot_text(&node.name), dot_text(&node.kind))
    };
    let frame_start = |index, frame: &Frame| {
        let label = format!("{} ({})", dot_text(&frame.name), dot_text(&frame.sub_flow));
        let look = "labeljust=l, style=rounded, fontname=\"sans-serif\"";
        format!("subgraph cluster_{index} {{ graph [label=\"{label}\", {look}]")
    };
    text += &Syntax { node, frame_start, frame_end: "}" }.members(diagram, None, "  ");
    for edge in &diagram.edges {
        let style = if edge.is_failure { ", style=dashed, color=firebrick" } else { "" };
        let label: String = edge.lines().map(|line| format!(" {}\\l", dot_text(line))).collect();
        text += &format!("  n{} -> n{} [label=\"{label}\"{style}]\n", edge.from, edge.to);
    }
    text + "}\n"
}

/// Graphviz reads HTML entities even in a quoted label.
fn dot_text(text: &str) -> String {
    text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;")
}
