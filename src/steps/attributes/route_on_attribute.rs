//! Chooses a relationship by conditions on attributes.

use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::flow::{Condition, Name, Template};
use crate::processor::{
    Config, Copies, Effect, Input, Item, Processor, Relationship, Result, Route, Setup, Spec,
    Transform,
};

/// Sends each FlowFile down the route whose condition holds.
///
/// Each route is a relationship. A FlowFile for which no condition holds goes to `unmatched`.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct RouteOnAttribute {
    /// The name of each route and its condition, in the order in which they are tried.
    routes: IndexMap<Name, Condition>,
    /// What to do when several conditions hold.
    #[serde(default, rename = "match")]
    matching: Match,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Match {
    /// Take only the first route that matches.
    #[default]
    First,
    /// Send a copy down each route that matches.
    All,
}

impl Match {
    /// The names that a route can rely on. `otherwise` exist if all earlier conditions are false.
    pub(crate) fn given(self, otherwise: &IndexSet<String>) -> Vec<String> {
        match self {
            Self::First => otherwise.iter().cloned().collect(),
            Self::All => Vec::new(),
        }
    }

    pub(crate) fn copies(self) -> Copies {
        match self {
            Self::First => Copies::No,
            Self::All => Copies::ToMatches,
        }
    }
}

impl Config for RouteOnAttribute {
    const TYPE: &str = "RouteOnAttribute";
    const EXAMPLE: &str = r#"
routes:
  empty: "${fileSize:equals(0)}"
  large: "${fileSize:gt(1000000)}"
"#;

    fn describe(&self) -> Spec {
        let mut routes = Vec::new();
        let mut inputs = Vec::new();
        // What is there when every condition so far was false.
        let mut otherwise = IndexSet::new();
        for (name, condition) in &self.routes {
            let given = self.matching.given(&otherwise);
            let proven = given.iter().cloned().chain(condition.proves(true));
            routes.push(Relationship::new(name).with(proven.map(Effect::Prove)));
            inputs.push(Input::Template { template: Template::clone(condition), given });
            otherwise.extend(condition.proves(false));
        }
        routes.push(Relationship::unmatched().with(otherwise.into_iter().map(Effect::Prove)));
        Spec::transform(routes).reads(inputs).copies(self.matching.copies())
    }

    fn build(self: Arc<Self>, _: &Setup) -> Box<dyn Processor> {
        self.into_processor()
    }
}

impl Transform for RouteOnAttribute {
    fn apply(&self, item: &mut Item) -> Result<Route> {
        let context = item.context();
        let mut first = None;
        for (at, condition) in self.routes.values().enumerate() {
            match (condition.eval_bool(&context)?, first) {
                (false, _) => {}
                (true, None) if self.matching == Match::First => return Ok(Route(at)),
                (true, None) => first = Some(at),
                (true, Some(_)) => item.emit_clone(Route(at))?,
            }
        }
        Ok(Route(first.unwrap_or(self.routes.len())))
    }
}
