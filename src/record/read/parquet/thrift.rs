//! Thrift's compact encoding, in which a file describes itself. Its numbers are Avro's.

use crate::record::MAX_DEPTH;
use crate::record::avro::{read_array, read_long};

/// The most items in a list. The `parquet` crate sets aside some hundred bytes for each.
const MAX_ITEMS: usize = 1 << 20;
const LIST: u8 = 9;
const STRUCT: u8 = 12;

/// Has `read` read the value of each field of a struct, given its number and kind.
pub(super) fn each_field(
    data: &mut &[u8],
    mut read: impl FnMut(&mut &[u8], i64, u8) -> Option<()>,
) -> Option<()> {
    let mut number = 0_i64;
    loop {
        let [head] = read_array(data).ok()?;
        number = match head >> 4 {
            _ if head == 0 => return Some(()),
            0 => read_long(data).ok()?,
            step => number.checked_add(step.into())?,
        };
        read(data, number, head & 0xF)?;
    }
}

pub(super) fn skip(data: &mut &[u8], kind: u8, depth: usize) -> Option<()> {
    let bytes = match kind {
        _ if depth > MAX_DEPTH => return None,
        // A boolean's value is its kind.
        1 | 2 => 0,
        3 => 1,
        4..=6 => return read_long(data).ok().map(drop),
        7 => 8,
        8 => size(data)?,
        LIST => match list(data)? {
            (count, 1 | 2) => count,
            (count, item) => return (0..count).try_for_each(|_| skip(data, item, depth + 1)),
        },
        STRUCT => return each_field(data, |data, _, kind| skip(data, kind, depth + 1)),
        _ => return None,
    };
    data.split_off(..bytes).map(drop)
}

/// The number and the kind of a list's items.
pub(super) fn list(data: &mut &[u8]) -> Option<(usize, u8)> {
    let [head] = read_array(data).ok()?;
    let count = if head >> 4 == 0xF { size(data)? } else { (head >> 4).into() };
    (count <= MAX_ITEMS).then_some((count, head & 0xF))
}

/// Unlike other numbers, a size has no sign folded into it.
pub(super) fn size(data: &mut &[u8]) -> Option<usize> {
    let folded = read_long(data).ok()?;
    usize::try_from(folded << 1 ^ folded >> 63).ok()
}

/// A field that counts something, and so is not negative.
pub(super) fn count(data: &mut &[u8]) -> Option<usize> {
    usize::try_from(i32::try_from(read_long(data).ok()?).ok()?).ok()
}
