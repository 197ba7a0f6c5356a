//! Where each result of a query comes from, and so whether its type is the same for every FlowFile.

use datafusion::common::DFSchema;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Distinct, Expr, LogicalPlan, Operator};

use super::kernel::{Arithmetic, Op};
use super::table::{self, Table};

/// What can differ between the types that a column has for two FlowFiles.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Doubt {
    None,
    Digits,
    Type,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Origin {
    /// The column of the table whose values it has.
    pub column: Option<usize>,
    pub doubt: Doubt,
    /// Whether it is computed from a division, which has rounded it.
    pub has_quotient: bool,
}

const UNKNOWN: Origin = computed(Doubt::Type);

/// The functions whose type does not depend on the types of their arguments.
const OF_ONE_TYPE: [&str; 23] = [
    "count",
    "row_number",
    "rank",
    "dense_rank",
    "ntile",
    "percent_rank",
    "cume_dist",
    "string_agg",
    "upper",
    "lower",
    "initcap",
    "btrim",
    "ltrim",
    "rtrim",
    "replace",
    "substr",
    "left",
    "right",
    "lpad",
    "rpad",
    "to_char",
    "character_length",
    "strpos",
];

const fn computed(doubt: Doubt) -> Origin {
    Origin { column: None, doubt, has_quotient: false }
}

/// The origin of each column of `plan`.
pub(super) fn of_plan(plan: &LogicalPlan, table: &Table) -> Vec<Origin> {
    let inputs = plan.inputs();
    let mut each = inputs.iter().map(|input| of_plan(input, table));
    let first = each.next().unwrap_or_default();
    let schema = inputs.first().map_or(plan.schema(), |input| input.schema());
    let of = |expr: &Expr| of_expr(expr, schema, &first, table);
    let origins = match plan {
        LogicalPlan::TableScan(scan) if table::is_scanned_by(scan) => {
            let origin = |(at, column): (usize, &table::TableColumn)| Origin {
                column: Some(at),
                ..computed(column.doubt)
            };
            table.columns.iter().enumerate().map(origin).collect()
        }
        LogicalPlan::Projection(it) => it.expr.iter().map(of).collect(),
        LogicalPlan::Aggregate(it) => it.group_expr.iter().chain(&it.aggr_expr).map(of).collect(),
        LogicalPlan::Window(it) => {
            first.iter().copied().chain(it.window_expr.iter().map(of)).collect()
        }
        LogicalPlan::Join(_) if plan.schema().fields() == schema.fields() => first,
        LogicalPlan::Join(_) => first.into_iter().chain(each.flatten()).collect(),
        LogicalPlan::Union(_) => each.fold(first, |ours, theirs| {
            let either = |(ours, theirs): (Origin, Origin)| Origin {
                column: ours.column.filter(|_| ours.column == theirs.column),
                doubt: ours.doubt.max(theirs.doubt),
                has_quotient: ours.has_quotient || theirs.has_quotient,
            };
            ours.into_iter().zip(theirs).map(either).collect()
        }),
        LogicalPlan::Filter(_)
        | LogicalPlan::Sort(_)
        | LogicalPlan::Limit(_)
        | LogicalPlan::SubqueryAlias(_)
        | LogicalPlan::Distinct(Distinct::All(_)) => first,
        _ => Vec::new(),
    };
    let width = plan.schema().fields().len();
    if origins.len() == width { origins } else { vec![UNKNOWN; width] }
}

fn of_expr(expr: &Expr, schema: &DFSchema, inputs: &[Origin], table: &Table) -> Origin {
    let mut origin = computed(Doubt::None);
    let has_one_type = match expr {
        Expr::Alias(alias) => return of_expr(&alias.expr, schema, inputs, table),
        Expr::Column(column) => {
            return schema.maybe_index_of_column(column).map_or(UNKNOWN, |at| inputs[at]);
        }
        Expr::ScalarSubquery(it) => return of_plan(&it.subquery, table).pop().unwrap_or(UNKNOWN),
        Expr::OuterReferenceColumn(..) => return UNKNOWN,
        Expr::Literal(_, Some(_)) => return computed(Doubt::Digits),
        Expr::ScalarFunction(call) => match Op::of(&call.func) {
            Some(Op::Parse) => {
                origin.doubt = Doubt::Digits;
                false
            }
            Some(Op::Arithmetic(Arithmetic::Divide)) => {
                origin.has_quotient = true;
                false
            }
            Some(op) => matches!(op, Op::Cast | Op::Limited),
            None => OF_ONE_TYPE.contains(&call.name()),
        },
        Expr::AggregateFunction(call) => OF_ONE_TYPE.contains(&call.func.name()),
        Expr::WindowFunction(call) => OF_ONE_TYPE.contains(&call.fun.name()),
        Expr::BinaryExpr(it) => !it.op.is_numerical_operators() && it.op != Operator::StringConcat,
        Expr::IsNull(_) | Expr::IsNotNull(_) | Expr::Not(_) | Expr::Like(_) | Expr::Between(_) => {
            true
        }
        Expr::InList(_) | Expr::InSubquery(_) | Expr::Exists(_) | Expr::TryCast(_) => true,
        _ => false,
    };
    if !has_one_type {
        _ = expr.apply_children(|child| {
            let child = of_expr(child, schema, inputs, table);
            origin.doubt = origin.doubt.max(child.doubt);
            origin.has_quotient |= child.has_quotient;
            Ok(TreeNodeRecursion::Continue)
        });
    }
    origin
}
