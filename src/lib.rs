//! A declarative dataflow engine: YAML flows, checked before they run, on a crash-safe store.

pub mod check;
pub mod cli;
mod control;
pub mod engine;
pub mod expr;
pub mod flow;
mod history;
mod import;
pub mod model;
mod net;
mod picture;
pub mod processor;
pub mod processors;
mod record;
mod reference;
pub mod store;
mod testing;
