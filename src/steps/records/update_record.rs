//! Sets, renames, removes and selects fields.

use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::reshape::{Origin, Reshaper, Shape};
use crate::expr::Context;
use crate::flow::{Code, Diagnostic, Name, Template};
use crate::model::{AttrType, Presence};
use crate::processor::records::pass::{Job, Pass, Refusal};
use crate::processor::records::pieces::Pieces;
use crate::processor::{Config, FieldEffect, Processor, Relationship, Route, Setup, Spec};
use crate::record::{Layout, Reader, Record, Value, Writer};

/// Renames, sets, removes and selects fields, in that order.
///
/// A name with dots, such as `user.email`, reaches into a field that holds an object.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct UpdateRecord {
    /// How to read the records.
    reader: Reader,
    /// How to write them.
    writer: Writer,
    /// Fields and their new names. Each keeps its place.
    #[serde(default)]
    rename: IndexMap<Name, Name>,
    /// Fields and their new values, which have the types of their expressions. Every expression
    /// sees the record as it was read.
    #[serde(default)]
    set: IndexMap<Name, Template>,
    /// Fields to leave out.
    #[serde(default)]
    remove: Vec<Name>,
    /// The only fields to keep, in their new order.
    select: Option<Vec<Name>>,
}

impl Config for UpdateRecord {
    const TYPE: &str = "UpdateRecord";
    const EXAMPLE: &str = r#"
reader: {format: csv, fields: {qty: int, cents: int}}
writer: {format: jsonl}
rename: {qty: quantity}
set:
  total: "${.qty:multiply(${.cents})}"
  source: "${filename}"
remove: [card]
"#;

    fn describe(&self) -> Spec {
        let pairs = self.rename.iter().map(|(old, new)| (old.clone(), new.to_string()));
        let mut effects = vec![FieldEffect::Rename(pairs.collect())];
        effects.extend(
            self.set.iter().map(|(name, it)| FieldEffect::Compute(name.to_string(), it.clone())),
        );
        effects.extend(self.remove.iter().cloned().map(FieldEffect::Remove));
        effects.extend(self.select.clone().map(FieldEffect::Select));
        super::spec(&self.reader, &self.writer, [(Relationship::success(), effects)])
            .evaluates(self.set.values())
    }

    fn build(self: Arc<Self>, setup: &Setup) -> Box<dyn Processor> {
        let mut pass = Pass::new(&self.reader, &self.writer, &self.describe(), setup);
        // A header that lacks one of these is misspelt, or the flow is.
        let made = |name: &Name| {
            self.set.contains_key(name) || self.rename.values().any(|new| new == name)
        };
        let is_optional = |name: &Name| {
            pass.fields.named(name).is_some_and(|it| it.presence == Presence::Optional)
        };
        let named =
            self.rename.keys().chain(self.select.iter().flatten().filter(|name| !made(name)));
        let needed: Vec<_> =
            named.filter(|name| !is_optional(name)).map(|it| it.to_string()).collect();
        pass.reader.also_needs(needed);
        let types = self
            .set
            .values()
            .map(|it| it.typed_in(setup.input_types, &pass.fields).result)
            .collect();
        pass.with(Updater { config: self, types })
    }

    fn mistakes(&self) -> Vec<Diagnostic> {
        let wrong = |name: &Name, how| {
            Diagnostic::error(Code::BadValue, format!("`{name}` {how}")).at(name.span())
        };
        let repeats = |names: Vec<&Name>, how| {
            let mut seen = foldhash::HashSet::default();
            names
                .into_iter()
                .filter(|name| !seen.insert(*name))
                .map(|name| wrong(name, how))
                .collect::<Vec<_>>()
        };
        let both = self.remove.iter().filter(|name| self.set.contains_key(*name));
        both.map(|name| wrong(name, "is both set and removed"))
            .chain(repeats(self.rename.values().collect(), "is the new name of two fields"))
            .chain(repeats(self.select.iter().flatten().collect(), "is selected twice"))
            .collect()
    }
}

impl UpdateRecord {
    fn shape(&self, layout: &Layout) -> Shape {
        let mut shape = Shape::of(layout, &self.reader);
        let moved: Vec<_> = self.rename.keys().map(|old| shape.get(old)).collect();
        for old in self.rename.keys().filter(|old| layout.position(old).is_none()) {
            shape.remove(old);
        }
        // A new name takes the place of the old one, unless it leads into another field.
        let is_outer = |(outer, _): (&str, &str)| shape.nests || layout.position(outer).is_some();
        let is_taken = |name: &str| self.rename.values().any(|new| new.as_str() == name);
        let renamed = |(name, origin): (String, _)| match self.rename.get(name.as_str()) {
            Some(new) if new.split_once('.').is_some_and(is_outer) => None,
            Some(new) => Some((new.to_string(), origin)),
            None => (!is_taken(&name)).then_some((name, origin)),
        };
        shape.fields = shape.fields.into_iter().filter_map(renamed).collect();
        self.rename.values().zip(moved).for_each(|(new, origin)| shape.set(new, origin));
        self.set.keys().enumerate().for_each(|(number, it)| shape.set(it, Origin::Given(number)));
        self.remove.iter().for_each(|name| shape.remove(name));
        if let Some(names) = &self.select {
            shape.fields = names.iter().map(|name| (name.to_string(), shape.get(name))).collect();
        }
        shape
    }
}

struct Updater {
    config: Arc<UpdateRecord>,
    /// Of each value in `set`.
    types: Vec<AttrType>,
}

impl Job for Updater {
    type Scratch = Reshaper;
    const PASSES_EMPTY: bool = true;

    fn handle(
        &self,
        record: &Record,
        context: &Context,
        reshaper: &mut Reshaper,
        out: &mut Pieces,
    ) -> Result<(), Refusal> {
        let computed = |number: usize| {
            let (name, template) = self.config.set.get_index(number).expect("each has its number");
            // A copy of a field is that field: a number or an object stays one.
            match template.bare_field().map(|path| record.get(path)) {
                Some(value) if value.kind.has_value() => Ok(value),
                _ => Value::typed(&self.types[number], template.eval(context)?)
                    .map_err(|how| Refusal(format!("the new `{name}` {how}"))),
            }
        };
        out.put(Route::SUCCESS, reshaper.apply(record, |it| self.config.shape(it), &computed)?);
        Ok(())
    }

    fn layout(&self, _: Route, layout: &Arc<Layout>) -> Option<Arc<Layout>> {
        self.config.shape(layout).layout().ok()
    }
}
