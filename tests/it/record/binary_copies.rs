//! Parquet and Avro keep their types, as other libraries read them.

use std::path::Path;
use std::process::Command;

use super::{Step, convert, read};
use crate::support::{Output, Scratch, public_data, repo};

#[track_caller]
fn peer(command: &str, paths: &[&Path]) {
    let script = repo("tests/it/record/binary_copies.py");
    Output::of(Command::new("python3").arg(script).arg(command).args(paths)).exits(0);
}

/// A folder of files.
struct Files(Scratch);

impl Files {
    fn written(kind: &str) -> Self {
        let scratch = Scratch::new();
        peer(kind, &[scratch.path()]);
        Self(scratch)
    }

    fn public() -> Self {
        let scratch = Scratch::new();
        for file in public_data("parquet-testing").read_dir().unwrap().map(Result::unwrap) {
            scratch.write(file.file_name().to_str().unwrap(), std::fs::read(file.path()).unwrap());
        }
        Self(scratch)
    }

    /// Runs them through steps, each of which converts from one of the `formats` to the next.
    fn through(&self, formats: &[&str]) -> Step {
        let properties = |pair: &[&str]| {
            format!("reader: {{format: {}}}, writer: {{format: {}}}", pair[0], pair[1])
        };
        let properties = Vec::from_iter(formats.windows(2).map(properties));
        self.run(&Vec::from_iter(properties.iter().map(|it| ("ConvertRecord", it.as_str()))))
    }

    fn run(&self, steps: &[(&str, &str)]) -> Step {
        let names = self.0.files("");
        let read = |name: &String| std::fs::read(self.0.path().join(name)).unwrap();
        let contents = Vec::from_iter(names.iter().map(read));
        let files = names.iter().zip(&contents).map(|(name, bytes)| (name.as_str(), &bytes[..]));
        Step::run(steps, &Vec::from_iter(files))
    }

    #[track_caller]
    fn assert_copied(&self, format: &str) {
        let step = self.through(&[format, format]);
        assert_eq!(step.0.files("success"), self.0.files(""));
        peer("same", &[self.0.path(), &step.0.path().join("success")]);
    }
}

#[test]
#[ignore = "needs Python's duckdb, fastavro, pandas, polars and pyarrow"]
fn parquet_of_every_type_reads_the_same_after_a_copy() {
    Files::written("parquet").assert_copied("parquet");
}

#[test]
#[ignore = "needs the public data in ../shared/data, and Python's duckdb, polars and pyarrow"]
fn the_public_parquet_files_read_the_same_after_a_copy() {
    let files = Files::public();
    files.assert_copied("parquet");
    let spark = files.through(&["parquet", "jsonl"]).whole("int96_from_spark.parquet");
    for time in ["2024-01-01T20:34:56.123456Z", "9999-12-31T03:00:00Z", "+290000-12-30T23:00:00Z"] {
        assert!(spark.contains(time), "{spark}");
    }
}

#[test]
#[ignore = "needs Python's duckdb, fastavro, pandas, polars and pyarrow"]
fn old_layouts_of_parquet_are_read_and_copied() {
    let files = Files::written("old");
    let step = files.through(&["parquet", "parquet", "jsonl"]);
    for (name, value) in [
        ("repeated", "[1,2]"),
        ("two-levels", "[[1],[2]]"),
        ("only-keys", "[1,2]"),
        ("optional-keys", r#"{"1":1,"2":2}"#),
        ("enum", r#""a""#),
        ("bson", r#""BQAAAAA=""#),
        ("decimal", "-0.01"),
        ("wide-decimal", "-0.01"),
        ("timestamp", r#""1970-01-01T00:00:00.001Z""#),
        ("time", r#""00:00:00.001""#),
        ("unknown", "1"),
    ] {
        assert_eq!(step.whole(name), format!("{{\"v\":{value}}}\n"), "{name}");
    }
    files.assert_copied("parquet");
}

#[test]
#[ignore = "needs Python's duckdb, fastavro, pandas, polars and pyarrow"]
fn avro_of_every_type_reads_the_same_after_a_copy() {
    Files::written("avro").assert_copied("avro");
}

#[test]
#[ignore = "needs Python's duckdb, fastavro, pandas, polars and pyarrow"]
fn avro_keeps_its_names_and_the_branches_of_its_unions_when_a_field_is_added() {
    let files = Files::written("avro");
    let properties = "reader: {format: avro}, writer: {format: avro}, set: {added: a}";
    let step = files.run(&[("UpdateRecord", properties)]);
    peer("added", &[&files.0.path().join("null"), &step.0.path().join("success/null")]);
}

#[test]
#[ignore = "needs Python's duckdb, fastavro, pandas, polars and pyarrow"]
fn parquet_keeps_its_types_when_a_column_is_added() {
    let files = Files::written("parquet");
    let properties = "reader: {format: parquet}, writer: {format: parquet}, set: {added: a}";
    let step = files.run(&[("UpdateRecord", properties)]);
    for name in ["arrow-null", "arrow-json", "arrow-category", "required", "polars"] {
        peer("types", &[&files.0.path().join(name), &step.0.path().join("success").join(name)]);
    }
}

#[test]
#[ignore = "needs Python's duckdb, fastavro, pandas, polars and pyarrow"]
fn two_columns_with_one_name_fail_the_file() {
    let files = Files::written("twins");
    for (name, format) in [("parquet", "parquet"), ("nested", "parquet"), ("avro", "avro")] {
        files.through(&[format, "jsonl"]).fails(name, "the name `a` is there twice");
    }
}

#[test]
#[ignore = "needs Python's duckdb, fastavro, pandas, polars and pyarrow"]
fn values_come_back_from_the_other_format() {
    for (format, other) in [("parquet", "avro"), ("avro", "parquet")] {
        let files = Files::written(format);
        let direct = files.through(&[format, "jsonl"]);
        let round = files.through(&[format, other, format, "jsonl"]);
        for name in files.0.files("") {
            match name.as_str() {
                "no-fields" => round.fails(&name, "records that have no fields"),
                _ => assert_eq!(round.whole(&name), direct.whole(&name), "{name}"),
            }
        }
        if format == "parquet" {
            assert!(direct.whole("duckdb").contains(r#""i":"P14M3DT4.5S""#));
            assert!(direct.whole("int96").contains("2023-11-14T22:13:20.123456789Z"));
        }
    }
}

#[test]
fn declared_types_come_back_and_the_same_records_give_the_same_bytes() {
    let reader = "format: csv, fields: {id: uuid, doc: json, at: time, day: date, local: datetime, \
        price: 'decimal(5,2)', x: float, raw: bytes, ns: 'list<int>'}";
    let csv = "id,doc,at,day,local,price,x,raw,ns\n6ba7b810-9dad-11d1-80b4-00c04fd430c8,[1.10],\
        09:30:00,2024-04-03,2024-04-03T09:30:00,1.50,0.1,AQID,[1]\n";
    let files = [("a", csv.as_bytes()), ("b", csv.as_bytes())];
    let expected = read(reader, &files).whole("a");
    for format in ["format: avro", "format: parquet"] {
        let step = convert(reader, format, &files);
        let [a, b] =
            ["success/a", "success/b"].map(|it| std::fs::read(step.0.path().join(it)).unwrap());
        assert_eq!(a, b, "{format}");
        assert_eq!(read(format, &[("a", &a)]).whole("a"), expected, "{format}");
    }
}

#[test]
fn a_codec_that_the_format_lacks_is_a_mistake_in_the_flow() {
    for (writer, words) in
        [("avro, compression: lz4", "Avro has no"), ("parquet, compression: xz", "Parquet has no")]
    {
        let properties = format!("reader: {{format: csv}}, writer: {{format: {writer}}}");
        let scratch = Scratch::new();
        scratch
            .write("flow.yaml", super::flow(&[("ConvertRecord", &properties)], &["success"], "a"));
        let said = scratch.run(["validate", "flow.yaml"]).exits(1);
        assert!((said.stdout + &said.stderr).contains(words), "{writer}");
    }
}
