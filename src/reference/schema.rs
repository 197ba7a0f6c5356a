//! The JSON Schemas of flow files and of their tests. They are draft 7, which is what editors support best.

use schemars::generate::SchemaSettings;
use schemars::transform::{RecursiveTransform, Transform};
use schemars::{Schema, SchemaGenerator};
use serde_json::{Value, json};

use super::unwrapped;
use crate::flow::definition::Flow;
use crate::processor::Registry;
use crate::testing::definition::Tests;

/// Text with a `#{parameter}` in it.
const PARAMETER: &str = r"#\{[^}]+\}";
/// A `#{parameter}` alone, which can stand for a list or a map.
const WHOLE_PARAMETER: &str = r"^#\{[^}]+\}$";

/// A type's name, and the schema of its properties.
type Kind = (&'static str, fn(&mut SchemaGenerator) -> Schema);

/// The schema of flows that are made of `registry`'s processors and services.
pub(crate) fn flow_schema(registry: &Registry) -> Value {
    let mut generator = SchemaSettings::draft07().into_generator();
    let processors = choices(registry.types().map(|it| (it.name, it.schema)), &mut generator);
    let services = choices(registry.services().map(|it| (it.name, it.schema)), &mut generator);
    let mut schema = generator.into_root_schema_for::<Flow>();
    RecursiveTransform(as_flows_are_read).transform(&mut schema);
    let without_parameters = schema.clone().to_value();
    RecursiveTransform(or_whole_parameter).transform(&mut schema);
    let mut schema = schema.to_value();
    // No parameter can stand for the whole flow, or in the block that declares parameters.
    schema["type"] = json!("object");
    schema.as_object_mut().and_then(|root| root.shift_remove("pattern"));
    for (block, name) in [("properties", "parameters"), ("definitions", "Parameter")] {
        schema[block][name] = without_parameters[block][name].clone();
    }
    schema["definitions"]["Parameter"]["allOf"] = defaults_by_type();
    for (block, (names, rules)) in [("Processor", processors), ("Service", services)] {
        let block = &mut schema["definitions"][block];
        block["properties"]["type"]["anyOf"] = names.into();
        block["allOf"] = rules.into();
    }
    schema
}

/// The rules that a parameter's `default` is a list, a map or a scalar, as its `type` says.
fn defaults_by_type() -> Value {
    let is =
        |kinds: &[&str]| json!({"properties": {"type": {"enum": kinds}}, "required": ["type"]});
    let default = |kinds: &[&str]| json!({"properties": {"default": {"type": kinds}}});
    json!([
        {"if": is(&["list"]), "then": default(&["array"])},
        {"if": is(&["map"]), "then": default(&["object"])},
        {"if": is(&["list", "map"]), "else": default(&["string", "number", "boolean"])},
    ])
}

/// Lets a `#{parameter}` stand in the place of a list or a map.
fn or_whole_parameter(schema: &mut Schema) {
    let Some(keys) = schema.as_object_mut() else { return };
    let mut kinds = match keys.get("type") {
        Some(Value::Array(kinds)) => kinds.clone(),
        Some(kind) => vec![kind.clone()],
        None => return,
    };
    if kinds.first().is_some_and(|kind| kind == "array" || kind == "object") {
        kinds.push("string".into());
        keys.insert("type".into(), kinds.into());
        keys.insert("pattern".into(), WHOLE_PARAMETER.into());
    }
}

/// What `type` can be, and the rules that choose the `properties` of each.
fn choices(
    kinds: impl Iterator<Item = Kind>,
    generator: &mut SchemaGenerator,
) -> (Vec<Value>, Vec<Value>) {
    let mut names = Vec::new();
    let mut rules = Vec::new();
    for (name, schema) in kinds {
        let config = schema(generator);
        let description = config.get("description").and_then(Value::as_str).unwrap_or_default();
        names.push(json!({"const": name, "description": unwrapped(description)}));
        let reference = format!("#/definitions/{name}");
        let mut then = json!({"properties": {"properties": {"$ref": reference}}});
        if config.get("required").is_some() {
            then["required"] = json!(["properties"]);
        }
        let is_kind = json!({"properties": {"type": {"const": name}}, "required": ["type"]});
        rules.push(json!({"if": is_kind, "then": then}));
        generator.definitions_mut().insert(name.into(), config.into());
    }
    names.push(json!({"type": "string", "pattern": PARAMETER}));
    (names, rules)
}

/// The schema of files of tests.
pub(crate) fn test_schema() -> Value {
    let mut schema = SchemaSettings::draft07().into_generator().into_root_schema_for::<Tests>();
    RecursiveTransform(as_flows_are_read).transform(&mut schema);
    schema.to_value()
}

/// Turns the schema of a Rust type into that of the YAML which is read as it: any scalar is text,
/// a parameter can stand for any scalar, and only a list or a map can be left blank.
fn as_flows_are_read(schema: &mut Schema) {
    let Some(keys) = schema.as_object_mut() else { return };
    if let Some(Value::String(text)) = keys.get_mut("description") {
        *text = unwrapped(text);
    }
    if keys.get("default") == Some(&Value::Null) {
        keys.shift_remove("default");
    }
    keys.shift_remove("format");
    if let Some(Value::Array(choices)) = keys.get_mut("anyOf") {
        choices.retain(|choice| choice["type"] != "null");
    }
    let parameter = || json!({"type": "string", "pattern": PARAMETER});
    // The choices of an enum do not overlap, but a parameter could be any of them.
    if let Some(Value::Array(mut choices)) = keys.shift_remove("oneOf") {
        choices.push(parameter());
        keys.insert("anyOf".into(), choices.into());
    }
    if keys.contains_key("enum") && keys.contains_key("type") {
        keys.shift_remove("type");
        let words = json!({"enum": keys.shift_remove("enum")});
        keys.insert("anyOf".into(), json!([words, parameter()]));
    }
    // A limit on the length is for the value, and not for the name of its parameter.
    if keys.contains_key("type")
        && let Some(most) = keys.shift_remove("maxLength")
    {
        keys.insert("anyOf".into(), json!([{"maxLength": most}, parameter()]));
    }
    let kind = keys.get("type").map(|kind| kind.get(0).unwrap_or(kind));
    let pattern = keys.get("pattern").and_then(Value::as_str);
    if keys.contains_key("const") || pattern == Some(PARAMETER) {
        return;
    }
    let (kinds, pattern) = match kind.and_then(Value::as_str) {
        Some("string") if pattern.is_some() => (json!(["string", "number"]), pattern),
        Some("string") => (json!(["string", "number", "boolean"]), None),
        Some("integer") => (json!(["integer", "string"]), Some("^[-+]?[0-9]+$")),
        Some("number") => (json!(["number", "string"]), Some("^[-+]?[0-9.]+$")),
        Some("boolean") => (json!(["boolean", "string"]), Some("^(true|false)$")),
        Some(kind) if keys.contains_key("required") || keys.contains_key("minItems") => {
            (json!(kind), None)
        }
        Some(kind) => (json!([kind, "null"]), None),
        None => return,
    };
    if let Some(pattern) = pattern.map(|pattern| format!("{pattern}|{PARAMETER}")) {
        keys.insert("pattern".into(), pattern.into());
    }
    keys.insert("type".into(), kinds);
}
