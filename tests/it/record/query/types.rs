//! Numbers and times in a query, and in its result.

use super::super::{flow, read};
use super::{CSV, JSONL, Step, answers, fails, flow_of};

const BARE: &str = "reader: {format: csv}, writer: {format: csv, header: false}";
const AMOUNTS: &str = "id,amount\na,9\nb,100\nc,\nd,250.5\ne,25\n";

#[test]
#[cfg_attr(not(feature = "sql"), ignore = "needs the feature `sql`")]
fn text_that_is_used_as_numbers_is_read_as_numbers() {
    let values = "values: {least: 25, text: \"${filename:replace('a', '25')}\"}";
    let step = answers(
        &format!("{BARE}, {values}"),
        &format!("{AMOUNTS}f,NA\n"),
        &[
            ("SELECT * FROM records WHERE amount > 100", "d,250.5"),
            ("SELECT id FROM records WHERE amount BETWEEN 10.5 AND 100", "b e"),
            ("SELECT id FROM records WHERE amount IN (9.0, 250.50)", "a d"),
            ("SELECT id FROM records WHERE amount > :least AND amount > :text", "b d"),
            ("SELECT id FROM records WHERE amount IN (SELECT amount * 4 FROM records)", "b"),
            (
                "SELECT sum(amount), avg(amount), sum(coalesce(amount, 1)) FROM records",
                "384.5,96.125,385.5",
            ),
        ],
    );
    step.rejects("a", &[(7, "f,NA", "list it in the reader's `nulls`")]);
}

#[test]
#[cfg_attr(not(feature = "sql"), ignore = "needs the feature `sql`")]
fn a_missing_value_does_not_make_numbers_text() {
    let above = [("SELECT n FROM records WHERE n > 50", r#"{"n":100}"#)];
    let step = answers(JSONL, "{\"n\":9}\n{\"n\":\"\"}\n{\"n\":100}\n{\"n\":\"NA\"}\n", &above);
    step.rejects("a", &[(4, r#"{"n":"NA"}"#, "`n` is `NA`")]);
    let inferred = "reader: {format: csv, infer: true, nulls: [NA]}, writer: {format: jsonl}";
    assert!(!answers(inferred, "n,m\n9,1\n,1\n100,1\nNA,1\n", &above).0.has("invalid"));
}

#[test]
#[cfg_attr(not(feature = "sql"), ignore = "needs the feature `sql`")]
fn untyped_text_sorts_numbers_by_value_and_declared_text_does_not() {
    let input = "n,m\n10,9\nNA,\n-1,\n0.05,\n-1.5,\n9,10\n0.5,\n1e2,\n-10,\n0,\n";
    let sorted = "-10 -1.5 -1 0 0.05 0.5 9 10 1e2 NA";
    answers(
        BARE,
        input,
        &[
            ("SELECT n FROM records ORDER BY n", sorted),
            ("SELECT min(m), max(m) FROM records", "9,10"),
            ("SELECT n FROM records WHERE n > m", "10"),
            ("SELECT sum(TRY_CAST(n AS DECIMAL)) FROM records", "107.05"),
        ],
    );
    let declared = "reader: {format: csv, fields: {n: string}}, writer: {format: csv}";
    answers(declared, "n\n9\n10\n", &[("SELECT n FROM records ORDER BY n", "n 10 9")]);
}

#[test]
#[cfg_attr(not(feature = "sql"), ignore = "needs the feature `sql`")]
fn untyped_text_keeps_its_order_wherever_a_query_compares_it() {
    answers(
        BARE,
        "k,n,m\na,9,10\na,100,2.5\nb,25,\nb,9,1\n",
        &[
            (
                "SELECT max(CASE WHEN k = 'a' THEN n END), max(nullif(n, '')) FROM records",
                "100,100",
            ),
            ("SELECT max(nullif(n + 0, 'NA')), min(trim(n)) FROM records", "100,9"),
            ("SELECT n FROM records ORDER BY coalesce(n, m)", "9 9 25 100"),
            ("SELECT greatest(n, m), least(n, m) FROM records", "10,9 100,2.5 25,25 9,1"),
            ("SELECT n FROM records WHERE n >= ALL (SELECT n FROM records)", "100"),
            ("SELECT DISTINCT ON (k) k, n FROM records ORDER BY k DESC, n DESC", "b,25 a,100"),
            ("SELECT string_agg(DISTINCT n, '+') FROM records", "9+25+100"),
            (
                "SELECT string_agg(DISTINCT n + 1, '+' ORDER BY n + 1 DESC) FROM records",
                "101+26+10",
            ),
            ("SELECT array_agg(DISTINCT n)[2] FROM records", "25"),
            ("SELECT count(*) OVER (ORDER BY n RANGE 20 PRECEDING) FROM records", "2 1 3 2"),
            (
                "SELECT sum(x) FROM (SELECT m AS x FROM records UNION ALL SELECT n FROM records)",
                "156.5",
            ),
            ("SELECT m FROM records INTERSECT SELECT 3.0 - 2", "1"),
            ("SELECT k FROM records JOIN (SELECT CAST(3 AS DECIMAL(2,0)) AS m) t USING (m)", ""),
        ],
    );
}

#[test]
#[cfg_attr(not(feature = "sql"), ignore = "needs the feature `sql`")]
fn decimals_are_exact_and_quotients_are_rounded_half_to_even() {
    answers(
        BARE,
        "id\n12345678901234567890\n12345678901234567891\n",
        &[
            ("SELECT 1.10 * 3, 19.99 * 100, 0.1 + 0.2 = 0.3, 1e3", "3.30,1999.00,true,1000"),
            (
                "SELECT 10.0 / 4, 7 / 2, -2 / 3.0, 1 / 0, 7.5 % 2",
                "2.5,3,-0.66666666666666666667,,1.5",
            ),
            (
                "SELECT 0.00000000000000000005 / 2, 0.00000000000000000007 / 2",
                "0.00000000000000000002,0.00000000000000000004",
            ),
            (
                "SELECT round(2.345, 2), round(-2.5), CAST(1.005 AS DECIMAL(5,2)), CAST(1.9 AS INTEGER)",
                "2.35,-3,1.01,1",
            ),
            (
                "SELECT CAST('0.1234567890123456789012345' AS DECIMAL)",
                "0.1234567890123456789012345",
            ),
            ("SELECT id FROM records WHERE id = 12345678901234567891", "12345678901234567891"),
            (
                "SELECT sum(id), sum(id * id) FROM records",
                "24691357802469135781,304831575064776735028501757552507239981",
            ),
        ],
    );
    let ids = "{\"id\":12345678901234567890}\n{\"id\":12345678901234567891}\n";
    answers(JSONL, ids, &[("SELECT count(DISTINCT id) AS n FROM records", r#"{"n":2}"#)]);
}

#[test]
#[cfg_attr(not(feature = "sql"), ignore = "needs the feature `sql`")]
fn a_number_that_does_not_fit_fails_the_query() {
    let ints = "reader: {format: csv, fields: {n: int}}, writer: {format: csv}";
    let input = "n\n9223372036854775807\n1\n";
    fails(ints, input, "SELECT n + 1 FROM records", "overflows an `int`");
    fails(ints, input, "SELECT -(-n - 1) FROM records", "overflows an `int`");
    fails(ints, input, "SELECT sum(n) FROM records", "does not fit the type `int`");
    fails(ints, input, "SELECT sum(n) OVER () FROM records", "does not fit the type `int`");
    fails(
        ints,
        input,
        "SELECT CAST(n AS DECIMAL(9,2)) FROM records",
        "does not fit the type `decimal(9,2)`",
    );
    fails(ints, input, "SELECT 1.0 * n * n * n * n * n FROM records", "overflows the 76 digits");
    fails(
        CSV,
        "s\nabc\n",
        "SELECT CAST(upper(s) AS DECIMAL) FROM records",
        "`ABC` is not a number",
    );
}

#[test]
#[cfg_attr(not(feature = "sql"), ignore = "needs the feature `sql`")]
fn times_are_compared_as_points_in_time() {
    let input =
        "id,t\na,2024-01-01T10:00:00+02:00\nb,2024-01-01T09:00:00Z\nc,9999-12-31T23:59:59Z\n";
    for fields in ["{t: timestamp}", "{}"] {
        let properties = format!(
            "reader: {{format: csv, fields: {fields}}}, writer: {{format: csv, header: false}}, \
             values: {{since: '2024-01-01T09:30:00+01:00'}}"
        );
        answers(
            &properties,
            input,
            &[
                ("SELECT id FROM records WHERE t > :since", "b c"),
                (
                    "SELECT t FROM records WHERE t = '2024-01-01T08:00:00Z'",
                    "2024-01-01T10:00:00+02:00",
                ),
                ("SELECT id FROM records WHERE t < '9999-12-31T00:00:00Z' ORDER BY t DESC", "b a"),
                (
                    "SELECT date_trunc('quarter', t) FROM records WHERE t > now()",
                    "9999-10-01T00:00:00Z",
                ),
                (
                    "SELECT date_trunc('week', t - INTERVAL '9 hours') FROM records LIMIT 2",
                    "2023-12-25T00:00:00Z 2024-01-01T00:00:00Z",
                ),
                (
                    "SELECT CAST(t AS DATE) - DATE '2023-12-31', extract(year FROM t) FROM records",
                    "1,2024 1,2024 2913174,9999",
                ),
                ("SELECT CAST(t AS TIME) FROM records", "08:00:00 09:00:00 23:59:59"),
                ("SELECT to_char(t, '%Y %H') FROM records", "2024 08 2024 09 9999 23"),
                ("SELECT DATE '2024-01-01' + INTERVAL '90 minutes'", "2024-01-01T01:30:00"),
            ],
        );
    }
}

#[test]
#[cfg_attr(not(feature = "sql"), ignore = "needs the feature `sql`")]
fn the_clock_is_the_recorded_one() {
    let sql = "SELECT now() AS t, current_date AS d, current_time AS c FROM records";
    let step = Step::of(&flow_of(CSV, &[sql]), &[("a", b"n\n1\n")]);
    let time = step.0.read("q0/a").lines().nth(1).unwrap().split(',').next().unwrap().to_owned();
    time.parse::<jiff::Timestamp>().unwrap();
    step.0.run(["replay", "--verify"]).exits(0);
}

#[test]
#[cfg_attr(not(feature = "sql"), ignore = "needs the feature `sql`")]
fn money_adds_up_through_parquet() {
    let mut orders = String::from("country,qty,price\n");
    let mut cents = [0_u64; 2];
    for row in 0..3000_u64 {
        let (country, qty, price) = (row % 2, row % 7 + 1, row * 7919 % 100_000);
        orders += &format!("c{country},{qty},{}.{:02}\n", price / 100, price % 100);
        cents[country as usize] += qty * price;
    }
    let update = "reader: {format: csv, fields: {qty: int, price: 'decimal(20,2)'}}, \
        writer: {format: parquet}, set: {total: '${.price:multiply(${.qty})}'}";
    let query = "reader: {format: parquet}, writer: {format: csv, header: false}, queries: {success: \
        'SELECT CAST(sum(total) AS DECIMAL(20,2)), sum(price * qty), sum(total) = sum(price * qty) FROM records GROUP BY country'}";
    let step =
        Step::run(&[("UpdateRecord", update), ("QueryRecord", query)], &[("a", orders.as_bytes())]);
    let sums = cents.map(|it| format!("{}.{:02}", it / 100, it % 100));
    assert_eq!(step.whole("a"), sums.map(|sum| format!("{sum},{sum},true\n")).concat());
}

#[test]
#[cfg_attr(not(feature = "sql"), ignore = "needs the feature `sql`")]
fn a_result_has_one_type_in_the_files_of_all_inputs() {
    let query = "reader: {format: jsonl}, writer: {format: parquet}, \
        queries: {success: 'SELECT k, sum(v) AS total, count(*) AS n FROM records GROUP BY k'}";
    let step = Step::of(
        &flow(&[("QueryRecord", query)], &["success"], "${filename}"),
        &[("1", br#"{"k":1,"v":10}"#)],
    );
    step.feed(&[("2", br#"{"k":2,"v":0.125}"#)]);
    let [first, second] = ["1", "2"].map(|name| {
        let file = std::fs::read(step.0.path().join("success").join(name)).unwrap();
        read("format: parquet", &[("f", &file)]).whole("f")
    });
    assert_eq!(first, "{\"k\":1,\"total\":10.00000000000000000000,\"n\":1}\n");
    assert_eq!(second, "{\"k\":2,\"total\":0.12500000000000000000,\"n\":1}\n");
}

#[test]
#[cfg_attr(not(feature = "sql"), ignore = "needs the feature `sql`")]
fn nanoseconds_are_compared_with_any_year() {
    answers(
        "reader: {format: csv, fields: {t: timestamp, until: date}}, writer: {format: csv, header: false}",
        "id,t,until\na,2024-01-01T00:00:00.000000001Z,9999-12-31\nb,2024-01-01T00:00:00.000000001Z,2024-01-01\n",
        &[
            ("SELECT id FROM records WHERE t <= until", "a"),
            (
                "SELECT id FROM records WHERE t BETWEEN '2024-01-01T00:00:00.000000001Z' AND until",
                "a",
            ),
        ],
    );
}

#[test]
#[cfg_attr(not(feature = "sql"), ignore = "needs the feature `sql`")]
fn a_computed_decimal_fits_the_files_of_later_inputs() {
    for (expression, expected) in [
        ("round(v, 2)", "0.40000000000000000000"),
        ("CAST(v AS DECIMAL)", "0.40000000000000000000"),
        ("v / 3 * v", "0.05333333333333333333"),
        ("array_agg(v)", "[0.40000000000000000000]"),
    ] {
        let sql = format!("SELECT {expression} AS x FROM records");
        let properties = "reader: {format: jsonl}, writer: {format: parquet}";
        let step = Step::of(&flow_of(properties, &[&sql]), &[("1", br#"{"v":10}"#)]);
        step.feed(&[("2", br#"{"v":0.4}"#)]);
        assert_eq!(step.file("failure/2"), None);
        let file = std::fs::read(step.0.path().join("q0/2")).unwrap();
        let row = read("format: parquet", &[("f", &file)]).whole("f");
        assert_eq!(row, format!("{{\"x\":{expected}}}\n"), "{sql}");
    }
}
