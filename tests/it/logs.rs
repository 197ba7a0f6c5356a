//! The log of `run`: its formats, its levels, and folded repeats.

use std::io::Write;
use std::net::TcpStream;

use serde_json::Value;

use crate::http::{listen, run};
use crate::support::{Output, Scratch};

/// It logs one FlowFile, and warns of one dead letter.
const FLOW: &str = r#"
processors:
  make: {type: GenerateFlowFile, properties: {count: 1, text: '{', attributes: {note: "a\nb\e[2J"}}}
  log: {type: LogAttribute}
  parse: {type: EvaluateJsonPath, properties: {attributes: {total: $.total}}}
  end: {type: Discard}
connections: [{from: make, to: log}, {from: make, to: parse}, {from: parse, to: end}]
"#;

fn entries(log: &str) -> Vec<Value> {
    let entry = |line| serde_json::from_str(line).unwrap_or_else(|_| panic!("no JSON: {line}"));
    log.lines().map(entry).collect()
}

fn has(entries: &[Value], level: &str, text: &str) -> bool {
    entries.iter().any(|it| it["level"] == level && it["message"].as_str().unwrap().contains(text))
}

#[test]
fn as_json_every_line_is_an_object_even_when_the_start_fails() {
    let scratch = Scratch::with_flow(FLOW);
    let once = || Output::of(run(&scratch).arg("--once").env("FLOWFILE_LOG_FORMAT", "json"));
    let log = entries(&once().exits(3).stderr);
    assert!(
        has(&log, "warn", "t/parse: new dead letter (1 so far)") && has(&log, "info", "note="),
        "{log:?}"
    );
    assert!(log[0]["time"].as_str().unwrap().parse::<jiff::Timestamp>().is_ok());

    scratch.flow(&FLOW.replace("Discard", "Dicsard"));
    let log = entries(&once().exits(1).stderr);
    assert!(has(&log, "error", "Dicsard") && has(&log, "error", "1 error"), "{log:?}");
}

#[test]
fn a_level_leaves_out_what_is_less_severe() {
    let levels = |level: &str| {
        let scratch = Scratch::with_flow(FLOW);
        let log = Output::of(run(&scratch).args(["--once", "--log-level", level])).exits(3).stderr;
        assert!(!log.contains('\x1b'), "{log}");
        ["INFO", "WARN"].map(|it| log.contains(it))
    };
    assert_eq!(
        ["info", "WARN", "error"].map(levels),
        [[true, true], [false, true], [false, false]]
    );
}

#[test]
fn repeats_are_folded_and_none_goes_uncounted() {
    let scratch = Scratch::with_flow(FLOW);
    let (engine, client) = listen(&scratch, run(&scratch).args(["--log-format", "json"]));
    for _ in 0..20 {
        let mut stream = TcpStream::connect(&client.address).unwrap();
        stream.write_all(b"GET /api/status HTTP/1.0\r\nHost: localhost\r\n\r\n").unwrap();
        assert!(std::io::read_to_string(stream).unwrap().contains("401"));
    }
    let mut log = entries(&engine.stop().exits(0).stderr);
    log.retain(|it| it["message"].as_str().unwrap().starts_with("refused a request"));
    assert!(log.len() < 5, "{log:?}");
    assert_eq!(log.iter().map(|it| it["repeats"].as_u64().unwrap_or(1)).sum::<u64>(), 20);
}
