//! What the checker says of named inputs, and of a join.

use super::{JSON, flow};
use crate::support::Scratch;

/// The code and the message of each finding.
fn findings(body: &str) -> Vec<String> {
    let report = Scratch::with_flow(body).run(["validate", "--format", "json", "flow.yaml"]).json();
    let text = |it: &serde_json::Value| {
        format!("{}: {}", it["code"].as_str().unwrap(), it["message"].as_str().unwrap())
    };
    report["diagnostics"].as_array().unwrap().iter().map(text).collect()
}

#[track_caller]
fn finds(body: &str, finding: &str) {
    assert_eq!(findings(body), [finding]);
}

/// `body` with a step between `from` and what that led to.
fn with_step(body: &str, from: &str, step: &str) -> String {
    let rewired = format!("{{from: {from}, to: step}}, {{from: step,");
    let body = body.replace(&format!("{{from: {from},"), &rewired);
    body.replace("processors:", &format!("processors:\n  step: {step}"))
}

#[test]
fn a_missing_misspelt_or_unconnected_input_is_one_finding() {
    let right = |to: &str| flow(JSON).replace("to: match.right", &format!("to: {to}"));
    assert_eq!(findings(&right("match.right")), [""; 0]);
    finds(&right("match"), "unknown-port: `match` has more than one input: `left` and `right`");
    finds(&right("match.rihgt"), "unknown-port: `match` has no input `rihgt`");
    finds(&right("match.left"), "no-input: nothing is connected to `match.right`");
    finds(&right("mtach.right"), "unknown-processor: there is no processor `mtach`");
    finds(
        &right("match.right}, {from: b, to: match.right"),
        "duplicate-key: `b` is connected to `match.right` twice",
    );
    assert_eq!(findings(&flow(JSON).replace("JoinRecord", "JoinRecrod")).len(), 1);
    assert_eq!(findings(&flow(&JSON.replace("within: 1h", "within: soon"))).len(), 1);
}

#[test]
fn each_input_has_its_own_content_and_fields() {
    let csv =
        |body: String| body.replace("to: match.right", "to: match.right, type: {content: csv}");
    finds(
        &csv(flow(JSON)),
        "content-mismatch: `match.right` takes `jsonl` content, but is given `csv`; \
         it is `csv` on the path b -> match.right",
    );
    assert_eq!(findings(&csv(flow(&format!("{JSON}, right_reader: {{format: csv}}")))), [""; 0]);
    finds(
        &flow(JSON).replace("to: match.left", "to: match.left, type: {fields: {order: int}}"),
        "missing-field: `match.left` needs the field `id`, which no record here has",
    );
}

#[test]
fn attributes_are_checked_at_each_input_and_results_have_none_of_them() {
    let tagged =
        with_step(&flow(JSON), "a", "{type: UpdateAttribute, properties: {set: {shop: x}}}");
    finds(
        &tagged.replace("type: JoinRecord", "type: JoinRecord, requires: {shop: string}"),
        "missing-attribute: `match.right` needs `shop`, which is never there; \
         it is missing on the path b -> match.right",
    );
    finds(
        &tagged.replace("directory: left", "directory: 'left/${shop}'"),
        "missing-attribute: `left` reads `shop`, which is never there; \
         it is missing on the path a -> step -> match.unmatched_left -> left",
    );
    let by_input = tagged.replace("directory: left", "directory: '${error.input}'");
    assert_eq!(findings(&by_input.replace("match.unmatched_left", "match.failure")), [""; 0]);
}

#[test]
fn keys_must_be_able_to_be_equal() {
    let typed = |left: &str, right: &str| {
        flow(&format!(
            "reader: {{format: jsonl, fields: {{id: {left}}}}}, writer: {{format: jsonl}}, key: [id],
             right_reader: {{format: csv, fields: {{id: {right}}}}}, within: 1h"
        ))
    };
    assert_eq!(findings(&typed("int", "decimal")), [""; 0]);
    finds(
        &typed("int", "string"),
        "type-mismatch: the keys cannot be equal: `left.id` is of type `int`, and `right.id` of type `string`",
    );
    finds(
        &flow(&format!("{JSON}, right_key: [a, b]")),
        "bad-value: `key` has 1 field, but `right_key` has 2 fields",
    );
    finds(&flow(&JSON.replace("[id]", "[]")), "bad-value: `key` must name at least one field");
}

#[test]
fn avro_cannot_have_the_columns_of_a_pair() {
    finds(
        &flow(
            &JSON.replace("writer: {format: jsonl}", "writer: {format: avro, columns: [left.id]}"),
        ),
        "bad-value: Avro cannot have a field called `left.id`",
    );
}

#[test]
fn later_steps_know_the_fields_of_each_result() {
    let stated = flow(JSON)
        .replace("to: match.left", "to: match.left, type: {fields: {id: int, amount: decimal}}")
        .replace("to: match.right", "to: match.right, type: {fields: {id: int, note: string}}");
    let reads = |from: &str, field: &str| {
        let step = format!(
            "{{type: UpdateRecord, properties: {{reader: {{format: jsonl}}, writer: {{format: jsonl}},
               set: {{twice: '${{.{field}:multiply(2)}}'}}}}}}"
        );
        findings(&with_step(&stated, from, &step))
    };
    assert_eq!(reads("match", "left.amount"), [""; 0]);
    assert_eq!(reads("match.unmatched_left", "amount"), [""; 0]);
    assert!(reads("match", "right.amount")[0].starts_with("missing-field"));
    assert!(reads("match", "amount")[0].starts_with("missing-field"));
    assert!(reads("match", "right.note")[0].starts_with("type-mismatch"));
    assert!(reads("match.unmatched_right", "amount")[0].starts_with("missing-field"));
    finds(
        &stated.replace("writer: {format: jsonl}", "writer: {format: csv, columns: [amount]}"),
        "missing-field: `match` needs the field `amount`, which no record here has",
    );
}

#[test]
fn a_loop_into_an_input_is_checked_to_its_end() {
    let looped = flow(JSON).replace(
        "{from: match, to: pairs}",
        "{from: match, to: pairs}, {from: match.unmatched_left, to: match.left}",
    );
    let is_one_loop =
        |found: Vec<String>| found.len() == 1 && found[0].starts_with("unbounded-loop");
    assert!(is_one_loop(findings(&looped)), "{:?}", findings(&looped));
    // Only its own results lead to `right`.
    let unfed = flow(JSON).replace(
        "{from: b, to: match.right}",
        "{from: b, to: left}, {from: match.unmatched_right, to: match.right}",
    );
    assert!(is_one_loop(findings(&unfed)), "{:?}", findings(&unfed));
}
