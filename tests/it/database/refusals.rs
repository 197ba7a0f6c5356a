//! What a table refuses is blamed on the right thing, and what it takes is not changed.

use super::fed;
use super::servers::{Db, PASSWORD};
use crate::support::Scratch;

const JSONL: &str = "table: t, reader: {format: jsonl}";

test_on!(
    all:
    an_upsert_of_some_fields_needs_no_value_for_the_others,
    lineage_says_sent_only_if_a_row_was_written,
);
test_on!(
    [sqlite]:
    sqlite_stores_a_value_as_it_is_or_refuses_it,
    loading_keeps_to_the_engines_threads,
);
test_on!(
    [mariadb, mysql]:
    a_number_is_not_taken_for_the_place_of_a_label,
    mysql_blames_a_row_only_for_its_own_fault,
);
test_on!(
    [postgres]:
    postgres_blames_a_row_only_for_its_own_fault,
    a_procedure_takes_values_and_gives_a_result,
    an_upsert_leaves_an_identity_column_alone,
);
test_on!(
    servers:
    a_missing_right_holds_the_queue_unless_a_flowfile_names_the_table,
    a_write_that_times_out_is_applied_once,
);

/// Waits until a load has met a transient error with `words`, and has lost nothing by it.
fn waits(service: &str, text: &str, words: &str) {
    let scratch = Scratch::with_flow(&fed(service, "PutDatabaseRecord", JSONL));
    scratch.write("in/a", text);
    let mut engine = scratch.start(&[]);
    engine.until(|| {
        scratch.read(".stderr").contains("trying again")
            || scratch.has("failure")
            || scratch.has("out")
    });
    scratch.took_all();
    assert!(engine.log().contains(words), "{}", engine.log());
}

fn an_upsert_of_some_fields_needs_no_value_for_the_others(db: &Db) {
    db.create("id int PRIMARY KEY, name varchar(20) NOT NULL, n int CHECK (n >= 0)");
    db.sql("INSERT INTO t VALUES (1, 'ann', 1), (2, 'bob', 1), (3, 'cy', 1)");
    let lines = r#"{"id": 1, "n": 2}
{"id": 7, "n": 2}
{"id": 2, "n": 1}
{"id": 3, "n": -1}
{"id": 4, "name": "di"}
{"id": 4, "n": 5}
{"id": 1, "n": 3}
"#;
    assert_eq!(db.put(&format!("{JSONL}, mode: upsert"), lines).invalid_lines(), [2, 4]);
    db.put(&format!("{JSONL}, mode: insert_ignore"), r#"{"id": 1, "n": 9}"#).took_all();
    assert_eq!(db.sql("SELECT * FROM t ORDER BY id"), ["1|ann|3", "2|bob|1", "3|cy|1", "4|di|5"]);
}

fn lineage_says_sent_only_if_a_row_was_written(db: &Db) {
    db.create("id int CHECK (id > 0)");
    for (text, is_sent) in [("{\"id\": 0}\n", false), ("{\"id\": 0}\n{\"id\": 1}\n", true)] {
        let lineage = db.put(JSONL, text).run(["lineage", "--attr", "filename=a"]).exits(0).stdout;
        assert_eq!(lineage.contains("database:main"), is_sent, "{lineage}");
    }
}

fn sqlite_stores_a_value_as_it_is_or_refuses_it(db: &Db) {
    db.create("s string, u uuid, n integer, d numeric, r real");
    let lines = r#"{"s": "  a b  ", "u": " x"}
{"s": "", "u": ""}
{"s": "007"}
{"u": "1e5"}
{"n": 9223372036854775809}
{"d": 12345678901234567890}
{"s": "7", "u": "1.50", "n": 9223372036854775807, "r": 10000000000000000000000}
"#;
    assert_eq!(db.put(JSONL, lines).invalid_lines(), [3, 4, 5, 6]);
    let rows = ["  a b  | x|NULL|NULL", "||NULL|NULL", "7|1.5|9223372036854775807|1e22"];
    assert_eq!(db.sql("SELECT s, u, n, r FROM t"), rows);
}

fn loading_keeps_to_the_engines_threads(db: &Db) {
    db.create("id int, filler text");
    let scratch = Scratch::with_flow(&fed(&db.service(), "PutDatabaseRecord", JSONL));
    scratch.write("in/a", format!("{{\"filler\": \"{}\"}}\n", "x".repeat(1000)).repeat(2000));
    // As if the machine had that many cores.
    let mut command = scratch.command();
    command.args(["run", "flow.yaml", "--threads", "1"]).env("RAYON_NUM_THREADS", "40");
    let mut engine = scratch.spawn(&mut command);
    engine.until(|| scratch.has("out/a"));
    let threads = std::fs::read_dir(format!("/proc/{}/task", engine.id())).unwrap().count();
    assert!(threads < 40, "{threads} threads");
}

fn a_number_is_not_taken_for_the_place_of_a_label(db: &Db) {
    db.create("e enum('2', '1', 'x'), s set('a', 'b', '8')");
    let lines =
        "{\"e\": \"3\"}\n{\"e\": 1, \"s\": \"a,8\"}\n{\"s\": 3}\n{\"e\": \"2\", \"s\": 8}\n";
    assert_eq!(db.put(JSONL, lines).invalid_lines(), [1, 3]);
    assert_eq!(db.sql("SELECT * FROM t"), ["1|a,8", "2|8"]);
}

fn mysql_blames_a_row_only_for_its_own_fault(db: &Db) {
    db.create("id int, v varchar(9) CHARACTER SET utf8mb3");
    db.sql("CREATE VIEW small AS SELECT * FROM t WHERE id < 9 WITH CHECK OPTION");
    let lines =
        "{\"id\": 1, \"v\": \"😀\"}\n{\"id\": 9, \"v\": \"a\"}\n{\"id\": 2, \"v\": \"a\"}\n";
    assert_eq!(db.put(&JSONL.replace(" t,", " small,"), lines).invalid_lines(), [1, 2]);
    assert_eq!(db.sql("SELECT * FROM t"), ["2|a"]);
    let read_only = format!("{}, on_connect: SET SESSION TRANSACTION READ ONLY", db.service());
    waits(&read_only, lines, "READ ONLY");
    db.sql("SET GLOBAL max_prepared_stmt_count = 0");
    waits(&db.service(), lines, "max_prepared_stmt_count");
    db.sql("SET GLOBAL max_prepared_stmt_count = DEFAULT");
}

fn postgres_blames_a_row_only_for_its_own_fault(db: &Db) {
    let lines = "{\"id\": 1}\n{\"id\": 9}\n{\"id\": 2}\n";
    db.create("id int");
    db.sql(&format!(
        "CREATE ROLE clerk LOGIN PASSWORD '{PASSWORD}'; GRANT INSERT, SELECT ON t TO clerk;
         ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY small ON t USING (id < 9)"
    ));
    let clerk = db.service().replace("//app:", "//clerk:");
    let scratch = Scratch::with_flow(&fed(&clerk, "PutDatabaseRecord", JSONL));
    scratch.write("in/a", lines);
    scratch.once().exits(0);
    assert_eq!(scratch.invalid_lines(), [2]);

    for code in ["2F003", "XX000"] {
        db.create("id int");
        db.sql(&format!(
            "CREATE OR REPLACE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql
                 AS $$ BEGIN RAISE 'out of order' USING ERRCODE = '{code}'; END $$;
             CREATE TRIGGER fail BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION fail()"
        ));
        db.put(JSONL, lines).failed("a", "out of order");
    }
    db.create("id int, n int GENERATED BY DEFAULT AS IDENTITY (MAXVALUE 2)");
    waits(&db.service(), lines, "reached maximum value");
}

fn a_missing_right_holds_the_queue_unless_a_flowfile_names_the_table(db: &Db) {
    db.create("id int");
    let login = db.pick(["", "PASSWORD", "IDENTIFIED BY"]);
    db.sql(&format!("CREATE USER guest {login} '{PASSWORD}'; GRANT SELECT ON t TO guest"));
    let guest = db.service().replace("//app:", "//guest:");
    let named = Scratch::with_flow(&fed(
        &guest,
        "PutDatabaseRecord",
        "table: '${filename}', reader: {format: jsonl}",
    ));
    named.write("in/t", r#"{"id": 1}"#);
    named.once().exits(0);
    named.failed("t", "denied");

    let scratch = Scratch::with_flow(&fed(&guest, "PutDatabaseRecord", JSONL));
    scratch.write("in/a", r#"{"id": 2}"#);
    let mut engine = scratch.start(&[]);
    engine.until(|| scratch.has("failure") || scratch.run(["status"]).stdout.contains("denied"));
    db.sql("GRANT INSERT ON t TO guest");
    engine.until(|| scratch.has("failure") || scratch.has("out/a"));
    assert_eq!(db.sql("SELECT id FROM t"), ["2"]);
}

fn a_write_that_times_out_is_applied_once(db: &Db) {
    db.create("n int");
    db.sql("INSERT INTO t VALUES (0)");
    let held = db.hold("SELECT * FROM t FOR UPDATE");
    let service = format!("{}, timeout: 1s", db.service());
    let scratch = Scratch::with_flow(&fed(&service, "ExecuteSQL", "sql: UPDATE t SET n = n + 1"));
    scratch.write("in/a", "");
    let mut engine = scratch.start(&[]);
    engine.until_logged("trying again");
    held.commit();
    engine.until(|| scratch.has("out/a"));
    assert_eq!(db.sql("SELECT n FROM t FOR UPDATE"), ["1"]);
    assert!(["timeout", "max_statement_time"].iter().any(|it| engine.log().contains(it)));
}

fn a_procedure_takes_values_and_gives_a_result(db: &Db) {
    db.sql(
        "CREATE PROCEDURE twice(a numeric, INOUT b numeric, INOUT c text[], INOUT d date)
         LANGUAGE plpgsql AS $$ BEGIN b := 2 * a; c := '{x}'; END $$",
    );
    let call =
        "sql: 'CALL twice(:a, NULL, NULL, NULL)', values: {a: '1.10'}, writer: {format: jsonl}";
    let run = db.run("ExecuteSQL", call, &[("a", "")]);
    assert_eq!(run.lines("out/a"), [r#"{"b":2.20,"c":["x"],"d":null}"#]);
}

fn an_upsert_leaves_an_identity_column_alone(db: &Db) {
    db.create("id int GENERATED ALWAYS AS IDENTITY, code text UNIQUE, n int");
    for (id, n) in [(5, 1), (6, 2)] {
        let record = format!(r#"{{"id": {id}, "code": "a", "n": {n}}}"#);
        db.put(&format!("{JSONL}, mode: upsert, key: [code]"), &record).took_all();
    }
    assert_eq!(db.sql("SELECT * FROM t"), ["5|a|2"]);
}
