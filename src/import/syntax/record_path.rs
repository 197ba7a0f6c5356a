//! Translates NiFi's record paths to expressions: paths of field names, and some functions.

use super::expression::{literal, string};

/// How deep calls may nest.
const MAX_DEPTH: usize = 16;

/// NiFi's function, ours, and how many arguments it takes after the first.
const FUNCTIONS: [(&str, &str, std::ops::RangeInclusive<usize>); 15] = [
    ("toUpperCase", "toUpper", 0..=0),
    ("toLowerCase", "toLower", 0..=0),
    ("trim", "trim", 0..=0),
    ("substringBefore", "substringBefore", 1..=1),
    ("substringBeforeLast", "substringBeforeLast", 1..=1),
    ("substringAfter", "substringAfter", 1..=1),
    ("substringAfterLast", "substringAfterLast", 1..=1),
    ("replace", "replace", 2..=2),
    ("replaceNull", "replaceNull", 1..=1),
    ("toDate", "toDate", 1..=2),
    ("format", "format", 1..=2),
    ("hash", "hash", 1..=1),
    ("base64Encode", "base64Encode", 0..=0),
    ("base64Decode", "base64Decode", 0..=0),
    ("coalesce", "replaceNull", 1..=1),
];

/// The names along `path`, if it is nothing else.
pub(in crate::import) fn names(path: &str) -> Option<Vec<String>> {
    let mut rest = path.trim();
    let names = steps(&mut rest)?;
    rest.is_empty().then_some(names)
}

/// The subject of an expression that reads the field at `names`.
pub(in crate::import) fn subject(names: &[String]) -> String {
    let is_plain = |name: &str| name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
    let step = |it: &String| format!(".{}", if is_plain(it) { it.clone() } else { literal(it) });
    names.iter().map(step).collect()
}

/// The template that gives what `path` does.
pub(in crate::import) fn template(path: &str) -> Option<String> {
    let mut rest = path;
    let term = term(&mut rest, 0)?;
    // A date that is not formatted is written as the writer's settings say.
    let is_date = path.trim_start().starts_with("toDate");
    (rest.trim().is_empty() && !is_date).then(|| format!("${{{}}}", term.chain()))
}

enum Term {
    Text(String),
    /// The inside of an expression.
    Chain(String),
}

impl Term {
    fn chain(&self) -> String {
        match self {
            Self::Text(text) => format!("literal({})", literal(text)),
            Self::Chain(chain) => chain.clone(),
        }
    }

    fn argument(&self) -> String {
        match self {
            Self::Text(text) => literal(text),
            Self::Chain(chain) => format!("${{{chain}}}"),
        }
    }
}

fn steps(rest: &mut &str) -> Option<Vec<String>> {
    let mut names = Vec::new();
    while let Some(after) = rest.strip_prefix('/') {
        let is_delimiter = |c: char| !c.is_alphanumeric() && !"_-".contains(c);
        let (name, length) = match string(after) {
            Some(name) => (name, name.len() + 2),
            None => after.split(is_delimiter).next().map(|name| (name, name.len()))?,
        };
        names.push(Some(name).filter(|name| !name.is_empty())?.to_owned());
        *rest = &after[length..];
    }
    (!names.is_empty()).then_some(names)
}

fn term(rest: &mut &str, depth: usize) -> Option<Term> {
    *rest = rest.trim_start();
    if let Some(text) = string(rest) {
        *rest = &rest[text.len() + 2..];
        let text = text.replace(r"\'", "'").replace("\\\"", "\"").replace(r"\\", r"\");
        return Some(Term::Text(text));
    } else if rest.starts_with('/') {
        return Some(Term::Chain(subject(&steps(rest)?)));
    }
    let (function, after) = rest.split_once('(').filter(|_| depth < MAX_DEPTH)?;
    *rest = after;
    let first = term(rest, depth + 1)?.chain();
    let mut others = Vec::new();
    while let Some(after) = rest.trim_start().strip_prefix(',') {
        *rest = after;
        others.push(term(rest, depth + 1)?.argument());
    }
    *rest = rest.trim_start().strip_prefix(')')?;
    if function.trim() == "concat" {
        let chain = others.iter().fold(first, |chain, next| format!("{chain}:append({next})"));
        return Some(Term::Chain(chain));
    }
    let (_, ours, counts) = FUNCTIONS.iter().find(|it| it.0 == function.trim())?;
    counts
        .contains(&others.len())
        .then(|| Term::Chain(format!("{first}:{ours}({})", others.join(", "))))
}
