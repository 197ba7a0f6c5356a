//! Adds fields to records from a table in a file.

mod table;

use std::sync::Arc;

use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;

use self::table::LookupIndex;
use crate::flow::words::closest;
use crate::flow::{Code, Diagnostic, FlowPath, Name, Template};
use crate::model::{Field, Fields};
use crate::processor::records::RecordAdapter;
use crate::processor::{
    Config, FieldEffect, Item, Processor, RecordItem, RecordTransform, Relationship, Result, Route,
    Setup, Spec, Transform,
};
use crate::record::{Reader, Writer};

const UNMATCHED: Route = Route(1);

/// Adds fields to each record, from the row of a table that has its key.
///
/// A record whose key is not in the table goes to `unmatched` unchanged. The table is a file of up to
/// 64 MiB, which is read again when it changes. FlowFiles wait while that file cannot be read, has an
/// invalid row, or has the same key twice.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct LookupRecord {
    /// How to read the records.
    reader: Reader,
    /// How to write them.
    writer: Writer,
    /// The file that holds the table.
    file: FlowPath,
    /// How to read the table.
    file_reader: Reader,
    /// The key to look up for each record.
    key: Template,
    /// The field of the table whose text must equal `key`.
    column: Name,
    /// The fields of the table to add to the record. They replace any fields with the same names.
    add: Vec<Name>,
}

impl Config for LookupRecord {
    const TYPE: &str = "LookupRecord";
    const EXAMPLE: &str = r#"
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
        Spec::records(&self.reader, &self.writer, outputs).evaluates([&self.key])
    }

    fn build(self: Arc<Self>, setup: &Setup) -> Box<dyn Processor> {
        let adapter = RecordAdapter::new(&self.reader, &self.writer, &self.describe(), setup);
        Arc::new(LookupStep { adapter, config: self, table: Mutex::default() }).into_processor()
    }

    fn mistakes(&self) -> Vec<Diagnostic> {
        let known = self.table_fields();
        let missing = |name: &Name| {
            Diagnostic::error(Code::MissingField, format!("the table has no field `{name}`"))
                .at(name.span())
                .suggest(closest(name, known.iter().map(|(name, _)| name)))
        };
        let names = self.add.iter().chain([&self.column]);
        names.filter(|name| known.get(name).is_none()).map(missing).collect()
    }
}

impl LookupRecord {
    fn table_fields(&self) -> Fields {
        self.file_reader.reading().fields(&Fields::default())
    }
}

struct LookupStep {
    adapter: RecordAdapter,
    config: Arc<LookupRecord>,
    /// The table as it was last read.
    table: Mutex<Option<Arc<LookupIndex>>>,
}

impl Transform for LookupStep {
    fn apply(&self, item: &mut Item) -> Result<Route> {
        // One version of the table serves a whole FlowFile.
        let table = LookupIndex::current(&self.config, &mut self.table.lock())?;
        let step = Lookup { config: self.config.clone(), table };
        self.adapter.run_adding(item, &step, &step.table.columns)
    }
}

struct Lookup {
    config: Arc<LookupRecord>,
    table: Arc<LookupIndex>,
}

impl RecordTransform for Lookup {
    const PASSES_EMPTY: bool = false;

    fn apply(&self, record: &mut RecordItem) -> Result<Route> {
        let Some(row) = self.table.rows.get(&*self.config.key.eval(&record.context())?) else {
            return Ok(UNMATCHED);
        };
        for number in 0..self.config.add.len() {
            record.new.set(number, Ok(self.table.values.value(row + number)));
        }
        Ok(Route::SUCCESS)
    }
}
