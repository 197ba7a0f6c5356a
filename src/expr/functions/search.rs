//! Finding and replacing, by plain text and by regex.

use std::borrow::Cow;

use super::text::length;
use crate::expr::EvalError;
use crate::expr::args::{Args, Compile};
use crate::expr::error::quote;
use crate::expr::function::Kind::Text;
use crate::expr::function::{Absent, EvalResult, Function, Gives, Param, arg, on_text};
use crate::expr::regex::Regex;
use crate::expr::value::Value;

const SOUGHT: &[Param] = &[arg("text", Text)];
const REPLACE: &[Param] = &[arg("regex", <Regex>::KIND), arg("with", Text)];

pub(super) const FUNCTIONS: &[Function] = &[
    on_text("startsWith", SOUGHT, Gives::Bool, |text, args| {
        Ok(args.text(0)?.is_some_and(|start| text.starts_with(&*start)).into())
    })
    .doc("Whether the subject starts with `text`.")
    .example("${name:startsWith('rep')}", "true"),
    on_text("endsWith", SOUGHT, Gives::Bool, |text, args| {
        Ok(args.text(0)?.is_some_and(|end| text.ends_with(&*end)).into())
    })
    .doc("Whether the subject ends with `text`.")
    .example("${name:endsWith('.txt')}", "false"),
    on_text("contains", SOUGHT, Gives::Bool, |text, args| {
        Ok(args.text(0)?.is_some_and(|part| text.contains(&*part)).into())
    })
    .doc("Whether `text` is in the subject.")
    .example("${name:contains('2024')}", "true"),
    on_text("indexOf", SOUGHT, Gives::Int, |text, args| {
        Ok(index(&text, args.text(0)?.and_then(|part| text.find(&*part))))
    })
    .absent(Absent::Int(-1))
    .doc("The position of the first `text`, counted from 0, or -1 if there is none.")
    .example("${name:indexOf('.')}", "6"),
    on_text("lastIndexOf", SOUGHT, Gives::Int, |text, args| {
        Ok(index(&text, args.text(0)?.and_then(|part| text.rfind(&*part))))
    })
    .absent(Absent::Int(-1))
    .doc("The position of the last `text`, or -1 if there is none.")
    .example("${name:lastIndexOf('.')}", "11"),
    on_text("find", &[arg("regex", <Regex>::KIND)], Gives::Bool, is_match::<false>)
        .doc("Whether `regex` matches a part of the subject.")
        .example(r"${name:find('\d{4}')}", "true"),
    on_text("matches", &[arg("regex", Regex::<true>::KIND)], Gives::Bool, is_match::<true>)
        .doc("Whether `regex` matches the whole subject.")
        .example(r"${name:matches('\d{4}')}", "false"),
    on_text("replace", &[arg("text", Text), arg("with", Text)], Gives::Text, replace)
        .doc("Replaces every `text`.")
        .example("${name:replace('.', '_')}", "report_2024_csv"),
    on_text("replaceFirst", REPLACE, Gives::Text, |text, args| replace_matches(&text, args, 1))
        .doc("Replaces the first match. In `with`, `$1` is the first group.")
        .example("${name:replaceFirst('[aeiou]', '*')}", "r*port.2024.csv"),
    on_text("replaceAll", REPLACE, Gives::Text, |text, args| {
        replace_matches(&text, args, usize::MAX)
    })
    .doc("Replaces every match.")
    .example(r"${day:replaceAll('(\d+)-(\d+)-(\d+)', '$3/$2/$1')}", "29/02/2024"),
    on_text("replaceByPattern", &[arg("cases", Cases::KIND)], Gives::Text, |text, args| {
        for (regex, result) in args.try_compiled::<Cases>(0)?.iter().flat_map(|cases| &cases.0) {
            if regex.is_match(&text)? {
                return Ok(result.clone().into());
            }
        }
        Ok(text.into())
    })
    .doc("The `result` of the first `regex:result` that matches the whole subject, else the subject.")
    .example("${name:replaceByPattern('.*txt:text, .*csv:table')}", "table"),
];

fn is_match<'a, const WHOLE: bool>(text: Cow<'a, str>, args: &Args<'_, 'a>) -> EvalResult<'a> {
    let regex = args.try_compiled::<Regex<WHOLE>>(0)?;
    regex.map_or(Ok(false), |regex| regex.is_match(&text)).map(Value::Bool)
}

fn index(text: &str, byte: Option<usize>) -> Value<'static> {
    Value::Int(byte.map_or(-1, |byte| length(&text[..byte])))
}

fn replace<'a>(text: Cow<'a, str>, args: &Args<'_, 'a>) -> EvalResult<'a> {
    let Some(old) = args.text(0)? else { return Ok(text.into()) };
    let new = args.value(1)?.into_text();
    let count = text.matches(&*old).count();
    EvalError::check_size(count.saturating_mul(new.len()))?;
    Ok(if count == 0 { text.into() } else { text.replace(&*old, &new).into() })
}

fn replace_matches<'a>(text: &str, args: &Args<'_, 'a>, limit: usize) -> EvalResult<'a> {
    Ok(args.compiled::<Regex>(0)?.replace(text, &args.value(1)?.into_text(), limit)?.into())
}

/// `regex:result` pairs, with commas between them.
#[derive(Clone)]
struct Cases(Vec<(Regex<true>, String)>);

impl Compile for Cases {
    fn compile(text: &str) -> Result<Self, String> {
        let cases = text.split(',').map(str::trim).filter(|case| !case.is_empty()).map(|case| {
            let mut parts = case.split(':');
            match (parts.next(), parts.next()) {
                (Some(regex), Some(result)) => Ok((Regex::compile(regex)?, result.to_owned())),
                _ => Err(format!("{} is not `regex:result`", quote(case))),
            }
        });
        cases.collect::<Result<_, _>>().map(Self)
    }
}
