//! `math`, which calls a method of `java.lang.Math` by its name, and numbers in other bases.

use crate::expr::EvalError;
use crate::expr::args::{Args, Compile};
use crate::expr::error::quote;
use crate::expr::function::Kind::{self, Number as Num};
use crate::expr::function::{EvalResult, Function, Gives, alone, arg, on, on_text, opt};
use crate::expr::number::Number;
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
    alone("math", &[arg("method", RANDOM)], Gives::Decimal, |args| {
        let method = args.value(0)?;
        if !method.with_text(|name| name == "random") {
            return Err(EvalError::not(method, "`random`"));
        }
        Ok(Value::Decimal((args.draw()[0] >> 11) as f64 / (1_u64 << 53) as f64))
    })
    .doc("With the method `random`: a random decimal from 0 to below 1.")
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
    decimal: Option<fn(f64, f64) -> f64>,
    /// Whether the decimal form gives a whole number.
    rounds: bool,
}

impl Compile for Method {
    fn compile(name: &str) -> Result<Self, String> {
        let none = |operands| Self { operands, whole: None, decimal: None, rounds: false };
        let decimal = |operands, run| Self { decimal: Some(run), ..none(operands) };
        let whole = |operands, run| Self { whole: Some(run), ..none(operands) };
        let both = |operands, run, on_decimals| Self {
            decimal: Some(on_decimals),
            ..whole(operands, run)
        };
        Ok(match name {
            "abs" => both(1, |a, _| a.checked_abs(), |a, _| a.abs()),
            "max" => both(2, |a, b| Some(a.max(b)), f64::max),
            "min" => both(2, |a, b| Some(a.min(b)), f64::min),
            "round" => Self { rounds: true, ..decimal(1, |a, _| round_half_up(a)) },
            "getExponent" => Self { rounds: true, ..decimal(1, |a, _| exponent(a)) },
            "ceil" => decimal(1, |a, _| a.ceil()),
            "floor" => decimal(1, |a, _| a.floor()),
            "rint" => decimal(1, |a, _| a.round_ties_even()),
            "signum" => decimal(1, |a, _| if a == 0.0 { a } else { a.signum() }),
            "sqrt" => decimal(1, |a, _| a.sqrt()),
            "cbrt" => decimal(1, |a, _| a.cbrt()),
            "exp" => decimal(1, |a, _| a.exp()),
            "expm1" => decimal(1, |a, _| a.exp_m1()),
            "log" => decimal(1, |a, _| a.ln()),
            "log10" => decimal(1, |a, _| a.log10()),
            "log1p" => decimal(1, |a, _| a.ln_1p()),
            "sin" => decimal(1, |a, _| a.sin()),
            "cos" => decimal(1, |a, _| a.cos()),
            "tan" => decimal(1, |a, _| a.tan()),
            "asin" => decimal(1, |a, _| a.asin()),
            "acos" => decimal(1, |a, _| a.acos()),
            "atan" => decimal(1, |a, _| a.atan()),
            "sinh" => decimal(1, |a, _| a.sinh()),
            "cosh" => decimal(1, |a, _| a.cosh()),
            "tanh" => decimal(1, |a, _| a.tanh()),
            "toDegrees" => decimal(1, |a, _| a.to_degrees()),
            "toRadians" => decimal(1, |a, _| a.to_radians()),
            "nextUp" => decimal(1, |a, _| a.next_up()),
            "nextDown" => decimal(1, |a, _| a.next_down()),
            "ulp" => decimal(1, |a, _| a.abs().next_up() - a.abs()),
            "pow" => decimal(2, f64::powf),
            "atan2" => decimal(2, f64::atan2),
            "hypot" => decimal(2, f64::hypot),
            "copySign" => decimal(2, f64::copysign),
            "scalb" => decimal(2, |a, b| a * b.exp2()),
            "IEEEremainder" => decimal(2, |a, b| (a / b).round_ties_even().mul_add(-b, a)),
            "nextAfter" => decimal(2, |a, b| b.max(a.next_down()).min(a.next_up())),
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
        Ok(Method { rounds: true, .. } | Method { decimal: None, .. }) => Gives::Int,
        Ok(Method { whole: Some(_), .. }) => Gives::Arithmetic,
        _ => Gives::Decimal,
    }
}

fn math<'a>(value: Value<'a>, args: &Args<'_, 'a>) -> EvalResult<'a> {
    let method = *args.compiled::<Method>(0)?;
    let name = args.value(0)?;
    let Some(a) = args.number(&value)? else { return Ok(Value::Null) };
    let second = if args.count() > 1 { args.number(&args.value(1)?)? } else { Some(a) };
    let Some(b) = second else { return Ok(Value::Null) };
    let refuse = |what: &str| {
        let operands = if args.count() > 1 { format!("{a} and {b}") } else { a.to_string() };
        EvalError::new(format!("`{name}` {what} {operands}"))
    };
    // Java finds a method by the exact types. Under strict, `5` is as good a decimal as `5.0`.
    let are_decimals = matches!(a, Number::Decimal(_))
        && matches!(b, Number::Decimal(_)) != name.with_text(|name| name == "scalb");
    match (a, b, method.whole, method.decimal) {
        _ if method.operands != args.count() => Err(refuse("cannot take")),
        (Number::Int(a), Number::Int(b), Some(run), _) => {
            run(a, b).map(Value::Int).ok_or_else(|| refuse("has no 64-bit result for"))
        }
        (.., Some(run)) if are_decimals || args.is_strict() => {
            match run(a.decimal(), b.decimal()) {
                x if args.is_strict() && !x.is_finite() => Err(refuse("has no finite result for")),
                x if method.rounds => Number::Decimal(x).whole(args.mode()).map(Value::Int),
                x => Ok(Value::Decimal(x)),
            }
        }
        _ => Err(refuse("cannot take")),
    }
}
