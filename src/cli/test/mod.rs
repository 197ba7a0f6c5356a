//! `flowfile test`.

mod junit;
mod prints;
mod suites;

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, bail};

use self::prints::Prints;
use super::flows::Parameters;
use super::print::shown;
use super::{Exit, takes_color};
use crate::flow::words::{counted, quoted, without_controls};
use crate::flow::{Duration, Mode};
use crate::processor::Registry;
use crate::testing::{Case, Suite, TestFailure};

/// Run the tests of flows
///
/// A test feeds FlowFiles to the real engine and compares the output with what it expects. Sources
/// and sinks are replaced, so a test reads no real input and delivers nothing. A test's own
/// `parameters` override `-p` and `--params`.
#[derive(clap::Args)]
pub(super) struct Args {
    /// Test files (*.test.yaml), flow files that have test files in the same folder, or folders.
    /// A folder includes the tests of the sub-flows that its flows use
    #[arg(required = true, value_name = "FLOW")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    parameters: Parameters,
    /// Run only the tests whose name contains this text
    #[arg(long, value_name = "TEXT")]
    only: Option<String>,
    /// Also write the results to this file, as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Fail a test that runs for longer than this
    #[arg(long, value_name = "DURATION", default_value = "30s")]
    timeout: Duration,
}

/// The results of one test file.
struct SuiteResult {
    file: String,
    /// The findings that prevented the tests from running.
    mistakes: Option<String>,
    cases: Vec<CaseResult>,
}

struct CaseResult {
    name: String,
    line: usize,
    seconds: f64,
    failures: Vec<TestFailure>,
}

pub(super) fn run(args: Args, registry: &Registry) -> anyhow::Result<Exit> {
    let suites = suites::load(&args.paths, &args.parameters.options(Mode::Test)?, registry)?;
    let mut out = io::stdout().lock();
    let prints = Prints::capture();
    let all = suites.into_iter().map(|suite| run_suite(suite, &args, &prints, &mut out));
    let all = all.collect::<io::Result<Vec<_>>>()?;
    if let Some(file) = &args.junit {
        let write = || {
            file.parent().map_or(Ok(()), std::fs::create_dir_all)?;
            std::fs::write(file, junit::report(&all))
        };
        write().with_context(|| format!("cannot write {}", file.display()))?;
    }
    let failed: usize = all.iter().map(SuiteResult::failed).sum();
    let passed = all.iter().map(|it| it.cases.len()).sum::<usize>() - failed;
    let broken = all.iter().filter(|it| it.mistakes.is_some()).count();
    if passed + failed + broken == 0 {
        bail!("no test has {} in its name", quoted(&args.only.unwrap_or_default()));
    }
    let unrun = (broken > 0).then(|| format!(", {} could not run", counted(broken, "file")));
    writeln!(out, "{passed} passed, {failed} failed{}", unrun.unwrap_or_default())?;
    Ok(if failed + broken == 0 { Exit::Done } else { Exit::Failed })
}

fn run_suite(
    suite: Suite,
    args: &Args,
    prints: &Prints,
    out: &mut io::StdoutLock,
) -> io::Result<SuiteResult> {
    let file = shown(&suite.path);
    let render = |color| suite.mistakes.iter().map(|it| it.render(color)).collect::<String>();
    write!(out, "{file}\n{}", render(takes_color(out)))?;
    let mistakes = (!suite.mistakes.is_empty()).then(|| render(false));
    let is_wanted = |case: &Case| args.only.as_ref().is_none_or(|part| case.name.contains(part));
    let mut cases = Vec::new();
    for case in suite.cases.into_iter().filter(is_wanted) {
        let name = without_controls(&case.name);
        let line = case.line;
        let start = Instant::now();
        let mut failures = case.run(*args.timeout);
        if let Some(text) = prints.take().filter(|_| !failures.is_empty()) {
            failures.push(TestFailure { line, text });
        }
        let case = CaseResult { name, line, seconds: start.elapsed().as_secs_f64(), failures };
        let word = if case.failures.is_empty() { "ok" } else { "FAILED" };
        writeln!(out, "  {word:6}  {}", case.name)?;
        case.details(&file).lines().try_for_each(|line| writeln!(out, "    {line}"))?;
        cases.push(case);
    }
    Ok(SuiteResult { file, mistakes, cases })
}

impl SuiteResult {
    fn failed(&self) -> usize {
        self.cases.iter().filter(|case| !case.failures.is_empty()).count()
    }
}

impl CaseResult {
    fn details(&self, file: &str) -> String {
        self.failures.iter().map(|it| format!("{file}:{}: {}\n", it.line, it.text)).collect()
    }
}
