//! Records that come one at a time, each as a JSON object.

use super::rules::Rules;
use super::{Reading, json};
use crate::model::Fields;
use crate::record::Record;
use crate::record::layout::Layouts;
use crate::record::spelling::Spelling;

pub(crate) struct Objects {
    rules: Rules,
    layouts: Layouts,
    record: Record<'static>,
}

impl Objects {
    /// For records that must have these `fields`.
    pub fn new(fields: &Fields) -> Self {
        let rules = Rules::new(&Reading::default(), fields, &Spelling::default());
        Self { rules, layouts: Layouts::default(), record: Record::default() }
    }

    /// The record that `text` is, or why it is invalid.
    pub fn read(&mut self, text: &str) -> Result<&mut Record<'static>, String> {
        self.record.clear();
        json::object(text, &mut self.record, &mut self.layouts)?;
        self.rules.apply(&mut self.record)?;
        Ok(&mut self.record)
    }
}
