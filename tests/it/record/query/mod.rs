//! QueryRecord.

mod checks;
mod limits;
mod peer;
mod rows;
mod types;

use super::{Step, flow};

const CSV: &str = "reader: {format: csv}, writer: {format: csv}";
const JSONL: &str = "reader: {format: jsonl}, writer: {format: jsonl}";

/// A flow with these `properties`, and with each of `queries` as the relationship `q0`, `q1` and so on.
fn flow_of(properties: &str, queries: &[&str]) -> String {
    let names = Vec::from_iter((0..queries.len()).map(|at| format!("q{at}")));
    let entries = names.iter().zip(queries).map(|(name, sql)| format!("{name}: {sql:?}"));
    let properties = format!("{properties}, queries: {{{}}}", Vec::from_iter(entries).join(", "));
    let routes = Vec::from_iter(names.iter().map(String::as_str));
    flow(&[("QueryRecord", &properties)], &routes, "${filename}")
}

/// Asserts each query's result for the file `a`, with a space for each line end. No result is empty.
#[track_caller]
fn answers(properties: &str, input: &str, cases: &[(&str, &str)]) -> Step {
    let queries = Vec::from_iter(cases.iter().map(|(sql, _)| *sql));
    let step = Step::of(&flow_of(properties, &queries), &[("a", input.as_bytes())]);
    assert_eq!(step.file("failure/a"), None);
    for (at, (sql, expected)) in cases.iter().enumerate() {
        let result = step.file(&format!("q{at}/a")).unwrap_or_default();
        assert_eq!(result.trim_end().replace('\n', " "), *expected, "{sql}");
    }
    step
}

/// Asserts that the file fails as a whole, with `words` in the reason.
#[track_caller]
fn fails(properties: &str, input: &str, sql: &str, words: &str) {
    let step = Step::of(&flow_of(properties, &[sql]), &[("a", input.as_bytes())]);
    assert_eq!(step.file("q0/a"), None);
    step.fails("a", words);
}
