//! The JSON paths of the Jayway library, which NiFi uses, as RFC 9535 has them.

use super::expression::{literal, string};

pub(in crate::import) struct Path {
    pub text: String,
    /// Whether it leads to one place at most. NiFi gives a list for any other.
    pub is_definite: bool,
}

/// `None` for a path that calls a function.
pub(in crate::import) fn translated(path: &str) -> Option<Path> {
    let path = path.trim();
    let rooted = path.strip_prefix(['$', '@']).map_or_else(|| format!(".{path}"), Into::into);
    let mut rest = rooted.as_str();
    let mut text = String::from("$");
    let mut is_definite = true;
    while !rest.is_empty() {
        let descends = rest.starts_with("..");
        let dots = if descends { ".." } else { "" };
        rest = rest.trim_start_matches('.');
        let step;
        (step, rest) = rest.split_at(match rest.starts_with('[') {
            true => bracket_length(rest)?,
            false => rest.find(['.', '[']).unwrap_or(rest.len()),
        });
        let is_word = step.starts_with(|c: char| !c.is_ascii_digit())
            && step.chars().all(|c| c.is_alphanumeric() || c == '_');
        if let Some(inside) =
            step.strip_prefix('[').and_then(|it| it.strip_suffix(']')).map(str::trim)
        {
            let is_name = string(inside).is_some_and(|name| name.len() + 2 == inside.len());
            // Several names give an object there, and a list here.
            if !is_name && string(inside).is_some() {
                return None;
            }
            is_definite &= is_name || inside.parse::<i64>().is_ok();
            text += &format!("{dots}[{inside}]");
        } else if is_word || step == "*" {
            is_definite &= is_word;
            text += &format!("{}{step}", if descends { ".." } else { "." });
        } else if step.contains('(') {
            return None;
        } else if !step.is_empty() {
            text += &format!("{dots}[{}]", literal(step));
        }
        is_definite &= !descends;
    }
    Some(Path { text, is_definite })
}

/// The length of the brackets that `text` starts with.
fn bracket_length(text: &str) -> Option<usize> {
    let mut rest = &text[1..];
    let mut depth = 1;
    while depth > 0 {
        rest = &rest[rest.find(['[', ']', '\'', '"'])?..];
        depth += i32::from(rest.starts_with('[')) - i32::from(rest.starts_with(']'));
        rest = &rest[string(rest).map_or(1, |inside| inside.len() + 2)..];
    }
    Some(text.len() - rest.len())
}
