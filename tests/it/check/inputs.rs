//! What a command reads besides the text of a flow: its file, `-p` and the environment.

use super::QUAKES;
use crate::support::{Output, Scratch};

/// A flow that declares `parameters` and sets `pairs`.
fn setting(parameters: &str, pairs: &str) -> String {
    format!(
        "version: 1
name: test
parameters: {{{parameters}}}
processors:
  read: {{type: GetFile, properties: {{directory: in}}}}
  s0: {{type: UpdateAttribute, properties: {{set: {{{pairs}}}}}}}
  end: {{type: Discard}}
connections: [{{from: read, to: s0}}, {{from: s0, to: end}}]
"
    )
}

#[test]
fn a_huge_file_is_not_read_to_its_end() {
    let scratch = Scratch::new();
    let file = std::fs::File::create(scratch.path().join("a.yaml")).unwrap();
    file.set_len(1 << 36).unwrap();
    let shown = scratch.run(["validate", "a.yaml"]).exits(1).stdout;
    assert!(shown.contains("larger than 16 MiB"), "{shown}");
}

#[test]
fn validate_reports_the_real_error_and_lists_what_it_could_not_check() {
    let parameters = "url: {type: secret, env: FLOWFILE_TEST_UNSET}, size: {type: int}";
    let body = setting(parameters, r#"x: "${filename:toUper()}""#);
    let scratch = Scratch::new();
    scratch.write("a.yaml", body.replace("Discard}", "Discard, batch: '#{size}'}"));
    let shown =
        Output::of(scratch.command().env_clear().args(["validate", "a.yaml"])).exits(1).stdout;
    assert!(shown.contains("did you mean `toUpper`?"), "{shown}");
    assert!(shown.contains("a.yaml: failed, 1 error\n"), "{shown}");
    assert!(shown.contains("until it runs: line 7: `batch` needs parameter `size`"), "{shown}");
}

#[test]
fn a_value_comes_from_the_first_source_that_has_one() {
    let scratch = Scratch::new();
    scratch.write("in/a.yaml", setting("p: {env: P, file: p.txt, default: D}", "x: '#{p}'"));
    let is = |value: &str, variable: Option<&str>, args: &[&str]| {
        let mut command = scratch.command();
        command.env_clear().envs(variable.map(|it| ("P", it))).args(["explain", "in/a.yaml"]);
        let shown = Output::of(command.args(args)).exits(0).stdout;
        assert!(shown.contains(&format!("set by s0 to `{value}`")), "{shown}");
    };
    is("D", None, &[]);
    scratch.write("in/p.txt", "F\r\n");
    is("F", None, &[]);
    scratch.write("in/p.txt", "\u{feff}F");
    is("F", None, &[]);
    is("E", Some("E"), &[]);
    is("a=b", Some("E"), &["-p", "p=a=b"]);
}

#[test]
fn a_secret_is_refused_in_an_open_field_and_never_shown() {
    let scratch = Scratch::new();
    let parameters = "key: {type: secret, default: hunter2, colour: red}, other: {type: secret}";
    scratch.write("a.yaml", setting(parameters, r##"x: "${filename:append(#{other})}""##));
    for format in ["human", "json", "github", "sarif"] {
        let output = scratch.run(["validate", "a.yaml", "-p", "other=hunter3", "--format", format]);
        let shown = format!("{:?}", output.exits(1));
        assert!(shown.contains("`other` is a secret") && !shown.contains("hunter"), "{shown}");
    }
}

#[test]
fn a_value_for_a_parameter_that_no_flow_has_is_wrong_usage() {
    let scratch = Scratch::new();
    scratch.write("a.yaml", setting("limit: {default: 1}", "x: '#{limit}'"));
    let output = scratch.run(["validate", "a.yaml", "-p", "limt=2"]).exits(2);
    assert!(output.stderr.contains("did you mean `limit`?"), "{output:?}");
    scratch.run(["validate", "a.yaml", "-p", "limit"]).exits(2);
}

#[test]
fn another_encoding_is_named() {
    let scratch = Scratch::new();
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let latin1 = [QUAKES.as_bytes(), b"# caf\xe9\n"].concat();
    for bytes in [utf16(&format!("\u{feff}{QUAKES}")), utf16(QUAKES), latin1] {
        scratch.write("a.yaml", bytes);
        let shown = scratch.run(["validate", "a.yaml"]).exits(1).stdout;
        assert!(shown.contains("as UTF-8") && shown.contains("1 error"), "{shown}");
    }
}
