//! The results of tests as JUnit XML, which CI servers show.

use super::{CaseResult, SuiteResult};
use crate::cli::print::xml_escaped;

pub(super) fn report(all: &[SuiteResult]) -> String {
    let suites: String = all.iter().map(suite).collect();
    format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n{suites}</testsuites>\n")
}

fn suite(results: &SuiteResult) -> String {
    let file = escaped(&results.file);
    let mut cases: String = results.cases.iter().map(|it| case(it, &results.file)).collect();
    // CI servers show only test cases, so a file that could not run counts as one.
    cases.extend(results.mistakes.iter().map(|mistakes| {
        let error = problem("error", mistakes);
        format!("    <testcase classname=\"{file}\" name=\"{file}\">{error}</testcase>\n")
    }));
    let errors = usize::from(results.mistakes.is_some());
    let tests = results.cases.len() + errors;
    let failures = results.failed();
    let seconds = results.cases.iter().fold(0.0, |sum, verdict| sum + verdict.seconds);
    format!(
        "  <testsuite name=\"{file}\" tests=\"{tests}\" failures=\"{failures}\" \
         errors=\"{errors}\" time=\"{seconds:.3}\">\n{cases}  </testsuite>\n"
    )
}

fn case(verdict: &CaseResult, file: &str) -> String {
    let CaseResult { name, line, seconds, failures } = verdict;
    let details = verdict.details(file);
    let failure = if failures.is_empty() { String::new() } else { problem("failure", &details) };
    let file = escaped(file);
    let name = escaped(name);
    format!(
        "    <testcase classname=\"{file}\" name=\"{name}\" file=\"{file}\" line=\"{line}\" \
         time=\"{seconds:.3}\">{failure}</testcase>\n"
    )
}

fn problem(element: &str, text: &str) -> String {
    let message = escaped(text.lines().next().unwrap_or_default());
    format!("<{element} message=\"{message}\">{}</{element}>", escaped(text))
}

/// Text that can also be the value of an XML attribute.
fn escaped(text: &str) -> String {
    xml_escaped(text).replace('"', "&quot;")
}
