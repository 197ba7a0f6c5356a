//! Finds the header of a table that may have a title above it, from the texts of its cells.
//!
//! Rows are taken for a title only if they are too narrow to be the header. A row as wide as the
//! table is never passed over: if the row below it is more like a header, both are reported.

/// How many rows from the top are enough to go by, without blank ones.
pub(super) const SAMPLED_ROWS: usize = 100;
/// The most rows in a title, without blank ones.
const MOST_TITLE_ROWS: usize = 30;
/// What people write where they have no value.
const NO_VALUE: &[&str] = &[
    "na", "n/a", "#n/a", "nan", "nil", "null", "none", "missing", "unknown", "absent", "pending",
    "tbd",
];

/// Where the header is among some rows, from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Heading {
    pub header: usize,
    /// A later row that could as well be the header. The reader should then ask for `skip_rows`.
    pub rival: Option<usize>,
}

/// A row that is not blank.
struct Row<'a> {
    index: usize,
    /// Without the spaces around them.
    cells: Vec<&'a str>,
    /// How many cells have text, and how many cells there are up to the last of those.
    filled: usize,
    extent: usize,
    /// Whether a cell after the first starts with a space, as a word after a comma does in prose.
    is_spaced: bool,
    follows_blank: bool,
}

/// Finds the header in the first `rows` of a table, among which are its blank rows. `None` if all are
/// blank. `may_be_one_column` says that the rows would also make sense if they were not cut into cells.
pub(super) fn find<Cell: AsRef<str>>(
    rows: &[impl AsRef<[Cell]>],
    may_be_one_column: bool,
) -> Option<Heading> {
    let mut kept = Vec::<Row>::new();
    for (index, cells) in rows.iter().enumerate() {
        let follows_blank = kept.last().is_some_and(|last| last.index + 1 < index);
        let Some(row) = Row::new(index, cells.as_ref(), follows_blank) else { continue };
        if kept.is_empty() && row.filled > 1 && row.is_code() {
            return Some(Heading { header: index, rival: None });
        }
        kept.push(row);
    }
    let rows = &kept[..];
    let first = rows.first()?;
    let mut header = 0;
    let wider = wider_rows(rows);
    if let Some(&wider) = wider.iter().find(|at| rows[**at].has_only_names()).or(wider.first()) {
        if follows_title(rows, wider, may_be_one_column) {
            header = wider;
        } else if may_be_one_column && could_follow_title(rows, wider) {
            return Some(Heading { header: first.index, rival: Some(rows[wider].index) });
        }
    }
    let rival = rival(&rows[header..]).map(|row| row.index);
    Some(Heading { header: rows[header].index, rival })
}

/// The rows that have more cells than each row above them, and room for most rows below them.
fn wider_rows(rows: &[Row]) -> Vec<usize> {
    let mut wider = Vec::new();
    // The most cells with text in a row so far, and the most cells of any kind.
    let mut widest = 0;
    let mut longest = 0;
    for (at, row) in rows.iter().enumerate().take(MOST_TITLE_ROWS + 1) {
        let below = &rows[at + 1..];
        let is_wider = |it: &Row| it.filled > widest || it.cells.len() > longest;
        if at > 0
            && row.filled > widest
            && !most(below, |it| it.extent > row.extent)
            && (below.is_empty() || most(below, is_wider))
        {
            wider.push(at);
        }
        // A remark, such as `# Source: Rome, Italy`, is one text whatever signs it has.
        widest = widest.max(if row.is_remark() && row.is_spaced { 1 } else { row.filled });
        longest = longest.max(row.cells.len());
    }
    wider
}

/// Whether the rows above the one at `wider` can only be a title.
fn follows_title(rows: &[Row], wider: usize, may_be_one_column: bool) -> bool {
    let (title, row, below) = (&rows[..wider], &rows[wider], &rows[wider + 1..]);
    let first = &title[0];
    // pandas and R leave out the name of the first column.
    let lacks_first_name = first.extent == row.extent && first.filled + 1 == row.filled;
    if !row.has_only_names() || wider == 1 && lacks_first_name && first.cells[0].is_empty() {
        return false;
    }
    let is_lone = title.iter().all(|it| it.filled == 1);
    let is_padded = is_lone && first.cells.len() >= row.extent;
    if is_set_apart(row, below) || is_padded || title.iter().all(Row::is_remark) {
        return true;
    }
    if heads_values(row, below) {
        return true;
    }
    // One column of words with a sign in each, as in `Lee,Ann`, is not a title above a table.
    let is_wide = row.filled > 2 && !may_be_one_column && !row.is_spaced && !below.is_empty();
    is_lone && !first.is_code() && (is_wide || heads_capitals(row, below))
}

/// Whether the rows from `wider` on are as regular as a table, with or without a title.
fn could_follow_title(rows: &[Row], wider: usize) -> bool {
    let (row, below) = (&rows[wider], &rows[wider + 1..]);
    let is_regular = !below.is_empty() && most(below, |it| it.cells.len() == row.cells.len());
    let has_title = row.has_only_names() || !rows[0].is_code();
    is_regular && has_title && !row.is_spaced
}

/// A row below the first that is more like a header than like data.
fn rival<'r, 'a>(rows: &'r [Row<'a>]) -> Option<&'r Row<'a>> {
    let first = &rows[0];
    if first.is_code() {
        return None;
    }
    let is_dated = first.is_remark() || first.cells.iter().any(|it| is_caption(it));
    let is_phrase = first.cells.iter().any(|it| it.contains(' '));
    for (at, row) in rows.iter().enumerate().take(MOST_TITLE_ROWS + 1).skip(1) {
        let below = &rows[at + 1..];
        let is_apart = is_set_apart(row, below);
        let is_full = row.filled >= first.filled && row.filled + 1 >= row.extent;
        if below.is_empty() || at > 1 && !is_apart || !is_full || !row.has_only_names() {
            continue;
        }
        // With no other sign of a title, the row may only have a word where a number belongs.
        let stands_out = has_values(below) && row.has_one_case() && (row.filled > 1 || is_phrase);
        if (is_dated || is_apart || stands_out) && heads_values(row, below) {
            return Some(row);
        }
        let is_plainer = heads_capitals(row, below) || is_apart && row.is_code();
        if at == 1 && (is_dated && is_apart || (is_dated || is_phrase) && is_plainer) {
            return Some(row);
        }
    }
    None
}

/// Whether several of `rows` have a number or a date.
fn has_values(rows: &[Row]) -> bool {
    rows.iter().filter(|row| row.cells.iter().any(|it| is_value(it))).count() > 1
}

/// Whether a blank row is above `row`, in a table that has none between its other rows.
fn is_set_apart(row: &Row, below: &[Row]) -> bool {
    row.follows_blank && below.first().is_none_or(|next| !next.follows_blank)
}

/// Whether `row` has names such as `city`, above a column of words such as `Rome`.
fn heads_capitals(row: &Row, below: &[Row]) -> bool {
    let is_capital = |row: &Row, column: usize| {
        row.cells.get(column).is_some_and(|it| it.starts_with(char::is_uppercase))
    };
    let has_capitals = |column: usize| below.iter().all(|row| is_capital(row, column));
    row.is_code() && !below.is_empty() && (0..row.extent).any(has_capitals)
}

/// Whether `row` has a word above a column of numbers or dates, and is like the rows `below` nowhere.
fn heads_values(row: &Row, below: &[Row]) -> bool {
    let has_digit = |text: &str| text.contains(|c: char| c.is_ascii_digit());
    let mut has_contrast = false;
    for (column, name) in row.cells.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
        let cells = below.iter().filter_map(|it| it.cells.get(column).copied());
        let cells: Vec<_> = cells.filter(|it| !is_no_value(it)).collect();
        if cells.is_empty() || is_value(name) {
            continue;
        }
        if most(&cells, |it| is_value(it)) && !cells.contains(name) {
            has_contrast |= !is_no_value(name);
        } else if cells.contains(name) || has_digit(name) && cells.iter().all(|it| has_digit(it)) {
            return false;
        }
    }
    has_contrast
}

impl<'a> Row<'a> {
    fn new(index: usize, written: &'a [impl AsRef<str>], follows_blank: bool) -> Option<Self> {
        let cells: Vec<_> = written.iter().map(|it| it.as_ref().trim()).collect();
        let extent = 1 + cells.iter().rposition(|it| !it.is_empty())?;
        let filled = cells.iter().filter(|it| !it.is_empty()).count();
        let is_spaced = written[1..].iter().any(|it| it.as_ref().starts_with(' '));
        Some(Self { index, cells, filled, extent, is_spaced, follows_blank })
    }

    /// Whether it has no number or date, other than the years that head the columns of a time series.
    fn has_only_names(&self) -> bool {
        let (first, rest) = (self.cells[0], &self.cells[1..]);
        let years = rest.iter().filter(|it| is_year(it)).count();
        !is_value(first) && years != 1 && rest.iter().all(|it| !is_value(it) || is_year(it))
    }

    /// Whether each cell is a name such as `unit_price`. A title is written for people.
    fn is_code(&self) -> bool {
        let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "_.".contains(c);
        let is_name = |it: &&str| it.chars().all(is_allowed) && !it.is_empty() && !is_value(it);
        self.cells[..self.extent].iter().all(is_name)
    }

    /// Whether its words all start with a capital, or none does.
    fn has_one_case(&self) -> bool {
        let capitals = self.cells.iter().filter(|it| it.starts_with(char::is_uppercase)).count();
        capitals == 0 || capitals == self.filled
    }

    fn is_remark(&self) -> bool {
        self.cells[0].starts_with("# ")
    }
}

fn most<T>(items: &[T], holds: impl Fn(&T) -> bool) -> bool {
    2 * items.iter().filter(|it| holds(it)).count() > items.len()
}

/// Whether it is a number, an amount, a date or a time, in any notation.
pub(super) fn is_value(text: &str) -> bool {
    let digits = text.trim_start_matches(['-', '+', '.', '(', '$', '€', '£']);
    let is_allowed = |c: char| c.is_ascii_digit() || "+-.,:/' \u{a0}eETZ%)€".contains(c);
    digits.starts_with(|c: char| c.is_ascii_digit()) && digits.chars().all(is_allowed)
}

fn is_no_value(text: &str) -> bool {
    !text.contains(char::is_alphanumeric) || NO_VALUE.iter().any(|it| it.eq_ignore_ascii_case(text))
}

fn is_year(text: &str) -> bool {
    matches!(text.parse::<u16>(), Ok(1900..2100))
}

/// Whether it is like `Exported:` or `March 2026`.
fn is_caption(text: &str) -> bool {
    text.ends_with(':') || text.split(|c: char| !c.is_alphanumeric()).any(is_year)
}
