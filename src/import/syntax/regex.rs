//! Translates Java's regular expressions to our syntax, or to globs.
//!
//! The user reads and maintains the result, so only what would change its meaning is rewritten.
//! Syntax that we lack is left in, and the checker refuses it.

use regex_syntax::hir::{Class, Hir, HirKind};

/// The most alternatives in a glob.
const MAX_ALTERNATIVES: usize = 32;

/// Java's classes match only ASCII. Each has what goes between the brackets of our equivalent.
const CLASSES: [(&str, &str); 17] = [
    ("d", "0-9"),
    ("w", "0-9A-Za-z_"),
    ("s", "[:space:]"),
    ("h", r"\t\p{Zs}"),
    ("p{Alpha}", "A-Za-z"),
    ("p{Digit}", "0-9"),
    ("p{Alnum}", "0-9A-Za-z"),
    ("p{Lower}", "a-z"),
    ("p{Upper}", "A-Z"),
    ("p{Space}", "[:space:]"),
    ("p{Punct}", "[:punct:]"),
    ("p{Print}", "[:print:]"),
    ("p{Graph}", "[:graph:]"),
    ("p{Blank}", "[:blank:]"),
    ("p{Cntrl}", "[:cntrl:]"),
    ("p{XDigit}", "[:xdigit:]"),
    ("p{ASCII}", "[:ascii:]"),
];

/// `pattern` in our syntax, with `end` for each `$`. `None` if it has a possessive repeat or a flag
/// that we would read as something else.
pub(in crate::import) fn translated(pattern: &str, end: &str) -> Option<String> {
    let mut out = String::new();
    let mut rest = pattern;
    let mut depth = 0;
    let mut follows_repeat = false;
    while let Some(c) = rest.chars().next() {
        rest = &rest[c.len_utf8()..];
        match c {
            '\\' => rest = escape(rest, depth > 0, end, &mut out),
            '+' if follows_repeat => return None,
            '$' if depth == 0 => out += end,
            '(' if depth == 0 && flags(rest).contains(['U', 'd']) => return None,
            _ => {
                depth += i32::from(c == '[') - i32::from(c == ']' && depth > 0);
                out.push(c);
            }
        }
        follows_repeat = depth == 0 && matches!(c, '*' | '+' | '?');
    }
    Some(out)
}

/// The flags of a group. `rest` is the text after its opening bracket.
fn flags(rest: &str) -> &str {
    let flags = rest.strip_prefix('?').and_then(|it| it.split(|c: char| !c.is_alphabetic()).next());
    flags.unwrap_or_default()
}

/// Whether `pattern` turns on `flag` anywhere.
pub(in crate::import) fn has_flag(pattern: &str, flag: char) -> bool {
    pattern.split('(').skip(1).any(|rest| flags(rest).contains(flag))
}

/// Translates one escape. `rest` is the text after its backslash. Returns the text after the escape.
fn escape<'a>(rest: &'a str, in_class: bool, end: &str, out: &mut String) -> &'a str {
    let Some(c) = rest.chars().next() else {
        out.push('\\');
        return rest;
    };
    let after = &rest[c.len_utf8()..];
    let is_it =
        |name: &str| name.starts_with(c.to_ascii_lowercase()) && after.starts_with(&name[1..]);
    if let Some((name, inside)) = CLASSES.iter().find(|(name, _)| is_it(name)) {
        *out += &match (c.is_uppercase(), in_class) {
            (true, _) => format!("[^{inside}]"),
            (false, true) => inside.to_string(),
            (false, false) => format!("[{inside}]"),
        };
        return &rest[name.len()..];
    }
    match c {
        'Q' => {
            let (text, after) = after.split_once(r"\E").unwrap_or((after, ""));
            *out += &regex::escape(text);
            return after;
        }
        'Z' => *out += end,
        'R' => *out += r"(?:\r\n|[\n\r])",
        'v' => *out += r"[\n\x0B\f\r]",
        _ if matches!(c, '<' | '>') || !c.is_ascii() => out.push(c),
        _ => out.extend(['\\', c]),
    }
    after
}

/// `pattern` in our syntax, anchored at both ends.
pub(in crate::import) fn whole(pattern: &str) -> Option<String> {
    let ours = translated(pattern, "$")?;
    Some(if ours.contains('|') { format!("^(?:{ours})$") } else { format!("^{ours}$") })
}

/// A pattern that matches just these names.
pub(in crate::import) fn any_of(names: &[impl AsRef<str>]) -> String {
    let names: Vec<_> = names.iter().map(|name| regex::escape(name.as_ref())).collect();
    format!("^({})$", names.join("|"))
}

/// How many groups a translated pattern has, or `None` if it is not well formed.
pub(in crate::import) fn groups(ours: &str) -> Option<usize> {
    Some(regex_syntax::parse(ours).ok()?.properties().explicit_captures_len())
}

/// The glob that matches the names that `pattern` matches as a whole, if there is one.
pub(in crate::import) fn glob(pattern: &str) -> Option<String> {
    let mut all = alternatives(&tree(pattern)?, true)?;
    Some(if all.len() == 1 { all.remove(0) } else { format!("{{{}}}", all.join(",")) })
}

/// The names that `pattern` matches, if they are few. A bare dot is taken to mean a dot.
pub(in crate::import) fn names(pattern: &str) -> Option<Vec<String>> {
    alternatives(&tree(pattern)?, false)
}

fn tree(pattern: &str) -> Option<Hir> {
    let mut parser = regex_syntax::ParserBuilder::new().unicode(false).utf8(false).build();
    parser.parse(&translated(pattern, "$")?).ok()
}

/// The recursion is bounded, because the parser limits the depth of the tree.
fn alternatives(tree: &Hir, as_globs: bool) -> Option<Vec<String>> {
    let of = |tree| alternatives(tree, as_globs);
    let is_any = |tree: &Hir| match tree.kind() {
        HirKind::Class(Class::Bytes(class)) => {
            class.iter().map(|it| it.len()).sum::<usize>() >= 255
        }
        _ => false,
    };
    let chained = |all: Vec<String>, next: Option<Vec<String>>| {
        let next = next.filter(|next| all.len() * next.len() <= MAX_ALTERNATIVES)?;
        let pairs = all.iter().flat_map(|a| next.iter().map(move |b| format!("{a}{b}")));
        pairs.map(|it| (it.len() < 1024).then(|| it.replace("**", "*"))).collect::<Option<Vec<_>>>()
    };
    let one = |text: String| Some(vec![text]);
    match tree.kind() {
        HirKind::Empty => one(String::new()),
        HirKind::Look(_) if tree.properties().look_set().contains_anchor() => one(String::new()),
        HirKind::Look(_) => None,
        HirKind::Literal(literal) => {
            let text = str::from_utf8(&literal.0).ok()?;
            let is_special = |c| as_globs && r"*?[]{},\".contains(c);
            let escaped = |c: char| if is_special(c) { format!(r"\{c}") } else { c.into() };
            one(text.chars().map(escaped).collect())
        }
        HirKind::Class(_) if is_any(tree) => one(if as_globs { "?" } else { "." }.into()),
        HirKind::Class(class) => class_alternatives(class, as_globs),
        HirKind::Capture(group) => of(&group.sub),
        HirKind::Concat(parts) => parts.iter().map(of).try_fold(vec![String::new()], chained),
        HirKind::Alternation(parts) => {
            Some(parts.iter().map(of).collect::<Option<Vec<_>>>()?.concat())
                .filter(|it| it.len() <= MAX_ALTERNATIVES)
        }
        HirKind::Repetition(repeat) => {
            let times =
                |count| (0..count).map(|_| of(&repeat.sub)).try_fold(vec![String::new()], chained);
            match repeat.max {
                None if as_globs && is_any(&repeat.sub) && repeat.min < 64 => {
                    chained(times(repeat.min)?, one("*".into()))
                }
                Some(max @ ..64) => {
                    Some((repeat.min..=max).map(times).collect::<Option<Vec<_>>>()?.concat())
                }
                _ => None,
            }
        }
    }
}

fn class_alternatives(class: &Class, as_globs: bool) -> Option<Vec<String>> {
    let mut class = match class {
        Class::Bytes(class) => class.clone(),
        Class::Unicode(class) => class.to_byte_class()?,
    };
    if !as_globs {
        let bytes = class.iter().flat_map(|range| range.start()..=range.end());
        return class.is_ascii().then(|| bytes.map(|byte| char::from(byte).into()).collect());
    }
    let mut text = String::from("[");
    if !class.is_ascii() {
        class.negate();
        text.push('!');
    }
    for (start, end) in class.iter().map(|it| (char::from(it.start()), char::from(it.end()))) {
        if ![start, end].iter().all(|c| c.is_ascii_alphanumeric() || "._ ".contains(*c)) {
            return None;
        }
        text += &if start == end { start.into() } else { format!("{start}-{end}") };
    }
    Some(vec![text + "]"])
}
