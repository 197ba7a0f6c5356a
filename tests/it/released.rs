//! Stores of each released format, which every later release must read as they are.
//!
//! tests/fixtures/state/fixture.py makes the stores that hold state. Each source there has had two
//! runs, and has delivered the items `NAME-1` and `NAME-2`. A test does the third run.

use std::collections::BTreeSet;
use std::fs::File;
use std::process::Command;
use std::time::{Duration, Instant, UNIX_EPOCH};

use regex::Regex;

use crate::running::{numbers, sorted_numbers};
use crate::support::{Output, Scratch, flowfile, json_lines, repo, sorted};

/// Release 9f9f640 wrote it.
const FORMAT_1: &str = "tests/fixtures/store-1-state";
/// The last build with format 1 wrote it. Several sources have other keys in it than in the release.
const LATE_FORMAT_1: &str = "tests/fixtures/store-1-later-state";
/// The newest. It also has the state of steps.yaml.
const FORMAT_2: &str = "tests/fixtures/store-2-state";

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

const FLOWS: [&str; 3] = ["local.yaml", "remote.yaml", "steps.yaml"];

/// A copy of a fixture, with the flows that made it.
fn restore(fixture: &str) -> Scratch {
    let scratch = Scratch::copy_of(&format!("{fixture}/."));
    std::fs::rename(scratch.path().join("store"), scratch.path().join(".flowfile")).unwrap();
    for name in FLOWS {
        std::fs::copy(repo("tests/fixtures/state").join(name), scratch.path().join(name)).unwrap();
    }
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
const FINISH: [&str; 4] = ["run", "--once", "-prate=3", "local.yaml"];
const FINISH_STEPS: [&str; 4] = ["run", "--once", "-prun=3", "steps.yaml"];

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
    assert_eq!(scratch.status()["dead_letters"], scratch.count("steps/broken.failure"));
    assert_eq!(scratch.files("in/clear"), [""; 0]);
    assert!(!scratch.files("out").iter().any(|name| name.starts_with('.')));
}

#[track_caller]
fn assert_each_step_had_its_three_inputs(scratch: &Scratch) {
    for (name, windows) in [("out/sliding", 2), ("out/session", 1)] {
        let records = json_lines(&scratch.read(name));
        assert_eq!(records.len(), windows, "{name}");
        for record in records {
            let names = ["count", "sum", "mean", "min", "max", "first", "last", "distinct"];
            let values = names.map(|name| record[name].as_f64().unwrap());
            assert_eq!(values, [3.0, 6.0, 2.0, 1.0, 3.0, 1.0, 3.0, 3.0], "{name}");
        }
    }
    let pairs = json_lines(&scratch.read("out/pairs"));
    let keys = pairs.iter().map(|pair| ["left", "right"].map(|side| pair[side]["n"].as_u64()));
    assert_eq!(sorted(keys.collect()), [1, 2, 3].map(|key| [Some(key); 2]));
    assert_eq!(items(&scratch.read("out/steps")), three_of_each("count wait"));
    assert_eq!(scratch.lines("out/ids"), numbers(703));
    assert_eq!(scratch.lines("out/refused").len(), 1);
    assert_eq!(scratch.read("out/notices").matches("dead_letter").count(), 2);
    assert_eq!(scratch.status()["dead_letters"], 2);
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
    let mut engine = scratch.spawn(scratch.command().args(["run", "local.yaml"]));
    engine.until(|| scratch.count("local/make.success:pace") == 1 && scratch.has("out/merged"));
    engine.until(|| scratch.read("out/local").contains("get-3"));
    engine.stop().exits(0);
    assert_eq!(scratch.count("local/make.success:pace"), 1, "two have passed in this period");
    for _ in 0..2 {
        scratch.run(FINISH).exits(0);
        assert_each_local_item_came_once(&scratch);
    }
}

fn the_first_run_may_be_killed(fixture: &str, args: [&str; 4], check: fn(&Scratch)) {
    const KILLS: u32 = 24;
    let scratch = restore(fixture);
    let start = Instant::now();
    scratch.run(args).exits(0);
    let whole_run = start.elapsed();
    for kill in 0..KILLS {
        let scratch = restore(fixture);
        let engine = scratch.spawn(scratch.command().args(args));
        std::thread::sleep(whole_run * kill / KILLS);
        drop(engine);
        scratch.run(args).exits(0);
        check(&scratch);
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
    the_first_run_may_be_killed(FORMAT_1, FINISH, assert_each_local_item_came_once);
}

#[test]
#[ignore = "needs root, the servers that .ci/run installs, and the feature `full`"]
fn remote_sources_go_on_from_their_state_of_format_1() {
    remote_sources_go_on(FORMAT_1);
    remote_sources_go_on(LATE_FORMAT_1);
}

#[test]
fn the_state_of_format_2_opens_whole() {
    opens_whole(FORMAT_2, 45);
    assert!(!restore(FORMAT_2).files(".flowfile/state").is_empty());
}

#[test]
fn local_processors_go_on_from_their_state_of_format_2() {
    local_processors_go_on(FORMAT_2);
}

#[test]
fn steps_go_on_from_their_state_of_format_2() {
    let scratch = restore(FORMAT_2);
    let mut engine = scratch.spawn(scratch.command().args(["run", "steps.yaml"]));
    engine.until(|| scratch.lines("out/steps").len() >= 6 && scratch.has("out/refused"));
    engine.stop().exits(0);
    assert_eq!(scratch.count("steps/on_failure[held]"), 1, "a notice was sent in this period");
    for _ in 0..2 {
        scratch.run(FINISH_STEPS).exits(0);
        assert_each_step_had_its_three_inputs(&scratch);
    }
}

#[test]
fn the_first_run_on_format_2_may_be_killed_at_any_moment() {
    the_first_run_may_be_killed(FORMAT_2, FINISH_STEPS, assert_each_step_had_its_three_inputs);
}

#[test]
#[ignore = "needs root, the servers that .ci/run installs, and the feature `full`"]
fn remote_sources_go_on_from_their_state_of_format_2() {
    remote_sources_go_on(FORMAT_2);
}

/// The processors and services that keep no state, or only a writer's columns, as ConvertRecord does.
const STATELESS: &str = "
    AttributesToJson CompressContent Database DecompressContent Discard EvaluateJsonPath
    ExecuteCommand ExecutePython ExecuteSQL ExtractText FetchS3Object HashContent Hold InvokeHTTP
    Kafka ListenHTTP ListenSyslog LogAttribute LogMessage LookupRecord Mqtt Nats PartitionRecord
    PublishKafka PublishMQTT PublishNats PutDatabaseRecord PutS3Object PutSFTP QueryRecord
    ReplaceText RespondHTTP RouteOnAttribute RouteOnContent RouteRecord S3 Sftp SplitJson
    SplitRecord SplitText TransformJson UnpackContent UpdateRecord ValidateJson ValidateRecord";
/// Its only key has the id of the cluster, and no test cluster keeps its id. Its offsets are in Kafka.
const NOT_IN_A_FIXTURE: &str = "ConsumeKafka";

#[test]
fn the_newest_fixture_has_state_of_every_type_that_keeps_any() {
    let scratch = restore(FORMAT_2);
    let state = json_lines(&scratch.run(["state", "show", "--json"]).exits(0).stdout);
    let step = Regex::new(r"(?m)^  (\w+):\s+\{?type: (\w+)").unwrap();
    let mut covered = BTreeSet::from_iter(STATELESS.split_whitespace().map(String::from));
    covered.insert(NOT_IN_A_FIXTURE.into());
    for flow in FLOWS {
        for (_, [name, type_name]) in step.captures_iter(&scratch.read(flow)).map(|it| it.extract())
        {
            let processor = flow.replace(".yaml", &format!("/{name}"));
            if state.iter().any(|entry| entry["processor"] == *processor) {
                covered.insert(type_name.into());
            }
        }
    }
    let listed = scratch.run(["processors"]).exits(0).stdout;
    let lines = listed.lines().take_while(|line| !line.is_empty());
    let types = Vec::from_iter(lines.filter_map(|line| line.split_whitespace().next()));
    assert!(types.contains(&"GetFile") && types.contains(&"Hold"), "{listed}");
    let missing = Vec::from_iter(types.into_iter().filter(|name| !covered.contains(*name)));
    assert_eq!(missing, [""; 0], "add each to a flow in tests/fixtures/state, or to STATELESS");
}
