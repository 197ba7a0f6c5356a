//! Translates the JSON paths of the Jayway library, which NiFi uses, to RFC 9535.

use super::expression::{enclosed_length, literal, string};

pub(in crate::import) struct JsonPath {
    pub text: String,
    /// Whether it selects at most one value. For any other path NiFi returns a list.
    pub is_definite: bool,
}

/// `None` for a path that calls a function.
pub(in crate::import) fn translated(path: &str) -> Option<JsonPath> {
    let path = path.trim();
    let rooted = path.strip_prefix(['$', '@']).map_or_else(|| format!(".{path}"), Into::into);
    let mut rest = rooted.as_str();
    let mut text = String::from("$");
    let mut is_definite = true;
    while !rest.is_empty() {
        let descends = rest.starts_with("..");
        let dots = if descends { ".." } else { "" };
        rest = rest.trim_start_matches('.');
        let length = if rest.starts_with('[') {
            enclosed_length(rest, '[', ']')?
        } else {
            rest.find(['.', '[']).unwrap_or(rest.len())
        };
        let step = &rest[..length];
        rest = &rest[length..];
        let is_word = step.starts_with(|c: char| !c.is_ascii_digit())
            && step.chars().all(|c| c.is_alphanumeric() || c == '_');
        if let Some(inside) = step.strip_prefix('[').and_then(|it| it.strip_suffix(']')) {
            let inside = inside.trim();
            let is_name = string(inside).is_some_and(|name| name.len() + 2 == inside.len());
            // For several names, Jayway returns an object and RFC 9535 a list.
            if !is_name && string(inside).is_some() {
                return None;
            }
            is_definite &= is_name || inside.parse::<i64>().is_ok();
            text += &format!("{dots}[{inside}]");
        } else if is_word || step == "*" {
            is_definite &= is_word;
            text += &format!("{}{step}", if descends { ".." } else { "." });
        } else if step.contains('(') {
            return None;
        } else if !step.is_empty() {
            text += &format!("{dots}[{}]", literal(step));
        }
        is_definite &= !descends;
    }
    Some(JsonPath { text, is_definite })
}
