//! Regular expressions, globs and JSON paths, checked as the flow is loaded.

use std::path::Path;
use std::sync::OnceLock;

use globset::{GlobBuilder, GlobSet};
use regex::{Regex, RegexBuilder};
use regex_syntax::hir::{Class, Hir, HirKind};
use serde::{Deserialize, Deserializer, Serialize};

use super::text_schema;
use crate::expr::json;
use crate::flow::read::{Here, Text};
use crate::flow::{Code, Diagnostic, Name};

/// The longest glob or JSON path, in bytes.
const MAX_PATH_BYTES: usize = 1024;
/// The greatest [`weight`] of a regular expression, which then compiles to some 10 MB.
const MAX_REGEX_WEIGHT: u64 = 200_000;

/// A regular expression.
#[derive(Clone, Debug, Default)]
pub struct Pattern {
    text: String,
    /// Compiling can take a millisecond and half a megabyte, and a check has no need of it.
    regex: OnceLock<Regex>,
    groups: Vec<(Name, bool)>,
}

impl Pattern {
    /// The pattern for a text that [`Self::as_str`] gave.
    pub(crate) fn of_checked(text: &str) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// The pattern as it was written.
    pub(crate) fn as_str(&self) -> &str {
        &self.text
    }

    /// The compiled form.
    pub fn regex(&self) -> &Regex {
        self.regex.get_or_init(|| {
            // `.` and `$` must treat a CRLF as they do a line feed.
            let built = RegexBuilder::new(&self.text).crlf(true).size_limit(usize::MAX).build();
            built.expect("it has been parsed and weighed")
        })
    }

    /// The named groups, each with whether it takes part in every match.
    pub fn groups(&self) -> impl Iterator<Item = (&Name, bool)> {
        self.groups.iter().map(|(name, always)| (name, *always))
    }

    fn read(here: &Here) -> Option<Self> {
        let text = here.text("a regular expression", Text::Open)?;
        // Offsets in filled-in text say nothing about the file.
        let is_as_written = here.node.text() == Some(&text);
        let place = |range| if is_as_written { here.within(range) } else { here.node.span };
        let refuse = |why: String, span| {
            let message = format!("{} is not a regular expression: {why}", here.subject());
            here.report(Diagnostic::error(Code::BadValue, message).at(span));
        };
        let tree = regex_syntax::parse(&text).map_err(|error| {
            let (why, span) = match &error {
                regex_syntax::Error::Parse(error) => (error.kind().to_string(), error.span()),
                regex_syntax::Error::Translate(error) => (error.kind().to_string(), error.span()),
                other => return refuse(other.to_string(), here.node.span),
            };
            refuse(why, place(span.start.offset..span.end.offset));
        });
        let tree = tree.ok()?;
        if weight(&tree) > MAX_REGEX_WEIGHT {
            let message = format!("{} is too large a regular expression", here.subject());
            let help = "use smaller repeat counts, or write `[A-Za-z0-9_]` for `\\w`, which covers all of Unicode";
            here.report(Diagnostic::error(Code::BadValue, message).help(help));
            return None;
        }
        let mut groups = Vec::new();
        named_groups(&tree, true, &mut groups);
        let group = |(name, always): (&str, bool)| {
            let at = text.find(&format!("<{name}>")).map_or(0, |at| at + 1);
            (Name::new(name.into(), place(at..at + name.len())), always)
        };
        let groups = groups.into_iter().map(group).collect();
        Some(Self { text: text.into_owned(), regex: OnceLock::new(), groups })
    }
}

/// Finds the named groups, and whether no match can avoid each. The parser has bounded the depth.
fn named_groups<'a>(tree: &'a Hir, always: bool, found: &mut Vec<(&'a str, bool)>) {
    let always = match tree.kind() {
        HirKind::Capture(group) => {
            found.extend(group.name.as_deref().map(|name| (name, always)));
            always
        }
        HirKind::Repetition(repeat) => always && repeat.min > 0,
        HirKind::Alternation(_) => false,
        _ => always,
    };
    tree.kind().subs().iter().for_each(|part| named_groups(part, always, found));
}

/// About how many states it compiles to.
fn weight(tree: &Hir) -> u64 {
    let parts = tree.kind().subs().iter().map(weight).fold(1, u64::saturating_add);
    match tree.kind() {
        HirKind::Literal(literal) => literal.0.len() as u64,
        HirKind::Class(Class::Unicode(class)) => class.ranges().len().max(1) as u64,
        HirKind::Repetition(it) => parts.saturating_mul(it.max.unwrap_or(it.min).max(1).into()),
        _ => parts,
    }
}

impl<'de> Deserialize<'de> for Pattern {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let here = Here::deserialize(deserializer)?;
        Ok(Self::read(&here).unwrap_or_else(|| {
            here.cx.guess();
            Self::default()
        }))
    }
}

text_schema!(Pattern, "regular-expression");

/// A pattern for files, such as `*.json`, `{a,b}-??.csv` or `2026/**/*.log`. A letter matches in
/// either case, unless it stands in brackets.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(transparent)]
pub struct Glob {
    text: String,
    #[serde(skip)]
    matcher: GlobSet,
}

impl Glob {
    /// A property's default.
    ///
    /// # Panics
    /// If `text` is not a glob.
    pub fn fixed(text: &'static str) -> Self {
        Self::parse(text).expect("a built-in glob compiles")
    }

    /// Whether it matches the file at `relative`, a path below the folder that is searched. A glob
    /// with a `/` is held to that whole path, and one without to the last name in it.
    pub fn matches(&self, relative: &Path) -> bool {
        match relative.file_name() {
            Some(name) if !self.text.contains('/') => self.matcher.is_match(name),
            _ => self.matcher.is_match(relative),
        }
    }

    /// The pattern as it was written.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    fn parse(text: &str) -> Result<Self, Option<String>> {
        short_enough(text)?;
        let build = |text: &str| GlobBuilder::new(text).literal_separator(true).build();
        let glob = build(text).and_then(|_| build(&in_either_case(text)));
        let matcher = glob.and_then(|glob| GlobSet::builder().add(glob).build());
        Ok(Self { text: text.into(), matcher: matcher.map_err(|error| error.kind().to_string())? })
    }
}

/// Spells out both cases of each letter outside brackets. The library's own option would fold
/// `[A-Z]` too, and no letter beyond ASCII.
fn in_either_case(glob: &str) -> String {
    let mut spelled = String::new();
    let mut rest = glob;
    while let Some(first) = rest.chars().next() {
        let len = match first {
            '\\' => 1 + rest[1..].chars().next().map_or(0, char::len_utf8),
            '[' => {
                // The first member of a class may be a `]`.
                let members = if rest[1..].starts_with(['!', '^']) { 2 } else { 1 };
                let close = rest[members..].char_indices().skip(1).find(|it| it.1 == ']');
                close.map_or(rest.len(), |(at, _)| members + at + 1)
            }
            _ => first.len_utf8(),
        };
        let lower = first.to_lowercase().to_string();
        let upper = first.to_uppercase().to_string();
        if lower == upper {
            spelled += &rest[..len];
        } else {
            spelled += &format!("{{{lower},{upper},{first}}}");
        }
        rest = &rest[len..];
    }
    spelled
}

impl<'de> Deserialize<'de> for Glob {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Here::deserialize(deserializer)?.parse("a glob", Self::parse).unwrap_or_default())
    }
}

text_schema!(Glob, "glob");

/// A JSONPath query (RFC 9535), such as `$.items[*].id`.
#[derive(Clone, Debug, Default)]
pub(crate) struct JsonPath {
    text: String,
    compiled: json::Path,
}

impl JsonPath {
    /// The compiled form.
    pub fn compiled(&self) -> &json::Path {
        &self.compiled
    }

    /// The query as it was written.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    fn parse(text: &str) -> Result<Self, Option<String>> {
        short_enough(text)?;
        let compiled = json::Path::parse(text).map_err(|why| {
            if !text.starts_with('$') || text.starts_with("${") {
                return "a path starts with `$`, as in `$.id`, and holds no expression".into();
            }
            format!(
                "{why}; write a path as `$.items[0].id`, or `$['odd name']` for an unusual name"
            )
        })?;
        Ok(Self { text: text.into(), compiled })
    }
}

impl<'de> Deserialize<'de> for JsonPath {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Here::deserialize(deserializer)?.parse("a JSON path", Self::parse).unwrap_or_default())
    }
}

text_schema!(JsonPath, "json-path");

fn short_enough(text: &str) -> Result<(), Option<String>> {
    if text.len() > MAX_PATH_BYTES {
        return Err(Some(format!("the limit is {MAX_PATH_BYTES} bytes")));
    }
    Ok(())
}
