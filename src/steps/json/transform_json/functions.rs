//! The functions that a program can call: jaq's library without those that reach outside, and the
//! functions that jaq leaves to the value type. Those that can be written in jq are in `prelude.jq`.

use std::collections::BTreeMap;

use jaq_core::load::parse::Def;
use jaq_core::native::{Filter, Fun, bome, run, unary, v};
use jaq_core::{RunPtr, ValT};

use super::access::{ends, position, span};
use super::budget::{check_room, spend, spend_bytes};
use super::program::Data;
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
const REPLACED: [&str; 5] = ["isnan", "delpaths", "del", "join", "@sh"];

pub(super) fn definitions() -> impl Iterator<Item = Def> {
    let is_kept = |def: &Def| !WITHHELD.contains(&def.name) && !REPLACED.contains(&def.name);
    let [guards, own] = [include_str!("guards.jq"), include_str!("prelude.jq")]
        .map(|text| jaq_core::load::parse(text, |parser| parser.defs()).expect("it parses"));
    jaq_core::defs().chain(guards).chain(jaq_std::defs()).filter(is_kept).chain(own)
}

pub(super) fn natives() -> impl Iterator<Item = Fun<Data>> {
    let own: [Filter<RunPtr<Data>>; 10] = [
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
        ("_searchable", v(2), |mut cv| {
            if let (Value::String(flags), Value::String(pattern), Value::String(text)) =
                (cv.0.pop_var(), cv.0.pop_var(), &cv.1)
            {
                check_matches(text, &pattern, &flags);
            }
            bome(Ok(cv.1))
        }),
        ("delpaths", v(1), |cv| {
            unary(cv, |value, paths| {
                let paths: Vec<_> = array(&paths)?.iter().map(array).collect::<Result<_, _>>()?;
                Ok(without(&value, &paths)?.unwrap_or_default())
            })
        }),
    ];
    let library = jaq_core::funs().chain(jaq_std::funs());
    library.filter(|(name, ..)| !WITHHELD.contains(name)).chain(own.map(run::<Data>))
}

/// Ends the run if the matches of a search would not fit in memory.
fn check_matches(text: &str, pattern: &str, flags: &str) {
    /// What jaq keeps for each group of a match.
    const GROUP_BYTES: usize = 256;
    /// A search that can take no more than this is not looked at first.
    const SMALL_BYTES: usize = 256 << 20;
    let per_match = GROUP_BYTES * (1 + pattern.matches('(').count());
    if !flags.contains('g') || text.len().saturating_mul(per_match) <= SMALL_BYTES {
        return;
    }
    let regex = regex_bites::bytes::RegexBuilder::new(pattern)
        .case_insensitive(flags.contains('i'))
        .multi_line(flags.contains(['m', 'p']))
        .dot_matches_new_line(flags.contains(['s', 'p']))
        .swap_greed(flags.contains('l'))
        .ignore_whitespace(flags.contains('x'))
        .build();
    let matches = regex.iter().flat_map(|regex| regex.find_iter(text.as_bytes()));
    matches.enumerate().for_each(|(count, _)| check_room(count * per_match));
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
