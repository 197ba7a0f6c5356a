//! The statements that read a table.

use super::QueryDatabaseTable;
use super::cursor::{CursorColumns, Position};
use super::ledger::Nulls;
use super::order::Order;
use super::sample::{END_ROWS, Row, Sample};
use crate::connectors::database::cells::Cell;
use crate::connectors::database::connection::{Connection, ReadResult, SeeRow};
use crate::connectors::database::dialect::{Dialect, joined};
use crate::connectors::database::statement::Statement;
use crate::connectors::database::table::{PRIMARY, Table};
use crate::processor::{Error, Result};
use crate::record::Record;

pub(super) struct Select {
    table: Table,
    pub ordering: CursorColumns,
    /// The columns that go into records, those that order the rows, and those that tell them apart.
    shown: Vec<usize>,
    order: Vec<usize>,
    key: Vec<usize>,
    /// The `where` condition.
    condition: String,
}

/// The rows of a section past one position, and up to another.
#[derive(Clone, Copy)]
pub(super) struct Interval<'a> {
    pub nulls: &'a [bool],
    pub after: &'a Position,
    pub upto: Option<&'a Position>,
}

/// A statement, and the values to bind.
struct Query {
    statement: Statement,
    values: Vec<Cell>,
}

impl Select {
    pub fn new(config: &QueryDatabaseTable, table: Table) -> Result<Self> {
        let find = |name: &str| table.column(name).map_err(Error::BadData);
        let shown = match &config.columns[..] {
            [] => (0..table.columns.len()).collect(),
            names => names.iter().map(|name| find(name)).collect::<Result<_>>()?,
        };
        let cursor = config.cursor.as_deref().map(find).transpose()?;
        let key = table.key(&config.key)?;
        let others = key.iter().copied().filter(|at| Some(*at) != cursor);
        let order: Vec<_> = cursor.into_iter().chain(others).collect();
        let condition = config.condition.as_ref().map_or("1 = 1", |it| it.text());
        // The line end closes any comment.
        let condition = format!("({}\n)", condition.trim_end().trim_end_matches(';'));
        let columns = order.iter().map(|at| table.columns[*at].name.clone()).collect();
        let ordering = CursorColumns { table: table.name.to_string(), columns };
        Ok(Self { table, ordering, shown, order, key, condition })
    }

    /// The table's name, without its schema.
    pub fn name(&self) -> &str {
        &self.table.name.name
    }

    /// How many of a row's values are for its record. Its position follows them.
    pub fn width(&self) -> usize {
        self.shown.len()
    }

    /// The position of a row from [`Self::rows`].
    pub fn position(&self, row: &Record) -> Position {
        self.order().position(row, self.width())
    }

    /// Gives `read` the first `limit` rows of `interval`.
    pub fn rows(
        &self,
        interval: Interval,
        limit: u64,
        connection: &mut dyn Connection,
        read: ReadResult,
    ) -> Result<()> {
        let query = self.page(&self.whole_row(), interval, limit)?;
        connection.query(&query.statement, &query.values, read).map(drop)
    }

    /// As [`Self::rows`], but reads only the positions.
    pub fn positions(
        &self,
        interval: Interval,
        limit: u64,
        connection: &mut dyn Connection,
        mut see: impl FnMut(Position) -> Result<()>,
    ) -> Result<()> {
        let query = self.page(&self.order().selected(), interval, limit)?;
        query.each(connection, &mut |row| see(self.order().position(row, 0)))
    }

    pub fn count(&self, interval: Interval, connection: &mut dyn Connection) -> Result<u64> {
        let mut count = 0;
        self.within("count(*)", interval, "")?.each(connection, &mut |row| {
            count = row.value(0).text.parse().map_err(Error::bad_data)?;
            Ok(())
        })?;
        Ok(count)
    }

    /// The position of a section's last row.
    pub fn newest(&self, nulls: &[bool], connection: &mut dyn Connection) -> Result<Position> {
        let order = self.order();
        let mut newest = Position::default();
        let end = format!("ORDER BY {} LIMIT 1", order.sorted(" DESC"));
        let all = Interval { nulls, after: &Position::default(), upto: None };
        self.within(&order.selected(), all, &end)?.each(connection, &mut |row| {
            newest = order.position(row, 0);
            Ok(())
        })?;
        Ok(newest)
    }

    /// The section of the rows that have no NULL. The cursor is a position in this section.
    pub fn no_nulls(&self) -> Nulls {
        vec![false; self.order.len()]
    }

    /// The sections that have rows, and those that any table may have rows in.
    pub fn sections(&self, connection: &mut dyn Connection) -> Result<Vec<Nulls>> {
        let table = &self.table;
        let mut sections = vec![self.no_nulls()];
        if !self.key.contains(&self.order[0]) {
            sections.push((0..self.order.len()).map(|at| at == 0).collect());
        }
        // Only SQLite allows NULL in a primary key.
        let primary = table.keys.get(PRIMARY).filter(|_| table.dialect != Dialect::Sqlite);
        let nullable = self.key.iter().filter(|at| primary.is_none_or(|it| !it.contains(at)));
        let any = joined(nullable.map(|at| table.is_null(*at)), " OR ");
        if !any.is_empty() {
            let flag = |at: &usize| format!("CASE WHEN {} THEN 1 ELSE 0 END", table.is_null(*at));
            let flags = format!("DISTINCT {}", joined(self.order.iter().map(flag), ", "));
            let query = self.query(&flags, &format!("({any}) AND {}", self.condition), &[])?;
            query.each(connection, &mut |row| {
                sections.push((0..self.order.len()).map(|at| row.value(at).text == "1").collect());
                Ok(())
            })?;
        }
        Ok(sections)
    }

    /// The rows at both ends, whether they meet `where` or not.
    pub fn ends(&self, connection: &mut dyn Connection) -> Result<Sample> {
        let has_index = self.table.keys.values().any(|it| *it == self.key);
        let columns = if has_index { &self.key } else { &self.order };
        let mut sample = self.sample();
        for direction in [" DESC", ""] {
            let each = |end: &str, separator| {
                joined(columns.iter().map(|at| self.table.quote(*at) + end), separator)
            };
            let present = each(" IS NOT NULL", " AND ");
            let sorted = each(direction, ", ");
            let rest = format!("{present} ORDER BY {sorted} LIMIT {END_ROWS}");
            let query = self.query(&self.whole_row(), &rest, &[])?;
            self.add_to(&mut sample, query, connection)?;
        }
        Ok(sample)
    }

    /// The rows that are now at the positions of `old`.
    pub fn find(&self, old: &Sample, connection: &mut dyn Connection) -> Result<Sample> {
        let mut sample = self.sample();
        let mut values = Vec::new();
        let places = old.rows.iter().map(|it| self.order().is_at(&it.position, &mut values));
        let places = places.collect::<Result<Vec<_>>>()?;
        if !places.is_empty() {
            let rest = format!("{} LIMIT {}", places.join(" OR "), places.len());
            self.add_to(&mut sample, self.query(&self.whole_row(), &rest, &values)?, connection)?;
        }
        Ok(sample)
    }

    /// Each column of a sample, and its place in a row.
    fn sampled(&self) -> impl Iterator<Item = (usize, usize)> {
        self.shown.iter().copied().zip(0..).filter(|(column, _)| !self.order.contains(column))
    }

    fn sample(&self) -> Sample {
        let columns = self.sampled().map(|(at, _)| self.table.columns[at].name.clone()).collect();
        Sample { columns, rows: Vec::new() }
    }

    fn add_to(&self, sample: &mut Sample, query: Query, from: &mut dyn Connection) -> Result<()> {
        query.each(from, &mut |row| {
            let position = self.position(row);
            if sample.rows.iter().all(|it| it.position != position) {
                let sum = |(_, at)| crc32fast::hash(row.value(at).text.as_bytes());
                sample.rows.push(Row { position, sums: self.sampled().map(sum).collect() });
            }
            Ok(())
        })
    }

    fn order(&self) -> Order<'_> {
        Order { table: &self.table, columns: &self.order }
    }

    fn whole_row(&self) -> String {
        format!("{}, {}", self.table.list(&self.shown), self.order().selected())
    }

    fn page(&self, what: &str, interval: Interval, limit: u64) -> Result<Query> {
        self.within(what, interval, &format!("ORDER BY {} LIMIT {limit}", self.order().sorted("")))
    }

    fn within(&self, what: &str, interval: Interval, end: &str) -> Result<Query> {
        let order = self.order();
        let mut values = Vec::new();
        let mut tests = vec![order.has_nulls(interval.nulls), self.condition.clone()];
        if !interval.after.0.is_empty() {
            tests.push(order.is_past(true, interval.after, &mut values)?);
        }
        if let Some(upto) = interval.upto {
            tests.push(order.is_past(false, upto, &mut values)?);
        }
        self.query(what, &format!("{} {end}", tests.join(" AND ")), &values)
    }

    /// In `rest`, `:v0`, `:v1` and so on stand for `values`.
    fn query(&self, what: &str, rest: &str, values: &[Cell]) -> Result<Query> {
        let dialect = self.table.dialect;
        let sql = format!("SELECT {what} FROM {} WHERE {rest}", self.table.name.sql(dialect));
        let statement = Statement::parse(&sql, dialect);
        let statement = statement.map_err(|why| Error::BadData(format!("`where` {why}")))?;
        Ok(Query { values: statement.numbered(values), statement })
    }
}

impl Query {
    fn each(&self, connection: &mut dyn Connection, see: SeeRow) -> Result<()> {
        connection.for_each_row(&self.statement, &self.values, see).map(drop)
    }
}
