//! Picking up files.

mod identity;
pub mod many;
mod writers;

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, SystemTime};

use crate::support::Scratch;

/// A flow that appends `path`, `filename` and the content of each file to `taken`.
fn reading(properties: &str) -> Scratch {
    let scratch = Scratch::with_flow(&format!(
        r#"
processors:
  read: {{type: GetFile, properties: {{directory: in, {properties}}}}}
  name: {{type: ReplaceText, properties: {{pattern: '\A', replacement: "${{path}}${{filename}}="}}}}
  save: {{type: PutFile, properties: {{directory: ., filename: taken, if_exists: append, terminator: "\n"}}}}
connections:
  - {{from: read, to: name}}
  - {{from: name, to: save}}
"#
    ));
    fs::create_dir(scratch.path().join("in")).unwrap();
    scratch
}

fn write_dated(scratch: &Scratch, name: &str, content: &str, days_ago: u64) {
    let time = SystemTime::UNIX_EPOCH + Duration::from_secs(1_700_000_000 - days_ago * 86_400);
    let file = File::options().write(true).open(scratch.write(name, content)).unwrap();
    file.set_modified(time).unwrap();
}

#[test]
fn files_with_equal_or_older_times_are_each_taken_once() {
    let scratch = reading("");
    write_dated(&scratch, "in/a", "1", 0);
    scratch.once().exits(0);
    write_dated(&scratch, "in/b", "2", 0);
    write_dated(&scratch, "in/c", "3", 365);
    scratch.once().exits(0);
    scratch.once().exits(0);
    assert_eq!(scratch.lines("taken"), ["./a=1", "./c=3", "./b=2"]);
    scratch.write("in/a", "9");
    scratch.once().exits(0);
    assert_eq!(scratch.lines("taken")[3..], ["./a=9"]);
}

#[test]
fn globs_and_ignore_choose_the_files() {
    let scratch = reading("glob: '*.txt', recurse: true, ignore: ['.*', tmp]");
    for name in ["a.txt", "b.csv", ".c.txt", "sub/deep/d.txt", "tmp/e.txt", ".git/f.txt"] {
        write_dated(&scratch, &format!("in/{name}"), "x", 0);
    }
    std::os::unix::fs::symlink("..", scratch.path().join("in/sub/loop")).unwrap();
    scratch.once().exits(0);
    assert_eq!(scratch.lines("taken"), ["./a.txt=x", "sub/deep/d.txt=x"]);
}

#[test]
fn a_letter_in_a_glob_matches_in_either_case_unless_it_is_in_brackets() {
    for (glob, expected) in [
        ("*.csv", &["Ab.Csv", "a.csv", "partner.CSV", "Ü.csv"][..]),
        ("{A,ü}.CSV", &["a.csv", "Ü.csv"]),
        ("[A-Z]*", &["Ab.Csv"]),
        ("[]a].[c]sv", &["a.csv"]),
        (r"*.\CSV", &["Ab.Csv", "partner.CSV"]),
    ] {
        let scratch = reading(&format!("glob: '{glob}', ignore: ['*.tmp.*']"));
        for name in ["a.csv", "Ab.Csv", "partner.CSV", "Ü.csv", "b.TMP.csv", "c.tsv"] {
            write_dated(&scratch, &format!("in/{name}"), "x", 0);
        }
        scratch.once().exits(0);
        let expected = Vec::from_iter(expected.iter().map(|name| format!("./{name}=x")));
        assert_eq!(scratch.lines("taken"), expected, "{glob}");
    }
}

#[test]
fn odd_names_are_taken_once_across_a_restart() {
    let scratch = reading("");
    let names: [&[u8]; 6] = [b"a b", b"new\nline", b"[x]", "日本語".as_bytes(), b"\xFF", b"\xFE"];
    for name in names {
        fs::write(scratch.path().join("in").join(OsStr::from_bytes(name)), "x").unwrap();
    }
    scratch.once().exits(0);
    assert!(scratch.once().exits(0).stdout.contains("Nothing was new"));
    let taken = scratch.read("taken");
    for name in ["a b", "new\nline", "[x]", "日本語", r"\xFF", r"\xFE"] {
        assert_eq!(taken.matches(&format!("./{name}=x")).count(), 1, "{name} in {taken}");
    }
}

#[test]
fn a_file_written_in_pieces_waits_for_its_marker() {
    let scratch = reading("done_marker: .done, min_age: 0s, after: delete");
    let mut engine = scratch.start(&[]);
    let mut slow = File::create(scratch.path().join("in/slow")).unwrap();
    for piece in 1..=3 {
        write!(slow, "{piece}").unwrap();
        // Another file that goes through shows that the folder was looked at meanwhile.
        scratch.write(&format!("in/{piece}"), "x");
        scratch.write(&format!("in/{piece}.done"), "");
        engine.until(|| scratch.lines("taken").len() == piece);
    }
    scratch.write("in/slow.done", "");
    engine.until(|| scratch.files("in").is_empty() && scratch.lines("taken").len() == 4);
    assert_eq!(scratch.lines("taken")[3], "./slow=123");
}

#[test]
fn a_young_file_is_left_until_it_has_settled() {
    let scratch = reading("min_age: 1h");
    scratch.write("in/young", "1");
    write_dated(&scratch, "in/old", "2", 0);
    assert!(scratch.once().exits(0).stderr.contains("left 1 file"));
    assert_eq!(scratch.lines("taken"), ["./old=2"]);

    let scratch = reading("min_age: 300ms");
    let mut engine = scratch.start(&[]);
    engine.until_logged("running");
    scratch.write("in/young", "1");
    engine.until(|| scratch.lines("taken") == ["./young=1"]);
}

#[test]
fn a_failed_move_is_tried_again_without_reading_again() {
    let scratch = reading("after: {move: done}");
    scratch.write("in/a", "1");
    let obstacle = scratch.write("done", "a file where the folder belongs");
    assert!(scratch.once().exits(1).stderr.contains("cannot move"));
    assert_eq!(scratch.files("in"), ["a"]);
    fs::remove_file(obstacle).unwrap();
    scratch.once().exits(0);
    scratch.write("in/a", "2");
    scratch.once().exits(0);
    assert_eq!(scratch.lines("taken"), ["./a=1", "./a=2"]);
    assert_eq!(
        (scratch.files("in").len(), scratch.files("done")),
        (0, vec!["a".into(), "a.1".into()])
    );
}

#[test]
fn kills_between_read_commit_and_delete_lose_and_double_nothing() {
    let scratch = reading("after: delete, min_age: 0s");
    let mut expected = Vec::new();
    for round in 0..8 {
        for number in 0..40 {
            scratch.write(&format!("in/{round}-{number}"), "x".repeat(2000));
            expected.push(format!("./{round}-{number}={}", "x".repeat(2000)));
        }
        let (left, mut engine) = (scratch.files("in").len(), scratch.start(&[]));
        engine.until_logged("running");
        if round % 2 == 0 {
            engine.until(|| scratch.files("in").len() < left);
        }
    }
    scratch.once().exits(0);
    let mut taken = scratch.lines("taken");
    taken.sort();
    expected.sort();
    assert!(taken == expected, "{} of {}", taken.len(), expected.len());
    assert_eq!(scratch.files("in"), [""; 0]);
}

#[test]
fn a_missing_folder_ends_once_and_is_waited_for_otherwise() {
    let scratch = reading("min_age: 0s");
    fs::remove_dir(scratch.path().join("in")).unwrap();
    let said = scratch.once().exits(1).stdout;
    assert!(said.contains("cannot list") && !said.contains("Nothing was new"), "{said}");
    let mut engine = scratch.start(&[]);
    engine.until_logged("cannot list");
    scratch.write("new/a", "1");
    fs::rename(scratch.path().join("new"), scratch.path().join("in")).unwrap();
    engine.until(|| scratch.lines("taken") == ["./a=1"]);
}
