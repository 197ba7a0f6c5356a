//! Stores of each released format, which every later release must read as they are.
//!
//! tests/fixtures/state/fixture.py makes the stores that hold state. Each source there has had two
//! runs, and has delivered the items `NAME-1` and `NAME-2`. A test does the third run.

use std::fs::File;
use std::process::Command;
use std::time::{Duration, Instant, UNIX_EPOCH};

use regex::Regex;

use crate::running::{numbers, sorted_numbers};
use crate::support::{Output, Scratch, flowfile, repo, sorted};

/// Release 9f9f640 wrote it.
const FORMAT_1: &str = "tests/fixtures/store-1-state";
/// The last build with format 1 wrote it. Several sources have other keys in it than in the release.
const LATE_FORMAT_1: &str = "tests/fixtures/store-1-later-state";

#[test]
fn a_store_of_format_1_is_read_whole() {
    let scratch = Scratch::copy_of("tests/fixtures/store-1/.");
    let report = scratch.run(["store", "check", "--json", "--data-dir", "store"]).exits(0).json();
    assert_eq!(report["whole"], 36);
    let verdict = scratch.run(["replay", "--verify", "--json", "--data-dir", "store"]).exits(0);
    assert_eq!(verdict.json()["same"], 32);
    scratch.run(["run", "--once", "--data-dir", "store", "drain.yaml"]).exits(0);

    let mut indexes = Vec::from_iter(0..30);
    indexes.sort_by_key(|index| std::cmp::Reverse(index * 7 % 30));
    let numbers: String = indexes.iter().map(|index| format!("number {index}\n")).collect();
    assert_eq!(scratch.read("out/größe"), numbers);
    let lines = |index| format!("first {index}\n{}\nlast\n", "x".repeat(1100));
    assert_eq!(scratch.read("out/lines"), lines(0) + &lines(1));
}

/// A copy of a fixture, with the flows that made it.
fn restore(fixture: &str) -> Scratch {
    let scratch = Scratch::copy_of(&format!("{fixture}/."));
    std::fs::rename(scratch.path().join("store"), scratch.path().join(".flowfile")).unwrap();
    std::fs::copy(repo("tests/fixtures/state/local.yaml"), scratch.path().join("flow.yaml"))
        .unwrap();
    // Git keeps no modification times.
    for name in scratch.files("in") {
        let file = File::open(scratch.path().join("in").join(name)).unwrap();
        file.set_modified(UNIX_EPOCH + Duration::from_secs(1_700_000_000)).unwrap();
    }
    scratch
}

/// Each `NAME-N` in `text`, in order of name.
fn items(text: &str) -> Vec<String> {
    let item = Regex::new(r"[a-z]\w+-\d").unwrap();
    sorted(item.find_iter(text).map(|found| found.as_str().into()).collect())
}

fn three_of_each(names: &str) -> Vec<String> {
    let three = |name| (1..=3).map(move |run| format!("{name}-{run}"));
    sorted(names.split(' ').flat_map(three).collect())
}

/// Runs local.yaml to its end. The higher rate lets the last item through.
const FINISH: [&str; 4] = ["run", "--once", "-prate=3", "flow.yaml"];

#[track_caller]
fn assert_each_local_item_came_once(scratch: &Scratch) {
    let expected = three_of_each("clear fetch get rate sqlite tail unique");
    assert_eq!(items(&scratch.read("out/local")), expected);
    let bin = r#"{"item":"bin-1"},{"item":"bin-2"},{"item":"bin-3"}"#;
    assert_eq!(scratch.read("out/merged"), bin);
    assert_eq!(scratch.lines("out/merged.csv"), ["item", "bin-1", "bin-2", "bin-3"]);
    for name in three_of_each("whole") {
        assert_eq!(scratch.read(&format!("out/{name}")).trim_end_matches('.'), name);
    }
    assert_eq!(scratch.lines("out/backlog"), numbers(30));
    assert_eq!(scratch.count("local/backlog.success:park"), 30);
    assert_eq!(scratch.status()["dead_letters"], 0);
    assert_eq!(scratch.files("in/clear"), [""; 0]);
    assert!(!scratch.files("out").iter().any(|name| name.starts_with('.')));
}

fn opens_whole(fixture: &str, flowfiles: u64) {
    let scratch = restore(fixture);
    let report = scratch.run(["store", "check", "--json"]).exits(0).json();
    assert_eq!(report["whole"], flowfiles);
    let verdict = scratch.run(["replay", "--verify", "--json"]).exits(0).json();
    assert_eq!(verdict["processors"]["local/hash"]["same"], 3);
    assert_eq!(verdict["missing_transactions"], 0);
}

fn local_processors_go_on(fixture: &str) {
    let scratch = restore(fixture);
    let mut engine = scratch.start(&[]);
    engine.until(|| scratch.count("local/make.success:pace") == 1 && scratch.has("out/merged"));
    engine.until(|| scratch.read("out/local").contains("get-3"));
    engine.stop().exits(0);
    assert_eq!(scratch.count("local/make.success:pace"), 1, "two have passed in this period");
    for _ in 0..2 {
        scratch.run(FINISH).exits(0);
        assert_each_local_item_came_once(&scratch);
    }
}

fn the_first_run_may_be_killed(fixture: &str) {
    const KILLS: u32 = 24;
    let scratch = restore(fixture);
    let start = Instant::now();
    scratch.run(FINISH).exits(0);
    let whole_run = start.elapsed();
    for kill in 0..KILLS {
        let scratch = restore(fixture);
        let engine = scratch.spawn(scratch.command().args(FINISH));
        std::thread::sleep(whole_run * kill / KILLS);
        drop(engine);
        scratch.run(FINISH).exits(0);
        assert_each_local_item_came_once(&scratch);
    }
}

fn remote_sources_go_on(fixture: &str) {
    let mut command = Command::new("python3");
    command.arg("-B").arg(repo("tests/fixtures/state/fixture.py")).arg("resume");
    command.arg(flowfile().get_program()).arg(repo(fixture));
    let out = Output::of(&mut command).exits(0).json();
    let expected = three_of_each("cursor lease link mariadb mqtt nats postgres s3key s3time sftp");
    assert_eq!(items(out["remote"].as_str().unwrap()), expected);
    let crossed = out["via"].as_str().unwrap().lines().map(Into::into).collect();
    assert_eq!(sorted_numbers(crossed), numbers(30));
}

#[test]
fn the_state_of_format_1_opens_whole() {
    opens_whole(FORMAT_1, 41);
    opens_whole(LATE_FORMAT_1, 41);
}

#[test]
fn local_processors_go_on_from_their_state_of_format_1() {
    local_processors_go_on(FORMAT_1);
    local_processors_go_on(LATE_FORMAT_1);
}

#[test]
fn the_first_run_on_format_1_may_be_killed_at_any_moment() {
    the_first_run_may_be_killed(FORMAT_1);
}

#[test]
#[ignore = "needs root, the servers that .ci/run installs, and the feature `full`"]
fn remote_sources_go_on_from_their_state_of_format_1() {
    remote_sources_go_on(FORMAT_1);
    remote_sources_go_on(LATE_FORMAT_1);
}
