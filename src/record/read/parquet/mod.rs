//! Parquet files, a page of each column at a time.

mod footer;

use std::io::{self, Read, Write};
use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{ConvertedType, LogicalType, TimeUnit};
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, FileReader, Length, SerializedFileReader};
use parquet::record::reader::RowIter;
use parquet::record::{Field, Row};
use parquet::schema::types::{Type, TypePtr};

use super::Input;
use super::rows::{self, MICRO, MILLI, Meaning, Rows, close};
use crate::record::{json, unfit};

/// The most bytes in the footer, and in one page as it is stored.
const MAX_PART_BYTES: usize = 256 << 20;
/// How many values of each column are decoded at a time.
const BATCH: usize = 256;

pub(super) struct Table {
    rows: RowIter<'static>,
    schema: TypePtr,
}

/// The file that `input` is, with its footer read.
pub(super) fn file(input: &Arc<dyn Input>) -> io::Result<impl FileReader + use<>> {
    let whole = Tail { input: input.clone(), at: 0 };
    whole.check_footer().map_err(fault)?;
    SerializedFileReader::new(whole).map_err(fault)
}

impl Table {
    pub fn open(input: &Arc<dyn Input>) -> io::Result<Self> {
        let file = file(input)?;
        let schema = file.metadata().file_metadata().schema_descr().root_schema_ptr();
        Ok(Self { rows: RowIter::from_file_into(Box::new(file)).with_batch_size(BATCH), schema })
    }

    /// The places of the fields that are timestamps.
    pub fn timestamps(&self) -> Vec<usize> {
        let is_timestamp = |ty: &Type| {
            matches!(meaning(ty), Some(Meaning::Timestamp { is_utc: true, .. }))
                || ty.is_primitive() && ty.get_physical_type() == parquet::basic::Type::INT96
        };
        members(&self.schema)
            .iter()
            .enumerate()
            .filter(|(_, ty)| is_timestamp(ty))
            .map(|(at, _)| at)
            .collect()
    }
}

impl Rows for Table {
    fn push(&mut self, out: &mut Vec<u8>, _: usize) -> io::Result<bool> {
        let Some(row) = self.rows.next() else { return Ok(false) };
        push_row(&row.map_err(fault)?, &self.schema, out).map(|()| true)
    }
}

fn push_row(row: &Row, ty: &Type, out: &mut Vec<u8>) -> io::Result<()> {
    out.push(b'{');
    for (at, (name, field)) in row.get_column_iter().enumerate() {
        json::push_string(name, out);
        out.push(b':');
        push(field, member(ty, at), out)?;
        out.push(b',');
    }
    close(b'}', out);
    Ok(())
}

/// The crate's values leave out what the newer logical types say, so `ty` goes along.
fn push(field: &Field, ty: &Type, out: &mut Vec<u8>) -> io::Result<()> {
    let logical = ty.get_basic_info().logical_type_ref();
    let mut whole =
        |number: i64, usual| rows::push_whole(number, meaning(ty).unwrap_or(usual), out);
    match field {
        Field::Int(number) => whole((*number).into(), Meaning::Number),
        Field::Long(number) => whole(*number, Meaning::Number),
        Field::Date(days) => whole((*days).into(), Meaning::Date),
        Field::TimeMillis(time) => whole((*time).into(), Meaning::TimeOfDay { unit: MILLI }),
        Field::TimeMicros(time) => whole(*time, Meaning::TimeOfDay { unit: MICRO }),
        Field::TimestampMillis(time) => {
            whole(*time, Meaning::Timestamp { unit: MILLI, is_utc: true })
        }
        Field::TimestampMicros(time) => {
            whole(*time, Meaning::Timestamp { unit: MICRO, is_utc: true })
        }
        Field::Null
        | Field::Bool(_)
        | Field::Byte(_)
        | Field::Short(_)
        | Field::UByte(_)
        | Field::UShort(_)
        | Field::UInt(_)
        | Field::ULong(_) => write!(out, "{field}")?,
        Field::Float16(number) => rows::push_float(number.to_f32(), out)?,
        Field::Float(number) => rows::push_float(*number, out)?,
        Field::Double(number) => rows::push_float(*number, out)?,
        Field::Decimal(number) => rows::push_decimal(number.data(), number.scale() as usize, out)?,
        Field::Str(text) => {
            rows::push_text(text, ty.get_basic_info().converted_type() == ConvertedType::JSON, out)
        }
        Field::Bytes(bytes) => {
            rows::push_bytes(bytes.data(), logical == Some(&LogicalType::Uuid), out)
        }
        Field::Group(row) => push_row(row, ty, out)?,
        Field::ListInternal(list) => {
            out.push(b'[');
            for element in list.elements() {
                push(element, element_of(ty, element), out)?;
                out.push(b',');
            }
            close(b']', out);
        }
        Field::MapInternal(map) => {
            out.push(b'{');
            for (key, value) in map.entries() {
                let (entry, mut name) = (member(ty, 0), Vec::new());
                push(key, member(entry, 0), &mut name)?;
                if name.starts_with(b"\"") {
                    out.append(&mut name)
                } else {
                    json::push_string(name, out)
                }
                out.push(b':');
                push(value, member(entry, 1), out)?;
                out.push(b',');
            }
            close(b'}', out);
        }
    }
    Ok(())
}

fn members(ty: &Type) -> &[TypePtr] {
    if ty.is_group() { ty.get_fields() } else { &[] }
}

fn member(ty: &Type, at: usize) -> &Type {
    members(ty).get(at).map_or(ty, |member| member)
}

/// A list is mostly a group around a repeated group around its element. Older files leave out
/// either group.
fn element_of<'t>(list: &'t Type, element: &Field) -> &'t Type {
    if list.get_basic_info().converted_type() != ConvertedType::LIST {
        return list;
    }
    let repeated = member(list, 0);
    match (members(repeated), element) {
        ([only], Field::Group(_)) if !only.is_group() => repeated,
        ([only], _) => only,
        _ => repeated,
    }
}

fn meaning(ty: &Type) -> Option<Meaning> {
    let nanos = |unit: &TimeUnit| match unit {
        TimeUnit::MILLIS => MILLI,
        TimeUnit::MICROS => MICRO,
        TimeUnit::NANOS => 1,
    };
    match ty.get_basic_info().logical_type_ref()? {
        LogicalType::Time(time) => Some(Meaning::TimeOfDay { unit: nanos(&time.unit) }),
        LogicalType::Timestamp(time) => {
            Some(Meaning::Timestamp { unit: nanos(&time.unit), is_utc: time.is_adjusted_to_u_t_c })
        }
        _ => None,
    }
}

pub(super) fn fault(error: ParquetError) -> io::Error {
    let why = match error {
        // What the input itself failed with is no verdict on the data.
        ParquetError::External(inner) => match inner.downcast::<io::Error>() {
            Ok(error) if error.kind() == io::ErrorKind::Other => return *error,
            Ok(error) => error.to_string(),
            Err(other) => other.to_string(),
        },
        ParquetError::General(why) => why,
        other => other.to_string(),
    };
    unfit(format!("the content cannot be read as Parquet: {why}"))
}

/// The input from some place on.
struct Tail {
    input: Arc<dyn Input>,
    at: u64,
}

impl Tail {
    fn check_footer(&self) -> Result<(), ParquetError> {
        let refuse = |why: &str| ParquetError::General(why.into());
        let end = self.len().saturating_sub(8);
        let [a, b, c, d, b'P', b'A', b'R', b'1'] = self.get_bytes(end, 8)?[..] else {
            return Err(refuse("it does not end in `PAR1`"));
        };
        let length = u32::from_le_bytes([a, b, c, d]);
        match footer::is_shallow(
            &self.get_bytes(end.saturating_sub(length.into()), length as usize)?,
        ) {
            Some(true) => Ok(()),
            Some(false) => Err(refuse(&json::too_deep())),
            None => Err(refuse("its footer is damaged")),
        }
    }
}

impl Read for Tail {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.input.read_from(self.at).read(out).inspect(|length| self.at += *length as u64)
    }
}

impl Length for Tail {
    fn len(&self) -> u64 {
        self.input.size()
    }
}

impl ChunkReader for Tail {
    type T = io::BufReader<Self>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(io::BufReader::new(Self { input: self.input.clone(), at: start }))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        if length > MAX_PART_BYTES || start.saturating_add(length as u64) > self.len() {
            let why = format!("a part lies past the end, or is above {} MiB", MAX_PART_BYTES >> 20);
            return Err(ParquetError::General(why));
        }
        let mut bytes = vec![0; length];
        self.input.read_from(start).read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}
