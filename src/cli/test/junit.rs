//! The results of tests as JUnit XML, which CI servers show.

use super::{Results, Verdict};

pub(super) fn report(all: &[Results]) -> String {
    let suites: String = all.iter().map(suite).collect();
    format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n{suites}</testsuites>\n")
}

fn suite(results: &Results) -> String {
    let file = escaped(&results.file);
    let mut cases: String = results.verdicts.iter().map(|it| case(it, &results.file)).collect();
    // Servers show only test cases, so a file that could not run counts as one.
    cases.extend(results.mistakes.iter().map(|mistakes| {
        let error = problem("error", mistakes);
        format!("    <testcase classname=\"{file}\" name=\"{file}\">{error}</testcase>\n")
    }));
    let errors = usize::from(results.mistakes.is_some());
    let tests = results.verdicts.len() + errors;
    let failures = results.failed();
    let seconds = results.verdicts.iter().fold(0.0, |sum, verdict| sum + verdict.seconds);
    format!(
        "  <testsuite name=\"{file}\" tests=\"{tests}\" failures=\"{failures}\" \
         errors=\"{errors}\" time=\"{seconds:.3}\">\n{cases}  </testsuite>\n"
    )
}

fn case(verdict: &Verdict, file: &str) -> String {
    let Verdict { name, line, seconds, failures } = verdict;
    let failure = (!failures.is_empty()).then(|| problem("failure", &verdict.details(file)));
    let file = escaped(file);
    let name = escaped(name);
    let failure = failure.unwrap_or_default();
    format!(
        "    <testcase classname=\"{file}\" name=\"{name}\" file=\"{file}\" line=\"{line}\" \
         time=\"{seconds:.3}\">{failure}</testcase>\n"
    )
}

fn problem(element: &str, text: &str) -> String {
    let message = escaped(text.lines().next().unwrap_or_default());
    format!("<{element} message=\"{message}\">{}</{element}>", escaped(text))
}

fn escaped(text: &str) -> String {
    let is_banned = |c| matches!(c, '\0'..='\u{1f}' | '\u{fffe}' | '\u{ffff}') && c != '\n';
    let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    text.replace('"', "&quot;").replace(is_banned, "\u{fffd}")
}
