//! A flow with its names resolved: steps, and the wires between them.

use std::sync::Arc;

use super::brokers::{self, CheckedBroker};
use super::{steps, wiring};
use crate::flow::definition::{Connection, Processor};
use crate::flow::read::Context;
use crate::flow::types::Contract;
use crate::flow::{Definition, Name, Spanned};
use crate::model::ContentType;
use crate::processor::{AnyConfig, Registry, Relationship, Role, Spec};

pub(super) struct Graph<'a> {
    pub cx: &'a Context,
    pub steps: Vec<Step<'a>>,
    pub wires: Vec<Wire<'a>>,
    pub brokers: Vec<CheckedBroker>,
    /// Whether a connection has a mistake. Warnings that depend on the wiring are then left out.
    pub is_miswired: bool,
}

/// A processor.
pub(super) struct Step<'a> {
    pub name: &'a Name,
    pub written: &'a Spanned<Processor>,
    /// `None` if its type is unknown, or its properties could not be read at all.
    pub known: Option<Known>,
    /// Whether its spec and its promises are free of guesses.
    pub sure: bool,
    /// Whether one of its own keys, such as `drop`, may have been lost to a mistake.
    pub is_misread: bool,
    /// Whether a connection that could not be resolved may be meant to feed it.
    pub fed_by_unknown: bool,
    /// Wires, by number.
    pub incoming: Vec<usize>,
    pub outgoing: Vec<usize>,
    /// For each relationship, whether `drop` names it.
    pub dropped: Vec<bool>,
}

pub(super) struct Known {
    pub type_name: &'static str,
    pub config: Arc<dyn AnyConfig>,
    pub spec: Spec,
}

/// A connection.
pub(super) struct Wire<'a> {
    pub written: &'a Spanned<Connection>,
    pub from: usize,
    /// `None` if it is not known which of the step's relationships is meant.
    pub relationship: Option<usize>,
    pub to: usize,
    pub contract: Option<&'a Contract>,
}

impl<'a> Graph<'a> {
    pub fn build(definition: &'a Definition, registry: &Registry) -> Self {
        let steps = steps::resolve(definition, registry);
        let brokers = brokers::resolve(definition, registry, &steps);
        let mut graph =
            Self { cx: &definition.root.cx, steps, wires: Vec::new(), brokers, is_miswired: false };
        let before = graph.cx.count();
        wiring::connect(&mut graph, definition);
        graph.is_miswired = graph.cx.count() > before
            || definition.flow.connections.iter().any(|it| it.sure().is_none());
        graph
    }

    /// The relationship that wire number `wire` leaves by.
    pub fn relationship(&self, wire: usize) -> Option<&Relationship> {
        let wire = &self.wires[wire];
        Some(&self.steps[wire.from].spec()?.relationships[wire.relationship?])
    }
}

impl Step<'_> {
    pub fn spec(&self) -> Option<&Spec> {
        self.known.as_ref().map(|known| &known.spec)
    }

    pub fn relationships(&self) -> &[Relationship] {
        self.spec().map_or(&[], |spec| &spec.relationships)
    }

    pub fn is_source(&self) -> bool {
        self.spec().is_some_and(|spec| spec.role == Role::Source)
    }

    /// Whether FlowFiles start here, as far as the flow says.
    pub fn is_root(&self) -> bool {
        self.incoming.is_empty() || self.fed_by_unknown
    }
}

impl Wire<'_> {
    /// What a message calls it.
    pub fn title(&self) -> String {
        format!("the connection from `{}` to `{}`", self.written.from, self.written.to)
    }

    /// The content that its type states.
    pub fn content(&self) -> Option<ContentType> {
        self.contract?.content.as_ref()?.0
    }
}
