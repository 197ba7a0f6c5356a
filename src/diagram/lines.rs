//! The lines between the nodes of a layout, as SVG paths.

use super::Diagram;
use super::grid::Cell;
use super::layout::Layout;

/// The length of an arrow's head. A line stops that far short of its node.
pub(crate) const ARROW: f64 = 8.0;
/// The most room between two lines that meet one side of a node.
const PORT_GAP: f64 = 22.0;

/// The outline of each edge. It runs straight through its cells, and bends between rows.
pub(crate) fn lines(diagram: &Diagram, layout: &Layout) -> Vec<String> {
    // Each edge's points, in its own direction, with the two ends still at their nodes' middles.
    let mut lines = Vec::new();
    // For the top and the bottom of each node: where a line comes from, the line, and its point.
    let mut ports = vec![[Vec::new(), Vec::new()]; layout.nodes.len()];
    for (index, (edge, route)) in diagram.edges.iter().zip(&layout.routes).enumerate() {
        let from = layout.nodes[edge.from];
        let to = layout.nodes[edge.to];
        let through = route.cells.iter().flat_map(|it| [(it.x, it.y), (it.x, it.y + it.height)]);
        let mut points: Vec<_> = through.collect();
        let leaves_below = from.y <= to.y;
        let enters_below = from.y >= to.y;
        if edge.from == edge.to {
            let Cell { x, y, .. } = route.label;
            points = vec![(x - PORT_GAP / 2.0, y), (x + PORT_GAP / 2.0, y)];
        } else if !leaves_below {
            points.reverse();
        }
        ports[edge.from][usize::from(leaves_below)].push((points[0].0, index, 0));
        let last = (points[points.len() - 1].0, index, points.len() + 1);
        ports[edge.to][usize::from(enters_below)].push(last);
        points.insert(0, (from.x, if leaves_below { from.y + from.height } else { from.y }));
        points.push((to.x, if enters_below { to.y + to.height + ARROW } else { to.y - ARROW }));
        lines.push(points);
    }
    for (node, sides) in layout.nodes.iter().zip(&mut ports) {
        for side in sides {
            side.sort_by(|a, b| a.0.total_cmp(&b.0));
            let count = side.len() as f64;
            let gap = PORT_GAP.min((node.width - 16.0) / count);
            for (place, (_, line, point)) in side.iter().enumerate() {
                lines[*line][*point].0 += (place as f64 - (count - 1.0) / 2.0) * gap;
            }
        }
    }
    // Below a node that is lower than its row, a line runs straight, to pass the frames beside it.
    for (edge, points) in diagram.edges.iter().zip(&mut lines) {
        let last = points.len() - 1;
        for (node, end, at) in [(edge.to, last, last), (edge.from, 0, 1)] {
            let Cell { y, height, .. } = layout.nodes[node];
            let row_height = layout.row_heights[node];
            if row_height > height && points[end].1 > y {
                points.insert(at, (points[end].0, y + row_height));
            }
        }
    }
    let outline = |points: &Vec<(f64, f64)>| {
        let bends = points.iter().zip(&points[1..]).map(|((x0, y0), (x, y))| {
            let middle = (y0 + y) / 2.0;
            format!("C{x0:.1} {middle} {x:.1} {middle} {x:.1} {y}")
        });
        format!("M{:.1} {}{}", points[0].0, points[0].1, bends.collect::<String>())
    };
    lines.iter().map(outline).collect()
}
