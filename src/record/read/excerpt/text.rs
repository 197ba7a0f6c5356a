//! Excerpts of the formats that are text.

use std::io::{self, BufRead, Write};

use encoding_rs::{Encoding, UTF_8};
use memchr::memchr2;

use super::no_record_at;
use crate::record::read::chunks::{Boundary, Chunker, count_lines};
use crate::record::read::csv::{CsvFile, Dialect, GAP};
use crate::record::read::parser::NOT_UTF_8;
use crate::record::read::{Form, Format, Input, decode};
use crate::record::{BOM, Record, Report, Reports, unfit};

/// What stands before, between and after the records.
type Wrapping = [&'static str; 3];
const LINES: Wrapping = ["", "\n", "\n"];
const ARRAY: Wrapping = ["[\n", ",\n", "\n]\n"];
const ROOT: Wrapping = ["<requeued-records>\n", "\n", "\n</requeued-records>\n"];

pub(super) fn lines(
    form: &Form,
    input: &dyn Input,
    reports: Reports,
    out: &mut impl Write,
) -> io::Result<()> {
    let mut lines = Lines::open(form, input, out)?;
    reports.iter().try_for_each(|report| lines.copy(&report?, out))
}

/// All that stands above the first row of CSV, and then the rows.
pub(super) fn rows(
    form: &Form,
    dialect: &Dialect,
    input: &dyn Input,
    reports: Reports,
    out: &mut impl Write,
) -> io::Result<()> {
    let text = decode::text(input.read_from(0), form.encoding)?;
    let mut chunker = Chunker::new(text, Boundary::Lines, form.max_record_bytes);
    let file = CsvFile::open(dialect, &Default::default(), &mut chunker)?;
    // Rows of the right shape cannot mislead a reader, and make a plain file.
    let has_gaps = reports.any(|it| file.row(0, &mut Record::over(&it.raw)).outcome.is_err())?;
    let mut lines = Lines::open(form, input, out)?;
    lines.pass_to(chunker.rest.line, out)?;
    for (number, report) in reports.iter().enumerate() {
        let report = report?;
        if has_gaps && (number == 0 || report.line > lines.number) {
            out.write_all(GAP)?;
        }
        lines.copy(&report, out)?;
    }
    Ok(())
}

/// JSON and XML, whose records need not be whole lines.
pub(super) fn elements(
    form: &Form,
    input: &dyn Input,
    reports: Reports,
    out: &mut impl Write,
) -> io::Result<()> {
    let start = Encoding::for_bom(input.read_from(0).fill_buf()?);
    let mut text = decode::text(input.read_from(0), form.encoding)?;
    let is_array = text.fill_buf()?.trim_ascii_start().starts_with(b"[");
    // Only these are sure to give back the bytes that they were decoded from.
    let encoding = Some(form.encoding).filter(|it| start.is_none() && it.is_single_byte());
    if encoding.is_none() && form.encoding != UTF_8 {
        out.write_all(BOM)?;
    }
    write_wrapped(wrapping(form, is_array, reports)?, encoding.unwrap_or(UTF_8), reports, out)
}

pub(super) fn from_reports(form: &Form, reports: Reports, out: &mut impl Write) -> io::Result<()> {
    if reports.any(|it| it.reason.starts_with(NOT_UTF_8))? {
        return Err(unfit("they spell out bytes that are not UTF-8"));
    }
    if form.encoding != UTF_8 {
        out.write_all(BOM)?;
    }
    let Format::Csv(dialect) = &form.format else {
        return write_wrapped(wrapping(form, false, reports)?, UTF_8, reports, out);
    };
    let Some(columns) = &dialect.columns else {
        return Err(unfit("they lack the header, and the reader has no `columns`"));
    };
    (0..dialect.skip_rows).try_for_each(|_| writeln!(out))?;
    if dialect.has_header {
        // `columns` stands in for its names.
        let names: Vec<_> = (1..=columns.len()).map(|number| format!("column{number}")).collect();
        let delimiter = char::from(dialect.delimiter.unwrap_or(b',')).to_string();
        writeln!(out, "{}", names.join(&delimiter))?;
    }
    reports.iter().try_for_each(|report| {
        out.write_all(GAP)?;
        writeln!(out, "{}", report?.raw)
    })
}

fn wrapping(form: &Form, is_array: bool, reports: Reports) -> io::Result<Wrapping> {
    Ok(match form.format {
        Format::Xml(_) => ROOT,
        // Only an object can stand outside an array.
        Format::Json if is_array || reports.any(|it| !it.raw.starts_with('{'))? => ARRAY,
        _ => LINES,
    })
}

fn write_wrapped(
    [before, between, after]: Wrapping,
    encoding: &'static Encoding,
    reports: Reports,
    out: &mut impl Write,
) -> io::Result<()> {
    for (number, report) in reports.iter().enumerate() {
        out.write_all(if number == 0 { before } else { between }.as_bytes())?;
        out.write_all(&encoding.encode(&report?.raw).0)?;
    }
    out.write_all(after.as_bytes())
}

/// The lines of an input. They keep their bytes, unless the encoding has other line ends than ASCII.
struct Lines<'a> {
    input: Box<dyn BufRead + 'a>,
    /// Of the next line.
    number: u64,
}

impl<'a> Lines<'a> {
    /// Starts `out` with a byte-order mark, if the lines need one to override the reader's `encoding`.
    fn open(form: &Form, input: &'a dyn Input, out: &mut impl Write) -> io::Result<Self> {
        let mut input = input.read_from(0);
        if Encoding::for_bom(input.fill_buf()?).is_some() || !form.encoding.is_ascii_compatible() {
            out.write_all(BOM)?;
            input = decode::text(input, form.encoding)?;
        }
        Ok(Self { input, number: 1 })
    }

    fn copy(&mut self, report: &Report, out: &mut impl Write) -> io::Result<()> {
        self.pass_to(report.line, &mut io::sink())?;
        if self.number != report.line || self.input.fill_buf()?.is_empty() {
            return Err(no_record_at(report.line));
        }
        self.pass_to(report.line + count_lines(report.raw.as_bytes()) + 1, out)
    }

    /// Hands `out` the lines in front of the one with this `number`.
    fn pass_to(&mut self, number: u64, out: &mut impl Write) -> io::Result<()> {
        while self.number < number {
            let bytes = self.input.fill_buf()?;
            let Some(&last) = bytes.last() else { break };
            let (length, last) =
                memchr2(b'\n', b'\r', bytes).map_or((bytes.len(), last), |at| (at + 1, bytes[at]));
            out.write_all(&bytes[..length])?;
            self.input.consume(length);
            let goes_on = last == b'\r' && self.input.fill_buf()?.starts_with(b"\n");
            self.number += u64::from(matches!(last, b'\n' | b'\r') && !goes_on);
        }
        Ok(())
    }
}
