//! What `validate` and `explain` know of a query.

use super::super::checks::finds;
use super::super::flow;
use super::{CSV, JSONL, flow_of};
use crate::support::Scratch;

const CLOSED: &str = "reader: {format: csv, columns: [sku, qty]}, writer: {format: csv}";

#[track_caller]
fn refused(properties: &str, sql: &str, words: &str) {
    let shown = finds(&flow_of(properties, &[sql]), Some(("bad-value", &format!("{sql:?}"))));
    assert!(shown.contains(words), "{shown}");
}

#[test]
#[cfg_attr(not(feature = "sql"), ignore = "needs the feature `sql`")]
fn a_misspelt_field_is_found_where_the_fields_are_known() {
    let check = |sql: &str, expected| finds(&flow_of(CLOSED, &[sql]), expected);
    check("SELECT a.SKU FROM records a JOIN records b USING (qty)", None);
    check("SELECT sku FROM records WHERE qyt > 1", Some(("missing-field", "qyt")));
    check("SELECT `s k u` FROM records", Some(("missing-field", "s k u")));
    let nested = "reader: {format: jsonl, fields: {who: '{id: int}'}}, writer: {format: csv}";
    finds(&flow_of(nested, &["SELECT who.ib FROM records"]), Some(("missing-field", "ib")));
    finds(&flow_of(JSONL, &["SELECT unnest(tags), a.b.c, array_length(x) FROM records"]), None);
}

#[test]
#[cfg_attr(not(feature = "sql"), ignore = "needs the feature `sql`")]
fn only_one_select_on_the_records_is_allowed() {
    for (sql, words) in [
        ("SELECT FROM records", "syntax error"),
        ("SELECT * FROM flowfile", "the table is `records`"),
        ("SELECT * FROM 'in/a.csv'", "the table is `records`"),
        ("SELECT * FROM read_csv('in/a.csv')", "the table is `records`"),
        ("DELETE FROM records", "must be a SELECT"),
        ("WITH t AS (SELECT 1) INSERT INTO records SELECT * FROM t", "must be a SELECT"),
        ("ATTACH 1 AS other", "must be a SELECT"),
        ("COPY records TO 'out.csv'", "must be a SELECT"),
        ("EXPLAIN SELECT 1", "must be a SELECT"),
        ("SELECT * INTO other FROM records", "without `INTO`"),
        ("SELECT 1; SELECT 2", "more than one statement"),
        ("SELECT random()", "the same result each time"),
        ("SELECT * FROM generate_series(1, 9)", "memory has no limit"),
        ("SELECT u.x FROM records, unnest(sku) AS u(x)", "among the results"),
        ("SELECT sku FROM records a FULL JOIN records b USING (sku)", "coalesce(a.k, b.k)"),
        ("SELECT * FROM records a NATURAL LEFT JOIN records b", "name the columns"),
        ("SELECT sku, sku FROM records", "needs an `AS`"),
        ("SELECT ${filename}", "under `values`"),
        ("SELECT ?", "under `values`"),
        ("SELECT :limit", "`values` has nothing for `:limit`"),
        ("SELECT lenght(sku) FROM records", "did you mean `length`?"),
        ("SELECT sqrt(2) UNION ALL SELECT 1.5", "a float and a decimal in one column"),
        ("SELECT CAST('abc' AS DECIMAL)", "`abc` is not a number"),
        ("SELECT sku, qty FROM records GROUP BY sku", "must be in the GROUP BY"),
    ] {
        refused(CLOSED, sql, words);
    }
}

#[test]
#[cfg_attr(not(feature = "sql"), ignore = "needs the feature `sql`")]
fn what_only_sqlite_has_is_reported_with_its_replacement() {
    for (expression, replacement) in [
        ("strftime('%Y', t)", "to_char"),
        ("date(t, '+1 day')", "INTERVAL"),
        ("julianday(t)", "AS DATE"),
        ("json_extract(o, '$.a')", "customer.id"),
        ("(SELECT count(*) FROM json_each(o))", "unnest"),
        ("iif(a, b, c)", "CASE WHEN"),
        ("group_concat(a)", "string_agg"),
        ("printf('%d', a)", "lpad"),
        ("total(a)", "coalesce(sum(x), 0)"),
        ("typeof(a)", "TRY_CAST"),
        ("max(a, b)", "greatest"),
        ("a GLOB 'x*'", "regular expression"),
        ("a IS b", "IS NOT DISTINCT FROM"),
        ("[a]", "\"name\""),
        ("[unit price]", "\"name\""),
    ] {
        refused(CSV, &format!("SELECT 1, ({expression}) FROM records"), replacement);
    }
}

#[test]
#[cfg_attr(not(feature = "sql"), ignore = "needs the feature `sql`")]
fn later_processors_are_checked_against_the_result() {
    let reader = "reader: {format: csv, fields: {qty: int, price: 'decimal(9,2)', rate: decimal, day: date}}";
    let sql = "SELECT day, sku, count(*) AS n, sum(qty) AS sold, sum(price) AS total, \
        avg(price) AS mean, max(rate) AS top, max(other) AS last FROM records GROUP BY day, sku";
    let query = format!("{reader}, writer: {{format: jsonl}}, queries: {{success: '{sql}'}}");
    let then = |rule: &str| {
        let validate = format!("{JSONL}, rules: {{r: '{rule}'}}");
        flow(&[("QueryRecord", &query), ("ValidateRecord", &validate)], &["success"], "${filename}")
    };
    finds(&then("${.totl:gt(1)}"), Some(("missing-field", ".totl")));
    let scratch = Scratch::new();
    scratch.write("flow.yaml", then("${.total:gt(1)}"));
    let shown = scratch.run(["explain", "flow.yaml"]).exits(0).stdout;
    let shown = Vec::from_iter(shown.split_whitespace()).join(" ");
    let fields = "day: date, sku: string, n: int, sold: int, total: decimal(19,2), mean: decimal, top: decimal, last: string";
    assert!(shown.contains(fields), "{shown}");
}
