//! NiFi's record paths as expressions: paths of names, and the functions that have a twin.

use super::expression::{literal, string};

/// How deep calls may nest.
const MAX_DEPTH: usize = 16;

/// Each function, its twin, and how many arguments it takes after the first.
const TWINS: [(&str, &str, std::ops::RangeInclusive<usize>); 15] = [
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
    names
        .iter()
        .map(|it| format!(".{}", if is_plain(it) { it.clone() } else { literal(it) }))
        .collect()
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
        let is_sign = |c: char| !c.is_alphanumeric() && !"_-".contains(c);
        let (name, length) = match string(after) {
            Some(name) => (name, name.len() + 2),
            None => after.split(is_sign).next().map(|name| (name, name.len()))?,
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
        return Some(Term::Text(
            text.replace(r"\'", "'").replace("\\\"", "\"").replace(r"\\", r"\"),
        ));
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
    Some(Term::Chain(match function.trim() {
        "concat" => others.iter().fold(first, |chain, next| format!("{chain}:append({next})")),
        function => {
            let fits = |it: &&(&str, &str, std::ops::RangeInclusive<usize>)| {
                it.0 == function && it.2.contains(&others.len())
            };
            format!("{first}:{}({})", TWINS.iter().find(fits)?.1, others.join(", "))
        }
    }))
}
