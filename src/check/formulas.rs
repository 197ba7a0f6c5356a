//! Chooses the guard against formulas for each writer of CSV, by where its output can go.
//!
//! | The content can be read in the flow | It can leave the flow | Guard |
//! |---|---|---|
//! | no | | on |
//! | yes | no | off |
//! | yes | yes | reversible |

use super::{CheckedConnection, CheckedProcessor};
use crate::model::ContentType;
use crate::processor::formulas::{Formulas, Guard};
use crate::processor::{Gives, Role, Spec};

pub(super) fn choose(processors: &mut [CheckedProcessor], connections: &[CheckedConnection]) {
    processors.iter_mut().for_each(|processor| find_replaced(&mut processor.spec));
    // An operator may send what is held anywhere.
    let reads = |spec: &Spec| spec.at_any_input(Spec::reads_values) || spec.role == Role::Hold;
    let reads = processors.iter().map(|it| reads(&it.spec));
    let is_read = upstream(reads.collect(), processors, connections);
    for it in connections.iter().filter(|it| is_read[it.to]) {
        let takes_text =
            processors[it.to].spec.at(it.input).takes.is_none_or(|it| it.fits(ContentType::Text));
        let spec = &mut processors[it.from].spec;
        let is_reply = matches!(spec.relationships[it.relationship].gives, Gives::Unknown);
        let is_program = spec.is_caller || spec.relationships[it.relationship].held.is_some();
        spec.is_filter |= is_program && spec.role == Role::Transform && is_reply && takes_text;
    }
    let sends = processors.iter().map(|CheckedProcessor { spec, .. }| match spec.role {
        Role::Sink | Role::Hold => spec.reading.is_none(),
        Role::Source | Role::Transform => spec.is_caller && !spec.is_filter,
    });
    let leaves = upstream(sends.collect(), processors, connections);

    let blank = |it: &CheckedProcessor| vec![(false, false); it.spec.relationships.len()];
    let mut uses: Vec<_> = processors.iter().map(blank).collect();
    for it in connections {
        let usage = &mut uses[it.from][it.relationship];
        *usage = (usage.0 || is_read[it.to], usage.1 || leaves[it.to]);
    }
    let relationships = processors.iter_mut().flat_map(|it| &mut it.spec.relationships);
    for (relationship, usage) in relationships.zip(uses.into_iter().flatten()) {
        if let Formulas::Written { guard, .. } = &mut relationship.formulas {
            *guard = match usage {
                (false, _) => Guard::On,
                (true, false) => Guard::Off,
                (true, true) => Guard::Reversible,
            };
        }
    }
}

/// Notes the relationships whose content has nothing of the input's text.
fn find_replaced(spec: &mut Spec) {
    for it in spec.relationships.iter_mut().filter(|it| it.formulas == Formulas::Carried) {
        let is_replaced = match it.gives {
            Gives::Same | Gives::Derived(_) => false,
            Gives::Content(content) => content.fits(ContentType::Text),
            // The reply to a delivery.
            Gives::Unknown => spec.role == Role::Sink,
        };
        if is_replaced {
            it.formulas = Formulas::Replaced;
        }
    }
}

/// Adds to the `chosen` processors all from which content is carried to one of those.
pub(super) fn upstream(
    mut chosen: Vec<bool>,
    processors: &[CheckedProcessor],
    connections: &[CheckedConnection],
) -> Vec<bool> {
    let mut feeders = vec![Vec::new(); processors.len()];
    for it in connections {
        if processors[it.from].spec.relationships[it.relationship].formulas == Formulas::Carried {
            feeders[it.to].push(it.from);
        }
    }
    let mut open: Vec<_> = (0..chosen.len()).filter(|at| chosen[*at]).collect();
    while let Some(at) = open.pop() {
        for &feeder in &feeders[at] {
            if !chosen[feeder] {
                chosen[feeder] = true;
                open.push(feeder);
            }
        }
    }
    chosen
}
