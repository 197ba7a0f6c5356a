//! Splits a FlowFile between its records.

use std::num::NonZeroU64;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::processor::fragments::Fragments;
use crate::processor::records::{Handling, PlaceWriter, RecordAdapter, Unchanged, stored};
use crate::processor::{
    Config, Item, Processor, Relationship, Result, Route, Setup, Spec, Transform,
};
use crate::record::{Reader, Writer};

/// Splits a FlowFile into pieces with a fixed number of records.
///
/// Each piece is a complete file in its format. For example, each piece of CSV has the header.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SplitRecord {
    /// How to read the records.
    reader: Reader,
    /// How to write them.
    writer: Writer,
    /// The most records in one piece.
    #[serde(default = "crate::flow::defaults::number::<NonZeroU64, 1>")]
    records: NonZeroU64,
}

impl Config for SplitRecord {
    const TYPE: &str = "SplitRecord";
    const EXAMPLE: &str = "
reader: {format: csv}
writer: {format: csv}
records: 10000
";

    fn describe(&self) -> Spec {
        Spec::records(&self.reader, &self.writer, [Relationship::success().fragments()])
    }

    fn build(self: Arc<Self>, setup: &Setup) -> Box<dyn Processor> {
        let adapter = RecordAdapter::new(&self.reader, &self.writer, &self.describe(), setup);
        Arc::new(Splitter { adapter, most: self.records.get() }).into_processor()
    }
}

struct Splitter {
    adapter: RecordAdapter,
    most: u64,
}

impl Transform for Splitter {
    fn apply(&self, item: &mut Item) -> Result<Route> {
        let input = stored::content_of(item);
        let (targets, source) = self.adapter.targets(item, &input, &Unchanged, &[])?;
        let target = &targets[0];
        // Each piece says how many there are, so the records that fit are counted first.
        let is_dropped = item.drops(Route::SUCCESS);
        let handling = |_| {
            if target.may_refuse() && !is_dropped {
                Handling::Encode(target.encoder())
            } else {
                Handling::Count
            }
        };
        let mut left = 0;
        self.adapter.visit(source, item.context(), &Unchanged, handling, |pieces| {
            left += pieces.first().ends.len() as u64;
            Ok(())
        })?;
        let source = self.adapter.reader.open(&input)?;
        let mut fragments = Fragments::new(item, left.div_ceil(self.most));
        let mut open = None;
        let mut held = 0;
        let mut places = PlaceWriter::default();
        self.adapter.write(item, source, &Unchanged, &targets, |item, pieces| {
            let mut start = 0;
            let mut known = pieces.places_of(pieces.first());
            for &end in &pieces.first().ends {
                let writer = match &mut open {
                    Some(writer) => writer,
                    none => none.insert(target.open(item.writer())?),
                };
                writer.push(&pieces.first().bytes[start..end])?;
                start = end;
                places.push(known.next().flatten());
                held += 1;
                left -= 1;
                if let Some(writer) = open.take_if(|_| held == self.most || left == 0) {
                    let content = item.finish(writer.finish()?)?;
                    target.label(&mut fragments.attributes, std::mem::take(&mut held));
                    let places = std::mem::take(&mut places);
                    fragments.emit_with(item, content, |piece| places.label(piece))?;
                }
            }
            Ok(())
        })?;
        Ok(self.adapter.original())
    }
}
