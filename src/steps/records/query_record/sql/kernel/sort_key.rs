//! The order of text that has no type: numbers by their value, and then all other text.
//!
//! The key of a value does not depend on the other values, so neither does the order of any two.

use std::sync::Arc;

use arrow_array::builder::{ListBuilder, StringBuilder};
use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, ListArray, StringArray};

use super::{read_moment, read_number};
use crate::model::time::Moment;

/// The first character of a key.
const NEGATIVE: char = 'a';
const ZERO: char = 'b';
const POSITIVE: char = 'c';
const TEXT: char = 'd';
/// It sorts before any character of a key.
const END: &str = "\0\0";

/// `None` for blank text, which sorts as null does.
pub(super) fn of(text: &str) -> Option<String> {
    let trimmed = Some(text.trim()).filter(|text| !text.is_empty())?;
    if let Some(digits) = read_number(trimmed) {
        return Some(of_number(trimmed, digits.whole));
    }
    Some(match read_moment(trimmed).filter(|moment| moment.has_time) {
        // In UTC and without its `Z`, a time sorts as its text does.
        Some(moment) => format!("{TEXT}{}", Moment { has_offset: false, ..moment }),
        None => format!("{TEXT}{text}"),
    })
}

fn of_number(number: &str, whole: u32) -> String {
    let mantissa = number.split(['e', 'E']).next().unwrap_or_default();
    let all = mantissa.replace(['+', '-', '.'], "");
    let significant = all.trim_matches('0');
    if significant.is_empty() {
        return ZERO.into();
    }
    // Below 1, the zeros after the point come first.
    let places = crate::model::Digits::of(number).map_or(0, |digits| digits.fraction as usize);
    let key =
        format!("{whole:02}{significant:0>width$}", width = if whole == 0 { places } else { 0 });
    if number.starts_with('-') {
        let inverse = key.bytes().map(|digit| char::from(b'9' - digit + b'0'));
        // The last character makes -1 sort after -1.5.
        return [NEGATIVE].into_iter().chain(inverse).chain(['~']).collect();
    }
    format!("{POSITIVE}{key}")
}

pub(super) fn with_text(text: &str) -> Option<String> {
    Some(format!("{}{END}{text}", of(text)?.replace('\0', "\0\u{1}")))
}

pub(super) fn text_of(key: &str) -> Option<String> {
    key.split_once(END).map(|(_, text)| text.into())
}

/// The values of each list of keys, as a list, or else joined by one of `separators`.
pub(super) fn texts_of(lists: &ListArray, separators: Option<&ArrayRef>) -> ArrayRef {
    let texts =
        |keys: ArrayRef| Vec::from_iter(keys.as_string::<i32>().iter().map(|it| text_of(it?)));
    let lists = lists.iter().map(|keys| keys.map(texts));
    let Some(separators) = separators.and_then(|it| it.as_string_opt::<i32>()) else {
        let mut builder = ListBuilder::new(StringBuilder::new());
        builder.extend(lists);
        return Arc::new(builder.finish());
    };
    let joined = |(list, separator): (Option<Vec<Option<String>>>, Option<&str>)| {
        let texts = Vec::from_iter(list?.into_iter().flatten());
        (!texts.is_empty()).then(|| texts.join(separator.unwrap_or_default()))
    };
    Arc::new(lists.zip(separators).map(joined).collect::<StringArray>())
}
