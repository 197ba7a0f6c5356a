//! Parquet files, a page of each column at a time.

mod footer;
mod pages;
mod runs;
mod thrift;
mod weigh;

use std::io::{self, Read, Write};
use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{ConvertedType, LogicalType, TimeUnit};
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, FileReader, Length, SerializedFileReader};
use parquet::record::reader::{ReaderIter, TreeBuilder};
use parquet::record::{Field, Row};
use parquet::schema::types::{Type, TypePtr};

use self::weigh::GroupError;
use super::Input;
use super::rows::{self, MICRO, MILLI, Meaning, Rows, close};
use crate::record::{json, unfit};

/// The most bytes in the footer, and in one page, packed or not.
const MAX_PART_BYTES: usize = 256 << 20;

pub(super) struct ParquetFile {
    whole: InputAt,
    file: Box<dyn FileReader>,
    schema: TypePtr,
    /// Those of the row group that is being read.
    rows: Option<ReaderIter>,
    next_group: usize,
}

/// The file that `input` is, with its footer read.
pub(super) fn file(input: &Arc<dyn Input>) -> io::Result<impl FileReader + use<>> {
    let whole = InputAt { input: input.clone(), at: 0 };
    whole.check_footer().map_err(unreadable)?;
    SerializedFileReader::new(whole).map_err(unreadable)
}

impl ParquetFile {
    pub fn open(input: &Arc<dyn Input>) -> io::Result<Self> {
        let whole = InputAt { input: input.clone(), at: 0 };
        let file = Box::new(file(input)?);
        let schema = file.metadata().file_metadata().schema_descr().root_schema_ptr();
        Ok(Self { whole, file, schema, rows: None, next_group: 0 })
    }

    fn open_group(&self, max_record_bytes: usize) -> Result<ReaderIter, GroupError> {
        let group = self.file.get_row_group(self.next_group)?;
        if group.num_columns() == 0 && group.metadata().num_rows() != 0 {
            return Err(ParquetError::General("it has rows, but no columns".into()).into());
        }
        let batch = weigh::batch_size(&self.whole, &*group, max_record_bytes)?;
        let schema = group.metadata().schema_descr_ptr();
        Ok(TreeBuilder::new().with_batch_size(batch).as_iter(schema, &*group)?)
    }
}

impl Rows for ParquetFile {
    fn push(&mut self, out: &mut Vec<u8>, limit: usize) -> io::Result<bool> {
        let max = limit - out.len();
        loop {
            if let Some(row) = self.rows.as_mut().and_then(Iterator::next) {
                return push_row(&row.map_err(unreadable)?, &self.schema, out, limit)
                    .map(|()| true);
            } else if self.next_group == self.file.num_row_groups() {
                return Ok(false);
            }
            self.rows = None;
            self.rows = Some(self.open_group(max).map_err(|error| match error {
                GroupError::Unreadable(error) => unreadable(error),
                GroupError::TooLong(index) => {
                    let earlier = &self.file.metadata().row_groups()[..self.next_group];
                    let earlier: u64 = earlier.iter().map(|it| it.num_rows() as u64).sum();
                    rows::too_long(earlier + index + 1, max)
                }
            })?);
            self.next_group += 1;
        }
    }
}

fn push_row(row: &Row, ty: &Type, out: &mut Vec<u8>, limit: usize) -> io::Result<()> {
    out.push(b'{');
    for (at, (name, field)) in row.get_column_iter().enumerate() {
        json::push_string(name, out);
        out.push(b':');
        push(field, member(ty, at), out, limit)?;
        out.push(b',');
    }
    close(b'}', out);
    Ok(())
}

/// The crate's values leave out what the newer logical types say, so `ty` goes along.
fn push(field: &Field, ty: &Type, out: &mut Vec<u8>, limit: usize) -> io::Result<()> {
    let len = match field {
        Field::Str(text) => text.len(),
        Field::Bytes(bytes) => bytes.len(),
        _ => 0,
    };
    if out.len() + len > limit {
        return Err(unfit("a value is longer than the reader's `max_record_size`"));
    }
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
        Field::Group(row) => push_row(row, ty, out, limit)?,
        Field::ListInternal(list) => {
            out.push(b'[');
            for element in list.elements() {
                push(element, element_of(ty, element), out, limit)?;
                out.push(b',');
            }
            close(b']', out);
        }
        Field::MapInternal(map) => {
            out.push(b'{');
            for (key, value) in map.entries() {
                let entry = member(ty, 0);
                let mut name = Vec::new();
                push(key, member(entry, 0), &mut name, limit)?;
                if name.starts_with(b"\"") {
                    out.append(&mut name)
                } else {
                    json::push_string(name, out)
                }
                out.push(b':');
                push(value, member(entry, 1), out, limit)?;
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

pub(super) fn unreadable(error: ParquetError) -> io::Error {
    let why = match error {
        // The store's own error does not mean that the data is bad.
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

/// The input, from an offset on.
struct InputAt {
    input: Arc<dyn Input>,
    at: u64,
}

impl InputAt {
    fn check_footer(&self) -> Result<(), ParquetError> {
        let refuse = |why: &str| ParquetError::General(why.into());
        let end = self.len().saturating_sub(8);
        let [a, b, c, d, b'P', b'A', b'R', b'1'] = self.get_bytes(end, 8)?[..] else {
            return Err(refuse("it does not end in `PAR1`"));
        };
        let length = u32::from_le_bytes([a, b, c, d]);
        let footer = self.get_bytes(end.saturating_sub(length.into()), length as usize)?;
        footer::check(&footer).map_err(ParquetError::General)
    }
}

impl Read for InputAt {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.input.read_from(self.at).read(out).inspect(|length| self.at += *length as u64)
    }
}

impl Length for InputAt {
    fn len(&self) -> u64 {
        self.input.size()
    }
}

impl ChunkReader for InputAt {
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

pub(super) fn open<'a>(
    input: &'a std::sync::Arc<dyn super::Input>,
    rules: std::sync::Arc<super::Rules>,
    max_record_bytes: usize,
) -> io::Result<super::Source<'a>> {
    let chunks = Box::new(super::rows::Numbered::new(ParquetFile::open(input)?, max_record_bytes));
    let parser = super::Parser { syntax: super::Syntax::Converted, rules, max_record_bytes };
    Ok(super::Source { chunks, parser, schema: None })
}
