//! Flow tests: given FlowFiles go through the real engine, and what comes out is compared.
//!
//! A test file is read (`definition`) and checked against its flow (`case`, `names`, `given`). The
//! `harness` then runs a copy of the flow in which `stand_ins` replace the processors that reach outside,
//! and `compare` reports how the result differs from what was expected.
//!
//! Invariants:
//! - The engine knows nothing of tests. Feeders and taps are ordinary processors.
//! - A given FlowFile satisfies all that the checker knows about its connection, so a test cannot
//!   put the flow in a state that no real run could.
//! - A verdict does not depend on timing: the clock is fixed, and order is compared only where the
//!   flow fixes it.

mod case;
mod compare;
pub(crate) mod definition;
mod given;
mod harness;
mod json;
mod mock;
mod names;
mod parameters;
mod places;
#[cfg(test)]
mod soundness;
mod stand_ins;
mod suite;
#[cfg(test)]
mod twins;

pub(crate) use case::Case;
pub(crate) use compare::TestFailure;
pub(crate) use suite::Suite;
