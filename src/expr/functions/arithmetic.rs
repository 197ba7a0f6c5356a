//! Arithmetic, comparison, and conversion to and from numbers.
//!
//! Two ints give an int, a float with anything gives a float, and all else is an exact decimal.
//! Lenient rules have floats in place of decimals. Under strict rules no result overflows and none
//! is infinite or NaN, so every result is text that its type admits.

use std::cmp::Ordering;

use super::date::{nanos_of, time_of, timestamp};
use crate::expr::EvalError;
use crate::expr::args::{Args, Compile};
use crate::expr::function::Kind::{Number as Num, Ordered, Text};
use crate::expr::function::{EvalResult, Function, Gives, Param, Scale, arg, on, opt};
use crate::expr::number::{
    Decimal, MAX_PLACES, MAX_WHOLE_DIGITS, Number, NumberPattern, Rounding, past_limits, too_long,
};
use crate::expr::tree::Operands;
use crate::expr::value::Value;

const NUMBER: &[Param] = &[arg("number", Num)];
const OTHER: &[Param] = &[arg("other", Ordered)];
const ROUND: &[Param] = &[opt("places", Num), opt("mode", Rounding::KIND)];
const FORMAT: &[Param] =
    &[arg("pattern", NumberPattern::KIND), opt("point", Text), opt("thousands", Text)];

pub(super) const FUNCTIONS: &[Function] = &[
    on(Text, "toNumber", &[], Gives::Int, to_number)
        .doc("Reads a number and drops its fraction. A time becomes milliseconds since 1970.")
        .example("${price:toNumber()}", "3"),
    on(Text, "toDecimal", &[], Gives::Decimal, to_decimal)
        .doc("Reads a number as a decimal. An int gets one place.")
        .example("${n:toDecimal()}", "42.0"),
    on(Ordered, "gt", OTHER, Gives::Bool, |value, args| compare(&value, args, Ordering::is_gt))
        .doc("Whether the subject is greater, or later.")
        .example("${n:gt(42)}", "false"),
    on(Ordered, "ge", OTHER, Gives::Bool, |value, args| compare(&value, args, Ordering::is_ge))
        .doc("Whether the subject is greater or equal.")
        .example("${n:ge(42)}", "true"),
    on(Ordered, "lt", OTHER, Gives::Bool, |value, args| compare(&value, args, Ordering::is_lt))
        .doc("Whether the subject is less, or earlier.")
        .example("${price:lt(4)}", "true"),
    on(Ordered, "le", OTHER, Gives::Bool, |value, args| compare(&value, args, Ordering::is_le))
        .doc("Whether the subject is less or equal.")
        .example("${price:le(3.25)}", "false"),
    on(Num, "plus", NUMBER, Gives::Arithmetic(Scale::Larger), |value, args| {
        operate(&value, args, Operator::Plus)
    })
    .doc("The sum.")
    .example("${n:plus(1)}", "43"),
    on(Num, "minus", NUMBER, Gives::Arithmetic(Scale::Larger), |value, args| {
        operate(&value, args, Operator::Minus)
    })
    .doc("The difference.")
    .example("${n:minus(0.5)}", "41.5"),
    on(Num, "multiply", NUMBER, Gives::Arithmetic(Scale::Sum), |value, args| {
        operate(&value, args, Operator::Multiply)
    })
    .doc("The product.")
    .example("${price:multiply(2)}", "7.0"),
    on(Num, "divide", NUMBER, Gives::Arithmetic(Scale::Unknown), |value, args| {
        operate(&value, args, Operator::Divide)
    })
    .doc("The quotient. Two ints give an int, rounded towards zero. A decimal has up to 20 places.")
    .example("${n:divide(5)}", "8"),
    on(Num, "mod", NUMBER, Gives::Arithmetic(Scale::Larger), |value, args| {
        operate(&value, args, Operator::Mod)
    })
    .doc("The remainder, which has the subject's sign.")
    .example("${n:mod(5)}", "2"),
    on(Num, "round", ROUND, Gives::Rounded, round)
        .doc("The number with just so many `places`, by default 0. The default `mode` is `half_up`.")
        .example("${literal(2.345):round(2)}", "2.35"),
    on(Num, "formatNumber", FORMAT, Gives::Text, format_number)
        .doc("Formats a number with `pattern`, and with these signs for the point and the thousands.")
        .example("${literal(1234.5):formatNumber('#,##0.00', ',', '.')}", "1.234,50"),
];

fn to_number<'a>(value: Value<'a>, args: &Args<'_, 'a>) -> EvalResult<'a> {
    if let Some(number) = args.try_number(&value)? {
        return number.whole(args.mode()).map(Value::Int);
    }
    let time = match args.call.operands() {
        Operands::Times => time_of(&value, args)?,
        _ if args.is_strict() => value.with_text(timestamp),
        _ => None,
    };
    time.map_or_else(|| args.nothing(&value, "a number"), |time| Ok(Value::Int(time.millis())))
}

fn to_decimal<'a>(value: Value<'a>, args: &Args<'_, 'a>) -> EvalResult<'a> {
    match args.try_number(&value)? {
        None => args.nothing(&value, "a number"),
        Some(number) if !args.is_strict() => Ok(Value::Float(number.float(), args.mode())),
        Some(Number::Int(n)) => Ok(Value::Decimal(Decimal::from(n).with_point())),
        Some(number) => number.decimal().map(Value::Decimal),
    }
}

#[inline]
fn operands(value: &Value, args: &Args) -> Result<Option<(Number, Number)>, EvalError> {
    let Some(left) = args.number(value)? else { return Ok(None) };
    Ok(args.number(&args.value(0)?)?.map(|right| (left, right)))
}

#[inline]
fn compare<'a>(value: &Value, args: &Args, holds: impl Fn(Ordering) -> bool) -> EvalResult<'a> {
    let order = if args.call.operands() == Operands::Times {
        let times = nanos_of(value, args)?.zip(nanos_of(&args.value(0)?, args)?);
        times.map(|(a, b)| a.cmp(&b))
    } else {
        operands(value, args)?.and_then(|(a, b)| a.compare(&b))
    };
    Ok(order.is_some_and(holds).into())
}

#[derive(Clone, Copy)]
enum Operator {
    Plus,
    Minus,
    Multiply,
    Divide,
    Mod,
}

impl Operator {
    /// The wrapped result, and whether it overflowed.
    #[inline]
    fn on_ints(self, a: i64, b: i64) -> (i64, bool) {
        match self {
            Self::Plus => a.overflowing_add(b),
            Self::Minus => a.overflowing_sub(b),
            Self::Multiply => a.overflowing_mul(b),
            Self::Divide => a.overflowing_div(b),
            Self::Mod => (a.wrapping_rem(b), false),
        }
    }

    #[inline]
    fn on_decimals(self, a: &Decimal, b: &Decimal) -> Option<Decimal> {
        match self {
            Self::Plus => a.plus(b),
            Self::Minus => a.minus(b),
            Self::Multiply => a.times(b),
            Self::Divide => a.divided_by(b),
            Self::Mod => a.remainder(b),
        }
    }

    #[inline]
    fn on_floats(self, a: f64, b: f64) -> f64 {
        match self {
            Self::Plus => a + b,
            Self::Minus => a - b,
            Self::Multiply => a * b,
            Self::Divide => a / b,
            Self::Mod => a % b,
        }
    }
}

#[inline]
fn operate<'a>(value: &Value, args: &Args, operator: Operator) -> EvalResult<'a> {
    let Some((left, right)) = operands(value, args)? else { return Ok(Value::Null) };
    let refuse = |problem: &str| EvalError::new(format!("{left} with {right} {problem}"));
    match (&left, &right) {
        (Number::Float(_), _) | (_, Number::Float(_)) => {
            let result = operator.on_floats(left.float(), right.float());
            if args.is_strict() && !result.is_finite() {
                return Err(refuse("has no finite result"));
            }
            Ok(Value::Float(result, args.mode()))
        }
        _ if matches!(operator, Operator::Divide | Operator::Mod) && right.is_zero() => {
            Err(refuse("is a division by zero"))
        }
        (Number::Int(a), Number::Int(b)) if args.call.operands() != Operands::Decimals => {
            match operator.on_ints(*a, *b) {
                (_, true) if args.is_strict() => Err(refuse("overflows 64 bits")),
                (result, _) => Ok(Value::Int(result)),
            }
        }
        _ => {
            let result = operator.on_decimals(&left.decimal()?, &right.decimal()?);
            let too_long = || refuse(&format!("gives a number that {}", past_limits()));
            args.typed(Number::Decimal(result.ok_or_else(too_long)?))
        }
    }
}

fn round<'a>(value: Value<'a>, args: &Args<'_, 'a>) -> EvalResult<'a> {
    let Some(number) = args.number(&value)? else { return Ok(Value::Null) };
    let places = if args.count() > 0 { args.int(0)? } else { 0 };
    if !(-i64::from(MAX_WHOLE_DIGITS)..=MAX_PLACES.into()).contains(&places) {
        let range = format!("a number of places from -{MAX_WHOLE_DIGITS} to {MAX_PLACES}");
        return Err(EvalError::not(places, &range));
    }
    let rounding = args.try_compiled(1)?.map_or(Rounding::HalfUp, |mode| *mode);
    let rounded = number.decimal()?.round(places as i32, rounding);
    args.typed(Number::Decimal(rounded.ok_or_else(|| too_long(&number))?))
}

fn format_number<'a>(value: Value<'a>, args: &Args<'_, 'a>) -> EvalResult<'a> {
    let Some(number) = args.number(&value)? else { return Ok(Value::Null) };
    let point = args.text(1)?.unwrap_or(".".into());
    let thousands = args.text(2)?.unwrap_or(if point == "," { "." } else { "," }.into());
    if point.is_empty() || point == thousands {
        return Err(EvalError::new("the point must be a sign other than that for the thousands"));
    }
    let pattern = args.compiled::<NumberPattern>(0)?;
    pattern.write(&number.decimal()?, &point, &thousands).map(Value::from)
}
