//! The blank lines that tell a reader how to read an excerpt.
//!
//! An excerpt has only invalid rows, which say little about their file and may mislead. So what was
//! found in the whole file is written below the header, in a line that any other reader takes for blank.

use super::habits::Habits;
use super::{CsvFile, DELIMITERS};
use crate::record::read::chunks::count_lines;
use crate::record::read::token::Token;

/// A blank line that an excerpt has above its first row, and wherever it leaves rows out. The rows
/// around it were not neighbours in the input, so a quoted cell cannot continue across it.
pub(in crate::record::read) const GAP: &[u8] = b" \t \t \t \t\n";
/// The line is a binary number with so many digits, in which a space is 0 and a tab is 1.
const DIGITS: usize = 40;

/// What was found in a file. Its line follows the first [`GAP`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::record::read) struct Pin {
    /// How many lines are above the gap. Content that was merged in front of the excerpt undoes the pin.
    lines: u64,
    /// Its place in [`DELIMITERS`].
    delimiter: usize,
    pub(super) habits: [bool; Habits::FOUND],
}

impl Pin {
    /// The pin of a `file` that has so many `lines` above its first row.
    pub fn of(file: &CsvFile, lines: u64) -> Self {
        let is_used = |(sign, _): &(u8, _)| Token::byte(*sign) == file.lexer.delimiter;
        let delimiter = DELIMITERS.iter().position(is_used).unwrap_or(0);
        Self { lines, delimiter, habits: file.habits.found() }
    }

    pub(super) fn delimiter(&self) -> Token {
        Token::byte(DELIMITERS[self.delimiter].0)
    }

    pub fn line(&self) -> String {
        let mut number = self.lines * DELIMITERS.len() as u64 + self.delimiter as u64;
        for habit in self.habits {
            number = 2 * number + u64::from(habit);
        }
        format!("{number:0DIGITS$b}\n").replace('0', " ").replace('1', "\t")
    }

    /// The pin below the `gap` in `text`, which starts at `line`.
    pub(super) fn below(gap: usize, text: &str, line: u64) -> Option<Self> {
        let digits = text[gap + GAP.len()..].lines().next()?;
        if digits.len() != DIGITS || !digits.trim_ascii().is_empty() {
            return None;
        }
        let mut number =
            u64::from_str_radix(&digits.replace(' ', "0").replace('\t', "1"), 2).ok()?;
        let mut habits = [false; Habits::FOUND];
        for habit in habits.iter_mut().rev() {
            *habit = number % 2 == 1;
            number /= 2;
        }
        let signs = DELIMITERS.len() as u64;
        let pin = Self { lines: number / signs, delimiter: (number % signs) as usize, habits };
        (pin.lines + 1 == line + count_lines(&text.as_bytes()[..gap])).then_some(pin)
    }
}
