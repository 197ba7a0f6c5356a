//! Regular expressions. jaq's own search leaves out the groups that did not match, which moves the
//! later groups, and keeps its matches in memory that no limit sees.

use regex_bites::{Captures, Match, Regex, RegexBuilder};

use super::budget::spend_bytes;
use super::value::{Error, JqResult, Value};

/// What a search lists.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Parts {
    /// Each match is an array of the whole match and then its groups.
    Matches,
    /// The texts around the matches.
    Gaps,
    Both,
}

pub(super) fn search(input: &Value, pattern: &Value, flags: &Value, parts: Parts) -> JqResult {
    let text = string(input)?;
    let flags = if let Value::Null(_) = flags { "" } else { string(flags)? };
    let regex = compile(string(pattern)?, flags)?;
    let is_wanted = |found: &Captures| !flags.contains('n') || !found[0].is_empty();
    let most = if flags.contains('g') { usize::MAX } else { 1 };
    spend_bytes(text.len());
    let mut listed = Vec::new();
    // Where the last match ended, in bytes and in characters.
    let mut end = 0;
    let mut offset = 0;
    for found in regex.captures_iter(text).filter(is_wanted).take(most) {
        let Some(whole) = found.get(0) else { continue };
        let gap = &text[end..whole.start()];
        offset += gap.chars().count();
        if parts != Parts::Matches {
            listed.push(gap.into());
        }
        if parts != Parts::Gaps {
            listed.push(groups(&regex, &found, whole, offset));
        }
        offset += whole.as_str().chars().count();
        end = whole.end();
    }
    if parts != Parts::Matches {
        listed.push(text[end..].into());
    }
    Ok(listed.into_iter().collect())
}

/// The `whole` match, which is `offset` characters into the text, and then each group of the pattern.
fn groups(regex: &Regex, found: &Captures, whole: Match, offset: usize) -> Value {
    let describe = |(number, name): (usize, Option<&str>)| {
        let mut members: Vec<(&str, Value)> = match found.get(number) {
            Some(group) => {
                let before = &whole.as_str()[..group.start() - whole.start()];
                spend_bytes(before.len());
                vec![
                    ("offset", (offset + before.chars().count()).into()),
                    ("length", group.as_str().chars().count().into()),
                    ("string", group.as_str().into()),
                ]
            }
            None => vec![
                ("offset", Value::Int(-1)),
                ("string", Value::default()),
                ("length", Value::Int(0)),
            ],
        };
        if number > 0 {
            members.push(("name", name.map(Value::from).unwrap_or_default()));
        }
        Value::object(members.into_iter().map(|(key, value)| (key.into(), value)))
    };
    regex.capture_names().enumerate().map(describe).collect()
}

fn compile(pattern: &str, flags: &str) -> Result<Regex, Error> {
    if let Some(flag) = flags.chars().find(|flag| !"gnimslxp".contains(*flag)) {
        return Err(Error::str(format_args!("invalid regex flag: {flag}")));
    }
    RegexBuilder::new(pattern)
        .case_insensitive(flags.contains('i'))
        .multi_line(flags.contains(['m', 'p']))
        .dot_matches_new_line(flags.contains(['s', 'p']))
        .swap_greed(flags.contains('l'))
        .ignore_whitespace(flags.contains('x'))
        .build()
        .map_err(|why| Error::str(format_args!("invalid regex: {why}")))
}

fn string(value: &Value) -> Result<&str, Error> {
    match value {
        Value::String(text) => Ok(text),
        other => Err(Error::typ(other.clone(), "a string")),
    }
}
