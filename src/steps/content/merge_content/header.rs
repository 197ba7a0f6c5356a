//! The rows at the start of a member, and whether they repeat the header of its bin.

use crate::flow::words::quoted;
use crate::processor::{Error, Result};

const DELIMITERS: &[u8] = b",;\t|";

/// How sure it is that a member has a header.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Evidence {
    /// The member is some text.
    None,
    /// It is CSV, which mostly has one.
    Csv,
    /// The flow says so.
    Stated,
}

pub(super) struct Header {
    /// Its bytes, with its line end.
    pub len: usize,
    /// Without quotes, and with a line feed between its rows.
    text: Vec<u8>,
    evidence: Evidence,
    last: Row,
    /// The row below it.
    next: Row,
}

#[derive(Default)]
struct Row {
    /// Without quotes.
    text: Vec<u8>,
    cells: usize,
    has_value: bool,
    /// Whether a space follows a delimiter, as it does in prose.
    is_spaced: bool,
    is_ended: bool,
}

impl Header {
    /// The first `count` lines of a piece of SplitText, to which quotes mean nothing.
    pub fn of_lines(head: &[u8], count: u64) -> Self {
        let len =
            head.split_inclusive(|byte| *byte == b'\n').take(count as usize).flatten().count();
        let text = head[..len].trim_ascii_end().into();
        Self { len, text, evidence: Evidence::Stated, last: Row::default(), next: Row::default() }
    }

    /// The first `count` rows of `head`, after any empty lines and with Excel's `sep=` line.
    pub fn of_rows(head: &[u8], count: u64, evidence: Evidence) -> Self {
        let mut rest = &head[head.iter().take_while(|byte| b"\r\n".contains(byte)).count()..];
        let count = count.max(1 + u64::from(rest.starts_with(b"sep=")));
        let mut text = Vec::new();
        let mut last = Row::default();
        for _ in 0..count.min(head.len() as u64) {
            if last.is_ended {
                text.push(b'\n');
            }
            last = Row::read(&mut rest);
            text.extend(&last.text);
        }
        let len = head.len() - rest.len();
        let next = Row::read(&mut rest);
        let is_table = last.cells > 1 && last.cells == next.cells && !last.is_spaced;
        let looks = is_table && !last.has_value && next.has_value;
        let evidence = evidence.max(if looks { Evidence::Csv } else { Evidence::None });
        Self { len, text, evidence, last, next }
    }

    pub fn is_csv(&self) -> bool {
        self.evidence >= Evidence::Csv
    }

    /// Whether these rows repeat the header `first`, and so are not data. Fails if they are a different
    /// header, or if they could be either.
    pub fn repeats(&self, first: &Self) -> Result<bool> {
        let is_stated = self.evidence == Evidence::Stated;
        let is_same = self.text == first.text;
        let shown = |header: &Self| quoted(&String::from_utf8_lossy(&header.text));
        if is_same && (self.is_csv() || first.is_csv()) {
            let is_title = self.next.cells > self.last.cells && self.next.text == first.next.text;
            return match (self.last.has_value, self.next.text.is_empty()) {
                _ if is_stated => Ok(true),
                (true, true) => Ok(false),
                (false, _) if !is_title => Ok(self.last.is_ended || first.last.is_ended),
                _ => Err(Error::BadData(format!(
                    "this file and the first in its bin both start with {}, which may or may not \
                     be a header; set `header`, or use MergeRecord",
                    shown(self)
                ))),
            };
        }
        // Below a row of names, a row with a number is data if it has as many cells, and no name.
        let [ours, theirs] = [self, first].map(|it| it.text.split(|it| DELIMITERS.contains(it)));
        let shares_name = ours.zip(theirs).any(|(ours, theirs)| ours == theirs && !ours.is_empty());
        let is_unlike =
            !first.last.has_value && (shares_name || self.last.cells != first.last.cells);
        let is_header = self.last.is_ended && (!self.last.has_value || is_unlike);
        if is_stated || is_header && self.is_csv() && first.is_csv() {
            return Err(Error::BadData(format!(
                "its header is {}, and that of its bin is {}; use MergeRecord, or set \
                 `header: false` if these rows are data",
                shown(self),
                shown(first)
            )));
        }
        Ok(false)
    }
}

impl Row {
    /// Takes a row off `rest`. Its delimiter is the first character that could be one.
    fn read(rest: &mut &[u8]) -> Self {
        let mut row = Self { cells: 1, ..Self::default() };
        let mut delimiter = None;
        let mut is_quoted = false;
        let mut cell = 0;
        while let Some(&byte) = rest.split_off_first() {
            match byte {
                // A quote inside a cell that does not start with one is ordinary text.
                b'"' if is_quoted || row.text.len() == cell => {
                    if is_quoted && rest.first() == Some(&b'"') {
                        row.text.extend(rest.split_off_first());
                    } else {
                        is_quoted = !is_quoted;
                    }
                }
                b'\r' | b'\n' if !is_quoted => {
                    *rest = rest.strip_prefix(b"\n").filter(|_| byte == b'\r').unwrap_or(rest);
                    row.is_ended = true;
                    break;
                }
                _ if !is_quoted
                    && DELIMITERS.contains(&byte)
                    && *delimiter.get_or_insert(byte) == byte =>
                {
                    row.has_value |= is_value(&row.text[cell..]);
                    row.is_spaced |= rest.starts_with(b" ");
                    row.text.push(byte);
                    row.cells += 1;
                    cell = row.text.len();
                }
                _ => row.text.push(byte),
            }
        }
        row.has_value |= is_value(&row.text[cell..]);
        row
    }
}

/// Whether `cell` is a number or a date.
fn is_value(cell: &[u8]) -> bool {
    let digits = cell.trim_ascii().strip_prefix(b"-").unwrap_or(cell.trim_ascii());
    digits.first().is_some_and(u8::is_ascii_digit)
        && digits.iter().all(|byte| b"0123456789+-.,:/ eETZ".contains(byte))
}
