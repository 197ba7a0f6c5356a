//! Taking out of a stored flow the credentials that were typed where no secret is declared.
//!
//! It works on the stored text, which has one value to a line, so that it also serves for a version
//! that an older release stored. It changes only what `replay --verify` has no use for: how a
//! processor calls out, the services and the descriptions.

use foldhash::HashSet;

use super::{Frozen, HIDDEN, quoted};
use crate::flow::credentials;
use crate::flow::parameters::references;

/// How `freeze` writes the value of a parameter that can hold a credential.
const TEXT_PARAMETER: (&str, &str) = ("{type: string, default: ", "}");

/// The parameters, by where they are used.
#[derive(Default)]
struct Uses {
    in_credentials: HashSet<String>,
    /// Where their values shape the data.
    in_data: HashSet<String>,
}

impl Frozen {
    pub fn redacted(mut self) -> Self {
        let mut uses = Uses::default();
        let mut path = Vec::new();
        let mut lines = Vec::new();
        for line in self.text.split('\n') {
            let (depth, key, value) = split(line);
            path.truncate(depth);
            path.push(key.trim_matches('"'));
            let new = uses.redact(&path, value).unwrap_or_else(|| value.into());
            lines.push(format!("{}{new}", &line[..line.len() - value.len()]));
        }
        self.text = lines.join("\n");
        self.given.iter_mut().for_each(|(name, value)| *value = uses.parameter(name, value));
        self
    }
}

/// A line's depth, its key, and its value. An item of a list has the key `-`.
fn split(line: &str) -> (usize, &str, &str) {
    let rest = line.trim_start();
    let mut is_escaped = false;
    let mut is_quoted = false;
    let end = rest.find(|c| {
        is_quoted ^= c == '"' && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
        !is_quoted && (c == ':' || c == ' ')
    });
    let (key, value) = rest.split_at(end.unwrap_or(rest.len()));
    ((line.len() - rest.len()) / 2, key, value.trim_start_matches([':', ' ']))
}

fn unquoted(value: &str) -> Option<String> {
    let inner = value.strip_prefix('"')?.strip_suffix('"')?;
    if inner.contains('\\') { serde_yaml::from_str(value).ok() } else { Some(inner.into()) }
}

fn names_in(text: &str) -> impl Iterator<Item = String> {
    references(text).map(|(_, name)| name.into())
}

impl Uses {
    /// What stands in the place of `value`, if it may change. The parameters come last.
    fn redact(&mut self, path: &[&str], value: &str) -> Option<String> {
        match path {
            ["parameters", name] => {
                let (start, end) = TEXT_PARAMETER;
                let old = unquoted(value.strip_prefix(start)?.strip_suffix(end)?)?;
                let name = unquoted(&format!("\"{name}\""))?;
                Some(format!("{start}{}{end}", quoted(&self.parameter(&name, &old))))
            }
            ["processors", _, "properties", "headers" | "env", name]
                if *name != "-" && !value.is_empty() =>
            {
                self.in_credentials.extend(names_in(&unquoted(value).unwrap_or_default()));
                Some(HIDDEN.into())
            }
            ["processors", _, "properties", "url" | "command", ..]
            | ["services", ..]
            | ["description"]
            | ["processors", _, "description"] => {
                let mut text = unquoted(value)?;
                for range in credentials::in_urls(&text).into_iter().rev() {
                    let credential = &text[range.clone()];
                    self.in_credentials.extend(names_in(credential));
                    // An expression may go on past the end of the range.
                    if credential.matches('{').count() == credential.matches('}').count() {
                        text.replace_range(range, HIDDEN);
                    }
                }
                Some(quoted(&text))
            }
            _ => {
                self.in_data.extend(names_in(&unquoted(value)?));
                None
            }
        }
    }

    fn parameter(&self, name: &str, value: &str) -> String {
        match name {
            _ if self.in_data.contains(name) => value.into(),
            _ if self.in_credentials.contains(name) => HIDDEN.into(),
            _ => credentials::hide(value),
        }
    }
}
