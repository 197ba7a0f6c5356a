//! Parks FlowFiles.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::processor::{Config, Next, Processor, Result, Session, Setup, Spec};

/// Never takes a FlowFile, so FlowFiles stay in its queue.
///
/// `run --once` does not wait for that queue.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Hold {}

impl Config for Hold {
    const TYPE: &str = "Hold";
    const EXAMPLE: &str = "";

    fn describe(&self) -> Spec {
        Spec::hold()
    }

    fn build(self: Arc<Self>, _: &Setup) -> Box<dyn Processor> {
        Box::new(Self {})
    }
}

impl Processor for Hold {
    fn run(&mut self, _: &mut Session) -> Result<Next> {
        Ok(Next::WhenWoken)
    }
}
