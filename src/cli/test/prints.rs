//! Keeps what scripts print, so that a test which fails can show it.

use std::fmt::Debug;
use std::sync::Arc;

use parking_lot::Mutex;
use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, SubscriberExt};

use crate::flow::words::without_controls;

/// The module that logs each printed line. It limits their rate and masks secrets.
const PRINTS: &str = "flowfile::connectors::python::prints";

#[derive(Clone, Default)]
pub(super) struct Prints {
    lines: Arc<Mutex<Vec<String>>>,
}

impl Prints {
    pub fn capture() -> Self {
        let prints = Self::default();
        let filter = Targets::new().with_target(PRINTS, Level::INFO);
        let subscriber = tracing_subscriber::registry().with(filter).with(prints.clone());
        // A program that embeds the command line may have a subscriber of its own.
        drop(tracing::subscriber::set_global_default(subscriber));
        prints
    }

    /// What has been printed since the last call, under a heading.
    pub fn take(&self) -> Option<String> {
        let lines = std::mem::take(&mut *self.lines.lock());
        (!lines.is_empty()).then(|| format!("the log of the scripts\n  {}", lines.join("\n  ")))
    }
}

impl<S: Subscriber> Layer<S> for Prints {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        event.record(&mut |_: &Field, message: &dyn Debug| {
            self.lines.lock().push(without_controls(&format!("{message:?}")));
        });
    }
}
