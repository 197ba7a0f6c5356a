//! The processors that work on many records at once: QueryRecord and MergeRecord.

use super::checks::finds;
use super::{Step, flow};

const ORDERS: &[u8] = b"sku,qty,price,ok,the note\n00123,2,1.10,true,\"'); DROP TABLE records; --\"\nB,10,5,false,\nB,x,1,true,\n00123,3,0.5,true,a\n";
const READER: &str = "reader: {format: csv, fields: {qty: int, price: decimal, ok: bool}}";

fn query(formats: &str, rest: &str, routes: &[&str]) -> String {
    flow(&[("QueryRecord", &format!("{formats}, {rest}"))], routes, "${filename}")
}

#[test]
fn each_query_gives_its_result_and_untouched_values_keep_their_text() {
    let queries = r#"queries: {
        all: 'SELECT * FROM records WHERE qty < 9 ORDER BY price DESC',
        sums: 'SELECT :file AS file, r.sku, sum(qty * price) AS total FROM records r GROUP BY 2 HAVING sum(qty) > :least',
        named: 'SELECT "the note" FROM records WHERE sku = :file'},
        values: {file: '${filename}', least: 5}"#;
    let flow =
        query(&format!("{READER}, writer: {{format: jsonl}}"), queries, &["all", "sums", "named"]);
    let name = "x' OR '1'='1";
    let step = Step::of(&flow, &[(name, ORDERS)]);
    let all = r#"{"sku":"00123","qty":2,"price":1.10,"ok":true,"the note":"'); DROP TABLE records; --"}
{"sku":"00123","qty":3,"price":0.5,"ok":true,"the note":"a"}
"#;
    assert_eq!(step.0.read(&format!("all/{name}")), all);
    assert_eq!(
        step.0.read(&format!("sums/{name}")),
        format!("{{\"file\":\"{name}\",\"sku\":\"B\",\"total\":50.0}}\n")
    );
    assert!(!step.0.has("named"));
    step.rejects(name, &[(4, "B,x,1,true,", "`qty` is `x`")]);
}

#[test]
fn json_records_are_queried_with_their_own_types() {
    let queries = "queries: {success: \"SELECT n, o, o ->> 'k' AS k, never, (SELECT count(*) FROM json_each(o)) AS size FROM records WHERE n > 9\"}";
    let flow = query("reader: {format: jsonl}, writer: {format: csv}", queries, &["success"]);
    let step = Step::of(
        &flow,
        &[("a", b"{\"n\":2}\n{\"n\":9007199254740993,\"o\":{\"k\":\"v\"}}\n"), ("none", b"")],
    );
    assert_eq!(
        step.whole("a"),
        "n,o,k,never,size\n9007199254740993,\"{\"\"k\"\":\"\"v\"\"}\",v,,1\n"
    );
    assert!(!step.0.has("failure") && !step.0.has("success/none"));
}

#[test]
fn a_query_that_never_ends_fails() {
    let endless = "timeout: 50ms, queries: {success: 'WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT max(i) FROM n'}";
    let flow = query("reader: {format: csv}, writer: {format: csv}", endless, &["success"]);
    Step::of(&flow, &[("a", ORDERS)])
        .fails("a", "the query `success` failed: it ran past the `timeout`");
}

#[test]
fn a_query_is_checked_before_it_runs() {
    let closed = "reader: {format: csv, columns: [sku, qty]}, writer: {format: csv}";
    let check = |sql: &str, expected: Option<(&str, &str)>| {
        finds(&query(closed, &format!("queries: {{success: '{sql}'}}"), &["success"]), expected)
    };
    check("SELECT a.sku FROM records a JOIN records b USING (qty)", None);
    check("SELECT sku FROM records WHERE qyt > 1", Some(("missing-field", "qyt")));
    check("SELECT \"s k u\" FROM records", Some(("missing-field", "s k u")));
    for (sql, words) in [
        ("SELECT FROM records", "syntax error"),
        ("SELECT * FROM flowfile", "the table is `records`"),
        ("DELETE FROM records", "must be a SELECT"),
        ("ATTACH 1 AS other", "must be a SELECT"),
        ("SELECT 1; SELECT 2", "more than one statement"),
        ("SELECT random()", "gives the same each time"),
        ("SELECT sku, sku FROM records", "needs an `AS`"),
        ("SELECT ${filename}", "under `values`"),
        ("SELECT :limit", "`values` has nothing for `:limit`"),
    ] {
        let shown = check(sql, Some(("bad-value", &format!("'{sql}'"))));
        assert!(shown.contains(words), "{shown}");
    }
}

#[test]
fn merged_records_have_one_header_and_bad_members_go_their_own_ways() {
    let merge = "reader: {format: csv}, writer: {format: csv}, max_count: 4";
    let flow = flow(&[("MergeRecord", merge)], &["success"], "${merge.count}-${record.count}");
    let step = Step::of(
        &flow,
        &[
            ("1", b"a,b\n1,2\nbad\n"),
            ("2", b"c;d,e\n1;2,5\n"),
            ("3", b"b,e\n3,4"),
            ("4", b"a\n5\n"),
            ("5", b"z\n6\n"),
        ],
    );
    assert_eq!(step.whole("3-3"), "a,b,e\n1,2,\n,3,4\n5,,\n");
    assert_eq!(step.whole("1-1"), "z\n6\n");
    step.rejects("1", &[(3, "bad", "1 cell")]);
    step.fails("2", "`delimiter: \";\"`");
}

#[test]
fn a_split_is_put_back_together() {
    let rows = "n,s\n".to_owned() + &(0..25).map(|n| format!("{n},\"a\nb\"\n")).collect::<String>();
    let steps = [
        ("SplitRecord", "reader: {format: csv}, writer: {format: json}, records: 4"),
        ("MergeRecord", "reader: {format: json}, writer: {format: csv}, defragment: true"),
    ];
    assert_eq!(Step::run(&steps, &[("a", rows.as_bytes())]).whole("a"), rows);
}
