//! A declarative dataflow engine: YAML flows, checked before they run, on a crash-safe store.

#![cfg_attr(not(feature = "sql"), allow(dead_code, reason = "only queries use some parts"))]

mod builtin;
pub mod check;
pub mod cli;
mod connectors;
mod control;
mod diagram;
pub mod engine;
pub mod expr;
pub mod flow;
mod history;
mod import;
pub mod model;
mod net;
pub mod processor;
pub mod record;
mod reference;
mod steps;
pub mod store;
mod testing;

/// The built-in processors.
pub mod processors {
    pub use crate::builtin::registry;
}
