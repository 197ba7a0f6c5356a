//! Writes attributes as a JSON object.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::flow::{Code, Diagnostic, Name, Pattern};
use crate::model::{AttrType, ContentType};
use crate::processor::{
    Config, Effect, Gives, Input, Item, Processor, Relationship, Result, Route, Setup, Spec,
    Transform,
};
use crate::record::push_string;
use crate::steps::attributes::selected;

/// Replaces the content with a JSON object of attributes.
///
/// An attribute that is known to be an `int`, `decimal`, `bool` or `json` is written in that type. Any
/// other attribute is written as a string, and an absent attribute as `null`. The object is one line.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct AttributesToJson {
    /// The attributes to write, in this order.
    #[serde(default)]
    attributes: Vec<Name>,
    /// Also write, as strings, the other attributes whose names match this pattern. `.` matches all.
    matching: Option<Pattern>,
    /// Leave out the attributes from `matching` whose names also match this pattern.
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
        let mut members = Vec::new();
        for name in &self.attributes {
            let mut lead = Vec::from(if members.is_empty() { "" } else { "," });
            push_string(name.as_str(), &mut lead);
            lead.push(b':');
            let ty = setup.type_of(name).filter(|_| !self.strings).unwrap_or(AttrType::String);
            members.push(Member { name: name.to_string(), lead, ty });
        }
        Arc::new(Object { config: self, members }).into_processor()
    }

    fn mistakes(&self) -> Vec<Diagnostic> {
        if self.attributes.is_empty() && self.matching.is_none() {
            let message = "AttributesToJson needs `attributes` or `matching`";
            return vec![Diagnostic::error(Code::MissingKey, message)];
        }
        crate::steps::repeats(&self.attributes, "is listed twice")
    }
}

struct Object {
    config: Arc<AttributesToJson>,
    members: Vec<Member>,
}

struct Member {
    name: String,
    /// What is written before the value.
    lead: Vec<u8>,
    ty: AttrType,
}

impl Transform for Object {
    fn apply(&self, item: &mut Item) -> Result<Route> {
        item.with_scratch(Vec::new, |item, json| {
            json.clear();
            json.push(b'{');
            let mut stored = item.input().attributes().in_turn();
            for Member { name, lead, ty } in &self.members {
                json.extend_from_slice(lead);
                match stored(name).map(Into::into).or_else(|| item.input().get(name)) {
                    Some(text) => push_value(json, &text, ty),
                    None => match &self.config.if_missing {
                        Some(text) => push_string(text, json),
                        None => json.extend_from_slice(b"null"),
                    },
                }
            }
            if let Some(matching) = &self.config.matching {
                let others = selected(item.input(), Some(matching), self.config.except.as_ref());
                let is_listed = |name: &str| self.members.iter().any(|it| it.name == name);
                for (name, text) in others.filter(|(name, _)| !is_listed(name)) {
                    if json.len() > 1 {
                        json.push(b',');
                    }
                    push_string(name, json);
                    json.push(b':');
                    push_string(&*text, json);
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
fn push_value(json: &mut Vec<u8>, text: &str, ty: &AttrType) {
    // Under `check: lenient` a value need not have its type.
    match ty.base() {
        AttrType::Int | AttrType::Decimal if ty.admits(text) => push_number(json, text),
        AttrType::Float if AttrType::Decimal.admits(text) => push_number(json, text),
        AttrType::Bool | AttrType::Json | AttrType::List(_) | AttrType::Object(_)
            if ty.admits(text) =>
        {
            // In valid JSON a line end can only be white space.
            json.extend(text.bytes().filter(|byte| !matches!(byte, b'\r' | b'\n')));
        }
        _ => push_string(text, json),
    }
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
