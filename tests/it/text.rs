//! SplitText, ExtractText and ReplaceText.

use serde_json::{Value, json};

use crate::pipe::{self, Pipe, utf16};
use crate::support::{Scratch, case};

const SPLIT: &str = "{type: SplitText}";

#[test]
fn the_ways_to_save_a_file_give_the_same_pieces() {
    let files: [(&str, &[u8]); 6] = [
        ("clean", b"h\na\n\nb\n"),
        ("crlf", b"h\r\na\r\n\r\nb\r\n"),
        ("mixed", b"h\r\na\n\r\nb\n"),
        ("cr", b"h\ra\r\rb\r"),
        ("unended", b"h\na\n\nb"),
        ("bom", b"\xef\xbb\xbfh\na\n\nb\n"),
    ];
    let cases: [(&str, &[&str]); 4] = [
        ("{}", &["h", "a", "", "b"]),
        ("{lines: 3}", &["h\na\n", "b"]),
        ("{header_lines: 1}", &["h\na", "h\n", "h\nb"]),
        ("{lines: 5, header_lines: 2}", &["h\na\n\nb"]),
    ];
    for (properties, pieces) in cases {
        let pipe = Pipe::run(&[&format!("{{type: SplitText, properties: {properties}}}")], &files);
        for (name, _) in files {
            assert_eq!(pipe.texts(name), pieces, "{name} with {properties}");
        }
    }
}

#[test]
fn pieces_are_numbered_and_blank_ones_count() {
    let show = "{type: ReplaceText, properties: \
                {text: '${fragment.index}/${fragment.count} ${fileSize}'}}";
    let pipe = Pipe::run(&[SPLIT, show], &[("a", b"xy\n\n\n"), ("one", b"\n"), ("none", b"")]);
    assert_eq!(pipe.texts("a"), ["0/3 2", "1/3 0", "2/3 0"]);
    assert_eq!(pipe.texts("one"), ["0/1 0"]);
    assert_eq!(pipe.texts("none"), [""; 0]);
}

#[test]
fn blank_pieces_can_be_left_out_and_are_then_not_counted() {
    let show = "{type: ReplaceText, properties:
        {pattern: '^', replacement: '${fragment.index}/${fragment.count} '}}";
    let cases: [(&str, &[&str]); 2] = [
        ("", &["0/3 h", "1/3 a", "2/3  b"]),
        (", lines: 2, header_lines: 1", &["0/2 h\na\n", "1/2 h\n b\n"]),
    ];
    for (more, pieces) in cases {
        let split = format!("{{type: SplitText, properties: {{skip_blank: true{more}}}}}");
        let pipe = Pipe::run(&[&split, show], &[("a", b"h\na\n\n \t\r\n\n b\n\n\n")]);
        assert_eq!(pipe.texts("a"), pieces);
    }
}

#[test]
fn a_large_split_joins_again_to_the_original() {
    let join = r#"{type: MergeContent, properties: {defragment: true, separator: "\n"}}"#;
    let lines: String = (0..25_000).map(|n| format!("line {n}\n")).collect();
    let text = format!("{lines}{}\n\n", "é".repeat(100_000));
    let pipe = Pipe::run(&[SPLIT, join], &[("a", text.as_bytes()), ("b", b"x\ny\n")]);
    assert!(pipe.texts("a").concat() + "\n" == text);
    assert_eq!(pipe.texts("b"), ["x\ny"]);
}

#[test]
fn a_header_alone_has_no_pieces_and_half_of_one_fails() {
    let long = "x".repeat(2 << 20) + "\ny\nz\n";
    let pipe = Pipe::run(
        &["{type: SplitText, properties: {header_lines: 2}}"],
        &[("alone", b"a\nb\n"), ("half", b"a\n"), ("long", long.as_bytes())],
    );
    assert_eq!(pipe.texts("alone"), [""; 0]);
    pipe.fails("half", "ends at line 1, inside its header of 2 lines");
    pipe.fails("long", "header is past the limit of 1 MiB");
}

#[test]
fn text_in_another_encoding_is_never_garbled() {
    let (marked, bare) = (utf16("\u{feff}one\ntwo\n"), utf16("one\ntwo\n"));
    let files: [(&str, &[u8]); 3] =
        [("latin", b"one\n\xc3\xa9t\xe9\ntwo\n"), ("marked", &marked), ("bare", &bare)];
    let replace = "{type: ReplaceText, properties: {pattern: o, replacement: '0'}}";
    let extract = "{type: ExtractText, properties: {pattern: 'o'}, drop: [unmatched]}";
    for step in [SPLIT, replace, extract] {
        let pipe = Pipe::run(&[step], &files);
        pipe.fails("marked", "UTF-16");
        pipe.fails("bare", "UTF-16");
        match step {
            SPLIT => assert_eq!(pipe.bytes("latin"), [&b"one"[..], b"\xc3\xa9t\xe9", b"two"]),
            _ => pipe.fails("latin", "not UTF-8: byte 0xE9 at line 2 column 3"),
        }
    }
    let by_line = Pipe::run(&[SPLIT, replace], &files[..1]);
    assert_eq!(by_line.bytes("latin"), [b"0ne", b"tw0"]);
    assert_eq!(by_line.reasons("latin").len(), 1);
}

#[test]
fn groups_become_attributes() {
    let steps = [
        "{type: UpdateAttribute, properties: {set: {thread: stale}}}",
        r"{type: ExtractText, drop: [unmatched], properties:
            {pattern: '^(?P<level>[A-Z]+)(?: \[(?P<thread>\w+)\])? (?P<message>.*)$'}}",
        "{type: ReplaceText, properties: {text: \"${level}|${thread:replaceNull('-')}|${message}\"}}",
    ];
    let files: [(&str, &[u8]); 6] = [
        ("full", "WARN [io] café".as_bytes()),
        ("other", b"nothing"),
        ("plain", b"INFO up"),
        ("ended", b"INFO up\n"),
        ("crlf", b"INFO up\r\n"),
        ("bom", b"\xef\xbb\xbfINFO up"),
    ];
    let pipe = Pipe::run(&steps, &files);
    assert_eq!(pipe.texts("full"), ["WARN|io|café"]);
    assert_eq!(pipe.texts("other"), [""; 0]);
    for (name, _) in &files[2..] {
        assert_eq!(pipe.texts(name), ["INFO|-|up"], "{name}");
    }
}

#[test]
fn a_replacement_has_groups_but_an_attribute_stays_text() {
    let step = r"{type: ReplaceText, properties:
        {pattern: '(\d+)-(?P<unit>[a-z])?', replacement: '<$10|$unit|$0|$$1|$ |${filename}>'}}";
    let files: [(&str, &[u8]); 3] =
        [("$1$unit", "é 7-k, 8-.".as_bytes()), ("none", b"abc"), ("bom", b"\xef\xbb\xbfabc")];
    let pipe = Pipe::run(&[step], &files);
    assert_eq!(pipe.texts("$1$unit"), ["é <70|k|7-k|$1|$ |$1$unit>, <80||8-|$1|$ |$1$unit>."]);
    assert_eq!(pipe.texts("none"), ["abc"]);
    assert_eq!(pipe.texts("bom"), ["abc"]);
}

#[test]
fn a_pattern_finds_the_same_line_ends_in_crlf() {
    let step = "{type: ReplaceText, properties: {pattern: '(?m)^(.+)$', replacement: '[$1]'}}";
    let pipe = Pipe::run(&[step], &[("crlf", b"a\r\nb\r\n")]);
    assert_eq!(pipe.texts("crlf"), ["[a]\r\n[b]\r\n"]);
}

#[test]
fn a_group_that_the_pattern_lacks_is_one_finding() {
    for (pattern, words) in [("(a)", "no group for `$2`"), ("(a)(b", "not a regular expression")] {
        let scratch = Scratch::new();
        let step =
            format!("{{type: ReplaceText, properties: {{pattern: '{pattern}', replacement: $2}}}}");
        scratch.write("flow.yaml", pipe::flow(&[&step]));
        let found = scratch.run(["validate", "flow.yaml", "--format", "json"]).exits(1).json();
        let [finding] = &found["diagnostics"].as_array().unwrap()[..] else { panic!("{found}") };
        assert!(finding["message"].as_str().unwrap().contains(words), "{finding}");
    }
}

#[test]
fn an_access_log_becomes_json_lines_by_status() {
    let flow = case("flows/logs-lines.yaml");
    let (scratch, mut log, mut expected) = (Scratch::new(), String::new(), [vec![], vec![]]);
    for n in 0..3000 {
        let (status, path) = ([200, 304, 404, 200, 500][n % 5], format!("/a\\b?n={n}"));
        log += &format!(
            "192.0.2.7 - - [01/Jan/2026:00:00:00 +0000] \"GET {path} HTTP/1.1\" {status} {n} \"-\" \
             \"curl/8 (é)\"\n"
        );
        expected[usize::from(status >= 400)].push(json!({
            "client": "192.0.2.7", "user": "-", "ts": "01/Jan/2026:00:00:00 +0000", "method": "GET",
            "path": path, "status": status, "bytes": n, "referer": "-", "agent": "curl/8 (é)",
        }));
    }
    scratch.write("in/access.log", log);
    let flow = flow.to_str().unwrap();
    scratch.run(["run", flow, "--once", "-p", "input=in", "-p", "output=out"]).exits(0);
    for (file, expected) in ["out/ok.jsonl", "out/err.jsonl"].into_iter().zip(expected) {
        let written: Vec<Value> =
            scratch.read(file).lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        assert!(written == expected, "{file}");
    }
}
