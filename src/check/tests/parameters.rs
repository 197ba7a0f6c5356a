//! Parameters and secrets.

use crate::builtin::registry;
use crate::check::{CheckedFlow, check};
use crate::flow::{Options, Source};

use super::{as_marked, flow, passed, row, says, type_at_end, validated, value_at_end};

/// A body that declares `parameters` and sets `pairs`.
fn setting(parameters: &str, pairs: &str) -> String {
    let (pairs, mark) = pairs.split_at(pairs.find(" # expect").unwrap_or(pairs.len()));
    let step = format!("type: UpdateAttribute, properties: {{set: {{{pairs}}}}}{mark}");
    format!("\nparameters: {{{parameters}}}{}", row(&[&step]))
}

#[track_caller]
fn with_value(body: &str, value: &str) -> CheckedFlow {
    let options = Options { parameters: [("p".into(), value.into())].into(), ..Options::default() };
    let report = check(Source::new("flow.yaml", &flow(body)), &options, &registry());
    assert!(report.diagnostics().is_empty(), "{}", report.render(false));
    report.into_flow().unwrap()
}

#[test]
fn a_value_is_never_parsed_as_yaml_an_expression_or_a_parameter() {
    let value = "a\"b' #c \\d\n- e: ${filename} #{p} $1";
    let flow = with_value(&setting("p: {}", r##"x: "#{p}", y: "<#{p}>""##), value);
    assert_eq!(value_at_end(&flow, "x"), value);
    assert_eq!(value_at_end(&flow, "y"), format!("<{value}>"));
}

#[test]
fn a_comment_a_group_and_a_count_are_no_parameters() {
    let replace =
        r"type: ReplaceText, properties: {pattern: '(a)#{2}', replacement: '$1 ##{kept}'}";
    as_marked(&format!("\n# uses #{{unset}} and ${{HOME}}\n#{{unset}}{}", row(&[replace])));
    assert_eq!(value_at_end(&passed(&setting("", "x: '##{kept}'")), "x"), "#{kept}");
}

#[test]
fn a_parameter_is_a_typed_literal_and_fills_a_field_of_any_type() {
    let body = setting("p: {type: int}", r##"x: "#{p}", y: "${fileSize:plus(#{p})}""##);
    let flow =
        with_value(&body.replace("UpdateAttribute,", "UpdateAttribute, batch: '#{p}',"), "7");
    assert_eq!(flow.processors()[1].batch, Some(7));
    assert_eq!(["x", "y"].map(|name| type_at_end(&flow, name).unwrap()), ["int", "int"]);
    as_marked(&setting("p: {default: a}", r#"y: "${fileSize:gt(#{p})}" # expect: type-mismatch"#));
}

#[test]
fn a_mistake_with_a_parameter_is_one_finding() {
    let misspelt = "x: '#{limti}' # expect: unknown-parameter";
    says(&setting("limit: {default: 1}", misspelt), &["did you mean `limit`?"]);
    let marked = |body: String, code| body.replace("\nproc", &format!(" # expect: {code}\nproc"));
    as_marked(&marked(setting("p: {type: int, default: ten}", "x: '#{p}'"), "bad-value"));
    as_marked(&marked(setting("p: {default: 1}", "x: 1"), "unused"));
}

#[test]
fn a_parameter_that_yaml_takes_for_a_comment_is_named() {
    for written in ["\n      directory: #{p}", "\n      directory: in #{p}", " {directory: #{p}}"] {
        let read =
            format!("\n    type: GetFile\n    properties:{written} # expect: unquoted-parameter");
        let body = row(&[]).replace(" {type: GetFile, properties: {directory: in}}", &read);
        says(&format!("\nparameters: {{p: {{default: a}}}}{body}"), &["`#{p}` needs quotes"]);
    }
}

#[test]
fn a_flow_cannot_run_without_a_value_for_each_parameter() {
    let body = setting("p: {env: FLOWFILE_TEST_UNSET}", "x: '#{p}'");
    assert!(as_marked(&body).into_flow().is_none());
    let report = check(Source::new("flow.yaml", &flow(&body)), &Options::default(), &registry());
    let [finding] = report.diagnostics() else { panic!("{}", report.render(false)) };
    assert_eq!(finding.code.name(), "missing-parameter");
    assert_eq!(finding.help.as_deref(), Some("pass `-p p=VALUE`, or set `FLOWFILE_TEST_UNSET`"));
}

#[test]
fn a_slip_in_the_declaration_of_a_secret_does_not_show_it() {
    for keys in ["type: secert, default", "tpye: secret, default", "type: secret, value"] {
        let shown =
            validated(&flow(&setting(&format!("p: {{{keys}: hunter2}}"), "x: 1"))).render(false);
        assert!(shown.contains("*******") && !shown.contains("hunter"), "{shown}");
    }
}
