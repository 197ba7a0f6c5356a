//! Writing files.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};

use crate::running::numbers;
use crate::support::Scratch;

/// A flow that writes one FlowFile for each name, with its place in the list as its content.
fn writing(names: &[&str], save: &str) -> Scratch {
    let scratch = Scratch::with_flow(&format!(
        "
processors:
  read: {{type: GetFile, properties: {{directory: in}}}}
  split: {{type: SplitJson, properties: {{path: '$[*]'}}}}
  name: {{type: EvaluateJsonPath, properties: {{attributes: {{name: $}}}}, provides: {{name: string}}}}
  fill: {{type: ReplaceText, properties: {{text: '${{fragment.index}}'}}}}
  save: {{type: PutFile, {save}}}
connections:
  - {{from: read, to: split}}
  - {{from: split, to: name}}
  - {{from: name, to: fill}}
  - {{from: fill, to: save}}
"
    ));
    scratch.write("in/names", serde_json::to_string(names).unwrap());
    scratch
}

fn by_name(if_exists: &str) -> String {
    format!("properties: {{directory: out, filename: '${{name}}', if_exists: {if_exists}}}")
}

#[test]
fn each_if_exists_holds_on_disk_and_within_a_batch() {
    for (if_exists, exit, old, new) in [
        ("fail", 3, "was", "1"),
        ("skip", 0, "was", "1"),
        ("replace", 0, "0", "2"),
        ("append", 0, "was0", "12"),
    ] {
        let scratch = writing(&["old", "new", "new"], &by_name(if_exists));
        scratch.write("out/old", "was");
        scratch.once().exits(exit);
        assert_eq!([scratch.read("out/old"), scratch.read("out/new")], [old, new], "{if_exists}");
        assert_eq!(scratch.files("out"), ["new", "old"], "{if_exists}");
    }
}

#[test]
fn a_name_that_cannot_be_written_fails_alone() {
    let outside = Scratch::new();
    let (absolute, long) = (format!("{}/x", outside.path().display()), "n".repeat(300));
    let bad = [
        "../x",
        "a/../../x",
        &absolute,
        "",
        "a/",
        ".",
        "nul\0",
        &long,
        ".flowfile-1.tmp",
        "file/x",
        "folder",
    ];
    for if_exists in ["replace", "append"] {
        let scratch = writing(&[&bad[..], &["sub/good", "..dots"]].concat(), &by_name(if_exists));
        scratch.write("out/file", "");
        scratch.write("out/folder/kept", "");
        scratch.once().exits(3);
        assert_eq!(scratch.count("t/save.failure"), bad.len() as u64);
        assert_eq!(scratch.files("out"), ["..dots", "file", "folder/kept", "sub/good"]);
        assert!(!scratch.has("x") && outside.files("").is_empty());
    }
}

#[test]
fn a_folder_from_an_attribute_stays_below_the_fixed_start() {
    let scratch = writing(
        &["..", "a/../..", "/abs", "ok"],
        "properties: {directory: 'out/${name}', filename: f}",
    );
    scratch.once().exits(3);
    assert_eq!(
        (scratch.files("out"), scratch.count("t/save.failure")),
        (vec!["abs/f".into(), "ok/f".into()], 2)
    );
}

#[test]
fn more_files_than_fit_a_batch_keep_their_order() {
    let names: Vec<_> = (0..900).map(|at| (at % 300).to_string()).collect();
    let save =
        "properties: {directory: out, filename: '${name}', if_exists: append, terminator: ' '}";
    let scratch = writing(&names.iter().map(String::as_str).collect::<Vec<_>>(), save);
    scratch.once().exits(0);
    for at in 0..300 {
        assert_eq!(scratch.read(&format!("out/{at}")), format!("{at} {} {} ", at + 300, at + 600));
    }
}

#[test]
fn a_transient_error_leaves_the_work_queued_in_order() {
    let save = "properties: {directory: out, filename: all, if_exists: append}";
    let scratch = writing(&["a", "b", "c"], save);
    let obstacle = scratch.write("out", "a file where the folder belongs");
    let said =
        scratch.run(["run", "--once", "flow.yaml", "--give-up-after", "200ms"]).exits(1).stdout;
    assert!(said.contains("t/save gave up"), "{said}");
    assert_eq!((scratch.count("t/fill.success:save"), scratch.count("t/save.failure")), (3, 0));
    let mut engine = scratch.start(&[]);
    engine.until_logged("trying again");
    fs::remove_file(obstacle).unwrap();
    engine.until(|| scratch.lines("out/all") == ["012"]);
}

#[test]
fn retry_attempts_turn_a_transient_error_into_a_failure() {
    let scratch =
        writing(&["a", "b"], &format!("retry: {{attempts: 3, backoff: 1ms}}, {}", by_name("fail")));
    scratch.write("out", "a file where the folder belongs");
    scratch.once().exits(3);
    assert_eq!(scratch.count("t/save.failure"), 2);
}

#[test]
fn two_sinks_that_share_a_file_are_exact_through_kills() {
    const COUNT: usize = 30_000;
    let save = r#"{type: PutFile, batch: 300, properties: {directory: out, filename: all, if_exists: append, terminator: "\n"}}"#;
    let scratch = Scratch::with_flow(&format!(
        "
processors:
  a: {{type: GenerateFlowFile, properties: {{count: {COUNT}, text: 'a${{generate.index}}'}}}}
  b: {{type: GenerateFlowFile, properties: {{count: {COUNT}, text: 'b${{generate.index}}'}}}}
  one: {save}
  two: {save}
connections:
  - {{from: a, to: one}}
  - {{from: b, to: two}}
"
    ));
    let size = || scratch.path().join("out/all").metadata().map_or(0, |it| it.len());
    for _ in 0..5 {
        let before = size();
        scratch.start(&[]).until(|| size() > before || scratch.lines("out/all").len() >= 2 * COUNT);
    }
    scratch.once().exits(0);
    let lines = scratch.lines("out/all");
    for source in ["a", "b"] {
        assert!(lines.iter().filter_map(|line| line.strip_prefix(source)).eq(numbers(COUNT)));
    }
    assert_eq!(lines.len(), 2 * COUNT);
}

#[test]
fn sigterm_with_a_hung_sink_ends_and_leaves_the_work_on_disk() {
    let scratch = Scratch::with_flow(
        "
processors:
  make: {type: GenerateFlowFile, properties: {count: 5, size: 100 KB}}
  save: {type: PutFile, properties: {directory: ., filename: pipe, if_exists: append}}
  bin: {type: MergeContent, properties: {max_count: 100}}
  end: {type: Discard}
connections:
  - {from: make, to: save}
  - {from: make, to: bin}
  - {from: bin, to: end}
",
    );
    // No one reads it, so a write to it never returns.
    let pipe = scratch.path().join("pipe");
    rustix::fs::mkfifoat(rustix::fs::CWD, &pipe, 0o600.into()).unwrap();
    let mut engine = scratch.start(&["--stop-timeout", "200ms"]);
    engine.until(|| scratch.count("t/save[outbox]") == 5 && scratch.count("t/bin[bins]") == 5);
    assert!(engine.stop().exits(0).stderr.contains("t/save did not finish in time"));
    assert_eq!((scratch.count("t/save[outbox]"), scratch.count("t/bin[bins]")), (5, 5));
    fs::remove_file(&pipe).unwrap();
    scratch.once().exits(0);
    assert_eq!(pipe.metadata().unwrap().len(), 500_000);
}

#[test]
fn a_replaced_file_keeps_its_mode() {
    assert_replaced_files_keep_their_access(None, None);
}

#[test]
#[ignore = "needs root"]
fn a_replaced_file_keeps_its_owner() {
    assert_replaced_files_keep_their_access(Some(60_001), Some(60_002));
}

fn assert_replaced_files_keep_their_access(owner: Option<u32>, group: Option<u32>) {
    let scratch = writing(&["600", "640", "755", "444"], &by_name("replace"));
    let access = |name: &str| {
        let file = scratch.path().join("out").join(name).metadata().unwrap();
        (file.mode(), file.uid(), file.gid())
    };
    let before = [0o600, 0o640, 0o755, 0o444].map(|mode| {
        let path = scratch.write(&format!("out/{mode:o}"), "old");
        fs::set_permissions(&path, fs::Permissions::from_mode(mode)).unwrap();
        chown(path, owner, group).expect("this test needs root");
        access(&format!("{mode:o}"))
    });
    scratch.once().exits(0);
    assert_eq!(["600", "640", "755", "444"].map(access), before);
    assert_eq!([scratch.read("out/600"), scratch.read("out/444")], ["0", "3"]);
}
