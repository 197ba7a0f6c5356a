//! The commands that look at a flow without running it.

mod docs;
mod inputs;
mod inspect;
mod validate;

const QUAKES: &str = include_str!("../../../src/check/tests/quakes.yaml");
