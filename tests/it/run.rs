//! `run` and `status` as a user meets them.

use std::net::TcpListener;
use std::sync::LazyLock;

use flowfile::check::flow_files;

use crate::running::numbers;
use crate::servers::free_port;
use crate::support::{Output, Scratch, case, flowfile, gzip, repo};

/// A folder with the examples in `flows`. Those that need a server, a client or Python are left out: the
/// tests of their processors run and verify them. The others get addresses that belong to the tests.
pub fn copy_examples() -> Scratch {
    static CHAT: LazyLock<TcpListener> =
        LazyLock::new(|| TcpListener::bind("127.0.0.1:0").unwrap());
    let scratch = Scratch::copy_of("flows");
    drop(std::fs::remove_dir_all(scratch.path().join("flows/out")));
    let needy = "archive-to-s3 enrich-orders instalments mail pair-orders poll-api quote slack-events \
         store-and-forward webhook";
    for name in needy.split(' ') {
        std::fs::remove_file(scratch.path().join(format!("flows/{name}.yaml"))).unwrap();
    }
    let addresses = [
        ("127.0.0.1:8082", CHAT.local_addr().unwrap().to_string()),
        ("127.0.0.1:5514", format!("127.0.0.1:{}", free_port())),
    ];
    for example in flow_files(&scratch.path().join("flows")).unwrap() {
        let mut text = std::fs::read_to_string(&example).unwrap();
        let has_address = |line: &&str| line.contains("127.0.0.1") || line.contains("localhost");
        for line in text.lines().filter(has_address) {
            let is_replaced = addresses.iter().any(|(default, _)| line.contains(default));
            assert!(is_replaced, "{example:?} has an address that no test owns: {line}");
        }
        for (default, own) in &addresses {
            text = text.replace(default, own);
        }
        std::fs::write(example, text).unwrap();
    }
    scratch
}

fn readme_block(language: &str) -> String {
    let readme = std::fs::read_to_string(repo("README.md")).unwrap();
    let after = readme.split_once(&format!("```{language}\n")).unwrap().1;
    after.split_once("```").unwrap().0.into()
}

#[test]
fn the_readme_example_gives_its_table_and_then_has_nothing_new() {
    let scratch = copy_examples();
    let command = readme_block("sh");
    let args = || command.split_once(" -- ").unwrap().1.split_whitespace();
    assert!(scratch.run(args()).exits(0).stdout.starts_with(&readme_block("text")));
    let saved = ["DE/A-1001.json", "DE/A-1005.json", "JP/A-1003.json"];
    assert_eq!(scratch.files("flows/out/orders"), saved);
    assert!(scratch.read("flows/out/orders/DE/A-1001.json").contains("\"total\": 249.90,"));

    let again = scratch.run(args()).exits(0).stdout;
    assert!(again.contains("Nothing was new") && again.contains("To start over"), "{again}");
    assert_eq!(scratch.files("flows/out/orders"), saved);
}

#[test]
fn the_readme_flow_sets_an_order_with_no_total_aside() {
    let scratch = Scratch::new();
    scratch.write("flow.yaml", readme_block("yaml"));
    for (name, order) in [("a", r#"{"total": 150}"#), ("b", "{}"), ("c", r#"{"total": 5}"#)] {
        scratch.write(&format!("inbox/{name}.json"), order);
    }
    scratch.once().exits(3);
    assert_eq!(scratch.files("large"), ["a.json"]);
    let reason = &scratch.queue("large-orders/extract.failure")["reason"];
    assert_eq!(reason, "`total` is missing, so `provides` is not met (in \"b.json\")");
}

#[test]
fn the_examples_run_together_on_one_store() {
    let scratch = copy_examples();
    let table = scratch.run(["run", "--once", "flows"]).exits(0).stdout;
    assert!(table.contains("orders/save") && table.contains("bundle/merge"), "{table}");
    assert_eq!(scratch.lines("flows/out/access-log/2026-03-02.jsonl").len(), 2);
    assert_eq!(scratch.lines("flows/out/access-log/unread.log"), ["worker 3 restarted"]);
    assert_eq!(scratch.files("flows/out/bundle").len(), 2);
}

#[test]
fn a_misspelt_attribute_stops_run_before_anything_is_touched() {
    let flow = case("flows/quakes.yaml");
    let data = Scratch::new();
    data.write("earthquakes.json", r#"{"features": [{"id": "a", "properties": {"mag": 5}}]}"#);
    let text = std::fs::read_to_string(flow).unwrap().replace("${magnitude:", "${magnitud:");
    let line = text.lines().position(|line| line.contains("${magnitud:")).unwrap() + 1;
    let scratch = Scratch::new();
    scratch.write("flow.yaml", text);
    let input = format!("input={}", data.path().display());
    let said = scratch
        .run(["run", "--once", "flow.yaml", "-p", &input, "-p", "output=out"])
        .exits(1)
        .stderr;
    for part in [&format!("flow.yaml:{line}:"), "read -> split -> extract -> route", "`magnitude`"]
    {
        assert!(said.contains(part), "{part} is not in:\n{said}");
    }
    assert_eq!(scratch.files(""), ["flow.yaml"]);
}

#[test]
fn bad_data_becomes_dead_letters_while_the_rest_goes_on() {
    let scratch = Scratch::with_flow(
        "
processors:
  read: {type: GetFile, properties: {directory: in}}
  unzip: {type: DecompressContent}
  extract: {type: EvaluateJsonPath, properties: {attributes: {id: $.id}}, provides: {id: string}}
  save: {type: PutFile, properties: {directory: out, filename: '${id}'}}
connections:
  - {from: read, to: unzip}
  - {from: unzip, to: extract}
  - {from: extract, to: save}
",
    );
    scratch.write("in/1-broken.gz", gzip(r#"{"id": "#));
    scratch.write("in/2-cut.gz", &gzip(r#"{"id": "cut"}"#)[..25]);
    scratch.write("in/3-escape.gz", gzip(r#"{"id": "../escaped"}"#));
    scratch.write("in/4-good.gz", gzip(r#"{"id": "good"}"#));
    let said = scratch.once().exits(3).stdout;
    assert_eq!(scratch.files("out"), ["good"]);
    assert!(!scratch.has("escaped"));
    assert_eq!(scratch.status()["dead_letters"], 3);
    for (step, cause, file) in [
        ("extract", "JSON", "1-broken"),
        ("unzip", "gzip", "2-cut"),
        ("save", "outside", "3-escape"),
    ] {
        let reason =
            scratch.queue(&format!("t/{step}.failure"))["reason"].as_str().unwrap().to_owned();
        assert!(reason.contains(cause) && reason.contains(file), "{reason}");
        assert!(said.contains(&reason), "{said}");
    }
    // They failed once, and this run makes none.
    scratch.once().exits(0);
    assert_eq!(scratch.status()["dead_letters"], 3);
}

#[test]
fn the_ledger_is_exact_through_ten_kills() {
    const COUNT: usize = 220_000;
    let flow = case("flows/ledger.yaml");
    let scratch = Scratch::new();
    let command = || {
        let mut command = scratch.command();
        command.args(["run", "--once", "-p", "output=out", "-p", &format!("count={COUNT}")]);
        command.args(["--checkpoint-size", "512KiB"]).arg(&flow);
        command
    };
    let size = || scratch.path().join("out/ledger.txt").metadata().map_or(0, |it| it.len());
    for round in 0..10 {
        let (before, mut engine) = (size(), scratch.spawn(&mut command()));
        engine.until(|| size() > before);
        std::thread::sleep(std::time::Duration::from_millis(round));
    }
    assert!(scratch.lines("out/ledger.txt").len() < COUNT, "the kills came too late");
    Output::of(&mut command()).exits(0);
    assert!(scratch.lines("out/ledger.txt") == numbers(COUNT));
}

#[test]
fn status_works_beside_an_engine_and_a_second_engine_is_refused() {
    let scratch = Scratch::with_flow(
        "
processors:
  make: {type: GenerateFlowFile, properties: {count: 7, text: abc}}
  park: {type: Hold}
connections:
  - {from: make, to: park}
",
    );
    assert!(scratch.run(["status"]).exits(1).stderr.contains("there is no store"));
    let mut engine = scratch.start(&[]);
    engine.until(|| scratch.count("t/make.success:park") == 7);
    assert_eq!(scratch.queue("t/make.success:park")["bytes"], 21);
    assert!(scratch.once().exits(1).stderr.contains("another engine is running"));
    engine.stop().exits(0);
    assert!(scratch.run(["status"]).exits(0).stdout.contains("7 FlowFiles queued, 0 dead letters"));
}

#[test]
fn the_manual_lists_each_setting_with_its_default() {
    let help = Output::of(flowfile().args(["run", "--help"])).exits(0).stdout;
    let manual = std::fs::read_to_string(repo("docs/running.md")).unwrap();
    let settings = help.split_once("Engine settings:").unwrap().1.split("      --").skip(1);
    for setting in settings {
        let flag = setting.split_whitespace().next().unwrap();
        let default = setting.split_once("[default: ").unwrap().1.split_once(']').unwrap().0;
        let row = manual.lines().find(|line| line.starts_with(&format!("| `--{flag}` |")));
        assert!(row.is_some_and(|row| row.contains(default)), "--{flag} {default}");
    }
}

#[cfg(not(feature = "mqtt"))]
#[test]
fn a_flow_that_needs_a_feature_validates_and_run_names_the_feature() {
    let port = crate::servers::free_port();
    let scratch = Scratch::with_flow(&format!(
        r#"
services: {{plant: {{type: Mqtt, properties: {{url: "mqtt://127.0.0.1:{port}"}}}}}}
processors:
  make: {{type: GenerateFlowFile}}
  send: {{type: PublishMQTT, properties: {{service: plant, topic: readings}}}}
connections: [{{from: make, to: send}}]
"#
    ));
    scratch.run(["validate", "--deny-warnings", "flow.yaml"]).exits(0);
    let said = scratch.once().exits(1).stderr;
    assert!(said.contains("t/send cannot start: this build lacks the feature `mqtt`"), "{said}");
}
