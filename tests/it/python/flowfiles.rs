//! `transform(flowfile)`, and what holds of the attributes afterwards.

use super::prepared;
use crate::routed::{counter, flow, sorted};
use crate::support::Scratch;

const FAILED: (&str, &str) = ("failure", "${generate.index} ${error.message}");

fn step(keys: &str) -> String {
    format!("{{type: ExecutePython, properties: {{file: script.py}}, {keys}}}")
}

/// Runs one FlowFile through each line of code, and gives what took `success` as `template`.
#[track_caller]
fn each_through(lines: &[&str], keys: &str, template: &str) -> Scratch {
    let mut script =
        "import datetime, decimal, os\ndef transform(f):\n  a = f.attributes\n".to_owned();
    for (at, line) in lines.iter().enumerate() {
        script += &format!("  if f.content == b'{at}': {line}\n");
    }
    let flow = flow(&counter(lines.len()), &step(keys), &[("success", template), FAILED]);
    let scratch = prepared(&flow, &script, "");
    scratch.once().exits(0);
    scratch
}

#[track_caller]
fn assert_failures(scratch: &Scratch, expected: &[&str]) {
    let found = sorted(scratch, "failure");
    assert_eq!(found.len(), expected.len(), "{found:#?}");
    for (found, start) in found.iter().zip(expected) {
        assert!(found.starts_with(start), "{found}");
    }
}

#[test]
#[ignore = "needs Python"]
fn content_of_any_bytes_goes_in_and_out() {
    let flow = format!(
        "processors:
  read: {{type: GetFile, properties: {{directory: in}}}}
  step: {}
  save: {{type: PutFile, properties: {{directory: out}}}}
connections: [{{from: read, to: step}}, {{from: step, to: save}}]",
        step("concurrency: 2")
    );
    let script = "
def transform(flowfile):
    name = flowfile.attributes['filename']
    if name != 'same':
        flowfile.content = 'é' if name == 'text' else flowfile.content[::-1]
    flowfile.attributes['filename'] = name + '.out'
";
    let large = Vec::from_iter((0..3_000_000_u32).map(|n| (n % 251) as u8));
    let scratch = prepared(&flow, script, &large);
    for (name, content) in [("empty", ""), ("same", "a\nb"), ("text", "x")] {
        scratch.write(&format!("in/{name}"), content);
    }
    scratch.once().exits(0);
    let reversed = std::fs::read(scratch.path().join("out/a.out")).unwrap();
    assert!(reversed.iter().eq(large.iter().rev()));
    let others = ["empty", "same", "text"].map(|name| scratch.read(&format!("out/{name}.out")));
    assert_eq!(others, ["", "a\nb", "é"]);
}

#[test]
#[ignore = "needs Python"]
fn an_attribute_is_the_text_of_its_value() {
    let values = [
        ("a['v'] = 'é\"'", "é\""),
        ("a['v'] = 7; return f", "7"),
        ("a['v'] = True", "true"),
        ("a['v'] = decimal.Decimal('1.10')", "1.10"),
        ("a['v'] = datetime.date(2024, 4, 3)", "2024-04-03"),
        ("a['v'] = {'k': [1.5]}", r#"{"k":[1.5]}"#),
        ("a['v'] = None", "none"),
        ("f.attributes = {'v': 'alone'}", "alone"),
    ];
    let scratch = each_through(&values.map(|it| it.0), "", "${v:replaceNull('none')}");
    assert_eq!(scratch.lines("out/success"), values.map(|it| it.1));
}

#[test]
#[ignore = "needs Python"]
fn a_failed_call_sends_its_flowfile_to_failure_as_it_came() {
    let lines = [
        "a['generate.index'] = 'changed'; 1 // 0",
        "os._exit(2)",
        "return b'content'",
        "f.content = 5",
        "f.contents = b''",
        "a['uuid'] = 'mine'",
        "a['v'] = {1}",
        "a[1] = 'v'",
        "pass",
    ];
    let scratch = each_through(&lines, "", "${generate.index}");
    assert_eq!(scratch.lines("out/success"), ["8"]);
    let reasons = [
        "0 ZeroDivisionError",
        "1 the worker exited with status 2",
        "2 `transform` returned a value of type `bytes`",
        "3 `.content` must be bytes or text",
        "4 AttributeError",
        "5 a script cannot set the attribute `uuid`",
        "6 `v` in the result is of type `set`",
        "7 the result has the key 1",
    ];
    assert_failures(&scratch, &reasons);
}

#[test]
#[ignore = "needs Python"]
fn what_later_steps_rely_on_is_held_and_the_rest_is_free() {
    let lines = [
        "a['n'] = 1; del a['generate.index']",
        "a['n'] = 1; a['generate.index'] = 'x'",
        "a['n'] = 'x'",
        "pass",
        "a['n'] = 1; a['generate.index'] = 9",
    ];
    let keys = "provides: {n: int}";
    let relying = each_through(&lines, keys, "${generate.index:plus(${n})}");
    assert_eq!(relying.lines("out/success"), ["10"]);
    let reasons = [
        "0 after the script, `generate.index` is missing",
        "1 after the script, `generate.index` is \"x\", which is not of type `int`",
        "2 `n` is \"x\", which is not of type `int`, so `provides` is not met",
        "3 `n` is missing, so `provides` is not met",
    ];
    assert_failures(&relying, &reasons);
    assert_eq!(each_through(&lines, keys, "${n:plus(1)}").lines("out/success"), ["2"; 3]);
    let keys = "provides: {generate.index: 'string?'}";
    let retyped = each_through(&lines, keys, "${generate.index:replaceNull('-')}");
    assert_eq!(retyped.lines("out/success"), ["-", "x", "2", "3", "9"]);
}
