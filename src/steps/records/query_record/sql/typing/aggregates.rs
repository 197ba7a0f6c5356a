//! Calls of aggregate functions and window functions.

use arrow_schema::DataType;
use datafusion::common::Result;
use datafusion::functions_aggregate::array_agg::array_agg_udaf;
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::logical_expr::WindowFrameBound::{CurrentRow, Following, Preceding};
use datafusion::logical_expr::expr::{
    AggregateFunction, AggregateFunctionParams, WindowFunctionParams,
};
use datafusion::logical_expr::{AggregateUDF, Expr, WindowFrameUnits, WindowFunctionDefinition};

use super::super::kernel::{self, ANY_DECIMAL, Arithmetic, Op, decimal_type};
use super::functions::Need;
use super::operands::{Purpose, Scope, change_each, is_untyped};
use crate::model::{Digits, USUAL_PRECISION};

/// DataFusion gives a sum this many more digits than its operand, if the operand's width has room.
const SUM_DIGITS: u32 = 10;
const MOST_OPERAND_DIGITS: u32 = arrow_schema::DECIMAL256_MAX_PRECISION as u32 - SUM_DIGITS;

impl Scope<'_> {
    pub fn aggregate(&self, mut call: Expr) -> Result<Expr> {
        match &mut call {
            Expr::AggregateFunction(it)
                if it.params.distinct && matches!(it.func.name(), "array_agg" | "string_agg") =>
            {
                return self.distinct_list(it.clone());
            }
            Expr::WindowFunction(it) => self.measure_range(&mut it.params)?,
            _ => {}
        }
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
                *operand = self.key_and_text(operand.clone())?;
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
                let may_hold_numbers = self.may_hold_numbers([&*value])?;
                self.unify(vec![value, default], Purpose::Choice)?;
                if may_hold_numbers {
                    return self.untyped(call);
                }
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

    /// `array_agg` or `string_agg` of distinct values. DataFusion gives those in no fixed order, and
    /// sorts them only by the argument itself.
    fn distinct_list(&self, mut call: AggregateFunction) -> Result<Expr> {
        let AggregateFunctionParams { args, order_by, filter, .. } = &mut call.params;
        let is_joined = call.func.name() == "string_agg";
        if args.len() != 1 + usize::from(is_joined) || order_by.iter().any(|it| it.expr != args[0])
        {
            return Ok(Expr::AggregateFunction(call));
        }
        change_each(&mut Vec::from_iter(filter.as_deref_mut()), &|it| self.condition(it))?;
        let has_key = is_untyped(&*self.field_of(&args[0])?)
            || is_joined && self.may_hold_numbers([&args[0]])?;
        if has_key {
            args[0] = self.key_and_text(args[0].clone())?;
        } else if is_joined {
            args[0] = self.text(args[0].clone())?;
        }
        let (is_ascending, nulls_first) =
            order_by.first().map_or((true, true), |it| (it.asc, it.nulls_first));
        *order_by = vec![args[0].clone().sort(is_ascending, nulls_first)];
        if !has_key {
            return Ok(Expr::AggregateFunction(call));
        }
        let separator = args.drain(1..).next().map(|it| self.text(it)).transpose()?;
        call.func = array_agg_udaf();
        let ty = if is_joined { DataType::Utf8 } else { DataType::new_list(DataType::Utf8, true) };
        let operands = [Expr::AggregateFunction(call)].into_iter().chain(separator);
        Ok(Op::TextsOfKeys.call(operands.collect(), ty))
    }

    /// A frame such as `RANGE 5 PRECEDING` uses its key as a number, or with an interval as a time.
    fn measure_range(&self, window: &mut WindowFunctionParams) -> Result<()> {
        let frame = &window.window_frame;
        let offset = [&frame.start_bound, &frame.end_bound].into_iter().find_map(|it| match it {
            Preceding(offset) | Following(offset) => offset.try_as_str().flatten(),
            CurrentRow => None,
        });
        if let (WindowFrameUnits::Range, Some(offset), [key]) =
            (frame.units, offset, &mut window.order_by[..])
            && self.type_of(&key.expr)?.is_string()
        {
            let text = key.expr.clone();
            let is_number = kernel::read_number(offset).is_some();
            key.expr =
                if is_number { self.convert(text, &ANY_DECIMAL)? } else { self.moment(text)? };
        }
        Ok(())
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
