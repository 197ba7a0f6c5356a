//! QueryDatabaseTable.

use super::polled;
use super::servers::{Db, Kind};
use crate::support::Scratch;

const BY_TIME: &str = "table: t, cursor: changed, page_size: 2";

test_on!(
    all:
    ties_and_microseconds_lose_and_repeat_nothing,
    a_changed_cursor_is_reported_until_it_is_reset,
    it_reads_chosen_rows_and_columns_from_a_chosen_start,
    a_key_of_any_type_keeps_its_place,
    a_key_that_sorts_otherwise_than_it_compares_gives_each_row_once,
    the_state_of_a_release_without_ledgers_repeats_nothing,
);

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

fn ties_and_microseconds_lose_and_repeat_nothing(db: &Db) {
    let (scratch, tie) = (events(db, BY_TIME), "00:00.000002");
    let rows = [(5, tie), (3, tie), (9, "00:00.000001"), (4, tie), (6, tie)];
    assert_eq!(db.after(&scratch, &insert(&rows)), [9, 3, 4, 5, 6]);
    assert_eq!(db.after(&scratch, "INSERT INTO t (id) VALUES (50)"), [50]);
    assert_eq!(db.after(&scratch, &insert(&[(7, tie), (1, "00:00.000003")])), [7, 1]);
    let update = "UPDATE t SET changed = '2026-03-01 10:00:01' WHERE id IN (3, 50)";
    assert_eq!(db.after(&scratch, update), [3, 50]);
}

fn a_changed_cursor_is_reported_until_it_is_reset(db: &Db) {
    let scratch = events(db, BY_TIME);
    assert_eq!(db.after(&scratch, &insert(&[(2, "00:01"), (1, "00:02")])), [2, 1]);
    scratch.flow(&polled(&db.service(), "table: t"));
    let said = scratch.once().exits(1).stdout;
    let words = "the saved cursor is for `changed` and `id` of `t`, but the processor now orders rows by `id`";
    assert!(said.contains(words) && said.contains("flowfile state reset t/db"), "{said}");
    scratch.run(["state", "reset", "t/db", "--yes"]).exits(0);
    assert_eq!(db.after(&scratch, "SELECT 1"), [1, 2]);
    let cursor = r#"{"table": "t", "columns": ["id"], "after": [1]}"#;
    scratch.run(["state", "set", "t/db", "cursor", cursor, "--yes"]).exits(0);
    assert_eq!(db.after(&scratch, "SELECT 1"), [2]);
}

fn it_reads_chosen_rows_and_columns_from_a_chosen_start(db: &Db) {
    let chosen = "columns: [ID], start: latest, where: 'id < 5 OR id > 6 -- not these'";
    let scratch = events(db, &format!("{BY_TIME}, {chosen}"));
    for rows in [&[(1, "00:01")][..], &[(2, "00:02"), (5, "00:03"), (7, "00:00"), (8, "00:04")]] {
        db.sql(&insert(rows));
        scratch.once().exits(0);
    }
    assert_eq!(scratch.lines("out/rows"), [r#"{"ID":7}"#, r#"{"ID":2}"#, r#"{"ID":8}"#]);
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
    assert_eq!(db.after(&scratch, "SELECT 1"), [1, 2, 3, 4]);
}

fn a_key_that_sorts_otherwise_than_it_compares_gives_each_row_once(db: &Db) {
    let blobs = "x'01';x'02';x'';'AQ==';3;1.5;9e999";
    let huge = ["0", "1", "2"].map(|it| format!("1{}{it}", "0".repeat(37))).join(";");
    let cases: [&[(&str, &str)]; 3] = [
        &[
            ("uuid", blobs),
            ("blob", blobs),
            ("", blobs),
            ("string", "' a';' b';'c';'';'a '"),
            ("json", r#"'"a"';'{"text":"b"}';'c'"#),
        ],
        &[("ext.citext", "'a';'B';'c';'D'"), ("spaced", "' b';'';'a'"), ("real", "0.7;0.7;0.1")],
        &[
            ("enum('small', 'medium', 'large')", "'small';'medium';'large';'small';'large'"),
            ("set('z', 'a')", "'z';'a';'z,a';''"),
            ("float", "0.7;0.7;0.7;0.9;0.9;0.1;0.1"),
            ("decimal(40, 0)", &huge),
            ("datetime", "'0000-00-00';'0000-00-00';'2026-03-01'"),
        ],
    ];
    if db.kind == Kind::Postgres {
        db.sql("DROP EXTENSION IF EXISTS citext CASCADE");
        db.sql("CREATE SCHEMA ext; CREATE EXTENSION citext SCHEMA ext");
        db.sql("CREATE TYPE spaced AS ENUM (' b', '', 'a')");
    }
    for (ty, values) in db.pick(cases) {
        db.create(&format!("a {ty} NOT NULL, id int, PRIMARY KEY (a, id)"));
        let rows = Vec::from_iter(values.split(';').zip(0..).map(|(a, id)| format!("({a}, {id})")));
        db.sql(&format!("INSERT INTO t VALUES {}", rows.join(", ")));
        let scratch = db.polling("table: t, columns: [id], page_size: 1");
        let mut ids = [scratch.next_ids(), scratch.next_ids()].concat();
        ids.sort_unstable();
        assert_eq!(ids, Vec::from_iter(0..rows.len() as u64), "{ty}");
    }
}

fn the_state_of_a_release_without_ledgers_repeats_nothing(db: &Db) {
    let scratch = events(db, BY_TIME);
    scratch.once().exits(0);
    scratch.run(["state", "reset", "t/db", "--yes"]).exits(0);
    db.sql(&insert(&[(1, "00:01"), (2, "00:02"), (3, "00:02"), (4, "00:03")]));
    let time = db.pick(["2026-03-01 10:00:02", "2026-03-01T04:30:02Z", "2026-03-01T04:30:02Z"]);
    let cursor = format!(r#"{{"table":"t","columns":["changed","id"],"after":["{time}",2]}}"#);
    scratch.run(["state", "set", "t/db", "cursor", &cursor, "--yes"]).exits(0);
    assert_eq!(db.after(&scratch, "INSERT INTO t (id) VALUES (9)"), [3, 4, 9]);
    assert_eq!(db.after(&scratch, &insert(&[(5, "00:00")])), [5]);
}
