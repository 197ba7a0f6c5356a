//! Finds what text with expressions refers to. The language is ours too, so little is rewritten.

use std::ops::Range;

use regex::Regex;

/// What an expression starts from.
pub(in crate::import) struct Subject<'a> {
    /// That of an attribute or a function. It is empty if the subject is neither.
    pub name: &'a str,
    pub is_call: bool,
    pub range: Range<usize>,
    /// The place of the whole expression, if the subject is all of it.
    pub whole: Option<Range<usize>>,
}

/// Where each `opening` is that no other sign of its kind escapes, and that is closed.
fn openings<'a>(text: &'a str, opening: &'static str) -> impl Iterator<Item = usize> + 'a {
    let closable = &text[..text.rfind('}').unwrap_or(0)];
    let is_open = move |at: &usize| {
        (at - text[..*at].trim_end_matches(&opening[..1]).len()).is_multiple_of(2)
    };
    closable.match_indices(opening).map(|(at, _)| at).filter(is_open)
}

/// Each `#{name}`, with its name.
pub(in crate::import) fn references(text: &str) -> impl Iterator<Item = (Range<usize>, &str)> {
    openings(text, "#{").filter_map(|at| {
        let rest = &text[at + 2..];
        let end = rest.find(|c: char| !c.is_alphanumeric() && !" _-.'\"".contains(c))?;
        let name = rest[..end].trim().trim_matches(['\'', '"']);
        let is_name = rest[end..].starts_with('}') && name.contains(|c: char| !c.is_ascii_digit());
        is_name.then_some((at..at + end + 3, name))
    })
}

/// The subject of each expression, those inside others too.
pub(in crate::import) fn subjects(text: &str) -> Vec<Subject<'_>> {
    let after_blanks = |at: usize| text.len() - text[at..].trim_start().len();
    let subject = |at: usize| {
        let start = after_blanks(at + 2);
        let rest = &text[start..];
        let is_sign = |c: char| c.is_whitespace() || "${}()[],:;/*'\"#".contains(c);
        let (name, mut end) = match string(rest) {
            Some(name) => (name, start + name.len() + 2),
            None => rest.split(is_sign).next().map_or(("", start), |it| (it, start + it.len())),
        };
        let is_call = text[after_blanks(end)..].starts_with('(');
        if is_call {
            end += text[end..].find([')', '}']).map_or(0, |close| close + 1);
        }
        let close = after_blanks(end);
        let whole = text[close..].starts_with('}').then_some(at..close + 1);
        Subject { name, is_call, range: start..end, whole }
    };
    openings(text, "${").map(subject).collect()
}

/// The inside of the string in quotes that `text` starts with.
pub(super) fn string(text: &str) -> Option<&str> {
    let quote = text.chars().next().filter(|c| matches!(c, '\'' | '"'))?;
    let mut is_escaped = false;
    let end = text[1..].find(|c| {
        let ends = c == quote && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
        ends
    })?;
    Some(&text[1..=end])
}

/// The length of the expression that `text` starts with, if it starts with one.
pub(in crate::import) fn length(text: &str) -> Option<usize> {
    let mut rest = text.strip_prefix("${")?;
    let mut depth = 1;
    while depth > 0 {
        rest = &rest[rest.find(['{', '}', '\'', '"'])?..];
        depth += i32::from(rest.starts_with('{')) - i32::from(rest.starts_with('}'));
        rest = &rest[string(rest).map_or(1, |inside| inside.len() + 2)..];
    }
    Some(text.len() - rest.len())
}

/// `text` in runs, each with whether it is an expression.
pub(in crate::import) fn parts(text: &str) -> Vec<(&str, bool)> {
    let mut parts = Vec::new();
    let mut done = 0;
    for at in openings(text, "${") {
        if at >= done {
            let Some(length) = length(&text[at..]) else { break };
            parts.extend([(&text[done..at], false), (&text[at..at + length], true)]);
            done = at + length;
        }
    }
    parts.push((&text[done..], false));
    parts.retain(|(part, _)| !part.is_empty());
    parts
}

/// What is between the braces of `text`, if that is one expression and white space.
pub(in crate::import) fn inside(text: &str) -> Option<&str> {
    let text = text.trim();
    (length(text)? == text.len()).then(|| text[2..text.len() - 1].trim())
}

/// The strings that the subjects with one of these `names` are called with.
fn arguments<'a>(text: &'a str, names: [&str; 2]) -> Vec<&'a str> {
    let mut found = Vec::new();
    for subject in subjects(text).into_iter().filter(|it| it.is_call && names.contains(&it.name)) {
        let mut rest = &text[subject.range.start + subject.name.len()..];
        loop {
            rest = rest.trim_start_matches(|c: char| c.is_whitespace() || "(,".contains(c));
            let Some(argument) = string(rest) else { break };
            found.push(argument);
            rest = &rest[argument.len() + 2..];
        }
    }
    found
}

/// The attributes that `text` reads by name.
pub(in crate::import) fn attributes(text: &str) -> Vec<String> {
    let plain = subjects(text).into_iter().filter(|it| !it.is_call).map(|it| it.name);
    plain.chain(arguments(text, ["anyAttribute", "allAttributes"])).map(Into::into).collect()
}

/// The patterns by which it reads others.
pub(in crate::import) fn patterns(text: &str) -> Vec<Regex> {
    let all = arguments(text, ["anyMatchingAttribute", "allMatchingAttributes"]).into_iter();
    all.filter_map(|it| Regex::new(&format!("^(?:{})$", it.replace(r"\\", r"\"))).ok()).collect()
}

/// `text` with other text in some places, which are in order. One inside another is left out.
pub(in crate::import) fn spliced(
    text: &str,
    changes: impl IntoIterator<Item = (Range<usize>, String)>,
) -> String {
    let mut out = String::new();
    let mut done = 0;
    for (range, new) in changes {
        if range.start >= done {
            out.extend([&text[done..range.start], &new]);
            done = range.end;
        }
    }
    out + &text[done..]
}

/// A name as a subject has it.
pub(in crate::import) fn name(name: &str) -> String {
    let is_plain = name.starts_with(char::is_alphabetic)
        && name.chars().all(|c| c.is_alphanumeric() || "._-".contains(c));
    if is_plain { name.into() } else { literal(name) }
}

/// `text` as an argument.
pub(in crate::import) fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\\', r"\\").replace('\'', r"\'"))
}
