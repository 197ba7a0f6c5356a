//! The top of a CSV file. Nothing is guessed: a file that plainly needs an option is refused, with
//! the name of the option.

use std::io;

use super::{CsvFile, Dialect, GAP, Lexer};
use crate::flow::words::{closest, counted, listed, quoted};
use crate::record::read::chunks::{Boundary, Chunker, Chunks, count_lines, line_end};
use crate::record::read::parser::utf8;
use crate::record::read::rules::Rules;
use crate::record::row::Cell;
use crate::record::{Layout, Record, unfit};

/// What files are separated by, and what the `delimiter` option says for each.
const DELIMITERS: [(u8, &str); 4] =
    [(b',', "\",\""), (b';', "\";\""), (b'\t', "tab"), (b'|', "\"|\"")];
/// How many rows under the header are looked at to see whether it is one.
const PROBED_ROWS: usize = 50;
const TOP_HELP: &str = "if rows stand above the header, set the reader's `skip_rows`; to name the columns yourself, set `columns`";

impl CsvFile {
    /// Reads up to the first row of data.
    pub fn open(dialect: &Dialect, rules: &Rules, chunker: &mut Chunker) -> io::Result<Self> {
        let stated = skip_preamble(dialect.skip_rows, chunker)?;
        let delimiter = stated.or(dialect.delimiter);
        let quote = dialect.quote;
        let trims = dialect.trim == Some(true);
        let mut lexer =
            Lexer { delimiter: delimiter.unwrap_or(b','), quote, trims, has_gaps: false };
        chunker.boundary = Boundary::Csv(lexer);
        while let Some(chunk) = chunker.next()? {
            let mut row = Record::over(utf8(&chunk)?);
            let mut at = 0;
            while at < chunk.bytes.len() {
                row.clear();
                let parsed = lexer.split(at, &mut row);
                if [at, parsed.next].iter().any(|at| chunk.bytes[*at..].starts_with(GAP)) {
                    lexer.has_gaps = true;
                    chunker.boundary = Boundary::Csv(lexer);
                }
                if parsed.outcome == Ok(false) {
                    at = parsed.next;
                    continue;
                }
                let line = chunk.line + count_lines(&chunk.bytes[..at]);
                let refuse = |why: String| unfit(format!("line {line}: {why}"));
                let first = &chunk.bytes[at..parsed.end];
                let fits = dialect.columns.as_ref().is_some_and(|it| it.len() == row.cells.len());
                // An excerpt holds only invalid rows, which say nothing about the file's delimiter.
                if !fits && (dialect.has_header || !lexer.has_gaps) {
                    check_delimiter(first, lexer, delimiter.is_some()).map_err(refuse)?;
                }
                if dialect.has_header {
                    parsed.outcome.map_err(|why| refuse(format!("in the header, {why}")))?;
                    check_padding(&row, dialect).map_err(refuse)?;
                    at = parsed.next;
                }
                let file = Self::under(&row, at, lexer, dialect).map_err(refuse)?;
                file.check_names(rules).map_err(refuse)?;
                drop(row);
                chunker.put_back(chunk, at);
                return Ok(file);
            }
        }
        if dialect.has_header && (dialect.skip_rows > 0 || !rules.needed.is_empty()) {
            return Err(unfit("the content ends before its header"));
        }
        Self::named(lexer, dialect.columns.iter().flatten().map(String::as_str)).map_err(unfit)
    }

    /// The file with this `header`, whose rows start at `body`.
    fn under(
        header: &Record,
        body: usize,
        lexer: Lexer,
        dialect: &Dialect,
    ) -> Result<Self, String> {
        let own = header.cells.iter().map(|it| header.text(&it.text).trim());
        let file = match &dialect.columns {
            Some(names) => Self::named(lexer, names.iter().map(String::as_str)),
            None => Self::named(lexer, own),
        };
        let help =
            if dialect.columns.is_some() { "check the reader's `columns`" } else { TOP_HELP };
        let file = file.map_err(|why| format!("in the header, {why}; {help}"))?;
        let mut row = Record::over(header.input);
        let mut at = body;
        let mut rows = 0;
        let mut overflowing = 0;
        while at < header.input.len() && rows < PROBED_ROWS && !lexer.has_gaps {
            row.clear();
            let parsed = lexer.split(at, &mut row);
            at = parsed.next;
            if parsed.outcome == Ok(true) {
                let is_wider = row.cells.len() > file.layout.len() + file.unnamed.len();
                rows += 1;
                overflowing += usize::from(is_wider || file.unnamed_value(&row).is_some());
            }
        }
        if overflowing > 1 && 2 * overflowing > rows {
            let names = counted(file.layout.len(), "name");
            return Err(format!("the header has {names}, but most rows have more cells; {help}"));
        }
        Ok(file)
    }

    fn named<'a>(
        lexer: Lexer,
        names: impl Iterator<Item = &'a str> + Clone,
    ) -> Result<Self, String> {
        let unnamed = names.clone().enumerate().filter(|(_, name)| name.is_empty());
        let layout = Layout::new(names.filter(|name| !name.is_empty()))?;
        Ok(Self { lexer, layout, unnamed: unnamed.map(|(at, _)| at).collect() })
    }

    fn check_names(&self, rules: &Rules) -> Result<(), String> {
        let has = |name: &str| self.layout.position(name).is_some();
        let is_missing = |name: &&String| !has(name) && !name.split('.').next().is_some_and(has);
        let is_miscased =
            |name: &&String| self.layout.names().any(|it| it.eq_ignore_ascii_case(name));
        let miscased = rules.mentioned.iter().filter(is_missing).filter(is_miscased);
        let Some(name) = rules.needed.iter().filter(is_missing).chain(miscased).next() else {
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
fn skip_preamble(mut lines: u64, chunker: &mut Chunker) -> io::Result<Option<u8>> {
    let mut stated = None;
    while let Some(chunk) = chunker.next()? {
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
            lines -= 1;
        }
        if lines == 0 {
            chunker.put_back(chunk, at);
            break;
        }
    }
    Ok(stated)
}

/// Refuses a first row that another delimiter divides, and ours does not.
fn check_delimiter(row: &[u8], lexer: Lexer, is_chosen: bool) -> Result<(), String> {
    let outside = || row.split(|byte| *byte == lexer.quote).step_by(2).flatten();
    let count = |sign: u8| outside().filter(|byte| **byte == sign).count();
    let ours = count(lexer.delimiter);
    match DELIMITERS.into_iter().max_by_key(|(sign, _)| count(*sign)) {
        Some((sign, option)) if count(sign) > ours && (ours == 0 || !is_chosen) => Err(format!(
            "the cells are not separated by {:?}; give the reader `delimiter: {option}`",
            char::from(lexer.delimiter)
        )),
        _ => Ok(()),
    }
}

/// In a header such as `a, b, c` the spaces are clearly padding. In a value they could be data.
fn check_padding(header: &Record, dialect: &Dialect) -> Result<(), String> {
    let is_padded = |cell: &Cell| header.text(&cell.text).starts_with(' ');
    match &header.cells[..] {
        [_, rest @ ..] if dialect.trim.is_none() && !rest.is_empty() && rest.iter().all(is_padded) => {
            Err("a space follows each delimiter; give the reader `trim: true`, or `trim: false` to keep the spaces".into())
        }
        _ => Ok(()),
    }
}
