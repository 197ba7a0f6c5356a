//! Finds the header of a table that may have a title above it, from the texts of its cells.
//!
//! Rows are taken for a title only if they are too narrow to be the header. A row as wide as the
//! table is never passed over: if the row below it is more like a header, both are reported.

mod row;
mod text;

use self::row::Row;
use self::text::{is_caption, is_common_name};
pub(super) use self::text::{is_no_value, is_value};

/// How many rows from the top are enough to go by, without blank ones.
pub(super) const SAMPLED_ROWS: usize = 100;
/// The most rows in a title, without blank ones.
const MOST_TITLE_ROWS: usize = 30;

/// Where the header is among some rows, from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Heading {
    pub header: usize,
    /// A later row that could as well be the header. The reader should then ask for `skip_rows`.
    pub rival: Option<usize>,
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
        // Most files start like this, and need no look at their other rows.
        if kept.is_empty() && row.filled > 1 && row.is_code() {
            return Some(Heading { header: index, rival: None });
        }
        kept.push(row);
    }
    let rows = &kept[..];
    let first = rows.first()?;
    let mut header = 0;
    let wider = wider_rows(rows);
    let named = wider.iter().find(|at| rows[**at].has_only_names(&rows[**at + 1..]));
    if let Some(&wider) = named.or(wider.first()) {
        if named.is_some() && follows_title(rows, wider, may_be_one_column) {
            header = wider;
        } else if may_be_one_column && could_follow_title(rows, wider) {
            let rival = rival(&rows[wider..]).unwrap_or(&rows[wider]);
            return Some(Heading { header: first.index, rival: Some(rival.index) });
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
            && (below.is_empty() || most(below, is_wider) || row.words_above_values(below) > 0)
        {
            wider.push(at);
        }
        // A remark, such as `# Source: Rome, Italy`, is one text whatever signs it has.
        widest = widest.max(if row.is_remark() && row.is_spaced { 1 } else { row.filled });
        longest = longest.max(row.cells.len());
    }
    wider
}

/// Whether the rows above the names at `wider` can only be a title.
fn follows_title(rows: &[Row], wider: usize, may_be_one_column: bool) -> bool {
    let (title, row, below) = (&rows[..wider], &rows[wider], &rows[wider + 1..]);
    let is_lone = title.iter().all(|it| it.filled == 1);
    let is_padded = is_lone && title[0].cells.len() >= row.extent;
    if row.is_set_apart(below) || is_padded || title.iter().all(Row::is_remark) {
        return true;
    }
    if row.words_above_values(below) > 0 || row.has_run_of_years() || is_only_named(rows, wider) {
        return true;
    }
    // One column of words with a sign in each, as in `Lee,Ann`, is not a title above a table.
    let is_wide = row.filled > 2 && !may_be_one_column && !row.is_spaced && !below.is_empty();
    is_lone && !title[0].is_code() && (is_wide || row.heads_capitals(below))
}

/// Whether the rows from `wider` on are as regular as a table, and the first row is no part of it.
fn could_follow_title(rows: &[Row], wider: usize) -> bool {
    let (first, row, below) = (&rows[0], &rows[wider], &rows[wider + 1..]);
    let width = row.cells.len();
    let is_regular = most(below, |it| it.cells.len() == width);
    let is_in_table = first.filled > 1 && first.cells.len() == width;
    let has_word = row.cells.iter().any(|it| !is_value(it));
    let has_title = !first.is_code() || has_word && !row.recurs(below);
    is_regular && has_title && !is_in_table && !row.is_spaced
}

/// Whether the row `at` has common names, and no other has. A list of fields has such names as its data.
fn is_only_named(rows: &[Row], at: usize) -> bool {
    rows[at].has_common_names() && rows.iter().filter(|it| it.has_common_names()).count() == 1
}

/// A row below the first that is more like a header than like data.
fn rival<'r, 'a>(rows: &'r [Row<'a>]) -> Option<&'r Row<'a>> {
    if rows[0].is_code() || rows[0].has_common_names() {
        return None;
    }
    // A header has a row below it.
    let mut candidates = (1..rows.len() - 1).take(MOST_TITLE_ROWS);
    candidates.find(|at| is_rival(rows, *at)).map(|at| &rows[at])
}

fn is_rival(rows: &[Row], at: usize) -> bool {
    let (first, row, below) = (&rows[0], &rows[at], &rows[at + 1..]);
    let spans = || row.filled >= first.filled || below.iter().all(|it| it.extent <= row.extent);
    let is_full = || row.filled + 1 >= row.extent && spans();
    let is_apart = row.is_set_apart(below);
    // A title's lines start with a word, as in `Exported,2026-03-01`.
    let may_end_title =
        || is_apart || at == 1 || rows[..at].iter().all(|it| !is_value(it.cells[0]));
    if !may_end_title() || !row.has_only_names(below) || !is_full() || row.cells == first.cells {
        return false;
    }
    // Units, such as `[kg]`, stand below a header.
    if row.cells.iter().any(|it| it.starts_with(['[', '('])) && !is_apart {
        return false;
    }
    let words = row.words_above_values(below);
    let is_phrase = first.cells.iter().any(|it| it.contains(' '));
    let is_named = row.filled > 1 && (is_only_named(rows, at) || row.has_run_of_years());
    if at > 1 && !is_apart {
        return words > 0 && is_named || words > 1 && words == row.filled;
    }
    let is_dated = first.is_remark() || first.cells.iter().any(|it| is_caption(it));
    // One word where a number belongs may well be data, unless there is another sign of a title.
    let is_telling = is_phrase || row.filled > 1 && has_values(below);
    let is_telling = is_telling && !first.cells.iter().any(|it| is_common_name(it));
    if words > 1 || words == 1 && (is_dated || is_apart || is_telling && row.has_one_style()) {
        return true;
    }
    let is_plainer = row.heads_capitals(below) || is_apart && !row.recurs(below);
    is_named || at == 1 && (is_dated || is_phrase) && is_plainer
}

/// Whether several of `rows` have a value.
fn has_values(rows: &[Row]) -> bool {
    rows.iter().filter(|row| row.cells.iter().any(|it| is_value(it))).count() > 1
}

fn most<T>(items: &[T], holds: impl Fn(&T) -> bool) -> bool {
    2 * items.iter().filter(|it| holds(it)).count() > items.len()
}
