//! What the checker knows of attributes and content, and what it makes of that.

use super::{as_marked, passed, row, says, type_at_end};

/// Sets `x` and `y` if the data has them.
const MAYBE: &str = "type: EvaluateJsonPath, properties: {attributes: {x: $.x, y: $.y}}";

fn set(pairs: &str) -> String {
    format!("type: UpdateAttribute, properties: {{set: {{{pairs}}}}}")
}

#[test]
fn a_value_has_the_type_of_its_expression_or_of_its_bare_text() {
    let values = r#"int: 010, decimal: 1.10, bool: true, no: no, quoted: "1", sum: "${fileSize:plus(1)}",
        half: "${fileSize:divide(2.0)}", mixed: "${fileSize} B", copy: "${file.modified}""#;
    let flow = passed(&row(&[&set(values)]));
    let names = ["int", "decimal", "bool", "no", "quoted", "sum", "half", "mixed", "copy"];
    assert_eq!(
        names.map(|name| type_at_end(&flow, name).unwrap()),
        ["int", "decimal", "bool", "string", "string", "int", "decimal", "string", "timestamp"]
    );
}

#[test]
fn paths_meet_in_the_narrowest_type() {
    let flow = passed(
        "
processors:
  a: {type: GenerateFlowFile, properties: {attributes: {n: 1, m: 1, only: 1}}}
  b: {type: GenerateFlowFile, properties: {attributes: {n: 1.5, m: true}}}
  join: {type: UpdateAttribute}
  end: {type: Discard}
connections: [{from: a, to: join}, {from: b, to: join}, {from: join, to: end}]",
    );
    let types = ["n", "m", "only", "generate.index"].map(|it| type_at_end(&flow, it).unwrap());
    assert_eq!(types, ["decimal", "string", "int?", "int"]);
}

#[test]
fn every_expression_of_a_step_sees_the_incoming_attributes() {
    as_marked(&row(&[&(set(r#"a: 1, b: "${a}""#) + " # expect: missing-attribute")]));
}

#[test]
fn only_a_guard_that_comes_first_excuses_a_read() {
    for guard in ["isNull()", "notNull()", "isEmpty()", "replaceNull('')", "replaceEmpty('-')"] {
        as_marked(&row(&[MAYBE, &set(&format!(r#"z: "${{x:{guard}}}""#))]));
        let late = set(&format!(r#"z: "${{x:trim():{guard}}}""#));
        as_marked(&row(&[MAYBE, &(late + " # expect: maybe-missing-attribute")]));
    }
}

#[test]
fn a_guard_proves_the_attribute_in_the_arm_that_follows_from_it() {
    let cases = [
        ("${x:notNull():and(${x:equals('a')})}", true),
        ("${x:isNull():or(${x:equals('a')})}", true),
        ("${x:isEmpty():not():ifElse(${x}, 'none')}", true),
        ("${x:isNull():ifElse('none', ${x})}", true),
        ("${x:notNull():or(${x:equals('a')})}", false),
        ("${x:isNull():ifElse(${x}, 'none')}", false),
        ("${y:notNull():and(${x:equals('a')})}", false),
    ];
    for (expression, is_safe) in cases {
        let mark = if is_safe { "" } else { " # expect: maybe-missing-attribute" };
        as_marked(&row(&[MAYBE, &(set(&format!("z: \"{expression}\"")) + mark)]));
    }
}

#[test]
fn a_guard_proves_the_attribute_on_the_routes_that_follow_from_it() {
    let routed = |matching: &str, second: &str, later: &str| {
        format!(
            r#"
processors:
  read: {{type: GetFile, properties: {{directory: in}}}}
  find: {{{MAYBE}}}
  route:
    type: RouteOnAttribute
    properties:
      match: {matching}
      routes:
        lacks: "${{x:isNull()}}"
        {second}
  lacks: {{type: Discard, requires: {{x: string}}}} # expect: maybe-missing-attribute
  later: {{type: Discard, requires: {{x: string}}}}{later}
  rest: {{type: Discard, requires: {{x: string}}}}
connections:
  - {{from: read, to: find}}
  - {{from: find, to: route}}
  - {{from: route.lacks, to: lacks}}
  - {{from: route.later, to: later}}
  - {{from: route.unmatched, to: rest}}"#
        )
    };
    as_marked(&routed("first", r#"later: "${x:equals('a')}""#, ""));
    let unproven = " # expect: maybe-missing-attribute";
    as_marked(&routed("all", r#"later: "${fileSize:gt(1)}""#, unproven));
}

#[test]
fn arithmetic_needs_a_number() {
    let text = set(r#"n: "${filename}""#);
    says(
        &row(&[&text, &(set(r#"m: "${n:plus(1)}""#) + " # expect: type-mismatch")]),
        &["as a number, but it is of type `string`", ":toNumber()", "read -> s0 -> s1"],
    );
    as_marked(&row(&[&(set(r#"m: "${filename:trim():gt(1)}""#) + " # expect: type-mismatch")]));
    as_marked(&row(&[&text, &set(r#"m: "${n:toNumber():plus(1)}", k: "${n:toDecimal():lt(1)}""#)]));
}

#[test]
fn a_promise_does_not_hold_on_failure_unmatched_or_original() {
    as_marked(
        r"
processors:
  read: {type: GetFile, properties: {directory: in}}
  find: {type: ExtractText, properties: {pattern: '(?P<n>\d+)?'}, provides: {n: int}}
  good: {type: Discard, requires: {n: decimal}}
  other: {type: Discard, requires: {n: int}} # expect: missing-attribute
  bad: {type: Discard, requires: {n: int, error.message: string}} # expect: missing-attribute
connections:
  - {from: read, to: find}
  - {from: find, to: good}
  - {from: find.unmatched, to: other}
  - {from: find.failure, to: bad}",
    );
}

#[test]
fn a_group_is_always_set_only_if_no_match_can_avoid_it() {
    let pattern = "(?P<a>.)(?P<b>.)?(?:(?P<c>x)|y)(?P<d>z)+";
    let step =
        format!("type: ExtractText, properties: {{pattern: '{pattern}'}}, drop: [unmatched]");
    let flow = passed(&row(&[&step]));
    let types = ["a", "b", "c", "d"].map(|name| type_at_end(&flow, name).unwrap());
    assert_eq!(types, ["string", "string?", "string?", "string"]);
}

#[test]
fn a_merge_keeps_its_keys_and_constants() {
    let merge = "type: MergeContent, properties: {by: [key], max_count: 2}";
    let flow = passed(&row(&[&set(r#"key: "${fileSize}", fixed: a, own: "${uuid}""#), merge]));
    let names = ["key", "fixed", "own", "filename", "merge.count"];
    let types = names.map(|name| type_at_end(&flow, name).unwrap());
    assert_eq!(types, ["int", "string", "uuid?", "string", "int"]);
}

#[test]
fn a_constant_that_differs_between_paths_may_be_lost_in_a_merge() {
    says(
        "
processors:
  a: {type: GenerateFlowFile, properties: {attributes: {from: a}}}
  b: {type: GenerateFlowFile, properties: {attributes: {from: b}}}
  merge: {type: MergeContent, properties: {max_count: 2}}
  end: {type: Discard, requires: {from: string}} # expect: maybe-missing-attribute
connections: [{from: a, to: merge}, {from: b, to: merge}, {from: merge, to: end}]",
        &["add `from` to the `by` of `merge`"],
    );
}

#[test]
fn what_a_later_round_of_a_loop_undoes_is_found() {
    let looping = |change: &str, mark: &str| {
        format!(
            r#"
processors:
  make: {{type: GenerateFlowFile, properties: {{attributes: {{n: 0, a: 1, b: 1}}}}}}
  route: {{type: RouteOnAttribute, properties: {{routes: {{again: "${{n:lt(3)}}"}}}}}}
  step: {{type: UpdateAttribute, properties: {{set: {{n: "${{n:plus(1)}}", a: "${{b:replaceNull(0)}}"{change}}}}}
  end: {{type: Discard, requires: {{a: int, b: string}}}}{mark}
connections:
  - {{from: make, to: route}}
  - {{from: route.again, to: step}}
  - {{from: step, to: route}}
  - {{from: route.unmatched, to: end}}"#
        )
    };
    as_marked(&looping("}", ""));
    // `a` turns into text only in the second round.
    as_marked(&looping(", b: text}", " # expect: type-mismatch"));
    says(
        &looping("}, delete: [b]", " # expect: maybe-missing-attribute"),
        &["make -> route.again -> step -> route.unmatched -> end", "deleted here"],
    );
}

#[test]
fn a_list_of_words_takes_only_those_words() {
    let wants = "type: UpdateAttribute, requires: {level: [low, high]}";
    as_marked(&row(&[&set("level: low"), wants]));
    as_marked(&row(&[&set("level: lwo"), &format!("{wants} # expect: type-mismatch")]));
    let free = set(r#"level: "${filename}""#);
    as_marked(&row(&[&free, &format!("{wants} # expect: type-mismatch")]));
    as_marked(&row(&[&format!("{free}, provides: {{level: [high]}}"), wants]));
}

#[test]
fn an_optional_attribute_must_still_have_its_type() {
    as_marked(&row(&["type: UpdateAttribute, requires: {x: int?}"]));
    as_marked(&row(&[MAYBE, "type: UpdateAttribute, requires: {x: int?} # expect: type-mismatch"]));
}

#[test]
fn the_core_attributes_cannot_be_removed_nor_the_computed_ones_set() {
    let delete = "type: UpdateAttribute, properties: {delete: [filename]} # expect: bad-value";
    as_marked(&row(&[delete, &set(r#"a: "${filename}""#)]));
    as_marked(&row(&[&(set("uuid: a, fileSize: 1") + " # expect: bad-value bad-value")]));
    as_marked(&row(&[&set("filename: a, path: b")]));
}

#[test]
fn one_missing_attribute_is_reported_where_it_first_does_harm() {
    let (first, again) =
        (set(r#"a: "${x}", b: "${x:gt(1)}""#), set(r#"c: "${x}", d: "${a:plus(1)}""#));
    as_marked(&row(&[&(first + " # expect: missing-attribute"), &again]));
}

#[test]
fn nothing_is_said_to_be_missing_after_a_step_that_could_not_be_read() {
    let reader = set(r#"a: "${x}""#);
    as_marked(&row(&["type: EvaluateJsonPth # expect: unknown-processor-type", &reader]));
    as_marked(&row(&[&(set(r#"x: "${a:""#) + " # expect: bad-expression"), &reader]));
    let pattern = "type: ExtractText, properties: {pattern: '(?P<x>'}, drop: [unmatched]";
    as_marked(&row(&[&format!("{pattern} # expect: bad-value"), &reader]));
}

#[test]
fn a_lenient_flow_gets_warnings_and_still_runs() {
    let step =
        set(r#"a: "${x}", b: "${filename:gt(1)}""#) + " # expect: missing-attribute type-mismatch";
    let report = as_marked(&format!("\ncheck: lenient{}", row(&[&step])));
    assert!(!report.has_errors());
    assert!(report.into_flow().is_some());
}

#[test]
fn a_type_hides_nothing_and_states_content_that_is_unknown() {
    says(
        "
processors:
  read: {type: GetFile, properties: {directory: in}}
  pass: {type: UpdateAttribute, requires: {file.size: int}}
  split: {type: SplitJson, properties: {path: $.a}, drop: [success]} # expect: content-mismatch
connections:
  - {from: read, to: pass, type: {content: csv, attributes: {filename: string}}}
  - {from: pass, to: split}",
        &["takes `json` content, but is given `csv`", "this states `csv`"],
    );
}

#[test]
fn known_content_must_fit_a_type() {
    let typed = |content: &str, mark: &str| {
        let body = row(&["type: SplitJson, properties: {path: $.a}"]);
        body.replace("to: end}", &format!("to: end, type: {{content: {content}}}}}{mark}"))
    };
    for content in ["json", "jsonl", "text", "bytes"] {
        as_marked(&typed(content, ""));
    }
    for content in ["csv", "gzip"] {
        as_marked(&typed(content, " # expect: content-mismatch"));
    }
}

#[test]
fn json_joined_by_line_ends_is_jsonl() {
    let split = "type: SplitJson, properties: {path: $.a}";
    let merge = r#"type: MergeContent, properties: {max_count: 9, separator: "\n"}"#;
    let refused = format!("{split} # expect: content-mismatch");
    says(&row(&[split, merge, &refused, split]), &["split it into lines first"]);
    as_marked(&row(&[split, merge, "type: SplitText", split]));
}

#[test]
fn a_misspelt_guard_or_word_gets_a_warning() {
    says(
        &row(&[&(set(r#"a: "${filenmae:replaceNull('')}""#) + " # expect: never-set")]),
        &["did you mean `filename`?"],
    );
    let route =
        r#"type: RouteOnAttribute, properties: {routes: {success: "${level:equals('hihg')}"}},
        drop: [unmatched]"#
            .replace('\n', "");
    says(
        &row(&[&set("level: high"), &(route + " # expect: unreachable")]),
        &["can only be `high`"],
    );
}

#[test]
fn a_promise_that_cannot_be_kept_gets_a_warning() {
    as_marked(&row(&[
        "type: UpdateAttribute, provides: {tenant: string} # expect: broken-promise",
    ]));
    as_marked(&row(&[&(set("n: ten") + ", provides: {n: int} # expect: broken-promise")]));
}
