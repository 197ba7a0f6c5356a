//! The functions that a program can call: jaq's library without those that reach outside, and the
//! functions that jaq leaves to the value type. Those that can be written in jq are in `prelude.jq`.

use std::collections::BTreeMap;

use jaq_core::load::parse::Def;
use jaq_core::native::{Filter, Fun, bome, run, unary, v};
use jaq_core::{Cv, RunPtr, ValT};

use super::access::{ends, position, span};
use super::budget::{spend, spend_bytes};
use super::program::Data;
use super::search::{Parts, search};
use super::text;
use super::value::{Error, JqResult, Value};
use crate::processor::json::scanner::Scanner;

/// These would make a result depend on more than the FlowFile, or act outside it.
pub(super) const WITHHELD: [&str; 15] = [
    "env",
    "$ENV",
    "now",
    "localtime",
    "strflocaltime",
    "input",
    "inputs",
    "input_filename",
    "halt",
    "halt_error",
    "debug",
    "debug_empty",
    "stderr",
    "stderr_empty",
    "$__loc__",
];
/// jaq's own differ from jq's, or count on its own values.
const REPLACED: [&str; 10] = [
    "isnan",
    "delpaths",
    "del",
    "join",
    "@sh",
    "matches",
    "split_matches",
    "split_",
    "scan",
    "scan_",
];

fn is_kept(name: &str) -> bool {
    !WITHHELD.contains(&name) && !REPLACED.contains(&name)
}

pub(super) fn definitions() -> impl Iterator<Item = Def> {
    let [guards, own] = [include_str!("guards.jq"), include_str!("prelude.jq")]
        .map(|text| jaq_core::load::parse(text, |parser| parser.defs()).expect("it parses"));
    let library = jaq_core::defs().chain(guards).chain(jaq_std::defs());
    library.filter(|def| is_kept(def.name)).chain(own)
}

pub(super) fn natives() -> impl Iterator<Item = Fun<Data>> {
    let own: [Filter<RunPtr<Data>>; 12] = [
        ("length", v(0), |cv| bome(length(cv.1))),
        ("isnan", v(0), |cv| bome(Ok(cv.1.float().is_some_and(f64::is_nan).into()))),
        ("tojson", v(0), |cv| bome(Ok(cv.1.to_json()))),
        ("fromjson", v(0), |cv| bome(from_json(cv.1))),
        ("tonumber", v(0), |cv| bome(to_number(cv.1))),
        ("has", v(1), |cv| unary(cv, has)),
        ("contains", v(1), |cv| {
            unary(cv, |whole, part| {
                if whole.rank() != part.rank() {
                    return Err(Error::str(format_args!("{whole} cannot contain {part}")));
                }
                Ok(contains(&whole, &part).into())
            })
        }),
        ("indices", v(1), |cv| unary(cv, indices)),
        ("matches", v(2), |cv| bome(searched(cv, Parts::Matches))),
        ("split_matches", v(2), |cv| bome(searched(cv, Parts::Both))),
        ("split_", v(2), |cv| bome(searched(cv, Parts::Gaps))),
        ("delpaths", v(1), |cv| {
            unary(cv, |value, paths| {
                let paths: Vec<_> = array(&paths)?.iter().map(array).collect::<Result<_, _>>()?;
                Ok(without(&value, &paths)?.unwrap_or_default())
            })
        }),
    ];
    let library = jaq_core::funs().chain(jaq_std::funs());
    library.filter(|(name, ..)| is_kept(name)).chain(own.map(run::<Data>))
}

/// Searches the input, for a function whose arguments are a pattern and its flags.
fn searched(mut cv: Cv<Data>, parts: Parts) -> JqResult {
    let flags = cv.0.pop_var();
    let pattern = cv.0.pop_var();
    search(&cv.1, &pattern, &flags, parts)
}

fn array(value: &Value) -> Result<&[Value], Error> {
    match value {
        Value::Array(array) => Ok(&array.items),
        other => Err(Error::typ(other.clone(), "an array")),
    }
}

fn length(value: Value) -> JqResult {
    match &value {
        Value::Null(_) => Ok(Value::Int(0)),
        Value::Bool(_) => Err(Error::str(format_args!("{value} has no length"))),
        Value::String(text) => {
            spend_bytes(text.len());
            Ok(text.chars().count().into())
        }
        Value::Array(array) => Ok(array.items.len().into()),
        Value::Object(object) => Ok(object.items.len().into()),
        _ if value < Value::Int(0) => -value,
        _ => Ok(value),
    }
}

fn from_json(value: Value) -> JqResult {
    let Value::String(json) = &value else { return Err(Error::typ(value, "a string")) };
    spend_bytes(json.len());
    let scanned = Scanner::of_bytes(json.as_bytes()).and_then(Scanner::check);
    scanned.map_err(|error| Error::str(format_args!("cannot parse {value}: {error}")))?;
    text::parse(json.trim_start_matches('\u{feff}')).map_err(Error::str)
}

fn to_number(value: Value) -> JqResult {
    spend_bytes(value.weight());
    match &value {
        Value::String(text) => Value::number(text.trim().trim_start_matches('+')),
        _ => value.float().map(|_| value.clone()),
    }
    .ok_or_else(|| Error::typ(value, "a number"))
}

fn has(value: Value, key: Value) -> JqResult {
    Ok(Value::Bool(match (&value, &key, key.float()) {
        (Value::Null(_), ..) => false,
        (Value::Object(object), Value::String(key), _) => object.items.contains_key(key),
        (Value::Array(array), _, Some(at)) => (0.0..array.items.len() as f64).contains(&at),
        _ => return Err(Error::index(value, key)),
    }))
}

fn contains(whole: &Value, part: &Value) -> bool {
    spend(1);
    match (whole, part) {
        (Value::String(whole), Value::String(part)) => {
            spend_bytes(whole.len());
            whole.contains(part.as_str())
        }
        (Value::Array(whole), Value::Array(part)) => {
            part.items.iter().all(|part| whole.items.iter().any(|whole| contains(whole, part)))
        }
        (Value::Object(whole), Value::Object(part)) => (part.items.iter())
            .all(|(key, part)| whole.items.get(key).is_some_and(|whole| contains(whole, part))),
        _ => whole == part,
    }
}

fn indices(whole: Value, part: Value) -> JqResult {
    let places = |whole: &[Value], part: &[Value]| {
        let windows = whole.windows(part.len().max(1)).enumerate();
        windows.filter(|(_, window)| *window == part).map(|(at, _)| at.into()).collect()
    };
    Ok(match (&whole, &part) {
        (Value::Null(_), _) => whole,
        (Value::String(whole), Value::String(part)) => {
            spend_bytes(whole.len());
            let is_here = |at: usize| {
                let same =
                    whole[at..].bytes().zip(part.bytes()).take_while(|(a, b)| a == b).count();
                spend_bytes(same);
                same == part.len() && same > 0
            };
            let starts = whole.char_indices().enumerate();
            starts.filter(|(_, (at, _))| is_here(*at)).map(|(count, _)| count.into()).collect()
        }
        (Value::Array(whole), Value::Array(part)) => places(&whole.items, &part.items),
        (Value::Array(whole), _) => places(&whole.items, std::slice::from_ref(&part)),
        _ => return Err(Error::index(whole, part)),
    })
}

/// `value` without what `paths` lead to, all taken as they were before any went. `None` if one is empty.
fn without(value: &Value, paths: &[&[Value]]) -> Result<Option<Value>, Error> {
    let mut below = BTreeMap::<usize, Vec<&[Value]>>::new();
    for path in paths {
        let Some((step, rest)) = path.split_first() else { return Ok(None) };
        let one = |at: Option<usize>| at.map_or(0..0, |at| at..at + 1);
        let places = match (value, step) {
            (Value::Null(_), _) => 0..0,
            (Value::Object(object), Value::String(key)) => one(object.items.get_index_of(key)),
            (Value::Array(array), Value::Object(slice)) if rest.is_empty() => {
                span(ends(&slice.items), array.items.len())?
            }
            (Value::Array(array), _) if step.float().is_some() => {
                one(position(step, array.items.len()))
            }
            _ => return Err(Error::index(value.clone(), step.clone())),
        };
        spend(1 + places.len());
        places.for_each(|at| below.entry(at).or_default().push(rest));
    }
    if below.is_empty() {
        return Ok(Some(value.clone()));
    }
    let mut kept = Vec::new();
    for (at, member) in value.clone().key_values().enumerate() {
        let (key, member) = member?;
        let member = without(&member, below.get(&at).map_or(&[], Vec::as_slice))?;
        kept.extend(member.map(|member| (key, member)));
    }
    Ok(Some(match value {
        Value::Object(_) => Value::from_map(kept)?,
        _ => kept.into_iter().map(|(_, element)| element).collect(),
    }))
}
