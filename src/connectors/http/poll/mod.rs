//! Polls an HTTP API, page by page.

mod link;
mod listing;
mod page;
mod pages;
mod poller;
mod position;
mod seen;
mod tracker;
mod walk;

use std::sync::Arc;

use parking_lot::Mutex;

use self::pages::Pages;
use self::walk::Walk;
use super::client::Settings;
use super::headers;
use crate::flow::{Code, Diagnostic, Group, JsonPath};
use crate::model::{AttrType, ContentType};
use crate::processor::{Config, Gives, Processor, Relationship, Setup, Spec};

const STATUS: &str = "http.status.code";
const URL: &str = "http.url";

/// Polls a URL, and creates a FlowFile from what is new on each page.
///
/// A poll checks both ends of the listing, so the API may list the newest item first or last. With
/// `items` and `id`, each item is sent once, as a line of JSON. Without `items`, the content is the
/// page without the items that were already sent. The default `schedule` is once a minute. After any
/// status that is not a success, the request is retried.
#[derive(Debug, serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct PollHttp {
    /// How to find the next page. By default only one page is read.
    pages: Option<Pages>,
    /// The path of the items in a page, such as `$.data[*]`. The content is then the new items, as
    /// `jsonl`.
    items: Option<JsonPath>,
    /// The path of an item's id, such as `$.id`. Without `id`, an item is recognised by its text, so
    /// an item that changes may be sent again.
    id: Option<JsonPath>,
    /// Read every page at each poll. Without `id`, everything is sent again, even if unchanged.
    #[serde(default)]
    from_start: bool,
    /// Kept with the config, since a transient error ends the running part.
    #[serde(skip)]
    underway: Mutex<Option<Walk>>,
    #[schemars(flatten)]
    settings: Group<Settings>,
}

impl PollHttp {
    /// Whether items are remembered from one page to another.
    fn has_keys(&self) -> bool {
        self.id.is_some() || !self.from_start && (self.pages.is_some() || self.items.is_some())
    }

    /// The name of the list, where the cursor is taken from its items.
    fn cursor_list(&self) -> Option<&str> {
        let Some(Pages::Cursor(cursor)) = &self.pages else { return None };
        cursor.path.as_str().split_once("[*]")?.0.rsplit(['.', '$']).next()
    }

    /// Where an item has its id. A cursor such as `$.data[*].id` tells that too.
    fn id_path(&self) -> Option<&str> {
        let by_cursor =
            matches!(&self.pages, Some(Pages::Cursor(it)) if it.path.as_str().ends_with("[*].id"));
        match &self.id {
            Some(id) => Some(id.as_str()),
            None => (by_cursor && self.items.is_none()).then_some("$.id"),
        }
    }
}

impl Config for PollHttp {
    const TYPE: &str = "PollHTTP";
    const EXAMPLE: &str = r#"
url: https://api.example.com/events?limit=100
pages: {cursor: {path: $.next_cursor, parameter: after}}
items: "$.data[*]"
id: $.id
"#;

    fn describe(&self) -> Spec {
        let success = Relationship::success()
            .with(headers::effects(&self.settings.response_headers, true))
            .sets(STATUS, AttrType::Int)
            .sets(URL, AttrType::String);
        let success = match self.items {
            Some(_) => success.gives(Gives::Content(ContentType::Jsonl)),
            None => success,
        };
        Spec::positioned_source([success]).evaluates(self.settings.templates())
    }

    fn build(self: Arc<Self>, _: &Setup) -> Box<dyn Processor> {
        Box::new(poller::Poller::new(self))
    }

    fn mistakes(&self) -> Vec<Diagnostic> {
        let mut found = self.settings.mistakes();
        if self.id.is_some() && self.items.is_none() {
            let help = "say where a page has its items, as in `items: \"$.data[*]\"`";
            found.push(Diagnostic::error(Code::MissingKey, "`id` needs `items`").help(help));
        }
        found
    }
}
