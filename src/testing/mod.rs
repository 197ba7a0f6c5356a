//! Flow tests: given FlowFiles go through the real engine, and what comes out is compared.
//!
//! A file of tests is read (`definition`) and held against its flow (`case`, `given`). The `harness`
//! then runs a copy of the flow in which `stand_ins` take the place of whatever reaches outside,
//! and `compare` says how the result differs from what was expected.
//!
//! Invariants:
//! - The engine knows nothing of tests. Feeders and taps are ordinary processors.
//! - A given FlowFile keeps every fact that the checker holds for its place, so a test cannot put
//!   the flow in a state that no run could.
//! - A verdict does not depend on timing: the clock is fixed, and order is compared only where the
//!   flow fixes it.

mod case;
mod compare;
pub(crate) mod definition;
mod given;
mod harness;
mod json;
mod mock;
#[cfg(test)]
mod soundness;
mod stand_ins;
mod suite;

pub(crate) use case::Case;
pub(crate) use compare::Failure;
pub(crate) use suite::Suite;
