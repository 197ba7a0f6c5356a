//! The first lines of a file, after those that the options skip.

use std::io;

use memchr::memmem;

use super::top::Top;
use super::{Dialect, GAP, Lexer, Pin};
use crate::record::read::chunks::{Boundary, Chunker, count_lines, line_end};
use crate::record::read::footer::{Footer, has_content};
use crate::record::read::parser::utf8;
use crate::record::read::token::Token;

#[derive(Clone, Copy)]
pub(super) struct Start<'t> {
    /// Whole lines, and the number of the first.
    pub text: &'t str,
    pub line: u64,
    /// With a comma, if the delimiter is still to be found.
    pub lexer: Lexer,
    /// With the offset of its gap.
    pub pin: Option<(Pin, usize)>,
    pub footer: Option<Footer>,
    dialect: Dialect,
}

impl<'t> Start<'t> {
    pub fn read(mut dialect: Dialect, chunker: &'t mut Chunker) -> io::Result<Self> {
        dialect.delimiter = stated_delimiter(chunker)?.or(dialect.delimiter);
        chunker.skip_lines(dialect.skip_rows.unwrap_or(0))?;
        let line = chunker.rest.line;
        let (bytes, is_all) = chunker.peek(dialect.comment)?;
        let mut text = utf8(bytes, line)?;
        let gap = memmem::find(bytes, GAP);
        let pin = gap.and_then(|gap| Some((Pin::below(gap, text, line)?, gap)));
        let mut lexer = dialect.lexer();
        if let Some((pin, _)) = pin.filter(|_| dialect.delimiter.is_none()) {
            lexer.delimiter = pin.delimiter();
        }
        lexer.has_gaps = pin.is_some() || gap.is_some_and(|gap| is_top(&bytes[..gap]));
        // An excerpt has no footer.
        let footer = Footer::new(dialect.skip_last, dialect.comment).filter(|_| !lexer.has_gaps);
        if let Some(footer) = footer.filter(|_| is_all) {
            text = &text[..footer.start(bytes)];
        }
        Ok(Self { text, line, lexer, pin, footer, dialect })
    }

    /// `None` if the lines are blank.
    pub fn top(&self) -> Option<Top<'t>> {
        let Self { text, lexer, dialect, .. } = *self;
        match self.pin {
            Some((_, gap)) => Top::pinned(text, lexer, dialect, gap),
            None if lexer.has_gaps => Top::unpinned(text, lexer, dialect),
            None => Top::find(text, lexer, dialect),
        }
    }
}

impl Dialect {
    fn lexer(&self) -> Lexer {
        Lexer {
            delimiter: self.delimiter.unwrap_or(Token::byte(b',')),
            quote: self.quote,
            escape: self.escape,
            comment: self.comment,
            trims: self.trim == Some(true),
            has_gaps: false,
        }
    }

    /// The delimiter of a file that has this `row`.
    pub(in crate::record::read) fn delimiter_of(self, row: &str) -> Token {
        let top = Top::find(row, self.lexer(), Self { has_header: false, ..self });
        top.map_or(self.lexer(), |top| top.sample.lexer).delimiter
    }

    /// How many lines are above the first row of a file that starts with `text`. `None` if `text` has
    /// no row. It fails where a title cannot be told from the header.
    pub(crate) fn top_lines(self, text: &str) -> Result<Option<u64>, String> {
        let mut chunker = Chunker::new(Box::new(text.as_bytes()), Boundary::Lines, text.len());
        let start = Start::read(self, &mut chunker).map_err(|error| error.to_string())?;
        let Some(top) = start.top() else { return Ok(None) };
        if let Some(doubt) = top.doubt_on_header(start.text).filter(|_| !self.names_columns) {
            return Err(doubt);
        }
        let header = top.header_row();
        let end = header.start + header.text.len();
        let own = if self.has_header { 1 + count_lines(&start.text.as_bytes()[..end]) } else { 0 };
        Ok(Some(start.line - 1 + own))
    }
}

/// Passes Excel's `sep=;` line, and gives its delimiter.
fn stated_delimiter(chunker: &mut Chunker) -> io::Result<Option<Token>> {
    let (bytes, _) = chunker.peek(None)?;
    let (end, next) = line_end(bytes, 0);
    let [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', sign @ ..0x80] = bytes[..end] else {
        return Ok(None);
    };
    chunker.skip(next);
    Ok(Some(Token::byte(sign)))
}

/// Whether a line starts after `above`, which has no more than a header.
fn is_top(above: &[u8]) -> bool {
    let is_line_end = |byte: &u8| matches!(byte, b'\n' | b'\r');
    let mut lines = above.split(is_line_end).filter(|line| has_content(line, None));
    above.last().is_none_or(is_line_end) && lines.nth(1).is_none()
}
