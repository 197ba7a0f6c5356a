//! JSON values as text. They are never parsed into numbers, so they keep their digits.

use std::borrow::Cow;

use indexmap::IndexMap;
use serde::Deserializer;
use serde::de::{MapAccess, Visitor};
use serde_json::value::RawValue;

use super::{JsonKind, MAX_DEPTH, Value};

/// Appends a value of `kind`, which is spelt `json` if that is not empty.
#[inline(always)]
pub(super) fn push_value(kind: JsonKind, text: &[u8], json: &[u8], out: &mut Vec<u8>) {
    match kind {
        _ if !json.is_empty() => out.extend_from_slice(json),
        JsonKind::Text => push_string(text, out),
        JsonKind::Absent | JsonKind::Null => out.extend_from_slice(b"null"),
        JsonKind::Number | JsonKind::Bool | JsonKind::Json => out.extend_from_slice(text),
    }
}

/// Appends UTF-8 text in quotes.
#[inline(always)]
pub(crate) fn push_string(text: impl AsRef<[u8]>, out: &mut Vec<u8>) {
    let text = text.as_ref();
    if needs_escapes(text) {
        return push_escaped(text, out);
    }
    out.push(b'"');
    out.extend_from_slice(text);
    out.push(b'"');
}

#[cold]
fn push_escaped(text: &[u8], out: &mut Vec<u8>) {
    // Writing text to a `Vec` cannot fail.
    _ = serde_json::to_writer(out, &String::from_utf8_lossy(text));
}

/// Looks at eight bytes at a time, which is most of what makes writing JSON fast.
#[inline(always)]
fn needs_escapes(text: &[u8]) -> bool {
    const ONES: u64 = u64::MAX / 255;
    let below = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word;
    let flags = |bytes: &[u8; 8]| {
        let word = u64::from_le_bytes(*bytes);
        let equal = |byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
        below(word, b' ') | equal(b'"') | equal(b'\\')
    };
    let Some(last) = text.last_chunk() else {
        return text.iter().any(|byte| matches!(byte, ..b' ' | b'"' | b'\\'));
    };
    let is_flagged = |word| flags(word) & (ONES << 7) != 0;
    is_flagged(last) || text.as_chunks().0.iter().any(is_flagged)
}

/// The value that `raw` spells, which is one valid JSON value with no blanks around it.
#[inline]
pub(super) fn value(raw: &str) -> Result<Value<'_>, String> {
    let kind = match raw.as_bytes().first() {
        Some(b'"') => {
            return Ok(Value { kind: JsonKind::Text, text: unquoted(raw), json: raw.into() });
        }
        Some(b'{' | b'[') => return Ok(Value::new(JsonKind::Json, on_one_line(raw)?)),
        Some(b'n') => return Ok(Value::new(JsonKind::Null, "")),
        Some(b't' | b'f') => JsonKind::Bool,
        _ => JsonKind::Number,
    };
    Ok(Value::new(kind, raw))
}

/// The text of a valid JSON string. One with half a surrogate pair has no text, and keeps its escapes.
#[inline]
pub(super) fn unquoted(raw: &str) -> Cow<'_, str> {
    let inside = &raw[1..raw.len() - 1];
    let decoded = inside.contains('\\').then(|| serde_json::from_str::<String>(raw).ok());
    decoded.flatten().map_or(inside.into(), Cow::Owned)
}

/// Valid JSON, without the blanks between its parts if it spans lines. Fails if it nests too deep.
pub(super) fn on_one_line(json: &str) -> Result<Cow<'_, str>, String> {
    let bytes = json.as_bytes();
    let spans_lines = memchr::memchr2(b'\n', b'\r', bytes).is_some();
    if !spans_lines && json.len() <= 2 * MAX_DEPTH {
        return Ok(json.into());
    }
    let mut compact = String::new();
    let mut copied = 0;
    let mut depth = 0;
    let mut at = 0;
    while let Some(byte) = bytes.get(at) {
        match byte {
            b'"' => at = string_end(bytes, at).unwrap_or(bytes.len()) - 1,
            b'{' | b'[' if depth == MAX_DEPTH => return Err(too_deep()),
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth -= 1,
            b' ' | b'\t' | b'\n' | b'\r' if spans_lines => {
                compact.push_str(&json[copied..at]);
                copied = at + 1;
            }
            _ => {}
        }
        at += 1;
    }
    Ok(if spans_lines { (compact + &json[copied..]).into() } else { json.into() })
}

pub(super) fn too_deep() -> String {
    format!("values lie more than {MAX_DEPTH} deep inside one another")
}

/// Where the string ends that opens at `open`.
#[inline]
pub(super) fn string_end(bytes: &[u8], open: usize) -> Option<usize> {
    let mut at = open + 1;
    loop {
        at += memchr::memchr2(b'"', b'\\', bytes.get(at..)?)?;
        if bytes[at] == b'"' {
            return Some(at + 1);
        }
        at += 2;
    }
}

/// The keys of an object, each with the JSON of its value.
pub(super) type Members<'a> = Vec<(Cow<'a, str>, &'a str)>;

/// The members of `json`, if it is an object. A key that is there twice is kept twice.
pub(super) fn members(json: &str) -> Option<Members<'_>> {
    struct Collect;
    impl<'de> Visitor<'de> for Collect {
        type Value = Members<'de>;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Members<'de>, A::Error> {
            let mut members = Vec::new();
            while let Some((key, value)) = map.next_entry::<&RawValue, &RawValue>()? {
                members.push((unquoted(key.get()), value.get()));
            }
            Ok(members)
        }
    }
    let mut parser = serde_json::Deserializer::from_str(json);
    parser.deserialize_map(Collect).ok().filter(|_| parser.end().is_ok())
}

/// What `steps` lead to in `json`. In an array, a step is a number from 0.
pub(super) fn within<'a>(json: &'a str, steps: &[String]) -> Option<Value<'a>> {
    let step = |json: &'a str, step: &String| {
        let inner = if json.starts_with('[') {
            *serde_json::from_str::<Vec<&RawValue>>(json).ok()?.get(step.parse::<usize>().ok()?)?
        } else {
            *serde_json::from_str::<IndexMap<String, &RawValue>>(json).ok()?.get(step)?
        };
        Some(inner.get())
    };
    value(steps.iter().try_fold(json, step)?).ok()
}

/// `outer` with `new` at the end of `steps`, or with nothing there if `new` is absent. Objects on
/// the way are made as needed. `None` if something else is in the way.
pub(crate) fn edited<'a>(outer: Value<'a>, steps: &[String], new: &Value) -> Option<Value<'a>> {
    if new.kind == JsonKind::Absent && outer.within(steps).kind == JsonKind::Absent {
        return Some(outer);
    }
    let json = match outer.kind {
        JsonKind::Absent | JsonKind::Null => "{}",
        JsonKind::Json => &outer.text,
        _ => return None,
    };
    Some(Value::new(JsonKind::Json, edit(json, steps, new)?))
}

fn edit(json: &str, steps: &[String], new: &Value) -> Option<String> {
    let Some((step, rest)) = steps.split_first() else {
        return Some(new.to_json());
    };
    let removes = rest.is_empty() && new.kind == JsonKind::Absent;
    let changed = |old: &str| RawValue::from_string(edit(old, rest, new)?).ok();
    if json.starts_with('[') {
        let mut items: Vec<Box<RawValue>> = serde_json::from_str(json).ok()?;
        let index: usize = step.parse().ok()?;
        items[index] = changed(items.get(index)?.get())?;
        if removes {
            items.remove(index);
        }
        return serde_json::to_string(&items).ok();
    }
    let json = if json == "null" { "{}" } else { json };
    let mut members: IndexMap<String, Box<RawValue>> = serde_json::from_str(json).ok()?;
    if removes {
        members.shift_remove(step);
    } else {
        members.insert(step.clone(), changed(members.get(step).map_or("{}", |it| it.get()))?);
    }
    serde_json::to_string(&members).ok()
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_character_is_escaped_in_any_place_as_serde_does_it() {
        for odd in ('\0'..='\u{ff}').chain(['한', '\u{2028}']) {
            for (before, after) in [(0, 0), (3, 2), (0, 9), (7, 0), (8, 8), (17, 1)] {
                let text = format!("{}{odd}{}", "a".repeat(before), "é".repeat(after));
                let mut ours = Vec::new();
                super::push_string(&text, &mut ours);
                assert_eq!(ours, serde_json::to_vec(&text).unwrap(), "{text:?}");
            }
        }
    }
}
