//! To the checker and the commands, `on_failure` is a source step.

use super::{ALERT, failing};
use crate::support::Scratch;

#[track_caller]
fn refused(flow: &str, words: &str) {
    let output = Scratch::with_flow(flow).run(["validate", "flow.yaml"]).exits(1);
    let said = output.stdout + &output.stderr;
    assert!(said.contains(words) && said.matches("error[").count() == 1, "{said}");
}

#[test]
fn a_mistake_in_on_failure_is_one_finding() {
    for (on_failure, words) in [
        ("alrt", "there is no processor `alrt`"),
        ("make", "`make` is a source"),
        ("[alert]", "`on_failure`"),
        ("{limit: 3}", "`to`"),
        ("{to: alert, stuck_afer: 1m}", "stuck_after"),
        ("{to: alert, limit: 0}", "`limit` must be from 1 to 10000"),
        ("{to: alert, limit: 10001}", "`limit` must be from 1 to 10000"),
        ("{to: alert, per: 0s}", "`per` must be at least `1ms`"),
        ("{to: alert, stuck_after: 0s}", "`stuck_after` must be at least `1ms`"),
    ] {
        refused(&failing(1, on_failure, ALERT), words);
    }
}

#[test]
fn a_processor_may_be_called_on_failure_unless_the_flow_has_that_key() {
    let flow = failing(1, "alert", ALERT).replace("parse", "on_failure");
    refused(&flow, "`on_failure` cannot be the name of a processor");
    let without = Vec::from_iter(flow.lines().filter(|line| !line.contains("alert")));
    Scratch::with_flow(&without.join("\n")).once().exits(3);
}

#[test]
fn the_checker_knows_the_attributes_content_and_fields_of_a_notice() {
    let naming = |name: &str| format!("{{type: PutFile, properties: {{directory: '{name}'}}}}");
    let reading = |format: &str, field: &str| {
        format!(
            "{{type: PartitionRecord, drop: [success], properties: \
             {{reader: {{format: {format}}}, writer: {{format: csv}}, by: {{it: '${{{field}}}'}}}}}}"
        )
    };
    refused(&failing(1, "alert", &naming("${notice.stp}")), "notice.step");
    refused(&failing(1, "alert", &naming("${notice.id}")), "help: guard the read");
    refused(&failing(1, "alert", &reading("json", ".stp")), "step");
    refused(&failing(1, "alert", &reading("parquet", ".step")), "json");
    for handler in [naming("${notice.step}/${notice.count:plus(1)}"), reading("json", ".step")] {
        let scratch = Scratch::with_flow(&failing(1, "alert", &handler));
        scratch.once().exits(3);
        assert_eq!(scratch.status()["dead_letters"], 1);
    }
}

#[test]
fn a_connection_can_start_at_on_failure_and_parameters_can_set_it() {
    let flow = failing(3, "'#{policy}'", ALERT).replace(
        "processors:",
        "parameters: {policy: {type: map, default: {to: alert, limit: 1}}}\nprocessors:\n  copy: {type: Hold}",
    );
    let scratch = Scratch::with_flow(&(flow + "\n  - {from: on_failure, to: copy}"));
    scratch.once().exits(3);
    assert_eq!(
        (super::counts(&scratch), scratch.count("t/on_failure.success:copy")),
        (vec![1, 2], 2)
    );

    scratch.write("new.yaml", scratch.read("flow.yaml").replace("limit: 1", "limit: 2"));
    let effect = scratch.run(["diff", "flow.yaml", "new.yaml"]).exits(0).stdout;
    assert!(effect.contains("on_failure  restarts"), "{effect}");
}

#[test]
fn explain_and_graph_show_the_step() {
    let scratch = Scratch::with_flow(&failing(1, "alert", ALERT));
    let explained = scratch.run(["explain", "flow.yaml"]).exits(0).stdout;
    assert!(explained.contains("on_failure") && explained.contains("notice.reason"), "{explained}");
    assert!(scratch.run(["graph", "flow.yaml"]).exits(0).stdout.contains("on_failure"));
}

#[test]
fn a_flow_test_can_expect_a_notice_and_can_give_one() {
    let scratch = Scratch::with_flow(&failing(1, "alert", ALERT));
    let test = |keys: &str| {
        scratch.write("flow.test.yaml", format!("flow: flow.yaml\ntests: [{{name: a, {keys}}}]"));
        scratch.run(["test", "flow.yaml"])
    };
    let notice = "{attributes: {notice.step: parse, notice.time: '2026-01-01T00:00:00.000Z'}}";
    test(&format!("expect: {{parse.failure: [{{}}], alert: [{notice}]}}")).exits(0);
    test("expect: {parse.failure: [{}], alert: []}").exits(1);
    let stuck = "{attributes: {notice.kind: stuck}}";
    test(&format!("given: {{make: [], on_failure: [{stuck}]}}, expect: {{alert: [{stuck}]}}"))
        .exits(0);
}

/// A sub-flow with the input `items`, and the one step `work`.
fn part(more: &str, work: &str) -> String {
    format!(
        "version: 1\nname: part\n{more}\ninputs: {{items: {{}}}}\nprocessors: {{work: {work}}}\n\
         connections: [{{from: items, to: work}}]"
    )
}

#[test]
fn a_sub_flow_can_handle_notices_and_its_steps_are_covered() {
    let parse = "{type: EvaluateJsonPath, properties: {attributes: {n: $.n}}, drop: [success]}";
    for to in ["alert", "alert.items"] {
        let flow = failing(1, to, "{use: alert.yaml}").replace(parse, "{use: parse.yaml}");
        let scratch = Scratch::with_flow(&flow);
        scratch.write("alert.yaml", part("", ALERT));
        scratch.write("parse.yaml", part("", parse));
        scratch.once().exits(3);
        assert_eq!(super::field(&scratch, "step"), ["parse/work"]);

        scratch.write("parse.yaml", part("on_failure: work", parse));
        for file in ["flow.yaml", "parse.yaml"] {
            let output = scratch.run(["validate", file]).exits(1);
            assert!(
                (output.stdout + &output.stderr).contains("a sub-flow cannot have `on_failure`")
            );
        }
    }
}
