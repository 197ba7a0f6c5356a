//! `flowfile import`.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};

use super::{Exit, Usage, takes_color};
use crate::flow::words::{columns, counted, without_controls};
use crate::flow::{Code, Severity};
use crate::import::{self, Imported, Remark};
use crate::processor::Registry;

/// Turn an Apache NiFi flow into a flow
///
/// What cannot be carried over stays in its place as a marked step, which `validate` reports. The
/// flow is written either way, and the exit status is 0 only if all was carried over and it validates.
#[derive(clap::Args)]
pub(super) struct Args {
    /// A flow definition, a registry snapshot, flow.json, flow.json.gz or an XML template
    #[arg(required_unless_present = "types")]
    file: Option<PathBuf>,
    /// The file to write, in place of standard output
    #[arg(short, long, value_name = "FLOW")]
    output: Option<PathBuf>,
    /// List the types of NiFi processor that are carried over, and what each becomes
    #[arg(long, conflicts_with_all = ["file", "output"])]
    types: bool,
}

pub(super) fn run(args: Args, registry: &Registry) -> anyhow::Result<Exit> {
    let Some(file) = &args.file else {
        let rows: Vec<_> = import::counterparts().map(|row| row.map(String::from)).collect();
        std::io::stdout().write_all(columns("", &rows).as_bytes())?;
        return Ok(Exit::Done);
    };
    let shown = |path: &Path| without_controls(&path.to_string_lossy());
    let mut bytes = Vec::new();
    let read =
        File::open(file).and_then(|it| it.take(import::MAX_BYTES + 1).read_to_end(&mut bytes));
    read.with_context(|| format!("cannot read {}", shown(file)))?;
    let to = args.output.as_deref().unwrap_or(Path::new("<stdout>"));
    if to.canonicalize().is_ok_and(|to| file.canonicalize().is_ok_and(|file| file == to)) {
        bail!(Usage(format!("`-o` would overwrite {} itself", shown(file))));
    }
    let imported = import::import(&bytes, file, to, registry);
    let imported = imported.with_context(|| format!("cannot import {}", shown(file)))?;
    let text = imported.report.source().text();
    match &args.output {
        Some(path) => {
            fs::write(path, text).with_context(|| format!("cannot write {}", shown(path)))?
        }
        None => std::io::stdout().write_all(text.as_bytes())?,
    }
    tell(&imported, &shown(to))?;
    Ok(if imported.report.has_errors() { Exit::Failed } else { Exit::Done })
}

fn tell(imported: &Imported, flow: &str) -> std::io::Result<()> {
    let Imported { report, processors, marked_processors, marked, notes } = imported;
    let mut stderr = std::io::stderr().lock();
    let color = takes_color(&stderr);
    // The marked steps are listed below.
    let findings = || report.diagnostics().iter().filter(|it| it.code != Code::NotImported);
    for finding in findings() {
        writeln!(stderr, "{}\n", finding.render(report.source(), color))?;
    }
    for (heading, remarks) in
        [("Carried over with a difference:", notes), ("Not carried over:", marked)]
    {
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
    let counts = counts
        .iter()
        .filter(|it| it.0 > 0)
        .map(|(count, noun)| format!(", {}", counted(*count, noun)));
    let carried = processors - marked_processors;
    let all = counted(*processors, "processor");
    writeln!(stderr, "{flow}: {carried} of {all} carried over{}", counts.collect::<String>())
}
