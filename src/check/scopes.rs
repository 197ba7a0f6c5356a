//! What each name means in a flow, and in each instance of a sub-flow.

use std::ops::Range;

use indexmap::IndexMap;

use super::graph::{Graph, Step};
use super::steps::{self, check_name};
use super::{on_failure, port_steps, renames, services};
use crate::flow::definition::EntryKind;
use crate::flow::sub_flow::Use;
use crate::flow::types::PortType;
use crate::flow::{Code, Definition, Diagnostic, Name, Spanned};
use crate::processor::Registry;

/// The flow itself, or one instance.
pub(super) struct Scope<'a> {
    pub definition: &'a Definition,
    /// For an instance, its name and its entry in the flow that uses it.
    pub used: Option<(&'a Name, &'a Spanned<Use>)>,
    /// What its connections can name.
    pub members: IndexMap<&'a str, Member>,
    /// Its own ports, by number.
    pub ports: Range<usize>,
    /// The step that its `on_failure` stands for.
    pub on_failure: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Member {
    Step(usize),
    Port(usize),
    /// By the number of its scope.
    Instance(usize),
    /// An instance whose sub-flow could not be read. A step of no known type stands for it.
    Unread(usize),
}

/// An input or an output of a sub-flow.
pub(super) struct Port<'a> {
    pub name: &'a Name,
    pub ty: &'a Spanned<PortType>,
    pub is_input: bool,
    /// The full name of its instance, which is empty in a sub-flow that is checked alone.
    pub instance: &'a str,
    /// Whether the instance's `drop` names it.
    pub is_dropped: bool,
    /// Whether it lacks a connection on its way in, or one that is meant for it has a mistake.
    pub fed_by_unknown: bool,
    /// For an output that is left unconnected so that dead letters stay, the finding for any other FlowFile.
    pub loose: Option<Diagnostic>,
    /// The steps and relationships whose FlowFiles pass it.
    pub fed_by: Vec<(usize, usize)>,
    /// The steps that get those, each with its named input.
    pub feeds: Vec<(usize, Option<usize>)>,
    /// The ports that a connection leads to from it.
    pub next: Vec<usize>,
}

impl Port<'_> {
    /// As a flow around it would write it.
    pub fn full_name(&self) -> String {
        match self.instance {
            "" => self.name.to_string(),
            instance => format!("{instance}.{}", self.name),
        }
    }

    pub fn kind(&self) -> &'static str {
        if self.is_input { "input" } else { "output" }
    }
}

/// Adds the steps and ports of a flow and of all its instances to `graph`. The flow's scope is the first.
pub(super) fn gather<'a>(
    graph: &mut Graph<'a>,
    definition: &'a Definition,
    registry: &Registry,
) -> Vec<Scope<'a>> {
    let mut gatherer = Gatherer { graph, registry, scopes: Vec::new() };
    gatherer.scope(definition, None);
    gatherer.scopes
}

struct Gatherer<'a, 'g> {
    graph: &'g mut Graph<'a>,
    registry: &'g Registry,
    scopes: Vec<Scope<'a>>,
}

impl<'a> Gatherer<'a, '_> {
    /// The loader has bounded the nesting.
    fn scope(&mut self, definition: &'a Definition, used: Option<(&'a Name, &'a Spanned<Use>)>) {
        let flow = &definition.flow;
        let cx = &*definition.root.cx;
        check_name(cx, &flow.name, "flow", "/:");
        if flow.processors.sure().is_some_and(|all| all.is_empty()) {
            let finding = Diagnostic::error(Code::BadValue, "this flow has no processors");
            cx.report(finding.at(flow.processors.span()));
        }
        services::declare(definition, self.registry);
        renames::check(definition);
        let number = self.scopes.len();
        let mut members = IndexMap::new();
        let ports = self.ports(definition, &mut members);
        self.scopes.push(Scope {
            definition,
            used,
            members: IndexMap::new(),
            ports: ports.clone(),
            on_failure: None,
        });
        if used.is_none() {
            self.port_steps(definition, ports.clone(), true);
        }
        for (name, full_name, entry) in definition.entries() {
            check_name(cx, name, "processor", "./:");
            let first = self.graph.steps.len();
            let member = match (&entry.kind, definition.instances.get(name.as_str())) {
                (EntryKind::Processor(written), _) => {
                    let step =
                        steps::step(definition, self.registry, full_name, written, &entry.here);
                    self.graph.steps.push(step);
                    Member::Step(first)
                }
                (EntryKind::Use(used), Some(inner)) => {
                    let scope = self.scopes.len();
                    self.scope(inner, Some((name, used)));
                    renames::follow(used, full_name, cx, &mut self.graph.steps[first..]);
                    Member::Instance(scope)
                }
                (EntryKind::Use(_), None) => {
                    let written = &definition.implied[name.as_str()];
                    self.graph.steps.push(Step::new(full_name, written, None));
                    Member::Unread(first)
                }
            };
            members.insert(name.as_str(), member);
        }
        if let Some(step) = on_failure::step(definition) {
            let member = self.graph.steps.len();
            members.insert(step.name.as_str(), Member::Step(member));
            self.scopes[number].on_failure = Some(member);
            self.graph.steps.push(step);
        }
        if used.is_none() {
            self.port_steps(definition, ports, false);
        }
        self.scopes[number].members = members;
    }

    fn ports(
        &mut self,
        definition: &'a Definition,
        members: &mut IndexMap<&'a str, Member>,
    ) -> Range<usize> {
        let flow = &definition.flow;
        let cx = &*definition.root.cx;
        let first = self.graph.ports.len();
        for (block, is_input) in [(&flow.inputs, true), (&flow.outputs, false)] {
            for (name, ty) in block {
                check_name(cx, name, "port", "./:");
                let input = flow.inputs.get_key_value(name).filter(|_| !is_input).map(|it| it.0);
                if let Some(other) = input.or(flow.processors.get_key_value(name).map(|it| it.0)) {
                    let message =
                        format!("`{name}` names two things, so a connection could mean either");
                    let finding = Diagnostic::error(Code::DuplicateKey, message).at(name.span());
                    cx.report(
                        finding
                            .related(other.span(), "this has the same name")
                            .help("rename one of them"),
                    );
                    continue;
                }
                members.insert(name.as_str(), Member::Port(self.graph.ports.len()));
                self.graph.ports.push(Port {
                    name,
                    ty,
                    is_input,
                    instance: cx.prefix.trim_end_matches('/'),
                    is_dropped: false,
                    fed_by_unknown: false,
                    loose: None,
                    fed_by: Vec::new(),
                    feeds: Vec::new(),
                    next: Vec::new(),
                });
            }
        }
        first..self.graph.ports.len()
    }

    /// In a sub-flow that is checked alone, a step stands for the world behind each port.
    fn port_steps(&mut self, definition: &'a Definition, ports: Range<usize>, is_input: bool) {
        for port in self.graph.ports[ports].iter().filter(|port| port.is_input == is_input) {
            let known = port_steps::known(port, &definition.flow);
            let written = &definition.implied[port.name.as_str()];
            self.graph.steps.push(Step::new(port.name, written, Some(known)));
        }
    }
}
