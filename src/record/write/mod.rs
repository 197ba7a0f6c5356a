//! Writers. An [`Encoder`] turns records into bytes on any thread, and a [`RecordWriter`] joins those
//! bytes into one output. All but JSON need the [`Columns`] first.

pub(super) mod avro;
mod columns;
mod csv;
mod options;
mod parquet;

use std::io::{self, Write};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

pub(crate) use self::columns::Columns;
use super::{Guard, Kind, Layout, Record, Value, json, unfit};
use crate::flow::Name;
use crate::model::ContentType;

/// How to write records. This is the type of a record step's `writer` property.
#[derive(Clone, Debug, JsonSchema)]
#[schemars(with = "options::Options", description = "How to write records.")]
pub struct Writer {
    format: Format,
    /// The only fields to write, in order.
    chosen: Option<Arc<[Name]>>,
}

#[derive(Clone, Copy, Debug)]
enum Format {
    Csv(csv::Style),
    Json,
    Jsonl,
    Avro(Compression),
    Parquet(Compression),
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
pub(super) enum Compression {
    None,
    Deflate,
    Snappy,
    Zstd,
}

impl Writer {
    pub(crate) fn gives(&self) -> ContentType {
        match self.format {
            Format::Csv(_) => ContentType::Csv,
            Format::Json => ContentType::Json,
            Format::Jsonl => ContentType::Jsonl,
            Format::Avro(_) => ContentType::Avro,
            Format::Parquet(_) => ContentType::Parquet,
        }
    }

    /// Its delimiter, if it writes CSV that is to be guarded against formulas.
    pub(crate) fn guarded_delimiter(&self) -> Option<u8> {
        match self.format {
            Format::Csv(style) if style.guard != Guard::Off => Some(style.delimiter),
            _ => None,
        }
    }

    pub(crate) fn with_guard(&self, guard: Guard) -> Self {
        let mut writer = self.clone();
        if let Format::Csv(style) = &mut writer.format {
            style.guard = guard;
        }
        writer
    }

    /// Its `columns`.
    pub(crate) fn chosen(&self) -> Option<&[Name]> {
        self.chosen.as_deref()
    }

    /// The columns to start from. `layout` is given if all the records have the same one.
    pub(crate) fn columns(&self, layout: Option<&Layout>) -> Columns {
        match (&self.chosen, layout) {
            (Some(names), _) => Columns::fixed(names.iter().map(|name| name.as_str())),
            (None, Some(layout)) => Columns::fixed(layout.names()),
            (None, None) => Columns::default(),
        }
    }

    /// Whether `columns` must see every record before any is written.
    pub(crate) fn needs_scan(&self, columns: &Columns) -> bool {
        match self.format {
            Format::Csv(_) => !columns.is_fixed,
            Format::Json | Format::Jsonl => false,
            Format::Avro(_) | Format::Parquet(_) => true,
        }
    }

    pub(crate) fn encoder<'a>(&self, columns: &'a Columns) -> Encoder<'a> {
        let is_chosen = self.chosen.is_some();
        Encoder { format: self.format, is_chosen, columns, layout: None, places: Vec::new() }
    }

    /// Starts one output.
    pub(crate) fn open<W: Write + Send>(
        &self,
        columns: &Columns,
        mut out: W,
    ) -> io::Result<RecordWriter<W>> {
        Ok(RecordWriter(match self.format {
            Format::Csv(style) => {
                out.write_all(&style.head(columns))?;
                Output::Plain(out)
            }
            Format::Json => Output::Array { out, is_empty: true },
            Format::Jsonl => Output::Plain(out),
            Format::Avro(codec) => {
                Output::Avro(avro::Container::start(avro::schema(columns)?.as_bytes(), codec, out)?)
            }
            Format::Parquet(codec) => {
                Output::Parquet(Box::new(parquet::ParquetWriter::new(columns, codec, out)?))
            }
        }))
    }
}

pub(crate) struct Encoder<'a> {
    format: Format,
    /// Whether the flow names the columns, so that JSON keeps to them too.
    is_chosen: bool,
    columns: &'a Columns,
    /// The last record's layout, and the index of each column in it.
    layout: Option<Arc<Layout>>,
    places: Vec<Option<usize>>,
}

impl Encoder<'_> {
    /// Appends `record`, in a form that only [`RecordWriter::push`] need understand.
    #[inline]
    pub fn push(&mut self, record: &Record, out: &mut Vec<u8>) -> io::Result<()> {
        match self.format {
            Format::Jsonl => {
                self.push_json(record, out);
                out.push(b'\n');
            }
            Format::Json => {
                out.extend_from_slice(b",\n");
                self.push_json(record, out);
            }
            Format::Csv(style) => style.push_row(self.cells(record)?, out),
            Format::Avro(_) | Format::Parquet(_) => {
                let kinds = self.columns.iter().map(|(_, kind)| kind);
                avro::push_record(kinds, self.cells(record)?, out)?;
            }
        }
        Ok(())
    }

    #[inline]
    fn push_json(&self, record: &Record, out: &mut Vec<u8>) {
        if !self.is_chosen {
            return push_object(record, out);
        }
        out.push(b'{');
        for (number, (name, _)) in self.columns.iter().enumerate() {
            if number > 0 {
                out.push(b',');
            }
            json::push_string(name, out);
            out.push(b':');
            let value = record.layout().position(name).map(|at| record.value(at));
            let Value { kind, text, json } = value.unwrap_or_default();
            json::push_value(kind, text.as_bytes(), json.as_bytes(), out);
        }
        out.push(b'}');
    }

    /// The kind and the text of what `record` has for each column.
    #[inline]
    fn cells<'r>(
        &'r mut self,
        record: &'r Record,
    ) -> io::Result<impl Iterator<Item = (Kind, &'r str)>> {
        let layout = record.layout();
        if !self.layout.as_ref().is_some_and(|last| Arc::ptr_eq(last, layout)) {
            self.places = self.columns.iter().map(|(name, _)| layout.position(name)).collect();
            if !self.columns.is_fixed && self.places.iter().flatten().count() < layout.len() {
                return Err(unfit("the records changed between two reads of the input"));
            }
            self.layout = Some(layout.clone());
        }
        Ok(self.places.iter().map(|place| match place.map(|at| &record.cells[at]) {
            Some(cell) => (cell.kind, record.text(&cell.text)),
            None => (Kind::Absent, ""),
        }))
    }
}

#[inline]
fn push_object(record: &Record, out: &mut Vec<u8>) {
    let start = out.len();
    for (key, cell) in record.layout().keys.iter().zip(&record.cells) {
        if cell.kind != Kind::Absent {
            out.extend_from_slice(key);
            json::push_value(cell.kind, record.bytes(&cell.text), record.bytes(&cell.json), out);
        }
    }
    // Each key comes with a comma in front, and the first needs a brace there.
    match out.get_mut(start) {
        Some(comma) => *comma = b'{',
        None => out.push(b'{'),
    }
    out.push(b'}');
}

/// One output that is being written.
pub(crate) struct RecordWriter<W: Write + Send>(Output<W>);

enum Output<W: Write + Send> {
    Plain(W),
    Array { out: W, is_empty: bool },
    Avro(avro::Container<W>),
    Parquet(Box<parquet::ParquetWriter<W>>),
}

impl<W: Write + Send> RecordWriter<W> {
    /// Adds whole records from an [`Encoder`] with the same columns.
    pub fn push(&mut self, records: &[u8]) -> io::Result<()> {
        match (&mut self.0, records) {
            (Output::Array { out, is_empty: first @ true }, [_comma, rest @ ..]) => {
                *first = false;
                out.write_all(b"[")?;
                out.write_all(rest)
            }
            (Output::Plain(out) | Output::Array { out, .. }, _) => out.write_all(records),
            (Output::Avro(file), _) => file.push(records),
            (Output::Parquet(file), _) => file.push(records),
        }
    }

    pub fn finish(self) -> io::Result<W> {
        match self.0 {
            Output::Plain(out) => Ok(out),
            Output::Avro(file) => file.finish(),
            Output::Parquet(file) => file.finish(),
            Output::Array { mut out, is_empty } => {
                out.write_all(if is_empty { b"[]\n" } else { b"\n]\n" }).map(|()| out)
            }
        }
    }
}
