//! The store's promises, tested against a model that knows nothing of files.

mod beside;
mod damage;
mod erase;
mod faults;
mod harness;
mod history;
mod migration;
mod model;
mod pick;
mod plain;
mod state;
mod sweep;
mod workloads;

/// How many times over the sweeps go, each time with other power cuts. It is `SWEEP_ROUNDS`, and
/// above 1 the sweeps also leave out none of the cases that they otherwise sample.
pub(crate) fn rounds() -> u64 {
    std::env::var("SWEEP_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap())
}
