//! `flowfile import`.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};

use super::print::{nonzero_counts, shown};
use super::{Exit, Usage, takes_color};
use crate::flow::words::{columns, counted};
use crate::flow::{Code, Severity};
use crate::import::{self, Imported, Remark};
use crate::processor::Registry;

/// Convert an Apache NiFi flow to a flow file
///
/// A processor that cannot be converted stays in the flow as a marked step, which `validate` reports.
/// The flow file is always written. The exit status is 0 only if all of it is converted and valid.
#[derive(clap::Args)]
pub(super) struct Args {
    /// A flow definition, a registry snapshot, flow.json, flow.json.gz or an XML template
    #[arg(required_unless_present = "types")]
    file: Option<PathBuf>,
    /// Write the flow to this file instead of standard output
    #[arg(short, long, value_name = "FLOW")]
    output: Option<PathBuf>,
    /// List the NiFi processor types that can be converted, and the type that each one becomes
    #[arg(long, conflicts_with_all = ["file", "output"])]
    types: bool,
}

pub(super) fn run(args: Args, registry: &Registry) -> anyhow::Result<Exit> {
    let Some(file) = &args.file else {
        let rows: Vec<_> = import::counterparts().map(|row| row.map(String::from)).collect();
        std::io::stdout().write_all(columns("", &rows).as_bytes())?;
        return Ok(Exit::Done);
    };
    let mut bytes = Vec::new();
    let read =
        File::open(file).and_then(|it| it.take(import::MAX_BYTES + 1).read_to_end(&mut bytes));
    read.with_context(|| format!("cannot read {}", shown(file)))?;
    let to = args.output.as_deref().unwrap_or(Path::new("<stdout>"));
    if to.canonicalize().is_ok_and(|to| file.canonicalize().is_ok_and(|file| file == to)) {
        bail!(Usage(format!("`-o` would overwrite the input file {}", shown(file))));
    }
    let imported = import::import(&bytes, file, to, registry);
    let imported = imported.with_context(|| format!("cannot import {}", shown(file)))?;
    let text = imported.report.source().text();
    if let Some(path) = &args.output {
        fs::write(path, text).with_context(|| format!("cannot write {}", shown(path)))?;
    } else {
        std::io::stdout().write_all(text.as_bytes())?;
    }
    print_summary(&imported, &shown(to))?;
    Ok(if imported.report.has_errors() { Exit::Failed } else { Exit::Done })
}

fn print_summary(imported: &Imported, flow: &str) -> std::io::Result<()> {
    let Imported { report, processors, marked_processors, marked, notes } = imported;
    let mut stderr = std::io::stderr().lock();
    let color = takes_color(&stderr);
    // The marked steps are listed below.
    let findings = || report.diagnostics().iter().filter(|it| it.code != Code::NotImported);
    for finding in findings() {
        writeln!(stderr, "{}\n", finding.render(report.source(), color))?;
    }
    let lists = [("Carried over with a difference:", notes), ("Not carried over:", marked)];
    for (heading, remarks) in lists {
        let line = |Remark { step, text }: &Remark| format!("  {step}: {text}\n");
        if !remarks.is_empty() {
            writeln!(stderr, "{heading}\n{}", remarks.iter().map(line).collect::<String>())?;
        }
    }
    let count = |severity| findings().filter(|it| it.severity == severity).count();
    let counts = [
        (marked.len(), "marked step"),
        (count(Severity::Error), "error"),
        (count(Severity::Warning), "warning"),
    ];
    let carried = processors - marked_processors;
    let all = counted(*processors, "processor");
    writeln!(stderr, "{flow}: {carried} of {all} carried over{}", nonzero_counts(&counts))
}
