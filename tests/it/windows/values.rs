//! What the functions give, and what becomes of records that they cannot use.

use serde_json::{Value, json};

use super::{add, at, flow, records, run};
use crate::support::Scratch;

/// The values of the one window that has a record for each of these JSON texts as its field `v`.
#[track_caller]
fn values_of(ty: &str, functions: &[&str], texts: &[&str]) -> String {
    let values = Vec::from_iter(functions.iter().map(|it| format!("{it}: {{{it}: v}}"))).join(", ");
    let properties = format!(
        "reader: {{format: jsonl, fields: {{v: '{ty}'}}}}, window: {{time: t, size: 1m}}, values: {{{values}}}"
    );
    let scratch = run(&properties, texts.iter().map(|v| format!(r#"{{"t":"{}","v":{v}}}"#, at(0))));
    assert_eq!(records(&scratch, "invalid"), [Value::Null; 0]);
    let row = scratch.read("out/success");
    row.split_once(":01:00Z\",").unwrap().1.trim_end().trim_end_matches('}').replace('"', "")
}

#[test]
fn sums_are_exact_at_any_size() {
    let most = "9223372036854775807";
    assert_eq!(values_of("int", &["sum"], &[most, most]), "sum:18446744073709551614");
    assert_eq!(
        values_of("decimal", &["sum", "mean"], &["0.1", "0.20", "-0.6"]),
        "sum:-0.30,mean:-0.1"
    );
    let sum = values_of("decimal", &["sum"], &["1e60", "0.001", "1e-30", "-1e60"]);
    assert_eq!(sum, "sum:0.001000000000000000000000000001");
    let nines = "9".repeat(38);
    assert_eq!(
        values_of("decimal", &["sum"], &[&nines, &nines, "2"]),
        format!("sum:2{}", "0".repeat(38))
    );
    assert_eq!(values_of("float", &["sum"], &["1e100", "0.1", "0.2", "-1e100"]), "sum:0.3");
    let odd = ["1", "\"inf\"", "\"NaN\"", "\"-inf\""];
    assert_eq!(values_of("float", &["sum", "min", "max"], &odd), "sum:NaN,min:-inf,max:NaN");
}

#[test]
fn values_compare_by_their_type() {
    let functions = ["min", "max", "distinct"];
    let numbers = ["10", "9", "9.0", "0.9e1", "1e1"];
    assert_eq!(values_of("decimal", &functions, &numbers), "min:9,max:10,distinct:2");
    assert_eq!(values_of("string", &functions, &["\"10\"", "\"9\""]), "min:10,max:9,distinct:2");
    let times =
        ["\"2020-01-01T01:00:00+02:00\"", "\"2020-01-01T00:00:00Z\"", "\"2019-12-31T23:00:00Z\""];
    let expected = "min:2020-01-01T01:00:00+02:00,max:2020-01-01T00:00:00Z,distinct:2";
    assert_eq!(values_of("timestamp", &functions, &times), expected);
    let nothing = values_of("int?", &["count", "sum", "mean", "last", "distinct"], &["null"]);
    assert_eq!(nothing, "count:0,sum:null,mean:null,last:null,distinct:0");
}

#[test]
fn groups_differ_exactly_where_their_values_do() {
    let long = "x".repeat(5000);
    let keys = [
        json!(["a", "bc"]),
        json!(["ab", "c"]),
        json!(["", null]),
        json!([null, ""]),
        json!([long, 1]),
        json!([long, 1.0]),
        json!([long.clone() + "y", 1]),
    ];
    let lines = keys.map(|key| json!({"t": at(0), "a": key[0], "b": key[1]}));
    let properties =
        "reader: {format: jsonl}, by: [a, b], window: {time: t, size: 1m}, values: {n: count}";
    let rows = records(&run(properties, lines), "success");
    let merged = Vec::from_iter(rows.iter().filter(|row| row["n"] != 1));
    assert_eq!((rows.len(), merged.len()), (6, 1));
    assert_eq!((&merged[0]["a"], &merged[0]["n"]), (&json!(long), &json!(2)));
}

#[test]
fn a_record_that_cannot_be_used_is_invalid_and_counts_nowhere() {
    let properties =
        "reader: {format: jsonl}, window: {time: t, size: 1m}, values: {n: count, sum: {sum: v}}";
    let line = |time: &str, value: &str| format!(r#"{{"t":{time},"v":{value}}}"#);
    let now = format!("\"{}\"", at(0));
    let bad = [
        (line("null", "1"), "`t` has no value"),
        (line("\"2020-01-01T00:00:00\"", "1"), "give the reader `fields: {t: datetime}`"),
        (line("\"1 May\"", "1"), "not a timestamp"),
        (line("1577836800000", "1"), "`${.t:toInstant()}` if it counts milliseconds"),
        (line(&format!("\"{}\"", at(200)), "\"many\""), "not a number"),
        (line(&now, "1e-999999999"), "more than 400 digits"),
        ("{".into(), ""),
    ];
    let scratch = run(properties, bad.iter().map(|it| it.0.clone()).chain([line(&now, "\"2\"")]));
    let invalid = records(&scratch, "invalid");
    assert_eq!(invalid.len(), bad.len());
    for (report, (raw, words)) in invalid.iter().zip(bad) {
        assert!(
            report["raw"] == raw && report["reason"].as_str().unwrap().contains(words),
            "{report}"
        );
    }
    let row = json!({"window_start": at(0), "window_end": at(60), "n": 1, "sum": 2});
    assert_eq!(records(&scratch, "success"), [row]);
}

#[test]
fn a_file_that_fails_half_way_leaves_no_trace() {
    let properties =
        "reader: {format: csv}, by: [g], window: {time: t, size: 1m}, values: {n: {distinct: g}}";
    let uncut = flow(properties, 1)
        .replace("SplitText, properties: {lines: 1}", "UpdateAttribute, properties: {set: {a: b}}");
    let scratch = Scratch::with_flow(&uncut);
    let rows: String = (0..50_000).map(|n| format!("{},{n}\n", at(n))).collect();
    scratch.write("in/a", [b"t,g\n", rows.as_bytes(), b"\xff,\xff\n"].concat());
    scratch.write("in/b", format!("t,g\n{},0\n", at(0)));
    scratch.once();
    assert_eq!(scratch.count("t/sum.failure"), 1);
    assert_eq!(scratch.files("out"), ["success"]);
    assert_eq!(records(&scratch, "success").len(), 1);
}

/// With `late` left unconnected, and the results in Parquet.
const TYPED: &str = "processors:
  read: {type: GetFile, properties: {directory: in}}
  sum:
    type: AggregateRecord
    properties:
      reader: {format: csv, fields: {day: date, shop: int, price: 'decimal(38,2)'}}
      writer: {format: parquet}
      by: [shop]
      window: {time: day, size: 1d}
      values: {n: count, total: {sum: price}, mean: {mean: price}}
  save: {type: PutFile, properties: {directory: out}}
connections:
  - {from: read, to: sum}
  - {from: sum, to: save}
";

/// The types of its columns, and the number of its rows.
fn only_parquet_file(scratch: &Scratch) -> (Vec<String>, i64) {
    let [name] = &scratch.files("out")[..] else { panic!("{:?}", scratch.files("out")) };
    let file = std::fs::File::open(scratch.path().join("out").join(name)).unwrap();
    let reader =
        parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder::try_new(file).unwrap();
    let types = reader.schema().fields().iter().map(|it| it.data_type().to_string());
    (types.collect(), reader.metadata().file_metadata().num_rows())
}

#[test]
fn the_types_of_a_parquet_input_need_no_declaration() {
    let scratch = Scratch::with_flow(
        "processors:
  read: {type: GetFile, properties: {directory: in}}
  sum:
    type: AggregateRecord
    properties:
      reader: {format: parquet}
      writer: {format: parquet}
      by: [day]
      window: {time: t, size: 1m}
      values: {total: {sum: price}, last: {last: price}, none: {first: n}}
  save: {type: PutFile, properties: {directory: out}}
connections:
  - {from: read, to: sum}
  - {from: sum, to: save}
",
    );
    let maker = Scratch::with_flow(
        "processors:
  read: {type: GetFile, properties: {directory: in}}
  convert:
    type: ConvertRecord
    properties:
      reader: {format: csv, fields: {t: timestamp, day: date, price: 'decimal(10,2)', n: 'int?'}}
      writer: {format: parquet}
  save: {type: PutFile, properties: {directory: out}}
connections:
  - {from: read, to: convert}
  - {from: convert, to: save}
",
    );
    add(&maker, ["t,day,price,n".to_owned(), format!("{},2020-01-01,2.50,", at(0))]);
    maker.once().exits(0);
    let made = maker.path().join("out").join(&maker.files("out")[0]);
    scratch.write("in/a", std::fs::read(made).unwrap());
    scratch.once().exits(0);
    let time = "Timestamp(µs, \"UTC\")";
    let (types, _) = only_parquet_file(&scratch);
    assert_eq!(types, ["Date32", time, time, "Decimal128(38, 2)", "Decimal128(10, 2)", "Int64"]);
}

#[test]
fn parquet_gets_the_types_and_a_sum_that_it_cannot_hold_is_kept() {
    let scratch = Scratch::with_flow(TYPED);
    let huge = format!("2020-01-01,2,{}", "9".repeat(36));
    add(&scratch, ["day,shop,price", "2020-01-01,1,2.50", &huge, &huge]);
    scratch.once();
    let (types, rows) = only_parquet_file(&scratch);
    let time = "Timestamp(µs)";
    assert_eq!(types, ["Int64", time, time, "Int64", "Decimal128(38, 2)", "Float64"]);
    assert_eq!(rows, 1);
    scratch.run(["queue", "export", "t/sum.failure", "dead"]).exits(0);
    let letter = scratch.read(&format!("dead/{}", scratch.files("dead")[0]));
    assert!(letter.contains(&format!("\"total\":1{}8", "9".repeat(35))), "{letter}");
}

#[test]
fn a_late_record_is_a_dead_letter_that_can_be_requeued() {
    let scratch = Scratch::with_flow(&TYPED.replace("parquet", "csv, columns: [shop, n]"));
    add(&scratch, ["day,shop,price", "2020-01-01,1,1", "2020-01-03,1,1", "2020-01-01,7,1"]);
    let output = scratch.once();
    assert!(output.stderr.contains("line 4: the record is late"), "{output:?}");
    scratch.run(["state", "reset", "t/sum", "--yes"]).exits(0);
    scratch.run(["queue", "requeue", "t/sum.failure"]).exits(0);
    scratch.once().exits(0);
    let files = scratch.files("out");
    assert!(
        files.iter().any(|name| scratch.read(&format!("out/{name}")) == "shop,n\n7,1\n"),
        "{files:?}"
    );
}

#[test]
fn the_writers_columns_do_not_cut_late_records() {
    let properties = "reader: {format: jsonl}, window: {time: t, size: 1m}, values: {n: count}";
    let scratch = Scratch::with_flow(
        &flow(properties, 10)
            .replace("writer: {format: jsonl", "writer: {format: csv, columns: [n]"),
    );
    add(&scratch, [0, 100, 1].map(|second| json!({"t": at(second), "note": "x"})));
    scratch.once().exits(0);
    assert_eq!(scratch.read("out/late"), format!("t,note\n{},x\n", at(1)));
}

#[test]
fn an_empty_cell_is_null_but_an_empty_string_is_a_value() {
    let counted = |format: &str, lines: &[String]| {
        let properties = format!(
            "reader: {{format: {format}}}, window: {{time: t, size: 1m}},
             values: {{n: {{count: v}}, kinds: {{distinct: v}}, first: {{first: v}}}}"
        );
        let row = &records(&run(&properties, lines), "success")[0];
        json!([row["n"], row["kinds"], row["first"]])
    };
    let cells = ["t,v".into(), format!("{},", at(0)), format!("{},x", at(1))];
    assert_eq!(counted("csv", &cells), json!([1, 1, "x"]));
    let strings = ["", "x"].map(|v| json!({"t": at(0), "v": v}).to_string());
    assert_eq!(counted("jsonl", &strings), json!([2, 2, ""]));
}
