//! Dates and instants.
//!
//! As in NiFi there are two kinds of time. A date is exact to the millisecond and is written
//! `Thu Feb 29 12:34:56 UTC 2024`. An instant is exact to the nanosecond and is written as RFC 3339.

use std::borrow::Cow;
use std::sync::LazyLock;

use jiff::{Span, Timestamp};

use crate::expr::args::{Args, Compile};
use crate::expr::error::quote;
use crate::expr::function::Kind::{self, Text};
use crate::expr::function::{EvalResult, Function, Gives, Param, alone, arg, on, on_text, opt};
use crate::expr::time::{DatePattern, Time, Zone};
use crate::expr::value::{Value, trim};
use crate::expr::{EvalError, Mode};
use crate::model::AttrType;

const READ: &[Param] = &[opt("pattern", DatePattern::KIND), opt("zone", Zone::KIND)];
const PATTERN: &[Param] = &[arg("pattern", DatePattern::KIND), opt("zone", Zone::KIND)];
const AMOUNT: &[Param] = &[arg("amount", Span::KIND)];

pub(super) const FUNCTIONS: &[Function] = &[
    alone("now", &[], Gives::Date, |args| from_millis(args.evaluator.context.now).map(Value::Date))
        .doc("The date at which this step runs.")
        .example("${now():toNumber()}", "1767225600000"),
    on(Text, "toDate", READ, Gives::Date, |value, args| read(&value, args, date))
        .doc("Reads a date with `pattern`. With no pattern, reads milliseconds or a timestamp.")
        .example("${day:toDate('yyyy-MM-dd')}", "Thu Feb 29 00:00:00 UTC 2024"),
    on(Text, "toInstant", READ, Gives::Instant, |value, args| read(&value, args, instant))
        .doc("Like `toDate`, but returns an instant.")
        .example("${day:toInstant('yyyy-MM-dd', 'Asia/Seoul')}", "2024-02-28T15:00:00Z"),
    on(Kind::Time, "format", PATTERN, Gives::Text, |value, args| format(&value, args, false))
        .doc("Formats a time with `pattern`.")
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
        Ok(args.compiled::<DatePattern>(0)?.admits(trim(&text), &*zone(args)?).into())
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
    let timestamp = match text.as_bytes().get(4) {
        Some(b'-') => text.parse::<Timestamp>().ok()?,
        _ => jiff::fmt::rfc2822::parse(text).ok()?.timestamp(),
    };
    Some(Time(jiff::tz::Offset::UTC.to_datetime(timestamp)))
}

/// The time that `value` stands for, without the help of a pattern. None if it is absent.
fn time_of(value: &Value, args: &Args) -> Result<Option<Time>, EvalError> {
    /// How a date is written, and the other form that NiFi knows by sight.
    static KNOWN: LazyLock<Vec<DatePattern>> = LazyLock::new(|| {
        let patterns = ["EEE MMM dd HH:mm:ss zzz yyyy", "yyyy/MM/dd HH:mm:ss[.SSS]"];
        patterns.into_iter().flat_map(DatePattern::compile).collect()
    });
    match value {
        Value::Null => return Ok(None),
        Value::Date(time) | Value::Instant(time) => return Ok(Some(*time)),
        _ => {}
    }
    if let Some(number) = args.try_number(value)? {
        return from_millis(number.whole(args.mode())?).map(Some);
    }
    let by_pattern = |text| KNOWN.iter().find_map(|p| p.read(text, &Zone::UTC, args.mode()).ok());
    let text = value.borrowed().into_text();
    let time = timestamp(&text).or_else(|| by_pattern(trim(&text)));
    time.map(Some).ok_or_else(|| EvalError::not(value, "a time"))
}

fn zone<'a>(args: &Args<'_, 'a>) -> Result<Cow<'a, Zone>, EvalError> {
    Ok(args.try_compiled(1)?.unwrap_or(Cow::Owned(Zone::UTC)))
}

fn read<'a>(value: &Value, args: &Args<'_, 'a>, wrap: Wrap) -> EvalResult<'a> {
    let time = match value {
        Value::Text(text) if args.count() > 0 => match args.try_compiled::<DatePattern>(0)? {
            Some(pattern) => Some(pattern.read(text, &*zone(args)?, args.mode())?),
            None => None,
        },
        _ => time_of(value, args)
            .or_else(|error| if args.allows_nothing() { Ok(None) } else { Err(error) })?,
    };
    time.map_or(Ok(Value::Null), |time| wrap(time, args.mode()))
}

fn format<'a>(value: &Value, args: &Args<'_, 'a>, to_the_nanosecond: bool) -> EvalResult<'a> {
    let Some(time) = time_of(value, args)? else { return Ok(Value::Null) };
    let time = if to_the_nanosecond { time } else { from_millis(time.millis())? };
    let text = args.compiled::<DatePattern>(0)?.write(time, &*zone(args)?);
    text.map(Value::from).ok_or_else(|| outside_calendar(value))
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
