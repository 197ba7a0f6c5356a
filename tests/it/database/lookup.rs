//! LookupRecord with a table in a database.

use super::servers::{Db, Kind};
use crate::lookup::{JSONL, flow};
use crate::support::Scratch;

test_on!(all:
    many_keys_keep_their_order,
    whole_numbers_match_as_numbers,
    decimals_match_exactly,
    text_matches_by_the_columns_collation,
    dates_match_as_dates,
    names_and_keys_stay_text,
    column_types_reach_a_typed_writer,
    flowfiles_wait_for_a_missing_table_and_a_repeated_key,
    large_rows_are_read_in_parts,
);
test_on!(servers: padding_does_not_count, times_match_as_times, labels_match_as_text, flowfiles_wait_while_the_server_is_down);
test_on!([postgres, mariadb]: uuids_match_in_any_case);
test_on!([postgres]: a_key_that_only_the_server_refuses_is_unmatched, a_row_that_fails_is_invalid);
test_on!([mariadb, mysql]: a_key_outside_the_character_set_is_unmatched);
test_on!([sqlite]: a_column_without_a_type_holds_numbers_and_text);

const TABLE: &str = "service: main, table: t, key: '${.k}', column: id";

impl Db {
    fn looking_up(&self, properties: &str) -> Scratch {
        let services = format!("main: {{type: Database, properties: {{{}}}}}", self.service());
        Scratch::with_flow(&flow(&services, properties))
    }

    /// Looks up keys in a table whose `id` has the type `ty`, and holds the `rows` of `id` and `v`.
    /// Each key comes with the `v` that it must find, or with empty text.
    #[track_caller]
    fn finds(&self, ty: &str, rows: &str, expected: &[(&str, &str)]) {
        self.create(&format!("id {ty}, v text"));
        self.sql(&format!("INSERT INTO t VALUES {rows}, (NULL, 'null')"));
        let scratch = self.looking_up(&format!("{JSONL}, {TABLE}, add: [v]"));
        scratch.give_keys("a", expected.iter().map(|(key, _)| *key));
        scratch.once().exits(0);
        scratch.took_all();
        let (missing, found): (Vec<_>, Vec<_>) =
            expected.iter().copied().partition(|it| it.1.is_empty());
        let [keys, values] = ["k", "v"].map(|field| scratch.column("success/a", field));
        assert_eq!(Vec::from_iter(keys.iter().zip(&values).map(|(k, v)| (&**k, &**v))), found);
        assert_eq!(
            scratch.column("unmatched/a", "k"),
            Vec::from_iter(missing.iter().map(|it| it.0))
        );
    }
}

fn many_keys_keep_their_order(db: &mut Db) {
    db.create("id int PRIMARY KEY, v int");
    let rows = Vec::from_iter((0..5000).step_by(2).map(|id| format!("({id}, {})", id + 1)));
    db.sql(&format!("INSERT INTO t VALUES {}", rows.join(",")));
    let scratch = db.looking_up(&format!("{JSONL}, {TABLE}, add: [v]"));
    let keys = Vec::from_iter((0..20_000).map(|at| at * 31 % 5000));
    scratch.give_keys("a", keys.clone());
    scratch.once().exits(0);
    let (even, odd): (Vec<_>, Vec<_>) = keys.into_iter().partition(|key| key % 2 == 0);
    assert!(
        scratch.column("success/a", "v")
            == Vec::from_iter(even.iter().map(|it| (it + 1).to_string()))
    );
    assert!(scratch.column("unmatched/a", "k") == Vec::from_iter(odd.iter().map(i32::to_string)));
}

fn whole_numbers_match_as_numbers(db: &mut Db) {
    let unfit =
        ["abc", "7abc", "7.4", "", "99999999999", "99999999999999999999999999999999999999999"];
    let mut expected = vec![("7", "seven"), ("007", "seven"), ("7.0", "seven"), ("0", "zero")];
    expected.extend(unfit.map(|key| (key, "")));
    db.finds("int", "(0, 'zero'), (7, 'seven'), (2147483647, 'most')", &expected);
    let expected =
        [("9007199254740993", "odd"), ("9007199254740992", ""), ("9223372036854775808", "")];
    db.finds("bigint", "(9007199254740993, 'odd'), (9223372036854775807, 'most')", &expected);
}

fn decimals_match_exactly(db: &mut Db) {
    let mut expected = vec![("1.5", "a"), ("1.500", "a"), ("15e-1", "a")];
    expected.extend(["1.504", "1000", "1e70", "NaN", "x"].map(|key| (key, "")));
    db.finds("decimal(5,2)", "(1.50, 'a'), (999.99, 'most'), (0, 'zero')", &expected);
    if db.kind != Kind::Sqlite {
        let expected = [("12345678901234567890.01", "a"), ("12345678901234567890.02", "")];
        db.finds("decimal(30,2)", "(12345678901234567890.01, 'a')", &expected);
    }
}

fn text_matches_by_the_columns_collation(db: &mut Db) {
    let rows = "('Ada', 'a'), ('007', 'b'), ('', 'empty')";
    if db.kind == Kind::Postgres {
        db.sql("DROP EXTENSION IF EXISTS citext CASCADE; CREATE EXTENSION citext");
    }
    let loose = db.pick(["text COLLATE NOCASE", "citext", "varchar(3) COLLATE utf8mb4_unicode_ci"]);
    let expected =
        [("ada", "a"), ("ADA", "a"), ("Ada", "a"), ("Adam", ""), ("7", ""), ("", "empty")];
    db.finds(loose, rows, &expected);
    let strict = db.pick(["text", "varchar(3)", "varchar(3) COLLATE utf8mb4_bin"]);
    db.finds(strict, rows, &[("ada", ""), ("Ada", "a"), ("Adam", ""), ("x\0y", ""), ("007", "b")]);
}

fn padding_does_not_count(db: &mut Db) {
    db.finds("char(5)", "('ab', 'a'), ('abcde', 'b')", &[("ab", "a"), ("abcdef", ""), ("a", "")]);
}

fn dates_match_as_dates(db: &mut Db) {
    let expected = [("2024-02-29", "leap"), ("2023-02-29", ""), ("today", ""), ("03/04/2024", "")];
    db.finds("date", "('2024-02-29', 'leap'), ('2024-03-04', 'a'), ('2024-04-03', 'b')", &expected);
}

fn times_match_as_times(db: &mut Db) {
    let expected = [("10:00:00", "a"), ("10:00:00.000", "a"), ("10:00:00.4", ""), ("x", "")];
    db.finds("time", "('10:00:00', 'a'), ('00:00:00', 'b')", &expected);
    let expected = [
        ("2024-01-01T10:00:00.5Z", "a"),
        ("2024-01-01T11:00:00.500+01:00", "a"),
        ("2024-01-01T10:00:00.5004Z", ""),
    ];
    db.finds(
        db.pick(["", "timestamp(3)", "datetime(3)"]),
        "('2024-01-01 10:00:00.5', 'a')",
        &expected,
    );
}

fn labels_match_as_text(db: &mut Db) {
    if db.kind == Kind::Postgres {
        db.sql("CREATE TYPE looked_up AS ENUM ('a', 'b', '1')");
    }
    let ty = db.pick(["", "looked_up", "enum('a', 'b', '1')"]);
    let expected = [("a", "a"), ("z", ""), ("1", "one"), ("2", ""), ("", "")];
    db.finds(ty, "('a', 'a'), ('b', 'b'), ('1', 'one')", &expected);
}

fn uuids_match_in_any_case(db: &mut Db) {
    let id = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11";
    let expected = [("none", ""), (id, "a"), (&id.to_uppercase(), "a"), (&format!("{id}x"), "")];
    db.finds("uuid", &format!("('{id}', 'a')"), &expected);
}

fn a_key_that_only_the_server_refuses_is_unmatched(db: &mut Db) {
    let expected = [("10.0.0.1", "a"), ("none", ""), ("10.0.0.2/32", "b"), ("10.0.0.256", "")];
    db.finds("inet", "('10.0.0.1', 'a'), ('10.0.0.2', 'b')", &expected);
}

fn a_key_outside_the_character_set_is_unmatched(db: &mut Db) {
    let expected = [("é", "a"), ("😀", ""), ("?", "b")];
    db.finds("varchar(5) CHARACTER SET latin1", "('é', 'a'), ('?', 'b')", &expected);
}

fn a_column_without_a_type_holds_numbers_and_text(db: &mut Db) {
    db.finds(
        "",
        "(7, 'a'), ('8', 'b'), ('x', 'c')",
        &[("7", "a"), ("8", "b"), ("x", "c"), ("9", "")],
    );
}

fn a_row_that_fails_is_invalid(db: &mut Db) {
    db.create("id int");
    db.sql(
        "INSERT INTO t VALUES (0), (1), (2); CREATE VIEW halves AS SELECT id, 2 / id AS v FROM t",
    );
    let scratch =
        db.looking_up(&format!("{JSONL}, {TABLE}, add: [v]").replace("table: t", "table: halves"));
    scratch.give_keys("a", [1, 0, 2]);
    scratch.once().exits(0);
    db.sql("DROP VIEW halves");
    assert_eq!(scratch.column("success/a", "v"), ["2", "1"]);
    assert_eq!(scratch.invalid_lines(), [2]);
}

fn names_and_keys_stay_text(db: &mut Db) {
    let columns = [r#""the: key?""#, r#""a""b`c""#, "`the: key?`", r#"`a"b``c`"#];
    let [key, value] = db.pick([[0, 1], [0, 1], [2, 3]]).map(|at| columns[at]);
    db.create(&format!(
        "{key} varchar(30), {value} text, {}",
        db.pick(["j json", "j jsonb", "j json"])
    ));
    db.sql(r#"INSERT INTO t VALUES ('x'' OR ''1''=''1', 'a', '{"n": 1}'), ('y', 'b', '{"n": 2}')"#);
    let table =
        r#"service: main, table: t, key: '${.k}', column: 'the: key?', add: ['a"b`c', j.n]"#;
    let scratch = db.looking_up(&format!("{JSONL}, {table}"));
    scratch.give_keys("a", ["x' OR '1'='1", "%", "'; DROP TABLE t; --"]);
    scratch.once().exits(0);
    assert_eq!(scratch.lines("success/a"), [r#"{"k":"x' OR '1'='1","a\"b`c":"a","j":{"n":1}}"#]);
    assert_eq!(scratch.lines("unmatched/a").len(), 2);
}

fn column_types_reach_a_typed_writer(db: &mut Db) {
    db.create("id int, price decimal(10,2), day date, note text");
    db.sql("INSERT INTO t VALUES (1, 9.5, '2024-02-29', NULL)");
    let formats = "reader: {format: jsonl}, writer: {format: parquet}";
    let scratch = db.looking_up(&format!("{formats}, {TABLE}, add: [price, day, note]"));
    scratch.give_keys("a", [1]);
    scratch.once().exits(0);
    let file = std::fs::File::open(scratch.path().join("success/a")).unwrap();
    let file =
        parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder::try_new(file).unwrap();
    let types = Vec::from_iter(file.schema().fields().iter().map(|it| it.data_type().to_string()));
    assert_eq!(types, ["Int64", "Decimal128(10, 2)", "Date32", "Utf8"]);
}

fn flowfiles_wait_for_a_missing_table_and_a_repeated_key(db: &mut Db) {
    db.create("id int, other int");
    let scratch = db.looking_up(&format!("{JSONL}, {TABLE}, add: [v]"));
    scratch.give_keys("a", [1, 3]);
    scratch.give_keys("b", [1, 2]);
    let mut engine = scratch.start(&[]);
    engine.until_logged("has no column `v`");
    db.sql("DROP TABLE t; CREATE TABLE filled (id int, v int)");
    db.sql("INSERT INTO filled VALUES (1, 1), (2, 2), (2, 3); ALTER TABLE filled RENAME TO t");
    engine.until(|| scratch.has("success/a"));
    engine.until_logged("the key `2` is in the table `t` twice");
    assert!(!scratch.has("success/b"));
    db.sql("DELETE FROM t WHERE v = 2");
    engine.until(|| scratch.has("success/b"));
    assert_eq!(scratch.column("success/b", "v"), ["1", "3"]);

    db.sql("UPDATE t SET v = 4");
    scratch.give_keys("c", [1]);
    engine.until(|| scratch.has("success/c"));
    assert_eq!(scratch.column("success/c", "v"), ["4"]);
    assert_eq!(scratch.files("unmatched").len(), 1);
}

fn large_rows_are_read_in_parts(db: &mut Db) {
    db.create(db.pick(["id int, v text", "id int, v text", "id int, v mediumtext"]));
    let text = db.pick(["printf('%.500000c', 'x')", "repeat('x', 500000)", "repeat('x', 500000)"]);
    db.sql(&String::from_iter((0..20).map(|id| format!("INSERT INTO t VALUES ({id}, {text});"))));
    let scratch = db.looking_up(&format!("{JSONL}, {TABLE}, add: [v]"));
    scratch.give_keys("a", 0..20);
    scratch.once().exits(0);
    assert!(scratch.column("success/a", "v") == vec!["x".repeat(500_000); 20]);
}

fn flowfiles_wait_while_the_server_is_down(db: &mut Db) {
    db.create("id int, v int");
    db.sql("INSERT INTO t VALUES (1, 2)");
    let scratch = db.looking_up(&format!("{JSONL}, {TABLE}, add: [v]"));
    let mut engine = scratch.start(&[]);
    scratch.give_keys("a", [1]);
    engine.until(|| scratch.has("success/a"));
    db.crash();
    scratch.give_keys("b", [1]);
    engine.until_logged("database `main`");
    db.restart();
    engine.until(|| scratch.has("success/b"));
    assert!(!scratch.has("unmatched") && !scratch.has("failure"));
}
