//! `flowfile validate`.

mod formats;

use std::io::Write;
use std::path::PathBuf;

use super::flows::{self, Parameters};
use super::{Exit, takes_color};
use crate::check::Report;
use crate::flow::{Mode, Severity};
use crate::processor::Registry;

/// Check flows without running them
///
/// `run` makes the same check. `validate` needs no parameter values, no secrets and no network. It
/// lists whatever it cannot check until a parameter has a value.
#[derive(clap::Args)]
pub(super) struct Args {
    /// Flow files, or folders of them
    #[arg(required = true, value_name = "FLOW")]
    flows: Vec<PathBuf>,
    #[command(flatten)]
    parameters: Parameters,
    /// How to print the findings
    #[arg(long, value_enum, default_value_t = Format::Human)]
    format: Format,
    /// Fail on warnings too
    #[arg(long)]
    deny_warnings: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// Text, with the lines of the flow file
    Human,
    /// One JSON object, for scripts
    Json,
    /// Annotations for GitHub Actions
    Github,
    /// SARIF 2.1.0, for code scanning
    Sarif,
}

pub(super) fn run(args: Args, registry: &Registry) -> anyhow::Result<Exit> {
    let reports = flows::reports(&args.flows, &args.parameters.options(Mode::Validate)?, registry)?;
    let fails = |report: &Report| {
        report.has_errors() || args.deny_warnings && report.count(Severity::Warning) > 0
    };
    let mut stdout = std::io::stdout().lock();
    let render = |report: &Report| report.render(takes_color(&stdout));
    let verdicts = formats::verdicts(&reports, fails);
    let text = match args.format {
        Format::Human => reports.iter().map(render).collect::<String>() + &verdicts,
        Format::Json => format!("{:#}\n", formats::json(&reports)),
        Format::Github => formats::github(&reports) + &verdicts,
        Format::Sarif => format!("{:#}\n", formats::sarif(&reports)),
    };
    stdout.write_all(text.as_bytes())?;
    Ok(if reports.iter().any(fails) { Exit::Failed } else { Exit::Done })
}
