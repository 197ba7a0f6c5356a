//! Joins with `USING` or `NATURAL`.
//!
//! DataFusion takes the shared column from either table. In an outer join, that can be the null of
//! the table that has no matching row.

use datafusion::sql::sqlparser::ast::{
    ExcludeSelectItem, Ident, JoinConstraint, JoinOperator, Select, SelectItem,
    SelectItemQualifiedWildcardKind, TableFactor, WildcardAdditionalOptions,
};

use super::aliases::name_of;

/// The first table, if `name` is in the `USING` of a join that keeps that table's values.
pub(super) fn table_of<'s>(select: &'s Select, name: &Ident) -> Option<&'s Ident> {
    use JoinOperator::{Inner, Join, Left, LeftOuter};
    let first = select.from.first()?;
    let (Join(on) | Inner(on) | Left(on) | LeftOuter(on)) = &first.joins.first()?.join_operator
    else {
        return None;
    };
    let JoinConstraint::Using(columns) = on else { return None };
    let mut names = columns.iter().filter_map(|column| column.0.last()?.as_ident());
    name_of(&first.relation).filter(|_| names.any(|it| it.value == name.value))
}

/// The results of `select`, where a `*` takes each shared column from the left table, or else why
/// the query is refused.
pub(super) fn results(select: &Select) -> Result<Vec<SelectItem>, String> {
    use JoinConstraint::{Natural, Using};
    use JoinOperator::{FullOuter, Left, LeftOuter, Right, RightOuter};
    let mut has_left_join = false;
    for join in select.from.iter().flat_map(|table| &table.joins) {
        match &join.join_operator {
            Left(Using(_) | Natural) | LeftOuter(Using(_) | Natural) => has_left_join = true,
            Right(on) | RightOuter(on) | FullOuter(on) if matches!(on, Using(_) | Natural) => {
                let help = "join with `ON a.k = b.k`, and select `coalesce(a.k, b.k)`";
                return Err(format!("has `USING` or `NATURAL` in a right or full join; {help}"));
            }
            _ => {}
        }
    }
    let mut results = Vec::new();
    for result in &select.projection {
        match result {
            SelectItem::Wildcard(options) if has_left_join => {
                let stars = star_of_each_table(select).filter(|_| options.to_string().is_empty());
                results.extend(stars.ok_or(
                    "has a `*` that cannot tell which table a shared column comes from; name the columns",
                )?);
            }
            other => results.push(other.clone()),
        }
    }
    Ok(results)
}

fn star_of_each_table(select: &Select) -> Option<Vec<SelectItem>> {
    use JoinOperator::{Inner, Join, Left, LeftOuter};
    let mut stars = Vec::new();
    for table in &select.from {
        stars.push(star_of(&table.relation, None)?);
        for join in &table.joins {
            let shared = match &join.join_operator {
                Join(on) | Inner(on) | Left(on) | LeftOuter(on) => match on {
                    JoinConstraint::Using(columns) => {
                        Some(ExcludeSelectItem::Multiple(columns.clone()))
                    }
                    JoinConstraint::Natural => return None,
                    _ => None,
                },
                _ => None,
            };
            stars.push(star_of(&join.relation, shared)?);
        }
    }
    Some(stars)
}

fn star_of(table: &TableFactor, opt_exclude: Option<ExcludeSelectItem>) -> Option<SelectItem> {
    let name = SelectItemQualifiedWildcardKind::ObjectName(vec![name_of(table)?.clone()].into());
    let options = WildcardAdditionalOptions { opt_exclude, ..Default::default() };
    Some(SelectItem::QualifiedWildcard(name, options))
}
