//! Subjects that stand for several values, and the functions that make one value of them.

use std::borrow::Cow;
use std::ops::Range;

use crate::expr::args::{Args, Compile};
use crate::expr::function::Kind::Text;
use crate::expr::function::{Each, Function, Gives, Param, Run, Values, arg, many};
use crate::expr::regex::Regex;
use crate::expr::value::Value;
use crate::expr::{EvalError, MAX_VALUES};

const NAMES: &[Param] = &[many("name", Text)];
const PATTERNS: &[Param] = &[many("regex", Regex::<true>::KIND)];
const LIST: &[Param] = &[arg("text", Text), arg("regex", <Regex>::KIND)];

pub(super) const FUNCTIONS: &[Function] = &[
    each("anyAttribute", NAMES, Values::Named, false)
        .doc("Whether the test is true for one of these attributes.")
        .example("${anyAttribute('name', 'list'):contains(',')}", "true"),
    each("allAttributes", NAMES, Values::Named, true)
        .doc("Whether the test is true for all of these attributes.")
        .example("${allAttributes('n', 'price'):gt(3)}", "true"),
    each("anyMatchingAttribute", PATTERNS, Values::Matching, false)
        .doc("Whether the test is true for one of the attributes whose whole name matches.")
        .example("${anyMatchingAttribute('n.*'):equals(42)}", "true"),
    each("allMatchingAttributes", PATTERNS, Values::Matching, true)
        .doc("Whether the test is true for all of the attributes whose whole name matches.")
        .example("${allMatchingAttributes('n.*'):equals(42)}", "false"),
    each("anyDelineatedValue", LIST, Values::Delineated, false)
        .doc("Whether the test is true for one of the pieces of `text`, split at `regex`.")
        .example("${anyDelineatedValue(${list}, ','):equals('b')}", "true"),
    each("allDelineatedValues", LIST, Values::Delineated, true)
        .doc("Whether the test is true for all of the pieces of `text`, split at `regex`.")
        .example("${allDelineatedValues(${list}, ','):length():equals(1)}", "true"),
    Function::new("join", &[arg("separator", Text)], Gives::Text, Run::Join)
        .doc("Joins the values, with `separator` between them.")
        .example("${allDelineatedValues(${list}, ','):toUpper():join('-')}", "A-B-C"),
    Function::new("count", &[], Gives::Int, Run::Count)
        .doc("How many of the values are neither absent nor false.")
        .example("${allAttributes('n', 'price'):gt(9):count()}", "1"),
];

const fn each(name: &'static str, params: &'static [Param], of: Values, all: bool) -> Function {
    Function::new(name, params, Gives::Text, Run::Many(Each { of, all }))
}

/// The values that a subject stands for. Only if it is `guarded` may an attribute be absent.
pub(in crate::expr) fn values_of<'a>(
    of: Values,
    args: &Args<'_, 'a>,
    guarded: bool,
) -> Result<Vec<Value<'a>>, EvalError> {
    match of {
        Values::Named => {
            args.call.args.iter().map(|name| args.evaluator.read(name, guarded)).collect()
        }
        Values::Matching => matching(args),
        Values::Delineated => pieces(args),
    }
}

fn matching<'a>(args: &Args<'_, 'a>) -> Result<Vec<Value<'a>>, EvalError> {
    let patterns = (0..args.count()).map(|index| args.compiled::<Regex<true>>(index));
    let patterns = patterns.collect::<Result<Vec<_>, _>>()?;
    let mut values = Vec::new();
    for (name, text) in args.evaluator.context.all() {
        for pattern in &patterns {
            if pattern.is_match(name)? {
                values.push(text.into());
                break;
            }
        }
    }
    Ok(values)
}

fn pieces<'a>(args: &Args<'_, 'a>) -> Result<Vec<Value<'a>>, EvalError> {
    let Some(text) = args.text(0)? else { return Ok(Vec::new()) };
    // One piece more than may be visited is enough for the evaluator to refuse them.
    let ranges = args.compiled::<Regex>(1)?.split(&text, MAX_VALUES as usize + 1)?;
    let piece = |range: Range<usize>| match &text {
        Cow::Borrowed(text) => Value::from(&text[range]),
        Cow::Owned(text) => text[range].to_owned().into(),
    };
    Ok(ranges.into_iter().map(piece).collect())
}
