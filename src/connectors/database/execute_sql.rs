//! Runs SQL for each FlowFile.

use std::sync::Arc;
use std::time::Instant;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::cells::{Cell, in_utc};
use super::dialect::Dialect;
use super::results::ResultColumns;
use super::service::{Database, DbClient};
use super::sql::{self, Statements};
use crate::flow::{Diagnostic, Name, Template};
use crate::model::{AttrType, Fields};
use crate::processor::records::COUNT;
use crate::processor::{
    Batch, BatchSize, Config, Error, Item, Processor, Relationship, Remote, Result, Route, Service,
    Setup, Spec,
};
use crate::record::{JsonKind, Record, Value, Writer};

const ROWS: &str = "executesql.row.count";
const MILLISECONDS: &str = "executesql.query.duration";

/// Runs SQL in a database, once for each FlowFile.
///
/// With a `writer`, the result's rows replace the content. Without one, the content stays, and
/// `success` needs no connection. `executesql.row.count` is how many rows the last statement returned
/// or changed. After a crash the SQL may run again for the same FlowFile. A flow test does not
/// connect to the database, and takes its replies from `mock`.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ExecuteSql {
    /// The database.
    service: Service<Database>,
    /// A statement, or a list of them to run in one transaction. The last one gives the result.
    sql: Statements,
    /// The value of each `:name` in the SQL. Values are bound as parameters, and never run as SQL.
    #[serde(default)]
    values: IndexMap<Name, Template>,
    /// How to write the result.
    writer: Option<Writer>,
}

impl Config for ExecuteSql {
    const TYPE: &str = "ExecuteSQL";
    const EXAMPLE: &str = r#"
service: database
sql: SELECT id, total FROM orders WHERE source = :file
values: {file: "${filename}"}
writer: {format: jsonl}
"#;

    fn describe(&self) -> Spec {
        let success =
            Relationship::success().sets(ROWS, AttrType::Int).sets(MILLISECONDS, AttrType::Int);
        let spec = match &self.writer {
            Some(writer) => {
                Spec::transform([success.sets(COUNT, AttrType::Int).written_by(writer)])
            }
            None => Spec::sink(success),
        };
        spec.calls_out().evaluates(self.values.values())
    }

    fn build(self: Arc<Self>, setup: &Setup) -> Box<dyn Processor> {
        let types = self.values.values().map(|it| it.typed(setup.input_types).result).collect();
        Runner { db: DbClient::new(&self.service, true), types, config: self }.into_processor()
    }

    fn mistakes(&self) -> Vec<Diagnostic> {
        let dialect = self.service.known().and_then(Database::dialect);
        sql::mistakes(&self.sql.0, dialect, &Vec::from_iter(self.values.keys()))
    }
}

struct Runner {
    config: Arc<ExecuteSql>,
    db: DbClient,
    /// The type of each of `values`.
    types: Vec<AttrType>,
}

impl Remote for Runner {
    const BATCH: BatchSize = super::BATCH;

    fn open(&mut self) -> Result<()> {
        self.db.dialect().map(drop)
    }

    fn call(&mut self, batch: &mut Batch) -> Result<()> {
        self.db.refresh();
        batch.each(|item| self.execute(item).map_err(|error| self.db.fail(error)))
    }
}

impl Runner {
    fn execute(&mut self, item: &mut Item) -> Result<Route> {
        let start = Instant::now();
        let dialect = self.db.dialect()?;
        let values = self.values(item, dialect)?;
        let rows = if let Some(begin) = self.begin(dialect)? {
            self.db.defer(begin);
            let ran = self.run(item, dialect, &values).and_then(|rows| {
                self.db.connection()?.script("COMMIT")?;
                Ok(rows)
            });
            ran.inspect_err(|_| self.db.close())?
        } else {
            self.run(item, dialect, &values)?
        };
        item.set(ROWS, &rows.to_string());
        item.set(MILLISECONDS, &start.elapsed().as_millis().to_string());
        item.sent_to(self.db.lineage_name());
        Ok(Route::SUCCESS)
    }

    /// What starts the transaction, if the SQL needs one.
    fn begin(&self, dialect: Dialect) -> Result<Option<&'static str>> {
        let may_refuse_rows = self.config.writer.as_ref().is_some_and(Writer::may_refuse);
        Ok(match &self.config.sql.0[..] {
            // Outside a transaction, MySQL would finish and commit a write after the client timed out.
            _ if dialect == Dialect::Mysql => Some(dialect.begin()),
            // If the rows of a `DELETE ... RETURNING` cannot be written, they must stay in the table.
            [only] if may_refuse_rows && only.compile(dialect)?.can_be_nested => Some("BEGIN"),
            [_] => None,
            _ => Some(dialect.begin()),
        })
    }

    fn values(&self, item: &Item, dialect: Dialect) -> Result<Vec<Cell>> {
        let context = item.context();
        let bind = |((name, template), ty): ((&Name, &Template), &AttrType)| {
            let value = Value::new(JsonKind::of(ty), template.eval(&context)?);
            match ty.base() {
                AttrType::Timestamp if dialect == Dialect::Mysql => {
                    Ok(Cell::Text(in_utc(&value.text).into()))
                }
                AttrType::Bytes => Cell::bytes(&value.text)
                    .map_err(|how| Error::BadData(format!("`{name}` {how}"))),
                _ => Ok(Cell::untyped(&value)),
            }
        };
        self.config.values.iter().zip(&self.types).map(bind).collect()
    }

    /// Returns how many rows the last statement returned or changed.
    fn run(&mut self, item: &mut Item, dialect: Dialect, values: &[Cell]) -> Result<u64> {
        let config = &*self.config;
        let connection = self.db.connection()?;
        let mut rows = 0;
        for (sql, number) in config.sql.0.iter().zip(1..) {
            let statement = sql.compile(dialect)?;
            let index = |name: &String| config.values.get_index_of(name.as_str());
            let indexes = statement.names.iter().filter_map(index);
            let bound: Vec<_> = indexes.map(|at| values[at].clone()).collect();
            let Some(writer) = config.writer.as_ref().filter(|_| number == config.sql.0.len())
            else {
                rows = connection.execute(&statement, &bound)?;
                continue;
            };
            let mut count = 0;
            let changed = connection.query(&statement, &bound, &mut |columns, fetch| {
                let columns = ResultColumns::new(columns, writer)?;
                let mut target = item.target(Route::SUCCESS, columns.schema(), &Fields::default());
                let mut out = item.writer();
                count = columns.write(&mut target, fetch, &mut refuse, &mut out)?;
                let content = item.finish(out)?;
                item.set_content(content);
                target.label(&mut item.attributes, count);
                Ok(())
            })?;
            rows = changed.max(count);
        }
        Ok(rows)
    }
}

/// A result without some of its rows would pass for the whole answer, so the FlowFile fails.
fn refuse(_: &Record, reason: String) -> Result<()> {
    let advice = "cast the column in the SQL, or write `jsonl`";
    Err(Error::BadData(format!("a row of the result cannot be written: {reason}; {advice}")))
}
