//! An excerpt is a file in an input's own format, with only the records that were refused.
//!
//! Invariants:
//! - A reader finds the same records in the excerpt as it did at those places of the input.
//! - Anything that a corrected reader could read differently is copied, not written again: the bytes
//!   of lines, the top of a CSV file, and a binary format's schema and values.
//! - Memory does not grow with the number of records.

mod binary;
mod text;

use std::io::{self, Write};
use std::sync::Arc;

use super::{Form, Format, Input, xlsx};
use crate::record::{Reports, unfit};

impl Form {
    /// Writes the records of `input` that `reports` name.
    pub fn excerpt(
        &self,
        input: &Arc<dyn Input>,
        reports: Reports,
        out: &mut (impl Write + Send),
    ) -> io::Result<()> {
        match &self.format {
            Format::Csv(dialect, columns) => {
                text::rows(self, *dialect, columns.as_deref(), &**input, reports, out)
            }
            Format::Fixed(columns) => text::fixed(self, columns, &**input, reports, out),
            Format::Jsonl | Format::Pattern(..) => text::lines(self, &**input, reports, out),
            Format::Json(_) | Format::Xml(_) => text::elements(self, &**input, reports, out),
            Format::Xlsx(sheet) => xlsx::excerpt(input, sheet, reports, out),
            Format::Avro => binary::avro(self, &**input, reports, out),
            Format::Parquet => binary::parquet(input, reports, out),
        }
    }

    /// The same without the input. Where the reports say too little, it fails and says why.
    pub fn rebuild(&self, reports: Reports, out: &mut impl Write) -> io::Result<()> {
        match &self.format {
            Format::Xlsx(_) | Format::Avro | Format::Parquet => {
                Err(unfit("they lack the types of the columns"))
            }
            _ => text::from_reports(self, reports, out),
        }
    }

    /// Gives `visit` the line of each record of `input`, valid or not, until it returns false.
    pub fn each_line(
        &self,
        input: &Arc<dyn Input>,
        mut visit: impl FnMut(u64) -> io::Result<bool>,
    ) -> io::Result<()> {
        let mut source = self.open(input, Arc::default())?;
        while let Some(chunk) = source.chunks.next()? {
            if source.parser.each(&chunk, chunk.start(), |entry| visit(entry.line))?.is_some() {
                break;
            }
        }
        Ok(())
    }
}

fn no_record_at(line: u64) -> io::Error {
    unfit(format!("the input has no record at line {line}, where one was refused"))
}
