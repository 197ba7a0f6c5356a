//! Regular expressions with Java's syntax and Java's way of stepping through matches.
//!
//! They run on `regex`, in linear time, unless they need look-around or back-references. Those run
//! on `fancy-regex`, which gives up past a limit.

mod translate;

use std::ops::Range;
use std::sync::OnceLock;

use self::translate::{Dialect, translate};
use super::EvalError;
use super::args::Compile;
use super::error::quote;

/// The most steps back that one search may take.
const MAX_BACKTRACKS: usize = 1_000_000;

/// A regex that finds parts of a text, or if it is `WHOLE` matches all of it.
#[derive(Clone, Debug)]
pub(super) struct Regex<const WHOLE: bool = false> {
    source: String,
    linear: Option<regex::Regex>,
    /// Java's `$` also matches before a final line end, which takes look-ahead. So a regex that has
    /// one is linear only for texts that do not end that way.
    minds_final_line_end: bool,
    backtracking: OnceLock<Result<fancy_regex::Regex, String>>,
}

/// The bytes of each group of one match, the whole first.
type Groups = Vec<Option<Range<usize>>>;

enum Engine<'r> {
    Linear(&'r regex::Regex),
    Backtracking(&'r fancy_regex::Regex),
}

impl<const WHOLE: bool> Compile for Regex<WHOLE> {
    fn compile(source: &str) -> Result<Self, String> {
        let refuse = |reason: &str| format!("{} is not a regex: {reason}", quote(source));
        let translated = translate(source, Dialect::Linear, WHOLE).map_err(refuse)?;
        let linear = (!translated.needs_backtracking).then(|| regex::Regex::new(&translated.text));
        // The last line has the reason; the others show a translation that the user never wrote.
        let linear = linear.transpose().map_err(|error| {
            refuse(error.to_string().lines().last().unwrap_or("").trim_start_matches("error: "))
        })?;
        let regex = Self {
            source: source.to_owned(),
            linear,
            minds_final_line_end: translated.minds_final_line_end,
            backtracking: OnceLock::new(),
        };
        regex.engine("").map_err(refuse)?;
        Ok(regex)
    }
}

impl<const WHOLE: bool> Regex<WHOLE> {
    fn engine(&self, text: &str) -> Result<Engine<'_>, &str> {
        if let Some(linear) = &self.linear
            && !(self.minds_final_line_end && text.ends_with(['\n', '\r']))
        {
            return Ok(Engine::Linear(linear));
        }
        let built = self.backtracking.get_or_init(|| {
            let translated = translate(&self.source, Dialect::Backtracking, WHOLE)?;
            let mut builder = fancy_regex::RegexBuilder::new(&translated.text);
            builder.backtrack_limit(MAX_BACKTRACKS).build().map_err(|error| error.to_string())
        });
        built.as_ref().map(Engine::Backtracking).map_err(String::as_str)
    }

    fn gave_up(&self, text: &str, reason: impl std::fmt::Display) -> EvalError {
        EvalError::new(format!("{} gave up on {}: {reason}", quote(&self.source), quote(text)))
    }

    pub fn is_match(&self, text: &str) -> Result<bool, EvalError> {
        match self.engine(text).map_err(|reason| self.gave_up(text, reason))? {
            Engine::Linear(regex) => Ok(regex.is_match(text)),
            Engine::Backtracking(regex) => regex.is_match(text).map_err(|e| self.gave_up(text, e)),
        }
    }
}

impl Regex {
    /// Visits the first `limit` matches. Unlike Rust, Java finds an empty match right after another.
    fn each_match(
        &self,
        text: &str,
        limit: usize,
        mut visit: impl FnMut(Range<usize>, &Groups) -> Result<(), EvalError>,
    ) -> Result<(), EvalError> {
        let engine = self.engine(text).map_err(|reason| self.gave_up(text, reason))?;
        let mut at = 0;
        let mut groups = Groups::new();
        let mut slots = None;
        for _ in 0..limit {
            groups.clear();
            match engine {
                Engine::Linear(regex) if regex.captures_len() == 1 => {
                    groups.push(regex.find_at(text, at).map(|found| found.range()));
                }
                Engine::Linear(regex) => {
                    let slots = slots.get_or_insert_with(|| regex.capture_locations());
                    if regex.captures_read_at(slots, text, at).is_some() {
                        groups.extend((0..slots.len()).map(|i| slots.get(i).map(|(a, b)| a..b)));
                    }
                }
                Engine::Backtracking(regex) => {
                    let found = regex.captures_from_pos(text, at);
                    let found = found.map_err(|error| self.gave_up(text, error))?;
                    groups.extend(found.iter().flat_map(|f| f.iter()).map(|g| Some(g?.range())));
                }
            }
            let Some(Some(whole)) = groups.first().cloned() else { break };
            visit(whole.clone(), &groups)?;
            at = match text[whole.end..].chars().next() {
                _ if !whole.is_empty() => whole.end,
                Some(next) => whole.end + next.len_utf8(),
                None => break,
            };
        }
        Ok(())
    }

    /// Replaces the first `limit` matches. In `with`, `$1` and `${name}` stand for groups.
    pub fn replace(&self, text: &str, with: &str, limit: usize) -> Result<String, EvalError> {
        let mut out = String::with_capacity(text.len());
        let mut copied = 0;
        self.each_match(text, limit, |whole, groups| {
            out.push_str(&text[copied..whole.start]);
            copied = whole.end;
            let bad = || {
                EvalError::not(with, "a valid replacement for this regex; write \\$ for a plain $")
            };
            let mut rest = with;
            while let Some(at) = rest.find(['\\', '$']) {
                out.push_str(&rest[..at]);
                let after = &rest[at + 1..];
                let (piece, length) = if rest[at..].starts_with('$') {
                    let (index, length) = self.group(after, groups.len()).ok_or_else(bad)?;
                    (groups[index].clone().map_or("", |range| &text[range]), length)
                } else {
                    let length = after.chars().next().ok_or_else(bad)?.len_utf8();
                    (&after[..length], length)
                };
                out.push_str(piece);
                EvalError::check_size(out.len())?;
                rest = &after[length..];
            }
            out.push_str(rest);
            EvalError::check_size(out.len())
        })?;
        Ok(out + &text[copied..])
    }

    /// The group that `text` starts by naming, and the length of that. A number takes digits for
    /// as long as it stays below `count`.
    fn group(&self, text: &str, count: usize) -> Option<(usize, usize)> {
        if let Some(rest) = text.strip_prefix('{') {
            let name = Some(rest.split_once('}')?.0);
            let index = match self.engine("").ok()? {
                Engine::Linear(regex) => regex.capture_names().position(|n| n == name),
                Engine::Backtracking(regex) => regex.capture_names().position(|n| n == name),
            };
            return Some((index?, name?.len() + "{}".len()));
        }
        let digits = text.bytes().take_while(u8::is_ascii_digit).count();
        (1..=digits)
            .map_while(|length| Some((text[..length].parse().ok().filter(|n| *n < count)?, length)))
            .last()
    }

    /// The pieces between the first `limit` matches. As in Java, empty ones at the end are dropped.
    pub fn split(&self, text: &str, limit: usize) -> Result<Vec<Range<usize>>, EvalError> {
        let mut pieces = Vec::new();
        let mut start = 0;
        self.each_match(text, limit, |whole, _| {
            if whole.end > 0 {
                pieces.push(start..whole.start);
                start = whole.end;
            }
            Ok(())
        })?;
        pieces.push(start..text.len());
        while !text.is_empty() && pieces.pop_if(|piece| piece.start == piece.end).is_some() {}
        Ok(pieces)
    }
}
