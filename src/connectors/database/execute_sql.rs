//! Runs SQL for each FlowFile.

use std::sync::Arc;
use std::time::Instant;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::dialect::Dialect;
use super::results;
use super::service::{Database, Link};
use super::sql::Statements;
use super::statement::Statement;
use super::values::{Cell, Class};
use crate::flow::{Diagnostic, Name, Template};
use crate::model::AttrType;
use crate::processor::records::COUNT;
use crate::processor::{
    Batch, BatchSize, Config, Error, Item, Processor, Relationship, Remote, Result, Route, Service,
    Setup, Spec,
};
use crate::record::{Kind, Value, Writer};

const ROWS: &str = "executesql.row.count";
const MILLISECONDS: &str = "executesql.query.duration";

/// Runs SQL in a database, once for each FlowFile.
///
/// With a `writer`, the result becomes the content, as records. Without one the content stays, and
/// nothing need follow. `executesql.row.count` is how many rows the last statement gave or changed.
/// After a crash the SQL may run again for the same FlowFile. A flow test reaches no database, but
/// takes its replies from `mock`.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ExecuteSql {
    /// The database.
    service: Service<Database>,
    /// A statement, or a list of them to run in one transaction. The result is that of the last.
    sql: Statements,
    /// What each `:name` in the SQL stands for. These are bound as values, and never read as SQL.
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
        Runner { link: Link::new(&self.service, true), types, config: self }.into_processor()
    }

    fn mistakes(&self) -> Vec<Diagnostic> {
        let dialect = self.service.known().and_then(Database::dialect);
        self.sql.mistakes(dialect, &Vec::from_iter(self.values.keys()))
    }
}

struct Runner {
    config: Arc<ExecuteSql>,
    link: Link,
    /// Of each of `values`.
    types: Vec<AttrType>,
}

impl Remote for Runner {
    const BATCH: BatchSize = super::BATCH;

    fn open(&mut self) -> Result<()> {
        self.link.dialect().map(drop)
    }

    fn call(&mut self, batch: &mut Batch) -> Result<()> {
        self.link.refresh();
        batch.each(|item| self.execute(item).map_err(|error| self.link.fail(error)))
    }
}

impl Runner {
    fn execute(&mut self, item: &mut Item) -> Result<Route> {
        let start = Instant::now();
        let dialect = self.link.dialect()?;
        let values = self.values(item, dialect)?;
        // MySQL goes on with a write that its client has given up on, and would then commit it.
        let rows = if self.config.sql.0.len() == 1 && dialect != Dialect::Mysql {
            self.run(item, dialect, &values)?
        } else {
            self.link.defer(dialect.begin());
            let ran = self.run(item, dialect, &values).and_then(|rows| {
                self.link.connection()?.script("COMMIT")?;
                Ok(rows)
            });
            ran.inspect_err(|_| self.link.close())?
        };
        item.set(ROWS, &rows.to_string());
        item.set(MILLISECONDS, &start.elapsed().as_millis().to_string());
        item.sent_to(self.link.place());
        Ok(Route::SUCCESS)
    }

    fn values(&self, item: &Item, dialect: Dialect) -> Result<Vec<Cell>> {
        let context = item.context();
        let bind = |((name, template), ty): ((&Name, &Template), &AttrType)| {
            let value = Value::new(Kind::of(ty), template.eval(&context)?);
            let class = match (value.kind, dialect) {
                (Kind::Timestamp, Dialect::Mysql) => Class::LocalTime,
                _ => Class::Any,
            };
            Cell::new(&value, &class).map_err(|how| Error::BadData(format!("`{name}` {how}")))
        };
        self.config.values.iter().zip(&self.types).map(bind).collect()
    }

    /// Tells how many rows the last statement gave or changed.
    fn run(&mut self, item: &mut Item, dialect: Dialect, values: &[Cell]) -> Result<u64> {
        let config = &*self.config;
        let connection = self.link.connection()?;
        let bound = |statement: &Statement| -> Vec<_> {
            let places =
                statement.names.iter().filter_map(|it| config.values.get_index_of(&it[..]));
            places.map(|at| values[at].clone()).collect()
        };
        let mut rows = 0;
        for (sql, number) in config.sql.0.iter().zip(1..) {
            let statement = sql.compile(dialect)?;
            let Some(writer) = config.writer.as_ref().filter(|_| number == config.sql.0.len())
            else {
                rows = connection.execute(&statement, &bound(&statement))?;
                continue;
            };
            let writer = item.writer_for(Route::SUCCESS, writer);
            let mut out = item.writer();
            let mut count = 0;
            let changed =
                connection.query(&statement, &bound(&statement), &mut |columns, fetch| {
                    results::write(&writer, columns, fetch, &mut out).map(|written| count = written)
                })?;
            let content = item.finish(out)?;
            item.set_content(content);
            item.set(COUNT, &count.to_string());
            rows = changed.max(count);
        }
        Ok(rows)
    }
}
