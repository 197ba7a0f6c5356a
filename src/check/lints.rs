//! Findings about loops and about what has no effect, and notes on what was left unchecked.

use foldhash::HashSet;

use super::graph::Graph;
use super::shape::Shape;
use super::steps::attribute_severity;
use crate::flow::services::Declared;
use crate::flow::types::ContractRef;
use crate::flow::words::listed;
use crate::flow::{Code, Definition, Diagnostic, Severity, Span};
use crate::model::Fields;
use crate::processor::{Cutting, Effect, Gives, Input, Relationship, Setup, Spec, Unconnected};

pub(super) fn run(definition: &Definition, graph: &Graph, shape: &Shape) {
    concurrency(graph);
    let errors = graph.cx.error_spans();
    if !graph.is_miswired {
        loops(graph, shape, &errors);
    }
    // Whatever could not be read may hold the only use of something.
    if !errors.is_empty() {
        return;
    }
    // In a flow without errors, only a parameter with no value leaves a step in doubt.
    for step in graph.steps.iter().filter(|step| !step.sure) {
        let what = if step.is_sure_of_attributes { "fields" } else { "attributes" };
        let message = format!("the {what} after `{}` depend on a parameter", step.name);
        let note = Diagnostic::new(Severity::Note, Code::Unchecked, message);
        graph.cx.report(note.at(step.name.span()));
    }
    if graph.steps.iter().all(|step| step.known.is_some()) {
        definition.all().into_iter().filter(|it| it.sure).for_each(unused);
    }
}

/// Finds a `concurrency` that its processor would ignore.
fn concurrency(graph: &Graph) {
    for step in graph.steps.iter().filter(|step| step.sure) {
        let Some(known) = &step.known else { continue };
        let Some(concurrency) = &step.written.concurrency else { continue };
        let setup = Setup {
            input_types: &|_| None,
            input_content: &|| None,
            fields: &Fields::default(),
            input_fields: &[],
            cutting: Cutting::default(),
        };
        if concurrency.get() > 1 && !known.config.clone().processor(&setup).uses_concurrency() {
            let message = format!("`concurrency` does nothing for `{}`", step.name);
            let finding = Diagnostic::new(attribute_severity(graph.cx), Code::BadValue, message)
                .at(concurrency.span())
                .label(format!("{} works on one batch at a time", known.type_name))
                .help("remove `concurrency`");
            graph.cx.report(finding);
        }
    }
}

fn unused(definition: &Definition) {
    let flow = &definition.flow;
    let cx = &definition.root.cx;
    for (name, parameter) in cx.parameters.get().into_iter().flatten() {
        if !parameter.is_used.get() {
            let message = format!("nothing uses the parameter `{name}`");
            let help = format!("write `\"#{{{name}}}\"` where its value belongs, or remove it");
            cx.report(Diagnostic::warning(Code::Unused, message).at(parameter.span).help(help));
        }
    }
    let is_unused = |it: &Declared| !it.is_used && !cx.flow.names_any_service.get();
    for (name, _) in cx.services.borrow().iter().filter(|(_, it)| is_unused(it)) {
        let message = format!("nothing uses the service `{name}`");
        let help = format!("give a processor the property `service: {name}`, or remove it");
        cx.report(Diagnostic::warning(Code::Unused, message).at(name.span()).help(help));
    }
    let of_connections = flow.connections.iter().filter_map(|it| it.contract.as_deref());
    let of_ports = flow.inputs.values().chain(flow.outputs.values()).map(|it| &it.0);
    let named = of_connections.chain(of_ports).filter_map(|it| match it {
        ContractRef::Named(name) => Some(name),
        ContractRef::Inline(_) => None,
    });
    let used: HashSet<_> = named.collect();
    for name in flow.types.keys().filter(|name| !used.contains(name)) {
        let message = format!("no connection has the type `{name}`, so it checks nothing");
        let help = format!("give a connection `type: {name}`, or remove it");
        cx.report(Diagnostic::warning(Code::Unused, message).at(name.span()).help(help));
    }
}

fn loops(graph: &Graph, shape: &Shape, errors: &[Span]) {
    let has_error = |step: &usize| {
        let span = graph.steps[*step].written.span();
        let first = errors.partition_point(|at| (at.file, at.start) < (span.file, span.start));
        errors.get(first).is_some_and(|at| span.holds(*at))
    };
    for (number, component) in shape.components.iter().enumerate() {
        let members = &shape.order[component.clone()];
        if shape.loop_of[members[0]].is_none() || members.iter().any(has_error) {
            continue;
        }
        let is_inside = |step: usize| shape.loop_of[step] == Some(number);
        let names = || listed(members.iter().map(|step| graph.steps[*step].name), "and");
        let entering = || members.iter().flat_map(|step| &graph.steps[*step].incoming);
        if shape.reachable[members[0]] {
            let closing = graph.steps[members[0]].incoming.iter().map(|wire| &graph.wires[*wire]);
            if let Some(wire) = closing.rev().find(|wire| is_inside(wire.from))
                && !is_bounded(graph, members, &is_inside)
            {
                let message = format!("nothing bounds the loop through {}", names());
                let help =
                    "count the rounds in an attribute and route on it, or set `expire_after`";
                let finding = Diagnostic::warning(Code::UnboundedLoop, message).at(wire.span);
                graph.cx.report(finding.label("a FlowFile can go round for ever").help(help));
            }
        } else if entering().all(|wire| is_inside(graph.wires[*wire].from)) {
            let message = format!("no source leads to the loop through {}", names());
            let at = graph.steps[members.iter().copied().min().unwrap_or_default()].name.span();
            graph.cx.report(Diagnostic::warning(Code::Unreachable, message).at(at));
        }
    }
}

/// Whether FlowFiles expire in the loop, or some way out of it is chosen by what changes in it.
fn is_bounded(graph: &Graph, members: &[usize], is_inside: &dyn Fn(usize) -> bool) -> bool {
    let outgoing = members.iter().flat_map(|step| &graph.steps[*step].outgoing);
    let inner: Vec<_> = outgoing.copied().filter(|wire| is_inside(graph.wires[*wire].to)).collect();
    if members.iter().any(|step| !graph.steps[*step].sure)
        || inner.iter().any(|wire| graph.wires[*wire].setting(|it| it.expire_after).is_some())
    {
        return true;
    }
    let staying: HashSet<_> = inner
        .iter()
        .map(|wire| (graph.wires[*wire].from, graph.wires[*wire].relationship))
        .collect();
    let rounds = || inner.iter().filter_map(|wire| graph.relationship(*wire));
    let content_changes = rounds().any(|it| !matches!(it.gives, Gives::Same));
    let effects = rounds().flat_map(|relationship| &relationship.effects);
    let mut changing: HashSet<_> =
        effects.filter(|it| !matches!(it, Effect::Prove(_))).map(Effect::attribute).collect();
    if content_changes {
        changing.insert("fileSize");
    }
    members.iter().any(|&index| {
        let step = &graph.steps[index];
        let Some(spec) = step.spec() else { return true };
        let mut exits = (0..spec.relationships.len()).filter(|number| {
            !staying.contains(&(index, Some(*number)))
                && spec.relationships[*number].name.as_str() != Relationship::ORIGINAL
        });
        // A step with named inputs chooses by what came to the other input, and not by the content.
        if content_changes && spec.takes.is_some() && spec.named_inputs.is_empty() {
            return exits.next().is_some();
        }
        exits.any(|number| spec.unconnected(number) == Unconnected::Refused)
            && spec.at_any_input(|it| tests_any(it, &changing))
    })
}

/// Whether one of a step's conditions reads the clock, or one of `attributes`.
fn tests_any(spec: &Spec, attributes: &HashSet<&str>) -> bool {
    spec.inputs.iter().any(|input| match input {
        Input::Template { template, .. } if template.is_condition() => {
            let reads = template.typed(&|_| None).reads;
            template.source().contains("now(")
                || reads.iter().any(|read| attributes.contains(read.name.as_str()))
        }
        _ => false,
    })
}
