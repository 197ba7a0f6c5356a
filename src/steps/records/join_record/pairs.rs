//! Makes one record of two, in the shape that the writer can hold.

use std::sync::Arc;

use super::SIDES;
use crate::expr::FieldPath;
use crate::flow::{Diagnostic, Name, Template};
use crate::model::{AttrType, ContentType, Fields};
use crate::processor::{Derivation, Error, Result};
use crate::record::{JsonKind, Layout, Record, Value, Writer};

pub(super) enum Shape {
    /// `{left: {...}, right: {...}}`.
    Nested,
    /// A field for each field of either side, such as `left.amount`.
    Flat,
    /// The writer's `columns`.
    Chosen(Vec<Name>),
}

impl Shape {
    pub fn of(writer: &Writer) -> Self {
        match (writer.chosen(), writer.gives()) {
            (Some(columns), _) => Self::Chosen(columns.to_vec()),
            (None, ContentType::Csv | ContentType::Xlsx) => Self::Flat,
            (None, _) => Self::Nested,
        }
    }
}

/// Tells the checker the fields of the flat shape.
#[derive(Debug)]
pub(super) struct Flattened;

impl Derivation for Flattened {
    fn fields(&self, read: &Fields, _: &dyn Fn(&Template) -> AttrType) -> Fields {
        // A value inside a field has no column of its own, and only its name could tell it from a field.
        let is_column = |name: &str| name.matches('.').count() == 1;
        let columns = read.iter().filter(|(name, _)| is_column(name));
        let mut fields = Fields::exactly(columns.map(|(name, it)| (name.into(), it.clone())));
        fields.closed = read.iter().all(|(name, _)| is_column(name));
        fields
    }

    fn mistake(
        &self,
        _: &Fields,
        _: &dyn Fn(&Template) -> AttrType,
        _: &mut dyn FnMut(&Name, &Fields),
    ) -> Option<Diagnostic> {
        None
    }
}

/// Builds each pair in the same memory.
pub(super) struct Pairs {
    record: Record<'static>,
    /// The side of each field and its path there, or `None` for the whole side. Empty in the flat shape.
    sources: Vec<(usize, Option<FieldPath>)>,
    /// In the flat shape, the layouts of the two sides that `record` has its own from.
    flattened: Option<[Arc<Layout>; 2]>,
}

impl Pairs {
    pub fn new(shape: &Shape) -> Result<Self> {
        let names = match shape {
            Shape::Nested => SIDES.to_vec(),
            Shape::Flat => Vec::new(),
            Shape::Chosen(columns) => columns.iter().map(|name| name.as_str()).collect(),
        };
        let mut sources = Vec::new();
        for name in &names {
            let (side, path) = name.split_once('.').unzip();
            let side = usize::from(side.unwrap_or(name) == SIDES[1]);
            sources.push((side, path.map(FieldPath::dotted)));
        }
        let mut record = Record::default();
        record.set_layout(&Layout::new(names).map_err(Error::BadData)?);
        Ok(Self { record, sources, flattened: None })
    }

    pub fn of(&mut self, sides: [&Record; 2]) -> Result<&Record<'static>> {
        self.record.clear();
        if self.sources.is_empty() {
            self.flatten(sides)?;
        }
        for (side, path) in &self.sources {
            self.record.push(&match path {
                Some(path) => sides[*side].get(path),
                None => Value::new(JsonKind::Json, sides[*side].to_json()),
            });
        }
        Ok(&self.record)
    }

    fn flatten(&mut self, sides: [&Record; 2]) -> Result<()> {
        let layouts = sides.map(Record::layout);
        let is_same =
            |last: &[Arc<Layout>; 2]| last.iter().zip(layouts).all(|(a, b)| Arc::ptr_eq(a, b));
        if !self.flattened.as_ref().is_some_and(is_same) {
            let mut names = Vec::new();
            for (side, layout) in SIDES.into_iter().zip(layouts) {
                names.extend(layout.names().map(|name| format!("{side}.{name}")));
            }
            self.record.set_layout(&Layout::new(names).map_err(Error::BadData)?);
            self.flattened = Some(layouts.map(Arc::clone));
        }
        for side in sides {
            (0..side.len()).for_each(|at| self.record.push(&side.value(at)));
        }
        Ok(())
    }
}
