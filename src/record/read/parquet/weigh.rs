//! Weighs the rows of a row group before the `parquet` crate builds them.
//!
//! A few bytes can stand for a list of millions of values, or for thousands of copies of a long
//! text, and the crate builds a whole row with no limit. So such columns are first read here, one
//! value at a time.

use std::sync::{Arc, mpsc};

use bytes::Bytes;
use parquet::basic::{Encoding, Type};
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::{ByteArrayType, DataType};
use parquet::errors::{ParquetError, Result};
use parquet::schema::types::ColumnDescriptor;

use super::group::Group;
use super::pages::VALUE_BYTES;
use super::runs;

/// The most memory for one row, with a page and the dictionary of each column.
const MAX_HELD_BYTES: usize = 1 << 30;
/// The most rows that are decoded at a time, and the memory that more than one may take.
const MOST_ROWS: usize = 1024;
const BATCH_BYTES: usize = 4 << 20;
/// The memory that the crate takes for a value, for each group around it.
const LEVEL_BYTES: usize = 8;
/// The shortest value in JSON, with its comma.
const LEAST_JSON_BYTES: usize = 2;

/// Why a row group cannot be read.
#[derive(Debug, thiserror::Error)]
pub(super) enum GroupError {
    /// The row at this index is longer than the reader allows.
    #[error("row {0} is too long")]
    TooLong(u64),
    #[error(transparent)]
    Unreadable(#[from] ParquetError),
}

/// How many rows of `group` may be decoded at a time.
pub(super) fn batch_size(group: &Group, max_record_bytes: usize) -> Result<usize, GroupError> {
    let mut held = 0;
    let mut row = 1;
    for (at, (column, pages)) in group.columns.iter().enumerate() {
        let ty = column.column_descr();
        held += pages.held;
        row += if ty.max_rep_level() > 0 || pages.has_deltas {
            heaviest(group.page_reader(at)?, ty, max_record_bytes)?
        } else if ty.physical_type() == Type::BYTE_ARRAY {
            pages.per_value.max(longest_in_dictionary(group.page_reader(at)?)?)
        } else {
            pages.per_value
        };
        if held + row > MAX_HELD_BYTES {
            let limit = MAX_HELD_BYTES >> 30;
            let why = format!("a row and its pages unpack past the limit of {limit} GiB");
            return Err(ParquetError::General(why).into());
        }
    }
    Ok((BATCH_BYTES / row).clamp(1, MOST_ROWS))
}

/// Each row that has a text from the dictionary gets a copy of it.
fn longest_in_dictionary(mut pages: Box<dyn PageReader>) -> Result<usize> {
    if !pages.peek_next_page()?.is_some_and(|page| page.is_dict) {
        return Ok(0);
    }
    let mut texts = pages.get_next_page()?.map(|page| page.buffer().clone()).unwrap_or_default();
    let mut longest = 0;
    while let Some(text) = runs::take_sized(&mut texts) {
        longest = longest.max(text.len());
    }
    Ok(longest)
}

/// The most memory that one row takes in a column. It stops at a row that is past a limit.
fn heaviest(
    pages: Box<dyn PageReader>,
    ty: &ColumnDescriptor,
    max_record_bytes: usize,
) -> Result<usize, GroupError> {
    let damaged = || ParquetError::General(format!("the column {} is damaged", ty.path()));
    let fixed = VALUE_BYTES + LEVEL_BYTES * ty.path().parts().len();
    let (feed, fed) = mpsc::channel();
    // Without its repetition the column has a row for each value.
    let flat = ColumnDescriptor::new(ty.self_type_ptr(), ty.max_def_level(), 0, ty.path().clone());
    let mut texts = ColumnReaderImpl::<ByteArrayType>::new(Arc::new(flat), Box::new(Fed(fed)));
    let is_text = ty.physical_type() == ByteArrayType::get_physical_type();
    let width = match ty.physical_type() {
        Type::FIXED_LEN_BYTE_ARRAY => ty.type_length().max(0) as usize,
        _ => 0,
    };
    let mut levels = Vec::new();
    let mut values = Vec::new();
    let mut rows = 0_u64;
    let mut json = 0;
    let mut memory = 0;
    let mut most = 0;
    for page in pages {
        let mut page = page?;
        let (repetition, count) = take_repetition(&mut page, ty).ok_or_else(damaged)?;
        if is_text && (count > 0 || page.is_dictionary_page()) {
            feed.send(page).map_err(|_| damaged())?;
        }
        let mut starts = runs::zeros(&repetition, ty.max_rep_level());
        for _ in 0..count {
            if ty.max_rep_level() == 0 || starts.next().ok_or_else(damaged)? {
                rows += 1;
                json = 0;
                memory = 0;
            }
            levels.clear();
            values.clear();
            if is_text && texts.read_records(1, Some(&mut levels), None, &mut values)?.0 == 0 {
                return Err(damaged().into());
            }
            let len = values.first().map_or(0, |text| text.len());
            json += LEAST_JSON_BYTES + len;
            memory += fixed + width + len;
            most = most.max(memory);
            if json > max_record_bytes {
                return Err(GroupError::TooLong(rows.saturating_sub(1)));
            } else if most > MAX_HELD_BYTES {
                return Ok(most);
            }
        }
    }
    Ok(most)
}

/// Takes the repetition levels off a page, and gives them as runs, with their number. `None` if the
/// page is damaged.
fn take_repetition(page: &mut Page, ty: &ColumnDescriptor) -> Option<(Bytes, usize)> {
    let count = page.num_values() as usize;
    let encoding = page.encoding();
    let values = runs::values(page, ty)?;
    let repetition = match page {
        Page::DictionaryPage { .. } => return Some((Bytes::new(), 0)),
        Page::DataPage { buf, rep_level_encoding, .. } => {
            runs::take(buf, *rep_level_encoding, ty.max_rep_level(), count)?
        }
        Page::DataPageV2 { buf, rep_levels_byte_len, .. } => {
            runs::split(buf, std::mem::take(rep_levels_byte_len) as usize)?
        }
    };
    let lists = match encoding {
        _ if values.is_empty() => 0,
        Encoding::DELTA_LENGTH_BYTE_ARRAY => 1,
        Encoding::DELTA_BYTE_ARRAY => 2,
        _ => 0,
    };
    let mut rest = &values[..];
    (0..lists).try_for_each(|_| runs::skip_deltas(&mut rest, count))?;
    Some((repetition, count))
}

/// Hands the crate each page as it is sent.
struct Fed(mpsc::Receiver<Page>);

impl Iterator for Fed {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Result<Page>> {
        self.0.try_recv().ok().map(Ok)
    }
}

impl PageReader for Fed {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        self.next().transpose()
    }

    /// The crate looks ahead only in a column that repeats.
    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        Ok(None)
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.get_next_page().map(drop)
    }
}
