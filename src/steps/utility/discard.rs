//! Drops FlowFiles.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::processor::{
    Config, Item, Processor, Relationship, Result, Route, Setup, Spec, Transform,
};

/// Takes each FlowFile and does nothing with it.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Discard {}

impl Config for Discard {
    const TYPE: &str = "Discard";
    const EXAMPLE: &str = "";

    fn describe(&self) -> Spec {
        Spec::sink(Relationship::success())
    }

    fn build(self: Arc<Self>, _: &Setup) -> Box<dyn Processor> {
        self.into_processor()
    }
}

impl Transform for Discard {
    fn apply(&self, _: &mut Item) -> Result<Route> {
        Ok(Route::SUCCESS)
    }
}
