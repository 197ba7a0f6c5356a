//! The last lines of a text, which `skip_last` leaves out.

use memchr::memrchr2;

use super::token::Token;

/// The most lines in a footer. They are held in memory until the text ends.
pub(super) const MOST_LINES: usize = 1000;

#[derive(Clone, Copy)]
pub(super) struct Footer {
    /// Without comments, and without lines that have only spaces and delimiters.
    lines: usize,
    comment: Option<Token>,
}

impl Footer {
    pub fn new(lines: usize, comment: Option<Token>) -> Option<Self> {
        (lines > 0).then_some(Self { lines, comment })
    }

    /// Where the footer starts, if `bytes` are the end of the text.
    pub fn start(&self, bytes: &[u8]) -> usize {
        let mut left = self.lines;
        let mut end = bytes.len();
        while let Some(before) = memrchr2(b'\n', b'\r', &bytes[..end]) {
            left -= usize::from(has_content(&bytes[before + 1..end], self.comment));
            if left == 0 {
                return before + 1;
            }
            end = before;
        }
        0
    }
}

pub(super) fn has_content(line: &[u8], comment: Option<Token>) -> bool {
    let is_comment = comment.is_some_and(|sign| sign.starts(line));
    !is_comment && line.iter().any(|byte| !b" \t,;|\x1a".contains(byte))
}
