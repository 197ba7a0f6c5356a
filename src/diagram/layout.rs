//! Lays a graph out from top to bottom, in rows.
//!
//! Nodes are in the even rows. An edge has a cell in each row that it crosses, and its label is
//! in one of those, so neither a line nor a label can run over a node or another label.

use anyhow::{Result, ensure};

use super::{Diagram, Edge, Node};

/// The most cells in one diagram.
const MAX_CELLS: usize = 200_000;
const ORDERING_SWEEPS: usize = 8;
const PLACING_SWEEPS: usize = 24;
/// The room between two cells of a row, in pixels.
const CELL_GAP: f64 = 28.0;
/// The room between two rows, in pixels. Lines bend there.
const ROW_GAP: f64 = 26.0;

/// A box. `x` and `y` are the middle of its top side.
#[derive(Clone, Copy, Default)]
pub(crate) struct Cell {
    pub x: f64,
    pub y: f64,
    pub width: f64,
    pub height: f64,
}

impl Cell {
    pub const fn sized(width: f64, height: f64) -> Self {
        Self { x: 0.0, y: 0.0, width, height }
    }
}

pub(crate) struct EdgeRoute {
    /// The cells that it passes through between its ends, from the top down.
    pub cells: Vec<Cell>,
    pub label: Cell,
}

pub(crate) struct Layout {
    pub nodes: Vec<Cell>,
    pub routes: Vec<EdgeRoute>,
    pub width: f64,
    pub height: f64,
}

#[derive(Default)]
struct Grid {
    cells: Vec<Cell>,
    rows: Vec<Vec<usize>>,
    /// For each cell, those that it is joined to in the row above, and in the row below.
    joined: Vec<[Vec<usize>; 2]>,
}

/// Positions the nodes and the labels of the edges, whose sizes the two functions give.
pub(crate) fn arrange(
    diagram: &Diagram,
    node_size: impl Fn(&Node) -> Cell,
    label_size: impl Fn(&Edge) -> Cell,
) -> Result<Layout> {
    let Diagram { nodes, edges, .. } = diagram;
    let ranks = ranks(nodes.len(), edges);
    let crossed = |edge: &Edge| 2 * ranks[edge.from].abs_diff(ranks[edge.to]);
    ensure!(
        edges.iter().map(crossed).sum::<usize>() <= MAX_CELLS,
        "this flow is too large to draw as SVG; use `flowfile graph --format dot`"
    );
    let mut grid = Grid::default();
    for (node, rank) in nodes.iter().zip(&ranks) {
        grid.add(node_size(node), 2 * rank);
    }
    let mut routes = Vec::new();
    for edge in edges {
        let mut ends = [edge.from, edge.to];
        ends.sort_by_key(|node| ranks[*node]);
        let [top, bottom] = ends.map(|node| 2 * ranks[node]);
        // The label is next to where the edge starts. A loop on one node hangs below it.
        let label_row = if ranks[edge.from] > ranks[edge.to] { bottom - 1 } else { top + 1 };
        let first = grid.cells.len();
        let mut above = ends[0];
        for row in top + 1..bottom.max(top + 2) {
            let size = if row == label_row { label_size(edge) } else { Cell::default() };
            let cell = grid.add(size, row);
            grid.join(std::mem::replace(&mut above, cell), cell);
        }
        if top != bottom {
            grid.join(above, ends[1]);
        }
        routes.push((first..grid.cells.len(), first + label_row - top - 1));
    }
    grid.order();
    let width = grid.place_across();
    let labels: Vec<_> = routes.iter().map(|(_, label)| grid.cells[*label]).collect();
    let height = grid.place_down();
    let route = |((cells, at), label): ((std::ops::Range<usize>, usize), Cell)| {
        let cell = grid.cells[at];
        let label = Cell { y: cell.y + (cell.height - label.height) / 2.0, ..label };
        EdgeRoute { cells: grid.cells[cells].to_vec(), label }
    };
    let routes = routes.into_iter().zip(labels).map(route).collect();
    Ok(Layout { nodes: grid.cells[..nodes.len()].to_vec(), routes, width, height })
}

/// How far down each node is. Every edge leads down, except an edge that closes a loop.
fn ranks(count: usize, edges: &[Edge]) -> Vec<usize> {
    let mut next = vec![Vec::new(); count];
    let mut is_fed = vec![false; count];
    for edge in edges {
        next[edge.from].push(edge.to);
        is_fed[edge.to] = true;
    }
    // In the order in which a depth-first search finishes, only an edge that closes a loop leads
    // to a later node.
    let mut finished = Vec::new();
    let mut place = vec![0; count];
    let mut seen = vec![false; count];
    for root in (0..count).filter(|node| !is_fed[*node]).chain(0..count) {
        let is_new = !std::mem::replace(&mut seen[root], true);
        let mut stack = Vec::from_iter(is_new.then(|| (root, next[root].iter())));
        while let Some((node, rest)) = stack.last_mut() {
            if let Some(&to) = rest.find(|to| !seen[**to]) {
                seen[to] = true;
                stack.push((to, next[to].iter()));
            } else {
                place[*node] = finished.len();
                finished.push(*node);
                stack.pop();
            }
        }
    }
    let mut ranks = vec![0; count];
    for &node in finished.iter().rev() {
        for &to in next[node].iter().filter(|to| place[**to] < place[node]) {
            ranks[to] = ranks[to].max(ranks[node] + 1);
        }
    }
    // A source stands just above the first node that it feeds.
    for node in (0..count).filter(|node| !is_fed[*node]) {
        ranks[node] = next[node].iter().map(|to| ranks[*to] - 1).min().unwrap_or_default();
    }
    ranks
}

impl Grid {
    fn add(&mut self, cell: Cell, row: usize) -> usize {
        self.rows.resize(self.rows.len().max(row + 1), Vec::new());
        self.rows[row].push(self.cells.len());
        self.cells.push(cell);
        self.joined.push(Default::default());
        self.cells.len() - 1
    }

    fn join(&mut self, above: usize, below: usize) {
        self.joined[above][1].push(below);
        self.joined[below][0].push(above);
    }

    /// The rows from the top in an even sweep, and from the bottom in an odd one.
    fn sweep(&self, number: usize) -> impl Iterator<Item = usize> + use<> {
        let count = self.rows.len();
        (0..count).map(move |row| if number.is_multiple_of(2) { row } else { count - 1 - row })
    }

    /// The mean `x` of what a cell is joined to on `sides`, or else its own.
    fn pull(&self, cell: usize, sides: &[usize]) -> f64 {
        let others = || sides.iter().flat_map(|side| &self.joined[cell][*side]);
        match others().count() {
            0 => self.cells[cell].x,
            count => others().map(|other| self.cells[*other].x).sum::<f64>() / count as f64,
        }
    }

    /// Sorts each row by where its neighbours are, which undoes most crossings.
    fn order(&mut self) {
        for number in 0..=ORDERING_SWEEPS {
            for row in self.sweep(number) {
                let pulled = |cell: &usize| (self.pull(*cell, &[number % 2]), *cell);
                let mut cells: Vec<_> = self.rows[row].iter().map(pulled).collect();
                cells.sort_by(|a, b| a.0.total_cmp(&b.0));
                self.rows[row] = cells.iter().map(|(_, cell)| *cell).collect();
                self.spread(row, cells.iter().map(|(x, _)| *x).collect());
            }
        }
    }

    /// Straightens the lines without changing the order. Gives the whole width.
    fn place_across(&mut self) -> f64 {
        for number in 0..=PLACING_SWEEPS {
            for row in self.sweep(number) {
                let wanted = self.rows[row].iter().map(|cell| self.pull(*cell, &[number % 2]));
                self.spread(row, wanted.collect());
            }
        }
        let left = self.cells.iter().map(|it| it.x - it.width / 2.0).fold(f64::MAX, f64::min);
        self.cells.iter_mut().for_each(|cell| cell.x -= left);
        self.cells.iter().map(|it| it.x + it.width / 2.0).fold(0.0, f64::max)
    }

    /// Puts a row's cells as near to `wanted` as they can be without touching. Cells that push
    /// each other form a group, which is centred on the mean of their wanted positions.
    fn spread(&mut self, row: usize, wanted: Vec<f64>) {
        let mut offsets = Vec::new();
        let mut end = 0.0;
        let mut groups: Vec<(f64, usize)> = Vec::new();
        for (cell, x) in self.rows[row].iter().zip(wanted) {
            let offset = end + self.cells[*cell].width / 2.0;
            end += self.cells[*cell].width + CELL_GAP;
            offsets.push(offset);
            let mut sum = x - offset;
            let mut count = 1;
            while let Some(last) = groups.pop_if(|it| it.0 / it.1 as f64 > sum / count as f64) {
                sum += last.0;
                count += last.1;
            }
            groups.push((sum, count));
        }
        let shifts = groups.into_iter().flat_map(|(sum, n)| std::iter::repeat_n(sum / n as f64, n));
        for ((cell, offset), shift) in self.rows[row].iter().zip(offsets).zip(shifts) {
            self.cells[*cell].x = offset + shift;
        }
    }

    /// Gives every cell the top and the height of its row, and returns the whole height.
    fn place_down(&mut self) -> f64 {
        let mut y = 0.0;
        for row in &self.rows {
            let height = row.iter().map(|cell| self.cells[*cell].height).fold(0.0, f64::max);
            for cell in row {
                self.cells[*cell] = Cell { y, height, ..self.cells[*cell] };
            }
            y += height + ROW_GAP;
        }
        y - ROW_GAP
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::processor::Role;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn no_node_or_label_covers_another(
            edges in prop::collection::vec((0..9_usize, 0..9_usize, 1..200_u8), 0..20),
        ) {
            let sized = |width: f64| Cell::sized(width, 40.0);
            let node = |_| Node { name: String::new(), kind: "", role: Role::Transform };
            let edge = |&(from, to, width): &(_, _, u8)| Edge { from, to, heading: vec![" ".repeat(width.into())], ..Edge::default() };
            let diagram = Diagram { title: String::new(), nodes: (0..9).map(node).collect(), edges: edges.iter().map(edge).collect() };
            let layout = arrange(&diagram, |_| sized(100.0), |it| sized(it.heading[0].len() as f64)).unwrap();
            let labels = layout.routes.iter().map(|route| route.label);
            let all: Vec<_> = layout.nodes.iter().copied().chain(labels).collect();
            for (index, a) in all.iter().enumerate() {
                prop_assert!(a.x + a.width / 2.0 <= layout.width && a.y + a.height <= layout.height);
                for b in &all[..index] {
                    let is_beside = (a.x - b.x).abs() >= (a.width + b.width) / 2.0;
                    prop_assert!(is_beside || (a.y - b.y).abs() >= 40.0);
                }
            }
        }
    }
}
