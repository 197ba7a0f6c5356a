//! A `reader` as a flow writes it, and what is wrong with it.

use std::borrow::Cow;
use std::sync::Arc;

use encoding_rs::{Encoding, UTF_8};
use indexmap::IndexMap;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Deserializer};

use super::csv::{Dialect, NO_QUOTE};
use super::grok::Grok;
use super::pattern::{Engine, LinePattern};
use super::{Form, Format, Matcher, Reader, Reading};
use crate::expr::DateReader;
use crate::flow::read::{Here, Text};
use crate::flow::types::Attributes;
use crate::flow::{Code, Diagnostic, Name, Pattern, Size, Spanned};
use crate::model::{AttrType, Field, Fields};
use crate::record::Layout;
use crate::record::keys::{check_columns, check_keys, delimiter, lacks};
use crate::record::spelling::Spelling;

const DEFAULT_RECORD_BYTES: u64 = 4 << 20;
pub(super) const MAX_RECORD_BYTES: u64 = 256 << 20;

/// The keys that only some formats take.
const KEYS: &[(&[&str], &[&str])] = &[
    (&["delimiter", "quote", "trim", "skip_rows", "header", "columns", "infer", "nulls"], &["csv"]),
    (&["pattern"], &["regex", "grok"]),
    (&["patterns"], &["grok"]),
    (&["element"], &["xml"]),
    (&["encoding"], &["csv", "json", "jsonl", "regex", "grok", "xml"]),
];

/// How to read records.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "reader")]
struct Options {
    /// The format of the content.
    format: Spanned<Word>,
    /// Fields and their types. A record that does not keep to them is invalid.
    #[serde(default)]
    fields: Attributes,
    /// What becomes of a record with a field that `fields` does not name.
    other_fields: Option<Others>,
    /// The encoding of text that has no byte-order mark, such as `windows-1252`. By default UTF-8.
    #[schemars(with = "Option<String>")]
    encoding: Option<Here>,
    /// Whether numbers in text have a comma for their point, as in `12,5`.
    #[serde(default)]
    decimal_comma: bool,
    /// The sign between the thousands of numbers in text.
    thousands: Option<Spanned<char>>,
    /// Patterns for `timestamp` fields that are not in RFC 3339, such as `dd.MM.yyyy`.
    #[serde(default)]
    #[schemars(with = "Vec<String>")]
    date_patterns: Vec<Here>,
    /// The zone of times that `date_patterns` read without one. By default UTC.
    #[schemars(with = "Option<String>")]
    time_zone: Option<Here>,
    /// The longest record. By default 4 MiB.
    max_record_size: Option<Spanned<Size>>,
    /// CSV: the sign between cells, or `tab`. By default a comma.
    #[schemars(with = "Option<String>")]
    delimiter: Option<Here>,
    /// CSV: the sign around cells, or `none`. By default `"`.
    #[schemars(with = "Option<String>")]
    quote: Option<Here>,
    /// CSV: whether to drop the spaces around cells that are not in quotes.
    trim: Option<bool>,
    /// CSV: how many lines stand above the header.
    #[serde(default)]
    skip_rows: u64,
    /// CSV: whether there is a header. By default there is.
    header: Option<bool>,
    /// CSV: the names of the columns, in place of the header's.
    columns: Option<Spanned<Vec<Name>>>,
    /// CSV: whether a cell that spells a number, `true` or `false` as JSON does is written as one.
    #[serde(default)]
    infer: bool,
    /// CSV: the texts that stand for null, such as `""` or `NA`.
    #[serde(default)]
    nulls: Vec<String>,
    /// Regex and grok: what a line looks like.
    #[schemars(with = "Option<String>")]
    pattern: Option<Here>,
    /// Grok: patterns of your own, by name.
    #[serde(default)]
    patterns: IndexMap<String, String>,
    /// XML: the name of a record's element. By default, each child of the root is a record.
    element: Option<String>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
enum Word {
    Csv,
    Json,
    Jsonl,
    Regex,
    Grok,
    Xml,
    Avro,
    Parquet,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
enum Others {
    /// The field goes along. This is the default.
    Keep,
    /// The record is invalid.
    Reject,
}

impl<'de> Deserialize<'de> for Reader {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let here = Here::deserialize(deserializer)?;
        Ok(here.nested::<Options, D::Error>()?.compile(&here))
    }
}

impl JsonSchema for Reader {
    fn schema_name() -> Cow<'static, str> {
        "Reader".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        Options::json_schema(generator)
    }
}

impl Options {
    fn compile(self, here: &Here) -> Reader {
        let declare = |(name, typed): (&Name, &Spanned<_>)| {
            let crate::flow::types::Typed { ty, optional } = &**typed;
            (name.clone(), Field::new(ty.clone(), *optional))
        };
        let declared = self.fields.iter().map(declare).collect();
        let rejects_others = self.other_fields == Some(Others::Reject);
        let infers = self.infer;
        let nulls = self.nulls.clone();
        let mut reading = Reading { declared, rejects_others, infers, nulls, ..Reading::default() };
        let format = self.format.sure().and_then(|word| {
            check_keys(here, KEYS);
            self.format(*word, here, &mut reading)
        });
        let format = format.unwrap_or_else(|| {
            here.cx.guess();
            Format::Jsonl
        });
        let label = |text: &str| {
            let help =
                "use a name from the Encoding Standard, such as `windows-1252` or `shift_jis`";
            Encoding::for_label_no_replacement(text.as_bytes()).ok_or(Some(help.into()))
        };
        let encoding = self.encoding.as_ref().and_then(|it| it.parse("an encoding", label));
        let max_record_bytes = match self.max_record_size.as_ref().filter(|it| it.sure().is_some())
        {
            Some(size) if size.bytes() > MAX_RECORD_BYTES => {
                let message =
                    format!("`max_record_size` can be {} MiB at most", MAX_RECORD_BYTES >> 20);
                here.report(Diagnostic::error(Code::BadValue, message).at(size.span()));
                MAX_RECORD_BYTES
            }
            size => size.map_or(DEFAULT_RECORD_BYTES, |size| size.bytes()),
        } as usize;
        let encoding = encoding.unwrap_or(UTF_8);
        let spelling = self.spelling(here);
        reading.form = Form { format, encoding, max_record_bytes };
        Reader {
            reading,
            rules: Arc::default(),
            spelling,
            needed: Vec::new(),
            mentioned: Vec::new(),
        }
    }

    fn format(&self, word: Word, here: &Here, reading: &mut Reading) -> Option<Format> {
        let pattern = || self.pattern.as_ref().or_else(|| lacks(here, "pattern", "this format"));
        let text = |optional| Field::new(AttrType::String, optional);
        let (fields, engine) = match word {
            Word::Csv => return self.dialect(here, reading).map(Format::Csv),
            Word::Json => return Some(Format::Json),
            Word::Jsonl => return Some(Format::Jsonl),
            Word::Xml => return Some(Format::Xml(self.element.clone())),
            Word::Avro => return Some(Format::Avro),
            Word::Parquet => return Some(Format::Parquet),
            Word::Regex => {
                let pattern = pattern()?.read::<Spanned<Pattern>>()?;
                let regex = pattern.sure()?.regex();
                let groups =
                    regex.capture_names().enumerate().filter_map(|(at, name)| name.and(Some(at)));
                let fields =
                    pattern.groups().map(|(name, always)| (name.to_string(), text(!always)));
                (Fields::exactly(fields), Engine::Regex(Matcher::new(regex), groups.collect()))
            }
            Word::Grok => {
                let written = pattern()?;
                let grok =
                    Grok::compile(&written.text("a grok pattern", Text::Open)?, &self.patterns);
                let refuse = |why| {
                    Diagnostic::error(
                        Code::BadValue,
                        format!("`pattern` is not a grok pattern: {why}"),
                    )
                };
                let grok = grok.map_err(|why| written.report(refuse(why))).ok()?;
                let field = |name: &String| {
                    let ty = grok.types.get(name).cloned().unwrap_or(AttrType::String);
                    (name.clone(), Field { ty, ..Field::UNKNOWN })
                };
                (Fields::exactly(grok.groups.keys().map(field)), Engine::Grok(grok))
            }
        };
        let names = match fields.iter().next() {
            Some(_) => Layout::new(fields.iter().map(|(name, _)| name)),
            None => Err("it names no field, as `(?P<name>...)` does".into()),
        };
        let refuse =
            |why| Diagnostic::error(Code::BadValue, format!("`pattern` gives no records: {why}"));
        let layout = names.map_err(|why| pattern().unwrap_or(here).report(refuse(why))).ok()?;
        reading.own = Some(fields);
        Some(Format::Pattern(Arc::new(LinePattern { layout, engine }), None))
    }

    fn dialect(&self, here: &Here, reading: &mut Reading) -> Option<Dialect> {
        let delimiter = self.delimiter.as_ref().and_then(delimiter);
        let quote = |text: &str| match text.as_bytes() {
            b"none" => Ok(NO_QUOTE),
            &[sign] if sign.is_ascii_punctuation() && sign != delimiter.unwrap_or(b',') => Ok(sign),
            _ => Err(None),
        };
        let wanted = "`none`, or one sign that is not the delimiter";
        let quote = self.quote.as_ref().and_then(|it| it.parse(wanted, quote)).unwrap_or(b'"');
        let has_header = self.header != Some(false);
        reading.header_lines = self.skip_rows.saturating_add(has_header.into());
        let columns = match &self.columns {
            None if !has_header => return lacks(here, "columns", "`header: false`"),
            None => None,
            Some(columns) => {
                let names = check_columns(here, columns.sure()?);
                let named = names.iter().filter(|name| !name.is_empty());
                let field = Field::new(AttrType::String, !self.nulls.is_empty());
                let text = |name: &String| (name.clone(), field.clone());
                reading.own = Some(Fields::exactly(named.map(text)));
                Some(names)
            }
        };
        Some(Dialect {
            delimiter,
            quote,
            trim: self.trim,
            skip_rows: self.skip_rows,
            has_header,
            columns,
        })
    }

    fn spelling(&self, here: &Here) -> Spelling {
        let mut dates = DateReader::new();
        for pattern in &self.date_patterns {
            pattern.parse("a date pattern", |text| dates.add_pattern(text).map_err(Some));
        }
        if let Some(zone) = &self.time_zone {
            zone.parse("a time zone", |text| dates.set_zone(text).map_err(Some));
        }
        let point = if self.decimal_comma { ',' } else { '.' };
        if let Some(sign) =
            self.thousands.as_ref().filter(|it| ***it == point || it.is_alphanumeric())
        {
            let message = "`thousands` must be a sign other than the decimal point";
            let finding = Diagnostic::error(Code::BadValue, message).at(sign.span());
            here.report(finding.help("numbers such as `1.234,5` need `decimal_comma: true` too"));
        }
        let dates = (!self.date_patterns.is_empty()).then_some(dates);
        Spelling {
            decimal_comma: self.decimal_comma,
            thousands: self.thousands.as_deref().copied(),
            dates,
        }
    }
}
