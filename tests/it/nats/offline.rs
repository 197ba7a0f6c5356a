//! What needs no broker: the checker, flow tests, and the commands that look at a flow.

use crate::servers::free_port;
use crate::support::{Scratch, repo};

const FLOW: &str = "
services: {bus: {type: Nats, properties: {url: 'nats://127.0.0.1:4222'}}}
processors:
  make: {type: GenerateFlowFile, lease: bus, properties: {count: 2, attributes: {total: 1}}}
  end: {type: Discard, requires: {total: int}}
connections:
  - {from: make, to: end, via: bus}
";

#[test]
fn each_mistake_gives_one_finding() {
    let url = "url: 'nats://127.0.0.1:4222'";
    let sink =
        |properties: &str| format!("PublishNats, properties: {{service: bus, {properties}}}");
    let cases = [
        ("via: bus", "via: buss".into(), "did you mean `bus`?"),
        ("lease: bus", "lease: other".into(), "there is no service `other`"),
        ("Discard", "Discard, lease: bus".into(), "`end` is not a source"),
        ("total: 1", "total: a".into(), "type-mismatch"),
        (url, "url: 'http://127.0.0.1'".into(), "`url` must be `nats://HOST:PORT`"),
        (url, "url: 'nats://me:pw@127.0.0.1'".into(), "`url` cannot hold a secret"),
        (url, format!("{url}, user: me"), "go together"),
        (url, format!("{url}, token: a, nkey: b"), "give only one of"),
        (url, format!("{url}, credentials: my.creds"), "not the text of a `.creds` file"),
        (url, format!("{url}, replicas: 6"), "5 at most"),
        (url, format!("{url}, takeover: 10ms"), "at least `1s`"),
        (url, format!("{url}, prefix: a.b"), "`prefix` must be"),
        ("Discard", sink("subject: '${total}.*'"), "holds a wildcard"),
        ("Discard", sink("subject: a, headers: {'a b': c}"), "cannot be the name of a header"),
    ];
    for (right, wrong, words) in cases {
        let scratch = Scratch::with_flow(&FLOW.replace(right, &wrong));
        let report = scratch.run(["validate", "--format", "json", "flow.yaml"]).exits(1).json();
        let findings = report["diagnostics"].as_array().unwrap();
        assert!(
            findings.len() == 1 && findings[0].to_string().contains(words),
            "{wrong}: {report}"
        );
    }
}

#[test]
fn the_flow_on_the_page_on_scaling_is_clean() {
    let (page, scratch) =
        (std::fs::read_to_string(repo("docs/scaling.md")).unwrap(), Scratch::new());
    scratch.write("flow.yaml", page.split("```").nth(1).unwrap().strip_prefix("yaml").unwrap());
    scratch.run(["validate", "--deny-warnings", "flow.yaml"]).exits(0);
}

#[test]
fn a_flow_test_fails_a_subject_that_the_server_would_not_take() {
    let publish =
        "PublishNats, properties: {service: bus, subject: '${total:toString():append(\" x\")}'}";
    let scratch = Scratch::with_flow(&FLOW.replace("Discard", publish));
    scratch.write(
        "flow.test.yaml",
        "flow: flow.yaml\ntests: [{name: none, expect: {end.success: []}}]",
    );
    assert!(scratch.run(["test", "flow.test.yaml"]).exits(1).stdout.contains("holds a space"));
}

#[test]
fn a_flow_test_runs_with_no_broker() {
    let scratch = Scratch::with_flow(&FLOW.replace("4222", &free_port().to_string()));
    let expect = "{end: [{attributes: {generate.index: 0}}, {attributes: {generate.index: 1}}]}";
    scratch.write(
        "flow.test.yaml",
        format!("flow: flow.yaml\ntests: [{{name: both, expect: {expect}}}]"),
    );
    scratch.run(["test", "flow.test.yaml"]).exits(0);
}

#[test]
fn explain_graph_and_diff_show_the_broker() {
    let scratch = Scratch::with_flow(FLOW);
    let shows = |args: &[&str], words: &str| {
        let text = scratch.run(args).exits(0).stdout;
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(text.contains(words), "{words}: {text}");
    };
    shows(&["explain", "flow.yaml"], "make.success -> end via bus");
    shows(&["explain", "flow.yaml", "end"], "total int always set by make");
    shows(&["explain", "flow.yaml", "make"], "lease bus");
    shows(&["graph", "flow.yaml"], "via bus");
    scratch.write("local.yaml", scratch.read("flow.yaml").replace(", via: bus", ""));
    shows(
        &["diff", "local.yaml", "flow.yaml"],
        "t/make.success:end moves to t/make.success:bus/send/make/end",
    );
    shows(&["diff", "flow.yaml", "local.yaml"], "t/make.success:end in bus drains into end");
}
