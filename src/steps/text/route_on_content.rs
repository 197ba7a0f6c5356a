//! Chooses a relationship by what the text holds.

use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::flow::{Name, Pattern, Size};
use crate::model::ContentType;
use crate::processor::{
    Config, Item, Processor, Relationship, Result, Route, Setup, Spec, Transform, text,
};
use crate::steps::attributes::Match;

/// Sends each FlowFile down the route whose regular expression is found in its content.
///
/// Each route is a relationship. Content that matches no route goes to `unmatched`. The searched text
/// must be UTF-8, and 64 MiB at most. `$` also matches before the final line end.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct RouteOnContent {
    /// The name of each route and its regular expression, in the order in which they are tried.
    routes: IndexMap<Name, Pattern>,
    /// What to do when several routes match.
    #[serde(default, rename = "match")]
    matching: Match,
    /// Search only this much of the start of the content. The content may then be of any size.
    within: Option<Size>,
}

impl Config for RouteOnContent {
    const TYPE: &str = "RouteOnContent";
    const EXAMPLE: &str = r"
routes:
  errors: '(?m)^(ERROR|FATAL)\b'
  markup: '^\s*<'
";

    fn describe(&self) -> Spec {
        let routes = self.routes.keys().map(Relationship::new);
        Spec::transform(routes.chain([Relationship::unmatched()]))
            .takes(ContentType::Text)
            .copies(self.matching.copies())
    }

    fn build(self: Arc<Self>, _: &Setup) -> Box<dyn Processor> {
        self.into_processor()
    }
}

impl Transform for RouteOnContent {
    fn apply(&self, item: &mut Item) -> Result<Route> {
        let len = item.content().len();
        let searched = self.within.map_or(len, |within| within.bytes().min(len));
        let content = item.read_start(searched)?;
        let whole = match (searched < len).then(|| str::from_utf8(&content)) {
            Some(Err(cut)) if cut.error_len().is_none() => cut.valid_up_to(),
            _ => content.len(),
        };
        let text = text::decode(&content[..whole])?;
        let unended = text::without_line_end(text);
        let is_found = |pattern: &Pattern| {
            pattern.regex().is_match(text) || unended.is_some_and(|it| pattern.regex().is_match(it))
        };
        let mut found = (0..self.routes.len()).filter(|at| is_found(&self.routes[*at])).map(Route);
        let first = found.next();
        if first.is_some() && self.matching == Match::All {
            found.try_for_each(|other| item.emit_clone(other))?;
        }
        Ok(first.unwrap_or(Route(self.routes.len())))
    }
}
