//! Credentials that are typed into a URL or a header, where no `secret` declares them.

use std::ops::Range;

use regex::Regex;

use super::frozen::HIDDEN;

/// How the name of a header or of a query's parameter ends, if its value is a credential.
const ENDINGS: [&str; 14] = [
    "password",
    "passwd",
    "pass",
    "pwd",
    "secret",
    "token",
    "key",
    "auth",
    "authorization",
    "cookie",
    "sig",
    "signature",
    "credential",
    "credentials",
];

pub(crate) fn is_credential(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    ENDINGS.iter().any(|ending| name.ends_with(ending))
}

/// Where the URLs in `text` have a user and a password, or a credential in their query. In order.
pub(crate) fn in_urls(text: &str) -> Vec<Range<usize>> {
    let users = text.match_indices("://").filter_map(|(at, mark)| {
        let start = at + mark.len();
        Some(start..start + text[start..].split(['/', '?', '\n']).next()?.rfind('@')?)
    });
    let values = text.match_indices(['?', '&']).filter_map(|(at, _)| {
        let pair = text[at + 1..].split(['?', '&', ' ', '\n']).next()?;
        let (name, value) = pair.split_once('=')?;
        let start = at + 1 + name.len() + 1;
        is_credential(name).then_some(start..start + value.len())
    });
    let mut all: Vec<_> = users.chain(values).filter(|range| !range.is_empty()).collect();
    all.sort_by_key(|range| range.start);
    all.dedup_by(|later, earlier| {
        let overlaps = later.start < earlier.end;
        if overlaps {
            earlier.end = earlier.end.max(later.end);
        }
        overlaps
    });
    all
}

/// `text` without the credentials that are typed into its URLs.
pub(crate) fn hide(text: &str) -> String {
    let mut hidden = text.to_owned();
    for range in in_urls(text).into_iter().rev().filter(|it| is_typed(&text[it.clone()])) {
        hidden.replace_range(range, HIDDEN);
    }
    hidden
}

/// Whether a credential is written out, and does not come from a parameter or an expression.
fn is_typed(credential: &str) -> bool {
    let password = credential.rsplit(':').next().unwrap_or_default();
    !credential.contains("${") && !password.contains("#{")
}

/// What findings must not show of a flow's text, which need not be valid YAML.
pub(super) fn in_flow(text: &str) -> Vec<Range<usize>> {
    // A header's name has hyphens where the names of properties, such as `key`, have none.
    let setting = r#"(?ix) \b (?: authorization | cookie | password | passphrase | token | secret_key
        | apikey | \w+ - [\w-]* (?: key | token | secret | auth | password )) ["']? : \x20+
        ( "[^"\n]*" | '[^'\n]*' | [^\s{\[\#] [^,}\n]* )"#;
    let setting = Regex::new(setting).expect("the pattern is valid");
    let values = setting.captures_iter(text).filter_map(|found| Some(found.get(1)?.range()));
    values.chain(in_urls(text)).filter(|range| is_typed(&text[range.clone()])).collect()
}
