//! Sets and deletes attributes.

mod cleanup;
mod stateful;
mod values;

use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use self::stateful::{StateConfig, Updater};
use crate::expr::Context;
use crate::flow::{Diagnostic, Name, Template};
use crate::model::FlowFile;
use crate::processor::{
    Config, Effect, Item, Processor, Relationship, Result, Route, Setup, Spec, Transform,
};

/// Sets and deletes attributes.
///
/// With `state`, it also keeps values from one FlowFile to the next, such as a counter, a running
/// total or the previous value. They are stored in the same transaction as the FlowFile, so they are
/// exact through any crash. `flowfile state` shows and sets them.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct UpdateAttribute {
    /// Attributes and their new values. Every expression sees the attributes as they came in.
    #[serde(default)]
    set: IndexMap<Name, Template>,
    /// Attributes to delete.
    #[serde(default)]
    delete: Vec<Name>,
    /// Values to keep from one FlowFile to the next.
    state: Option<StateConfig>,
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
        let set = self.set.iter().map(|(name, value)| {
            let kept = self.state.as_ref().and_then(|state| state.held_to_type(name, value));
            Effect::Compute(name.clone(), kept.unwrap_or_else(|| value.clone()))
        });
        let spec = Spec::transform([Relationship::success().with(deleted).with(set)]);
        match &self.state {
            Some(state) => state.declare(spec),
            None => spec,
        }
    }

    fn build(self: Arc<Self>, _: &Setup) -> Box<dyn Processor> {
        match self.state.clone() {
            Some(state) => Box::new(Updater::new(self, state)),
            None => self.into_processor(),
        }
    }

    fn mistakes(&self) -> Vec<Diagnostic> {
        let both = self.delete.iter().filter(|name| self.set.contains_key(*name));
        let both = both.map(|name| crate::steps::bad_name(name, "is both set and deleted"));
        both.chain(self.state.iter().flat_map(|state| state.mistakes(&self.set))).collect()
    }
}

impl UpdateAttribute {
    #[inline]
    fn update(&self, flowfile: &mut FlowFile, context: &Context) -> Result<()> {
        self.delete.iter().for_each(|name| flowfile.remove(name));
        for (name, value) in &self.set {
            flowfile.set(name, &value.eval(context)?);
        }
        Ok(())
    }
}

impl Transform for UpdateAttribute {
    fn apply(&self, item: &mut Item) -> Result<Route> {
        let context = item.context();
        // With nothing to change, the FlowFile need not be copied.
        if !self.set.is_empty() || !self.delete.is_empty() {
            self.update(item, &context)?;
        }
        Ok(Route::SUCCESS)
    }
}
