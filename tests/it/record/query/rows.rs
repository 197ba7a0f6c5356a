//! Which rows a query gives, in what order, and under what names.

use super::{CSV, JSONL, Step, answers, fails, flow_of};
use crate::support::json_lines;

const ORDERS: &[u8] = b"sku,qty,price,ok,the note\n00123,2,1.10,true,\"'); DROP TABLE records; --\"\nB,10,5,false,\nB,x,1,true,\n00123,3,0.5,true,a\n";
const PEOPLE: &str = "id,Name,team\n1,ann,y\n2,Bob,x\n3,cy,y\n4,a\\b,x\n";

#[test]
#[cfg_attr(not(feature = "sql"), ignore = "needs the feature `sql`")]
fn each_query_gives_its_result_and_untouched_values_keep_their_text() {
    let properties = "reader: {format: csv, fields: {qty: int, price: decimal, ok: bool}}, \
        writer: {format: jsonl}, values: {file: '${filename}', least: 5}";
    let queries = [
        "SELECT * FROM records WHERE qty < 9 ORDER BY price DESC",
        "SELECT :file AS file, r.sku, sum(qty * price) AS total FROM records r GROUP BY 2 HAVING sum(qty) > :least",
        "SELECT \"the note\" FROM records WHERE sku = :file",
    ];
    let name = "x' OR '1'='1";
    let step = Step::of(&flow_of(properties, &queries), &[(name, ORDERS)]);
    let all = r#"{"sku":"00123","qty":2,"price":1.10,"ok":true,"the note":"'); DROP TABLE records; --"}
{"sku":"00123","qty":3,"price":0.5,"ok":true,"the note":"a"}
"#;
    assert_eq!(step.0.read(&format!("q0/{name}")), all);
    let sums = format!("{{\"file\":\"{name}\",\"sku\":\"B\",\"total\":50.00}}\n");
    assert_eq!(step.0.read(&format!("q1/{name}")), sums);
    assert!(!step.0.has("q2"));
    step.rejects(name, &[(4, "B,x,1,true,", "`qty` is `x`")]);
}

#[test]
#[cfg_attr(not(feature = "sql"), ignore = "needs the feature `sql`")]
fn json_records_are_queried_with_their_own_types() {
    let input = "{\"n\":2,\"m\":1,\"o\":{\"j\":[1.50,2]}}\n{\"n\":9007199254740993,\"m\":\"x\",\"o\":{\"k\":\"v\"}}\n";
    let step = answers(
        JSONL,
        input,
        &[
            ("SELECT * FROM records", input.trim_end().replace('\n', " ").as_str()),
            (
                "SELECT n, o ->> 'k' AS k, o.K AS again, o.no, never FROM records WHERE n > 9",
                r#"{"n":9007199254740993,"k":"v","again":"v","no":null,"never":null}"#,
            ),
            ("SELECT sum(j) AS s FROM (SELECT unnest(o.j) AS j FROM records)", r#"{"s":3.50}"#),
            ("SELECT unnest(gone) AS g, array_length(gone) AS n FROM records", ""),
            (
                "SELECT r.o.j[1] AS j, o['k'] AS k, gone[1].k AS g FROM records r",
                r#"{"j":1.50,"k":null,"g":null} {"j":null,"k":"v","g":null}"#,
            ),
            ("SELECT n / 4 AS q FROM records WHERE o ->> '$.j[1]' = 2", r#"{"q":0.5}"#),
        ],
    );
    step.feed(&[("none", b"")]);
    assert!(!step.0.has("failure") && !step.0.has("q0/none"));
}

#[test]
#[cfg_attr(not(feature = "sql"), ignore = "needs the feature `sql`")]
fn names_match_in_any_case_and_results_are_named_as_written() {
    answers(
        CSV,
        PEOPLE,
        &[
            ("select NAME, r.\"ID\" from RECORDS R limit 1", "Name,id ann,1"),
            (
                "SELECT count(*), SUM( id ), max(name) AS NAME FROM records",
                "count(*),SUM( id ),NAME 4,10,cy",
            ),
            ("SELECT id * 2 AS twice FROM records WHERE Twice > 6", "twice 8"),
            ("SELECT a.id FROM records a JOIN records b USING (id) WHERE id > 3", "id 4"),
            (
                "SELECT team, sum(id) AS id FROM records r GROUP BY team \
                 HAVING sum(id) > (SELECT max(id) FROM records) ORDER BY sum(id)",
                "team,id x,6",
            ),
        ],
    );
    let reserved = "SELECT top, end, offset, interval + 1 AS sort, trim(trim) AS view FROM records";
    answers(
        CSV,
        "top,end,offset,interval,trim\n1,2,3,4,5\n",
        &[(reserved, "top,end,offset,sort,view 1,2,3,5,5")],
    );
    fails(CSV, PEOPLE, "SELECT taem FROM records", "no column `taem`; did you mean `team`?");
    let chosen = "reader: {format: csv}, writer: {format: csv, columns: [name]}";
    answers(chosen, PEOPLE, &[("SELECT id, name FROM records LIMIT 1", "name ann")]);
}

#[test]
#[cfg_attr(not(feature = "sql"), ignore = "needs the feature `sql`")]
fn keys_that_differ_in_case_are_separate_columns() {
    let logins = "{\"n\":1,\"UserID\":\"a\"}\n{\"n\":2,\"UserId\":\"b\"}\n";
    answers(
        JSONL,
        logins,
        &[
            ("SELECT n FROM records", r#"{"n":1} {"n":2}"#),
            ("SELECT UserId FROM records", r#"{"UserId":null} {"UserId":"b"}"#),
        ],
    );
    fails(JSONL, logins, "SELECT userid FROM records", "could be `UserID` or `UserId`");
}

#[test]
#[cfg_attr(not(feature = "sql"), ignore = "needs the feature `sql`")]
fn rows_have_a_stated_order() {
    answers(
        CSV,
        PEOPLE,
        &[
            ("SELECT id FROM records ORDER BY team", "id 2 4 1 3"),
            ("SELECT id FROM records ORDER BY team DESC LIMIT 3", "id 1 3 2"),
            ("SELECT DISTINCT team FROM records", "team y x"),
            (
                "SELECT team, string_agg(id, '+') AS ids FROM records GROUP BY 1",
                "team,ids x,2+4 y,1+3",
            ),
            ("SELECT id, lag(id) OVER (PARTITION BY team) AS l FROM records", "id,l 1, 2, 3,1 4,2"),
            (
                "SELECT a.id || b.id AS p FROM records a JOIN records b ON a.team = b.team",
                "p 11 13 22 24 31 33 42 44",
            ),
            (
                "SELECT team FROM records UNION ALL SELECT 'a' UNION ALL SELECT id FROM records",
                "team y x y x a 1 2 3 4",
            ),
            ("SELECT team FROM records UNION SELECT 'a'", "team a x y"),
            ("SELECT id FROM (SELECT * FROM records ORDER BY id DESC) WHERE id < 4", "id 3 2 1"),
        ],
    );
}

#[test]
#[cfg_attr(not(feature = "sql"), ignore = "needs the feature `sql`")]
fn text_functions_keep_their_meanings() {
    answers(
        CSV,
        PEOPLE,
        &[
            ("SELECT id FROM records WHERE name LIKE 'b%' OR name LIKE 'a\\b'", "id 2 4"),
            ("SELECT id FROM records WHERE name || '%' LIKE '__!%' ESCAPE '!'", "id 3"),
            ("SELECT id FROM records WHERE name ~ '^b'", ""),
            ("SELECT substr(name, -2) || length(id + 9) AS s FROM records LIMIT 1", "s nn2"),
        ],
    );
}

#[test]
#[cfg_attr(not(feature = "sql"), ignore = "needs the feature `sql`")]
fn a_subquery_looks_up_a_value_for_each_row() {
    let lookups = [
        ("SELECT name FROM records s WHERE s.id = r.id + 1", "1,Bob 2,cy 3,a\\b 4,"),
        ("SELECT id FROM records s WHERE s.team = r.team", "1,1 2,2 3,1 4,2"),
        (
            "SELECT id * 2 FROM records s WHERE s.team = r.team ORDER BY 1 DESC LIMIT 1",
            "1,6 2,8 3,6 4,8",
        ),
    ];
    for (lookup, rows) in lookups {
        let sql = format!("SELECT id, ({lookup}) AS x FROM records r");
        answers(CSV, PEOPLE, &[(&sql, &format!("id,x {rows}"))]);
    }
}

#[test]
#[cfg_attr(not(feature = "sql"), ignore = "needs the feature `sql`")]
fn a_later_report_names_the_line_of_the_record_that_a_row_comes_from() {
    for sql in
        ["SELECT * FROM records WHERE n > 1", "SELECT v FROM records ORDER BY n DESC LIMIT 2"]
    {
        let query = format!("{CSV}, queries: {{success: '{sql}'}}");
        let check = "reader: {format: csv, fields: {v: int}}, writer: {format: csv}";
        let input = b"n,v\n1,1\n2,\"2\"\n\n3,x\n4,4\n";
        let step = Step::run(&[("QueryRecord", &query), ("ConvertRecord", check)], &[("a", input)]);
        let reports = json_lines(&step.0.read("invalid/a"));
        assert_eq!((&reports[0]["file"], &reports[0]["line"]), (&"a".into(), &5.into()), "{sql}");
    }
}

#[test]
#[cfg_attr(not(feature = "sql"), ignore = "needs the feature `sql`")]
fn each_input_is_answered_with_its_own_columns_and_values() {
    let properties = format!("{CSV}, values: {{file: '${{filename:substring(0, 1)}}'}}");
    let queries = ["SELECT *, n + 1 AS next, :file AS file FROM records"];
    let files: [(&str, &[u8]); 5] = [
        ("a1", b"n\n1\n"),
        ("a2", b"n\n2\n"),
        ("a3", b"n\n10.25\n"),
        ("a4", b"m,n\nx,1\n"),
        ("b1", b"n\n1\n"),
    ];
    let step = Step::of(&flow_of(&properties, &queries), &files);
    let rows = files.map(|(name, _)| step.0.lines(&format!("q0/{name}")).pop().unwrap());
    assert_eq!(rows, ["1,2,a", "2,3,a", "10.25,11.25,a", "x,1,2,a", "1,2,b"]);
}

#[test]
#[cfg_attr(not(feature = "sql"), ignore = "needs the feature `sql`")]
fn a_left_join_keeps_the_shared_column_of_a_row_without_a_match() {
    let join = "FROM records LEFT JOIN (SELECT 'x' AS k, 5 AS v) a USING (k)";
    answers(
        CSV,
        "k,n\nx,1\ny,2\n",
        &[
            (&format!("SELECT * {join}"), "k,n,v x,1,5 y,2,"),
            (&format!("SELECT k {join} WHERE a.k IS NULL"), "k y"),
        ],
    );
}
