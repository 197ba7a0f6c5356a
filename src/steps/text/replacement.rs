//! What `ReplaceText` puts in place of a match.
//!
//! Groups are looked for once, in the text that the flow gives. What an expression gives is never
//! scanned, so a `$1` in an attribute stays as it is.

use regex::Regex;

use crate::expr::Template;

pub(super) enum Part {
    Text(String),
    /// What the group of this number matched.
    Group(usize),
    /// What an expression gives.
    Value(Template),
}

/// The parts of `replacement`, where a [`Part::Group`] may be one that `regex` lacks.
pub(super) fn parts(replacement: &Template, regex: &Regex) -> Vec<Part> {
    let mut parts = Vec::new();
    for part in replacement.parts() {
        let Some(mut rest) = part.constant() else {
            parts.push(Part::Value(part));
            continue;
        };
        while let Some((before, after)) = rest.split_once('$') {
            let (reference, len) = reference(after, regex);
            parts.extend([Part::Text(before.into()), reference]);
            rest = &after[len..];
        }
        parts.push(Part::Text(rest.into()));
    }
    parts.retain(|part| !matches!(part, Part::Text(text) if text.is_empty()));
    parts
}

/// What a `$` stands for before `after`, and how many bytes of `after` that takes.
fn reference(after: &str, regex: &Regex) -> (Part, usize) {
    let digits = after.bytes().take_while(u8::is_ascii_digit).count();
    // As in NiFi, `$10` is the first group and a zero unless there are ten groups.
    let numbered = (1..=digits).rev().find_map(|len| {
        let number = after[..len].parse().ok()?;
        (number < regex.captures_len() || len == 1).then_some((number, len))
    });
    let named = regex.capture_names().enumerate().filter_map(|(number, name)| {
        name.filter(|name| after.starts_with(name)).map(|name| (number, name.len()))
    });
    match numbered.or_else(|| named.max_by_key(|(_, len)| *len)) {
        Some((number, len)) => (Part::Group(number), len),
        None => (Part::Text("$".into()), usize::from(after.starts_with('$'))),
    }
}
