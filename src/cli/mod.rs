//! The command line: one file for each command, with its `Args` and its `run`.
//!
//! Results go to standard output, and logs and progress to standard error.

mod completions;
mod data_dir;
mod diff;
mod eval;
mod explain;
mod flows;
mod graph;
mod import;
mod init;
mod lineage;
mod processors;
mod queue;
mod replay;
mod run;
mod schema;
mod state;
mod status;
mod store;
mod table;
mod test;
mod validate;

use std::io::{ErrorKind, IsTerminal};
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::processor::Registry;

/// A declarative dataflow engine: YAML flows, checked before they run, on a crash-safe store.
#[derive(Parser)]
#[command(name = "flowfile", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Args),
    Validate(validate::Args),
    Test(test::Args),
    Init(init::Args),
    Import(import::Args),
    Eval(eval::Args),
    Diff(diff::Args),
    Status(status::Args),
    Store(store::Args),
    Queue(queue::Args),
    State(state::Args),
    Lineage(lineage::Args),
    Replay(replay::Args),
    Explain(explain::Args),
    Graph(graph::Args),
    Processors(processors::Args),
    Schema(schema::Args),
    Completions(completions::Args),
}

impl Command {
    fn run(self, registry: &Registry) -> anyhow::Result<Exit> {
        match self {
            Self::Run(args) => run::run(args, registry),
            Self::Diff(args) => diff::run(args, registry),
            Self::Status(args) => status::run(args),
            Self::Store(args) => store::run(args),
            Self::Queue(args) => queue::run(args, registry),
            Self::State(args) => state::run(args),
            Self::Lineage(args) => lineage::run(args),
            Self::Replay(args) => replay::run(args, registry),
            Self::Validate(args) => validate::run(args, registry),
            Self::Test(args) => test::run(args, registry),
            Self::Init(args) => init::run(args, registry),
            Self::Import(args) => import::run(args, registry),
            Self::Eval(args) => eval::run(args),
            Self::Explain(args) => explain::run(args, registry),
            Self::Graph(args) => graph::run(args, registry),
            Self::Processors(args) => processors::run(args, registry),
            Self::Schema(args) => schema::run(args, registry),
            Self::Completions(args) => completions::run(args),
        }
    }
}

/// How a command ended. An error is [`Exit::Failed`], unless it is a [`Usage`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Exit {
    Done = 0,
    /// There were findings, or something failed.
    Failed = 1,
    Usage = 2,
    /// `run --once` finished, but made dead letters.
    DeadLetters = 3,
}

/// A mistake in the arguments that only shows once they are put to use.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Usage(String);

/// Runs the command that this process was started with, on flows made of `registry`'s processors.
pub fn main(registry: &Registry) -> ExitCode {
    let exit = Cli::parse().command.run(registry).unwrap_or_else(|error| {
        // A reader such as `head` has seen enough, and wants no message.
        let cause = error.downcast_ref::<std::io::Error>();
        if cause.is_none_or(|cause| cause.kind() != ErrorKind::BrokenPipe) {
            eprintln!("error: {error:#}");
        }
        if error.is::<Usage>() { Exit::Usage } else { Exit::Failed }
    });
    ExitCode::from(exit as u8)
}

/// Whether to write terminal colours to `stream`.
fn takes_color(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}
