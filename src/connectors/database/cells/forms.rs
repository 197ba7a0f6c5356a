//! Which forms of a date, other than ISO 8601, a database reads without guessing.

use crate::connectors::database::dialect::Dialect;
use crate::model::AttrType;

/// PostgreSQL's names for single points in time.
const SPECIAL: [&str; 5] = ["infinity", "+infinity", "-infinity", "epoch", "now"];
const MONTHS: &str =
    "january february march april may june july august september october november december";
const WEEKDAYS: &str = "monday tuesday wednesday thursday friday saturday sunday";
/// The other words that have one meaning. An abbreviation such as `CST` stands for several zones.
const MARKERS: [&str; 8] = ["t", "am", "pm", "ad", "bc", "z", "utc", "gmt"];

/// Whether `text` is the same value of type `ty` under any setting of the database.
pub(super) fn has_one_meaning(text: &str, ty: &AttrType, dialect: Dialect) -> bool {
    let text = text.to_ascii_lowercase();
    // SQLite's date functions take Unix times and Julian days.
    let is_sqlite_number = dialect == Dialect::Sqlite && AttrType::Decimal.admits(&text);
    if is_sqlite_number || SPECIAL.contains(&text.as_str()) {
        return true;
    } else if *ty == AttrType::Time {
        return text.contains(':') || leading_digits(&text) == "HHMMSS".len();
    }
    // PostgreSQL knows zones such as `Europe/Berlin`, whose names may hold any words.
    let is_region = |last: &str| last.starts_with(char::is_alphabetic) && last.contains('/');
    let region = text.rsplit_once(' ').filter(|(_, last)| is_region(last));
    let text = region.map_or(text.as_str(), |(before, _)| before);
    let has_offset = text.split_once(':').is_some_and(|(_, rest)| rest.contains(['+', '-']));
    if *ty == AttrType::DateTime && (has_offset || region.is_some()) {
        // The database would drop the zone.
        return false;
    }
    let is_known =
        |word| is_name_in(MONTHS, word) || is_name_in(WEEKDAYS, word) || MARKERS.contains(&word);
    let names_month = words(text).any(|word| is_name_in(MONTHS, word));
    words(text).all(is_known) && (starts_with_year(text) || names_month && has_whole_year(text))
}

fn leading_digits(text: &str) -> usize {
    text.bytes().take_while(u8::is_ascii_digit).count()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty())
}

/// Whether `word` is one of `names`, or short for one.
fn is_name_in(names: &str, word: &str) -> bool {
    word.len() >= 3 && names.split(' ').any(|name| name.starts_with(word))
}

/// After a year, every database reads the month and then the day.
fn starts_with_year(text: &str) -> bool {
    let digits = leading_digits(text);
    match text.as_bytes().get(digits) {
        Some(b'-') => digits >= 4,
        Some(b'/' | b'.') => digits == 4,
        _ => digits == "YYYYMMDDHHMMSS".len(),
    }
}

/// Only a year of four digits can be told from the day. It stands before the time, or at the end.
fn has_whole_year(text: &str) -> bool {
    let before_minutes = text.split([':', '+']).next().unwrap_or_default();
    let numbers = before_minutes.split(|c: char| !c.is_ascii_digit());
    let last = text.rsplit(' ').next().unwrap_or_default();
    numbers.chain([last]).any(|it| it.len() == 4 && leading_digits(it) == 4)
}
