//! What a query may not have, and what to write in its place.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    self, Expr, FunctionArguments, SetExpr, Statement, TableFactor, Visit, Visitor,
};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::{context, syntax, using};
use crate::flow::words::closest;

pub(super) const NOT_A_SELECT: &str = "must be a SELECT";

const MEMBER: &str = "a path such as `customer.id`, or `customer ->> 'id'`";
const ELEMENTS: &str = "`unnest(list)` among the results, or `array_length(list)`";

/// The functions that only SQLite has, each with its replacement.
const ONLY_IN_SQLITE: &[(&[&str], &str)] = &[
    (&["strftime"], "`to_char(x, '%Y-%m-%d')`, or `date_part('year', x)`"),
    (&["date"], "`CAST(x AS DATE)`, `current_date`, or `x + INTERVAL '1 day'`"),
    (&["time"], "`CAST(x AS TIME)`, or `current_time`"),
    (&["datetime"], "`CAST(x AS TIMESTAMP)`, `now()`, or `x + INTERVAL '1 hour'`"),
    (&["julianday"], "`CAST(a AS DATE) - CAST(b AS DATE)` for days, or `date_part('epoch', x)`"),
    (&["unixepoch"], "`to_unixtime(x)`"),
    (&["timediff"], "`a - b`"),
    (&["iif", "if"], "`CASE WHEN a THEN b ELSE c END`"),
    (&["group_concat"], "`string_agg(x, ',')`"),
    (&["total"], "`coalesce(sum(x), 0)`"),
    (&["printf", "format"], "`||` with `lpad(x, 5, '0')` or `CAST(x AS DECIMAL(18,2))`"),
    (&["typeof"], "`x IS NULL`, or `TRY_CAST(x AS DECIMAL) IS NOT NULL` to find numbers"),
    (&["glob", "regexp"], "`regexp_like(x, '^a.*')`"),
    (&["like"], "`x LIKE pattern`"),
    (&["char"], "`chr(n)`"),
    (&["unicode"], "`ascii(x)`"),
    (&["hex"], "`to_hex(n)` for a whole number"),
    (&["unhex", "zeroblob"], "a literal such as `X'00FF'`"),
    (&["quote"], "`'''' || replace(x, '''', '''''') || ''''`"),
    (&["sign"], "`signum(x)`"),
    (&["ceiling"], "`ceil(x)`"),
    (&["mod"], "`a % b`"),
    (&["likely", "unlikely", "likelihood"], "the condition alone"),
    (&["json_extract", "jsonb_extract"], MEMBER),
    (&["json_each", "json_tree", "json_array_length"], ELEMENTS),
    (&["json_object", "jsonb_object"], "`named_struct('key', value)`"),
    (&["json_array", "jsonb_array"], "`make_array(a, b)`"),
    (&["json_group_array", "jsonb_group_array"], "`array_agg(x)`"),
    (
        &["json_group_object", "jsonb_group_object"],
        "`array_agg(named_struct('key', k, 'value', v))`",
    ),
];

const NOT_REPEATABLE: [&str; 6] =
    ["random", "rand", "randomblob", "uuid", "array_shuffle", "version"];
/// These make a list of any length before its memory can be counted.
const UNBOUNDED: [&str; 6] =
    ["range", "generate_series", "array_repeat", "list_repeat", "array_resize", "list_resize"];
/// These change a type behind the rules for exact numbers.
const UNCHECKED: [&str; 4] = ["arrow_cast", "arrow_try_cast", "cast_to_type", "try_cast_to_type"];
/// The planner has these built in.
const SPECIAL: [&str; 3] = ["unnest", "unnest_outer", "make_map"];

/// Says why `query` cannot run on any records.
pub(super) fn check(query: &ast::Query) -> Result<(), String> {
    query.visit(&mut Refusals).break_value().map_or(Ok(()), Err)
}

/// Adds the replacement to a `syntax_error` that comes from SQLite's own syntax.
pub(super) fn of_tokens(tokens: &[TokenWithSpan], syntax_error: String) -> String {
    let has = |wanted: &str| {
        tokens.iter().any(|it| match &it.token {
            Token::Word(word) => {
                word.quote_style.is_none() && word.value.eq_ignore_ascii_case(wanted)
            }
            _ => false,
        })
    };
    if has("GLOB") {
        only_in_sqlite("GLOB", "`x ~ '^a.*'`, which takes a regular expression")
    } else if syntax_error.contains("Expected: ]") {
        brackets()
    } else if has("ISNULL") {
        only_in_sqlite("ISNULL", "`IS NULL`")
    } else if syntax_error.contains("after IS") {
        only_in_sqlite("a IS b", "`a IS NOT DISTINCT FROM b`")
    } else {
        syntax_error
    }
}

fn brackets() -> String {
    only_in_sqlite("[name]", "`\"name\"`, or `ARRAY[x]` for a list")
}

fn only_in_sqlite(what: &str, replacement: &str) -> String {
    format!("uses `{what}`, which only SQLite has; use {replacement}")
}

/// Why the function `name`, which is in lower case, cannot be called.
fn of_function(name: &str) -> Option<String> {
    if let Some((_, other)) = ONLY_IN_SQLITE.iter().find(|(names, _)| names.contains(&name)) {
        return Some(only_in_sqlite(name, other));
    }
    let why = if name.starts_with("json") {
        return Some(only_in_sqlite(
            name,
            &format!("{MEMBER} to read JSON, and `TransformJson` to change it"),
        ));
    } else if NOT_REPEATABLE.contains(&name) {
        "but a query must give the same result each time; set such a field with `UpdateRecord`"
    } else if UNBOUNDED.contains(&name) {
        "whose memory has no limit; count with `WITH RECURSIVE`"
    } else if UNCHECKED.contains(&name) {
        "which can round in silence; use `CAST`"
    } else {
        return None;
    };
    Some(format!("uses `{name}`, {why}"))
}

fn of_call(function: &ast::Function) -> Option<String> {
    let name = function.name.to_string().to_lowercase();
    let count =
        if let FunctionArguments::List(list) = &function.args { list.args.len() } else { 0 };
    match name.as_str() {
        "max" if count > 1 => return Some(only_in_sqlite("max(a, b)", "`greatest(a, b)`")),
        "min" if count > 1 => return Some(only_in_sqlite("min(a, b)", "`least(a, b)`")),
        _ => {}
    }
    let known = || context::function_names().chain(SPECIAL);
    of_function(&name).or_else(|| {
        if known().any(|it| it == name) {
            return None;
        }
        let mut known = Vec::from_iter(known());
        known.sort_unstable();
        let likely = closest(&name, known).map(|it| format!("; did you mean `{it}`?"));
        Some(format!("uses `{name}`, which is not a function{}", likely.unwrap_or_default()))
    })
}

struct Refusals;

fn refuse(why: Option<String>) -> ControlFlow<String> {
    why.map_or(ControlFlow::Continue(()), ControlFlow::Break)
}

impl Visitor for Refusals {
    type Break = String;

    fn pre_visit_statement(&mut self, _: &Statement) -> ControlFlow<String> {
        ControlFlow::Break(NOT_A_SELECT.into())
    }

    fn pre_visit_query(&mut self, query: &ast::Query) -> ControlFlow<String> {
        refuse(matches!(*query.body, SetExpr::Table(_)).then(|| NOT_A_SELECT.into()))
    }

    fn pre_visit_select(&mut self, select: &ast::Select) -> ControlFlow<String> {
        if select.projection.is_empty() {
            return ControlFlow::Break("has a syntax error: a SELECT needs a result".into());
        }
        refuse(using::results(select).err())?;
        refuse(select.into.as_ref().map(|_| format!("{NOT_A_SELECT} without `INTO`")))
    }

    fn pre_visit_table_factor(&mut self, table: &TableFactor) -> ControlFlow<String> {
        refuse(match table {
            TableFactor::Table { name, args: Some(_), .. } | TableFactor::Function { name, .. } => {
                let other = || format!("reads from `{name}`, but the table is `records`");
                Some(of_function(&name.to_string().to_lowercase()).unwrap_or_else(other))
            }
            TableFactor::UNNEST { array_exprs, .. }
                if array_exprs
                    .iter()
                    .any(|it| matches!(it, Expr::Identifier(_) | Expr::CompoundIdentifier(_))) =>
            {
                let help = "write it among the results, as in `FROM (SELECT *, unnest(items) AS item FROM records)`";
                Some(format!("has `unnest` of a field in its `FROM`; {help}"))
            }
            TableFactor::Table { sample: Some(_), .. } => {
                Some("uses `TABLESAMPLE`, but a query must give the same result each time".into())
            }
            _ => None,
        })
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<String> {
        refuse(match expr {
            Expr::Function(function) if syntax::column_name(expr).is_none() => of_call(function),
            Expr::Array(list) if !list.named && matches!(list.elem[..], [Expr::Identifier(_)]) => {
                Some(brackets())
            }
            Expr::Collate { .. } => Some(only_in_sqlite("COLLATE", "`lower(x)`")),
            Expr::RLike { .. } => Some(only_in_sqlite("REGEXP", "`x ~ pattern`")),
            Expr::Value(value) => match &value.value {
                ast::Value::Placeholder(name) if !name.starts_with([':', '$']) => {
                    Some(format!("has `{name}`; name the value under `values`, and write `:name`"))
                }
                _ => None,
            },
            _ => None,
        })
    }
}
