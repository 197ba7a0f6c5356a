//! Edits that rename a processor without `was`, or remove one that holds FlowFiles.

use crate::running::numbers;
use crate::support::{self, Scratch};
use crate::web::SAVE;

fn reading(names: [&str; 2]) -> String {
    let [a, b] = names;
    format!(
        "
processors:
  {b}: {{type: GetFile, properties: {{directory: b, min_age: 0s}}}}
  {a}: {{type: GetFile, properties: {{min_age: 0s, directory: a}}}}
  save: {SAVE}
connections: [{{from: {a}, to: save}}, {{from: {b}, to: save}}]"
    )
}

fn sorted(scratch: &Scratch) -> Vec<String> {
    support::sorted(scratch.lines("all"))
}

#[test]
fn sources_that_are_renamed_without_was_deliver_nothing_again() {
    let scratch = Scratch::with_flow(&reading(["one", "two"]));
    scratch.write("a/1", "a1");
    scratch.write("b/1", "b1");
    scratch.once().exits(0);
    scratch.write("old.yaml", scratch.read("flow.yaml"));
    scratch.flow(&reading(["left", "right"]));
    let diff = scratch.run(["diff", "old.yaml", "flow.yaml"]).exits(0).stdout;
    assert!(diff.contains("left       restarts, with the state of one"), "{diff}");
    scratch.write("a/2", "a2");
    scratch.once().exits(0);
    assert_eq!(sorted(&scratch), ["a1", "a2", "b1"]);

    let mut engine = scratch.start(&[]);
    engine.until_logged("running t");
    scratch.flow(&reading(["east", "west"]));
    engine.until_logged("reloaded t");
    std::fs::rename(scratch.write("new", "b2"), scratch.path().join("b/2")).unwrap();
    engine.until(|| scratch.lines("all").contains(&"b2".into()));
    engine.stop().exits(0);
    scratch.once().exits(0);
    assert_eq!(sorted(&scratch), ["a1", "a2", "b1", "b2"]);
}

#[test]
fn a_source_that_is_renamed_and_changed_in_one_edit_delivers_nothing_again() {
    let scratch = Scratch::with_flow(&reading(["one", "two"]));
    scratch.write("a/1", "a1");
    scratch.write("b/1", "b1");
    scratch.once().exits(0);
    scratch.flow(&reading(["left", "right"]).replace("min_age: 0s", "min_age: 0s, glob: '*'"));
    scratch.write("b/2", "b2");
    scratch.once().exits(0);
    assert_eq!(sorted(&scratch), ["a1", "b1", "b2"]);
}

#[test]
fn a_generator_with_another_name_and_other_properties_is_new() {
    let flow = |name: &str| {
        let make = format!("{{type: GenerateFlowFile, properties: {{count: 1, text: {name}}}}}");
        format!(
            "processors: {{{name}: {make}, save: {SAVE}}}\nconnections: [{{from: {name}, to: save}}]"
        )
    };
    let scratch = Scratch::with_flow(&flow("first"));
    scratch.once().exits(0);
    scratch.flow(&flow("second"));
    scratch.once().exits(0);
    assert_eq!(scratch.lines("all"), ["first", "second"]);
}

fn merging(count: usize, step: Option<&str>) -> String {
    let make = format!(
        "{{type: GenerateFlowFile, properties: {{count: {count}, text: '${{generate.index}}'}}}}"
    );
    let rest = match step {
        Some(step) => {
            format!(
                "  step: {step}\nconnections: [{{from: make, to: step}}, {{from: step, to: save}}]"
            )
        }
        None => "connections: [{from: make, to: save}]".into(),
    };
    format!("processors:\n  make: {make}\n  save: {SAVE}\n{rest}")
}

#[test]
fn the_open_bins_of_a_removed_merger_go_on_ahead_of_newer_flowfiles() {
    let merger = "{type: MergeContent, properties: {max_count: 100}}";
    let other = "{type: UpdateAttribute, properties: {set: {a: b}}}";
    for (is_live, stand_in) in [(true, None), (false, None), (false, Some(other))] {
        let scratch = Scratch::with_flow(&merging(5, Some(merger)));
        let mut engine = scratch.start(&[]);
        engine.until(|| scratch.count("t/step[bins]") == 5);
        if is_live {
            scratch.flow(&merging(8, stand_in));
            engine.until(|| scratch.lines("all").len() == 8);
        }
        engine.stop().exits(0);
        scratch.flow(&merging(8, stand_in));
        scratch.once().exits(0);
        assert_eq!(scratch.lines("all"), numbers(8));

        scratch.flow(&merging(9, Some(merger)));
        scratch.once().exits(0);
        assert_eq!(scratch.lines("all"), numbers(9));
    }
}
