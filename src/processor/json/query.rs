//! Finds the exact text of the values that a JSON path selects.
//!
//! A *plain* path is made of names, indexes and `*`, and is followed while the text is scanned. Any
//! other is run on a [`Document`], which is in memory.

use std::borrow::Cow;
use std::io::BufRead;
use std::ops::Range;

use super::scanner::{MAX_DEPTH, Scanner};
use super::wanted::Segment;
use crate::expr::json::{Document, Selector};
use crate::flow::JsonPath;
use crate::processor::{Error, Result, text};

/// The most content that a path which is not plain may run on.
pub(crate) const MAX_PARSED_BYTES: u64 = 16 << 20;

/// The steps of `path`, if it is plain.
pub(crate) fn plain_steps(path: &JsonPath) -> Option<Vec<Segment>> {
    let plain = |step| match step? {
        &Selector::Index(index) => index.try_into().ok().map(Segment::Index),
        Selector::Name(name) => Some(Segment::Key(name.clone())),
        Selector::Any => Some(Segment::Any),
        _ => None,
    };
    path.compiled().steps().map(plain).collect()
}

/// Fails if content of `len` bytes is too large for [`parse`].
pub(crate) fn check_size(len: u64) -> Result<()> {
    if len <= MAX_PARSED_BYTES {
        return Ok(());
    }
    let limit = MAX_PARSED_BYTES >> 20;
    let rule = format!("past {limit} MiB a path may hold only names, indexes and `*`");
    Err(Error::BadData(format!("the content has {len} bytes, and {rule}")))
}

/// `content` as [`select`] needs it.
pub(crate) fn parse(content: &[u8]) -> Result<Document<'_>> {
    check_size(content.len() as u64)?;
    Document::parse(text::decode(content)?, MAX_DEPTH).or_else(|why| {
        // The scanner's wording is used if it finds an error too.
        Scanner::of_bytes(content)?.check()?;
        Err(Error::BadData(format!("the JSON cannot be searched: {why}")))
    })
}

/// Where in `content` the values are that `path` selects, in the order of their selection.
pub(crate) fn select(
    path: &JsonPath,
    content: &[u8],
    parsed: &Document,
) -> Result<Vec<Range<u64>>> {
    let refused = |why| Error::BadData(format!("the path `{}` {why}", path.as_str()));
    let matches = path.compiled().select(parsed.root()).map_err(refused)?;
    let start = text::start(content)?;
    let place = |at: Range<usize>| (start + at.start) as u64..(start + at.end) as u64;
    Ok(matches.values.into_iter().map(|value| place(value.range())).collect())
}

/// Where the value lies in `stream`, if that is one value of JSON.
pub(crate) fn only_value(stream: impl BufRead) -> Result<Option<Range<u64>>> {
    match Scanner::of_stream((stream, 0)).locate(Vec::new()) {
        Err(Error::BadData(_)) => Ok(None),
        other => other,
    }
}

/// The text of a string, or any other value as it stands. `purpose` is what an error names.
#[inline]
pub(crate) fn unquoted<'a>(json: &'a str, purpose: &str) -> Result<Cow<'a, str>> {
    match json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(text) if !text.contains('\\') => Ok(text.into()),
        Some(_) => serde_json::from_str::<String>(json).map(Cow::from).map_err(|_| {
            Error::BadData(format!("the string for `{purpose}` has half of a `\\u` surrogate pair"))
        }),
        None => Ok(json.into()),
    }
}
