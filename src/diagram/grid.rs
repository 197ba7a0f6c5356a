//! Places rows of cells, so that no two cells touch and the lines between them are short.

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

/// Where a line meets a cell.
#[derive(Clone, Copy)]
pub(super) struct Joint {
    pub cell: usize,
    /// How far to the right of the cell's middle.
    pub offset: f64,
}

impl Joint {
    pub fn middle(cell: usize) -> Self {
        Self { cell, offset: 0.0 }
    }
}

#[derive(Default)]
pub(super) struct Grid {
    pub cells: Vec<Cell>,
    pub rows: Vec<Vec<usize>>,
    /// For each cell, those that it is joined to in the row above, and in the row below. With each
    /// is how far to the right of it the cell must be for the line to be straight.
    joined: Vec<[Vec<(usize, f64)>; 2]>,
}

impl Grid {
    pub fn add(&mut self, cell: Cell, row: usize) -> usize {
        self.rows.resize(self.rows.len().max(row + 1), Vec::new());
        self.rows[row].push(self.cells.len());
        self.cells.push(cell);
        self.joined.push(Default::default());
        self.cells.len() - 1
    }

    pub fn join(&mut self, above: Joint, below: Joint) {
        self.joined[above.cell][1].push((below.cell, below.offset - above.offset));
        self.joined[below.cell][0].push((above.cell, above.offset - below.offset));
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
            count => {
                others().map(|(other, shift)| self.cells[*other].x + shift).sum::<f64>()
                    / count as f64
            }
        }
    }

    /// Sorts each row by where its neighbours are, which undoes most crossings.
    pub fn order(&mut self) {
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
    pub fn place_across(&mut self) -> f64 {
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
    pub fn place_down(&mut self) -> f64 {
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
