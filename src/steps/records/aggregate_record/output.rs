//! The fields of the results, and the types that the functions can work on.

use indexmap::IndexMap;

use super::AggregateRecord;
use super::values::{Aggregate, Function};
use crate::flow::{Code, Diagnostic, Name, Template};
use crate::model::{AttrType, Field, Fields, USUAL_PRECISION};
use crate::processor::Derivation;
use crate::record::{Column, Schema};

pub(super) const START: &str = "window_start";
pub(super) const END: &str = "window_end";

#[derive(Debug)]
pub(super) struct Output {
    by: Vec<Name>,
    time: Name,
    values: IndexMap<Name, Aggregate>,
}

/// What is known of a field. The checker reports one that no record has.
pub(super) fn field_of(read: &Fields, name: &str) -> Field {
    read.get(name).unwrap_or(Field::UNKNOWN)
}

/// Whether times of this type are points in time, and not readings of a clock in an unknown zone.
pub(super) fn has_offset(time: &AttrType) -> bool {
    !matches!(time.base(), AttrType::Date | AttrType::DateTime)
}

pub(super) fn is_number(ty: &AttrType) -> bool {
    matches!(ty.base(), AttrType::Int | AttrType::Decimal | AttrType::Float)
}

/// What to do if the field `time` is a count since 1970, whose unit only the user knows.
pub(super) fn advice_for_number(time: &str) -> String {
    format!(
        "set `{time}` first, in an UpdateRecord: to `${{.{time}:toInstant()}}` if it counts \
         milliseconds since 1970, or to `${{.{time}:toDecimal():multiply(1000):toNumber():toInstant()}}` \
         if it counts seconds"
    )
}

impl Output {
    pub fn of(config: &AggregateRecord) -> Self {
        let time = config.window.time.clone();
        Self { by: config.by.clone(), time, values: config.values.clone() }
    }

    /// The fields of the results, in order.
    pub fn written(&self, read: &Fields) -> Fields {
        let mut fields = Fields::exactly([]);
        for name in &self.by {
            fields.insert(name, field_of(read, name));
        }
        let is_timestamp = has_offset(&field_of(read, &self.time).ty);
        let time = if is_timestamp { AttrType::Timestamp } else { AttrType::DateTime };
        fields.insert(START, Field::new(time.clone(), false));
        fields.insert(END, Field::new(time, false));
        for (name, Aggregate { function, field }) in &self.values {
            let field = field.as_ref().map_or(Field::UNKNOWN, |name| field_of(read, name));
            let typed = |ty| Field { ty, presence: field.presence, is_declared: true };
            let result = match function {
                Function::Count | Function::Distinct => Field::new(AttrType::Int, false),
                Function::Sum => typed(type_of_sum(&field.ty)),
                Function::Mean => typed(AttrType::Float),
                Function::Min | Function::Max | Function::First | Function::Last => field,
            };
            fields.insert(name, result);
        }
        fields
    }

    /// The fields of the input whose types the results can have.
    pub fn sources(&self) -> impl Iterator<Item = &Name> {
        self.by.iter().chain(self.values.values().filter_map(|value| value.field.as_ref()))
    }

    /// The columns of the results. A field that is not declared has the type that `given` has for it.
    pub fn schema(&self, read: &Fields, given: &Schema) -> Schema {
        let mut read = read.clone();
        for (name, column) in &given.columns {
            if !field_of(&read, name).is_declared && *name != *self.time {
                read.insert(name, Field::unchecked(column.ty.clone()));
            }
        }
        let written = self.written(&read);
        let columns = written.iter().map(|(name, field)| {
            let column =
                if field.is_declared { Column::of(field.ty.clone()) } else { Column::UNKNOWN };
            (name.to_owned(), column)
        });
        Schema { columns: columns.collect(), is_complete: true, ..Schema::default() }
    }
}

fn type_of_sum(ty: &AttrType) -> AttrType {
    let precision = USUAL_PRECISION;
    match *ty {
        // The sum of two ints can be too large for an int.
        AttrType::Int => AttrType::FixedDecimal { precision, scale: 0 },
        AttrType::FixedDecimal { precision: digits, scale } if digits <= precision => {
            AttrType::FixedDecimal { precision, scale }
        }
        AttrType::Float => AttrType::Float,
        _ => AttrType::Decimal,
    }
}

impl Derivation for Output {
    fn fields(&self, read: &Fields, _: &dyn Fn(&Template) -> AttrType) -> Fields {
        self.written(read)
    }

    fn mistake(
        &self,
        read: &Fields,
        _: &dyn Fn(&Template) -> AttrType,
        _: &mut dyn FnMut(&Name, &Fields),
    ) -> Option<Diagnostic> {
        let mismatch = |name: &Name, message: String, wanted: &str| {
            let help = format!("give the reader `fields: {{{name}: {wanted}}}`");
            Diagnostic::error(Code::TypeMismatch, message).at(name.span()).help(help)
        };
        // Text is read as a time or a number when the flow runs.
        let is_text = |ty: &AttrType| *ty == AttrType::String || *ty == AttrType::NOTHING;
        let time = &self.time;
        let ty = field_of(read, time).ty;
        if has_offset(&ty) && *ty.base() != AttrType::Timestamp && !is_text(&ty) {
            let message = format!("a window needs a time, but `{time}` is of type `{ty}`");
            let finding = mismatch(time, message, "timestamp");
            if is_number(&ty) {
                return Some(finding.help(advice_for_number(time)));
            }
            return Some(finding);
        }
        for Aggregate { function, field } in self.values.values() {
            let Some(name) = field else { continue };
            let Some(Field { ty, is_declared, .. }) = read.get(name) else { continue };
            let message = match function {
                Function::Sum | Function::Mean if !ty.fits(&AttrType::Float) && !is_text(&ty) => {
                    format!("`{function}` needs a number, but `{name}` is of type `{ty}`")
                }
                Function::Min | Function::Max if !is_declared => format!(
                    "`{function}` needs the type of `{name}`, since 9 is less than 10 as a number, and greater as a `string`"
                ),
                Function::Min | Function::Max if ty.is_nested() => {
                    format!(
                        "`{function}` cannot compare the values of `{name}`, which are of type `{ty}`"
                    )
                }
                _ => continue,
            };
            return Some(mismatch(name, message, "decimal"));
        }
        None
    }
}
