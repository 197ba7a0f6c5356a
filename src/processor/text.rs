//! Content as text, which is UTF-8 with or without a byte-order mark.

use std::io::BufRead;

use super::{Error, Item, Result};
use crate::record::BOM;
use crate::store::ContentStream;

/// Where the text starts in content that begins with `head`.
#[inline]
pub(crate) fn start(head: &[u8]) -> Result<usize> {
    match head {
        // ASCII in UTF-16 is valid UTF-8 too, so decoding alone would let it through.
        [0xff, 0xfe, ..]
        | [0xfe, 0xff, ..]
        | [0, 1..=255, 0, 1..=255, ..]
        | [1..=255, 0, 1..=255, 0, ..] => {
            Err(Error::bad_data("the content is UTF-16 from its first byte; save it as UTF-8"))
        }
        _ => Ok(if head.starts_with(BOM) { BOM.len() } else { 0 }),
    }
}

/// Whether a line counts as one of the `header_lines`. As in a CSV reader, Excel's `sep=;` does not
/// count as the first line, and a blank line does not count as the last.
pub(crate) fn counts_in_header(line: &[u8], is_first: bool, is_last: bool) -> bool {
    let states_delimiter = line.len() == 5 && line[..4].eq_ignore_ascii_case(b"sep=");
    !(is_first && states_delimiter || is_last && line.trim_ascii().is_empty())
}

/// The text in `content`.
#[inline]
pub(crate) fn decode(content: &[u8]) -> Result<&str> {
    let bytes = &content[start(content)?..];
    str::from_utf8(bytes).map_err(|error| {
        let before = String::from_utf8_lossy(&bytes[..error.valid_up_to()]);
        let line = before.matches('\n').count() + 1;
        let column = before.chars().rev().take_while(|c| *c != '\n').count() + 1;
        not_utf8(bytes[error.valid_up_to()], line as u64, column as u64)
    })
}

/// `text` without its final line end, if it has one.
pub(crate) fn without_line_end(text: &str) -> Option<&str> {
    text.strip_suffix('\n').map(|it| it.strip_suffix('\r').unwrap_or(it))
}

/// The reason for a `byte` that starts no character.
pub(crate) fn not_utf8(byte: u8, line: u64, column: u64) -> Error {
    Error::BadData(format!(
        "the content is not UTF-8: byte 0x{byte:02X} at line {line} column {column}"
    ))
}

/// The bytes of the text that came in, and how far into the content they start.
pub(crate) fn stream<'a>(item: &Item<'a>) -> Result<(ContentStream<'a>, u64)> {
    let mut stream = item.stream();
    let skipped = start(stream.fill_buf()?)?;
    stream.consume(skipped);
    Ok((stream, skipped as u64))
}
