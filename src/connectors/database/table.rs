//! A table, as the database describes it.

use std::fmt;

use foldhash::HashMap;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::cells::{Cell, Converter};
use super::dialect::{Dialect, joined};
use super::sql_type::SqlType;
use super::sqlite;
use crate::flow::words::{closest, quoted};
use crate::model::AttrType;
use crate::processor::{Error, Result};
use crate::record::Value;

/// The name of the primary key in [`Table::keys`].
pub(super) const PRIMARY: &str = "PRIMARY";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct TableName {
    pub schema: Option<String>,
    pub name: String,
}

impl TableName {
    /// Without a `schema`, a dot among the first `fixed` bytes of `table` ends the schema's name.
    pub fn new(schema: Option<&str>, table: &str, fixed: usize) -> Result<Self> {
        let (schema, name) = match table.split_once('.') {
            Some((schema_part, name)) if schema.is_none() && schema_part.len() < fixed => {
                (Some(schema_part), name)
            }
            _ => (schema, table),
        };
        match schema.into_iter().chain([name]).find(|it| it.is_empty() || it.contains('\0')) {
            Some(bad) => Err(Error::BadData(format!("{} cannot name a table", quoted(bad)))),
            None => Ok(Self { schema: schema.map(Into::into), name: name.into() }),
        }
    }

    pub fn sql(&self, dialect: Dialect) -> String {
        joined(self.schema.iter().chain([&self.name]).map(|it| dialect.quote(it)), ".")
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.schema.iter().try_for_each(|schema| write!(f, "{schema}."))?;
        f.write_str(&self.name)
    }
}

/// A column of a table or a result.
#[derive(Clone, Debug, Default)]
pub(super) struct Column {
    pub name: String,
    pub sql_type: SqlType,
    /// The database computes it, and takes no value for it.
    pub is_generated: bool,
    /// It takes a value in a new row, but cannot be updated.
    pub is_identity: bool,
    /// Its type: in PostgreSQL without any length, in SQLite in capitals, in MySQL as declared.
    pub declared: String,
    /// Whether the server's `>` on it can disagree with its `ORDER BY`.
    pub is_compared_as_text: bool,
}

impl Column {
    pub fn new(name: &str, sql_type: SqlType) -> Self {
        Self { name: name.into(), sql_type, ..Self::default() }
    }
}

pub(super) struct Table {
    pub name: TableName,
    pub dialect: Dialect,
    pub columns: Vec<Column>,
    /// The columns of each unique index, by its name.
    pub keys: IndexMap<String, Vec<usize>>,
    /// Whether a rollback undoes what was written to it.
    pub has_transactions: bool,
    /// Whether `COPY` has the same effect as `INSERT` on this table.
    pub takes_copy: bool,
    /// The columns that each loose spelling may mean.
    spellings: HashMap<String, Vec<usize>>,
}

impl Table {
    /// `keys` has the name of an index and that of a column, for each part of each unique index.
    pub fn new(
        name: &TableName,
        dialect: Dialect,
        columns: Vec<Column>,
        keys: impl IntoIterator<Item = (String, String)>,
    ) -> Self {
        let mut spellings = HashMap::<_, Vec<_>>::default();
        for (at, column) in columns.iter().enumerate() {
            spellings.entry(loosely(&column.name)).or_default().push(at);
        }
        let mut parts = IndexMap::<_, Vec<_>>::new();
        for (index, part) in keys {
            parts.entry(index).or_default().push(columns.iter().position(|it| it.name == part));
        }
        // An index over an expression cannot serve as a key.
        let whole = |(index, parts): (_, Vec<_>)| Some((index, Option::from_iter(parts)?));
        let name = name.clone();
        let keys = parts.into_iter().filter_map(whole).collect();
        Self { name, dialect, columns, keys, has_transactions: true, takes_copy: false, spellings }
    }

    /// The column with this name, or else the only one that differs just in case and separators.
    pub fn find(&self, name: &str) -> Option<usize> {
        match self.spellings.get(&loosely(name))?.as_slice() {
            [only] => Some(*only),
            several => several.iter().copied().find(|at| self.columns[*at].name == name),
        }
    }

    /// As [`Self::find`], with a message if there is no such column.
    pub fn column(&self, name: &str) -> Result<usize, String> {
        self.find(name).ok_or_else(|| {
            let likely = closest(name, self.columns.iter().map(|it| it.name.as_str()));
            let hint = likely.map(|it| format!(" (did you mean `{it}`?)")).unwrap_or_default();
            format!("the table `{}` has no column {}{hint}", self.name, quoted(name))
        })
    }

    /// The columns of a processor's `key`, which by default is the primary key.
    pub fn key(&self, names: &[String]) -> Result<Vec<usize>> {
        let lacking =
            || format!("the table `{}` has no primary key, so `key` is needed", self.name);
        let key = match names {
            [] => self.keys.get(PRIMARY).cloned().ok_or_else(lacking),
            _ => names.iter().map(|name| self.column(name)).collect(),
        };
        key.map_err(Error::BadData)
    }

    pub fn quote(&self, column: usize) -> String {
        self.dialect.quote(&self.columns[column].name)
    }

    /// A column as it is sorted and compared.
    pub fn compared(&self, column: usize) -> String {
        match (self.quote(column), self.dialect) {
            (name, _) if !self.columns[column].is_compared_as_text => name,
            (name, Dialect::Mysql) => format!("CAST({name} AS CHAR) COLLATE utf8mb4_bin"),
            (name, _) => format!("CAST({name} AS text)"),
        }
    }

    /// The placeholder `:vNUMBER`, to be compared with a column.
    pub fn placeholder(&self, column: usize, number: usize) -> String {
        let Column { sql_type, declared, .. } = &self.columns[column];
        let is_decimal = *sql_type.ty.base() == AttrType::Decimal;
        match declared.split(' ').next() {
            // Against text, a decimal would be compared as a float.
            Some(decimal) if is_decimal && self.dialect == Dialect::Mysql => {
                format!("CAST(:v{number} AS {decimal})")
            }
            _ => format!(":v{number}"),
        }
    }

    pub fn is_null(&self, column: usize) -> String {
        // In MySQL, `IS NULL` is also true for the zero date.
        self.quote(column) + if self.dialect == Dialect::Mysql { " <=> NULL" } else { " IS NULL" }
    }

    /// `value` for a column, or else what is wrong with it.
    #[inline]
    pub fn cell(&self, column: usize, value: &Value, converter: Converter) -> Result<Cell, String> {
        let column = &self.columns[column];
        let cell = converter.cell(value, &column.sql_type)?;
        if self.dialect == Dialect::Sqlite {
            sqlite::check_kept(&cell, column)?;
        }
        Ok(cell)
    }

    /// Some columns as SQL, with commas between.
    pub fn list(&self, columns: &[usize]) -> String {
        joined(columns.iter().map(|at| self.quote(*at)), ", ")
    }
}

fn loosely(name: &str) -> String {
    name.to_lowercase().replace(['_', '-', ' '], "")
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
pub(super) enum Mode {
    /// The record is invalid.
    #[default]
    Insert,
    /// The record's fields replace the row's values.
    Upsert,
    /// The record is skipped.
    InsertIgnore,
}

/// How some rows are to be written.
pub(super) struct WriteTarget<'a> {
    pub table: &'a Table,
    pub mode: Mode,
    /// The columns that the rows have values for, in order.
    pub columns: &'a [usize],
    /// A subset of `columns`. Empty for [`Mode::Insert`].
    pub key: &'a [usize],
}

impl WriteTarget<'_> {
    /// The table and its columns, as they stand after `INSERT INTO` or `COPY`.
    pub fn head(&self) -> String {
        format!("{} ({})", self.table.name.sql(self.table.dialect), self.table.list(self.columns))
    }

    /// One row of `VALUES`, in SQLite and MySQL.
    pub fn placeholders(&self) -> String {
        format!("({})", vec!["?"; self.columns.len()].join(", "))
    }

    /// Whether this column is overwritten in an existing row.
    pub fn updates(&self, column: usize) -> bool {
        let is_fixed = self.key.contains(&column) || self.table.columns[column].is_identity;
        self.mode == Mode::Upsert && !is_fixed
    }

    /// The quoted names of the columns that are overwritten.
    pub fn updated(&self) -> Vec<String> {
        let updated = self.columns.iter().filter(|at| self.updates(**at));
        updated.map(|at| self.table.quote(*at)).collect()
    }

    /// What ends the `INSERT`, in SQLite and PostgreSQL.
    pub fn on_conflict(&self) -> String {
        let key = self.table.list(self.key);
        let set = joined(self.updated().iter().map(|it| format!("{it} = excluded.{it}")), ", ");
        match self.mode {
            Mode::Insert => String::new(),
            _ if set.is_empty() => format!("ON CONFLICT ({key}) DO NOTHING"),
            _ => format!("ON CONFLICT ({key}) DO UPDATE SET {set}"),
        }
    }
}
