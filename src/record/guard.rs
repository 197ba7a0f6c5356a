//! The guard against formulas: a `'` in front of a cell of CSV that a spreadsheet would run.
//!
//! A guarded cell is always in quotes, and the writer quotes another cell only where a reader needs that.

/// Which cells get a `'`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Guard {
    Off,
    On,
    /// Also a cell in quotes that [`looks_guarded`], so that taking a `'` off each such cell gives
    /// every value back.
    Reversible,
}

/// Whether a spreadsheet would run the cell. A signed number, in any spelling, is only a number.
#[inline]
pub(super) fn is_formula(text: &[u8]) -> bool {
    match text.trim_ascii_start() {
        [b'=' | b'@', _, ..] => true,
        [b'+' | b'-', rest @ ..] => {
            !rest.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'.' | b','))
                && !str::from_utf8(text).is_ok_and(|it| it.trim().parse().is_ok_and(f64::is_finite))
        }
        _ => false,
    }
}

/// Whether it is a formula behind one `'` or more.
pub(super) fn looks_guarded(text: &[u8]) -> bool {
    let marks = text.iter().take_while(|byte| **byte == b'\'').count();
    marks > 0 && is_formula(&text[marks..])
}

#[inline]
pub(super) fn needs_quotes(text: &[u8], delimiter: u8) -> bool {
    let is_special =
        |byte: u8| (byte == delimiter) | (byte == b'"') | (byte == b'\n') | (byte == b'\r');
    matches!(text, [b' ' | b'\t', ..] | [.., b' ' | b'\t'])
        || text.iter().fold(false, |any, byte| any | is_special(*byte))
}

#[inline]
pub(super) fn push_quoted(text: &[u8], is_guarded: bool, out: &mut Vec<u8>) {
    out.extend_from_slice(if is_guarded { b"\"'" } else { b"\"" });
    for part in text.split_inclusive(|byte| *byte == b'"') {
        out.extend_from_slice(part);
        out.extend(part.last().filter(|byte| **byte == b'"'));
    }
    out.push(b'"');
}
