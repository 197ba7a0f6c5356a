//! Many files, and trees of them.

use std::collections::BTreeMap;
use std::fs::{self, File};

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use super::{reading, write_dated};
use crate::support::{Scratch, json_lines, sorted};

/// Names that sort on either side of a slash, where the order of bytes and that of paths differ.
const FOLDERS: [&str; 6] = ["./", "a/", "a/a/", "a.d/", "a0/", "a/é/"];
const FILES: [&str; 6] = ["a!", "a.c", "a-", "a1", "b", "é.x"];

/// Adds, changes and deletes files below `root` at random, and runs the flow after each round. The flow
/// must append to `taken` as [`reading`] does.
pub fn follows_a_changing_tree(scratch: &Scratch, root: &str, processor: &str) {
    let change = (0..FOLDERS.len(), 0..FILES.len(), any::<bool>());
    let rounds = prop::collection::vec(prop::collection::vec(change, 12), 12);
    let rounds = rounds.new_tree(&mut TestRunner::deterministic()).unwrap().current();
    // With this file the folder is never empty, as a share that is not mounted is.
    scratch.write(&format!("{root}/.keep"), "");
    let mut files = BTreeMap::new();
    for (round, changes) in rounds.into_iter().enumerate() {
        let before = files.clone();
        for (folder, file, deletes) in changes {
            let name = [FOLDERS[folder], FILES[file]].concat();
            if deletes && files.remove(&name).is_some() {
                fs::remove_file(scratch.path().join(root).join(name)).unwrap();
            } else {
                // SFTP shows a change within one second only by the size.
                let text = format!("{name}{}", "x".repeat(round));
                scratch.write(&format!("{root}/{name}"), &text);
                files.insert(name, text);
            }
        }
        let taken_before = scratch.lines("taken").len();
        scratch.once().exits(0);
        let changed = files.iter().filter(|(name, text)| before.get(*name) != Some(text));
        let expected = sorted(changed.map(|(name, text)| format!("{name}={text}")).collect());
        assert_eq!(sorted(scratch.lines("taken").split_off(taken_before)), expected, "{round}");
        let state = scratch.run(["state", "show", "--json", processor]).exits(0).stdout;
        let is_file = |entry: &&serde_json::Value| entry["key"].as_str().unwrap().contains("/in/");
        assert_eq!(json_lines(&state).iter().filter(is_file).count(), files.len(), "{round}");
    }
}

#[track_caller]
pub fn assert_another_run_writes_nothing(scratch: &Scratch) {
    // It has the number of the log's last frame.
    let mark = || fs::read(scratch.path().join(".flowfile/mark")).unwrap();
    let before = mark();
    scratch.once().exits(0);
    assert_eq!(mark(), before);
}

#[test]
fn the_state_has_exactly_the_files_of_a_changing_tree() {
    follows_a_changing_tree(&reading("recurse: true"), "in", "t/read");
}

#[test]
fn a_scan_that_finds_nothing_new_writes_nothing() {
    let scratch = reading("recurse: true");
    for name in ["in/a", "in/sub/b"] {
        scratch.write(name, "1");
    }
    scratch.once().exits(0);
    assert_another_run_writes_nothing(&scratch);
}

#[test]
fn more_files_than_one_scan_keeps_are_each_listed_once_and_oldest_first() {
    const COUNT: usize = 126_000;
    let scratch = Scratch::with_flow(
        r#"
processors:
  list: {type: ListFile, properties: {directory: in}}
  name: {type: ReplaceText, properties: {text: "${filename}"}}
  save: {type: PutFile, properties: {directory: ., filename: taken, if_exists: append, terminator: "\n"}}
connections: [{from: list, to: name}, {from: name, to: save}]
"#,
    );
    write_dated(&scratch, "in/z", "", 0);
    let mut names = vec!["z".to_owned()];
    for number in 0..COUNT {
        let name = format!("{number:06}");
        File::create(scratch.path().join("in").join(&name)).unwrap();
        names.push(name);
    }
    for _ in 0..2 {
        scratch.once().exits(0);
        assert!(scratch.lines("taken") == names);
    }
}
