//! Gives each expression its types as it is planned, so that DataFusion has nothing left to guess.

mod aggregates;
mod expressions;
mod functions;
mod operands;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use arrow_schema::Field;
use datafusion::common::{Column, DFSchema, Result, ScalarValue, TableReference};
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr, RawScalarExpr};
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, Join, JoinConstraint};
use datafusion::sql::sqlparser::ast::BinaryOperator;
use indexmap::{IndexMap, IndexSet};
use parking_lot::Mutex;

pub(super) use self::operands::is_untyped;
use self::operands::{Purpose, Scope};
use super::kernel::{Arithmetic, Op};
use super::syntax::Marker;
use crate::model::Digits;

/// What the expressions of a FlowFile's queries depend on, and what planning them finds.
#[derive(Debug, Default)]
pub(super) struct Typing {
    /// In milliseconds since 1970.
    pub now: i64,
    pub reads_clock: AtomicBool,
    pub values: IndexMap<String, ScalarValue>,
    /// The most digits in each text column that is used as numbers, once the records are loaded.
    pub digits: IndexMap<String, Digits>,
    /// The text columns that are used as another type.
    pub uses: Mutex<IndexSet<(String, Use)>>,
    /// The paths to members that their objects do not have.
    pub lacking_members: Mutex<Vec<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Use {
    Number,
    Float,
    Moment,
    Bool,
}

impl Typing {
    fn read_clock(&self) -> i64 {
        self.reads_clock.store(true, Relaxed);
        self.now
    }

    /// Gives one type to each pair of keys that no `=` shows: those of `USING`, `INTERSECT` and `EXCEPT`.
    pub fn join(&self, mut join: Join) -> Result<Join> {
        let schema = merge_schema(&[&join.left, &join.right]);
        let scope = Scope { typing: self, schema: &schema };
        for (left, right) in &mut join.on {
            if scope.type_of(left)? != scope.type_of(right)? {
                scope.unify(vec![left, right], Purpose::Equality)?;
                // The keys of `USING` must be plain columns.
                join.join_constraint = JoinConstraint::On;
            }
        }
        Ok(join)
    }
}

impl ExprPlanner for Typing {
    fn plan_binary_op(
        &self,
        raw: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        use BinaryOperator::*;
        let scope = Scope { typing: self, schema };
        let RawBinaryExpr { op, left, right } = raw;
        let arithmetic = match op {
            Plus => Some(Arithmetic::Add),
            Minus => Some(Arithmetic::Subtract),
            Multiply => Some(Arithmetic::Multiply),
            Divide => Some(Arithmetic::Divide),
            Modulo => Some(Arithmetic::Remainder),
            _ => None,
        };
        if let Some(arithmetic) = arithmetic {
            return scope.arithmetic(arithmetic, left, right).map(PlannerResult::Planned);
        }
        let [left, right] = match op {
            Eq | NotEq | Spaceship => scope.unify_pair(left, right, Purpose::Equality)?,
            Lt | LtEq | Gt | GtEq => scope.unify_pair(left, right, Purpose::Order)?,
            And | Or => [scope.condition(left)?, scope.condition(right)?],
            BitwiseAnd | BitwiseOr | BitwiseXor | PGBitwiseShiftLeft | PGBitwiseShiftRight => {
                [scope.whole(left)?, scope.whole(right)?]
            }
            PGRegexMatch | PGRegexIMatch | PGRegexNotMatch | PGRegexNotIMatch => {
                [scope.text(left)?, right]
            }
            StringConcat if !scope.type_of(&left)?.is_nested() => {
                return scope.concat(left, right).map(PlannerResult::Planned);
            }
            Arrow | LongArrow => return scope.path(left, &right).map(PlannerResult::Planned),
            _ => [left, right],
        };
        Ok(PlannerResult::Original(RawBinaryExpr { op, left, right }))
    }

    fn plan_scalar(
        &self,
        mut call: RawScalarExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawScalarExpr>> {
        let Some(Op::Marker(marker)) = Op::of(&call.func) else {
            return Ok(PlannerResult::Original(call));
        };
        let scope = Scope { typing: self, schema };
        let expr = call.args.remove(0).unalias();
        let planned = match marker {
            Marker::Typed => scope.typed(expr),
            Marker::Condition => scope.condition(expr),
            Marker::Negated => scope.negated(expr),
            Marker::Count => scope.whole(expr),
            Marker::Moment => scope.moment(expr),
            Marker::List => scope.list(expr),
        };
        planned.map(PlannerResult::Planned)
    }

    fn plan_compound_identifier(
        &self,
        field: &Field,
        table: Option<&TableReference>,
        members: &[String],
    ) -> Result<PlannerResult<Vec<Expr>>> {
        let fields = vec![(table.cloned(), Arc::new(field.clone()))];
        let schema = DFSchema::new_with_metadata(fields, std::collections::HashMap::new())?;
        let scope = Scope { typing: self, schema: &schema };
        let column = Expr::Column(Column::new(table.cloned(), field.name()));
        let inner = members.iter().try_fold(column, |outer, name| scope.member(outer, name));
        inner.map(PlannerResult::Planned)
    }
}
