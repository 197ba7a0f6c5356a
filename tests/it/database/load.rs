//! PutDatabaseRecord.

use super::servers::Db;

const CSV: &str = "table: t, reader: {format: csv}";
const UPSERT: &str = "table: t, reader: {format: csv}, mode: upsert";

test_on!(
    all:
    bad_rows_go_to_invalid_and_the_rest_is_written,
    the_last_record_of_a_repeated_key_wins,
    a_field_that_a_record_lacks_leaves_its_column_alone,
    an_upsert_changes_no_row_with_another_key,
    a_file_that_does_not_suit_the_table_fails_whole,
    small_files_that_share_a_transaction_fail_alone,
    names_stay_names,
    a_header_as_a_spreadsheet_saves_it_finds_its_columns,
);
test_on!([mariadb, mysql]: an_oversized_row_is_invalid_and_a_table_without_transactions_fails);
test_on!([sqlite, postgres]: a_deferred_constraint_fails_only_the_file_that_breaks_it);
test_on!([postgres]: a_value_that_a_postgres_type_refuses_is_invalid);

fn bad_rows_go_to_invalid_and_the_rest_is_written(db: &Db) {
    let name = db.pick(["text CHECK (length(name) <= 5)", "varchar(5)", "varchar(5)"]);
    let row = |id| match id {
        1 | 700..=703 => format!("{id},ok,-1\n"),
        20 => "20,too long,1\n".into(),
        333 => "333,ok,\n".into(),
        500 => "500,ok,1.5\n".into(),
        501 => "501,ok\n".into(),
        1000 => "2,again,1\n".into(),
        _ => format!("{id},ok,1\n"),
    };
    let text = format!("id,name,qty\n{}", (1..=1000).map(row).collect::<String>());
    for (properties, bad) in [(CSV, 10), (UPSERT, 9)] {
        db.create(&format!("id int PRIMARY KEY, name {name}, qty int NOT NULL CHECK (qty >= 0)"));
        let run = db.put(properties, &text);
        assert_eq!(run.invalid_lines(), [2, 21, 334, 501, 502, 701, 702, 703, 704, 1001][..bad]);
        assert_eq!(db.sql("SELECT count(*), sum(qty) FROM t"), ["990|990"]);
        let rejects = run.records("invalid/a");
        assert_eq!(rejects[2]["raw"], "333,ok,");
        assert!(rejects[2]["reason"].as_str().unwrap().contains("qty"), "{}", rejects[2]);
        assert_eq!(rejects[3]["reason"], "`qty` is `1.5`, which is not of type `int`");
    }
    assert_eq!(db.sql("SELECT name FROM t WHERE id = 2"), ["again"]);

    db.sql("DELETE FROM t");
    db.put(&format!("{CSV}, max_invalid: 9"), &text).failed("a", "more than 9 records are invalid");
    assert_eq!(db.sql("SELECT count(*) FROM t"), ["0"]);
}

fn the_last_record_of_a_repeated_key_wins(db: &Db) {
    db.create("a int, b varchar(9), n int CHECK (n >= 0), PRIMARY KEY (a, b)");
    let rows: String = (0..900).map(|n| format!("{:01$},x,{n}\n", n % 3, 1 + n % 2)).collect();
    let run = db.put(UPSERT, &format!("a,b,n\n{rows}2,x,-1\n,x,5\n"));
    assert_eq!(run.invalid_lines(), [902, 903]);
    assert_eq!(db.sql("SELECT a, n FROM t ORDER BY a"), ["0|897", "1|898", "2|899"]);

    db.put(&format!("{CSV}, mode: insert_ignore"), "a,b,n\n0,x,1\n3,x,2\n3,x,3\n").took_all();
    assert_eq!(db.sql("SELECT a, n FROM t ORDER BY a"), ["0|897", "1|898", "2|899", "3|2"]);
}

fn a_field_that_a_record_lacks_leaves_its_column_alone(db: &Db) {
    db.create("id int PRIMARY KEY, a int DEFAULT 7, b int");
    let lines = r#"{"id": 1, "a": 1}
{"id": 2, "b": 2}
{"b": 3, "a": 3, "id": 1}
{"id": 1, "a": 4}
{"id": 3, "a": null}
{"id": 4, "c": 1}
{"id": 2}
"#;
    let run = db.put("table: t, reader: {format: jsonl}, mode: upsert", lines);
    assert_eq!(run.invalid_lines(), [6]);
    assert_eq!(db.sql("SELECT * FROM t ORDER BY id"), ["1|4|3", "2|7|2", "3|NULL|NULL"]);
}

fn an_upsert_changes_no_row_with_another_key(db: &Db) {
    db.create("id int PRIMARY KEY, mail varchar(20) UNIQUE, n int");
    assert_eq!(db.put(UPSERT, "id,mail,n\n1,a,1\n2,a,2\n3,b,3\n3,c,4\n").invalid_lines(), [3]);
    db.put(&format!("{UPSERT}, key: [mail]"), "id,mail,n\n9,c,5\n").took_all();
    assert_eq!(db.sql("SELECT * FROM t ORDER BY id"), ["1|a|1", "9|c|5"]);
    db.put(&format!("{UPSERT}, key: [n]"), "id,n\n5,5\n").failed("a", "no unique index on `n`");
}

fn a_file_that_does_not_suit_the_table_fails_whole(db: &Db) {
    db.create("id int PRIMARY KEY, amount int");
    db.put(CSV, "id,amuont\n1,2\n").failed("a", "no column `amuont` (did you mean `amount`?)");
    db.put(UPSERT, "amount\n2\n").failed("a", "no field for `id`");
    db.put("table: absent, reader: {format: csv}", "id\n1\n").failed("a", "absent");
    db.put(&format!("{CSV}, other_fields: ignore"), "id,note\n1,x\n").took_all();
    db.put(CSV, "").took_all();
    assert_eq!(db.sql("SELECT * FROM t"), ["1|NULL"]);
}

fn small_files_that_share_a_transaction_fail_alone(db: &Db) {
    db.create("id int PRIMARY KEY");
    let text = |n| if n % 10 == 5 { format!("id\n{n}\n0\n") } else { format!("id\n{n}\n") };
    let files: Vec<_> = (0..40).map(|n| (format!("{n:02}"), text(n))).collect();
    let files: Vec<_> = files.iter().map(|(name, text)| (&name[..], &text[..])).collect();
    let run = db.run("PutDatabaseRecord", &format!("{CSV}, max_invalid: 0"), &files);
    assert_eq!(run.files("failure"), ["05", "15", "25", "35"]);
    assert_eq!(db.sql("SELECT count(*), sum(id) FROM t"), ["36|700"]);
}

fn names_stay_names(db: &Db) {
    db.create("id int PRIMARY KEY");
    db.sql("INSERT INTO t VALUES (1)");
    let odd = "x.\"`; DROP TABLE t; --";
    let (quoted, ticked) = (r#""x.""`; DROP TABLE t; --""#, "`x.\"``; DROP TABLE t; --`");
    let table = db.pick([quoted, quoted, ticked]);
    let columns = db.pick([
        r#""select" int, ":a?" text"#,
        r#""select" int, ":a?" text"#,
        "`select` int, `:a?` text",
    ]);
    db.sql(&format!("CREATE TABLE {table} ({columns})"));
    let schema = db.pick(["main", "public", "main"]);
    let properties = format!("table: '{schema}.${{filename}}', reader: {{format: csv}}");
    db.run("PutDatabaseRecord", &properties, &[(odd, "select,:a?\n1,); DROP TABLE t\n")]);
    assert_eq!(db.sql(&format!("SELECT * FROM {table}")), ["1|); DROP TABLE t"]);
    let properties = "table: '${filename}', reader: {format: csv}";
    let name = format!("{schema}.t");
    db.run("PutDatabaseRecord", properties, &[(&name, "id\n99\n")]).failed(&name, &name);
    assert_eq!(db.sql("SELECT id FROM t"), ["1"]);
}

fn a_header_as_a_spreadsheet_saves_it_finds_its_columns(db: &Db) {
    db.create("order_id int, is_paid boolean, twice int GENERATED ALWAYS AS (order_id * 2) STORED");
    db.put(CSV, "\u{feff}Order ID,Is Paid,Twice\r\n 1 ,TRUE,0\r\n2.0,,0\r\n\r\n").took_all();
    let paid = db.pick(["1|1|2", "1|t|2", "1|1|2"]);
    assert_eq!(db.sql("SELECT * FROM t ORDER BY 1"), [paid, "2|NULL|4"]);
}

fn an_oversized_row_is_invalid_and_a_table_without_transactions_fails(db: &Db) {
    db.create("id int, body longtext");
    let text = format!("id,body\n1,a\n2,{}\n3,c\n", "x".repeat(1 << 20));
    assert_eq!(
        db.put(&CSV.replace("csv", "csv, max_record_size: 2 MiB"), &text).invalid_lines(),
        [3]
    );
    db.sql("ALTER TABLE t ENGINE = MyISAM");
    db.put(CSV, "id\n1\n").failed("a", "has no transactions");
}

fn a_deferred_constraint_fails_only_the_file_that_breaks_it(db: &Db) {
    db.create("id int PRIMARY KEY, boss int REFERENCES t (id) DEFERRABLE INITIALLY DEFERRED");
    let files = [("a", "1,2\n2,"), ("b", "3,1"), ("c", "4,77"), ("d", "5,1")];
    let files = files.map(|(name, rows)| (name, format!("id,boss\n{rows}\n")));
    let run = db.run("PutDatabaseRecord", CSV, &files.each_ref().map(|it| (it.0, &it.1[..])));
    assert_eq!(run.files("failure"), ["c"]);
    assert_eq!(db.sql("SELECT id FROM t ORDER BY id"), ["1", "2", "3", "5"]);
}

fn a_value_that_a_postgres_type_refuses_is_invalid(db: &Db) {
    db.sql("CREATE DOMAIN code AS varchar(2)");
    db.create("a code, b code[], c char(2), d tsvector");
    let text = "a,b,c,d\nabc,,,\n,{abc},,\n,,abc,\n,,,'\n,,a\0,\nab,{ab},ab,ab\n";
    assert_eq!(db.put(CSV, text).invalid_lines(), [2, 3, 4, 5, 6]);
}
