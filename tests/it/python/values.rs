//! Values arrive as Python's own types, and come back whole.

use std::process::Command;

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use super::{JSONL, assert_rejects, prepared, record_flow, run};
use crate::support::{Output, Scratch, repo};

const UNCHANGED: &str = "def transform(record): return record";

#[test]
#[ignore = "needs Python"]
fn declared_fields_arrive_as_pythons_types_and_keep_their_text() {
    let fields = [
        ("int", "007", "7"),
        ("decimal", "1.10", "Decimal('1.10')"),
        ("decimal", "12", "Decimal('12')"),
        ("decimal", "0.00000001", "Decimal('1E-8')"),
        ("decimal", "1.5e3", "Decimal('1.5E+3')"),
        ("float", "1.50", "1.5"),
        ("float", "2", "2.0"),
        ("float", "NaN", "nan"),
        ("float", "-inf", "-inf"),
        ("bool", "true", "True"),
        ("date", "2024-02-29", "datetime.date(2024, 2, 29)"),
        ("date", "0000-01-01", "'0000-01-01'"),
        ("time", "09:30", "datetime.time(9, 30)"),
        ("time", "24:00:00", "'24:00:00'"),
        ("datetime", "2024-04-03 09:30:00.5", "datetime.datetime(2024, 4, 3, 9, 30, 0, 500000)"),
        (
            "timestamp",
            "2024-04-03T09:30:00.000Z",
            "(2024, 4, 3, 9, 30, tzinfo=datetime.timezone.utc)",
        ),
        ("timestamp", "2024-04-03T09:30:00.123456789+02:00", "123456, tzinfo=datetime.timezone("),
        ("bytes", "AAH/", r"b'\x00\x01\xff'"),
        ("uuid", "6BA7B810-9DAD-11D1-80B4-00C04FD430C8", "UUID('6ba7b810-"),
        ("list<date>", r#""[""2024-04-03"",null]""#, "[datetime.date(2024, 4, 3), None]"),
        ("int?", "", "None"),
        ("string", "007", "'007'"),
    ];
    let names = Vec::from_iter((0..fields.len()).map(|at| format!("f{at}")));
    let types = names.iter().zip(&fields).map(|(name, it)| format!("{name}: '{}'", it.0));
    let properties = format!(
        "reader: {{format: csv, fields: {{{}}}}}, writer: {{format: csv, formulas: raw}}",
        Vec::from_iter(types).join(", ")
    );
    let input = format!("{}\n{}\n", names.join(","), fields.map(|it| it.1).join(","));
    let script = "
def transform(record):
    with open('seen', 'w') as file:
        print(*map(repr, record.values()), sep='\\n', file=file)
    return record
";
    let scratch = run(&properties, script, &input);
    assert_eq!(scratch.read("out/good"), input);
    assert_eq!(scratch.lines("seen").len(), fields.len());
    for (seen, (ty, _, expected)) in scratch.lines("seen").iter().zip(fields) {
        assert!(seen.contains(expected), "{ty}: {seen}");
    }
}

/// Compact JSON, whose strings are spelt with the fewest escapes.
fn any_json() -> impl Strategy<Value = String> {
    let text = || any::<String>().prop_map(|text| serde_json::to_string(&text).unwrap());
    let number = r"-?[1-9][0-9]{0,40}(\.[0-9]{1,40})?([eE][-+]?[0-9]{1,3})?|-?0\.0{0,12}[0-9]{1,3}";
    let leaf = prop_oneof![text(), number, "true|false|null|0"];
    leaf.prop_recursive(3, 20, 4, move |inner| {
        let list = prop::collection::vec(inner.clone(), 0..4);
        let object = prop::collection::btree_map(text(), inner, 0..4).prop_map(|members| {
            Vec::from_iter(members.iter().map(|(key, value)| format!("{key}:{value}")))
        });
        prop_oneof![
            list.prop_map(|items| format!("[{}]", items.join(","))),
            object.prop_map(|members| format!("{{{}}}", members.join(","))),
        ]
    })
}

#[test]
#[ignore = "needs Python"]
fn any_json_that_a_script_leaves_alone_keeps_its_text() {
    let (mut runner, values) = (TestRunner::deterministic(), any_json());
    let mut input =
        format!("{{\"big\":{0},\"in\":[-{0}],\"zero\":-0}}\n", "123456789".repeat(1000));
    for _ in 0..3000 {
        input += &format!("{{\"v\":{}}}\n", values.new_tree(&mut runner).unwrap().current());
    }
    let copying = "import copy\ndef transform(record): return copy.deepcopy(record)";
    for script in [UNCHANGED, copying] {
        let written = run(JSONL, script, &input).lines("out/good");
        assert_eq!(written.len(), input.lines().count());
        written.iter().zip(input.lines()).for_each(|(ours, line)| assert_eq!(ours, line));
    }
}

#[test]
#[ignore = "needs Python"]
fn a_key_that_is_no_string_is_refused_at_any_depth() {
    let script = "def transform(r): return {'a': [{'2024': {eval(r['key']): 0}}]}";
    for key in ["7", "-7", "1.5e-9", "True", "False", "None"] {
        let input = format!("{{\"key\":\"{key}\"}}\n{{\"key\":\"'7'\"}}\n");
        let scratch = run(JSONL, script, input);
        assert_rejects(&scratch, &[(1, "`a.0.2024` in the result has the key")]);
        assert_eq!(scratch.lines("out/good"), [r#"{"a":[{"2024":{"7":0}}]}"#]);
    }
}

#[test]
#[ignore = "needs Python"]
fn what_a_script_computes_is_exact() {
    let cases = [
        ("r['price'] * 3", "59.97"),
        ("r['wide'] + 1", "12345678901234567890123456789012345679.5"),
        ("Decimal('1E+3')", "1000"),
        ("10 ** 5000 - 1", &"9".repeat(5000)),
        ("0.1 + 0.2", "0.30000000000000004"),
        ("[float('nan'), -float('inf')]", r#"["NaN","-inf"]"#),
        ("r['at'] + timedelta(days=1)", r#""2024-04-04T09:30:00.000000001Z""#),
        ("copy.deepcopy(r['at'])", r#""2024-04-03T09:30:00.000000001Z""#),
        (
            "r['at'].astimezone(timezone(timedelta(hours=2))).replace(day=1)",
            r#""2024-04-01T11:30:00.000000001+02:00""#,
        ),
        ("r['at'].replace(microsecond=0)", r#""2024-04-03T09:30:00Z""#),
        ("r['in']['day'].year + r['in']['n']", "2031"),
        ("(date(1, 2, 3), time(4, 5), b'\\xff')", r#"["0001-02-03","04:05:00","/w=="]"#),
    ];
    let mut script =
        "import copy\nfrom datetime import *\nfrom decimal import Decimal\n".to_owned();
    script += "def transform(r):\n";
    cases.iter().for_each(|(code, _)| script += &format!("  yield {{'v': {code}}}\n"));
    let input = r#"{"price":19.99,"wide":12345678901234567890123456789012345678.5,
        "at":"2024-04-03T09:30:00.000000001Z","in":{"day":"2024-01-01","n":"7"}}"#;
    let reader = "reader: {format: json, fields: {at: timestamp, in.day: date, in.n: int}}";
    let scratch = run(&format!("{reader}, writer: {{format: jsonl}}"), &script, input);
    assert_rejects(&scratch, &[]);
    assert_eq!(scratch.lines("out/good"), cases.map(|(_, json)| format!("{{\"v\":{json}}}")));
}

/// Has `columns.py` write `in/a`, or describe `out/good`.
fn peer(scratch: &Scratch, arguments: &[&str]) -> String {
    let mut command = Command::new("python3");
    command.arg(repo("tests/it/python/columns.py")).args(arguments).current_dir(scratch.path());
    Output::of(&mut command).exits(0).stdout
}

#[test]
#[ignore = "needs Python's fastavro and pyarrow"]
fn a_column_that_a_script_leaves_alone_keeps_its_type_and_its_values() {
    for format in ["parquet", "avro"] {
        let properties = format!("reader: {{format: {format}}}, writer: {{format: {format}}}");
        let scratch = prepared(&record_flow("", &properties), UNCHANGED, "");
        peer(&scratch, &["write", format, "in/a"]);
        scratch.once().exits(0);
        assert_rejects(&scratch, &[]);
        let [before, after] = ["in/a", "out/good"].map(|it| peer(&scratch, &["show", format, it]));
        assert_eq!(after, before);
    }
}

#[test]
#[ignore = "needs Python's fastavro and pyarrow"]
fn an_undeclared_json_number_gets_the_column_that_any_step_gives_it() {
    let flow = record_flow("", "reader: {format: jsonl}, writer: {format: parquet}");
    let script = "import decimal\ndef transform(r): return r | {'b': decimal.Decimal(r['b'])}";
    let scratch = prepared(&flow, script, r#"{"a":1e-300,"b":"1.10","c":[0.5]}"#);
    scratch.once().exits(0);
    let shown = peer(&scratch, &["show", "parquet", "out/good"]);
    let types = "a: double\nb: decimal128(38, 20)\nc: list<element: double>\n";
    assert!(shown.starts_with(types), "{shown}");
}

#[test]
#[ignore = "needs Python's fastavro and pyarrow"]
fn a_new_or_changed_column_has_the_type_of_its_python_values() {
    let script = "
from datetime import *
from decimal import Decimal
def transform(r):
    price = r['price'] * (Decimal('1.19') if r['id'] == 2 else 2)
    return {'price': price, 'id': str(r['id']), 'net': r['price'] / 2, 'ratio': 0.5, 'raw': b'x',
        'at': datetime(2024, 1, 2, tzinfo=timezone.utc), 'tax': Decimal('0.19'),
        'in': {'days': [date(2024, 1, 2)], 'n': 1}}
";
    let types = "price: decimal128(9, 2)\nid: string\nnet: decimal128(38, 20)\nratio: double\n\
        raw: binary\nat: timestamp[us, tz=UTC]\ntax: decimal128(3, 2)\n\
        in: struct<days: list<element: date32[day]>, n: int64>\n";
    let reader = "reader: {format: csv, fields: {id: int, price: 'decimal(9,2)'}}";
    let writer = |format| format!("writer: {{format: {format}, fields: {{tax: 'decimal(3,2)'}}}}");
    let direct = record_flow("", &format!("{reader}, {}", writer("parquet")));
    let convert = "convert: {type: ConvertRecord, properties: {reader: {format: jsonl}, \
        writer: {format: parquet}}}\n  why:";
    let through_json = record_flow("", &format!("{reader}, {}", writer("jsonl")))
        .replace("why:", convert)
        .replace("step, to: good", "step, to: convert")
        + "  - {from: convert, to: good}\n  - {from: convert.invalid, to: bad}\n";
    for flow in [direct, through_json] {
        let scratch = prepared(&flow, script, "id,price\n1,10.05\n2,10.05\n");
        scratch.once().exits(0);
        let shown = peer(&scratch, &["show", "parquet", "out/good"]);
        assert!(shown.starts_with(types), "{shown}");
        assert_rejects(&scratch, &[(3, "`11.9595`, which does not fit its column")]);
    }
}
