//! Wait.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::running::{numbers, sorted_numbers};
use crate::support::Scratch;

const WAITING: &str = "t/step[waiting]";

/// A flow in which the sources `data` and `signal` feed those inputs. For each FlowFile that is
/// released or expires, `line` is added to `out/success` or `out/expired`.
fn flow(data: &str, signal: &str, properties: &str, line: &str) -> String {
    let put = |name| {
        let properties =
            format!("{{directory: out, filename: {name}, if_exists: append, terminator: \"\\n\"}}");
        format!("{{type: PutFile, properties: {properties}}}")
    };
    let (success, expired) = (put("success"), put("expired"));
    format!(
        r#"processors:
  data: {data}
  signal: {signal}
  step: {{type: Wait, properties: {{{properties}}}}}
  say: {{type: ReplaceText, properties: {{text: "{line}"}}}}
  save: {success}
  say-expired: {{type: ReplaceText, properties: {{text: "${{filename}}: ${{error.message}}"}}}}
  save-expired: {expired}
connections:
  - {{from: data, to: step.data}}
  - {{from: signal, to: step.signal}}
  - {{from: step, to: say}}
  - {{from: say, to: save}}
  - {{from: step.expired, to: say-expired}}
  - {{from: say-expired, to: save-expired}}
"#
    )
}

/// A flow on the folders `data` and `signal`. A file's key is its name up to the `-`.
fn files(properties: &str, line: &str) -> String {
    let source = |name| format!("{{type: GetFile, properties: {{directory: {name}}}}}");
    let properties = format!(r#"key: "${{filename:substringBefore('-')}}", {properties}"#);
    flow(&source("data"), &source("signal"), &properties, line)
}

fn with_files(properties: &str, line: &str) -> Scratch {
    let scratch = Scratch::with_flow(&files(properties, line));
    ["data", "signal"].iter().for_each(|it| std::fs::create_dir(scratch.path().join(it)).unwrap());
    scratch
}

/// Adds each file in a run of its own.
#[track_caller]
fn send(scratch: &Scratch, names: &[&str]) {
    for name in names {
        scratch.write(name, "x");
        scratch.once().exits(0);
    }
}

fn generate(count: usize, attributes: &str) -> String {
    format!(
        "{{type: GenerateFlowFile, properties: {{count: {count}, attributes: {{{attributes}}}}}}}"
    )
}

#[test]
fn a_signal_releases_one_flowfile_whichever_comes_first() {
    let scratch = with_files("copy: [absolute.path]", "${filename} ${wait.key}");
    send(&scratch, &["data/a-1", "data/a-2", "signal/b-1", "data/c-1", "signal/a-1", "data/b-1"]);
    assert_eq!(scratch.lines("out/success"), ["a-1 a", "b-1 b"]);
    assert_eq!(scratch.count(WAITING), 2);
    let listed = scratch.run(["queue", "list", "--json", WAITING]).exits(0).stdout;
    assert!(listed.contains(r#""wait.key":"c""#), "{listed}");
    send(&scratch, &["signal/a-2", "signal/c-1"]);
    assert_eq!(scratch.lines("out/success")[2..], ["a-2 a", "c-1 c"]);
    assert_eq!(scratch.run(["state", "show", "--json", "t/step"]).stdout.lines().count(), 1);
}

#[test]
fn signals_release_all_that_wait_and_those_that_come_while_the_signals_are_kept() {
    let sent = ["data/a-1", "data/a-2", "signal/a-1", "data/b-1", "signal/a-2", "data/a-3"];
    for (keep, released) in [("1h", &["a-1", "a-2", "a-3"][..]), ("0", &["a-1", "a-2"])] {
        let scratch =
            with_files(&format!("release: all, count: 2, keep_signals: {keep}"), "${filename}");
        send(&scratch, &sent[..4]);
        assert!(!scratch.has("out/success"));
        send(&scratch, &sent[4..]);
        assert_eq!(scratch.lines("out/success"), released);
    }
}

#[test]
fn a_flowfile_expires_in_a_running_engine_and_so_does_an_unused_signal() {
    let scratch = with_files("count: 2, expire_after: 300ms", "${filename}");
    ["data/a-1", "signal/b-1", "signal/b-2"].iter().for_each(|it| drop(scratch.write(it, "x")));
    let mut engine = scratch.start(&[]);
    engine.until(|| !scratch.lines("out/expired").is_empty());
    let entries = || scratch.run(["state", "show", "--json", "t/step"]).stdout.lines().count();
    engine.until(|| entries() == 1);
    scratch.write("data/b-1", "x");
    engine.until(|| scratch.lines("out/expired").len() == 2);
    engine.stop().exits(0);
    let reason = |key| format!("0 of 2 signals for the key \"{key}\" came within `expire_after`");
    let expected = [format!("a-1: {}", reason("a")), format!("b-1: {}", reason("b"))];
    assert_eq!(scratch.lines("out/expired"), expected);
}

#[test]
fn once_counts_the_time_between_runs_but_reads_the_signals_first() {
    let scratch = with_files("", "${filename}");
    send(&scratch, &["data/a-1", "data/b-1"]);
    scratch.flow(&files("expire_after: 50ms", "${filename}"));
    std::thread::sleep(Duration::from_millis(60));
    send(&scratch, &["signal/b-1"]);
    assert_eq!(scratch.lines("out/success"), ["b-1"]);
    assert!(scratch.read("out/expired").starts_with("a-1: 0 of 1 signals"));
}

#[test]
fn downtime_does_not_count_in_a_running_engine() {
    let scratch = with_files("expire_after: 3s", "${filename}");
    scratch.write("data/a-1", "x");
    scratch.start(&[]).until(|| scratch.count(WAITING) == 1);
    std::thread::sleep(Duration::from_millis(3100));
    scratch.write("signal/a-1", "x");
    scratch.start(&[]).until(|| scratch.has("out/success") || scratch.has("out/expired"));
    assert!(!scratch.has("out/expired"));
}

#[test]
fn nothing_expires_while_its_signal_is_in_a_backlog() {
    let key = "key: '${generate.index}'";
    let with = |signals, step: &str| {
        let signal = generate(signals, "key: '${generate.index:minus(4999):multiply(-1)}'");
        flow(&generate(20, key), &signal, &format!("key: '${{key}}', {step}"), "${key}")
    };
    let scratch = Scratch::with_flow(&with(0, ""));
    scratch.once().exits(0);
    // The signals queue up before a step whose schedule does not let it run.
    let never = "type: Wait, schedule: {cron: '0 0 29 2 *'},";
    scratch.flow(&with(5000, "").replace("type: Wait,", never));
    scratch.start(&[]).until(|| scratch.count("t/signal.success:step.signal") == 5000);
    scratch.flow(&with(5000, "expire_after: 0").replace("type: Wait,", "type: Wait, batch: 10,"));
    scratch.start(&[]).until(|| scratch.lines("out/success").len() == 20);
    assert!(!scratch.has("out/expired"));
}

#[test]
fn swapped_flowfiles_leave_once_each_with_their_content_through_kills() {
    let all = 12_000;
    let with = |signals| {
        let data = format!(
            "{{type: GenerateFlowFile, properties: {{count: {all},
              text: \"${{generate.index:padLeft(1200, ' ')}}\", attributes: {{key: '${{generate.index}}'}}}}}}"
        );
        let scattered = format!("key: '${{generate.index:multiply(7919):mod({all})}}'");
        let signal = generate(signals, &scattered).replacen('{', "{batch: 50, ", 1);
        let say = r#"{type: ReplaceText, properties: {text: "LINE"}}"#;
        flow(&data, &signal, "key: '${key}'", "LINE").replace(say, "{type: UpdateAttribute}")
    };
    let scratch = Scratch::with_flow(&with(0));
    scratch.once().exits(0);
    assert!(scratch.queue(WAITING)["swapped"].as_u64().unwrap() >= 10_000);
    let released =
        || Vec::from_iter(scratch.lines("out/success").iter().map(|it| it.trim().to_owned()));
    for round in 1..6 {
        scratch.flow(&with(round * 2000));
        scratch.start(&[]).until(|| round * 2000 - 1500 <= released().len());
    }
    scratch.run(["store", "check"]).exits(0);
    scratch.flow(&with(all));
    scratch.once().exits(0);
    assert!(sorted_numbers(released()) == numbers(all));
    assert_eq!(scratch.count(WAITING), 0);
}

#[test]
fn waiting_flowfiles_are_taken_in_again_after_a_purge_a_reset_or_a_new_key() {
    let scratch = with_files("", "${filename}");
    send(&scratch, &["data/a-1", "data/a-2", "data/b-1", "data/c-1"]);
    scratch
        .run(["queue", "purge", "--yes", "--where", "${filename:equals('a-1')}", WAITING])
        .exits(0);
    send(&scratch, &["signal/a-1"]);
    scratch.run(["state", "reset", "--yes", "t/step"]).exits(0);
    send(&scratch, &["signal/b-1"]);
    scratch.flow(&files("", "${filename}").replace("('-')", "('-'):toUpper()"));
    send(&scratch, &["signal/C-1"]);
    assert_eq!(scratch.lines("out/success"), ["a-2", "b-1", "c-1"]);
    assert_eq!(scratch.count(WAITING), 0);
}

#[test]
fn a_was_that_comes_late_leaves_no_flowfile_of_either_name_behind() {
    let named = |name: &str, properties, was: &str| {
        let flow = files(properties, "${filename}").replace("step", name);
        flow.replace("type: Wait,", &format!("type: Wait, {was}"))
    };
    let scratch = with_files("", "${filename}");
    send(&scratch, &["data/a-1"]);
    // With other properties and no `was`, it is another step.
    scratch.flow(&named("other", "expire_after: 1h", ""));
    send(&scratch, &["data/b-1"]);
    scratch.flow(&named("other", "expire_after: 1h", "was: step,"));
    send(&scratch, &["signal/a-1", "signal/b-1"]);
    assert_eq!(scratch.lines("out/success"), ["a-1", "b-1"]);
}

#[test]
fn a_flowfile_from_a_swap_file_has_its_lineage_and_can_be_erased() {
    let with = |signals| {
        let data = generate(3000, "key: 'secret-${generate.index}-'");
        let signal = generate(signals, "key: 'secret-${generate.index:plus(2000)}-'");
        flow(&data, &signal, "key: '${key}'", "${key}")
    };
    let scratch = Scratch::with_flow(&with(0));
    scratch.once().exits(0);
    scratch.flow(&with(1));
    scratch.once().exits(0);
    let lineage = scratch.run(["lineage", "--attr", "generate.index=2000"]).exits(0).stdout;
    assert!(["t/data", "t/step", "t/save"].iter().all(|it| lineage.contains(it)), "{lineage}");

    // Its neighbour is in the swap file that was rewritten, and in the new one.
    let neighbour = "${generate.index:equals('2001')}";
    let is_stored = || {
        let read = |file| std::fs::read(scratch.path().join(".flowfile").join(file)).unwrap();
        let mut files = scratch.files(".flowfile").into_iter().map(read);
        files.any(|bytes| memchr::memmem::find(&bytes, b"secret-2001-").is_some())
    };
    assert!(is_stored());
    scratch.run(["queue", "purge", "--yes", "--where", neighbour, WAITING]).exits(0);
    assert!(!is_stored());
    scratch.flow(&with(3));
    scratch.once().exits(0);
    assert_eq!(scratch.lines("out/success"), ["secret-2000-", "secret-2002-"]);
}

#[test]
fn a_dead_letter_goes_back_to_the_input_that_it_came_from() {
    let unconnected = |properties| {
        let flow = files(properties, "${filename}");
        flow.lines().filter(|line| !line.contains("-expired")).collect::<Vec<_>>().join("\n")
    };
    let scratch = with_files("", "");
    scratch.flow(&unconnected("expire_after: 0"));
    scratch.write("data/a-1", "x");
    assert_ne!(scratch.once().code, Some(0));
    scratch.flow(&unconnected(""));
    send(&scratch, &["data/b-1"]);
    // A FlowFile that breaks `provides` fails when it is released.
    scratch.flow(&unconnected("").replace("type: Wait,", "type: Wait, provides: {filename: int},"));
    scratch.write("signal/b-1", "x");
    assert_ne!(scratch.once().code, Some(0));
    assert_eq!(scratch.count("t/step.failure"), 2);

    scratch.flow(&unconnected(""));
    scratch.run(["queue", "requeue", "t/step.failure"]).exits(0);
    send(&scratch, &["signal/a-1", "signal/b-2"]);
    assert_eq!(scratch.lines("out/success"), ["a-1", "b-1"]);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 5, max_shrink_iters: 0, rng_seed: RngSeed::Fixed(1), ..Default::default()
    })]

    /// Each run adds some FlowFiles and some signals, which the engine takes in any order.
    #[test]
    fn each_flowfile_gets_the_signal_that_lists_would_give_it(
        keys in 1..12_usize,
        runs in vec((0..60_usize, 0..120_usize), 4),
    ) {
        let scratch = Scratch::new();
        let (mut data, mut signals) = (0, 0);
        for (more_data, more_signals) in runs {
            data += more_data;
            signals += more_signals;
            let key = format!("key: '${{generate.index:multiply(${{generate.index}}):mod(101):mod({keys})}}'");
            let with_count = format!("{key}, count: '${{generate.index:mod(3):plus(1)}}'");
            let with_number = format!("{key}, signal: '${{generate.index}}'");
            let flow = flow(
                &generate(data, &with_count),
                &generate(signals, &with_number),
                "key: '${key}', count: '${count}', copy: [signal]",
                "${key} ${generate.index} ${signal}",
            );
            scratch.flow(&flow.replace("type: Wait,", "type: Wait, batch: 7,"));
            scratch.once().exits(0);

            let key_of = |index: usize| index * index % 101 % keys;
            let mut unused: HashMap<usize, VecDeque<usize>> = HashMap::new();
            (0..signals).for_each(|index| unused.entry(key_of(index)).or_default().push_back(index));
            let mut expected = Vec::new();
            for index in 0..data {
                let left = unused.entry(key_of(index)).or_default();
                // One that lacks signals takes all that are left, and so blocks those behind it.
                let used = Vec::from_iter(left.drain(..left.len().min(index % 3 + 1)));
                if let Some(signal) = used.get(index % 3) {
                    expected.push(format!("{} {index} {signal}", key_of(index)));
                }
            }
            prop_assert_eq!(scratch.count(WAITING), (data - expected.len()) as u64);
            let by_key = |mut lines: Vec<String>| {
                lines.sort_by_key(|line| line.split(' ').next().map(str::to_owned));
                lines
            };
            prop_assert_eq!(by_key(scratch.lines("out/success")), by_key(expected));
        }
    }
}

#[test]
fn properties_that_cannot_work_are_findings() {
    for (properties, words) in [
        ("count: '${filename}'", "but `int` is needed"),
        ("count: -1", "cannot be negative"),
        ("copy: [status]", "`status`, which is never there"),
        ("signal_key: done", "the same for every FlowFile"),
    ] {
        let output = with_files(properties, "x").run(["validate", "--deny-warnings", "flow.yaml"]);
        let output = output.exits(1);
        assert!(format!("{}{}", output.stdout, output.stderr).contains(words), "{output:?}");
    }
}

#[test]
fn a_file_waits_until_all_its_pieces_are_done() {
    let scratch = Scratch::with_flow(
        r#"
processors:
  read: {type: GetFile, properties: {directory: in}}
  tag: {type: UpdateAttribute, properties: {set: {job: "${uuid}"}}}
  split: {type: SplitText}
  work: {type: PutFile, properties: {directory: pieces, filename: "${fragment.index}"}}
  gather: {type: MergeContent, properties: {defragment: true, by: [job]}}
  wait: {type: Wait, properties: {key: "${job}"}}
  save: {type: PutFile, properties: {directory: done}}
connections:
  - {from: read, to: tag}
  - {from: tag, to: split}
  - {from: split, to: work}
  - {from: work, to: gather}
  - {from: gather, to: wait.signal}
  - {from: split.original, to: wait.data}
  - {from: wait, to: save}
"#,
    );
    scratch.write("in/a", "1\n2\n3\n");
    scratch.once().exits(0);
    assert_eq!(scratch.files("pieces").len(), 3);
    assert_eq!(scratch.read("done/a"), "1\n2\n3\n");
}
