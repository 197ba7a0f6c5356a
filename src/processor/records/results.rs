//! Writes rows that can be fetched only once, as those of a query.

use std::io::{BufReader, BufWriter, Seek, Write};
use std::sync::Arc;

use bincode::config::standard;

use super::Target;
use crate::processor::{Error, Result};
use crate::record::{JsonKind, Layout, Record, Value};

/// Buffered rows move to a temporary file at this size.
pub(super) const MOST_HELD_BYTES: usize = 8 << 20;

/// Fills a record with the cells of the next row, and tells whether there was one.
pub(crate) type Fetch<'a> = &'a mut dyn FnMut(&mut Record) -> Result<bool>;
/// Takes a row that does not fit its columns, and the reason.
pub(crate) type Refuse<'a> = &'a mut dyn FnMut(&Record, String) -> Result<()>;

impl Target {
    /// Settles the columns, and writes the rows to `out`. Cells past those of `layout` are left out.
    /// Counts the rows that were written, and gives `None` if there is no output.
    pub fn write_rows(
        &mut self,
        layout: &Arc<Layout>,
        fetch: Fetch,
        refuse: Refuse,
        out: &mut (impl Write + Send),
    ) -> Result<Option<u64>> {
        self.write(layout, false, fetch, refuse, out)
    }

    /// The same, but there is always an output. If a column has no type and there are no rows to
    /// infer one from, it gets the type of a column that has only nulls.
    pub fn write_table(
        &mut self,
        layout: &Arc<Layout>,
        fetch: Fetch,
        refuse: Refuse,
        out: &mut (impl Write + Send),
    ) -> Result<u64> {
        Ok(self.write(layout, true, fetch, refuse, out)?.unwrap_or(0))
    }

    fn write(
        &mut self,
        layout: &Arc<Layout>,
        needs_output: bool,
        fetch: Fetch,
        refuse: Refuse,
        out: &mut (impl Write + Send),
    ) -> Result<Option<u64>> {
        let mut record = Record::default();
        record.set_layout(layout);
        let Some(mut scan) = self.settle()? else {
            return self.encode(&mut record, fetch, refuse, out);
        };
        if needs_output {
            // A row without values, which rules out no type.
            scan.see(&record);
        }
        let mut spool = BufWriter::new(tempfile::spooled_tempfile(MOST_HELD_BYTES));
        let mut left = 0_u64;
        while fetch(&mut record)? {
            scan.see(&record);
            left += 1;
            for Value { kind, text, json } in (0..layout.len()).map(|at| record.value(at)) {
                bincode::encode_into_std_write((kind, text, json), &mut spool, standard())
                    .map_err(spool_error)?;
            }
        }
        self.settle_after(&scan)?;
        let mut spool = BufReader::new(spool.into_inner().map_err(spool_error)?);
        spool.rewind().map_err(spool_error)?;
        let mut again = |record: &mut Record| {
            let Some(rest) = left.checked_sub(1) else { return Ok(false) };
            left = rest;
            record.clear();
            for _ in 0..layout.len() {
                let (kind, text, json): (JsonKind, String, String) =
                    bincode::decode_from_std_read(&mut spool, standard()).map_err(spool_error)?;
                record.push(&Value { kind, text: text.into(), json: json.into() });
            }
            Ok(true)
        };
        self.encode(&mut record, &mut again, refuse, out)
    }

    fn encode(
        &self,
        record: &mut Record,
        fetch: Fetch,
        refuse: Refuse,
        out: &mut (impl Write + Send),
    ) -> Result<Option<u64>> {
        if !self.has_columns() {
            return Ok(None);
        }
        let mut encoder = self.encoder();
        let mut writer = self.open(out)?;
        let mut encoded = Vec::new();
        let mut count = 0;
        while fetch(record)? {
            encoded.clear();
            match encoder.push(record, &mut encoded) {
                Ok(()) => count += 1,
                Err(reason) => refuse(record, reason)?,
            }
            writer.push(&encoded)?;
        }
        writer.finish()?;
        Ok(Some(count))
    }
}

pub(super) fn spool_error(why: impl std::fmt::Display) -> Error {
    Error::TryAgain(format!("cannot keep the result in a temporary file: {why}"))
}
