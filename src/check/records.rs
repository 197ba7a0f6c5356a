//! Tells the writers of records what becomes of their output.

use foldhash::HashMap;

use super::formulas::upstream;
use super::{CheckedConnection, CheckedProcessor};
use crate::processor::{FieldEffect, Role};

/// Completes each processor's `feeds_reader` and `shares_table`.
pub(super) fn complete(processors: &mut [CheckedProcessor], connections: &[CheckedConnection]) {
    let reads = processors.iter().map(|it| it.spec.reads_records());
    let is_read = upstream(reads.collect(), processors, connections);
    let mut by_relationship = Vec::from_iter(connections);
    by_relationship.sort_by_key(|it| it.relationship);
    let mut first_between = HashMap::default();
    for it in by_relationship {
        // An operator may send held records anywhere.
        let is_held = processors[it.to].spec.role == Role::Hold;
        let processor = &mut processors[it.from];
        let relationship = &processor.spec.relationships[it.relationship];
        if is_read[it.to] || is_held && relationship.writer.is_some() {
            processor.feeds_reader.push(it.relationship);
        }
        // The results of two queries are different tables, wherever they go.
        let is_new = |effect: &FieldEffect| matches!(effect, FieldEffect::Derive(_));
        if relationship.writer.is_some() && !relationship.fields.iter().flatten().any(is_new) {
            let first = *first_between.entry((it.from, it.to)).or_insert(it.relationship);
            if first != it.relationship {
                processor.shares_table.push((it.relationship, first));
            }
        }
    }
}
