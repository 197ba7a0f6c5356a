//! CSV rows, with quotes only where a cell needs them.

use crate::record::guard::{is_formula, looks_guarded, needs_quotes, push_quoted};
use crate::record::{Guard, JsonKind, Schema};

#[derive(Clone, Copy, Debug)]
pub(super) struct Style {
    pub delimiter: u8,
    pub has_header: bool,
    pub guard: Guard,
    pub crlf: bool,
    pub bom: bool,
}

impl Style {
    /// What comes before the first row.
    pub fn head(self, schema: &Schema) -> Vec<u8> {
        let mut head = Vec::from(if self.bom { "\u{feff}" } else { "" });
        if self.has_header && !schema.columns.is_empty() {
            self.push_cells(schema.names().map(|name| (JsonKind::Text, name)), true, &mut head);
        }
        head
    }

    #[inline]
    pub fn push_row<'a>(self, cells: impl Iterator<Item = (JsonKind, &'a str)>, out: &mut Vec<u8>) {
        let is_one_column = cells.size_hint().0 == 1;
        self.push_cells(cells, is_one_column, out);
    }

    /// A reader looks for the delimiter in the header, and in the rows of a single column. There,
    /// `quotes_others` keeps it from finding another.
    #[inline]
    fn push_cells<'a>(
        self,
        cells: impl Iterator<Item = (JsonKind, &'a str)>,
        quotes_others: bool,
        out: &mut Vec<u8>,
    ) {
        let start = out.len();
        let mut is_blank = true;
        for (at, (kind, text)) in cells.enumerate() {
            if at > 0 {
                out.push(self.delimiter);
            }
            is_blank &= text.is_empty();
            let has_other = quotes_others && text.contains([',', ';', '\t', '|', '\x1a']);
            self.push_cell(kind, text.as_bytes(), has_other, out);
        }
        // A reader passes over a row with nothing but delimiters.
        if is_blank {
            out.splice(start..start, *b"\"\"");
        }
        out.extend_from_slice(if self.crlf { b"\r\n" } else { b"\n" });
    }

    #[inline]
    fn push_cell(self, kind: JsonKind, text: &[u8], has_other: bool, out: &mut Vec<u8>) {
        let is_formula = self.guard != Guard::Off && kind == JsonKind::Text && is_formula(text);
        if !is_formula && !has_other && !needs_quotes(text, self.delimiter) {
            return out.extend_from_slice(text);
        }
        let is_guarded = is_formula || self.guard == Guard::Reversible && looks_guarded(text);
        push_quoted(text, is_guarded, out);
    }
}
