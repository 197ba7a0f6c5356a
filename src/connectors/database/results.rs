//! Writes the rows of a result as records.

use std::io::Write;

use super::connection::Fetch;
use super::table::Column;
use crate::processor::records::Target;
use crate::processor::{Error, Result};
use crate::record::{self, Layout, Schema};

/// Writes all rows from `fetch` to `out`, and counts them. Values past `columns` are left out.
pub(super) fn write(
    target: impl FnOnce(Schema) -> Target,
    columns: &[Column],
    fetch: Fetch,
    out: &mut (impl Write + Send),
) -> Result<u64> {
    let layout = Layout::new(columns.iter().map(|it| it.name.as_str()))
        .map_err(|why| Error::BadData(format!("the result needs an `AS`: {why}")))?;
    let column = |it: &Column| (it.name.clone(), record::Column::of(it.class.attr_type()));
    let mut target = target(Schema::given(columns.iter().map(column)));
    let count = target.write_rows(&layout, fetch, &mut |_, why| Err(Error::BadData(why)), out)?;
    Ok(count.unwrap_or(0))
}
