//! Writes records again in another format.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::processor::records::{RecordAdapter, Unchanged};
use crate::processor::{Config, Processor, Relationship, Setup, Spec, Transform};
use crate::record::{Reader, Writer};

/// Writes the records of each FlowFile in another format.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ConvertRecord {
    /// How to read the records.
    reader: Reader,
    /// How to write them.
    writer: Writer,
}

impl Config for ConvertRecord {
    const TYPE: &str = "ConvertRecord";
    const EXAMPLE: &str = "
reader: {format: csv, fields: {quantity: int, price: decimal}}
writer: {format: jsonl}
";

    fn describe(&self) -> Spec {
        Spec::records(&self.reader, &self.writer, [Relationship::success()])
    }

    fn build(self: Arc<Self>, setup: &Setup) -> Box<dyn Processor> {
        let adapter = RecordAdapter::new(&self.reader, &self.writer, &self.describe(), setup);
        Arc::new((adapter, Arc::new(Unchanged))).into_processor()
    }
}
