//! SQL over the records of a FlowFile.

#[cfg(feature = "sql")]
mod sql;

use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

#[cfg(feature = "sql")]
use self::sql::Query;
use crate::flow::{Code, Diagnostic, Duration, Name, Template, defaults};
use crate::processor::{Config, Copies, FieldEffect, Processor, Relationship, Setup, Spec};
use crate::record::{Reader, Writer};

// A build without the feature cannot read a query, so it keeps only the text.
#[cfg(not(feature = "sql"))]
#[derive(Debug, Deserialize, JsonSchema)]
#[schemars(inline, extend("format" = "SQL"))]
struct Query(String);

/// Runs SQL queries on the records of each FlowFile.
///
/// The records are in the table `records`. Each query is a relationship, and gets one FlowFile with
/// its result, unless the result has no rows. Decimals are exact, and a text column that a query uses
/// as a number is read as one. This processor needs the Cargo feature `sql`, which is on by default.
///
/// If only one query leads to `RespondHTTP`, that query gets a FlowFile even with no rows.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct QueryRecord {
    /// How to read the records.
    reader: Reader,
    /// How to write the results.
    writer: Writer,
    /// The name of each relationship, and its `SELECT`.
    queries: IndexMap<Name, Query>,
    /// The value of each `:name` in the queries. A value is bound as a parameter, and never read as SQL.
    #[serde(default)]
    values: IndexMap<Name, Template>,
    /// How long the queries may run on one FlowFile. After that, the FlowFile goes to `failure`.
    #[serde(default = "defaults::seconds::<300>")]
    timeout: Duration,
}

impl Config for QueryRecord {
    const TYPE: &str = "QueryRecord";
    const EXAMPLE: &str = r#"
reader: {format: csv, fields: {qty: int}}
writer: {format: jsonl}
queries:
  totals: SELECT :file AS file, sku, sum(qty) AS sold FROM records GROUP BY sku
values: {file: "${filename}"}
"#;

    fn describe(&self) -> Spec {
        let results = self.queries.iter().map(|(name, query)| {
            Relationship::new(name).with_fields([self.result_fields(name, query)])
        });
        Spec::records(&self.reader, &self.writer, results)
            .evaluates(self.values.values())
            .copies(Copies::ToAll)
    }

    #[cfg(feature = "sql")]
    fn build(self: Arc<Self>, setup: &Setup) -> Box<dyn Processor> {
        sql::processor(self, setup)
    }

    #[cfg(not(feature = "sql"))]
    fn build(self: Arc<Self>, _: &Setup) -> Box<dyn Processor> {
        crate::processor::lacking::lacking("sql")
    }

    fn mistakes(&self) -> Vec<Diagnostic> {
        let mut findings = Vec::new();
        #[cfg(feature = "sql")]
        findings.extend(self.queries.values().flat_map(|it| it.unbound_values(&self.values)));
        for (name, value) in &self.values {
            if !value.typed(&|_| None).fields.is_empty() {
                let message =
                    format!("`{name}` is one value for all records, so it cannot read a field");
                findings.push(Diagnostic::error(Code::BadValue, message).at(value.span()));
            }
        }
        if self.queries.is_empty() {
            findings.push(Diagnostic::error(Code::BadValue, "`queries` has no query"));
        }
        findings
    }
}

impl QueryRecord {
    #[cfg(feature = "sql")]
    fn result_fields(&self, name: &Name, query: &Query) -> FieldEffect {
        let (name, query, values) = (name.clone(), query.clone(), self.values.clone());
        FieldEffect::Derive(Arc::new(sql::QueryCheck { name, query, values }))
    }

    #[cfg(not(feature = "sql"))]
    fn result_fields(&self, _: &Name, _: &Query) -> FieldEffect {
        FieldEffect::Replace(Default::default())
    }
}
