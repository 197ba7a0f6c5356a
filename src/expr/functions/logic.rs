//! Guards, equality, and the boolean operators.

use std::cmp::Ordering;

use crate::expr::EvalError;
use crate::expr::args::Args;
use crate::expr::function::Kind::{Bool, Text};
use crate::expr::function::{EvalResult, Function, Gives, alone, arg, many, on, on_text};
use crate::expr::tree::Operands;
use crate::expr::value::{Value, trim};

pub(super) const FUNCTIONS: &[Function] = &[
    on(Text, "isNull", &[], Gives::PresentIf(false), |value, _| Ok(value.is_null().into()))
        .doc("A guard: whether the subject is absent.")
        .example("${nothing:isNull()}", "true"),
    on(Text, "notNull", &[], Gives::PresentIf(true), |value, _| Ok((!value.is_null()).into()))
        .doc("A guard: whether the subject is present.")
        .example("${name:notNull()}", "true"),
    on(Text, "isEmpty", &[], Gives::PresentIf(false), |value, _| Ok(is_blank(&value).into()))
        .doc("A guard: whether the subject is absent, empty or only white space.")
        .example("${literal('  '):isEmpty()}", "true"),
    on(Text, "replaceNull", &[arg("value", Text)], Gives::Fallback, |value, args| {
        Ok(plain(if value.is_null() { args.value(0)? } else { value }))
    })
    .doc("A guard: the subject, or `value` if the subject is absent.")
    .example("${nothing:replaceNull(0):plus(1)}", "1"),
    on(Text, "replaceEmpty", &[arg("value", Text)], Gives::Fallback, |value, args| {
        Ok(plain(if is_blank(&value) { args.value(0)? } else { value }))
    })
    .doc("A guard: the subject, or `value` if the subject is absent, empty or only white space.")
    .example("${literal(' '):replaceEmpty('none')}", "none"),
    on(Text, "equals", &[arg("value", Text)], Gives::Equality, equals)
        .doc("Whether the subject and `value` have the same text, or the same value if one is a decimal or a float.")
        .example("${n:equals(42)}", "true"),
    on_text("equalsIgnoreCase", &[arg("value", Text)], Gives::Bool, |text, args| {
        let same = |other: &str| text.chars().map(fold).eq(other.chars().map(fold));
        Ok(args.text(0)?.is_some_and(|other| same(&other)).into())
    })
    .doc("Whether the subject and `value` have the same text, ignoring case.")
    .example("${name:equalsIgnoreCase('REPORT.2024.CSV')}", "true"),
    on(Text, "in", &[many("value", Text)], Gives::Equality, is_among)
        .doc("Whether the subject equals one of the values.")
        .example("${n:in(41, 42)}", "true"),
    on(Bool, "not", &[], Gives::Not, |value, args| {
        Ok(if value.is_null() { value } else { (!args.truth(&value)?).into() })
    })
    .doc("Turns true into false, and false into true.")
    .example("${name:isEmpty():not()}", "true"),
    on(Bool, "and", &[arg("other", Bool)], Gives::And, |value, args| {
        Ok((args.truth(&value)? && args.truth(&args.value(0)?)?).into())
    })
    .doc("Whether both are true. `other` is evaluated only if the subject is true.")
    .example("${nothing:notNull():and(${nothing:gt(1)})}", "false"),
    on(Bool, "or", &[arg("other", Bool)], Gives::Or, |value, args| {
        Ok((args.truth(&value)? || args.truth(&args.value(0)?)?).into())
    })
    .doc("Whether either is true. `other` is evaluated only if the subject is false.")
    .example("${n:lt(0):or(${n:gt(9)})}", "true"),
    on(Bool, "ifElse", &[arg("then", Text), arg("else", Text)], Gives::Branch, |value, args| {
        args.value(if args.truth(&value)? { 0 } else { 1 }).map(plain)
    })
    .doc("`then` if the subject is true, otherwise `else`.")
    .example("${n:gt(9):ifElse('big', 'small')}", "big"),
    alone("literal", &[arg("value", Text)], Gives::Argument, |args| {
        Ok(match args.value(0)? {
            time @ (Value::Date(_) | Value::Instant(_)) => time,
            value => plain(value),
        })
    })
    .doc("Uses `value` as the subject.")
    .example("${literal(2):plus(3)}", "5"),
    on_text("evaluateELString", &[], Gives::Text, |text, args| {
        args.evaluator.data(&text, args.call.site).map(Value::from)
    })
    .doc("Evaluates the subject as a template. The checker cannot see what that template reads.")
    .example("${greeting:evaluateELString()}", "Hello 42"),
];

fn is_blank(value: &Value) -> bool {
    value.with_text(|text| trim(text).is_empty())
}

/// A value that is one of two is typed by its text alone, so it must behave as its text does.
fn plain(value: Value) -> Value {
    if value.is_null() { value } else { value.into_text().into() }
}

fn is_among<'a>(value: Value<'a>, args: &Args<'_, 'a>) -> EvalResult<'a> {
    if value.is_null() {
        return Ok(false.into());
    }
    for index in 0..args.count() {
        if is_same(&value, &args.value(index)?, args)? {
            return Ok(true.into());
        }
    }
    Ok(false.into())
}

fn equals<'a>(value: Value<'a>, args: &Args<'_, 'a>) -> EvalResult<'a> {
    // A date's text has no milliseconds, so it is compared by its number.
    let exact = |value| match value {
        Value::Date(time) => Value::Int(time.millis()),
        other => other,
    };
    Ok((!value.is_null() && is_same(&exact(value), &exact(args.value(0)?), args)?).into())
}

#[inline]
fn is_same(value: &Value, other: &Value, args: &Args) -> Result<bool, EvalError> {
    if !other.is_null() && value.with_text(|ours| other.with_text(|theirs| ours == theirs)) {
        return Ok(true);
    } else if args.call.operands() == Operands::AsWritten {
        return Ok(false);
    }
    let numbers = args.try_number(value)?.zip(args.try_number(other)?);
    Ok(numbers.and_then(|(ours, theirs)| ours.compare(&theirs)).is_some_and(Ordering::is_eq))
}

/// Java ignores case one character at a time, so `ß` is not `SS`.
fn fold(c: char) -> char {
    let upper = Some(c.to_uppercase()).filter(|upper| upper.len() == 1).and_then(|mut u| u.next());
    upper.unwrap_or(c).to_lowercase().next().unwrap_or(c)
}
