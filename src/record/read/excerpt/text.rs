//! Excerpts of the formats that are text.

use std::io::{self, BufRead, Write};

use encoding_rs::{Encoding, UTF_8};
use memchr::memchr2;

use super::no_record_at;
use crate::record::read::chunks::{Boundary, CHUNK_BYTES, count_lines};
use crate::record::read::csv::{CsvFile, Dialect, GAP, Pin};
use crate::record::read::fixed::Columns;
use crate::record::read::parser::NOT_UTF_8;
use crate::record::read::title::SAMPLED_ROWS;
use crate::record::read::{Form, Format, Input, decode};
use crate::record::{BOM, Record, Report, Reports, unfit};

/// What stands before, between and after the records.
type Wrapping<'a> = [&'a str; 3];
const LINES: Wrapping = ["", "\n", "\n"];
const ARRAY: Wrapping = ["[\n", ",\n", "\n]\n"];
const ROOT: Wrapping = ["<requeued-records>\n", "\n", "\n</requeued-records>\n"];
/// CSV with more lines above its first row gets a pin, with no trial of whether it needs one.
const MOST_TRIED_LINES: u64 = 1000;

pub(super) fn lines(
    form: &Form,
    input: &dyn Input,
    reports: Reports,
    out: &mut impl Write,
) -> io::Result<()> {
    let mut lines = Lines::open(form, input, out)?;
    reports.iter().try_for_each(|report| lines.copy(&report?, out))
}

/// All that stands above the first record of fixed widths, and then the records.
pub(super) fn fixed(
    form: &Form,
    columns: &Columns,
    input: &dyn Input,
    reports: Reports,
    out: &mut impl Write,
) -> io::Result<()> {
    let mut lines = Lines::open(form, input, out)?;
    lines.pass_to(columns.top_lines + 1, out)?;
    out.write_all(if columns.skip_last > 0 { GAP } else { b"" })?;
    reports.iter().try_for_each(|report| lines.copy(&report?, out))
}

/// All that stands above the first row of CSV, and then the rows.
pub(super) fn rows(
    form: &Form,
    dialect: Dialect,
    columns: Option<&[String]>,
    input: &dyn Input,
    reports: Reports,
    out: &mut impl Write,
) -> io::Result<()> {
    let open = |form: &Form, input: &dyn Input| {
        let mut chunker = form.chunker(input, Boundary::Lines)?;
        let file = CsvFile::open(dialect, columns, &Default::default(), &mut chunker)?;
        let top = chunker.rest.line - 1;
        io::Result::Ok((Pin::of(&file, top), top, file))
    };
    let (pin, top, file) = open(form, input)?;
    // Rows of the right shape make a plain file, if a reader finds in that what it found in the input.
    let mut is_plain = dialect.skip_last == 0
        && top <= MOST_TRIED_LINES
        && !reports.any(|it| file.row(0, &mut Record::over(&it.raw)).outcome.is_err())?;
    if is_plain {
        let trial =
            open(&Form { encoding: UTF_8, ..form.clone() }, &start(form, input, top, reports)?);
        is_plain = trial.is_ok_and(|(found, _, file)| found == pin && !file.is_in_doubt);
    }
    let mut lines = Lines::open(form, input, out)?;
    lines.pass_to(top + 1, out)?;
    if !is_plain {
        out.write_all(GAP)?;
        out.write_all(pin.line().as_bytes())?;
    }
    for (number, report) in reports.iter().enumerate() {
        let report = report?;
        if !is_plain && number > 0 && report.line > lines.number {
            out.write_all(GAP)?;
        }
        lines.copy(&report, out)?;
    }
    Ok(())
}

/// The start of a plain excerpt in UTF-8: the `top` lines of `input`, and as many rows as a reader samples.
fn start(form: &Form, input: &dyn Input, top: u64, reports: Reports) -> io::Result<Vec<u8>> {
    let mut text = Vec::new();
    let input = decode::text(input.read_from(0), form.encoding)?;
    Lines { input, number: 1 }.pass_to(top + 1, &mut text)?;
    for report in reports.iter().take(SAMPLED_ROWS) {
        writeln!(text, "{}", report?.raw)?;
        if text.len() > 2 * form.max_record_bytes + CHUNK_BYTES {
            break;
        }
    }
    Ok(text)
}

/// JSON and XML, whose records need not be whole lines.
pub(super) fn elements(
    form: &Form,
    input: &dyn Input,
    reports: Reports,
    out: &mut impl Write,
) -> io::Result<()> {
    let start = Encoding::for_bom(input.read_from(0).fill_buf()?);
    let own = form.encoding_of(input)?;
    let mut text = decode::text(input.read_from(0), own)?;
    let is_array = text.fill_buf()?.trim_ascii_start().starts_with(b"[");
    // Only these are sure to give back the bytes that they were decoded from.
    let encoding =
        Some(own).filter(|it| start.is_none() && it.is_single_byte() && *it == form.encoding);
    if encoding.is_none() && form.encoding != UTF_8 {
        out.write_all(BOM)?;
    }
    write_records(form, is_array, encoding.unwrap_or(UTF_8), reports, out)
}

pub(super) fn from_reports(form: &Form, reports: Reports, out: &mut impl Write) -> io::Result<()> {
    if reports.any(|it| it.reason.starts_with(NOT_UTF_8))? {
        return Err(unfit("they spell out bytes that are not UTF-8"));
    }
    if form.encoding != UTF_8 {
        out.write_all(BOM)?;
    }
    if let Format::Fixed(columns) = &form.format {
        (0..columns.top_lines).try_for_each(|_| writeln!(out))?;
        out.write_all(if columns.skip_last > 0 { GAP } else { b"" })?;
    }
    let Format::Csv(dialect, columns) = &form.format else {
        return write_records(form, false, UTF_8, reports, out);
    };
    let Some(columns) = columns else {
        return Err(unfit("they lack the header, and the reader has no `columns`"));
    };
    (0..dialect.skip_rows.unwrap_or(0)).try_for_each(|_| writeln!(out))?;
    if dialect.has_header {
        // `columns` stands in for its names.
        let names: Vec<_> = (1..=columns.len()).map(|number| format!("column{number}")).collect();
        let first = reports.iter().next().transpose()?.map(|it| it.raw).unwrap_or_default();
        writeln!(out, "{}", names.join(&dialect.delimiter_of(&first).to_string()))?;
    }
    reports.iter().try_for_each(|report| {
        out.write_all(GAP)?;
        writeln!(out, "{}", report?.raw)
    })
}

/// Writes the texts in `reports`, with what the format needs around them.
fn write_records(
    form: &Form,
    is_array: bool,
    encoding: &'static Encoding,
    reports: Reports,
    out: &mut impl Write,
) -> io::Result<()> {
    let around;
    let [before, between, after] = match &form.format {
        Format::Xml(_) => ROOT,
        Format::Json(Some(path)) => {
            let [before, after] = path.wrapping();
            around = [format!("{before}\n"), format!("\n{after}\n")];
            [&around[0], ",\n", &around[1]]
        }
        // Only an object can stand outside an array.
        Format::Json(None) if is_array || reports.any(|it| !it.raw.starts_with('{'))? => ARRAY,
        _ => LINES,
    };
    for (number, report) in reports.iter().enumerate() {
        out.write_all(&encoding.encode(if number == 0 { before } else { between }).0)?;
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
