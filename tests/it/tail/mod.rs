//! Following logs: lines, entries, and where to start.

mod folders;
mod logrotate;
mod records;
mod rotation;

use std::fs::{self, File};
use std::io::Write;

use crate::running::numbers;
use crate::support::{Scratch, repo};

/// A flow that appends each FlowFile from the folder `logs` to `out`, and each invalid one to `bad`.
fn tailing(properties: &str) -> Scratch {
    let scratch = Scratch::with_flow(&flow(properties));
    fs::create_dir(scratch.path().join("logs")).unwrap();
    scratch
}

fn flow(properties: &str) -> String {
    format!(
        r#"
processors:
  tail: {{type: TailFile, properties: {{directory: logs, {properties}}}}}
  save: {{type: PutFile, properties: {{directory: ., filename: out, if_exists: append, terminator: "|"}}}}
  bad: {{type: PutFile, properties: {{directory: bad, filename: "${{filename}}@${{tail.offset}}"}}}}
connections:
  - {{from: tail, to: save}}
  - {{from: tail.invalid, to: bad}}
"#
    )
}

const APP: &str = "glob: app.log, flush_after: 100ms";

fn append(scratch: &Scratch, name: &str, bytes: impl AsRef<[u8]>) {
    let path = scratch.path().join("logs").join(name);
    File::options()
        .create(true)
        .append(true)
        .open(path)
        .unwrap()
        .write_all(bytes.as_ref())
        .unwrap();
}

/// The content of each FlowFile so far.
fn taken(scratch: &Scratch) -> Vec<String> {
    let text = fs::read_to_string(scratch.path().join("out")).unwrap_or_default();
    text.split_terminator('|').map(Into::into).collect()
}

/// Runs once, and gives what that added.
#[track_caller]
fn added(scratch: &Scratch) -> Vec<String> {
    let before = taken(scratch).len();
    scratch.once().exits(0);
    taken(scratch).split_off(before)
}

fn numbered(range: std::ops::Range<usize>) -> String {
    range.map(|number| format!("{number}\n")).collect()
}

#[test]
fn a_partial_line_waits_for_its_end_across_a_restart() {
    let scratch = tailing(APP);
    append(&scratch, "app.log", "first\nabc");
    assert!(scratch.once().exits(0).stderr.contains("from byte 6 on: no line feed ends it yet"));
    assert_eq!(taken(&scratch), ["first"]);
    append(&scratch, "app.log", "def\n");
    assert_eq!(added(&scratch), ["abcdef"]);
    assert!(scratch.once().exits(0).stdout.contains("Nothing was new"));
}

#[test]
fn a_mark_and_windows_line_ends_change_nothing_wherever_the_writer_pauses() {
    let scratch = tailing(APP);
    for piece in [&b"\xEF\xBB"[..], b"\xBFa\r", b"\n\r\n\xC3", b"\xA9\r\n"] {
        append(&scratch, "app.log", piece);
        scratch.once().exits(0);
    }
    assert_eq!(taken(&scratch), ["a", "", "é"]);
}

#[test]
fn long_and_badly_encoded_lines_are_set_aside_whole_and_offsets_count_raw_bytes() {
    let (scratch, long) = (tailing(APP), "x".repeat((1 << 20) + 1));
    append(&scratch, "app.log", [b"a\n", long.as_bytes(), b"\r\ncaf\xE9\nb\n"].concat());
    assert_eq!(added(&scratch), ["a", "b"]);
    append(&scratch, "app.log", format!("{}\r\nc\n", &long[1..]));
    assert!(added(&scratch) == [&long[1..], "c"]);
    assert_eq!(scratch.files("bad"), ["app.log@1048581", "app.log@2"]);
    assert!(scratch.read("bad/app.log@2") == long);
    assert_eq!(fs::read(scratch.path().join("bad/app.log@1048581")).unwrap(), b"caf\xE9");
}

#[test]
fn the_rest_of_a_long_line_is_not_taken_for_a_line() {
    let scratch = tailing("glob: app.log, max_size: 4 B");
    append(&scratch, "app.log", "123456");
    assert_eq!(added(&scratch), [""; 0]);
    append(&scratch, "app.log", "78\nok\n");
    assert_eq!(added(&scratch), ["ok"]);
    assert_eq!(["bad/app.log@0", "bad/app.log@6"].map(|it| scratch.read(it)), ["123456", "78"]);
}

#[test]
fn an_invalid_line_is_counted_with_its_place_and_an_encoding_mends_it() {
    let scratch = Scratch::with_flow(
        "processors: {tail: {type: TailFile, properties: {directory: ., glob: a.log}, drop: [success]}}",
    );
    scratch.write("a.log", b"ok\ncaf\xE9\n");
    scratch.once().exits(3);
    let reason = "the line at byte 3 is not UTF-8; check `encoding` (in \"a.log\")";
    assert_eq!(scratch.queue("t/tail.failure")["reason"], reason);

    let scratch = tailing("glob: app.log, encoding: latin1");
    append(&scratch, "app.log", b"caf\xE9\n");
    assert_eq!(added(&scratch), ["café"]);
    append(&scratch, "app.log", b"\xFCber\n");
    assert_eq!(added(&scratch), ["über"]);
}

#[test]
fn utf_16_is_refused_as_a_setting_and_as_a_file() {
    let said = tailing("glob: a, encoding: utf-16le").run(["validate", "flow.yaml"]).exits(1);
    assert!(said.stdout.contains("is not an encoding that a log can have"), "{said:?}");
    let scratch = tailing("glob: '*.log'");
    append(&scratch, "wide.log", b"\xFF\xFEa\0\n\0b\0\n\0");
    append(&scratch, "z.log", "fine\n");
    assert!(scratch.once().exits(1).stderr.contains("is UTF-16"));
    assert_eq!(taken(&scratch), ["fine"]);
}

#[test]
fn an_entry_of_several_lines_stays_whole_across_a_restart() {
    let scratch = tailing(r"glob: app.log, entry_start: '^\d', flush_after: 1h");
    append(&scratch, "app.log", "  stray\n1 fine\n2 broken\r\n  at a\r\n");
    let mut engine = scratch.start(&[]);
    engine.until(|| taken(&scratch).len() == 2);
    engine.stop().exits(0);
    append(&scratch, "app.log", "  at b\n3 last\n  at c\n");
    scratch.flow(&flow(r"glob: app.log, entry_start: '^\d', flush_after: 300ms"));
    let mut engine = scratch.start(&[]);
    engine.until(|| taken(&scratch).len() == 4);
    assert_eq!(
        taken(&scratch),
        ["  stray", "1 fine", "2 broken\n  at a\n  at b", "3 last\n  at c"]
    );
}

#[test]
fn once_waits_for_the_last_entry_and_a_long_entry_is_cut_between_lines() {
    let scratch = tailing(r"glob: app.log, entry_start: '^\d', flush_after: 300ms, max_size: 6 B");
    append(&scratch, "app.log", "1\n a\n b\n c\n2\n d\n");
    assert_eq!(added(&scratch), ["1\n a", " b\n c", "2\n d"]);
}

#[test]
fn lines_are_gathered_in_order_under_back_pressure() {
    let tight =
        flow("glob: app.log, lines: 7").replace("to: save", "to: save, back_pressure: {count: 50}");
    let scratch = Scratch::with_flow(&tight);
    scratch.write("logs/app.log", numbered(0..3000));
    let pieces = added(&scratch);
    assert!(pieces == numbers(3000).chunks(7).map(|it| it.join("\n")).collect::<Vec<_>>());
}

#[test]
fn starting_at_the_end_skips_only_what_was_there_at_the_first_run() {
    let scratch = tailing("glob: '*.log', start: end");
    append(&scratch, "a.log", "old\nhal");
    assert_eq!(added(&scratch), [""; 0]);
    append(&scratch, "a.log", "f\n");
    append(&scratch, "b.log", "new\n");
    assert_eq!(added(&scratch), ["half", "new"]);
}

#[test]
fn a_link_is_followed_and_two_names_for_one_file_are_one() {
    let scratch = tailing("glob: '*.log', recurse: true");
    let link = |to: &str, name| std::os::unix::fs::symlink(to, scratch.path().join(name)).unwrap();
    scratch.write("logs/sub/a.log", "a\n");
    scratch.write("elsewhere/b", "b\n");
    link("sub/a.log", "logs/current.log");
    link("../elsewhere/b", "logs/z.log");
    let mut engine = scratch.start(&[]);
    engine.until(|| taken(&scratch).len() >= 2);
    append(&scratch, "z.log", "c\n");
    engine.until(|| taken(&scratch).len() >= 3);
    assert_eq!(taken(&scratch), ["a", "b", "c"]);
}

#[test]
fn the_flow_in_the_manual_is_clean() {
    let (page, scratch) = (fs::read_to_string(repo("docs/logs.md")).unwrap(), Scratch::new());
    let (_, rest) = page.split_once("```yaml").unwrap();
    scratch.write("flow.yaml", rest.split_once("```").unwrap().0);
    scratch.run(["validate", "--deny-warnings", "flow.yaml"]).exits(0);
}

#[test]
fn a_cursor_can_be_read_and_set() {
    let scratch = tailing(APP);
    append(&scratch, "app.log", "a\nb\nc\n");
    scratch.once().exits(0);
    let shown = scratch.run(["state", "show", "t/tail", "--json"]).exits(0).stdout;
    let entry: serde_json::Value = shown.lines().next().unwrap().parse().unwrap();
    let mut cursor = entry["value"].clone();
    assert_eq!((&cursor["log"], &cursor["offset"]), (&"app.log".into(), &6.into()));
    (cursor["offset"], cursor["check"]) = (2.into(), ().into());
    scratch.run(["state", "set", "t/tail", "1", &cursor.to_string(), "--yes"]).exits(0);
    assert_eq!(added(&scratch), ["b", "c"]);
}
