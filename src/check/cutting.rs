//! Fits the pieces of a step that cuts text at line ends to the steps that read them.
//!
//! A CSV reader takes the first row of each FlowFile for its header. So where only such readers get
//! the pieces, each piece repeats the header. Where other steps would see that too, the flow must say
//! what it wants.

use foldhash::HashSet;

use super::graph::Graph;
use super::shape::Shape;
use crate::flow::{Code, Diagnostic};
use crate::processor::{Gives, Relationship, Role, Spec, Start};
use crate::record::Dialect;

/// A step that uses the content of the pieces.
#[derive(Clone, Copy)]
struct Consumer {
    step: usize,
    header_lines: u64,
    reads_records: bool,
    has_footer: bool,
    dialect: Option<Dialect>,
}

/// Completes each [`Cutting`](crate::processor::Cutting).
pub(super) fn settle(graph: &mut Graph, shape: &Shape) {
    // One cutter may feed another, so the later one is settled first.
    for &index in shape.order.iter().rev() {
        let Some(cutting) = graph.steps[index].spec().and_then(|it| it.cutting) else { continue };
        let consumers = consumers(graph, index);
        refuse_footers(graph, index, &consumers);
        let header_lines = cutting.header_lines.or_else(|| agreed_header(graph, index, &consumers));
        let known = graph.steps[index].known.as_mut();
        if let Some(cutting) = known.and_then(|it| it.spec.cutting.as_mut()) {
            if cutting.header_lines.is_none() && header_lines.is_some() {
                cutting.dialect = consumers.iter().find_map(|it| it.dialect);
            }
            cutting.header_lines = header_lines;
            cutting.feeds_only_readers = consumers.iter().all(|it| it.reads_records);
        }
    }
}

/// The steps that use the pieces of `cutter`, through any that pass them on.
fn consumers(graph: &Graph, cutter: usize) -> Vec<Consumer> {
    let mut consumers = Vec::new();
    let mut seen = HashSet::default();
    let mut wires = graph.steps[cutter].outgoing.clone();
    wires.retain(|wire| graph.wires[*wire].relationship == Some(0));
    while let Some(wire) = wires.pop() {
        let index = graph.wires[wire].to;
        let step = &graph.steps[index];
        let input = graph.wires[wire].input;
        let Some(spec) = step.spec_at(input).filter(|_| step.sure && seen.insert((index, input)))
        else {
            continue;
        };
        let of_reader = spec.reading.as_ref().map(|it| it.header_lines);
        let header_lines = of_reader.or(spec.cutting.map(|it| it.header_lines.unwrap_or(0)));
        if header_lines.is_some() || uses_content(&spec) {
            let header_lines = header_lines.unwrap_or(0);
            let reads_records = of_reader.is_some();
            let has_footer = spec.reading.as_ref().is_some_and(|it| it.has_footer);
            let of_cutter = spec.cutting.and_then(|it| it.dialect);
            let dialect = spec.reading.as_ref().and_then(|it| it.dialect()).or(of_cutter);
            consumers.push(Consumer {
                step: index,
                header_lines,
                reads_records,
                has_footer,
                dialect,
            });
        }
        let has_pieces = |it: &Relationship| match it.start {
            // Merging may make a split file whole again, but never one that is still being written.
            Start::Merged(_) => graph.steps[cutter].is_source(),
            Start::New => false,
            Start::Input => {
                (matches!(it.gives, Gives::Same) || spec.adds_no_lines)
                    && it.name.as_str() != Relationship::FAILURE
            }
        };
        let onward = step.outgoing.iter().filter(|_| header_lines.is_none());
        let carries = |it: &Relationship| it.follows(input) && has_pieces(it);
        wires.extend(onward.filter(|wire| graph.relationship(**wire).is_some_and(carries)));
    }
    consumers
}

fn uses_content(spec: &Spec) -> bool {
    let changes = spec.relationships.iter().any(|it| !matches!(it.gives, Gives::Same));
    spec.role == Role::Sink || spec.takes.is_some() || spec.is_caller || changes
}

/// A reader with `skip_last` would drop the last rows of every piece.
fn refuse_footers(graph: &Graph, cutter: usize, consumers: &[Consumer]) {
    let cutter = &graph.steps[cutter];
    for reader in consumers.iter().filter(|it| it.has_footer && cutter.sure) {
        let reader = &graph.steps[reader.step];
        let message = format!(
            "`{}` skips the last lines of each FlowFile, but `{}` cuts the text into pieces",
            reader.name, cutter.name
        );
        let help = "read the whole file and cut it with SplitRecord, or take `skip_last` out";
        let finding =
            Diagnostic::error(Code::ContentMismatch, message).at(reader.written.kind.span());
        graph.cx.report(finding.help(help));
    }
}

/// The lines of header that all `consumers` expect. It is a mistake if they differ.
fn agreed_header(graph: &Graph, cutter: usize, consumers: &[Consumer]) -> Option<u64> {
    let reader = consumers.iter().find(|it| it.header_lines > 0)?;
    let lines = reader.header_lines;
    let other = consumers.iter().find(|it| it.header_lines != lines);
    if let Some(other) = other.filter(|_| graph.steps[cutter].sure) {
        let [cutter, reader, other] = [cutter, reader.step, other.step].map(|it| &graph.steps[it]);
        let message = format!(
            "`{}` takes the start of each FlowFile for a header, but `{}` cuts the text into pieces",
            reader.name, cutter.name
        );
        let help = format!(
            "give `{}` `header_lines: {lines}` to start every piece with the header; \
             if there is none, give the reader `header: false` and `columns`",
            cutter.name
        );
        let finding = Diagnostic::error(Code::ContentMismatch, message)
            .at(reader.written.kind.span())
            .related(
                other.written.kind.span(),
                "this processor would also get the header in every piece",
            );
        graph.cx.report(finding.help(help));
    }
    Some(lines)
}
