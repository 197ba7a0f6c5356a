//! The page, in Chromium. `browser.py` plays the operator.

use std::process::Command;

use crate::http::{has_python, listen, run};
use crate::support::is_there;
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

#[test]
fn an_operator_finds_reads_requeues_and_replays_a_dead_letter() {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let names = ["chromium", "chromium-browser", "google-chrome"];
    let places = std::env::split_paths(&path).flat_map(|folder| names.map(|it| folder.join(it)));
    let chromium = places.into_iter().find(|it| it.is_file());
    if !is_there(chromium.is_some(), "Chromium") || !has_python("playwright") {
        return;
    }
    let scratch = Scratch::with_flow(FLOW);
    std::fs::create_dir(scratch.path().join("in")).unwrap();
    let (engine, client) = listen(&scratch, &mut run(&scratch));
    let mut operator = Command::new("python3");
    operator.arg(repo("tests/it/page/browser.py")).args(chromium).arg(&client.link);
    Output::of(operator.current_dir(scratch.path())).exits(0);
    engine.stop().exits(0);
    assert_eq!(scratch.files("out"), ["<img src=x onerror=alert(1)>.json"]);
    assert_eq!(scratch.status()["dead_letters"], 0);
}
