//! Tables behind an API.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Barrier};

use serde_json::json;

use super::{JSONL, flow};
use crate::servers::free_port;
use crate::support::{Scratch, sorted};
use crate::web::assert_nowhere;
use crate::web::mock::{Mock, reply};
use crate::web::wire::Message;

/// A row whose `v` is the request's target.
fn echo(request: &Message) -> Vec<u8> {
    reply(200, &[], json!({"v": request.target()}).to_string())
}

fn asking(url: &str, more: &str) -> Scratch {
    Scratch::with_flow(&flow("", &format!("{JSONL}, add: [v], url: '{url}', {more}")))
}

fn asking_by_path(server: &Mock, more: &str) -> Scratch {
    asking(&format!("{}/${{.k}}", server.url()), more)
}

fn paths(keys: impl IntoIterator<Item = usize>) -> Vec<String> {
    keys.into_iter().map(|key| format!("/{key}")).collect()
}

#[test]
fn each_distinct_key_is_asked_for_once_and_records_keep_their_order() {
    let server = Mock::new(|request, _| match request.target().ends_with('7') {
        true => reply(404, &[], "no such row"),
        false => echo(request),
    });
    let scratch = asking_by_path(&server, "");
    let keys = Vec::from_iter((0..60_000).map(|at| at * 31 % 500));
    scratch.give_keys("a", keys.clone());
    scratch.once().exits(0);
    let (missing, found): (Vec<_>, Vec<_>) = keys.into_iter().partition(|key| key % 10 == 7);
    assert!(scratch.column("success/a", "v") == paths(found));
    assert!(
        scratch.column("unmatched/a", "k") == Vec::from_iter(missing.iter().map(usize::to_string))
    );
    assert_eq!(sorted(server.targets()), sorted(paths(0..500)));
    // A step that calls out is not run again.
    assert!(scratch.run(["replay", "--verify"]).stdout.contains("it calls out"));
    assert_eq!(server.targets().len(), 500);
}

#[test]
fn flowfiles_that_are_queued_together_share_their_answers() {
    let server = Mock::new(|request, _| echo(request));
    let scratch = asking_by_path(&server, "");
    // One transaction queues all the pieces of a split.
    let split =
        format!("  split: {{type: SplitRecord, properties: {{{JSONL}, records: 1}}}}\n  why:");
    let text = scratch.read("flow.yaml").replace("  why:", &split);
    let text = text
        .replace("{from: read, to: look}", "{from: read, to: split}\n  - {from: split, to: look}");
    scratch.write(
        "flow.yaml",
        text.replace("directory: success", "directory: success, if_exists: append"),
    );
    scratch.give_keys("a", (0..60).map(|at| at % 7));
    scratch.once().exits(0);
    assert_eq!(scratch.column("success/a", "v"), paths((0..60).map(|at| at % 7)));
    assert_eq!(sorted(server.targets()), paths(0..7));
}

#[test]
fn more_answers_than_memory_holds_are_each_asked_for_once() {
    let padding = "x".repeat(50_000);
    let row = move |request: &Message| json!({"v": padding.clone() + request.target()});
    let server = Mock::new(move |request, _| reply(200, &[], row(request).to_string()));
    let scratch = asking_by_path(&server, "");
    scratch.give_keys("a", (0..100).chain(0..100));
    scratch.once().exits(0);
    let values = scratch.column("success/a", "v");
    assert_eq!(
        Vec::from_iter(values.iter().map(|it| &it[50_000..])),
        paths((0..100).chain(0..100))
    );
    assert_eq!(server.targets().len(), 100);
}

#[test]
fn as_many_requests_as_allowed_are_in_flight() {
    let together = Barrier::new(3);
    let in_flight = AtomicUsize::new(0);
    let server = Mock::new(move |request, _| {
        let is_too_many = in_flight.fetch_add(1, SeqCst) >= 3;
        together.wait();
        in_flight.fetch_sub(1, SeqCst);
        if is_too_many { reply(400, &[], "") } else { echo(request) }
    });
    let scratch = asking_by_path(&server, "max_requests: 3");
    scratch.give_keys("a", 0..30);
    scratch.once().exits(0);
    assert_eq!(scratch.column("success/a", "v"), paths(0..30));
}

#[test]
fn a_key_stays_text_in_the_url() {
    let server = Mock::new(|request, _| echo(request));
    let scratch = asking(&format!("{}/c/${{.k}}/x?q=${{.k}}", server.url()), "");
    scratch.give_keys("a", ["../admin", "a?b=c#d", "é %2e\"", "..", ".", ""]);
    scratch.once().exits(0);
    let encoded = ["..%2Fadmin", "a%3Fb%3Dc%23d", "%C3%A9%20%252e%22"];
    assert_eq!(scratch.column("success/a", "v"), encoded.map(|it| format!("/c/{it}/x?q={it}")));
    assert_eq!(scratch.column("invalid/a", "line"), ["4", "5"]);
    assert_eq!(scratch.column("unmatched/a", "k"), [""]);
    assert_eq!(server.targets().len(), 3);
}

#[test]
fn each_kind_of_response_affects_only_its_key() {
    let server = Mock::new(|request, _| match &request.target()[1..] {
        "object" => reply(200, &[], "\u{feff}{\n  \"v\": {\n \"a\": 1.50 },\r\n \"w\": 2\n}\n"),
        "list" => reply(200, &[], r#"[{"v": null}]"#),
        "none" => reply(200, &[], "[]"),
        "null" => reply(200, &[], "null"),
        "blank" => reply(200, &[], "{}"),
        "gone" => reply(410, &[], ""),
        "html" => reply(200, &[], "<html>"),
        "wrapped" => reply(200, &[], r#"{"data": {"v": 1}}"#),
        "huge" => reply(200, &[], json!({"v": "x".repeat(5 << 20)}).to_string()),
        _ => reply(400, &[], "bad id"),
    });
    let scratch = asking_by_path(&server, "");
    let keys =
        ["object", "list", "none", "null", "blank", "gone", "html", "wrapped", "huge", "bad"];
    scratch.give_keys("a", keys);
    scratch.once().exits(0);
    assert_eq!(scratch.column("success/a", "v"), [r#"{"a":1.5}"#, "null"]);
    assert!(scratch.read("success/a").contains("1.50"));
    assert_eq!(scratch.column("unmatched/a", "k"), keys[2..6]);
    let reasons = scratch.column("invalid/a", "reason");
    assert_eq!(reasons.len(), 4);
    for (reason, words) in
        reasons.iter().zip(["not JSON", "only `data`", "4 MiB", "400 Bad Request: bad id"])
    {
        assert!(reason.contains(words), "{reason}");
    }
}

#[test]
fn a_row_inside_the_response_has_its_declared_types() {
    let server = Mock::new(|request, _| match request.target() {
        "/1" => reply(200, &[], r#"{"data": {"v": "0.190"}}"#),
        "/2" => reply(200, &[], r#"{"data": [{"v": 7}]}"#),
        "/3" => reply(200, &[], r#"{"data": null}"#),
        "/4" => reply(200, &[], r#"{"data": {"v": "many"}}"#),
        _ => reply(200, &[], r#"{"error": "quota"}"#),
    });
    let scratch = asking_by_path(&server, "row: $.data, row_fields: {v: decimal}");
    scratch.give_keys("a", 1..=5);
    scratch.once().exits(0);
    assert_eq!(scratch.lines("success/a"), [r#"{"k":1,"v":0.190}"#, r#"{"k":2,"v":7}"#]);
    assert_eq!(scratch.column("unmatched/a", "k"), ["3"]);
    assert_eq!(scratch.column("invalid/a", "line"), ["4", "5"]);
}

#[test]
fn flowfiles_wait_while_the_server_is_down_or_has_two_rows() {
    let port = free_port();
    let scratch = asking(&format!("http://127.0.0.1:{port}/${{.k}}"), "");
    scratch.give_keys("a", [1]);
    let mut engine = scratch.start(&[]);
    engine.until_logged("refused");
    let _server = Mock::on(port, |request, before| match before {
        0 => reply(503, &[], ""),
        1 => reply(200, &[], r#"[{"v": 1}, {"v": 2}]"#),
        _ => echo(request),
    });
    engine.until(|| scratch.has("success/a"));
    assert_eq!(scratch.column("success/a", "v"), ["/1"]);
    assert!(!scratch.has("unmatched") && !scratch.has("invalid") && !scratch.has("failure"));
}

#[test]
fn answers_outlast_an_error_so_that_a_rate_limit_is_no_dead_end() {
    let server = Mock::new(|request, before| match before % 5 {
        4 => reply(429, &["Retry-After: 1"], ""),
        _ => echo(request),
    });
    // A pause longer than `timeout` is waited out in the queue.
    let scratch = asking_by_path(&server, "max_requests: 1, timeout: 900ms");
    scratch.give_keys("a", 0..10);
    scratch.once().exits(0);
    assert_eq!(scratch.column("success/a", "v"), paths(0..10));
    assert_eq!(server.targets(), paths([0, 1, 2, 3, 4, 4, 5, 6, 7, 8, 8, 9]));
    let times = server.times();
    assert!((times[5] - times[4]).as_secs() >= 1);
}

#[test]
fn a_key_that_always_fails_uses_up_the_attempts_of_its_own_flowfile() {
    let server = Mock::new(|request, _| match request.target() {
        "/2" => reply(500, &[], "broken"),
        _ => echo(request),
    });
    let scratch = asking_by_path(&server, "");
    scratch
        .write("flow.yaml", scratch.read("flow.yaml").replace("retry: {", "retry: {attempts: 1, "));
    for (name, key) in [("a", 1), ("b", 2), ("c", 3)] {
        scratch.give_keys(name, [key]);
    }
    scratch.write("in/d", [0xFF, 0xFE, 0x00]);
    scratch.once().exits(0);
    assert_eq!(scratch.files("success").len(), 2);
    assert!(scratch.read("failure/b").contains("500"));
    assert!(scratch.has("failure/d") || scratch.has("invalid/d"));
}

#[test]
fn bad_credentials_hold_the_queue_and_one_forbidden_key_does_not() {
    const TOKEN: &str = "m4rker-t0ken";
    let is_valid = Arc::new(AtomicBool::new(false));
    let is_accepted = is_valid.clone();
    let server = Mock::new(move |request, _| {
        let sent = request.header("authorization").unwrap_or_default();
        if !is_accepted.load(SeqCst) || !sent.ends_with(TOKEN) || request.target() == "/0" {
            return reply(403, &[], format!("not for {sent}"));
        }
        echo(request)
    });
    let scratch = asking_by_path(&server, "token: '#{token}'");
    let parameters = "parameters: {token: {type: secret, env: API_TOKEN}}\n";
    scratch.write("flow.yaml", scratch.read("flow.yaml") + parameters);
    scratch.give_keys("a", 0..3);
    let mut engine =
        scratch.spawn(scratch.command().args(["run", "flow.yaml"]).env("API_TOKEN", TOKEN));
    engine.until_logged("403");
    assert!(!scratch.has("invalid"));
    is_valid.store(true, SeqCst);
    engine.until(|| scratch.has("success/a") && scratch.has("invalid/a"));
    assert_eq!(scratch.column("success/a", "v"), paths(1..3));
    assert_eq!(scratch.column("invalid/a", "line"), ["1"]);
    engine.stop();
    assert_nowhere(&scratch, TOKEN);
}

#[test]
fn only_a_cache_lets_a_later_flowfile_use_an_answer() {
    let cases = [
        ("", 4),
        ("cache: {max_age: 1h}", 2),
        ("cache: {max_age: 1ms}", 4),
        ("cache: {max_age: 1h, max_size: 10 B}", 4),
    ];
    for (cache, requests) in cases {
        let server = Mock::new(|request, _| match request.target() {
            "/1" => echo(request),
            _ => reply(404, &[], ""),
        });
        let scratch = asking_by_path(&server, cache);
        let mut engine = scratch.start(&[]);
        for name in ["a", "b"] {
            scratch.give_keys(name, [1, 2, 1]);
            engine.until(|| {
                scratch.has(format!("success/{name}")) && scratch.has(format!("unmatched/{name}"))
            });
        }
        assert_eq!(scratch.column("success/b", "v"), paths([1, 1]));
        assert_eq!(server.targets().len(), requests, "{cache}");
    }
}

#[test]
fn the_example_enriches_its_orders() {
    let server = Mock::new(|request, _| match request.target() {
        "/products/A-1" => reply(200, &[], r#"{"data": {"price": 9.90}}"#),
        _ => reply(404, &[], ""),
    });
    let scratch = Scratch::copy_of("flows");
    drop(std::fs::remove_dir_all(scratch.path().join("flows/out")));
    let catalogue = format!("catalogue={}", server.url());
    scratch.run(["run", "--once", "flows/enrich-orders.yaml", "-p", &catalogue]).exits(0);
    let order = r#"{"customer_id":1,"sku":"A-1","name":"Ada","country":"GB","price":9.90}"#;
    assert_eq!(scratch.lines("flows/out/enrich-orders/orders/2026-03-02.csv.jsonl"), [order]);
    assert_eq!(scratch.files("flows/out/enrich-orders/unknown").len(), 2);
}
