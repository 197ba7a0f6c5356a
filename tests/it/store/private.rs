//! No other user can read the store, and no typed password is in it.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use super::purge::assert_gone;
use crate::servers::free_port;
use crate::support::{Output, Scratch, flowfile};

const FLOW: &str = "
processors:
  make: {type: GenerateFlowFile, properties: {count: 30, text: \"${generate.index:toString():padLeft(2000, '0')}\"}}
  park: {type: Hold}
connections: [{from: make, to: park, swap_threshold: 10}]";

fn with_umask(scratch: &Scratch, umask: &str, args: &[&str]) -> Output {
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("umask {umask} && exec \"$@\""), "sh"]);
    Output::of(shell.arg(flowfile().get_program()).args(args).current_dir(scratch.path()))
}

/// What is at or below `path`, and neither a folder of mode 0700 nor a file of mode 0600.
fn exposed(scratch: &Scratch, path: &str) -> Vec<String> {
    let test = "( -type d ! -perm 700 ) -o ( ! -type d ! -perm 600 )".split(' ');
    let found = Output::of(Command::new("find").arg(path).args(test).current_dir(scratch.path()));
    let mut paths: Vec<String> = found.exits(0).stdout.lines().map(Into::into).collect();
    paths.sort();
    paths
}

fn open_up(scratch: &Scratch, path: &str) {
    Output::of(Command::new("chmod").args(["-R", "a+rX", path]).current_dir(scratch.path()))
        .exits(0);
}

#[test]
fn the_store_its_salvage_and_its_exports_are_private_whatever_the_umask() {
    for umask in ["000", "277"] {
        let scratch = Scratch::with_flow(FLOW);
        with_umask(&scratch, umask, &["run", "--once", "flow.yaml"]).exits(0);
        with_umask(&scratch, umask, &["queue", "export", "t/make.success:park", "copy"]).exits(0);
        let content = format!(".flowfile/content/{}", scratch.files(".flowfile/content")[0]);
        let mut bytes = std::fs::read(scratch.path().join(&content)).unwrap();
        *bytes.last_mut().unwrap() ^= 1;
        scratch.write(&content, bytes);
        with_umask(&scratch, umask, &["store", "salvage"]);
        assert!(scratch.has(".flowfile/damaged/1/lost.jsonl") && scratch.files("copy").len() == 60);
        assert_eq!([exposed(&scratch, ".flowfile"), exposed(&scratch, "copy")].concat(), [""; 0]);
    }
}

#[test]
fn an_older_store_becomes_private_and_what_lies_beside_it_stays_as_it_is() {
    let scratch = Scratch::copy_of("tests/fixtures/store-1/.");
    scratch.write("store/damaged/1/lost.jsonl", "");
    open_up(&scratch, "store");
    let run = || scratch.run(["run", "--once", "--data-dir", "store", "drain.yaml"]).exits(0);
    run();
    assert_eq!(exposed(&scratch, "store"), [""; 0]);
    let out = scratch.path().join("out/lines").metadata().unwrap().permissions().mode();
    assert_eq!(out, scratch.write("plain", "").metadata().unwrap().permissions().mode());

    scratch.write("store/notes/todo", "");
    scratch.write("store/history/2026.txt", "");
    open_up(&scratch, "store");
    run();
    let theirs = ["", "/history", "/history/2026.txt", "/notes", "/notes/todo"];
    assert_eq!(exposed(&scratch, "store"), theirs.map(|path| format!("store{path}")));
}

#[test]
fn a_password_that_is_typed_into_a_url_or_a_header_is_kept_nowhere() {
    let host = format!("127.0.0.1:{}", free_port());
    let call = |properties: &str| {
        format!(
            "{{type: InvokeHTTP, retry: {{attempts: 1}}, drop: [success], properties: {properties}}}"
        )
    };
    let flow = format!(
        "
description: 'Posts to http://ann:hunter2@{host}/'
parameters:
  base: {{default: 'http://ann:hunter2@{host}'}}
  word: {{default: hunter2}}
  given: {{}}
  digits: {{type: int, default: 3}}
processors:
  make: {{type: GenerateFlowFile, properties: {{count: 1}}}}
  tag: {{type: UpdateAttribute, properties: {{set: {{link: 'http://a/?key=#{{digits}}'}}}}}}
  typed: {}
  query: {}
  based: {}
  named: {}
connections:
  - {{from: make, to: tag}}
  - {{from: tag, to: typed}}
  - {{from: tag, to: query}}
  - {{from: tag, to: based}}
  - {{from: tag, to: named}}",
        call(&format!("{{url: 'http://ann:hunter2@{host}/', headers: {{X-Api-Key: hunter2}}}}")),
        call(&format!("{{url: 'http://{host}/?n=#{{digits}}&api_key=hunter2&of=${{uuid}}'}}")),
        call("{url: '#{base}/x', headers: {X-Shop: 'é #{given}'}}"),
        call(&format!("{{url: 'http://ann:#{{word}}@{host}/'}}")),
    );
    let scratch = Scratch::with_flow(&flow);
    let mut engine = scratch.start(&["-p", "given=hunter2"]);
    engine.until(|| scratch.run(["status"]).stdout.contains("4 dead letters"));
    scratch.flow(&flow.replace("retry:", "rety:"));
    engine.until(|| scratch.run(["status"]).stdout.contains("was rejected"));
    let mut shown = scratch.run(["status"]).stdout + &scratch.run(["lineage", "1"]).exits(0).stdout;
    shown += &engine.stop().exits(0).stderr;
    assert!(!shown.contains("hunter2"), "{shown}");
    assert_gone(&scratch, "hunter2");
    assert_eq!(scratch.run(["replay", "--verify", "--json"]).exits(0).json()["same"], 1);
}

#[test]
fn lineage_finishes_an_erasure_that_is_due_before_it_answers() {
    let scratch = Scratch::copy_of("tests/fixtures/store-1-leaks/.");
    let find = |pair| scratch.run(["lineage", "--data-dir", "store", "--attr", pair]);
    find("generate.index=1").exits(1);
    find("generate.index=2").exits(0);
}

#[test]
fn the_passwords_and_the_purged_data_of_an_older_store_go_when_it_is_opened() {
    let scratch = Scratch::copy_of("tests/fixtures/store-1-leaks/.");
    std::fs::rename(scratch.path().join("store"), scratch.path().join(".flowfile")).unwrap();
    scratch
        .flow("processors: {a: {type: GenerateFlowFile, drop: [success], properties: {count: 1}}}");
    scratch.once().exits(0);
    assert_gone(&scratch, "hunter2");
    assert_gone(&scratch, "payload 1");
    assert_eq!(scratch.count("old/tag.success:park"), 2);
    assert!(scratch.run(["lineage", "3"]).exits(0).stdout.contains("purged"));
    assert_eq!(scratch.run(["replay", "--verify", "--json"]).exits(0).json()["same"], 2);
}
