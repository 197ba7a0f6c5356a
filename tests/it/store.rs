//! `flowfile store`, and what a user sees of the store.

mod private;
pub mod purge;
mod state;
mod status;

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::support::Scratch;

const SAVE: &str = r#"{type: PutFile, properties: {directory: out, filename: all, if_exists: append, terminator: "\n"}}"#;

/// 30 FlowFiles of 2000 bytes, which go to `end` through a queue that swaps.
fn flow(end: &str) -> String {
    format!(
        r#"
version: 1
name: demo
processors:
  make: {{type: GenerateFlowFile, properties: {{count: 30, text: "${{generate.index:toString():padLeft(2000, '0')}}"}}}}
  end: {end}
connections:
  - {{from: make, to: end, swap_threshold: 10}}
"#
    )
}

fn parked() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("park.yaml", flow("{type: Hold}"));
    scratch.write("drain.yaml", flow(SAVE));
    scratch.run(["run", "--once", "park.yaml"]).exits(0);
    scratch
}

fn only_file(scratch: &Scratch, folder: &str) -> PathBuf {
    let files = fs::read_dir(scratch.path().join(".flowfile").join(folder)).unwrap();
    let [file] = Vec::from_iter(files).try_into().unwrap();
    file.unwrap().path()
}

fn flip(path: &Path, at: impl FnOnce(usize) -> usize) -> Vec<u8> {
    let mut bytes = fs::read(path).unwrap();
    let at = at(bytes.len());
    bytes[at] ^= 0x10;
    fs::write(path, &bytes).unwrap();
    bytes
}

fn delivered(scratch: &Scratch) -> Vec<u32> {
    scratch.read("out/all").lines().map(|line| line.parse().unwrap()).collect()
}

#[test]
fn a_sound_store_checks_clean_and_salvage_leaves_it_alone() {
    let scratch = parked();
    for command in ["check", "salvage"] {
        let output = scratch.run(["store", command]).exits(0);
        assert_eq!(output.stdout, "No damage: read 30 FlowFiles, with content.\n");
    }
    assert!(!scratch.path().join(".flowfile/damaged").exists());
}

#[test]
fn usage_says_which_queue_holds_the_room() {
    let scratch = parked();
    let len = |folder| fs::metadata(only_file(&scratch, folder)).unwrap().len();
    let usage = scratch.run(["store", "usage", "--json"]).exits(0).json();
    let (swap, content) = (len("swap"), len("content"));
    assert_eq!([&usage["log"], &usage["swap"], &usage["content"]], [0, swap, content]);
    let queue = json!({
        "name": "demo/make.success:end", "count": 30, "swapped": 25, "set_aside": 0,
        "bytes": 60_000, "swap": swap, "content": content,
    });
    assert_eq!(usage["queues"], json!([queue]));
    let text = scratch.run(["store", "usage"]).exits(0).stdout;
    assert!(text.contains("demo/make.success:end     30       25  58.6 KiB"), "{text}");
}

#[test]
fn a_folder_with_no_store_is_said_to_have_none_and_is_not_made() {
    let scratch = Scratch::new();
    for command in ["check", "usage", "salvage"] {
        let output = scratch.run(["store", command, "--data-dir", "typo"]).exits(1);
        assert!(output.stderr.contains("there is no store in typo"), "{output:?}");
    }
    assert!(!scratch.path().join("typo").exists());
}

#[test]
fn damaged_content_is_a_dead_letter_and_the_rest_is_delivered() {
    let scratch = parked();
    flip(&only_file(&scratch, "content"), |_| 64 + 2004 * 7 + 1999);
    let output = scratch.run(["run", "--once", "drain.yaml"]).exits(3);
    assert!(output.stderr.contains(".data is damaged at offset 14092"), "{output:?}");
    assert_eq!(delivered(&scratch), Vec::from_iter((0..30).filter(|index| *index != 7)));
}

#[test]
fn salvage_lists_what_it_drops_and_keeps_the_original() {
    let scratch = parked();
    let content = only_file(&scratch, "content");
    let damaged = flip(&content, |_| 64 + 2004 * 7);
    let report = scratch.run(["store", "check", "--json"]).exits(1).json();
    assert_eq!(report["damage"][0]["offset"], 14092);
    assert_eq!(report["lost"]["flowfiles"], json!({"demo/make.success:end": 1}));

    let output = scratch.run(["store", "salvage"]).exits(0);
    assert!(output.stdout.contains("Lost:\n  1 FlowFile of demo/make.success:end\n"), "{output:?}");
    let kept = scratch.path().join(".flowfile/damaged/1").join(content.file_name().unwrap());
    assert!(fs::read(kept).unwrap() == damaged);
    let lost: serde_json::Value =
        serde_json::from_str(&scratch.read(".flowfile/damaged/1/lost.jsonl")).unwrap();
    assert_eq!(lost["attributes"]["generate.index"], "7");
    scratch.run(["store", "check"]).exits(0);
    scratch.run(["run", "--once", "drain.yaml"]).exits(0);
    assert_eq!(delivered(&scratch).len(), 29);
}

#[test]
fn a_damaged_snapshot_stops_the_engine_until_it_is_salvaged() {
    let scratch = parked();
    flip(&scratch.path().join(".flowfile/snapshot"), |len| len - 1);
    for command in [&["run", "--once", "drain.yaml"][..], &["status"]] {
        let error = scratch.run(command).exits(1).stderr;
        assert!(error.contains("snapshot is damaged at offset") && error.contains("store salvage"));
    }
    assert!(scratch.run(["store", "salvage"]).exits(0).stdout.contains("Nothing is lost."));
    scratch.run(["run", "--once", "drain.yaml"]).exits(0);
    assert_eq!(delivered(&scratch), Vec::from_iter(0..30));
}

#[test]
fn a_run_that_sets_a_swap_file_aside_does_not_pass_for_a_success() {
    let scratch = parked();
    flip(&only_file(&scratch, "swap"), |len| len / 2);
    let output = scratch.run(["run", "--once", "drain.yaml"]).exits(1);
    assert_eq!(output.stderr.matches(".swap is damaged at offset 64").count(), 1, "{output:?}");
    assert_eq!(delivered(&scratch), Vec::from_iter(0..5));
}

#[test]
fn a_store_that_is_in_use_is_refused_but_can_be_checked() {
    let scratch = parked();
    let lock = fs::File::open(scratch.path().join(".flowfile/lock")).unwrap();
    lock.lock().unwrap();
    for command in [&["run", "--once", "drain.yaml"][..], &["store", "salvage"]] {
        assert!(scratch.run(command).exits(1).stderr.contains("another engine is running on"));
    }
    scratch.run(["store", "check"]).exits(0);
}

#[test]
fn one_split_far_larger_than_memory_goes_to_disk_and_merges_again() {
    let scratch = Scratch::new();
    let text = Vec::from_iter((0..45_000).map(|line| format!("line {line}"))).join("\n");
    scratch.write("in/big", &text);
    let run = |merge: &str, rest: &str| {
        let flow = format!(
            "
version: 1
name: big
processors:
  read: {{type: GetFile, properties: {{directory: in, min_age: 0s}}}}
  split: {{type: SplitText}}
  merge: {merge}
connections:
  - {{from: read, to: split}}
  - {{from: split, to: merge}}
{rest}"
        );
        scratch.write("flow.yaml", flow);
        scratch.run(["run", "--once", "--queue-memory", "1 MiB", "flow.yaml"]).exits(0);
    };
    run("{type: Hold}", "");
    let usage = scratch.run(["store", "usage", "--json"]).exits(0).json();
    let count = |key: &str| usage["queues"][0][key].as_u64().unwrap();
    assert!(count("count") == 45_000 && count("swapped") > 41_000, "{usage}");
    run(
        r#"{type: MergeContent, properties: {defragment: true, separator: "\n"}}
  save: {type: PutFile, properties: {directory: out}}"#,
        "  - {from: merge, to: save}",
    );
    assert!(scratch.read("out/big") == text);
}
