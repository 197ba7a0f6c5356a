//! The columns of the table `records`, as the planner sees them.

use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Schema as ArrowSchema, SchemaRef};
use datafusion::logical_expr::TableScan;

use super::lineage::Doubt;
use crate::model::{AttrType, Fields};
use crate::record::arrow::field_of;
use crate::record::{Column, Scan, Schema, Settling};

pub(super) const NAME: &str = "records";
/// Every column that a query cannot name has this in its name.
pub(super) const HIDDEN: char = '\u{1}';
/// The hidden column with the number of each record.
pub(super) const ROW: &str = "\u{1}row";
/// A text column's metadata has this key with its name after it. A `UNION` has the keys of all its parts.
pub(super) const TEXT_COLUMN: &str = "column:";
/// The key in the metadata of text that has no declared or given type.
pub(super) const UNTYPED: &str = "untyped";

/// An inferred whole number is a decimal, so that `n / 4` does not depend on how a file spells `n`.
const WHOLE: AttrType = AttrType::FixedDecimal { precision: 19, scale: 0 };

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Table {
    pub columns: Vec<TableColumn>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct TableColumn {
    pub field: FieldRef,
    /// What a result that selects it unchanged can say of itself.
    pub source: Column,
    pub doubt: Doubt,
    pub is_json: bool,
    /// Whether a hidden column has each value as the record spells it.
    has_spelling: bool,
}

impl Table {
    /// The table for the checker, which knows only what the flow declares.
    pub fn declared(fields: &Fields) -> Self {
        let column = |(name, field): (&str, &crate::model::Field)| {
            if !field.is_declared || field.ty == AttrType::NOTHING {
                return TableColumn::unknown(name);
            }
            let is_open =
                matches!(field.ty, AttrType::Decimal | AttrType::DateTime | AttrType::Timestamp);
            let doubt = if is_open || field.ty.is_nested() { Doubt::Digits } else { Doubt::None };
            TableColumn::new(name, &field.ty, Column::of(field.ty.clone()), doubt)
        };
        Self { columns: fields.iter().map(column).collect() }
    }

    /// The table of the records that have this `schema` and these `declared` fields.
    pub fn read(schema: &Schema, declared: &Fields, scan: Option<&Scan>) -> Self {
        let settled = Settling { schema, declared, scan }.for_query();
        let mut columns = Vec::new();
        for (name, column) in &settled.columns {
            let given = schema.columns.get(name).cloned().unwrap_or(Column::UNKNOWN);
            let field =
                declared.named(name).filter(|it| it.is_declared && it.ty != AttrType::NOTHING);
            let is_plain_text = !schema.is_given && given.ty == AttrType::String;
            let (ty, source, doubt) = match field {
                None if given.ty == AttrType::NOTHING => {
                    (inferred(&column.ty, name, declared), Column::UNKNOWN, Doubt::Type)
                }
                _ if column.is_inferred => {
                    let ty = field.map_or(given.ty, |field| field.ty.clone());
                    (column.ty.clone(), Column::of(ty), Doubt::Digits)
                }
                _ => (column.ty.clone(), column.clone(), Doubt::None),
            };
            let mut made = TableColumn::new(name, &ty, source, doubt);
            if field.is_none() && (is_plain_text || doubt == Doubt::Type) {
                made.mark_untyped();
            }
            let has_one_spelling = match ty {
                AttrType::Int | AttrType::Bool | AttrType::Date => true,
                AttrType::String => is_plain_text,
                _ => false,
            };
            made.has_spelling = made.is_json || column.stored.is_none() && !has_one_spelling;
            columns.push(made);
        }
        Self { columns }
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column.field.name() == name)
    }

    /// The names of the columns that are `name` in any letter case.
    pub fn alike<'t>(&'t self, name: &str) -> impl Iterator<Item = &'t str> + use<'t> {
        let lower = name.to_lowercase();
        let names = self.columns.iter().map(|column| column.field.name().as_str());
        names.filter(move |name| name.chars().flat_map(char::to_lowercase).eq(lower.chars()))
    }

    /// How the table spells `name`. If it has several spellings, only an exact one counts.
    pub fn spelling_of<'t>(&'t self, name: &'t str) -> Option<&'t str> {
        let mut alike = self.alike(name);
        let first = alike.next()?;
        Some(if alike.next().is_some() { name } else { first })
    }

    /// The columns that a query can name.
    pub fn visible(&self) -> SchemaRef {
        Arc::new(ArrowSchema::new(Vec::from_iter(self.columns.iter().map(|it| it.field.clone()))))
    }

    /// The same, and then the hidden columns.
    pub fn whole(&self) -> SchemaRef {
        let mut fields = self.visible().fields().to_vec();
        for column in self.columns.iter().filter(|column| column.has_spelling) {
            fields.push(Field::new(spelling(column.field.name()), DataType::Utf8, true).into());
        }
        fields.push(Field::new(ROW, DataType::UInt64, false).into());
        Arc::new(ArrowSchema::new(fields))
    }
}

pub(super) fn is_scanned_by(scan: &TableScan) -> bool {
    scan.table_name.table().eq_ignore_ascii_case(NAME)
}

/// The name of the hidden column that has the values of the column `name` as JSON.
pub(super) fn spelling(name: &str) -> String {
    format!("{name}{HIDDEN}")
}

impl TableColumn {
    /// A column of which nothing is known. Text stands in, since it converts to any other type.
    pub fn unknown(name: &str) -> Self {
        let mut column = Self::new(name, &AttrType::String, Column::UNKNOWN, Doubt::Type);
        column.mark_untyped();
        column
    }

    fn new(name: &str, ty: &AttrType, source: Column, doubt: Doubt) -> Self {
        let mut field = field_of(name, &as_queried(ty));
        if *field.data_type() == DataType::Utf8 {
            field.metadata_mut().insert(format!("{TEXT_COLUMN}{name}"), "");
        }
        let is_json = *ty == AttrType::Json;
        Self { field: field.into(), source, doubt, is_json, has_spelling: false }
    }

    fn mark_untyped(&mut self) {
        if *self.field.data_type() == DataType::Utf8 {
            Arc::make_mut(&mut self.field).metadata_mut().insert(UNTYPED, "");
        }
    }
}

/// A query compares UUIDs and JSON as text.
fn as_queried(ty: &AttrType) -> AttrType {
    match ty {
        AttrType::Uuid | AttrType::Json => AttrType::String,
        other => other.clone(),
    }
}

/// The inferred type `ty` at `path`, with [`WHOLE`] for each `int` that the flow does not declare.
fn inferred(ty: &AttrType, path: &str, declared: &Fields) -> AttrType {
    let member = |(name, ty): &(String, AttrType)| {
        (name.clone(), inferred(ty, &format!("{path}.{name}"), declared))
    };
    match ty {
        _ if declared.named(path).is_some_and(|field| field.is_declared) => ty.clone(),
        AttrType::Int => WHOLE,
        AttrType::List(element) => AttrType::List(Box::new(inferred(element, path, declared))),
        AttrType::Object(members) => AttrType::Object(members.iter().map(member).collect()),
        other => other.clone(),
    }
}
