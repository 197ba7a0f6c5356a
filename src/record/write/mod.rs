//! Writers. An [`Encoder`] turns records into bytes on any thread, and a [`RecordWriter`] joins those
//! bytes into one output. All but JSON and XML need the [`Schema`] first.

pub(super) mod avro;
mod batches;
mod csv;
mod encoder;
mod options;
pub(super) mod parquet;
pub(super) mod xlsx;
mod xml;

use std::io::{self, Write};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use self::batches::BatchWriter;
pub(crate) use self::encoder::Encoder;
pub(crate) use self::options::ScriptWriter;
use super::{Column, Guard, Layout, Scan, Schema, unfit};
use crate::flow::Name;
use crate::model::ContentType;

/// How to write records. This is the type of a record step's `writer` property.
#[derive(Clone, Debug, JsonSchema)]
#[schemars(with = "options::Options", description = "How to write records.")]
pub struct Writer {
    format: Format,
    /// The only fields to write, in order.
    chosen: Option<Arc<[Name]>>,
    /// Whether it is a [`ScriptWriter`].
    has_own_fields: bool,
}

#[derive(Clone, Debug)]
enum Format {
    Csv(csv::Style),
    Json,
    Jsonl,
    Xml(xml::Style),
    Xlsx(xlsx::Style),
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
    Brotli,
    Lz4,
    Bzip2,
    Xz,
}

impl Writer {
    pub(crate) fn gives(&self) -> ContentType {
        match self.format {
            Format::Csv(_) => ContentType::Csv,
            Format::Json => ContentType::Json,
            Format::Jsonl => ContentType::Jsonl,
            Format::Xml(_) => ContentType::Xml,
            Format::Xlsx(_) => ContentType::Xlsx,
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

    /// This writer, for records that have other fields than its `columns`.
    pub(crate) fn without_columns(&self) -> Self {
        Self { chosen: None, ..self.clone() }
    }

    /// Its `columns`.
    pub(crate) fn chosen(&self) -> Option<&[Name]> {
        self.chosen.as_deref()
    }

    pub(crate) fn writes_json(&self) -> bool {
        matches!(self.format, Format::Json | Format::Jsonl)
    }

    /// Whether its files have a type for each column.
    pub(crate) fn needs_types(&self) -> bool {
        matches!(self.format, Format::Avro(_) | Format::Parquet(_))
    }

    /// Whether the types of the columns make any difference to its files.
    pub(crate) fn uses_types(&self) -> bool {
        self.needs_types() || matches!(self.format, Format::Xlsx(_))
    }

    /// Whether a record can be one that its format cannot hold.
    pub(crate) fn may_refuse(&self) -> bool {
        !matches!(self.format, Format::Csv(_) | Format::Json | Format::Jsonl)
    }

    /// Refuses columns with which it could write no record at all.
    pub(crate) fn check_columns(&self, schema: &Schema) -> io::Result<()> {
        if matches!(self.format, Format::Xml(_)) && schema.is_complete {
            schema.names().try_for_each(xml::check_name).map_err(unfit)?;
        }
        Ok(())
    }

    /// The part of `schema` that it writes.
    pub(crate) fn choose(&self, schema: Schema) -> Schema {
        let Some(names) = &self.chosen else { return schema };
        let column = |name: &Name| schema.columns.get(name.as_str()).cloned();
        let columns =
            names.iter().map(|it| (it.to_string(), column(it).unwrap_or(Column::UNKNOWN)));
        Schema { columns: columns.collect(), is_complete: true, ..schema }
    }

    /// A scan for what `schema` does not say.
    pub(crate) fn scan(&self, schema: &Schema) -> Scan {
        let only = Layout::new(schema.names()).ok().filter(|_| schema.is_complete);
        Scan::new(only, self.needs_types())
    }

    /// Whether each record names its own fields, so that the file has no columns.
    pub(crate) fn names_each_field(&self) -> bool {
        matches!(self.format, Format::Json | Format::Jsonl | Format::Xml(_))
    }

    pub(crate) fn encoder<'a>(&self, schema: &'a Schema) -> Encoder<'a> {
        Encoder::new(self, schema)
    }

    /// Starts one output.
    pub(crate) fn open<W: Write + Send>(
        &self,
        schema: &Schema,
        mut out: W,
    ) -> io::Result<RecordWriter<W>> {
        Ok(RecordWriter(match self.format {
            Format::Csv(style) => {
                out.write_all(&style.head(schema))?;
                Output::Plain(out)
            }
            Format::Json => Output::Array { out, is_empty: true },
            Format::Jsonl => Output::Plain(out),
            Format::Xml(ref style) => {
                out.write_all(style.head().as_bytes())?;
                Output::Enclosed { out, tail: style.tail() }
            }
            Format::Xlsx(ref style) => {
                Output::Workbook(xlsx::Workbook::new(style, schema, out)?.into())
            }
            Format::Avro(codec) => Output::Batches(BatchWriter::avro(schema, codec, out)?.into()),
            Format::Parquet(codec) => {
                Output::Batches(BatchWriter::parquet(schema, codec, out)?.into())
            }
        }))
    }
}

/// One output that is being written.
pub(crate) struct RecordWriter<W: Write + Send>(Output<W>);

enum Output<W: Write + Send> {
    Plain(W),
    Array { out: W, is_empty: bool },
    Enclosed { out: W, tail: String },
    Workbook(Box<xlsx::Workbook<W>>),
    Batches(Box<BatchWriter<W>>),
}

impl<W: Write + Send> RecordWriter<W> {
    /// Adds whole records from an [`Encoder`] with the same schema.
    pub fn push(&mut self, records: &[u8]) -> io::Result<()> {
        match (&mut self.0, records) {
            (Output::Array { out, is_empty: first @ true }, [_comma, rest @ ..]) => {
                *first = false;
                out.write_all(b"[")?;
                out.write_all(rest)
            }
            (Output::Plain(out) | Output::Array { out, .. } | Output::Enclosed { out, .. }, _) => {
                out.write_all(records)
            }
            (Output::Workbook(file), _) => file.push(records),
            (Output::Batches(file), _) => file.push(records),
        }
    }

    pub fn finish(self) -> io::Result<W> {
        match self.0 {
            Output::Plain(out) => Ok(out),
            Output::Enclosed { mut out, tail } => out.write_all(tail.as_bytes()).map(|()| out),
            Output::Workbook(file) => file.finish(),
            Output::Batches(file) => file.finish(),
            Output::Array { mut out, is_empty } => {
                out.write_all(if is_empty { b"[]\n" } else { b"\n]\n" }).map(|()| out)
            }
        }
    }
}
