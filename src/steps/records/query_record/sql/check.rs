//! What the checker learns from the plan of a query.

use std::sync::Arc;

use arrow_schema::DataType;
use datafusion::common::{DataFusionError, Result, ScalarValue};
use futures_util::FutureExt;
use indexmap::IndexMap;

use super::context::SESSION;
use super::errors::reason;
use super::kernel::QUOTIENT_SCALE;
use super::lineage::Doubt;
use super::physical;
use super::planner::{Plan, ResultColumn};
use super::query::Query;
use super::table::{Table, TableColumn};
use super::typing::Typing;
use crate::flow::{Code, Diagnostic, Name, Template};
use crate::model::{AttrType, Field, Fields, USUAL_PRECISION};
use crate::processor::{Derivation, Error};
use crate::record::arrow::{field_of, type_of};

/// Stands for the fields that the checker does not know. Only a `*` selects it.
const OTHER_FIELDS: &str = "\u{1}others";
/// An error with one of these words may come from the text that stands in for an unknown field.
const SIGNS_OF_STAND_IN: [&str; 6] = ["Utf8", "String", "unnest", "array", "List", "columns"];

#[derive(Debug)]
pub(in crate::steps::records::query_record) struct QueryCheck {
    pub name: Name,
    pub query: Query,
    pub values: IndexMap<Name, Template>,
}

/// What planning a query for the checker found.
struct Attempt {
    plan: Result<Plan>,
    /// The fields that the query names and no record has.
    missing: Vec<String>,
    /// Whether the plan rests on a guess at a field's type.
    has_stand_ins: bool,
}

impl QueryCheck {
    fn plan(&self, read: &Fields, type_of: &dyn Fn(&Template) -> AttrType) -> Attempt {
        let names = &self.query.names;
        let mut table = Table::declared(read);
        // Whether a name with dots is a column or a member of one depends on the format.
        let has_dots = read.iter().any(|(name, _)| name.contains('.'));
        table
            .columns
            .retain(|it| !it.field.name().contains('.') || names.columns.contains(it.field.name()));
        if names.has_star && (!read.closed || has_dots) {
            table.columns.push(TableColumn::unknown(OTHER_FIELDS));
        }
        // The planner would find these too, but with one attempt for each.
        for name in names
            .columns
            .iter()
            .filter(|it| !read.closed && !names.aliases.contains(&it.to_lowercase()))
        {
            if table.spelling_of(name).is_none() {
                table.columns.push(TableColumn::unknown(name));
            }
        }
        let mut has_stand_ins = table.columns.iter().any(|it| it.doubt == Doubt::Type);
        let values =
            self.values.iter().map(|(name, it)| (name.to_string(), stand_in(&type_of(it))));
        let typing = Arc::new(Typing { values: values.collect(), ..Typing::default() });
        let mut missing = Vec::new();
        let mut lacking = |name: &str| {
            has_stand_ins = true;
            if read.get(name).is_none() {
                missing.push(name.to_owned());
            }
            Ok(TableColumn::unknown(name))
        };
        let plan = catching(|| Plan::new(&self.query, table, &typing, &mut lacking));
        missing.extend(typing.lacking_members.lock().drain(..));
        Attempt { plan, missing, has_stand_ins }
    }

    /// `name` at the place where the query first has its last part.
    fn placed(&self, name: &str) -> Name {
        let words = &self.query.names.words;
        let last = || words.get(&name.rsplit('.').next()?.to_lowercase());
        let word = words.get(&name.to_lowercase()).or_else(last);
        Name::new(name.into(), word.map_or(self.query.span, |word| word.span()))
    }
}

impl Derivation for QueryCheck {
    fn fields(&self, read: &Fields, type_of: &dyn Fn(&Template) -> AttrType) -> Fields {
        let Attempt { plan: Ok(plan), missing, .. } = self.plan(read, type_of) else {
            return Fields::default();
        };
        // A missing field has its finding here, and causes none further on.
        if !missing.is_empty() {
            return Fields::default();
        }
        let field = |result: &ResultColumn| {
            let ty = match plan.source_of(result) {
                Some(column) => {
                    Some(column.source.ty.clone()).filter(|ty| *ty != AttrType::NOTHING)
                }
                None => result.computed_type().filter(|_| result.origin.doubt < Doubt::Type),
            };
            (result.name.clone(), ty.map_or(Field::UNKNOWN, Field::unchecked))
        };
        let known = || plan.results.iter().filter(|result| result.name != OTHER_FIELDS);
        let mut fields = Fields::exactly(known().map(field));
        fields.closed = known().count() == plan.results.len();
        fields
    }

    fn mistake(
        &self,
        read: &Fields,
        type_of: &dyn Fn(&Template) -> AttrType,
        missing: &mut dyn FnMut(&Name, &Fields),
    ) -> Option<Diagnostic> {
        let attempt = self.plan(read, type_of);
        attempt.missing.iter().for_each(|name| missing(&self.placed(name), read));
        if !attempt.missing.is_empty() || !self.query.unbound_values(&self.values).is_empty() {
            return None;
        }
        let runnable = |plan: Plan| {
            let steps = physical::plan(&plan.optimized(false)?, &SESSION).now_or_never();
            steps.transpose().map(drop)
        };
        let error = attempt.plan.and_then(|plan| catching(|| runnable(plan))).err()?;
        let why = reason(&error);
        if attempt.has_stand_ins && SIGNS_OF_STAND_IN.iter().any(|sign| why.contains(sign)) {
            return None;
        }
        let message = format!("the query `{}` cannot run: {why}", self.name);
        Some(Diagnostic::error(Code::BadValue, message).at(self.query.span))
    }
}

impl ResultColumn {
    /// `None` if only the values can tell.
    pub fn computed_type(&self) -> Option<AttrType> {
        let stored = self.field.data_type();
        let ty = type_of(&arrow_schema::Field::new("", stored.clone(), true));
        (!stored.is_null()).then(|| with_certain_digits(&ty, self.origin.doubt))
    }
}

/// `ty`, with digits only where they are the same for every FlowFile and common readers have as many.
fn with_certain_digits(ty: &AttrType, doubt: Doubt) -> AttrType {
    let member = |(name, ty): &(String, AttrType)| (name.clone(), with_certain_digits(ty, doubt));
    match ty {
        AttrType::List(element) => AttrType::List(Box::new(with_certain_digits(element, doubt))),
        AttrType::Object(members) => AttrType::Object(members.iter().map(member).collect()),
        AttrType::FixedDecimal { precision, scale }
            if *precision > USUAL_PRECISION || *scale >= QUOTIENT_SCALE =>
        {
            AttrType::Decimal
        }
        _ if doubt > Doubt::None => ty.base().clone(),
        _ => ty.clone(),
    }
}

/// The type in which a `:value` of type `ty` is bound. A decimal gets the digits of its text later.
pub(super) fn bound_type(ty: &AttrType) -> DataType {
    let is_text = ty.is_nested() || matches!(ty, AttrType::Uuid | AttrType::Bytes);
    field_of("", if is_text { &AttrType::String } else { ty.base() }).data_type().clone()
}

fn stand_in(ty: &AttrType) -> ScalarValue {
    ScalarValue::try_from(bound_type(ty)).unwrap_or(ScalarValue::Null)
}

/// A panic in DataFusion must not end the checker.
fn catching<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    Error::catching(|| Ok(work())).map_err(|panic| DataFusionError::Plan(panic.to_string()))?
}
