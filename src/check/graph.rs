//! A flow with its names resolved and its sub-flows inlined: steps, and the wires between them.

use std::borrow::Cow;
use std::sync::Arc;

use super::brokers::{self, CheckedBroker};
use super::port_steps::PORT_TYPES;
use super::scopes::{self, Port};
use super::{inline, wiring};
use crate::flow::definition::{Connection, Processor};
use crate::flow::read::{Context, Here};
use crate::flow::types::Contract;
use crate::flow::{Definition, Diagnostic, Name, Span, Spanned};
use crate::model::ContentType;
use crate::processor::{AnyConfig, Registry, Relationship, Role, Spec, input_label};

pub(super) struct Graph<'a> {
    pub cx: &'a Context,
    pub steps: Vec<Step<'a>>,
    pub wires: Vec<Wire<'a>>,
    /// The inputs and outputs of sub-flows, which wires pass through.
    pub ports: Vec<Port<'a>>,
    pub brokers: Vec<CheckedBroker>,
    /// Whether a connection has a mistake. Warnings that depend on the wiring are then left out.
    pub is_miswired: bool,
}

/// A processor.
pub(super) struct Step<'a> {
    /// In an instance of a sub-flow, `INSTANCE/NAME`.
    pub name: &'a Name,
    /// The full names that it may have had, by its own `was` and those of the instances around it.
    pub was: Vec<String>,
    pub written: &'a Spanned<Processor>,
    /// What its fingerprint is taken of. A step without settings has none.
    pub entry: Option<&'a Here>,
    /// `None` if its type is unknown, or its properties could not be read at all.
    pub known: Option<Known>,
    /// Whether its spec and its promises are free of guesses.
    pub sure: bool,
    /// Whether that holds at least of its relationships and their attributes.
    pub is_sure_of_attributes: bool,
    /// Whether one of its own keys, such as `drop`, may have been lost to a mistake.
    pub is_misread: bool,
    /// Whether a connection that could not be resolved may be meant to feed it.
    pub fed_by_unknown: bool,
    /// Wires, by number.
    pub incoming: Vec<usize>,
    pub outgoing: Vec<usize>,
    /// For each relationship, whether it is dropped.
    pub dropped: Vec<bool>,
}

pub(super) struct Known {
    pub type_name: &'static str,
    pub config: Arc<dyn AnyConfig>,
    pub spec: Spec,
}

/// A queue between two steps: one connection, or several that meet at ports.
pub(super) struct Wire<'a> {
    /// The connections that it is made of. Those of the outer flows come first.
    pub parts: Vec<&'a Spanned<Connection>>,
    /// The place of the first of those.
    pub span: Span,
    pub from: usize,
    /// `None` if it is not known which of the step's relationships is meant.
    pub relationship: Option<usize>,
    /// What a message calls that step and relationship.
    pub from_name: String,
    pub to: usize,
    /// The number of that step's named input.
    pub input: Option<usize>,
    /// The types of its connections and ports, in the order in which a FlowFile meets them.
    pub types: Vec<Stated<'a>>,
}

/// The type of a connection or of a port.
#[derive(Clone)]
pub(super) struct Stated<'a> {
    pub contract: &'a Contract,
    /// Its name, if it is one of the `types`.
    pub name: Option<&'a Name>,
    /// What a message calls the connection or the port.
    pub title: String,
    /// The type where it is applied: its name, or the type written in place.
    pub span: Span,
    /// For a sub-flow's input, the connection that feeds it. A mistake is then in that flow.
    pub fed_at: Option<Span>,
}

impl<'a> Graph<'a> {
    pub fn build(definition: &'a Definition, registry: &Registry) -> Self {
        let mut graph = Self {
            cx: &definition.root.cx,
            steps: Vec::new(),
            wires: Vec::new(),
            ports: Vec::new(),
            brokers: Vec::new(),
            is_miswired: false,
        };
        let scopes = scopes::gather(&mut graph, definition, registry);
        graph.brokers = brokers::resolve(definition, registry, &graph.steps);
        let before = graph.cx.count();
        let links = wiring::connect(&mut graph, &scopes);
        inline::join(&mut graph, &links);
        let mut connections = scopes.iter().flat_map(|it| &it.definition.flow.connections);
        graph.is_miswired = graph.cx.count() > before || connections.any(|it| it.sure().is_none());
        graph
    }

    /// The relationship that wire number `wire` leaves by.
    pub fn relationship(&self, wire: usize) -> Option<&Relationship> {
        let wire = &self.wires[wire];
        Some(&self.steps[wire.from].spec()?.relationships[wire.relationship?])
    }

    /// What a message calls wire number `wire`.
    pub fn title(&self, wire: usize) -> String {
        let wire = &self.wires[wire];
        let to = self.steps[wire.to].label(wire.input);
        format!("the connection from `{}` to `{to}`", wire.from_name)
    }

    /// The wires into one named `input` of a step, or with `None` all the wires into the step.
    pub fn wires_into(&self, step: usize, input: Option<usize>) -> Vec<usize> {
        let all = self.steps[step].incoming.iter().copied();
        all.filter(|wire| input.is_none() || self.wires[*wire].input == input).collect()
    }
}

impl<'a> Step<'a> {
    /// A step that is sure if it is `known`, and is not yet wired.
    pub fn new(name: &'a Name, written: &'a Spanned<Processor>, known: Option<Known>) -> Self {
        Self {
            name,
            was: Vec::new(),
            written,
            entry: None,
            sure: known.is_some(),
            is_sure_of_attributes: known.is_some(),
            is_misread: false,
            fed_by_unknown: false,
            incoming: Vec::new(),
            outgoing: Vec::new(),
            dropped: vec![false; known.as_ref().map_or(0, |it| it.spec.relationships.len())],
            known,
        }
    }

    pub fn spec(&self) -> Option<&Spec> {
        self.known.as_ref().map(|known| &known.spec)
    }

    pub fn relationships(&self) -> &[Relationship] {
        self.spec().map_or(&[], |spec| &spec.relationships)
    }

    /// See [`Spec::at`].
    pub fn spec_at(&self, input: Option<usize>) -> Option<Cow<'_, Spec>> {
        self.spec().map(|spec| spec.at(input))
    }

    /// See [`Spec::input_numbers`].
    pub fn input_numbers(&self) -> Vec<Option<usize>> {
        self.spec().map_or(vec![None], Spec::input_numbers)
    }

    pub fn input_names(&self) -> Vec<&'static str> {
        self.spec().iter().flat_map(|spec| &spec.named_inputs).map(|input| input.name).collect()
    }

    /// What a message calls the step, or its named `input`.
    pub fn label(&self, input: Option<usize>) -> String {
        input_label(self.name, self.spec().and_then(|spec| spec.input_name(input)))
    }

    pub fn is_source(&self) -> bool {
        self.spec().is_some_and(|spec| spec.role == Role::Source)
    }

    /// Whether all that it does is known. A port of a sub-flow that is checked alone can lead anywhere.
    pub fn is_transparent(&self) -> bool {
        self.sure && self.known.as_ref().is_some_and(|it| !PORT_TYPES.contains(&it.type_name))
    }

    /// Whether FlowFiles start here, as far as the flow says.
    pub fn is_root(&self) -> bool {
        self.incoming.is_empty() || self.fed_by_unknown
    }
}

impl<'a> Wire<'a> {
    /// A setting of its queue, from the first connection that has it.
    pub fn setting<T>(&self, of: impl Fn(&'a Connection) -> Option<T>) -> Option<T> {
        self.parts.iter().find_map(|part| of(part))
    }
}

impl Stated<'_> {
    /// The content that it states.
    pub fn content(&self) -> Option<ContentType> {
        self.contract.content.as_ref()?.0
    }

    /// Places a finding about `part` of this type, which is not met.
    pub fn place(&self, finding: Diagnostic, part: Span) -> Diagnostic {
        match self.fed_at {
            Some(connection) => finding.at(connection).related(part, "the input declares it here"),
            None if self.span.holds(part) => finding.at(part),
            None => finding.at(part).related(self.span, "the type is used here"),
        }
    }
}
