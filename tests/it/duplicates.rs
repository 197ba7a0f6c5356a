//! DetectDuplicate.

use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::routed::{FILES, counter, flow, refused, sorted};
use crate::running::numbers;
use crate::support::Scratch;

const INDEX: &str = "${generate.index}";
const JSONL: &str = "reader: {format: jsonl}, writer: {format: jsonl}";
const BY_NAME: [(&str, &str); 3] =
    [("non-duplicate", "${filename}"), ("duplicate", "${filename}"), ("failure", "${filename}")];

/// Takes each file in a run of its own, with what is before the `-` in its name as its key.
fn detect(scratch: &Scratch, limits: &str, names: &[&str]) {
    let key = r#"key: "${filename:substringBefore('-')}""#;
    let step = format!("{{type: DetectDuplicate, properties: {{{key}, {limits}}}}}");
    scratch.flow(&flow(FILES, &step, &BY_NAME));
    for name in names {
        scratch.write(&format!("in/{name}"), "");
        scratch.once().exits(0);
    }
}

#[test]
fn keys_are_kept_from_run_to_run_until_they_are_too_many_or_too_old() {
    let scratch = Scratch::new();
    detect(&scratch, "max_count: 2", &["a-1", "b-1", "a-2", "c-1", "b-2", "a-3", "-empty"]);
    detect(&scratch, "max_age: 1d", &["c-2", "b-3"]);
    detect(&scratch, "max_age: 0", &["c-3"]);
    assert_eq!(scratch.lines("out/non-duplicate"), ["a-1", "b-1", "c-1", "a-3", "b-3", "c-3"]);
    assert_eq!(scratch.lines("out/duplicate"), ["a-2", "b-2", "c-2"]);
    assert_eq!(scratch.lines("out/failure"), ["-empty"]);
    detect(&scratch, "max_age: 1d", &["d-1"]);
    scratch.run(["state", "reset", "--yes", "t/step"]).exits(0);
    detect(&scratch, "max_age: 1d", &["d-2"]);
    assert_eq!(sorted(&scratch, "duplicate").len(), 3);
}

#[test]
fn the_state_stays_as_small_as_the_keys_that_are_kept() {
    let entries_with = |limit: &str, scratch: &Scratch| {
        let step = format!(
            "{{type: DetectDuplicate, batch: 50, drop: [duplicate, non-duplicate],
              properties: {{key: '{INDEX}', {limit}}}}}"
        );
        scratch.flow(&flow(&counter(25_000), &step, &[]));
        scratch.once().exits(0);
        scratch.run(["state", "show", "--json", "t/step"]).exits(0).stdout.lines().count()
    };
    assert!(entries_with("max_count: 40", &Scratch::new()) <= 40 + 2 * 50);

    // More keys are forgotten at once than one transaction deletes.
    let scratch = Scratch::new();
    assert!(entries_with("", &scratch) > 25_000);
    assert_eq!(entries_with("max_age: 0", &scratch), 1);
}

/// Sends `keys` through a step with `limits`, and gives the keys that were new.
fn new_among(scratch: &Scratch, limits: &str, keys: &[u8]) -> Vec<u8> {
    let step = format!(
        "processors:
  read: {FILES}
  split: {{type: SplitText}}
  name: {{type: ExtractText, properties: {{pattern: '(?P<key>[0-9]+)'}}, drop: [unmatched]}}
  step: {{type: DetectDuplicate, batch: 9, drop: [duplicate], properties: {{key: '${{key}}', {limits}}}}}
  save: {{type: PutFile, properties: {{directory: ., filename: new, if_exists: append, terminator: ' '}}}}
connections:
  - {{from: read, to: split}}
  - {{from: split, to: name}}
  - {{from: name, to: step}}
  - {{from: step.non-duplicate, to: save}}
"
    );
    scratch.flow(&step);
    scratch.write("new", "");
    let lines: String = keys.iter().map(|key| format!("{key}\n")).collect();
    scratch.write(&format!("in/{}", scratch.files("in").len()), lines);
    scratch.once().exits(0);
    scratch.read("new").split_whitespace().map(|key| key.parse().unwrap()).collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 6, max_shrink_iters: 0, rng_seed: RngSeed::Fixed(1), ..Default::default()
    })]

    #[test]
    fn the_oldest_keys_are_forgotten_as_in_a_list_whatever_the_reloads(
        runs in vec((option::weighted(0.7, 1..30_usize), vec(0..40_u8, 1..120)), 5),
    ) {
        let scratch = Scratch::new();
        let mut kept = Vec::new();
        for (max_count, keys) in runs {
            let mut expected = Vec::new();
            for key in &keys {
                kept.drain(..kept.len().saturating_sub(max_count.unwrap_or(usize::MAX)));
                if !kept.contains(key) {
                    kept.push(*key);
                    expected.push(*key);
                }
            }
            kept.drain(..kept.len().saturating_sub(max_count.unwrap_or(usize::MAX)));
            let limits = max_count.map_or(String::new(), |count| format!("max_count: {count}"));
            prop_assert_eq!(new_among(&scratch, &limits, &keys), expected);
        }
    }
}

#[test]
fn keys_that_release_9f9f640_stored_keep_their_order_and_their_age() {
    // The store has the keys 0 to 3,499, which is more than one transaction converts.
    let new_with = |limits: &str| {
        let scratch = Scratch::copy_of("tests/fixtures/store-1-duplicates/.");
        std::fs::rename(scratch.path().join("store"), scratch.path().join(".flowfile")).unwrap();
        let key = "key: '${generate.index:minus(7001):multiply(-1)}'";
        let step = format!(
            "{{type: DetectDuplicate, drop: [duplicate], properties: {{{key}, {limits}}}}}"
        );
        let exits = [("non-duplicate", "${generate.index:minus(7001):multiply(-1)}")];
        scratch.flow(&flow(&counter(7002), &step, &exits));
        scratch.once().exits(0);
        scratch.lines("out/non-duplicate")
    };
    assert_eq!(new_with(""), ["3501", "3500"]);
    assert_eq!(new_with("max_age: 36500d"), ["3501", "3500"]);
    assert_eq!(new_with("max_count: 3500"), ["3501", "3500", "1", "0"]);
    assert_eq!(new_with("max_age: 1s").len(), 3502);
}

#[test]
fn each_key_passes_exactly_once_through_kills() {
    let (keys, all) = (1500, 6000);
    let step = r#"{type: DetectDuplicate, batch: 7,
        properties: {key: "${generate.index:mod(1500)}", max_count: 1500}}"#;
    let exits = [("non-duplicate", INDEX), ("duplicate", INDEX)];
    let source = counter(all).replacen('{', "{batch: 5, ", 1);
    let scratch = Scratch::with_flow(&flow(&source, step, &exits));
    let passed =
        || exits.iter().map(|it| scratch.lines(&format!("out/{}", it.0)).len()).sum::<usize>();
    for round in 1..6 {
        scratch.start(&[]).until(|| round * 600 <= passed());
    }
    scratch.once().exits(0);
    assert!(scratch.lines("out/non-duplicate") == numbers(keys));
    assert!(scratch.lines("out/duplicate") == numbers(all)[keys..]);
}

#[test]
fn keys_that_cannot_work_are_findings() {
    refused("{type: DetectDuplicate, properties: {key: §filename}}", "the same for every");
    refused("{type: DetectDuplicate, properties: {key: '${hash.value}'}}", "`hash.value`");
    for (properties, words) in [
        ("", "needs `key`"),
        ("fields: [id]", "needs `reader` and `writer`"),
        ("fields: [id], reader: {format: csv}", "both `reader` and `writer`"),
        ("fields: [], FORMATS", "at least one field"),
        ("fields: [id], key: '${.id}', FORMATS", "not both"),
        ("fields: [id, id], FORMATS", "listed twice"),
    ] {
        let properties = properties.replace("FORMATS", JSONL);
        refused(&format!("{{type: DetectDuplicate, properties: {{{properties}}}}}"), words);
    }
}

/// A flow that appends the records of each relationship to `out/RELATIONSHIP`.
fn records_flow(properties: &str) -> String {
    let mut processors = format!(
        "processors:\n  read: {FILES}\n  step: {{type: DetectDuplicate, batch: 2, properties: {{{properties}}}}}\n"
    );
    let mut connections = "connections:\n  - {from: read, to: step}\n".to_owned();
    for exit in ["non-duplicate", "duplicate", "invalid"] {
        let put = format!("{{directory: out, filename: {exit}, if_exists: append}}");
        processors += &format!("  put-{exit}: {{type: PutFile, properties: {put}}}\n");
        connections += &format!("  - {{from: step.{exit}, to: put-{exit}}}\n");
    }
    processors + &connections
}

#[test]
fn records_are_compared_by_their_fields_within_and_between_files() {
    let scratch = Scratch::with_flow(&records_flow(&format!("fields: [shop, order.id], {JSONL}")));
    let first = [
        r#"{"shop":"a","order":{"id":12},"n":1.10}"#,
        r#"{"shop":"a1","order":{"id":2}}"#,
        r#"{"order":{"id":12.0},"shop":"a"}"#,
        r#"{"shop":null,"order":{"id":12}}"#,
    ];
    let second = [r#"{"shop":"a1","order":{"id":2},"n":2}"#, r#"{"shop":"b","order":{"id":12}}"#];
    for (name, lines) in [("in/1", &first[..]), ("in/2", &second)] {
        scratch.write(name, lines.join("\n"));
        scratch.once().exits(0);
    }
    assert_eq!(scratch.lines("out/non-duplicate"), [first[0], first[1], second[1]]);
    assert_eq!(scratch.lines("out/duplicate"), [first[2], second[0]]);
    assert!(scratch.read("out/invalid").contains("`shop` or `order.id` is null or absent"));

    scratch.flow(&records_flow(&format!("key: '${{.shop:toUpper()}}', {JSONL}")));
    scratch.write("in/3", "{\"shop\":\"c\"}\n{\"shop\":\"C\"}\n");
    let output = scratch.run(["run", "--once", "--give-up-after", "0", "flow.yaml"]).exits(1);
    assert!(output.stdout.contains("the stored keys come from the fields (shop, order.id)"));
    scratch.run(["state", "reset", "--yes", "t/step"]).exits(0);
    scratch.once().exits(0);
    assert_eq!(scratch.lines("out/non-duplicate")[3..], [r#"{"shop":"c"}"#]);
    assert_eq!(scratch.lines("out/duplicate")[2..], [r#"{"shop":"C"}"#]);
}

#[test]
fn a_file_that_fails_midway_leaves_no_keys_behind() {
    let formats = "reader: {format: json}, writer: {format: jsonl}";
    let scratch = Scratch::with_flow(&records_flow(&format!("fields: [id], {formats}")));
    scratch.write("in/1", r#"[{"id":1},{"id":2},{"id" oops"#);
    assert_ne!(scratch.once().code, Some(0));
    scratch.write("in/2", r#"[{"id":2},{"id":1}]"#);
    scratch.once().exits(0);
    assert_eq!(scratch.lines("out/non-duplicate"), [r#"{"id":2}"#, r#"{"id":1}"#]);
}

#[test]
fn records_are_judged_as_in_a_list_through_kills() {
    let scratch =
        Scratch::with_flow(&records_flow(&format!("fields: [id], max_count: 700, {JSONL}")));
    let mut kept = std::collections::VecDeque::new();
    let mut expected = [Vec::new(), Vec::new()];
    for file in 0..60_u64 {
        let mut lines = String::new();
        for number in file * 100..(file + 1) * 100 {
            let id = number * number * 7919 % 1_000_003 % 1500;
            let line = format!(r#"{{"id":{id},"number":{number}}}"#);
            lines += &format!("{line}\n");
            let is_known = kept.contains(&id);
            expected[usize::from(is_known)].push(line);
            if !is_known {
                kept.push_back(id);
                kept.drain(..kept.len().saturating_sub(700));
            }
        }
        scratch.write(&format!("in/{file:02}"), lines);
    }
    let judged = || ["out/non-duplicate", "out/duplicate"].map(|name| scratch.lines(name));
    for round in 1..6 {
        scratch.start(&[]).until(|| round * 900 <= judged().concat().len());
    }
    scratch.once().exits(0);
    assert!(judged() == expected);
}
