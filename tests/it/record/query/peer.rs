//! Standard queries on seeded records give what DuckDB gives.

use std::process::Command;

use super::{Step, flow_of};
use crate::support::{Output, Scratch, repo};

/// Each orders its rows fully, and none divides two whole numbers.
/// `+ 0` makes a number of a column that may be text, in which a blank cell is not null.
const QUERIES: [&str; 14] = [
    "SELECT id, qty * price - 0.005 AS v FROM records WHERE price > 10.5 AND qty BETWEEN -3 AND 20 ORDER BY id",
    "SELECT k, count(*) AS n, count(qty + 0) AS c, sum(qty * price) AS s, round(avg(price), 6) AS a FROM records GROUP BY k ORDER BY k",
    "SELECT k, sum(DISTINCT qty) AS s, sum(price) FILTER (WHERE qty > 0) AS f FROM records GROUP BY k HAVING sum(price) > 0 ORDER BY k",
    "SELECT id FROM records ORDER BY price + 0 DESC NULLS LAST, id LIMIT 20 OFFSET 5",
    "SELECT id, sum(price) OVER (PARTITION BY k ORDER BY id ROWS 2 PRECEDING) AS s FROM records ORDER BY id",
    "SELECT id, rank() OVER (PARTITION BY k ORDER BY qty NULLS FIRST) AS r, lag(price, 2, 0) OVER (ORDER BY id) AS l FROM records ORDER BY id",
    "SELECT a.id, b.id AS other FROM records a LEFT JOIN records b ON a.qty = b.id + 0 AND b.price > a.price ORDER BY 1, 2",
    "SELECT id FROM records r WHERE price > (SELECT avg(price) FROM records s WHERE s.k = r.k) ORDER BY id",
    "SELECT id FROM records WHERE id NOT IN (SELECT qty + 0 FROM records WHERE qty > 0) AND id < 40 ORDER BY id",
    "WITH t AS (SELECT k, max(price + 0) AS top FROM records GROUP BY k) SELECT id, top - price AS gap FROM records JOIN t USING (k) ORDER BY id",
    "SELECT qty + 0 AS v FROM records WHERE qty < 0 UNION SELECT price + 0 FROM records WHERE price > 480 ORDER BY 1",
    "SELECT id, CASE WHEN qty > 5 THEN price WHEN qty < 0 THEN -price ELSE coalesce(qty, 0.5) END AS v, abs(price) % 7 AS m FROM records ORDER BY id",
    "SELECT CAST(date_trunc('month', t) AS DATE) AS month, count(*) AS n FROM records WHERE t >= '2024-03-01T00:00:00+05:00' GROUP BY 1 ORDER BY 1",
    "SELECT id, upper(k) || substr(k, -1) AS s, extract(hour FROM t) AS h FROM records ORDER BY t, id",
];

#[test]
#[ignore = "needs Python with duckdb"]
fn standard_queries_give_what_duckdb_gives() {
    let peer = |arguments: &[&str], scratch: &Scratch| {
        let mut python = Command::new("python3");
        python.arg(repo("tests/it/record/query/peer.py")).args(arguments);
        Output::of(python.current_dir(scratch.path())).exits(0).stdout
    };
    let declared = "{id: int, qty: 'int?', price: 'decimal?', t: timestamp}";
    for (seed, fields) in [("1", declared), ("2", "{}"), ("3", "{}, infer: true")] {
        let records = peer(&["make", seed], &Scratch::new());
        let properties =
            format!("reader: {{format: csv, fields: {fields}}}, writer: {{format: csv}}");
        let step = Step::of(&flow_of(&properties, &QUERIES), &[("a", records.as_bytes())]);
        assert_eq!((step.file("failure/a"), step.file("invalid/a")), (None, None));
        step.0.write("records.csv", records);
        peer(&[&["compare"], &QUERIES[..]].concat(), &step.0);
    }
}
