//! Text that may hold both expressions and secrets.
//!
//! No secret is compiled into the template, which the checker and flow tests see. It has a mark in
//! that place, and the value is kept beside it, so what is secret is known by where it came from.

use std::fmt;

use serde::{Deserialize, Deserializer};

use super::{Template, text_schema};
use crate::expr;
use crate::flow::frozen::HIDDEN;
use crate::flow::parameters::{Parameter, ParameterType, references};
use crate::flow::read::{Here, Text};
use crate::flow::{Code, Diagnostic};

const FENCE: char = '\0';

/// A [`Template`] that can also use `secret` parameters, outside its expressions.
#[derive(Clone)]
pub(crate) struct SecretTemplate {
    template: Template,
    parts: Vec<Part>,
    is_known: bool,
}

#[derive(Clone)]
pub(crate) enum Part {
    /// As it was written, with other parameters filled in.
    Text(String),
    /// The value is empty where it is not to be had.
    Secret {
        name: String,
        value: String,
    },
    Expression(expr::Template),
}

/// What stands for the secret `name` in the compiled text.
pub(super) fn mark(name: &str) -> String {
    format!("{FENCE}{name}{FENCE}")
}

impl SecretTemplate {
    /// What to declare as evaluated. It holds no secret.
    pub fn template(&self) -> &Template {
        &self.template
    }

    pub fn parts(&self) -> &[Part] {
        &self.parts
    }

    /// Whether its text, secrets apart, is what will run, so that its form can be checked.
    pub fn is_known(&self) -> bool {
        self.is_known
    }

    /// The names and values of its secrets.
    pub fn secrets(&self) -> impl Iterator<Item = (&str, &str)> {
        self.parts.iter().filter_map(|part| match part {
            Part::Secret { name, value } => Some((name.as_str(), value.as_str())),
            _ => None,
        })
    }
}

/// The parameters that `text` names.
fn named<'a>(text: &'a str, here: &'a Here) -> impl Iterator<Item = (&'a str, &'a Parameter)> {
    references(text).filter_map(|(_, name)| Some((name, here.cx.parameters.get()?.get(name)?)))
}

/// Cuts compiled text at its marks.
fn split(text: &str, here: &Here) -> Vec<Part> {
    let part = |(piece, is_fenced): (&str, bool)| {
        let parameter = here.cx.parameters.get().filter(|_| is_fenced).and_then(|it| it.get(piece));
        match parameter.map(Parameter::text) {
            Some(value) => {
                Part::Secret { name: piece.into(), value: value.unwrap_or_default().into() }
            }
            None if is_fenced => Part::Text(format!("{FENCE}{piece}")),
            None => Part::Text(piece.into()),
        }
    };
    let parts = text.split(FENCE).zip([false, true].into_iter().cycle()).map(part);
    parts.filter(|part| !matches!(part, Part::Text(text) if text.is_empty())).collect()
}

impl<'de> Deserialize<'de> for SecretTemplate {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let here = Here::deserialize(deserializer)?;
        let template = Template::read(&here, Text::Secret);
        let is_secret = |parameter: &Parameter| parameter.kind == ParameterType::Secret;
        let mut parts = Vec::new();
        for part in template.parts() {
            if let Some(text) = part.constant() {
                parts.extend(split(text, &here));
                continue;
            }
            if let Some((name, _)) = named(part.source(), &here).find(|(_, it)| is_secret(it)) {
                let message = format!("the secret `{name}` cannot stand inside `${{...}}`");
                let help = "put it before or after the expression";
                here.report(Diagnostic::error(Code::BadValue, message).help(help));
            }
            parts.push(Part::Expression(part));
        }
        let is_there = |it: &Parameter| is_secret(it) || it.text().is_some_and(|it| it != HIDDEN);
        let is_hidden = here.is_data() && here.node.text() == Some(HIDDEN);
        let is_known = template.is_sure() && here.parameters().all(is_there) && !is_hidden;
        Ok(Self { template, parts, is_known })
    }
}

impl fmt::Debug for SecretTemplate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.template.fmt(f)
    }
}

text_schema!(SecretTemplate, "template-with-secrets");
