//! Connections, relationships and loops.

use crate::model::{AttrType, Order};

use super::{as_marked, passed, row, says};

const ENDS: &str = "
processors:
  make: {type: GenerateFlowFile}
  save: {type: Discard}
connections:
";

#[test]
fn a_misspelt_name_in_a_connection_is_one_finding_with_the_likely_name() {
    let cases = [
        ("{from: mkae, to: save} # expect: unknown-processor", "did you mean `make`?"),
        ("{from: make, to: svae} # expect: unknown-processor", "did you mean `save`?"),
        ("{from: make, to: elsewhere} # expect: unknown-processor", "has `make` and `save`"),
        ("{from: make.sucess, to: save} # expect: unknown-relationship", "did you mean `success`?"),
        ("{from: make, to: save.success} # expect: unknown-processor", "did you mean `save`?"),
        ("{from: make, to: make} # expect: source-has-input", "takes no input"),
        ("{form: make, to: save} # expect: unknown-key", "did you mean `from`?"),
        ("{from: make} # expect: missing-key", "needs `to`"),
        ("{from: make, to: [save]} # expect: bad-value", "not a list"),
        ("make -> save # expect: bad-value", "must be a map"),
        ("{from: make, to: save, type: json} # expect: unknown-type", "`{content: json}`"),
        ("{from: make, to: save, via: bus} # expect: unknown-service", "no service `bus`"),
    ];
    for (connection, words) in cases {
        says(&format!("{ENDS}  - {connection}"), &[words]);
    }
}

#[test]
fn a_renamed_processor_is_one_finding_that_shows_each_use() {
    let body = row(&["type: SplitText"]).replace("  s0:", "  split:");
    let marked = body.replace("to: s0}", "to: s0} # expect: unknown-processor");
    says(&marked, &["{from: s0, to: end}", "it is used here"]);
}

#[test]
fn a_lost_connection_causes_no_warning_about_a_loop() {
    as_marked(
        "
processors:
  make: {type: GenerateFlowFile}
  save: {type: PutFile, properties: {directory: out}}
connections:
  - {from: make, to: elsewhere} # expect: unknown-processor
  - {from: save.failure, to: save}",
    );
}

#[test]
fn a_connection_cannot_be_there_twice() {
    let twice =
        "  - {from: make, to: save}\n  - {from: make.success, to: save} # expect: duplicate-key";
    as_marked(&format!("{ENDS}{twice}"));
}

#[test]
fn only_failure_original_and_the_success_of_a_sink_may_be_left_open() {
    let extract = "type: ExtractText, properties: {pattern: a}";
    says(
        &row(&[&format!("{extract} # expect: unconnected-relationship")]),
        &["`s0.unmatched` leads nowhere", "`drop: [unmatched]`"],
    );
    as_marked(&row(&[&format!("{extract}, drop: [unmatched]"), "type: SplitText"]));
    as_marked(&row(&[&format!("{extract}, drop: [unmached] # expect: unknown-relationship")]));
    as_marked(&row(&["type: SplitText, drop: [success] # expect: bad-value"]));
}

#[test]
fn a_processor_that_is_not_wired_in_is_one_finding() {
    as_marked(&row(&[]).replace("  end:", "  spare: {type: SplitText} # expect: no-input\n  end:"));
}

#[test]
fn a_loop_needs_a_bound() {
    let retrying = |extra: &str| {
        format!(
            "
processors:
  make: {{type: GenerateFlowFile}}
  save: {{type: PutFile, properties: {{directory: out}}}}
connections:
  - {{from: make, to: save}}
  - {{from: save.failure, to: save{extra}"
        )
    };
    says(&retrying("} # expect: unbounded-loop"), &["the loop through `save`"]);
    assert!(passed(&retrying(", expire_after: 1h}")).processors()[1].in_loop.is_some());
}

#[test]
fn a_loop_is_bounded_by_a_test_of_what_changes_in_it() {
    let counting = |changed: &str, mark: &str| {
        format!(
            r#"
processors:
  make: {{type: GenerateFlowFile, properties: {{attributes: {{n: 0}}}}}}
  route: {{type: RouteOnAttribute, properties: {{routes: {{again: "${{n:lt(3)}}"}}}}, drop: [unmatched]}}
  count: {{type: UpdateAttribute, properties: {{set: {{{changed}: "${{n:plus(1)}}"}}}}}}
connections:
  - {{from: make, to: route}}
  - {{from: route.again, to: count}}
  - {{from: count, to: route}}{mark}"#
        )
    };
    as_marked(&counting("n", ""));
    as_marked(&counting("m", " # expect: unbounded-loop"));
}

#[test]
fn a_loop_that_nothing_enters_is_unreachable() {
    as_marked(
        "
processors:
  a: {type: UpdateAttribute} # expect: unreachable
  b: {type: UpdateAttribute, requires: {x: int}}
connections: [{from: a, to: b}, {from: b, to: a}]",
    );
}

#[test]
fn a_name_cannot_make_the_name_of_a_queue_ambiguous() {
    let renamed =
        row(&[]).replace("end", "a.b").replace("Discard}", "Discard} # expect: bad-value");
    says(&renamed, &["it holds `.`"]);
    as_marked(&row(&["type: UpdateAttribute, was: end # expect: bad-value"]));
}

#[test]
fn a_connection_has_the_documented_defaults() {
    let plain = passed(&format!("{ENDS}  - {{from: make, to: save}}"));
    let connection = &plain.connections()[0];
    let limits = connection.back_pressure.unwrap();
    assert_eq!((limits.count.get(), limits.size.bytes()), (10_000, 1 << 30));
    assert_eq!((connection.swap_threshold, &connection.order), (20_000, &Order::Fifo));
    assert_eq!(connection.queue, "test/make.success:save");

    let settings = "back_pressure: none, order: {attribute: generate.index, descending: true}";
    let tuned = passed(&format!("{ENDS}  - {{from: make, to: save, {settings}}}"));
    let name = "generate.index".into();
    let order = Order::Attribute { name, compare_as: AttrType::Int, descending: true };
    assert_eq!(
        (tuned.connections()[0].back_pressure, &tuned.connections()[0].order),
        (None, &order)
    );
}

#[test]
fn a_limit_of_zero_is_refused() {
    for limit in ["expire_after: 0s", "back_pressure: {size: 0 B}", "back_pressure: {count: 0}"] {
        as_marked(&format!("{ENDS}  - {{from: make, to: save, {limit}}} # expect: bad-value"));
    }
}

#[test]
fn an_order_needs_an_attribute_that_can_be_there() {
    let order = "order: {attribute: priority}} # expect: missing-attribute";
    as_marked(&format!("{ENDS}  - {{from: make, to: save, {order}"));
}

#[test]
fn a_type_that_no_connection_has_gets_a_warning() {
    as_marked(&format!("\ntypes: {{spare: {{content: json}}}} # expect: unused{}", row(&[])));
}

#[test]
fn a_service_of_no_known_type_is_one_finding() {
    let services = "\nservices: {bus: {type: Pigeon}} # expect: unknown-service-type";
    as_marked(&format!("{services}{ENDS}  - {{from: make, to: save, via: bus}}"));
}
