//! Editing a sub-flow, and moving steps into one and out of it.

use super::TAG;
use crate::running::{numbers, sorted_numbers};
use crate::support::Scratch;

fn tagging(name: &str, count: usize) -> String {
    format!(
        r#"version: 1
name: {name}
processors:
  make: {{type: GenerateFlowFile, schedule: {{every: 5ms}}, properties: {{count: {count}}}}}
  mark: {{use: ../parts/tag.yaml, with: {{tag: {name}}}}}
  say: {{type: ReplaceText, properties: {{text: '${{generate.index}} ${{tag}}'}}}}
  save: {{type: PutFile, properties: {{directory: ../out, filename: {name}, if_exists: append, terminator: "\n"}}}}
connections: [{{from: make, to: mark}}, {{from: mark, to: say}}, {{from: say, to: save}}]"#
    )
}

#[test]
fn saving_a_sub_flow_reloads_each_flow_that_uses_it_and_loses_nothing() {
    let scratch = Scratch::new();
    scratch.part("tag", TAG);
    for name in ["a", "b"] {
        scratch.write(&format!("flows/{name}.yaml"), tagging(name, 1_000_000));
    }
    let mut engine = scratch.spawn(scratch.command().args(["run", "flows"]));
    let says = |name: &str, end: &str| {
        scratch.lines(&format!("out/{name}")).last().is_some_and(|line| line.ends_with(end))
    };
    engine.until(|| says("a", " a") && says("b", " b"));
    scratch.part("tag", &TAG.replace("#{tag}", "#{tag}2"));
    engine.until(|| says("a", " a2") && says("b", " b2"));
    scratch.part("tag", &TAG.replace("{set: {tag:", "{set: {tog:"));
    engine.until_logged("rejected flows/b.yaml");
    let longer = TAG
        .replace("#{tag}", "#{tag}3")
        .replace(
            "processors:",
            "processors:\n  first: {type: UpdateAttribute, properties: {set: {x: y}}}",
        )
        .replace("to: set}", "to: first}, {from: first, to: set}");
    scratch.part("tag", &longer);
    engine.until(|| says("a", " a3") && says("b", " b3"));
    let log = engine.stop().exits(0).stderr;
    assert!(log.contains("reloaded a: mark/set restarts\n"), "{log}");
    for name in ["out/a", "out/b"] {
        let indexes =
            scratch.lines(name).into_iter().map(|it| it.split(' ').next().unwrap().into());
        let indexes = sorted_numbers(indexes.collect());
        assert_eq!(indexes, numbers(indexes.len()));
    }
}

#[test]
fn diff_shows_the_effect_of_a_sub_flow_from_two_checkouts_or_two_files() {
    let scratch = Scratch::new();
    for (checkout, tag) in [("old", TAG.to_owned()), ("new", TAG.replace("#{tag}", "#{tag}2"))] {
        scratch.write(&format!("{checkout}/flows/a.yaml"), tagging("a", 1));
        scratch
            .write(&format!("{checkout}/parts/tag.yaml"), format!("version: 1\nname: tag\n{tag}"));
    }
    let diff = |args: &str| scratch.run(["diff"].into_iter().chain(args.split(' ')));
    let expected = "PROCESSOR\nmark/set   restarts\n\n3 processors would not stop.\n";
    assert_eq!(diff("old/flows/a.yaml new/flows/a.yaml").exits(0).stdout, expected);
    let files = "old/parts/tag.yaml new/parts/tag.yaml";
    assert_eq!(diff(&format!("{files} --in new/flows/a.yaml")).exits(0).stdout, expected);
    assert!(diff(&format!("{files} -p tag=a")).exits(0).stdout.contains("set        restarts"));
    assert!(
        diff(&format!("{files} --in old/flows/a.yaml")).exits(2).stderr.contains("does not use")
    );

    // A copy of the flow alone is taken to use today's sub-flow.
    scratch.write("copy/of/a.yaml", tagging("a", 1).replace("{tag: a}", "{tag: b}"));
    assert_eq!(diff("copy/of/a.yaml new/flows/a.yaml").exits(0).stdout, expected);
}

const MAKE: &str = "{type: GenerateFlowFile, properties: {count: 3}WAS}";

/// A sub-flow in which the step `name` makes three FlowFiles, which then wait.
fn waiting(name: &str, was: &str) -> String {
    let make = MAKE.replace("WAS", was);
    format!(
        "processors: {{{name}: {make}, park: {{type: Hold}}}}\nconnections: [{{from: {name}, to: park}}]"
    )
}

#[test]
fn state_and_queues_follow_a_step_into_a_sub_flow_through_renames_and_out_again() {
    let scratch = Scratch::with_flow(&waiting("make", ""));
    let holds = |queue: &str| {
        scratch.once().exits(0);
        let status = scratch.status();
        let filled = status["queues"].as_array().unwrap().iter().filter(|it| it["count"] != 0);
        let filled: Vec<_> = filled.map(|it| format!("{} {}", it["name"], it["count"])).collect();
        assert_eq!(filled, [format!("\"t/{queue}\" 3")]);
    };
    holds("make.success:park");
    scratch.part("wait", &waiting("make", ""));
    scratch.flow("processors: {a: {use: parts/wait.yaml, was: {make: make, park: park}}}");
    holds("a/make.success:a/park");
    scratch.part("wait", &waiting("first", ", was: make"));
    scratch.flow("processors: {a: {use: parts/wait.yaml}}");
    holds("a/first.success:a/park");
    scratch.flow("processors: {b: {use: parts/wait.yaml, was: a}}");
    holds("b/first.success:b/park");
    scratch.part("wait", &waiting("second", ", was: first"));
    holds("b/second.success:b/park");
    scratch.part("wait", &waiting("third", ", was: second"));
    scratch.flow("processors: {c: {use: parts/wait.yaml, was: b}}");
    holds("c/third.success:c/park");
    scratch.flow(&waiting("make", ", was: c/third"));
    holds("make.success:park");
}

#[test]
fn a_new_instance_inherits_state_only_from_one_with_the_same_values() {
    let part = waiting("make", "").replace("count: 3", "count: 3, text: '#{text}'");
    let scratch = Scratch::with_flow("processors: {a: {use: parts/wait.yaml, with: {text: one}}}");
    scratch.part("wait", &format!("parameters: {{text: {{}}}}\n{part}"));
    scratch.once().exits(0);
    scratch.flow("processors: {b: {use: parts/wait.yaml, with: {text: one}}}");
    scratch.once().exits(0);
    assert_eq!(scratch.count("t/b/make.success:b/park"), 3);
    assert_eq!(scratch.count("t/a/make.success:a/park"), 0);
    scratch.flow("processors: {c: {use: parts/wait.yaml, with: {text: two}}}");
    scratch.once().exits(0);
    assert_eq!(scratch.count("t/b/make.success:b/park"), 3);
    assert_eq!(scratch.count("t/c/make.success:c/park"), 3);
}

#[test]
fn a_source_is_recognised_by_the_values_that_it_uses_and_other_state_by_all_values() {
    let steps = |input: &str| {
        format!(
            "processors:
  read: {{type: GetFile, properties: {{directory: '{input}'}}}}
  once: {{type: DetectDuplicate, drop: [duplicate], properties: {{key: same}}}}
  park: {{type: Hold}}
connections: [{{from: read, to: once}}, {{from: once.non-duplicate, to: park}}]"
        )
    };
    let scratch = Scratch::with_flow(&steps("in"));
    scratch.part("read", &format!("parameters: {{input: {{}}, tag: {{}}}}\n{}", steps("#{input}")));
    let passes = |instance: &str, tag: &str, file: &str| {
        let with = format!("{{input: in, tag: {tag}}}");
        scratch
            .flow(&format!("processors: {{{instance}: {{use: parts/read.yaml, with: {with}}}}}"));
        scratch.write(&format!("in/{file}"), "");
        let table = scratch.once().exits(0).stdout;
        assert!(
            table.lines().any(|it| it.contains("GetFile") && it.ends_with(" 1 success")),
            "{table}"
        );
        table.contains("1 non-duplicate")
    };
    scratch.write("in/first", "");
    scratch.once().exits(0);
    assert!(!passes("a", "one", "second"));
    assert!(passes("b", "two", "third"));
}
