//! Makes the order of a result a part of its plan.
//!
//! DataFusion's sorts are not stable, and its joins and groups come in an order that depends on
//! memory. So each step of a plan gets hidden columns that say what order its rows should have, and
//! the rows are sorted by them wherever that order matters and may have been lost. The optimizer
//! removes the columns that nothing reads.
//!
//! The hidden columns with the spellings of values travel in the same way.

mod windows;

use std::sync::Arc;

use arrow_schema::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema, Result};
use datafusion::functions_aggregate::expr_fn::min;
use datafusion::logical_expr::expr_rewriter::normalize_cols;
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{
    Aggregate, BinaryExpr, Distinct, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder,
    Operator, Projection, SortExpr, TableSource, Union, lit,
};

use self::windows::numbering;
use super::kernel::Op;
use super::table::{self, HIDDEN, ROW, spelling};
use super::typing::is_untyped;

/// The aggregates whose result depends on the order of their rows.
const ORDERED_AGGREGATES: [&str; 5] =
    ["string_agg", "array_agg", "first_value", "last_value", "nth_value"];

/// `plan`, with its rows in order. It reads `records`, which has the hidden columns too.
///
/// The name of a result ends with [`HIDDEN`] if its values are JSON as the records spell them.
/// `numbers_rows` adds a last column with the number of each row's record, and needs [`keeps_records`].
pub(super) fn arranged(
    plan: LogicalPlan,
    records: &Arc<dyn TableSource>,
    numbers_rows: bool,
) -> Result<LogicalPlan> {
    let visible = plan.schema().columns();
    let Ordered { plan, mut keys, .. } = Arranger { records, columns: 0 }.walk(plan)?.sorted()?;
    let result = |(at, column): (usize, Column)| match spelt(&column, plan.schema()) {
        Some(spelt) => spelt.alias(spelling(&at.to_string())),
        None => Expr::Column(column).alias(at.to_string()),
    };
    let mut results = Vec::from_iter(visible.into_iter().enumerate().map(result));
    results.extend(keys.pop().filter(|_| numbers_rows).map(|key| key.expr));
    project(plan, results)
}

/// Whether each row of `plan` comes from one record. That record's number is then the last key.
pub(super) fn keeps_records(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::TableScan(scan) => table::is_scanned_by(scan),
        LogicalPlan::Projection(_)
        | LogicalPlan::Filter(_)
        | LogicalPlan::Sort(_)
        | LogicalPlan::Limit(_)
        | LogicalPlan::Window(_)
        | LogicalPlan::Unnest(_)
        | LogicalPlan::SubqueryAlias(_)
        | LogicalPlan::Distinct(Distinct::On(_)) => plan.inputs().into_iter().all(keeps_records),
        _ => false,
    }
}

/// A plan, and the order that its rows should have.
struct Ordered {
    plan: LogicalPlan,
    /// Each is a hidden column whose name no other column has.
    keys: Vec<SortExpr>,
    /// Whether the rows already come in that order.
    is_sorted: bool,
}

impl Ordered {
    fn sorted(mut self) -> Result<Self> {
        if !self.is_sorted && !self.keys.is_empty() {
            self.plan = LogicalPlanBuilder::from(self.plan).sort(self.keys.clone())?.build()?;
        }
        Ok(Self { is_sorted: true, ..self })
    }

    /// The key, if the order is that of one column of row numbers.
    fn row_number(&self) -> Option<Expr> {
        let [key] = &self.keys[..] else { return None };
        let is_number =
            key.expr.get_type(self.plan.schema()).is_ok_and(|ty| ty == DataType::UInt64);
        (key.asc && is_number).then(|| key.expr.clone())
    }
}

struct Arranger<'a> {
    records: &'a Arc<dyn TableSource>,
    /// How many hidden columns it has made.
    columns: usize,
}

impl Arranger<'_> {
    fn walk(&mut self, plan: LogicalPlan) -> Result<Ordered> {
        let mut has_subquery = false;
        let plan = plan.map_subqueries(|subquery| {
            has_subquery = true;
            subquery.map_children(|rows| self.subquery(rows).map(Transformed::yes))
        });
        let ordered = match plan?.data {
            LogicalPlan::TableScan(scan) if table::is_scanned_by(&scan) => {
                let whole = LogicalPlanBuilder::scan(scan.table_name, self.records.clone(), None)?;
                let keyed = self.keyed(whole.build()?, vec![named(ROW).sort(true, true)])?;
                Ordered { is_sorted: true, ..keyed }
            }
            LogicalPlan::Projection(projection) => self.projection(projection)?,
            LogicalPlan::Sort(sort) => {
                let input = self.input(sort.input)?;
                let mut ordered = self.keyed(input.plan, sort.expr)?;
                ordered.keys.extend(input.keys);
                ordered
            }
            LogicalPlan::Window(window) => self.window(window)?,
            LogicalPlan::Aggregate(aggregate) => self.aggregate(aggregate)?,
            LogicalPlan::Distinct(Distinct::All(input)) => self.distinct(input)?,
            LogicalPlan::Distinct(Distinct::On(on)) => self.distinct_on(on)?,
            LogicalPlan::Union(union) => self.union(union)?,
            plan @ (LogicalPlan::Filter(_)
            | LogicalPlan::Limit(_)
            | LogicalPlan::SubqueryAlias(_)
            | LogicalPlan::Unnest(_)
            | LogicalPlan::Join(_)) => self.passing(plan)?,
            plan => Ordered { plan, keys: Vec::new(), is_sorted: true },
        };
        // The optimizer makes a join of a subquery.
        Ok(Ordered { is_sorted: ordered.is_sorted && !has_subquery, ..ordered })
    }

    fn input(&mut self, plan: Arc<LogicalPlan>) -> Result<Ordered> {
        self.walk(Arc::unwrap_or_clone(plan))
    }

    /// The order of a subquery's rows matters only to what lies inside the subquery.
    fn subquery(&mut self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let plan = plan.transform_up(|step| self.with_plain_keys(step).map(Transformed::yes))?.data;
        if !plan.exists(|it| {
            Ok(matches!(it, LogicalPlan::Limit(_) | LogicalPlan::Window(_) | LogicalPlan::Sort(_)))
        })? {
            return Ok(plan);
        }
        let visible = all_columns(plan.schema());
        project(self.walk(plan)?.plan, visible)
    }

    /// DataFusion joins an aggregate to the outer query only on plain columns. So in `f(s.id) = r.id`,
    /// the inner side becomes a hidden column.
    fn with_plain_keys(&mut self, mut step: LogicalPlan) -> Result<LogicalPlan> {
        let LogicalPlan::Aggregate(aggregate) = &mut step else { return Ok(step) };
        let LogicalPlan::Filter(filter) = &*aggregate.input else { return Ok(step) };
        let mut columns = all_columns(filter.input.schema());
        let mut conditions = split_conjunction_owned(filter.predicate.clone());
        for condition in conditions.iter_mut().filter(|it| it.contains_outer()) {
            let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = condition else {
                continue;
            };
            for side in [left, right].into_iter().filter(|it| !it.contains_outer()) {
                let name = self.new_name();
                columns.push(std::mem::replace(&mut **side, named(&name)).alias(name));
            }
        }
        let keyed = LogicalPlanBuilder::from(project((*filter.input).clone(), columns)?);
        aggregate.input =
            keyed.filter(conjunction(conditions).unwrap_or(lit(true)))?.build()?.into();
        Ok(step)
    }

    fn new_name(&mut self) -> String {
        self.columns += 1;
        format!("{HIDDEN}{}", self.columns)
    }

    /// `plan` with a hidden column for each expression of `order`.
    fn keyed(&mut self, plan: LogicalPlan, order: Vec<SortExpr>) -> Result<Ordered> {
        let mut columns = all_columns(plan.schema());
        let mut keys = Vec::new();
        for sort in order {
            let name = self.new_name();
            keys.push(sort.with_expr(named(&name)));
            columns.push(sort_key(sort.expr, plan.schema())?.alias(name));
        }
        Ok(Ordered { plan: project(plan, columns)?, keys, is_sorted: false })
    }

    /// `plan`, in the order of its first `count` columns.
    fn keyed_by_columns(&mut self, plan: LogicalPlan, count: usize) -> Result<Ordered> {
        let columns = all_columns(plan.schema()).into_iter().take(count);
        self.keyed(plan, columns.map(|column| column.sort(true, true)).collect())
    }

    /// For a step that passes on the columns of its inputs.
    fn passing(&mut self, plan: LogicalPlan) -> Result<Ordered> {
        let is_limit = matches!(plan, LogicalPlan::Limit(_));
        let mut is_sorted = !matches!(plan, LogicalPlan::Join(_));
        let mut keys = Vec::new();
        let plan = plan.map_children(|input| {
            let input = self.walk(input)?;
            let input = if is_limit { input.sorted()? } else { input };
            is_sorted &= input.is_sorted;
            keys.extend(input.keys);
            Ok(Transformed::yes(input.plan))
        });
        let plan = plan?.data.recompute_schema()?;
        // A semi-join has the columns of only one input.
        keys.retain(|key| key.expr.get_type(plan.schema()).is_ok());
        Ok(Ordered { plan, keys, is_sorted })
    }

    fn projection(&mut self, projection: Projection) -> Result<Ordered> {
        let input = self.input(projection.input)?;
        let mut columns = projection.expr.clone();
        for (expr, result) in projection.expr.into_iter().zip(projection.schema.columns()) {
            if let Expr::Column(column) = expr.unalias()
                && let Some(spelt) = spelt(&column, input.plan.schema())
            {
                columns.push(spelt.alias_qualified(result.relation, spelling(&result.name)));
            }
        }
        columns.extend(input.keys.iter().map(|key| key.expr.clone()));
        Ok(Ordered { plan: project(input.plan, columns)?, ..input })
    }

    /// Groups come in the order of their keys.
    fn aggregate(&mut self, aggregate: Aggregate) -> Result<Ordered> {
        let count = aggregate.group_expr_len()?;
        let input = self.input(aggregate.input)?;
        let mut calls = Vec::new();
        for (expr, column) in
            aggregate.aggr_expr.into_iter().zip(aggregate.schema.columns().split_off(count))
        {
            match expr.clone().unalias() {
                Expr::AggregateFunction(mut call)
                    if ORDERED_AGGREGATES.contains(&call.func.name()) && !call.params.distinct =>
                {
                    call.params.order_by.extend(input.keys.clone());
                    calls.push(Expr::AggregateFunction(call).alias(column.name));
                }
                _ => calls.push(expr),
            }
        }
        let calls = normalize_cols(calls, &input.plan)?;
        let groups = Aggregate::try_new(Arc::new(input.plan), aggregate.group_expr, calls)?;
        self.keyed_by_columns(LogicalPlan::Aggregate(groups), count)
    }

    /// Each distinct row of a table stands where it first stood. Other distinct rows are sorted.
    fn distinct(&mut self, input: Arc<LogicalPlan>) -> Result<Ordered> {
        let visible = all_columns(input.schema());
        let input = self.input(input)?;
        let Some(row) = input.row_number() else {
            let count = visible.len();
            let plan =
                LogicalPlanBuilder::from(project(input.plan, visible)?).distinct()?.build()?;
            return self.keyed_by_columns(plan, count);
        };
        let name = self.new_name();
        let plan = LogicalPlanBuilder::from(input.plan)
            .aggregate(visible, [min(row).alias(&name)])?
            .build()?;
        Ok(Ordered { plan, keys: vec![named(&name).sort(true, true)], is_sorted: false })
    }

    /// The rows of each part follow those of the part before it.
    fn union(&mut self, union: Union) -> Result<Ordered> {
        let [part_name, row_name] = [self.new_name(), self.new_name()];
        let mut parts = Vec::new();
        for (number, part) in (0_u64..).zip(union.inputs) {
            let own = all_columns(part.schema()).into_iter().zip(union.schema.columns());
            let mut columns =
                Vec::from_iter(own.map(|(own, it)| own.alias_qualified(it.relation, it.name)));
            let mut part = self.input(part)?;
            let mut row = part.row_number();
            if row.is_none() {
                let name = self.new_name();
                part.plan = LogicalPlanBuilder::from(part.plan)
                    .window([numbering(Vec::new(), part.keys).alias(&name)])?
                    .build()?;
                row = Some(named(&name));
            }
            columns.push(lit(number).alias(&part_name));
            columns.extend(row.map(|row| row.alias(&row_name)));
            parts.push(Arc::new(project(part.plan, columns)?));
        }
        let plan = LogicalPlan::Union(Union::try_new_with_loose_types(parts)?);
        let keys = [part_name, row_name].map(|name| named(&name).sort(true, true));
        Ok(Ordered { plan, keys: keys.into(), is_sorted: false })
    }
}

fn sort_key(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    let has_key = is_untyped(&expr.to_field(schema)?.1);
    Ok(if has_key { Op::SortKey.call(vec![expr], DataType::Utf8) } else { expr })
}

/// The hidden column with the spellings of `column`, if `schema` has one.
fn spelt(column: &Column, schema: &DFSchema) -> Option<Expr> {
    let spelt = Column::new(column.relation.clone(), spelling(&column.name));
    schema.columns().contains(&spelt).then_some(Expr::Column(spelt))
}

fn named(name: &str) -> Expr {
    Expr::Column(Column::new_unqualified(name))
}

fn all_columns(schema: &DFSchema) -> Vec<Expr> {
    schema.columns().into_iter().map(Expr::Column).collect()
}

fn project(plan: LogicalPlan, columns: Vec<Expr>) -> Result<LogicalPlan> {
    let columns = normalize_cols(columns, &plan)?;
    Projection::try_new(columns, Arc::new(plan)).map(LogicalPlan::Projection)
}
