//! Calls of scalar functions.

use arrow_schema::DataType;
use datafusion::common::{Result, ScalarValue};
use datafusion::functions::unicode::expr_fn::character_length;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{Expr, lit, when};

use super::super::kernel::{self, Arithmetic, DATETIME, Op, Period, decimal_type};
use super::operands::{Purpose, Scope, change_each, constant_text, is_moment, is_untyped};
use crate::model::Digits;

const MILLIS_PER_DAY: i64 = 86_400_000;
/// The functions that give the value of one of their arguments.
const PASSING: [&str; 8] =
    ["coalesce", "nvl", "nullif", "greatest", "least", "btrim", "ltrim", "rtrim"];

/// What a function needs of an argument.
#[derive(Clone, Copy)]
pub(super) enum Need {
    Any,
    Text,
    Number,
    Whole,
    Float,
    Moment,
    List,
}

/// The needs of the function `name`. The last holds for all further arguments.
fn needs(name: &str) -> &'static [Need] {
    use Need::*;
    match name {
        "upper" | "lower" | "initcap" | "character_length" | "octet_length" | "ascii" | "btrim"
        | "ltrim" | "rtrim" | "replace" | "translate" | "reverse" | "strpos" | "contains"
        | "starts_with" | "ends_with" | "concat" | "concat_ws" | "regexp_like" | "regexp_match"
        | "regexp_replace" => &[Text],
        "substr" | "left" | "right" | "repeat" => &[Text, Whole],
        "lpad" | "rpad" => &[Text, Whole, Text],
        "split_part" => &[Text, Text, Whole],
        "abs" | "ceil" | "floor" => &[Number],
        "round" | "trunc" => &[Number, Whole],
        "chr" | "to_hex" | "make_date" | "make_time" | "gcd" | "lcm" | "factorial" => &[Whole],
        "power" | "sqrt" | "cbrt" | "exp" | "ln" | "log" | "log2" | "log10" | "signum" | "sin"
        | "cos" | "tan" | "asin" | "acos" | "atan" | "atan2" | "degrees" | "radians" => &[Float],
        "from_unixtime" => &[Whole, Any],
        "date_trunc" | "date_part" | "date_bin" => &[Any, Moment],
        "to_char" => &[Moment, Any],
        "array_element" => &[List, Whole],
        "array_length" | "cardinality" | "empty" | "array_has" | "array_to_string" => &[List, Any],
        _ => &[Any],
    }
}

impl Scope<'_> {
    pub fn meet(&self, args: &mut [Expr], needs: &[Need]) -> Result<()> {
        for (at, arg) in args.iter_mut().enumerate() {
            let given = std::mem::take(arg);
            *arg = match needs[at.min(needs.len() - 1)] {
                Need::Any => given,
                Need::Text => self.text(given)?,
                Need::Number => self.number(given)?,
                Need::Whole => self.whole(given)?,
                Need::Float => self.float(given)?,
                Need::Moment => self.moment(given)?,
                Need::List => self.list(given)?,
            };
        }
        Ok(())
    }

    pub fn call(&self, call: ScalarFunction) -> Result<Expr> {
        let is_untyped = PASSING.contains(&call.name()) && self.may_hold_numbers(&call.args)?;
        let typed = self.with_typed_arguments(call)?;
        if is_untyped { self.untyped(typed) } else { Ok(typed) }
    }

    fn with_typed_arguments(&self, mut call: ScalarFunction) -> Result<Expr> {
        let function = call.func.clone();
        self.meet(&mut call.args, needs(function.name()))?;
        let now = || self.typing.read_clock();
        match (function.name(), &mut call.args[..]) {
            ("now", []) => {
                return Ok(lit(ScalarValue::TimestampMicrosecond(
                    Some(now() * 1000),
                    Some("UTC".into()),
                )));
            }
            ("current_date", []) => {
                return Ok(lit(ScalarValue::Date32(Some(now().div_euclid(MILLIS_PER_DAY) as i32))));
            }
            ("current_time", []) => {
                return Ok(lit(ScalarValue::Time64Microsecond(Some(
                    now().rem_euclid(MILLIS_PER_DAY) * 1000,
                ))));
            }
            // No number equals such text as `NA`, so the result can stay a number.
            ("nullif", [number, other])
                if self.type_of(number)?.is_numeric()
                    && constant_text(other).is_some_and(|it| kernel::read_number(it).is_none())
                    && matches!(other, Expr::Literal(_, None)) =>
            {
                return Ok(number.clone());
            }
            ("greatest" | "least", args) => {
                self.unify(args.iter_mut().collect(), Purpose::Choice)?;
                if args.iter().any(|it| self.field_of(it).is_ok_and(|field| is_untyped(&field))) {
                    change_each(&mut Vec::from_iter(args), &|it| self.key_and_text(it))?;
                    return Ok(Op::TextOfKey.call(vec![Expr::ScalarFunction(call)], DataType::Utf8));
                }
            }
            ("coalesce" | "nvl" | "nullif", args) => {
                self.unify(args.iter_mut().collect(), Purpose::Choice)?;
            }
            ("round", [number]) => return self.round(number.clone(), 0, call),
            ("round", [number, Expr::Literal(ScalarValue::Int64(Some(places @ 0..)), _)]) => {
                return self.round(number.clone(), *places, call);
            }
            ("ceil" | "floor" | "trunc", [whole]) if self.type_of(whole)?.is_integer() => {
                return Ok(whole.clone());
            }
            ("substr", [text, start, ..]) => *start = self.start_in(text, start)?,
            ("repeat", [text, count]) => {
                let length = self.float(character_length(text.clone()))?;
                let size = self.arithmetic(Arithmetic::Multiply, length, count.clone())?;
                *count = Op::Limited.call(vec![count.clone(), size], DataType::Int64);
            }
            ("lpad" | "rpad", [_, length, ..]) => {
                *length = Op::Limited
                    .call(vec![length.clone(), self.float(length.clone())?], DataType::Int64);
            }
            ("concat" | "concat_ws" | "replace", _) => {
                return self.limited(Expr::ScalarFunction(call));
            }
            ("to_unixtime", [moment]) => *moment = self.moment(moment.clone())?,
            // DataFusion works in nanoseconds for the next three, and those end in the year 2262.
            ("date_trunc", [period, moment]) => {
                let ty = self.type_of(moment)?;
                if let Some(period) = constant_text(period).and_then(Period::named)
                    && (ty == DATETIME || ty == kernel::timestamp())
                {
                    return Ok(Op::Truncate(period).call(vec![moment.clone()], ty));
                }
            }
            ("to_char", [moment, pattern]) => {
                let shows_zone =
                    constant_text(pattern).is_none_or(|it| it.contains(['z', 'Z', '+']));
                if !shows_zone && self.type_of(moment)? == kernel::timestamp() {
                    *moment = self.convert(moment.clone(), &DATETIME)?;
                }
            }
            ("to_timestamp", [moment]) => {
                let ty = self.type_of(moment)?;
                if ty.is_string() || is_moment(&ty) {
                    return self.convert(moment.clone(), &kernel::timestamp());
                }
            }
            _ => {}
        }
        Ok(Expr::ScalarFunction(call))
    }

    /// An exact `number` with at most so many `places`. A float is left to the `call` itself.
    fn round(&self, number: Expr, places: i64, call: ScalarFunction) -> Result<Expr> {
        if self.type_of(&number)?.is_floating() {
            return Ok(Expr::ScalarFunction(call));
        }
        let Digits { whole, fraction } = self.digits(&number)?;
        let digits = match u32::try_from(places) {
            _ if self.type_of(&number)?.is_integer() => return Ok(number),
            Ok(places) if places < fraction => Digits { whole: whole + 1, fraction: places },
            // It is still a call, so that the result is computed whatever places a FlowFile has.
            _ => Digits { whole, fraction },
        };
        Ok(Op::Round.call(vec![number], decimal_type(digits)))
    }

    /// A negative `start` counts from the end of `text`.
    fn start_in(&self, text: &Expr, start: &Expr) -> Result<Expr> {
        if matches!(start.as_literal(), Some(ScalarValue::Int64(Some(0..)))) {
            return Ok(start.clone());
        }
        let end = self.arithmetic(Arithmetic::Add, character_length(text.clone()), lit(1_i64))?;
        let from_end = self.arithmetic(Arithmetic::Add, end, start.clone())?;
        when(start.clone().lt(lit(0_i64)), from_end).otherwise(start.clone())
    }
}
