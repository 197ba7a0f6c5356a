//! The page, in Chromium. `browser.py` plays the operator.

use std::process::Command;

use crate::groups;
use crate::http::listen;
use crate::servers::free_port;
use crate::support::{Output, Scratch, repo};

const FLOW: &str = "
processors:
  read: {type: GetFile, properties: {directory: in, min_age: 0s}}
  extract:
    type: EvaluateJsonPath
    properties: {attributes: {total: $.total}}
    provides: {total: decimal}
  save: {type: PutFile, properties: {directory: out}}
  make: {type: GenerateFlowFile, properties: {count: 100}}
  park: {type: Hold}
connections:
  - {from: read, to: extract}
  - {from: extract, to: save}
  - {from: make, to: park, back_pressure: {count: 5}}
";

/// Starts an engine on `flows`, and has the operator play `scene`.
fn play(scratch: &Scratch, flows: &str, scene: &str) {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let names = ["chromium", "chromium-browser", "google-chrome"];
    let places = std::env::split_paths(&path).flat_map(|folder| names.map(|it| folder.join(it)));
    let chromium = places.into_iter().find(|it| it.is_file()).expect("this test needs Chromium");
    std::fs::create_dir_all(scratch.path().join("in")).unwrap();
    let (engine, client) =
        listen(scratch, scratch.command().args(["run", flows]).env_remove("FLOWFILE_TOKEN"));
    let mut operator = Command::new("python3");
    operator.arg(repo("tests/it/page/browser.py")).arg(chromium).args([&client.link, scene]);
    Output::of(operator.current_dir(scratch.path())).exits(0);
    engine.stop().exits(0);
}

#[test]
#[ignore = "needs Chromium and Python's playwright"]
fn an_operator_finds_reads_requeues_and_replays_a_dead_letter() {
    let scratch = Scratch::with_flow(FLOW);
    play(&scratch, "flow.yaml", "tour");
    assert_eq!(scratch.files("out"), ["<img src=x onerror=alert(1)>.json"]);
    assert_eq!(scratch.status()["dead_letters"], 0);
}

#[test]
#[ignore = "needs Chromium and Python's playwright"]
fn a_button_names_its_count_and_spares_what_arrives_after_it() {
    let scratch = Scratch::with_flow(FLOW);
    play(&scratch, "flow.yaml", "counts");
    assert_eq!(scratch.files("out"), ["b1", "b2", "b3"]);
    assert_eq!(scratch.status()["dead_letters"], 2);
}

#[test]
#[ignore = "needs Chromium and Python's playwright"]
fn the_page_shows_a_removed_flow_a_failed_piece_and_why_a_step_waits() {
    let scratch = Scratch::new();
    let pieces = format!(
        "
version: 1
name: t
processors:
  read: {{type: GetFile, properties: {{directory: ../in, min_age: 0s}}}}
  split: {{type: SplitText}}
  parse: {{type: EvaluateJsonPath, properties: {{attributes: {{n: $.n}}}}}}
  end: {{type: Discard}}
  make: {{type: GenerateFlowFile, properties: {{count: 1}}}}
  call: {{type: InvokeHTTP, drop: [success], properties: {{url: 'http://127.0.0.1:{}/'}}}}
connections:
  - {{from: read, to: split}}
  - {{from: split, to: parse}}
  - {{from: parse, to: end}}
  - {{from: make, to: call}}",
        free_port()
    );
    let old = "
version: 1
name: old
processors: {make: {type: GenerateFlowFile, properties: {count: 57}}, park: {type: Hold}}
connections: [{from: make, to: park}]";
    scratch.write("flows/t.yaml", pieces);
    scratch.write("flows/old.yaml", old);
    play(&scratch, "flows", "troubles");
}

#[test]
#[ignore = "needs Chromium and Python's playwright"]
fn an_instance_opens_by_mouse_keyboard_or_link_and_stays_open() {
    let scratch = groups::partners(&["acme", "bolt", "<i>c&d"]);
    play(&scratch, "flow.yaml", "instances");
}
