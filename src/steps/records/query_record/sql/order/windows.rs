//! Window functions, and what is built from them.

use datafusion::common::{DFSchema, Result};
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::expr::{AggregateFunction, WindowFunction};
use datafusion::logical_expr::{
    DistinctOn, Expr, ExprSchemable, JoinType, LogicalPlan, LogicalPlanBuilder, Operator, SortExpr,
    Window, WindowFrameUnits, WindowFunctionDefinition, binary_expr, lit,
};

use super::{Arranger, ORDERED_AGGREGATES, Ordered, named, project, sort_key};

impl Arranger<'_> {
    /// Rows that a window's own order leaves equal are taken in the order of the input.
    pub(super) fn window(&mut self, window: Window) -> Result<Ordered> {
        let names = window.schema.columns().split_off(window.input.schema().fields().len());
        let mut ordered = self.input(window.input)?;
        let input = ordered.plan.clone();
        for (expr, column) in window.window_expr.into_iter().zip(names) {
            let mut expr = expr.unalias();
            if let Expr::WindowFunction(call) = &mut expr {
                if let Some(total) = as_aggregate(call, input.schema()) {
                    let (keys, total) = (&call.params.partition_by, total.alias(column.name));
                    ordered.plan = self.join_totals(ordered.plan, &input, keys, total)?;
                    ordered.is_sorted = false;
                    continue;
                }
                ordered.is_sorted &=
                    call.params.partition_by.is_empty() && call.params.order_by.is_empty();
                if !ordered.is_sorted && depends_on_ties(call) {
                    call.params.order_by.extend(ordered.keys.clone());
                }
            }
            ordered.plan = LogicalPlanBuilder::from(ordered.plan)
                .window([expr.alias(column.name)])?
                .build()?;
        }
        Ok(ordered)
    }

    /// Gives each of `rows` the `total` of its group in `input`. A window would hold all rows in memory.
    fn join_totals(
        &mut self,
        rows: LogicalPlan,
        input: &LogicalPlan,
        keys: &[Expr],
        total: Expr,
    ) -> Result<LogicalPlan> {
        let mut groups = Vec::new();
        let mut matches = Vec::new();
        for key in keys {
            let name = self.new_name();
            groups.push(key.clone().alias(&name));
            matches.push(binary_expr(key.clone(), Operator::IsNotDistinctFrom, named(&name)));
        }
        let totals = LogicalPlanBuilder::from(input.clone()).aggregate(groups, [total])?;
        // A cross join holds its left side in memory, and a merge join the matching rows of its right.
        if keys.is_empty() {
            return totals.cross_join(rows)?.build();
        }
        LogicalPlanBuilder::from(rows).join_on(totals.build()?, JoinType::Inner, matches)?.build()
    }

    /// `DISTINCT ON` keeps the first row of each partition of a window.
    pub(super) fn distinct_on(&mut self, on: DistinctOn) -> Result<Ordered> {
        let order = on.sort_expr.unwrap_or_default();
        let mut keys = Vec::new();
        for sort in &order {
            keys.push(sort.with_expr(sort_key(sort.expr.clone(), on.input.schema())?));
        }
        let name = self.new_name();
        let mut plan = LogicalPlanBuilder::from(on.input)
            .window([numbering(on.on_expr, keys).alias(&name)])?
            .filter(named(&name).eq(lit(1_u64)))?;
        if !order.is_empty() {
            plan = plan.sort(order)?;
        }
        self.walk(project(plan.build()?, on.select_expr)?)
    }
}

pub(super) fn numbering(partitions: Vec<Expr>, order: Vec<SortExpr>) -> Expr {
    let mut numbering = row_number();
    if let Expr::WindowFunction(call) = &mut numbering {
        call.params.partition_by = partitions;
        call.params.order_by = order;
    }
    numbering
}

/// The same call as an aggregate, if it has one value for each partition, whatever the order of the rows.
fn as_aggregate(call: &WindowFunction, schema: &DFSchema) -> Option<Expr> {
    let WindowFunctionDefinition::AggregateUDF(function) = &call.fun else { return None };
    let params = &call.params;
    let can_join = |key: &Expr| {
        key.any_column_refs()
            && key.get_type(schema).is_ok_and(|ty| !ty.is_nested() && !ty.is_floating())
    };
    let is_total = covers_partition(call)
        && !ORDERED_AGGREGATES.contains(&function.name())
        && params.partition_by.iter().all(can_join);
    is_total.then(|| {
        let (args, filter) = (params.args.clone(), params.filter.clone());
        let call = AggregateFunction::new_udf(
            function.clone(),
            args,
            params.distinct,
            filter,
            Vec::new(),
            None,
        );
        Expr::AggregateFunction(call)
    })
}

fn covers_partition(call: &WindowFunction) -> bool {
    let frame = &call.params.window_frame;
    frame.start_bound.is_unbounded() && frame.end_bound.is_unbounded()
}

/// Whether a window function tells apart the rows that its order leaves equal.
fn depends_on_ties(call: &WindowFunction) -> bool {
    let frame = &call.params.window_frame;
    match call.fun.name() {
        "rank" | "dense_rank" | "percent_rank" | "cume_dist" => false,
        "row_number" | "ntile" | "lag" | "lead" => true,
        "first_value" if frame.start_bound.is_unbounded() && frame.can_accept_multi_orderby() => {
            true
        }
        name if covers_partition(call) => ORDERED_AGGREGATES.contains(&name),
        _ => frame.units == WindowFrameUnits::Rows,
    }
}
