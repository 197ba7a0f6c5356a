//! NiFi pastes attributes into the text of SQL. This translates them to bound values.

use indexmap::IndexMap;

use super::expression;
use crate::import::Converted;
use crate::import::names::{self, Names};
use crate::import::yaml::Yaml;

pub(in crate::import) struct Statement {
    /// Its text, cut so that each word, string, name in quotes and comment is one token.
    pub tokens: Vec<String>,
}

/// The templates that statements read as `:name`, each with its name.
#[derive(Default)]
pub(in crate::import) struct BoundValues {
    pub by_template: IndexMap<String, String>,
    names: Names,
}

impl BoundValues {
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
    pub fn of(text: &str, values: &mut BoundValues, bare: fn(String) -> String) -> Converted<Self> {
        let mut rest = text.trim().trim_end_matches(';').trim_end();
        let mut tokens = Vec::<String>::new();
        let mut in_list = false;
        while !rest.is_empty() {
            let length = token_length(rest).ok_or("has a quote that is not closed")?;
            let token = &rest[..length];
            rest = &rest[length..];
            in_list = match token.to_uppercase().as_str() {
                "VALUES" => true,
                "SELECT" | "ON" | "RETURNING" => false,
                _ => in_list,
            };
            let is_fixed = expression::subjects(token).is_empty() || token.starts_with(['-', '/']);
            let string = token.strip_prefix('\'').and_then(|it| it.strip_suffix('\''));
            tokens.push(if is_fixed {
                token.into()
            } else if let Some(inside) = string {
                values.bind(expression::map_literals(inside, |it| it.replace("''", "'")))
            } else {
                let before = tokens.iter().rfind(|it| !it.trim().is_empty());
                let before = before.map(|it| it.to_uppercase()).unwrap_or_default();
                let is_count = matches!(&*before, "LIMIT" | "OFFSET");
                let is_operand = matches!(&*before, "=" | "<" | ">");
                let is_item = in_list && matches!(&*before, "(" | ",");
                let is_joined = rest.starts_with(|c: char| c.is_alphanumeric() || "_$.".contains(c));
                if !token.starts_with('$') || !(is_count || is_operand || is_item) || is_joined {
                    return Err("builds SQL from an attribute, but an attribute can only supply a value, not a name or a clause".into());
                }
                bare(values.bind(match expression::inside(token) {
                    Some(inside) if is_count => format!("${{{inside}:toNumber()}}"),
                    _ => token.into(),
                }))
            });
        }
        Ok(Self { tokens })
    }

    /// The indices of the tokens that are not white space.
    pub fn indices(&self) -> Vec<usize> {
        (0..self.tokens.len()).filter(|at| !self.tokens[*at].trim().is_empty()).collect()
    }

    pub fn has(&self, word: &str) -> bool {
        self.tokens.iter().any(|token| token.eq_ignore_ascii_case(word))
    }

    /// Replaces each `?` by the attribute that NiFi binds to it.
    pub fn with_arguments(mut self, values: &mut BoundValues) -> Self {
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
