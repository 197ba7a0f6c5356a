//! The checker's rule for a step that gathers by key after a `via`.

use crate::support::{Scratch, repo};

const MERGE: &str = "{type: MergeContent, properties: {by: [a, b]}}";
const DEFRAGMENT: &str = "{type: MergeContent, properties: {defragment: true}}";
const SPLIT: &str = "{type: SplitText}";
const RECORDS: &str = "reader: {format: jsonl}, writer: {format: jsonl}";

fn set(attributes: &str) -> String {
    format!("{{type: UpdateAttribute, properties: {{set: {{{attributes}}}}}}}")
}

fn source() -> String {
    let attributes =
        ["a", "b", "c"].map(|name| format!("{name}: '${{generate.index}}'")).join(", ");
    format!("{{type: GenerateFlowFile, properties: {{attributes: {{{attributes}}}}}}}")
}

/// The errors of a flow with these `processors` and `connections`.
fn errors(scratch: &Scratch, processors: &str, connections: &str) -> Vec<String> {
    let bus = "{type: Nats, properties: {url: 'nats://broker.example:4222'}}";
    scratch.flow(&format!(
        "services: {{bus: {bus}, other: {bus}}}\nprocessors:\n{processors}connections:\n{connections}"
    ));
    let report = scratch.run(["validate", "--format", "json", "flow.yaml"]).json();
    let findings = report["diagnostics"].as_array().unwrap().iter();
    findings.filter(|it| it["severity"] == "error").map(|it| it.to_string()).collect()
}

/// The errors of a chain. A link that starts with `{` is a step, and any other is settings for the
/// next connection.
fn errors_of_chain(links: &[&str]) -> Vec<String> {
    let mut processors = format!("  p0: {}\n", source());
    let mut connections = String::new();
    let mut settings = "";
    let mut last = 0;
    for link in links.iter().chain(&["{type: Discard}"]) {
        if link.starts_with('{') {
            last += 1;
            processors += &format!("  p{last}: {link}\n");
            let settings = std::mem::take(&mut settings);
            connections += &format!("  - {{from: p{}, to: p{last}, {settings}}}\n", last - 1);
        } else {
            settings = link;
        }
    }
    errors(&Scratch::new(), &processors, &connections)
}

fn assert_one(errors: &[String], words: &str) {
    assert!(errors.len() == 1 && errors[0].contains(words), "{words}: {errors:#?}");
}

#[test]
fn a_flow_in_which_equal_keys_meet_passes() {
    let partition =
        format!("{{type: PartitionRecord, properties: {{{RECORDS}, by: {{a: '${{.id}}'}}}}}}");
    let by_field = partition.replace("{a:", "{b:");
    let by_b = "{type: MergeContent, properties: {by: [b]}}";
    let chains: &[&[&str]] = &[
        &[MERGE],
        &["via: bus", "{type: MergeContent, properties: {max_count: 5}}"],
        &[MERGE, "via: bus"],
        &["via: bus, by: [b, a]", MERGE],
        &["via: bus, by: [a]", &set("c: x"), SPLIT, MERGE],
        &["via: bus, by: []", &set("a: '${random()}'"), MERGE],
        &["via: bus", &set("c: x"), "via: bus, by: [b]", MERGE],
        &["via: bus, by: [c]", &set("a: '${c}'"), MERGE],
        &["via: bus, by: [c]", &set("a: 'x-${c}-${b}'"), MERGE],
        &[&set("c: '${a:length():mod(4)}'"), "via: bus, by: [c]", MERGE],
        &[&set("c: '${a:toLower()}'"), "via: bus, by: [c]", &set("b: '${a:toLower()}'"), by_b],
        &[&partition, "via: bus, by: [a]", &by_field, by_b],
        &["via: bus", SPLIT, DEFRAGMENT],
        &[SPLIT, "via: bus, by: [fragment.identifier]", DEFRAGMENT],
        &["via: bus", &set("a: '${uuid}'"), SPLIT, MERGE],
        &["via: bus", &set("a: '${UUID()}'"), SPLIT, MERGE],
        &["via: bus", &set("a: 'batch-${UUID()}'"), SPLIT, MERGE],
    ];
    for chain in chains {
        assert_eq!(errors_of_chain(chain), [""; 0], "{chain:?}");
    }
}

#[test]
fn each_way_to_scatter_a_key_gives_one_finding_that_says_what_to_write() {
    let partition =
        format!("{{type: PartitionRecord, properties: {{{RECORDS}, by: {{a: '${{.id}}'}}}}}}");
    let by_a = "{type: MergeContent, properties: {by: [a]}}";
    let edit = "{type: ReplaceText, properties: {pattern: '1', replacement: '2'}}";
    let extract = "{type: EvaluateJsonPath, properties: {attributes: {fragment.identifier: $.id}},
        provides: {fragment.identifier: string}}";
    let hash = "{type: HashContent, properties: {attribute: fragment.identifier}}";
    let by_set = "{type: MergeContent, properties: {by: [fragment.identifier]}}";
    let count = "{type: UpdateAttribute, properties:
        {state: {key: '${a}', initial: {n: 0}}, set: {n: '${state.n:plus(1)}'}}}";
    let chains: &[(&[&str], &str)] = &[
        (&["via: bus", extract, by_set], "`via` without `by`"),
        (&["via: bus", hash, by_set], "`via` without `by`"),
        (&[&set("a: '${UUID()}'"), SPLIT, "via: bus", by_a], "write `by: [a]`"),
        (&[&set("c: '${UUID()}'"), "via: bus, by: [c]", MERGE], "different values for `c`"),
        (&["via: bus", count], "write `by: [a]`"),
        (&["via: bus", MERGE], "write `by: [a, b]` on this connection"),
        (&["via: bus", &set("a: '${c}'"), SPLIT, MERGE], "write `by: [b, c]`"),
        (&["via: bus, by: [a]", &set("c: x"), "via: bus", MERGE], "`via` without `by`"),
        (&[SPLIT, "via: bus", DEFRAGMENT], "write `by: [fragment.identifier]`"),
        (&["via: bus, by: [a, c]", MERGE], "different values for `c`"),
        (&["via: bus, by: [a]", &set("a: '${a:toLower()}'"), by_a], "this step can change the key"),
        (&["via: bus, by: [uuid]", MERGE], "different values for `uuid`"),
        (&[&set("c: '${a:append(${random()})}'"), "via: bus, by: [c]", MERGE], "values for `c`"),
        (&[&partition, "via: bus, by: [a]", edit, &partition, by_a], "scattered-key"),
        (&["via: bus, by: [missing]"], "needs `missing`, which is never there"),
        (&["by: [a]", MERGE], "a connection with `by` needs `via`"),
    ];
    for (chain, words) in chains {
        assert_one(&errors_of_chain(chain), words);
    }
}

#[test]
fn all_paths_to_a_step_must_choose_the_engine_alike() {
    let processors =
        format!("  one: {0}\n  two: {0}\n  merge: {MERGE}\n  end: {{type: Discard}}\n", source());
    let with = |second: &str| {
        let connections = format!(
            "  - {{from: one, to: merge, via: bus, by: [a]}}\n  - {{from: two, to: merge, {second}}}\n  - {{from: merge, to: end}}\n"
        );
        errors(&Scratch::new(), &processors, &connections)
    };
    assert_eq!(with("via: bus, by: [a]"), [""; 0]);
    for second in ["via: bus, by: [b]", "via: bus, by: [a, b]", "via: other, by: [a]"] {
        assert_one(&with(second), "two paths to it");
    }
    assert_one(&with(""), "the FlowFiles from `two` stay on the engine that read them");
}

#[test]
fn the_rule_reaches_into_a_sub_flow() {
    let scratch = Scratch::new();
    scratch.write(
        "part.yaml",
        format!(
            "version: 1
name: part
inputs: {{in: {{attributes: {{a: string, b: string}}}}}}
processors: {{merge: {MERGE}, end: {{type: Discard}}}}
connections: [{{from: in, to: merge}}, {{from: merge, to: end}}]"
        ),
    );
    let processors = format!("  make: {}\n  part: {{use: part.yaml}}\n", source());
    let with = |more: &str| {
        errors(&scratch, &processors, &format!("  - {{from: make, to: part, via: bus, {more}}}\n"))
    };
    assert_one(&with(""), "`part/merge` gathers by key");
    assert_eq!(with("by: [b]"), [""; 0]);
}

#[test]
fn the_flow_with_by_on_the_page_on_scaling_is_clean() {
    let page = std::fs::read_to_string(repo("docs/scaling.md")).unwrap();
    let flow = page.split("```yaml").nth(2).unwrap().split("```").next().unwrap();
    let scratch = Scratch::new();
    scratch.write("flow.yaml", flow);
    scratch.run(["validate", "--deny-warnings", "flow.yaml"]).exits(0);
}

#[test]
fn a_key_of_fields_needs_a_partition_on_one_of_them() {
    let partition = |field: &str| {
        format!("{{type: PartitionRecord, properties: {{{RECORDS}, by: {{a: '${{.{field}}}'}}}}}}")
    };
    let sum = |by: &str, time: &str| {
        let reader = format!("reader: {{format: jsonl, fields: {{{time}: timestamp}}}}");
        let rest = format!("by: [{by}], window: {{time: {time}, size: 1m}}, values: {{n: count}}");
        format!(
            "{{type: AggregateRecord, properties: {{{reader}, writer: {{format: jsonl}}, {rest}}}}}"
        )
    };
    let update = |what: &str| format!("{{type: UpdateRecord, properties: {{{RECORDS}, {what}}}}}");
    let (by_shop, per_shop) = (partition("shop"), sum("shop, till", "at"));
    let keyed = "via: bus, by: [a]";
    let right: &[&[&str]] = &[
        &[&by_shop, keyed, &per_shop],
        &[&by_shop, keyed, &update("set: {other: x}"), &per_shop, &sum("shop", "window_start")],
        &[&partition("store"), keyed, &update("rename: {store: shop}"), &per_shop],
        &["via: bus, by: []", &sum("", "at")],
    ];
    for chain in right {
        assert_eq!(errors_of_chain(chain), [""; 0], "{chain:?}");
    }
    let wrong: &[(&[&str], &str)] = &[
        (&["via: bus", &per_shop], "with a PartitionRecord"),
        (&[keyed, &per_shop], "different values for `a`"),
        (&[&partition("city"), keyed, &per_shop], "different values for `a`"),
        (&[&by_shop, keyed, &update("set: {shop: '${.city}'}"), &per_shop], "values for `a`"),
        (&[&by_shop, keyed, &per_shop, &sum("till", "window_start")], "values for `a`"),
        (&[&by_shop, keyed, &sum("", "at")], "write `by: []`"),
    ];
    for (chain, words) in wrong {
        assert_one(&errors_of_chain(chain), words);
    }
}

#[test]
fn both_inputs_of_a_join_must_go_by_the_same_part_of_its_key() {
    let partition = format!(
        "{{type: PartitionRecord, properties: {{{RECORDS}, by: {{shop: '${{.shop}}', id: '${{.id}}'}}}}}}"
    );
    let processors = format!(
        "  make: {}\n  one: {partition}\n  two: {partition}\n  end: {{type: Discard}}
  join: {{type: JoinRecord, properties: {{{RECORDS}, key: [shop, id], within: 1h}}}}\n",
        source()
    );
    let with = |right: &str| {
        let connections = format!(
            "  - {{from: make, to: one}}\n  - {{from: make, to: two}}\n  - {{from: join, to: end}}
  - {{from: one, to: join.left, via: bus, by: [shop]}}\n  - {{from: two, to: join.right, {right}}}\n"
        );
        errors(&Scratch::new(), &processors, &connections)
    };
    assert_eq!(with("via: bus, by: [shop]"), [""; 0]);
    assert_one(&with("via: bus, by: [id]"), "two paths to it");
    assert_one(&with("via: bus"), "`via` without `by`");
    assert_one(&with(""), "stay on the engine that read them");
}

#[test]
fn duplicates_cannot_be_detected_after_a_via_without_by() {
    let processors = format!(
        "  make: {}\n  end: {{type: Discard}}
  first: {{type: DetectDuplicate, properties: {{key: '${{a}}/${{b}}'}}, drop: [duplicate]}}\n",
        source()
    );
    let connections =
        "  - {from: make, to: first, via: bus}\n  - {from: first.non-duplicate, to: end}\n";
    assert_one(&errors(&Scratch::new(), &processors, connections), "write `by: [a, b]`");
}

#[test]
fn a_signal_must_go_to_the_engine_where_its_data_waits() {
    let processors = format!(
        "  data: {0}\n  signals: {0}\n  end: {{type: Discard}}
  wait: {{type: Wait, properties: {{key: '${{a}}', signal_key: '${{b}}', expire_after: 1h}}}}\n",
        source()
    );
    let with = |signal: &str| {
        let connections = format!(
            "  - {{from: data, to: wait.data, via: bus, by: [a]}}
  - {{from: signals, to: wait.signal, {signal}}}\n  - {{from: wait, to: end}}\n"
        );
        errors(&Scratch::new(), &processors, &connections)
    };
    assert_eq!(with("via: bus, by: [b]"), [""; 0]);
    assert_one(&with("via: bus"), "write `by: [b]`");
    assert_one(&with("via: bus, by: [a]"), "different values for `a`");
    assert_one(&with(""), "stay on the engine that read them");
}
