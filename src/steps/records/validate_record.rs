//! Sets aside the records that break rules.

use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::flow::words::listed;
use crate::flow::{Condition, Name};
use crate::processor::{
    Config, Error, FieldEffect, Processor, RecordItem, RecordTransform, Relationship, Result,
    Route, Setup, Spec,
};
use crate::record::{Reader, Writer};

/// Passes on the records that match the reader's `fields` and satisfy every rule.
///
/// The other records go to `invalid`, with the names of all the rules that they break.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ValidateRecord {
    /// How to read the records, and the types of their fields.
    reader: Reader,
    /// How to write them.
    writer: Writer,
    /// The name of each rule, and a condition that must hold.
    #[serde(default)]
    rules: IndexMap<Name, Condition>,
}

impl Config for ValidateRecord {
    const TYPE: &str = "ValidateRecord";
    const EXAMPLE: &str = r#"
reader:
  format: csv
  fields: {id: int, email: string, state: [new, paid]}
  other_fields: reject
writer: {format: csv}
rules:
  email has an at sign: "${.email:contains('@')}"
"#;

    fn describe(&self) -> Spec {
        let proven = self.rules.values().flat_map(|rule| rule.proves_fields(true));
        let valid = Relationship::success().with_fields(proven.map(FieldEffect::Prove));
        Spec::records(&self.reader, &self.writer, [valid])
            .evaluates(self.rules.values().map(|it| &**it))
    }

    fn build(self: Arc<Self>, setup: &Setup) -> Box<dyn Processor> {
        self.clone().into_processor(&self.reader, &self.writer, setup)
    }
}

impl RecordTransform for ValidateRecord {
    fn apply(&self, record: &mut RecordItem) -> Result<Route> {
        let mut broken = Vec::new();
        for (name, rule) in &self.rules {
            let unknown =
                |error| Error::BadData(format!("the rule `{name}` cannot be tested: {error}"));
            if !rule.eval_bool(&record.context()).map_err(unknown)? {
                broken.push(name);
            }
        }
        if !broken.is_empty() {
            let rules = if broken.len() == 1 { "rule" } else { "rules" };
            return Err(Error::BadData(format!("it breaks the {rules} {}", listed(broken, "and"))));
        }
        Ok(Route::SUCCESS)
    }
}
