//! SplitJson, EvaluateJsonPath and AttributesToJson.

use serde_json::Value;

use crate::pipe::{Pipe, utf16};
use crate::support::{Scratch, case, public_data};

fn split(path: &str) -> String {
    format!("{{type: SplitJson, properties: {{path: \"{path}\"}}}}")
}

#[test]
#[ignore = "needs the public data in ../shared/data"]
fn the_real_feed_gives_exactly_its_strong_quakes() {
    let flow = case("flows/quakes.yaml");
    let feed = std::fs::read_to_string(public_data("earthquakes.json")).unwrap();
    let parsed: Value = serde_json::from_str(&feed).unwrap();
    let is_strong = |quake: &&Value| quake["properties"]["mag"].as_f64().unwrap() >= 4.5;
    let strong: Vec<_> = parsed["features"].as_array().unwrap().iter().filter(is_strong).collect();
    assert_eq!(strong.len(), 85);

    let scratch = Scratch::new();
    let input = format!("input={}", public_data("").display());
    scratch
        .run(["run", flow.to_str().unwrap(), "--once", "-p", &input, "-p", "output=out"])
        .exits(0);
    assert_eq!(scratch.path().join("out").read_dir().unwrap().count(), strong.len());
    for quake in strong {
        let saved = scratch.read(&format!("out/{}.json", quake["id"].as_str().unwrap()));
        assert_eq!(&serde_json::from_str::<Value>(&saved).unwrap(), quake);
        assert!(feed.contains(&saved));
    }
}

#[test]
fn pieces_keep_their_exact_text_under_any_path() {
    let (first, second) = (r#"{"n": 1.10, "s": "\u00e9"}"#, "{ \"n\":9007199254740993 }");
    let text =
        format!("{{\"x\": [0], \"a\\u0020b\": [ {first},\r\n{second} ], \"z\": {{\"k\": 1e2}}}}");
    let marked = format!("\u{feff}{text}\n");
    let cases: [(&str, &[&str]); 8] = [
        ("$['a b'][*]", &[first, second]),
        ("$['a b'][*].n", &["1.10", "9007199254740993"]),
        ("$['a b'][1]", &[second]),
        ("$.z.*", &["1e2"]),
        ("$['a b'][?@.n < 2]", &[first]),
        ("$['a b'][-1, 0, 0]", &[second, first, first]),
        ("$['x','z'][*]", &["0", "1e2"]),
        ("$..n", &["1.10", "9007199254740993"]),
    ];
    for (path, pieces) in cases {
        let pipe = Pipe::run(&[&split(path)], &[("a", text.as_bytes()), ("b", marked.as_bytes())]);
        assert_eq!(pipe.texts("a"), pieces, "{path}");
        assert_eq!(pipe.texts("b"), pieces, "{path}");
    }
}

#[test]
fn a_long_array_is_split_in_order() {
    let numbers: Vec<_> = (0..70_000).map(|n| n.to_string()).collect();
    let text = format!("[{}]", numbers.join(","));
    let join = "{type: MergeContent, properties: {defragment: true, separator: ','}}";
    let pipe = Pipe::run(&[&split("$[*]"), join], &[("a", text.as_bytes())]);
    assert!(pipe.texts("a") == [numbers.join(",")]);
}

#[test]
fn a_path_that_leads_nowhere_fails_but_an_empty_array_does_not() {
    let files: [(&str, &[u8]); 3] =
        [("empty", br#"{"items": []}"#), ("other", br#"{"item": [1]}"#), ("3", br#"{"items": 3}"#)];
    let pipe = Pipe::run(&[&split("$.items[*]")], &files);
    assert_eq!(pipe.texts("empty"), [""; 0]);
    pipe.fails("other", "nothing at `$.items[*]`");
    pipe.fails("3", "nothing at `$.items[*]`");
}

#[test]
fn broken_json_fails_whole_and_says_where() {
    let (deep, wide) = ("[".repeat(100_000), utf16("\u{feff}[1]"));
    let cases: [(&str, &[u8], &str); 8] = [
        ("comma", "[1,\n \"é\", ]".as_bytes(), "line 2 column 7: expected a value, found ']'"),
        ("cut", b"[1, 2, {\"a\": \"x", "line 1 column 16: expected the rest of a string"),
        ("quotes", b"[{'a': 1}]", "line 1 column 3: expected a key in double quotes"),
        ("lines", b"[1]\n[2]\n", "line 2 column 1: a second value"),
        ("empty", b"", "the content is blank"),
        ("latin", b"[1,\n\"caf\xe9\"]", "not UTF-8: byte 0xE9 at line 2 column 5"),
        ("wide", &wide, "UTF-16"),
        ("deep", deep.as_bytes(), "limit of 500 levels"),
    ];
    let mut files: Vec<_> = cases.iter().map(|(name, content, _)| (*name, *content)).collect();
    files.push(("good", b"[1]"));
    let evaluate = "{type: EvaluateJsonPath, properties: {attributes: {a: '$[0]'}}}";
    for step in [&split("$[*]"), &split("$[0:9]"), evaluate] {
        let pipe = Pipe::run(&[step], &files);
        cases.iter().for_each(|(name, _, reason)| pipe.fails(name, reason));
        assert_eq!(pipe.texts("good").len(), 1);
    }
}

/// `count` objects with an `id`, in arrays `depth` deep.
fn buried(depth: usize, count: usize) -> String {
    let objects = vec![r#"{"id":1}"#; count].join(",");
    format!("{}{objects}{}", "[".repeat(depth), "]".repeat(depth))
}

#[test]
fn a_search_of_a_large_and_deep_document_takes_little_memory() {
    let step = "{type: EvaluateJsonPath, properties: {content: '$..id'}, drop: [unmatched]}";
    let pipe = Pipe::confined(&[step], &[("a", buried(120, 1_000_000).as_bytes())]);
    assert!(pipe.texts("a") == [format!("[{}]", vec!["1"; 1_000_000].join(","))]);
}

#[test]
fn a_path_whose_matches_multiply_fails_its_flowfile_and_no_other() {
    let deep = buried(100, 1000);
    let files: [(&str, &[u8]); 2] = [("deep", deep.as_bytes()), ("flat", b"[[[[7]]]]")];
    let read = "{type: EvaluateJsonPath, properties: {attributes: {j: $}}, provides: {j: json}}";
    let evaluate =
        "{type: EvaluateJsonPath, properties: {content: '$..*..*..*..*'}, drop: [unmatched]}";
    let call = |call| format!("{{type: ReplaceText, properties: {{text: \"${{j:{call}}}\"}}}}");
    for (step, result) in [
        (split("$..*..*..*..*"), "7"),
        (evaluate.into(), "[7]"),
        (call("jsonPath('$..*..*..*..*')"), "7"),
        (call("jsonPathSet('$..*..*..*..*', 8)"), "[[[[8]]]]"),
    ] {
        let pipe = Pipe::confined(&[read, &step], &files);
        pipe.fails("deep", "has more than 1000000 matches");
        assert_eq!(pipe.texts("flat"), [result]);
    }
}

#[test]
fn a_filter_without_end_is_stopped() {
    let (text, step) =
        (format!("[\"{}\"]", "x".repeat(1 << 20)), format!("[{}]", ["0"; 50].join(",")));
    let path = format!("${step}{step}[?search(@, 'x') && @ == 'y']");
    let pipe = Pipe::run(&[&split(&path)], &[("a", format!("[[{text}]]").as_bytes())]);
    pipe.fails("a", "takes more than 100000000 steps");
}

#[test]
fn filters_tell_long_ids_apart_and_count_from_the_end() {
    let text = br#"[{"id":9007199254740992,"l":[1,2]},{"id":9007199254740993,"l":[2,1]}]"#;
    for path in ["$[?@.id == 9007199254740993].l", "$[?@.l[-1] == 1].l"] {
        assert_eq!(Pipe::run(&[&split(path)], &[("a", text)]).texts("a"), ["[2,1]"], "{path}");
    }
}

#[test]
fn the_json_functions_keep_every_digit() {
    let numbers = r#""id":123456789012345678901234,"x":0.12345678901234567890123,"y":1e999"#;
    let attribute = format!(r#"j={{{numbers}, "pin": 1, "pin": 2}}"#);
    let template = "${j:jsonPathDelete('$.pin')} ${j:jsonPath('$.id')} ${j:jsonPath('$.pin')}";
    let said = Scratch::new().run(["eval", template, "--attr", &attribute]).exits(0);
    assert_eq!(said.stdout, format!("{{{numbers}}} 123456789012345678901234 2\n"));
}

#[test]
fn json_of_too_many_values_is_not_validated() {
    let step = "{type: ValidateJson, properties: {schema: {type: array}}, drop: [valid]}";
    let many = format!("[{}]", vec!["[[[0]]]"; 2_000_000].join(","));
    let scratch = Scratch::with_flow(&format!(
        "processors: {{read: {{type: GetFile, properties: {{directory: in}}}}, check: {step}}}
connections: [{{from: read, to: check}}]"
    ));
    scratch.write("in/many", many);
    assert!(scratch.once().exits(3).stdout.contains("would take more than 1 GiB"));
}

#[test]
fn values_become_attributes_with_their_digits() {
    let steps = [
        "{type: UpdateAttribute, properties: {set: {none: stale, nil: stale}}}",
        "{type: EvaluateJsonPath, properties: {attributes: {price: $.price, id: $.id, s: $.o.s,
            o: $.o.t, none: $.none, nil: $.nil, last: '$.l[-1]', all: '$.l[*]', few: '$.l[?@ > 2]',
            no: '$.l[?@ > 9]'}}}",
        "{type: AttributesToJson, properties:
            {attributes: [price, id, s, o, none, nil, last, all, few, no]}}",
    ];
    let text = r#"{"price": 1.10, "id": 9007199254740993, "nil": null, "l": [1.0, 2.50],
        "o": {"s": "a\"\u00e9\n", "t": { "b":true }}}"#;
    let marked = format!("\u{feff}{text}");
    let files = [("a", text.as_bytes()), ("b", marked.as_bytes())];
    let pipe = Pipe::run(&steps, &files);
    let expected = concat!(
        r#"{"price":"1.10","id":"9007199254740993","s":"a\"é\n","o":"{ \"b\":true }","none":null,"#,
        r#""nil":null,"last":"2.50","all":"[1.0,2.50]","few":"[2.50]","no":null}"#
    );
    assert_eq!(pipe.texts("a"), [expected]);
    assert_eq!(pipe.texts("b"), [expected]);
}

#[test]
fn a_string_that_is_not_unicode_fails() {
    let step = "{type: EvaluateJsonPath, properties: {attributes: {id: $.id}}}";
    let pipe = Pipe::run(&[step], &[("a", br#"{"id": "\ud800"}"#)]);
    pipe.fails("a", "`id` has half of a `\\u` surrogate pair");
}

#[test]
fn attributes_are_written_by_their_type_as_valid_json() {
    let cases = [
        ("int", &[("007", "7"), ("+5", "5"), ("-0", "-0"), ("-010", "-10"), ("0", "0")][..]),
        ("decimal", &[("1.10", "1.10"), ("-.5", "-0.5"), ("5.", "5"), ("+00.E+03", "0E+03")]),
        ("bool", &[("true", "true")]),
        ("json", &[("[1,\n2]", "[1,2]")]),
        ("string", &[("007", r#""007""#), ("true", r#""true""#), ("\\\t", r#""\\\t""#)]),
    ];
    for (ty, values) in cases {
        let extract = format!(
            "{{type: ExtractText, properties: {{pattern: '(?s)(?P<v>.*)'}}, provides: {{v: {ty}}},
              drop: [unmatched]}}"
        );
        let write = "{type: AttributesToJson, properties: {attributes: [v, fileSize]}}";
        let names = ["a", "b", "c", "d", "e"];
        let files: Vec<_> =
            names.into_iter().zip(values.iter().map(|it| it.0.as_bytes())).collect();
        let pipe = Pipe::run(&[&extract, write], &files);
        for (name, (text, json)) in names.into_iter().zip(values) {
            let expected = format!(r#"{{"v":{json},"fileSize":{}}}"#, text.len());
            serde_json::from_str::<Value>(&expected).unwrap();
            assert_eq!(pipe.texts(name), [expected]);
        }
    }
}
