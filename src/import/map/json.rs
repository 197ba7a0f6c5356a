//! Content that is JSON.

use regex::Regex;

use super::attributes::CORE;
use super::text::{fragments, pattern};
use crate::import::Converted;
use crate::import::mapping::{Mapping, success};
use crate::import::properties::Properties;
use crate::import::syntax::json_path::{self, JsonPath};
use crate::import::syntax::regex::{any_of, whole};
use crate::import::yaml::{Yaml, map};

const NULL: &str = "Null Value Representation";

fn path(p: &Properties, m: &mut Mapping, keys: &str, value: &str) -> Converted<JsonPath> {
    let why = "is a JSON path that is malformed, calls a function or selects several names";
    let path = json_path::translated(&p.fill(keys, value)?).ok_or_else(|| p.refusal(keys, why))?;
    if path.text.contains("[?") {
        m.note("a JSON path filter on an object tests each member; NiFi tests the object itself");
    }
    Ok(path)
}

pub(super) fn split(p: &Properties, m: &mut Mapping) -> Converted {
    const PATH: &str = "JsonPath Expression";
    p.skip(&["Max String Length", NULL]);
    let JsonPath { mut text, is_definite } =
        path(p, m, PATH, p.raw(PATH).ok_or(p.refusal(PATH, "is not set"))?)?;
    if is_definite {
        text += "[*]";
    }
    let step = m.step("SplitJson", map! {"path" => text, "unquote" => true});
    fragments(m, step, "split", 0);
    Ok(())
}

pub(super) fn evaluate(p: &Properties, m: &mut Mapping) -> Converted {
    p.skip(&["Max String Length"]);
    let to_content =
        p.choice("Destination", &[("flowfile-content", true), ("flowfile-attribute", false)])?;
    let types = [("auto-detect", !to_content), ("json", false), ("scalar", true)];
    let scalars = p.choice("Return Type", &types)?;
    let skips = p.choice("Path Not Found Behavior", &[("ignore|warn", false), ("skip", true)])?;
    let if_missing = (!skips && !to_content).then_some("");
    let if_null = Some(p.choice(NULL, &[("empty string", ""), ("the string 'null'", "null")])?);
    let mut paths = Vec::new();
    for (property, value) in p.dynamic() {
        paths.push((property.key.clone(), path(p, m, &property.key, value)?.text));
    }
    let properties = match &paths[..] {
        [(_, path)] if to_content => map! {"content" => path.as_str()},
        _ if to_content => return Err("`flowfile-content` needs exactly one JSON path".into()),
        _ => {
            m.sets.extend(paths.iter().filter(|_| !skips).map(|(name, _)| name.clone()));
            map! {"attributes" => Yaml::from_iter(paths.into_iter().filter(|(name, _)| name != "uuid"))}
        }
    };
    let properties = properties
        .with("if_missing", if_missing)
        .with("if_null", if_null.filter(|_| if_null != if_missing));
    let step = m.step("EvaluateJsonPath", properties.with("scalars", scalars));
    m.outlet("matched", success(step));
    m.same(step, &["failure"]);
    if to_content {
        m.same(step, &["unmatched"])
    } else {
        m.never(&["unmatched"])
    }
    Ok(())
}

pub(super) fn from_attributes(p: &Properties, m: &mut Mapping) -> Converted {
    const PATTERN: &str = "Attributes Regular Expression|attributes-to-json-regex";
    p.only("JSON Handling Strategy", "ESCAPED")?;
    let to_content =
        p.choice("Destination", &[("flowfile-attribute", false), ("flowfile-content", true)])?;
    if p.flag("Pretty Print", false)? && to_content {
        m.note("the JSON is not pretty-printed: the object is on one line");
    }
    let listed = p.list("Attributes List")?;
    let matching = pattern(p, PATTERN, whole)?;
    let takes_all = listed.is_empty() && matching.is_none();
    let except = (!p.flag("Include Core Attributes", true)? && takes_all).then(|| any_of(&CORE));
    let matching = matching.or(takes_all.then(|| ".".into()));
    let compiled = |it: &Option<String>| it.as_ref().and_then(|pattern| Regex::new(pattern).ok());
    m.reads_matching.extend(compiled(&matching).map(|only| (only, compiled(&except))));
    m.reads.clone_from(&listed);
    let has_list = !listed.is_empty();
    let properties = map! {
        "attributes" => listed,
        "matching" => matching,
        "except" => except,
        "strings" => has_list,
        "if_missing" => (!p.flag("Null Value", false)? && has_list).then_some(""),
        "into" => (!to_content).then_some("JSONAttributes"),
    };
    m.simple("AttributesToJson", properties);
    if to_content {
        m.gives("success", "mime.type", "application/json");
    }
    Ok(())
}

pub(super) fn validate(p: &Properties, m: &mut Mapping) -> Converted {
    const SCHEMA: &str = "JSON Schema";
    p.only("Schema Access Strategy", "SCHEMA_CONTENT_PROPERTY")?;
    p.skip(&["Max String Length", "Schema Name", "JSON Schema Registry"]);
    let drafts = [
        ("DRAFT_2020_12", None),
        ("DRAFT_2019_09", Some("https://json-schema.org/draft/2019-09/schema")),
        ("DRAFT_7", Some("http://json-schema.org/draft-07/schema#")),
        ("DRAFT_6", Some("http://json-schema.org/draft-06/schema#")),
        ("DRAFT_4", Some("http://json-schema.org/draft-04/schema#")),
    ];
    let draft = p.choice("JSON Schema Version|Schema Version", &drafts)?;
    let schema = p.required(SCHEMA, Properties::fixed)?;
    let properties = match serde_json::from_str::<serde_json::Map<_, _>>(&schema) {
        Ok(mut schema) => {
            if let Some(draft) = draft {
                schema.entry("$schema").or_insert(draft.into());
            }
            map! {"schema" => Yaml::of_json(&schema.into())}
        }
        Err(_) if schema.contains(['{', '\n']) || schema.contains("://") || draft.is_some() => {
            return Err(p.unsupported(SCHEMA));
        }
        Err(_) => map! {"schema_file" => schema},
    };
    m.step_with("ValidateJson", properties, &["valid", "invalid", "failure"]);
    Ok(())
}
