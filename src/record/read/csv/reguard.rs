//! Takes a [`Guard::Reversible`](crate::record::Guard) off CSV that has been written, or puts it
//! back. Every other byte stays as it is, so the text may be a piece of a file or several files.

use std::io::{self, BufRead, Read};

use super::lexer::{Lexer, Quoted};
use crate::record::BOM;
use crate::record::guard::{is_formula, looks_guarded, needs_quotes, push_quoted};
use crate::record::read::chunks::{Boundary, Chunker, Chunks};
use crate::record::read::options::MAX_RECORD_BYTES;

/// Appends the cell if it must change, and says whether it did. In quoted text, quotes are doubled.
type Change = fn(text: &[u8], is_quoted: bool, delimiter: u8, out: &mut Vec<u8>) -> bool;

pub(crate) struct Reguarded<'a> {
    chunker: Chunker<'a>,
    lexer: Lexer,
    change: Change,
    ready: io::Cursor<Vec<u8>>,
    /// Whether any cell so far was changed.
    pub has_changed: bool,
}

impl<'a> Reguarded<'a> {
    pub fn off(input: Box<dyn BufRead + 'a>, delimiter: u8) -> Self {
        Self::new(input, delimiter, take_off)
    }

    pub fn on(input: Box<dyn BufRead + 'a>, delimiter: u8) -> Self {
        Self::new(input, delimiter, put_on)
    }

    fn new(input: Box<dyn BufRead + 'a>, delimiter: u8, change: Change) -> Self {
        let lexer = Lexer::standard(delimiter);
        let chunker = Chunker::new(input, Boundary::Csv(lexer), MAX_RECORD_BYTES as usize);
        Self { chunker, lexer, change, ready: Default::default(), has_changed: false }
    }

    fn rewrite(&mut self, bytes: &[u8]) -> Vec<u8> {
        let lexer = self.lexer;
        let mut out = Vec::with_capacity(bytes.len());
        let mut at = if bytes.starts_with(BOM) { BOM.len() } else { 0 };
        out.extend_from_slice(&bytes[..at]);
        while at < bytes.len() {
            let (end, inside) =
                match (bytes[at] == lexer.quote).then(|| lexer.quoted::<true>(bytes, at)) {
                    Some(Quoted::Closed { close, .. }) => (close + 1, Some(&bytes[at + 1..close])),
                    _ => (lexer.cell_end::<true>(bytes, at), None),
                };
            let text = inside.unwrap_or(&bytes[at..end]);
            let is_changed =
                (self.change)(text, inside.is_some(), lexer.delimiter.first(), &mut out);
            self.has_changed |= is_changed;
            let next = bytes.len().min(lexer.cell_end::<true>(bytes, end) + 1);
            out.extend_from_slice(&bytes[if is_changed { end } else { at }..next]);
            at = next;
        }
        out
    }
}

fn take_off(text: &[u8], is_quoted: bool, delimiter: u8, out: &mut Vec<u8>) -> bool {
    let is_guarded = is_quoted && looks_guarded(text);
    if is_guarded {
        let quote = needs_quotes(&text[1..], delimiter).then_some(&b'"');
        out.extend(quote.into_iter().chain(&text[1..]).chain(quote));
    }
    is_guarded
}

fn put_on(text: &[u8], is_quoted: bool, _: u8, out: &mut Vec<u8>) -> bool {
    let is_guarded = is_formula(text) || is_quoted && looks_guarded(text);
    if is_guarded && is_quoted {
        out.extend(b"\"'".iter().chain(text).chain(b"\""));
    } else if is_guarded {
        push_quoted(text, true, out);
    }
    is_guarded
}

impl BufRead for Reguarded<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.ready.fill_buf()?.is_empty()
            && let Some(chunk) = self.chunker.next()?
        {
            self.ready = io::Cursor::new(self.rewrite(&chunk.bytes));
        }
        self.ready.fill_buf()
    }

    fn consume(&mut self, amount: usize) {
        self.ready.consume(amount);
    }
}

impl Read for Reguarded<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?;
        self.ready.read(out)
    }
}
