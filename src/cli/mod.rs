//! The command line: one file for each command, with its `Args` and its `run`.
//!
//! Results go to standard output, and logs and progress to standard error.

mod completions;
mod diff;
mod eval;
mod explain;
mod flows;
mod graph;
mod import;
mod init;
mod lineage;
mod open;
mod print;
mod processors;
mod queue;
mod replay;
mod run;
mod schema;
mod state;
mod status;
mod store;
mod test;
mod validate;

use std::io::{ErrorKind, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::control::Client;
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

#[derive(clap::Args)]
struct DataDir {
    /// The folder that holds the store
    #[arg(long = "data-dir", value_name = "DIR", env = "FLOWFILE_DATA_DIR", global = true)]
    #[arg(default_value = ".flowfile")]
    path: PathBuf,
}

impl DataDir {
    fn client<'a>(&'a self, registry: &'a Registry) -> Client<'a> {
        Client { data_dir: &self.path, registry }
    }
}

/// How a command ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Exit {
    Done = 0,
    /// The checker found errors, or the command failed.
    Failed = 1,
    Usage = 2,
    /// `run --once` finished, but made dead letters.
    DeadLetters = 3,
}

impl Exit {
    fn of_error(error: &anyhow::Error) -> Self {
        if error.is::<Usage>() { Self::Usage } else { Self::Failed }
    }
}

/// A mistake in the arguments that the argument parser cannot detect.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Usage(String);

/// Runs the command that this process was started with. Flows can use the processors in `registry`.
pub fn main(registry: &Registry) -> ExitCode {
    let result = match Cli::parse().command {
        Command::Run(args) => run::run(args, registry),
        Command::Validate(args) => validate::run(args, registry),
        Command::Test(args) => test::run(args, registry),
        Command::Init(args) => init::run(args, registry),
        Command::Import(args) => import::run(args, registry),
        Command::Eval(args) => eval::run(args),
        Command::Diff(args) => diff::run(args, registry),
        Command::Status(args) => status::run(args, registry),
        Command::Store(args) => store::run(args),
        Command::Queue(args) => queue::run(args, registry),
        Command::State(args) => state::run(args, registry),
        Command::Lineage(args) => lineage::run(args, registry),
        Command::Replay(args) => replay::run(args, registry),
        Command::Explain(args) => explain::run(args, registry),
        Command::Graph(args) => graph::run(args, registry),
        Command::Processors(args) => processors::run(args, registry),
        Command::Schema(args) => schema::run(args, registry),
        Command::Completions(args) => completions::run(args),
    };
    let exit = result.unwrap_or_else(|error| {
        // A closed pipe needs no message: a reader such as `head` has read enough.
        let cause = error.downcast_ref::<std::io::Error>();
        if cause.is_none_or(|cause| cause.kind() != ErrorKind::BrokenPipe) {
            eprintln!("error: {error:#}");
        }
        Exit::of_error(&error)
    });
    ExitCode::from(exit as u8)
}

/// Whether to write terminal colours to `stream`.
fn takes_color(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}
