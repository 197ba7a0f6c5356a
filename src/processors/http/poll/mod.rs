//! Polls an HTTP API, page by page.

mod link;
mod pages;
mod poller;

use std::sync::Arc;

use self::pages::Pages;
use super::client::{defaults, with_client_properties};
use super::headers;
use crate::flow::Diagnostic;
use crate::model::AttrType;
use crate::processor::{Config, Processor, Relationship, Setup, Spec};

const STATUS: &str = "http.status.code";
const URL: &str = "http.url";

with_client_properties! {
    /// Gets a URL again and again, and makes a FlowFile of each page that is new.
    ///
    /// A poll follows `pages` to the last one, and saves its position with each. The next poll goes
    /// on from there: it asks for that last page again, and sends it only if it has changed. Without
    /// a `schedule` it polls once a minute. Any status but a success is tried again, with backoff.
    struct PollHttp {
        /// How to find the next page. If it is left out, there is only one.
        pages: Option<Pages>,
        /// Start each poll at `url`, and send every page whether or not it has changed.
        #[serde(default)]
        from_start: bool,
    }
}

impl Config for PollHttp {
    const TYPE: &str = "PollHTTP";
    const EXAMPLE: &str = r#"
url: https://api.example.com/events?limit=100
pages: {cursor: {path: $.next_cursor, parameter: after}}
"#;

    fn describe(&self) -> Spec {
        let success = Relationship::success()
            .with(headers::effects(&self.response_headers, true))
            .sets(STATUS, AttrType::Int)
            .sets(URL, AttrType::String);
        Spec::positioned_source([success]).evaluates(self.settings().templates())
    }

    fn build(self: Arc<Self>, _: &Setup) -> Box<dyn Processor> {
        Box::new(poller::Poller::new(self))
    }

    fn mistakes(&self) -> Vec<Diagnostic> {
        self.settings().mistakes()
    }
}
