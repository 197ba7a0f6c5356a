//! Decides whether a name is a column or a result of its `SELECT`, where DataFusion cannot.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, GroupByExpr, Ident, OrderByKind, Query, Select, SelectItem, SetExpr, TableFactor,
    VisitMut, VisitorMut,
};

use super::table::{self, Table};
use super::{context, using};

const CONTINUE: ControlFlow<()> = ControlFlow::Continue(());

pub(super) fn resolve(query: &mut Query, table: &Table) {
    _ = query.visit(&mut Resolver { table });
}

struct Resolver<'a> {
    table: &'a Table,
}

impl VisitorMut for Resolver<'_> {
    type Break = ();

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<()> {
        if let (SetExpr::Select(select), Some(order)) = (&*query.body, &mut query.order_by)
            && let OrderByKind::Expressions(keys) = &mut order.kind
        {
            keys.iter_mut().for_each(|key| qualify_in_aggregates(&mut key.expr, select));
        }
        CONTINUE
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<()> {
        if let Ok(results) = using::results(select) {
            select.projection = results;
        }
        let written = select.clone();
        select.having.iter_mut().for_each(|having| qualify_in_aggregates(having, &written));
        if let GroupByExpr::Expressions(keys, _) = &mut select.group_by {
            keys.iter_mut().for_each(|key| qualify(key, &written));
        }
        if let Some(condition) = &mut select.selection {
            each_part(condition, &mut |expr| self.resolve_in_where(expr, &written));
        }
        CONTINUE
    }
}

impl Resolver<'_> {
    /// `WHERE` may name a column of `USING`, or a result that is not also a column.
    fn resolve_in_where(&self, expr: &mut Expr, select: &Select) {
        let Expr::Identifier(name) = expr else { return };
        let is_records = |table: &TableFactor| match table {
            TableFactor::Table { name, .. } => name.to_string().eq_ignore_ascii_case(table::NAME),
            _ => false,
        };
        if let Some(table) = using::table_of(select, name) {
            *expr = Expr::CompoundIdentifier(vec![table.clone(), name.clone()]);
        } else if only_table(select).is_some_and(is_records)
            && self.table.position(&name.value).is_none()
            && let Some(result) = result_named(select, name).filter(|it| !reads(it, name))
        {
            *expr = Expr::Nested(Box::new(result.clone()));
        }
    }
}

fn only_table(select: &Select) -> Option<&TableFactor> {
    match &select.from[..] {
        [only] if only.joins.is_empty() => Some(&only.relation),
        _ => None,
    }
}

pub(super) fn name_of(table: &TableFactor) -> Option<&Ident> {
    match table {
        TableFactor::Table { alias: Some(alias), .. }
        | TableFactor::Derived { alias: Some(alias), .. } => Some(&alias.name),
        TableFactor::Table { name, .. } => name.0.last()?.as_ident(),
        _ => None,
    }
}

fn result_named<'s>(select: &'s Select, name: &Ident) -> Option<&'s Expr> {
    select.projection.iter().find_map(|item| match item {
        SelectItem::ExprWithAlias { expr, alias } if alias.value == name.value => Some(expr),
        _ => None,
    })
}

fn reads(expr: &Expr, name: &Ident) -> bool {
    let mut is_read = false;
    each_part(&mut expr.clone(), &mut |part| {
        is_read |= matches!(part, Expr::Identifier(other) if other.value == name.value);
    });
    is_read
}

/// After `sum(x) AS x`, the `x` in another `sum(x)` is still the column.
fn qualify_in_aggregates(expr: &mut Expr, select: &Select) {
    each_part(expr, &mut |part| {
        if matches!(part, Expr::Function(it) if context::is_aggregate(&it.name.to_string())) {
            qualify(part, select);
        }
    });
}

/// Puts the table's name in front of each column that a result of the same name is made from.
fn qualify(expr: &mut Expr, select: &Select) {
    let Some(table) = only_table(select).and_then(name_of) else { return };
    each_part(expr, &mut |part| {
        if let Expr::Identifier(name) = part
            && result_named(select, name).is_some_and(|result| reads(result, name))
        {
            *part = Expr::CompoundIdentifier(vec![table.clone(), name.clone()]);
        }
    });
}

/// Visits `expr` from the inside out. A subquery has names of its own, and is left out.
pub(super) fn each_part(expr: &mut Expr, visit: &mut dyn FnMut(&mut Expr)) {
    _ = expr.visit(&mut Parts { visit, subqueries: 0 });
}

struct Parts<'a> {
    visit: &'a mut dyn FnMut(&mut Expr),
    /// How many lie around the current expression.
    subqueries: usize,
}

impl VisitorMut for Parts<'_> {
    type Break = ();

    fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
        self.subqueries += 1;
        CONTINUE
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
        self.subqueries -= 1;
        CONTINUE
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        if self.subqueries == 0 {
            (self.visit)(expr);
        }
        CONTINUE
    }
}
