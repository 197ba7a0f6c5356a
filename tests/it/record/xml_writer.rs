//! Writing XML.

use std::process::Command;

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::Value;

use super::{Step, convert, flow, read};
use crate::support::{Output, Scratch, json_lines};

const HEAD: &str = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>
<records xmlns:xsi=\"http://www.w3.org/2001/XMLSchema-instance\">
";

/// Records that XML tells apart: it has no numbers, no empty objects, and no lists of under two values.
fn random_records() -> Vec<Value> {
    let object = |inner: BoxedStrategy<Value>| {
        let list = prop::collection::vec(inner.clone(), 2..4).prop_map(Value::Array);
        let members =
            prop::collection::btree_map("[a-c_é名][a-c0-9._-]?", prop_oneof![inner, list], 1..4);
        members.prop_map(|members| Value::Object(members.into_iter().collect())).boxed()
    };
    let text = "([a <>&\"'\t\r\né😀\u{85}\u{2028}]|]]>|&amp;){0,5}".prop_map(Value::String);
    let value = prop_oneof![text, Just(Value::Null)].prop_recursive(2, 12, 3, object);
    let records = prop::collection::vec(object(value.boxed()), 200);
    records.new_tree(&mut TestRunner::deterministic()).unwrap().current()
}

fn written(records: &[Value]) -> Step {
    let lines: String = records.iter().map(|record| format!("{record}\n")).collect();
    convert("format: jsonl", "format: xml", &[("a", lines.as_bytes())])
}

#[test]
fn fields_become_elements_and_lists_repeat_them() {
    let line = br#"{"n":1.10,"s":"a<&\r","no":null,"o":{"ok":true},"l":[1,[2,3]],"e":[]}"#;
    let step = convert("format: jsonl", "format: xml", &[("a", line), ("none", b"")]);
    let record = "<record><n>1.10</n><s>a&lt;&amp;&#13;</s><no xsi:nil=\"true\"/><o><ok>true</ok></o>\
                  <l>1</l><l><item>2</item><item>3</item></l></record>\n";
    assert_eq!(step.whole("a"), format!("{HEAD}{record}</records>\n"));
    assert_eq!(step.whole("none"), format!("{HEAD}</records>\n"));
    let named = "format: xml, root: parts, element: part, columns: [x, n]";
    let parts = convert("format: jsonl", named, &[("a", line)]).whole("a");
    assert!(
        parts.ends_with("\n<part><x xsi:nil=\"true\"/><n>1.10</n></part>\n</parts>\n"),
        "{parts}"
    );
}

#[test]
fn what_xml_cannot_hold_is_refused_with_the_cause() {
    let lines =
        [r#"{"a":1}"#, r#"{"a":"\u0001"}"#, r#"{"a":{"1st":1}}"#, r#"{"x:y":1}"#, r#"{"a":2}"#];
    let split = "reader: {format: jsonl}, writer: {format: xml}, records: 2";
    let flow = flow(&[("SplitRecord", split)], &["success"], "${fragment.count}");
    let step = Step::of(&flow, &[("a", lines.join("\n").as_bytes())]);
    let kept = "<record><a>1</a></record>\n<record><a>2</a></record>\n";
    assert_eq!(step.whole("1"), format!("{HEAD}{kept}</records>\n"));
    step.rejects(
        "a",
        &[
            (2, lines[1], "`a` has the character U+0001"),
            (3, lines[2], "`1st` cannot name an element"),
            (4, lines[3], "`x:y` cannot name an element"),
        ],
    );
    convert("format: csv", "format: xml", &[("a", b"Order Date\n1\n")])
        .fails("a", "`Order Date` cannot name an element");
}

#[test]
fn validate_refuses_names_that_a_format_cannot_have() {
    for (writer, words) in [
        ("format: xml, root: all rows", "must be an XML name"),
        ("format: xml, columns: [a, 2b]", "`2b` cannot name an element"),
        ("format: xlsx, sheet: 2024/25", "must be the name of a sheet"),
        ("format: csv, sheet: a", "takes no `sheet`"),
    ] {
        let scratch = Scratch::new();
        let properties = format!("reader: {{format: csv}}, writer: {{{writer}}}");
        scratch.write("flow.yaml", flow(&[("ConvertRecord", &properties)], &["success"], "a"));
        let Output { stdout, stderr, .. } = scratch.run(["validate", "flow.yaml"]).exits(1);
        assert!(stdout.contains(words) || stderr.contains(words), "{stdout}{stderr}");
    }
}

#[test]
fn the_reader_gives_back_what_was_written() {
    let records = random_records();
    let xml = written(&records).whole("a");
    let back = json_lines(&read("format: xml", &[("a", xml.as_bytes())]).whole("a"));
    assert_eq!(back.len(), records.len());
    back.iter().zip(&records).for_each(|(back, record)| assert_eq!(back, record));
}

#[test]
#[ignore = "needs Python"]
fn python_gives_back_what_was_written() {
    let script = "
import json, sys, xml.etree.ElementTree as tree
def value(element):
    if len(element) == 0:
        return None if element.attrib else element.text or ''
    members = {}
    for child in element:
        members.setdefault(child.tag, []).append(value(child))
    return {name: all if len(all) > 1 else all[0] for name, all in members.items()}
for record in tree.parse(sys.argv[1]).getroot():
    print(json.dumps(value(record)))
";
    let records = random_records();
    let step = written(&records);
    let path = step.0.path().join("success/a");
    let back = Output::of(Command::new("python3").args(["-c", script]).arg(path)).exits(0);
    assert_eq!(json_lines(&back.stdout), records);
}
