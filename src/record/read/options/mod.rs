//! A `reader` as a flow writes it, and what is wrong with it.

mod tables;

use std::num::NonZeroU16;
use std::sync::Arc;

use encoding_rs::{Encoding, UTF_8};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use super::descent::RecordsPath;
use super::grok::Grok;
use super::pattern::{Engine, LinePattern};
use super::xlsx::Sheet;
use super::{Form, Format, Matcher, Reader, Reading, ShortRows};
use crate::expr::DateReader;
use crate::flow::read::{Here, Text};
use crate::flow::types::{Attributes, Typed};
use crate::flow::{Code, Diagnostic, Name, Pattern, Size, Spanned};
use crate::model::{AttrType, Field, Fields};
use crate::record::Layout;
use crate::record::keys::{check_keys, lacks};
use crate::record::spelling::Spelling;

const DEFAULT_RECORD_BYTES: u64 = 4 << 20;
pub(super) const MAX_RECORD_BYTES: u64 = 256 << 20;

/// The keys that only some formats take.
const KEYS: &[(&[&str], &[&str])] = &[
    (&["delimiter", "quote", "escape"], &["csv"]),
    (&["trim", "infer", "comment", "skip_last", "short_rows"], &["csv", "fixed"]),
    (&["skip_rows", "header", "nulls"], &["csv", "fixed", "xlsx"]),
    (&["columns"], &["csv", "xlsx"]),
    (&["widths"], &["fixed"]),
    (&["records"], &["json"]),
    (&["sheet"], &["xlsx"]),
    (&["pattern"], &["regex", "grok"]),
    (&["patterns"], &["grok"]),
    (&["element"], &["xml"]),
    (&["encoding"], &["csv", "fixed", "json", "jsonl", "regex", "grok", "xml"]),
];

/// How to read records.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "reader")]
pub(super) struct Options {
    /// The format of the content.
    format: Spanned<FormatName>,
    /// Fields and their types. A record that does not match them is invalid.
    #[serde(default)]
    fields: Attributes,
    /// What happens to a record with a field that `fields` does not name.
    other_fields: Option<Others>,
    /// The encoding of text that has no byte-order mark, such as `windows-1252`. By default UTF-8.
    #[schemars(with = "Option<String>")]
    encoding: Option<Here>,
    /// Whether numbers in text have a decimal comma, as in `12,5`.
    #[serde(default)]
    decimal_comma: bool,
    /// The thousands separator of numbers in text.
    thousands: Option<Spanned<char>>,
    /// Patterns for `timestamp`, `date`, `time` and `datetime` fields, such as `dd.MM.yyyy`.
    #[serde(default)]
    #[schemars(with = "Vec<String>")]
    date_patterns: Vec<Here>,
    /// The time zone of a `timestamp` that names none. For `date_patterns` it is UTC by default.
    #[schemars(with = "Option<String>")]
    time_zone: Option<Here>,
    /// The size of the longest record. By default 4 MiB.
    max_record_size: Option<Spanned<Size>>,
    /// CSV: the text between cells, or `tab`. By default the one of `,`, `;`, tab and `|` that the file has.
    #[schemars(with = "Option<String>")]
    delimiter: Option<Here>,
    /// CSV: the quote character, or `none`. By default `"`.
    #[schemars(with = "Option<String>")]
    quote: Option<Here>,
    /// CSV: a character, such as `\`, that makes text of a quote, a delimiter or a line end after it.
    #[schemars(with = "Option<String>")]
    escape: Option<Here>,
    /// CSV and fixed: the text that starts a line to skip, such as `#`.
    #[schemars(with = "Option<String>")]
    comment: Option<Here>,
    /// CSV and fixed: whether to drop the spaces around cells that are not in quotes. By default `true`
    /// for fixed, and for CSV whose header has a space after each delimiter.
    trim: Option<bool>,
    /// CSV, fixed and xlsx: how many lines to skip above the header. By default, CSV and xlsx skip a title.
    skip_rows: Option<u64>,
    /// CSV and fixed: how many lines to skip at the end, such as totals. Blank lines do not count.
    skip_last: Option<Spanned<usize>>,
    /// CSV and fixed: what happens to a row that ends before its last column. By default it is invalid,
    /// unless the file plainly leaves off its last empty cells.
    short_rows: Option<ShortRows>,
    /// CSV, fixed and xlsx: whether there is a header. By default `true`, but `false` for fixed.
    header: Option<bool>,
    /// CSV and xlsx: the names of the columns, in place of the header's.
    columns: Option<Spanned<Vec<Name>>>,
    /// Fixed: each column's name and its number of characters, in order.
    widths: Option<Spanned<IndexMap<String, NonZeroU16>>>,
    /// CSV and fixed: whether to write a cell as a number or a boolean, if JSON would accept its text as
    /// one. An empty cell is then null.
    #[serde(default)]
    infer: bool,
    /// CSV, fixed and xlsx: the texts that stand for null, such as `""` or `NA`. In quotes, `"NA"` is text.
    #[serde(default)]
    nulls: Vec<String>,
    /// JSON: the path to an array inside the document that holds the records, such as `$.data[*]`.
    #[schemars(with = "Option<String>")]
    records: Option<Here>,
    /// Regex and grok: what a line looks like.
    #[schemars(with = "Option<String>")]
    pattern: Option<Here>,
    /// Grok: patterns of your own, by name.
    #[serde(default)]
    patterns: IndexMap<String, String>,
    /// XML: the name of a record's element. By default, each child of the root is a record.
    element: Option<String>,
    /// Xlsx: the name of the sheet. It can be left out if only one visible sheet has any cells.
    sheet: Option<String>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
enum FormatName {
    Csv,
    Fixed,
    Json,
    Jsonl,
    Regex,
    Grok,
    Xml,
    Xlsx,
    Avro,
    Parquet,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
enum Others {
    /// The record keeps the field. This is the default.
    Keep,
    /// The record is invalid.
    Reject,
}

impl<'de> Deserialize<'de> for Reader {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let here = Here::deserialize(deserializer)?;
        here.cx.about_content(|| Ok(here.nested::<Options, D::Error>()?.compile(&here)))
    }
}

impl Options {
    fn compile(self, here: &Here) -> Reader {
        let declare = |it: &Typed| Field::new(it.ty.clone(), it.optional);
        let declared = self.fields.iter().map(|(name, it)| (name.clone(), declare(it))).collect();
        let rejects_others = self.other_fields == Some(Others::Reject);
        let nulls = self.nulls.clone();
        let mut reading =
            Reading { declared, rejects_others, infers: self.infer, nulls, ..Reading::default() };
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
        let size = self.max_record_size.as_ref().filter(|it| it.sure().is_some());
        if let Some(size) = size.filter(|it| it.bytes() > MAX_RECORD_BYTES) {
            let message =
                format!("`max_record_size` can be {} MiB at most", MAX_RECORD_BYTES >> 20);
            here.report(Diagnostic::error(Code::BadValue, message).at(size.span()));
        }
        let max_record_bytes =
            size.map_or(DEFAULT_RECORD_BYTES, |it| it.bytes().min(MAX_RECORD_BYTES)) as usize;
        reading.form = Form { format, encoding: encoding.unwrap_or(UTF_8), max_record_bytes };
        Reader { reading, rules: Arc::default(), spelling: self.spelling(here) }
    }

    fn format(&self, word: FormatName, here: &Here, reading: &mut Reading) -> Option<Format> {
        let pattern = || self.pattern.as_ref().or_else(|| lacks(here, "pattern", "this format"));
        let text = |optional| Field::new(AttrType::String, optional);
        let refuse = |why: String| {
            let finding = Diagnostic::error(Code::BadValue, format!("`pattern` {why}"));
            pattern().unwrap_or(here).report(finding);
        };
        let (fields, engine) = match word {
            FormatName::Csv => return self.csv(here, reading),
            FormatName::Fixed => return self.fixed(here, reading),
            FormatName::Json => return Some(Format::Json(self.records.as_ref().and_then(records))),
            FormatName::Jsonl => return Some(Format::Jsonl),
            FormatName::Xml => return Some(Format::Xml(self.element.clone())),
            FormatName::Xlsx => {
                let (has_header, columns) = self.header(here, reading)?;
                // An empty cell is null.
                let field = Field { is_declared: false, ..text(true) };
                reading.own = reading.own.as_ref().map(|own| {
                    Fields::exactly(own.iter().map(|(name, _)| (name.into(), field.clone())))
                });
                let zone = self.time_zone.as_ref().and_then(|it| it.text("a zone", Text::Open));
                return Some(Format::Xlsx(Sheet {
                    name: self.sheet.clone(),
                    skip_rows: self.skip_rows,
                    has_header,
                    columns,
                    time_zone: zone.map(String::from),
                }));
            }
            FormatName::Avro => return Some(Format::Avro),
            FormatName::Parquet => return Some(Format::Parquet),
            FormatName::Regex => {
                let pattern = pattern()?.read::<Spanned<Pattern>>()?;
                let regex = pattern.sure()?.regex();
                let groups =
                    regex.capture_names().enumerate().filter_map(|(at, name)| name.and(Some(at)));
                let fields =
                    pattern.groups().map(|(name, always)| (name.to_string(), text(!always)));
                (Fields::exactly(fields), Engine::Regex(Matcher::new(regex), groups.collect()))
            }
            FormatName::Grok => {
                let written = pattern()?.text("a grok pattern", Text::Open)?;
                let grok = Grok::compile(&written, &self.patterns);
                let grok =
                    grok.map_err(|why| refuse(format!("is not a grok pattern: {why}"))).ok()?;
                let types = grok.fields.types().into_iter();
                (
                    Fields::exactly(types.map(|(name, ty)| (name, Field::unchecked(ty)))),
                    Engine::Grok(grok),
                )
            }
        };
        let names = match fields.iter().next() {
            Some(_) => Layout::new(fields.iter().map(|(name, _)| name)),
            None => Err("it names no field; add a group such as `(?P<name>...)`".into()),
        };
        let layout = names.map_err(|why| refuse(format!("gives no records: {why}"))).ok()?;
        reading.own = Some(fields);
        Some(Format::Pattern(Arc::new(LinePattern { layout, engine }), None))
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
            let message = "`thousands` must be a separator other than the decimal point";
            let finding = Diagnostic::error(Code::BadValue, message).at(sign.span());
            here.report(finding.help("numbers such as `1.234,5` need `decimal_comma: true` too"));
        }
        let dates = (!self.date_patterns.is_empty() || self.time_zone.is_some()).then_some(dates);
        let thousands = self.thousands.as_deref().copied();
        Spelling { decimal_comma: self.decimal_comma, thousands, dates }
    }
}

fn records(here: &Here) -> Option<RecordsPath> {
    let help =
        "after `$`, each step is `.name`, `['name']`, `[0]` or `[*]`; for filters, use SplitJson";
    here.parse("a path to an array, such as `$.data[*]`", |text| {
        RecordsPath::parse(text).ok_or(Some(help.into()))
    })
}
