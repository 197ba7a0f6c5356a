//! Sets aside the records that break rules.

use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::expr::Context;
use crate::flow::words::listed;
use crate::flow::{Condition, Name};
use crate::processor::records::pass::{Job, Pass, Refusal};
use crate::processor::records::pieces::Pieces;
use crate::processor::{Config, FieldEffect, Processor, Relationship, Route, Setup, Spec};
use crate::record::{Reader, Record, Writer};

/// Passes on the records that have the reader's `fields` and keep every rule.
///
/// The others go to `invalid`, with the names of all the rules that they break.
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
        let valid = (Relationship::success(), proven.map(FieldEffect::Prove).collect());
        super::spec(&self.reader, &self.writer, [valid])
            .evaluates(self.rules.values().map(|it| &**it))
    }

    fn build(self: Arc<Self>, setup: &Setup) -> Box<dyn Processor> {
        Pass::new(&self.reader, &self.writer, &self.describe(), setup).with(self)
    }
}

impl Job for Arc<ValidateRecord> {
    type Scratch = ();
    const PASSES_EMPTY: bool = true;

    fn handle(
        &self,
        record: &Record,
        context: &Context,
        (): &mut (),
        out: &mut Pieces,
    ) -> Result<(), Refusal> {
        let mut broken = Vec::new();
        for (name, rule) in &self.rules {
            let unknown = |error| Refusal(format!("the rule `{name}` cannot be tested: {error}"));
            if !rule.eval_bool(context).map_err(unknown)? {
                broken.push(name);
            }
        }
        if !broken.is_empty() {
            let rules = if broken.len() == 1 { "rule" } else { "rules" };
            return Err(Refusal(format!("it breaks the {rules} {}", listed(broken, "and"))));
        }
        out.put(Route::SUCCESS, record);
        Ok(())
    }
}
