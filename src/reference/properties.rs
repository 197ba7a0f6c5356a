//! A processor's properties in words, read off the schema of its config.

use serde_json::Value;

use super::unwrapped;

/// One property. A key within a property is named `outer.inner`.
pub(crate) struct Property {
    pub name: String,
    /// What kind of value it takes.
    pub kind: String,
    pub required: bool,
    pub default: Option<String>,
    /// Its description, and that of each word that it can be.
    pub meaning: String,
}

/// The properties in `schema`, with the required ones first. `schema` must have no `$ref`.
pub(super) fn of(schema: &Value, prefix: &str) -> Vec<Property> {
    let is_required =
        |name: &str| schema["required"].as_array().is_some_and(|it| it.contains(&name.into()));
    let mut declared: Vec<_> = schema["properties"].as_object().into_iter().flatten().collect();
    declared.sort_by_key(|(name, _)| !is_required(name));
    let mut all = Vec::new();
    for (name, value) in declared {
        let mut meaning = description(value);
        for choice in choices(value).iter().filter(|it| it.get("description").is_some()) {
            meaning += &format!(" {}: {}", kind(choice), description(choice));
        }
        let default = match &value["default"] {
            Value::Null => None,
            Value::String(text) if text.is_empty() => None,
            Value::String(text) if !text.contains(char::is_control) => Some(text.clone()),
            other => Some(other.to_string()).filter(|text| !["[]", "{}"].contains(&text.as_str())),
        };
        let required = is_required(name);
        let name = format!("{prefix}{name}");
        // What has a title is shared by many processors, and the manual lists its keys once.
        let is_shared = value.get("title").is_some();
        let within = if is_shared { Vec::new() } else { of(value, &format!("{name}.")) };
        all.push(Property { name, kind: kind(value), required, default, meaning });
        all.extend(within);
    }
    all
}

/// On one line, as a table needs it.
fn description(schema: &Value) -> String {
    unwrapped(schema["description"].as_str().unwrap_or_default())
        .replace("\n\n", " ")
        .replace('\n', " ")
}

/// The alternatives that `schema` allows, if it has any, without that of being left out.
fn choices(schema: &Value) -> Vec<&Value> {
    let listed = schema["oneOf"].as_array().or(schema["anyOf"].as_array()).into_iter().flatten();
    let each =
        listed.filter(|choice| choice["type"] != "null").map(|choice| (choice, choices(choice)));
    each.flat_map(|(choice, inner)| if inner.is_empty() { vec![choice] } else { inner }).collect()
}

fn kind(schema: &Value) -> String {
    if let Some(title) = schema["title"].as_str() {
        return title.into();
    }
    let word = |word: &Value| word.as_str().map(|word| format!("`{word}`"));
    let words = schema["enum"].as_array().into_iter().flatten().chain([&schema["const"]]);
    let alternatives = words.filter_map(word).chain(choices(schema).into_iter().map(kind));
    let alternatives: Vec<_> = alternatives.collect();
    if !alternatives.is_empty() {
        return alternatives.join(", ");
    }
    let values = &schema["additionalProperties"];
    match schema["type"].get(0).unwrap_or(&schema["type"]).as_str() {
        Some("string") => match schema["format"].as_str() {
            Some("time-span") => "duration".into(),
            Some("json-path") => "JSON path".into(),
            format => format.unwrap_or("text").replace('-', " "),
        },
        Some("integer") => "whole number".into(),
        Some("number") => "number".into(),
        Some("boolean") => "`true`, `false`".into(),
        Some("array") => format!("list of {}", kind(&schema["items"])),
        Some("object") if values.is_object() => format!("map of name to {}", kind(values)),
        _ => match schema["properties"].as_object().filter(|keys| keys.len() == 1) {
            Some(only) => only
                .iter()
                .map(|(key, it)| format!("`{{{key}: {}}}`", kind(it).to_uppercase()))
                .collect(),
            None => "map".into(),
        },
    }
}
