//! The adapter for a processor that works on the records inside a FlowFile.
//!
//! Each has its own relationships first, and then `invalid`, `original` and `failure`.

pub(crate) mod invalid;
pub(crate) mod outputs;
pub(crate) mod pass;
pub(crate) mod pieces;
pub(crate) mod stored;

pub(crate) use invalid::Invalid;
pub(crate) use stored::input;

use crate::model::{AttrType, ContentType};
pub(crate) use crate::processor::refused::COUNT;
use crate::processor::{FieldEffect, Gives, Relationship, Spec};
use crate::record::{Reader, Rejects, Writer};

/// A processor that writes records to each of `outputs`, with those changes to their fields.
pub(crate) fn spec(
    reader: &Reader,
    writer: &Writer,
    outputs: impl IntoIterator<Item = (Relationship, Vec<FieldEffect>)>,
) -> Spec {
    let outputs = outputs.into_iter().map(|(relationship, mut effects)| {
        effects.extend(writer.chosen().map(|names| FieldEffect::Select(names.to_vec())));
        of_records(relationship.written_by(writer), effects)
    });
    let spec = Spec::transform(outputs.chain([invalid(), Relationship::original()]));
    Spec { reading: Some(reader.reading().clone()), ..spec.takes(reader.takes()) }
}

/// Where the records go that cannot be read, or are refused.
pub(crate) fn invalid() -> Relationship {
    let fields = vec![FieldEffect::Replace(Rejects::fields())];
    let reports =
        Relationship::new(Relationship::INVALID).gives(Gives::Content(ContentType::Jsonl));
    of_records(reports.blamed(), fields)
}

pub(crate) fn of_records(to: Relationship, effects: Vec<FieldEffect>) -> Relationship {
    Relationship { fields: Some(effects), ..to.sets(COUNT, AttrType::Int) }
}

/// `success`, with the fields as they were read.
pub(crate) fn unchanged() -> [(Relationship, Vec<FieldEffect>); 1] {
    [(Relationship::success(), Vec::new())]
}
