//! LookupRecord's table behind an HTTP API. A key is the results of the expressions in `url` and
//! `headers`, so records that would make the same request share it.

mod requests;

use std::num::NonZeroU8;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use schemars::{JsonSchema, Schema};
use serde::Deserialize;

use self::requests::Requests;
use super::client::Settings;
use crate::flow::{Code, Diagnostic, Group, Part, SecretTemplate, Template, defaults};
use crate::processor::Result;
use crate::processor::lookup::{LookupKey, RemoteTable, TableClient, Wanted};

/// The properties of a table behind an API.
#[derive(Deserialize, JsonSchema)]
#[schemars(transform = hide_response_headers)]
pub(crate) struct LookupApi {
    #[schemars(flatten)]
    settings: Group<Settings>,
    /// With `url`: how many requests may be in flight at once.
    #[serde(default = "defaults::number::<NonZeroU8, 8>")]
    max_requests: NonZeroU8,
    /// The latest key whose request succeeded. Kept with the config, since an error ends the client.
    #[serde(skip)]
    accepted: Mutex<Option<String>>,
}

/// The step refuses this one of the [`Settings`], so the reference and editors must not offer it.
fn hide_response_headers(schema: &mut Schema) {
    if let Some(serde_json::Value::Object(properties)) = schema.get_mut("properties") {
        properties.shift_remove("response_headers");
    }
}

impl LookupApi {
    fn expressions(&self) -> LookupKey {
        let expression = |part: &Part| match part {
            Part::Expression(expression) => Some(expression.clone()),
            Part::Text(_) | Part::Secret { .. } => None,
        };
        LookupKey(
            self.settings.texts().flat_map(SecretTemplate::parts).filter_map(expression).collect(),
        )
    }
}

impl RemoteTable for LookupApi {
    fn mistakes(&self) -> Vec<Diagnostic> {
        let Settings { url, response_headers, .. } = &*self.settings;
        let mut found = self.settings.mistakes();
        if url.is_known() && !self.settings.depends_on_data() {
            let finding = Diagnostic::error(Code::BadValue, "`url` is the same for every record");
            let help = "put the key in the URL, as in `https://api.example.com/customers/${.id}`";
            found.push(finding.at(url.template().span()).help(help));
        }
        if let Some(name) = response_headers.keys().next() {
            let message =
                "LookupRecord takes no `response_headers`: one FlowFile has many responses";
            found.push(Diagnostic::error(Code::BadValue, message).at(name.span()));
        }
        found
    }

    fn client(self: Arc<Self>, wanted: Arc<Wanted>) -> Result<Box<dyn TableClient>> {
        Ok(Box::new(Requests::new(self, wanted)?))
    }

    fn templates(&self) -> Vec<&Template> {
        self.settings.templates().collect()
    }

    fn key(&self) -> Option<LookupKey> {
        Some(self.expressions())
    }

    /// `/customers/` or `?id=` is apt to give every row, of which one might pass for the match.
    fn is_blank(&self, key: &str) -> bool {
        if !key.is_empty() && !key.contains("\"\"") {
            return false;
        }
        let mut values = self.expressions().values(key).into_iter();
        let mut url = String::new();
        let mut empty_places = Vec::new();
        let mut has_value = false;
        for part in self.settings.url.parts() {
            match part {
                Part::Text(text) | Part::Secret { value: text, .. } => url += text,
                Part::Expression(expression) => {
                    let reads_field = !expression.typing(&|_| None).fields.is_empty();
                    if values.next().is_some_and(|value| !value.is_empty()) {
                        has_value |= reads_field;
                        url.push('x');
                    } else if reads_field {
                        empty_places.push(url.len());
                    }
                }
            }
        }
        let is_segment = |at: usize| {
            let (before, after) = url.split_at(at);
            before.ends_with('/')
                && !before.contains('?')
                && (after.is_empty() || after.starts_with(['/', '?']))
        };
        empty_places.into_iter().any(|at| !has_value || is_segment(at))
    }

    fn pause(&self) -> Option<Duration> {
        self.settings.retry_after.longest_wait()
    }
}
