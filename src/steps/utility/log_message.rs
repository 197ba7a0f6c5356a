//! Logs a line for each FlowFile.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::flow::Template;
use crate::flow::words::without_controls;
use crate::processor::{
    Config, Item, Processor, Relationship, Result, Route, Setup, Spec, Transform,
};

/// Writes a message to the log for each FlowFile.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct LogMessage {
    /// The message. It is written on one line, with `\n` in place of each line end.
    message: Template,
    /// The log level.
    #[serde(default)]
    level: Level,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
pub(super) enum Level {
    Debug,
    #[default]
    Info,
    Warn,
    Error,
}

impl Level {
    pub fn log(self, item: &Item, line: std::fmt::Arguments) {
        let actor = item.processor();
        match self {
            Self::Debug => tracing::debug!("{actor}: {line}"),
            Self::Info => tracing::info!("{actor}: {line}"),
            Self::Warn => tracing::warn!("{actor}: {line}"),
            Self::Error => tracing::error!("{actor}: {line}"),
        }
    }
}

impl Config for LogMessage {
    const TYPE: &str = "LogMessage";
    const EXAMPLE: &str = r#"
message: "${filename} has ${fileSize} bytes"
level: warn
"#;

    fn describe(&self) -> Spec {
        Spec::sink(Relationship::success()).evaluates([&self.message])
    }

    fn build(self: Arc<Self>, _: &Setup) -> Box<dyn Processor> {
        self.into_processor()
    }
}

impl Transform for LogMessage {
    fn apply(&self, item: &mut Item) -> Result<Route> {
        let message = self.message.eval(&item.context())?;
        self.level.log(item, format_args!("{}", without_controls(&message)));
        Ok(Route::SUCCESS)
    }
}
