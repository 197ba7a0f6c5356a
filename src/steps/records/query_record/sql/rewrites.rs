//! Rewrites the expressions that DataFusion cannot plan into others that mean the same.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    AccessExpr, BinaryOperator, Expr, FunctionArgumentClause, GroupByExpr, LimitClause,
    OrderByKind, Query, Select, SelectItem, SetExpr, Subscript, Value, visit_expressions_mut,
};

use super::aliases::{each_part, name_of};
use super::context;
use super::query::Names;
use super::syntax::{call, take};

pub(super) fn apply(query: &mut Query, names: &Names) {
    _ = visit_expressions_mut(query, |expr| {
        match expr {
            Expr::CompoundFieldAccess { root, access_chain } => {
                if let Some(path) = access_chain.iter().try_fold((**root).clone(), step_into) {
                    *expr = path;
                }
            }
            Expr::Subquery(query) => aggregate_lookup(query, names),
            _ => {}
        }
        ControlFlow::<()>::Continue(())
    });
}

/// One step of a path such as `items[1].sku`, in the forms that also read JSON text.
fn step_into(outer: Expr, step: &AccessExpr) -> Option<Expr> {
    let member = |outer, name| Expr::BinaryOp {
        left: Box::new(outer),
        op: BinaryOperator::LongArrow,
        right: Box::new(name),
    };
    Some(match (outer, step) {
        // The first name can be that of a table.
        (Expr::Identifier(first), AccessExpr::Dot(Expr::Identifier(name))) => {
            Expr::CompoundIdentifier(vec![first, name.clone()])
        }
        (outer, AccessExpr::Dot(Expr::Identifier(name))) => {
            member(outer, Expr::value(Value::SingleQuotedString(name.value.clone())))
        }
        (outer, AccessExpr::Subscript(Subscript::Index { index })) => match index {
            Expr::Value(it) if matches!(it.value, Value::SingleQuotedString(_)) => {
                member(outer, index.clone())
            }
            _ => Expr::Function(call("array_element", [outer, index.clone()], Vec::new())),
        },
        _ => return None,
    })
}

/// A subquery that gives one value and refers to the outer query must have an aggregate.
/// So `SELECT x ... ORDER BY y LIMIT 1` becomes `SELECT first_value(x ORDER BY y) ...`.
fn aggregate_lookup(query: &mut Query, names: &Names) {
    let wants_one_row = match &query.limit_clause {
        Some(LimitClause::LimitOffset { limit: Some(limit), offset: None, .. }) => {
            limit.to_string() == "1"
        }
        other => other.is_none(),
    };
    let mut order = match query.order_by.as_ref().map(|it| &it.kind) {
        Some(OrderByKind::Expressions(keys)) => keys.clone(),
        Some(_) => return,
        None => Vec::new(),
    };
    let SetExpr::Select(select) = &mut *query.body else { return };
    let has_groups =
        !matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty());
    let filters_results = select.having.is_some() || select.qualify.is_some();
    if !wants_one_row || has_groups || filters_results || !reads_outer_table(select, names) {
        return;
    }
    let (value, alias) = match &mut select.projection[..] {
        [SelectItem::UnnamedExpr(expr)] => (expr, None),
        [SelectItem::ExprWithAlias { expr, alias }] => (expr, Some(alias.to_string())),
        _ => return,
    };
    let mut reads_other_rows = false;
    each_part(value, &mut |part| {
        reads_other_rows |= matches!(part, Expr::Function(it)
            if it.over.is_some() || context::is_aggregate(&it.name.to_string()));
    });
    if reads_other_rows {
        return;
    }
    for key in &mut order {
        let written = key.expr.to_string();
        if written == "1" || Some(written) == alias {
            key.expr = value.clone();
        }
    }
    let clauses =
        Vec::from_iter((!order.is_empty()).then_some(FunctionArgumentClause::OrderBy(order)));
    *value = Expr::Function(call("first_value", [take(value)], clauses));
    select.distinct = None;
    query.order_by = None;
    query.limit_clause = None;
}

/// Whether the `WHERE` names a table that is not in the `FROM`.
fn reads_outer_table(select: &Select, names: &Names) -> bool {
    let mut own = Vec::new();
    for table in &select.from {
        own.extend(name_of(&table.relation));
        own.extend(table.joins.iter().filter_map(|join| name_of(&join.relation)));
    }
    let Some(mut condition) = select.selection.clone() else { return false };
    let mut is_read = false;
    each_part(&mut condition, &mut |part| {
        if let Expr::CompoundIdentifier(parts) = part {
            let table = &parts[0].value;
            is_read |= names.tables.contains(&table.to_lowercase())
                && own.iter().all(|it| it.value != *table);
        }
    });
    is_read
}
