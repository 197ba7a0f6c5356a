//! Groups the records of a FlowFile.

use std::num::NonZeroUsize;
use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::flow::{Name, Template};
use crate::processor::records::{COUNT, Outputs, RecordAdapter, stored};
use crate::processor::{
    Config, Effect, Error, Item, Processor, RecordItem, RecordTransform, Relationship, Result,
    Route, Setup, Spec, Transform,
};
use crate::record::{Reader, Writer};

/// The most bytes in the values of one partition, all of which are kept in memory.
const MAX_KEY_BYTES: usize = 4096;
/// Follows each value in a key. No text has this byte.
const END: u8 = 0xFF;

/// Makes one FlowFile for each group of records that have the same values for `by`.
///
/// The values become attributes. Records keep their order within a group.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct PartitionRecord {
    /// How to read the records.
    reader: Reader,
    /// How to write them.
    writer: Writer,
    /// The attributes to set, each with an expression that is evaluated for every record.
    by: IndexMap<Name, Template>,
    /// The most groups from one FlowFile. A FlowFile with more groups goes to `failure`.
    #[serde(default = "crate::flow::defaults::number::<NonZeroUsize, 10_000>")]
    max_partitions: NonZeroUsize,
}

impl Config for PartitionRecord {
    const TYPE: &str = "PartitionRecord";
    const EXAMPLE: &str = r#"
reader: {format: csv, fields: {placed: timestamp}}
writer: {format: csv}
by:
  day: "${.placed:format('yyyy-MM-dd')}"
"#;

    fn describe(&self) -> Spec {
        let set = self.by.iter().map(|(name, value)| Effect::Compute(name.clone(), value.clone()));
        Spec::records(&self.reader, &self.writer, [Relationship::success().with(set)])
    }

    fn build(self: Arc<Self>, setup: &Setup) -> Box<dyn Processor> {
        let adapter = RecordAdapter::new(&self.reader, &self.writer, &self.describe(), setup);
        Arc::new(Partitioner { adapter, config: self }).into_processor()
    }
}

struct Partitioner {
    adapter: RecordAdapter,
    config: Arc<PartitionRecord>,
}

impl Transform for Partitioner {
    fn apply(&self, item: &mut Item) -> Result<Route> {
        let config = &*self.config;
        let most = config.max_partitions.get();
        let input = stored::content_of(item);
        let (targets, source) = self.adapter.targets(item, &input, config, &[])?;
        let mut outputs = Outputs::new(&targets);
        self.adapter.write(item, source, config, &targets, |item, pieces| {
            outputs.add(item, pieces)?;
            if outputs.count() > most {
                let why =
                    format!("the records make more groups than the `max_partitions` of {most}");
                return Err(Error::BadData(why));
            }
            Ok(())
        })?;
        outputs.emit(item, |child, key| {
            for (name, value) in config.by.keys().zip(key.split(|byte| *byte == END)) {
                if name.as_str() != COUNT {
                    child.set(name, &String::from_utf8_lossy(value));
                }
            }
        })?;
        Ok(self.adapter.original())
    }
}

impl RecordTransform for PartitionRecord {
    fn apply(&self, record: &mut RecordItem) -> Result<Route> {
        let context = record.context();
        for value in self.by.values() {
            record.key.extend_from_slice(value.eval(&context)?.as_bytes());
            record.key.push(END);
        }
        if record.key.len() > MAX_KEY_BYTES {
            let why = format!("the values of `by` are longer than {MAX_KEY_BYTES} bytes");
            return Err(Error::BadData(why));
        }
        Ok(Route::SUCCESS)
    }
}
