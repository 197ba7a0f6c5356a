//! Finds the attributes and parameters that expressions read. Our Expression Language is NiFi's, so
//! little needs translating.

use std::ops::Range;

use regex::Regex;

/// What an expression starts from.
pub(in crate::import) struct Subject<'a> {
    /// The name of an attribute or a function. It is empty if the subject is neither.
    pub name: &'a str,
    pub is_call: bool,
    pub range: Range<usize>,
    /// The range of the whole expression, if the subject is all of it.
    pub whole: Option<Range<usize>>,
}

/// The offset of each `opening` that has a `}` after it and is not escaped, as `$${` is.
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

/// Whether `text` is one `#{name}` and nothing else.
pub(in crate::import) fn is_reference(text: &str) -> bool {
    text.starts_with("#{") && text.find('}') == Some(text.len() - 1)
}

/// The subject of each expression, including nested ones.
pub(in crate::import) fn subjects(text: &str) -> Vec<Subject<'_>> {
    let after_blanks = |at: usize| text.len() - text[at..].trim_start().len();
    let subject = |at: usize| {
        let start = after_blanks(at + 2);
        let rest = &text[start..];
        let is_delimiter = |c: char| c.is_whitespace() || "${}()[],:;/*'\"#".contains(c);
        let (name, mut end) = match string(rest) {
            Some(name) => (name, start + name.len() + 2),
            None => {
                rest.split(is_delimiter).next().map_or(("", start), |it| (it, start + it.len()))
            }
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
    text.starts_with("${").then(|| enclosed_length(text, '{', '}'))?
}

/// The length of `text` up to and including the `close` that matches its first `open`.
pub(super) fn enclosed_length(text: &str, open: char, close: char) -> Option<usize> {
    let mut rest = text.split_once(open)?.1;
    let mut depth = 1;
    while depth > 0 {
        rest = &rest[rest.find([open, close, '\'', '"'])?..];
        depth += i32::from(rest.starts_with(open)) - i32::from(rest.starts_with(close));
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

/// `text` with `change` applied to each part that is outside its expressions.
pub(in crate::import) fn map_literals(
    text: &str,
    mut change: impl FnMut(&str) -> String,
) -> String {
    let changed =
        |(it, is_expression): (&str, _)| if is_expression { it.into() } else { change(it) };
    parts(text).into_iter().map(changed).collect()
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

/// The string that `call`, such as `f('a')`, has between its brackets, if it has nothing else there.
pub(in crate::import) fn only_argument(call: &str) -> Option<&str> {
    let inside = call.split_once('(')?.1.strip_suffix(')')?.trim();
    string(inside).filter(|it| it.len() + 2 == inside.len() && !it.contains(['$', '\\']))
}

/// The attributes that `text` reads by name.
pub(in crate::import) fn attributes(text: &str) -> Vec<String> {
    let plain = subjects(text).into_iter().filter(|it| !it.is_call).map(|it| it.name);
    plain.chain(arguments(text, ["anyAttribute", "allAttributes"])).map(Into::into).collect()
}

/// The patterns by which `text` reads attributes.
pub(in crate::import) fn patterns(text: &str) -> Vec<Regex> {
    let all = arguments(text, ["anyMatchingAttribute", "allMatchingAttributes"]).into_iter();
    all.filter_map(|it| Regex::new(&format!("^(?:{})$", it.replace(r"\\", r"\"))).ok()).collect()
}

/// `text` with some ranges replaced. They must be in order; a range inside another is skipped.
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

/// An attribute's name as the subject of an expression, in quotes if it needs them.
pub(in crate::import) fn name(name: &str) -> String {
    let is_plain = name.starts_with(char::is_alphabetic)
        && name.chars().all(|c| c.is_alphanumeric() || "._-".contains(c));
    if is_plain { name.into() } else { literal(name) }
}

/// `text` as a string literal.
pub(in crate::import) fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\\', r"\\").replace('\'', r"\'"))
}
