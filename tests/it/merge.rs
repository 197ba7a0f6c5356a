//! Merging, and putting splits back together.

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use crate::pipe::{Pipe, utf16};
use crate::support::Scratch;

/// A flow that merges numbers, whose `key` is their remainder by `keys`, into the lines of `merged`.
fn merging(count: u32, keys: u32, properties: &str) -> String {
    format!(
        r#"
processors:
  make:
    type: GenerateFlowFile
    properties: {{count: {count}, text: '${{generate.index}}', attributes: {{key: '${{generate.index:mod({keys})}}'}}}}
  merge: {{type: MergeContent, properties: {{separator: ',', {properties}}}}}
  save: {{type: PutFile, properties: {{directory: ., filename: merged, if_exists: append, terminator: "\n"}}}}
connections:
  - {{from: make, to: merge}}
  - {{from: merge, to: save}}
"#
    )
}

#[test]
fn bins_close_at_their_first_limit_and_at_the_end_of_once() {
    for (keys, properties, merged) in [
        (1, "max_count: 3", &["0,1,2", "3,4,5", "6"][..]),
        (1, "max_size: 4 B", &["0,1", "2,3", "4,5", "6"]),
        (2, "by: [key], max_count: 3", &["0,2,4", "1,3,5", "6"]),
        (3, "by: [key], max_age: 1h", &["0,3,6", "1,4", "2,5"]),
    ] {
        let scratch = Scratch::with_flow(&merging(7, keys, properties));
        scratch.once().exits(0);
        assert_eq!(scratch.lines("merged"), merged, "{properties}");
    }
}

#[test]
fn age_closes_a_bin_in_silence_and_in_a_trickle() {
    let scratch = Scratch::with_flow(&merging(3, 1, "max_count: 100, max_age: 200ms"));
    scratch.start(&[]).until(|| scratch.lines("merged") == ["0,1,2"]);

    let flow = merging(1_000_000, 1, "max_count: 1000000, max_age: 200ms");
    let scratch =
        Scratch::with_flow(&flow.replace("  make:\n", "  make:\n    schedule: {every: 20ms}\n"));
    scratch.start(&[]).until(|| scratch.lines("merged").len() > 2);
    assert!(scratch.read("merged").replace('\n', ",").starts_with("0,1,2,"));
}

#[test]
fn a_sixth_key_evicts_the_oldest_of_five_bins_and_the_rest_survive_a_kill() {
    let properties = "by: [key], max_bins: 5, max_count: 100, max_age: 1h";
    let scratch = Scratch::with_flow(&merging(6, 6, properties));
    scratch.start(&[]).until(|| scratch.lines("merged") == ["0"]);
    scratch.flow(&merging(8, 5, properties));
    scratch.once().exits(0);
    assert_eq!(scratch.lines("merged"), ["0", "1,6", "2,7", "3", "4", "5"]);
}

#[test]
fn the_result_keeps_what_its_members_agree_in() {
    let scratch = Scratch::with_flow(
        "
processors:
  make: {type: GenerateFlowFile, properties: {count: 3, attributes: {same: x, filename: 'f${generate.index}'}}}
  merge: {type: MergeContent, properties: {max_count: 3}}
  show:
    type: ReplaceText
    properties: {text: '${same} ${merge.count} ${generate.index:isNull()} ${filename:equals(${uuid})}'}
  save: {type: PutFile, properties: {directory: ., filename: shown}}
  park: {type: Hold}
connections:
  - {from: make, to: merge}
  - {from: merge, to: show}
  - {from: merge.original, to: park}
  - {from: show, to: save}
",
    );
    scratch.once().exits(0);
    assert_eq!(
        (scratch.read("shown"), scratch.count("t/merge.original:park")),
        ("x 3 true true".into(), 3)
    );
}

/// A flow that splits lines, sends each down the `routes` that hold, and joins them again.
fn rejoining(routes: &str) -> Scratch {
    Scratch::with_flow(&format!(
        r#"
processors:
  read: {{type: GetFile, properties: {{directory: in}}}}
  split: {{type: SplitText}}
  route: {{type: RouteOnAttribute, properties: {{match: all, routes: {routes}}}, drop: [unmatched]}}
  merge: {{type: MergeContent, properties: {{defragment: true, separator: "\n", max_age: 2s}}}}
  save: {{type: PutFile, properties: {{directory: out, terminator: "\n"}}}}
connections:
  - {{from: read, to: split}}
  - {{from: split, to: route}}
  - {{from: route.a, to: merge, order: newest}}
  - {{from: route.b, to: merge}}
  - {{from: merge, to: save}}
"#
    ))
}

#[test]
fn a_split_with_blank_lines_joins_again_byte_for_byte() {
    let scratch = rejoining(
        "{a: '${fragment.index:mod(2):equals(0)}', b: '${fragment.index:mod(2):equals(1)}'}",
    );
    let long: String = (0..25_000).map(|line| format!("line {line}\n")).collect();
    let files = [("blank", "a\n\nb\n\n\n"), ("long", &long)];
    files.iter().for_each(|(name, text)| drop(scratch.write(&format!("in/{name}"), text)));
    scratch.flow(&scratch.read("flow.yaml").split_once("name: t").unwrap().1.replace("2s", "1h"));
    scratch.once().exits(0);
    files
        .iter()
        .for_each(|(name, text)| assert!(scratch.read(&format!("out/{name}")) == *text, "{name}"));
}

#[test]
fn a_set_with_one_piece_twice_and_one_missing_fails() {
    let scratch = rejoining("{a: '${fragment.index:lt(3)}', b: '${fragment.index:equals(1)}'}");
    scratch.write("in/f", "a\nb\nc\nd\n");
    assert!(scratch.once().exits(3).stdout.contains("piece 1 came twice"));
    assert_eq!((scratch.count("t/merge.failure"), scratch.files("out").len()), (4, 0));
}

#[test]
fn an_incomplete_set_times_out_to_failure() {
    let scratch = rejoining("{a: '${fragment.index:equals(0)}', b: '${fragment.index:equals(2)}'}");
    scratch.write("in/f", "a\nb\nc\n");
    scratch.start(&[]).until(|| scratch.count("t/merge.failure") == 2);
    assert!(
        scratch.queue("t/merge.failure")["reason"].as_str().unwrap().contains("piece 1 is missing")
    );
}

const DEFRAGMENT: &str = "{type: MergeContent, properties: {defragment: true}}";

#[test]
fn any_text_that_is_split_comes_back_byte_for_byte() {
    let text = r"(\u{feff})?(a|b,1|é|\[\]|x\x00| |\x22|\u{feff}|\n|\n|\r\n|\r){0,12}";
    let mut runner = TestRunner::deterministic();
    let mut texts: Vec<_> =
        (0..150).map(|_| text.new_tree(&mut runner).unwrap().current()).collect();
    texts.retain(|text| !text.contains("\0x\0"));
    texts.extend(["1\n2\n3\n", "1\r2\r3", "h\nh\nh\n\n"].map(String::from));
    texts.push((0..12_000).map(|n| format!("{n}{}", ["\n", "\r\n"][n % 3 % 2])).collect());
    let names: Vec<_> = (0..texts.len()).map(|at| format!("{at}.csv")).collect();
    let files: Vec<_> =
        names.iter().zip(&texts).map(|(name, it)| (&name[..], it.as_bytes())).collect();
    for (lines, header) in [(1, 0), (3, 0), (1, 1), (2, 2), (5000, 0)] {
        let split =
            format!("{{type: SplitText, properties: {{lines: {lines}, header_lines: {header}}}}}");
        let pipe = Pipe::run(&[&split, DEFRAGMENT], &files);
        for (name, text) in names.iter().zip(&texts) {
            let end = if text.contains('\n') { '\n' } else { '\r' };
            let body = text.strip_prefix('\u{feff}').unwrap_or(text);
            if body.split_terminator(end).count() > header {
                assert_eq!(pipe.texts(name), [&text[..]], "{split}");
            }
        }
    }
}

#[test]
fn pieces_that_were_changed_are_still_joined_as_lines() {
    let replace = |how| format!("{{type: ReplaceText, properties: {{{how}}}}}");
    let convert = |to| {
        format!(
            "{{type: ConvertRecord, properties: {{reader: {{format: csv}}, writer: {{format: {to}}}}}}}"
        )
    };
    for (split, change, merged) in [
        ("", replace("pattern: n, replacement: N"), "N\r\nx\r\nx\r\n"),
        ("", replace(r#"append: "\n""#), "n\nx\nx\n"),
        ("header_lines: 1", replace("pattern: n, replacement: N"), "N\r\nx\r\nx\r\n"),
        ("header_lines: 1", convert("csv"), "n\nx\nx\n"),
        ("header_lines: 1", convert("jsonl"), "{\"n\":\"x\"}\n{\"n\":\"x\"}\n"),
    ] {
        let split = format!("{{type: SplitText, properties: {{{split}}}}}");
        let pipe = Pipe::run(&[&split, &change, DEFRAGMENT], &[("a.csv", b"n\r\nx\r\nx\r\n")]);
        assert_eq!(pipe.texts("a.csv"), [merged], "{split} {change}");
    }
}

#[test]
fn the_pieces_of_the_other_splitters_make_one_whole() {
    let records = |to| {
        format!(
            "{{type: SplitRecord, properties: {{reader: {{format: csv}}, writer: {{format: {to}}}}}}}"
        )
    };
    let whole =
        |split: &str, text: &str| Pipe::run(&[split, DEFRAGMENT], &[("a", text.as_bytes())]);
    let json = "{type: SplitJson, properties: {path: '$[*]'}}";
    assert_eq!(whole(json, "[1,[2],3.0]").texts("a"), ["[1,[2],3.0]"]);
    assert_eq!(whole(&json.replace("}}", ", unquote: true}}"), r#"["a",1]"#).texts("a"), ["a\n1"]);
    assert_eq!(whole(&records("csv"), "n\nx\ny\n").texts("a"), ["n\nx\ny\n"]);
    let array: serde_json::Value =
        whole(&records("json"), "n\nx\ny\n").texts("a")[0].parse().unwrap();
    assert_eq!(array, serde_json::json!([{"n": "x"}, {"n": "y"}]));
    for (format, name) in [("parquet", "Parquet"), ("avro", "Avro")] {
        let pipe = whole(&records(format), "n\nx\ny\n");
        assert!(pipe.bytes("a").is_empty() && pipe.reasons("a").len() == 2);
        assert!(pipe.reasons("a")[0].starts_with(&format!("{name} cannot follow")));
    }
}

#[test]
fn lines_stay_apart_in_any_bin_unless_a_separator_is_set() {
    for (properties, merged) in
        [("max_count: 9", "1\n2\n3"), ("defragment: true, separator: ''", "123")]
    {
        let merge = format!("{{type: MergeContent, properties: {{{properties}}}}}");
        let pipe = Pipe::run(&["{type: SplitText}", &merge], &[("a", b"1\n2\n3")]);
        assert_eq!(pipe.texts("a"), [merged]);
    }
}

#[test]
fn tailed_lines_stay_apart() {
    for lines in [1, 2] {
        let scratch = Scratch::with_flow(&format!(
            "
processors:
  tail: {{type: TailFile, properties: {{directory: logs, glob: a.csv, lines: {lines}}}}}
  merge: {{type: MergeContent, properties: {{max_count: 9}}}}
  save: {{type: PutFile, properties: {{directory: ., filename: merged}}}}
connections: [{{from: tail, to: merge}}, {{from: merge, to: save}}]
"
        ));
        scratch.write("logs/a.csv", "name\nann\nbob\neve\n");
        scratch.once().exits(0);
        assert_eq!(scratch.lines("merged"), ["name", "ann", "bob", "eve"]);
    }
}

/// Merges `members`, whose names end in `extension`. Gives the result, and the reasons of those that failed.
fn merged(properties: &str, extension: &str, members: &[impl AsRef<[u8]>]) -> (String, String) {
    let scratch = Scratch::with_flow(&format!(
        r#"
processors:
  read: {{type: GetFile, properties: {{directory: in}}}}
  merge: {{type: MergeContent, properties: {{max_count: 9, {properties}}}}}
  save: {{type: PutFile, properties: {{directory: ., filename: merged}}}}
  why: {{type: ReplaceText, properties: {{text: '${{filename}}: ${{error.message}}'}}}}
  failed: {{type: PutFile, properties: {{directory: ., filename: failed, if_exists: append}}}}
connections:
  - {{from: read, to: merge, order: {{attribute: filename}}}}
  - {{from: merge, to: save}}
  - {{from: merge.failure, to: why}}
  - {{from: why, to: failed}}
"#
    ));
    for (at, member) in members.iter().enumerate() {
        scratch.write(&format!("in/{at}{extension}"), member);
    }
    scratch.once().exits(0);
    let bytes = std::fs::read(scratch.path().join("merged")).unwrap();
    (String::from_utf8_lossy(&bytes).into(), scratch.lines("failed").concat())
}

#[test]
fn files_are_joined_as_their_content_needs() {
    let cases: &[(&str, &str, &[&str], &str)] = &[
        ("", ".CSV", &["a,b\n1,2", "", "a,b", "\u{feff}\"a\",b\r\n3,4\r\n"], "a,b\n1,2\n3,4\r\n"),
        ("", ".csv", &["name", "name\nann", "name\nann\n"], "name\nann\nann\n"),
        ("", ".csv", &["\"a\nb\",c\nx,y\n", "\"a\nb\",c\nz,z\n"], "\"a\nb\",c\nx,y\nz,z\n"),
        ("", ".csv", &["sep=;\na;b\nx;y\n", "sep=;\na;b\nz;z\n"], "sep=;\na;b\nx;y\nz;z\n"),
        ("", ".dat", &["a;b\n1;x", "a;b\n2;y\n"], "a;b\n1;x\n2;y\n"),
        (r#"separator: "\n""#, ".csv", &["a\nx", "a\ny\n", "a\nz\n"], "a\nx\ny\nz\n"),
        ("header: true", "", &["k,2020\nx,1", "k,2020\ny,2"], "k,2020\nx,1\ny,2"),
        // These have no header.
        ("", ".csv", &["1,a", "1,a\n", "2,b\n3,c\n"], "1,a\n1,a\n2,b\n3,c\n"),
        ("header: false", ".csv", &["ann\nbob", "ann\n", "eve\n"], "ann\nbob\nann\neve\n"),
        (
            "",
            ".log",
            &["Up, at last\nin 2, 3\n", "Up, at last\n"],
            "Up, at last\nin 2, 3\nUp, at last\n",
        ),
        ("separator: ''", ".csv", &["a\n1", "a\n2"], "a\n1a\n2"),
        ("", ".json", &["[ ]\n", "\u{feff}[1, 2]", "[]", " [[3]]\n"], "[ 1, 2,[3]]\n"),
        ("", ".json", &["{\"a\":1}", "{\"a\":1}"], "{\"a\":1}\n{\"a\":1}"),
        ("", ".jsonl", &["[1]", "[2]\n", "3"], "[1]\n[2]\n3"),
        ("", ".txt", &["\u{feff}a", "\u{feff}b", "c"], "\u{feff}abc"),
    ];
    for (properties, extension, members, whole) in cases {
        assert_eq!(merged(properties, extension, members), (whole.to_string(), String::new()));
    }
}

#[test]
fn a_member_that_does_not_go_with_its_bin_fails_with_the_cause() {
    let cases = [
        (".csv", "a,b\n1,2\n", "b,a\n2,1\n", "its header is `b,a`, and that of its bin is `a,b`"),
        (".csv", "a,b\n1,2\n", "1,2,3\n", "its header is `1,2,3`"),
        (".csv", "a,b\n1,2\n", "a,2020\n1,2\n", "its header is `a,2020`"),
        (".csv", "k,2020\nx,1\n", "k,2020\ny,2\n", "may or may not be a header; set `header`"),
        (".csv", "Sales\na,b\n1,2\n", "Sales\na,b\n3,4\n", "may or may not be a header"),
        (".json", "[1]", "{}", "only some of the members of its bin make up a JSON array"),
        (".xml", "<?xml ?><a/>", "<?xml ?><b/>", "XML cannot follow other content"),
    ];
    for (extension, first, second, why) in cases {
        let (whole, failed) = merged("", extension, &[first, second]);
        assert!(whole == first && failed.starts_with('1') && failed.contains(why), "{failed}");
    }
    let wide = utf16("\u{feff}a\n1\n");
    assert!(merged("", ".csv", &[&wide, &wide]).1.contains("UTF-16 cannot follow"));
}
