//! Finds the delimiter and the header of a file.

use super::sample::{Row, Sample};
use super::{DELIMITERS, Dialect, Lexer};
use crate::flow::words::{listed, quoted};
use crate::record::read::chunks::count_lines;
use crate::record::read::title::{self, Heading};
use crate::record::read::token::Token;

/// One way to read the top of a file.
pub(super) struct Top<'t> {
    pub sample: Sample<'t>,
    /// The place in the sample of the header, or of the first row if the file has no header.
    pub header: usize,
    /// A later row that could as well be the header.
    rival: Option<usize>,
    dialect: Dialect,
    /// What else could be the delimiter, and the option that would decide.
    pub doubt: Option<String>,
}

impl<'t> Top<'t> {
    /// The most likely way to read `text`. `None` if it is blank.
    pub fn find(text: &'t str, lexer: Lexer, dialect: Dialect) -> Option<Self> {
        let own = Self::new(text, lexer, dialect, false)?;
        let sampled = &text.as_bytes()[..own.sample.rows.last()?.next];
        let mut others = Vec::new();
        for (sign, _) in DELIMITERS {
            let delimiter = Token::byte(sign);
            let is_free =
                delimiter != lexer.delimiter && sign != lexer.quote && sign != lexer.escape;
            if is_free && memchr::memchr(sign, sampled).is_some() {
                let other = Self::new(text, Lexer { delimiter, ..lexer }, dialect, true);
                others.extend(other.filter(|it| it.is_divided() && !own.has_as_row(it)));
            }
        }
        if others.is_empty() {
            return Some(own);
        }
        while let Some(at) = others.iter().position(|it| others.iter().any(|by| by.has_as_row(it)))
        {
            others.remove(at);
        }
        Some(if dialect.delimiter.is_some() { own.against(&others) } else { own.or(others) })
    }

    /// The top of an excerpt that has gaps but no pin. Its rows cast no doubt, since all are invalid.
    pub fn unpinned(text: &'t str, lexer: Lexer, dialect: Dialect) -> Option<Self> {
        let top = Self::find(text, lexer, Dialect { skip_rows: Some(0), ..dialect })?;
        Some(Self { doubt: None, ..top })
    }

    /// The top of an excerpt, whose header is the last row in front of the offset `gap`.
    pub fn pinned(text: &'t str, lexer: Lexer, dialect: Dialect, gap: usize) -> Option<Self> {
        let sample = Sample::new(text, lexer);
        let first = sample.rows.iter().position(|row| !row.is_blank())?;
        let last_above = sample.rows.iter().rposition(|row| !row.is_blank() && row.start < gap);
        let header = last_above.filter(|_| dialect.has_header).unwrap_or(first);
        Some(Self { sample, header, rival: None, dialect, doubt: None })
    }

    fn new(text: &'t str, lexer: Lexer, dialect: Dialect, is_other: bool) -> Option<Self> {
        let sample = Sample::new(text, lexer);
        let first = sample.rows.iter().position(|row| !row.is_blank())?;
        let mut heading = Heading { header: first, rival: None };
        if dialect.has_header
            && dialect.skip_rows.is_none()
            && let Some(found) = title::find(&sample.rows, is_other)
        {
            // With `columns`, the first row may be anything, and the next may well be data.
            let below = Some(found.header).filter(|it| *it > first);
            heading =
                if dialect.width.is_none() { found } else { Heading { rival: below, ..heading } };
        }
        Some(Self { sample, header: heading.header, rival: heading.rival, dialect, doubt: None })
    }

    pub fn header_row(&self) -> &Row<'t> {
        &self.sample.rows[self.header]
    }

    /// The rows of data in the sample.
    pub fn body(&self) -> impl Iterator<Item = &Row<'t>> + Clone {
        self.sample.filled_from(self.header + usize::from(self.dialect.has_header))
    }

    /// Whether a space follows a delimiter in any row, unless the rows cannot tell.
    pub fn has_padded_rows(&self) -> bool {
        let padded = format!("{} ", self.sample.lexer.delimiter);
        let is_tight = |row: &Row| row.cells.len() > 1 && !row.text.contains(&padded);
        self.sample.lexer.has_gaps || self.body().next().is_none() || !self.body().all(is_tight)
    }

    /// The place of the row that has the names, if this is a table of several columns.
    fn names(&self) -> usize {
        self.rival.filter(|_| self.header_row().cells.len() == 1).unwrap_or(self.header)
    }

    fn names_row(&self) -> &Row<'t> {
        &self.sample.rows[self.names()]
    }

    /// Whether the delimiter is between the names. A tab at the end of a single name is only padding.
    fn is_divided(&self) -> bool {
        let (row, lexer) = (self.names_row(), &self.sample.lexer);
        let sign = lexer.delimiter.first();
        let is_unused = || self.body().all(|it| it.cell(1).is_empty());
        let is_padding = sign == b'\t' && row.cells.len() == 2 && row.ends_empty() && is_unused();
        row.cells.len() > 1 && !is_padding && row.has_bare(sign, lexer.quote)
    }

    fn fits(&self, row: &Row) -> bool {
        let width = self.dialect.width.unwrap_or(self.names_row().cells.len());
        let has_one_more =
            row.cells.len() == width + 1 && (row.ends_empty() || row.cells[0].is_quoted);
        row.cells.len() == width || has_one_more
    }

    /// Whether there are several columns, and most rows have a cell for each.
    fn is_table(&self) -> bool {
        let rows = self.sample.filled_from(self.names() + usize::from(self.dialect.has_header));
        let fitting = rows.clone().filter(|row| self.fits(row)).count();
        let count = rows.count();
        let is_divided = self.is_divided() || self.dialect.width.is_some() && fitting > 0;
        is_divided && (count == 0 || 2 * fitting > count)
    }

    /// Whether what `other` takes for a header below a title is in a good row of this table.
    fn has_as_row(&self, other: &Self) -> bool {
        let Row { start, cells, .. } = other.names_row();
        let is_good = |row: &Row| self.fits(row) || row.cells.len() > cells.len();
        *start > self.names_row().start
            && self.is_divided()
            && self
                .sample
                .filled_from(self.header)
                .any(|row| (row.start..row.next).contains(start) && is_good(row))
    }

    /// This reading, by the delimiter that the flow states. `others` can only cast doubt on it.
    fn against(mut self, others: &[Self]) -> Self {
        let is_undivided = self.names_row().cells.len() == 1 && self.dialect.width != Some(1);
        let is_better = |other: &&Self| {
            other.names() == other.header
                && other.is_table()
                && (is_undivided || other.has_as_row(&self))
        };
        if let Some(other) = others.iter().find(is_better) {
            self.doubt = Some(format!(
                "the cells are not separated by {}; give the reader `delimiter: {}`",
                quoted(&self.sample.lexer.delimiter.to_string()),
                other.option()
            ));
        }
        self
    }

    /// This reading, by commas, or the one of `others` that alone makes a table.
    fn or(mut self, mut others: Vec<Self>) -> Self {
        let is_outdone = others.iter().any(|it| it.is_table() && it.has_as_row(&self));
        let mut is_table = self.is_table() && !is_outdone;
        if is_table || others.iter().any(Self::is_table) {
            others.retain(Self::is_table);
        } else {
            // Rows may be short or damaged. The header then decides, if any row bears it out.
            is_table = self.is_divided();
            let cells = self.names_row().cells.len();
            others.retain(|it| it.names_row().cells.len() > cells);
        }
        if is_table {
            // Without a header, a sign inside a value looks just like a delimiter. But commas that are
            // all between digits may be decimal commas.
            let may_be_other = self.dialect.has_header || self.body().all(Row::has_decimal_commas);
            let commas = self.names_row().cells.len();
            let is_rival =
                |it: &Self| it.option() != "\"|\"" || it.names_row().cells.len() >= commas;
            others.retain(|it| may_be_other && is_rival(it));
        }
        let is_borne_out = |it: &Self| it.is_table() || it.body().any(|row| row.cells.len() > 1);
        match &others[..] {
            [] => {}
            [only] if !is_table && only.names() != only.header => {
                let start = only.names_row().start;
                self.header = self.sample.rows.iter().position(|row| !row.is_blank()).unwrap_or(0);
                self.rival = self.sample.rows.iter().position(|row| row.start == start);
            }
            [only] if !is_table && is_borne_out(only) => return others.remove(0),
            _ => {
                let is_possible = is_table || others.len() == 1;
                let all = others.iter().chain(is_possible.then_some(&self));
                let options = all.map(|it| format!("delimiter: {}", it.option()));
                self.doubt = Some(format!(
                    "cannot tell what separates the cells of {}; give the reader {}",
                    quoted(others[0].names_row().text),
                    listed(options, "or")
                ));
            }
        }
        self
    }

    /// What the option `delimiter` says for this reading.
    fn option(&self) -> &'static str {
        let sign = self.sample.lexer.delimiter.first();
        DELIMITERS.iter().find(|it| it.0 == sign).map_or("", |it| it.1)
    }

    /// Which other row of `text` could be the header, and the option that would decide.
    pub fn doubt_on_header(&self, text: &str) -> Option<String> {
        let [first, later] = [self.header, self.rival?].map(|at| &self.sample.rows[at]);
        let [ours, theirs] = [first, later].map(|row| count_lines(&text.as_bytes()[..row.start]));
        Some(format!(
            "cannot tell whether {} is the header or a title; give the reader `skip_rows: {ours}` if it \
             is the header, or `skip_rows: {theirs}` if the header is {}",
            quoted(first.text),
            quoted(later.text)
        ))
    }
}
