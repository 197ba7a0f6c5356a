//! One log entry, as text or as JSON. In both forms, text from the data cannot forge a log line.

use std::fmt::Debug;

use jiff::Timestamp;
use serde_json::{Value, json};
use tracing::field::{Field, Visit};
use tracing::{Event, Level};

use crate::cli::print::count;
use crate::flow::words::without_controls;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct LogEntry {
    level: Level,
    message: String,
    fields: Vec<(&'static str, Value)>,
}

impl LogEntry {
    pub fn of(event: &Event) -> Self {
        let level = *event.metadata().level();
        let mut entry = Self { level, message: String::new(), fields: Vec::new() };
        event.record(&mut entry);
        entry
    }

    /// The later lines of a message are indented, so that only a new entry starts at the margin.
    pub fn text(&self, time: Timestamp, repeats: u64, has_color: bool) -> String {
        let mut body = self.message.clone();
        body.extend(self.fields.iter().map(|(name, value)| format!(" {name}={value}")));
        if repeats > 0 {
            body += &format!(" (repeated {})", count(repeats, "more time"));
        }
        let body = body.lines().map(without_controls).collect::<Vec<_>>().join("\n    ");
        let color = match self.level {
            Level::ERROR => 31,
            Level::WARN => 33,
            Level::INFO => 32,
            _ => 34,
        };
        let level = self.level.as_str();
        if has_color {
            return format!("\x1b[2m{time:.3}\x1b[0m \x1b[{color}m{level:>5}\x1b[0m {body}\n");
        }
        format!("{time:.3} {level:>5} {body}\n")
    }

    pub fn json(&self, time: Timestamp, repeats: u64) -> String {
        let time = format!("{time:.3}");
        let level = self.level.as_str().to_lowercase();
        let mut line = json!({"time": time, "level": level, "message": self.message});
        for (name, value) in &self.fields {
            line[name] = value.clone();
        }
        if repeats > 0 {
            line["repeats"] = repeats.into();
        }
        format!("{line}\n")
    }
}

impl Visit for LogEntry {
    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.record_str(field, &format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        match field.name() {
            "message" => self.message = value.into(),
            name => self.fields.push((name, value.into())),
        }
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.fields.push((field.name(), value.into()));
    }
}
