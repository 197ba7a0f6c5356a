//! Which later connections make a listener refuse new requests when they are full.
//!
//! Back pressure reaches a source only when every queue on the way is full. Until then, a listener
//! that waits for answers would accept thousands of requests that can only time out. So a full
//! connection stops the listener at once, if it blocks a step that every request must pass.

use crate::check::{CheckedConnection, CheckedFlow};
use crate::processor::{Answering, Replies};

/// How far a listener looks, which keeps the planning of a large flow linear.
const MOST_STEPS: usize = 64;

/// Pairs of a listener and such a connection, by their numbers.
pub(super) fn connections(flow: &CheckedFlow) -> Vec<(usize, usize)> {
    let processors = flow.processors();
    let connections = flow.connections();
    let mut exits = vec![Vec::new(); processors.len()];
    for (number, connection) in connections.iter().enumerate() {
        exits[connection.from].push(number);
    }
    let leads_to_answer = |connection: &&CheckedConnection| {
        let relationship = &processors[connection.from].spec.relationships[connection.relationship];
        relationship.answering != Answering::No
            && !relationship.is_for_errors()
            && processors[connection.to].spec.owes_answer
    };
    let next = |at: &usize| {
        let mut onward = exits[*at].iter().map(|it| &connections[*it]).filter(leads_to_answer);
        let to = onward.next()?.to;
        (onward.all(|it| it.to == to) && processors[to].in_loop.is_none()).then_some(to)
    };
    let mut found = Vec::new();
    for (listener, processor) in processors.iter().enumerate() {
        if processor.spec.replies == Replies::Opens {
            for step in std::iter::successors(next(&listener), next).take(MOST_STEPS) {
                found.extend(exits[step].iter().map(|connection| (listener, *connection)));
            }
        }
    }
    found
}
