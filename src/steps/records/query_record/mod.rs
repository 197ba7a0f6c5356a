//! SQL over the records of a FlowFile.

mod sql;
mod table;

use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use self::sql::Sql;
use self::table::TempTable;
use crate::flow::words::closest;
use crate::flow::{Code, Diagnostic, Duration, Name, Template, defaults};
use crate::model::AttrType;
use crate::processor::records::{COUNT, Invalid, RecordAdapter, Unchanged, stored};
use crate::processor::{
    Config, Error, FieldEffect, Item, Processor, Relationship, Result, Route, Setup, Spec,
    Transform,
};
use crate::record::{Columns, Entry, Input, JsonKind, Reader, Rejects, Value, Writer};

/// Runs SQL queries on the records of each FlowFile.
///
/// The records are in the SQLite table `records`. Each query is a relationship, and gets one FlowFile
/// with its result, unless the result has no rows. A CSV column is text, and compares as text, unless
/// the reader's `fields` gives it a type.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct QueryRecord {
    /// How to read the records.
    reader: Reader,
    /// How to write the results.
    writer: Writer,
    /// The name of each relationship, and its `SELECT`.
    queries: IndexMap<Name, Sql>,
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
        let result = |(name, sql): (&Name, &Sql)| {
            Relationship::new(name).with_fields([FieldEffect::Replace(sql.gives.clone())])
        };
        Spec::records(&self.reader, &self.writer, self.queries.iter().map(result))
            .reads_fields(self.queries.values().flat_map(|sql| &sql.reads))
            .evaluates(self.values.values())
    }

    fn build(self: Arc<Self>, setup: &Setup) -> Box<dyn Processor> {
        let adapter = RecordAdapter::new(&self.reader, &self.writer, &self.describe(), setup);
        let types = self.values.values().map(|it| it.typed(setup.input_types).result).collect();
        Arc::new(QueryStep { adapter, types, config: self }).into_processor()
    }

    fn mistakes(&self) -> Vec<Diagnostic> {
        let wrong = |message: String, span| Diagnostic::error(Code::BadValue, message).at(span);
        let mut findings = Vec::new();
        for sql in self.queries.values() {
            for name in sql.values.iter().filter(|name| !self.values.contains_key(&name[1..])) {
                let likely = closest(&name[1..], self.values.keys().map(|it| it.as_str()));
                let message = format!("`values` has nothing for `{name}`");
                findings.push(wrong(message, sql.span).suggest(likely));
            }
        }
        for (name, value) in &self.values {
            if !value.typed(&|_| None).fields.is_empty() {
                let message =
                    format!("`{name}` is one value for all records, so it cannot read a field");
                findings.push(wrong(message, value.span()));
            }
        }
        if self.queries.is_empty() {
            findings.push(Diagnostic::error(Code::BadValue, "`queries` has no query"));
        }
        findings
    }
}

struct QueryStep {
    adapter: RecordAdapter,
    config: Arc<QueryRecord>,
    /// Of each of `values`.
    types: Vec<AttrType>,
}

impl Transform for QueryStep {
    fn apply(&self, item: &mut Item) -> Result<Route> {
        let mut table = self.load(item)?;
        table.seal(*self.config.timeout)?;
        for (route, (name, sql)) in self.config.queries.iter().enumerate() {
            self.answer(item, &table, sql, Route(route)).map_err(|error| match error {
                Error::BadData(why) => Error::BadData(format!("the query `{name}` failed: {why}")),
                other => other,
            })?;
        }
        Ok(self.adapter.original())
    }
}

impl QueryStep {
    fn load(&self, item: &mut Item) -> Result<TempTable> {
        let input = stored::content_of(item);
        let table = TempTable::create(self.columns(item, &input)?)?;
        let mut invalid = Invalid::new(item.writer());
        let mut rejects = Rejects::default();
        let mut loader = table.loader()?;
        self.adapter.reader.open(&input)?.each(|Entry { line, raw, record, .. }| match record {
            Ok(record) => loader.add(record),
            Err(reason) => {
                rejects.push(line, raw, &reason);
                Ok(invalid.add(&mut rejects)?)
            }
        })?;
        drop(loader);
        invalid.emit(item, self.adapter.invalid())?;
        Ok(table)
    }

    /// Every field of any record, and those that the queries name though no record has them.
    fn columns(&self, item: &Item, input: &Arc<dyn Input>) -> Result<Vec<(String, JsonKind)>> {
        let source = self.adapter.reader.open(input)?;
        let header = source.layout().map(|layout| Columns::fixed(layout.names()));
        let mut all = [header.unwrap_or_default()];
        self.adapter.scan(source, item.context(), &Unchanged, &mut all, &[true])?;
        let [mut all] = all;
        all.settle(&self.adapter.fields);
        let mut columns: Vec<_> = all.seen().map(|(name, kind)| (name.to_owned(), kind)).collect();
        for name in self.config.queries.values().flat_map(|sql| &sql.reads) {
            if !columns.iter().any(|(other, _)| other.eq_ignore_ascii_case(name)) {
                columns.push((name.to_string(), JsonKind::Absent));
            }
        }
        Ok(columns)
    }

    fn answer(&self, item: &mut Item, table: &TempTable, sql: &Sql, route: Route) -> Result<()> {
        let writer = item.writer_for(route, &self.adapter.writer);
        let context = item.context();
        let value = |name: &String| {
            let (at, _, template) =
                self.config.values.get_full(&name[1..]).expect("the check has found each");
            Value::typed(&self.types[at], template.eval(&context)?)
                .map_err(|how| Error::BadData(format!("`{name}` {how}")))
        };
        let values = sql.values.iter().map(value).collect::<Result<Vec<_>>>()?;
        let mut columns = writer.columns(None);
        if writer.needs_scan(&columns) {
            table.query(sql, &values, |row| columns.see(row))?;
        }
        let mut encoder = writer.encoder(&columns);
        let mut out = writer.open(&columns, item.writer())?;
        let mut encoded = Vec::new();
        let mut count = 0_u64;
        table.query(sql, &values, |row| {
            encoded.clear();
            count += 1;
            encoder.push(row, &mut encoded).and_then(|()| out.push(&encoded))
        })?;
        if count > 0 {
            let content = item.finish(out.finish()?)?;
            let mut child = item.child(content);
            child.set(COUNT, itoa::Buffer::new().format(count));
            item.emit(child, route)?;
        }
        Ok(())
    }
}
