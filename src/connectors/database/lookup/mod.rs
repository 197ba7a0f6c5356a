//! LookupRecord's table in a database.
//!
//! Many keys share one query. If the query fails for what may be one key's fault, each half of the
//! keys is asked for separately, until that key is alone.

mod select;

use std::sync::Arc;
use std::time::{Duration, Instant};

use schemars::JsonSchema;
use serde::Deserialize;

use self::select::{Query, Select};
use super::cells::Cell;
use super::dialect::Dialect;
use super::results::ResultColumns;
use super::service::{Database, DbClient};
use super::table::{Column, TableName};
use crate::flow::words::quoted;
use crate::flow::{Code, Diagnostic, Name};
use crate::processor::lookup::{Answer, RemoteTable, TableClient, TakeAnswer, Wanted};
use crate::processor::{Error, Result, Service};
use crate::record::{self, Record};

/// The most keys in one query. SQLite takes 32,766 values, and the servers take 65,535.
const MOST_KEYS: usize = 1000;
/// MySQL compares each row that it finds with every key.
const MOST_MYSQL_KEYS: usize = 200;
/// The rows of one query may take this much memory, unless there is only one key.
const MOST_HELD_BYTES: usize = 8 << 20;
/// The table is described again after this long, since the type of its key may be altered.
const DESCRIPTION_AGE: Duration = Duration::from_secs(1);

/// The properties of a table in a database.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct LookupTable {
    /// The database that holds `table`.
    service: Service<Database>,
    /// The table or view, or `SCHEMA.TABLE`. Its `column` should have an index.
    table: Name,
    /// The schema of `table`. If you set this, a dot in `table` is part of the table's name.
    schema: Option<String>,
}

impl LookupTable {
    fn name(&self) -> Result<TableName> {
        TableName::new(self.schema.as_deref(), &self.table, self.table.len())
    }
}

impl RemoteTable for LookupTable {
    fn mistakes(&self) -> Vec<Diagnostic> {
        let message = match self.name() {
            _ if self.table.contains("${") => {
                "`table` cannot hold `${...}`: a step reads one table".into()
            }
            Err(error) => error.to_string(),
            Ok(_) => return Vec::new(),
        };
        vec![Diagnostic::error(Code::BadValue, message).at(self.table.span())]
    }

    fn client(self: Arc<Self>, wanted: Arc<Wanted>) -> Result<Box<dyn TableClient>> {
        let db = DbClient::new(&self.service, false);
        let dialect = db.dialect()?;
        Ok(Box::new(Client {
            db,
            dialect,
            name: self.name()?,
            wanted,
            select: None,
            columns: Vec::new(),
        }))
    }
}

struct Client {
    db: DbClient,
    dialect: Dialect,
    name: TableName,
    wanted: Arc<Wanted>,
    /// With the time when the table was described.
    select: Option<(Arc<Select>, Instant)>,
    columns: Vec<record::Column>,
}

/// What one query says of its keys.
enum Found {
    /// The row of each key that has one.
    Rows(Vec<Option<Answer>>),
    /// Some key has several rows.
    Repeats,
    /// The rows are too large to hold together.
    TooLarge,
}

impl TableClient for Client {
    fn most_keys(&self) -> usize {
        if self.dialect == Dialect::Mysql { MOST_MYSQL_KEYS } else { MOST_KEYS }
    }

    fn ask(&mut self, keys: &[&str], take: TakeAnswer) -> Result<()> {
        self.db.refresh();
        let asked = self.select().and_then(|select| self.ask_part(&select, keys, 0, take));
        asked.map_err(|error| {
            self.select = None;
            // A table or a column that is missing is no FlowFile's fault, so FlowFiles wait.
            let error = if let Error::BadData(why) = error { Error::TryAgain(why) } else { error };
            self.db.fail(error)
        })
    }

    fn columns(&self) -> &[record::Column] {
        &self.columns
    }
}

impl Client {
    fn select(&mut self) -> Result<Arc<Select>> {
        if let Some((select, _)) =
            self.select.as_ref().filter(|it| it.1.elapsed() < DESCRIPTION_AGE)
        {
            return Ok(select.clone());
        }
        let table = self.db.connection()?.describe(&self.name)?;
        let select = Arc::new(Select::new(table, &self.wanted).map_err(Error::BadData)?);
        self.select = Some((select.clone(), Instant::now()));
        Ok(select)
    }

    /// Answers `keys` in order. The first of them has the number `first`.
    fn ask_part(
        &mut self,
        select: &Select,
        keys: &[&str],
        first: usize,
        take: TakeAnswer,
    ) -> Result<()> {
        let answers = match (self.find(select, keys), keys) {
            (Ok(Found::Rows(answers)), _) => answers,
            (Ok(_), [key]) => return Err(self.repeats(key)),
            (Err(Error::BadData(_)), [key]) => vec![self.ask_again(select, key)?],
            (Ok(_) | Err(Error::BadData(_)), _) => {
                let (front, back) = keys.split_at(keys.len() / 2);
                self.ask_part(select, front, first, take)?;
                return self.ask_part(select, back, first + front.len(), take);
            }
            (Err(other), _) => return Err(other),
        };
        for (at, answer) in answers.into_iter().enumerate() {
            take(first + at, answer.unwrap_or(Answer::MISSING))?;
        }
        Ok(())
    }

    /// Finds out whether the query for `key` failed because of the table, the key or the key's row.
    fn ask_again(&mut self, select: &Select, key: &str) -> Result<Option<Answer>> {
        self.execute(select.rows(&[Cell::Null]))?;
        let [cell, _] = select.cells(key);
        match self.execute(select.comparison(cell.unwrap_or(Cell::Null))) {
            Err(Error::BadData(_)) => return Ok(None),
            other => other?,
        }
        match self.find(select, &[key]) {
            Ok(Found::Rows(mut answers)) => Ok(answers.remove(0)),
            Ok(_) => Err(self.repeats(key)),
            Err(Error::BadData(why)) => {
                let reason =
                    format!("the row of {} in `{}` cannot be read: {why}", quoted(key), self.name);
                Ok(Some(Answer::invalid(&reason)))
            }
            Err(other) => Err(other),
        }
    }

    fn execute(&mut self, (statement, values): Query) -> Result<()> {
        self.db.connection()?.execute(&statement, &values).map(drop)
    }

    fn repeats(&self, key: &str) -> Error {
        Error::TryAgain(format!(
            "the key {} is in the table `{}` twice; delete a row, or look up in a view that has one",
            quoted(key),
            self.name
        ))
    }

    fn find(&mut self, select: &Select, keys: &[&str]) -> Result<Found> {
        let mut answers = vec![None; keys.len()];
        let mut cells = Vec::from_iter(keys.iter().map(|key| select.cells(key)));
        for round in [0, 1] {
            let open = (0..keys.len()).filter(|at| answers[*at].is_none());
            let (numbers, asked): (Vec<_>, Vec<_>) =
                open.filter_map(|at| Some((at, cells[at][round].take()?))).unzip();
            if asked.is_empty() {
                continue;
            }
            let found = self.query(select, &asked)?;
            let Found::Rows(rows) = found else { return Ok(found) };
            for (at, row) in numbers.into_iter().zip(rows) {
                answers[at] = row;
            }
        }
        Ok(Found::Rows(answers))
    }

    fn query(&mut self, select: &Select, keys: &[Cell]) -> Result<Found> {
        let (statement, values) = select.rows(keys);
        let mut answers = vec![None; keys.len()];
        let mut held = 0;
        let mut trouble = None;
        self.db.connection()?.query(&statement, &values, &mut |columns, fetch| {
            let named = |(name, it): (&String, &Column)| Column::new(name, it.sql_type.clone());
            let columns = Vec::from_iter(select.columns.keys().zip(columns).map(named));
            let result = ResultColumns::new(&columns, &self.wanted.writer)?;
            self.columns = self.wanted.columns(&result.schema());
            let mut fetched = Record::default();
            let mut row = Record::default();
            while fetch(&mut fetched)? {
                if trouble.is_some() {
                    continue;
                }
                result.standardize(&fetched, &mut row);
                let answer = self.wanted.answer(&row);
                let matches = select.matches(&fetched.value(columns.len()).text);
                if matches.is_empty() {
                    return Err(Error::bad_data("the database gave a row that equals no key"));
                }
                for at in matches {
                    held += answer.0.len();
                    if answers[at].is_some() {
                        trouble = Some(Found::Repeats);
                    } else if held > MOST_HELD_BYTES && keys.len() > 1 {
                        trouble = Some(Found::TooLarge);
                    } else {
                        answers[at] = Some(answer.clone());
                    }
                }
            }
            Ok(())
        })?;
        Ok(trouble.unwrap_or(Found::Rows(answers)))
    }
}
