//! What the checker knows of AggregateRecord.

use super::flow;
use crate::support::{Output, Scratch};

fn validate(body: &str) -> Output {
    Scratch::with_flow(body).run(["validate", "flow.yaml"])
}

#[test]
fn each_mistake_is_named() {
    let reader = "reader: {format: jsonl, fields: {t: timestamp, n: int, ok: bool}}";
    for (window, values, words) in [
        ("time: t", "x: count", "needs a `size`, or a `gap`"),
        ("time: t, size: 0", "x: count", "`size` must be longer than 0"),
        ("time: t, size: 1m, gap: 1m", "x: count", "not both"),
        ("time: t, gap: 1m, slide: 1s", "x: count", "sessions take no `slide`"),
        ("time: t, size: 1m, slide: 2m", "x: count", "would be in no window"),
        ("time: t, size: 1d, slide: 1ms", "x: count", "more than 10000 windows"),
        ("time: t, gap: 1ms, lateness: 1d", "x: count", "at most 100000 times `gap`"),
        ("time: n, size: 1m", "x: count", "needs a time, but `n` is of type `int`"),
        ("time: t, size: 1m", "x: sum", "such as `{sum: price}`"),
        ("time: t, size: 1m", "x: {summ: n}", "`sum`"),
        ("time: t, size: 1m", "x: {sum: ok}", "`sum` needs a number"),
        ("time: t, size: 1m", "x: {max: other}", "`max` needs the type of `other`"),
        ("time: t, size: 1m", "window_end: count", "two fields called `window_end`"),
    ] {
        let output =
            validate(&flow(&format!("{reader}, window: {{{window}}}, values: {{{values}}}"), 1))
                .exits(1);
        let said = output.stdout + &output.stderr;
        assert!(said.contains(words) && said.matches("error[").count() == 1, "{said}");
    }
}

#[test]
fn later_steps_know_the_fields_of_the_results() {
    let routed = |condition: &str| {
        let properties =
            "reader: {format: jsonl}, by: [shop], window: {time: t, size: 1m}, values: {n: count}";
        let route = format!(
            "  route: {{type: RouteRecord, drop: [hot, unmatched],
    properties: {{reader: {{format: jsonl}}, writer: {{format: jsonl}}, routes: {{hot: \"{condition}\"}}}}}}
connections:\n  - {{from: sum, to: route}}\n"
        );
        validate(&flow(properties, 1).replace("connections:\n", &route))
    };
    routed("${.n:gt(20):and(${.shop:equals('a')})}").exits(0);
    let output = routed("${.t:isEmpty()}").exits(1);
    let said = output.stdout + &output.stderr;
    assert!(said.contains("`shop`, `window_start`, `window_end` and `n`"), "{said}");
}
