//! The options of the formats that have rows and columns.

use std::sync::Arc;

use super::Options;
use crate::flow::read::Here;
use crate::flow::{Code, Diagnostic};
use crate::model::{AttrType, Field, Fields};
use crate::record::Layout;
use crate::record::keys::{check_columns, lacks};
use crate::record::read::csv::{Dialect, NO_SIGN};
use crate::record::read::token::Token;
use crate::record::read::{Format, Reading, fixed, footer};

impl Options {
    pub(super) fn csv(&self, here: &Here, reading: &mut Reading) -> Option<Format> {
        let delimiter = self.delimiter.as_ref().and_then(delimiter);
        let is_free = |sign: u8| {
            let delimiter = delimiter.unwrap_or(Token::byte(b','));
            sign.is_ascii_punctuation() && !delimiter.as_bytes().contains(&sign)
        };
        let sign = |here: &Here| {
            let wanted = "`none`, or one punctuation character that is not the delimiter";
            here.parse(wanted, |text| match text.as_bytes() {
                b"none" => Ok(NO_SIGN),
                &[sign] if is_free(sign) => Ok(sign),
                _ => Err(None),
            })
        };
        let quote = self.quote.as_ref().and_then(sign).unwrap_or(b'"');
        // A quote escapes a quote in any case.
        let escape = self.escape.as_ref().and_then(sign).filter(|it| *it != quote);
        let (has_header, columns) = self.header(here, reading)?;
        reading.header_lines = self.skip_rows.unwrap_or(0).saturating_add(has_header.into());
        let dialect = Dialect {
            delimiter,
            quote,
            escape: escape.unwrap_or(NO_SIGN),
            comment: self.comment(),
            trim: self.trim,
            skip_rows: self.skip_rows,
            skip_last: self.skip_last(here, reading),
            short_rows: self.short_rows,
            has_header,
            width: columns.as_ref().map(Vec::len),
            names_columns: columns.is_none() && !reading.declared.is_empty(),
        };
        Some(Format::Csv(dialect, columns))
    }

    pub(super) fn fixed(&self, here: &Here, reading: &mut Reading) -> Option<Format> {
        let written = self.widths.as_ref().or_else(|| lacks(here, "widths", "this format"))?;
        let widths = written.sure()?;
        let layout = match Layout::new(widths.keys()) {
            Ok(_) if widths.is_empty() => Err("it names no column".into()),
            layout => layout,
        };
        let refuse = |why: String| {
            let message = format!("`widths` gives no records: {why}");
            here.report(Diagnostic::error(Code::BadValue, message).at(written.span()));
        };
        let layout = layout.map_err(refuse).ok()?;
        reading.own = Some(self.text_fields(widths.keys()));
        let has_header = self.header == Some(true);
        reading.header_lines = self.skip_rows.unwrap_or(0).saturating_add(has_header.into());
        Some(Format::Fixed(Arc::new(fixed::Columns {
            layout,
            widths: widths.values().map(|width| width.get().into()).collect(),
            trims: self.trim != Some(false),
            comment: self.comment(),
            top_lines: reading.header_lines,
            skip_last: self.skip_last(here, reading),
            short_rows: self.short_rows,
        })))
    }

    /// Whether there is a header, and the names that replace those in it.
    pub(super) fn header(
        &self,
        here: &Here,
        reading: &mut Reading,
    ) -> Option<(bool, Option<Vec<String>>)> {
        let has_header = self.header != Some(false);
        let Some(columns) = &self.columns else {
            return if has_header {
                Some((true, None))
            } else {
                lacks(here, "columns", "`header: false`")
            };
        };
        let names = check_columns(here, columns.sure()?);
        reading.own = Some(self.text_fields(names.iter().filter(|name| !name.is_empty())));
        Some((has_header, Some(names)))
    }

    /// What is known of columns that have only a name.
    fn text_fields<'a>(&self, names: impl Iterator<Item = &'a String>) -> Fields {
        let field = match self.nulls[..] {
            // An empty cell is null.
            [] if self.infer => Field::UNKNOWN,
            _ => {
                Field { is_declared: false, ..Field::new(AttrType::String, !self.nulls.is_empty()) }
            }
        };
        Fields::exactly(names.map(|name| (name.clone(), field.clone())))
    }

    fn comment(&self) -> Option<Token> {
        let wanted = format!("a text of at most {} bytes, such as `\"#\"`", Token::MAX_BYTES);
        self.comment.as_ref()?.parse(&wanted, |text| Token::new(text).ok_or(None))
    }

    fn skip_last(&self, here: &Here, reading: &mut Reading) -> usize {
        let Some(lines) = self.skip_last.as_ref().filter(|it| it.sure().is_some()) else {
            return 0;
        };
        if **lines > footer::MOST_LINES {
            let message = format!("`skip_last` can be {} at most", footer::MOST_LINES);
            here.report(Diagnostic::error(Code::BadValue, message).at(lines.span()));
        }
        reading.has_footer = **lines > 0;
        **lines
    }
}

fn delimiter(here: &Here) -> Option<Token> {
    let wanted =
        format!("`tab`, or up to {} bytes with no letter, digit or quote", Token::MAX_BYTES);
    here.parse(&wanted, |text| match text {
        "tab" | "\\t" => Ok(Token::byte(b'\t')),
        _ if text.contains(|c: char| c.is_ascii_alphanumeric() || c == '"') => Err(None),
        _ => Token::new(text).ok_or(None),
    })
}
