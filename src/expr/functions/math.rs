//! `math`, which calls a method of `java.lang.Math` by its name, and numbers in other bases.

use crate::expr::EvalError;
use crate::expr::args::{Args, Compile};
use crate::expr::error::quote;
use crate::expr::function::Kind::{self, Number as Num};
use crate::expr::function::{EvalResult, Function, Gives, Scale, alone, arg, on, on_text, opt};
use crate::expr::number::{Decimal, Number, Rounding, too_long};
use crate::expr::value::Value;

/// The one method that takes no number.
const RANDOM: Kind = Kind::Compiled(|name| match name {
    "random" => Ok(std::sync::Arc::new(())),
    _ => Err(format!("{} is not `random`, the one method that takes no subject", quote(name))),
});

pub(super) const FUNCTIONS: &[Function] = &[
    on(Num, "math", &[arg("method", Method::KIND), opt("number", Num)], Gives::ByMethod, math)
        .doc("A method of Java's `Math`, such as `abs`, `round`, `floor`, `sqrt`, `pow` or `max`.")
        .example("${price:math('pow', 2.0)}", "12.25"),
    alone("math", &[arg("method", RANDOM)], Gives::Float, |args| {
        let method = args.value(0)?;
        if !method.with_text(|name| name == "random") {
            return Err(EvalError::not(method, "`random`"));
        }
        Ok(Value::Float((args.draw()[0] >> 11) as f64 / (1_u64 << 53) as f64, args.mode()))
    })
    .doc("With the method `random`: a random float from 0 to below 1.")
    .example("${math('random'):lt(1)}", "true"),
    on(Num, "toRadix", &[arg("base", Num), opt("width", Num)], Gives::Text, to_radix)
        .doc("The whole number in a base from 2 to 36, padded with zeros to `width`.")
        .example("${n:toRadix(16, 4)}", "002a"),
    on_text("fromRadix", &[arg("base", Num)], Gives::Int, |text, args| {
        let base = base(args)?;
        let refuse =
            |_| EvalError::not(&text, &format!("a number in base {base} that fits 64 bits"));
        i64::from_str_radix(&text, base).map(Value::Int).map_err(refuse)
    })
    .doc("Reads a whole number in a base from 2 to 36.")
    .example("${literal('ff'):fromRadix(16)}", "255"),
];

fn base(args: &Args) -> Result<u32, EvalError> {
    match args.int(0)? {
        base @ 2..=36 => Ok(base as u32),
        other => Err(EvalError::not(other, "a base from 2 to 36")),
    }
}

fn to_radix<'a>(value: Value<'a>, args: &Args<'_, 'a>) -> EvalResult<'a> {
    let Some(number) = args.number(&value)? else { return Ok(Value::Null) };
    let n = number.whole(args.mode())?;
    // Java writes in base 10 when it is given a base that it does not have.
    let base = base(args).or_else(|error| if args.is_strict() { Err(error) } else { Ok(10) })?;
    let width = if args.count() > 1 { usize::try_from(args.int(1)?).unwrap_or(0) } else { 0 };
    EvalError::check_size(width)?;
    let next = |rest: &u64| Some(rest / u64::from(base)).filter(|rest| *rest > 0);
    let mut reversed: Vec<char> = std::iter::successors(Some(n.unsigned_abs()), next)
        .filter_map(|rest| char::from_digit((rest % u64::from(base)) as u32, base))
        .collect();
    if n < 0 {
        reversed.push('-');
    }
    reversed.resize(width.max(reversed.len()), '0');
    Ok(reversed.into_iter().rev().collect::<String>().into())
}

/// The forms of one method. Those of one number ignore their second.
#[derive(Clone, Copy)]
struct Method {
    operands: usize,
    /// On whole numbers. It gives none for an overflow or a division by zero.
    whole: Option<fn(i64, i64) -> Option<i64>>,
    float: Option<fn(f64, f64) -> f64>,
    /// On exact decimals, for a method whose result is exact too.
    exact: Option<Exact>,
    /// Whether the float form gives a whole number.
    rounds: bool,
}

type Exact = fn(Decimal, Decimal) -> Option<Decimal>;

fn exact_form(name: &str) -> Option<Exact> {
    Some(match name {
        "abs" => |a, _| a.times(&a.sign().into()),
        "max" => |a, b| Some(if a.compare(&b).is_ge() { a } else { b }),
        "min" => |a, b| Some(if a.compare(&b).is_le() { a } else { b }),
        "round" => |a, _| a.plus(&Decimal::HALF)?.round(0, Rounding::Floor),
        "ceil" => |a, _| a.round(0, Rounding::Ceiling).map(Decimal::with_point),
        "floor" => |a, _| a.round(0, Rounding::Floor).map(Decimal::with_point),
        "rint" => |a, _| a.round(0, Rounding::HalfEven).map(Decimal::with_point),
        "signum" => |a, _| Some(Decimal::from(a.sign()).with_point()),
        _ => return None,
    })
}

impl Compile for Method {
    fn compile(name: &str) -> Result<Self, String> {
        let exact = exact_form(name);
        let none = |operands| Self { operands, whole: None, float: None, exact, rounds: false };
        let float = |operands, run| Self { float: Some(run), ..none(operands) };
        let whole = |operands, run| Self { whole: Some(run), ..none(operands) };
        let both =
            |operands, run, on_floats| Self { float: Some(on_floats), ..whole(operands, run) };
        Ok(match name {
            "abs" => both(1, |a, _| a.checked_abs(), |a, _| a.abs()),
            "max" => both(2, |a, b| Some(a.max(b)), f64::max),
            "min" => both(2, |a, b| Some(a.min(b)), f64::min),
            "round" => Self { rounds: true, ..float(1, |a, _| round_half_up(a)) },
            "getExponent" => Self { rounds: true, ..float(1, |a, _| exponent(a)) },
            "ceil" => float(1, |a, _| a.ceil()),
            "floor" => float(1, |a, _| a.floor()),
            "rint" => float(1, |a, _| a.round_ties_even()),
            "signum" => float(1, |a, _| if a == 0.0 { a } else { a.signum() }),
            "sqrt" => float(1, |a, _| a.sqrt()),
            "cbrt" => float(1, |a, _| a.cbrt()),
            "exp" => float(1, |a, _| a.exp()),
            "expm1" => float(1, |a, _| a.exp_m1()),
            "log" => float(1, |a, _| a.ln()),
            "log10" => float(1, |a, _| a.log10()),
            "log1p" => float(1, |a, _| a.ln_1p()),
            "sin" => float(1, |a, _| a.sin()),
            "cos" => float(1, |a, _| a.cos()),
            "tan" => float(1, |a, _| a.tan()),
            "asin" => float(1, |a, _| a.asin()),
            "acos" => float(1, |a, _| a.acos()),
            "atan" => float(1, |a, _| a.atan()),
            "sinh" => float(1, |a, _| a.sinh()),
            "cosh" => float(1, |a, _| a.cosh()),
            "tanh" => float(1, |a, _| a.tanh()),
            "toDegrees" => float(1, |a, _| a.to_degrees()),
            "toRadians" => float(1, |a, _| a.to_radians()),
            "nextUp" => float(1, |a, _| a.next_up()),
            "nextDown" => float(1, |a, _| a.next_down()),
            "ulp" => float(1, |a, _| a.abs().next_up() - a.abs()),
            "pow" => float(2, f64::powf),
            "atan2" => float(2, f64::atan2),
            "hypot" => float(2, f64::hypot),
            "copySign" => float(2, f64::copysign),
            "scalb" => float(2, |a, b| a * b.exp2()),
            "IEEEremainder" => float(2, |a, b| (a / b).round_ties_even().mul_add(-b, a)),
            "nextAfter" => float(2, |a, b| b.max(a.next_down()).min(a.next_up())),
            "absExact" => whole(1, |a, _| a.checked_abs()),
            "negateExact" => whole(1, |a, _| a.checked_neg()),
            "incrementExact" => whole(1, |a, _| a.checked_add(1)),
            "decrementExact" => whole(1, |a, _| a.checked_sub(1)),
            "toIntExact" => whole(1, |a, _| i32::try_from(a).ok().map(i64::from)),
            "addExact" => whole(2, i64::checked_add),
            "subtractExact" => whole(2, i64::checked_sub),
            "multiplyExact" => whole(2, i64::checked_mul),
            "divideExact" => whole(2, i64::checked_div),
            "multiplyHigh" => whole(2, |a, b| Some(((i128::from(a) * i128::from(b)) >> 64) as i64)),
            "floorDiv" | "floorDivExact" => whole(2, |a, b| Some(divide(a, b, false)?.0)),
            "floorMod" => whole(2, |a, b| Some(divide(a, b, false)?.1)),
            "ceilDiv" | "ceilDivExact" => whole(2, |a, b| Some(divide(a, b, true)?.0)),
            "ceilMod" => whole(2, |a, b| Some(divide(a, b, true)?.1)),
            _ => return Err(format!("{} is not a method of Java's `Math`", quote(name))),
        })
    }
}

fn round_half_up(x: f64) -> f64 {
    if x - x.floor() >= 0.5 { x.ceil() } else { x.floor() }
}

fn exponent(x: f64) -> f64 {
    (x.to_bits() >> 52 & 0x7ff) as f64 - 1023.0
}

/// The quotient, rounded `up` or down, and what remains.
fn divide(a: i64, b: i64, up: bool) -> Option<(i64, i64)> {
    let quotient = a.checked_div(b)?;
    let rest = a.checked_rem(b)?;
    Some(match (rest != 0, (rest < 0) == (b < 0), up) {
        (true, true, true) => (quotient + 1, rest - b),
        (true, false, false) => (quotient - 1, rest + b),
        _ => (quotient, rest),
    })
}

/// The type of what the method `name` gives.
pub(in crate::expr) fn method_gives(name: &str) -> Gives {
    match Method::compile(name) {
        Ok(Method { rounds: true, .. } | Method { float: None, .. }) => Gives::Int,
        Ok(Method { whole: Some(_), .. }) => Gives::Arithmetic(Scale::Larger),
        Ok(Method { exact: Some(_), .. }) => Gives::DecimalOrFloat,
        _ => Gives::Float,
    }
}

fn math<'a>(value: Value<'a>, args: &Args<'_, 'a>) -> EvalResult<'a> {
    let method = *args.compiled::<Method>(0)?;
    let name = args.value(0)?;
    let Some(a) = args.number(&value)? else { return Ok(Value::Null) };
    let second = if args.count() > 1 { args.number(&args.value(1)?)? } else { Some(a.clone()) };
    let Some(b) = second else { return Ok(Value::Null) };
    let refuse = |what: &str| {
        let operands = if args.count() > 1 { format!("{a} and {b}") } else { a.to_string() };
        EvalError::new(format!("`{name}` {what} {operands}"))
    };
    let [a_is_float, b_is_float] = [&a, &b].map(|it| matches!(it, Number::Float(_)));
    // Java finds a method by the exact types. Under strict, `5` is as good a float as `5.0`.
    let are_floats = a_is_float && b_is_float != name.with_text(|name| name == "scalb");
    let are_exact = args.is_strict() && !a_is_float && !b_is_float;
    let result = match (&a, &b, method) {
        _ if method.operands != args.count() => return Err(refuse("cannot take")),
        (Number::Int(a), Number::Int(b), Method { whole: Some(run), .. }) => {
            Number::Int(run(*a, *b).ok_or_else(|| refuse("has no 64-bit result for"))?)
        }
        (.., Method { exact: Some(run), .. }) if are_exact => {
            Number::Decimal(run(a.decimal()?, b.decimal()?).ok_or_else(|| too_long(&a))?)
        }
        (.., Method { float: Some(run), .. }) if are_floats || args.is_strict() => {
            Number::Float(run(a.float(), b.float()))
        }
        _ => return Err(refuse("cannot take")),
    };
    match result {
        Number::Float(x) if args.is_strict() && !x.is_finite() => {
            Err(refuse("has no finite result for"))
        }
        _ if method.rounds => result.whole(args.mode()).map(Value::Int),
        _ => args.typed(result),
    }
}
