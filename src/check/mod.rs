//! The checker: a flow's text in, and findings and a [`CheckedFlow`] out.
//!
//! The promise: a strict flow that passes never hands a processor a FlowFile that lacks an
//! attribute it requires, or holds it in the wrong type. The stages are:
//!
//! 1. `scopes`, `steps` and `wiring` resolve the names in each file, and `inline` joins the flow and
//!    its sub-flows into one graph. `shape` orders that graph and finds its loops.
//!    `cutting` fits the steps that cut text into pieces to those that read the pieces.
//!    `replies` proves that each request is answered.
//!    `scripts` finds the attributes that a script must leave in place.
//! 2. `propagate` carries `facts` along every path, to a fixed point.
//! 3. `verify` checks each need against those facts, and `trace` finds a path on which it fails.
//!    `partitions` proves that equal keys reach one engine wherever a step gathers by key.
//! 4. `lints` warns of what is sound but probably not meant.
//!
//! Invariants:
//! - One mistake gives one finding. Downstream of something that could not be read the facts are
//!   *open*, and nothing is said to be missing. Open facts never reach a flow that can run.
//! - Time is near linear in the size of the flow, and nothing recurses over the graph.
//! - No concrete processor is named here: all comes from a [`Spec`](crate::processor::Spec).

mod brokers;
mod checked;
mod cutting;
mod facts;
mod formulas;
mod graph;
mod inline;
mod instances;
mod lints;
mod load;
mod needs;
mod on_failure;
pub(crate) mod order;
mod partitions;
pub(crate) mod port_steps;
mod propagate;
mod records;
mod renames;
mod repeats;
mod replies;
mod report;
mod scopes;
mod scripts;
mod services;
mod shape;
mod steps;
#[cfg(test)]
mod tests;
mod trace;
mod trie;
mod verify;
mod wiring;

use std::sync::Arc;

pub(crate) use brokers::CheckedBroker;
pub use checked::CheckedFlow;
pub(crate) use checked::{CheckedConnection, CheckedInput, CheckedProcessor};
pub(crate) use facts::{Fact, Facts};
pub(crate) use instances::CheckedInstance;
pub use load::{UndeclaredParameter, flow_files, load};
pub(crate) use load::{refuse_running_twice, refuse_unknown_values};
pub use report::Report;
pub(crate) use steps::NOT_IMPORTED;

use crate::flow::{Definition, Options, Source};
use crate::processor::Registry;

/// Checks one flow. See [`load`] for the flows of a command line.
///
/// ```
/// use flowfile::flow::{Options, Source};
///
/// let text = "
/// version: 1
/// name: demo
/// processors:
///   make: {type: GenerateFlowFile}
///   end: {type: Discard, requires: {customer: string}}
/// connections:
///   - {from: make, to: end}
/// ";
/// let registry = flowfile::processors::registry();
/// let report = flowfile::check::check(Source::new("demo.yaml", text), &Options::default(), &registry);
/// assert_eq!(report.diagnostics()[0].code.name(), "missing-attribute");
/// assert!(report.into_flow().is_none());
/// ```
pub fn check(source: Source, options: &Options, registry: &Registry) -> Report {
    let source = Arc::new(source);
    let definition = match Definition::read(&source, options) {
        Ok(definition) => definition,
        Err(findings) => return Report::new(source, findings),
    };
    let mut graph = graph::Graph::build(&definition, registry);
    let shape = shape::Shape::of(&graph);
    cutting::settle(&mut graph, &shape);
    replies::settle(&mut graph);
    scripts::settle(&mut graph);
    let solution = propagate::solve(&graph, &shape);
    let requirements = verify::run(&graph, &shape, &solution);
    partitions::run(&graph);
    lints::run(&definition, &graph, &shape);
    let mut report = Report::new(source, graph.cx.take_findings());
    report.name = definition.flow.name.sure().map(|_| definition.flow.name.clone());
    report.parameters = graph.cx.parameters.get().map(|all| all.keys().cloned().collect());
    let declared = graph.cx.parameters.get().into_iter().flatten();
    let trees = declared.filter(|(_, parameter)| parameter.kind.is_tree());
    report.tree_parameters = trees.map(|(name, _)| name.clone()).collect();
    report.given = graph.cx.flow.given.take();
    report.is_sub_flow = graph.cx.flow.is_sub_flow.get();
    if report.is_whole() {
        report.flow = CheckedFlow::new(&definition, graph, &shape, solution, requirements);
    }
    report
}
