//! Chooses a relationship for each record.

use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::expr::Context;
use crate::flow::{Condition, Name, Template};
use crate::processor::records::pass::{Job, Pass, Refusal};
use crate::processor::records::pieces::Pieces;
use crate::processor::{Config, FieldEffect, Input, Processor, Relationship, Route, Setup, Spec};
use crate::record::{Reader, Record, Writer};
use crate::steps::attributes::Match;

/// Sends each record down the route whose condition holds.
///
/// Each route is a relationship, and gets one FlowFile with all its records, if there are any.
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
            routes.push((Relationship::new(name), proven.map(FieldEffect::Prove).collect()));
            let given = given.iter().map(|name| format!(".{name}")).collect();
            inputs.push(Input::Template { template: Template::clone(condition), given });
            otherwise.extend(condition.proves_fields(false));
        }
        routes.push((
            Relationship::unmatched(),
            otherwise.into_iter().map(FieldEffect::Prove).collect(),
        ));
        super::spec(&self.reader, &self.writer, routes).reads(inputs)
    }

    fn build(self: Arc<Self>, setup: &Setup) -> Box<dyn Processor> {
        Pass::new(&self.reader, &self.writer, &self.describe(), setup).with(self)
    }
}

impl Job for Arc<RouteRecord> {
    type Scratch = Vec<Route>;

    #[inline]
    fn handle(
        &self,
        record: &Record,
        context: &Context,
        taken: &mut Vec<Route>,
        out: &mut Pieces,
    ) -> Result<(), Refusal> {
        taken.clear();
        for (at, condition) in self.routes.values().enumerate() {
            if condition.eval_bool(context)? {
                taken.push(Route(at));
                if self.matching == Match::First {
                    break;
                }
            }
        }
        if taken.is_empty() {
            taken.push(Route(self.routes.len()));
        }
        taken.iter().for_each(|route| out.put(*route, record));
        Ok(())
    }
}
