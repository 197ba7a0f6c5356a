//! Processors that work on the records inside a FlowFile.
//!
//! Each has its own relationships first, and then `invalid`, `original` and `failure`.

mod convert_record;
mod invalid;
mod lookup_record;
mod merge_record;
mod outputs;
mod partition_record;
mod pass;
mod pieces;
mod query_record;
mod reshape;
mod route_record;
mod split_record;
mod stored;
mod update_record;
mod validate_record;

pub(super) use convert_record::ConvertRecord;
pub(super) use invalid::Invalid;
pub(super) use lookup_record::LookupRecord;
pub(super) use merge_record::MergeRecord;
pub(super) use partition_record::PartitionRecord;
pub(super) use query_record::QueryRecord;
pub(super) use route_record::RouteRecord;
pub(super) use split_record::SplitRecord;
pub(super) use stored::input;
pub(super) use update_record::UpdateRecord;
pub(super) use validate_record::ValidateRecord;

use crate::model::{AttrType, ContentType};
pub(super) use crate::processor::refused::COUNT;
use crate::processor::{FieldEffect, Gives, Relationship, Spec};
use crate::record::{Reader, Rejects, Writer};

/// A processor that writes records to each of `outputs`, with those changes to their fields.
fn spec(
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
pub(super) fn invalid() -> Relationship {
    let fields = vec![FieldEffect::Replace(Rejects::fields())];
    let reports =
        Relationship::new(Relationship::INVALID).gives(Gives::Content(ContentType::Jsonl));
    of_records(reports.blamed(), fields)
}

fn of_records(to: Relationship, effects: Vec<FieldEffect>) -> Relationship {
    Relationship { fields: Some(effects), ..to.sets(COUNT, AttrType::Int) }
}

/// `success`, with the fields as they were read.
fn unchanged() -> [(Relationship, Vec<FieldEffect>); 1] {
    [(Relationship::success(), Vec::new())]
}
