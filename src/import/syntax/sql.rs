//! SQL into which NiFi pastes attributes, as SQL with bound values.

use indexmap::IndexMap;

use super::expression;
use crate::import::Carried;
use crate::import::names::{self, Names};
use crate::import::yaml::Yaml;

pub(in crate::import) struct Statement {
    /// Its text, cut so that each word, string, name in quotes and comment is one.
    pub tokens: Vec<String>,
}

/// The templates that statements read as `:name`, each with its name.
#[derive(Default)]
pub(in crate::import) struct Values {
    pub by_template: IndexMap<String, String>,
    names: Names,
}

impl Values {
    /// The `values` of a processor.
    pub fn yaml(self) -> Yaml {
        self.by_template.into_iter().map(|(template, name)| (name, template)).collect()
    }

    fn bind(&mut self, template: String) -> String {
        let subjects = expression::subjects(&template);
        let name = subjects.first().map_or("", |it| it.name);
        let mut name = names::short(name, "value").replace(|c: char| !c.is_ascii(), "_");
        if !name.starts_with(|c: char| c.is_ascii_alphabetic()) {
            name.insert(0, 'v');
        }
        format!(":{}", self.by_template.entry(template).or_insert_with(|| self.names.take(&name)))
    }
}

impl Statement {
    /// An expression must be in a string, or stand where only a value can. `bare` wraps the name of
    /// one that is not in a string, and so is a number.
    pub fn of(text: &str, values: &mut Values, bare: fn(String) -> String) -> Carried<Self> {
        let mut rest = text.trim().trim_end_matches(';').trim_end();
        let mut tokens = Vec::<String>::new();
        let misplaced = "builds SQL from an attribute, and here an attribute can only be a value";
        let mut in_list = false;
        while !rest.is_empty() {
            let token;
            (token, rest) =
                rest.split_at(token_length(rest).ok_or("has a quote that is not closed")?);
            in_list = match token.to_uppercase().as_str() {
                "VALUES" => true,
                "SELECT" | "ON" | "RETURNING" => false,
                _ => in_list,
            };
            let is_fixed = expression::subjects(token).is_empty() || token.starts_with(['-', '/']);
            tokens.push(if is_fixed {
                token.into()
            } else if let Some(inside) =
                token.strip_prefix('\'').and_then(|it| it.strip_suffix('\''))
            {
                let unquoted = |(part, is_expression): (&str, bool)| match is_expression {
                    true => part.to_owned(),
                    false => part.replace("''", "'"),
                };
                values.bind(expression::parts(inside).into_iter().map(unquoted).collect())
            } else {
                let before =
                    tokens.iter().rfind(|it| !it.trim().is_empty()).map(|it| it.to_uppercase());
                let is_value = match before.as_deref().unwrap_or_default() {
                    "=" | "<" | ">" | "LIMIT" | "OFFSET" => true,
                    "(" | "," => in_list,
                    _ => false,
                };
                let is_joined =
                    rest.starts_with(|c: char| c.is_alphanumeric() || "_$.".contains(c));
                if !token.starts_with('$') || !is_value || is_joined {
                    return Err(misplaced.into());
                }
                let is_count = matches!(before.as_deref(), Some("LIMIT" | "OFFSET"));
                bare(values.bind(match expression::inside(token).filter(|_| is_count) {
                    Some(inside) => format!("${{{inside}:toNumber()}}"),
                    None => token.into(),
                }))
            });
        }
        Ok(Self { tokens })
    }

    /// The places of its tokens, without white space.
    pub fn places(&self) -> Vec<usize> {
        (0..self.tokens.len()).filter(|at| !self.tokens[*at].trim().is_empty()).collect()
    }

    pub fn has(&self, word: &str) -> bool {
        self.tokens.iter().any(|token| token.eq_ignore_ascii_case(word))
    }

    /// With the attribute that NiFi binds for each `?`.
    pub fn with_arguments(mut self, values: &mut Values) -> Self {
        for (token, number) in self.tokens.iter_mut().filter(|it| *it == "?").zip(1..) {
            *token = values.bind(format!("${{sql.args.{number}.value}}"));
        }
        self
    }

    /// The text of each statement in it. A body in dollar quotes or after `BEGIN` is never cut.
    pub fn split(&self) -> Vec<String> {
        let has_body = self.has("$") || self.has("BEGIN");
        let all = self.tokens.split(|token| token == ";" && !has_body);
        all.map(|it| it.concat().trim().replace("\r\n", "\n")).filter(|it| !it.is_empty()).collect()
    }

    pub fn text(&self) -> String {
        self.tokens.concat().replace("\r\n", "\n")
    }
}

/// `None` for a quote that is not closed.
fn token_length(text: &str) -> Option<usize> {
    let first = text.chars().next()?;
    let is_letter = |c: char| c.is_alphanumeric() || c == '_';
    let until = |end: &str| text.find(end).map_or(text.len(), |at| at + end.len());
    Some(match first {
        '\'' | '"' | '`' => {
            let mut at = 1;
            loop {
                at += text[at..].find([first, '$'])?;
                match (expression::length(&text[at..]), text[at..].starts_with(first)) {
                    (Some(length), _) => at += length,
                    (None, true) if text[at + 1..].starts_with(first) => at += 2,
                    (None, true) => break at + 1,
                    (None, false) => at += 1,
                }
            }
        }
        '$' => expression::length(text).unwrap_or(1),
        '#' if text.starts_with("#{") => until("}"),
        '-' if text.starts_with("--") => until("\n"),
        '/' if text.starts_with("/*") => until("*/"),
        _ if is_letter(first) => text.find(|c| !is_letter(c)).unwrap_or(text.len()),
        _ => first.len_utf8(),
    })
}
