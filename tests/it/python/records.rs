//! What `transform(record)` may return and raise, and what the writer makes of it.

use serde_json::json;

use super::{JSONL, assert_rejects, numbered, prepared, record_flow, reports, run};
use crate::support::{Output, Scratch, case, flowfile, json_lines, repo};

#[test]
#[ignore = "needs Python"]
fn the_case_scores_each_record_and_reports_those_that_raise() {
    let scratch = Scratch::new();
    let qty = |n: i64| if n % 10_000 == 7 { 0 } else { n % 9 * 2 - 1 };
    let line = |n| format!(r#"{{"id":{n},"name":"ada l","qty":{},"price":1.10}}"#, qty(n));
    scratch.write("in/a.jsonl", Vec::from_iter((0..40_000).map(line)).join("\n"));
    let mut command = scratch.command();
    command.arg("run").arg(case("flows/python.yaml"));
    Output::of(command.args(["--once", "-p", "input=in", "-p", "output=out"])).exits(0);
    let scored = |n| {
        let score = format!(r#","score":{}}}"#, 1000 / qty(n));
        line(n).replace("ada l", "Ada L").replace('}', &score)
    };
    let expected = Vec::from_iter((0..40_000).filter(|n| qty(*n) > 0).map(scored));
    assert!(scratch.lines("out/scored.jsonl") == expected);
    let rejects = json_lines(&scratch.read("out/rejects.jsonl"));
    assert_eq!(rejects.len(), 4);
    for (report, n) in rejects.iter().zip((7..).step_by(10_000)) {
        assert_eq!((&report["line"], &report["raw"]), (&json!(n + 1), &json!(line(n))));
        let reason = report["reason"].as_str().unwrap();
        assert!(reason.starts_with("ZeroDivisionError: "), "{reason}");
        assert!(reason.ends_with(" by zero (line 4 of score.py)"), "{reason}");
    }
}

#[test]
#[ignore = "needs Python"]
fn the_example_flows_with_scripts_have_tests_that_pass() {
    let flows = ["flows/instalments.yaml", "flows/mail.yaml"].map(repo);
    Output::of(flowfile().arg("test").args(flows)).exits(0);
}

#[test]
#[ignore = "needs Python"]
fn a_call_gives_no_record_one_or_several() {
    let script = r#"
from collections import OrderedDict
from types import MappingProxyType
def parts(record):
    for record["part"] in "ab":
        yield record
def transform(record):
    return [None, [], record, [record, {}], parts(record), (record,), OrderedDict(record),
        MappingProxyType(record)][record["n"]]
"#;
    let scratch = run(JSONL, script, numbered(0..8));
    let parts = "{}\n{\"n\":4,\"part\":\"a\"}\n{\"n\":4,\"part\":\"b\"}\n";
    assert_eq!(scratch.read("out/good"), numbered(2..4) + parts + &numbered(5..8));
    assert_rejects(&scratch, &[]);
}

#[test]
#[ignore = "needs Python"]
fn a_result_is_written_as_it_was_when_it_was_returned() {
    let script = "
state = {'seen': []}
def transform(record):
    state['seen'][:] = [record['n']]
    return state
";
    let expected = Vec::from_iter((0..3000).map(|n| format!(r#"{{"seen":[{n}]}}"#)));
    assert!(run(JSONL, script, numbered(0..3000)).lines("out/good") == expected);
}

#[test]
#[ignore = "needs Python"]
fn whatever_goes_wrong_in_a_call_costs_that_record_alone() {
    let faults = [
        ("record.clear(); raise KeyError('x')", "KeyError: 'x' (line 6 of script.py)"),
        ("sys.exit(3)", "SystemExit: 3 (line 7 of script.py)"),
        ("raise KeyboardInterrupt", "KeyboardInterrupt (line 8"),
        ("json.loads('')", "json.decoder.JSONDecodeError: Expecting value"),
        ("raise ValueError('\\ud800' + 'x' * 9999)", "xx (line 10 of script.py)"),
        ("return transform(record)", "RecursionError"),
        ("return {'a': Decimal(1) * 1.5}", "declare the field as `float`"),
        ("return {'a': [{1}]}", "`a.0` in the result is of type `set`"),
        ("return {'a': object()}", "`a` in the result is of type `object`"),
        ("return {'a': 'x\\ud800'}", "`a` in the result has the lone surrogate '\\ud800'"),
        ("return {'\\udc00': 1}", "the result has the lone surrogate"),
        ("return {1: 2}", "the result has the key 1, which is not a string"),
        ("return {'a': [{'b': {None: 2}}]}", "`a.0.b` in the result has the key None"),
        ("return {(1, 2): 3}", "has the key (1, 2)"),
        ("record['me'] = [record]; return record", "`me.0` in the result contains itself"),
        ("return {'a': json.loads('[' * 99 + ']' * 99)}", "more than 64 deep"),
        ("return {'a': Decimal('NaN')}", "not a finite number"),
        ("return 'text'", "of type `str` as a record"),
        ("return [record, 5]", "of type `int` as a record"),
        ("return ({'a': 1 // n} for n in (1, 0))", "ZeroDivisionError"),
        ("return iter(dict, None)", "more than 1,000,000 records"),
        ("return iter(lambda: {'a': 'x' * 10**7}, None)", "or 256 MiB for one record"),
    ];
    let mut script = "import json, sys\nfrom decimal import Decimal\n".to_owned();
    script += "def transform(record):\n  n = record['n']\n  if n % 2 == 0: return record\n";
    let mut expected = Vec::new();
    for (n, (code, words)) in (1..).step_by(2).zip(faults) {
        script += &format!("  if n == {n}: {code}\n");
        expected.push((n + 1, words));
    }
    let count = 2 * faults.len() + 1;
    let scratch = run(JSONL, &script, numbered(0..count));
    assert_eq!(scratch.read("out/good"), numbered((0..count).step_by(2)));
    assert_rejects(&scratch, &expected);
    assert_eq!(reports(&scratch)[0]["raw"], r#"{"n":1}"#);
}

#[test]
#[ignore = "needs Python"]
fn the_declared_fields_are_held_for_all_the_results_of_a_record_or_none() {
    let script = "
def transform(record):
    return [{'v': 1, 'w': 'a'}, [{'v': 2, 'w': 'a'}, {'v': 'x'}], {'w': 'a'}, {'v': 3, 'w': 'z'}][record['n']]
";
    for format in ["jsonl", "csv"] {
        let properties =
            format!("reader: {{format: jsonl}}, writer: {{format: {format}, fields: {{v: int}}}}");
        let flow = record_flow("", &properties)
            .replace("to: good}", "to: good, type: {fields: {w: [a, b]}}}");
        let scratch = prepared(&flow, script, numbered(0..4) + "no JSON\n");
        scratch.once().exits(0);
        let expected = if format == "csv" { "v,w\n1,a\n" } else { "{\"v\":1,\"w\":\"a\"}\n" };
        assert_eq!(scratch.read("out/good"), expected);
        let reasons = [
            (2, "`v` is `x`, which is not of type `int`"),
            (3, "`v` has no value"),
            (4, "`w` is `z`"),
            (5, "not a JSON object"),
        ];
        assert_rejects(&scratch, &reasons);
    }
}

#[test]
#[ignore = "needs Python"]
fn a_writer_that_needs_its_columns_first_calls_the_script_once_for_each_record() {
    let script = "
calls = 0
def transform(record):
    global calls
    calls += 1
    return {'call': calls, 'at': {'n': record['n']}} | ({'late': True} if calls == 3 else {})
";
    let to = |writer| format!("reader: {{format: jsonl}}, writer: {{format: csv, {writer}}}");
    let all = run(&to(""), script, numbered(0..3)).read("out/good").replace('"', "");
    assert_eq!(all, "call,at,late\n1,{n:0},\n2,{n:1},\n3,{n:2},true\n");
    let chosen = run(&to("columns: [late, at.n]"), script, numbered(0..3));
    assert_eq!(chosen.read("out/good"), "late,at.n\n,0\n,1\ntrue,2\n");
}

#[test]
#[ignore = "needs Python"]
fn many_flowfiles_keep_their_order_and_their_own_attributes_on_several_workers() {
    let script = "
def transform(record, attributes):
    if record['n'] % 1000 == 999:
        attributes['filename'] = 'other'
    return {'n': record['n'] if attributes['generate.index'] == str(record['n']) else None}
";
    let source = r#"GenerateFlowFile, properties: {count: 5000, text: '{"n":${generate.index}}'}"#;
    let flow = record_flow("concurrency: 3", JSONL);
    let scratch =
        prepared(&flow.replace("GetFile, properties: {directory: in}", source), script, "");
    scratch.once().exits(0);
    assert!(scratch.read("out/good") == numbered((0..5000).filter(|n| n % 1000 != 999)));
    assert_rejects(&scratch, &[(1, "does not support item assignment"); 5]);
}

#[test]
#[ignore = "needs Python"]
fn an_unreadable_file_fails_alone_and_an_empty_one_passes() {
    let flow = record_flow("", "reader: {format: json}, writer: {format: json}");
    let scratch = prepared(&flow, "def transform(record): return record", "[{\"n\":1}, {\"n\":");
    scratch.write("in/b", "[]");
    scratch.write("in/c", "[{\"n\":2}]");
    scratch.once().exits(0);
    assert_eq!(scratch.read("out/good"), "[]\n[\n{\"n\":2}\n]\n");
    assert!(scratch.read("out/failed").contains("the content ends inside this record"));
}

#[test]
#[ignore = "needs Python"]
fn a_later_report_has_the_line_of_the_users_file() {
    let check = "check: {type: ConvertRecord, properties: {reader: {format: jsonl, fields: {n: int}}, \
        writer: {format: jsonl}}}\n  why:";
    let flow =
        record_flow("", JSONL).replace("why:", check).replace("step, to: good", "step, to: check")
            + "  - {from: check, to: good}\n  - {from: check.invalid, to: bad}\n";
    let script = "def transform(record): return [None, [record] * 3, {'n': 'x'}][record['n']]";
    let scratch = prepared(&flow, script, numbered(0..3));
    scratch.once().exits(0);
    assert_rejects(&scratch, &[(3, "not of type `int`")]);
}

#[test]
#[ignore = "needs Python"]
fn dead_letters_go_through_the_mended_script_and_no_step_of_it_is_verified() {
    let flow = record_flow("", JSONL).replace("  - {from: step.invalid, to: bad}\n", "");
    let flow = flow.replace("why, to: failed}", "why, to: failed}\n  - {from: why, to: bad}");
    let script = "def transform(record): return record if record['n'] % 2 else 1 / 0";
    let scratch = prepared(&flow, script, numbered(0..4));
    scratch.once().exits(3);
    scratch.write("script.py", "def transform(:");
    scratch.run(["queue", "requeue", "t/step.failure"]).exits(0);
    scratch.write("script.py", "def transform(record): return record");
    scratch.once().exits(0);
    std::fs::remove_file(scratch.path().join("script.py")).unwrap();
    assert_eq!(scratch.read("out/good"), numbered([1, 3, 0, 2]));
    let verdict = scratch.run(["replay", "--verify", "--json"]).exits(1).json();
    let step = &verdict["processors"]["t/step"];
    assert_eq!(*step, json!({"same": 0, "not_run": {"it calls out or keeps state": 2}}));
}

#[test]
#[ignore = "needs Python"]
fn a_batch_that_large_results_cut_short_goes_on_with_each_call_made_once() {
    let script = "
calls = iter(range(10**9))
def transform(record):
    n = next(calls)
    return {'n': n, 'unwritten': 'x' * (1_000_000 if n % 3000 > 2980 else 0)}
";
    let properties = "reader: {format: jsonl}, writer: {format: jsonl, columns: [n]}";
    assert!(run(properties, script, numbered(0..7000)).read("out/good") == numbered(0..7000));
}

#[test]
#[ignore = "needs Python"]
fn a_file_that_fails_before_its_end_repeats_no_call_for_the_next() {
    let script = "
seen = set()
def transform(record):
    n = record['n']
    if n not in seen:
        seen.add(n)
        return record if n < 10 else {f'k{n}': 1}
";
    let flow = record_flow("", "reader: {format: jsonl}, writer: {format: csv}");
    let scratch = prepared(&flow, script, numbered([0]));
    scratch.write("in/b", numbered(10..16_400));
    scratch.write("in/c", numbered([1, 2]));
    scratch.run(["run", "--once", "--threads", "1", "flow.yaml"]).exits(0);
    assert!(scratch.read("out/failed").contains("among all the records"));
    assert_eq!(scratch.read("out/good"), "n\n0\nn\n1\n2\n");
}

#[test]
#[ignore = "needs Python"]
fn the_pieces_of_a_split_file_keep_their_order_and_their_lines() {
    let flow = record_flow("", JSONL)
        .replace("why:", "split: {type: SplitText, properties: {lines: 3}}\n  why:")
        .replace("read, to: step}", "read, to: split}\n  - {from: split, to: step}");
    let script = "def transform(record): return record if record['n'] != 15_000 else 1 // 0";
    let scratch = prepared(&flow, script, numbered(0..20_000));
    scratch.once().exits(0);
    assert!(scratch.read("out/good") == numbered((0..20_000).filter(|n| *n != 15_000)));
    assert_rejects(&scratch, &[(15_001, "ZeroDivisionError")]);
}
