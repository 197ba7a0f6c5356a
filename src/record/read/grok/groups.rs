//! Finds the named groups of a regular expression, and the alternatives that each is in.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::fields::Group;

/// What opens, divides or closes a group, and everything in which those signs are only text.
static PARTS: LazyLock<Regex> = LazyLock::new(|| {
    let text = r"\\Q.*?(?:\\E|$)|\\.|\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]])*\]|\(\?#[^)]*\)";
    let named = r"\(\?(?:P?<(?<name>[^=!>][^>]*)>|'(?<quoted>[^']+)')";
    Regex::new(&format!(r"(?s){text}|{named}|[(|)]")).expect("the pattern is valid")
});

/// Returns `regex` with names that PCRE2 accepts, and each group by its name there. The groups are not
/// numbered yet.
pub(super) fn named(regex: &str) -> (String, Vec<(String, Group)>) {
    let mut groups = Vec::<(String, Group)>::new();
    let mut branches = vec![(usize::MAX, 0)];
    let renamed = PARTS.replace_all(regex, |found: &Captures| {
        let part = found.get_match();
        let mut text = part.as_str().to_owned();
        let name = found.name("name").or(found.name("quoted")).map(|it| it.as_str());
        if let Some(name) = name {
            // A back reference may use a name that is allowed.
            let is_allowed = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
                && groups.iter().all(|(used, _)| used != name);
            let used = if is_allowed { name.into() } else { format!("renamed__{}", groups.len()) };
            text = format!("(?<{used}>");
            groups.push((used, Group { name: name.into(), number: 0, branches: branches.clone() }));
        }
        match (part.as_str(), branches.last_mut()) {
            ("|", Some((_, branch))) => *branch += 1,
            (")", _) => _ = branches.pop(),
            (open, _) if open == "(" || name.is_some() => branches.push((part.start(), 0)),
            _ => {}
        }
        text
    });
    (renamed.into(), groups)
}
