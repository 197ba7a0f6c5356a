//! The characters of a template: blanks, words, numbers and quoted strings.
//!
//! A quoted string can hold expressions, so it is unescaped and scanned again. Such a scanner
//! remembers where each of its bytes came from, and every range that it gives is in the source.

use std::ops::Range;

use super::number::{Decimal, past_limits};
use super::value::Value;
use super::{Mode, ParseError};

pub(super) struct Scanner<'t> {
    text: &'t str,
    /// The source offset of each byte and of the end. Empty when `text` is the source.
    origins: &'t [usize],
    pub at: usize,
}

/// The inside of a quoted string, unescaped.
pub(super) struct Quoted {
    pub text: String,
    origins: Vec<usize>,
}

impl Quoted {
    pub fn scanner(&self) -> Scanner<'_> {
        Scanner { text: &self.text, origins: &self.origins, at: 0 }
    }
}

impl<'t> Scanner<'t> {
    pub fn new(source: &'t str) -> Self {
        Self { text: source, origins: &[], at: 0 }
    }

    pub fn rest(&self) -> &'t str {
        &self.text[self.at..]
    }

    /// The source range of the text from `start` to here.
    pub fn since(&self, start: usize) -> Range<usize> {
        self.origin(start)..self.origin(self.at)
    }

    fn origin(&self, at: usize) -> usize {
        self.origins.get(at).copied().unwrap_or(at)
    }

    pub fn take_while(&mut self, keep: impl Fn(char) -> bool) -> &'t str {
        let rest = self.rest();
        let taken = &rest[..rest.find(|c| !keep(c)).unwrap_or(rest.len())];
        self.at += taken.len();
        taken
    }

    /// Passes blanks and comments, and gives what follows.
    pub fn skip_blanks(&mut self) -> &'t str {
        loop {
            self.take_while(|c| c.is_ascii_whitespace());
            let rest = self.rest();
            let is_comment = rest.starts_with('#') && !rest.starts_with("#{");
            match is_comment.then(|| rest.find('\n')).flatten() {
                Some(end) => self.at += end,
                None => return rest,
            }
        }
    }

    /// Takes `token` if it is next, blanks aside.
    pub fn eat(&mut self, token: char) -> bool {
        let found = self.skip_blanks().starts_with(token);
        if found {
            self.at += token.len_utf8();
        }
        found
    }

    /// The name of an attribute or a function. It may be empty.
    pub fn word(&mut self) -> &'t str {
        self.take_while(|c| !c.is_ascii_whitespace() && !"${}()[],:;/*'\"#".contains(c))
    }

    /// Says that `wanted` should be next.
    pub fn expected(&self, wanted: &str) -> ParseError {
        let next = self.rest().chars().next();
        let range = self.origin(self.at)..self.origin(self.at + next.map_or(0, char::len_utf8));
        let found = next.map_or("the end".to_owned(), |c| format!("`{c}`"));
        ParseError::new(range, format!("expected {wanted}, found {found}"))
    }

    /// A number, `true`, `false` or `null`.
    pub fn bare_literal(&mut self, mode: Mode) -> Result<Value<'static>, ParseError> {
        let start = self.at;
        let word = self.word();
        let unsigned = word.strip_prefix(['+', '-']).unwrap_or(word);
        let value = match word {
            "" => return Err(self.expected("an argument")),
            "null" => Some(Value::Null),
            "true" | "false" => Some(Value::Bool(word == "true")),
            _ if !unsigned.starts_with(|c: char| c.is_ascii_digit() || c == '.') => {
                let error = ParseError::new(self.since(start), format!("`{word}` is not a value"));
                let read = if self.rest().starts_with('(') { "a function" } else { "an attribute" };
                return Err(error.help(format!("put text in quotes, and {read} in `${{...}}`")));
            }
            _ if let Ok(n) = word.parse() => Some(Value::Int(n)),
            _ if mode == Mode::Strict => Decimal::parse(word).map(Value::Decimal),
            _ if unsigned.bytes().all(|b| b.is_ascii_digit()) => None,
            _ => word.parse().ok().filter(|x: &f64| x.is_finite()).map(|x| Value::Float(x, mode)),
        };
        let message = || match mode {
            Mode::Strict if word.parse::<f64>().is_ok() => format!("`{word}` {}", past_limits()),
            Mode::Strict => format!("`{word}` is not a number"),
            Mode::Lenient => format!("`{word}` is not a number that fits 64 bits"),
        };
        value.ok_or_else(|| ParseError::new(self.since(start), message()))
    }

    /// The quoted string that starts here. A backslash stays unless it is one of the six escapes,
    /// so `'\d'` and `'\\d'` are the same regex.
    pub fn quoted(&mut self) -> Result<Quoted, ParseError> {
        let start = self.at;
        let mut chars = self.rest().char_indices().map(|(at, c)| (start + at, c)).peekable();
        let quote = chars.next().map(|(_, c)| c);
        let mut quoted = Quoted { text: String::new(), origins: Vec::new() };
        while let Some((at, mut c)) = chars.next() {
            if Some(c) == quote {
                quoted.origins.push(self.origin(at));
                self.at = at + 1;
                return Ok(quoted);
            }
            let escape = |(_, next): &(usize, char)| c == '\\' && "nrt\\'\"".contains(*next);
            c = match chars.next_if(escape) {
                Some((_, 'n')) => '\n',
                Some((_, 'r')) => '\r',
                Some((_, 't')) => '\t',
                Some((_, other)) => other,
                None => c,
            };
            quoted.text.push(c);
            quoted.origins.resize(quoted.text.len(), self.origin(at));
        }
        self.at = self.text.len();
        Err(ParseError::new(self.since(start), "this quote is never closed"))
    }
}
