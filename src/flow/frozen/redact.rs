//! Taking out of a stored flow the credentials that were typed where no secret is declared.
//!
//! It works on the stored text, which has one value to a line, so that it also serves for a version
//! that an older release stored. It changes only what `replay --verify` has no use for: how a
//! processor calls out, the services and the descriptions.

use foldhash::{HashMap, HashSet};

use super::{Frozen, HIDDEN, NEXT_FILE, quoted, unquoted};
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
    /// Those that must stay a list, a map, a number or a boolean.
    typed: HashSet<String>,
    /// Each map that is the whole `with` of an instance, and that instance.
    withs: Vec<(String, String)>,
    /// The same for each of the flow's instances of sub-flows.
    instances: HashMap<String, Uses>,
}

impl Frozen {
    pub fn redacted(mut self) -> Self {
        let mut all: HashMap<String, Uses> = HashMap::default();
        let mut texts = Vec::new();
        // What a value in a `with` is used for is known once its sub-flow has been seen.
        for (instance, text) in self.files().into_iter().rev() {
            let mut uses = all.remove(&instance).unwrap_or_default();
            texts.push(uses.redact_file(text));
            if instance.is_empty() {
                all.insert(instance, uses);
                continue;
            }
            texts.push(format!("{NEXT_FILE}{}", quoted(&instance)));
            let (outer, name) = instance.rsplit_once('/').unwrap_or(("", &instance));
            all.entry(outer.into()).or_default().instances.insert(name.into(), uses);
        }
        self.text = texts.into_iter().rev().collect();
        let uses = all.remove("").unwrap_or_default();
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

/// A key of a path, which still has its escapes.
fn key(escaped: &str) -> Option<String> {
    unquoted(&format!("\"{escaped}\""))
}

fn is_scalar(value: &str) -> bool {
    !["", "[]", "{}"].contains(&value)
}

fn names_in(text: &str) -> impl Iterator<Item = String> {
    references(text).map(|(_, name)| name.into())
}

impl Uses {
    fn redact_file(&mut self, text: &str) -> String {
        let mut path = Vec::new();
        let mut lines = Vec::new();
        for line in text.split('\n') {
            let (depth, key, value) = split(line);
            path.truncate(depth);
            path.push(key.trim_matches('"'));
            let new = self.redact(&path, value).unwrap_or_else(|| value.into());
            lines.push(format!("{}{new}", &line[..line.len() - value.len()]));
        }
        lines.join("\n")
    }

    /// What stands in the place of `value`, if it may change. The parameters come last.
    fn redact(&mut self, path: &[&str], value: &str) -> Option<String> {
        match path {
            ["parameters", name] => {
                if !value.starts_with("{type: string") && !value.starts_with("{type: path") {
                    self.typed.insert(key(name)?);
                }
                let (start, end) = TEXT_PARAMETER;
                let old = unquoted(value.strip_prefix(start)?.strip_suffix(end)?)?;
                Some(format!("{start}{}{end}", quoted(&self.parameter(&key(name)?, &old))))
            }
            ["parameters", name, "default", within @ ..] => {
                let name = key(name)?;
                if self.is_credential(&name, within) {
                    return is_scalar(value).then(|| HIDDEN.into());
                }
                Some(quoted(&self.parameter(&name, &unquoted(value)?)))
            }
            ["processors", instance, "with", name, within @ ..] => {
                let theirs = self.instances.get(&key(instance)?)?;
                let name = key(name)?;
                let text = unquoted(value).unwrap_or_default();
                if theirs.in_data.contains(&name) {
                    self.in_data.extend(names_in(&text));
                    None
                } else if theirs.is_credential(&name, within) && is_scalar(value) {
                    self.hide_credential(&text, theirs.typed.contains(&name) && within.is_empty())
                } else {
                    self.hide_in_urls(value)
                }
            }
            // These are a whole list or map from a parameter.
            ["processors", _, "properties", "headers" | "env"] => {
                self.in_credentials.extend(names_in(&unquoted(value)?));
                None
            }
            ["processors", instance, "with"] => {
                self.withs.push((names_in(&unquoted(value)?).next()?, key(instance)?));
                None
            }
            ["processors"] | ["processors", _] | ["processors", _, "properties"] => None,
            ["processors", _, "properties", "headers" | "env", name]
                if *name != "-" && !value.is_empty() =>
            {
                self.hide_credential(&unquoted(value).unwrap_or_default(), false)
            }
            ["processors", _, "properties", "url" | "command", ..]
            | ["services", ..]
            | ["description"]
            | ["processors", _, "description"] => self.hide_in_urls(value),
            _ => {
                self.in_data.extend(names_in(&unquoted(value)?));
                None
            }
        }
    }

    /// The text `stays` where it must keep its type. The parameters that it names are still hidden.
    fn hide_credential(&mut self, text: &str, stays: bool) -> Option<String> {
        self.in_credentials.extend(names_in(text));
        (!stays).then(|| HIDDEN.into())
    }

    fn hide_in_urls(&mut self, value: &str) -> Option<String> {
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

    /// Whether what stands at the path `within` the value of a parameter is a credential.
    fn is_credential(&self, name: &str, within: &[&str]) -> bool {
        let is_one_inside = |(map, instance): &(String, String)| {
            let (Some(theirs), [inner, rest @ ..]) = (self.instances.get(instance), within) else {
                return false;
            };
            let may_be_text = !rest.is_empty() || !theirs.typed.contains(*inner);
            map == name && may_be_text && theirs.is_credential(inner, rest)
        };
        let is_one = self.in_credentials.contains(name)
            || matches!(within, [.., "headers" | "env", _])
            || self.withs.iter().any(is_one_inside);
        is_one && !self.in_data.contains(name)
    }

    fn parameter(&self, name: &str, value: &str) -> String {
        match name {
            _ if self.in_data.contains(name) => value.into(),
            _ if self.in_credentials.contains(name) => HIDDEN.into(),
            _ => credentials::hide(value),
        }
    }
}
