//! Cutting, joining and padding text.
//!
//! Lengths and indexes count UTF-16 units, as Java's do. A piece of borrowed text stays borrowed.

use std::borrow::Cow;
use std::ops::Range;

use crate::expr::EvalError;
use crate::expr::args::Args;
use crate::expr::function::Kind::{Number, Text};
use crate::expr::function::{Absent, EvalResult, Function, Gives, Param, arg, on, on_text, opt};
use crate::expr::value::{Value, trim};

const MARK: &[Param] = &[arg("text", Text)];
const PADDING: &[Param] = &[arg("length", Number), opt("padding", Text)];

pub(super) const FUNCTIONS: &[Function] = &[
    on_text("toString", &[], Gives::Text, |text, _| Ok(text.into()))
        .doc("The subject as text.")
        .example("${n:plus(1):toString()}", "43"),
    on_text("toUpper", &[], Gives::Text, |text, _| Ok(text.to_uppercase().into()))
        .doc("Converts to upper case.")
        .example("${name:toUpper()}", "REPORT.2024.CSV"),
    on_text("toLower", &[], Gives::Text, |text, _| Ok(text.to_lowercase().into()))
        .doc("Converts to lower case.")
        .example("${literal('ÉA'):toLower()}", "éa"),
    on_text("trim", &[], Gives::Text, |text, _| {
        let start = text.find(|c| c > ' ').unwrap_or(0);
        let end = start + trim(&text).len();
        Ok(slice(text, start..end))
    })
    .doc("Removes spaces and control characters from both ends.")
    .example("${literal(' a b '):trim()}", "a b"),
    on_text("length", &[], Gives::Int, |text, _| Ok(Value::Int(length(&text))))
        .absent(Absent::Int(0))
        .doc("The number of UTF-16 units.")
        .example("${name:length()}", "15"),
    on_text("substring", &[arg("start", Number), opt("end", Number)], Gives::Text, substring)
        .absent(Absent::Empty)
        .doc("The text from `start` to just before `end`, counted from 0. Empty if either is out of range.")
        .example("${name:substring(0, 3)}", "rep"),
    on_text("substringBefore", MARK, Gives::Text, |text, args| {
        cut(text, args, |text, mark| Some(0..text.find(mark)?))
    })
    .absent(Absent::Empty)
    .doc("The part before the first `text`, or the whole subject if there is none.")
    .example("${name:substringBefore('.')}", "report"),
    on_text("substringBeforeLast", MARK, Gives::Text, |text, args| {
        cut(text, args, |text, mark| Some(0..text.rfind(mark)?))
    })
    .absent(Absent::Empty)
    .doc("The part before the last `text`, or the whole subject if there is none.")
    .example("${name:substringBeforeLast('.')}", "report.2024"),
    on_text("substringAfter", MARK, Gives::Text, |text, args| {
        cut(text, args, |text, mark| Some(text.find(mark)? + mark.len()..text.len()))
    })
    .absent(Absent::Empty)
    .doc("The part after the first `text`, or the whole subject if there is none.")
    .example("${name:substringAfter('.')}", "2024.csv"),
    on_text("substringAfterLast", MARK, Gives::Text, |text, args| {
        cut(text, args, |text, mark| Some(text.rfind(mark)? + mark.len()..text.len()))
    })
    .absent(Absent::Empty)
    .doc("The part after the last `text`, or the whole subject if there is none.")
    .example("${name:substringAfterLast('.')}", "csv"),
    on(Text, "append", MARK, Gives::Text, |value, args| Ok(concat(value, &args.value(0)?)))
        .doc("Adds `text` at the end.")
        .example("${name:append('.gz')}", "report.2024.csv.gz"),
    on(Text, "prepend", MARK, Gives::Text, |value, args| Ok(concat(args.value(0)?, &value)))
        .doc("Adds `text` at the start.")
        .example("${name:prepend('in/')}", "in/report.2024.csv"),
    on_text("padLeft", PADDING, Gives::Text, |text, args| {
        Ok((padding(&text, args)? + &*text).into())
    })
    .doc("Pads the start with `padding` (by default `_`), up to `length`.")
    .example("${n:padLeft(5, '0')}", "00042"),
    on_text("padRight", PADDING, Gives::Text, |text, args| {
        let padding = padding(&text, args)?;
        Ok((text.into_owned() + &padding).into())
    })
    .doc("Pads the end with `padding` (by default `_`), up to `length`.")
    .example("${n:padRight(5)}", "42___"),
    on_text("repeat", &[arg("times", Number), opt("most", Number)], Gives::Text, repeat)
        .absent(Absent::Empty)
        .doc("Repeats the subject `times` times, or a random number of times from `times` to `most`.")
        .example("${n:repeat(2)}", "4242"),
];

pub(super) fn length(text: &str) -> i64 {
    (if text.is_ascii() { text.len() } else { text.encode_utf16().count() }) as i64
}

fn slice(text: Cow<'_, str>, range: Range<usize>) -> Value<'_> {
    match text {
        Cow::Borrowed(text) => text[range].into(),
        Cow::Owned(mut text) => {
            text.truncate(range.end);
            text.drain(..range.start);
            text.into()
        }
    }
}

fn concat<'a>(first: Value<'a>, second: &Value) -> Value<'a> {
    second.with_text(|second| match first.into_text() {
        Cow::Borrowed(first) => [first, second].concat().into(),
        Cow::Owned(first) => (first + second).into(),
    })
}

fn substring<'a>(text: Cow<'a, str>, args: &Args<'_, 'a>) -> EvalResult<'a> {
    let start = args.int(0)?;
    let length = length(&text);
    let end = if args.count() > 1 { args.int(1)? } else { length };
    if start < 0 || start > end || end > length {
        return Ok("".into());
    }
    let range = start as usize..end as usize;
    if text.is_ascii() {
        return Ok(slice(text, range));
    }
    Ok(from_units(text.encode_utf16().take(range.end).skip(range.start)).into())
}

/// Half of a surrogate pair becomes `?`, as it does when Java writes it out.
pub(super) fn from_units(units: impl IntoIterator<Item = u16>) -> String {
    char::decode_utf16(units).map(|c| c.unwrap_or('?')).collect()
}

fn cut<'a>(
    text: Cow<'a, str>,
    args: &Args<'_, 'a>,
    piece: impl Fn(&str, &str) -> Option<Range<usize>>,
) -> EvalResult<'a> {
    let mark = args.text(0)?.filter(|mark| !mark.is_empty());
    let range = mark.and_then(|mark| piece(&text, &mark)).unwrap_or(0..text.len());
    Ok(slice(text, range))
}

fn padding(text: &str, args: &Args) -> Result<String, EvalError> {
    let wanted = match args.number(&args.value(0)?)? {
        Some(number) => number.whole(args.mode())?,
        None => 0,
    };
    // NiFi ignores a length that no Java string can have.
    if !args.is_strict() && wanted > i32::MAX.into() {
        return Ok(String::new());
    }
    let missing = usize::try_from(wanted.saturating_sub(length(text))).unwrap_or(0);
    EvalError::check_size(missing)?;
    let fill = args.text(1)?.filter(|fill| !fill.is_empty()).unwrap_or("_".into());
    Ok(from_units(fill.encode_utf16().cycle().take(missing)))
}

fn repeat<'a>(text: Cow<'a, str>, args: &Args<'_, 'a>) -> EvalResult<'a> {
    let least = args.int(0)?;
    let most = if args.count() > 1 { args.int(1)? } else { least };
    if least < 1 {
        return Err(EvalError::not(least, "a count of at least 1"));
    }
    if most < least {
        return Err(EvalError::not(most, &format!("a count of at least {least}")));
    }
    let times = (least.cast_unsigned() + args.draw()[0] % (most.abs_diff(least) + 1)) as usize;
    EvalError::check_size(text.len().saturating_mul(times))?;
    Ok(text.repeat(times).into())
}
