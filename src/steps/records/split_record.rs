//! Splits a FlowFile between its records.

use std::num::NonZeroU64;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{COUNT, stored};
use crate::processor::fragments::Fragments;
use crate::processor::records::pass::{Pass, Unchanged};
use crate::processor::{
    Config, Item, Processor, Relationship, Result, Route, Setup, Spec, Transform,
};
use crate::record::{Reader, Writer};

/// Splits a FlowFile into pieces of so many records.
///
/// Each piece is whole in its format, so each piece of CSV has the header.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SplitRecord {
    /// How to read the records.
    reader: Reader,
    /// How to write them.
    writer: Writer,
    /// The most records in one piece.
    #[serde(default = "one")]
    records: NonZeroU64,
}

fn one() -> NonZeroU64 {
    NonZeroU64::MIN
}

impl Config for SplitRecord {
    const TYPE: &str = "SplitRecord";
    const EXAMPLE: &str = "
reader: {format: csv}
writer: {format: csv}
records: 10000
";

    fn describe(&self) -> Spec {
        super::spec(&self.reader, &self.writer, [(Relationship::success().fragments(), Vec::new())])
    }

    fn build(self: Arc<Self>, setup: &Setup) -> Box<dyn Processor> {
        let pass = Pass::new(&self.reader, &self.writer, &self.describe(), setup);
        Arc::new(Splitter { pass, most: self.records.get() }).into_processor()
    }
}

struct Splitter {
    pass: Pass,
    most: u64,
}

impl Transform for Splitter {
    fn apply(&self, item: &mut Item) -> Result<Route> {
        let pass = &self.pass;
        let input = stored::input(item.shared_store(), item.input().content());
        // Each piece says how many there are, so the records are counted first.
        let (survey, source) = pass.survey(item, &input, &Unchanged, true)?;
        let mut fragments = Fragments::new(item, survey.count.div_ceil(self.most));
        let mut open = None;
        let mut held = 0;
        let mut left = survey.count;
        pass.write(item, source, &Unchanged, &survey, |item, pieces| {
            let piece = &pieces.routes[0].1;
            let mut start = 0;
            for &end in &piece.ends {
                let sink = match &mut open {
                    Some(sink) => sink,
                    none => none.insert(survey.sink(Route::SUCCESS, item)?),
                };
                sink.push(&piece.bytes[start..end])?;
                start = end;
                held = held + 1;
                left = left - 1;
                if let Some(sink) = open.take_if(|_| held == self.most || left == 0) {
                    let content = item.finish(sink.finish()?)?;
                    fragments.set(COUNT, itoa::Buffer::new().format(std::mem::take(&mut held)));
                    fragments.emit(item, content)?;
                }
            }
            Ok(())
        })?;
        Ok(pass.original())
    }
}
