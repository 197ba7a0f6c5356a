//! Copies parts of text into attributes.

use std::sync::Arc;

use indexmap::IndexMap;
use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::flow::{Code, Diagnostic, Name, Pattern};
use crate::model::{AttrType, ContentType};
use crate::processor::{
    Config, Effect, Item, Processor, Relationship, Result, Route, Setup, Spec, Transform, text,
};
use crate::record::{Groups, Matcher};

/// Room for the values is made in one go, up to this many bytes: a long match may have short groups.
const MOST_RESERVED_BYTES: usize = 256;
const UNMATCHED: Route = Route(1);

/// Copies the named groups of a regular expression's first match into attributes.
///
/// Each group sets its attribute. An optional group that takes no part in the match removes its
/// attribute. Content with no match goes to `unmatched`. The content must be UTF-8, and 64 MiB at most.
/// `$` also matches before the final line end.
///
/// `patterns` works as in NiFi: each pattern sets `NAME` to its first group, and `NAME.1`, `NAME.2` and
/// so on to all its groups. An empty group sets nothing. If no attribute is set, the FlowFile goes to
/// `unmatched`.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ExtractText {
    /// The regular expression. Each `(?P<name>...)` sets the attribute `name`.
    pattern: Option<Pattern>,
    /// In place of `pattern`: several regular expressions, each under the name that it sets.
    #[serde(default)]
    patterns: IndexMap<Name, Pattern>,
    /// Whether each of `patterns` also sets `NAME.0`, to its whole match.
    #[serde(default)]
    whole_match: bool,
}

impl Config for ExtractText {
    const TYPE: &str = "ExtractText";
    const EXAMPLE: &str = r"
pattern: '^(?P<level>[A-Z]+)(?: \[(?P<thread>\w+)\])? (?P<message>.*)'
";

    fn describe(&self) -> Spec {
        let groups = self.pattern.iter().flat_map(Pattern::groups).map(|(name, always)| {
            let effect = if always { Effect::Set } else { Effect::MaySet };
            effect(name.clone(), AttrType::String)
        });
        let numbered = self.patterns.iter().flat_map(|(name, it)| self.targets(name, it));
        let numbered = numbered.map(|(_, name)| Effect::MaySet(name, AttrType::String));
        let success = Relationship::success().with(groups).with(numbered);
        Spec::transform([success, Relationship::unmatched()]).takes(ContentType::Text)
    }

    fn mistakes(&self) -> Vec<Diagnostic> {
        let (code, message) = match (&self.pattern, self.patterns.is_empty()) {
            (None, true) => (Code::MissingKey, "ExtractText needs `pattern`, or `patterns`"),
            (Some(_), false) => (Code::BadValue, "give `pattern` or `patterns`, not both"),
            _ => return Vec::new(),
        };
        vec![Diagnostic::error(code, message)]
    }

    fn build(self: Arc<Self>, _: &Setup) -> Box<dyn Processor> {
        let Some(regex) = self.pattern.as_ref().map(Pattern::regex) else {
            let each = |(name, it): (_, &Pattern)| (it.regex().clone(), self.targets(name, it));
            return Arc::new(Numbered(self.patterns.iter().map(each).collect())).into_processor();
        };
        let names = regex.capture_names().enumerate();
        let groups = names.filter_map(|(number, name)| Some((number, name?.to_owned()))).collect();
        Arc::new(Extractor { matcher: Matcher::new(regex), groups }).into_processor()
    }
}

impl ExtractText {
    /// The groups of one of `patterns`, each with an attribute that it sets.
    fn targets(&self, name: &Name, pattern: &Pattern) -> Vec<(usize, Name)> {
        let groups = usize::from(!self.whole_match)..pattern.regex().captures_len();
        let numbered = |number| (number, Name::new(format!("{name}.{number}"), name.span()));
        let first = groups.contains(&1).then(|| (1, name.clone()));
        first.into_iter().chain(groups.map(numbered)).collect()
    }
}

struct Numbered(Vec<(Regex, Vec<(usize, Name)>)>);

impl Transform for Numbered {
    fn apply(&self, item: &mut Item) -> Result<Route> {
        let content = item.read()?;
        let mut route = UNMATCHED;
        let text = text::decode(&content)?;
        for (regex, targets) in &self.0 {
            let found =
                regex.captures(text).or_else(|| regex.captures(text::without_line_end(text)?));
            for (number, name) in targets {
                let group = found.as_ref().and_then(|found| found.get(*number));
                if let Some(group) = group.filter(|group| !group.is_empty()) {
                    item.set(name, group.as_str());
                    route = Route::SUCCESS;
                }
            }
        }
        Ok(route)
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
        let extract = |item: &mut Item, places: &mut Groups| {
            let mut search = |text| self.matcher.find(text, places);
            let Some(found) = search(text).or_else(|| search(text::without_line_end(text)?)) else {
                return UNMATCHED;
            };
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
