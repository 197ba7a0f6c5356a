//! Fixed widths, records inside a JSON document, and the finer points of XML and grok.

use serde_json::{Value, json};

use super::readers_csv::{converting, requeued};
use super::{Step, read};
use crate::support::{Scratch, json_lines};

#[test]
fn fixed_widths_count_characters() {
    let reader = "format: fixed, widths: {id: 3, name: 6, qty: 4}, fields: {qty: 'int?'}";
    let text = "001Zoë     12\r\n002Lee   \n\n003Kim   7\n004Kim     1\n005Ki\n006Kim   1234 x\n007Kim   many\n\x1a";
    let step = read(reader, &[("a", text.as_bytes())]);
    let good = [
        json!({"id": "001", "name": "Zoë", "qty": 12}),
        json!({"id": "002", "name": "Lee"}),
        json!({"id": "003", "name": "Kim", "qty": 7}),
    ];
    assert_eq!(json_lines(&step.good("a")), good);
    step.rejects(
        "a",
        &[
            (5, "004Kim     1", "it has 12 characters, and `widths` add up to 13"),
            (6, "005Ki", "`short_rows: pad`"),
            (7, "006Kim   1234 x", "`x` is in no column"),
            (8, "007Kim   many", "`int`"),
        ],
    );
}

#[test]
fn fixed_widths_take_the_keys_of_a_table() {
    let reader = "format: fixed, widths: {n: 2, s: 3}, skip_rows: 1, header: true, skip_last: 1, \
                  comment: '*', short_rows: pad, encoding: latin1";
    let text = b"Stock\nN S\n1 \xe9\n* no\nx\nTotal: 2\n";
    let step = read(&format!("{reader}, infer: true"), &[("a", text)]);
    assert_eq!(
        json_lines(&step.whole("a")),
        [json!({"n": 1, "s": "é"}), json!({"n": "x", "s": null})]
    );
    assert_eq!(requeued(text, reader), [json!({"n": "x", "s": ""})]);
    let cut = "format: fixed, widths: {n: 1}, skip_rows: 2";
    for source in ["SplitText", "TailFile"] {
        let scratch = Scratch::with_flow(&converting(source, cut));
        scratch.write("in/a", "Stock\n\n1\n2\n");
        scratch.once().exits(0);
        assert_eq!(json_lines(&scratch.read("out/all")), [json!({"n": "1"}), json!({"n": "2"})]);
    }
}

#[test]
fn records_are_found_inside_a_document() {
    let text = r#"{"meta": {"data": [0], "s": "\"]}\\"}, "n": -1.5e3,
"pages": [{"the rows": [{"n": 1},
  {"n": "x"}], "z": null}, {"the rows": []}, {"the\u0020rows": [7, {"n": 2}]}], "end": true}
{"pages": [{"the rows": [{"n": 3}]}]}"#;
    let reader = r#"format: json, records: "$.pages[*]['the rows'][*]""#;
    let step = read(&format!("{reader}, fields: {{n: int}}"), &[("a", text.as_bytes())]);
    assert_eq!(step.good("a"), "{\"n\":1}\n{\"n\":2}\n{\"n\":3}\n");
    step.rejects("a", &[(3, r#"{"n": "x"}"#, "`int`"), (3, "7", "not a JSON object")]);
    assert_eq!(requeued(text, reader), [json!({"n": "x"})]);
    let second = r#"[{"a": [{"n": "y"}]}, {"a": [{"n": 1}, {"n": "x"}]}]"#;
    assert_eq!(requeued(second, "format: json, records: '$[1].a'"), [json!({"n": "x"})]);
}

#[test]
fn a_document_without_its_records_says_what_it_has() {
    let cases = [
        (
            r#"{"result": {"items": [], "next": 2}}"#,
            "no `$.result.data`: `$.result` has only `items` and `next`",
        ),
        (r#"{"result": {"data": {"n": 1}}}"#, "`$.result.data` is an object, not an array"),
        ("{\"result\":\n null}", "line 2: there is no `$.result.data[*]`: `$.result` is null"),
        ("[{}]", "`$` is an array, not an object"),
        ("", "the content is empty"),
        (r#"{"result": {"data": [{"n": 1}]}, "more": "ab"#, "ends before the JSON document does"),
        (r#"{"result": {"data": [{"n": 1},]}}"#, "a value is missing"),
        (r#"{"a": 1 "result": {"data": []}}"#, "`,` or `}` is missing"),
    ];
    let names: Vec<_> = (0..cases.len()).map(|at| at.to_string()).collect();
    let files: Vec<_> =
        names.iter().zip(cases).map(|(name, it)| (&**name, it.0.as_bytes())).collect();
    let step = read("format: json, records: '$.result.data[*]'", &files);
    names.iter().zip(cases).for_each(|(name, (_, words))| step.fails(name, words));
}

#[test]
fn no_part_of_a_document_but_a_record_has_a_limit() {
    let records: Vec<_> =
        (0..20_000).map(|n| json!({"n": n, "s": "]},\\\"".repeat(n % 5)})).collect();
    let document = json!({"before": records, "text": "é\\\"".repeat(200_000), "data": records});
    let text = serde_json::to_string_pretty(&document).unwrap().replace('\n', "\r\n");
    let files = [("a", text.as_bytes())];
    let step = read("format: json, records: $.data, max_record_size: 1 KB", &files);
    assert!(json_lines(&step.whole("a")) == records);
    read("format: json, max_record_size: 1 KB", &files).fails("a", "give the reader `records`");
    let wrapped = r#"{"result": {"rows": [{"n": 1}]}}"#;
    let step = read("format: json, fields: {n: int}", &[("a", wrapped.as_bytes())]);
    step.rejects("a", &[(1, wrapped, "`records: $.result.rows[*]`")]);
}

#[test]
fn a_nil_element_is_null() {
    let text = r#"<all xmlns:i="http://www.w3.org/2001/XMLSchema-instance"><r><n i:nil="true"/>
        <a i:nil="false">x</a><b i:nil="1" unit="kg"/><c nil="true"/></r></all>"#;
    let step = read("format: xml, fields: {n: 'int?'}", &[("a", text.as_bytes())]);
    let record =
        json!({"n": null, "a": "x", "b": {"unit": "kg", "value": null}, "c": {"nil": "true"}});
    assert_eq!(json_lines(&step.whole("a")), [record]);
}

#[test]
fn xml_is_read_in_the_encoding_that_it_declares() {
    let declaring = |label: &str, name: &[u8]| {
        let start = format!("<?xml version='1.0' encoding='{label}'?><a><r n='1'/><r n='");
        [start.as_bytes(), name, b"'/></a>"].concat()
    };
    let wide = String::from_utf8(declaring("UTF-16", "á".as_bytes())).unwrap();
    let files = [
        ("latin", declaring("ISO-8859-1", b"\xe1")),
        ("utf8", declaring("utf-8", "á".as_bytes())),
        ("saved again", declaring("ISO-8859-1", "á".as_bytes())),
        ("narrow", wide.clone().into()),
        ("wide", wide.encode_utf16().flat_map(u16::to_be_bytes).collect()),
    ];
    for reader in ["format: xml", "format: xml, encoding: utf-8", "format: xml, encoding: koi8-r"] {
        // Another encoding than UTF-8 is given only for the files that leave no doubt.
        let sure =
            |name: &str| !reader.contains("koi8") || !["saved again", "narrow"].contains(&name);
        let files: Vec<_> =
            files.iter().filter(|it| sure(it.0)).map(|it| (it.0, &it.1[..])).collect();
        let step = read(reader, &files);
        for (name, _) in &files {
            assert_eq!(step.whole(name), "{\"n\":\"1\"}\n{\"n\":\"á\"}\n", "{reader}: {name}");
        }
        assert_eq!(requeued(files[0].1, reader), [json!({"n": "á"})]);
    }
    let untrue = declaring("utf-8", b"\xe1");
    assert_eq!(requeued(untrue, "format: xml, encoding: latin1"), [json!({"n": "á"})]);
}

#[test]
fn grok_makes_lists_of_repeated_names_and_objects_of_nested_ones() {
    let first = |pattern: &str, line: &str| -> Value {
        let step = read(&format!("format: grok, pattern: '{pattern}'"), &[("a", line.as_bytes())]);
        json_lines(&step.whole("a")).remove(0)
    };
    let hops = "^%{IP:hop}(?:, %{IP:hop})?$";
    assert_eq!(first(hops, "192.0.2.1, 192.0.2.77"), json!({"hop": ["192.0.2.1", "192.0.2.77"]}));
    assert_eq!(first(hops, "192.0.2.1"), json!({"hop": ["192.0.2.1"]}));
    assert_eq!(first("(?:a[(|]%{INT:n:int}|b\\(%{INT:n})", "b(5"), json!({"n": 5}));
    assert_eq!(first("[|](?<n>.)\\|(?<n>.)", "|a|b"), json!({"n": ["a", "b"]}));
    let pod = "%{WORD:[pod][team]}/(?<[pod][name]>\\S+) %{INT:[pod][net][port]:int} \
               %{NUMBER:[load]:float}(?: %{WORD:[by][name]})?";
    let record =
        json!({"pod": {"team": "shop", "name": "\"cart", "net": {"port": 80}}, "load": 0.5});
    assert_eq!(first(pod, "shop/\"cart 080 0.5"), record);
}

#[test]
fn the_checker_knows_the_types_inside_a_grok_field() {
    let routing = |route: &str| {
        let reader = "format: grok, pattern: '%{INT:[pod][port]:int} %{INT:n:int} %{INT:n}'";
        let properties =
            format!("reader: {{{reader}}}, writer: {{format: jsonl}}, routes: {{high: '{route}'}}");
        super::flow(&[("RouteRecord", &properties)], &["high", "unmatched"], "${filename}")
    };
    let step = Step::of(&routing("${.pod.port:gt(${.n.1})}"), &[("a", b"100 1 20\n9 1 20\n")]);
    assert_eq!(step.0.read("high/a"), "{\"pod\":{\"port\":100},\"n\":[1,20]}\n");
    step.0.write("flow.yaml", routing("${.pod.prot:gt(1)}"));
    let said = step.0.run(["validate", "flow.yaml"]).exits(1);
    assert!((said.stdout + &said.stderr).contains("missing-field"));
}
