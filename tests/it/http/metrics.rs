//! `/metrics`, as Prometheus's own client library reads it.

use std::process::Command;

use super::{FLOW, settled};
use crate::support::{Output, Scratch, repo};

#[test]
#[ignore = "needs Python's prometheus_client"]
fn a_prometheus_parser_reads_the_engines_figures() {
    let scratch = Scratch::new();
    let (mut engine, client) = settled(&scratch);
    scratch.flow(&FLOW.replace("Discard", "Dicsard"));
    engine.until(|| client.get("/metrics").text().contains("flowfile_rejected_files 1"));
    let scrape = scratch.write("scrape", client.get("/metrics").body);
    let mut parser = Command::new("python3");
    let samples =
        Output::of(parser.arg(repo("tests/it/http/samples.py")).arg(scrape)).exits(0).json();
    let value = |sample: &str| {
        let value = samples[format!("flowfile_{sample}")].as_f64();
        value.unwrap_or_else(|| panic!("no {sample} in {samples:#}"))
    };
    for (sample, expected) in [
        ("queue_flowfiles t t/make.success:park connection", 30.0),
        ("queue_limit_flowfiles t t/make.success:park connection", 30.0),
        ("queue_bytes t t/parse.failure dead_letters", 45.0),
        ("queue_flowfiles t t/parse.success:end connection", 0.0),
        ("dead_letters t parse", 3.0),
        ("dead_letters t make", 0.0),
        ("dead_letters_made_total t parse", 3.0),
        ("taken_total t parse", 3.0),
        ("sent_total t make success", 30.0),
        ("reloads_total rejected", 1.0),
        ("reloads_total applied", 0.0),
        ("transaction_seconds_count t end", 0.0),
    ] {
        assert_eq!(value(sample), expected, "{sample}");
    }
    assert_eq!(
        value("transaction_seconds_bucket t +Inf parse"),
        value("transaction_seconds_count t parse")
    );
    for sample in ["transaction_seconds_sum t parse", "store_bytes swap", "disk_free_bytes"] {
        assert!(value(sample) > 0.0, "{sample}");
    }
}

#[test]
fn the_manual_lists_each_metric() {
    let scratch = Scratch::new();
    let (_engine, client) = settled(&scratch);
    let manual = std::fs::read_to_string(repo("docs/monitoring.md")).unwrap();
    let scrape = client.get("/metrics").text();
    let names =
        scrape.lines().filter_map(|it| it.strip_prefix("# TYPE flowfile_")?.split(' ').next());
    let names: Vec<_> = names.collect();
    assert!(names.len() > 20);
    names.iter().for_each(|name| assert!(manual.contains(&format!("`{name}`")), "{name}"));
}
