//! Groups the records of a FlowFile.

use std::num::NonZeroUsize;
use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::expr::Context;
use crate::flow::{Name, Template};
use crate::processor::records::outputs::Outputs;
use crate::processor::records::pass::{Job, Pass, Refusal};
use crate::processor::records::pieces::Pieces;
use crate::processor::records::stored;
use crate::processor::{
    Config, Effect, Error, Item, Processor, Relationship, Result, Route, Setup, Spec, Transform,
};
use crate::record::{Reader, Record, Writer};

/// The most bytes in the values of one partition, all of which are kept in memory.
const MAX_KEY_BYTES: usize = 4096;
/// Follows each value in a key. No text has this byte.
const END: u8 = 0xFF;

/// Makes one FlowFile for each group of records that give the same values.
///
/// The values become attributes. Records keep their order within a group.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct PartitionRecord {
    /// How to read the records.
    reader: Reader,
    /// How to write them.
    writer: Writer,
    /// Attributes, and the value that a record gives each.
    by: IndexMap<Name, Template>,
    /// The most groups in one FlowFile. One with more goes to `failure`.
    #[serde(default = "default_partitions")]
    max_partitions: NonZeroUsize,
}

fn default_partitions() -> NonZeroUsize {
    const { NonZeroUsize::new(10_000).expect("not zero") }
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
        super::spec(&self.reader, &self.writer, [(Relationship::success().with(set), Vec::new())])
    }

    fn build(self: Arc<Self>, setup: &Setup) -> Box<dyn Processor> {
        let pass = Pass::new(&self.reader, &self.writer, &self.describe(), setup);
        Arc::new(Partitioner { pass, config: self }).into_processor()
    }
}

struct Partitioner {
    pass: Pass,
    config: Arc<PartitionRecord>,
}

impl Transform for Partitioner {
    fn apply(&self, item: &mut Item) -> Result<Route> {
        let pass = &self.pass;
        let most = self.config.max_partitions.get();
        let input = stored::input(item.shared_store(), item.input().content());
        let (survey, source) = pass.survey(item, &input, self, false)?;
        let mut outputs = Outputs::new(&survey);
        pass.write(item, source, self, &survey, |item, pieces| {
            outputs.add(item, pieces)?;
            match outputs.count() <= most {
                true => Ok(()),
                false => Err(Error::BadData(format!(
                    "the records make more groups than the `max_partitions` of {most}"
                ))),
            }
        })?;
        outputs.emit(item, |child, key| {
            for (name, value) in self.config.by.keys().zip(key.split(|byte| *byte == END)) {
                if name.as_str() != super::COUNT {
                    child.set(name, &String::from_utf8_lossy(value));
                }
            }
        })?;
        Ok(pass.original())
    }
}

impl Job for Partitioner {
    type Scratch = Vec<u8>;

    fn handle(
        &self,
        record: &Record,
        context: &Context,
        key: &mut Vec<u8>,
        out: &mut Pieces,
    ) -> Result<(), Refusal> {
        key.clear();
        for value in self.config.by.values() {
            key.extend_from_slice(value.eval(context)?.as_bytes());
            key.push(END);
        }
        if key.len() > MAX_KEY_BYTES {
            return Err(Refusal(format!(
                "the values of `by` are longer than {MAX_KEY_BYTES} bytes"
            )));
        }
        out.put_keyed(key, record);
        Ok(())
    }
}
