//! Chooses a relationship for each record.

use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::flow::{Condition, Name, Template};
use crate::processor::{
    Config, FieldEffect, Input, Processor, RecordItem, RecordTransform, Relationship, Result,
    Route, Setup, Spec,
};
use crate::record::{Reader, Writer};
use crate::steps::attributes::Match;

/// Sends each record down the route whose condition holds.
///
/// Each route is a relationship. A route that gets records from an input gets them in one FlowFile.
/// Records for which no condition holds go to `unmatched`.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct RouteRecord {
    /// How to read the records.
    reader: Reader,
    /// How to write them.
    writer: Writer,
    /// The name of each route and its condition, in the order in which they are tried.
    routes: IndexMap<Name, Condition>,
    /// What to do when several conditions hold.
    #[serde(default, rename = "match")]
    matching: Match,
}

impl Config for RouteRecord {
    const TYPE: &str = "RouteRecord";
    const EXAMPLE: &str = r#"
reader: {format: jsonl, fields: {status: int}}
writer: {format: jsonl}
routes:
  errors: "${.status:ge(500)}"
"#;

    fn describe(&self) -> Spec {
        let mut routes = Vec::new();
        let mut inputs = Vec::new();
        // The fields that are there when every condition so far was false.
        let mut otherwise = IndexSet::new();
        for (name, condition) in &self.routes {
            let given = self.matching.given(&otherwise);
            let proven = given.iter().cloned().chain(condition.proves_fields(true));
            routes.push(Relationship::new(name).with_fields(proven.map(FieldEffect::Prove)));
            let given = given.iter().map(|name| format!(".{name}")).collect();
            inputs.push(Input::Template { template: Template::clone(condition), given });
            otherwise.extend(condition.proves_fields(false));
        }
        let proven = otherwise.into_iter().map(FieldEffect::Prove);
        routes.push(Relationship::unmatched().with_fields(proven));
        Spec::records(&self.reader, &self.writer, routes).reads(inputs)
    }

    fn build(self: Arc<Self>, setup: &Setup) -> Box<dyn Processor> {
        self.clone().into_processor(&self.reader, &self.writer, setup)
    }
}

impl RecordTransform for RouteRecord {
    const PASSES_EMPTY: bool = false;

    #[inline]
    fn apply(&self, record: &mut RecordItem) -> Result<Route> {
        let context = record.context();
        for (at, condition) in self.routes.values().enumerate() {
            if condition.eval_bool(&context)? {
                if self.matching == Match::First {
                    return Ok(Route(at));
                }
                record.copies.push(Route(at));
            }
        }
        Ok(record.copies.pop().unwrap_or(Route(self.routes.len())))
    }
}
