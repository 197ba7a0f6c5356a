//! Values that a file stores in a form for which Arrow has no exact type.
//!
//! A field with a form is only for a reader or a writer. It never appears in a `Schema`.

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_schema::{DataType, Field, Metadata};

use super::pack::PRESENT;
use super::scalar::{MILLI, exactly, interval, read_interval};
use crate::model::time::{DAY, Moment};

const KEY: &str = "flowfile:form";
const MICRO: i128 = 1000;
const MICROS_IN_DAY: i64 = (DAY / MICRO) as i64;
/// The start of 1970, in microseconds since the first Julian day.
const JULIAN_1970: i64 = 2_440_588 * MICROS_IN_DAY;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::record) enum Form {
    /// Parquet's old timestamp: the nanoseconds in the day, and then the Julian day.
    Int96,
    /// Months, days and milliseconds, none of them negative.
    Interval,
    /// Sixteen bytes. `arrow-avro` would write Arrow's own UUID as text.
    Uuid,
    /// The index of a symbol. It lies in a struct, so that a union can have an `int` as well.
    Enum,
}

impl Form {
    fn name(self) -> &'static str {
        match self {
            Self::Int96 => "int96",
            Self::Interval => "interval",
            Self::Uuid => "uuid",
            Self::Enum => "enum",
        }
    }

    #[inline]
    pub fn of(field: &Field) -> Option<Self> {
        if !matches!(field.data_type(), DataType::FixedSizeBinary(_) | DataType::Struct(_)) {
            return None;
        }
        let name = field.metadata().get(KEY)?;
        let all = [Self::Int96, Self::Interval, Self::Uuid, Self::Enum];
        all.into_iter().find(|form| form.name() == name)
    }

    pub fn field(self, name: &str, is_nullable: bool) -> Field {
        let ty = match self {
            Self::Int96 | Self::Interval => DataType::FixedSizeBinary(12),
            Self::Uuid => DataType::FixedSizeBinary(16),
            Self::Enum => DataType::Struct(vec![Field::new("index", DataType::Int32, true)].into()),
        };
        Field::new(name, ty, is_nullable).with_metadata(Metadata::new().with(KEY, self.name()))
    }

    /// A file's own metadata must not pass for a form.
    pub fn take_off(mut field: Field) -> Field {
        field.metadata_mut().remove(KEY);
        field
    }

    pub fn enum_field(name: &str, symbols: &[String]) -> Field {
        let field = Self::Enum.field(name, false);
        let mut metadata = field.metadata().clone();
        for (index, symbol) in symbols.iter().enumerate() {
            metadata.insert(format!("symbol {index}"), symbol);
            metadata.insert(format!("index {symbol}"), index.to_string());
        }
        field.with_metadata(metadata)
    }

    /// What its values are, for a message.
    pub(super) fn description(self) -> &'static str {
        match self {
            Self::Int96 => "timestamps",
            Self::Interval => "intervals, which are whole milliseconds and never negative",
            Self::Uuid => "UUIDs",
            Self::Enum => "an enum's symbols",
        }
    }

    /// Appends the packed value of `text`. `None` if that cannot be exact.
    pub(super) fn pack(self, field: &Field, text: &str, out: &mut Vec<u8>) -> Option<()> {
        match self {
            Self::Int96 => {
                let nanos = Moment::read(text).filter(|it| it.has_offset)?.nanos;
                let micros = i64::try_from(nanos.div_euclid(MICRO)).ok()?;
                // Spark lets this sum overflow, and undoes that when it reads.
                let julian = micros.wrapping_add(JULIAN_1970);
                let in_day = i128::from(julian % MICROS_IN_DAY) * MICRO + nanos.rem_euclid(MICRO);
                out.extend((in_day as i64).to_le_bytes());
                out.extend(((julian / MICROS_IN_DAY) as i32).to_le_bytes());
            }
            Self::Interval => {
                let (months, days, nanos) = read_interval(text)?;
                for part in [months.into(), days.into(), exactly(nanos, MILLI)?] {
                    out.extend(u32::try_from(part).ok()?.to_le_bytes());
                }
            }
            Self::Uuid => out.extend(uuid::Uuid::try_parse(text).ok()?.as_bytes()),
            Self::Enum => {
                let index: i32 = field.metadata().get(&format!("index {text}"))?.parse().ok()?;
                out.push(PRESENT);
                out.extend(index.to_ne_bytes());
            }
        }
        Some(())
    }

    /// The text of a value that is not null.
    pub(super) fn text(self, field: &Field, array: &dyn Array, row: usize) -> Option<String> {
        let bytes = || array.as_fixed_size_binary().value(row);
        match self {
            Self::Int96 => {
                let in_day = i64::from_le_bytes(*bytes().first_chunk()?);
                let day = i32::from_le_bytes(*bytes().last_chunk()?);
                let julian = i128::from(day) * DAY + i128::from(in_day);
                let micros = (julian.div_euclid(MICRO) as i64).wrapping_sub(JULIAN_1970);
                let nanos = i128::from(micros) * MICRO + julian.rem_euclid(MICRO);
                Some(Moment { nanos, has_time: true, has_offset: true }.to_string())
            }
            Self::Interval => {
                let parts = <[[u8; 4]; 3]>::try_from(bytes().as_chunks().0).ok()?;
                let [months, days, millis] = parts.map(u32::from_le_bytes);
                Some(interval(months.into(), days.into(), i128::from(millis) * MILLI))
            }
            Self::Uuid => Some(uuid::Uuid::from_slice(bytes()).ok()?.to_string()),
            Self::Enum => {
                let index = array.as_struct().column(0).as_primitive::<Int32Type>().value(row);
                field.metadata().get(&format!("symbol {index}")).cloned()
            }
        }
    }
}
