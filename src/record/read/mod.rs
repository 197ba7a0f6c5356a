//! Readers. Each gives chunks of text and a parser for them; a format that is not text in lines
//! is turned into lines of JSON on the way.

mod avro;
mod chunks;
mod csv;
mod decode;
mod descent;
mod entries;
mod excerpt;
mod fixed;
mod footer;
mod grok;
mod json;
mod matcher;
mod objects;
mod options;
mod parquet;
mod parser;
mod pattern;
mod reading;
mod rows;
mod rules;
mod title;
mod token;
mod xlsx;
mod xml;

use std::io::{self, BufRead};
use std::sync::Arc;

use encoding_rs::{Encoding, UTF_8};

use self::chunks::{Boundary, Chunker};
pub(super) use self::chunks::{Chunk, Chunks, Cursor};
pub(crate) use self::csv::{Dialect, Reguarded};
use self::descent::{Descent, RecordsPath};
use self::entries::EntryStart;
pub(crate) use self::matcher::{Groups, Matcher};
pub(crate) use self::objects::Objects;
pub(crate) use self::parser::Entry;
pub(super) use self::parser::Parser;
use self::parser::Syntax;
pub(crate) use self::reading::Reading;
use self::rules::Rules;
use super::spelling::Spelling;
use super::{Column, Schema};
use crate::model::{AttrType, ContentType, Fields};

/// Bytes that can be read any number of times, from any place.
pub(crate) trait Input: Send + Sync + 'static {
    fn size(&self) -> u64;

    fn read_from(&self, offset: u64) -> Box<dyn BufRead + '_>;

    /// When its FlowFile entered the flow, in milliseconds since 1970. A date that has no year gets
    /// one near this, so every attempt reads the same date.
    fn entry_date(&self) -> Option<i64> {
        None
    }

    /// How many records a writer earlier in the flow counted. The content may have changed since.
    fn written_count(&self) -> Option<u64> {
        None
    }
}

impl Input for Vec<u8> {
    fn size(&self) -> u64 {
        self.len() as u64
    }

    fn read_from(&self, offset: u64) -> Box<dyn BufRead + '_> {
        Box::new(self.get(offset as usize..).unwrap_or_default())
    }
}

/// How to read records. This is the type of a record step's `reader` property.
#[derive(Clone, Debug, schemars::JsonSchema)]
#[schemars(with = "options::Options", description = "How to read records.")]
pub struct Reader {
    reading: Reading,
    rules: Arc<Rules>,
    spelling: Spelling,
}

/// How the content is encoded. The rules for fields are not part of this.
#[derive(Clone, Debug)]
pub(crate) struct Form {
    format: Format,
    encoding: &'static Encoding,
    max_record_bytes: usize,
}

/// The placeholder for a reader that has a mistake.
impl Default for Form {
    fn default() -> Self {
        Self { format: Format::Jsonl, encoding: UTF_8, max_record_bytes: 0 }
    }
}

#[derive(Clone, Debug)]
enum Format {
    /// With the names in `columns`.
    Csv(Dialect, Option<Vec<String>>),
    Fixed(Arc<fixed::Columns>),
    /// With the place of the records, if they are inside a document.
    Json(Option<RecordsPath>),
    Jsonl,
    /// With what starts an entry, where a record may have several lines.
    Pattern(Arc<pattern::LinePattern>, Option<EntryStart>),
    /// With the name of a record's element.
    Xml(Option<String>),
    Xlsx(xlsx::Sheet),
    Avro,
    Parquet,
}

/// What happens to a row that ends before its last column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
enum ShortRows {
    /// The cells that the row lacks are empty.
    Pad,
    /// The row is invalid.
    Invalid,
}

impl ShortRows {
    const HELP: &str =
        "; if rows leave off their last empty cells, give the reader `short_rows: pad`";
}

/// The records of one input.
pub(crate) struct Source<'a> {
    pub(super) chunks: Box<dyn Chunks + 'a>,
    pub(super) parser: Parser,
    /// What the content says of its columns, if its format has a schema or a header of its own kind.
    schema: Option<Schema>,
}

impl Reader {
    /// For records that the engine has written as JSON Lines, and that need no further checks.
    pub(crate) fn json_lines() -> Self {
        let form = Form { max_record_bytes: u32::MAX as usize, ..Form::default() };
        let reading = Reading { form, ..Reading::default() };
        Self { reading, rules: Arc::default(), spelling: Spelling::default() }
    }

    pub(crate) fn takes(&self) -> ContentType {
        match self.reading.form.format {
            Format::Csv(..) => ContentType::Csv,
            Format::Json(_) | Format::Jsonl => ContentType::Jsonl,
            Format::Pattern(..) | Format::Fixed(_) => ContentType::Text,
            Format::Xml(_) => ContentType::Xml,
            Format::Xlsx(_) => ContentType::Xlsx,
            Format::Avro => ContentType::Avro,
            Format::Parquet => ContentType::Parquet,
        }
    }

    /// Whether its format can have objects inside a record.
    pub(crate) fn nests(&self) -> bool {
        match &self.reading.form.format {
            Format::Csv(..) | Format::Fixed(_) | Format::Xlsx(_) => false,
            Format::Pattern(pattern, _) => pattern.nests(),
            _ => true,
        }
    }

    pub(crate) fn reads_json(&self) -> bool {
        matches!(self.reading.form.format, Format::Json(None) | Format::Jsonl)
    }

    /// See [`Spelling::local`].
    pub(crate) fn local(&self, timestamp: &str) -> Option<jiff::civil::DateTime> {
        self.spelling.local(timestamp)
    }

    /// What it says of the fields.
    pub(crate) fn reading(&self) -> &Reading {
        &self.reading
    }

    /// This reader at its place in a flow. It checks each record against what the checker assumed of
    /// the `incoming` fields, and refuses a header that lacks one of the `needed` fields.
    pub(crate) fn placed(&self, incoming: &Fields, needed: Vec<String>) -> Self {
        self.placed_with(incoming, needed, Vec::new())
    }

    /// The same. A header may lack a `mentioned` field, or have it in another letter case.
    pub(crate) fn placed_with(
        &self,
        incoming: &Fields,
        needed: Vec<String>,
        mentioned: Vec<String>,
    ) -> Self {
        let mut rules = Rules::new(&self.reading, incoming, &self.spelling);
        rules.needed.extend(needed);
        rules.mentioned.extend(mentioned);
        let mut placed = Self { rules: Arc::new(rules), ..self.clone() };
        if let Format::Pattern(_, start) = &mut placed.reading.form.format {
            *start = incoming.entry_start.as_deref().map(EntryStart::new);
        }
        placed
    }

    /// This reader, but of a `timestamp` field it gives only the `date` or `time` that `part_of` asks
    /// for. That is the part as a pattern finds it written, which the timestamp in UTC no longer shows.
    pub(crate) fn with_parts(&self, part_of: impl Fn(&str) -> Option<AttrType>) -> Self {
        Self { rules: Arc::new(self.rules.with_parts(part_of)), ..self.clone() }
    }

    pub(crate) fn open<'a>(&self, input: &'a Arc<dyn Input>) -> io::Result<Source<'a>> {
        let dated = input.entry_date().and_then(|now| self.rules.at(now));
        let rules = dated.map_or_else(|| self.rules.clone(), Arc::new);
        let form = &self.reading.form;
        form.open(input, rules.clone()).or_else(|error| match form.as_written(input) {
            Some(untitled) => untitled.open(input, rules),
            None => Err(error),
        })
    }
}

impl Form {
    /// This form with no search for a title, if `input` then has as many records as its writer counted.
    /// A writer writes no title, though its first record may look like a header.
    #[cold]
    fn as_written(&self, input: &Arc<dyn Input>) -> Option<Self> {
        let written = input.written_count()?;
        let mut untitled = self.clone();
        match &mut untitled.format {
            Format::Csv(Dialect { skip_rows: rows @ None, .. }, _)
            | Format::Xlsx(xlsx::Sheet { skip_rows: rows @ None, .. }) => *rows = Some(0),
            _ => return None,
        }
        let mut count = 0;
        let counted = untitled.each_line(input, |_| {
            count += 1;
            Ok(count <= written)
        });
        (counted.is_ok() && count == written).then_some(untitled)
    }

    fn open<'a>(&self, input: &'a Arc<dyn Input>, rules: Arc<Rules>) -> io::Result<Source<'a>> {
        let max = self.max_record_bytes;
        let cut = |boundary| self.chunker(&**input, boundary);
        let (chunks, syntax): (Box<dyn Chunks>, _) = match &self.format {
            Format::Csv(dialect, columns) => {
                let mut chunker = cut(Boundary::Lines)?;
                let file = csv::CsvFile::open(*dialect, columns.as_deref(), &rules, &mut chunker)?;
                (Box::new(chunker), Syntax::Csv(file))
            }
            Format::Fixed(columns) => {
                let mut chunker = cut(Boundary::Lines)?;
                columns.open(&mut chunker)?;
                (Box::new(chunker), Syntax::Fixed(columns.clone()))
            }
            Format::Json(path) => {
                let inside = path.clone().map(Descent::new).map(Boundary::InsideJson);
                let boundary = inside.unwrap_or(Boundary::Json(json::Nesting::Outside));
                (Box::new(cut(boundary)?), Syntax::Json)
            }
            Format::Jsonl => (Box::new(cut(Boundary::Lines)?), Syntax::Jsonl),
            Format::Pattern(it, start) => {
                let boundary = start.clone().map_or(Boundary::Lines, Boundary::Entries);
                (Box::new(cut(boundary)?), Syntax::Pattern(it.clone(), start.clone()))
            }
            Format::Xml(name) => {
                let text = decode::text(input.read_from(0), self.encoding_of(&**input)?)?;
                (Box::new(xml::Elements::new(text, name.clone(), max)), Syntax::Converted)
            }
            Format::Xlsx(sheet) => return xlsx::open(input, sheet, rules, max),
            Format::Avro => return avro::open(input, rules, max),
            Format::Parquet => return parquet::open(input, rules, max),
        };
        Ok(Source { chunks, parser: Parser { syntax, rules, max_record_bytes: max }, schema: None })
    }

    fn chunker<'a>(&self, input: &'a dyn Input, boundary: Boundary) -> io::Result<Chunker<'a>> {
        let text = decode::text(input.read_from(0), self.encoding)?;
        Ok(Chunker::new(text, boundary, self.max_record_bytes).without_end_mark())
    }

    /// The encoding of `input`, unless that has a byte-order mark.
    fn encoding_of(&self, input: &dyn Input) -> io::Result<&'static Encoding> {
        match self.format {
            Format::Xml(_) => xml::encoding(input, self.encoding),
            _ => Ok(self.encoding),
        }
    }
}

impl Source<'_> {
    /// What the content itself says of its columns.
    pub fn schema(&self) -> Schema {
        let layout = match &self.parser.syntax {
            Syntax::Csv(file) => &file.layout,
            Syntax::Fixed(columns) => &columns.layout,
            Syntax::Pattern(pattern, _) => &pattern.layout,
            _ => return self.schema.clone().unwrap_or(Schema { nests: true, ..Schema::default() }),
        };
        let text =
            if self.parser.rules.infers { Column::UNKNOWN } else { Column::of(AttrType::String) };
        let columns = layout.names().map(|name| (name.into(), text.clone())).collect();
        let nests = matches!(&self.parser.syntax, Syntax::Pattern(pattern, _) if pattern.nests());
        Schema { columns, is_complete: true, nests, ..Schema::default() }
    }

    /// Visits every record in order, on this thread.
    pub fn each<E: From<io::Error>>(
        mut self,
        mut visit: impl FnMut(Entry) -> Result<(), E>,
    ) -> Result<(), E> {
        while let Some(chunk) = self.chunks.next()? {
            self.parser.each(&chunk, chunk.start(), |entry| visit(entry).map(|()| true))?;
        }
        Ok(())
    }
}
