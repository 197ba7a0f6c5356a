//! The types of a database's columns reach Parquet and Avro, and come back from them.

use std::fs::File;
use std::process::Command;

use arrow_array::RecordBatch;
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::DataType;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use super::fed;
use super::servers::{Db, Kind};
use crate::support::{Output, Scratch};

/// A column's type, a value as SQL, and the type and the value that Arrow reads from Parquet.
type Case = (&'static str, &'static str, &'static str, &'static str);

const MICROS: &str = "Timestamp(µs)";
const UTC_MICROS: &str = "Timestamp(µs, \"UTC\")";

const SQLITE: &[Case] = &[
    ("integer", "9007199254740993", "Int64", "9007199254740993"),
    ("real", "2", "Float64", "2.0"),
    ("decimal(10, 2)", "1.1", "Decimal128(10, 2)", "1.10"),
    ("numeric", "10", "Decimal128(38, 20)", "10.00000000000000000000"),
    ("varchar(9)", "'01067'", "Utf8", "01067"),
    ("boolean", "1", "Boolean", "true"),
    ("date", "'9999-12-31'", "Date32", "9999-12-31"),
    ("time", "'09:30'", "Time64(µs)", "09:30:00"),
    ("datetime", "'2024-04-03 09:30:00'", MICROS, "2024-04-03T09:30:00"),
    ("timestamptz", "'2024-04-03 09:30:00+02:00'", UTC_MICROS, "2024-04-03T07:30:00"),
    ("blob", "x'00ff'", "Binary", "00ff"),
    ("blob", "'abcd'", "Binary", "61626364"),
];

const POSTGRES: &[Case] = &[
    ("smallint", "-7", "Int16", "-7"),
    ("int", "7", "Int32", "7"),
    ("bigint", "9007199254740993", "Int64", "9007199254740993"),
    ("real", "0.1", "Float32", "0.1"),
    ("float8", "'-Infinity'", "Float64", "-inf"),
    ("numeric(10, 2)", "1.1", "Decimal128(10, 2)", "1.10"),
    ("numeric(3, -2)", "12300", "Decimal128(5, 0)", "12300"),
    ("numeric(2, 4)", "0.0012", "Decimal128(4, 4)", "0.0012"),
    ("numeric(50, 3)", "1.5", "Decimal128(38, 3)", "1.500"),
    ("numeric", "10", "Decimal128(38, 20)", "10.00000000000000000000"),
    ("price", "2.5", "Decimal128(6, 2)", "2.50"),
    ("money", "-1234.5", "Decimal128(19, 2)", "-1234.50"),
    ("boolean", "true", "Boolean", "true"),
    ("text", "'01067'", "Utf8", "01067"),
    ("date", "'9999-12-31'", "Date32", "9999-12-31"),
    ("date", "'0044-03-15 BC'", "Date32", "-0043-03-15"),
    ("date", "'12345-01-02'", "Date32", "+12345-01-02"),
    ("time", "'09:30:00.5'", "Time64(µs)", "09:30:00.500"),
    ("timetz", "'09:30+02'", "Utf8", "09:30:00+02"),
    ("timestamp", "'0001-02-03 09:30 BC'", MICROS, "0000-02-03T09:30:00"),
    ("timestamptz", "'9999-12-31 23:59:59+00'", UTC_MICROS, "9999-12-31T23:59:59"),
    ("timestamptz", "'0044-03-15 12:00+00 BC'", UTC_MICROS, "-0043-03-15T12:00:00"),
    ("interval", "'-1 mon 0.000001 s'", "Utf8", "-1 mons +00:00:00.000001"),
    (
        "uuid",
        "'6ba7b810-9dad-11d1-80b4-00c04fd430c8'",
        "FixedSizeBinary(16)",
        "6ba7b8109dad11d180b400c04fd430c8",
    ),
    ("bytea", r"'\x00ff'", "Binary", "00ff"),
    ("jsonb", r#"'{"a": 1.10}'"#, "Utf8", r#"{"a": 1.10}"#),
    ("size", "'s, m'", "Utf8", "s, m"),
    ("size[]", "'{l}'", "[Utf8]", "[l]"),
    ("int[]", "'{1,NULL}'", "[Int32]", "[1, NULL]"),
    ("int[][]", "'{{1,2},{3,4}}'", "[[Int32]]", "[[1, 2], [3, 4]]"),
    ("numeric(4, 1)[]", "'{1}'", "[Decimal128(4, 1)]", "[1.0]"),
    ("date[]", "'{2024-04-03}'", "[Date32]", "[2024-04-03]"),
];

const MYSQL: &[Case] = &[
    ("tinyint(1)", "2", "Int8", "2"),
    ("smallint unsigned", "65535", "UInt16", "65535"),
    ("mediumint", "-7", "Int32", "-7"),
    ("int unsigned", "4294967295", "UInt32", "4294967295"),
    ("bigint unsigned", "18446744073709551615", "UInt64", "18446744073709551615"),
    ("bit(9)", "257", "Int64", "257"),
    ("bit(64)", "18446744073709551615", "UInt64", "18446744073709551615"),
    ("year", "2026", "Int16", "2026"),
    ("float", "0.1", "Float32", "0.1"),
    ("double", "1e300", "Float64", "1e300"),
    ("decimal(10, 2)", "1.1", "Decimal128(10, 2)", "1.10"),
    ("decimal(6, 2) zerofill", "1.5", "Decimal128(6, 2)", "1.50"),
    ("decimal(5)", "-99999", "Decimal128(5, 0)", "-99999"),
    ("decimal(65, 30)", "1234567890.5", "Decimal128(38, 20)", "1234567890.50000000000000000000"),
    ("date", "'9999-12-31'", "Date32", "9999-12-31"),
    ("time(1)", "'09:30:00.5'", "Time64(µs)", "09:30:00.500"),
    ("datetime(6)", "'9999-12-31 23:59:59.999999'", MICROS, "9999-12-31T23:59:59.999999"),
    ("timestamp NULL", "'2024-04-03 09:30'", UTC_MICROS, "2024-04-03T04:00:00"),
    ("blob", "x'00ff'", "Binary", "00ff"),
    ("json", "'[1]'", "Utf8", "[1]"),
    ("enum('a', 'b')", "'b'", "Utf8", "b"),
];

test_on!(
    all:
    every_page_has_the_types_of_the_table,
    types_travel_with_json,
    an_empty_result_keeps_its_columns,
    every_type_goes_back_from_parquet_and_avro,
    a_row_that_the_file_cannot_hold_is_set_aside_and_the_cursor_moves_on,
    an_altered_column_keeps_the_type_of_the_earlier_files,
);
test_on!([sqlite, postgres]: rows_that_cannot_be_written_are_not_deleted);
test_on!([postgres]: a_folder_of_many_pages_is_one_table_to_duckdb_and_polars);
test_on!([sqlite]: sqlite_times_are_read_as_its_own_functions_read_them);

/// Makes a table whose row 1 has only nulls, and whose row 2 has a value of each type.
fn table_of_every_type(db: &Db) -> &'static [Case] {
    let cases = db.pick([SQLITE, POSTGRES, MYSQL]);
    if db.kind == Kind::Postgres {
        db.sql("DROP TYPE IF EXISTS size CASCADE; CREATE TYPE size AS ENUM ('s, m', 'l')");
        db.sql("DROP DOMAIN IF EXISTS price CASCADE; CREATE DOMAIN price AS numeric(6, 2)");
    }
    let columns = cases.iter().enumerate().map(|(at, case)| format!(", c{at} {}", case.0));
    db.create(&format!("id bigint PRIMARY KEY{}", columns.collect::<String>()));
    let values: String = cases.iter().map(|case| format!(", {}", case.1)).collect();
    db.sql(&format!("INSERT INTO t (id) VALUES (1); INSERT INTO t VALUES (2{values})"));
    cases
}

/// A flow that writes each page of the table `t` to a Parquet file in `out`.
fn to_parquet(db: &Db, page_size: usize, by_way_of_json: bool) -> Scratch {
    let (format, convert, connections) = match by_way_of_json {
        false => ("parquet", "", "{from: db, to: out}"),
        true => (
            "jsonl",
            "convert: {type: ConvertRecord, properties: {reader: {format: jsonl}, writer: {format: parquet}}}",
            "{from: db, to: convert}, {from: convert, to: out}",
        ),
    };
    Scratch::with_flow(&format!(
        "services:
  main: {{type: Database, properties: {{{}}}}}
processors:
  db:
    type: QueryDatabaseTable
    properties: {{service: main, table: t, page_size: {page_size}, writer: {{format: {format}}}}}
  out: {{type: PutFile, properties: {{directory: out, filename: '${{uuid}}.parquet'}}}}
  {convert}
connections: [{connections}]
",
        db.service()
    ))
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Page {
    rows: Vec<Vec<String>>,
    types: Vec<String>,
}

/// The Parquet files in `out`, in the order of their first values.
fn pages(scratch: &Scratch) -> Vec<Page> {
    let read = |name: &String| {
        let file = File::open(scratch.path().join("out").join(name)).unwrap();
        let reader = ParquetRecordBatchReaderBuilder::try_new(file).unwrap();
        let types = reader.schema().fields().iter().map(|it| type_name(it.data_type())).collect();
        let rows = reader.build().unwrap().flat_map(|batch| rows(&batch.unwrap())).collect();
        Page { rows, types }
    };
    crate::support::sorted(scratch.files("out").iter().map(read).collect())
}

fn type_name(ty: &DataType) -> String {
    match ty {
        DataType::List(element) => format!("[{}]", type_name(element.data_type())),
        other => other.to_string(),
    }
}

fn rows(batch: &RecordBatch) -> Vec<Vec<String>> {
    let options = FormatOptions::new().with_null("NULL");
    let text = |column: &arrow_array::ArrayRef, row| {
        // Arrow prints a named zone only with a database of zones.
        let column = match column.data_type() {
            DataType::Timestamp(unit, Some(_)) => {
                let data =
                    column.to_data().into_builder().data_type(DataType::Timestamp(*unit, None));
                arrow_array::make_array(data.build().unwrap())
            }
            _ => column.clone(),
        };
        ArrayFormatter::try_new(&column, &options).unwrap().value(row).to_string()
    };
    let row = |row| batch.columns().iter().map(|column| text(column, row)).collect();
    (0..batch.num_rows()).map(row).collect()
}

fn every_page_has_the_types_of_the_table(db: &Db) {
    let cases = table_of_every_type(db);
    let scratch = to_parquet(db, 1, false);
    scratch.once().exits(0);
    let [nulls, full] = <[Page; 2]>::try_from(pages(&scratch)).unwrap();
    assert_eq!(nulls.types, full.types);
    assert!(nulls.rows[0][1..].iter().all(|value| value == "NULL"), "{nulls:?}");
    for (case, at) in cases.iter().zip(1..) {
        assert_eq!((&*full.types[at], &*full.rows[0][at]), (case.2, case.3), "{}", case.0);
    }
}

fn types_travel_with_json(db: &Db) {
    let cases = table_of_every_type(db);
    let scratch = to_parquet(db, 1, true);
    scratch.once().exits(0);
    let [nulls, full] = <[Page; 2]>::try_from(pages(&scratch)).unwrap();
    assert_eq!(nulls.types, full.types);
    for (&(declared, _, ty, value), at) in cases.iter().zip(1..) {
        // Fields have one type of integer and one of float, and JSON has the server's text for money.
        let wanted = match ty {
            _ if declared == "money" => ("Utf8", "-$1,234.50"),
            "UInt64" => ("Decimal128(20, 0)", value),
            "Int8" | "Int16" | "Int32" | "UInt16" | "UInt32" => ("Int64", value),
            "[Int32]" => ("[Int64]", value),
            "[[Int32]]" => ("[[Int64]]", value),
            "Float32" => ("Float64", value),
            _ => (ty, value),
        };
        assert_eq!((&*full.types[at], &*full.rows[0][at]), wanted, "{declared}");
    }
}

fn select(db: &Db, format: &str, sql: &str) -> Scratch {
    db.run("ExecuteSQL", &format!("writer: {{format: {format}}}, sql: '{sql}'"), &[("a", "")])
}

fn an_empty_result_keeps_its_columns(db: &Db) {
    let cases = table_of_every_type(db);
    let run = select(db, "parquet", "SELECT t.*, id + 1 AS next FROM t WHERE id = 0");
    let [page] = <[Page; 1]>::try_from(pages(&run)).unwrap();
    let mut types = vec!["Int64"];
    types.extend(cases.iter().map(|case| case.2));
    // SQLite gives an expression no type.
    types.push(db.pick(["Utf8", "Int64", "Int64"]));
    assert_eq!((page.rows.len(), page.types), (0, types.iter().map(|it| it.to_string()).collect()));
}

fn every_type_goes_back_from_parquet_and_avro(db: &Db) {
    for format in ["parquet", "avro"] {
        table_of_every_type(db);
        let before = pages(&select(db, "parquet", "SELECT * FROM t ORDER BY id"));
        let scratch = select(db, format, "SELECT * FROM t");
        db.sql("DELETE FROM t");
        std::fs::rename(scratch.path().join("out/a"), scratch.path().join("in/a")).unwrap();
        let properties = format!("table: t, reader: {{format: {format}}}");
        scratch.flow(&fed(&db.service(), "PutDatabaseRecord", &properties));
        scratch.once().exits(0);
        scratch.took_all();
        assert_eq!(
            pages(&select(db, "parquet", "SELECT * FROM t ORDER BY id")),
            before,
            "{format}"
        );
    }
}

fn a_row_that_the_file_cannot_hold_is_set_aside_and_the_cursor_moves_on(db: &Db) {
    let cases: [&[(&str, &str, &str)]; 3] = [
        &[("integer", "'n/a'", "n/a"), ("date", "1712136600", "1712136600")],
        &[
            ("numeric(5, 2)", "'NaN'", "NaN"),
            ("numeric(50, 0)", "1e40", "10000000000000000000000000000000000000000"),
            ("timestamptz", "'infinity'", "infinity"),
            ("int[]", "'{{1},{2}}'", "[[1],[2]]"),
        ],
        &[("date", "'0000-00-00'", "0000-00-00"), ("time", "'100:00:00'", "100:00:00")],
    ];
    for (ty, sql, shown) in db.pick(cases) {
        db.create(&format!("id int PRIMARY KEY, odd {ty}"));
        db.sql(&format!("INSERT INTO t VALUES (1, NULL), (2, {sql}), (3, {sql}), (4, NULL)"));
        let scratch = to_parquet(db, 3, false);
        let said = scratch.once().exits(3).stdout;
        assert!(said.contains("2 row(s) of `t` cannot be written: `odd"), "{said}");
        let flow = scratch.read("flow.yaml");
        let flow = flow.replace("connections: [", "connections: [{from: db.invalid, to: bad}, ");
        let bad = "  bad: {type: PutFile, properties: {directory: invalid, filename: a}}\n  out:";
        scratch.write("flow.yaml", flow.replace("  out:", bad));
        db.sql(&format!("INSERT INTO t VALUES (5, {sql})"));
        scratch.once();
        let reports = scratch.records("invalid/a");
        let raw = reports[0]["raw"].as_str().unwrap();
        assert!(
            reports.len() == 1 && raw.starts_with(r#"{"id":5,"#) && raw.contains(shown),
            "{raw}"
        );
        let pages = pages(&scratch);
        let ids = Vec::from_iter(pages.iter().flat_map(|page| &page.rows).map(|row| &row[0]));
        assert_eq!(ids, ["1", "4"], "{ty}");
    }
}

fn an_altered_column_keeps_the_type_of_the_earlier_files(db: &Db) {
    db.create("id int PRIMARY KEY, net bigint");
    db.sql("INSERT INTO t VALUES (1, 10)");
    let scratch = to_parquet(db, 9, false);
    scratch.once().exits(0);
    db.sql("ALTER TABLE t DROP COLUMN net");
    db.sql("ALTER TABLE t ADD COLUMN net decimal(9, 2)");
    db.sql("INSERT INTO t VALUES (2, 10.5), (3, 7)");
    let said = scratch.once().exits(3).stdout;
    assert!(said.contains("which does not fit its column of type `int`"), "{said}");
    let pages = pages(&scratch);
    assert!(pages.len() == 2 && pages.iter().all(|page| page.types[1] == "Int64"), "{pages:?}");
    assert!(pages.iter().any(|page| page.rows.contains(&vec!["3".into(), "7".into()])));
}

fn rows_that_cannot_be_written_are_not_deleted(db: &Db) {
    db.create("n numeric(5, 2)");
    db.sql("INSERT INTO t VALUES (1), ('NaN')");
    select(db, "parquet", "DELETE FROM t RETURNING n").failed("a", "`n` is `NaN`");
    assert_eq!(db.sql("SELECT count(*) FROM t"), ["2"]);
}

fn sqlite_times_are_read_as_its_own_functions_read_them(db: &Db) {
    db.create("id integer PRIMARY KEY, at timestamp");
    db.sql("INSERT INTO t (at) VALUES ('2024-04-03'), ('2024-04-03T02:00:00+02:00')");
    let page = pages(&select(db, "parquet", "SELECT at FROM t")).remove(0);
    assert_eq!(page.rows, [["2024-04-03T00:00:00"]; 2]);
}

fn a_folder_of_many_pages_is_one_table_to_duckdb_and_polars(db: &Db) {
    const READ: &str = "
import duckdb, polars
rows = duckdb.sql(\"FROM 'out/*.parquet' SELECT id, n, price, day, tags ORDER BY id\").fetchall()
assert rows == polars.read_parquet('out/*.parquet').sort('id').rows()
for id, n, price, day, tags in rows:
    print(id, n and f'{n.normalize():f}', price, day, tags)
";
    db.create("id int PRIMARY KEY, n numeric, price numeric(8, 2), day date, tags int[]");
    let scratch = to_parquet(db, 1, false);
    for rows in [
        "(1, NULL, NULL, NULL, NULL), (2, 10, 10, NULL, '{}')",
        "(3, 10.5, 0.4, '9999-12-31', '{7}'), (4, 123456789012345.123456789, NULL, NULL, NULL)",
    ] {
        db.sql(&format!("INSERT INTO t VALUES {rows}"));
        scratch.once().exits(0);
    }
    let mut python = Command::new("python3");
    let printed = Output::of(python.args(["-c", READ]).current_dir(scratch.path())).exits(0).stdout;
    let table = [
        "1 None None None None",
        "2 10 10.00 None []",
        "3 10.5 0.40 9999-12-31 [7]",
        "4 123456789012345.123456789 None None None",
    ];
    assert_eq!(Vec::from_iter(printed.lines()), table);

    // The cursor can be reset without changing the types of the folder.
    scratch.run(["state", "reset", "t/db", "cursor", "--yes"]).exits(0);
    scratch.once().exits(0);
    assert_eq!(scratch.files("out").len(), 8);
    assert!(scratch.run(["state", "show"]).exits(0).stdout.contains("decimal(38,20)"));
}
