//! Checks that the options of readers and writers share.

use foldhash::HashSet;

use crate::flow::read::{Here, Text};
use crate::flow::words::{listed, quoted};
use crate::flow::{Code, Diagnostic, Name};

/// Refuses a key that the format does not take. Each rule lists keys, and the formats that take them.
pub(super) fn check_keys(here: &Here, rules: &[(&[&str], &[&str])]) {
    let Some(written) = here.get("format") else { return };
    let Some(format) = written.text("a format", Text::Open) else { return };
    for (key, _) in here.entries() {
        let rule = rules.iter().find(|(keys, _)| keys.contains(&key.as_str()));
        if let Some((_, formats)) = rule.filter(|(_, formats)| !formats.contains(&&*format)) {
            let message = format!("the format `{format}` takes no `{key}`");
            let help = format!("`{key}` is only for {}", listed(*formats, "and"));
            here.report(Diagnostic::error(Code::UnknownKey, message).at(key.span()).help(help));
        }
    }
}

/// Reports that `key` is left out, though `what` needs it.
pub(super) fn lacks<T>(here: &Here, key: &str, what: &str) -> Option<T> {
    let message = format!("{} has no `{key}`, which {what} needs", here.subject());
    here.report(Diagnostic::error(Code::MissingKey, message).at(here.heading()));
    None
}

pub(super) fn delimiter(here: &Here) -> Option<u8> {
    here.parse("one ASCII character that is not a letter, digit or quote, or `tab`", |text| {
        match text.as_bytes() {
            b"tab" | b"\\t" => Ok(b'\t'),
            &[sign] if !sign.is_ascii_alphanumeric() && !b"\"\r\n".contains(&sign) => Ok(sign),
            _ => Err(None),
        }
    })
}

/// The names in `columns`, which must differ.
pub(super) fn check_columns(here: &Here, columns: &[Name]) -> Vec<String> {
    let mut seen = HashSet::default();
    for name in columns.iter().filter(|name| !name.is_empty() && !seen.insert(*name)) {
        let message = format!("the column {} is there twice", quoted(name));
        here.report(Diagnostic::error(Code::BadValue, message).at(name.span()));
    }
    if columns.is_empty() {
        here.report(Diagnostic::error(Code::BadValue, "`columns` names no column"));
    }
    columns.iter().map(|name| name.to_string()).collect()
}
