//! Sets and deletes attributes.

use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::flow::{Diagnostic, Name, Template};
use crate::processor::{
    Config, Effect, Item, Processor, Relationship, Result, Route, Setup, Spec, Transform,
};

/// Sets and deletes attributes.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct UpdateAttribute {
    /// Attributes and their new values. Every expression sees the attributes as they came in.
    #[serde(default)]
    set: IndexMap<Name, Template>,
    /// Attributes to delete.
    #[serde(default)]
    delete: Vec<Name>,
}

impl Config for UpdateAttribute {
    const TYPE: &str = "UpdateAttribute";
    const EXAMPLE: &str = r#"
set:
  stem: "${filename:substringBefore('.')}"
  tries: 0
delete: [absolute.path]
"#;

    fn describe(&self) -> Spec {
        let deleted = self.delete.iter().map(|name| Effect::Remove(name.clone()));
        let set = self.set.iter().map(|(name, value)| Effect::Compute(name.clone(), value.clone()));
        Spec::transform([Relationship::success().with(deleted).with(set)])
    }

    fn build(self: Arc<Self>, _: &Setup) -> Box<dyn Processor> {
        self.into_processor()
    }

    fn mistakes(&self) -> Vec<Diagnostic> {
        let both = self.delete.iter().filter(|name| self.set.contains_key(*name));
        both.map(|name| crate::steps::bad_name(name, "is both set and deleted")).collect()
    }
}

impl Transform for UpdateAttribute {
    fn apply(&self, item: &mut Item) -> Result<Route> {
        let context = item.context();
        self.delete.iter().for_each(|name| item.remove(name));
        for (name, value) in &self.set {
            item.set(name, &value.eval(&context)?);
        }
        Ok(Route::SUCCESS)
    }
}
