//! What is past a limit is refused, and what is below it is checked.

use super::{QUAKES, as_marked, flow, row, says, validated};

#[track_caller]
fn is_too_large(text: &str, words: &str) {
    let report = validated(text);
    let [finding] = report.diagnostics() else { panic!("{}", report.render(false)) };
    assert_eq!(finding.code.name(), "too-large");
    assert!(finding.message.contains(words), "{}", finding.message);
}

#[test]
fn deep_nesting_is_refused() {
    for opener in ["[", "{a: ", "- ", "? "] {
        is_too_large(&opener.repeat(100_000), "more than 64 deep");
    }
    let chain: String = (0..100).map(|n| format!("a{}: &a{} [*a{n}]\n", n + 1, n + 1)).collect();
    is_too_large(&format!("a0: &a0 x\n{chain}"), "more than 64 deep");
}

#[test]
fn an_alias_bomb_is_refused_before_it_is_expanded() {
    let level = |n: usize| format!("a{0}: &a{0} [{1}]\n", n + 1, format!("*a{n},").repeat(9));
    is_too_large(&format!("a0: &a0 x\n{}", (0..30).map(level).collect::<String>()), "values");
    let wide = format!("a: &a {}\nb: [{}]", "x".repeat(50_000), "*a,".repeat(1_000));
    is_too_large(&wide, "larger than 32 MiB");
}

#[test]
fn a_parameter_cannot_blow_a_flow_up() {
    let parameters = format!("parameters:\n  big: {{default: {}}}", "x".repeat(100_000));
    let text = QUAKES.replace("parameters:", &parameters);
    is_too_large(&format!("{text}description: '{}'", "#{big}".repeat(1_000)), "64 MiB");
}

#[test]
fn a_regular_expression_is_weighed_before_it_is_compiled() {
    let step = |pattern| {
        format!("type: ExtractText, drop: [unmatched], properties: {{pattern: '{pattern}'}}")
    };
    as_marked(&row(&[&step(r"\w{1,200}[a-z]{5000}")]));
    for heavy in [r"\w{1000}", "((a{1000}){1000}){1000}"] {
        says(&row(&[&(step(heavy) + " # expect: bad-value")]), &["too large a regular expression"]);
    }
}

#[test]
fn a_finding_on_a_very_long_line_has_its_place_but_not_the_line() {
    let long = format!("{{name: {}, from: rout, to: save}}", "x".repeat(20_000));
    let text = QUAKES.replace("{from: route.strong, to: save}", &long);
    let shown = validated(&text).render(false);
    assert!(shown.contains("flow.yaml:35:20020") && shown.len() < 200, "{shown}");
}

#[test]
fn the_number_of_findings_is_bounded_and_says_so() {
    let keys: String = (0..5_000).map(|n| format!("key{n}: 1\n")).collect();
    let report = validated(&format!("{QUAKES}{keys}"));
    assert_eq!(report.diagnostics().len(), 200);
    assert_eq!(report.diagnostics()[199].notes, ["only 200 findings are shown for a file"]);
}

#[test]
fn a_long_row_is_checked_and_its_path_cut_short() {
    let mut steps = vec!["type: UpdateAttribute"; 3_000];
    steps.push("type: UpdateAttribute, requires: {x: int}");
    let shown = validated(&flow(&row(&steps))).render(false);
    assert!(shown.contains("read -> s0 -> s1 -> s2 -> s3 -> ... -> s2995 -> "), "{shown}");
}
