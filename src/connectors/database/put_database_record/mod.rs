//! Writes records to a table.

mod loader;
mod rows;
mod update;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use self::loader::Loader;
use super::service::Database;
use super::table::{Mode, TableName};
use crate::flow::{Code, Diagnostic, Template};
use crate::model::AttrType;
use crate::processor::records::{self, COUNT, Invalid};
use crate::processor::{
    Config, Error, Item, Processor, Relationship, Remote, Result, Route, Service, Setup, Spec,
    Transform,
};
use crate::record::{Entry, Reader, Rejects};

const INVALID: Route = Route(1);

/// Inserts or upserts the records of each FlowFile into a table.
///
/// Each FlowFile is written in one transaction. A record that the table rejects goes to `invalid` with
/// the database's reason. The other records are written, and `record.count` says how many. Each field
/// goes to the column with the same name, ignoring case, `_`, `-` and spaces. After a crash a FlowFile
/// may be written again, which matters only with `mode: insert`. A flow test reads the records, but
/// does not connect to the database.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct PutDatabaseRecord {
    /// The database.
    service: Service<Database>,
    /// How to read the records.
    reader: Reader,
    /// The table, or `SCHEMA.TABLE`. Text from an attribute is always treated as part of the name.
    table: Template,
    /// The table's schema. If you set this, a dot in `table` is part of the table's name.
    schema: Option<Template>,
    /// What to do if a row with the record's key exists.
    #[serde(default)]
    #[schemars(extend("default" = "insert"))]
    mode: Mode,
    /// The columns of the key, which need a unique index. By default the primary key.
    #[serde(default)]
    key: Vec<String>,
    /// What to do about a field that the table has no column for.
    #[serde(default)]
    #[schemars(extend("default" = "reject"))]
    other_fields: OtherFields,
    /// What to do about a decimal or a time that has more digits after the point than its column keeps.
    #[serde(default)]
    #[schemars(extend("default" = "reject"))]
    extra_digits: ExtraDigits,
    /// With more invalid records than this, nothing is written and the FlowFile goes to `failure`.
    max_invalid: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
enum OtherFields {
    /// The record is invalid. If the field is in the header, the whole FlowFile fails.
    #[default]
    Reject,
    /// The field is ignored.
    Ignore,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
enum ExtraDigits {
    /// The record is invalid.
    #[default]
    Reject,
    /// The database rounds the value. MariaDB cuts a time short instead.
    Round,
}

impl Config for PutDatabaseRecord {
    const TYPE: &str = "PutDatabaseRecord";
    const EXAMPLE: &str = "
service: database
reader: {format: csv}
table: orders
mode: upsert
";

    fn describe(&self) -> Spec {
        let mut spec = Spec::sink(Relationship::success().sets(COUNT, AttrType::Int));
        spec.relationships.insert(INVALID.0, records::invalid());
        spec.reading = Some(self.reader.reading().clone());
        spec.takes(self.reader.takes()).evaluates(self.names())
    }

    fn build(self: Arc<Self>, setup: &Setup) -> Box<dyn Processor> {
        Loader::new(self.reader.placed(setup.fields, Vec::new()), self).into_processor()
    }

    fn build_for_test(self: Arc<Self>, setup: &Setup) -> Option<Box<dyn Processor>> {
        let reader = self.reader.placed(setup.fields, Vec::new());
        Some(Arc::new(DryRun { config: self, reader }).into_processor())
    }

    fn mistakes(&self) -> Vec<Diagnostic> {
        let wrong = |message| Diagnostic::error(Code::BadValue, message);
        let by_field = self.names().filter(|it| !it.typed(&|_| None).fields.is_empty()).map(|it| {
            let finding =
                wrong("the table's name cannot read a field: a FlowFile goes to one table");
            finding.at(it.span()).help("add a PartitionRecord before this step")
        });
        let idle_key = (self.mode == Mode::Insert && !self.key.is_empty())
            .then(|| wrong("`key` does nothing for `insert`").help("add `mode: upsert`"));
        by_field.chain(idle_key).collect()
    }
}

impl PutDatabaseRecord {
    fn names(&self) -> impl Iterator<Item = &Template> {
        self.schema.iter().chain([&self.table])
    }

    fn table_for(&self, item: &Item) -> Result<TableName> {
        let context = item.context();
        let schema = self.schema.as_ref().map(|it| it.eval(&context)).transpose()?;
        TableName::new(schema.as_deref(), &self.table.eval(&context)?, self.table.prefix().len())
    }

    /// Moves `rejects` to `invalid`, and fails if that makes too many.
    fn reject(&self, item: &Item, rejects: &mut Rejects, invalid: &mut Invalid) -> Result<()> {
        invalid.add(rejects)?;
        match self.max_invalid {
            Some(most) if invalid.count > most => Err(Error::BadData(format!(
                "more than {most} records are invalid, the first at {}",
                invalid.describe_first(item)?
            ))),
            _ => Ok(()),
        }
    }
}

/// Stands in for the loader in a flow test: it reads the records, and writes nothing.
struct DryRun {
    config: Arc<PutDatabaseRecord>,
    reader: Reader,
}

impl Transform for DryRun {
    fn apply(&self, item: &mut Item) -> Result<Route> {
        self.config.table_for(item)?;
        let input = records::content_of(item);
        let mut invalid = Invalid::new(item.writer());
        let mut rejects = Rejects::default();
        let mut count = 0_u64;
        self.reader.open(&input)?.each(|Entry { line, raw, record, .. }| {
            match record {
                Ok(_) => count += 1,
                Err(reason) => rejects.push(line, &raw.text(), &reason),
            }
            self.config.reject(item, &mut rejects, &mut invalid)
        })?;
        invalid.emit(item, INVALID)?;
        item.set(COUNT, &count.to_string());
        Ok(Route::SUCCESS)
    }
}
