//! The files that one writer makes over time read as one table.

use std::process::Command;

use serde_json::{Value, json};

use super::{Step, flow};
use crate::support::{Output, json_lines, repo};

/// Feeds each of `batches` in a run of its own, so that only the writer's state joins them.
fn written(steps: &[(&str, &str)], batches: &[&str]) -> Step {
    let step = Step::of(
        &flow(steps, &["success"], "${filename}.parquet"),
        &[("0", batches[0].as_bytes())],
    );
    for (number, batch) in batches.iter().enumerate().skip(1) {
        step.feed(&[(&number.to_string(), batch.as_bytes())]);
    }
    step
}

fn converted(reader: &str, batches: &[&str]) -> Step {
    let properties = format!("reader: {{{reader}}}, writer: {{format: parquet}}");
    written(&[("ConvertRecord", &properties)], batches)
}

/// The folder as DuckDB and Polars read it.
fn table(step: &Step) -> Value {
    let mut python = Command::new("python3");
    python.arg(repo("tests/it/record/tables.py")).arg(step.0.path().join("success"));
    Output::of(&mut python).exits(0).json()
}

/// One of the files as our own reader reads it.
fn records(step: &Step, name: &str) -> Vec<Value> {
    let file = std::fs::read(step.0.path().join(format!("success/{name}.parquet"))).unwrap();
    json_lines(&super::read("format: parquet", &[("f", &file)]).whole("f"))
}

#[test]
fn a_value_that_earlier_files_cannot_hold_is_invalid() {
    let step = converted(
        "format: jsonl",
        &[r#"{"v":10}"#, "{\"v\":10.5}\n{\"v\":7.0}\n{\"v\":\"01067\"}"],
    );
    step.rejects(
        "1",
        &[
            (
                1,
                r#"{"v":10.5}"#,
                "`v` is `10.5`, which does not fit its column of type `int`; the writer keeps",
            ),
            (3, r#"{"v":"01067"}"#, "declare the field in the reader's `fields`"),
        ],
    );
    assert_eq!(records(&step, "1"), [json!({"v": 7})]);
    let state = step.0.run(["state", "show", "records/p1"]).exits(0).stdout;
    assert!(state.contains("columns/success") && state.contains("int"), "{state}");
}

#[test]
fn columns_that_were_stored_as_state_are_used() {
    let step = converted("format: jsonl", &[""]);
    let stored = r#"[{"v":"decimal(9,2)","who":"{born: date, \"pet names\": list<string>}"}]"#;
    step.0.run(["state", "set", "records/p1", "columns/success", stored]).exits(0);
    step.feed(&[("1", br#"{"v":1,"who":{"pet names":[7]}}"#)]);
    assert_eq!(records(&step, "1"), [json!({"v": 1.0, "who": {"born": null, "pet names": ["7"]}})]);
}

#[test]
fn each_file_is_verified_with_the_columns_that_it_was_written_with() {
    let files: [(&str, &[u8]); 3] =
        [("a", br#"{"v":1}"#), ("b", br#"{"v":2,"w":3}"#), ("c", br#"{"v":0.5}"#)];
    for format in ["parquet", "avro"] {
        let step = super::convert("format: jsonl", &format!("format: {format}"), &files);
        let verdict = step.0.run(["replay", "--verify", "--json"]).exits(0).json();
        assert_eq!(verdict["processors"]["records/p1"]["same"], 3, "{verdict}");
    }
}

#[test]
fn later_files_keep_the_earlier_columns_and_add_their_own() {
    let batches = [
        r#"{"id":1,"a":{"x":1}}"#,
        r#"{"b":true,"id":2,"a":{"y":"s"}}"#,
        r#"{"id":3}"#,
        r#"{"other":1}"#,
    ];
    let step = converted("format: jsonl", &batches);
    assert_eq!(records(&step, "1"), [json!({"id": 2, "a": {"x": null, "y": "s"}, "b": true})]);
    assert_eq!(records(&step, "2"), [json!({"id": 3, "a": null, "b": null})]);
    assert_eq!(records(&step, "3"), [json!({"other": 1})]);
}

#[test]
fn the_files_of_different_tables_keep_their_own_columns() {
    let (orders, customers) = ("id,sku,qty\n1,a,2\n", "id,name,town\n1,b,c\n");
    let step = converted("format: csv", &[orders, customers, orders, "qty,id\n3,2\n"]);
    assert_eq!(records(&step, "1"), [json!({"id": "1", "name": "b", "town": "c"})]);
    assert_eq!(records(&step, "2"), [json!({"id": "1", "sku": "a", "qty": "2"})]);
    assert_eq!(records(&step, "3"), [json!({"id": "2", "sku": null, "qty": "3"})]);
}

#[test]
fn a_column_that_the_flow_now_removes_is_not_written_again() {
    let update =
        |keys: &str| format!("reader: {{format: jsonl}}, writer: {{format: parquet}}, {keys}");
    let record = r#"{"id":1,"card":"4111"}"#;
    let step = written(&[("UpdateRecord", &update("remove: []"))], &[record]);
    let edited =
        flow(&[("UpdateRecord", &update("remove: [card]"))], &["success"], "${filename}.parquet");
    step.0.write("flow.yaml", edited);
    step.feed(&[("1", record.as_bytes())]);
    assert_eq!(records(&step, "1"), [json!({"id": 1})]);
}

#[test]
fn a_split_counts_only_the_records_that_fit() {
    let split = "reader: {format: jsonl}, writer: {format: parquet}, records: 2";
    let flow = flow(
        &[("SplitRecord", split)],
        &["success"],
        "${filename}-${fragment.index}-of-${fragment.count}",
    );
    let step = Step::of(&flow, &[("a", br#"{"v":1}"#)]);
    step.feed(&[("b", b"{\"v\":1}\n{\"v\":0.5}\n{\"v\":2}\n{\"v\":3}\n{\"v\":1.5}\n")]);
    assert_eq!(step.0.files("success"), ["a-0-of-1", "b-0-of-2", "b-1-of-2"]);
}

#[test]
fn a_record_that_one_route_cannot_hold_takes_no_route() {
    let routes = r#"routes: {all: "${.k:notNull()}", some: "${.k:equals('b')}"}"#;
    let route =
        format!("reader: {{format: jsonl}}, writer: {{format: parquet}}, match: all, {routes}");
    let flow = flow(&[("RouteRecord", &route)], &["all", "some", "unmatched"], "${filename}");
    let step = Step::of(&flow, &[("0", b"{\"k\":\"a\",\"v\":0.5}\n{\"k\":\"b\",\"v\":1}")]);
    step.feed(&[("1", br#"{"k":"b","v":0.5}"#)]);
    step.rejects("1", &[(1, r#"{"k":"b","v":0.5}"#, "of type `int`")]);
    assert_eq!([step.0.files("all"), step.0.files("some")], [["0"], ["0"]]);
}

#[test]
#[ignore = "needs Python's duckdb and polars"]
fn json_batches_are_one_table() {
    let first = r#"{"id":1,"rate":0.5,"zip":10115,"note":null,"tags":[],"by":{"at":"2024-04-03T09:30:00+02:00"}}"#;
    let second = r#"{"id":2.0,"rate":10,"zip":"01067","note":7,"tags":["a"]}"#;
    let fields = r#"{zip: string, by.at: "timestamp?", price: "decimal?"}"#;
    let third = r#"{"zip":"","id":3,"price":0.33333333333333333333}"#;
    let step = converted(&format!("format: jsonl, fields: {fields}"), &[first, "", second, third]);
    let types = json!({
        "id": "BIGINT", "rate": "DOUBLE", "zip": "VARCHAR", "note": "VARCHAR", "tags": "VARCHAR[]",
        "by": "STRUCT(\"at\" TIMESTAMP WITH TIME ZONE)", "price": "DECIMAL(38,20)",
    });
    let rows = json!([
        ["1", "0.5", "10115", null, "[]", "{'at': '2024-04-03 07:30:00+00'}", null],
        ["2", "10.0", "01067", "7", "[a]", null, null],
        ["3", null, "", null, null, null, "0.33333333333333333333"],
    ]);
    assert_eq!(table(&step), json!({"types": types, "rows": rows}));
    assert_eq!(step.0.files("success").len(), 4);
}

#[test]
#[ignore = "needs Python's duckdb and polars"]
fn csv_batches_are_one_table_though_the_first_is_empty() {
    let reader =
        r#"format: csv, infer: true, fields: {day: date, net: "decimal(9,2)", zip: string}"#;
    let header = "n,day,net,zip\n";
    let batches = ["", "1,2024-04-03,1.1,10115\n", "", ",9999-12-31,7,01067\n"]
        .map(|it| format!("{header}{it}"));
    let step = converted(reader, &batches.each_ref().map(String::as_str));
    let types = json!({"n": "BIGINT", "day": "DATE", "net": "DECIMAL(9,2)", "zip": "VARCHAR"});
    let rows = json!([["1", "2024-04-03", "1.10", "10115"], [null, "9999-12-31", "7.00", "01067"]]);
    assert_eq!(table(&step), json!({"types": types, "rows": rows}));
    assert_eq!(step.0.files("success"), ["1.parquet", "2.parquet", "3.parquet"]);
}

#[test]
#[ignore = "needs Python's duckdb and polars"]
fn a_sources_types_travel_through_json_and_changes_to_fields() {
    let declared =
        r#"{n: int, net: "decimal(9,2)", who: "{born: date, card: string, score: float}"}"#;
    let typed =
        format!("reader: {{format: jsonl, fields: {declared}}}, writer: {{format: parquet}}");
    let record = r#"{"n":1,"net":10,"who":{"born":"1970-01-02","card":"4111","score":1}}"#;
    let source = written(&[("ConvertRecord", &typed)], &[record]);
    let file = std::fs::read(source.0.path().join("success/0.parquet")).unwrap();
    let update = r#"reader: {format: parquet}, writer: {format: jsonl}, rename: {net: amount},
        set: {born: "${.who.born}", who.known: "${.n:notNull()}"}, remove: [who.card]"#;
    let merge = "reader: {format: jsonl}, writer: {format: parquet}, max_age: 1h";
    let flow =
        flow(&[("UpdateRecord", update), ("MergeRecord", merge)], &["success"], "all.parquet");
    let types = json!({
        "n": "BIGINT", "amount": "DECIMAL(9,2)", "who": "STRUCT(born DATE, score DOUBLE, known BOOLEAN)", "born": "DATE",
    });
    assert_eq!(table(&Step::of(&flow, &[("a", &file), ("b", &file)]))["types"], types);
}

#[test]
fn the_first_values_choose_the_digits_of_a_decimal_and_of_a_timestamp() {
    let reader = "format: csv, fields: {id: decimal, at: timestamp}";
    let batches = [
        "id,at\n12345678901234567890,2024-04-03T00:00:00.123456789Z\n",
        "id,at\n1.5,2024-04-03T00:00:00Z\n",
    ];
    let step = converted(reader, &batches);
    assert_eq!(records(&step, "0")[0]["at"], "2024-04-03T00:00:00.123456789Z");
    assert_eq!(records(&step, "1").len(), 1);
    let state = step.0.run(["state", "show", "records/p1"]).exits(0).stdout;
    assert!(state.contains("decimal(38,9)") && state.contains("timestamp(9)"), "{state}");
}

#[test]
fn a_merge_of_nothing_writes_no_file() {
    let merge = "reader: {format: jsonl}, writer: {format: parquet}, max_age: 1h";
    let step = written(&[("MergeRecord", merge)], &["\n"]);
    assert!(step.0.files("success").is_empty() && step.0.files("failure").is_empty());
}

/// The columns that the last of `steps` remembers for its first relationship.
fn remembered(step: &Step, processor: &str) -> Value {
    let shown = step.0.run(["state", "show", &format!("records/{processor}")]).exits(0).stdout;
    serde_json::from_str(&shown[shown.find("[{").expect(&shown)..]).expect(&shown)
}

#[test]
fn a_name_has_one_type_in_any_letter_case() {
    let step = converted("format: csv, infer: true", &["ID,AMOUNT\n1,10\n", "id,amount\n2,10.5\n"]);
    step.rejects("1", &[(2, "2,10.5", "of type `int`")]);
}

#[test]
fn a_file_that_avro_refuses_leaves_no_trace_in_later_files() {
    let files: [(&str, &[u8]); 4] = [
        ("0", br#"{"a":1,"o":{"a":1}}"#),
        ("1", br#"{"a":2,"b-c":2}"#),
        ("2", br#"{"a":3,"o":{"b-c":2}}"#),
        ("3", br#"{"a":4}"#),
    ];
    let step = super::convert("format: jsonl", "format: avro", &files);
    step.fails("1", "`b-c`");
    step.rejects("2", &[(1, r#"{"a":3,"o":{"b-c":2}}"#, "`o.b-c` is not a member")]);
    assert_eq!(step.0.files("success"), ["0", "3"]);
}

#[test]
fn routes_to_one_folder_share_their_types() {
    let route = r#"reader: {format: jsonl}, writer: {format: parquet}, routes: {success: "${.k:equals('a')}"}"#;
    let flow = flow(&[("RouteRecord", route)], &["success"], "${record.count}.parquet");
    let flow = flow + "  - {from: p1.unmatched, to: success}\n";
    let input = b"{\"k\":\"a\",\"v\":10}\n{\"k\":\"b\",\"v\":10.5}\n{\"k\":\"b\",\"v\":0.4}\n";
    let step = Step::of(&flow, &[("a", input)]);
    assert_eq!(remembered(&step, "p1"), json!([{"k": "string", "v": "float"}]));
    assert_eq!(records(&step, "1"), [json!({"k": "a", "v": 10.0})]);
    assert_eq!(records(&step, "2").len(), 2);
}

#[test]
fn declared_members_keep_their_types_when_their_object_moves() {
    let inner = "{p: decimal(5,2), d: date}";
    for (keys, writer, columns) in [
        ("select: [o]", "", json!({"o": inner})),
        ("rename: {o: q}", "", json!({"q": inner})),
        (r#"set: {q: "${.o}"}, remove: [o]"#, "", json!({"q": inner})),
        ("remove: []", "columns: [o]", json!({"o": inner})),
        ("select: [o.p]", "", json!({"o.p": "decimal(5,2)"})),
        ("remove: []", "columns: [o.p]", json!({"o.p": "decimal(5,2)"})),
    ] {
        let reader = r#"reader: {format: jsonl, fields: {o.p: "decimal(5,2)", o.d: date}}"#;
        let update = format!("{reader}, writer: {{format: parquet, {writer}}}, {keys}");
        let step =
            written(&[("UpdateRecord", &update)], &["", r#"{"o":{"p":1.5,"d":"2024-04-03"}}"#]);
        assert_eq!(remembered(&step, "p1"), json!([columns]), "{keys} {writer}");
        assert!(records(&step, "1")[0].to_string().contains("1.5"), "{keys} {writer}");
    }
}

/// A Parquet file with one record, whose fields have these types.
fn parquet(fields: &str, record: &str) -> Vec<u8> {
    let step = converted(&format!("format: jsonl, fields: {fields}"), &[record]);
    std::fs::read(step.0.path().join("success/0.parquet")).unwrap()
}

#[test]
fn a_merge_and_a_lookup_keep_the_types_of_their_files() {
    let a = parquet(r#"{k: string, o: "{p: decimal(5,2)}"}"#, r#"{"k":"a","o":{"p":1}}"#);
    let b = parquet(r#"{k: string, o: "{p: decimal(6,3), d: date}"}"#, r#"{"k":"b","o":{}}"#);
    let merge = "reader: {format: parquet}, writer: {format: parquet}, max_age: 1h";
    let step =
        Step::of(&flow(&[("MergeRecord", merge)], &["success"], "all"), &[("a", &a), ("b", &b)]);
    assert_eq!(
        remembered(&step, "p1"),
        json!([{"k": "string", "o": "{p: decimal(6,3), d: date}"}])
    );

    let lookup = r#"reader: {format: jsonl}, writer: {format: parquet}, file: table,
        file_reader: {format: parquet}, key: "${.id}", column: k, add: [o]"#;
    step.0.write("table", a);
    step.0.write(
        "flow.yaml",
        flow(&[("LookupRecord", lookup)], &["success", "unmatched"], "c").replace("p1", "p2"),
    );
    step.feed(&[("c", br#"{"id":"a"}"#)]);
    assert_eq!(remembered(&step, "p2"), json!([{"id": "string", "o": "{p: decimal(5,2)}"}]));
}

#[test]
fn a_source_whose_type_changes_is_copied_with_a_warning() {
    let step = super::convert(
        "format: parquet",
        "format: parquet",
        &[("a", &parquet("{v: int}", r#"{"v":10}"#))],
    );
    step.0.write("in/b", parquet("{v: float}", r#"{"v":10.5}"#));
    let log = step.0.run(["run", "flow.yaml", "--once"]).exits(0).stderr;
    assert!(log.contains("now writes `v` as `float`, and its earlier files have `int`"), "{log}");
}
