//! Logs FlowFiles.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::log_message::Level;
use crate::flow::words::without_controls;
use crate::flow::{Pattern, Template};
use crate::processor::{
    Config, Item, Processor, Relationship, Result, Route, Setup, Spec, Transform,
};
use crate::steps::attributes::selected;

/// The most content that is logged.
const MAX_LOGGED_BYTES: u64 = 1 << 20;

/// Writes each FlowFile's attributes to the log.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct LogAttribute {
    /// The log level.
    #[serde(default)]
    level: Level,
    /// Text to write before the attributes.
    prefix: Option<Template>,
    /// Write only the attributes whose names contain a match of this regular expression.
    matching: Option<Pattern>,
    /// Leave out the attributes whose names contain a match of this regular expression.
    except: Option<Pattern>,
    /// Write the content too, up to 1 MiB of it.
    #[serde(default)]
    content: bool,
}

impl Config for LogAttribute {
    const TYPE: &str = "LogAttribute";
    const EXAMPLE: &str = "";

    fn describe(&self) -> Spec {
        Spec::sink(Relationship::success()).evaluates(&self.prefix)
    }

    fn build(self: Arc<Self>, _: &Setup) -> Box<dyn Processor> {
        self.into_processor()
    }
}

impl Transform for LogAttribute {
    fn apply(&self, item: &mut Item) -> Result<Route> {
        let pair = |(name, value)| format!(" {}={value:?}", without_controls(name));
        let chosen = selected(item.input(), self.matching.as_ref(), self.except.as_ref());
        let mut pairs = chosen.map(pair).collect::<String>();
        let len = item.content().len();
        if self.content {
            let content = item.read_start(len.min(MAX_LOGGED_BYTES))?;
            pairs += &format!(", content {:?}", String::from_utf8_lossy(&content));
        }
        let prefix = match &self.prefix {
            Some(prefix) => without_controls(&prefix.eval(&item.context())?) + " ",
            None => String::new(),
        };
        self.level.log(item, format_args!("{prefix}{len} bytes,{pairs}"));
        Ok(Route::SUCCESS)
    }
}
