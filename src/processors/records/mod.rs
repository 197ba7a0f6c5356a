//! Processors that work on the records inside a FlowFile.
//!
//! Each has its own relationships first, and then `invalid`, `original` and `failure`.

mod convert_record;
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
pub(super) use lookup_record::LookupRecord;
pub(super) use merge_record::MergeRecord;
pub(super) use outputs::Invalid;
pub(super) use partition_record::PartitionRecord;
pub(super) use query_record::QueryRecord;
pub(super) use route_record::RouteRecord;
pub(super) use split_record::SplitRecord;
pub(super) use stored::input;
pub(super) use update_record::UpdateRecord;
pub(super) use validate_record::ValidateRecord;

use crate::model::{AttrType, ContentType};
use crate::processor::{FieldEffect, Gives, Relationship, Spec};
use crate::record::{Reader, Rejects, Writer};

/// The attribute that says how many records a FlowFile has.
pub(super) const COUNT: &str = "record.count";

/// A processor that writes records to each of `outputs`, with those changes to their fields.
fn spec(
    reader: &Reader,
    writer: &Writer,
    outputs: impl IntoIterator<Item = (Relationship, Vec<FieldEffect>)>,
) -> Spec {
    let outputs = outputs.into_iter().map(|(relationship, mut effects)| {
        effects.extend(writer.chosen().map(|names| FieldEffect::Select(names.to_vec())));
        of_records(relationship, effects, writer.gives())
    });
    let spec = Spec::transform(outputs.chain([invalid(), Relationship::original()]));
    Spec { reading: Some(reader.reading().clone()), ..spec.takes(reader.takes()) }
}

/// Where the records go that cannot be read, or are refused.
pub(super) fn invalid() -> Relationship {
    let fields = vec![FieldEffect::Replace(Rejects::fields())];
    of_records(Relationship::new(Relationship::INVALID).blamed(), fields, ContentType::Jsonl)
}

fn of_records(to: Relationship, effects: Vec<FieldEffect>, content: ContentType) -> Relationship {
    let to = to.sets(COUNT, AttrType::Int).gives(Gives::Content(content));
    Relationship { fields: Some(effects), ..to }
}

/// `success`, with the fields as they were read.
fn unchanged() -> [(Relationship, Vec<FieldEffect>); 1] {
    [(Relationship::success(), Vec::new())]
}
