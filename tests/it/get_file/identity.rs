//! Which files count as the ones that were taken.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::process::Command;
use std::time::UNIX_EPOCH;

use super::{reading, write_dated};
use crate::support::{Output, Scratch};

fn sh(scratch: &Scratch, command: &str) {
    Output::of(Command::new("sh").args(["-ec", command]).current_dir(scratch.path())).exits(0);
}

#[test]
fn a_file_is_taken_again_only_if_its_bytes_change() {
    let scratch = reading("");
    write_dated(&scratch, "in/a", "1", 0);
    for change in ["true", "touch in/a", "printf 1 >in/a", "cp in/a new; mv new in/a"] {
        sh(&scratch, change);
        scratch.once().exits(0);
        assert_eq!(scratch.lines("taken"), ["./a=1"], "{change}");
    }
    for text in ["2", "3", "1"] {
        write_dated(&scratch, "in/a", text, 0);
        scratch.once().exits(0);
    }
    assert_eq!(scratch.lines("taken"), ["./a=1", "./a=2", "./a=3", "./a=1"]);
}

#[test]
fn where_files_are_deleted_each_arrival_is_taken() {
    let scratch = reading("after: delete");
    for _ in 0..2 {
        write_dated(&scratch, "in/a", "1", 0);
        scratch.once().exits(0);
    }
    assert_eq!(scratch.lines("taken"), ["./a=1", "./a=1"]);
}

#[test]
fn a_flow_folder_that_is_moved_or_copied_delivers_only_what_is_new() {
    for (change, stores) in [
        ("mv old new", ["old/store", "new/store"]),
        ("cp -r old new", ["old/store", "new/store"]),
        ("cp -r old new; rm -r old", ["store", "store"]),
        ("cp -a old new", ["store", "store"]),
    ] {
        let (flow, scratch) = (reading("recurse: true"), Scratch::new());
        scratch.write("old/flow.yaml", flow.read("flow.yaml"));
        for name in ["a", "sub/b", "c"] {
            write_dated(&scratch, &format!("old/in/{name}"), "1", 0);
        }
        scratch.run(["run", "--once", "old/flow.yaml", "--data-dir", stores[0]]).exits(0);
        sh(&scratch, change);
        write_dated(&scratch, "new/in/c", "2", 0);
        scratch.run(["run", "--once", "new/flow.yaml", "--data-dir", stores[1]]).exits(0);
        assert_eq!(scratch.lines("new/taken")[3..], ["./c=2"], "{change}");
    }
}

#[test]
fn another_folder_is_read_whole_and_the_same_one_is_not_read_again() {
    let scratch = reading("");
    let flow = scratch.read("flow.yaml");
    write_dated(&scratch, "in/a", "1", 0);
    sh(&scratch, "cp -a in other; ln -s in link");
    for (folder, count) in [("in", 1), ("other", 2), ("in", 2), ("link", 2), ("other/../in", 2)] {
        scratch.write("flow.yaml", flow.replace("directory: in", &format!("directory: {folder}")));
        scratch.once().exits(0);
        assert_eq!(scratch.lines("taken").len(), count, "{folder}");
    }
}

#[test]
fn files_that_move_up_with_directory_are_not_read_again() {
    let scratch = reading("");
    let flow = scratch.read("flow.yaml");
    scratch.write("flow.yaml", flow.replace("directory: in", "directory: in/today"));
    write_dated(&scratch, "in/today/a", "1", 0);
    scratch.once().exits(0);
    sh(&scratch, "mv in/today/a in");
    scratch.write("flow.yaml", flow);
    scratch.once().exits(0);
    assert_eq!(scratch.lines("taken"), ["./a=1"]);
}

#[test]
fn a_file_that_is_remembered_without_a_digest_is_not_taken_again() {
    let scratch = reading("");
    scratch.write("in/first", "1");
    scratch.once().exits(0);
    let path = scratch.write("in/a", "1").canonicalize().unwrap();
    let file = fs::metadata(&path).unwrap();
    let nanoseconds =
        |time: std::time::SystemTime| time.duration_since(UNIX_EPOCH).unwrap().as_nanos();
    let value = serde_json::json!({
        "modified": nanoseconds(file.modified().unwrap()),
        "len": 1,
        "inode": file.ino(),
        "created": file.created().ok().map(nanoseconds),
    });
    scratch
        .run(["state", "set", "t/read", path.to_str().unwrap(), &value.to_string(), "--yes"])
        .exits(0);
    scratch.once().exits(0);
    File::open(&path).unwrap().set_modified(UNIX_EPOCH).unwrap();
    scratch.once().exits(0);
    assert_eq!(scratch.lines("taken"), ["./first=1"]);
}
