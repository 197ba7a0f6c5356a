//! The signs that a row is a title, a header or data.

use super::most;
use super::text::{is_common_name, is_no_value, is_value, is_year};

/// A row that is not blank.
pub(super) struct Row<'a> {
    pub index: usize,
    /// Without the spaces around them.
    pub cells: Vec<&'a str>,
    /// How many cells have text. The empty name that pandas and R give their first column counts too.
    pub filled: usize,
    /// How many cells there are up to the last with text.
    pub extent: usize,
    /// Whether a cell after the first starts with a space, as a word after a comma does in prose.
    pub is_spaced: bool,
    follows_blank: bool,
}

impl<'a> Row<'a> {
    pub fn new(index: usize, written: &'a [impl AsRef<str>], follows_blank: bool) -> Option<Self> {
        let cells: Vec<_> = written.iter().map(|it| it.as_ref().trim()).collect();
        let extent = 1 + cells.iter().rposition(|it| !it.is_empty())?;
        let mut filled = cells.iter().filter(|it| !it.is_empty()).count();
        if cells[0].is_empty() && filled + 1 == cells.len() {
            filled += 1;
        }
        let is_spaced = written[1..].iter().any(|it| it.as_ref().starts_with(' '));
        Some(Self { index, cells, filled, extent, is_spaced, follows_blank })
    }

    /// The cells that have text, each with its column.
    fn texts(&self) -> impl Iterator<Item = (usize, &'a str)> {
        self.cells.iter().copied().enumerate().filter(|(_, text)| !text.is_empty())
    }

    /// Whether it has no [value](is_value), other than years above columns of something else.
    pub fn has_only_names(&self, below: &[Row]) -> bool {
        let is_heading = |column: usize, text: &str| {
            is_year(text) && !below.is_empty() && !most(&entries(below, column), |it| is_year(it))
        };
        self.texts().all(|(column, text)| !is_value(text) || is_heading(column, text))
    }

    /// Whether most cells are common names of columns, each a different one.
    pub fn has_common_names(&self) -> bool {
        let is_repeat = |column: usize, text: &str| {
            self.cells[..column].iter().any(|it| it.eq_ignore_ascii_case(text))
        };
        let names = self.texts().filter(|(at, it)| is_common_name(it) && !is_repeat(*at, it));
        2 * names.count() > self.texts().count()
    }

    /// Whether each cell is a name such as `unit_price`. A title is written for people.
    pub fn is_code(&self) -> bool {
        let is_allowed = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'.');
        let is_name = |text: &str| text.bytes().all(is_allowed) && !is_value(text);
        self.filled == self.extent && self.texts().all(|(_, text)| is_name(text))
    }

    /// Whether its words all start with a capital or none does, and none is an id such as `A17`.
    pub fn has_one_style(&self) -> bool {
        let is_id = |text: &&str| !is_year(text) && text.matches(char::is_numeric).count() > 1;
        let has = |case: fn(char) -> bool| self.cells.iter().any(|it| it.starts_with(case));
        let is_mixed = has(char::is_uppercase) && has(char::is_lowercase);
        !is_mixed && !self.cells.iter().any(is_id)
    }

    pub fn is_remark(&self) -> bool {
        self.cells[0].starts_with("# ")
    }

    /// Whether a blank row is above it, in a table that has none between its other rows.
    pub fn is_set_apart(&self, below: &[Row]) -> bool {
        self.follows_blank && below.first().is_none_or(|next| !next.follows_blank)
    }

    /// Whether one of its texts comes again in the same column, as data does and a name does not.
    pub fn recurs(&self, below: &[Row]) -> bool {
        self.texts()
            .any(|(column, text)| below.iter().any(|it| it.cells.get(column) == Some(&text)))
    }

    /// Whether it has names such as `city`, above a column of words such as `Rome`.
    pub fn heads_capitals(&self, below: &[Row]) -> bool {
        let is_capital = |row: &Row, column: usize| {
            row.cells.get(column).is_some_and(|it| it.starts_with(char::is_uppercase))
        };
        let has_capitals = |column: usize| below.iter().all(|row| is_capital(row, column));
        self.is_code() && !below.is_empty() && (0..self.extent).any(has_capitals)
    }

    /// Whether it has a year next to the year after, as the header of a time series has.
    pub fn has_run_of_years(&self) -> bool {
        let year = |text: &str| text.parse::<u16>().ok().filter(|_| is_year(text));
        let are_next = |pair: &[&str]| Some(year(pair[0])?.abs_diff(year(pair[1])?) == 1);
        self.cells.windows(2).any(|pair| are_next(pair) == Some(true))
    }

    /// How many of its words stand above a column of [values](is_value). It is 0 if any word is like
    /// those in its column.
    pub fn words_above_values(&self, below: &[Row]) -> usize {
        let has_digit = |text: &str| text.contains(|c: char| c.is_ascii_digit());
        let mut count = 0;
        for (column, word) in self.texts().filter(|(_, text)| !is_value(text)) {
            let cells = entries(below, column);
            let all_have_digits = !cells.is_empty() && cells.iter().all(|it| has_digit(it));
            if cells.contains(&word) {
                return 0;
            } else if most(&cells, |it| is_value(it)) {
                count += usize::from(!is_no_value(word));
            } else if has_digit(word) && all_have_digits {
                return 0;
            }
        }
        count
    }
}

/// The cells of a column, without those that are empty or say so.
fn entries<'a>(rows: &[Row<'a>], column: usize) -> Vec<&'a str> {
    let cells = rows.iter().filter_map(|row| row.cells.get(column).copied());
    cells.filter(|it| !is_no_value(it)).collect()
}
