//! The values that a processor has set in one record.

use std::borrow::Cow;
use std::sync::Arc;

use crate::model::AttrType;
use crate::processor::{Error, Result};
use crate::record::{Record, Value};

pub(crate) struct NewValues {
    /// The fields that the processor declares that it sets.
    fields: Arc<[(String, AttrType)]>,
    values: Record<'static>,
    /// For each of `fields`, its index in `values`. An error counts only if the field is written.
    slots: Vec<Option<Result<usize>>>,
}

impl NewValues {
    pub(super) fn new(fields: Arc<[(String, AttrType)]>) -> Self {
        Self { fields, values: Record::default(), slots: Vec::new() }
    }

    #[inline]
    pub(super) fn clear(&mut self) {
        self.values.clear();
        self.slots.clear();
        self.slots.resize(self.fields.len(), None);
    }

    /// Sets the declared field with this `number`.
    #[inline]
    pub fn set(&mut self, number: usize, value: Result<Value>) {
        let index = self.values.len();
        if let Ok(value) = &value {
            self.values.push(value);
        }
        self.slots[number] = Some(value.and(Ok(index)));
    }

    /// `text` in the type of the declared field with this `number`.
    #[inline]
    pub fn typed<'t>(&self, number: usize, text: Cow<'t, str>) -> Result<Value<'t>> {
        let (name, ty) = &self.fields[number];
        Value::typed(ty, text).map_err(|how| Error::BadData(format!("the new `{name}` {how}")))
    }

    pub(super) fn set_named(&mut self, name: &str, text: &str) {
        let is_declared = self.fields.iter().any(|(declared, _)| declared == name);
        assert!(is_declared, "`sets_field` does not declare `{name}`");
        // Several relationships may declare the field, each in its own type.
        for number in 0..self.fields.len() {
            if self.fields[number].0 == name {
                self.set(number, self.typed(number, text.into()));
            }
        }
    }

    #[inline]
    pub(super) fn get(&self, number: usize) -> Result<Value<'_>> {
        let unset = || format!("the processor did not set `{}`", self.fields[number].0);
        let index = self.slots[number].clone().ok_or_else(|| Error::BadData(unset()))??;
        Ok(self.values.value(index))
    }
}
