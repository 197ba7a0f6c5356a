//! JSON: objects, one after another or in arrays. serde_json parses each; this finds where they lie.

use std::fmt;

use serde::Deserializer as _;
use serde::de::{Error, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::chunks::count_lines;
use super::descent::member_step;
use super::parser::Progress;
use crate::flow::words::quoted;
use crate::record::layout::{Layouts, check_width};
use crate::record::{JsonKind, Record, json};

pub(super) const RECORDS_HELP: &str = "if the records are in an array inside this object, give the reader `records`, such as `$.data[*]`";
/// How many objects deep [`array_with`] looks.
const MOST_WRAPPERS: usize = 3;

/// Where in a document the chunks so far have ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Nesting {
    Outside,
    /// After an array's `[`, after one of its elements, or after a comma.
    Opened,
    AfterElement,
    AfterComma,
}

impl Nesting {
    /// How many of `bytes` are whole records. The brackets and commas between records become spaces.
    /// An error comes with its offset.
    pub fn cut(&mut self, bytes: &mut [u8], is_all: bool) -> Result<usize, (usize, String)> {
        let mut at = 0;
        while let Some(&byte) = bytes.get(at) {
            let stray = |why: &str| {
                let start = String::from_utf8_lossy(&bytes[at..bytes.len().min(at + 20)]);
                Err((at, format!("the content is not JSON: {why}, at {}", quoted(&start))))
            };
            let after = match (*self, byte) {
                // A chunk must not end inside a line end.
                (_, b'\r') if at + 1 == bytes.len() && !is_all => return Ok(at),
                _ if byte.is_ascii_whitespace() => {
                    at += 1;
                    continue;
                }
                (Self::Outside, b'[') => Self::Opened,
                (Self::Opened | Self::AfterElement, b']') => Self::Outside,
                (Self::AfterElement, b',') => Self::AfterComma,
                (Self::AfterElement, _) => return stray("`,` or `]` is missing"),
                (Self::Outside, _) if byte != b'{' => {
                    return stray("it must hold objects or arrays of them");
                }
                (_, b',' | b']' | b'}') => return stray("an element is missing"),
                (place, _) => {
                    at = match value_end(bytes, at) {
                        Some(end) => end,
                        None if is_all => {
                            return Err((at, "the content ends inside this record".into()));
                        }
                        None => return Ok(at),
                    };
                    *self = if place == Self::Outside { place } else { Self::AfterElement };
                    continue;
                }
            };
            *self = after;
            bytes[at] = b' ';
            at += 1;
        }
        if is_all && *self != Self::Outside {
            return Err((at, "the content ends before the array's `]`".into()));
        }
        Ok(at)
    }
}

/// Where the value ends that starts at `at`, going by quotes and brackets alone.
pub(super) fn value_end(bytes: &[u8], mut at: usize) -> Option<usize> {
    let mut depth = 0_usize;
    loop {
        match *bytes.get(at)? {
            b'"' => at = json::string_end(bytes, at)?,
            b'{' | b'[' => (depth, at) = (depth + 1, at + 1),
            b'}' | b']' if depth > 0 => (depth, at) = (depth - 1, at + 1),
            _ if depth > 0 => at += 1,
            _ => {
                let ends = |byte: &u8| byte.is_ascii_whitespace() || b",]".contains(byte);
                return Some(at + bytes[at..].iter().position(ends)?);
            }
        }
        if depth == 0 {
            return Some(at);
        }
    }
}

/// Reads the blanks or the value at `at`, in what [`Nesting::cut`] gave.
pub(super) fn element(at: usize, record: &mut Record, layouts: &mut Layouts) -> Progress {
    let text = record.input;
    let bytes = text.as_bytes();
    let start = bytes.len() - bytes[at..].trim_ascii_start().len();
    if start > at {
        let lines = count_lines(&bytes[at..start]);
        return Progress { end: at, next: start, lines, outcome: Ok(false) };
    }
    let end = value_end(bytes, at).unwrap_or(bytes.len());
    let outcome = object(&text[at..end], record, layouts).map(|()| true);
    Progress { end, next: end, lines: count_lines(&bytes[at..end]), outcome }
}

/// Fills `record` with the members of the object that `text` is.
pub(super) fn object(text: &str, record: &mut Record, layouts: &mut Layouts) -> Result<(), String> {
    if !text.trim_start().starts_with('{') {
        return Err("it is not a JSON object".into());
    }
    layouts.begin();
    let mut parser = serde_json::Deserializer::from_str(text);
    let parsed = parser.deserialize_map(Members { record, layouts });
    parsed.and_then(|()| parser.end()).map_err(reason)?;
    record.set_layout(layouts.finish()?);
    Ok(())
}

/// The path to an array in `record` whose first element has the field `name`.
pub(super) fn array_with(name: &str, record: &Record) -> Option<String> {
    fn below(json: &str, name: &str, depth: usize) -> Option<String> {
        if let Some(elements) = json.strip_prefix('[').map(str::trim_start) {
            let first = json::members(&elements[..value_end(elements.as_bytes(), 0)?])?;
            return first.iter().any(|(key, _)| key == name).then(|| "[*]".into());
        }
        let members = json::members(json).filter(|_| depth < MOST_WRAPPERS)?;
        members
            .iter()
            .find_map(|(key, json)| Some(member_step(key) + &below(json, name, depth + 1)?))
    }
    record.layout().names().enumerate().find_map(|(at, key)| {
        let value = Some(record.value(at)).filter(|it| it.kind == JsonKind::Json)?;
        Some(format!("${}{}", member_step(key), below(&value.text, name, 1)?))
    })
}

/// The lines in `error` count from the start of the record, not of the content.
fn reason(error: serde_json::Error) -> String {
    let said = error.to_string();
    let what = said.rsplit_once(" at line ").map_or(&*said, |(what, _)| what);
    match error.line() {
        _ if error.is_data() => what.to_owned(),
        1 => format!("it is not JSON: {what} at column {}", error.column()),
        line => format!("it is not JSON: {what} at column {} of its line {line}", error.column()),
    }
}

struct Members<'a, 'r> {
    record: &'a mut Record<'r>,
    layouts: &'a mut Layouts,
}

impl<'de> Visitor<'de> for Members<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some((name, value)) = map.next_entry::<&RawValue, &RawValue>()? {
            self.layouts.push(&json::unquoted(name.get()));
            self.record.push(&json::value(value.get()).map_err(A::Error::custom)?);
            check_width(self.record.cells.len()).map_err(A::Error::custom)?;
        }
        Ok(())
    }
}
