//! Checks JSON and finds where values lie in it, in one pass and in bounded memory.
//!
//! serde_json gives no offsets for a stream, and offsets are what lets a piece be a slice of its
//! parent and a number keep its digits.

use std::borrow::Cow;
use std::io::{BufRead, Empty};
use std::ops::Range;

use super::wanted::{Segment, Wanted};
use crate::processor::{Error, Result, text};

/// How deep arrays and objects may nest.
pub(crate) const MAX_DEPTH: usize = 500;
/// A key that grows past this many bytes while streaming is longer than any that a path can spell.
const MOST_KEY_BYTES: usize = 64 << 10;

/// A value that was asked for.
pub(crate) struct Located {
    /// The number that it was asked for under.
    pub number: usize,
    pub range: Range<u64>,
    pub is_container: bool,
}

pub(crate) struct Scanner<'a, R> {
    /// What follows the window, if the text is a stream.
    more: Option<R>,
    window: Cow<'a, [u8]>,
    at: usize,
    /// The offset of the window's first byte.
    base: u64,
    /// Where the key that is being read starts. The window keeps it whole.
    key: Option<usize>,
    line: u64,
    /// Where the line would start if each character were one byte.
    line_start: u64,
}

impl<'a> Scanner<'a, Empty> {
    /// For content that is in memory.
    pub fn of_bytes(content: &'a [u8]) -> Result<Self> {
        let start = text::start(content)?;
        Ok(Self::new(None, content[start..].into(), start as u64))
    }
}

impl<'a, R: BufRead> Scanner<'a, R> {
    /// For what [`text::stream`] gives.
    pub fn of_stream((stream, start): (R, u64)) -> Self {
        Self::new(Some(stream), Cow::default(), start)
    }

    fn new(more: Option<R>, window: Cow<'a, [u8]>, base: u64) -> Self {
        Self { more, window, at: 0, base, key: None, line: 1, line_start: base }
    }

    /// For text that starts on line `line` of the content.
    pub fn on_line(self, line: u64) -> Self {
        Self { line, ..self }
    }

    /// Fails unless the text is one JSON value.
    pub fn check(self) -> Result<()> {
        self.find(&Wanted::default(), |_| Ok(()))
    }

    /// The range of the value that `steps` lead to.
    pub fn locate(self, steps: Vec<Segment>) -> Result<Option<Range<u64>>> {
        let mut wanted = Wanted::default();
        wanted.add(steps, 0);
        let mut range = None;
        self.find(&wanted, |found| {
            range = Some(found.range);
            Ok(())
        })?;
        Ok(range)
    }

    /// Reads the one value that the text must be. `take` gets each wanted value as it ends.
    pub fn find(
        mut self,
        wanted: &Wanted,
        mut take: impl FnMut(Located) -> Result<()>,
    ) -> Result<()> {
        if self.token()?.is_none() {
            return Err(Error::bad_data("the content is blank, and JSON needs a value"));
        }
        self.value(Some(wanted), 0, &mut take)?;
        match self.token()? {
            None => Ok(()),
            Some(b'{' | b'[') => Err(self.broken("a second value (SplitText splits JSON Lines)")),
            Some(_) => Err(self.expected("the end")),
        }
    }

    fn value(
        &mut self,
        wanted: Option<&Wanted>,
        depth: usize,
        take: &mut impl FnMut(Located) -> Result<()>,
    ) -> Result<()> {
        let first = self.token()?;
        let start = self.offset();
        let is_container = matches!(first, Some(b'{' | b'['));
        match first {
            _ if is_container && depth == MAX_DEPTH => {
                return Err(self.broken(&format!("nesting past the limit of {MAX_DEPTH} levels")));
            }
            Some(b'{') => self.members(b'}', |this, _| {
                let inner = this.key(wanted)?;
                this.value(inner, depth + 1, take)
            })?,
            Some(b'[') => self.members(b']', |this, index| {
                this.value(wanted.and_then(|it| it.element(index)), depth + 1, take)
            })?,
            Some(b'"') => self.string()?,
            Some(b'-' | b'0'..=b'9') => self.number()?,
            Some(b't') => self.word("true")?,
            Some(b'f') => self.word("false")?,
            Some(b'n') => self.word("null")?,
            _ => return Err(self.expected("a value")),
        }
        for &number in wanted.map_or(&[][..], |it| &it.numbers) {
            take(Located { number, range: start..self.offset(), is_container })?;
        }
        Ok(())
    }

    #[inline]
    fn members(
        &mut self,
        close: u8,
        mut member: impl FnMut(&mut Self, usize) -> Result<()>,
    ) -> Result<()> {
        self.at += 1;
        if self.token()? != Some(close) {
            for index in 0.. {
                member(self, index)?;
                match self.token()? {
                    Some(b',') => self.at += 1,
                    Some(byte) if byte == close => break,
                    _ => return Err(self.expected(&format!("`,` or `{}`", char::from(close)))),
                }
            }
        }
        self.at += 1;
        Ok(())
    }

    /// Reads a key and its colon, and says what is wanted of its value.
    #[inline]
    fn key<'w>(&mut self, wanted: Option<&'w Wanted>) -> Result<Option<&'w Wanted>> {
        if self.token()? != Some(b'"') {
            return Err(self.expected("a key in double quotes"));
        }
        self.key = Some(self.at);
        self.string()?;
        let quoted = self.key.take().map(|start| &self.window[start..self.at]);
        let inner = wanted.and_then(|it| it.member(quoted));
        if self.token()? != Some(b':') {
            return Err(self.expected("`:`"));
        }
        self.at += 1;
        Ok(inner)
    }

    fn string(&mut self) -> Result<()> {
        self.at += 1;
        loop {
            let plain = |byte: &&u8| (0x20..0x80).contains(*byte) && !matches!(byte, b'"' | b'\\');
            self.at += self.window[self.at..].iter().take_while(plain).count();
            match self.peek()? {
                Some(b'"') => break,
                Some(b'\\') => self.escape()?,
                Some(0x80..) => _ = self.character()?,
                Some(0x20..) => {}
                _ => return Err(self.expected("the rest of a string")),
            }
        }
        self.at += 1;
        Ok(())
    }

    fn escape(&mut self) -> Result<()> {
        self.at += 1;
        if self.eat(|byte| byte == b'u')? {
            for _ in 0..4 {
                self.require("a hexadecimal digit", |byte| byte.is_ascii_hexdigit())?;
            }
            return Ok(());
        }
        self.require("an escape such as `\\n` or `\\\\`", |byte| b"\"\\/bfnrt".contains(&byte))
    }

    /// Takes the character that comes next, if the text goes on.
    fn character(&mut self) -> Result<Option<char>> {
        let column = self.column();
        let mut bytes = [0; 4];
        for len in 1..=bytes.len() {
            let Some(byte) = self.peek()? else { break };
            bytes[len - 1] = byte;
            self.at += 1;
            if let Ok(text) = str::from_utf8(&bytes[..len]) {
                self.line_start += len as u64 - 1;
                return Ok(text.chars().next());
            }
        }
        if bytes[0] == 0 { Ok(None) } else { Err(text::not_utf8(bytes[0], self.line, column)) }
    }

    fn number(&mut self) -> Result<()> {
        self.eat(|byte| byte == b'-')?;
        if !self.eat(|byte| byte == b'0')? {
            self.digits()?;
        }
        if self.eat(|byte| byte == b'.')? {
            self.digits()?;
        }
        if self.eat(|byte| matches!(byte, b'e' | b'E'))? {
            self.eat(|byte| matches!(byte, b'+' | b'-'))?;
            self.digits()?;
        }
        Ok(())
    }

    #[inline]
    fn digits(&mut self) -> Result<()> {
        self.require("a digit", |byte| byte.is_ascii_digit())?;
        while self.eat(|byte| byte.is_ascii_digit())? {}
        Ok(())
    }

    fn word(&mut self, word: &str) -> Result<()> {
        for letter in word.bytes() {
            if !self.eat(|byte| byte == letter)? {
                return Err(self.expected(&format!("the rest of `{word}`")));
            }
        }
        Ok(())
    }

    /// The next byte that is not white space, which is left to be read.
    #[inline]
    fn token(&mut self) -> Result<Option<u8>> {
        loop {
            match self.peek()? {
                Some(b'\n') => (self.line, self.line_start) = (self.line + 1, self.offset() + 1),
                Some(b' ' | b'\t' | b'\r') => {}
                other => return Ok(other),
            }
            self.at += 1;
        }
    }

    #[inline]
    fn require(&mut self, what: &str, fits: impl Fn(u8) -> bool) -> Result<()> {
        if self.eat(fits)? { Ok(()) } else { Err(self.expected(what)) }
    }

    #[inline]
    fn eat(&mut self, fits: impl Fn(u8) -> bool) -> Result<bool> {
        let eaten = self.peek()?.is_some_and(fits);
        self.at += usize::from(eaten);
        Ok(eaten)
    }

    #[inline]
    fn peek(&mut self) -> Result<Option<u8>> {
        match self.window.get(self.at) {
            Some(byte) => Ok(Some(*byte)),
            None => self.refill(),
        }
    }

    #[cold]
    fn refill(&mut self) -> Result<Option<u8>> {
        let Some(more) = &mut self.more else { return Ok(None) };
        let key = self.key.filter(|start| self.at - start <= MOST_KEY_BYTES);
        let done = key.unwrap_or(self.at);
        let window = self.window.to_mut();
        window.drain(..done);
        self.base += done as u64;
        self.at -= done;
        self.key = key.map(|_| 0);
        window.extend_from_slice(more.fill_buf()?);
        more.consume(window.len() - self.at);
        Ok(window.get(self.at).copied())
    }

    #[inline]
    fn offset(&self) -> u64 {
        self.base + self.at as u64
    }

    fn column(&self) -> u64 {
        self.offset() - self.line_start + 1
    }

    #[cold]
    fn broken(&self, what: &str) -> Error {
        broken(self.line, self.column(), what)
    }

    #[cold]
    fn expected(&mut self, what: &str) -> Error {
        let column = self.column();
        let found = match self.character() {
            Ok(Some(found)) => format!("{found:?}"),
            Ok(None) => "the end of the content".into(),
            Err(error) => return error,
        };
        broken(self.line, column, &format!("expected {what}, found {found}"))
    }
}

fn broken(line: u64, column: u64, what: &str) -> Error {
    Error::BadData(format!("broken JSON at line {line} column {column}: {what}"))
}

#[cfg(test)]
mod tests {
    use std::io::BufReader;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::value::RawValue;

    use super::*;

    fn json() -> impl Strategy<Value = String> {
        let leaf =
            r#"-?(0|[1-9][0-9]?)(\.[0-9])?([eE]-?[0-9])?|true|null|"(a|é|😀|\\n|\\u00e9){0,3}""#;
        leaf.prop_recursive(3, 12, 3, |inner| {
            let member = (r#""(a|\\u0061|é)": ?"#, inner.clone()).prop_map(|(key, it)| key + &it);
            prop_oneof![
                prop::collection::vec(inner, 0..3).prop_map(|it| format!("[{}]", it.join(",\n"))),
                prop::collection::vec(member, 0..3).prop_map(|it| format!("{{{} }}", it.join(","))),
            ]
        })
    }

    fn found<R: BufRead>(scanner: Scanner<R>) -> Result<Vec<Range<u64>>, String> {
        let (mut wanted, mut ranges) = (Wanted::default(), Vec::new());
        wanted.add([Segment::Any, Segment::Key("a".into())], 0);
        let outcome = scanner.find(&wanted, |found| {
            ranges.push(found.range);
            Ok(())
        });
        outcome.map(|()| ranges).map_err(|error| error.to_string())
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), cases: 2000, ..Default::default()
        })]

        #[test]
        fn agrees_with_serde_json_wherever_blocks_end(
            json in json(),
            edit in prop::option::of((any::<prop::sample::Index>(), "[\\[\\]{},:\"\\\\0.e\t-]?")),
            block in 1..6_usize,
        ) {
            let mut bytes = json.into_bytes();
            if let Some((at, with)) = edit {
                let at = at.index(bytes.len());
                bytes.splice(at..=at, with.bytes());
            }
            let whole = found(Scanner::of_bytes(&bytes)?);
            prop_assert_eq!(whole.is_ok(), serde_json::from_slice::<&RawValue>(&bytes).is_ok());
            let stream = BufReader::with_capacity(block, &bytes[..]);
            prop_assert_eq!(found(Scanner::of_stream((stream, 0))), whole);
        }
    }
}
