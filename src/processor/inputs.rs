//! Named inputs, for a processor that treats FlowFiles by the way that they came in.
//!
//! Each session takes from one input, and has that input's [`Wiring`]. So the code that reads
//! records or checks requirements sees a processor with one input, as it does for any other.

use std::borrow::Cow;

use super::wiring::Wiring;
use super::{Effect, Input, Item, Relationship, Route, Session, Spec};
use crate::flow::{Name, Template};
use crate::model::{AttrType, ContentType, FlowFile};
use crate::record::{Reader, Reading};

/// The attribute that names the input at which a FlowFile failed. A requeue sends it back there.
pub(crate) const ERROR_INPUT: &str = "error.input";

/// One of a processor's inputs, which a connection names as `PROCESSOR.INPUT`, and what the
/// processor needs of the FlowFiles that come in there.
#[derive(Clone, Debug)]
pub struct NamedInput {
    pub(crate) name: &'static str,
    pub(crate) takes: Option<ContentType>,
    reads: Vec<Input>,
    reading: Option<Reading>,
}

impl NamedInput {
    /// An input that takes any FlowFile. `name` is a word of letters, digits and `_`.
    pub fn new(name: &'static str) -> Self {
        Self { name, takes: None, reads: Vec::new(), reading: None }
    }

    /// As [`Spec::takes`], for this input only.
    pub fn takes(self, content: ContentType) -> Self {
        Self { takes: Some(content), ..self }
    }

    /// As [`Spec::evaluates`], for this input only.
    pub fn evaluates<'a>(self, templates: impl IntoIterator<Item = &'a Template>) -> Self {
        let input =
            |template: &Template| Input::Template { template: template.clone(), given: vec![] };
        self.reads(templates.into_iter().map(input))
    }

    /// As [`Spec::reads`], for this input only.
    pub fn reads(mut self, inputs: impl IntoIterator<Item = Input>) -> Self {
        self.reads.extend(inputs);
        self
    }

    /// Its content is records, which `reader` reads, and of which the processor reads these `fields`.
    pub fn reads_records<'a>(
        self,
        reader: &Reader,
        fields: impl IntoIterator<Item = &'a Name>,
    ) -> Self {
        let mut reading = reader.reading().clone();
        reading.named.extend(fields.into_iter().cloned());
        Self { reading: Some(reading), ..self.takes(reader.takes()) }
    }
}

impl Spec {
    /// It has these inputs, which are numbered in this order, and a flow must connect each. What the
    /// spec itself takes and reads, it needs at every input.
    pub fn named_inputs(mut self, inputs: impl IntoIterator<Item = NamedInput>) -> Self {
        self.named_inputs = inputs.into_iter().collect();
        let names = self.named_inputs.iter().map(|input| input.name.to_owned());
        let ty = AttrType::OneOf(names.collect());
        for relationship in &mut self.relationships {
            if relationship.is_for_errors() {
                relationship.effects.push(Effect::Set(ERROR_INPUT.into(), ty.clone()));
            } else if relationship.effects.iter().any(|it| it.attribute() == "error.processor") {
                relationship.effects.push(Effect::MaySet(ERROR_INPUT.into(), ty.clone()));
            }
        }
        self
    }

    /// The number of the input with this name.
    pub(crate) fn input_named(&self, name: &str) -> Option<usize> {
        self.named_inputs.iter().position(|input| input.name == name)
    }

    pub(crate) fn input_name(&self, input: Option<usize>) -> Option<&'static str> {
        Some(self.named_inputs[input?].name)
    }

    /// Whether a connection can end at the input `name`, or with `None` at the processor itself.
    pub(crate) fn has_input(&self, name: Option<&str>) -> bool {
        match name {
            Some(name) => self.input_named(name).is_some(),
            None => self.named_inputs.is_empty(),
        }
    }

    /// The number of each named input, or else one `None` for the processor's only input.
    pub(crate) fn input_numbers(&self) -> Vec<Option<usize>> {
        match self.named_inputs.len() {
            0 => vec![None],
            count => (0..count).map(Some).collect(),
        }
    }

    /// The spec as it holds for the FlowFiles that come in at `input`.
    pub(crate) fn at(&self, input: Option<usize>) -> Cow<'_, Self> {
        let Some(input) = input.map(|number| &self.named_inputs[number]) else {
            return Cow::Borrowed(self);
        };
        let mut spec = self.clone();
        spec.inputs.extend(input.reads.iter().cloned());
        spec.takes = input.takes.or(spec.takes);
        spec.reading = input.reading.clone().or(spec.reading);
        Cow::Owned(spec)
    }

    /// Whether `test` holds for the spec at one of its inputs.
    pub(crate) fn at_any_input(&self, test: impl Fn(&Self) -> bool) -> bool {
        self.input_numbers().into_iter().any(|input| test(&self.at(input)))
    }

    /// Whether it reads records, at any input.
    pub(crate) fn reads_records(&self) -> bool {
        self.at_any_input(|spec| spec.reading.is_some())
    }
}

impl Relationship {
    /// Its FlowFiles are from the named input with this number. Without this, they may be from any.
    pub fn from_input(self, number: usize) -> Self {
        Self { input: Some(number), ..self }
    }

    /// Whether what comes in at `input` can leave this way.
    pub(crate) fn follows(&self, input: Option<usize>) -> bool {
        self.input.is_none() || self.input == input
    }
}

impl Wiring {
    /// Notes on a FlowFile that failed, or that `route` makes a dead letter, the input that it is from.
    pub(crate) fn name_input(&self, flowfile: &mut FlowFile, route: Option<Route>) {
        let declared = route.and_then(|route| self.spec.relationships[route.0].input);
        if let Some(name) = self.spec.input_name(declared.or(self.input)) {
            flowfile.set(ERROR_INPUT, name);
        }
    }
}

impl Session<'_> {
    /// The number of the named input that this transaction takes from, if it takes from one.
    pub fn input(&self) -> Option<usize> {
        self.wiring.input
    }
}

impl Item<'_> {
    /// The number of the named input that the FlowFile came in at, if the processor has any.
    pub fn named_input(&self) -> Option<usize> {
        self.wiring.input
    }
}

/// `PROCESSOR.INPUT`, or the processor's name alone.
pub(crate) fn input_label(processor: &str, input: Option<&str>) -> String {
    match input {
        Some(input) => format!("{processor}.{input}"),
        None => processor.to_owned(),
    }
}
