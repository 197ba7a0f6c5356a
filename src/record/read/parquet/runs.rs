//! The encodings of levels and lengths, as far as weighing a row needs them. The `parquet` crate
//! keeps its decoders to itself.

use bytes::Bytes;
use parquet::basic::Encoding;
use parquet::column::page::Page;
use parquet::schema::types::ColumnDescriptor;

use super::thrift::size;
use crate::record::avro::{push_long, read_long};

/// The first `len` bytes of `data`, which loses them.
pub(super) fn split(data: &mut Bytes, len: usize) -> Option<Bytes> {
    (len <= data.len()).then(|| data.split_to(len))
}

/// Takes bytes that have their length in front.
pub(super) fn take_sized(data: &mut Bytes) -> Option<Bytes> {
    let len = u32::from_le_bytes(*split(data, 4)?.first_chunk()?);
    split(data, len as usize)
}

/// Takes `count` levels of up to `max` off the start of a page of version 1, as runs.
pub(super) fn take(page: &mut Bytes, encoding: Encoding, max: i16, count: usize) -> Option<Bytes> {
    if max == 0 {
        return Some(Bytes::new());
    } else if encoding == Encoding::RLE {
        return take_sized(page);
    }
    // The older encoding is one packed run without its head, which is twice its groups and one.
    let mut run = Vec::new();
    push_long(-1 - count.div_ceil(8) as i64, &mut run);
    run.extend(split(page, (count * bits(max)).div_ceil(8))?);
    Some(run.into())
}

/// The part of a page that comes after its levels. `None` if the page is damaged.
pub(super) fn values(page: &Page, ty: &ColumnDescriptor) -> Option<Bytes> {
    let count = page.num_values() as usize;
    let mut rest = page.buffer().clone();
    match page {
        Page::DictionaryPage { .. } => {}
        Page::DataPage { rep_level_encoding, def_level_encoding, .. } => {
            take(&mut rest, *rep_level_encoding, ty.max_rep_level(), count)?;
            take(&mut rest, *def_level_encoding, ty.max_def_level(), count)?;
        }
        Page::DataPageV2 { rep_levels_byte_len, def_levels_byte_len, .. } => {
            split(&mut rest, *rep_levels_byte_len as usize + *def_levels_byte_len as usize)?;
        }
    }
    Some(rest)
}

/// For each level in `runs`, whether it is zero.
pub(super) fn zeros(mut runs: &[u8], max: i16) -> impl Iterator<Item = bool> {
    let width = bits(max).max(1);
    let next_run = move || {
        let head = size(&mut runs)?;
        let count = head >> 1;
        let is_packed = head & 1 == 1;
        let len = if is_packed { count.saturating_mul(width) } else { width.div_ceil(8) };
        let run = runs.split_off(..len.min(runs.len())).filter(|_| count > 0)?;
        let (count, stride) = if is_packed { (run.len() * 8 / width, width) } else { (count, 0) };
        let is_clear = |bit: usize| run.get(bit / 8).is_some_and(|byte| byte >> (bit % 8) & 1 == 0);
        Some((0..count).map(move |at| (at * stride..at * stride + width).all(is_clear)))
    };
    std::iter::from_fn(next_run).flatten()
}

/// Passes over a list of numbers in the delta encoding, unless it claims more than `most`.
pub(super) fn skip_deltas(data: &mut &[u8], most: usize) -> Option<()> {
    let per_block = size(data)?;
    let parts = size(data)?;
    let count = size(data)?;
    let per_part = per_block.checked_div(parts).filter(|_| count <= most)?;
    read_long(data).ok()?;
    let mut left = count.saturating_sub(1);
    while left > 0 {
        read_long(data).ok()?;
        for width in data.split_off(..parts)? {
            let len = if left > 0 { per_part.checked_mul(usize::from(*width))? / 8 } else { 0 };
            data.split_off(..len.min(data.len()))?;
            left = left.saturating_sub(per_part);
        }
    }
    Some(())
}

fn bits(max: i16) -> usize {
    (i16::BITS - max.leading_zeros()) as usize
}
