//! Replaces the content, or parts of it.

use std::borrow::Cow;
use std::io::Write;
use std::sync::Arc;

use regex::{CaptureLocations, Match, Regex};
use schemars::JsonSchema;
use serde::Deserialize;

use super::replacement::{self, Part};
use crate::flow::{Code, Diagnostic, Pattern, Template};
use crate::model::ContentType;
use crate::processor::{
    Config, Gives, Item, Processor, Relationship, Result, Route, Setup, Spec, Transform, text,
};

/// Replaces the whole content, or each match of a regular expression.
///
/// Give `text`; or `pattern` and `replacement`; or `prepend`, `append` or both. For `pattern` or
/// `lines` the content must be UTF-8, of 64 MiB at most, and a byte-order mark is left out.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ReplaceText {
    /// The new content.
    text: Option<Template>,
    /// The regular expression to look for.
    pattern: Option<Pattern>,
    /// What to put in place of each match. `$1` or `$name` is a group, `$0` the whole match and `$$`
    /// a dollar sign. A `$` in an expression's result is ordinary text.
    replacement: Option<Template>,
    /// Text to put before the content.
    prepend: Option<Template>,
    /// Text to put after the content.
    append: Option<Template>,
    /// Work on each of these lines separately, instead of on the whole content. A `pattern` sees the
    /// line with its line end. `text` and `append` are written before the line end.
    lines: Option<Lines>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
enum Lines {
    All,
    First,
    Last,
    ExceptFirst,
    ExceptLast,
}

impl Lines {
    /// Each line of `text` with its line end, and whether it is one of these.
    fn of(self, text: &str) -> impl Iterator<Item = (&str, bool)> {
        let mut rest = text;
        std::iter::from_fn(move || {
            let is_first = rest.len() == text.len();
            let line = rest;
            let end = match line.find(['\n', '\r']) {
                Some(at) if line[at..].starts_with("\r\n") => at + 2,
                end => end.map_or(line.len(), |at| at + 1),
            };
            rest = &line[end..];
            let is_chosen = match self {
                Self::All => true,
                Self::First => is_first,
                Self::Last => rest.is_empty(),
                Self::ExceptFirst => !is_first,
                Self::ExceptLast => !rest.is_empty(),
            };
            (end > 0).then_some((&line[..end], is_chosen))
        })
    }
}

impl Config for ReplaceText {
    const TYPE: &str = "ReplaceText";
    const EXAMPLE: &str = r#"
pattern: '(\d{4})\d{8}(\d{4})'
replacement: "$1********$2"
"#;

    fn describe(&self) -> Spec {
        // The text may spell out any format.
        let success = Relationship::success().gives(Gives::Unknown);
        let templates = [&self.text, &self.replacement, &self.prepend, &self.append];
        let mut spec = Spec::transform([success]).evaluates(templates.into_iter().flatten());
        spec.adds_no_lines =
            self.replacement.as_ref().is_some_and(|it| !it.source().contains(['\n', '\r', '{']));
        let reads_text = self.pattern.is_some() || self.lines.is_some();
        if reads_text { spec.takes(ContentType::Text) } else { spec }
    }

    fn mistakes(&self) -> Vec<Diagnostic> {
        let surrounds = self.prepend.is_some() || self.append.is_some();
        let (code, message) = match (&self.text, &self.pattern, &self.replacement) {
            (None, None, None) if surrounds => return Vec::new(),
            _ if surrounds => {
                (Code::BadValue, "`prepend` and `append` cannot go with `text` or `pattern`")
            }
            (Some(_), None, None) => return Vec::new(),
            (None, Some(pattern), Some(replacement)) => {
                return unknown_groups(pattern, replacement);
            }
            (Some(_), ..) => (Code::BadValue, "`text` cannot go with `pattern` or `replacement`"),
            (None, Some(_), None) => (Code::MissingKey, "`pattern` needs `replacement`"),
            (None, None, Some(_)) => (Code::MissingKey, "`replacement` needs `pattern`"),
            _ => (Code::MissingKey, "ReplaceText needs `text`, or `pattern` and `replacement`"),
        };
        vec![Diagnostic::error(code, message)]
    }

    fn build(self: Arc<Self>, _: &Setup) -> Box<dyn Processor> {
        match (&self.pattern, &self.replacement) {
            (Some(pattern), Some(replacement)) => {
                let regex = pattern.regex().clone();
                let parts = replacement::parts(replacement, &regex);
                Arc::new(Matches { regex, parts, lines: self.lines }).into_processor()
            }
            _ if self.text.is_none() || self.lines.is_some() => self.into_processor(),
            _ => Arc::new(Whole(self.text.clone().unwrap_or(Template::fixed("")))).into_processor(),
        }
    }
}

fn unknown_groups(pattern: &Pattern, replacement: &Template) -> Vec<Diagnostic> {
    let unknown = |part| match part {
        Part::Group(number) if number >= pattern.regex().captures_len() => Some(
            Diagnostic::error(Code::BadValue, format!("`pattern` has no group for `${number}`"))
                .at(replacement.span())
                .help(format!("write `$${number}` for the text itself")),
        ),
        _ => None,
    };
    replacement::parts(replacement, pattern.regex()).into_iter().filter_map(unknown).collect()
}

/// For `prepend` and `append`, and for `text` with `lines`.
impl Transform for ReplaceText {
    fn apply(&self, item: &mut Item) -> Result<Route> {
        let context = item.context();
        let mut out = item.writer();
        let [text, before, after] = [&self.text, &self.prepend, &self.append]
            .map(|it| it.as_ref().map(|template| template.eval(&context)).transpose());
        let text = text?;
        let before = before?.unwrap_or_default();
        let after = after?.unwrap_or_default();
        if let Some(lines) = self.lines {
            for (line, is_chosen) in lines.of(text::decode(&item.read()?)?) {
                let (old, end) = line.split_at(line.trim_end_matches(['\n', '\r']).len());
                let new = [&*before, text.as_deref().unwrap_or(old), &*after, end];
                let pieces = if is_chosen { &new[..] } else { &[line] };
                pieces.iter().try_for_each(|piece| out.write_all(piece.as_bytes()))?;
            }
        } else {
            out.write_all(before.as_bytes())?;
            std::io::copy(&mut item.stream(), &mut out)?;
            out.write_all(after.as_bytes())?;
        }
        let content = item.finish(out)?;
        item.set_content(content);
        Ok(Route::SUCCESS)
    }
}

struct Whole(Template);

impl Transform for Whole {
    fn apply(&self, item: &mut Item) -> Result<Route> {
        item.with_scratch(String::new, |item, text| {
            text.clear();
            self.0.eval_into(&item.context(), text)?;
            let content = item.write(text.as_bytes())?;
            item.set_content(content);
            Ok(Route::SUCCESS)
        })
    }
}

struct Matches {
    regex: Regex,
    parts: Vec<Part>,
    lines: Option<Lines>,
}

impl Transform for Matches {
    fn apply(&self, item: &mut Item) -> Result<Route> {
        item.with_scratch(|| self.regex.capture_locations(), |item, it| self.replace(item, it))?;
        Ok(Route::SUCCESS)
    }
}

impl Matches {
    fn replace(&self, item: &mut Item, places: &mut CaptureLocations) -> Result<()> {
        let content = item.read()?;
        let context = item.context();
        let text = text::decode(&content)?;
        let mut matches = self.regex.find_iter(text).peekable();
        if self.lines.is_none() && matches.peek().is_none() && text.len() == content.len() {
            return Ok(());
        }
        let mut values = Vec::new();
        for part in &self.parts {
            if let Part::Value(value) = part {
                values.push(value.eval(&context)?);
            }
        }
        let mut out = item.writer();
        match self.lines {
            None => self.write(text, matches, &values, places, &mut out)?,
            Some(lines) => {
                for (line, is_chosen) in lines.of(text) {
                    let matches = self.regex.find_iter(line).take_while(|_| is_chosen);
                    self.write(line, matches, &values, places, &mut out)?;
                }
            }
        }
        let replaced = item.finish(out)?;
        item.set_content(replaced);
        Ok(())
    }

    /// Writes `text` with each of `matches` replaced.
    #[inline]
    fn write<'t>(
        &self,
        text: &'t str,
        matches: impl Iterator<Item = Match<'t>>,
        values: &[Cow<str>],
        places: &mut CaptureLocations,
        out: &mut impl Write,
    ) -> Result<()> {
        let has_groups = self.parts.iter().any(|part| matches!(part, Part::Group(_)));
        let mut copied = 0;
        for found in matches {
            out.write_all(&text.as_bytes()[copied..found.start()])?;
            if has_groups {
                self.regex.captures_read_at(places, text, found.start());
            }
            let mut values = values.iter();
            for part in &self.parts {
                let piece = match part {
                    Part::Text(fixed) => Some(fixed.as_str()),
                    Part::Group(number) => places.get(*number).map(|(from, to)| &text[from..to]),
                    Part::Value(_) => values.next().map(|value| &**value),
                };
                out.write_all(piece.unwrap_or_default().as_bytes())?;
            }
            copied = found.end();
        }
        Ok(out.write_all(&text.as_bytes()[copied..])?)
    }
}
