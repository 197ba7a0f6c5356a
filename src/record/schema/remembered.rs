//! The columns that a writer has written, which it keeps as its state.

use foldhash::HashMap;
use indexmap::IndexMap;

use super::{Column, Schema};
use crate::model::AttrType;

/// Past this many tables, the one that grew least recently is forgotten.
const MOST_TABLES: usize = 256;

pub(super) type Table = IndexMap<String, AttrType>;

/// One writer may get files of several tables, such as orders and customers. Each table keeps its own
/// columns. A name has one type in all of them, since the files may lie in one folder.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Remembered {
    tables: Vec<Table>,
}

impl Remembered {
    /// A JSON array, with an object from names to types for each table. This is part of the store's
    /// format.
    pub fn to_json(&self) -> Vec<u8> {
        let written = |table: &Table| {
            serde_json::Value::from_iter(table.iter().map(|(name, ty)| (name, ty.to_string())))
        };
        serde_json::Value::from_iter(self.tables.iter().map(written)).to_string().into()
    }

    pub fn from_json(json: &[u8]) -> Result<Self, String> {
        let written: Vec<IndexMap<String, String>> =
            serde_json::from_slice(json).map_err(|error| error.to_string())?;
        let read = |(name, ty): (String, String)| ty.parse().map(|ty| (name, ty));
        let tables = written.into_iter().map(|table| table.into_iter().map(read).collect());
        Ok(Self { tables: tables.collect::<Result<_, _>>().map_err(|error| format!("{error}"))? })
    }

    /// The type of each name, in lower case, since readers of a folder ignore the case of names.
    pub(super) fn types(&self) -> HashMap<String, &AttrType> {
        self.tables.iter().flatten().map(|(name, ty)| (name.to_lowercase(), ty)).collect()
    }

    /// The columns of `schema` whose values may not fit the types of its table, with both types.
    pub fn conflicts_with<'a>(
        &'a self,
        schema: &'a Schema,
    ) -> Vec<(&'a str, &'a AttrType, &'a AttrType)> {
        let table = self.table_for(&Vec::from_iter(schema.names()), true);
        let conflict = |(name, column): (&'a String, &'a Column)| {
            let before = table?.1.get(name).filter(|before| !column.ty.fits(before))?;
            Some((name.as_str(), before, &column.ty))
        };
        schema.columns.iter().filter_map(conflict).collect()
    }

    /// The table that records with these `names` continue. Records that name their own fields may
    /// lack most, so one name in common is enough for them. A header needs half.
    pub(super) fn table_for(&self, names: &[&str], is_header: bool) -> Option<(usize, &Table)> {
        let shared = |table: &Table| names.iter().filter(|name| table.contains_key(**name)).count();
        let (at, table) = self.tables.iter().enumerate().max_by_key(|(_, it)| shared(it))?;
        let needed = if is_header { names.len().min(table.len()).div_ceil(2) } else { 1 };
        (names.is_empty() || shared(table) >= needed).then_some((at, table))
    }

    /// Adds `columns` to the table with the number `at`, or else as a new table.
    pub(super) fn grow(&mut self, at: Option<usize>, columns: Table) {
        let has_all = |table: &Table| columns.iter().all(|(name, ty)| table.get(name) == Some(ty));
        if columns.is_empty() || at.is_some_and(|at| has_all(&self.tables[at])) {
            return;
        }
        let mut table = at.map(|at| self.tables.remove(at)).unwrap_or_default();
        table.extend(columns);
        self.tables.push(table);
        self.tables.drain(..self.tables.len().saturating_sub(MOST_TABLES));
    }
}
