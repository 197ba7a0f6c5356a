//! What a stored version says of each processor: enough to know it again under another name.

use std::collections::BTreeSet;

use foldhash::HashMap;
use serde_yaml::Value;

use super::Frozen;
use crate::flow::parameters::references;

pub(crate) struct Sketch {
    pub name: String,
    pub kind: String,
    /// As they are written, with only the values of `with` filled in. The order of a map's keys
    /// does not count.
    pub properties: Value,
    /// The `with` of each instance around it, from the outside in.
    pub withs: Vec<Value>,
    /// The processors that it is connected to.
    pub feeds: BTreeSet<String>,
}

impl Frozen {
    /// Its processors, in the order of the files.
    pub fn processors(&self) -> Vec<Sketch> {
        let mut sketches = Vec::new();
        let mut withs: HashMap<String, Vec<Value>> = HashMap::default();
        for (instance, text) in self.files() {
            let flow: Value = serde_yaml::from_str(text).unwrap_or_default();
            let around = withs.remove(&instance).unwrap_or_default();
            let fill = |value: &Value| filled(value, around.last().unwrap_or(&Value::Null));
            let prefix = if instance.is_empty() { instance } else { instance + "/" };
            let mut feeds = feeds(&flow, &prefix);
            for (name, entry) in flow["processors"].as_mapping().into_iter().flatten() {
                let name = name.as_str().unwrap_or_default();
                let full_name = format!("{prefix}{name}");
                let Some(kind) = entry["type"].as_str() else {
                    withs.insert(full_name, [&around[..], &[fill(&entry["with"])]].concat());
                    continue;
                };
                sketches.push(Sketch {
                    name: full_name,
                    kind: kind.into(),
                    properties: fill(&entry["properties"]),
                    withs: around.clone(),
                    feeds: feeds.remove(name).unwrap_or_default(),
                });
            }
        }
        sketches
    }
}

/// `value`, with the values of `with` in the place of their parameters.
fn filled(value: &Value, with: &Value) -> Value {
    match value {
        Value::Sequence(items) => items.iter().map(|item| filled(item, with)).collect(),
        Value::Mapping(entries) => Value::Mapping(
            entries.iter().map(|(key, it)| (key.clone(), filled(it, with))).collect(),
        ),
        Value::String(written) => {
            let mut text = written.clone();
            for (range, name) in Vec::from_iter(references(written)).into_iter().rev() {
                match with.get(name) {
                    Some(given) if range.len() == written.len() => return given.clone(),
                    Some(given) => {
                        let bare = || serde_json::to_string(given).unwrap_or_default();
                        text.replace_range(range, &given.as_str().map_or_else(bare, Into::into));
                    }
                    // A whole `with` from a parameter says nothing of its values, but tells instances apart.
                    None => text.extend(with.as_str()),
                }
            }
            text.into()
        }
        _ => value.clone(),
    }
}

fn feeds<'a>(flow: &'a Value, prefix: &str) -> HashMap<&'a str, BTreeSet<String>> {
    let mut feeds: HashMap<&str, BTreeSet<String>> = HashMap::default();
    for connection in flow["connections"].as_sequence().into_iter().flatten() {
        let [from, to] = ["from", "to"].map(|key| connection[key].as_str().unwrap_or_default());
        let from = from.split_once('.').map_or(from, |(processor, _)| processor);
        feeds.entry(from).or_default().insert(format!("{prefix}{to}"));
    }
    feeds
}
