//! Processors that work on the records inside a FlowFile.
//!
//! Each has its own relationships first, and then `invalid`, `original` and `failure`.

mod adapter;
mod invalid;
mod key_fields;
mod new_values;
mod outputs;
mod pieces;
mod places;
mod reshape;
mod results;
mod scripted;
mod stateful;
pub(crate) mod stored;
mod target;
mod transform;

pub(crate) use adapter::{RecordAdapter, schema_of};
pub(crate) use invalid::Invalid;
pub(crate) use key_fields::{KeyFields, push_key_value};
pub(crate) use outputs::Outputs;
pub(crate) use pieces::{Handling, Pieces};
pub(crate) use places::{NO_PLACES, PLACES, PiecePlaces, PlaceReader, PlaceWriter};
pub(crate) use results::{Fetch, Refuse};
pub(crate) use scripted::{Outcome, Outcomes, ScriptOutput};
pub(crate) use stateful::{Records, Stateful, StatefulStep, Turn, Verdict};
pub(crate) use stored::content_of;
pub(crate) use target::Target;
pub(crate) use transform::Unchanged;
pub use transform::{RecordItem, RecordTransform};

use crate::flow::Name;
use crate::model::{AttrType, ContentType, Field};
pub(crate) use crate::processor::refused::COUNT;
use crate::processor::{FieldEffect, Gives, Relationship, Spec};
use crate::record::{Reader, Rejects, Writer};

impl Spec {
    /// A processor that reads records, and writes them to `outputs` with `record.count`.
    /// `invalid`, `original` and `failure` are added.
    pub fn records(
        reader: &Reader,
        writer: &Writer,
        outputs: impl IntoIterator<Item = Relationship>,
    ) -> Self {
        let outputs = outputs.into_iter().map(|output| output.with_records(writer));
        let spec = Self::transform(outputs.chain([invalid(), Relationship::original()]));
        Self { reading: Some(reader.reading().clone()), ..spec.takes(reader.takes()) }
    }

    /// The processor reads these fields of each record. The fields that its templates read need no
    /// such declaration.
    ///
    /// # Panics
    /// If the spec does not come from [`Self::records`].
    pub fn reads_fields<'a>(mut self, names: impl IntoIterator<Item = &'a Name>) -> Self {
        let reading = self.reading.as_mut().expect("only `Spec::records` reads fields");
        reading.named.extend(names.into_iter().cloned());
        self
    }
}

impl Relationship {
    /// The processor sets this field, in this type, in every record that takes the relationship.
    pub fn sets_field(self, name: &str, ty: AttrType) -> Self {
        self.with_fields([FieldEffect::Set(name.into(), Field::new(ty, false))])
    }

    /// The content is records that `writer` writes, and `record.count` says how many.
    pub(crate) fn with_records(self, writer: &Writer) -> Self {
        let columns = writer.chosen().map(|names| FieldEffect::Select(names.to_vec()));
        self.written_by(writer).sets(COUNT, AttrType::Int).with_fields(columns)
    }

    /// The content is records, which have these changes to the fields that were read.
    pub(crate) fn with_fields(mut self, effects: impl IntoIterator<Item = FieldEffect>) -> Self {
        self.fields.get_or_insert_default().extend(effects);
        self
    }
}

/// The relationship for the reports on invalid records.
pub(crate) fn invalid() -> Relationship {
    Relationship::new(Relationship::INVALID)
        .gives(Gives::Content(ContentType::Jsonl))
        .blamed()
        .sets(COUNT, AttrType::Int)
        .with_fields([FieldEffect::Replace(Rejects::fields())])
}
