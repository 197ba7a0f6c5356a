//! A YAML value in a test, taken as JSON.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Number, Value};

use crate::flow::read::Here;
use crate::flow::words::quoted;
use crate::flow::yaml::{Kind, Node};

/// JSON text, in which numbers have the digits that were written.
#[derive(JsonSchema)]
#[schemars(inline, with = "Value", description = "")]
pub(super) struct Json(pub String);

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(text_of(&Here::deserialize(deserializer)?.node)))
    }
}

/// The YAML reader has bounded the depth of `node`, and its size with aliases spelt out.
fn text_of(node: &Node) -> String {
    let string = |text: &str| Value::from(text).to_string();
    match &node.kind {
        Kind::Scalar { text, plain: true } if text.is_empty() || text == "~" => "null".into(),
        // Without quotes, it can only be a number, a boolean or null if it is JSON at all.
        Kind::Scalar { text, plain: true } if serde_json::from_str::<&RawValue>(text).is_ok() => {
            text.clone()
        }
        Kind::Scalar { text, .. } => string(text),
        Kind::List(items) => {
            format!("[{}]", items.iter().map(|it| text_of(it)).collect::<Vec<_>>().join(","))
        }
        Kind::Map(entries) => {
            let members = entries.iter().map(|(key, value)| {
                format!("{}:{}", string(key.text().unwrap_or_default()), text_of(value))
            });
            format!("{{{}}}", members.collect::<Vec<_>>().join(","))
        }
        Kind::Broken => "null".into(),
    }
}

/// Adds a line to `lines` for each place at or below `path` where the two values differ.
pub(super) fn differences(
    path: &str,
    expected: Option<&Value>,
    found: Option<&Value>,
    lines: &mut Vec<String>,
) {
    match (expected, found) {
        (Some(Value::Object(expected)), Some(Value::Object(found))) => {
            let others = found.keys().filter(|key| !expected.contains_key(*key));
            for key in expected.keys().chain(others) {
                differences(&format!("{path}.{key}"), expected.get(key), found.get(key), lines);
            }
        }
        (Some(Value::Array(expected)), Some(Value::Array(found))) => {
            for at in 0..expected.len().max(found.len()) {
                differences(&format!("{path}[{at}]"), expected.get(at), found.get(at), lines);
            }
        }
        (Some(Value::Number(expected)), Some(Value::Number(found))) if same(expected, found) => {}
        _ if expected == found => {}
        _ => {
            let [expected, found] = [expected, found]
                .map(|value| value.map_or("nothing".into(), |it| quoted(&it.to_string())));
            lines.push(format!("{path}: expected {expected}, found {found}"));
        }
    }
}

/// `100` is `100.0`, but two whole numbers that round to one float still differ.
fn same(a: &Number, b: &Number) -> bool {
    a.as_i128().zip(b.as_i128()).map_or(a.as_f64() == b.as_f64(), |(a, b)| a == b)
}
