//! JSON, lines and XML.

use serde_json::json;

use super::{convert, read};
use crate::support::json_lines;

#[test]
fn json_is_an_object_an_array_or_several() {
    let record = "{\"a\":1.10,\"b\":{\"c\":[1,\"x ]\"]},\"d\":null,\"e\":\"\\u00e9\\\"\"}";
    let pretty = "{\r\n \"a\": 1.10,\r\n \"b\": {\r\n  \"c\": [1, \"x ]\"]\r\n },\r\n \"d\": null, \"e\": \"\\u00e9\\\"\"\r\n}";
    let (array, several) =
        (format!("\u{feff}[\n{pretty},{record}\n]\n"), format!("{record}{pretty}"));
    let files = [
        ("one", pretty.as_bytes()),
        ("array", array.as_bytes()),
        ("several", several.as_bytes()),
        ("none", b"[ ]"),
    ];
    let step = read("format: json", &files);
    for (name, count) in [("one", 1), ("array", 2), ("several", 2), ("none", 0)] {
        assert_eq!(step.whole(name), format!("{record}\n").repeat(count), "{name}");
    }
    let written = convert("format: json", "format: json", &files).whole("array");
    assert_eq!(written, format!("[\n{record},\n{record}\n]\n"));
}

#[test]
fn a_broken_document_fails_and_a_broken_element_is_invalid() {
    let deep = format!("{{\"a\":{}{}}}", "[".repeat(100_000), "]".repeat(100_000));
    let files: [(&str, &[u8]); 7] = [
        ("cut", b"[{\"a\":1},\n{\"a\":"),
        ("open", b"[{\"a\":1}"),
        ("comma", b"[{\"a\":1},\n]"),
        ("no-comma", b"[{\"a\":1} {\"a\":2}]"),
        ("csv", b"a,b\n1,2\n"),
        ("mixed", b"[\n{\"a\":1},\n7,\n{\"a\":01},\n{\"a\":1,\"a\":2},\n[{}]\n]"),
        ("deep", deep.as_bytes()),
    ];
    let step = read("format: json", &files);
    step.fails("cut", "line 2: the content ends inside this record");
    step.fails("open", "before the array's `]`");
    step.fails("comma", "line 2: the content is not JSON: an element is missing");
    step.fails("no-comma", "`,` or `]` is missing");
    step.fails("csv", "it must hold objects");
    assert_eq!(step.good("mixed"), "{\"a\":1}\n");
    step.rejects(
        "mixed",
        &[
            (3, "7", "not a JSON object"),
            (4, "{\"a\":01}", "invalid number at column 7"),
            (5, "{\"a\":1,\"a\":2}", "`a` is there twice"),
            (6, "[{}]", "not a JSON object"),
        ],
    );
    step.rejects("deep", &[(1, &deep, "more than 64 deep")]);
}

#[test]
fn a_long_array_is_cut_between_its_elements() {
    let records: Vec<_> =
        (0..12_000).map(|n| json!({"n": n, "s": "},\\\"[".repeat(n % 9)})).collect();
    let text = serde_json::to_string_pretty(&records).unwrap().replace('\n', "\r\n");
    let text = text.replace("\"n\": 11999", "\"n\": \"last\"");
    let step = read("format: json, fields: {n: int}", &[("a", text.as_bytes())]);
    assert!(json_lines(&step.good("a")) == records[..11_999]);
    assert_eq!(json_lines(&step.0.read("invalid/a"))[0]["line"], 2 + 4 * 11_999);
}

#[test]
fn json_lines_are_held_to_their_fields() {
    let text = b"{\"n\":\"5\",\"user\":{\"age\":3}}\r\n\r\n{\"n\":null}\n{\"n\":1,\"user\":{\"age\":\"x\"}}\n{\"n\":1,\"s\":\"\xff\"}\n{\"n\":1\n{\"n\":2,\"x\":0}\n{\"n\":3}";
    let reader = "format: jsonl, fields: {n: int, user.age: 'int?'}, other_fields: reject";
    let step = read(reader, &[("a", text)]);
    assert_eq!(step.good("a"), "{\"n\":5,\"user\":{\"age\":3}}\n{\"n\":3}\n");
    step.rejects(
        "a",
        &[
            (3, "{\"n\":null}", "`n` has no value"),
            (4, "{\"n\":1,\"user\":{\"age\":\"x\"}}", "`user.age` is `x`"),
            (5, "{\"n\":1,\"s\":\"\\xFF\"}", "`encoding`"),
            (6, "{\"n\":1", "it is not JSON"),
            (7, "{\"n\":2,\"x\":0}", "`x` is not one of the reader's `fields`"),
        ],
    );
}

#[test]
fn a_regex_gives_its_groups() {
    let reader = r"format: regex, pattern: '^(?P<level>[A-Z]+)(?: #(?P<code>\d+))? (?P<text>.*)$', fields: {code: 'int?'}";
    let step = read(reader, &[("a", "WARN #7 disk é\r\n\nnonsense\nINFO \n".as_bytes())]);
    let good = [
        json!({"level": "WARN", "code": 7, "text": "disk é"}),
        json!({"level": "INFO", "text": ""}),
    ];
    assert_eq!(json_lines(&step.good("a")), good);
    step.rejects("a", &[(3, "nonsense", "does not match")]);
}

#[test]
fn grok_has_a_library_and_patterns_of_your_own() {
    let reader = "format: grok, patterns: {JOB: 'job-%{INT:job:int}'}, \
                  pattern: '%{IP:client} (?:%{JOB}|task %{INT:job}) \\[%{HTTPDATE:at}\\] (?<rest>.*)'";
    let log = b"192.0.2.255 job-12 [01/Jan/2026:00:00:00 +0000] a b\n::1 task 3 [01/Jan/2026:00:00:01 +0000] c\n999 job-1\n";
    let step = read(reader, &[("a", log)]);
    let good = "{\"client\":\"192.0.2.255\",\"job\":12,\"at\":\"01/Jan/2026:00:00:00 +0000\",\"rest\":\"a b\"}\n\
                {\"client\":\"::1\",\"job\":3,\"at\":\"01/Jan/2026:00:00:01 +0000\",\"rest\":\"c\"}\n";
    assert_eq!(step.good("a"), good);
    step.rejects("a", &[(3, "999 job-1", "does not match")]);
}

#[test]
fn xml_elements_become_records() {
    let text = r#"<?xml version="1.0"?>
<feed xmlns:p="urn:p">
  <p:order id="1"><qty>2</qty><note>a &amp; b&#33; <![CDATA[<c>]]></note>
    <tag>x</tag><tag>y</tag><price cur="EUR">1.10</price><gift/></p:order>
  <!-- none -->
  <more><order id="2"><qty>many</qty></order></more>
</feed>"#;
    let step = read("format: xml, element: order, fields: {qty: int}", &[("a", text.as_bytes())]);
    let price = json!({"cur": "EUR", "value": "1.10"});
    let order = json!({"id": "1", "qty": 2, "note": "a & b! <c>", "tag": ["x", "y"], "price": price, "gift": ""});
    assert_eq!(json_lines(&step.good("a")), [order]);
    step.rejects("a", &[(6, "<order id=\"2\"><qty>many</qty></order>", "`qty` is `many`")]);
}

#[test]
fn xml_past_a_limit_or_with_entities_fails() {
    let (deep, long) = ("<a>".repeat(100), format!("<a><b>{}</b></a>", "x".repeat(2000)));
    let files: [(&str, &[u8]); 8] = [
        ("plain", b"<all><row a='1'/><row>text</row></all>"),
        ("entity", b"<!DOCTYPE a [<!ENTITY e \"x\">]>\n<a><b>&e;</b></a>"),
        ("deep", deep.as_bytes()),
        ("long", long.as_bytes()),
        ("cut", b"<a><b>1</b>"),
        ("crossed", b"<a>\n<b></a></b>"),
        ("latin", b"<a><b>\xe9</b></a>"),
        ("csv", b"a,b\n"),
    ];
    let step = read("format: xml, max_record_size: 1 KB", &files);
    assert_eq!(step.whole("plain"), "{\"a\":\"1\"}\n{\"value\":\"text\"}\n");
    step.fails("entity", "line 2: the entity `e`");
    step.fails("deep", "more than 64 deep");
    step.fails("long", "`max_record_size`");
    step.fails("cut", "ends before its root");
    step.fails("crossed", "line 2: the content is not XML");
    step.fails("latin", "`encoding`");
    step.fails("csv", "not XML");
}
