//! Copies JSON values into attributes.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::flow::{Code, Diagnostic, JsonPath, Name};
use crate::model::{AttrType, ContentType};
use crate::processor::changes::MAX_ATTRIBUTE_BYTES;
use crate::processor::json::query;
use crate::processor::json::scanner::Scanner;
use crate::processor::json::wanted::{Segment, Wanted};
use crate::processor::{
    Config, Effect, Error, Gives, Item, Processor, Relationship, Result, Route, Setup, Spec,
    Transform,
};

const UNMATCHED: Route = Route(1);

/// Copies values from JSON content into attributes, or makes one of them the content.
///
/// A missing or null value removes the attribute, so list the required attributes in `provides`. A
/// string loses its quotes. Any other value keeps its exact text, so numbers keep their digits. A path
/// that could select several values gives a JSON array. The content may have up to 64 MiB, or up to
/// 16 MiB if a path has anything other than names and indexes.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct EvaluateJsonPath {
    /// Each attribute, and the path of its value.
    #[serde(default)]
    attributes: IndexMap<Name, JsonPath>,
    /// The path of a value to replace the content with. A FlowFile that lacks it goes to `unmatched`.
    content: Option<JsonPath>,
    /// The text for a missing value. If this is set, a path that could select several values gives `[]`
    /// when it finds none.
    if_missing: Option<String>,
    /// The text for a value that is null. By default it counts as missing.
    if_null: Option<String>,
    /// Send a FlowFile to `failure` if a value is an object or an array.
    #[serde(default)]
    scalars: bool,
}

impl Config for EvaluateJsonPath {
    const TYPE: &str = "EvaluateJsonPath";
    const EXAMPLE: &str = "
attributes:
  order.id: $.id
  total: $.payment.total
";

    fn describe(&self) -> Spec {
        let effect = if self.if_missing.is_some() { Effect::Set } else { Effect::MaySet };
        let found = self.attributes.keys().map(|name| effect(name.clone(), AttrType::String));
        let success = Relationship::success().with(found);
        let relationships = match self.content {
            Some(_) => vec![success.gives(Gives::Unknown), Relationship::unmatched()],
            None => vec![success],
        };
        Spec::transform(relationships).takes(ContentType::Json)
    }

    fn mistakes(&self) -> Vec<Diagnostic> {
        if self.paths().next().is_some() {
            return Vec::new();
        }
        let message = "EvaluateJsonPath needs `attributes` or `content`";
        vec![Diagnostic::error(Code::MissingKey, message)]
    }

    fn build(self: Arc<Self>, _: &Setup) -> Box<dyn Processor> {
        let mut wanted = Wanted::default();
        let mut others = Vec::new();
        for (number, path) in self.paths().map(|(_, path)| path).enumerate() {
            match query::plain_steps(path).filter(|steps| !steps.contains(&Segment::Any)) {
                Some(steps) => wanted.add(steps, number),
                None => others.push((number, path.compiled().is_singular())),
            }
        }
        Arc::new(Evaluator { config: self, wanted, others }).into_processor()
    }
}

impl EvaluateJsonPath {
    /// Each path and its attribute. That of the content is first, so that `unmatched` has none set.
    fn paths(&self) -> impl Iterator<Item = (Option<&Name>, &JsonPath)> {
        let attributes = self.attributes.iter().map(|(name, path)| (Some(name), path));
        self.content.iter().map(|path| (None, path)).chain(attributes)
    }
}

struct Evaluator {
    config: Arc<EvaluateJsonPath>,
    /// The paths of names and indexes, which one scan follows together.
    wanted: Wanted,
    /// The number of each other path, and whether it selects one value at most.
    others: Vec<(usize, bool)>,
}

impl Transform for Evaluator {
    fn apply(&self, item: &mut Item) -> Result<Route> {
        item.with_scratch(Vec::new, |item, places| self.evaluate(item, places))
    }
}

impl Evaluator {
    fn evaluate(&self, item: &mut Item, places: &mut Vec<Range<u64>>) -> Result<Route> {
        let content = item.read()?;
        let config = &*self.config;
        places.clear();
        places.resize(config.attributes.len() + 1, 0..0);
        Scanner::of_bytes(&content)?.find(&self.wanted, |found| {
            places[found.number] = found.range;
            Ok(())
        })?;
        let text = |at: &Range<u64>| {
            str::from_utf8(&content[at.start as usize..at.end as usize]).map_err(Error::bad_data)
        };
        let parsed = (!self.others.is_empty()).then(|| query::parse(&content)).transpose()?;
        for (number, (name, path)) in config.paths().enumerate() {
            let other = self.others.iter().find(|(other, _)| *other == number);
            let json = match other.zip(parsed.as_ref()) {
                None => Cow::Borrowed(text(&places[number])?),
                Some((&(_, is_singular), parsed)) => {
                    let selected = query::select(path, &content, parsed)?;
                    let is_bare = is_singular
                        || selected.is_empty() && name.is_some() && config.if_missing.is_none();
                    list(selected.iter().map(text).collect::<Result<_>>()?, is_bare)?.into()
                }
            };
            if config.scalars && json.starts_with(['{', '[']) {
                let path = path.as_str();
                return Err(Error::BadData(format!("`{path}` gives an object or an array")));
            }
            let value = match &*json {
                "" if name.is_none() => return Ok(UNMATCHED),
                "" => config.if_missing.as_deref().map(Cow::from),
                "null" => config.if_null.as_deref().or(config.if_missing.as_deref()).map(Cow::from),
                json => Some(query::unquoted(json, name.map_or("the content", |it| it.as_str()))?),
            };
            match (name, value) {
                (Some(name), Some(value)) => item.set(name, &value),
                (Some(name), None) => item.remove(name),
                (None, Some(value)) => {
                    let content = item.write(value.as_bytes())?;
                    item.set_content(content);
                }
                (None, None) => return Ok(UNMATCHED),
            }
        }
        Ok(Route::SUCCESS)
    }
}

/// The JSON for what a path selected: an array, unless it is to be bare.
fn list(values: Vec<&str>, is_bare: bool) -> Result<String> {
    // `$..*` selects each byte once for every level above it.
    if values.iter().map(|value| value.len()).sum::<usize>() > MAX_ATTRIBUTE_BYTES {
        let limit = MAX_ATTRIBUTE_BYTES >> 20;
        return Err(Error::BadData(format!("a path selects more than the limit of {limit} MiB")));
    }
    let joined = values.join(",");
    Ok(if is_bare { joined } else { format!("[{joined}]") })
}
