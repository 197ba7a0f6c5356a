//! Finds the exact text of the values that a JSON path selects.
//!
//! A *plain* path is made of names, indexes and `*`, and is followed while the text is scanned. Any
//! other is run on a parsed copy, and the places that it selects are then looked up in the text.

use std::borrow::Cow;
use std::ops::Range;

use serde_json::Value;
use serde_json_path::PathElement;

use super::scanner::Scanner;
use super::wanted::{Step, Wanted};
use crate::flow::JsonPath;
use crate::processor::{Error, Result, text};

/// The most content that a path which is not plain may run on. Parsed, it is many times as large.
pub(crate) const MAX_PARSED_BYTES: u64 = 16 << 20;

/// The steps of `path`, if it is plain.
pub(super) fn plain_steps(path: &JsonPath) -> Option<Vec<Step>> {
    let (mut rest, mut steps) = (path.as_str().strip_prefix('$')?, Vec::new());
    while !rest.is_empty() {
        let step;
        (step, rest) = match rest.strip_prefix('.') {
            Some(after) => after.split_at(after.find(['.', '[']).unwrap_or(after.len())),
            None => rest.split_at(rest.find(']')? + 1),
        };
        steps.push(plain_step(step)?);
    }
    Some(steps)
}

/// `text` is a name that followed a dot, or one pair of brackets.
fn plain_step(text: &str) -> Option<Step> {
    let Some(inside) = text.strip_prefix('[').and_then(|it| it.strip_suffix(']')) else {
        let is_name = !text.is_empty() && !text.contains(char::is_whitespace);
        return is_name.then(|| if text == "*" { Step::Any } else { Step::Key(text.into()) });
    };
    let quoted = |quote| {
        let key = inside.strip_prefix(quote)?.strip_suffix(quote)?;
        (!key.contains([quote, '\\'])).then(|| Step::Key(key.into()))
    };
    match inside {
        "*" => Some(Step::Any),
        _ => inside.parse().ok().map(Step::Index).or_else(|| quoted('\'')).or_else(|| quoted('"')),
    }
}

/// Whether `path` can select one value at most.
pub(super) fn is_singular(path: &JsonPath) -> bool {
    // The standard allows just those paths in a comparison.
    serde_json_path::JsonPath::parse(&format!("$[?{}==0]", path.as_str())).is_ok()
}

/// Fails if content of `len` bytes is too large for [`parse`].
pub(super) fn check_size(len: u64) -> Result<()> {
    if len <= MAX_PARSED_BYTES {
        return Ok(());
    }
    Err(Error::BadData(format!(
        "the content has {len} bytes, and past {} MiB a path may hold only names, indexes and `*`",
        MAX_PARSED_BYTES >> 20
    )))
}

/// The copy of `content` that [`select`] needs.
pub(crate) fn parse(content: &[u8]) -> Result<Value> {
    check_size(content.len() as u64)?;
    serde_json::from_str(text::decode(content)?).or_else(|error| {
        // The scanner's wording is used if it finds a fault too.
        Scanner::of_bytes(content)?.find(&Wanted::default(), |_| Ok(()))?;
        Err(Error::BadData(format!("the JSON cannot be searched: {error}")))
    })
}

/// Where in `content` the values are that `path` selects, in the order of their selection.
pub(crate) fn select(path: &JsonPath, content: &[u8], parsed: &Value) -> Result<Vec<Range<u64>>> {
    let (selected, mut wanted) = (path.compiled().query_located(parsed), Wanted::default());
    for (number, place) in selected.locations().enumerate() {
        let steps = place.iter().map(|element| match element {
            PathElement::Name(name) => Step::Key((*name).into()),
            PathElement::Index(index) => Step::Index(*index),
        });
        wanted.add(steps, number);
    }
    let mut ranges = vec![0..0; selected.len()];
    Scanner::of_bytes(content)?.find(&wanted, |found| {
        ranges[found.number] = found.range;
        Ok(())
    })?;
    Ok(ranges)
}

/// The text of a string, or any other value as it stands. `purpose` is what a fault names.
#[inline]
pub(super) fn unquoted<'a>(json: &'a str, purpose: &str) -> Result<Cow<'a, str>> {
    match json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(text) if !text.contains('\\') => Ok(text.into()),
        Some(_) => serde_json::from_str::<String>(json).map(Cow::from).map_err(|_| {
            Error::BadData(format!("the string for `{purpose}` has half of a `\\u` surrogate pair"))
        }),
        None => Ok(json.into()),
    }
}
