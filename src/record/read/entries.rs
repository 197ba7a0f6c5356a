//! Reading a log by pattern, where an entry may go on over several lines, as a stack trace does.

use memchr::{memchr, memrchr};
use regex::Regex;

use super::chunks::count_lines;
use super::parser::Progress;
use super::pattern::{Captures, LinePattern};
use crate::flow::Pattern;
use crate::record::Record;

/// What the first line of an entry matches. As in a tailed log, only a line feed ends a line.
#[derive(Clone, Debug)]
pub(super) struct EntryStart(Regex);

impl EntryStart {
    pub fn new(pattern: &str) -> Self {
        Self(Pattern::of_checked(pattern).regex().clone())
    }

    /// How many of `bytes` are whole entries, when more may follow.
    pub fn cut(&self, bytes: &[u8]) -> usize {
        let mut end = memrchr(b'\n', bytes).unwrap_or(0);
        while let Some(before) = memrchr(b'\n', &bytes[..end]) {
            if self.0.is_match(&String::from_utf8_lossy(&bytes[before + 1..end])) {
                return before + 1;
            }
            end = before;
        }
        0
    }

    /// Reads the entry at `at`, unless that is blank.
    pub fn read(
        &self,
        pattern: &LinePattern,
        at: usize,
        record: &mut Record,
        captures: &mut Captures,
    ) -> Progress {
        let text = record.input;
        let line_end = |at| memchr(b'\n', &text.as_bytes()[at..]).map_or(text.len(), |it| at + it);
        let first_end = line_end(at);
        let mut end = first_end;
        while end + 1 < text.len() && !self.0.is_match(&text[end + 1..line_end(end + 1)]) {
            end = line_end(end + 1);
        }
        let next = text.len().min(end + 1);
        let lines = 1 + count_lines(&text.as_bytes()[at..end]);
        let end = first_end.max(at + text[at..end].trim_ascii_end().len());
        let outcome = if text[at..end].trim_ascii_start().is_empty() {
            Ok(false)
        } else if end == first_end {
            pattern.read(at..end, record, captures).map(|()| true)
        } else {
            read_lines(pattern, [at, first_end, end], record, captures).map(|()| true)
        };
        Progress { end, next, lines, outcome }
    }
}

/// A pattern for several lines is matched against the whole entry. With a pattern for one line, the
/// field at the end of the first line also gets the remaining lines.
fn read_lines(
    pattern: &LinePattern,
    [start, first_end, end]: [usize; 3],
    record: &mut Record,
    captures: &mut Captures,
) -> Result<(), String> {
    if pattern.find(start..end, record, captures).is_ok() {
        let found = || record.cells.iter().map(|it| &it.text).filter(|it| !it.is_empty());
        if found().any(|it| it.start < first_end) && found().any(|it| it.end > first_end) {
            return pattern.finish(record);
        }
    }
    record.clear();
    pattern.find(start..first_end, record, captures)?;
    let last = record.cells.iter_mut().filter(|it| it.text.end == first_end && first_end > start);
    let last = last.min_by_key(|it| it.text.start).ok_or(
        "the entry has several lines, so the pattern needs a field at the end of the first line",
    )?;
    last.text.end = end;
    pattern.finish(record)
}
