//! `windows.yaml` against SQLite.

use std::fmt::Write;

use serde_json::Value;

use super::{Random, at};
use crate::support::{Output, Scratch, case, json_lines, sorted};

/// Orders that are out of order by less than the flow's `lateness`, with what SQL makes of them.
struct Orders {
    random: Random,
    count: i64,
    database: rusqlite::Connection,
}

impl Orders {
    fn new() -> Self {
        let database = rusqlite::Connection::open_in_memory().unwrap();
        database.execute("CREATE TABLE orders (ts, country, cents)", []).unwrap();
        Self { random: Random(0), count: 0, database }
    }

    fn add_file(&mut self, scratch: &Scratch, rows: i64) {
        let mut text = String::from("id,ts,country,price\n");
        let mut insert = self.database.prepare("INSERT INTO orders VALUES (?, ?, ?)").unwrap();
        for id in self.count..self.count + rows {
            let time = at(id / 20 - self.random.below(30));
            let country = ["US", "DE", "GB", "IN", "FR"][self.random.below(5) as usize];
            let cents = self.random.below(50_000);
            writeln!(text, "{id},{time},{country},{}.{:02}", cents / 100, cents % 100).unwrap();
            insert.execute((time, country, cents)).unwrap();
        }
        self.count += rows;
        let new = scratch.write("in/.new", text);
        std::fs::rename(new, scratch.path().join(format!("in/{:09}.csv", self.count))).unwrap();
    }

    fn assert_summed_up_in(&self, scratch: &Scratch) {
        let query = r#"
            SELECT format('{"country":"%s","window_start":"%s","window_end":"%s","orders":%d,"total":%d.%02d}',
                country, minute, strftime('%FT%TZ', minute, '+1 minute'), count(*), sum(cents) / 100, sum(cents) % 100)
            FROM (SELECT *, strftime('%FT%H:%M:00Z', ts) AS minute FROM orders) GROUP BY country, minute"#;
        let mut query = self.database.prepare(query).unwrap();
        let rows = query.query_map([], |row| row.get::<_, String>(0)).unwrap();
        let expected = sorted(rows.map(Result::unwrap).collect());
        assert_eq!(sorted(scratch.lines("out/minutes.jsonl")), expected);
        assert_eq!(scratch.files("out"), ["minutes.jsonl"]);
    }
}

fn command(scratch: &Scratch) -> std::process::Command {
    let mut command = scratch.command();
    command.arg("run").arg(case("flows/windows.yaml")).args(["-p", "input=in", "-p", "output=out"]);
    command
}

#[test]
fn the_orders_of_each_minute_are_what_sql_gives() {
    let scratch = Scratch::new();
    let mut orders = Orders::new();
    orders.add_file(&scratch, 40_000);
    Output::of(command(&scratch).arg("--once")).exits(0);
    orders.assert_summed_up_in(&scratch);
}

#[test]
fn ten_kills_change_nothing() {
    let scratch = Scratch::new();
    let mut orders = Orders::new();
    for kill in 0..10 {
        (0..4).for_each(|_| orders.add_file(&scratch, 1_500));
        let before = scratch.lines("out/minutes.jsonl").len();
        let mut engine = scratch.spawn(&mut command(&scratch));
        if kill % 2 == 0 {
            engine.until(|| scratch.lines("out/minutes.jsonl").len() > before);
        }
        std::thread::sleep(std::time::Duration::from_millis(orders.random.below(120) as u64));
    }
    Output::of(command(&scratch).arg("--once")).exits(0);
    orders.assert_summed_up_in(&scratch);
}

#[test]
fn late_and_bad_rows_deep_in_a_large_file_are_found() {
    let scratch = Scratch::new();
    let mut text = String::from("id,ts,country,price\n");
    for id in 0..60_000 {
        let time = if id % 20_000 == 19_999 { at(0) } else { at(id / 20) };
        let price = if id % 25_000 == 24_000 { "free" } else { "1.50" };
        writeln!(text, "{id},{time},US,{price}").unwrap();
    }
    scratch.write("in/a.csv", text);
    Output::of(command(&scratch).arg("--once"));
    let column = |file: &str, name: &str| -> Vec<Value> {
        json_lines(&scratch.read(file)).iter().map(|row| row[name].clone()).collect()
    };
    assert_eq!(column("out/late.jsonl", "id"), ["19999", "39999", "59999"]);
    let counted: u64 = column("out/minutes.jsonl", "orders").iter().filter_map(Value::as_u64).sum();
    assert_eq!(counted, 60_000 - 3 - 2);
    let letters = scratch.run(["queue", "list", "windows/per_minute.failure", "--json"]).exits(0);
    assert!(
        letters.stdout.contains("2 records are invalid, the first at line 24002"),
        "{letters:?}"
    );
}
