//! Takes from each record what its window needs. This runs on every core, and finds every reason for
//! which a record is invalid, before the state is touched.

use std::ops::Range;
use std::slice;

use super::AggregateRecord;
use super::number::{MOST_DIGITS, Number};
use super::output::{advice_for_number, field_of, has_offset, is_number};
use super::values::Function;
use crate::expr::FieldPath;
use crate::flow::words::quoted;
use crate::model::time::{Moment, time_of_day};
use crate::model::{AttrType, Fields};
use crate::processor::records::KeyFields;
use crate::record::{Record, Value};

/// A time may be this many microseconds from 1970, so that adding any durations cannot overflow.
const MOST_MICROS: i128 = 1 << 62;

/// Which fields are read, and how.
pub(super) struct Plan {
    pub group: KeyFields,
    by: Vec<FieldPath>,
    time: FieldPath,
    /// Whether the times are timestamps.
    pub has_offset: bool,
    pub measures: Vec<Measure>,
}

/// One of the `values`.
pub(super) struct Measure {
    pub function: Function,
    field: Option<FieldPath>,
    pub ty: AttrType,
    key: KeyFields,
    /// Whether the format has no way to leave a value out but an empty cell.
    is_empty_null: bool,
}

/// What one record gives to one measure. Ranges are of [`Row::bytes`].
pub(super) enum Input {
    Null,
    Counted,
    Term(Number),
    /// A packed value, and what it is compared by unless that is its text.
    Candidate(Option<Number>, Range<usize>),
    Key(Range<usize>),
}

/// The valid records of one chunk.
#[derive(Default)]
pub(super) struct Rows {
    bytes: Vec<u8>,
    /// Each one's time, group, and packed `by` values.
    heads: Vec<(i64, Range<usize>, Range<usize>)>,
    inputs: Vec<Input>,
    /// The last time that was read, in nanoseconds. Neighbours often have the same.
    last_time: Option<(String, i128)>,
}

pub(super) struct Row<'a> {
    /// In microseconds since 1970.
    pub time: i64,
    pub group: &'a [u8],
    pub by: &'a [u8],
    pub inputs: &'a [Input],
    pub bytes: &'a [u8],
}

impl Rows {
    #[inline]
    pub fn get(&self, index: usize, plan: &Plan) -> Row<'_> {
        let (time, group, by) = self.heads[index].clone();
        let width = plan.measures.len();
        let inputs = &self.inputs[index * width..][..width];
        Row { time, group: &self.bytes[group], by: &self.bytes[by], inputs, bytes: &self.bytes }
    }
}

#[inline]
fn appended(bytes: &mut Vec<u8>, append: impl FnOnce(&mut Vec<u8>)) -> Range<usize> {
    let start = bytes.len();
    append(bytes);
    start..bytes.len()
}

impl Plan {
    pub fn new(config: &AggregateRecord, read: &Fields) -> Self {
        let mut measures = Vec::new();
        for value in config.values.values() {
            let name = value.field.as_ref();
            measures.push(Measure {
                function: value.function,
                field: name.map(|name| FieldPath::dotted(name)),
                ty: name.map_or(AttrType::String, |name| field_of(read, name).ty),
                key: KeyFields::new(name.map_or(&[], slice::from_ref), read),
                is_empty_null: !config.reader.nests(),
            });
        }
        Self {
            group: KeyFields::new(&config.by, read),
            by: config.by.iter().map(|name| FieldPath::dotted(name)).collect(),
            time: FieldPath::dotted(&config.window.time),
            has_offset: has_offset(&field_of(read, &config.window.time).ty),
            measures,
        }
    }

    /// About how much memory one record takes in [`Rows`].
    pub fn row_bytes(&self) -> usize {
        (1 + self.measures.len()) * size_of::<Input>()
    }

    /// A time in microseconds, as the results have it.
    pub fn text_of(&self, micros: i64) -> String {
        let nanos = i128::from(micros) * 1000;
        Moment { nanos, has_time: true, has_offset: self.has_offset }.to_string()
    }

    /// Adds `record` to `rows`, or says why it is invalid.
    #[inline]
    pub fn add(&self, rows: &mut Rows, record: &Record) -> Result<(), String> {
        let nanos = self.time_of(record, &mut rows.last_time)?;
        let inputs = rows.inputs.len();
        for measure in &self.measures {
            match measure.input(record, nanos, &mut rows.bytes) {
                Ok(input) => rows.inputs.push(input),
                Err(reason) => {
                    rows.inputs.truncate(inputs);
                    return Err(reason);
                }
            }
        }
        let group = appended(&mut rows.bytes, |bytes| _ = self.group.push(record, bytes));
        let by = appended(&mut rows.bytes, |bytes| {
            self.by.iter().for_each(|path| record.get(path).pack(bytes));
        });
        // Dividing an `i128` is slow, and only a time after 2262 or before 1677 needs that.
        let micros = match i64::try_from(nanos) {
            Ok(nanos) => nanos.div_euclid(1000),
            Err(_) => nanos.div_euclid(1000) as i64,
        };
        rows.heads.push((micros, group, by));
        Ok(())
    }

    #[inline]
    fn time_of(&self, record: &Record, last: &mut Option<(String, i128)>) -> Result<i128, String> {
        let name = &self.time.name;
        let Value { kind, text, .. } = record.get(&self.time);
        if !kind.has_value() || text.is_empty() {
            return Err(format!("`{name}` has no value, so the record is in no window"));
        }
        if let Some((_, nanos)) = last.as_ref().filter(|(known, _)| *known == text) {
            return Ok(*nanos);
        }
        let is_usable = |moment: &Moment| {
            moment.has_offset == self.has_offset && moment.nanos.abs() < 1000 * MOST_MICROS
        };
        let Some(moment) = Moment::read(&text).filter(is_usable) else {
            return Err(not_a_timestamp(name, &text));
        };
        let (known, nanos) = last.get_or_insert_default();
        known.clear();
        known.push_str(&text);
        *nanos = moment.nanos;
        Ok(moment.nanos)
    }
}

fn not_a_timestamp(name: &str, text: &str) -> String {
    let advice = match Moment::read(text) {
        _ if Number::read(text).is_some() => advice_for_number(name),
        Some(moment) if !moment.has_offset => {
            format!("it has no zone, so give the reader `fields: {{{name}: {}}}`", moment.ty())
        }
        _ => "declare the field in the reader's `fields`, and its form in `date_patterns`".into(),
    };
    format!("`{name}` is {}, which is not a timestamp in RFC 3339; {advice}", quoted(text))
}

impl Measure {
    /// The function, the field, and how its values are compared.
    pub fn describe(&self) -> String {
        match (&self.field, self.function) {
            (None, function) => function.to_string(),
            (Some(_), Function::Distinct) => format!("distinct({})", self.key.describe()),
            (Some(path), Function::Count) => format!("count({})", path.name),
            (Some(path), function) => format!("{function}({}: {})", path.name, self.ty),
        }
    }

    #[inline]
    fn input(&self, record: &Record, nanos: i128, bytes: &mut Vec<u8>) -> Result<Input, String> {
        let Some(path) = &self.field else { return Ok(Input::Counted) };
        let value = record.get(path);
        if !value.kind.has_value() || self.is_empty_null && value.text.is_empty() {
            return Ok(Input::Null);
        }
        let rank = match self.function {
            Function::Count => return Ok(Input::Counted),
            Function::Distinct => {
                return Ok(Input::Key(appended(bytes, |bytes| _ = self.key.push(record, bytes))));
            }
            Function::Sum | Function::Mean => {
                // An empty cell is still text after a conversion to JSON.
                return Ok(match value.text.trim_ascii() {
                    "" => Input::Null,
                    text => Input::Term(self.number(path, text)?),
                });
            }
            Function::First | Function::Last => Some(Number::whole(nanos)),
            Function::Min | Function::Max => match self.ty.base() {
                ty if is_number(ty) => Some(self.number(path, &value.text)?),
                AttrType::Time => time_of_day(&value.text).map(Number::whole),
                AttrType::Date | AttrType::DateTime | AttrType::Timestamp => {
                    Moment::read(&value.text).map(|moment| Number::whole(moment.nanos))
                }
                _ => None,
            },
        };
        Ok(Input::Candidate(rank, appended(bytes, |bytes| value.pack(bytes))))
    }

    #[inline]
    fn number(&self, path: &FieldPath, text: &str) -> Result<Number, String> {
        if let Some(number) = Number::read(text) {
            return Ok(number);
        }
        let name = &path.name;
        match text.parse::<f64>() {
            Ok(float) if self.ty == AttrType::Float && !float.is_finite() => {
                Ok(Number::NotFinite(float))
            }
            Ok(_) if text.contains(|c: char| c.is_ascii_digit()) => Err(format!(
                "`{name}` has more than {MOST_DIGITS} digits before or after its point"
            )),
            _ => Err(format!("`{name}` is {}, which is not a number", quoted(text))),
        }
    }
}
