//! Copies parts of text into attributes.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::flow::Pattern;
use crate::model::{AttrType, ContentType};
use crate::processor::{
    Config, Effect, Item, Processor, Relationship, Result, Route, Setup, Spec, Transform, text,
};
use crate::record::{Matcher, Places};

/// Room for the values is made in one go, up to this many bytes: a long match may have short groups.
const MOST_RESERVED_BYTES: usize = 256;
const UNMATCHED: Route = Route(1);

/// Copies the named groups of a regular expression's first match into attributes.
///
/// A group that every match must pass through is always set, and any other is removed when it
/// takes no part. Content with no match goes to `unmatched`. The content must be UTF-8, of 64 MiB at
/// most; `$` also matches before its final line end.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ExtractText {
    /// The regular expression. Each `(?P<name>...)` sets the attribute `name`.
    pattern: Pattern,
}

impl Config for ExtractText {
    const TYPE: &str = "ExtractText";
    const EXAMPLE: &str = r"
pattern: '^(?P<level>[A-Z]+)(?: \[(?P<thread>\w+)\])? (?P<message>.*)'
";

    fn describe(&self) -> Spec {
        let groups = self.pattern.groups().map(|(name, always)| match always {
            true => Effect::Set(name.clone(), AttrType::String),
            false => Effect::MaySet(name.clone(), AttrType::String),
        });
        Spec::transform([Relationship::success().with(groups), Relationship::unmatched()])
            .takes(ContentType::Text)
    }

    fn build(self: Arc<Self>, _: &Setup) -> Box<dyn Processor> {
        let regex = self.pattern.regex();
        let names = regex.capture_names().enumerate();
        let groups = names.filter_map(|(number, name)| Some((number, name?.to_owned()))).collect();
        Arc::new(Extractor { matcher: Matcher::new(regex), groups }).into_processor()
    }
}

struct Extractor {
    matcher: Matcher,
    /// The number and name of each named group.
    groups: Vec<(usize, String)>,
}

impl Transform for Extractor {
    fn apply(&self, item: &mut Item) -> Result<Route> {
        let content = item.read()?;
        let text = text::decode(&content)?;
        let unended = text.strip_suffix('\n').map(|it| it.strip_suffix('\r').unwrap_or(it));
        let extract = |item: &mut Item, places: &mut Places| {
            let mut search = |text| self.matcher.find(text, places);
            let Some(found) = search(text).or_else(|| search(unended?)) else { return UNMATCHED };
            let names: usize = self.groups.iter().map(|(_, name)| name.len() + 4).sum();
            item.reserve(names + found.len().min(MOST_RESERVED_BYTES));
            for (number, name) in &self.groups {
                match places.get(*number) {
                    Some((start, end)) => item.set(name, &text[start..end]),
                    None => item.remove(name),
                }
            }
            Route::SUCCESS
        };
        Ok(item.with_scratch(|| self.matcher.places(), extract))
    }
}
