//! A `writer` as a flow writes it.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use super::csv::Style;
use super::{Compression, Format, Writer, xlsx, xml};
use crate::flow::read::Here;
use crate::flow::types::Attributes;
use crate::flow::{Code, Diagnostic, Name, Spanned};
use crate::model::{Field, Fields};
use crate::record::Guard;
use crate::record::keys::{check_columns, check_keys, delimiter};

/// The keys that only some formats take.
const KEYS: &[(&[&str], &[&str])] = &[
    (&["delimiter", "formulas", "line_end", "bom"], &["csv"]),
    (&["header"], &["csv", "xlsx"]),
    (&["sheet"], &["xlsx"]),
    (&["root", "element"], &["xml"]),
    (&["compression"], &["avro", "parquet"]),
];

/// How to write records.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "writer")]
pub(super) struct Options {
    /// The format of the content.
    format: Spanned<FormatName>,
    /// The only fields to write, in order. A field that a record lacks is null. By default, all fields.
    columns: Option<Spanned<Vec<Name>>>,
    /// ExecutePython: the types of fields that the script gives. A record that lacks such a field,
    /// or has it in another type, is invalid.
    fields: Option<Spanned<Attributes>>,
    /// CSV: the character between cells, or `tab`. By default a comma.
    #[schemars(with = "Option<String>")]
    delimiter: Option<Here>,
    /// CSV and xlsx: whether to write a header. By default `true`.
    header: Option<bool>,
    /// CSV: what to do with text that a spreadsheet would run as a formula.
    formulas: Option<Formulas>,
    /// CSV: what ends a row. By default `lf`.
    line_end: Option<LineEnd>,
    /// CSV: whether to start with a byte-order mark, which Excel needs to recognise UTF-8.
    #[serde(default)]
    bom: bool,
    /// Xlsx: the name of the sheet. By default `Sheet1`.
    #[schemars(with = "Option<String>")]
    sheet: Option<Here>,
    /// XML: the name of the root element. By default `records`.
    #[schemars(with = "Option<String>")]
    root: Option<Here>,
    /// XML: the name of each record's element. By default `record`.
    #[schemars(with = "Option<String>")]
    element: Option<Here>,
    /// Avro and Parquet: how to compress. By default `deflate` for Avro, and `snappy` for Parquet.
    /// Only Avro has `bzip2` and `xz`, and only Parquet has `brotli` and `lz4`.
    compression: Option<Spanned<Compression>>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
enum FormatName {
    Csv,
    Json,
    Jsonl,
    Xml,
    Xlsx,
    Avro,
    Parquet,
}

#[derive(PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
enum Formulas {
    /// Put `'` in front of the text, if the CSV leaves the flow. This is the default.
    Escape,
    /// Write the text unchanged.
    Raw,
}

#[derive(PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
enum LineEnd {
    Lf,
    Crlf,
}

impl<'de> Deserialize<'de> for Writer {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let here = Here::deserialize(deserializer)?;
        let options: Options = here.cx.about_content(|| here.nested())?;
        if let Some((key, _)) = here.entries().iter().find(|(key, _)| key.as_str() == "fields") {
            let message = "only the writer of ExecutePython takes `fields`";
            let finding = Diagnostic::error(Code::UnknownKey, message).at(key.span());
            here.report(finding.help("declare the fields in the `reader`"));
        }
        Ok(Self::new(&here, options))
    }
}

/// The writer of a script's records. Its `fields` are all that the checker knows of them.
#[derive(Debug, JsonSchema)]
#[schemars(with = "Writer", inline)]
pub(crate) struct ScriptWriter {
    pub writer: Writer,
    pub fields: Fields,
}

impl<'de> Deserialize<'de> for ScriptWriter {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let here = Here::deserialize(deserializer)?;
        let options: Options = here.cx.about_content(|| here.nested())?;
        let mut fields = Fields::default();
        for (name, typed) in options.fields.iter().flat_map(|it| it.iter()) {
            fields.insert(name, Field::new(typed.ty.clone(), typed.optional));
        }
        Ok(Self { writer: Writer { has_own_fields: true, ..Writer::new(&here, options) }, fields })
    }
}

impl Writer {
    fn new(here: &Here, options: Options) -> Self {
        if options.format.sure().is_some() {
            check_keys(here, KEYS);
        }
        if let Some(names) = options.columns.as_ref().and_then(Spanned::sure) {
            check_columns(here, names);
        }
        check_compression(here, &options);
        let compression = options.compression.as_deref().copied();
        let format = match *options.format {
            FormatName::Csv => Format::Csv(Style {
                delimiter: options.delimiter.as_ref().and_then(delimiter).unwrap_or(b','),
                has_header: options.header != Some(false),
                guard: if options.formulas == Some(Formulas::Raw) { Guard::Off } else { Guard::On },
                crlf: options.line_end == Some(LineEnd::Crlf),
                bom: options.bom,
            }),
            FormatName::Json => Format::Json,
            FormatName::Jsonl => Format::Jsonl,
            FormatName::Xml => Format::Xml(xml_style(here, &options)),
            FormatName::Xlsx => Format::Xlsx(xlsx::Style {
                sheet: options.sheet.as_ref().and_then(sheet_name),
                has_header: options.header != Some(false),
            }),
            FormatName::Avro => Format::Avro(compression.unwrap_or(Compression::Deflate)),
            FormatName::Parquet => Format::Parquet(compression.unwrap_or(Compression::Snappy)),
        };
        let chosen = options.columns.map(|it| it.into_inner().into());
        Self { format, chosen, has_own_fields: false }
    }
}

fn check_compression(here: &Here, options: &Options) {
    let Some(compression) = &options.compression else { return };
    let message = match (options.format.sure(), compression.sure()) {
        (Some(FormatName::Avro), Some(Compression::Brotli | Compression::Lz4)) => {
            "Avro has no such compression; use `deflate`, `snappy`, `zstd`, `bzip2`, `xz` or `none`"
        }
        (Some(FormatName::Parquet), Some(Compression::Bzip2 | Compression::Xz)) => {
            "Parquet has no such compression; use `snappy`, `zstd`, `deflate`, `brotli`, `lz4` or `none`"
        }
        _ => return,
    };
    here.report(Diagnostic::error(Code::BadValue, message).at(compression.span()));
}

fn xml_style(here: &Here, options: &Options) -> xml::Style {
    for column in options.columns.iter().filter_map(Spanned::sure).flatten() {
        if let Err(message) = xml::check_name(column) {
            here.report(Diagnostic::error(Code::BadValue, message).at(column.span()));
        }
    }
    let parse = |name: &str| {
        if xml::is_name(name) { Ok(name.into()) } else { Err(Some(xml::NAME_RULE.into())) }
    };
    let name = |key: &Option<Here>| key.as_ref().and_then(|it| it.parse("an XML name", parse));
    xml::Style {
        root: name(&options.root).unwrap_or_else(|| "records".into()),
        element: name(&options.element).unwrap_or_else(|| "record".into()),
    }
}

fn sheet_name(here: &Here) -> Option<Arc<str>> {
    let help = r"Excel takes 1 to 31 characters, none of `[]:*?/\`, and no `'` at either end";
    here.parse("the name of a sheet", |name| {
        match rust_xlsxwriter::utility::check_sheet_name(name) {
            Ok(()) => Ok(name.into()),
            Err(_) => Err(Some(help.into())),
        }
    })
}
