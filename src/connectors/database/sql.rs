//! The SQL in a flow. It is fixed when the flow loads, so no attribute can become a part of it.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer};

use super::dialect::Dialect;
use super::statement::Statement;
use crate::flow::read::{Here, Text};
use crate::flow::words::closest;
use crate::flow::yaml::Kind;
use crate::flow::{Code, Diagnostic, Name, Span};
use crate::processor::{Error, Result};

#[derive(Debug, JsonSchema)]
#[schemars(inline, with = "String", extend("format" = "SQL"))]
pub(super) struct Sql {
    /// `None` if the text is invalid, or needs a parameter that has no value yet.
    text: Option<String>,
    span: Span,
}

impl Sql {
    pub fn text(&self) -> &str {
        self.text.as_deref().unwrap_or_default()
    }

    pub fn compile(&self, dialect: Dialect) -> Result<Statement> {
        Statement::parse(self.text(), dialect)
            .map_err(|why| Error::BadData(format!("the SQL {why}")))
    }
}

impl<'de> Deserialize<'de> for Sql {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let here = Here::deserialize(deserializer)?;
        let mut text = here.text("SQL", Text::Open).map(Cow::into_owned);
        let written = here.node.text().unwrap_or_default();
        if let Some(start) = written.find("${") {
            let end = written[start..].find('}').map_or(written.len(), |it| start + it + 1);
            let message = format!("{} cannot hold `${{...}}`", here.subject());
            let finding = Diagnostic::error(Code::BadValue, message).at(here.within(start..end));
            here.report(finding.note("an attribute's text would be run as SQL").help(
                "ExecuteSQL binds values: give each a name under `values`, and write `:name`",
            ));
            text = None;
        }
        Ok(Self { text, span: here.node.span })
    }
}

/// One statement, or a list of them.
#[derive(Debug, JsonSchema)]
#[schemars(inline, schema_with = "one_or_list", description = "")]
pub(super) struct Statements(pub Vec<Sql>);

/// Checks `statements` and the names of their `values`. If the dialect is unknown, the findings are
/// those of the dialect that has the fewest.
pub(super) fn mistakes(
    statements: &[Sql],
    dialect: Option<Dialect>,
    values: &[&Name],
) -> Vec<Diagnostic> {
    let possible = Dialect::ALL.into_iter().filter(|it| dialect.is_none_or(|known| known == *it));
    possible.map(|it| mistakes_in(statements, it, values)).min_by_key(Vec::len).unwrap_or_default()
}

fn mistakes_in(statements: &[Sql], dialect: Dialect, values: &[&Name]) -> Vec<Diagnostic> {
    let wrong = |message: String, span| Diagnostic::error(Code::BadValue, message).at(span);
    let mut findings = Vec::new();
    let mut used = foldhash::HashSet::default();
    for sql in statements.iter().filter(|sql| sql.text.is_some()) {
        let names = sql.compile(dialect).map(|it| it.names).unwrap_or_else(|why| {
            findings.push(wrong(why.to_string(), sql.span));
            Vec::new()
        });
        for name in names {
            let known = || values.iter().map(|it| it.as_str());
            if used.insert(name.clone()) && !known().any(|it| it == name) {
                let finding = wrong(format!("there is no value for `:{name}`"), sql.span);
                findings.push(finding.suggest(closest(&name, known())));
            }
        }
    }
    if findings.is_empty() && statements.iter().all(|sql| sql.text.is_some()) {
        for name in values.iter().filter(|name| !used.contains(name.as_str())) {
            let help = format!("write `:{name}` where the value goes, with no quotes around it");
            findings.push(wrong(format!("no statement uses `{name}`"), name.span()).help(help));
        }
    }
    findings
}

impl<'de> Deserialize<'de> for Statements {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let here = Here::deserialize(deserializer)?;
        match &here.node.kind {
            Kind::List(items) if !items.is_empty() => here.nested().map(Self),
            _ => here.nested().map(|one| Self(vec![one])),
        }
    }
}

fn one_or_list(generator: &mut SchemaGenerator) -> Schema {
    let one = Sql::json_schema(generator);
    json_schema!({"anyOf": [one, {"type": "array", "items": one, "minItems": 1}]})
}
