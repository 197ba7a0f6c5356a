//! Queries that take much time or memory.

use std::fmt::Write;

use super::{CSV, answers, fails};

/// More rows than a hash join is used for.
const ROWS: u64 = 200_001;

fn numbers(count: u64) -> String {
    let mut rows = String::from("n,k\n");
    (0..count).for_each(|n| writeln!(rows, "{n},{}", n % 3).unwrap());
    rows
}

#[test]
#[cfg_attr(not(feature = "sql"), ignore = "needs the feature `sql`")]
fn a_query_that_never_ends_fails() {
    let hurried = format!("{CSV}, timeout: 50ms");
    let late = "the query `q0` failed: it ran past the `timeout`";
    let endless =
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT max(i) FROM n";
    fails(&hurried, "n\n1\n", endless, late);
    // Each side fits in memory, so only the time can run out.
    let product = "SELECT max(a.n || b.n) FROM records a, records b";
    fails(&hurried, &numbers(100_000), product, late);
}

#[test]
#[cfg_attr(not(feature = "sql"), ignore = "needs the feature `sql`")]
fn a_query_that_makes_too_much_text_fails() {
    let doubling = "WITH RECURSIVE n(s) AS (SELECT repeat('x', 1000000) UNION ALL SELECT s || s FROM n) SELECT min(length(s)) FROM n";
    for sql in
        ["SELECT repeat('x', 1e10)", "SELECT lpad(n, 2000000000, 'x') FROM records", doubling]
    {
        fails(CSV, "n\n1\n", sql, " MiB of ");
    }
}

#[test]
#[cfg_attr(not(feature = "sql"), ignore = "needs the feature `sql`")]
fn a_large_table_is_joined_and_sorted_in_the_stated_order() {
    answers(
        "reader: {format: csv, fields: {n: int, k: int}}, writer: {format: csv, header: false}",
        &numbers(ROWS),
        &[
            ("SELECT a.n, b.k FROM records a JOIN records b ON b.n = a.n + 199998", "0,0 1,1 2,2"),
            (
                "SELECT n, sum(n) OVER (PARTITION BY nullif(k, 0)), count(*) OVER () FROM records LIMIT 2",
                "0,6666633333,200001 1,6666700000,200001",
            ),
            // The padding makes the rows too large for the query's memory.
            (
                "SELECT count(*) FROM records a JOIN records b ON lpad(a.n, 200, '0') = lpad(b.n + 1, 200, '0')",
                "200000",
            ),
            (
                "SELECT n FROM (SELECT n, row_number() OVER (ORDER BY k DESC, repeat(k, 500)) AS r FROM records) WHERE r < 4",
                "2 5 8",
            ),
        ],
    );
}
