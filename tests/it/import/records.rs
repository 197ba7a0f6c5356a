//! Imported record processors, with their readers and writers.

use serde_json::{Value, json};

use super::{Group, around};

const CSV: &str = "id,name,price\n1, Ada ,2.5\n12,bob,\n3,Al,10\n";
const SCHEMA: &str = r#"{"type": "record", "name": "r", "fields": [
    {"name": "id", "type": "string"}, {"name": "price", "type": ["null", "double"]}, {"name": "note", "type": ["null", "string"]}]}"#;

/// Adds readers and writers that are named after their formats.
pub fn with_formats(group: Group) -> Group {
    group
        .service("csv", "CSVReader", json!({"schema-access-strategy": "infer-schema", "schema-name": "${schema.name}", "Escape Character": "\\"}))
        .service("json", "JsonTreeReader", json!({"Schema Access Strategy": "infer-schema", "Schema Text": "${avro.schema}"}))
        .service("avro", "AvroReader", json!({"schema-access-strategy": "embedded-avro-schema"}))
        .service("to json", "JsonRecordSetWriter", json!({"Schema Write Strategy": "no-schema", "output-grouping": "output-array"}))
        .service("to csv", "CSVRecordSetWriter", json!({"Value Separator": ";", "Record Separator": "\\n"}))
        .service("to avro", "AvroRecordSetWriter", json!({"Schema Write Strategy": "avro-embedded"}))
}

fn records(kind: &str, reader: &str, writer: &str, mut properties: Value) -> Group {
    properties["record-reader"] = reader.into();
    properties["record-writer"] = writer.into();
    with_formats(around(kind, properties))
}

#[test]
fn convert_record_infers_the_types_of_csv() {
    let files = records("ConvertRecord", "csv", "to json", json!({}))
        .saving("step", "success")
        .run(&[("f", CSV)]);
    let expected = json!([
        {"id": 1, "name": "Ada", "price": 2.5}, {"id": 12, "name": "bob", "price": null}, {"id": 3, "name": "Al", "price": 10},
    ]);
    assert_eq!(files.json("success/f"), expected);
    let back = records(
        "ConvertRecord",
        "json",
        "to csv",
        json!({"include-zero-record-flowfiles": "false"}),
    );
    let files =
        back.saving("step", "success").run(&[("a", r#"[{"a": "-x", "b": 2}]"#), ("b", "[]")]);
    files.are(&[("success/a", "a;b\n-x;2\n")]);
}

#[test]
fn readers_keep_their_escapes_comments_dates_and_starting_field() {
    let schema = r#"{"type": "record", "name": "r", "fields": [{"name": "s", "type": "string"},
        {"name": "day", "type": {"type": "int", "logicalType": "date"}},
        {"name": "sum", "type": {"type": "bytes", "logicalType": "decimal", "precision": 4, "scale": 2}}]}"#;
    let csv = json!({
        "schema-access-strategy": "schema-text-property", "schema-text": schema,
        "Escape Character": "\\", "Comment Marker": "#", "Date Format": "dd.MM.yyyy",
    });
    let nested = json!({"Starting Field Strategy": "NESTED_FIELD", "Starting Field Name": "rows"});
    for (kind, reader, input) in [
        ("CSVReader", csv, "# top\na\\,b,03.04.2024,1.25\n"),
        ("JsonTreeReader", nested, r#"{"rows": [{"s": "a,b", "day": "2024-04-03", "sum": 1.25}]}"#),
    ] {
        let group =
            records("ConvertRecord", "own", "to json", json!({})).service("own", kind, reader);
        let files = group.saving("step", "success").run(&[("f", input)]);
        assert_eq!(
            files.json("success/f"),
            json!([{"s": "a,b", "day": "2024-04-03", "sum": 1.25}])
        );
    }
}

#[test]
fn a_schema_is_found_by_the_name_that_an_earlier_step_sets() {
    let reader = json!({"schema-access-strategy": "schema-name", "schema-registry": "registry", "Skip Header Line": "true"});
    let group = Group::reading("name")
        .add("name", "UpdateAttribute", json!({"schema.name": "item"}))
        .add("step", "ConvertRecord", json!({"Record Reader": "named", "Record Writer": "to json"}))
        .connect("name", "success", "step")
        .service("named", "CSVReader", reader)
        .service("registry", "AvroSchemaRegistry", json!({"item": SCHEMA}));
    let files =
        with_formats(group).saving("step", "success").run(&[("f", "id,name,price\n007,x,2.5\n")]);
    assert_eq!(files.json("success/f"), json!([{"id": "007", "price": 2.5, "note": null}]));
    let reader = json!({"schema-access-strategy": "schema-text-property", "schema-text": SCHEMA});
    let headless =
        records("ConvertRecord", "own", "to json", json!({})).service("own", "CSVReader", reader);
    let files = headless.saving("step", "success").run(&[("f", "1,2,x\n")]);
    assert_eq!(files.json("success/f"), json!([{"id": "1", "price": 2, "note": "x"}]));
}

#[test]
fn records_are_split_merged_and_partitioned() {
    let split = records("SplitRecord", "csv", "to csv", json!({"Records Per Split": "2"}));
    let files = split
        .saving_as("step", "splits", "${fragment.index}-${record.count}")
        .run(&[("f", "a\n1\n2\n3\n")]);
    files.are(&[("splits/0-2", "a\n1\n2\n"), ("splits/1-1", "a\n3\n")]);
    let merge =
        records("MergeRecord", "json", "to csv", json!({"min-records": "2", "max-records": "10"}));
    let files =
        merge.saving_as("step", "merged", "all").run(&[("a", r#"{"n": 1}"#), ("b", r#"{"n": 1}"#)]);
    files.are(&[("merged/all", "n\n1\n1\n")]);
    let partition =
        records("PartitionRecord", "json", "to csv", json!({"city": "toUpperCase(/home/city)"}));
    let people = r#"[{"home": {"city": "a"}}, {"home": {"city": "b"}}, {"home": {"city": "A"}}]"#;
    let files =
        partition.saving_as("step", "success", "${city}-${record.count}").run(&[("f", people)]);
    assert_eq!(files.0.keys().collect::<Vec<_>>(), ["success/A-2", "success/B-1"]);
}

#[test]
fn update_record_takes_values_and_record_paths() {
    let content = [("f", r#"{"n": 1, "who": {"name": "ada"}, "day": "31/12/2025"}"#)];
    let literal = json!({"/n": "${field.value:plus(1)}", "/who/name": "${field.value:toUpper()}", "/size": "${fileSize:gt(0)}", "/five": "5"});
    let files =
        records("UpdateRecord", "json", "to json", literal).saving("step", "success").run(&content);
    assert_eq!(
        files.json("success/f"),
        json!([{"n": 2, "who": {"name": "ADA"}, "day": "31/12/2025", "size": "true", "five": "5"}])
    );
    let paths = json!({
        "replacement-value-strategy": "record-path-value", "/copy": "/n", "/both": "concat(/who/name, '-', /n)",
        "/day": "format(toDate(/day, \"dd/MM/yyyy\"), 'yyyy-MM-dd')",
    });
    let files =
        records("UpdateRecord", "json", "to json", paths).saving("step", "success").run(&content);
    assert_eq!(
        files.json("success/f"),
        json!([{"n": 1, "who": {"name": "ada"}, "day": "2025-12-31", "copy": 1, "both": "ada-1"}])
    );
}

#[test]
#[cfg_attr(not(feature = "sql"), ignore = "needs the feature `sql`")]
fn query_record_compares_numbers_and_minds_case() {
    let queries = json!({
        "large": "SELECT id FROM FLOWFILE WHERE id > ${filename:length()} ORDER BY id DESC",
        "named": "select name, '${filename}''s' AS source from flowfile where name like 'A_' or name like 'B%';",
        "others": "SELECT CAST('2024-04-03' AS DATE) AS d, name FROM FLOWFILE WHERE name NOT LIKE '%.%' AND name LIKE 'Al'",
    });
    let group = records("QueryRecord", "csv", "to csv", queries)
        .saving("step", "large")
        .saving("step", "named")
        .saving("step", "others");
    group.run(&[("ff", CSV)]).are(&[
        ("large/ff", "id\n12\n3\n"),
        ("named/ff", "name;source\nAl;ff's\n"),
        ("others/ff", "d;name\n2024-04-03;Al\n"),
    ]);
    let pasted = json!({"all": "SELECT ${columns} FROM FLOWFILE"});
    records("QueryRecord", "csv", "to csv", pasted)
        .import()
        .marks("step", "builds SQL from an attribute");
}

#[test]
fn avro_is_split_merged_and_converted() {
    let group = records("ConvertRecord", "csv", "to avro", json!({}))
        .add("split", "SplitAvro", json!({"Output Size": "2"}))
        .add("unpack", "ConvertAvroToJSON", json!({}))
        .connect("step", "success", "split")
        .connect("split", "split", "unpack");
    let files =
        group.saving_as("unpack", "success", "${fragment.index}").run(&[("f", "a\n1\n2\n3\n")]);
    assert_eq!(
        [files.json("success/0"), files.json("success/1")],
        [json!([{"a": 1}, {"a": 2}]), json!({"a": 3})]
    );
    let group = records("ConvertRecord", "csv", "to avro", json!({}))
        .add(
            "merge",
            "MergeContent",
            json!({"Merge Format": "Avro", "Minimum Number of Entries": "2"}),
        )
        .add("pack", "ConvertAvroToParquet", json!({}))
        .connect("step", "success", "merge")
        .connect("merge", "merged", "pack");
    let files =
        group.saving_as("pack", "success", "${record.count}.${filename:substringAfter('.')}");
    assert!(
        files.run(&[("a", "n\n1\n"), ("b", "n\n2\n")]).0["success/2.parquet"].starts_with("PAR1")
    );
}

#[test]
fn validate_record_holds_records_to_the_schema() {
    let properties = json!({"schema-access-strategy": "schema-text-property", "schema-text": SCHEMA, "allow-extra-fields": "false"});
    let group = records("ValidateRecord", "json", "to json", properties).saving("step", "valid");
    let content =
        r#"[{"id": "a"}, {"price": 1}, {"id": "b", "price": "x"}, {"id": "c", "more": 1}]"#;
    let files = group.saving_as("step", "invalid", "${record.count}").run(&[("f", content)]);
    assert_eq!(files.json("valid/f"), json!([{"id": "a", "price": null, "note": null}]));
    assert!(files.0.contains_key("invalid/3"));
}

#[test]
fn lookup_record_puts_a_value_of_a_csv_file_in_its_field() {
    let properties = json!({"lookup-service": "table", "key": "/code", "result-record-path": "/country", "routing-strategy": "route-to-matched-unmatched"});
    let table = json!({"csv-file": "table.csv", "CSV Format": "default", "lookup-key-column": "iso", "lookup-value-column": "name"});
    let group = records("LookupRecord", "json", "to json", properties).service(
        "table",
        "SimpleCsvFileLookupService",
        table,
    );
    let import = group.saving("step", "matched").saving("step", "unmatched").import().whole();
    import.scratch.write("table.csv", "iso,name\nfr,France\n");
    let files = import.run(&[("f", r#"[{"code": "fr"}, {"code": "xx"}]"#)]);
    assert_eq!(files.json("matched/f"), json!([{"code": "fr", "country": "France"}]));
    assert_eq!(files.json("unmatched/f"), json!([{"code": "xx"}]));
}
