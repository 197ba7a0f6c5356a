//! Converts a batch of one FlowFile's records to rows of a table. This can run on any thread.

use std::hash::{BuildHasher, Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use foldhash::fast::FixedState;
use indexmap::IndexSet;

use super::OtherFields;
use crate::connectors::database::cells::{Cell, Converter};
use crate::connectors::database::table::Table;
use crate::flow::words::quoted;
use crate::record::{Entry, Layout, Record, Rejects};

/// A batch ends at this many records or values, however short they are.
const MOST_RECORDS: usize = 10_000;
const MOST_CELLS: usize = 100_000;

/// How fields find their columns.
pub(super) struct LoadPlan<'a> {
    pub table: &'a Table,
    /// Empty for a plain insert.
    pub key: &'a [usize],
    pub other_fields: OtherFields,
    pub converter: Converter<'a>,
}

impl LoadPlan<'_> {
    /// Each column that records with `layout` have a value for, in order, with its field.
    pub fn places(&self, layout: &Layout) -> Result<Vec<(usize, usize)>, String> {
        let table = self.table;
        let mut places = Vec::new();
        for (field, name) in layout.names().enumerate() {
            let column = match self.other_fields {
                OtherFields::Ignore => table.find(name),
                OtherFields::Reject => Some(table.column(name).map_err(|why| {
                    format!("{why}; to skip such fields, set `other_fields: ignore`")
                })?),
            };
            if let Some(column) = column.filter(|at| !table.columns[*at].is_generated) {
                places.push((column, field));
            }
        }
        places.sort_unstable();
        let name = |column: usize| quoted(&table.columns[column].name);
        let is_given = |column: usize| places.iter().any(|it| it.0 == column);
        if let Some(pair) = places.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            Err(format!("two fields match the column {}", name(pair[0].0)))
        } else if let Some(column) = self.key.iter().find(|it| !is_given(**it)) {
            Err(format!("there is no field for {}, which is in the key", name(*column)))
        } else if places.is_empty() {
            Err(format!("no field matches a column of `{}`", table.name))
        } else {
            Ok(places)
        }
    }
}

#[derive(Default)]
pub(super) struct Rows {
    rows: Vec<Row>,
    cells: Vec<Cell>,
    /// The original text of every record, in case the record is invalid.
    raws: String,
    /// The lists of columns that rows have values for.
    shapes: IndexSet<Vec<usize>>,
    /// Keyed by the layout's address. Holding the layout keeps that address from being reused.
    mappings: HashMap<usize, (Arc<Layout>, Result<Mapping, String>)>,
    rejects: Vec<(u64, Range<usize>, String)>,
}

struct Mapping {
    shape: usize,
    places: Vec<(usize, usize)>,
}

struct Row {
    line: u64,
    raw: Range<usize>,
    shape: usize,
    cells: Range<usize>,
}

/// Rows that one statement can write: their columns, and their values.
pub(super) type Group<'a> = (&'a [usize], Vec<&'a [Cell]>);

impl Rows {
    /// Returns whether there is room for more.
    #[inline]
    pub fn add(&mut self, plan: &LoadPlan, Entry { line, raw, record, .. }: Entry) -> bool {
        let first = self.cells.len();
        let start = self.raws.len();
        self.raws.push_str(&raw.text());
        let raw = start..self.raws.len();
        match record.and_then(|record| self.convert(plan, record)) {
            Ok(shape) => self.rows.push(Row { line, raw, shape, cells: first..self.cells.len() }),
            Err(reason) => {
                self.cells.truncate(first);
                self.rejects.push((line, raw, reason));
            }
        }
        self.rows.len() + self.rejects.len() < MOST_RECORDS && self.cells.len() < MOST_CELLS
    }

    /// Appends the record's values, and gives the number of its shape.
    #[inline]
    fn convert(&mut self, plan: &LoadPlan, record: &Record) -> Result<usize, String> {
        let layout = record.layout();
        let (_, mapping) = self.mappings.entry(Arc::as_ptr(layout).addr()).or_insert_with(|| {
            let mapping = plan.places(layout).map(|places| {
                let (shape, _) = self.shapes.insert_full(places.iter().map(|it| it.0).collect());
                Mapping { shape, places }
            });
            (layout.clone(), mapping)
        });
        let mapping = mapping.as_ref().map_err(String::clone)?;
        for &(at, field) in &mapping.places {
            let column = &plan.table.columns[at];
            let cell = match plan.table.cell(at, &record.value(field), plan.converter) {
                // No two NULLs are the same key, so each attempt would add a row.
                Ok(Cell::Null) if plan.key.contains(&at) => {
                    Err("is in the key, and has no value".into())
                }
                other => other,
            };
            self.cells.push(cell.map_err(|how| format!("`{}` {how}", column.name))?);
        }
        Ok(mapping.shape)
    }

    /// How many rows there are to write.
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// The columns that a row has values for.
    pub fn columns(&self, row: usize) -> &[usize] {
        &self.shapes[self.rows[row].shape]
    }

    pub fn rejected(&self) -> u64 {
        self.rejects.len() as u64
    }

    /// The rows in `range`, in few groups. Rows with the same key keep their order.
    pub fn groups(&self, range: Range<usize>, key: &[usize]) -> Vec<Group<'_>> {
        let mut groups: Vec<Group> = Vec::new();
        // The latest group of each shape, and of each key.
        let mut of_shape = vec![None; self.shapes.len()];
        let mut of_key = HashMap::default();
        let keeps_order = self.shapes.len() > 1 && !key.is_empty();
        for row in &self.rows[range] {
            let columns = &self.shapes[row.shape];
            let cells = &self.cells[row.cells.clone()];
            let mut any = 0;
            let earliest = if keeps_order {
                of_key.entry(key_hash(columns, cells, key)).or_default()
            } else {
                &mut any
            };
            let at = of_shape[row.shape].filter(|at| *at >= *earliest).unwrap_or_else(|| {
                groups.push((columns, Vec::new()));
                groups.len() - 1
            });
            of_shape[row.shape] = Some(at);
            *earliest = at;
            groups[at].1.push(cells);
        }
        groups
    }

    pub fn reject(&mut self, row: usize, reason: String) {
        self.rejects.push((self.rows[row].line, self.rows[row].raw.clone(), reason));
    }

    pub fn into_rejects(mut self) -> Rejects {
        let mut all = Rejects::default();
        self.rejects.sort_by_key(|(_, raw, _)| raw.start);
        self.rejects.into_iter().for_each(|(line, raw, why)| all.push(line, &self.raws[raw], &why));
        all
    }
}

/// A hash that is the same for keys that differ only in case, or in how a number is written.
fn key_hash(columns: &[usize], cells: &[Cell], key: &[usize]) -> u64 {
    let mut hasher = FixedState::default().build_hasher();
    for (_, cell) in columns.iter().zip(cells).filter(|(column, _)| key.contains(column)) {
        match cell {
            Cell::Number(text) => text.parse().map(f64::to_bits).ok().hash(&mut hasher),
            Cell::Text(text) => text.trim_end().to_lowercase().hash(&mut hasher),
            Cell::Bytes(bytes) => bytes.hash(&mut hasher),
            Cell::Null | Cell::Bool(_) => {}
        }
    }
    hasher.finish()
}
