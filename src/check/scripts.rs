//! Tells a step that runs a script what it must hold at run time, so that the proof stays sound.
//!
//! The checker cannot read a script. Of the attributes, it still counts on those that a later step
//! or connection names, and forgets the rest. Of the fields, it knows only what the flow declares.

use std::collections::BTreeSet;

use super::facts::Facts;
use super::graph::Graph;
use super::{CheckedConnection, CheckedProcessor, needs};
use crate::flow::settings::WordOr;
use crate::model::{AttrType, Field};
use crate::processor::{FieldEffect, Requirement};

/// Names the attributes in each [`held`](crate::processor::Relationship::held).
pub(super) fn settle(graph: &mut Graph) {
    for index in 0..graph.steps.len() {
        for number in 0..graph.steps[index].relationships().len() {
            if graph.steps[index].relationships()[number].held.is_none() {
                continue;
            }
            let mut names = needed_after(graph, index, number);
            let step = &mut graph.steps[index];
            // `provides` says anew what holds of its attributes.
            step.written.provides.keys().for_each(|name| _ = names.remove(name.as_str()));
            let named = |name| Requirement { name, ty: AttrType::String, optional: true };
            if let Some(known) = &mut step.known {
                known.spec.relationships[number].held =
                    Some(names.into_iter().map(named).collect());
            }
        }
    }
}

/// The attributes that anything downstream of one relationship of a step needs.
fn needed_after(graph: &Graph, step: usize, relationship: usize) -> BTreeSet<String> {
    let no_facts = Facts::fresh(std::iter::empty());
    let mut names = BTreeSet::new();
    let mut is_seen = vec![false; graph.steps.len()];
    let mut wires = graph.steps[step].outgoing.clone();
    wires.retain(|wire| graph.wires[*wire].relationship == Some(relationship));
    while let Some(wire) = wires.pop() {
        let wire = &graph.wires[wire];
        let stated = wire.types.iter().flat_map(|it| it.contract.attributes.keys());
        names.extend(stated.map(|name| name.to_string()));
        if let Some(WordOr::Map(order)) = wire.setting(|it| it.order.as_ref()) {
            names.insert(order.attribute.to_string());
        }
        if !std::mem::replace(&mut is_seen[wire.to], true) {
            let step = &graph.steps[wire.to];
            for input in step.input_numbers() {
                let spec = step.spec_at(input);
                let (needs, _) = needs::of_step(step, spec.as_deref(), &no_facts);
                names.extend(needs.into_iter().map(|need| need.name));
            }
            wires.extend(&step.outgoing);
        }
    }
    names
}

/// Fills in what has been proven of those attributes, and the fields that connections state.
pub(super) fn complete(
    processors: &mut [CheckedProcessor],
    connections: &[CheckedConnection],
    is_lenient: bool,
) {
    for CheckedProcessor { spec, input, .. } in processors.iter_mut() {
        for held in spec.relationships.iter_mut().flat_map(|it| &mut it.held) {
            let proven = |Requirement { name, .. }| {
                let fact = input.get(&name).filter(|_| !is_lenient)?;
                Some(Requirement { name, ty: fact.ty.clone(), optional: !fact.always })
            };
            *held = held.drain(..).filter_map(proven).filter(|it| !it.is_trivial()).collect();
        }
    }
    for connection in connections {
        let relationship =
            &mut processors[connection.from].spec.relationships[connection.relationship];
        let Some(FieldEffect::Held(held)) = relationship.fields.iter_mut().flatten().next() else {
            continue;
        };
        for (name, stated) in connection.facts.fields().iter() {
            let field = match held.named(name) {
                Some(known) => {
                    let narrower = if known.ty.fits(&stated.ty) { known } else { stated };
                    Field { presence: known.presence.min(stated.presence), ..narrower.clone() }
                }
                None => stated.clone(),
            };
            held.insert(name, field);
        }
    }
}
