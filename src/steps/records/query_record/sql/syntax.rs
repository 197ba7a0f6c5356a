//! Prepares the syntax tree of a query for one table.
//!
//! DataFusion tells `typing` of operators and calls only. So each other expression that needs the
//! types of its operands is wrapped in a call of a [`Marker`].

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    self, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, LimitClause, Select,
    UnaryOperator, VisitMut, VisitorMut,
};
use datafusion::sql::sqlparser::tokenizer::Token;

use super::query::{Query, parse};
use super::table::Table;
use super::{aliases, context, rewrites};

const CONTINUE: ControlFlow<()> = ControlFlow::Continue(());

/// What `typing` is to make of an expression.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Marker {
    Typed,
    Condition,
    Negated,
    Count,
    Moment,
    List,
}

impl Marker {
    pub fn named(name: &str) -> Option<Self> {
        let all =
            [Self::Typed, Self::Condition, Self::Negated, Self::Count, Self::Moment, Self::List];
        all.into_iter().find(|marker| marker.name() == name)
    }

    fn name(self) -> &'static str {
        match self {
            Self::Typed => "$typed",
            Self::Condition => "$condition",
            Self::Negated => "$negated",
            Self::Count => "$count",
            Self::Moment => "$moment",
            Self::List => "$list",
        }
    }

    fn wrap(self, expr: &mut Expr) {
        *expr = Expr::Function(call(self.name(), [take(expr)], Vec::new()));
    }
}

pub(super) fn call<const N: usize>(
    name: &str,
    args: [Expr; N],
    clauses: Vec<ast::FunctionArgumentClause>,
) -> ast::Function {
    let args = args.map(|it| FunctionArg::Unnamed(FunctionArgExpr::Expr(it))).into();
    let list = ast::FunctionArgumentList { duplicate_treatment: None, args, clauses };
    ast::Function {
        name: vec![Ident::new(name)].into(),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(list),
        within_group: Vec::new(),
        filter: None,
        null_treatment: None,
        over: None,
    }
}

pub(super) fn take(expr: &mut Expr) -> Expr {
    std::mem::replace(expr, Expr::value(ast::Value::Null))
}

/// The name, if `expr` is only a name. The parser takes one such as `user` for a function.
pub(super) fn column_name(expr: &Expr) -> Option<&Ident> {
    match expr {
        Expr::Identifier(name) => Some(name),
        Expr::Function(function) if function.args == FunctionArguments::None => {
            let name = function.name.0.first()?.as_ident()?;
            Some(name).filter(|name| !context::is_function(&name.value.to_lowercase()))
        }
        _ => None,
    }
}

pub(super) fn prepare(query: &Query, table: &Table) -> Result<Box<ast::Query>, String> {
    let mut tokens = query.tokens.to_vec();
    let mut is_value = false;
    for token in tokens.iter_mut().map(|it| &mut it.token) {
        match token {
            // DataFusion tells names apart by their letter case, so each name gets one spelling.
            Token::Word(word) if !is_value => {
                let first = || query.names.words[&word.value.to_lowercase()].as_str();
                word.value = table.spelling_of(&word.value).unwrap_or_else(first).to_owned();
            }
            // It would be read as an unsigned integer, which has no exact arithmetic.
            Token::Number(digits, _)
                if digits.parse::<u64>().is_ok() && digits.parse::<i64>().is_err() =>
            {
                digits.push_str("e0");
            }
            _ => {}
        }
        is_value = *token == Token::Colon;
    }
    let mut parsed = parse(tokens)?;
    rewrites::apply(&mut parsed, &query.names);
    aliases::resolve(&mut parsed, table);
    _ = parsed.visit(&mut Marking);
    Ok(parsed)
}

struct Marking;

impl VisitorMut for Marking {
    type Break = ();

    fn post_visit_query(&mut self, query: &mut ast::Query) -> ControlFlow<()> {
        let counts = match &mut query.limit_clause {
            Some(LimitClause::LimitOffset { limit, offset, .. }) => {
                [limit.as_mut(), offset.as_mut().map(|it| &mut it.value)]
            }
            Some(LimitClause::OffsetCommaLimit { offset, limit }) => [Some(limit), Some(offset)],
            None => return CONTINUE,
        };
        counts.into_iter().flatten().for_each(|count| Marker::Count.wrap(count));
        CONTINUE
    }

    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<()> {
        select
            .selection
            .iter_mut()
            .chain(&mut select.having)
            .for_each(|it| Marker::Condition.wrap(it));
        CONTINUE
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        if let Some(name) = column_name(expr) {
            *expr = Expr::Identifier(name.clone());
        }
        // The planner looks at the type of this one argument before `typing` sees the call.
        if let Expr::Function(ast::Function { name, args: FunctionArguments::List(list), .. }) =
            expr
            && name.to_string().eq_ignore_ascii_case("unnest")
            && let [FunctionArg::Unnamed(FunctionArgExpr::Expr(elements))] = &mut list.args[..]
        {
            Marker::List.wrap(elements);
        }
        match expr {
            Expr::UnaryOp { op: UnaryOperator::Minus, expr: inner }
                if !matches!(**inner, Expr::Value(_) | Expr::Interval(_)) =>
            {
                *expr = take(inner);
                Marker::Negated.wrap(expr);
            }
            Expr::UnaryOp { op: UnaryOperator::Not, expr: inner }
            | Expr::IsTrue(inner)
            | Expr::IsFalse(inner)
            | Expr::IsNotTrue(inner)
            | Expr::IsNotFalse(inner) => Marker::Condition.wrap(inner),
            Expr::AtTimeZone { timestamp, .. } => Marker::Moment.wrap(timestamp),
            Expr::Value(value) if !matches!(value.value, ast::Value::Placeholder(_)) => {}
            Expr::Value(_)
            | Expr::Function(_)
            | Expr::Cast { .. }
            | Expr::TypedString(_)
            | Expr::Case { .. }
            | Expr::Between { .. }
            | Expr::InList { .. }
            | Expr::InSubquery { .. }
            | Expr::AnyOp { .. }
            | Expr::AllOp { .. }
            | Expr::IsDistinctFrom(..)
            | Expr::IsNotDistinctFrom(..)
            | Expr::Like { .. }
            | Expr::ILike { .. }
            | Expr::Substring { .. }
            | Expr::Trim { .. }
            | Expr::Position { .. }
            | Expr::Extract { .. }
            | Expr::Floor { .. }
            | Expr::Ceil { .. } => Marker::Typed.wrap(expr),
            _ => {}
        }
        CONTINUE
    }
}
