//! A diagram as an SVG image, which needs no other program and no embedded font.

use crate::cli::print::xml_escaped;
use crate::diagram::{ARROW, Cell, Diagram, Edge, Frame, Node, Sizes, arrange, lines};
use crate::processor::Role;

const MARGIN: f64 = 20.0;
const NODE_HEIGHT: f64 = 48.0;
/// The room to the left of a frame's title.
const TITLE_INDENT: f64 = 12.0;
const LINE_HEIGHT: f64 = 14.0;
/// The width of a monospaced character, as a share of the font's size.
const ADVANCE: f64 = 0.61;

const STYLE: &str = "\
text{font:11px ui-monospace,Menlo,Consolas,'DejaVu Sans Mono',monospace;text-anchor:middle;fill:#57606a}
.name{font-size:14px}.name,.heading{font-weight:bold;fill:#1f2328}
.transform{fill:#f6f8fa;stroke:#8c959f}.source{fill:#dafbe1;stroke:#2da44e}.sink{fill:#ddf4ff;stroke:#218bff}
.edge{fill:none;stroke:#6e7781;stroke-width:1.3}.failure{stroke:#cf222e;stroke-dasharray:5 4}";
const INSTANCE_STYLE: &str = "
.instance{fill:#fbefff;stroke:#a475f9}.frame{fill:none;stroke:#a475f9;stroke-width:1.5}.title{text-anchor:start}";

pub(super) fn draw(diagram: &Diagram) -> anyhow::Result<String> {
    let node_size = |node: &Node| {
        let width = width(&node.name, 14.0).max(width(&node.kind, 11.0)).max(70.0) + 32.0;
        Cell::sized(width, NODE_HEIGHT)
    };
    let label_size = |edge: &Edge| {
        let width = edge.lines().map(|line| width(line, 11.0) + 8.0).fold(0.0, f64::max);
        Cell::sized(width, edge.lines().count() as f64 * LINE_HEIGHT)
    };
    let title_size = |frame: &Frame| {
        let width = width(&frame.name, 14.0).max(width(&frame.sub_flow, 11.0));
        Cell::sized(width + 2.0 * TITLE_INDENT, NODE_HEIGHT)
    };
    let layout =
        arrange(diagram, &Sizes { node: &node_size, label: &label_size, title: &title_size })?;
    let has_instances = diagram.nodes.iter().any(|it| it.role.is_none() || it.frame.is_some());
    let more_style = if has_instances { INSTANCE_STYLE } else { "" };

    let w = (layout.width + 2.0 * MARGIN).ceil();
    let h = (layout.height + 2.0 * MARGIN).ceil();
    let mut svg = format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{w}\" height=\"{h}\" viewBox=\"0 0 {w} {h}\">\n\
         <title>{}</title>\n<style>\n{STYLE}{more_style}\n</style>\n",
        xml_escaped(&diagram.title)
    );
    for (id, color) in [("edge", "#6e7781"), ("failure", "#cf222e")] {
        svg += &format!(
            "<marker id=\"{id}\" markerUnits=\"userSpaceOnUse\" markerWidth=\"{ARROW}\" markerHeight=\"8\" \
             refY=\"4\" orient=\"auto\"><path d=\"M0 0L{ARROW} 4L0 8z\" fill=\"{color}\"/></marker>\n"
        );
    }
    svg += &format!("<rect width=\"{w}\" height=\"{h}\" fill=\"#fff\"/>\n");
    svg += &format!("<g transform=\"translate({MARGIN} {MARGIN})\">\n");
    for (frame, cell) in diagram.frames.iter().zip(&layout.frames) {
        let left = cell.x - cell.width / 2.0 + TITLE_INDENT;
        svg += &rectangle(*cell, "class=\"frame\" rx=\"12\"");
        svg += &text(left, cell.y + 21.0, "name title", &frame.name);
        svg += &text(left, cell.y + 37.0, "type title", &frame.sub_flow);
    }
    for (edge, path) in diagram.edges.iter().zip(lines(diagram, &layout)) {
        let head = if edge.is_failure { "failure" } else { "edge" };
        let class = if edge.is_failure { "edge failure" } else { "edge" };
        svg += &format!("<path class=\"{class}\" d=\"{path}\" marker-end=\"url(#{head})\"/>\n");
    }
    svg.extend(diagram.edges.iter().zip(&layout.routes).map(|(edge, it)| label(edge, it.label)));
    for (node, cell) in diagram.nodes.iter().zip(&layout.nodes) {
        let class = match node.role {
            Some(Role::Source) => "source",
            Some(Role::Transform) => "transform",
            Some(Role::Sink | Role::Hold) => "sink",
            None => "instance",
        };
        if node.role.is_none() {
            // A second box behind the first says that there is more inside.
            let behind = Cell { x: cell.x + 4.0, y: cell.y + 4.0, ..*cell };
            svg += &rectangle(behind, "class=\"instance\" rx=\"8\"");
        }
        svg += &rectangle(*cell, &format!("class=\"{class}\" rx=\"8\""));
        svg += &text(cell.x, cell.y + 21.0, "name", &node.name);
        svg += &text(cell.x, cell.y + 37.0, "type", &node.kind);
    }
    Ok(svg + "</g>\n</svg>\n")
}

fn label(edge: &Edge, cell: Cell) -> String {
    let mut svg = if cell.height > 0.0 { rectangle(cell, "fill=\"#fff\"") } else { String::new() };
    for (index, line) in edge.lines().enumerate() {
        let class = if index < edge.heading.len() { "heading" } else { "attribute" };
        svg += &text(cell.x, cell.y + 11.0 + index as f64 * LINE_HEIGHT, class, line);
    }
    svg
}

fn rectangle(Cell { x, y, width, height }: Cell, look: &str) -> String {
    let left = x - width / 2.0;
    format!("<rect x=\"{left:.1}\" y=\"{y}\" width=\"{width:.1}\" height=\"{height}\" {look}/>\n")
}

fn text(x: f64, y: f64, class: &str, text: &str) -> String {
    format!("<text x=\"{x:.1}\" y=\"{y}\" class=\"{class}\">{}</text>\n", xml_escaped(text))
}

/// An upper bound on the width of `text`. Most characters of 3 or 4 bytes are twice as wide.
fn width(text: &str, font_size: f64) -> f64 {
    text.chars().map(|c| c.len_utf8().div_ceil(2)).sum::<usize>() as f64 * font_size * ADVANCE
}
