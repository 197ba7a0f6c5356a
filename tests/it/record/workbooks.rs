//! Reading and writing Excel workbooks.

use std::io::{Cursor, Write};
use std::path::Path;
use std::process::Command;

use calamine::{Data, Reader, Xlsx};
use rust_xlsxwriter::{Format, Formula, Workbook, Worksheet};

use super::{Step, convert, flow, read};
use crate::support::{Output, Scratch, json_lines, repo};

/// Fills a sheet from rows whose cells are separated by `|`. A cell is a number, `NUMBER@FORMAT`,
/// a formula's result after `=`, or text, which may start with `'`.
fn fill(sheet: &mut Worksheet, rows: &[&str]) {
    for (row, cells) in (0..).zip(rows) {
        for (column, cell) in (0..).zip(cells.split('|')) {
            let (value, format) = cell.split_once('@').unwrap_or((cell, "General"));
            let format = Format::new().set_num_format(format);
            match (value.parse::<f64>(), cell.strip_prefix('=')) {
                (Ok(number), _) => sheet.write_number_with_format(row, column, number, &format),
                (_, Some(it)) => {
                    sheet.write_formula(row, column, Formula::new("Z9").set_result(it))
                }
                _ => sheet.write_string(row, column, cell.trim_start_matches('\'')),
            }
            .unwrap();
        }
    }
}

fn built(build: impl FnOnce(&mut Workbook)) -> Vec<u8> {
    let mut workbook = Workbook::new();
    build(&mut workbook);
    workbook.save_to_buffer().unwrap()
}

fn book(rows: &[&str]) -> Vec<u8> {
    built(|workbook| fill(workbook.add_worksheet(), rows))
}

/// The records of a sheet with these rows, none of which is invalid.
#[track_caller]
fn records(keys: &str, rows: &[&str]) -> Vec<String> {
    let step = read(&format!("format: xlsx, {keys}"), &[("a", &book(rows))]);
    step.whole("a").lines().map(String::from).collect()
}

fn output(step: &Step, path: &str) -> Vec<u8> {
    std::fs::read(step.0.path().join(path)).unwrap()
}

/// The rows of the first sheet, each cell as its type and value.
fn cells(workbook: Vec<u8>) -> Vec<String> {
    let range = Xlsx::new(Cursor::new(workbook)).unwrap().worksheet_range_at(0).unwrap().unwrap();
    let cell = |cell: &Data| match cell {
        Data::String(text) => format!("'{text}"),
        Data::DateTime(days) => format!("@{}", days.as_f64()),
        other => other.to_string(),
    };
    range.rows().map(|row| Vec::from_iter(row.iter().map(cell)).join("|")).collect()
}

fn peer(command: &str, path: &Path) -> Output {
    let script = repo("tests/it/record/workbooks.py");
    Output::of(Command::new("python3").arg(script).arg(command).arg(path)).exits(0)
}

#[test]
fn a_record_with_no_values_comes_back() {
    let nulls = "{\"a\":null,\"b\":null}\n";
    let records = format!("{nulls}{{\"a\":1,\"b\":\"x\"}}\n{nulls}");
    let written = convert("format: jsonl", "format: xlsx", &[("a", records.as_bytes())]);
    assert_eq!(read("format: xlsx", &[("a", &output(&written, "success/a"))]).whole("a"), records);
}

#[test]
fn numbers_have_the_digits_that_excel_shows_and_text_stays_text() {
    let cases = [
        ("0.30000000000000004", "0.3"),
        ("19.99@0.0", "19.99"),
        ("-12", "-12"),
        ("1e21", "1000000000000000000000"),
        ("1.5e-7", "0.00000015"),
        ("0.3333333333333333", "0.333333333333333"),
        ("0.25@0%", "0.25"),
        ("'01067", r#""01067""#),
        ("=7.5", "7.5"),
        ("=TRUE", "true"),
        ("=said", r#""said""#),
        (" a\r\nb", r#"" a\r\nb""#),
    ];
    let rows = Vec::from_iter(["v"].into_iter().chain(cases.map(|it| it.0)));
    assert_eq!(records("", &rows), cases.map(|(_, json)| format!(r#"{{"v":{json}}}"#)));
    let typed = "fields: {id: string, price: decimal}, decimal_comma: true";
    assert_eq!(
        records(typed, &["zip|id|price|2024", "1067@00000|7|1.5", "80331@00000|8|2,5|x"]),
        [
            r#"{"zip":"01067","id":"7","price":1.5,"2024":null}"#,
            r#"{"zip":"80331","id":"8","price":2.5,"2024":"x"}"#
        ]
    );
}

#[test]
fn dates_and_times_are_standard_texts_that_fit_their_declared_types() {
    let rows = [
        "day|at|clock|took",
        "45385@dd.mm.yyyy|45385@d/m/yy h:mm|0.375@h:mm|1.5@[h]:mm",
        "59@dd.mm.yyyy|45385.999999999@d/m/yy h:mm|0@h:mm|0.0001@[h]:mm:ss",
    ];
    assert_eq!(
        records("", &rows),
        [
            r#"{"day":"2024-04-03","at":"2024-04-03T00:00:00","clock":"09:00:00","took":"PT36H"}"#,
            r#"{"day":"1900-02-28","at":"2024-04-04T00:00:00","clock":"00:00:00","took":"PT8.64S"}"#
        ]
    );
    let keys = "fields: {a: date, b: datetime, c: timestamp, d: time}, time_zone: Europe/Berlin";
    let row = "45385@d/m/yy h:mm|45385@d/m/yy|45385.50000289352@d/m/yy h:mm|0.5@h:mm";
    assert_eq!(
        records(keys, &["a|b|c|d", row]),
        [
            r#"{"a":"2024-04-03","b":"2024-04-03T00:00:00","c":"2024-04-03T10:00:00.250Z","d":"12:00:00"}"#
        ]
    );
    let odd = book(&["a", "45385.5@d/m/yy", "60@d/m/yy", "45385"]);
    read("format: xlsx, fields: {a: date}", &[("a", &odd)]).rejects(
        "a",
        &[
            (2, r#"{"a":"2024-04-03T12:00:00"}"#, "not of type `date`"),
            (3, r##"{"a":"#NO_DATE"}"##, "no day of the calendar"),
            (4, r#"{"a":45385}"#, "not of type `date`"),
        ],
    );
}

#[test]
fn a_date_column_reaches_parquet_as_a_date_and_stays_one() {
    let first = book(&["day|n", "45385@d/m/yy|1"]);
    let step = convert("format: xlsx", "format: parquet", &[("a", &first)]);
    step.feed(&[("b", &book(&["day|n", "45386.5@d/m/yy h:mm|2"]))]);
    step.rejects("b", &[(2, r#"{"day":"2024-04-04T12:00:00","n":2}"#, "`date`")]);
    let back = convert("format: parquet", "format: xlsx", &[("a", &output(&step, "success/a"))]);
    assert_eq!(cells(output(&back, "success/a")), ["'day|'n", "@45385|1"]);
}

#[test]
fn a_title_and_empty_rows_and_columns_change_nothing() {
    let clean = [r#"{"sku":"a","qty":1}"#, r#"{"sku":"b","qty":null}"#, r#"{"sku":"c","qty":3}"#];
    let sheets: [&[&str]; 5] = [
        &["", "", "|| sku |qty", "||a|1", "", "||b", "||c|3"],
        &["Stock", "sku|qty", "a|1", "b", "c|3"],
        &["Stock", "April", "", "sku||qty", "a||1", "b", "c||3"],
        &["Stock", "", "|sku|qty", "|a|1", "|b", "|c|3"],
        &["|sku|qty", "0|a|1", "1|b", "2|c|3"],
    ];
    for rows in sheets {
        assert_eq!(records("", rows), clean, "{rows:?}");
    }
    assert_eq!(records("columns: ['', sku, qty]", &["|x|y", "7|a|1", "9|b", "2|c|3"]), clean);
    let wide = ["Stock|45385@d/m/yy", "", "sku|qty", "a|1", "b", "c|3"];
    assert_eq!(records("skip_rows: 2", &wide), clean);
    assert_eq!(records("columns: [sku, qty]", &["|x|x", "|a|1", "|b", "|c|3"]), clean);
    assert_eq!(records("header: false, columns: ['', sku, qty]", &["|a|1", "|b", "|c|3"]), clean);
}

#[test]
fn a_header_that_is_unclear_or_lacks_a_field_fails_its_file() {
    let cases: [(&[&str], &str); 6] = [
        (&["Stock|April", "", "sku|town", "a|x", "b|y"], "`skip_rows: 0` or `skip_rows: 2`"),
        (&["|sku", "2023|a", "2024|b"], "other columns, such as A2"),
        (&["sku|sku", "a|b"], "row 1: in the header, the name `sku` is there twice"),
        (&["", "SKU|Sku", "a|1"], "row 2: the header has no column `sku`, but it has `SKU`"),
        (&["sku|qty", "a|1|2", "b|1|2", "c|1|2"], "most rows have cells in other columns"),
        (&[], "ends before its header"),
    ];
    for (rows, words) in cases {
        read("format: xlsx, fields: {sku: string}", &[("a", &book(rows))]).fails("a", words);
    }
}

#[test]
fn a_value_that_is_merged_over_rows_belongs_to_each() {
    let merged = built(|workbook| {
        let sheet = workbook.add_worksheet();
        sheet.merge_range(0, 0, 0, 2, "Stock", &Format::new()).unwrap();
        sheet.merge_range(2, 0, 3, 1, "north", &Format::new()).unwrap();
        fill(sheet, &["", "area|town|qty", "||1", "||2", "||3"]);
    });
    let expected = "area,town,qty\nnorth,,1\nnorth,,2\n,,3\n";
    assert_eq!(convert("format: xlsx", "format: csv", &[("a", &merged)]).whole("a"), expected);
}

#[test]
fn the_sheet_is_named_unless_only_one_can_be_meant() {
    let with = |second: &[&str], is_hidden| {
        built(|workbook| {
            workbook.add_worksheet().set_name("Empty").unwrap();
            fill(workbook.add_worksheet().set_name("May").unwrap(), &["n", "5"]);
            fill(workbook.add_worksheet().set_name("June").unwrap().set_hidden(is_hidden), second);
        })
    };
    let [one, hidden, two] = [with(&[], false), with(&["n", "6"], true), with(&["n", "6"], false)];
    let step = read("format: xlsx", &[("one", &one), ("hidden", &hidden), ("two", &two)]);
    assert_eq!([step.whole("one"), step.whole("hidden")], ["{\"n\":5}\n"; 2]);
    step.fails("two", "set the reader's `sheet` to `May` or `June`");
    let step = read("format: xlsx, sheet: june", &[("two", &two), ("other", &book(&["n"]))]);
    assert_eq!(step.whole("two"), "{\"n\":6}\n");
    step.fails("other", "no sheet `june`, only `Sheet1`");
}

#[test]
fn what_is_no_workbook_or_unpacks_too_far_is_refused() {
    let zip = |name: &str, megabytes: usize| {
        let mut archive = rawzip::ZipArchiveWriter::new(Vec::new());
        let file = archive.new_file(name).compression_method(rawzip::CompressionMethod::DEFLATE);
        let (mut entry, config) = file.start().unwrap();
        let level = flate2::Compression::fast();
        let mut writer = config.wrap(flate2::write::DeflateEncoder::new(&mut entry, level));
        writer.write_all(&vec![b'a'; megabytes << 20]).unwrap();
        let (encoder, written) = writer.finish().unwrap();
        encoder.finish().unwrap();
        entry.finish(written).unwrap();
        archive.finish().unwrap()
    };
    let whole = book(&["n", "1"]);
    let cases: [(&str, &[u8], &str); 6] = [
        (
            "xls",
            b"\xD0\xCF\x11\xE0\xA1\xB1\x1A\xE1",
            "has a password, or is in the old format .xls",
        ),
        ("csv", b"n\n1\n", "not an .xlsx workbook"),
        ("half", &whole[..whole.len() / 2], "damaged or cut short"),
        ("zip", &zip("notes.txt", 0), "a zip archive, but no workbook"),
        ("xlsb", &zip("xl/workbook.bin", 0), "in the format .xlsb"),
        ("bomb", &zip("xl/worksheets/sheet1.xml", 9), "more than 8 MiB in one value"),
    ];
    let step = read("format: xlsx", &cases.map(|(name, bytes, _)| (name, bytes)));
    cases.iter().for_each(|(name, _, words)| step.fails(name, words));
}

#[test]
fn cells_far_apart_take_no_more_than_their_own_room() {
    let far = built(|workbook| {
        let sheet = workbook.add_worksheet();
        fill(sheet, &["n", "1"]);
        sheet.write_number(1_048_575, 16_383, 2).unwrap();
    });
    let step = read("format: xlsx", &[("a", &far)]);
    assert_eq!(step.good("a"), "{\"n\":1}\n");
    step.rejects(
        "a",
        &[(1_048_576, r#"{"n":null}"#, "XFD1048576 is `2`, but its column has no name")],
    );
}

#[test]
fn invalid_rows_keep_their_numbers_and_come_back_when_requeued() {
    let flow = |reader: &str| {
        format!(
            "processors:
  read: {{type: GetFile, properties: {{directory: in, min_age: 0s}}}}
  step: {{type: ConvertRecord, properties: {{reader: {{format: xlsx, {reader}}}, writer: {{format: jsonl}}}}}}
  save: {{type: PutFile, properties: {{directory: out, filename: all, if_exists: append}}}}
connections: [{{from: read, to: step}}, {{from: step, to: save}}]
"
        )
    };
    let scratch = Scratch::with_flow(&flow("fields: {n: int}"));
    let rows =
        ["Stock", "", "|n|day", "0|1|45385@d/m/yy", "1|x|soon", "2|2|=#N/A", "3|1.5|45386@d/m/yy"];
    scratch.write("in/a", book(&rows));
    let requeue = |reader: &str| {
        scratch.flow(&flow(reader));
        scratch.run(["queue", "requeue", "t/step.failure"]).exits(0);
        scratch.once();
    };
    let reports =
        || json_lines(&scratch.run(["queue", "show", "t/step.failure", "--content"]).stdout);
    scratch.once();
    assert_eq!(Vec::from_iter(reports().iter().map(|it| it["line"].clone())), [5, 6, 7]);
    requeue("");
    let [left] = &reports()[..] else { panic!("{:?}", reports()) };
    assert_eq!(left["line"], 6);
    assert!(left["reason"].as_str().unwrap().contains("`day` in the cell C6 is the error `#N/A`"));
    requeue("nulls: ['#N/A']");
    assert_eq!(
        scratch.lines("out/all"),
        [
            r#"{"n":1,"day":"2024-04-03"}"#,
            r#"{"n":"x","day":"soon"}"#,
            r#"{"n":1.5,"day":"2024-04-04"}"#,
            r#"{"n":2,"day":null}"#
        ]
    );
}

#[test]
#[ignore = "needs openpyxl and pandas"]
fn workbooks_of_openpyxl_and_pandas_are_read() {
    let scratch = Scratch::new();
    peer("write", scratch.path());
    let names = scratch.files("");
    let books =
        Vec::from_iter(names.iter().map(|it| std::fs::read(scratch.path().join(it)).unwrap()));
    let files = Vec::from_iter(names.iter().zip(&books).map(|(name, it)| (&name[..], &it[..])));
    let step = read("format: xlsx", &files);
    let times = r#"{"day":"2024-02-29","at":"2024-02-29T23:59:59.25","clock":"09:30:00"}
{"day":"1899-07-01","at":"9999-12-31T00:00:00","clock":"00:00:00"}
"#;
    assert_eq!(["1900", "1904", "iso"].map(|name| step.whole(name)), [times; 3]);
    assert_eq!(step.good("formula"), "{\"a\":2,\"b\":\"PT26H5M\"}\n");
    step.rejects("formula", &[(2, r##"{"a":1,"b":"#NO_RESULT"}"##, "saved without its result")]);
    let frame = "{\"zip\":\"01067\",\"price\":0.3}\n{\"zip\":null,\"price\":20}\n";
    assert_eq!(step.whole("pandas.xlsx"), frame);
}

const TYPED: &str = "format: jsonl, fields: {d: date, t: time, at: timestamp}";
const VALUES: &[u8] = br#"{"n":1.10,"s":"=1+1","d":"2024-04-03","t":"09:00:00","at":"2024-04-03T14:00:00+02:00","o":true}
{"n":9007199254740993,"s":"007","d":"1899-12-31","t":"09:00:00.000001","at":"2024-04-03T12:00:00.000001Z","o":[1]}
"#;

#[test]
fn a_value_is_written_as_a_number_or_date_only_if_excel_keeps_all_of_it() {
    let step = convert(TYPED, "format: xlsx, sheet: Sales", &[("a", VALUES), ("b", VALUES)]);
    let written = output(&step, "success/a");
    assert_eq!(written, output(&step, "success/b"));
    assert_eq!(Xlsx::new(Cursor::new(&written)).unwrap().sheet_names(), ["Sales"]);
    assert_eq!(
        cells(written),
        [
            "'n|'s|'d|'t|'at|'o",
            "1.1|'=1+1|@45385|@0.375|@45385.5|true",
            "'9007199254740993|'007|'1899-12-31|'09:00:00.000001|'2024-04-03T12:00:00.000001Z|'[1]"
        ]
    );
}

#[test]
#[ignore = "needs openpyxl and pandas"]
fn openpyxl_reads_the_written_cells() {
    let step = convert(TYPED, "format: xlsx", &[("a.xlsx", VALUES)]);
    let rows = json_lines(&peer("show", &step.0.path().join("success/a.xlsx")).stdout);
    let first = [
        "n 1.1",
        "s =1+1",
        "d 2024-04-03 00:00:00",
        "d 09:00:00",
        "d 2024-04-03 12:00:00",
        "b True",
    ];
    assert_eq!(rows[1], serde_json::json!(first));
}

#[test]
fn written_values_are_read_back_the_same() {
    let mut lines = String::new();
    for seed in 1..400_u64 {
        let random = seed.wrapping_mul(0x9E37_79B9_7F4A_7C15);
        let number = format!("{}.{}7", random % 10_u64.pow(seed as u32 % 10), random % 9973);
        let at =
            jiff::Timestamp::from_millisecond((random % 250_000_000_000_000) as i64 | 1).unwrap();
        let pieces = [" ", "_x000D_", "\r", "\n", "\u{1}", "<&>", "😀", "=", "'"];
        let text: String = (0..4).map(|at| pieces[(random >> (8 * at)) as usize % 9]).collect();
        lines += &format!(
            "{{\"n\":{number},\"at\":\"{at}\",\"s\":{}}}\n",
            serde_json::json!(text + "x")
        );
    }
    let steps = [
        (
            "ConvertRecord",
            "reader: {format: jsonl, fields: {at: timestamp}}, writer: {format: xlsx}",
        ),
        ("ConvertRecord", "reader: {format: xlsx}, writer: {format: jsonl}"),
    ];
    let back = Step::run(&steps, &[("a", lines.as_bytes())]).whole("a");
    assert_eq!(back.lines().count(), lines.lines().count());
    back.lines().zip(lines.lines()).for_each(|(back, line)| assert_eq!(back, line));
}

#[test]
fn every_step_writes_workbooks_and_refuses_a_cell_that_is_too_long() {
    let long = "😀".repeat(16_384);
    let rows: String =
        (0..9).map(|n| format!("{n},{}\n", if n == 4 { &long } else { "x" })).collect();
    let input = format!("n,s\n{rows}");
    let run = |kind, more: &str, filename| {
        let properties = format!("reader: {{format: csv}}, writer: {{format: xlsx}}, {more}");
        let flow = flow(&[(kind, &properties)], &["success"], filename);
        let step = Step::of(&flow, &[("a", input.as_bytes())]);
        step.rejects("a", &[(6, &format!("4,{long}"), "`s` has more than 32767 characters")]);
        let rows = |name: &String| cells(output(&step, &format!("success/{name}"))).len() - 1;
        Vec::from_iter(step.0.files("success").iter().map(rows))
    };
    assert_eq!(run("SplitRecord", "records: 3", "${fragment.index}"), [3, 3, 2]);
    assert_eq!(run("PartitionRecord", "by: {n: '${.n}'}", "${n}"), [1; 8]);
    assert_eq!(run("MergeRecord", "max_age: 1s", "all"), [8]);
}

#[test]
fn a_temporary_folder_that_cannot_be_used_fails_no_file() {
    let step = convert("format: csv", "format: xlsx", &[("earlier", b"n\n")]);
    step.0.write("in/a", "n\n1\n");
    let mut command = step.0.command();
    command.args(["run", "flow.yaml"]).env("TMPDIR", step.0.path().join("missing"));
    let mut running = step.0.spawn(&mut command);
    running.until_logged("set TMPDIR");
    running.stop();
    assert_eq!(step.file("failure/a"), None);
    step.feed(&[]);
    assert_eq!(cells(output(&step, "success/a")), ["'n", "'1"]);
}
