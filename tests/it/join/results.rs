//! A join gives what SQL gives, however its records come.

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::{JSON, flow, folder, joined, output, pair, put};
use crate::support::{Scratch, case, sorted};

struct Draw(TestRng);

impl Draw {
    fn new(seed: u8) -> Self {
        Self(TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]))
    }

    fn below(&mut self, end: usize) -> usize {
        self.0.next_u32() as usize % end
    }

    /// A record with the number `n`, and its `name` field, which may be null or absent.
    fn record(&mut self, name: &str, keys: usize, n: usize) -> (Option<usize>, String) {
        let key = self.below(keys);
        let (key, field) = match self.below(20) {
            0 => (None, String::new()),
            1 => (None, format!(r#""{name}":null,"#)),
            2 => (Some(key), format!(r#""{name}":{key}.0,"#)),
            _ => (Some(key), format!(r#""{name}":{key},"#)),
        };
        (key, format!(r#"{{{field}"n":{n},"amount":{}.50}}"#, self.below(100)))
    }
}

#[test]
fn any_batching_order_and_restarts_give_what_a_nested_loop_gives() {
    for seed in 0..12 {
        let mut draw = Draw::new(seed);
        let batch = format!("type: JoinRecord, batch: {}", 1 + draw.below(4));
        let scratch = folder(&flow(JSON).replace("type: JoinRecord", &batch));
        let keys = [2, 10, 80][draw.below(3)];
        let mut sides = [Vec::new(), Vec::new()];
        let mut engine = scratch.start(&[]);
        for file in 0..draw.below(30) {
            let side = draw.below(2);
            let mut text = String::new();
            for _ in 0..draw.below(9) {
                let record = draw.record("id", keys, sides[side].len());
                text += &format!("{}\n", record.1);
                sides[side].push(record);
            }
            put(&scratch, &format!("{}/{file}", ["a", "b"][side]), text);
            if draw.below(8) == 0 {
                std::thread::sleep(std::time::Duration::from_millis(draw.below(80) as u64));
                drop(engine);
                engine = scratch.start(&[]);
            }
        }
        drop(engine);
        scratch.once().exits(0);

        let equal = |one: Option<usize>, other| one.is_some() && one == other;
        let mut pairs = Vec::new();
        for (key, left) in &sides[0] {
            let partners = sides[1].iter().filter(|right| equal(*key, right.0));
            pairs.extend(partners.map(|right| pair(left, &right.1)));
        }
        assert_eq!(output(&scratch, "pairs"), sorted(pairs), "seed {seed}");
        for (side, name) in ["left", "right"].into_iter().enumerate() {
            let mut alone = sides[side].clone();
            alone.retain(|(key, _)| !sides[1 - side].iter().any(|other| equal(*key, other.0)));
            let alone = sorted(alone.into_iter().map(|it| it.1).collect());
            assert_eq!(output(&scratch, name), alone, "seed {seed}");
        }
    }
}

#[test]
fn the_case_gives_what_sqlite_gives_through_ten_kills() {
    let scratch = Scratch::new();
    let database = rusqlite::Connection::open_in_memory().unwrap();
    database
        .execute_batch("CREATE TABLE orders (key, line); CREATE TABLE payments (key, line)")
        .unwrap();
    let command = || {
        let mut command = scratch.command();
        command.arg("run").arg(case("flows/join.yaml"));
        command.args(["-p", "input=in", "-p", "output=out"]);
        command
    };
    let mut draw = Draw::new(1);
    let size = |name: &str| scratch.path().join(name).metadata().map_or(0, |it| it.len());
    let mut rounds = vec![Vec::new(); 9];
    for table in ["orders", "payments"] {
        for file in 0..60 {
            let mut text = String::new();
            for n in 0..500 {
                let (_, line) = draw.record("order_id", 40_000, file * 500 + n);
                let insert = format!("INSERT INTO {table} VALUES (?1 ->> 'order_id', ?1)");
                database.execute(&insert, [&line]).unwrap();
                text += &format!("{line}\n");
            }
            rounds[file % 9].push((format!("in/{table}/{file}.jsonl"), text));
        }
    }
    // Eight kills come as soon as an engine with new input writes pairs, and two while `--once`
    // lets the unmatched records go.
    for kill in 0..10 {
        for (path, text) in rounds.get(kill).into_iter().flatten() {
            scratch.write(path, text);
        }
        let is_once = kill >= 8;
        let watched = if is_once { "out/unpaid.jsonl" } else { "out/paid.jsonl" };
        let before = size(watched);
        let mut engine = scratch.spawn(command().args(is_once.then_some("--once")));
        let start = std::time::Instant::now();
        while size(watched) <= before && !engine.has_ended() {
            assert!(start.elapsed().as_secs() < 120, "nothing came to {watched}");
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        assert!(is_once || !engine.has_ended());
    }
    crate::support::Output::of(command().arg("--once")).exits(0);

    let query = |sql: &str| {
        let mut statement = database.prepare(sql).unwrap();
        sorted(
            statement
                .query_map([], |row| row.get(0))
                .unwrap()
                .map(Result::unwrap)
                .collect::<Vec<String>>(),
        )
    };
    let alone = |one: &str, other: &str| {
        query(&format!(
            "SELECT a.line FROM {one} a LEFT JOIN {other} b USING (key) WHERE b.line IS NULL"
        ))
    };
    let paid = r#"SELECT '{"left":' || o.line || ',"right":' || p.line || '}' FROM orders o JOIN payments p USING (key)"#;
    for (file, expected) in [
        ("paid", query(paid)),
        ("unpaid", alone("orders", "payments")),
        ("stray", alone("payments", "orders")),
    ] {
        let found = sorted(scratch.lines(&format!("out/{file}.jsonl")));
        assert!(expected.len() > 10_000);
        assert!(found == expected, "{file} has {} lines of {}", found.len(), expected.len());
    }
}

#[test]
fn a_hot_key_pairs_each_of_its_records_once() {
    let many: String = (0..30_000).map(|n| format!("{{\"id\":1,\"n\":{n}}}\n")).collect();
    let scratch = joined(JSON, &many, "{\"id\":1}\n");
    let pairs = many.lines().map(|left| pair(left, r#"{"id":1}"#));
    assert!(output(&scratch, "pairs") == sorted(pairs.collect()));
    assert_eq!(scratch.files("left").len() + scratch.files("right").len(), 0);
    let state = scratch.run(["state", "show", "t/match"]).exits(0).stdout;
    assert!(!state.contains("record/") && !state.contains("key/"), "{state}");
}

#[test]
fn a_key_of_several_fields_needs_all_of_them() {
    let properties = JSON.replace("key: [id]", "key: [a, b], right_key: [x.a, y]");
    let left = [r#"{"a":"1","b":"23"}"#, r#"{"a":"12","b":"3"}"#, r#"{"a":"1"}"#];
    let right = [r#"{"x":{"a":"1"},"y":"23"}"#, r#"{"x":{"a":"1"},"y":null}"#];
    let scratch = joined(&properties, &left.join("\n"), &right.join("\n"));
    assert_eq!(output(&scratch, "pairs"), [pair(left[0], right[0])]);
    assert_eq!(output(&scratch, "left"), sorted(vec![left[1], left[2]]));
    assert_eq!(output(&scratch, "right"), [right[1]]);
}

#[test]
fn a_file_that_fails_midway_leaves_no_record_behind() {
    let scratch = folder(&flow(&JSON.replace("reader: {format: jsonl}", "reader: {format: json}")));
    let start = r#"{"id":1},"#.repeat(100_000);
    put(&scratch, "a/cut", format!("[{start}{{\"id\""));
    put(&scratch, "b/1", r#"[{"id":1}]"#);
    scratch.once().exits(3);
    assert_eq!(scratch.count("t/match.failure"), 1);
    assert_eq!(scratch.files("pairs").len() + scratch.files("left").len(), 0);
    assert_eq!(output(&scratch, "right"), [r#"{"id":1}"#]);
}
