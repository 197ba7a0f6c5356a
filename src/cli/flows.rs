//! What every command that reads flows shares: `-p` and `--params`, and the check with its findings.

use std::io::Write;
use std::path::PathBuf;

use anyhow::bail;

use super::{Exit, Usage, takes_color};
use crate::check::{self, CheckedFlow, Report};
use crate::flow::words::counted;
use crate::flow::{Mode, Options, Severity};
use crate::processor::Registry;

#[derive(clap::Args, Default)]
pub(super) struct Parameters {
    /// Set a parameter. This overrides the parameter's `env`, `file` and `default`
    #[arg(short = 'p', long = "param", value_name = "NAME=VALUE")]
    pairs: Vec<String>,
    /// Set parameters from a YAML file of names and values. `-p` overrides the file
    #[arg(long = "params", value_name = "FILE")]
    file: Option<PathBuf>,
}

impl Parameters {
    pub fn options(&self, mode: Mode) -> Result<Options, Usage> {
        // The message does not repeat the argument, because the argument may be a secret.
        let pairs = self.pairs.iter().map(|pair| match pair.split_once('=') {
            Some((name, value)) => Ok((name.to_owned(), value.to_owned())),
            None => Err(Usage("`-p` takes `NAME=VALUE`, but one argument has no `=`".into())),
        });
        let mut options =
            Options { parameters: pairs.collect::<Result<_, _>>()?, ..Options::new(mode) };
        if let Some(file) = &self.file {
            options.read_params(file);
        }
        Ok(options)
    }
}

/// Checks the files and folders in `paths`, and prints nothing.
pub(super) fn reports(
    paths: &[PathBuf],
    options: &Options,
    registry: &Registry,
) -> Result<Vec<Report>, Usage> {
    check::load(paths, options, registry).map_err(|error| Usage(error.to_string()))
}

pub(super) fn print_findings(reports: &[Report]) -> std::io::Result<()> {
    let mut stderr = std::io::stderr().lock();
    let color = takes_color(&stderr);
    reports.iter().try_for_each(|report| stderr.write_all(report.render(color).as_bytes()))
}

pub(super) fn log_findings(reports: &[Report]) -> std::io::Result<()> {
    for report in reports {
        match report.render(false).trim_end() {
            "" => {}
            findings if report.has_errors() => tracing::error!("{findings}"),
            findings => tracing::warn!("{findings}"),
        }
    }
    Ok(())
}

pub(super) fn refuse_errors(reports: &[Report]) -> anyhow::Result<()> {
    match reports.iter().map(|report| report.count(Severity::Error)).sum() {
        0 => Ok(()),
        errors => bail!("the check found {}", counted(errors, "error")),
    }
}

/// Prints the text that `show` makes from one flow. A flow with unmet requirements is shown too,
/// because that helps to fix it, but the command still fails.
pub(super) fn inspect(
    path: PathBuf,
    parameters: &Parameters,
    registry: &Registry,
    show: impl FnOnce(&CheckedFlow) -> anyhow::Result<String>,
) -> anyhow::Result<Exit> {
    let reports = reports(&[path], &parameters.options(Mode::Validate)?, registry)?;
    print_findings(&reports)?;
    let [report] = reports.as_slice() else {
        bail!(Usage(format!("the folder holds {} flows; name one flow file", reports.len())));
    };
    if let Some(flow) = report.draft() {
        std::io::stdout().write_all(show(flow)?.as_bytes())?;
    } else if !report.has_errors() {
        let notes: Vec<_> = report.unchecked().iter().map(|it| it.message.as_str()).collect();
        let notes = notes.join("; ");
        bail!(
            "the structure of this flow depends on a parameter; set the parameter with `-p`: {notes}"
        );
    }
    refuse_errors(&reports)?;
    Ok(Exit::Done)
}

/// Checks flows that are going to run, so every parameter needs a value. `show` is given the
/// findings, and any error among them fails the call.
pub(super) fn runnable(
    paths: &[PathBuf],
    parameters: &Parameters,
    registry: &Registry,
    show: fn(&[Report]) -> std::io::Result<()>,
) -> anyhow::Result<Vec<CheckedFlow>> {
    let reports = reports(paths, &parameters.options(Mode::Run)?, registry)?;
    show(&reports)?;
    refuse_errors(&reports)?;
    let flow = |report: Report| report.into_flow().expect("with all values, no errors mean a flow");
    Ok(reports.into_iter().map(flow).collect())
}
