//! What a stored version says of each processor: enough to know it again under another name.

use std::collections::BTreeSet;

use foldhash::HashMap;
use serde_yaml::Value;

use super::Frozen;

pub(crate) struct Sketch {
    pub name: String,
    pub kind: String,
    /// As they are written, with no parameter filled in, after the `with` of each instance around
    /// it. The order of a map's keys does not count.
    pub properties: Vec<Value>,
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
            let after_withs = |value: &Value| [&around[..], std::slice::from_ref(value)].concat();
            let prefix = if instance.is_empty() { instance } else { instance + "/" };
            let mut feeds = feeds(&flow, &prefix);
            for (name, entry) in flow["processors"].as_mapping().into_iter().flatten() {
                let name = name.as_str().unwrap_or_default();
                let full_name = format!("{prefix}{name}");
                let Some(kind) = entry["type"].as_str() else {
                    withs.insert(full_name, after_withs(&entry["with"]));
                    continue;
                };
                sketches.push(Sketch {
                    name: full_name,
                    kind: kind.into(),
                    properties: after_withs(&entry["properties"]),
                    feeds: feeds.remove(name).unwrap_or_default(),
                });
            }
        }
        sketches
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
