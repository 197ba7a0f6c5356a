//! Checks each need against the facts. Steps are taken in the order in which FlowFiles meet them, so a
//! mistake is reported where it first does harm.

mod attributes;
mod conditions;
mod content;
mod fields;
mod promises;

use foldhash::HashSet;
use indexmap::IndexMap;

use super::facts::Facts;
use super::graph::{Graph, Stated, Step};
use super::needs::{self, Need, Presence};
use super::propagate::{Solution, take_as_stated, visible};
use super::shape::Shape;
use super::steps::{attribute_severity, is_fixed, is_permanent};
use super::trace::Tracer;
use crate::flow::read::MAX_FINDINGS;
use crate::flow::settings::WordOr;
use crate::flow::{Code, Diagnostic, Severity};
use crate::model::AttrType;
use crate::processor::{Input, Requirement};

/// Reports what is not met, and gives each step's requirements for the engine to check again.
pub(super) fn run(graph: &Graph, shape: &Shape, solution: &Solution) -> Vec<Vec<Requirement>> {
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

/// Who needs something.
#[derive(Clone, Copy)]
enum Requester<'a> {
    Step(usize),
    /// A wire, by one of its types or else by its `order`.
    Wire(usize, Option<&'a Stated<'a>>),
}

impl Verifier<'_> {
    fn step(&mut self, index: usize) -> Vec<Requirement> {
        let step = &self.graph.steps[index];
        let cx = self.graph.cx;
        let facts = visible(step, index, &self.solution.inputs[index]);
        let (needs, errors) = needs::of_step(step, &facts);
        for (template, error) in errors {
            let at = template.within(&cx.source, error.range).or(step.name.span());
            let finding = Diagnostic::new(self.severity, Code::TypeMismatch, error.message).at(at);
            self.report(Diagnostic { help: error.help, ..finding });
        }
        let mut failed = HashSet::default();
        for need in &needs {
            if !failed.contains(&need.name) && !self.attribute(Requester::Step(index), need, &facts)
            {
                failed.insert(&need.name);
            }
        }
        bind_templates(step, &facts);
        self.fields_read(index, &facts);
        self.conditions(index, &facts);
        self.content_taken(index);
        self.promises(index);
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

/// Tells the step's templates the types that they compute with.
fn bind_templates(step: &Step, facts: &Facts) {
    for input in step.spec().iter().flat_map(|spec| &spec.inputs) {
        if let Input::Template { template, .. } = input {
            template.bind(&|name| facts.type_of(name), &|name| facts.fields.type_of(name));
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
