//! What each processor does with records.

use std::collections::HashSet;

use serde_json::json;

use super::{Step, flow};
use crate::support::json_lines;

const CSV: &str = "reader: {format: csv}, writer: {format: csv}";
const JSONL: &str = "reader: {format: jsonl}, writer: {format: jsonl}";

#[test]
fn a_record_takes_the_first_route_or_all() {
    let properties = "reader: {format: csv, fields: {n: 'int?'}}, writer: {format: csv}, routes: \
        {blank: '${.n:isNull()}', big: '${.n:replaceNull(0):gt(5)}', odd: \"${.'the word':equals(${filename})}\"}";
    let routes = ["blank", "big", "odd", "unmatched"];
    let run = |more: &str| {
        let flow =
            flow(&[("RouteRecord", &format!("{properties}{more}"))], &routes, "${record.count}");
        Step::of(&flow, &[("a", b"n,the word\n7,a\n1,a\n9,b\n2,b\n"), ("b", b"n,word\n1,a\n")])
    };
    let (first, all) = (run(""), run(", match: all"));
    assert_eq!(first.0.read("big/2"), "n,the word\n7,a\n9,b\n");
    assert_eq!(first.0.read("odd/1"), "n,the word\n1,a\n");
    assert_eq!(all.0.read("odd/2"), "n,the word\n7,a\n1,a\n");
    assert_eq!(all.0.read("unmatched/1"), "n,the word\n2,b\n");
    assert!(!all.0.path().join("blank").exists());
    first.fails("b", "no column `the word`");
}

#[test]
fn untouched_values_keep_their_text_through_an_edit() {
    let record = r#"{"id":9007199254740993,"x":1.10,"e":1E+2,"s":"\u00e9\/","o":{"k": 1.0}"#;
    let step = Step::run(
        &[("UpdateRecord", &format!("{JSONL}, set: {{n: 1}}"))],
        &[("a", format!("{record}}}").as_bytes())],
    );
    assert_eq!(step.whole("a"), format!("{record},\"n\":1}}\n"));
    let step = Step::run(
        &[("UpdateRecord", &format!("{CSV}, set: {{n: 1}}"))],
        &[("a", b"zip,x\n00123,1.10\n"), ("b", b"zip\n")],
    );
    assert_eq!(step.whole("a"), "zip,x,n\n00123,1.10,1\n");
    assert_eq!(step.whole("b"), "zip,n\n");
}

#[test]
fn fields_are_renamed_set_removed_and_selected() {
    let edits = "rename: {a: b, b: a, user.name: who}, remove: [card, user.secret], set: \
        {next: '${.a:toNumber():plus(1)}', copy: '${.tags}', first: '${.tags.0}', user.seen: true, text: '${.a}!'}";
    let records =
        br#"{"a":1,"card":"x","b":2.50,"user":{"name":"Zo","secret":1,"id":1.0},"tags":[7]}
{"tags":[8],"a":2}
{"a":3,"tags":[9],"user":"nobody"}
{"b":1}"#;
    let step = Step::run(&[("UpdateRecord", &format!("{JSONL}, {edits}"))], &[("a", records)]);
    let good = r#"{"b":1,"a":2.50,"user":{"id":1.0,"seen":true},"tags":[7],"who":"Zo","next":2,"copy":[7],"first":7,"text":"1!"}
{"tags":[8],"b":2,"next":3,"copy":[8],"first":8,"user":{"seen":true},"text":"2!"}
"#;
    assert_eq!(step.good("a"), good);
    step.rejects(
        "a",
        &[
            (3, r#"{"a":3,"tags":[9],"user":"nobody"}"#, "`user.seen` cannot be set"),
            (4, r#"{"b":1}"#, "the field `a` is absent"),
        ],
    );
    let select = format!("{CSV}, rename: {{a: x}}, select: [c, x]");
    let step =
        Step::run(&[("UpdateRecord", &select)], &[("a", b"a,b,c\n1,2,3\n"), ("b", b"a,b\n1,2\n")]);
    assert_eq!(step.whole("a"), "c,x\n3,1\n");
    step.fails("b", "no column `c`");
}

#[test]
fn each_record_draws_its_own_uuid() {
    let step = Step::run(
        &[("UpdateRecord", &format!("{JSONL}, set: {{id: '${{UUID()}}'}}"))],
        &[("a", &b"{}\n".repeat(500))],
    );
    assert_eq!(step.whole("a").lines().collect::<HashSet<_>>().len(), 500);
}

#[test]
fn types_go_along_to_the_next_reader() {
    let steps = [
        (
            "ConvertRecord",
            "reader: {format: csv, fields: {n: int, m: 'int?'}}, writer: {format: csv}",
        ),
        (
            "UpdateRecord",
            "reader: {format: csv}, writer: {format: jsonl}, set: {twice: '${.n:multiply(2)}'}",
        ),
    ];
    let step = Step::run(&steps, &[("a", b"n,m,s\n4,,\n")]);
    assert_eq!(step.whole("a"), "{\"n\":4,\"s\":\"\",\"twice\":8}\n");
}

#[test]
fn a_reader_holds_records_to_the_type_of_its_connection() {
    let flow = flow(&[("ConvertRecord", JSONL)], &["success"], "${filename}");
    let flow = flow.replace("to: p1}", "to: p1, type: {fields: {n: int, s: string}}}");
    let step =
        Step::of(&flow, &[("a", b"{\"n\":1,\"s\":\"\"}\n{\"n\":\"x\",\"s\":1}\n{\"n\":1}\n")]);
    assert_eq!(step.good("a"), "{\"n\":1,\"s\":\"\"}\n");
    step.rejects(
        "a",
        &[(2, "{\"n\":\"x\",\"s\":1}", "`int`"), (3, "{\"n\":1}", "`s` has no value")],
    );
}

#[test]
fn a_record_is_told_every_rule_that_it_breaks() {
    let properties = "reader: {format: csv, fields: {n: int, state: [new, paid]}}, writer: {format: csv}, \
        rules: {positive: '${.n:gt(0)}', even: '${.n:mod(2):equals(0)}'}";
    let flow = flow(&[("ValidateRecord", properties)], &["success"], "${filename}");
    let rows = b"n,state\n2,new\n-1,new\n3,paid\n4,lost\n";
    let step = Step::of(&flow, &[("a", rows)]);
    assert_eq!(step.good("a"), "n,state\n2,new\n");
    step.rejects(
        "a",
        &[
            (3, "-1,new", "it breaks the rules `positive` and `even`"),
            (4, "3,paid", "it breaks the rule `even`"),
            (5, "4,lost", "`state` is `lost`, which is not `new` or `paid`"),
        ],
    );
    step.0.write(
        "flow.yaml",
        flow.replace("  - {from: p1.invalid, to: invalid}", "  - {from: p1.failure, to: invalid}"),
    );
    step.0.write("in/b", rows);
    let output = step.0.run(["run", "flow.yaml", "--once"]).exits(3);
    let said = output.stdout + &output.stderr;
    assert!(said.contains("3 records are invalid, the first at line 3"), "{said}");
}

#[test]
fn partitions_keep_their_order_past_memory_and_have_a_limit() {
    let properties = format!("{CSV}, by: {{key: '${{.key}}'}}, max_partitions: 12");
    let filler = "x".repeat(9000);
    let row = |n: usize| format!("{},{n}{filler}\n", n % 12);
    let rows = |numbers: &mut dyn Iterator<Item = usize>| {
        "key,text\n".to_owned() + &numbers.map(row).collect::<String>()
    };
    let many: String = (0..13).map(|n| format!("{n}\n")).collect();
    let flow = flow(&[("PartitionRecord", &properties)], &["success"], "${key}-${record.count}");
    let step = Step::of(
        &flow,
        &[("a", rows(&mut (0..3000)).as_bytes()), ("b", format!("key\n{many}").as_bytes())],
    );
    for key in 0..12 {
        assert!(step.whole(&format!("{key}-250")) == rows(&mut (key..3000).step_by(12)), "{key}");
    }
    step.fails("b", "`max_partitions` of 12");
}

#[test]
fn each_piece_of_a_split_is_whole() {
    let name = "${fragment.index}-of-${fragment.count}-with-${record.count}";
    let flow = flow(&[("SplitRecord", &format!("{CSV}, records: 2"))], &["success"], name);
    let step = Step::of(&flow, &[("a", b"a,b\n1,\"x\ny\"\nbad\n2,z\n3,w\n")]);
    assert_eq!(step.whole("0-of-2-with-2"), "a,b\n1,\"x\ny\"\n2,z\n");
    assert_eq!(step.whole("1-of-2-with-1"), "a,b\n3,w\n");
    step.rejects("a", &[(4, "bad", "1 cell")]);
}

#[test]
fn a_lookup_follows_its_file_and_waits_while_that_is_broken() {
    let properties = format!(
        "{JSONL}, file: rates.csv, file_reader: {{format: csv, fields: {{vat: decimal}}}}, \
         key: '${{.country:toUpper()}}', column: code, add: [vat]"
    );
    let step = Step(crate::support::Scratch::new());
    step.0.write(
        "flow.yaml",
        flow(&[("LookupRecord", &properties)], &["success", "unmatched"], "${filename}"),
    );
    let arrive = |name: &str| {
        let staged = step.0.write("staged", "{\"country\":\"de\"}\n{\"country\":\"xx\"}\n");
        std::fs::rename(staged, step.0.path().join("in").join(name)).unwrap();
    };
    std::fs::create_dir(step.0.path().join("in")).unwrap();
    step.0.write("rates.csv", "code,vat\nDE,0.190\nFR,0.2\n");
    let mut engine = step.0.start(&[]);
    arrive("a");
    engine.until(|| step.file("success/a").and(step.file("unmatched/a")).is_some());
    assert_eq!(step.whole("a"), "{\"country\":\"de\",\"vat\":0.190}\n");
    assert_eq!(json_lines(&step.0.read("unmatched/a")), [json!({"country": "xx"})]);

    step.0.write("rates.csv", "code,vat\nDE,0.16\nDE,0.19\n");
    arrive("b");
    engine.until_logged("line 3: the key `DE` is there twice");
    step.0.write("rates.csv", "code,vat\nDE,0.16\n");
    engine.until(|| step.file("success/b").is_some());
    assert_eq!(step.whole("b"), "{\"country\":\"de\",\"vat\":0.16}\n");
}

#[test]
fn a_column_in_another_case_is_not_taken_for_an_absent_one() {
    let properties = "reader: {format: csv, fields: {note: 'string?'}}, writer: {format: csv}, \
        remove: [card], set: {tip: '${.tip:replaceNull(0)}'}";
    let files: [(&str, &[u8]); 4] = [
        ("plain", b"a\n1\n"),
        ("note", b"Note\n1\n"),
        ("card", b"CARD\n1\n"),
        ("tip", b"Tip\n1\n"),
    ];
    let step = Step::run(&[("UpdateRecord", properties)], &files);
    assert_eq!(step.whole("plain"), "a,tip\n1,0\n");
    assert_eq!(step.whole("note"), "note,tip\n1,0\n");
    assert_eq!(step.whole("card"), "tip\n0\n");
    assert_eq!(step.whole("tip"), "tip\n1\n");
}
