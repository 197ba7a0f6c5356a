//! The top of a CSV file. Nothing is guessed: a file that plainly needs an option is refused, with
//! the name of the option.

use std::io;

use super::{CsvFile, Dialect, GAP, Signs};
use crate::flow::words::{closest, counted, listed, quoted};
use crate::record::read::chunks::{Boundary, Chunks, Cutter, count_lines, line_end};
use crate::record::read::parser::utf8;
use crate::record::{Layout, Record, unfit};

/// What files are separated by, and what the `delimiter` option says for each.
const DELIMITERS: [(u8, &str); 4] =
    [(b',', "\",\""), (b';', "\";\""), (b'\t', "tab"), (b'|', "\"|\"")];
/// How many rows under the header are looked at to see whether it is one.
const PROBED_ROWS: usize = 50;
const TOP_HELP: &str = "if rows stand above the header, set the reader's `skip_rows`; to name the columns yourself, set `columns`";

impl CsvFile {
    /// Reads up to the first row of data.
    pub fn open(
        dialect: &Dialect,
        needed: &[String],
        mentioned: &[String],
        cutter: &mut Cutter,
    ) -> io::Result<Self> {
        let stated = skip_preamble(dialect.skip_rows, cutter)?;
        let delimiter = stated.or(dialect.delimiter);
        let quote = dialect.quote;
        let trims = dialect.trim == Some(true);
        let mut signs =
            Signs { delimiter: delimiter.unwrap_or(b','), quote, trims, has_gaps: false };
        cutter.boundary = Boundary::Csv(signs);
        while let Some(chunk) = cutter.next()? {
            let mut row = Record::over(utf8(&chunk)?);
            let mut at = 0;
            while at < chunk.bytes.len() {
                row.clear();
                let step = signs.split(at, &mut row);
                if [at, step.next].iter().any(|at| chunk.bytes[*at..].starts_with(GAP)) {
                    signs.has_gaps = true;
                    cutter.boundary = Boundary::Csv(signs);
                }
                if step.outcome == Ok(false) {
                    at = step.next;
                    continue;
                }
                let line = chunk.line + count_lines(&chunk.bytes[..at]);
                let refuse = |why: String| unfit(format!("line {line}: {why}"));
                let first = &chunk.bytes[at..step.end];
                let fits = dialect.columns.as_ref().is_some_and(|it| it.len() == row.cells.len());
                // The rows of an excerpt are the odd ones of their file, and say nothing about it.
                if !fits && (dialect.has_header || !signs.has_gaps) {
                    check_delimiter(first, signs, delimiter.is_some()).map_err(refuse)?;
                }
                if dialect.has_header {
                    step.outcome.map_err(|why| refuse(format!("in the header, {why}")))?;
                    check_padding(&row, dialect).map_err(refuse)?;
                    at = step.next;
                }
                let table = Self::under(&row, at, signs, dialect).map_err(refuse)?;
                table.check_names(needed, mentioned).map_err(refuse)?;
                drop(row);
                cutter.put_back(chunk, at);
                return Ok(table);
            }
        }
        if dialect.has_header && (dialect.skip_rows > 0 || !needed.is_empty()) {
            return Err(unfit("the content ends before its header"));
        }
        Self::named(signs, dialect.columns.iter().flatten().map(String::as_str)).map_err(unfit)
    }

    /// The table that `header` heads, whose rows start at `body`.
    fn under(
        header: &Record,
        body: usize,
        signs: Signs,
        dialect: &Dialect,
    ) -> Result<Self, String> {
        let (table, help) = match &dialect.columns {
            Some(names) => (
                Self::named(signs, names.iter().map(String::as_str)),
                "check the reader's `columns`",
            ),
            None => (
                Self::named(signs, header.cells.iter().map(|it| header.text(&it.text).trim())),
                TOP_HELP,
            ),
        };
        let table = table.map_err(|why| format!("in the header, {why}; {help}"))?;
        let mut row = Record::over(header.input);
        let mut at = body;
        let mut rows = 0;
        let mut overflowing = 0;
        while at < header.input.len() && rows < PROBED_ROWS && !signs.has_gaps {
            row.clear();
            let step = signs.split(at, &mut row);
            at = step.next;
            if step.outcome == Ok(true) {
                let is_wider = row.cells.len() > table.layout.len() + table.unnamed.len();
                rows += 1;
                overflowing += usize::from(is_wider || table.unnamed_value(&row).is_some());
            }
        }
        if overflowing > 1 && 2 * overflowing > rows {
            let names = counted(table.layout.len(), "name");
            return Err(format!(
                "the header has {names}, and most rows have cells under none; {help}"
            ));
        }
        Ok(table)
    }

    fn named<'a>(
        signs: Signs,
        names: impl Iterator<Item = &'a str> + Clone,
    ) -> Result<Self, String> {
        let unnamed = names.clone().enumerate().filter(|(_, name)| name.is_empty());
        let layout = Layout::new(names.filter(|name| !name.is_empty()))?;
        Ok(Self { signs, layout, unnamed: unnamed.map(|(at, _)| at).collect() })
    }

    fn check_names(&self, needed: &[String], mentioned: &[String]) -> Result<(), String> {
        let has = |name: &str| self.layout.position(name).is_some();
        let is_missing = |name: &&String| !has(name) && !name.split('.').next().is_some_and(has);
        let is_miscased =
            |name: &&String| self.layout.names().any(|it| it.eq_ignore_ascii_case(name));
        let miscased = mentioned.iter().filter(is_missing).filter(is_miscased);
        let Some(name) = needed.iter().filter(is_missing).chain(miscased).next() else {
            return Ok(());
        };
        Err(match closest(name, self.layout.names()) {
            Some(like) => format!("the header has no column `{name}`, but it has {}", quoted(like)),
            None => {
                let names = listed(self.layout.names(), "and");
                format!("the header has no column `{name}`, only {names}; {TOP_HELP}")
            }
        })
    }
}

/// Passes Excel's `sep=;` line, whose delimiter it gives, and then so many lines.
fn skip_preamble(mut lines: u64, cutter: &mut Cutter) -> io::Result<Option<u8>> {
    let mut stated = None;
    while let Some(chunk) = cutter.next()? {
        let bytes = &chunk.bytes[..];
        let mut at = 0;
        if let (end, next) = line_end(bytes, 0)
            && let [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', sign @ ..0x80] = bytes[..end]
            && chunk.offset == 0
        {
            stated = Some(sign);
            at = next;
        }
        while lines > 0 && at < bytes.len() {
            at = line_end(bytes, at).1;
            lines = lines - 1;
        }
        if lines == 0 {
            cutter.put_back(chunk, at);
            break;
        }
    }
    Ok(stated)
}

/// Refuses a first row that another delimiter divides, and ours does not.
fn check_delimiter(row: &[u8], signs: Signs, is_chosen: bool) -> Result<(), String> {
    let outside = || row.split(|byte| *byte == signs.quote).step_by(2).flatten();
    let count = |sign: u8| outside().filter(|byte| **byte == sign).count();
    let ours = count(signs.delimiter);
    match DELIMITERS.into_iter().max_by_key(|(sign, _)| count(*sign)) {
        Some((sign, option)) if count(sign) > ours && (ours == 0 || !is_chosen) => Err(format!(
            "the cells are not separated by {:?}; give the reader `delimiter: {option}`",
            char::from(signs.delimiter)
        )),
        _ => Ok(()),
    }
}

/// In `a, b, c` the spaces are surely no part of the values, but in a value they could be.
fn check_padding(header: &Record, dialect: &Dialect) -> Result<(), String> {
    let is_padded = |cell: &crate::record::row::Cell| header.text(&cell.text).starts_with(' ');
    match &header.cells[..] {
        [_, rest @ ..] if dialect.trim.is_none() && !rest.is_empty() && rest.iter().all(is_padded) => {
            Err("a space follows each delimiter; give the reader `trim: true`, or `trim: false` to keep the spaces".into())
        }
        _ => Ok(()),
    }
}
