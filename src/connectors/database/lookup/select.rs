//! The query for many keys. The database itself compares each key with the column, and says which
//! keys a row matches, since only the database knows its collations and its padding.

use arrow_schema::DataType;
use bigdecimal::BigDecimal;
use indexmap::IndexMap;

use crate::connectors::database::cells::{Cell, Converter};
use crate::connectors::database::dialect::{Dialect, joined};
use crate::connectors::database::sql_type::SqlType;
use crate::connectors::database::statement::Statement;
use crate::connectors::database::table::Table;
use crate::model::{AttrType, Digits};
use crate::processor::lookup::Wanted;
use crate::record::{JsonKind, Value};

/// The most digits in one of MySQL's decimals.
const MYSQL_PRECISION: i32 = 65;
const UUID_DIGITS: usize = 32;

pub(super) struct Select {
    table: Table,
    key: usize,
    /// The columns to read, by the names that the flow has for them.
    pub columns: IndexMap<String, usize>,
}

/// A statement, and the values to bind to it.
pub(super) type Query = (Statement, Vec<Cell>);

impl Select {
    pub fn new(table: Table, wanted: &Wanted) -> Result<Self, String> {
        let mut columns = IndexMap::new();
        for path in &wanted.add {
            // A name with dots may lead into a column of JSON.
            let is_inside =
                table.find(&path.name).is_none() && table.find(&path.steps[0]).is_some();
            let name = if is_inside { &path.steps[0] } else { &path.name };
            columns.insert(name.clone(), table.column(name)?);
        }
        Ok(Self { key: table.column(&wanted.column)?, table, columns })
    }

    /// The values that `key` may be in the column, in the order in which to try them. A key that the
    /// column cannot hold has none: a server would refuse that key, or round it to match another.
    pub fn cells(&self, key: &str) -> [Option<Cell>; 2] {
        let column = self.key_type();
        let converter = Converter { dialect: self.table.dialect, reader: None, may_round: false };
        let typed = converter.cell(&Value::new(JsonKind::Text, key), column).ok();
        let typed = typed.filter(|cell| *cell != Cell::Null);
        if self.table.dialect != Dialect::Sqlite {
            return [typed.and_then(|cell| self.exact(cell)), None];
        }
        // Any column of SQLite can hold text. A column of numbers converts the text to compare it.
        let other = match column.ty {
            AttrType::Bool | AttrType::Bytes => typed,
            ref ty if *ty == AttrType::NOTHING => Digits::of(key).map(|_| Cell::Number(key.into())),
            _ => None,
        };
        [Some(Cell::Text(key.into())), other]
    }

    /// `cell` as a server compares it exactly, unless no value of the column can equal it.
    fn exact(&self, cell: Cell) -> Option<Cell> {
        let SqlType { ty, width, places, .. } = self.key_type();
        let is_mysql = self.table.dialect == Dialect::Mysql;
        let fits = match (&cell, ty.base()) {
            (Cell::Number(text), AttrType::Int) => match width {
                Some(DataType::Int16) => text.parse::<i16>().is_ok(),
                Some(DataType::Int32) => text.parse::<i32>().is_ok(),
                _ => text.parse::<i64>().is_ok() || is_mysql && text.parse::<u64>().is_ok(),
            },
            // MySQL takes `NaN` for 0, and a decimal that is too large for the largest.
            (Cell::Number(text), AttrType::Float) if is_mysql => {
                text.parse().is_ok_and(f64::is_finite)
            }
            (Cell::Number(text), AttrType::Decimal) if is_mysql => {
                let room = MYSQL_PRECISION - places.unwrap_or(0);
                Digits::of(text).filter(|digits| i64::from(digits.whole) <= room.into())?;
                let number = text.parse::<BigDecimal>().ok()?.normalized();
                return Some(Cell::Text(number.to_plain_string()));
            }
            (Cell::Text(text), AttrType::Uuid) => {
                text.bytes().filter(u8::is_ascii_hexdigit).count() == UUID_DIGITS
            }
            _ => true,
        };
        fits.then_some(cell)
    }

    /// The rows that have any of `keys`. The last value of each row is for [`Self::matches`].
    pub fn rows(&self, keys: &[Cell]) -> Query {
        let from = self.table.name.sql(self.table.dialect);
        let key = self.table.quote(self.key);
        let read =
            joined(self.columns.values().map(|at| format!("t.{}, ", self.table.quote(*at))), "");
        let placeholders = (0..keys.len()).map(|at| self.placeholder(at));
        // One row more than there are keys shows that some key has two.
        let limit = keys.len() + 1;
        if self.table.dialect == Dialect::Mysql {
            // In a joined list, the keys would have a collation of their own.
            let flags = joined(placeholders.clone().map(|it| format!("t.{key} <=> {it}")), ", ");
            let is_any = if self.key_type().ty == AttrType::Time {
                // MySQL finds no time of day in a list of bound values.
                joined(placeholders.map(|it| format!("t.{key} = {it}")), " OR ")
            } else {
                format!("t.{key} IN ({})", joined(placeholders, ", "))
            };
            let sql = format!(
                "SELECT {read}CONCAT({flags}) FROM {from} AS t WHERE {is_any} LIMIT {limit}"
            );
            return (statement(sql), [keys, keys].concat());
        }
        let list = joined(placeholders.enumerate().map(|(at, it)| format!("({at}, {it})")), ", ");
        let sql = format!(
            "SELECT {read}k.column1 FROM (VALUES {list}) AS k JOIN {from} AS t ON t.{key} = k.column2 \
             LIMIT {limit}"
        );
        (statement(sql), keys.to_vec())
    }

    /// The numbers of the keys that a row matches, from the row's `last` value.
    pub fn matches(&self, last: &str) -> Vec<usize> {
        match self.table.dialect {
            Dialect::Mysql => last.match_indices('1').map(|(at, _)| at).collect(),
            Dialect::Postgres | Dialect::Sqlite => last.parse().into_iter().collect(),
        }
    }

    /// A query that reads no row, and so fails only if the column cannot be compared with `key`.
    pub fn comparison(&self, key: Cell) -> Query {
        let from = self.table.name.sql(self.table.dialect);
        let column = self.table.quote(self.key);
        let sql = format!("SELECT 1 FROM {from} WHERE {column} = {} LIMIT 0", self.placeholder(0));
        (statement(sql), vec![key])
    }

    fn key_type(&self) -> &SqlType {
        &self.table.columns[self.key].sql_type
    }

    fn placeholder(&self, at: usize) -> String {
        let SqlType { ty, places, .. } = self.key_type();
        match self.table.dialect {
            Dialect::Postgres => {
                format!("CAST(${} AS {})", at + 1, self.table.columns[self.key].declared)
            }
            // Against text, a decimal would be compared as a float.
            Dialect::Mysql if *ty.base() == AttrType::Decimal => {
                format!("CAST(? AS DECIMAL({MYSQL_PRECISION}, {}))", places.unwrap_or(0))
            }
            Dialect::Mysql | Dialect::Sqlite => "?".into(),
        }
    }
}

fn statement(text: String) -> Statement {
    Statement { text, can_be_nested: true, ..Statement::default() }
}
