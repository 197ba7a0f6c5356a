//! The statements that read a table in the order of its cursor.

use super::QueryDatabaseTable;
use super::cursor::{Ordering, Position};
use crate::processor::{Error, Result};
use crate::processors::database::connection::Connection;
use crate::processors::database::dialect::{Dialect, joined};
use crate::processors::database::statement::Statement;
use crate::processors::database::table::Table;
use crate::processors::database::values::{Cell, Class};
use crate::record::{Kind, Record, Value};

pub(super) struct Select {
    table: Table,
    /// The columns that go into records, and those that order the rows.
    shown: Vec<usize>,
    order: Vec<usize>,
    /// What every row must meet.
    condition: String,
}

impl Select {
    pub fn new(config: &QueryDatabaseTable, table: Table) -> Result<Self> {
        let find = |name: &str| table.column(name).map_err(Error::BadData);
        let shown = match &config.columns[..] {
            [] => (0..table.columns.len()).collect(),
            names => names.iter().map(|name| find(name)).collect::<Result<_>>()?,
        };
        let cursor = config.cursor.as_deref().map(find).transpose()?;
        let key = table.key(&config.key)?.into_iter().filter(|at| Some(*at) != cursor);
        let order: Vec<_> = cursor.into_iter().chain(key).collect();
        let present = order.iter().map(|at| format!("{} IS NOT NULL", table.quote(*at)));
        // The line end closes any comment.
        let wanted = config
            .condition
            .as_ref()
            .map(|sql| format!("({}\n)", sql.text().trim_end().trim_end_matches(';')));
        let condition = joined(present.chain(wanted), " AND ");
        Ok(Self { table, shown, order, condition })
    }

    pub fn ordering(&self) -> Ordering {
        let columns = self.order.iter().map(|at| self.table.columns[*at].name.clone()).collect();
        Ordering { table: self.table.name.to_string(), columns }
    }

    /// How many of a row's values are for its record. Its position follows them.
    pub fn width(&self) -> usize {
        self.shown.len()
    }

    pub fn position(&self, row: &Record) -> Position {
        Position((0..self.order.len()).map(|at| row.value(self.width() + at).to_json()).collect())
    }

    /// The position of the last row.
    pub fn newest(&self, connection: &mut dyn Connection) -> Result<Position> {
        let order = joined(self.order.iter().map(|at| self.table.quote(*at) + " DESC"), ", ");
        let statement = self.statement(&format!("ORDER BY {order} LIMIT 1"))?;
        let (mut row, mut newest) = (Record::default(), Position::default());
        connection.query(&statement, &[], &mut |_, fetch| {
            while fetch(&mut row)? {
                newest = self.position(&row);
            }
            Ok(())
        })?;
        Ok(newest)
    }

    /// The first `limit` rows past `after`, and the values to bind.
    pub fn page(&self, after: &Position, limit: u64) -> Result<(Statement, Vec<Cell>)> {
        let past =
            if after.0.is_empty() { String::new() } else { format!("AND ({})", self.past()) };
        let order = self.table.list(&self.order);
        let statement = self.statement(&format!("{past} ORDER BY {order} LIMIT {limit}"))?;
        let bind = |name: &String| {
            let at: usize = name[1..].parse().map_err(Error::bad_data)?;
            let column = &self.table.columns[self.order[at]];
            let cell = Value::from_json(&after.0[at]).and_then(|value| {
                Cell::new(
                    &value,
                    if value.kind == Kind::Text { &column.class } else { &Class::Any },
                )
            });
            cell.map_err(|how| Error::BadData(format!("its cursor's `{}` {how}", column.name)))
        };
        let values = statement.names.iter().map(bind).collect::<Result<_>>()?;
        Ok((statement, values))
    }

    /// That a row lies past the position `:v0`, `:v1` and so on, in the form that can use an index.
    fn past(&self) -> String {
        let table = &self.table;
        if table.dialect != Dialect::Mysql {
            let marks = joined((0..self.order.len()).map(|at| format!(":v{at}")), ", ");
            return format!("({}) > ({marks})", table.list(&self.order));
        }
        self.order.iter().enumerate().rev().fold("FALSE".into(), |rest, (at, column)| {
            let mark = match table.columns[*column].class {
                // Against text, a decimal would be compared as a float.
                Class::Decimal => format!("CAST(:v{at} AS DECIMAL(65, 30))"),
                _ => format!(":v{at}"),
            };
            format!("{0} > {mark} OR {0} = {mark} AND ({rest})", table.quote(*column))
        })
    }

    fn statement(&self, end: &str) -> Result<Statement> {
        let Self { table, shown, order, condition } = self;
        let (shown, order, name) =
            (table.list(shown), table.list(order), table.name.sql(table.dialect));
        let sql = format!("SELECT {shown}, {order} FROM {name} WHERE {condition} {end}");
        Statement::parse(&sql, table.dialect)
            .map_err(|why| Error::BadData(format!("`where` {why}")))
    }
}
