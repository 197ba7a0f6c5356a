//! Avro and Parquet, against fastavro and pyarrow.

use std::process::Command;

use serde_json::json;

use super::{Step, convert, read};
use crate::pipe::Pipe;
use crate::support::{Output, Scratch, json_lines, repo};

/// What each record of the peers' files comes to.
const RECORD: &str = concat!(
    r#"{"big":9007199254740993,"small":-5,"double":0.1,"float":0.1,"nan":"NaN","ok":true,"#,
    r#""text":"Zoë \"\n","none":null,"raw":"AP8=","id":"6ba7b810-9dad-11d1-80b4-00c04fd430c8","#,
    r#""price":-0.050,"day":"9999-12-31","time":"12:00:00.123456","#,
    r#""at":"2026-03-02T12:00:00.123456Z","local":"2026-03-02T12:00:00.123456","state":"paid","#,
    r#""past":["new","new"],"counts":{"b":1,"a":2},"stops":[{"at":"2026-03-02T12:00:00.123456"}]}"#,
    "\n"
);

fn peer(command: &str, path: &std::path::Path) -> Output {
    let script = repo("tests/it/record/peers.py");
    Output::of(Command::new("python3").arg(script).arg(command).arg(path)).exits(0)
}

/// The files that the peer writes in `format`, with the first half of one and some text.
fn written(format: &str) -> Vec<(String, Vec<u8>)> {
    let scratch = Scratch::new();
    peer(format, scratch.path());
    let bytes = |name: &str| std::fs::read(scratch.path().join(name)).unwrap();
    let mut files: Vec<_> =
        scratch.files("").into_iter().map(|it| (it.clone(), bytes(&it))).collect();
    let whole = bytes("snappy");
    files.push(("half".into(), whole[..whole.len() / 2].into()));
    files.push(("text".into(), b"id,name\n1,a name\n".into()));
    files
}

fn borrowed(files: &[(String, Vec<u8>)]) -> Vec<(&str, &[u8])> {
    files.iter().map(|(name, bytes)| (name.as_str(), &bytes[..])).collect()
}

#[test]
#[ignore = "needs Python's fastavro, pyarrow and cramjam"]
fn avro_from_fastavro_is_read() {
    let step = read("format: avro", &borrowed(&written("avro")));
    for codec in ["null", "deflate", "snappy", "zstandard", "bzip2", "xz"] {
        assert_eq!(step.whole(codec).split_inclusive('\n').next(), Some(RECORD), "{codec}");
        assert!(step.whole(codec) == RECORD.repeat(300), "{codec}");
    }
    assert_eq!(step.whole("gap"), "{\"text\":\"a\"}\n".repeat(2));
    assert_eq!(step.whole("either"), "{\"text\":\"a\"}\n{\"next\":null}\n");
    step.fails("lz4", "the codec is `lz4`");
    step.fails("deep", "at record 2, values of the type `Link` lie too deep");
    step.fails("bomb", "past the limit of 64 MiB");
    step.fails("half", "it ends too soon");
    step.fails("text", "not an Avro file");
}

#[test]
#[ignore = "needs Python's fastavro, pyarrow and cramjam"]
fn parquet_from_pyarrow_is_read_and_keeps_its_types_in_avro() {
    let files = written("parquet");
    let step = read("format: parquet", &borrowed(&files));
    for codec in ["none", "gzip", "snappy", "zstd", "lz4", "brotli"] {
        assert_eq!(step.whole(codec).split_inclusive('\n').next(), Some(RECORD), "{codec}");
        assert!(step.whole(codec) == RECORD.repeat(300), "{codec}");
    }
    step.fails("checksum", "checksum");
    step.fails("half", "cannot be read as Parquet");
    step.fails("text", "cannot be read as Parquet");
    let avro =
        convert("format: parquet", "format: avro, columns: [big, at, local]", &borrowed(&files));
    let types = &peer("read", &avro.0.path().join("success/none")).json()["types"];
    assert_eq!(
        *types,
        json!({"big": "long", "at": "timestamp-nanos", "local": "local-timestamp-micros"})
    );
}

/// A column's type is one that holds the values of every record.
const RECORDS: &str = r#"{"n":9007199254740993,"x":1,"ok":true,"at":"2026-03-02T13:00:00.5+01:00","s":"é","mixed":1,"long":0.1}
{"n":null,"x":1.5,"o":{"k":[1.10]},"mixed":"a","long":0.12345678901234567890123}
"#;
const TYPED: &str = "format: jsonl, fields: {at: 'timestamp?'}";

#[test]
#[ignore = "needs Python's fastavro, pyarrow and cramjam"]
fn the_peers_read_what_is_written() {
    let rows = json!([
        {"n": 9007199254740993_i64, "x": 1.0, "ok": true, "at": "2026-03-02T12:00:00.500000+00:00",
         "s": "é", "mixed": "1", "long": "0.100000000000000000000000000000", "o": null},
        {"n": null, "x": 1.5, "ok": null, "at": null,
         "s": null, "mixed": "a", "long": "0.123456789012345678901230000000", "o": {"k": [1.1]}},
    ]);
    for (format, int, time, codecs) in [
        ("avro", "long", "timestamp-micros", ["bzip2", "xz"]),
        ("parquet", "int64", "timestamp[us, tz=UTC]", ["brotli", "lz4"]),
    ] {
        for compression in ["none", "deflate", "snappy", "zstd"].into_iter().chain(codecs) {
            let writer = format!("format: {format}, compression: {compression}");
            let step = convert(TYPED, &writer, &[("a", RECORDS.as_bytes())]);
            let seen = peer("read", &step.0.path().join("success/a")).json();
            assert_eq!(seen["rows"], rows, "{writer}");
            assert_eq!((&seen["types"]["n"], &seen["types"]["at"]), (&json!(int), &json!(time)));
        }
        let empty = convert(
            "format: csv, fields: {n: int}",
            &format!("format: {format}"),
            &[("a", b"n,s\n")],
        );
        let seen = peer("read", &empty.0.path().join("success/a")).json();
        assert_eq!(seen, json!({"types": {"n": int, "s": "string"}, "rows": []}));
    }
}

fn there_and_back(format: &str, reader: &str, files: &[(&str, &[u8])]) -> Step {
    let there = format!("reader: {{{reader}}}, writer: {{format: {format}}}");
    let back = format!("reader: {{format: {format}}}, writer: {{format: jsonl}}");
    Step::run(&[("ConvertRecord", &there), ("ConvertRecord", &back)], files)
}

#[test]
fn records_come_back_from_many_blocks_and_row_groups() {
    let filler = "x".repeat(5000);
    let many: String =
        (0..2700).map(|n| format!("{{\"n\":{n},\"s\":\"{n}{filler}\"}}\n")).collect();
    for format in ["avro", "parquet"] {
        let step = there_and_back(format, "format: jsonl", &[("many", many.as_bytes())]);
        assert!(step.whole("many") == many, "{format}");
        let step = there_and_back(format, TYPED, &[("few", RECORDS.as_bytes())]);
        let few = json_lines(&step.whole("few"));
        assert_eq!(few[0]["at"], "2026-03-02T12:00:00.5Z");
        assert!(step.whole("few").ends_with("\"o\":{\"k\":[1.1]}}\n"), "{few:?}");
    }
    there_and_back("avro", "format: csv", &[("a", b"Flight Date\n1\n")])
        .fails("a", "called `Flight Date`");
}

#[test]
fn no_damage_to_a_file_stops_the_engine() {
    for format in ["avro", "parquet"] {
        let step = convert(
            TYPED,
            &format!("format: {format}, compression: none, columns: [n, s]"),
            &[("a", RECORDS.as_bytes())],
        );
        let whole = std::fs::read(step.0.path().join("success/a")).unwrap();
        let damaged = |at: usize| {
            let mut bytes = whole.clone();
            bytes[at] ^= [0xFF, 0x01, 0x80][at % 3];
            (at.to_string(), bytes)
        };
        let files: Vec<_> = (0..whole.len()).map(damaged).collect();
        let step = read(&format!("format: {format}"), &borrowed(&files));
        let has = |folder, name| step.0.has(format!("{folder}/{name}"));
        assert!(
            files
                .iter()
                .all(|(name, _)| ["success", "invalid", "failure"].iter().any(|it| has(it, name)))
        );
        assert!(has(&"failure", &files[whole.len() - 1].0));
    }
}

#[test]
fn a_parquet_schema_of_endless_depth_is_refused() {
    // Version 1, and a list of 2^17 groups called `a`, each with one child.
    let mut footer = b"\x15\x02\x19\xFC\x80\x80\x08".to_vec();
    footer.extend(b"\x35\x02\x18\x01a\x15\x02\x00".repeat(1 << 17));
    footer.push(0);
    let file = [b"PAR1", &footer[..], &(footer.len() as u32).to_le_bytes(), b"PAR1"].concat();
    read("format: parquet", &[("deep", &file)]).fails("deep", "more than 64 deep");
}

/// Reads the files that `oversized.py` writes in `format`, with little memory.
fn oversized(format: &str) -> Pipe {
    let (scratch, script) = (Scratch::new(), repo("tests/it/oversized.py"));
    Output::of(Command::new("python3").arg(script).arg(format).arg(scratch.path())).exits(0);
    let read = |name: String| (name.clone(), std::fs::read(scratch.path().join(name)).unwrap());
    let files: Vec<_> = scratch.files("").into_iter().map(read).collect();
    let properties = format!("reader: {{format: {format}}}, writer: {{format: jsonl}}");
    let step = format!("{{type: ConvertRecord, properties: {{{properties}}}}}");
    Pipe::confined(&[&step], &borrowed(&files))
}

#[test]
#[ignore = "needs Python's fastavro, pyarrow and cramjam"]
fn a_small_parquet_file_that_unpacks_to_gigabytes_fails_alone() {
    let pipe = oversized("parquet");
    for name in ["copies-1.0", "copies-2.0", "prefixes", "map", "members"] {
        pipe.fails(name, "record 3 is longer than the reader's `max_record_size`");
        assert!(!pipe.reasons(name)[0].contains("at record"), "{name}");
    }
    pipe.fails("booleans", "record 1 is longer than the reader's `max_record_size`");
    pipe.fails("wide", "a row and its pages unpack past the limit of 1 GiB");
    for name in ["page", "dictionary", "gzip", "brotli"] {
        pipe.fails(name, "a page of the column \"v\" unpacks past the limit of 256 MiB");
    }
    pipe.fails("lengths", "the column \"v\" is damaged");
    pipe.fails("children", "its footer is damaged");
    pipe.fails("names", "the names of its columns take more than 256 MiB");
    let row = |n: usize| match n % 7 {
        0 => json!({"v": null, "s": null}),
        _ => json!({"v": [vec![format!("text {n}"); n % 40], []], "s": format!("text {n}")}),
    };
    for name in ["dictionary", "PLAIN", "DELTA_LENGTH_BYTE_ARRAY", "DELTA_BYTE_ARRAY"] {
        for version in ["1.0", "2.0"] {
            let found = json_lines(&pipe.texts(&format!("fine-{name}-{version}"))[0]);
            assert!(found == Vec::from_iter((0..600).map(row)), "{name} {version}");
        }
    }
}

#[test]
#[ignore = "needs Python's fastavro, pyarrow and cramjam"]
fn a_small_avro_file_that_unpacks_to_gigabytes_fails_alone() {
    let pipe = oversized("avro");
    for name in ["symbols", "nulls"] {
        pipe.fails(name, "record 1 is longer than the reader's `max_record_size`");
    }
    pipe.fails("room", "at record 1, the record unpacks past the limit of 1 GiB");
    pipe.fails("doubled", "its types take more than 32 MiB");
    pipe.fails("names", "a name is longer than 1024 bytes");
    assert_eq!(pipe.texts("fine"), ["{\"v\":[null,null]}\n"]);
}
