//! Writes attributes as a JSON object.

use std::collections::HashSet;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::flow::{Code, Diagnostic, Name, Pattern};
use crate::model::{AttrType, ContentType};
use crate::processor::{
    Config, Effect, Error, Gives, Input, Item, Processor, Relationship, Result, Route, Setup, Spec,
    Transform,
};
use crate::steps::attributes::selected;

/// Replaces the content with a JSON object of attributes.
///
/// An attribute that is known to be an `int`, `decimal`, `bool` or `json` is written as such, any
/// other as a string, and one that is absent as `null`. The object is one line.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct AttributesToJson {
    /// The attributes to write, in this order.
    #[serde(default)]
    attributes: Vec<Name>,
    /// After those, write as strings all others in whose names this is found. `.` is in every name.
    matching: Option<Pattern>,
    /// Leave out of those others any in whose names this is found.
    except: Option<Pattern>,
    /// Write every value as a string, whatever its type.
    #[serde(default)]
    strings: bool,
    /// The text to write for an attribute that is absent, in place of `null`.
    if_missing: Option<String>,
    /// Put the object in this attribute, and leave the content as it is.
    into: Option<Name>,
}

impl Config for AttributesToJson {
    const TYPE: &str = "AttributesToJson";
    const EXAMPLE: &str = "
attributes: [uuid, filename, fileSize]
";

    fn describe(&self) -> Spec {
        let success = match self.into.clone() {
            Some(name) => Relationship::success().with([Effect::Set(name, AttrType::Json)]),
            None => Relationship::success().gives(Gives::Content(ContentType::Json)),
        };
        Spec::transform([success]).reads(self.attributes.iter().cloned().map(Input::Optional))
    }

    fn build(self: Arc<Self>, setup: &Setup) -> Box<dyn Processor> {
        let member = |(at, name): (usize, &Name)| Member {
            name: name.to_string(),
            lead: format!(
                "{}{}:",
                if at == 0 { "" } else { "," },
                serde_json::json!(name.as_str())
            ),
            ty: setup.type_of(name).filter(|_| !self.strings).unwrap_or(AttrType::String),
        };
        let members = self.attributes.iter().enumerate().map(member).collect();
        Arc::new(Object { config: self, members }).into_processor()
    }

    fn mistakes(&self) -> Vec<Diagnostic> {
        if self.attributes.is_empty() && self.matching.is_none() {
            let message = "AttributesToJson needs `attributes` or `matching`";
            return vec![Diagnostic::error(Code::MissingKey, message)];
        }
        let mut seen = HashSet::new();
        let twice = |name: &Name| {
            Diagnostic::error(Code::BadValue, format!("`{name}` is listed twice")).at(name.span())
        };
        self.attributes.iter().filter(|name| !seen.insert(*name)).map(twice).collect()
    }
}

struct Object {
    config: Arc<AttributesToJson>,
    members: Vec<Member>,
}

struct Member {
    name: String,
    /// What is written before the value.
    lead: String,
    ty: AttrType,
}

impl Transform for Object {
    fn apply(&self, item: &mut Item) -> Result<Route> {
        item.with_scratch(Vec::new, |item, json| {
            json.clear();
            json.push(b'{');
            let mut stored = item.input().attributes().in_turn();
            for Member { name, lead, ty } in &self.members {
                json.extend_from_slice(lead.as_bytes());
                match stored(name).map(Into::into).or_else(|| item.input().get(name)) {
                    Some(text) => push_value(json, &text, ty)?,
                    None => match &self.config.if_missing {
                        Some(text) => push_value(json, text, &AttrType::String)?,
                        None => json.extend_from_slice(b"null"),
                    },
                }
            }
            if let Some(matching) = &self.config.matching {
                let others = selected(item.input(), Some(matching), self.config.except.as_ref());
                let is_listed = |name: &str| self.members.iter().any(|it| it.name == name);
                for (name, text) in others.filter(|(name, _)| !is_listed(name)) {
                    json.extend((json.len() > 1).then_some(b','));
                    push_value(json, name, &AttrType::String)?;
                    json.push(b':');
                    push_value(json, &text, &AttrType::String)?;
                }
            }
            json.push(b'}');
            if let Some(name) = &self.config.into {
                item.set(name, &String::from_utf8_lossy(json));
                return Ok(Route::SUCCESS);
            }
            let content = item.write(json)?;
            item.set_content(content);
            Ok(Route::SUCCESS)
        })
    }
}

#[inline]
fn push_value(json: &mut Vec<u8>, text: &str, ty: &AttrType) -> Result<()> {
    // Under `check: lenient` a value need not have its type.
    match ty {
        AttrType::Int | AttrType::Decimal if ty.admits(text) => push_number(json, text),
        AttrType::Bool | AttrType::Json if ty.admits(text) => {
            // In valid JSON a line end can only be white space.
            json.extend(text.bytes().filter(|byte| !matches!(byte, b'\r' | b'\n')));
        }
        // With no early exit, this test runs on many bytes at a time.
        _ if text
            .bytes()
            .fold(false, |any, it| any | (it < 0x20) | (it == b'"') | (it == b'\\')) =>
        {
            serde_json::to_writer(json, text).map_err(Error::bad_data)?;
        }
        _ => [b"\"", text.as_bytes(), b"\""].iter().for_each(|it| json.extend_from_slice(it)),
    }
    Ok(())
}

/// Keeps the digits, but not what JSON forbids: `+5`, `007`, `.5` and `5.`.
fn push_number(json: &mut Vec<u8>, text: &str) {
    if text.starts_with('-') {
        json.push(b'-');
    }
    let rest = text.trim_start_matches(['+', '-', '0']).as_bytes();
    let (whole, rest) = rest.split_at(rest.iter().take_while(|it| it.is_ascii_digit()).count());
    json.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
    json.extend_from_slice(match rest {
        [b'.', b'0'..=b'9', ..] => rest,
        _ => rest.strip_prefix(b".").unwrap_or(rest),
    });
}
