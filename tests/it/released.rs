//! Stores of each released format, which every later release must read as they are.

use crate::support::Scratch;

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

#[test]
fn processors_go_on_from_their_state_of_format_1() {
    let scratch = Scratch::copy_of("tests/fixtures/store-1-state/.");
    std::fs::rename(scratch.path().join("store"), scratch.path().join(".flowfile")).unwrap();
    // No file here has the log's inode, but a rotated copy is known by its content.
    scratch.write("app.log.1", "one\ntwo\nthree\n");
    scratch.write("app.log", "");
    let rows =
        "create table t (id integer primary key); insert into t values (1), (2), (3), (4), (5)";
    rusqlite::Connection::open(scratch.path().join("rows.db"))
        .unwrap()
        .execute_batch(rows)
        .unwrap();

    let mut engine = scratch.spawn(scratch.command().args(["run", "resume.yaml"]));
    let out = || ["lines", "rows", "merged"].map(|name| scratch.lines(&format!("out/{name}")));
    engine.until(|| out().iter().all(|lines| !lines.is_empty()));
    engine.stop().exits(0);
    assert_eq!(out(), [&["three"][..], &[r#"{"id":3}"#, r#"{"id":5}"#], &["0,2,4,6"]]);
    assert_eq!(scratch.count("old/unseen.non-duplicate:pace"), 1);
}
