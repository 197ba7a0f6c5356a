//! One SQL statement, whose `:names` have been replaced by placeholders.
//!
//! This reads just enough SQL to tell a `:name` from what stands in a string or a comment.

use super::cells::{Cell, Converter};
use super::dialect::Dialect;
use super::sql_type::{Notation, SqlType, is_temporal};
use crate::processor::Error;
use crate::record::{JsonKind, Value};

/// The words that can start a statement after its `WITH` clause.
const MAIN_WORDS: [&str; 7] = ["select", "insert", "update", "delete", "merge", "values", "table"];

#[derive(Debug, Default)]
pub(super) struct Statement {
    pub text: String,
    /// The name of each value to bind, in order.
    pub names: Vec<String>,
    /// Where in `text` a leading `WITH` clause ends, or else 0.
    pub main: usize,
    /// Whether it can stand in a `WITH` clause, as `CALL` and `EXPLAIN` cannot.
    pub can_be_nested: bool,
}

impl Statement {
    /// An error completes a sentence that starts with "the SQL".
    pub fn parse(sql: &str, dialect: Dialect) -> Result<Self, &'static str> {
        if sql.contains('\0') {
            return Err("has a NUL character");
        }
        let tokens = tokens(sql, dialect)?;
        let is = |token: &str, word: &str| token.eq_ignore_ascii_case(word);
        let end = tokens.iter().rposition(|(_, token)| *token != ";").ok_or("is empty")?;
        let (tokens, first) = (&tokens[..=end], tokens[0].1);
        let has = |word: &str| tokens.iter().any(|(_, token)| is(token, word));
        // A trigger or a procedure has statements inside it.
        let has_body = is(first, "create") && has("begin");
        if !has_body && has(";") {
            return Err("is more than one statement; make it a list");
        } else if is(first, "copy") && (has("stdin") || has("stdout")) {
            return Err("cannot copy to or from the client; use a SELECT, or PutDatabaseRecord");
        } else if ["begin", "start", "commit", "rollback"].iter().any(|word| is(first, word)) {
            return Err("cannot start or end a transaction; a list of statements runs in one");
        }
        let mut statement = Self::default();
        let mut copied = 0;
        let mut depth = 0;
        let mut last = "";
        statement.can_be_nested = MAIN_WORDS.iter().chain(&["with", "("]).any(|it| is(first, it));
        for &(start, token) in tokens {
            statement.text += &sql[copied..start];
            copied = start + token.len();
            let follows_with = is(first, "with") && (depth, last, statement.main) == (0, ")", 0);
            if follows_with && MAIN_WORDS.iter().any(|word| is(token, word)) {
                statement.main = statement.text.len();
            }
            depth += i32::from(token == "(") - i32::from(token == ")");
            last = token;
            match (token.as_bytes(), dialect) {
                ([b'?'], Dialect::Sqlite | Dialect::Mysql) | ([b'$', b'0'..=b'9', ..], _) => {
                    return Err(
                        "has a value without a name; write `:name`, and add it to `values`",
                    );
                }
                ([b':', next, ..], _) if *next != b':' => {
                    statement.push_placeholder(&token[1..], dialect)
                }
                _ => statement.text += token,
            }
        }
        Ok(statement)
    }

    /// What to bind, where `:v0`, `:v1` and so on stand for `values`.
    pub fn numbered(&self, values: &[Cell]) -> Vec<Cell> {
        let value = |name: &String| values.get(name.strip_prefix('v')?.parse::<usize>().ok()?);
        self.names.iter().filter_map(value).cloned().collect()
    }

    /// Fails if the database would have to guess the date or time that one of `values` means. The
    /// database has inferred the `types` of the values.
    pub fn check_times(
        &self,
        values: &[Cell],
        types: impl Iterator<Item = SqlType>,
        dialect: Dialect,
    ) -> Result<(), Error> {
        for ((name, cell), sql_type) in self.names.iter().zip(values).zip(types) {
            let has_times =
                is_temporal(sql_type.element()) || matches!(sql_type.notation, Notation::Range(_));
            if has_times && let Cell::Text(text) | Cell::Number(text) = cell {
                let value = Value::new(JsonKind::Text, text);
                let checked = Converter::for_statement(dialect).cell(&value, &sql_type);
                checked.map_err(|how| Error::BadData(format!("`{name}` {how}")))?;
            }
        }
        Ok(())
    }

    fn push_placeholder(&mut self, name: &str, dialect: Dialect) {
        let known = self.names.iter().position(|it| it == name && dialect == Dialect::Postgres);
        let at = known.unwrap_or_else(|| {
            self.names.push(name.into());
            self.names.len() - 1
        });
        match dialect {
            Dialect::Postgres => self.text += &format!("${}", at + 1),
            Dialect::Sqlite | Dialect::Mysql => self.text.push('?'),
        }
    }
}

/// The tokens and their offsets, without white space and comments.
fn tokens(sql: &str, dialect: Dialect) -> Result<Vec<(usize, &str)>, &'static str> {
    let mut tokens = Vec::new();
    let mut at = 0;
    while let Some(first) = sql[at..].chars().next() {
        let rest = &sql[at..];
        if let Some(length) = comment(rest, dialect) {
            at += length;
            continue;
        }
        let word =
            |from: usize| rest[from..].find(|c| !is_letter(c)).map_or(rest.len(), |it| from + it);
        let is_name = rest[first.len_utf8()..].starts_with(|c: char| c.is_alphabetic() || c == '_');
        let length = match (first, dialect) {
            ('\'' | '"', _) => quoted(rest, first, dialect == Dialect::Mysql),
            ('`', Dialect::Sqlite | Dialect::Mysql) => quoted(rest, '`', false),
            ('[', Dialect::Sqlite) => quoted(rest, ']', false),
            ('E' | 'e', Dialect::Postgres) if rest[1..].starts_with('\'') => {
                quoted(&rest[1..], '\'', true).map(|length| length + 1)
            }
            ('$', Dialect::Postgres) if is_name || rest.starts_with("$$") => dollar_quoted(rest),
            (':', _) if rest.starts_with("::") => Some(2),
            // After a word it is a slice of an array, or a label.
            (':', _) if is_name && !sql[..at].ends_with(is_letter) => Some(word(1)),
            _ if is_letter(first) => Some(word(0)),
            _ => Some(first.len_utf8()),
        };
        let length = length.ok_or("has a quote that is not closed")?;
        if !first.is_whitespace() {
            tokens.push((at, &rest[..length]));
        }
        at += length;
    }
    Ok(tokens)
}

fn is_letter(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '$'
}

/// The length of the comment that `text` starts with, if it does.
fn comment(text: &str, dialect: Dialect) -> Option<usize> {
    let is_line = match dialect {
        Dialect::Mysql => {
            let after_dashes = text.strip_prefix("--");
            text.starts_with('#')
                || after_dashes.is_some_and(|it| it.starts_with(char::is_whitespace))
        }
        _ => text.starts_with("--"),
    };
    if is_line {
        return Some(text.find('\n').unwrap_or(text.len()));
    }
    let mut rest = text.strip_prefix("/*")?.as_bytes();
    let mut depth = 1;
    while depth > 0 {
        (rest, depth) = match rest {
            [b'*', b'/', rest @ ..] => (rest, depth - 1),
            [b'/', b'*', rest @ ..] if dialect == Dialect::Postgres => (rest, depth + 1),
            [_, rest @ ..] => (rest, depth),
            [] => break,
        };
    }
    Some(text.len() - rest.len())
}

/// The length of the quoted token at the start of `text`. A doubled `close` does not end it.
fn quoted(text: &str, close: char, has_escapes: bool) -> Option<usize> {
    let mut chars = text.char_indices().skip(1).peekable();
    loop {
        match chars.next()? {
            (_, '\\') if has_escapes => _ = chars.next(),
            (at, c) if c == close && chars.next_if(|it| it.1 == close).is_none() => {
                return Some(at + 1);
            }
            _ => {}
        }
    }
}

fn dollar_quoted(text: &str) -> Option<usize> {
    let tag = &text[..text[1..].find('$')? + 2];
    Some(text[tag.len()..].find(tag)? + 2 * tag.len())
}
