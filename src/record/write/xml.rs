//! XML 1.0, with an element for each record and for each of its fields.

use std::sync::Arc;

use serde_json::value::RawValue;

use crate::flow::words::quoted;
use crate::record::{JsonKind, Value, json};

/// The element for each value of a list that is itself in a list.
const ITEM: &str = "item";
pub(super) const NAME_RULE: &str =
    "an XML name starts with a letter or `_`, and has only letters, digits, `_`, `-` and `.`";

/// The names of the root and of a record's element.
#[derive(Clone, Debug)]
pub(super) struct Style {
    pub root: Arc<str>,
    pub element: Arc<str>,
}

impl Style {
    /// What comes before the first record.
    pub fn head(&self) -> String {
        let namespace = r#"xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance""#;
        format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<{} {namespace}>\n", self.root)
    }

    /// What comes after the last record.
    pub fn tail(&self) -> String {
        format!("</{}>\n", self.root)
    }

    /// Appends a record, or else appends nothing and says why XML cannot hold it.
    pub fn push_record<'v>(
        &self,
        fields: impl Iterator<Item = (&'v str, Value<'v>)>,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        let start = out.len();
        push_tag("<", &self.element, ">", out);
        for (name, value) in fields {
            push_field(name, &value, out).inspect_err(|_| out.truncate(start))?;
        }
        push_tag("</", &self.element, ">\n", out);
        Ok(())
    }
}

/// A list repeats the field's element.
fn push_field(name: &str, value: &Value, out: &mut Vec<u8>) -> Result<(), String> {
    check_name(name)?;
    if value.kind != JsonKind::Json || !value.text.starts_with('[') {
        return push_element(name, value, out);
    }
    let items: Vec<&RawValue> = serde_json::from_str(&value.text).map_err(|it| it.to_string())?;
    items.iter().try_for_each(|item| push_element(name, &Value::from_json(item.get())?, out))
}

fn push_element(name: &str, value: &Value, out: &mut Vec<u8>) -> Result<(), String> {
    let is_json = value.kind == JsonKind::Json;
    if !value.kind.has_value() || is_json && value.text == "null" {
        push_tag("<", name, " xsi:nil=\"true\"/>", out);
        return Ok(());
    }
    push_tag("<", name, ">", out);
    match value.text.as_bytes().first() {
        Some(b'[') if is_json => push_field(ITEM, value, out)?,
        Some(b'{') if is_json => {
            for (key, member) in json::members(&value.text).ok_or("an object is not JSON")? {
                push_field(&key, &Value::from_json(member)?, out)?;
            }
        }
        Some(b'"') if is_json => push_text(name, &json::unquoted(&value.text), out)?,
        _ => push_text(name, &value.text, out)?,
    }
    push_tag("</", name, ">", out);
    Ok(())
}

fn push_tag(open: &str, name: &str, close: &str, out: &mut Vec<u8>) {
    for part in [open, name, close] {
        out.extend_from_slice(part.as_bytes());
    }
}

fn push_text(name: &str, text: &str, out: &mut Vec<u8>) -> Result<(), String> {
    let mut copied = 0;
    for (at, character) in text.char_indices() {
        let escape = match character {
            '&' => "&amp;",
            '<' => "&lt;",
            '>' => "&gt;",
            // A parser would turn it into a line feed.
            '\r' => "&#13;",
            '\t' | '\n' | ' '..='\u{fffd}' | '\u{10000}'.. => continue,
            other => {
                let (name, code) = (quoted(name), u32::from(other));
                return Err(format!(
                    "{name} has the character U+{code:04X}, which XML cannot hold"
                ));
            }
        };
        out.extend_from_slice(&text.as_bytes()[copied..at]);
        out.extend_from_slice(escape.as_bytes());
        copied = at + 1;
    }
    out.extend_from_slice(&text.as_bytes()[copied..]);
    Ok(())
}

pub(super) fn check_name(name: &str) -> Result<(), String> {
    if is_name(name) {
        return Ok(());
    }
    let name = quoted(name);
    Err(format!("{name} cannot name an element: {NAME_RULE}; rename the field with UpdateRecord"))
}

/// XML's own rule, without the colon, which would need a namespace.
pub(super) fn is_name(name: &str) -> bool {
    let continues = |it| matches!(it, '-' | '.' | '0'..='9' | '\u{b7}' | '\u{300}'..='\u{36f}' | '\u{203f}' | '\u{2040}');
    name.starts_with(starts_name) && name.chars().all(|it| starts_name(it) || continues(it))
}

/// XML 1.0 has allowed symbols such as `€` only since its fifth edition, and common parsers refuse them.
fn starts_name(character: char) -> bool {
    let is_in_range = matches!(character,
        'A'..='Z' | 'a'..='z' | '\u{c0}'..='\u{2ff}' | '\u{370}'..='\u{1fff}' | '\u{3001}'..='\u{d7ff}');
    character == '_' || is_in_range && character.is_alphabetic()
}
