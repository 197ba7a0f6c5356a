//! QueryDatabaseTable: what was sent belongs to the data that it was read from.

use std::process::Command;

use super::polled;
use super::servers::{Db, Kind, PASSWORD, sqlite};
use crate::support::{Output, Scratch};

test_on!(
    all:
    a_table_that_is_emptied_and_filled_is_read_again,
    updates_and_deletes_do_not_pass_for_a_new_table,
    another_database_is_read_from_its_start_and_the_first_is_remembered,
    the_same_data_in_another_place_is_not_sent_again,
);
test_on!(servers: a_new_type_of_cursor_repeats_nothing);

fn fill(table: &str, values: &str) -> String {
    let rows = values.split(' ').zip(1..).map(|(it, id)| format!("({id}, '{it}', 'new')"));
    format!("INSERT INTO {table} VALUES {}", Vec::from_iter(rows).join(", "))
}

const COLUMNS: &str = "id integer PRIMARY KEY, v varchar(9), status varchar(9)";

fn a_table_that_is_emptied_and_filled_is_read_again(db: &Db) {
    db.create(COLUMNS);
    let (scratch, empty) =
        (db.polling("table: t"), db.pick(["DELETE FROM t", "TRUNCATE t", "TRUNCATE t"]));
    for values in ["a b c", "d e", "f g h i", "j", "k", "l m"] {
        let count = values.split(' ').count() as u64;
        let ids = db.after(&scratch, &format!("{empty}; {}", fill("t", values)));
        assert_eq!(ids, Vec::from_iter(1..=count), "{values}");
    }
    // A key that was seen to be free is new, whatever its row holds.
    assert_eq!(db.after(&scratch, "DELETE FROM t WHERE id = 2"), [0; 0]);
    assert_eq!(db.after(&scratch, "INSERT INTO t VALUES (2, 'm', 'new')"), [2]);
}

fn updates_and_deletes_do_not_pass_for_a_new_table(db: &Db) {
    db.create(COLUMNS);
    let scratch = db.polling("table: t");
    assert_eq!(db.after(&scratch, &fill("t", "a b c d e")).len(), 5);
    for sql in [
        "UPDATE t SET status = 'done'; DELETE FROM t WHERE id = 5",
        "UPDATE t SET v = 'x' WHERE id = 4",
        "ALTER TABLE t ADD more int DEFAULT 1",
        "UPDATE t SET v = 'hidden'",
        db.pick(["VACUUM", "VACUUM FULL t", "OPTIMIZE TABLE t"]),
    ] {
        assert_eq!(db.after(&scratch, sql), [0; 0], "{sql}");
    }
}

/// Runs `sql` in a database beside the usual one, and gives the properties of a service for it.
fn beside(db: &Db, name: &str, sql: &str) -> String {
    if db.kind == Kind::Sqlite {
        sqlite(&db.file().with_file_name(name), sql);
        return db.service().replace("main.db", name);
    }
    let (enter, usual) = (db.pick(["", r"\c", "USE"]), db.pick(["", "/postgres'", "/main'"]));
    db.sql(&format!("CREATE DATABASE {name};\n{enter} {name};\n{sql}"));
    db.service().replace(usual, &format!("/{name}'"))
}

fn another_database_is_read_from_its_start_and_the_first_is_remembered(db: &Db) {
    db.create(COLUMNS);
    let scratch = db.polling("table: t");
    assert_eq!(db.after(&scratch, &fill("t", "admin b c")), [1, 2, 3]);
    let other =
        beside(db, "other", &format!("CREATE TABLE t ({COLUMNS}); {}", fill("t", "admin y")));
    let unlike = "CREATE TABLE t (id varchar(9) PRIMARY KEY); INSERT INTO t VALUES ('x')";
    let (unlike, usual) = (beside(db, "unlike", unlike), db.service());
    db.sql(&format!("CREATE TABLE u ({COLUMNS}); {}", fill("u", "admin b c")));
    db.sql("INSERT INTO t (id) VALUES (4)");
    let steps = [(&other, "t", 2), (&unlike, "t", 1), (&usual, "u", 3), (&usual, "t", 1)];
    for (service, table, count) in steps.into_iter().chain([(&other, "t", 0), (&usual, "u", 0)]) {
        let before = scratch.lines("out/rows").len();
        scratch.flow(&polled(service, &format!("table: {table}")));
        scratch.once().exits(0);
        assert_eq!(scratch.lines("out/rows").len() - before, count, "{table} of {service}");
    }
}

fn the_same_data_in_another_place_is_not_sent_again(db: &Db) {
    db.create(COLUMNS);
    let mut scratch = db.polling("table: t");
    assert_eq!(db.after(&scratch, &fill("t", "a b c")), [1, 2, 3]);
    if db.kind == Kind::Sqlite {
        std::fs::copy(db.file(), scratch.path().join("own.db")).unwrap();
        scratch.flow(&polled("url: 'sqlite:own.db'", "table: t"));
        assert_eq!(scratch.next_ids(), [0; 0]);
        let moved = Scratch::new();
        Output::of(Command::new("cp").arg("-a").arg(scratch.path().join(".")).arg(moved.path()))
            .exits(0);
        scratch = moved;
        sqlite(&scratch.path().join("own.db"), "UPDATE t SET status = 'done'");
    } else {
        let url = db.url("app", db.port()).replace("127.0.0.1", "localhost");
        let table = db.pick(["", "table: public.t", "table: main.t"]);
        scratch.flow(&polled(&format!("url: '{url}', password: '{PASSWORD}'"), table));
    }
    assert_eq!(scratch.next_ids(), [0; 0]);
    let rows = fill("t", "a b c d").replace("new", db.pick(["done", "new", "new"]));
    let restored = beside(db, "restored", &format!("CREATE TABLE t ({COLUMNS}); {rows}"));
    scratch.flow(&polled(&restored, "table: t"));
    assert_eq!(scratch.next_ids(), [4]);
}

fn a_new_type_of_cursor_repeats_nothing(db: &Db) {
    db.create("id int PRIMARY KEY, changed date");
    let scratch = db.polling("table: t, cursor: changed");
    assert_eq!(db.after(&scratch, "INSERT INTO t VALUES (1, '2026-03-01')"), [1]);
    db.sql(db.pick([
        "",
        "ALTER TABLE t ALTER changed TYPE timestamp",
        "ALTER TABLE t MODIFY changed datetime",
    ]));
    assert_eq!(db.after(&scratch, "INSERT INTO t VALUES (2, '2026-03-02')"), [2]);
}
