//! One record: a layout, and a cell for each of its names.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use super::spelling::{Respelt, Spelling};
use super::{Layout, json};
use crate::expr::{self, FieldPath};
use crate::model::AttrType;

/// How JSON writes a value. That is all that a cell says of itself: types belong to columns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, bincode::Encode, bincode::Decode)]
pub(crate) enum JsonKind {
    #[default]
    Absent,
    Null,
    Text,
    Number,
    Bool,
    /// Any JSON value; mostly an object or an array.
    Json,
}

impl JsonKind {
    pub fn of(ty: &AttrType) -> Self {
        match ty.base() {
            AttrType::Int | AttrType::Decimal | AttrType::Float => Self::Number,
            AttrType::Bool => Self::Bool,
            ty if ty.is_nested() => Self::Json,
            _ => Self::Text,
        }
    }

    pub fn has_value(self) -> bool {
        !matches!(self, Self::Absent | Self::Null)
    }
}

/// A value on its way from one record to another.
#[derive(Clone, Debug, Default)]
pub(crate) struct Value<'a> {
    pub kind: JsonKind,
    pub text: Cow<'a, str>,
    /// How JSON spells it, or nothing where that follows from the kind and the text.
    pub json: Cow<'a, str>,
}

impl<'a> Value<'a> {
    pub fn new(kind: JsonKind, text: impl Into<Cow<'a, str>>) -> Self {
        Self { kind, text: text.into(), json: Cow::Borrowed("") }
    }

    /// `text`, which an expression of type `ty` gave.
    pub fn typed(ty: &AttrType, text: Cow<'a, str>) -> Result<Self, String> {
        let Respelt { kind, text: other, json } = Spelling::default().read(ty, &text)?;
        let text = other.map_or(text, Cow::Owned);
        Ok(Self { kind, text, json: json.unwrap_or_default().into() })
    }

    /// What `json` spells, which is one valid JSON value with no blanks around it.
    pub fn from_json(json: &'a str) -> Result<Self, String> {
        json::value(json)
    }

    /// How JSON spells it.
    pub fn to_json(&self) -> String {
        let mut out = Vec::new();
        json::push_value(self.kind, self.text.as_bytes(), self.json.as_bytes(), &mut out);
        String::from_utf8_lossy(&out).into()
    }

    /// What `steps` lead to inside it.
    pub fn within(&self, steps: &[String]) -> Self {
        match &self.text {
            _ if self.kind != JsonKind::Json => Self::default(),
            Cow::Borrowed(text) => json::within(text, steps).unwrap_or_default(),
            Cow::Owned(text) => {
                let Value { kind, text, json } = json::within(text, steps).unwrap_or_default();
                Self { kind, text: text.into_owned().into(), json: json.into_owned().into() }
            }
        }
    }
}

/// One value of a record. An offset past the end of the record's input points into its scratch.
#[derive(Clone, Debug, Default)]
pub(super) struct Cell {
    pub kind: JsonKind,
    pub text: Range<usize>,
    /// See [`Value::json`].
    pub json: Range<usize>,
}

impl Cell {
    #[inline]
    pub fn text(text: Range<usize>) -> Self {
        Self { kind: JsonKind::Text, text, json: 0..0 }
    }
}

/// A reader fills the same `Record` again for each row, so a row costs no allocation.
#[derive(Debug, Default)]
pub(crate) struct Record<'a> {
    /// The chunk that it was read from.
    pub(super) input: &'a str,
    /// Text that is not in the input as it stands, such as what had escapes.
    scratch: String,
    pub(super) cells: Vec<Cell>,
    layout: Arc<Layout>,
    /// If it is a row of Avro as it was read, the branch that each of its unions took, in order.
    /// The text of a value does not always tell.
    pub(super) branches: Vec<u8>,
}

impl<'a> Record<'a> {
    pub(super) fn over(input: &'a str) -> Self {
        Self { input, ..Self::default() }
    }

    /// How many cells it has.
    #[inline]
    pub fn len(&self) -> usize {
        self.cells.len()
    }

    /// Takes out every cell.
    #[inline]
    pub fn clear(&mut self) {
        self.scratch.clear();
        self.cells.clear();
    }

    #[inline]
    pub fn layout(&self) -> &Arc<Layout> {
        &self.layout
    }

    #[inline]
    pub fn set_layout(&mut self, layout: &Arc<Layout>) {
        if !Arc::ptr_eq(&self.layout, layout) {
            self.layout = layout.clone();
        }
    }

    /// Adds the cell for the next name.
    #[inline]
    pub fn push(&mut self, value: &Value) {
        let cell =
            Cell { kind: value.kind, text: self.keep(&value.text), json: self.keep(&value.json) };
        self.cells.push(cell);
    }

    #[inline]
    pub fn value(&self, index: usize) -> Value<'_> {
        let Cell { kind, text, json } = &self.cells[index];
        Value { kind: *kind, text: self.text(text).into(), json: self.text(json).into() }
    }

    /// The field that `path` names, or the value inside one that it leads to.
    #[inline]
    pub fn get(&self, path: &FieldPath) -> Value<'_> {
        self.layout.find(path).map_or_else(|| self.inner(path), |index| self.value(index))
    }

    fn inner(&self, path: &FieldPath) -> Value<'_> {
        let outer = path.steps.first().and_then(|name| self.layout.position(name));
        outer.map(|index| self.value(index).within(&path.steps[1..])).unwrap_or_default()
    }

    #[inline]
    pub(super) fn text(&self, range: &Range<usize>) -> &str {
        match range.start.checked_sub(self.input.len()) {
            None => &self.input[range.clone()],
            Some(start) => &self.scratch[start..start + range.len()],
        }
    }

    /// As [`Self::text`], with no check of where characters start.
    #[inline]
    pub(super) fn bytes(&self, range: &Range<usize>) -> &[u8] {
        match range.start.checked_sub(self.input.len()) {
            None => &self.input.as_bytes()[range.clone()],
            Some(start) => &self.scratch.as_bytes()[start..start + range.len()],
        }
    }

    /// Where `text` is: in the input if it is a part of that, and else in a copy.
    #[inline]
    pub(super) fn keep(&mut self, text: &str) -> Range<usize> {
        let start = text.as_ptr().addr().wrapping_sub(self.input.as_ptr().addr());
        if start < self.input.len() && text.len() <= self.input.len() - start {
            return start..start + text.len();
        }
        self.build(|scratch| scratch.push_str(text))
    }

    /// Where the text is that `write` appends.
    #[inline]
    pub(super) fn build(&mut self, write: impl FnOnce(&mut String)) -> Range<usize> {
        let start = self.input.len() + self.scratch.len();
        write(&mut self.scratch);
        start..self.input.len() + self.scratch.len()
    }
}

impl expr::Record for Record<'_> {
    #[inline]
    fn text_of(&self, path: &FieldPath) -> Option<Cow<'_, str>> {
        let value = self.get(path);
        value.kind.has_value().then_some(value.text)
    }
}
