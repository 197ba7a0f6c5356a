//! Reads a CSV file up to its first row of data, and checks the names in its header.

use std::io;

use super::habits::Habits;
use super::sample::Row;
use super::start::Start;
use super::top::Top;
use super::{CsvFile, Dialect, Lexer, Pin};
use crate::flow::words::counted;
use crate::record::read::chunks::{Boundary, Chunker, count_lines};
use crate::record::read::rules::{Rules, TOP_HELP};
use crate::record::{Layout, unfit};

const PADDING_DOUBT: &str = "a space follows each delimiter in this line, but in no row below it; give the reader `skip_rows` if the line is a title, or else `trim: true`";

impl CsvFile {
    /// Reads up to the first row of data. The header must have the columns that `rules` need.
    pub fn open(
        dialect: Dialect,
        columns: Option<&[String]>,
        rules: &Rules,
        chunker: &mut Chunker,
    ) -> io::Result<Self> {
        let start = Start::read(dialect, chunker)?;
        let Start { text, line, lexer, pin, footer, .. } = start;
        let (file, body) = match start.top() {
            Some(top) => {
                let header = top.header_row();
                let line = line + count_lines(&text.as_bytes()[..header.start]);
                let file = Self::under(&top, text, dialect, columns, pin.map(|it| it.0), rules);
                let file = file.map_err(|why| unfit(format!("line {line}: {why}")))?;
                (file, if dialect.has_header { header.next } else { 0 })
            }
            None if dialect.has_header
                && (dialect.skip_rows > Some(0) || !rules.needed.is_empty()) =>
            {
                return Err(unfit("the content ends before its header"));
            }
            None => {
                let names: Vec<_> = columns.into_iter().flatten().map(String::as_str).collect();
                (Self::named(lexer, &names, Habits::default()).map_err(unfit)?, 0)
            }
        };
        chunker.skip(body);
        chunker.boundary = Boundary::Csv(file.lexer);
        chunker.footer = footer;
        Ok(file)
    }

    /// The file that starts with `text`, which is read as `top`.
    fn under(
        top: &Top,
        text: &str,
        dialect: Dialect,
        columns: Option<&[String]>,
        pin: Option<Pin>,
        rules: &Rules,
    ) -> Result<Self, String> {
        let header = top.header_row();
        let rows: Vec<_> = top.body().collect();
        let mut lexer = top.sample.lexer;
        lexer.trims |= dialect.has_header && dialect.trim.is_none() && header.is_padded();
        let is_padded_alone = lexer.trims && dialect.trim.is_none() && !top.has_padded_rows();
        let doubt = top.doubt.clone().or_else(|| top.doubt_on_header(text));
        let doubt = doubt.or(is_padded_alone.then(|| PADDING_DOUBT.into()));
        let mut names: Vec<_> = match columns {
            Some(names) => names.iter().map(String::as_str).collect(),
            None => header.cells.iter().map(|cell| cell.text.trim()).collect(),
        };
        let has_quoted_names = columns.is_none() && header.cells.iter().all(|it| it.is_quoted);
        let mut habits = match pin {
            Some(pin) => Habits::from_found(pin.habits),
            None if lexer.has_gaps => Habits::default(),
            None => Habits::find(&names, has_quoted_names, &rows),
        };
        habits.short_rows = dialect.short_rows;
        habits.numbers_rows |= columns.is_some();
        if habits.lacks_first_cell && columns.is_none() {
            names.insert(0, "");
        }
        names.extend(habits.ends_with_delimiter.then_some(""));
        let help = if columns.is_some() { "check the reader's `columns`" } else { TOP_HELP };
        let checked = || {
            if let Some(why) = header.flaw.as_ref().filter(|_| dialect.has_header) {
                return Err(format!("in the header, {why}"));
            }
            let file = Self::named(lexer, &names, habits);
            let file = file.map_err(|why| format!("in the header, {why}; {help}"))?;
            if !lexer.has_gaps {
                file.check_rows(&rows, help)?;
            }
            Ok(Self { layout: rules.header(&file.layout)?, ..file })
        };
        // A doubt is the likely cause of any other trouble.
        let file = checked().map_err(|why| doubt.clone().unwrap_or(why))?;
        let is_confirmed = columns.is_none() && file.layout.names().any(|name| rules.knows(name));
        match doubt {
            Some(doubt) if rules.refuses_doubt && !is_confirmed => Err(doubt),
            doubt => Ok(Self { is_in_doubt: doubt.is_some(), ..file }),
        }
    }

    fn named(lexer: Lexer, names: &[&str], habits: Habits) -> Result<Self, String> {
        let unnamed = (0..names.len()).filter(|at| names[*at].is_empty()).collect();
        let layout = Layout::new(names.iter().copied().filter(|name| !name.is_empty()))?;
        Ok(Self { lexer, layout, unnamed, habits, is_in_doubt: false })
    }

    /// Refuses a header that lacks a name for a value in most `rows`.
    fn check_rows(&self, rows: &[&Row], help: &str) -> Result<(), String> {
        let most = |holds: &dyn Fn(&Row) -> bool| {
            let count = rows.iter().filter(|row| holds(row)).count();
            count > 1 && 2 * count > rows.len()
        };
        let width = self.layout.len() + self.unnamed.len();
        let loses = |row: &Row, column: usize| self.habits.is_value(column, row.cell(column));
        let names = || self.layout.names().take(3).collect::<Vec<_>>().join(", ");
        let names = || names() + if self.layout.len() > 3 { ", ..." } else { "" };
        if self.unnamed == [0] && most(&|row| row.cells.len() == width && loses(row, 0)) {
            return Err(format!(
                "the first column has no name, and does not count the rows from 0 or 1; to keep it, give \
                 the reader `columns` with a name for it, as in `[row, {}]`; to drop row numbers, use \
                 \"\" as that name",
                names()
            ));
        }
        if most(&|row| row.cells.len() > width || self.unnamed.iter().any(|at| loses(row, *at))) {
            let names = counted(self.layout.len(), "name");
            return Err(format!("the header has {names}, but most rows have more cells; {help}"));
        }
        Ok(())
    }
}
