//! Takes the new and changed rows of a table.

mod cursor;
mod due;
mod known_tables;
mod ledger;
mod order;
mod page;
mod poller;
mod sample;
mod scan;
mod select;
mod step;

use std::num::NonZeroU32;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use self::due::LookBack;
use self::poller::Poller;
use super::service::Database;
use super::sql::{self, Sql};
use crate::flow::{Code, Diagnostic, Name, defaults};
use crate::model::{AttrType, Field, Fields};
use crate::processor::records::{self, COUNT};
use crate::processor::{Config, FieldEffect, Processor, Relationship, Route, Service, Setup, Spec};
use crate::record::Writer;

const ROWS: &str = "querydbtable.row.count";
const TABLE: &str = "tablename";
const INVALID: Route = Route(1);

/// Takes the rows of a table that are new or changed, each once.
///
/// Rows are read in the order of `cursor` and then `key`, and each page becomes a FlowFile. The
/// processor's state records which rows were sent, and is committed with each page. So a row is sent
/// even if it commits late, or has NULL in `cursor` or `key`. The table is polled every 5s, unless
/// there is a `schedule`. A row goes to `invalid` if it has a value that the writer's format cannot
/// hold, such as `NaN` in a decimal column of Parquet.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct QueryDatabaseTable {
    /// The database.
    service: Service<Database>,
    /// The table or view, or `SCHEMA.TABLE`.
    table: Name,
    /// The table's schema. If you set this, a dot in `table` is part of the table's name.
    schema: Option<String>,
    /// How to write the rows.
    writer: Writer,
    /// A column that grows whenever a row is added or changed, such as `updated_at`. Without it, a
    /// row is new if its key is.
    cursor: Option<String>,
    /// The columns that identify a row. By default the primary key.
    #[serde(default)]
    key: Vec<String>,
    /// A duration or a number of rows. Every poll checks that many of the last rows sent for late rows.
    /// Late rows are found without this too, but in a large table they may wait for a later poll.
    look_back: Option<LookBack>,
    /// The only columns to read. By default all.
    #[serde(default)]
    columns: Vec<Name>,
    /// A condition that rows must meet.
    #[serde(rename = "where")]
    condition: Option<Sql>,
    /// Where to begin in a table that the processor has not read before.
    #[serde(default)]
    #[schemars(extend("default" = "earliest"))]
    start: Start,
    /// The most rows in one FlowFile.
    #[serde(default = "defaults::number::<NonZeroU32, 10_000>")]
    page_size: NonZeroU32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
enum Start {
    /// Send the existing rows too.
    #[default]
    Earliest,
    /// Skip the existing rows.
    Latest,
}

impl Config for QueryDatabaseTable {
    const TYPE: &str = "QueryDatabaseTable";
    const EXAMPLE: &str = "
service: database
table: orders
cursor: updated_at
writer: {format: jsonl}
";

    fn describe(&self) -> Spec {
        let fields = match self.writer.chosen().unwrap_or(&self.columns) {
            [] => Fields::default(),
            names => Fields::exactly(names.iter().map(|it| (it.to_string(), Field::UNKNOWN))),
        };
        let success = Relationship::success()
            .sets(TABLE, AttrType::String)
            .sets(ROWS, AttrType::Int)
            .sets(COUNT, AttrType::Int)
            .written_by(&self.writer);
        let success = Relationship { fields: Some(vec![FieldEffect::Replace(fields)]), ..success };
        Spec::positioned_source([success, records::invalid().sets(TABLE, AttrType::String)])
    }

    fn build(self: Arc<Self>, _: &Setup) -> Box<dyn Processor> {
        Box::new(Poller::new(self))
    }

    fn mistakes(&self) -> Vec<Diagnostic> {
        let dialect = self.service.known().and_then(Database::dialect);
        let mut findings = sql::mistakes(self.condition.as_slice(), dialect, &[]);
        if self.table.contains("${") {
            let message = "`table` cannot hold `${...}`: a source has no attributes to read";
            findings.push(Diagnostic::error(Code::BadValue, message).at(self.table.span()));
        }
        findings
    }
}
