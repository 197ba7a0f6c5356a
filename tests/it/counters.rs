//! UpdateAttribute with `state`.

use std::collections::HashMap;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::routed::{FILES, counter, flow, refused};
use crate::support::{Scratch, json_lines};

const COUNT: &str = "set: {n: '${state.n:plus(1)}'}";

fn step(properties: &str) -> String {
    format!("{{type: UpdateAttribute, batch: 7, properties: {{{properties}}}}}")
}

/// The values that `state show` prints for each key, without their time.
fn stored(scratch: &Scratch) -> Value {
    let output = scratch.run(["state", "show", "--json", "t/step"]).exits(0);
    let entries = json_lines(&output.stdout).into_iter().filter_map(|mut entry| {
        entry["value"].as_object_mut()?.remove("@updated");
        Some((entry["key"].as_str()?.to_owned(), entry["value"].take()))
    });
    Value::Object(entries.collect())
}

#[test]
fn a_sequence_has_no_gap_and_no_repeat_through_kills() {
    let state = "state: {initial: {n: 0}, key: '${generate.index:mod(3)}'}";
    let source = counter(6000).replacen('{', "{batch: 5, ", 1);
    let exits = [("success", "${generate.index} ${n}")];
    let scratch = Scratch::with_flow(&flow(&source, &step(&format!("{COUNT}, {state}")), &exits));
    for round in 1..6 {
        scratch.start(&[]).until(|| round * 900 <= scratch.lines("out/success").len());
    }
    scratch.once().exits(0);
    let expected = (0..6000).map(|index| format!("{index} {}", index / 3 + 1));
    assert!(scratch.lines("out/success") == Vec::from_iter(expected));
    let each = json!({"n": 2000});
    assert_eq!(stored(&scratch), json!({"key/0": each, "key/1": each, "key/2": each}));
}

#[test]
fn a_user_can_set_a_value_and_one_of_the_wrong_type_fails_the_flowfile() {
    let step = step(&format!("{COUNT}, state: {{initial: {{n: 100}}}}"));
    let exits = [("success", "${n}"), ("failure", "${error.message}")];
    let scratch = Scratch::with_flow(&flow(FILES, &step, &exits));
    let send_after = |name: &str, value: Option<&str>| {
        if let Some(value) = value {
            scratch.run(["state", "set", "--yes", "t/step", "values", value]).exits(0);
        }
        scratch.write(&format!("in/{name}"), "");
        scratch.once().exits(0);
    };
    send_after("a", None);
    assert_eq!(stored(&scratch), json!({"values": {"n": 101}}));
    send_after("b", Some(r#"{"n": 5000}"#));
    send_after("c", Some(r#"{"n": 1.5}"#));
    send_after("d", Some("7"));
    send_after("e", Some(r#"{"n": 9223372036854775807}"#));
    send_after("f", Some("{}"));
    assert_eq!(scratch.lines("out/success"), ["101", "5001", "101"]);
    let failures = scratch.lines("out/failure");
    assert!(
        failures[0].contains("the stored `n` of `values` is not of type `int`"),
        "{failures:?}"
    );
    assert!(failures[1].contains("must be a JSON object"), "{failures:?}");
    assert_eq!(failures.len(), 3);
}

#[test]
fn values_start_again_and_are_deleted_after_max_age() {
    let run = |count, max_age: &str, scratch: &Scratch| {
        let key = "key: '${generate.index:mod(6000)}'";
        let step = step(&format!("{COUNT}, state: {{initial: {{n: 0}}, {key}, {max_age}}}"));
        let step = step.replace("batch: 7", "batch: 1000");
        scratch.flow(&flow(&counter(count), &step, &[("success", "${n}")]));
        scratch.once().exits(0);
    };
    let scratch = Scratch::new();
    run(6001, "", &scratch);
    run(6002, "max_age: 1d", &scratch);
    assert_eq!(stored(&scratch).as_object().unwrap().len(), 6000);
    std::thread::sleep(std::time::Duration::from_secs(1));
    run(6003, "max_age: 1ms", &scratch);
    assert_eq!(scratch.lines("out/success")[5999..], ["1", "2", "2", "1"]);
    assert!(stored(&scratch).as_object().unwrap().len() <= 1);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 4, max_shrink_iters: 0, rng_seed: RngSeed::Fixed(1), ..Default::default()
    })]

    /// An amount of 0 makes the FlowFile fail, which must change nothing.
    #[test]
    fn totals_and_previous_values_are_those_of_a_map(
        runs in vec(vec((0..5_u8, prop_oneof![Just(0), 1..100_000_u64]), 1..80), 3),
    ) {
        let scratch = Scratch::with_flow(r#"
processors:
  read: {type: GetFile, properties: {directory: in}}
  split: {type: SplitText}
  parse:
    type: EvaluateJsonPath
    properties: {attributes: {shop: $.shop, amount: $.amount}}
    provides: {shop: string, amount: decimal}
  step:
    type: UpdateAttribute
    batch: 9
    drop: [failure]
    properties:
      state: {key: "${shop}", initial: {total: 0.00, last: none}}
      set:
        total: "${state.total:plus(${amount})}"
        last: "${amount}"
        previous: "${state.last}"
        share: "${literal(1):divide(${amount})}"
  say: {type: ReplaceText, properties: {text: "${total} ${previous}"}}
  save: {type: PutFile, properties: {directory: ., filename: out, if_exists: append, terminator: "\n"}}
connections:
  - {from: read, to: split}
  - {from: split, to: parse, type: {content: json}}
  - {from: parse, to: step}
  - {from: step, to: say}
  - {from: say, to: save}
"#);
        let money = |cents: u64| format!("{}.{:02}", cents / 100, cents % 100);
        let mut shops = HashMap::new();
        let mut expected = Vec::new();
        for (number, sales) in runs.into_iter().enumerate() {
            let mut lines = String::new();
            for (shop, cents) in sales {
                lines += &format!("{{\"shop\": {shop}, \"amount\": {}}}\n", money(cents));
                if cents > 0 {
                    let (total, last) = shops.entry(shop).or_insert((0, "none".to_owned()));
                    *total += cents;
                    expected.push(format!("{} {last}", money(*total)));
                    *last = money(cents);
                }
            }
            scratch.write(&format!("in/{number}"), lines);
            scratch.once().exits(0);
        }
        prop_assert_eq!(scratch.lines("out"), expected);
    }
}

#[test]
fn state_that_cannot_work_is_a_finding() {
    for (properties, words) in [
        ("set: {n: '${state.n:plus(0.5)}'}, state: {initial: {n: 0}}", "but `int` is needed"),
        ("set: {n: '${state.m:plus(1)}'}, state: {initial: {n: 0}}", "`state.m`, which is never"),
        ("set: {n: '${state.n:plus(1)}'}, state: {initial: {n: none}}", "`state.n` as a number"),
        ("set: {n: 1}, state: {initial: {n: 0, §m: 0}}", "`set` gives it no value"),
        ("set: {n: 1}, state: {initial: {}}", "at least one attribute"),
        ("set: {n: 1}, state: {initial: {n: '${fileSize}'}}", "cannot have an expression"),
        ("set: {n: 1}, state: {initial: {n: 0}, key: '${state.n}'}", "cannot read them"),
        ("set: {n: 1}, state: {initial: {n: 0}, key: §filename}", "the same for every"),
    ] {
        refused(&step(properties), words);
    }
}
