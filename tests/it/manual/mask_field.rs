use std::sync::Arc;

use flowfile::flow::Name;
use flowfile::model::AttrType;
use flowfile::processor::{
    Config, Error, Processor, RecordItem, RecordTransform, Relationship, Result, Route, Setup, Spec,
};
use flowfile::record::{Reader, Writer};

/// Hides all but the last four characters of a field.
#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MaskField {
    /// How to read the records.
    reader: Reader,
    /// How to write them.
    writer: Writer,
    /// The field to mask.
    field: Name,
}

impl Config for MaskField {
    const TYPE: &str = "MaskField";
    const EXAMPLE: &str = "{reader: {format: csv}, writer: {format: csv}, field: card}";

    fn describe(&self) -> Spec {
        let success = Relationship::success().sets_field(&self.field, AttrType::String);
        Spec::records(&self.reader, &self.writer, [success]).reads_fields([&self.field])
    }

    fn build(self: Arc<Self>, setup: &Setup) -> Box<dyn Processor> {
        self.clone().into_processor(&self.reader, &self.writer, setup)
    }
}

impl RecordTransform for MaskField {
    fn apply(&self, record: &mut RecordItem) -> Result<Route> {
        let text = record.get(&self.field).unwrap_or_default();
        let hidden = text.chars().count().saturating_sub(4);
        if hidden == 0 {
            return Err(Error::bad_data(format!("`{}` is too short to mask", self.field)));
        }
        let shown: String = text.chars().skip(hidden).collect();
        record.set(&self.field, &("*".repeat(hidden) + &shown));
        Ok(Route::SUCCESS)
    }
}
