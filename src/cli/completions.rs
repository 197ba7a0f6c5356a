//! `flowfile completions`.

use std::io::Write;

use clap::CommandFactory;

use super::{Cli, Exit};

/// Print a completion script for a shell
///
/// For bash, add `source <(flowfile completions bash)` to ~/.bashrc.
#[derive(clap::Args)]
pub(super) struct Args {
    /// The shell to write the script for
    shell: clap_complete::Shell,
}

pub(super) fn run(args: Args) -> anyhow::Result<Exit> {
    // The generator panics if a write fails, for example on a closed pipe, so it gets a buffer.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "flowfile", &mut script);
    std::io::stdout().write_all(&script)?;
    Ok(Exit::Done)
}
