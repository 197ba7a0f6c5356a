//! CSV as programs, spreadsheets and people write it.

use std::fmt::Write;

use serde_json::json;

use super::{Step, convert, read};
use crate::pipe::utf16;
use crate::support::json_lines;

const CLEAN: &str = "id,name\n1,Zoë\n2,\"Lee, A\"\n";
const RECORDS: &str = "{\"id\":\"1\",\"name\":\"Zoë\"}\n{\"id\":\"2\",\"name\":\"Lee, A\"}\n";
const LATIN: &[u8] = b"id,name\n1,Zo\xeb\n2,\"Lee, A\"\n";

#[test]
fn saved_forms_give_the_same_records() {
    let forms: [(&str, Vec<u8>); 11] = [
        ("crlf", CLEAN.replace('\n', "\r\n").into()),
        ("cr", CLEAN.replace('\n', "\r").into()),
        ("unended", CLEAN.trim_end().into()),
        ("bom", format!("\u{feff}{CLEAN}").into()),
        ("utf16", utf16(&format!("\u{feff}{CLEAN}"))),
        ("blanks", "\nid,name\n\n1,Zoë\n  \n2,\"Lee, A\"\n,\n,\n".into()),
        ("quoted", "\"id\",\"name\"\n\"1\",\"Zoë\"\n\"2\", \"Lee, A\" \n".into()),
        ("trailing", CLEAN.replace('\n', ",\n").into()),
        ("spacer", "id,,name\n1,,Zoë\n2,,\"Lee, A\"\n".into()),
        ("padded-names", "id ,name \n1,Zoë\n2,\"Lee, A\"\n".into()),
        ("sep", "sep=;\r\nid;name\r\n1;Zoë\r\n2;Lee, A\r\n".into()),
    ];
    let step = read("format: csv", &forms.each_ref().map(|(name, bytes)| (*name, &bytes[..])));
    forms.iter().for_each(|(name, _)| assert_eq!(step.whole(name), RECORDS, "{name}"));
}

#[test]
fn a_file_that_needs_an_option_names_it_and_is_read_with_it() {
    let needs: [(&str, &[u8], &str); 5] = [
        ("`encoding`", LATIN, "encoding: windows-1252"),
        ("`encoding`", &utf16(CLEAN), "encoding: utf-16le"),
        ("`skip_rows: 2`", &format!("Orders,March\n\n{CLEAN}").into_bytes(), "skip_rows: 2"),
        ("`columns`", &CLEAN.replace("name", "id").into_bytes(), "columns: [id, name]"),
        ("`columns`", &CLEAN.replace("name", "").into_bytes(), "columns: [id, name]"),
    ];
    let names: Vec<_> = (0..needs.len()).map(|at| at.to_string()).collect();
    let files: Vec<_> = names.iter().zip(&needs).map(|(name, it)| (name.as_str(), it.1)).collect();
    let without = read("format: csv", &files);
    for (file, (words, _, option)) in files.iter().zip(&needs) {
        without.fails(file.0, words);
        assert_eq!(read(&format!("format: csv, {option}"), &[*file]).whole(file.0), RECORDS);
    }
}

#[test]
fn what_is_not_in_the_stated_form_is_refused() {
    let files: [(&str, &[u8]); 5] = [
        ("commas", b"id,name\n1,a\n"),
        ("broken", b"id;name\n1;a\n2;\x81\n"),
        ("workbook", b"PK\x03\x04\x14\0"),
        ("case", b"ID;Id\n1;a\n"),
        ("empty", b""),
    ];
    let step = read("format: csv, delimiter: ';', encoding: shift_jis, fields: {id: int}", &files);
    step.fails("commas", "`delimiter: \",\"`");
    step.fails("broken", "line 3 is not Shift_JIS");
    step.fails("workbook", "Excel workbook");
    step.fails("case", "no column `id`, but it has `ID`");
    step.fails("empty", "ends before its header");
}

#[test]
fn a_bad_row_costs_only_itself() {
    let rows = "a,b,c\n1,2\n\"\"\"\",\"x\ny\",5\" disk\n1,2,3,4\n7,\"open,9\n\"x\",8,9\n1,\"a\"b,3\n4,5,\"6";
    let step = read("format: csv", &[("rows", rows.as_bytes()), ("twice", b"a,a,b\n1,2,3\n")]);
    let good =
        [json!({"a": "\"", "b": "x\ny", "c": "5\" disk"}), json!({"a": "x", "b": "8", "c": "9"})];
    assert_eq!(json_lines(&step.good("rows")), good);
    step.rejects(
        "rows",
        &[
            (2, "1,2", "it has 2 cells, and the header has 3"),
            (5, "1,2,3,4", "it has 4 cells"),
            (6, "7,\"open,9", "quote"),
            (8, "1,\"a\"b,3", "quote"),
            (9, "4,5,\"6", "quote"),
        ],
    );
    step.fails("twice", "line 1: in the header, the name `a` is there twice");
}

#[test]
fn typed_cells_are_read_as_people_type_them() {
    let rows = "n,x,ok,note\n007,1.10,TRUE,a\n 12.0 ,.5,false,\n+5,1E3,true,b\n,1,true,c\n1,\"1,5\",true,d\n1,NaN,true,e\n";
    let reader = "format: csv, fields: {n: int, x: decimal, ok: bool, note: 'string?'}";
    let step = read(reader, &[("a", rows.as_bytes())]);
    let good = "{\"n\":7,\"x\":1.10,\"ok\":true,\"note\":\"a\"}\n{\"n\":12,\"x\":0.5,\"ok\":false}\n\
                {\"n\":5,\"x\":1E3,\"ok\":true,\"note\":\"b\"}\n";
    assert_eq!(step.good("a"), good);
    step.rejects(
        "a",
        &[
            (5, ",1,true,c", "`n` has no value"),
            (6, "1,\"1,5\",true,d", "`decimal_comma`"),
            (7, "1,NaN,true,e", "`x` is `NaN`, which is not of type `decimal`"),
        ],
    );
    let again = convert(reader, "format: csv", &[("a", rows.as_bytes())]);
    assert_eq!(again.good("a"), "n,x,ok,note\n007,1.10,true,a\n12,.5,false,\n+5,1E3,true,b\n");
}

#[test]
fn numbers_and_dates_follow_the_options() {
    let rows = "x;at\n1.234,50;31.01.2026\n1.234;01.07.2026 12:30\n-0,5;2026-01-02T03:04:05+01:00\n12.5;31.01.2026\n1;30.02.2026\n";
    let reader = "format: csv, delimiter: ';', fields: {x: decimal, at: timestamp}";
    let options = "decimal_comma: true, thousands: '.', date_patterns: ['dd.MM.yyyy[ HH:mm]'], time_zone: Europe/Berlin";
    let step = read(&format!("{reader}, {options}"), &[("a", rows.as_bytes())]);
    let good = "{\"x\":1234.50,\"at\":\"2026-01-30T23:00:00Z\"}\n{\"x\":1234,\"at\":\"2026-07-01T10:30:00Z\"}\n\
                {\"x\":-0.5,\"at\":\"2026-01-02T03:04:05+01:00\"}\n";
    assert_eq!(step.good("a"), good);
    step.rejects(
        "a",
        &[(5, "12.5;31.01.2026", "`thousands`"), (6, "1;30.02.2026", "`date_patterns`")],
    );
    read(reader, &[("a", b"x;at\n1;01/02/2026\n")])
        .rejects("a", &[(2, "1;01/02/2026", "`date_patterns`")]);
}

#[test]
fn the_writer_keeps_formulas_from_running() {
    let records = br#"{"=a":"=1+1","b":"-89.5","c":-3}
{"=a":"@SUM(A1)","b":"-2+3","d":" x"}
{"b":"say \"hi\"\n","d":{"k":[1,2]}}
{}"#;
    let step = convert("format: jsonl", "format: csv", &[("a", records)]);
    let safe = "\"'=a\",b,c,d\n\"'=1+1\",-89.5,-3,\n\"'@SUM(A1)\",\"'-2+3\",,\" x\"\n\
                ,\"say \"\"hi\"\"\n\",,\"{\"\"k\"\":[1,2]}\"\n\"\",,,\n";
    assert_eq!(step.whole("a"), safe);
    let writer =
        "format: csv, formulas: raw, columns: [b, '=a'], delimiter: ';', line_end: crlf, bom: true";
    let raw = convert("format: jsonl", writer, &[("a", records)]).whole("a");
    assert!(raw.starts_with("\u{feff}b;=a\r\n-89.5;=1+1\r\n-2+3;@SUM(A1)\r\n"), "{raw}");
}

#[test]
fn a_file_with_only_a_header_keeps_it() {
    assert_eq!(convert("format: csv", "format: csv", &[("a", b"x,y\n")]).whole("a"), "x,y\n");
    assert_eq!(convert("format: csv", "format: json", &[("a", b"x,y\n")]).whole("a"), "[]\n");
    let headless =
        read("format: csv, header: false, columns: [x, y], quote: none", &[("a", b"\"1,2\n")]);
    assert_eq!(headless.whole("a"), "{\"x\":\"\\\"1\",\"y\":\"2\"}\n");
}

/// Rows with every kind of quoting, so that chunks are cut in and around each.
#[test]
fn many_chunks_keep_their_order_and_their_lines() {
    let (mut rows, mut good, mut bad, mut line) =
        ("\u{feff}n,text\r\n".to_owned(), Vec::new(), Vec::new(), 2);
    for n in 0..30_000_u64 {
        let filler = "x".repeat((n * 7 % 53) as usize);
        let (cell, text) = match n % 5 {
            0 => (format!("\"a\r\n{n},{filler}\r\nb\""), format!("a\r\n{n},{filler}\r\nb")),
            1 => (format!("\"\"\"{filler}\"\"\""), format!("\"{filler}\"")),
            2 => (format!("5\" {filler}"), format!("5\" {filler}")),
            3 if n % 1000 == 3 => (format!("\"stray {filler}"), String::new()),
            _ => (format!("\"é,{filler}\""), format!("é,{filler}")),
        };
        write!(rows, "{n},{cell}\r\n").unwrap();
        match text.is_empty() {
            true => bad.push((line, format!("{n},{cell}"))),
            false => good.push(json!({"n": n.to_string(), "text": text})),
        }
        line += 1 + cell.matches('\n').count() as u64;
    }
    let step = read("format: csv", &[("a", rows.as_bytes())]);
    assert!(json_lines(&step.good("a")) == good);
    step.rejects(
        "a",
        &bad.iter().map(|(line, raw)| (*line, raw.as_str(), "quote")).collect::<Vec<_>>(),
    );
}

#[test]
fn each_file_has_its_own_header_across_workers_and_restarts() {
    let flow = super::flow(
        &[("ConvertRecord", "reader: {format: csv}, writer: {format: jsonl}")],
        &["success"],
        "${filename}",
    );
    let flow =
        flow.replace("type: ConvertRecord,", "type: ConvertRecord, concurrency: 4, batch: 1,");
    let (one, other) = (b"a,b\r\n1,\"x\r\ny\"\r\n", "\u{feff}b,c\n2,3\n".as_bytes());
    let step = Step::of(&flow, &[("1", one), ("2", other), ("3", one), ("4", other)]);
    step.feed(&[("5", other), ("6", one)]);
    for (names, record) in [
        (["1", "3", "6"], json!({"a": "1", "b": "x\r\ny"})),
        (["2", "4", "5"], json!({"b": "2", "c": "3"})),
    ] {
        names.iter().for_each(|name| {
            assert_eq!(json_lines(&step.whole(name)), std::slice::from_ref(&record))
        });
    }
}

#[test]
fn no_type_is_guessed_from_the_first_rows() {
    let ints: String = (0..10_000).map(|n| format!("{n}\n")).collect();
    let (late, early) = (format!("n\n{ints}1.5\nn/a\n"), format!("n\n1.5\nn/a\n{ints}"));
    let huge = format!("{late}{}\n1\n", "9".repeat(600_000));
    let files = [("late", late.as_bytes()), ("early", early.as_bytes()), ("huge", huge.as_bytes())];
    let untyped = read("format: csv", &files);
    assert!(json_lines(&untyped.whole("huge")).iter().all(|record| record["n"].is_string()));
    let typed = read("format: csv, fields: {n: int}, max_record_size: 300 KB", &files);
    assert_eq!(typed.good("late"), typed.good("early"));
    typed.rejects("late", &[(10_002, "1.5", "`int`"), (10_003, "n/a", "`int`")]);
    typed.rejects("early", &[(2, "1.5", "`int`"), (3, "n/a", "`int`")]);
    typed.fails("huge", "line 10004: the record is longer than the reader's `max_record_size`");
}

#[test]
fn short_rows_under_long_names_are_all_written() {
    let name = "n".repeat(2000);
    let rows: String = (0..3000).map(|n| format!("{n}\n")).collect();
    let step = read("format: csv", &[("a", format!("{name}\n{rows}").as_bytes())]);
    let expected: String = (0..3000).map(|n| format!("{{\"{name}\":\"{n}\"}}\n")).collect();
    assert!(step.whole("a") == expected);
}
