//! ExecuteSQL.

use super::fed;
use super::servers::{Db, Kind};
use crate::support::Scratch;

const JSONL: &str = "writer: {format: jsonl}";

test_on!(
    all:
    attributes_are_bound_and_never_read_as_sql,
    a_list_of_statements_is_one_transaction,
    it_counts_rows_and_names_the_database_in_lineage,
    a_result_is_written_in_any_format,
);

fn attributes_are_bound_and_never_read_as_sql(db: &Db) {
    db.create("id int, name varchar(40)");
    db.sql("INSERT INTO t VALUES (1, 'O''Neil'), (2, 'other'), (3, 'O''Neil')");
    let sql = "SELECT id, ':name' AS text /* :no */ FROM t WHERE name = :name AND id > :size \
               AND :name <> '' ORDER BY id DESC; -- :nor this";
    let properties = format!(
        "{JSONL}, sql: \"{sql}\", values: {{name: '${{filename}}', size: '${{fileSize}}'}}"
    );
    let run = db.run("ExecuteSQL", &properties, &[("O'Neil", ""), ("' OR 1=1 --", "")]);
    assert_eq!(
        run.lines("out/O'Neil"),
        [r#"{"id":3,"text":":name"}"#, r#"{"id":1,"text":":name"}"#]
    );
    assert_eq!(run.read("out/' OR 1=1 --"), "");

    let run = |sql: &str| db.run("ExecuteSQL", &format!("{JSONL}, sql: \"{sql}\""), &[("a", "")]);
    run("SELECT absent FROM t").failed("a", "absent");
    run("SELECT id, id FROM t").failed("a", "needs an `AS`");
    if db.kind == Kind::Postgres {
        let sql = "WITH gone AS (DELETE FROM t WHERE id > :id::int RETURNING id) \
                   SELECT count(*) AS n, $$:x$$ AS a, E'\\\\':y' AS b, (ARRAY[1,2])[1:count(*)] AS c FROM gone";
        let properties = format!("{JSONL}, sql: \"{sql}\", values: {{id: 2}}");
        let run = db.run("ExecuteSQL", &properties, &[("a", "")]);
        assert_eq!(run.lines("out/a"), [r#"{"n":1,"a":":x","b":"':y","c":[1]}"#]);
    }
}

fn a_list_of_statements_is_one_transaction(db: &Db) {
    db.create("id int CHECK (id < 100), at_time timestamp NULL");
    let properties = "sql: ['INSERT INTO t VALUES (:n, :time)', 'UPDATE t SET id = id * 10 WHERE id = :n'], \
        values: {n: '${filename:toNumber()}', time: '${file.modified}'}";
    let run = db.run("ExecuteSQL", properties, &[("1", "kept"), ("11", ""), ("2", "")]);
    assert_eq!(db.sql("SELECT id FROM t WHERE at_time > '2020-01-01' ORDER BY id"), ["10", "20"]);
    assert_eq!((run.read("out/1"), run.files("failure")), ("kept".into(), vec!["11".into()]));
}

fn it_counts_rows_and_names_the_database_in_lineage(db: &Db) {
    db.create("id int");
    db.sql("INSERT INTO t VALUES (10), (20)");
    for (sql, count) in [("UPDATE t SET id = id + 1", "2"), ("SELECT * FROM t WHERE id = 11", "1")]
    {
        let flow = fed(&db.service(), "ExecuteSQL", &format!("sql: '{sql}'"));
        let named = "directory: out, filename: '${executesql.row.count}'";
        let scratch = Scratch::with_flow(&flow.replace("directory: out", named));
        scratch.write("in/a", "");
        scratch.once().exits(0);
        assert_eq!(scratch.files("out"), [count]);
        let lineage = scratch.run(["lineage", "--attr", "filename=a"]).exits(0).stdout;
        assert!(lineage.contains("database:main"), "{lineage}");
    }
}

fn a_result_is_written_in_any_format(db: &Db) {
    db.create("id int, name varchar(9)");
    db.sql("INSERT INTO t VALUES (1, 'a,b'), (2, NULL)");
    let select = |format: &str, end: &str| {
        let properties = format!("writer: {{format: {format}}}, sql: 'SELECT * FROM t {end}'");
        db.run("ExecuteSQL", &properties, &[("a", "")])
    };
    assert_eq!(select("csv", "ORDER BY id").read("out/a"), "id,name\n1,\"a,b\"\n2,\n");
    assert_eq!(select("csv", "WHERE id = 0").read("out/a"), "id,name\n");
    for format in ["avro", "parquet"] {
        let scratch = select(format, "");
        db.sql("DELETE FROM t");
        std::fs::rename(scratch.path().join("out/a"), scratch.path().join("in/b")).unwrap();
        let properties = format!("table: t, reader: {{format: {format}}}");
        scratch.flow(&fed(&db.service(), "PutDatabaseRecord", &properties));
        scratch.once().exits(0);
        assert_eq!(db.sql("SELECT * FROM t ORDER BY id"), ["1|a,b", "2|NULL"]);
    }
}
