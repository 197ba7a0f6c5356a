//! Files that are still being written, and bytes that come after a file was read.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::process::Command;
use std::time::UNIX_EPOCH;

use super::{reading, write_dated};
use crate::servers::installed;
use crate::support::{Output, Scratch, flowfile};

const AFTERS: [&str; 3] = ["keep", "delete", "{move: done}"];

/// A writer that has paused for years.
fn half_written(scratch: &Scratch) -> File {
    let mut writer = File::create(scratch.path().join("in/slow")).unwrap();
    writer.write_all(b"half").unwrap();
    writer.set_modified(UNIX_EPOCH).unwrap();
    writer
}

fn finish(mut writer: File) {
    writer.write_all(b" and half").unwrap();
}

#[test]
fn once_leaves_a_file_that_is_open_for_writing() {
    for after in AFTERS {
        let scratch = reading(&format!("after: {after}"));
        let writer = half_written(&scratch);
        let _reader = File::open(scratch.write("in/whole", "1")).unwrap();
        let said = scratch.once().exits(0).stderr;
        assert_eq!(scratch.lines("taken"), ["./whole=1"], "{after}");
        assert!(said.contains("it is still being written"), "{said}");
        finish(writer);
        scratch.once().exits(0);
        assert_eq!(scratch.lines("taken"), ["./whole=1", "./slow=half and half"], "{after}");
    }
}

#[test]
fn a_file_is_taken_when_its_writer_closes_it() {
    for after in AFTERS {
        let scratch = reading(&format!("after: {after}, min_age: 0s"));
        let writer = half_written(&scratch);
        scratch.write("in/marker", "1");
        let mut engine = scratch.start(&[]);
        engine.until(|| !scratch.lines("taken").is_empty());
        finish(writer);
        engine.until(|| scratch.lines("taken").len() > 1);
        assert_eq!(scratch.lines("taken"), ["./marker=1", "./slow=half and half"], "{after}");
    }
}

/// The engine without some of root's powers. Without `lease` it gets none on another user's file, and
/// without `sys_ptrace` it cannot look into the test's process.
fn without(powers: &str, scratch: &Scratch) -> Command {
    assert!(rustix::process::geteuid().is_root(), "this test needs root");
    let mut command = Command::new(installed("setpriv"));
    command.args(["--inh-caps=-all", &format!("--bounding-set={powers}")]);
    command.arg(flowfile().get_program()).args(["run", "flow.yaml"]).current_dir(scratch.path());
    command
}

#[test]
#[ignore = "needs root and setpriv"]
fn the_writer_of_another_users_file_is_found_among_the_processes() {
    let scratch = reading("after: delete");
    let mut once = without("-lease", &scratch);
    let writer = half_written(&scratch);
    chown(scratch.path().join("in/slow"), Some(60_001), None).unwrap();
    Output::of(once.arg("--once")).exits(0);
    assert_eq!(scratch.files("in"), ["slow"]);
    finish(writer);
    Output::of(&mut once).exits(0);
    assert_eq!(scratch.lines("taken"), ["./slow=half and half"]);
}

#[test]
#[ignore = "needs root and setpriv"]
fn a_writer_that_cannot_be_looked_into_is_known_by_its_events() {
    let scratch = reading("after: delete, min_age: 0s");
    let mut command = without("-lease,-sys_ptrace", &scratch);
    scratch.write("in/1", "x");
    let mut engine = scratch.spawn(&mut command);
    engine.until(|| scratch.lines("taken").len() == 1);
    let (hidden, slow) = (scratch.path().join("in/.slow"), scratch.path().join("in/slow"));
    let mut writer = File::create(&hidden).unwrap();
    chown(&hidden, Some(60_001), None).unwrap();
    writer.write_all(b"half").unwrap();
    fs::rename(hidden, slow).unwrap();
    scratch.write("in/2", "x");
    engine.until(|| !scratch.has("in/2"));
    finish(writer);
    engine.until(|| scratch.files("in").is_empty() && scratch.lines("taken").len() == 3);
    assert_eq!(scratch.lines("taken")[2], "./slow=half and half");
}

/// The file `in/a` was taken, and could not be moved.
fn taken_but_still_there() -> Scratch {
    let scratch = reading("after: {move: done}");
    write_dated(&scratch, "in/a", "1", 0);
    let obstacle = scratch.write("done", "a file where the folder belongs");
    scratch.once().exits(1);
    fs::remove_file(obstacle).unwrap();
    scratch
}

#[test]
fn a_file_that_is_opened_again_after_it_was_read_stays() {
    let scratch = taken_but_still_there();
    let mut writer = File::options().append(true).open(scratch.path().join("in/a")).unwrap();
    scratch.once().exits(0);
    writer.write_all(b"2").unwrap();
    drop(writer);
    scratch.once().exits(0);
    assert_eq!(scratch.lines("taken"), ["./a=1", "./a=12"]);
    assert_eq!(scratch.read("done/a"), "12");
}

#[test]
fn other_bytes_under_the_same_size_and_time_are_not_moved_unread() {
    let scratch = taken_but_still_there();
    write_dated(&scratch, "in/a", "2", 0);
    scratch.once().exits(0);
    assert_eq!(scratch.lines("taken"), ["./a=1", "./a=2"]);
}

#[test]
fn a_deletion_that_a_crash_interrupted_is_finished_and_loses_nothing() {
    for (appended, newcomer, expected) in [
        ("", None, &["./a=1"][..]),
        ("2", None, &["./a=1", "./a=12"]),
        ("", Some("new"), &["./a=1", "./a=new"]),
        ("2", Some("new"), &["./a.1=12", "./a=1", "./a=new"]),
    ] {
        let scratch = taken_but_still_there();
        let aside = scratch.path().join("in/.flowfile-taken-a");
        fs::rename(scratch.path().join("in/a"), &aside).unwrap();
        write!(File::options().append(true).open(aside).unwrap(), "{appended}").unwrap();
        newcomer.map(|text| scratch.write("in/a", text));
        scratch.once().exits(0);
        let mut taken = scratch.lines("taken");
        taken.sort();
        assert_eq!(taken, expected);
        assert_eq!(scratch.files("in"), [""; 0]);
    }
}

#[test]
fn a_deletion_that_a_crash_interrupted_spares_a_file_that_is_open_for_writing() {
    let scratch = taken_but_still_there();
    let mut writer = File::options().append(true).open(scratch.path().join("in/a")).unwrap();
    fs::rename(scratch.path().join("in/a"), scratch.path().join("in/.flowfile-taken-a")).unwrap();
    scratch.write("in/a", "new");
    scratch.once().exits(0);
    writer.write_all(b"2").unwrap();
    drop(writer);
    scratch.once().exits(0);
    assert_eq!(scratch.lines("taken"), ["./a=1", "./a=new", "./a.1=12"]);
}

#[test]
fn a_writer_that_opens_its_file_for_each_line_has_each_taken_once() {
    const LINES: usize = 400;
    let scratch = reading("after: delete, min_age: 0s");
    let mut engine = scratch.start(&[]);
    engine.until_logged("running");
    for number in 0..LINES {
        let file = File::options().create(true).append(true).open(scratch.path().join("in/a"));
        file.unwrap().write_all(format!("<{number}>").as_bytes()).unwrap();
        std::thread::sleep(std::time::Duration::from_micros(number as u64 * 7919 % 5000));
    }
    let counts = || {
        let taken = scratch.lines("taken").concat();
        Vec::from_iter((0..LINES).map(|number| taken.matches(&format!("<{number}>")).count()))
    };
    engine.until(|| !counts().contains(&0));
    assert_eq!(counts(), [1; LINES]);
}

#[test]
fn a_file_that_is_moved_to_another_file_system_keeps_its_mode_and_time() {
    assert_a_moved_file_is_unchanged(None, None);
}

#[test]
#[ignore = "needs root"]
fn a_file_that_is_moved_to_another_file_system_keeps_its_owner() {
    assert_a_moved_file_is_unchanged(Some(60_001), Some(60_002));
}

fn assert_a_moved_file_is_unchanged(owner: Option<u32>, group: Option<u32>) {
    let other = tempfile::tempdir_in("/dev/shm").expect("this test needs /dev/shm");
    let scratch = reading(&format!("after: {{move: {}}}", other.path().display()));
    write_dated(&scratch, "in/a", "1", 0);
    let path = scratch.path().join("in/a");
    fs::set_permissions(&path, fs::Permissions::from_mode(0o640)).unwrap();
    chown(&path, owner, group).expect("this test needs root");
    let facts = |it: fs::Metadata| (it.mode(), it.uid(), it.gid(), it.mtime(), it.len());
    let before = facts(path.metadata().unwrap());
    scratch.once().exits(0);
    assert_eq!(facts(other.path().join("a").metadata().unwrap()), before);
    assert_eq!(scratch.files("in"), [""; 0]);
}
