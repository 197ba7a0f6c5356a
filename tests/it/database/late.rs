//! QueryDatabaseTable: rows that appear behind those that were sent.

use std::collections::BTreeSet;

use super::polled;
use super::servers::{Db, Kind, PASSWORD};
use crate::support::{Scratch, sorted};

const BY_ID: &str = "table: t";
const BY_TIME: &str = "table: t, cursor: changed";

test_on!(
    all:
    eight_writers_commit_in_any_order_and_the_engine_is_killed,
    a_row_of_the_future_hides_no_other,
    a_row_with_null_in_its_key_comes_once,
    a_late_row_is_found_behind_a_bulk_load,
    any_changes_give_each_version_of_a_row_once,
    a_run_of_serial_keys_takes_little_state,
);

fn create(db: &Db) {
    let time = db.pick(["text", "timestamptz", "datetime(6)"]);
    db.create(&format!("id int PRIMARY KEY, changed {time}, version int DEFAULT 0"));
    db.sql("CREATE INDEX by_time ON t (changed, id)");
}

/// As SQL, so many seconds into a day.
fn time(seconds: u64) -> String {
    format!("'2026-03-01 {:02}:{:02}:{:02}'", seconds / 3600, seconds / 60 % 60, seconds % 60)
}

/// Rows whose times grow with their ids.
fn insert(ids: impl IntoIterator<Item = u64>) -> String {
    let rows = Vec::from_iter(ids.into_iter().map(|id| format!("({id}, {})", time(id / 3))));
    format!("INSERT INTO t (id, changed) VALUES {}", rows.join(", "))
}

/// The flow's role may do nothing but read.
fn eight_writers_commit_in_any_order_and_the_engine_is_killed(db: &Db) {
    db.sql(&match db.kind {
        Kind::Sqlite => String::new(),
        Kind::Postgres => format!("CREATE ROLE reader LOGIN PASSWORD '{PASSWORD}'"),
        _ => format!("CREATE USER reader IDENTIFIED BY '{PASSWORD}'"),
    });
    let service = format!("url: '{}'", db.url(&format!("reader:{PASSWORD}"), db.port()));
    for properties in [BY_ID, BY_TIME] {
        create(db);
        db.sql(db.pick(["", "GRANT SELECT ON t TO reader", "GRANT SELECT ON t TO reader"]));
        let scratch = Scratch::with_flow(&polled(&service, &format!("{properties}, page_size: 7")));
        let share = |writer: u64| insert((0..20).map(|round| round * 9 + writer));
        // SQLite has one writer at a time, but that one may have taken its keys and times long before.
        let hold = |writer| (db.kind != Kind::Sqlite).then(|| db.hold(&share(writer)));
        let mut writers = Vec::from_iter((0..8).map(hold));
        db.sql(&share(8));
        let mut engine = scratch.start(&[]);
        for (done, writer) in [5, 0, 7, 2, 6, 1, 4, 3].into_iter().enumerate() {
            engine.until(|| scratch.lines("out/rows").len() > 20 * done);
            match writers[writer].take() {
                Some(open) => open.commit(),
                None => drop(db.sql(&share(writer as u64))),
            }
            if done % 3 == 0 {
                drop(engine);
                engine = scratch.start(&[]);
            }
        }
        engine.until(|| scratch.lines("out/rows").len() >= 180);
        drop(engine);
        scratch.once().exits(0);
        assert_eq!(sorted(scratch.ids()), Vec::from_iter(0..180), "{properties}");
    }
}

fn a_row_of_the_future_hides_no_other(db: &Db) {
    create(db);
    let scratch = db.polling(&format!("{BY_TIME}, page_size: 2"));
    let never = db.pick(["infinity", "infinity", "9999-12-31 23:59:59"]);
    db.sql(&format!("INSERT INTO t (id, changed) VALUES (90, '2999-01-01'), (91, '{never}')"));
    assert_eq!(db.after(&scratch, &insert([1])), [1, 90, 91]);
    assert_eq!(db.after(&scratch, &insert(2..=6)), [2, 3, 4, 5, 6]);
    let mend = format!("UPDATE t SET changed = {} WHERE id = 90", time(9));
    assert_eq!(db.after(&scratch, &mend), [90]);
    assert_eq!(scratch.next_ids(), [0; 0]);
}

fn a_row_with_null_in_its_key_comes_once(db: &Db) {
    db.create("id int, a int, b int");
    let scratch = db.polling("table: t, key: [a, b], page_size: 1");
    let rows = "INSERT INTO t VALUES (1, 1, 1), (2, 1, NULL), (3, 2, NULL), (4, NULL, 1)";
    assert_eq!(db.after(&scratch, rows), [1, 2, 3, 4]);
    assert_eq!(db.after(&scratch, "INSERT INTO t VALUES (5, 0, NULL), (6, NULL, NULL)"), [5, 6]);
    assert_eq!(scratch.next_ids(), [0; 0]);
}

fn a_late_row_is_found_behind_a_bulk_load(db: &Db) {
    for properties in [BY_ID, &format!("{BY_TIME}, look_back: 1s")] {
        create(db);
        let (scratch, late) = (db.polling(properties), [0, 2500, 2501, 8000]);
        assert_eq!(
            db.after(&scratch, &insert((0..9000).filter(|it| !late.contains(it)))).len(),
            8996
        );
        // The count of rows near each stays as it was.
        db.sql("DELETE FROM t WHERE id IN (1, 2499, 2502, 8001)");
        assert_eq!(db.after(&scratch, &insert(late)), late);
        assert_eq!(scratch.next_ids(), [0; 0]);
    }
}

fn any_changes_give_each_version_of_a_row_once(db: &Db) {
    create(db);
    let mut seed = 15_u64;
    let mut below = |bound: u64| {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (seed >> 33) % bound
    };
    let (scratch, mut expected) = (Scratch::new(), BTreeSet::new());
    for round in 0..8 {
        let mut script = String::from("BEGIN;");
        for number in round * 40..round * 40 + 40 {
            // No row gets a time that it has had.
            let (id, time) = (below(120), time(below(200) * 400 + number));
            let fresh = 200 + number * 7919 % 1000;
            script += &match below(6) {
                0 => format!("DELETE FROM t WHERE id = {id};"),
                1 => format!("INSERT INTO t VALUES ({fresh}, NULL, {number});"),
                2 => format!("UPDATE t SET changed = {time}, version = {number} WHERE id = {id};"),
                _ => format!(
                    "DELETE FROM t WHERE id = {id}; INSERT INTO t VALUES ({id}, {time}, {number});"
                ),
            };
        }
        db.sql(&(script + "COMMIT;"));
        expected.extend(db.sql("SELECT id, version FROM t"));
        scratch.flow(&polled(&db.service(), &format!("{BY_TIME}, page_size: {}", 1 + below(30))));
        scratch.once().exits(0);
        let rows = scratch.records("out/rows");
        let mut sent =
            Vec::from_iter(rows.iter().map(|it| format!("{}|{}", it["id"], it["version"])));
        sent.sort();
        assert_eq!(sent, Vec::from_iter(expected.iter().cloned()), "round {round}");
    }
}

fn a_run_of_serial_keys_takes_little_state(db: &Db) {
    create(db);
    let scratch = db.polling("table: t, page_size: 100");
    assert_eq!(db.after(&scratch, &insert(0..6000)).len(), 6000);
    assert_eq!(scratch.next_ids(), [0; 0]);
    let state = scratch.run(["state", "show", "t/db"]).exits(0).stdout;
    assert!(state.len() < 3000, "{state}");
}
