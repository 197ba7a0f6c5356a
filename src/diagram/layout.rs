//! Lays a graph out from top to bottom, in rows.
//!
//! Nodes are in every second row. An edge has a cell in each row that it crosses, and its label is
//! in one of those, so neither a line nor a label can run over a node or another label.
//!
//! A frame is laid out by itself, and is then one large cell among its neighbours. An edge that
//! crosses its border has a cell in each row between its node and the frame's top or bottom.

use std::ops::Range;

use anyhow::{Result, ensure};
use foldhash::{HashMap, HashSet};

use super::grid::{Cell, Grid, Joint};
use super::level::{Contents, Crossing, Level, Member};
use super::{Diagram, Edge, Frame, Node};

/// The most cells in one diagram.
const MAX_CELLS: usize = 200_000;
/// The room between a frame's side and what it holds, in pixels.
const PADDING: f64 = 20.0;

pub(crate) struct Sizes<'a> {
    pub node: &'a dyn Fn(&Node) -> Cell,
    pub label: &'a dyn Fn(&Edge) -> Cell,
    /// The top left corner of a frame, which no line crosses.
    pub title: &'a dyn Fn(&Frame) -> Cell,
}

#[derive(Clone, Default)]
pub(crate) struct EdgeRoute {
    /// The cells that it passes through between its ends, from the top down.
    pub cells: Vec<Cell>,
    pub label: Cell,
}

pub(crate) struct Layout {
    pub nodes: Vec<Cell>,
    /// For each node, the height of its row. A frame beside the node makes the row higher.
    pub row_heights: Vec<f64>,
    pub frames: Vec<Cell>,
    pub routes: Vec<EdgeRoute>,
    pub width: f64,
    pub height: f64,
}

/// A member, once it is laid out.
#[derive(Default)]
struct Block {
    size: Cell,
    /// For each edge that crosses its border, the cells inside, from the top down.
    crossings: HashMap<usize, Vec<Cell>>,
}

struct Arranger<'a> {
    diagram: &'a Diagram,
    sizes: &'a Sizes<'a>,
    /// The frames around each node, from the outermost.
    paths: Vec<Vec<usize>>,
    /// While a frame is laid out, places in it are measured from its top left corner.
    layout: Layout,
    cells: usize,
}

/// Positions the nodes, the frames and the labels of the edges.
pub(crate) fn arrange(diagram: &Diagram, sizes: &Sizes) -> Result<Layout> {
    let Diagram { nodes, frames, edges, .. } = diagram;
    let path = |node: &Node| {
        let mut path = Vec::from_iter(std::iter::successors(node.frame, |it| frames[*it].outer));
        path.reverse();
        path
    };
    let layout = Layout {
        nodes: vec![Cell::default(); nodes.len()],
        row_heights: vec![0.0; nodes.len()],
        frames: vec![Cell::default(); frames.len()],
        routes: vec![EdgeRoute::default(); edges.len()],
        width: 0.0,
        height: 0.0,
    };
    let paths = nodes.iter().map(path).collect();
    let mut arranger = Arranger { diagram, sizes, paths, layout, cells: 0 };
    let nodes = (0..nodes.len()).collect();
    let all = Contents { nodes, edges: (0..edges.len()).collect(), crossings: Vec::new() };
    let Cell { width, height, .. } = arranger.level(&all, 0, None)?.size;
    Ok(Layout { width, height, ..arranger.layout })
}

impl Arranger<'_> {
    /// Lays out the `contents` of a frame with this `title`, or else the whole diagram.
    fn level(&mut self, contents: &Contents, depth: usize, title: Option<Cell>) -> Result<Block> {
        let Level { members, rows, links, exits } =
            Level::of(contents, depth, &self.diagram.edges, &self.paths);
        let last_row = rows.iter().max().map_or(0, |row| row + 1);
        self.cells += links.iter().map(|(_, [a, b])| rows[*a].abs_diff(rows[*b])).sum::<usize>();
        self.cells += exits.len() * last_row;
        ensure!(
            self.cells <= MAX_CELLS,
            "this flow is too large to draw as SVG; use `flowfile graph --format dot`"
        );
        let mut grid = Grid::default();
        let mut blocks = Vec::new();
        for ((member, inside), row) in members.iter().zip(&rows) {
            let block = match *member {
                Member::Node(node) => {
                    Block { size: (self.sizes.node)(&self.diagram.nodes[node]), ..Block::default() }
                }
                Member::Frame(frame) => {
                    let title = (self.sizes.title)(&self.diagram.frames[frame]);
                    self.level(inside, depth + 1, Some(title))?
                }
            };
            grid.add(block.size, *row);
            blocks.push(block);
        }

        let mut routes = Vec::new();
        for &(edge, [from, to]) in &links {
            let [upper, lower] = if rows[from] > rows[to] { [to, from] } else { [from, to] };
            let [top, bottom] = [rows[upper], rows[lower]];
            // The label is next to where the edge starts. A loop on one node hangs below it.
            let label_row = if upper == from { top + 1 } else { bottom - 1 };
            let label = (self.sizes.label)(&self.diagram.edges[edge]);
            let above = Some(blocks[upper].joint(upper, edge, false));
            let below = (from != to).then(|| blocks[lower].joint(lower, edge, true));
            let cells = chain(&mut grid, above, top + 1..bottom.max(top + 2), below);
            let label_cell = cells.start + label_row - top - 1;
            grid.cells[label_cell] = label;
            routes.push((edge, [upper, lower], cells, label_cell, label));
        }
        // The bottom of a frame is a row of its own, below any loop on one of its last nodes.
        let bottom = grid.rows.len();
        let mut ways_out = Vec::new();
        for &(Crossing { edge, is_at_top, .. }, member) in &exits {
            let joint = Some(blocks[member].joint(member, edge, is_at_top));
            ways_out.push(if is_at_top {
                chain(&mut grid, None, 0..rows[member], joint)
            } else {
                chain(&mut grid, joint, rows[member] + 1..bottom + 1, None)
            });
        }
        grid.order();
        let width = grid.place_across();
        let height = grid.place_down();
        let size = match title {
            Some(title) => surround(&mut grid, title, Cell::sized(width, height), bottom),
            None => Cell::sized(width, height),
        };

        for (((member, inside), block), slot) in members.iter().zip(&mut blocks).zip(&grid.cells) {
            self.place(*member, inside, block, *slot, depth);
        }
        let mut inside = |member: usize, edge| blocks[member].crossings.remove(&edge);
        for (edge, [upper, lower], cells, label_cell, label) in routes {
            let parts = [inside(upper, edge), Some(grid.cells[cells].into()), inside(lower, edge)];
            let slot = grid.cells[label_cell];
            let label = Cell { x: slot.x, y: slot.y + (slot.height - label.height) / 2.0, ..label };
            let cells = parts.into_iter().flatten().flatten().collect();
            self.layout.routes[edge] = EdgeRoute { cells, label };
        }
        let mut crossings = HashMap::default();
        for (&(crossing, member), cells) in exits.iter().zip(ways_out) {
            let mut cells = grid.cells[cells].to_vec();
            let at = if crossing.is_at_top { cells.len() } else { 0 };
            cells.splice(at..at, inside(member, crossing.edge).unwrap_or_default());
            crossings.insert(crossing.edge, cells);
        }
        Ok(Block { size, crossings })
    }

    /// Puts a member at the top of its `slot` in a row, with all that is `inside` it.
    fn place(
        &mut self,
        member: Member,
        inside: &Contents,
        block: &mut Block,
        slot: Cell,
        depth: usize,
    ) {
        let layout = &mut self.layout;
        let cell = Cell { height: block.size.height, ..slot };
        let frame = match member {
            Member::Frame(frame) => frame,
            Member::Node(node) => {
                layout.nodes[node] = cell;
                layout.row_heights[node] = slot.height;
                return;
            }
        };
        layout.frames[frame] = cell;
        let shift = |it: &mut Cell| {
            it.x += cell.x - cell.width / 2.0;
            it.y += cell.y;
        };
        let frames = inside.nodes.iter().flat_map(|node| &self.paths[*node][depth + 1..]);
        for frame in frames.collect::<HashSet<_>>() {
            shift(&mut layout.frames[*frame]);
        }
        for node in &inside.nodes {
            shift(&mut layout.nodes[*node]);
        }
        for edge in &inside.edges {
            let EdgeRoute { cells, label } = &mut layout.routes[*edge];
            cells.iter_mut().chain([label]).for_each(shift);
        }
        block.crossings.values_mut().flatten().for_each(shift);
        // A line that leaves a low frame runs straight past the higher ones beside it.
        for crossing in inside.crossings.iter().filter(|it| !it.is_at_top) {
            if let Some(last) = block.crossings.get_mut(&crossing.edge).and_then(|it| it.last_mut())
            {
                last.height = slot.y + slot.height - last.y;
            }
        }
    }
}

impl Block {
    /// Where `edge` meets the top or the bottom of this block, which has the cell `cell`.
    fn joint(&self, cell: usize, edge: usize, is_at_top: bool) -> Joint {
        let cells = self.crossings.get(&edge);
        let end = cells.and_then(|cells| if is_at_top { cells.first() } else { cells.last() });
        Joint { cell, offset: end.map_or(0.0, |end| end.x - self.size.width / 2.0) }
    }
}

/// Adds a line of empty cells, one in each of `rows`, and gives their numbers.
fn chain(
    grid: &mut Grid,
    mut above: Option<Joint>,
    rows: Range<usize>,
    below: Option<Joint>,
) -> Range<usize> {
    let first = grid.cells.len();
    for row in rows {
        let joint = Joint::middle(grid.add(Cell::default(), row));
        if let Some(above) = above.replace(joint) {
            grid.join(above, joint);
        }
    }
    if let Some((above, below)) = above.zip(below) {
        grid.join(above, below);
    }
    first..grid.cells.len()
}

/// Makes room around a grid of this `size` for a frame and its title, and gives the frame's size.
/// The grid has the row `bottom` if any line leaves there.
fn surround(grid: &mut Grid, title: Cell, size: Cell, bottom: usize) -> Cell {
    let first_line = grid.rows[0].iter().map(|it| grid.cells[*it].x).fold(f64::MAX, f64::min);
    let left = PADDING.max(title.width + PADDING / 2.0 - first_line).ceil();
    // The gap below the first row is part of the title's room.
    let top = title.height - PADDING / 2.0;
    for cell in &mut grid.cells {
        cell.x += left;
        cell.y += top;
    }
    for &cell in &grid.rows[0] {
        grid.cells[cell] = Cell { y: 0.0, height: top, ..grid.cells[cell] };
    }
    let below = if grid.rows.len() > bottom { 0.0 } else { PADDING };
    let width = (left + size.width + PADDING).max(title.width).ceil();
    Cell::sized(width, top + size.height + below)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::diagram::Subject;

    /// Two frames inside the first, and one beside it.
    const OUTER: [Option<usize>; 4] = [None, Some(0), Some(0), None];

    fn overlap(a: &Cell, b: &Cell) -> bool {
        (a.x - b.x).abs() < (a.width + b.width) / 2.0
            && a.y < b.y + b.height
            && b.y < a.y + a.height
    }

    fn holds(outer: &Cell, inner: &Cell) -> bool {
        (outer.x - inner.x).abs() <= (outer.width - inner.width) / 2.0 + 0.001
            && outer.y <= inner.y
            && inner.y + inner.height <= outer.y + outer.height
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn nothing_covers_a_node_or_a_label_and_a_frame_holds_only_its_own(
            edges in prop::collection::vec((0..9_usize, 0..9_usize, 1..200_u8), 0..20),
            homes in prop::collection::vec(prop::option::of(0..4_usize), 9),
        ) {
            let sized = |width: f64| Cell::sized(width, 40.0);
            let node = |frame: &Option<usize>| Node { subject: Subject::Step(0), role: None, name: String::new(), kind: String::new(), frame: *frame };
            let frame = |outer| Frame { instance: 0, name: String::new(), sub_flow: String::new(), outer };
            let edge = |&(from, to, width): &(_, _, u8)| Edge { from, to, heading: vec![" ".repeat(width.into())], ..Edge::default() };
            let diagram = Diagram { title: String::new(), nodes: homes.iter().map(node).collect(), frames: OUTER.map(frame).into(), edges: edges.iter().map(edge).collect() };
            let sizes = Sizes { node: &|_| sized(100.0), label: &|it| sized(it.heading[0].len() as f64), title: &|_| sized(90.0) };
            let layout = arrange(&diagram, &sizes).unwrap();
            let whole = Cell { x: layout.width / 2.0, ..Cell::sized(layout.width, layout.height) };
            let labels = layout.routes.iter().map(|route| route.label);
            let all: Vec<_> = layout.nodes.iter().copied().chain(labels).collect();
            for (index, cell) in all.iter().enumerate() {
                prop_assert!(holds(&whole, cell));
                prop_assert!(all[..index].iter().all(|other| !overlap(cell, other)));
            }
            for (node, home) in layout.nodes.iter().zip(&homes) {
                for (number, frame) in layout.frames.iter().enumerate() {
                    let is_own = home.is_some_and(|home| home == number || OUTER[home] == Some(number));
                    let is_right = if is_own { holds(frame, node) } else { !overlap(frame, node) };
                    prop_assert!(is_right);
                }
                let mut crossed = layout.routes.iter().flat_map(|route| &route.cells);
                prop_assert!(crossed.all(|cell| !overlap(cell, node)));
            }
        }
    }
}
