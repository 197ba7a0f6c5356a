//! Lines in which each column has a fixed number of characters.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use super::ShortRows;
use super::chunks::Chunker;
use super::csv::GAP;
use super::footer::Footer;
use super::token::Token;
use crate::flow::words::{counted, quoted};
use crate::record::row::Cell;
use crate::record::{Layout, Record};

/// The options of a reader of fixed widths.
#[derive(Debug)]
pub(super) struct Columns {
    pub layout: Arc<Layout>,
    pub widths: Vec<usize>,
    pub trims: bool,
    pub comment: Option<Token>,
    /// How many lines are above the first record.
    pub top_lines: u64,
    pub skip_last: usize,
    pub short_rows: Option<ShortRows>,
}

impl Columns {
    /// Reads up to the first record.
    pub fn open(&self, chunker: &mut Chunker) -> io::Result<()> {
        chunker.skip_lines(self.top_lines)?;
        // An excerpt has no footer.
        let is_excerpt = chunker.peek(None)?.0.starts_with(GAP);
        chunker.footer = Footer::new(self.skip_last, self.comment).filter(|_| !is_excerpt);
        Ok(())
    }

    pub fn is_comment(&self, rest: &str) -> bool {
        self.comment.is_some_and(|sign| sign.starts(rest.as_bytes()))
    }

    /// Fills `record` from the bytes `line` of its input.
    pub fn read(&self, line: Range<usize>, record: &mut Record) -> Result<(), String> {
        let whole = &record.input[line.clone()];
        let is_ascii = whole.is_ascii();
        let mut start = line.start;
        let mut rest = whole;
        for (column, &width) in self.widths.iter().enumerate() {
            let end = if is_ascii {
                Some(width).filter(|it| *it <= rest.len())
            } else {
                rest.char_indices().map(|(at, _)| at).chain([rest.len()]).nth(width)
            };
            let (text, after) = rest.split_at(end.unwrap_or(rest.len()));
            if end.is_none() && !self.may_end_in(column, text) {
                let help = if self.short_rows.is_none() { ShortRows::HELP } else { "" };
                return Err(self.wrong_length(whole) + help);
            }
            let kept = if self.trims { text.trim_ascii() } else { text };
            let first =
                start + if self.trims { text.len() - text.trim_ascii_start().len() } else { 0 };
            record.cells.push(Cell::text(first..first + kept.len()));
            start += text.len();
            rest = after;
        }
        if !rest.trim_ascii().is_empty() {
            let (length, rest) = (self.wrong_length(whole), quoted(rest.trim_ascii()));
            return Err(format!("{length}, so {rest} is in no column"));
        }
        record.set_layout(&self.layout);
        Ok(())
    }

    /// Whether a line may end with `text`, before `column` does.
    fn may_end_in(&self, column: usize, text: &str) -> bool {
        // Editors drop the spaces at the end of a line. A value that is set to the right has none.
        let is_cut = text.starts_with(' ') && !text.trim_ascii().is_empty();
        match self.short_rows {
            Some(stated) => stated == ShortRows::Pad,
            None => column + 1 == self.widths.len() && !is_cut,
        }
    }

    fn wrong_length(&self, line: &str) -> String {
        let characters = counted(line.chars().count(), "character");
        format!("it has {characters}, and `widths` add up to {}", self.widths.iter().sum::<usize>())
    }
}
