//! Searching upstream from a step for what decides the engine of its FlowFiles.

use std::collections::BTreeSet;

use foldhash::HashSet;

use super::value::{Known, Passage, Value};
use crate::check::graph::Graph;

/// The most combinations of a wire and a key that one search looks at.
const MOST_VISITS: usize = 20_000;
const FRAGMENT_SET: &str = "fragment.identifier";

/// Where a path to a step enters its engine.
pub(super) enum Entry {
    /// At this source.
    Source(usize),
    Via(Crossing),
    /// There are too many paths to follow.
    Unknown,
}

/// The last `via` on a path.
pub(super) struct Crossing {
    pub wire: usize,
    /// What follows from the step's key there.
    pub known: Known,
    /// The last step after the wire that changes a part of the key.
    pub changed_by: Option<usize>,
}

/// The step and relationship that feed `wire`, and the wires that lead through them. `None` if the
/// checker does not know what the step does.
fn upstream<'a>(graph: &'a Graph, wire: usize) -> Option<(Passage<'a>, Vec<usize>)> {
    let step = &graph.steps[graph.wires[wire].from];
    let relationship = graph.relationship(wire)?;
    let passage = Passage { spec: step.spec().filter(|_| step.is_transparent())?, relationship };
    let incoming = step.incoming.iter().copied();
    Some((
        passage,
        incoming.filter(|wire| relationship.follows(graph.wires[*wire].input)).collect(),
    ))
}

/// The entries of the paths that end in `wires`. A path is left out if its keys are made on the way,
/// since no other engine can have those.
pub(super) fn entries(graph: &Graph, wires: Vec<usize>, key: &Known) -> Vec<Entry> {
    let mut entries = Vec::new();
    let mut open: Vec<_> = wires.into_iter().rev().map(|wire| (wire, key.clone(), None)).collect();
    let mut seen = HashSet::default();
    while let Some((wire, known, changed_by)) = open.pop() {
        if known.has_attribute("uuid") || !seen.insert((wire, known.clone())) {
            continue;
        } else if seen.len() > MOST_VISITS {
            return vec![Entry::Unknown];
        } else if graph.wires[wire].setting(|it| it.via.as_ref()).is_some() {
            entries.push(Entry::Via(Crossing { wire, known, changed_by }));
            continue;
        }
        let from = graph.wires[wire].from;
        let Some((passage, incoming)) = upstream(graph, wire) else { continue };
        if passage.splits() && known.has_attribute(FRAGMENT_SET) {
            continue;
        } else if graph.steps[from].is_source() {
            entries.push(Entry::Source(from));
        }
        let (known, changes) = known.before(passage);
        let changed_by = changed_by.or(changes.then_some(from));
        open.extend(incoming.into_iter().rev().map(|wire| (wire, known.clone(), changed_by)));
    }
    entries
}

/// How the attribute `name` on a crossing follows from the key: one formula for each way in which the
/// paths to the crossing set it. `None` if on some path it does not follow from the key.
pub(super) fn formulas(graph: &Graph, crossing: &Crossing, name: &str) -> Option<BTreeSet<String>> {
    let mut formulas = BTreeSet::new();
    let mut open = vec![(crossing.wire, Value::Attribute(name.into()), crossing.known.clone())];
    let mut seen = HashSet::default();
    while let Some((wire, value, known)) = open.pop() {
        if let Some(formula) = known.formula_for(&value) {
            formulas.insert(formula);
            continue;
        } else if !seen.insert((wire, value.clone(), known.clone())) {
            continue;
        }
        let Some((passage, incoming)) = upstream(graph, wire) else { continue };
        if graph.steps[graph.wires[wire].from].is_source() || seen.len() > MOST_VISITS {
            return None;
        }
        let value = value.before(passage)?;
        let (known, _) = known.before(passage);
        open.extend(incoming.into_iter().map(|wire| (wire, value.clone(), known.clone())));
    }
    Some(formulas)
}
