//! Tells the writers of records what becomes of their output.

use foldhash::HashMap;

use super::formulas::upstream;
use super::{CheckedConnection, CheckedProcessor};
use crate::processor::{FieldEffect, Role};

/// Completes each processor's `feeds_reader` and `shares_table`.
pub(super) fn complete(processors: &mut [CheckedProcessor], connections: &[CheckedConnection]) {
    // An operator may send what is held anywhere.
    let reads = processors.iter().map(|it| it.spec.reading.is_some() || it.spec.role == Role::Hold);
    let is_read = upstream(reads.collect(), processors, connections);
    let mut by_relationship = Vec::from_iter(connections);
    by_relationship.sort_by_key(|it| it.relationship);
    let mut first_between = HashMap::default();
    for it in by_relationship {
        let processor = &mut processors[it.from];
        if is_read[it.to] {
            processor.feeds_reader.push(it.relationship);
        }
        // The results of two queries are different tables, wherever they go.
        let relationship = &processor.spec.relationships[it.relationship];
        let is_new = |effect: &FieldEffect| matches!(effect, FieldEffect::Derive(_));
        if relationship.writer.is_some() && !relationship.fields.iter().flatten().any(is_new) {
            let first = *first_between.entry((it.from, it.to)).or_insert(it.relationship);
            if first != it.relationship {
                processor.shares_table.push((it.relationship, first));
            }
        }
    }
}
