//! Checks each need against the facts. Steps are taken in the order in which FlowFiles meet them, so a
//! mistake is reported where it first does harm.

mod attributes;
mod conditions;
mod content;
mod fields;
mod promises;

use std::borrow::Cow;

use foldhash::HashSet;
use indexmap::IndexMap;

use super::facts::Facts;
use super::graph::{Graph, Stated};
use super::needs::{self, Need, Presence};
use super::propagate::{Solution, take_as_stated, visible};
use super::shape::Shape;
use super::steps::{attribute_severity, is_fixed, is_permanent};
use super::trace::Tracer;
use crate::flow::read::MAX_FINDINGS;
use crate::flow::settings::WordOr;
use crate::flow::{Code, Diagnostic, Severity, Template};
use crate::model::AttrType;
use crate::processor::{Input, Requirement, Spec};

/// Reports what is not met, and gives the requirements at each input of each step, for the engine
/// to check again.
pub(super) fn run(graph: &Graph, shape: &Shape, solution: &Solution) -> Vec<Vec<Vec<Requirement>>> {
    let mut verifier = Verifier {
        graph,
        solution,
        tracer: Tracer::new(graph, shape, solution),
        severity: attribute_severity(graph.cx),
        errors: 0,
        warnings: 0,
    };
    let mut requirements = vec![Vec::new(); graph.steps.len()];
    for &step in &shape.order {
        requirements[step] = verifier.step(step);
        graph.steps[step].outgoing.iter().for_each(|wire| verifier.wire(*wire));
    }
    requirements
}

struct Verifier<'a> {
    graph: &'a Graph<'a>,
    solution: &'a Solution,
    tracer: Tracer<'a>,
    /// Of findings about attributes.
    severity: Severity,
    errors: usize,
    warnings: usize,
}

/// A step, as the FlowFiles meet it that come in at one of its inputs.
struct View<'a> {
    step: usize,
    /// `None` if the step has no named inputs.
    input: Option<usize>,
    spec: Option<Cow<'a, Spec>>,
    /// What its templates see.
    facts: Facts,
}

/// Who needs something.
#[derive(Clone, Copy)]
enum Requester<'a> {
    /// A step, at one of its named inputs if it has any.
    Step(usize, Option<usize>),
    /// A wire, by one of its types or else by its `order` or its `by`.
    Wire(usize, Option<&'a Stated<'a>>),
}

impl Verifier<'_> {
    /// Gives the requirements at each of the step's inputs.
    fn step(&mut self, index: usize) -> Vec<Vec<Requirement>> {
        let step = &self.graph.steps[index];
        let view = |input| View {
            step: index,
            input,
            spec: step.spec_at(input),
            facts: visible(step, index, input, self.solution.input(index, input)),
        };
        let views: Vec<_> = step.input_numbers().into_iter().map(view).collect();
        let requirements = views.iter().map(|view| self.input(view)).collect();
        bind_templates(&views);
        self.fields_side_by_side(index);
        self.promises(index);
        requirements
    }

    fn input(&mut self, view: &View) -> Vec<Requirement> {
        let step = &self.graph.steps[view.step];
        let cx = self.graph.cx;
        let (mut needs, errors) = needs::of_step(step, view.spec.as_deref(), &view.facts);
        for (template, error) in errors {
            let at = template.within(&cx.source, error.range).or(step.name.span());
            let finding = Diagnostic::new(self.severity, Code::TypeMismatch, error.message).at(at);
            self.report(Diagnostic { help: error.help, ..finding });
        }
        let requester = Requester::Step(view.step, view.input);
        let mut failed = HashSet::default();
        for need in &needs {
            if !failed.contains(&need.name) && !self.attribute(requester, need, &view.facts) {
                failed.insert(&need.name);
            }
        }
        self.fields_read(view);
        self.conditions(view);
        self.content_taken(view);
        // No FlowFile needs to bring what the step sets itself.
        let own = || view.spec.iter().flat_map(|spec| &spec.own);
        needs.retain(|need| own().all(|(name, _)| name.as_str() != need.name));
        if step.is_source() || cx.lenient.get() { Vec::new() } else { requirements(&needs) }
    }

    fn wire(&mut self, index: usize) {
        let wire = &self.graph.wires[index];
        let mut facts = self.solution.offered(self.graph, index).clone();
        for stated in &wire.types {
            for need in needs::declared(&stated.contract.attributes) {
                self.attribute(Requester::Wire(index, Some(stated)), &need, &facts);
            }
            self.content_stated(index, stated, &facts);
            self.fields_stated(stated, &facts);
            take_as_stated(stated, &mut facts);
        }
        for name in wire.setting(|it| it.by.as_ref()).iter().flat_map(|by| by.iter()) {
            if name.sure().is_some() {
                let need = Need::named(name, &AttrType::String, Presence::Always);
                self.attribute(Requester::Wire(index, None), &need, &facts);
            }
        }
        if let Some(WordOr::Map(by)) = wire.setting(|it| it.order.as_ref())
            && by.attribute.sure().is_some()
        {
            let need = Need::named(&by.attribute, &AttrType::String, Presence::Sometimes);
            self.attribute(Requester::Wire(index, None), &need, &facts);
        }
    }

    fn report(&mut self, finding: Diagnostic) {
        match finding.severity {
            Severity::Error => self.errors += 1,
            _ => self.warnings += 1,
        }
        self.graph.cx.report(finding);
    }

    /// Whether another finding of this severity would be shown. Each costs a search of the graph.
    fn has_room(&self, severity: Severity) -> bool {
        let count = if severity == Severity::Error { self.errors } else { self.warnings };
        count < MAX_FINDINGS
    }
}

impl View<'_> {
    fn templates(&self) -> impl Iterator<Item = &Template> {
        self.spec.iter().flat_map(|spec| &spec.inputs).filter_map(|input| match input {
            Input::Template { template, .. } => Some(template),
            _ => None,
        })
    }
}

/// Tells a step's templates the types that they compute with. A template that is evaluated at
/// several inputs gets the types that hold at all of them.
fn bind_templates(views: &[View]) {
    for view in views {
        for template in view.templates() {
            let evaluates = |other: &&View| {
                other.input == view.input
                    || other.templates().any(|it| it.source() == template.source())
            };
            let all = || views.iter().filter(evaluates).map(|it| &it.facts);
            let join = |one: AttrType, other: AttrType| one.join(&other);
            template.bind(
                &|name| all().filter_map(|facts| facts.type_of(name)).reduce(join),
                &|name| all().filter_map(|facts| facts.fields.type_of(name)).reduce(join),
            );
        }
    }
}

/// The needs that a FlowFile from an older version of the flow could fail, each once.
fn requirements(needs: &[Need]) -> Vec<Requirement> {
    let mut all: IndexMap<(&str, &AttrType), bool> = IndexMap::new();
    for need in needs {
        let optional = need.presence != Presence::Always;
        let is_any_text = need.ty == AttrType::String && (optional || is_permanent(&need.name));
        if !is_any_text && !is_fixed(&need.name) {
            *all.entry((&need.name, &need.ty)).or_insert(true) &= optional;
        }
    }
    all.into_iter()
        .map(|((name, ty), optional)| Requirement { name: name.into(), ty: ty.clone(), optional })
        .collect()
}

/// How an expression converts text to the type that it `needs`.
fn conversion(needs: &AttrType) -> Option<&'static str> {
    match needs {
        AttrType::Decimal => Some("`:toNumber()` or `:toDecimal()`"),
        AttrType::Bool => Some("a test such as `:equals('yes')`"),
        AttrType::Timestamp => Some("`:toDate(pattern)`"),
        _ => None,
    }
}
