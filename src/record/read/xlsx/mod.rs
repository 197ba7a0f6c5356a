//! One sheet of an Excel workbook.

use std::io::{self, Write};
use std::sync::Arc;

use super::{Input, Rules, Source};
use crate::record::{Reports, unfit};

/// The options of a workbook's reader.
#[derive(Clone, Debug)]
pub(super) struct Sheet {
    pub name: Option<String>,
    pub skip_rows: Option<u64>,
    pub has_header: bool,
    pub columns: Option<Vec<String>>,
    pub time_zone: Option<String>,
}

pub(super) fn open<'a>(
    _input: &'a Arc<dyn Input>,
    _sheet: &Sheet,
    _rules: Arc<Rules>,
    _max_record_bytes: usize,
) -> io::Result<Source<'a>> {
    Err(unfit("workbooks cannot be read yet"))
}

/// Writes a workbook with only the rows of `input` that `reports` name.
pub(super) fn excerpt(
    _input: &Arc<dyn Input>,
    _sheet: &Sheet,
    _reports: Reports,
    _out: &mut (impl Write + Send),
) -> io::Result<()> {
    Err(unfit("workbooks cannot be read yet"))
}
