//! Adds fields to records from a table in a file, in a database or behind an HTTP API.
//!
//! Each of the three fills an index from keys to rows, and the same code then adds the fields.

mod cache;
mod file;
mod gather;
mod index;
mod lookup;
mod mock;
mod remote;

use std::sync::{Arc, OnceLock};

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};

use self::cache::CacheLimits;
use self::file::TableFile;
use self::lookup::Lookup;
use self::mock::MockClient;
use self::remote::{Memory, RemoteStep};
use crate::expr::FieldPath;
use crate::flow::types::Attributes;
use crate::flow::words::closest;
use crate::flow::{Code, Diagnostic, Group, JsonPath, Name, Spanned, Template};
use crate::model::{Field, Fields};
use crate::processor::lookup::{LookupKey, RemoteTable, Wanted};
use crate::processor::records::{RecordAdapter, Unchanged};
use crate::processor::{
    Config, FieldEffect, NextReply, Processor, Relationship, Remote, Setup, Spec, Transform,
};
use crate::record::{Reader, Writer};

/// Adds fields to each record, from the row of a table that has its key.
///
/// The table is a `file`, a `table` of a database `service`, or an HTTP API at `url`. A record whose
/// key has no row goes to `unmatched` unchanged. FlowFiles wait while the table cannot be read, or has
/// the same key twice. A file can have any size, and is read again when it changes.
///
/// A server is asked for many keys at once, and for each distinct key of a FlowFile once. An API
/// answers a `GET` with the row as JSON, or with 404. A flow test calls no server, and takes one reply
/// from `mock` for each distinct key.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, bound = "Database: Deserialize<'de>, Api: Deserialize<'de>")]
#[schemars(bound = "Database: JsonSchema, Api: JsonSchema")]
pub(crate) struct LookupRecord<Database, Api> {
    /// How to read the records.
    reader: Reader,
    /// How to write them.
    writer: Writer,
    /// The fields of the table to add to the record. They replace any fields with the same names.
    add: Vec<Name>,
    /// With `file` or `table`: the key to look up for each record.
    key: Option<Template>,
    /// With `file` or `table`: the column that must equal `key`. A file's column is compared as text,
    /// and a database compares as its `=` does.
    column: Option<Name>,
    #[serde(default = "Option::default", deserialize_with = "shared")]
    #[schemars(flatten)]
    in_file: Option<Arc<TableFile>>,
    #[serde(default = "Option::default", deserialize_with = "shared")]
    #[schemars(flatten)]
    in_database: Option<Arc<Database>>,
    /// With `table` or `url`: lets later FlowFiles use an answer, including that a key has no row.
    /// Without a cache, each FlowFile sees the table as it was after the FlowFile arrived.
    cache: Option<Spanned<CacheLimits>>,
    /// With `url`: where the row is in the response, such as `$.data`. By default the whole response.
    row: Option<Spanned<JsonPath>>,
    /// With `url`: fields of the row and their types. If a row does not match them, the records with
    /// its key are invalid.
    #[serde(default)]
    row_fields: Attributes,
    #[serde(default = "Option::default", deserialize_with = "shared")]
    #[schemars(flatten)]
    at_url: Option<Arc<Api>>,
    #[serde(skip)]
    memory: OnceLock<Arc<Memory>>,
}

/// Reads a group of properties that may be left out, and that the running parts share.
fn shared<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Arc<T>>, D::Error> {
    Ok(Option::<Group<T>>::deserialize(deserializer)?.map(|group| Arc::new(group.0)))
}

impl<Database, Api> Config for LookupRecord<Database, Api>
where
    Database: RemoteTable + DeserializeOwned + JsonSchema,
    Api: RemoteTable + DeserializeOwned + JsonSchema,
{
    const TYPE: &'static str = "LookupRecord";
    const EXAMPLE: &'static str = r#"
reader: {format: jsonl}
writer: {format: jsonl}
file: countries.csv
file_reader: {format: csv, fields: {vat: decimal}}
key: "${.country:toUpper()}"
column: code
add: [currency, vat]
"#;

    fn describe(&self) -> Spec {
        let known = self.table_fields();
        let set = |name: &Name| {
            FieldEffect::Set(name.to_string(), known.get(name).unwrap_or(Field::UNKNOWN))
        };
        let found = Relationship::success().with_fields(self.add.iter().map(set));
        let outputs = [found, Relationship::unmatched()];
        let spec = Spec::records(&self.reader, &self.writer, outputs).evaluates(&self.key);
        match self.remote_table() {
            Some(table) => spec.calls_out().evaluates(table.templates()),
            None => spec,
        }
    }

    fn build(self: Arc<Self>, setup: &Setup) -> Box<dyn Processor> {
        match (self.remote_step(setup), &self.in_file) {
            (Some(step), _) => step.into_processor(),
            (None, Some(file)) => file.clone().processor(self.lookup(setup)),
            // Only the checker builds a step that has no table, and it never runs the step.
            (None, None) => {
                Arc::new((self.lookup(setup).adapter, Arc::new(Unchanged))).into_processor()
            }
        }
    }

    fn build_with_mock(
        self: Arc<Self>,
        setup: &Setup,
        next: NextReply,
    ) -> Option<Box<dyn Processor>> {
        let mut step = self.remote_step(setup)?;
        step.client = Some(Box::new(MockClient::new(next, step.lookup.wanted.clone())));
        step.memory = Arc::new(Memory::new(None));
        Some(step.into_processor())
    }

    fn mistakes(&self) -> Vec<Diagnostic> {
        let tables = [self.in_file.is_some(), self.in_database.is_some(), self.at_url.is_some()];
        let help = "give `file` and `file_reader`, or `service` and `table`, or `url`";
        let count = tables.into_iter().filter(|is_given| *is_given).count();
        if count == 0 {
            let message = "LookupRecord needs a table";
            return vec![Diagnostic::error(Code::MissingKey, message).help(help)];
        }
        if count > 1 {
            let message = "LookupRecord takes one table";
            return vec![Diagnostic::error(Code::BadValue, message).help(help)];
        }
        let mut found = self.misplaced_properties();
        found.extend(self.remote_table().iter().flat_map(|table| table.mistakes()));
        let known = self.table_fields();
        for name in self.add.iter().chain(&self.column).filter(|name| known.get(name).is_none()) {
            let likely = closest(name, known.iter().map(|(name, _)| name));
            let message = format!("the table has no field `{name}`");
            found.push(
                Diagnostic::error(Code::MissingField, message).at(name.span()).suggest(likely),
            );
        }
        found
    }
}

impl<Database: RemoteTable, Api: RemoteTable> LookupRecord<Database, Api> {
    fn remote_table(&self) -> Option<Arc<dyn RemoteTable>> {
        match (&self.in_database, &self.at_url) {
            (Some(database), _) => Some(database.clone()),
            (None, Some(api)) => Some(api.clone()),
            (None, None) => None,
        }
    }

    /// What the flow says of the fields of a row.
    fn table_fields(&self) -> Fields {
        let mut fields = self.in_file.as_ref().map(|file| file.fields()).unwrap_or_default();
        for (name, declared) in &self.row_fields {
            fields.insert(name, Field::new(declared.ty.clone(), declared.optional));
        }
        fields
    }

    /// The properties that this kind of table needs and lacks, or has and would ignore.
    fn misplaced_properties(&self) -> Vec<Diagnostic> {
        let mut found = Vec::new();
        let mut refuse = |name: &str, span, help| {
            let message = format!("`{name}` does nothing for this kind of table");
            found.push(Diagnostic::error(Code::BadValue, message).at(span).help(help));
        };
        let by_column = [
            ("key", self.key.as_ref().map(Template::span)),
            ("column", self.column.as_ref().map(Name::span)),
        ];
        let of_response = [
            ("row", self.row.as_ref().map(Spanned::span)),
            ("row_fields", self.row_fields.keys().next().map(Name::span)),
        ];
        let (idle, help) = match self.at_url {
            Some(_) => (by_column, "remove it: the expressions in `url` are the key"),
            None => (of_response, "remove it: it describes the response from a `url`"),
        };
        for (name, span) in idle {
            if let Some(span) = span {
                refuse(name, span, help);
            }
        }
        if let Some(cache) = self.cache.as_ref().filter(|_| self.in_file.is_some()) {
            refuse("cache", cache.span(), "remove it: a file is read once for each change");
        }
        for (name, span) in by_column {
            if span.is_none() && self.at_url.is_none() {
                let message = format!("LookupRecord needs `{name}`");
                found.push(Diagnostic::error(Code::MissingKey, message));
            }
        }
        found
    }

    fn lookup(&self, setup: &Setup) -> Lookup
    where
        Self: Config,
    {
        let own_key = || LookupKey(self.key.iter().map(|key| (**key).clone()).collect());
        let wanted = Wanted {
            column: self.column.as_ref().map(Name::to_string).unwrap_or_default(),
            add: self.add.iter().map(|name| FieldPath::dotted(name)).collect(),
            fields: self.table_fields(),
            row: self.row.as_deref().cloned(),
            writer: self.writer.clone(),
        };
        Lookup {
            adapter: RecordAdapter::new(&self.reader, &self.writer, &self.describe(), setup),
            key: self.remote_table().and_then(|table| table.key()).unwrap_or_else(own_key).into(),
            wanted: wanted.into(),
        }
    }

    fn remote_step(&self, setup: &Setup) -> Option<RemoteStep>
    where
        Self: Config,
    {
        let table = self.remote_table()?;
        let memory = self.memory.get_or_init(|| Memory::new(self.cache.as_deref().copied()).into());
        Some(RemoteStep { lookup: self.lookup(setup), table, memory: memory.clone(), client: None })
    }
}
