//! Arrow's values of a fixed width, from and to their texts.

use std::io::Write;

use arrow_array::cast::AsArray;
use arrow_array::types::{self, DecimalType, IntervalDayTime, IntervalMonthDayNano};
use arrow_array::{Array, ArrowPrimitiveType, downcast_integer_array, downcast_temporal_array};
use arrow_buffer::ToByteSlice;
use arrow_cast::parse::parse_decimal;
use arrow_schema::{DataType, IntervalUnit, TimeUnit};
use bigdecimal::BigDecimal;

use crate::model::time::{DAY, Moment, SECOND, time_of_day, time_of_day_text};
use crate::model::{AttrType, Digits, USUAL_PRECISION, fits_float};
use crate::record::JsonKind;

type Half = <types::Float16Type as ArrowPrimitiveType>::Native;

pub(super) const MILLI: i128 = SECOND / 1000;

/// Appends the bytes of `text` as an array of type `ty` holds them. `None` if they cannot be exact.
pub(super) fn pack(ty: &DataType, text: &str, out: &mut Vec<u8>) -> Option<()> {
    fn put<T: ToByteSlice>(value: T, out: &mut Vec<u8>) {
        out.extend_from_slice(value.to_byte_slice());
    }
    let whole = match ty {
        DataType::Float16 => {
            let number: f32 = float_in(text)?;
            let half = Half::from_f32(number);
            return (half.to_f32() == number || number.is_nan()).then(|| put(half, out));
        }
        DataType::Float32 => return float_in(text).map(|it| put(it, out)),
        DataType::Float64 => {
            let is_exact = || AttrType::Float.admits(text) && fits_float(text);
            let number = text.parse::<f64>().ok().filter(|it| is_written(*it, text) || is_exact());
            return number.map(|it| put(it, out));
        }
        DataType::Decimal128(precision, scale) => {
            return scaled::<types::Decimal128Type>(text, *precision, *scale)
                .map(|it| put(it, out));
        }
        DataType::Decimal256(precision, scale) => {
            return scaled::<types::Decimal256Type>(text, *precision, *scale)
                .map(|it| put(it, out));
        }
        DataType::Interval(IntervalUnit::MonthDayNano) => {
            let (months, days, nanos) = read_interval(text)?;
            let (months, days) = (months.try_into().ok()?, days.try_into().ok()?);
            put(IntervalMonthDayNano::new(months, days, nanos.try_into().ok()?), out);
            return Some(());
        }
        DataType::Interval(IntervalUnit::DayTime) => {
            let (0, days, nanos) = read_interval(text)? else { return None };
            let millis = exactly(nanos, MILLI)?.try_into().ok()?;
            put(IntervalDayTime::new(days.try_into().ok()?, millis), out);
            return Some(());
        }
        DataType::Interval(IntervalUnit::YearMonth) => {
            let (months, 0, 0) = read_interval(text)? else { return None };
            months.into()
        }
        DataType::Duration(_) => {
            let (0, 0, nanos) = read_interval(text)? else { return None };
            exactly(nanos, unit_of(ty))?
        }
        DataType::Time32(_) | DataType::Time64(_) => exactly(time_of_day(text)?, unit_of(ty))?,
        DataType::Date32 | DataType::Date64 | DataType::Timestamp(..) => {
            let moment = Moment::read(text).filter(|it| *it == moment_of(ty, it.nanos))?;
            exactly(moment.nanos, unit_of(ty))?
        }
        // Data frames and JavaScript write the whole number 10 as `10.0` or `1e1`.
        _ => match text.parse::<i64>() {
            Ok(number) => number.into(),
            Err(_) => scaled::<types::Decimal128Type>(text, USUAL_PRECISION, 0)?,
        },
    };
    match (ty.is_unsigned_integer(), ty.primitive_width()?) {
        (false, 1) => put(i8::try_from(whole).ok()?, out),
        (false, 2) => put(i16::try_from(whole).ok()?, out),
        (false, 4) => put(i32::try_from(whole).ok()?, out),
        (false, _) => put(i64::try_from(whole).ok()?, out),
        (true, 1) => put(u8::try_from(whole).ok()?, out),
        (true, 2) => put(u16::try_from(whole).ok()?, out),
        (true, 4) => put(u32::try_from(whole).ok()?, out),
        (true, _) => put(u64::try_from(whole).ok()?, out),
    }
    Some(())
}

/// Appends the text of a value that is not null. `None` if it has none, such as a time past midnight.
pub(super) fn unpack(array: &dyn Array, row: usize, out: &mut Vec<u8>) -> Option<JsonKind> {
    fn at<T: ArrowPrimitiveType>(array: &dyn Array, row: usize) -> T::Native {
        array.as_primitive::<T>().value(row)
    }
    let ty = array.data_type();
    let text = match ty {
        DataType::Float16 => return float(at::<types::Float16Type>(array, row).to_f32(), out),
        DataType::Float32 => return float(at::<types::Float32Type>(array, row), out),
        DataType::Float64 => return float(at::<types::Float64Type>(array, row), out),
        DataType::Decimal128(_, scale) => {
            let unscaled = at::<types::Decimal128Type>(array, row);
            return decimal(itoa::Buffer::new().format(unscaled), *scale, out);
        }
        DataType::Decimal256(_, scale) => {
            return decimal(&at::<types::Decimal256Type>(array, row).to_string(), *scale, out);
        }
        DataType::Interval(IntervalUnit::MonthDayNano) => {
            let it = at::<types::IntervalMonthDayNanoType>(array, row);
            interval(it.months.into(), it.days.into(), it.nanoseconds.into())
        }
        DataType::Interval(IntervalUnit::DayTime) => {
            let it = at::<types::IntervalDayTimeType>(array, row);
            interval(0, it.days.into(), i128::from(it.milliseconds) * MILLI)
        }
        DataType::Interval(IntervalUnit::YearMonth) => {
            interval(at::<types::IntervalYearMonthType>(array, row).into(), 0, 0)
        }
        DataType::Duration(unit) => {
            let count = match unit {
                TimeUnit::Second => at::<types::DurationSecondType>(array, row),
                TimeUnit::Millisecond => at::<types::DurationMillisecondType>(array, row),
                TimeUnit::Microsecond => at::<types::DurationMicrosecondType>(array, row),
                TimeUnit::Nanosecond => at::<types::DurationNanosecondType>(array, row),
            };
            interval(0, 0, i128::from(count) * unit_of(ty))
        }
        _ if ty.is_integer() => {
            let mut digits = itoa::Buffer::new();
            let digits = downcast_integer_array!(array => digits.format(array.value(row)), _ => "");
            out.extend_from_slice(digits.as_bytes());
            return Some(JsonKind::Number);
        }
        _ => {
            let count = downcast_temporal_array!(
                array => i128::from(array.value(row)),
                _ => return None
            );
            match ty {
                DataType::Time32(_) | DataType::Time64(_) => time_of_day_text(count * unit_of(ty))?,
                _ => {
                    write!(out, "{}", moment_of(ty, count * unit_of(ty))).ok()?;
                    return Some(JsonKind::Text);
                }
            }
        }
    };
    out.extend_from_slice(text.as_bytes());
    Some(JsonKind::Text)
}

/// The nanoseconds in one step of a date, a time or a duration.
fn unit_of(ty: &DataType) -> i128 {
    let (DataType::Time32(unit)
    | DataType::Time64(unit)
    | DataType::Timestamp(unit, _)
    | DataType::Duration(unit)) = ty
    else {
        return if *ty == DataType::Date32 { DAY } else { MILLI };
    };
    match unit {
        TimeUnit::Second => SECOND,
        TimeUnit::Millisecond => MILLI,
        TimeUnit::Microsecond => 1000,
        TimeUnit::Nanosecond => 1,
    }
}

fn moment_of(ty: &DataType, nanos: i128) -> Moment {
    let has_time = matches!(ty, DataType::Timestamp(..));
    Moment { nanos, has_time, has_offset: matches!(ty, DataType::Timestamp(_, Some(_))) }
}

pub(super) fn exactly(nanos: i128, unit: i128) -> Option<i128> {
    (nanos % unit == 0).then_some(nanos / unit)
}

/// Whether `text` is how [`float`] writes `number`, which is the quickest way to know that it fits.
fn is_written(number: f64, text: &str) -> bool {
    let mut written = std::io::Cursor::new([0; 32]);
    serde_json::to_writer(&mut written, &number).is_ok()
        && written.get_ref()[..written.position() as usize] == *text.as_bytes()
}

/// The 32-bit float that `text` is, either exactly or as its shortest digits.
fn float_in(text: &str) -> Option<f32> {
    let number: f32 = text.parse().ok().filter(|_| AttrType::Float.admits(text))?;
    let wide: f64 = text.parse().ok()?;
    let is_same = f64::from(number) == wide
        || number.is_nan()
        || serde_json::to_string(&number).is_ok_and(|shortest| shortest.parse() == Ok(wide));
    is_same.then_some(number)
}

/// `text` times ten to the `scale`, unless that needs rounding or has too many digits.
fn scaled<T: DecimalType>(text: &str, precision: u8, scale: i8) -> Option<T::Native> {
    let is_exact = i64::from(Digits::of(text)?.fraction) <= i64::from(scale.max(0));
    parse_decimal::<T>(text, precision, scale).ok().filter(|_| is_exact)
}

fn decimal(unscaled: &str, scale: i8, out: &mut Vec<u8>) -> Option<JsonKind> {
    let start = out.len();
    out.extend_from_slice(unscaled.as_bytes());
    let first = start + usize::from(out[start] == b'-');
    let places = usize::from(scale.unsigned_abs());
    if scale > 0 {
        let zeros = (places + 1).saturating_sub(out.len() - first);
        out.splice(first..first, std::iter::repeat_n(b'0', zeros));
        out.insert(out.len() - places, b'.');
    } else if out[first] != b'0' {
        out.resize(out.len() + places, b'0');
    }
    Some(JsonKind::Number)
}

/// JSON has no number for what is not finite, so that is text.
fn float<F: serde::Serialize + Into<f64> + Copy>(number: F, out: &mut Vec<u8>) -> Option<JsonKind> {
    match number.into() {
        finite if finite.is_finite() => {
            serde_json::to_writer(out, &number).ok().and(Some(JsonKind::Number))
        }
        other => write!(out, "{other}").ok().and(Some(JsonKind::Text)),
    }
}

/// An ISO 8601 duration, in which each part has its own sign: `P1M-2DT3.5S`.
pub(super) fn interval(months: i64, days: i64, nanos: i128) -> String {
    let mut text = String::from("P");
    for (count, unit) in [(months, 'M'), (days, 'D')].into_iter().filter(|it| it.0 != 0) {
        text += &format!("{count}{unit}");
    }
    if nanos != 0 || text == "P" {
        let seconds = BigDecimal::new(nanos.into(), SECOND.ilog10().into()).normalized();
        text += &format!("T{}S", seconds.to_plain_string());
    }
    text
}

/// The months, days and nanoseconds in what [`interval`] wrote.
pub(super) fn read_interval(text: &str) -> Option<(i64, i64, i128)> {
    let text = text.strip_prefix('P')?;
    let (date, seconds) = text.split_once('T').unwrap_or((text, "0S"));
    let (months, date) = date.split_once('M').unwrap_or(("0", date));
    let days = if date.is_empty() { "0" } else { date.strip_suffix('D')? };
    let places = SECOND.ilog10() as i8;
    let nanos =
        scaled::<types::Decimal128Type>(seconds.strip_suffix('S')?, USUAL_PRECISION, places)?;
    Some((months.parse().ok()?, days.parse().ok()?, nanos))
}
