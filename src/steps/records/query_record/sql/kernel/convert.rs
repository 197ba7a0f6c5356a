//! Changes the type of an array.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Decimal256Type, Int64Type};
use arrow_array::{
    Array, ArrayRef, ArrowPrimitiveType, BooleanArray, Int64Array, PrimitiveArray, RecordBatch,
    StringArray,
};
use arrow_cast::parse::parse_decimal;
use arrow_cast::{CastOptions, cast, cast_with_options};
use arrow_schema::{DataType, TimeUnit};
use datafusion::common::{DataFusionError, Result, exec_err};

use super::{NANOS, QUOTIENT_SCALE, digits_of};
use crate::flow::words::quoted;
use crate::model::time::{DAY, Moment, SECOND};
use crate::model::{Digits, USUAL_PRECISION};
use crate::record::Record;
use crate::record::arrow::{BatchRows, type_of};

/// The digits of `text` with the places that it is written with, if a query can compute with it.
pub fn read_number(text: &str) -> Option<Digits> {
    let most = u32::from(USUAL_PRECISION);
    let digits = Digits::of(text).filter(|it| it.whole <= most && it.fraction <= most)?;
    let places =
        text.split_once('.').map(|(_, places)| places).filter(|it| !it.contains(['e', 'E']));
    Some(digits.max(Digits { whole: 0, fraction: most.min(places.map_or(0, str::len) as u32) }))
}

/// Reads a date or a time in ISO 8601 with hyphens, so that a number such as 20240403 is neither.
pub fn read_moment(text: &str) -> Option<Moment> {
    Some(text).filter(|text| text.as_bytes().get(4) == Some(&b'-')).and_then(Moment::read)
}

pub fn read_bool(text: &str) -> Option<bool> {
    match text {
        "1" => Some(true),
        "0" => Some(false),
        _ => text.to_ascii_lowercase().parse().ok(),
    }
}

/// Whether the numbers of this type get zeros at their end that no operand had, as quotients do.
pub fn has_padded_places(ty: &DataType) -> bool {
    ty.is_decimal() && digits_of(ty).fraction >= QUOTIENT_SCALE.into()
}

/// `number`, which has a point, without the zeros at its end.
pub fn without_padding(number: &str) -> &str {
    number.trim_end_matches('0').trim_end_matches('.')
}

pub(super) fn exactly(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let from = values.data_type();
    if from.is_floating() && to.is_decimal() {
        return parse(&texts(values)?, to, false);
    }
    let converted = rounding(values, to)?;
    let is_exact = to.is_integer() || to.is_decimal();
    let has_fewer_places = from.is_floating() || digits_of(from).fraction > digits_of(to).fraction;
    if is_exact && has_fewer_places {
        let again = cast(&converted, from)?;
        if *again != **values {
            let is_changed = |row: &usize| *again.slice(*row, 1) != *values.slice(*row, 1);
            return misfit(values, (0..values.len()).find(is_changed).unwrap_or(0), to);
        }
    }
    Ok(converted)
}

/// A decimal is rounded half away from zero, and an integer takes the whole part.
pub(super) fn rounding(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    match values.data_type() {
        from if from == to => return Ok(values.clone()),
        DataType::Null | DataType::Binary => {}
        _ if *to == DataType::Utf8 => return Ok(Arc::new(texts(values)?)),
        // Arrow would divide two floats, which does not always give the nearest one.
        from if from.is_decimal() && to.is_floating() => return Ok(cast(&texts(values)?, to)?),
        _ => {}
    }
    let strict = CastOptions { safe: false, ..CastOptions::default() };
    cast_with_options(values, to, &strict).or_else(|error| {
        let lenient = cast(values, to)?;
        let row = (0..values.len()).find(|row| lenient.is_null(*row) && values.is_valid(*row));
        misfit(values, row.ok_or(error)?, to)
    })
}

fn misfit(values: &ArrayRef, row: usize, to: &DataType) -> Result<ArrayRef> {
    let value = texts(&values.slice(row, 1))?;
    let ty = type_of(&arrow_schema::Field::new("", to.clone(), true));
    exec_err!("{} does not fit the type `{ty}`", quoted(value.value(0)))
}

/// The standard text of each value.
fn texts(values: &ArrayRef) -> Result<StringArray> {
    let rows = BatchRows::new(&RecordBatch::try_from_iter([("value", values.clone())])?)?;
    let is_padded = has_padded_places(values.data_type());
    let mut texts = arrow_array::builder::StringBuilder::new();
    let mut record = Record::default();
    let mut scratch = Vec::new();
    for row in 0..rows.len() {
        record.clear();
        rows.fill(row, &mut record, &mut scratch).map_err(DataFusionError::Execution)?;
        let value = record.value(0);
        let text = if is_padded { without_padding(&value.text) } else { &value.text };
        texts.append_option(value.kind.has_value().then_some(text));
    }
    Ok(texts.finish())
}

/// Blank text is null. So is text that cannot be read, if `is_lenient`.
pub(super) fn parse(texts: &StringArray, to: &DataType, is_lenient: bool) -> Result<ArrayRef> {
    let cells = || texts.iter().map(|text| text.map(str::trim).filter(|text| !text.is_empty()));
    let fitting = |precision, scale: i8| {
        let fits =
            move |text: &&str| Digits::of(text).is_some_and(|it| it.fit(precision, scale as u8));
        cells().map(move |text| text.filter(fits))
    };
    let (parsed, wanted) = match *to {
        DataType::Decimal128(precision, scale) => {
            let read =
                |text: Option<&str>| parse_decimal::<Decimal128Type>(text?, precision, scale).ok();
            (typed::<Decimal128Type>(fitting(precision, scale).map(read), to), "a number")
        }
        DataType::Decimal256(precision, scale) => {
            let read =
                |text: Option<&str>| parse_decimal::<Decimal256Type>(text?, precision, scale).ok();
            (typed::<Decimal256Type>(fitting(precision, scale).map(read), to), "a number")
        }
        DataType::Date32 | DataType::Timestamp(..) => {
            let count = |text: Option<&str>| {
                read_moment(text?)?.nanos.div_euclid(unit_of(to)).try_into().ok()
            };
            (cast(&cells().map(count).collect::<Int64Array>(), to)?, "a date or a time in ISO 8601")
        }
        DataType::Time64(TimeUnit::Microsecond) => {
            let of_moment = |text: Option<&str>| {
                i64::try_from(read_moment(text?)?.nanos.rem_euclid(DAY) / 1000).ok()
            };
            let times = cast(&cast(&cells().collect::<StringArray>(), to)?, &DataType::Int64)?;
            let times = times.as_primitive::<Int64Type>().iter().zip(cells());
            let times = times.map(|(time, text)| time.or_else(|| of_moment(text)));
            (cast(&times.collect::<Int64Array>(), to)?, "a time in ISO 8601")
        }
        DataType::Boolean => {
            let truths = cells().map(|text| read_bool(text?)).collect::<BooleanArray>();
            (Arc::new(truths) as ArrayRef, "`true` or `false`")
        }
        _ => {
            let wanted =
                if to.is_numeric() { "a number" } else { "of the type that the query needs" };
            (cast(&cells().collect::<StringArray>(), to)?, wanted)
        }
    };
    if is_lenient || parsed.null_count() == texts.null_count() {
        return Ok(parsed);
    }
    match cells().enumerate().find(|(row, text)| text.is_some() && parsed.is_null(*row)) {
        Some((row, Some(text))) if to.is_decimal() && Digits::of(text).is_some() => {
            misfit(&(Arc::new(texts.clone()) as ArrayRef), row, to)
        }
        Some((_, Some(text))) => exec_err!("{} is not {wanted}", quoted(text)),
        _ => Ok(parsed),
    }
}

pub(super) fn nanos(moments: &ArrayRef) -> Result<ArrayRef> {
    let unit = unit_of(moments.data_type());
    let counts = cast(moments, &DataType::Int64)?;
    let counts = counts.as_primitive::<Int64Type>().iter();
    Ok(typed::<Decimal128Type>(counts.map(|count| Some(i128::from(count?) * unit)), &NANOS))
}

fn typed<T: ArrowPrimitiveType>(
    values: impl Iterator<Item = Option<T::Native>>,
    ty: &DataType,
) -> ArrayRef {
    Arc::new(values.collect::<PrimitiveArray<T>>().with_data_type(ty.clone()))
}

/// The nanoseconds in one step of a date or a timestamp.
fn unit_of(ty: &DataType) -> i128 {
    match ty {
        DataType::Timestamp(TimeUnit::Second, _) => SECOND,
        DataType::Date64 | DataType::Timestamp(TimeUnit::Millisecond, _) => 1_000_000,
        DataType::Timestamp(TimeUnit::Microsecond, _) => 1000,
        DataType::Timestamp(TimeUnit::Nanosecond, _) => 1,
        _ => DAY,
    }
}
