//! Arithmetic, comparison, and conversion to and from numbers.
//!
//! Two ints give an int, and anything else a decimal. Under strict rules no result overflows and
//! none is infinite or NaN, so every result is text that its type admits.

use std::cmp::Ordering;

use super::date::timestamp;
use crate::expr::EvalError;
use crate::expr::args::Args;
use crate::expr::function::Kind::{Number as Num, Text};
use crate::expr::function::{EvalResult, Function, Gives, Param, arg, on};
use crate::expr::number::Number;
use crate::expr::value::Value;

const OTHER: &[Param] = &[arg("number", Num)];

pub(super) const FUNCTIONS: &[Function] = &[
    on(Text, "toNumber", &[], Gives::Int, to_number)
        .doc("Reads a number and drops its fraction. A time becomes milliseconds since 1970.")
        .example("${price:toNumber()}", "3"),
    on(Text, "toDecimal", &[], Gives::Decimal, |value, args| match args.try_number(&value)? {
        Some(number) => Ok(Value::Decimal(number.decimal())),
        None => args.nothing(&value, "a number"),
    })
    .doc("Reads a number as a decimal.")
    .example("${n:toDecimal()}", "42.0"),
    on(Num, "gt", OTHER, Gives::Bool, |value, args| compare(&value, args, Ordering::is_gt))
        .doc("Whether the subject is greater.")
        .example("${n:gt(42)}", "false"),
    on(Num, "ge", OTHER, Gives::Bool, |value, args| compare(&value, args, Ordering::is_ge))
        .doc("Whether the subject is greater or equal.")
        .example("${n:ge(42)}", "true"),
    on(Num, "lt", OTHER, Gives::Bool, |value, args| compare(&value, args, Ordering::is_lt))
        .doc("Whether the subject is less.")
        .example("${price:lt(4)}", "true"),
    on(Num, "le", OTHER, Gives::Bool, |value, args| compare(&value, args, Ordering::is_le))
        .doc("Whether the subject is less or equal.")
        .example("${price:le(3.25)}", "false"),
    on(Num, "plus", OTHER, Gives::Arithmetic, |value, args| {
        operate(&value, args, |a, b| Some(a.overflowing_add(b)), |a, b| a + b)
    })
    .doc("The sum.")
    .example("${n:plus(1)}", "43"),
    on(Num, "minus", OTHER, Gives::Arithmetic, |value, args| {
        operate(&value, args, |a, b| Some(a.overflowing_sub(b)), |a, b| a - b)
    })
    .doc("The difference.")
    .example("${n:minus(0.5)}", "41.5"),
    on(Num, "multiply", OTHER, Gives::Arithmetic, |value, args| {
        operate(&value, args, |a, b| Some(a.overflowing_mul(b)), |a, b| a * b)
    })
    .doc("The product.")
    .example("${price:multiply(2)}", "7.0"),
    on(Num, "divide", OTHER, Gives::Arithmetic, |value, args| {
        operate(&value, args, |a, b| (b != 0).then(|| a.overflowing_div(b)), |a, b| a / b)
    })
    .doc("The quotient. If both numbers are ints, the result is an int, rounded towards zero.")
    .example("${n:divide(5)}", "8"),
    on(Num, "mod", OTHER, Gives::Arithmetic, |value, args| {
        operate(&value, args, |a, b| (b != 0).then(|| (a.wrapping_rem(b), false)), |a, b| a % b)
    })
    .doc("The remainder, which has the subject's sign.")
    .example("${n:mod(5)}", "2"),
];

fn to_number<'a>(value: Value<'a>, args: &Args<'_, 'a>) -> EvalResult<'a> {
    if let Some(number) = args.try_number(&value)? {
        return number.whole(args.mode()).map(Value::Int);
    }
    if args.is_strict()
        && let Some(time) = value.with_text(timestamp)
    {
        return Ok(Value::Int(time.millis()));
    }
    args.nothing(&value, "a number")
}

#[inline]
fn operands(value: &Value, args: &Args) -> Result<Option<(Number, Number)>, EvalError> {
    let Some(left) = args.number(value)? else { return Ok(None) };
    Ok(args.number(&args.value(0)?)?.map(|right| (left, right)))
}

#[inline]
fn compare<'a>(value: &Value, args: &Args, holds: impl Fn(Ordering) -> bool) -> EvalResult<'a> {
    Ok(operands(value, args)?.and_then(|(a, b)| a.compare(b)).is_some_and(holds).into())
}

/// `whole` gives the wrapped result and whether it overflowed, or none for a division by zero.
#[inline]
fn operate<'a>(
    value: &Value,
    args: &Args,
    whole: impl Fn(i64, i64) -> Option<(i64, bool)>,
    decimal: impl Fn(f64, f64) -> f64,
) -> EvalResult<'a> {
    let Some((left, right)) = operands(value, args)? else { return Ok(Value::Null) };
    let problem = match (left, right) {
        (Number::Int(a), Number::Int(b)) => match whole(a, b) {
            Some((_, true)) if args.is_strict() => "overflows 64 bits",
            Some((result, _)) => return Ok(Value::Int(result)),
            None => "is a division by zero",
        },
        _ => match decimal(left.decimal(), right.decimal()) {
            result if result.is_finite() || !args.is_strict() => return Ok(Value::Decimal(result)),
            _ => "has no finite result",
        },
    };
    Err(EvalError::new(format!("{left} with {right} {problem}")))
}
