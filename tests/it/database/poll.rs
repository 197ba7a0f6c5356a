//! QueryDatabaseTable.

use super::polled;
use super::servers::{Db, Kind};
use crate::support::Scratch;

const BY_TIME: &str = "table: t, cursor: changed, page_size: 2";

pub fn all(db: &Db) {
    ties_and_microseconds_lose_and_repeat_nothing(db);
    a_look_back_finds_late_commits_once(db);
    a_look_back_over_numbers_finds_a_late_key(db);
    a_changed_cursor_is_reported_until_it_is_reset(db);
    it_reads_chosen_rows_and_columns_from_a_chosen_start(db);
    a_key_of_any_type_keeps_its_place(db);
}

fn events(db: &Db, properties: &str) -> Scratch {
    let time = db.pick(["text", "timestamptz", "timestamp(6) NULL"]);
    db.create(&format!("id int PRIMARY KEY, changed {time}, note varchar(9)"));
    Scratch::with_flow(&polled(&db.service(), properties))
}

/// Each row is an id, and minutes and seconds past ten.
fn insert(rows: &[(u64, &str)]) -> String {
    let rows = rows.iter().map(|(id, time)| format!("({id}, '2026-03-01 10:{time}')"));
    format!("INSERT INTO t (id, changed) VALUES {}", Vec::from_iter(rows).join(", "))
}

/// The ids that one more run gives, after `sql`.
#[track_caller]
fn after(db: &Db, scratch: &Scratch, sql: &str) -> Vec<u64> {
    db.sql(sql);
    let before = scratch.ids().len();
    scratch.once().exits(0);
    scratch.ids().split_off(before)
}

fn ties_and_microseconds_lose_and_repeat_nothing(db: &Db) {
    let (scratch, tie) = (events(db, BY_TIME), "00:00.000002");
    let rows = [(5, tie), (3, tie), (9, "00:00.000001"), (4, tie), (6, tie)];
    assert_eq!(after(db, &scratch, &insert(&rows)), [9, 3, 4, 5, 6]);
    assert_eq!(after(db, &scratch, "INSERT INTO t (id) VALUES (50)"), [0; 0]);
    assert_eq!(after(db, &scratch, &insert(&[(7, tie), (1, "00:00.000003")])), [7, 1]);
    let update = "UPDATE t SET changed = '2026-03-01 10:00:01' WHERE id IN (3, 50)";
    assert_eq!(after(db, &scratch, update), [3, 50]);
}

fn a_look_back_finds_late_commits_once(db: &Db) {
    let scratch = events(db, &format!("{BY_TIME}, look_back: 1m"));
    let rows = [(1, "00:00"), (2, "01:00"), (5, "04:30"), (6, "05:00"), (7, "05:00")];
    assert_eq!(after(db, &scratch, &insert(&rows)), [1, 2, 5, 6, 7]);
    let late = insert(&[(8, "04:00.000001"), (3, "05:00")]);
    if db.kind == Kind::Sqlite {
        db.sql(&late);
    } else {
        let open = db.hold(&late);
        assert_eq!(after(db, &scratch, "SELECT 1"), [0; 0]);
        open.commit();
    }
    // The newest row moves the window past the late ones in the very poll that must find them.
    assert_eq!(after(db, &scratch, &insert(&[(9, "30:00")])), [8, 3, 9]);
    assert_eq!(after(db, &scratch, &insert(&[(10, "04:59"), (11, "29:30")])), [11]);
    assert_eq!(after(db, &scratch, &insert(&[(12, "59:00")])), [12]);
    assert_eq!(after(db, &scratch, "SELECT 1"), [0; 0]);
    // What has left the window is forgotten.
    let state = scratch.run(["state", "show", "t/db"]).exits(0).stdout;
    assert!(state.matches("sent/").count() <= 2, "{state}");
    scratch.flow(&polled(&db.service(), BY_TIME));
    assert_eq!(after(db, &scratch, &insert(&[(13, "59:01")])), [13]);
    assert!(!scratch.run(["state", "show", "t/db"]).stdout.contains("sent/"));
}

fn a_look_back_over_numbers_finds_a_late_key(db: &Db) {
    let scratch = events(db, "table: t, look_back: 5");
    assert_eq!(after(db, &scratch, "INSERT INTO t (id) VALUES (1), (10), (20)"), [1, 10, 20]);
    assert_eq!(after(db, &scratch, "INSERT INTO t (id) VALUES (2), (17), (21)"), [17, 21]);
    scratch.flow(&polled(&db.service(), "table: t, look_back: 5s"));
    assert!(scratch.once().exits(1).stdout.contains("so the cursor must be a time"));
}

fn a_changed_cursor_is_reported_until_it_is_reset(db: &Db) {
    let scratch = events(db, BY_TIME);
    assert_eq!(after(db, &scratch, &insert(&[(2, "00:01"), (1, "00:02")])), [2, 1]);
    scratch.flow(&polled(&db.service(), "table: t"));
    let said = scratch.once().exits(1).stdout;
    let words = "its saved cursor is for `changed` and `id` of `t`, but it now reads by `id`";
    assert!(said.contains(words) && said.contains("flowfile state reset t/db"), "{said}");
    scratch.run(["state", "reset", "t/db", "--yes"]).exits(0);
    assert_eq!(after(db, &scratch, "SELECT 1"), [1, 2]);
    let cursor = r#"{"table": "t", "columns": ["id"], "after": [1]}"#;
    scratch.run(["state", "set", "t/db", "cursor", cursor, "--yes"]).exits(0);
    assert_eq!(after(db, &scratch, "SELECT 1"), [2]);
}

fn it_reads_chosen_rows_and_columns_from_a_chosen_start(db: &Db) {
    let chosen = "columns: [ID], start: latest, where: 'id < 5 OR id > 6 -- not these'";
    let scratch = events(db, &format!("{BY_TIME}, {chosen}"));
    for rows in [&[(1, "00:01")][..], &[(2, "00:02"), (5, "00:03"), (7, "00:00"), (8, "00:04")]] {
        db.sql(&insert(rows));
        scratch.once().exits(0);
    }
    assert_eq!(scratch.lines("out/rows"), [r#"{"ID":2}"#, r#"{"ID":8}"#]);
}

fn a_key_of_any_type_keeps_its_place(db: &Db) {
    let (bytes, number) = (
        db.pick(["blob", "bytea", "binary(1)"]),
        db.pick(["integer", "numeric", "decimal(30, 9)"]),
    );
    db.create(&format!("id int, a {number}, b {bytes}"));
    let row = |(id, a, b)| {
        let b = if db.kind == Kind::Postgres { format!(r"'\x{b}'") } else { format!("x'{b}'") };
        db.sql(&format!("INSERT INTO t VALUES ({id}, 900719925474099{a}, {b})"));
    };
    [(1, 2, "00"), (2, 2, "ff"), (3, 3, "01"), (4, 3, "fe")].into_iter().for_each(row);
    let scratch = Scratch::with_flow(&polled(&db.service(), "table: t, cursor: a"));
    assert!(scratch.once().exits(1).stdout.contains("has no primary key, so `key` is needed"));
    scratch.flow(&polled(&db.service(), "table: t, key: [a], page_size: 1"));
    assert!(
        scratch.once().exits(1).stdout.contains("`key` must name columns that tell rows apart")
    );
    scratch.flow(&polled(&db.service(), "table: t, key: [a, b], page_size: 1"));
    assert_eq!(after(db, &scratch, "SELECT 1"), [1, 2, 3, 4]);
}
