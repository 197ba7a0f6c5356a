//! A query, compiled as the flow is loaded to find what it reads and gives.

use rusqlite::config::DbConfig;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::{Connection, Error};
use serde::{Deserialize, Deserializer};

use crate::flow::read::{Here, Text};
use crate::flow::{Code, Diagnostic, Name, Span};
use crate::model::{Field, Fields};
use crate::record::Layout;

/// The longest query, in bytes, and the most columns that it may name.
const MAX_BYTES: usize = 64 << 10;
const MAX_COLUMNS: usize = 500;
/// A column that no query names, and so one that only `*` gives.
pub(super) const UNNAMED: &str = "\u{1}";

#[derive(Clone, Debug, Default, schemars::JsonSchema)]
#[schemars(inline, with = "String", extend("format" = "SQL"))]
pub(super) struct Sql {
    pub text: String,
    pub span: Span,
    /// The fields that it names.
    pub reads: Vec<Name>,
    /// The names of its `:values`, with the sign in front.
    pub values: Vec<String>,
    pub gives: Fields,
}

impl<'de> Deserialize<'de> for Sql {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let here = Here::deserialize(deserializer)?;
        let refuse = |why| {
            let message = format!("the query {} {why}", here.subject());
            here.report(Diagnostic::error(Code::BadValue, message));
        };
        let text = here.text("a query", Text::Open);
        let sql = text.and_then(|text| Self::compile(&text, &here).map_err(refuse).ok());
        Ok(sql.unwrap_or_else(|| {
            here.cx.guess();
            Self::default()
        }))
    }
}

impl Sql {
    /// SQLite names one unknown column at a time, so the table gains each until none is left.
    fn compile(text: &str, here: &Here) -> Result<Self, String> {
        if text.contains("${") {
            let help = "give the value a name under `values`, and write `:name`";
            return Err(format!("cannot hold `${{...}}`: {help}"));
        }
        if text.len() > MAX_BYTES {
            return Err(format!("is longer than {} KiB", MAX_BYTES >> 10));
        }
        let mut columns = vec![UNNAMED.to_owned()];
        loop {
            let database =
                with_table(&columns).map_err(|error| format!("cannot be checked: {error}"))?;
            let why = match database.prepare(text) {
                Ok(query) if query.column_count() == 0 => return Err("is not a SELECT".into()),
                Ok(query) => {
                    let names: Vec<_> = query.column_names().collect();
                    let has_star = names.contains(&UNNAMED);
                    Layout::new(names.iter().copied().filter(|name| *name != UNNAMED))
                        .map_err(|why| format!("needs an `AS`: among its results, {why}"))?;
                    let known = names.iter().map(|name| (name.to_string(), Field::UNKNOWN));
                    let value = |at| query.parameter_name(at).unwrap_or("?").to_owned();
                    return Ok(Self {
                        text: text.into(),
                        span: here.node.span,
                        reads: columns.drain(1..).map(|name| placed(name, text, here)).collect(),
                        values: (1..=query.parameter_count()).map(value).collect(),
                        gives: if has_star { Fields::default() } else { Fields::exactly(known) },
                    });
                }
                Err(error) => reason(error),
            };
            let is_new = |name: &&str| !columns.iter().any(|it| it.eq_ignore_ascii_case(name));
            let Some(name) = unknown_column(&why).filter(is_new) else {
                return Err(cannot_run(&why));
            };
            if columns.len() > MAX_COLUMNS {
                return Err(format!("names more than {MAX_COLUMNS} columns"));
            }
            columns.push(name.into());
        }
    }
}

fn cannot_run(why: &str) -> String {
    if why.starts_with("no such table") {
        format!("cannot run: {why}; the table is `records`")
    } else if why.starts_with("not authorized") {
        format!("cannot run: {why}; it must be a SELECT that gives the same each time")
    } else {
        format!("cannot run: {why}")
    }
}

fn with_table(columns: &[String]) -> rusqlite::Result<Connection> {
    let mut database = Connection::open_in_memory()?;
    let columns: Vec<_> = columns.iter().map(|name| identifier(name)).collect();
    database.execute_batch(&format!("CREATE TABLE records ({})", columns.join(", ")))?;
    only_select(&mut database)?;
    Ok(database)
}

/// From here on, a statement can only read the database, and so reaches no file.
pub(super) fn only_select(database: &mut Connection) -> rusqlite::Result<()> {
    // Else a misspelt "column" is taken as text.
    database.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
    database.authorizer(Some(|asked: AuthContext| match asked.action {
        AuthAction::Function {
            function_name:
                "random" | "randomblob" | "current_date" | "current_time" | "current_timestamp"
                | "load_extension",
        } => Authorization::Deny,
        AuthAction::Select
        | AuthAction::Read { .. }
        | AuthAction::Function { .. }
        | AuthAction::Recursive => Authorization::Allow,
        // SQLite asks this of itself when `json_each` is first used.
        AuthAction::Update { table_name: "sqlite_master", .. } => Authorization::Ignore,
        _ => Authorization::Deny,
    }))
}

pub(super) fn identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// What SQLite said, without the statement.
pub(super) fn reason(error: Error) -> String {
    match error {
        Error::SqlInputError { msg, .. } | Error::SqliteFailure(_, Some(msg)) => msg,
        Error::MultipleStatement => "it is more than one statement".into(),
        other => other.to_string(),
    }
}

fn unknown_column(reason: &str) -> Option<&str> {
    if let Some(rest) = reason.strip_prefix("cannot join using column ") {
        return Some(rest.rsplit_once(" - ")?.0);
    }
    let name = reason.strip_prefix("no such column: ")?;
    match name.strip_prefix('"').and_then(|rest| rest.rsplit_once("\" - should")) {
        Some((quoted, _)) => Some(quoted),
        None => Some(name.split_once('.').map_or(name, |(_table, name)| name)),
    }
}

/// `name`, at the first place where the query has it as a word.
fn placed(name: String, text: &str, here: &Here) -> Name {
    let is_letter = |c: char| c.is_alphanumeric() || c == '_';
    let is_word = |at: &usize| {
        !text[..*at].ends_with(is_letter) && !text[at + name.len()..].starts_with(is_letter)
    };
    let mut starts = text.match_indices(&name).map(|(at, _)| at);
    let at = starts.find(is_word).filter(|_| here.node.text() == Some(text));
    let span = at.map_or(here.node.span, |at| here.within(at..at + name.len()));
    Name::new(name, span)
}
