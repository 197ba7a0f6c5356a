//! Keys and records in other formats than JSON Lines.

use super::{JSON, flow, folder, joined, output, pair, put};

fn csv_and_json(fields: &str, writer: &str) -> String {
    format!(
        "reader: {{format: csv, fields: {{{fields}}}}}, right_reader: {{format: jsonl}},
         writer: {{{writer}}}, key: [id], right_key: [order], within: 1h"
    )
}

#[test]
fn undeclared_keys_of_csv_and_json_compare_as_written() {
    let left = "id,name\n17,a\n1.50,b\n007,c\n,d\n";
    let right = [r#"{"order":17}"#, r#"{"order":1.50}"#, r#"{"order":7}"#, r#"{"order":""}"#];
    let scratch = joined(&csv_and_json("", "format: jsonl"), left, &right.join("\n"));
    let pairs =
        [(r#"{"id":"1.50","name":"b"}"#, right[1]), (r#"{"id":"17","name":"a"}"#, right[0])];
    assert_eq!(output(&scratch, "pairs"), pairs.map(|(left, right)| pair(left, right)));
    assert_eq!(output(&scratch, "left").len(), 2);
    assert_eq!(output(&scratch, "right"), [right[3], right[2]]);
}

#[test]
fn undeclared_keys_of_json_and_xml_compare_as_written() {
    let properties = format!("{JSON}, right_reader: {{format: xml}}");
    let right = "<all><one><id>5.50</id></one><one><id>5.5</id></one></all>";
    let scratch = joined(&properties, r#"{"id":5.50}"#, right);
    assert_eq!(output(&scratch, "pairs"), [pair(r#"{"id":5.50}"#, r#"{"id":"5.50"}"#)]);
    assert_eq!(output(&scratch, "right"), [r#"{"id":"5.5"}"#]);
}

#[test]
fn a_type_that_one_side_declares_holds_for_both() {
    let writer = "format: csv, header: false, columns: [left.name, right.order]";
    let right = "{\"order\":7.0}\n{\"order\":\"07\"}\n{\"order\":\"\"}\n{\"order\":\"-\"}\n";
    let scratch = joined(&csv_and_json("id: int", writer), "id,name\n007,a\n0,b\n", right);
    assert_eq!(output(&scratch, "pairs"), ["a,07", "a,7.0"]);
    assert_eq!(output(&scratch, "left"), ["0,b"]);
    assert_eq!(output(&scratch, "right").len(), 2);

    let right = "{\"order\":\"2026-03-01T13:00:00+01:00\"}";
    let left = "id,name\n2026-03-01T12:00:00Z,noon\n";
    let scratch = joined(&csv_and_json("id: timestamp", writer), left, right);
    assert_eq!(output(&scratch, "pairs"), ["noon,2026-03-01T13:00:00+01:00"]);
}

#[test]
fn values_keep_their_text() {
    let left = r#"{"id":1,"big":12345678901234567890.10,"text":"é \"x\"","deep":{"a":[1e3,null]}}"#;
    let scratch = joined(JSON, left, r#"{"id":1.00}"#);
    assert_eq!(output(&scratch, "pairs"), [pair(left, r#"{"id":1.00}"#)]);
}

#[test]
fn csv_gets_a_column_for_each_field_and_guards_formulas() {
    let right = "{\"order\":1,\"sum\":2.50}\n{\"order\":9,\"sum\":1}";
    let scratch = joined(&csv_and_json("", "format: csv"), "id,name\n1,=A1\n", right);
    assert_eq!(
        output(&scratch, "pairs"),
        ["1,\"'=A1\",1,2.50", "left.id,left.name,right.order,right.sum"]
    );
    assert_eq!(output(&scratch, "right"), ["9,1", "order,sum"]);
}

#[test]
fn a_header_must_have_the_columns_that_the_writer_names() {
    let scratch = folder(&flow(&csv_and_json("", "format: csv, columns: [left.nmae]")));
    put(&scratch, "a/1", "id,name\n1,a\n");
    scratch.once().exits(3);
    let reason = scratch.queue("t/match.failure")["reason"].to_string();
    assert!(reason.contains("the header has no column `nmae`"), "{reason}");
}

/// `b` is made Parquet on its way in, and the pairs are read again on their way out.
#[test]
fn typed_files_keep_declared_and_given_types() {
    for format in ["parquet", "avro"] {
        let properties = format!(
            "reader: {{format: csv, fields: {{id: int, price: 'decimal(6,2)'}}}},
             right_reader: {{format: parquet}}, writer: {{format: {format}}}, key: [id], within: 1h"
        );
        let steps = format!(
            "processors:
  pack: {{type: ConvertRecord, properties: {{writer: {{format: parquet}},
    reader: {{format: csv, fields: {{id: int, paid: 'decimal(9,3)', day: date}}}}}}}}
  show: {{type: ConvertRecord, properties: {{reader: {{format: {format}}}, writer: {{format: jsonl}}}}}}"
        );
        let body = flow(&properties)
            .replace("processors:", &steps)
            .replace("{from: b,", "{from: b, to: pack, type: {content: csv}}, {from: pack,")
            .replace(
                "{from: match, to: pairs}",
                "{from: match, to: show}, {from: show, to: pairs}",
            );
        let scratch = folder(&body);
        put(&scratch, "a/1", "id,price\n1,2.5\n2,1\n");
        put(&scratch, "b/1", "id,paid,day\n1,2.5,2026-01-02\n");
        scratch.once().exits(0);
        let expected =
            pair(r#"{"id":1,"price":2.50}"#, r#"{"id":1,"paid":2.500,"day":"2026-01-02"}"#);
        assert_eq!(output(&scratch, "pairs"), [expected], "{format}");
        assert_eq!(scratch.files("left").len(), 1);
    }
}
