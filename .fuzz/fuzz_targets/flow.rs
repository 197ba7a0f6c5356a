//! Loads, checks and reports on a flow. Nothing may panic, and neither a byte order mark nor the
//! line ends may change a finding.
//!
//! With their slashes removed, the files in `flows/` make a good first corpus.

#![no_main]

use flowfile::check::check;
use flowfile::flow::{Mode, Options, Source};

libfuzzer_sys::fuzz_target!(|text: &str| {
    // A parameter's `file` is read, so no path may lead out of the flow's folder, which is not there.
    if text.contains('/') || text.contains("\\x") || text.to_lowercase().contains("\\u") {
        return;
    }
    let shown = findings(text);
    if text.len().is_multiple_of(8) && !text.contains('\r') {
        assert_eq!(findings(&format!("\u{feff}{}", text.replace('\n', "\r\n"))), shown);
    }
});

fn findings(text: &str) -> String {
    let options = Options::new(Mode::Validate);
    let report = check(Source::new("nowhere/flow.yaml", text), &options, &flowfile::processors::registry());
    for finding in report.diagnostics().iter().chain(report.unchecked()) {
        let (start, end) = report.source().locate(finding.span.unwrap_or_default());
        assert!(start.line == end.line && start.column <= end.column, "{finding:?}");
    }
    report.render(false)
}
