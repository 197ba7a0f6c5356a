//! The commands, on a state that is in files.

use std::process::Command;

use super::{flip, only_file};
use crate::support::{Output, Scratch};

const KEYS: usize = 3000;

/// Sends the numbers below `KEYS` again at each run, and appends those that are new to `out/new`.
fn run_again(scratch: &Scratch, store: &str) -> Output {
    scratch.run(["state", "reset", "t/make", "--yes", "--data-dir", store]);
    scratch.run(["run", "--once", "flow.yaml", "--data-dir", store])
}

fn filled() -> Scratch {
    let scratch = Scratch::with_flow(&format!(
        r#"
processors:
  make: {{type: GenerateFlowFile, properties: {{count: {KEYS}, text: "${{generate.index}}"}}}}
  first: {{type: DetectDuplicate, properties: {{key: "${{generate.index}}"}}, drop: [duplicate]}}
  save: {{type: PutFile, properties: {{directory: out, filename: new, if_exists: append, terminator: "\n"}}}}
connections:
  - {{from: make, to: first}}
  - {{from: first.non-duplicate, to: save}}"#
    ));
    scratch.once().exits(0);
    assert_eq!(scratch.lines("out/new").len(), KEYS);
    scratch
}

#[test]
fn a_copy_of_the_folder_is_a_backup_of_the_state() {
    let scratch = filled();
    let mut copy = Command::new("cp");
    Output::of(copy.args(["-r", ".flowfile", "backup"]).current_dir(scratch.path())).exits(0);
    scratch.run(["store", "check", "--data-dir", "backup"]).exits(0);
    run_again(&scratch, "backup").exits(0);
    assert_eq!(scratch.lines("out/new").len(), KEYS);
}

#[test]
fn usage_and_show_count_the_same_keys_and_a_reset_frees_the_files() {
    let scratch = filled();
    let usage = scratch.run(["store", "usage", "--json"]).exits(0).json();
    let states = usage["states"].as_array().unwrap();
    let keys = &states.iter().find(|it| it["processor"] == "t/first").unwrap()["keys"];
    let shown = scratch.run(["state", "show", "t/first", "--json"]).exits(0).stdout.lines().count();
    assert!(*keys == shown && shown >= KEYS, "{keys} {shown}");
    assert_eq!(usage["state"], only_file(&scratch, "state").metadata().unwrap().len());

    scratch.run(["state", "reset", "t/first", "--yes"]).exits(0);
    assert_eq!(scratch.run(["store", "usage", "--json"]).exits(0).json()["state"], 0);
    run_again(&scratch, ".flowfile").exits(0);
    assert_eq!(scratch.lines("out/new").len(), 2 * KEYS);
}

#[test]
fn a_damaged_state_stops_the_engine_and_salvage_keeps_the_other_keys() {
    let scratch = filled();
    let file = only_file(&scratch, "state");
    // The keys follow the blocks that list them by age.
    flip(&file, |len| len * 3 / 4);
    let name = file.file_name().unwrap().to_str().unwrap();
    let stopped = run_again(&scratch, ".flowfile");
    assert!(
        stopped.stderr.contains(name) && stopped.stderr.contains("store salvage"),
        "{}",
        stopped.stderr
    );
    stopped.exits(1);
    assert_eq!(scratch.lines("out/new").len(), KEYS);

    let report = scratch.run(["store", "check", "--json"]).exits(1).json();
    let lost = report["lost"]["state_keys"]["t/first"].as_u64().unwrap() as usize;
    assert!((1..300).contains(&lost), "{lost}");
    scratch.run(["store", "salvage"]).exits(0);
    scratch.once().exits(0);
    assert_eq!(scratch.lines("out/new").len(), KEYS + lost);
}
