//! Tables in files.

use std::fmt::Write;

use super::{JSONL, flow};
use crate::support::Scratch;

fn with_table(table: &str) -> Scratch {
    let table_keys = "file: table.csv, file_reader: {format: csv}, key: '${.k}', column: id";
    let scratch = Scratch::with_flow(&flow("", &format!("{JSONL}, {table_keys}, add: [v]")));
    scratch.write("table.csv", table);
    scratch
}

/// A table in which `v` is the `id`, padded to `width` with `pad`.
fn table(rows: usize, width: usize, pad: &str) -> String {
    let mut text = "id,v\n".to_owned();
    for id in 0..rows {
        writeln!(text, "{id},{}{id}", pad.repeat(width)).unwrap();
    }
    text
}

#[test]
fn a_table_too_large_for_memory_is_looked_up_and_leaves_no_file_after_a_kill() {
    let scratch = with_table(&table(20_000, 4000, "a"));
    let temporary = scratch.path().join("temporary");
    std::fs::create_dir(&temporary).unwrap();
    let keys = Vec::from_iter((0..20_000).rev().step_by(97));
    scratch.give_keys("a", keys.iter().copied().chain([20_000]));
    let mut engine =
        scratch.spawn(scratch.command().args(["run", "flow.yaml"]).env("TMPDIR", &temporary));
    engine.until(|| scratch.has("success/a") && scratch.has("unmatched/a"));
    let values = Vec::from_iter(keys.iter().map(|id| format!("{}{id}", "a".repeat(4000))));
    assert!(scratch.column("success/a", "v") == values);
    assert_eq!(scratch.column("unmatched/a", "k"), ["20000"]);

    let open = std::fs::read_dir(format!("/proc/{}/fd", engine.id())).unwrap();
    let mut open = open.filter_map(|it| it.ok()?.path().read_link().ok());
    assert!(open.any(|path| path.starts_with(temporary.canonicalize().unwrap())));
    drop(engine);
    assert_eq!(scratch.files("temporary"), [""; 0]);
}

#[test]
fn a_large_table_follows_its_file_and_waits_while_that_is_broken() {
    let scratch = with_table(&table(2000, 1000, "a"));
    let mut engine = scratch.start(&[]);
    scratch.give_keys("a", [7]);
    engine.until(|| scratch.has("success/a"));
    assert!(scratch.column("success/a", "v")[0].ends_with("a7"));

    scratch.write("table.csv", table(2000, 1000, "b") + "7,again\n");
    scratch.give_keys("b", [7]);
    engine.until_logged("line 2002: the key `7` is there twice");
    scratch.write("table.csv", table(2000, 1000, "c"));
    engine.until(|| scratch.has("success/b"));
    assert!(scratch.column("success/b", "v")[0].ends_with("c7"));
}

#[test]
fn once_waits_for_a_large_table_and_replay_verifies_the_step() {
    let scratch = with_table(&table(2000, 1000, "a"));
    scratch.give_keys("a", [1999, 2000]);
    scratch.once().exits(0);
    assert_eq!(scratch.column("success/a", "k"), ["1999"]);
    scratch.run(["replay", "--verify"]).exits(0);
    scratch.write("table.csv", table(2000, 1000, "b"));
    assert!(scratch.run(["replay", "--verify"]).exits(1).stdout.contains("look"));
}

#[test]
fn without_room_for_temporary_files_flowfiles_wait() {
    let scratch = with_table(&table(9000, 4000, "a"));
    scratch.give_keys("a", [1]);
    let temporary = scratch.path().join("temporary");
    let mut engine =
        scratch.spawn(scratch.command().args(["run", "flow.yaml"]).env("TMPDIR", &temporary));
    engine.until_logged("or set TMPDIR");
    std::fs::create_dir(&temporary).unwrap();
    engine.until(|| scratch.has("success/a"));
}
