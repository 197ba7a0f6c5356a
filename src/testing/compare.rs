//! How what a tap saw differs from what a test expects.

use serde_json::Value;

use super::case::line;
use super::definition::Expected;
use super::stand_ins::Tapped;
use super::suite::bad_value;
use super::{given, json};
use crate::flow::Spanned;
use crate::flow::read::Context;
use crate::flow::words::{closest, counted, quoted, without_controls};
use crate::model::FlowFile;
use crate::processor::text;

/// The most lines of one kind in a failure: FlowFiles, differences, or lines of content.
const MOST_SHOWN: usize = 10;
/// How many characters of a line of content are shown, and how many of them before a difference.
const SHOWN_CHARS: usize = 100;
const LEADING_CHARS: usize = 30;

/// One reason why a test did not pass.
pub(crate) struct TestFailure {
    /// The line in the test file that the failure refers to.
    pub line: usize,
    /// A heading, and then indented details.
    pub text: String,
}

type Captured = (FlowFile, Option<Vec<u8>>);

/// All the FlowFiles that one tap should see.
pub(super) struct Expectation {
    /// Such as "`save` received".
    pub subject: String,
    pub line: usize,
    pub patterns: Vec<Pattern>,
    pub is_ordered: bool,
}

/// What one FlowFile should be like.
pub(super) struct Pattern {
    line: usize,
    /// Each with its value, or with none if it must be absent.
    attributes: Vec<(String, Option<String>)>,
    error: Option<String>,
    content: Content,
}

enum Content {
    Any,
    Exact(Vec<u8>),
    Json(Value),
}

impl Expectation {
    /// How many FlowFiles [`Self::failures`] needs to see.
    pub fn most_kept(&self) -> usize {
        self.patterns.len() + MOST_SHOWN
    }

    pub fn failures(&self, tapped: &Tapped) -> Vec<TestFailure> {
        let subject = &self.subject;
        let wanted = self.patterns.len();
        if tapped.count != wanted {
            let heading = format!("{subject} {}, not {wanted}", counted(tapped.count, "FlowFile"));
            let listed = tapped.kept.iter().zip(1..).map(|(it, number)| self.describe(it, number));
            return vec![failure(self.line, heading, shortened(listed.collect(), tapped.count))];
        }
        let found = self.pair(&tapped.kept);
        let compared = self.patterns.iter().zip(found).filter_map(|(pattern, at)| {
            let lines = pattern.differences(&tapped.kept[at]);
            let heading = format!("FlowFile {} of {wanted} that {subject} differs", at + 1);
            (!lines.is_empty()).then(|| failure(pattern.line, heading, lines))
        });
        compared.take(MOST_SHOWN).collect()
    }

    /// For each pattern, the FlowFile to compare it with. If order does not matter, the pairing
    /// with the most matches is chosen.
    fn pair(&self, found: &[Captured]) -> Vec<usize> {
        let all = 0..found.len();
        let fits =
            |pattern: usize, at: usize| self.patterns[pattern].differences(&found[at]).is_empty();
        if self.is_ordered || all.clone().all(|at| fits(at, at)) {
            return all.collect();
        }
        let matches = |pattern| all.clone().filter(|at| fits(pattern, *at)).collect();
        let fitting: Vec<Vec<_>> = all.clone().map(matches).collect();
        let mut owners = vec![None; found.len()];
        for pattern in all.clone() {
            assign(pattern, &fitting, &mut owners, &mut vec![false; found.len()]);
        }
        let mut spare = all.clone().filter(|at| owners[*at].is_none());
        let own = |pattern| owners.iter().position(|owner| *owner == Some(pattern));
        all.filter_map(|pattern| own(pattern).or_else(|| spare.next())).collect()
    }

    /// A FlowFile in one line, with the attributes that the test cares about.
    fn describe(&self, (flowfile, content): &Captured, number: usize) -> String {
        let named = |name: &str| {
            let mut names = self.patterns.iter().flat_map(|it| &it.attributes);
            name == "error.message" || names.any(|(named, _)| named == name)
        };
        let shown = flowfile.all_attributes().filter(|(name, _)| named(name));
        let shown = shown.map(|(name, value)| format!(", {name}: {}", quoted(&value)));
        let content = match content.as_deref().map(str::from_utf8) {
            Some(Ok(text)) => quoted(text),
            _ => format!("{} bytes", flowfile.content().len()),
        };
        format!("{number}. content: {content}{}", shown.collect::<String>())
    }
}

/// Assigns a matching FlowFile to `pattern`. To free one, other patterns may be reassigned.
fn assign(
    pattern: usize,
    fitting: &[Vec<usize>],
    owners: &mut [Option<usize>],
    tried: &mut [bool],
) -> bool {
    let mut candidates = fitting[pattern].iter().copied();
    let free = candidates.clone().find(|at| owners[*at].is_none());
    let found = free.or_else(|| {
        candidates.find(|at| {
            !std::mem::replace(&mut tried[*at], true)
                && owners[*at].is_some_and(|owner| assign(owner, fitting, owners, tried))
        })
    });
    found.inspect(|at| owners[*at] = Some(pattern)).is_some()
}

impl Pattern {
    pub fn read(expected: &Spanned<Expected>, cx: &Context) -> Self {
        let Expected { attributes, absent, error, content, json, file } = &**expected;
        let content = match given::bytes(expected, (content, json, file), cx) {
            None => Content::Any,
            Some(bytes) if json.is_none() => Content::Exact(bytes),
            Some(bytes) => Content::Json(serde_json::from_slice(&bytes).unwrap_or_else(|error| {
                cx.report(bad_value(format!("`json` cannot be compared: {error}"), expected));
                Value::Null
            })),
        };
        let present =
            attributes.iter().map(|(name, value)| (name.to_string(), Some(value.clone())));
        let absent = absent.iter().map(|name| (name.to_string(), None));
        let attributes = present.chain(absent).collect();
        Self { line: line(expected, cx), attributes, error: error.clone(), content }
    }

    fn differences(&self, (flowfile, content): &Captured) -> Vec<String> {
        let show = |value: Option<&str>| value.map_or("nothing".into(), quoted);
        let mut lines = Vec::new();
        for (name, expected) in &self.attributes {
            let found = flowfile.get(name);
            if found.as_deref() != expected.as_deref() {
                let names = flowfile.all_attributes().map(|(name, _)| name);
                let likely = closest(name, names).filter(|_| found.is_none());
                let likely = likely.map(|it| format!("; did you mean `{it}`?")).unwrap_or_default();
                let expected = show(expected.as_deref());
                let found = show(found.as_deref()) + &likely;
                lines.push(format!("attribute `{name}`: expected {expected}, found {found}"));
            }
        }
        let reason = flowfile.get("error.message");
        let lacks = |part: &&String| !reason.as_ref().is_some_and(|it| it.contains(*part));
        if let Some(part) = self.error.as_ref().filter(lacks) {
            let found = reason.as_deref().unwrap_or("nothing");
            lines.push(format!("error: expected {} in it, found {found}", quoted(part)));
        }
        lines.extend(match (&self.content, content) {
            (Content::Any, _) => Vec::new(),
            (_, None) => vec!["content: too large to compare".into()],
            (Content::Exact(expected), Some(found)) => content_differences(expected, found),
            (Content::Json(expected), Some(found)) => json_differences(expected, found),
        });
        lines
    }
}

fn json_differences(expected: &Value, found: &[u8]) -> Vec<String> {
    let mut lines = Vec::new();
    match text::decode(found).map(|text| (text, serde_json::from_str(text))) {
        Ok((_, Ok(found))) => json::differences("$", Some(expected), Some(&found), &mut lines),
        Ok((text, Err(error))) => {
            lines.push(format!("content: {} is not JSON: {error}", quoted(text)))
        }
        Err(error) => lines.push(error.to_string()),
    }
    let count = lines.len();
    shortened(lines, count)
}

/// The lines between the first and the last that differ.
fn content_differences(expected: &[u8], found: &[u8]) -> Vec<String> {
    if expected == found {
        return Vec::new();
    }
    let same = expected.iter().zip(found).take_while(|(a, b)| a == b).count();
    let (Ok(expected), Ok(found)) = (str::from_utf8(expected), str::from_utf8(found)) else {
        let sizes = format!("expected {} bytes, found {}", expected.len(), found.len());
        return vec![format!("content: {sizes}, which differ from byte {same}")];
    };
    let before = &expected[..expected.floor_char_boundary(same)];
    let start = before.rfind('\n').map_or(0, |at| at + 1);
    let line = before.matches('\n').count() + 1;
    let column = before[start..].chars().count() + 1;
    let [mut expected, mut found] =
        [expected, found].map(|text| text[start..].split_inclusive('\n').collect::<Vec<_>>());
    while expected.last().is_some() && expected.last() == found.last() {
        expected.pop();
        found.pop();
    }
    let side = |sign: char, lines: &[&str]| {
        let skips =
            std::iter::once(column.saturating_sub(LEADING_CHARS)).chain(std::iter::repeat(0));
        let shown =
            lines.iter().zip(skips).map(|(line, skip)| format!("{sign} {}", excerpt(line, skip)));
        shortened(shown.take(MOST_SHOWN).collect(), lines.len())
    };
    let heading = format!("content, from line {line} column {column} (- expected, + found):");
    [vec![heading], side('-', &expected), side('+', &found)].concat()
}

fn excerpt(line: &str, skip: usize) -> String {
    let mut chars = line.chars().skip(skip);
    let shown: String = chars.by_ref().take(SHOWN_CHARS).collect();
    let dots = |is_cut| if is_cut { "..." } else { "" };
    format!("{}{shown}{}", dots(skip > 0), dots(chars.next().is_some()))
}

/// The first few of `count` lines.
fn shortened(mut lines: Vec<String>, count: usize) -> Vec<String> {
    lines.truncate(MOST_SHOWN);
    if count > MOST_SHOWN {
        lines.push(format!("and {} more", count - MOST_SHOWN));
    }
    lines
}

fn failure(line: usize, heading: String, details: Vec<String>) -> TestFailure {
    let lines: Vec<_> = [heading].iter().chain(&details).map(|it| without_controls(it)).collect();
    TestFailure { line, text: lines.join("\n  ") }
}
