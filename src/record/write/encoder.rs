//! Turns records into bytes, on any thread.

use std::sync::Arc;

use super::{Format, Writer, csv, xlsx, xml};
use crate::record::arrow::Packer;
use crate::record::{JsonKind, Layout, Record, Schema, Value, json};

pub(crate) struct Encoder<'a> {
    encoding: Encoding,
    places: Places<'a>,
    /// Whether the flow declares the columns' types in the writer, and not in the reader.
    has_own_fields: bool,
}

enum Encoding {
    /// `is_chosen` if the flow names the columns, so that JSON and XML keep to them too.
    Json {
        is_array: bool,
        is_chosen: bool,
    },
    Csv(csv::Style),
    Xml {
        style: xml::Style,
        is_chosen: bool,
    },
    Xlsx,
    Packed(Packer),
}

/// Where the columns are in a record.
struct Places<'a> {
    schema: &'a Schema,
    /// The last record's layout, and the index of each column in it.
    layout: Option<Arc<Layout>>,
    indexes: Vec<Option<usize>>,
}

impl<'a> Encoder<'a> {
    pub(super) fn new(writer: &Writer, schema: &'a Schema) -> Self {
        let is_chosen = writer.chosen.is_some();
        let encoding = match writer.format {
            Format::Json => Encoding::Json { is_array: true, is_chosen },
            Format::Jsonl => Encoding::Json { is_array: false, is_chosen },
            Format::Csv(style) => Encoding::Csv(style),
            Format::Xml(ref style) => Encoding::Xml { style: style.clone(), is_chosen },
            Format::Xlsx(_) => Encoding::Xlsx,
            Format::Avro(_) => Encoding::Packed(super::avro::packer(schema)),
            Format::Parquet(_) => Encoding::Packed(super::parquet::packer(schema)),
        };
        let places = Places { schema, layout: None, indexes: Vec::new() };
        Self { encoding, places, has_own_fields: writer.has_own_fields }
    }

    /// Appends `record`, in a form that only [`RecordWriter::push`](super::RecordWriter::push) need
    /// understand. If the record does not fit the columns, this appends nothing and says why.
    #[inline]
    pub fn push(&mut self, record: &Record, out: &mut Vec<u8>) -> Result<(), String> {
        let schema = self.places.schema;
        match &self.encoding {
            Encoding::Json { is_array, is_chosen } => {
                if *is_array {
                    out.extend_from_slice(b",\n");
                }
                if *is_chosen {
                    push_members(schema.names().zip(self.places.values(record)), out);
                } else {
                    push_object::<false>(record, out);
                }
                if !is_array {
                    out.push(b'\n');
                }
            }
            Encoding::Csv(style) => style.push_row(self.places.texts(record), out),
            Encoding::Xml { style, is_chosen: true } => {
                style.push_record(schema.names().zip(self.places.values(record)), out)?;
            }
            Encoding::Xml { style, is_chosen: false } => {
                let values = (0..record.len()).map(|at| record.value(at));
                let fields = record.layout().names().zip(values);
                style.push_record(fields.filter(|(_, it)| it.kind != JsonKind::Absent), out)?;
            }
            Encoding::Xlsx => xlsx::push_row(schema, self.places.texts(record), out)?,
            Encoding::Packed(packer) => {
                let values = self.places.values(record);
                packer.push_with_branches(values, &record.branches, out).map_err(|misfit| {
                    let is_inferred = schema.columns[misfit.column].is_inferred;
                    format!("{misfit}{}", misfit_help(is_inferred, self.has_own_fields))
                })?;
            }
        }
        Ok(())
    }
}

fn misfit_help(is_inferred: bool, has_own_fields: bool) -> String {
    let owner = if has_own_fields { "writer" } else { "reader" };
    if is_inferred {
        format!(
            "; the writer keeps the type that it chose first, so that its files read as one table. For \
             another type, write to a new folder, and either declare the field in the {owner}'s `fields` \
             or have the writer forget its columns with `flowfile state reset`"
        )
    } else if has_own_fields {
        "; change the value in the script, or give the field another type in the writer's `fields`"
            .into()
    } else {
        String::new()
    }
}

impl Places<'_> {
    #[inline]
    fn of(&mut self, record: &Record) -> &[Option<usize>] {
        let layout = record.layout();
        if !self.layout.as_ref().is_some_and(|last| Arc::ptr_eq(last, layout)) {
            self.indexes = self.schema.names().map(|name| layout.position(name)).collect();
            self.layout = Some(layout.clone());
        }
        &self.indexes
    }

    /// What `record` has for each column.
    #[inline]
    fn values<'r>(&'r mut self, record: &'r Record) -> impl Iterator<Item = Value<'r>> {
        self.of(record).iter().map(|index| index.map(|at| record.value(at)).unwrap_or_default())
    }

    /// The same, for a format that has only text.
    #[inline]
    fn texts<'r>(&'r mut self, record: &'r Record) -> impl Iterator<Item = (JsonKind, &'r str)> {
        self.of(record).iter().map(|index| match index.map(|at| &record.cells[at]) {
            Some(cell) => (cell.kind, record.text(&cell.text)),
            None => (JsonKind::Absent, ""),
        })
    }
}

fn push_members<'v>(members: impl Iterator<Item = (&'v str, Value<'v>)>, out: &mut Vec<u8>) {
    out.push(b'{');
    for (number, (name, Value { kind, text, json })) in members.enumerate() {
        if number > 0 {
            out.push(b',');
        }
        json::push_string(name, out);
        out.push(b':');
        json::push_value(kind, text.as_bytes(), json.as_bytes(), out);
    }
    out.push(b'}');
}

#[inline]
fn push_object<const ABSENT_IS_NULL: bool>(record: &Record, out: &mut Vec<u8>) {
    let start = out.len();
    for (key, cell) in record.layout().keys.iter().zip(&record.cells) {
        if ABSENT_IS_NULL || cell.kind != JsonKind::Absent {
            out.extend_from_slice(key);
            if cell.json.is_empty() {
                json::push_value(cell.kind, record.bytes(&cell.text), &[], out);
            } else {
                out.extend_from_slice(record.bytes(&cell.json));
            }
        }
    }
    // Each key comes with a comma in front, and the first needs a brace there.
    match out.get_mut(start) {
        Some(comma) => *comma = b'{',
        None => out.push(b'{'),
    }
    out.push(b'}');
}

impl Record<'_> {
    /// Appends it as one JSON object that has every field of its layout.
    pub fn push_json(&self, out: &mut Vec<u8>) {
        push_object::<true>(self, out);
    }

    /// It as one JSON object.
    pub fn to_json(&self) -> String {
        let mut out = Vec::new();
        push_object::<false>(self, &mut out);
        String::from_utf8_lossy(&out).into()
    }
}
