//! The formats that another program lays out. Nodes are identified by number, so that a user's
//! text appears only inside quoted labels.

use crate::diagram::Diagram;
use crate::processor::Role;

pub(super) fn mermaid(diagram: &Diagram) -> String {
    let mut text = String::from("flowchart TD\n");
    for (index, node) in diagram.nodes.iter().enumerate() {
        let (open, close) = if node.role == Role::Transform { ("[", "]") } else { ("([", "])") };
        let name = mermaid_text(&node.name);
        let kind = mermaid_text(node.kind);
        text += &format!("  n{index}{open}\"<b>{name}</b><br>{kind}\"{close}\n");
    }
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
            ' ' | ',' | '?' | '(' | ')' => true,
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
    for (index, node) in diagram.nodes.iter().enumerate() {
        let style = if node.role == Role::Transform { "" } else { ", style=rounded" };
        let name = dot_text(&node.name);
        let kind = dot_text(node.kind);
        text += &format!("  n{index} [label=\"{name}\\n{kind}\"{style}]\n");
    }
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
