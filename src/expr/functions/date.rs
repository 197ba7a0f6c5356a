//! Dates and instants.
//!
//! As in NiFi there are two kinds of time. A date is exact to the millisecond and is written
//! `Thu Feb 29 12:34:56 UTC 2024`. An instant is exact to the nanosecond and is written as RFC 3339.

use std::borrow::Cow;
use std::sync::LazyLock;

use jiff::Span;

use crate::expr::args::{Args, Compile};
use crate::expr::error::quote;
use crate::expr::function::Kind::{self, Text};
use crate::expr::function::{EvalResult, Function, Gives, Param, alone, arg, on, on_text, opt};
use crate::expr::time::{DatePattern, Time, Zone};
use crate::expr::value::{Value, trim};
use crate::expr::{EvalError, Mode};
use crate::model::AttrType;
use crate::model::time::{Moment, time_of_day};

const READ: &[Param] = &[opt("pattern", DatePattern::KIND), opt("zone", Zone::KIND)];
const PATTERN: &[Param] = &[arg("pattern", DatePattern::KIND), opt("zone", Zone::KIND)];
const AMOUNT: &[Param] = &[arg("amount", Span::KIND)];

pub(super) const FUNCTIONS: &[Function] = &[
    alone("now", &[], Gives::Date, |args| from_millis(args.evaluator.context.now).map(Value::Date))
        .doc("The date at which this step runs.")
        .example("${now():toNumber()}", "1767225600000"),
    on(Text, "toDate", READ, Gives::Date, |value, args| read(&value, args, date))
        .doc("Reads a date with `pattern`. With no pattern, reads milliseconds or ISO 8601.")
        .example("${day:toDate('yyyy-MM-dd')}", "Thu Feb 29 00:00:00 UTC 2024"),
    on(Text, "toInstant", READ, Gives::Instant, |value, args| read(&value, args, instant))
        .doc("Like `toDate`, but returns an instant.")
        .example("${day:toInstant('yyyy-MM-dd', 'Asia/Seoul')}", "2024-02-28T15:00:00Z"),
    on(Kind::Time, "format", PATTERN, Gives::Text, |value, args| format(&value, args, false))
        .doc("Formats a time with `pattern`. A value that has no zone is not shifted.")
        .example("${now():format('EEE d MMM yyyy HH:mm', 'Asia/Seoul')}", "Thu 1 Jan 2026 09:00"),
    on(Kind::Time, "formatInstant", PATTERN, Gives::Text, |value, args| format(&value, args, true))
        .doc("Like `format`, but with nanosecond precision.")
        .example("${time:formatInstant('ss.SSSSSS', 'UTC')}", "56.789012"),
    on(Kind::Time, "toMicros", &[], Gives::Int, |value, args| count(&value, args, 1_000))
        .doc("Microseconds since 1970.")
        .example("${time:toMicros()}", "1709210096789012"),
    on(Kind::Time, "toNanos", &[], Gives::Int, |value, args| count(&value, args, 1))
        .doc("Nanoseconds since 1970.")
        .example("${time:toNanos()}", "1709210096789012000"),
    on(Kind::Time, "plusDuration", AMOUNT, Gives::Date, |value, args| shift(&value, args, 1, date))
        .doc("A later date. The units are seconds, minutes, hours, days, weeks, months and years.")
        .example("${now():plusDuration('2 weeks'):format('MM-dd')}", "01-15"),
    on(Kind::Time, "minusDuration", AMOUNT, Gives::Date, |value, args| {
        shift(&value, args, -1, date)
    })
    .doc("An earlier date.")
    .example("${now():minusDuration('1 day'):format('yyyy-MM-dd')}", "2025-12-31"),
    on(Kind::Time, "plusInstantDuration", AMOUNT, Gives::Instant, |value, args| {
        shift(&value, args, 1, instant)
    })
    .doc("A later instant.")
    .example("${time:plusInstantDuration('1 year')}", "2025-02-28T12:34:56.789012Z"),
    on(Kind::Time, "minusInstantDuration", AMOUNT, Gives::Instant, |value, args| {
        shift(&value, args, -1, instant)
    })
    .doc("An earlier instant.")
    .example("${time:minusInstantDuration('2 hours')}", "2024-02-29T10:34:56.789012Z"),
    on_text("isValidDate", PATTERN, Gives::Bool, |text, args| {
        Ok(pattern(args)?.admits(trim(&text), &*zone(args)?, args.mode()).into())
    })
    .doc("Whether the subject fits `pattern` and names a date and time that exist.")
    .example("${literal('2023-02-29'):isValidDate('yyyy-MM-dd')}", "false"),
    on_text("isValidInstant", &[], Gives::Bool, |text, _| Ok(timestamp(&text).is_some().into()))
        .doc("Whether the subject is a time in ISO 8601 or RFC 1123 format.")
        .example("${time:isValidInstant()}", "true"),
];

/// Makes a date or an instant of a time.
type Wrap = fn(Time, Mode) -> EvalResult<'static>;

fn date(time: Time, _: Mode) -> EvalResult<'static> {
    from_millis(time.millis()).map(Value::Date)
}

fn instant(time: Time, mode: Mode) -> EvalResult<'static> {
    let value = Value::Instant(time);
    let is_at_an_end = !(1..9999).contains(&time.0.year());
    if mode == Mode::Strict && is_at_an_end && !value.with_text(|t| AttrType::Timestamp.admits(t)) {
        return Err(EvalError::not(value, "within the range of a timestamp"));
    }
    Ok(value)
}

fn from_millis(millis: i64) -> Result<Time, EvalError> {
    Time::from_millis(millis).ok_or_else(|| outside_calendar(millis))
}

fn outside_calendar(value: impl std::fmt::Display) -> EvalError {
    EvalError::new(format!("{} leads outside the years -9999 to 9999", quote(value)))
}

/// ISO 8601 with an offset, or RFC 1123.
pub(super) fn timestamp(text: &str) -> Option<Time> {
    let text = trim(text);
    if text.as_bytes().get(4) == Some(&b'-') {
        return Time::from_nanos(Moment::read(text).filter(|it| it.has_offset)?.nanos);
    }
    if let Ok(zoned) = jiff::fmt::rfc2822::parse(text) {
        return Time::from_nanos(zoned.timestamp().as_nanosecond());
    }
    // That parser's range ends just before the last day of 9999.
    if !text.contains(" Dec 9999 ") {
        return None;
    }
    let pattern = DatePattern::compile("[EEE, ]d MMM yyyy HH:mm[:ss] z").ok()?;
    pattern.read(text, &Zone::UTC, Mode::Strict, 0).ok()
}

/// Under strict rules, what the text of a `date`, a `datetime` or a `time` shows, as if in UTC.
fn without_zone(value: &Value, args: &Args) -> Option<Time> {
    let (Value::Text(text), Mode::Strict) = (value, args.mode()) else { return None };
    Time::from_nanos(match text.as_bytes() {
        [_, _, b':', ..] => time_of_day(text)?,
        [_, _, _, _, b'-', ..] => Moment::read(text).filter(|it| !it.has_offset)?.nanos,
        _ => return None,
    })
}

/// The nanoseconds of a timestamp such as `9999-12-31T23:59:59-05:00`, which in UTC is in the year
/// 10000. It marks "no end", so it can be compared and formatted, though it is no [`Time`].
fn past_the_end(value: &Value) -> Option<i128> {
    let Value::Text(text) = value else { return None };
    let moment = text.starts_with("9999-12-31").then(|| Moment::read(text))??;
    Time::from_nanos(moment.nanos).is_none().then_some(moment.nanos)
}

/// The nanoseconds since 1970 that `value` stands for. None if it is absent.
pub(super) fn nanos_of(value: &Value, args: &Args) -> Result<Option<i128>, EvalError> {
    match past_the_end(value) {
        Some(nanos) => Ok(Some(nanos)),
        None => Ok(time_of(value, args)?.map(Time::nanos)),
    }
}

/// The time that `value` stands for, without the help of a pattern. None if it is absent.
pub(super) fn time_of(value: &Value, args: &Args) -> Result<Option<Time>, EvalError> {
    /// How a date is written, and the other form that NiFi knows by sight.
    static KNOWN: LazyLock<Vec<DatePattern>> = LazyLock::new(|| {
        let patterns = ["EEE MMM dd HH:mm:ss zzz yyyy", "yyyy/MM/dd HH:mm:ss[.SSS]"];
        patterns.into_iter().flat_map(DatePattern::compile).collect()
    });
    match value {
        Value::Null => return Ok(None),
        Value::Date(time) | Value::Instant(time) => return Ok(Some(*time)),
        _ if past_the_end(value).is_some() => return Err(outside_calendar(value)),
        _ => {}
    }
    if let Some(number) = args.try_number(value)? {
        return from_millis(number.whole(args.mode())?).map(Some);
    }
    let by_pattern =
        |text| KNOWN.iter().find_map(|p| p.read(text, &Zone::UTC, args.mode(), 0).ok());
    let text = value.borrowed().into_text();
    let time =
        timestamp(&text).or_else(|| without_zone(value, args)).or_else(|| by_pattern(trim(&text)));
    time.map(Some).ok_or_else(|| EvalError::not(value, "a time"))
}

/// The first argument. The parser has checked a constant one for mistakes.
fn pattern<'a>(args: &Args<'_, 'a>) -> Result<Cow<'a, DatePattern>, EvalError> {
    let pattern = args.compiled::<DatePattern>(0)?;
    if let (Cow::Owned(computed), Mode::Strict) = (&pattern, args.mode())
        && let Some(mistake) = computed.mistake()
    {
        return Err(EvalError::new(mistake.to_string()));
    }
    Ok(pattern)
}

fn zone<'a>(args: &Args<'_, 'a>) -> Result<Cow<'a, Zone>, EvalError> {
    Ok(args.try_compiled(1)?.unwrap_or(Cow::Owned(Zone::UTC)))
}

fn read<'a>(value: &Value, args: &Args<'_, 'a>, wrap: Wrap) -> EvalResult<'a> {
    let time = match value {
        Value::Text(_) if args.count() > 0 && args.value(0)?.is_null() => None,
        Value::Text(text) if args.count() > 0 => {
            let now = args.evaluator.context.now;
            Some(pattern(args)?.read(text, &*zone(args)?, args.mode(), now)?)
        }
        _ => time_of(value, args)
            .or_else(|error| if args.allows_nothing() { Ok(None) } else { Err(error) })?,
    };
    time.map_or(Ok(Value::Null), |time| wrap(time, args.mode()))
}

fn format<'a>(value: &Value, args: &Args<'_, 'a>, to_the_nanosecond: bool) -> EvalResult<'a> {
    let local = match past_the_end(value) {
        Some(nanos) => zone(args)?.local_at_end(nanos),
        None => without_zone(value, args),
    };
    let time = if local.is_some() { local } else { time_of(value, args)? };
    let Some(time) = time else { return Ok(Value::Null) };
    let time = if to_the_nanosecond { time } else { from_millis(time.millis())? };
    let (pattern, zone) = (pattern(args)?, zone(args)?);
    if local.is_some() {
        return Ok(pattern.write_local(time.0, &zone).into());
    }
    pattern.write(time, &zone).map(Value::from).ok_or_else(|| outside_calendar(value))
}

/// How many units of `unit` nanoseconds have passed since 1970.
fn count<'a>(value: &Value, args: &Args, unit: i128) -> EvalResult<'a> {
    let Some(time) = time_of(value, args)? else { return Ok(Value::Null) };
    let count = i64::try_from(time.nanos() / unit);
    count.map(Value::Int).map_err(|_| EvalError::new(format!("{} overflows 64 bits", quote(value))))
}

fn shift<'a>(value: &Value, args: &Args<'_, 'a>, sign: i64, wrap: Wrap) -> EvalResult<'a> {
    let Some(Time(start)) = time_of(value, args)? else { return Ok(Value::Null) };
    let span = *args.compiled::<Span>(0)?;
    let end = start.checked_add(span * sign).map_err(|_| outside_calendar(value))?;
    wrap(Time(end), args.mode())
}

/// A count and a unit, as in `2 weeks`.
impl Compile for Span {
    fn compile(text: &str) -> Result<Self, String> {
        let span = || {
            let (count, unit) = text.trim().split_once(char::is_whitespace)?;
            let count = i64::from(count.parse::<u32>().ok()?);
            let unit = unit.trim().to_ascii_lowercase();
            let span = match unit.strip_suffix('s').unwrap_or(&unit) {
                "second" => Span::new().try_seconds(count),
                "minute" => Span::new().try_minutes(count),
                "hour" => Span::new().try_hours(count),
                "day" => Span::new().try_days(count),
                "week" => Span::new().try_weeks(count),
                "month" => Span::new().try_months(count),
                "year" => Span::new().try_years(count),
                _ => return None,
            };
            span.ok()
        };
        span().ok_or_else(|| format!("{} is not an amount such as `2 weeks`", quote(text)))
    }
}
