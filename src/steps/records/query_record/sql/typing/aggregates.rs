//! Calls of aggregate functions and window functions.

use arrow_schema::DataType;
use datafusion::common::Result;
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::logical_expr::{AggregateUDF, Expr, WindowFunctionDefinition};

use super::super::kernel::{self, Arithmetic, Op, decimal_type};
use super::functions::Need;
use super::operands::{Purpose, Scope, change_each, is_untyped};
use crate::model::{Digits, USUAL_PRECISION};

/// DataFusion gives a sum this many more digits than its operand, if the operand's width has room.
const SUM_DIGITS: u32 = 10;
const MOST_OPERAND_DIGITS: u32 = arrow_schema::DECIMAL256_MAX_PRECISION as u32 - SUM_DIGITS;

impl Scope<'_> {
    pub fn aggregate(&self, mut call: Expr) -> Result<Expr> {
        let (name, args, order, filter) = match &mut call {
            Expr::AggregateFunction(it) => (
                it.func.name(),
                &mut it.params.args,
                &mut it.params.order_by,
                &mut it.params.filter,
            ),
            Expr::WindowFunction(it) => {
                let it = &mut **it;
                (it.fun.name(), &mut it.params.args, &mut it.params.order_by, &mut it.params.filter)
            }
            _ => return Ok(call),
        };
        change_each(&mut Vec::from_iter(filter.as_deref_mut()), &|it| self.condition(it))?;
        let is_percentile = name.contains("percentile");
        let sort_key = |it| if is_percentile { self.float(it) } else { self.sort_key(it) };
        change_each(&mut Vec::from_iter(order.iter_mut().map(|it| &mut it.expr)), &sort_key)?;
        match (name, &mut args[..]) {
            ("sum" | "avg", [operand]) if !self.type_of(operand)?.is_temporal() => {
                let (is_sum, number) = (name == "sum", self.number(operand.clone())?);
                return if is_sum { self.sum(&call, number) } else { self.average(&call, number) };
            }
            ("min" | "max", [operand]) if is_untyped(&*self.field_of(operand)?) => {
                let field = self.field_of(operand)?;
                *operand = Op::KeyAndText.call(vec![operand.clone()], DataType::Utf8);
                return Ok(kernel::function(Op::TextOfKey, (*field).clone()).call(vec![call]));
            }
            // The mean of the two middle numbers can have one more place, and their sum one more digit.
            ("median", [operand]) => {
                *operand = self.number(operand.clone())?;
                if !self.type_of(operand)?.is_floating() {
                    let Digits { whole, fraction } = self.digits(operand)?;
                    let ty = decimal_type(Digits { whole: whole + 1, fraction: fraction + 1 });
                    *operand = self.convert(operand.clone(), &ty)?;
                }
            }
            ("lag" | "lead", [value, offset, default]) => {
                *offset = self.whole(offset.clone())?;
                self.unify(vec![value, default], Purpose::Choice)?;
            }
            ("lag" | "lead" | "nth_value", args) => self.meet(args, &[Need::Any, Need::Whole])?,
            ("string_agg", args) => self.meet(args, &[Need::Text])?,
            ("bit_and" | "bit_or" | "bit_xor" | "ntile", args) => {
                self.meet(args, &[Need::Whole])?
            }
            ("bool_and" | "bool_or", [operand]) => *operand = self.condition(operand.clone())?,
            (_, [operand, fraction, ..]) if is_percentile => {
                change_each(&mut [operand, fraction], &|it| self.float(it))?;
            }
            (_, args)
                if ["stddev", "var", "covar", "corr", "regr"]
                    .iter()
                    .any(|it| name.starts_with(it)) =>
            {
                self.meet(args, &[Need::Float])?;
            }
            _ => {}
        }
        // A rank is unsigned, and so would become a decimal next to an `int`.
        let is_unsigned = self.type_of(&call)? == DataType::UInt64;
        if is_unsigned { self.convert(call, &DataType::Int64) } else { Ok(call) }
    }

    /// The sum of `number` over the rows of `call`, in the same kind of type.
    fn sum(&self, call: &Expr, number: Expr) -> Result<Expr> {
        let is_int = self.type_of(&number)?.is_integer();
        let sum = self.wide_sum(call, number)?;
        if is_int { self.convert(sum, &DataType::Int64) } else { Ok(sum) }
    }

    /// DataFusion's sum wraps around, so an exact `number` first gets a type that has room.
    fn wide_sum(&self, call: &Expr, number: Expr) -> Result<Expr> {
        if self.type_of(&number)?.is_floating() {
            return Ok(with_function(call, sum_udaf(), number));
        }
        let Digits { whole, fraction } = self.digits(&number)?;
        let precision = (whole + fraction).clamp(1, MOST_OPERAND_DIGITS);
        let is_wide = precision + SUM_DIGITS > USUAL_PRECISION.into();
        let width = if is_wide { DataType::Decimal256 } else { DataType::Decimal128 };
        Ok(with_function(
            call,
            sum_udaf(),
            self.convert(number, &width(precision as u8, fraction as i8))?,
        ))
    }

    fn average(&self, call: &Expr, number: Expr) -> Result<Expr> {
        let count = with_function(call, count_udaf(), number.clone());
        self.arithmetic(Arithmetic::Divide, self.wide_sum(call, number)?, count)
    }
}

/// A call of `function` on `operand`, over the same rows as `call`.
fn with_function(call: &Expr, function: std::sync::Arc<AggregateUDF>, operand: Expr) -> Expr {
    let mut call = call.clone();
    match &mut call {
        Expr::AggregateFunction(it) => {
            it.func = function;
            it.params.args = vec![operand];
        }
        Expr::WindowFunction(it) => {
            it.fun = WindowFunctionDefinition::AggregateUDF(function);
            it.params.args = vec![operand];
        }
        _ => {}
    }
    call
}
