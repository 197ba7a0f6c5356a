//! Sets, renames, removes and selects fields.

use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::flow::{Diagnostic, Name, Template};
use crate::processor::{
    Config, FieldEffect, Processor, RecordItem, RecordTransform, Relationship, Result, Route,
    Setup, Spec,
};
use crate::record::{Reader, Writer};
use crate::steps::{bad_name, repeats};

/// Renames, sets, removes and selects fields, in that order.
///
/// A name with dots, such as `user.email`, reaches into a field that holds an object.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct UpdateRecord {
    /// How to read the records.
    reader: Reader,
    /// How to write them.
    writer: Writer,
    /// Fields and their new names. A renamed field keeps its position.
    #[serde(default)]
    rename: IndexMap<Name, Name>,
    /// Fields and their new values. A value has the type of its expression. Every expression sees the
    /// record as it was read.
    #[serde(default)]
    set: IndexMap<Name, Template>,
    /// Fields to leave out.
    #[serde(default)]
    remove: Vec<Name>,
    /// The only fields to keep, in their new order.
    select: Option<Vec<Name>>,
}

impl Config for UpdateRecord {
    const TYPE: &str = "UpdateRecord";
    const EXAMPLE: &str = r#"
reader: {format: csv, fields: {qty: int, cents: int}}
writer: {format: jsonl}
rename: {qty: quantity}
set:
  total: "${.qty:multiply(${.cents})}"
  source: "${filename}"
remove: [card]
"#;

    fn describe(&self) -> Spec {
        let pairs = self.rename.iter().map(|(old, new)| (old.clone(), new.to_string()));
        let set =
            self.set.iter().map(|(name, it)| FieldEffect::Compute(name.to_string(), it.clone()));
        let success = Relationship::success()
            .with_fields([FieldEffect::Rename(pairs.collect())])
            .with_fields(set)
            .with_fields(self.remove.iter().cloned().map(FieldEffect::Remove))
            .with_fields(self.select.clone().map(FieldEffect::Select));
        Spec::records(&self.reader, &self.writer, [success]).evaluates(self.set.values())
    }

    fn build(self: Arc<Self>, setup: &Setup) -> Box<dyn Processor> {
        self.clone().into_processor(&self.reader, &self.writer, setup)
    }

    fn mistakes(&self) -> Vec<Diagnostic> {
        let both = self.remove.iter().filter(|name| self.set.contains_key(*name));
        let mut findings: Vec<_> = both.map(|it| bad_name(it, "is both set and removed")).collect();
        findings.extend(repeats(self.rename.values(), "is the new name of two fields"));
        findings.extend(repeats(self.select.iter().flatten(), "is selected twice"));
        findings
    }
}

impl RecordTransform for UpdateRecord {
    fn apply(&self, record: &mut RecordItem) -> Result<Route> {
        let context = record.context();
        for (number, template) in self.set.values().enumerate() {
            // A copy of a field is that field: a number or an object stays one.
            let value = match template.bare_field().map(|path| record.input.get(path)) {
                Some(value) if value.kind.has_value() => Ok(value),
                _ => match template.eval(&context) {
                    Ok(text) => record.new.typed(number, text),
                    Err(error) => Err(error.into()),
                },
            };
            record.new.set(number, value);
        }
        Ok(Route::SUCCESS)
    }
}
