//! What `validate` says of a script, and of the steps after one.

use std::fs::Permissions;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use serde_json::Value;

use super::{JSONL, numbered, prepared, record_flow, run};
use crate::routed::{FILES, flow, refused};
use crate::support::{Output, Scratch, repo};

const CODE: &str = "code: 'transform = print'";

fn step(properties: &str) -> String {
    format!("{{type: ExecutePython, properties: {{{properties}}}}}")
}

fn findings(scratch: &Scratch) -> Vec<Value> {
    let mut report = scratch.run(["validate", "--format", "json", "flow.yaml"]).json();
    serde_json::from_value(report["diagnostics"].take()).unwrap()
}

fn codes(scratch: &Scratch) -> Vec<String> {
    findings(scratch).iter().map(|it| it["code"].as_str().unwrap().into()).collect()
}

#[test]
fn properties_that_do_not_go_together_are_refused() {
    refused(&step("file: §none.py"), "none.py` cannot be read");
    refused(&step("timeout: 1s"), "either `file` or `code`");
    refused(&step(&format!("{CODE}, file: flow.yaml")), "either `file` or `code`");
    refused(&step(&format!("{CODE}, reader: {{format: csv}}")), "both `reader` and `writer`");
    refused(&step(&format!("{CODE}, env: {{A: §'${{filename}}'}}")), "set once for each worker");
    refused(&step(&format!("{CODE}, env: {{§a=b: c}}")), "cannot be the name of a variable");
    let convert = "reader: {format: csv}, writer: {format: csv, §fields: {a: int}}";
    refused(&format!("{{type: ConvertRecord, properties: {{{convert}}}}}"), "only the writer of");
}

#[test]
fn without_python_validate_says_what_it_could_not_check() {
    let scratch = prepared(&record_flow("", JSONL), "def transform(:", "");
    let mut command = scratch.command();
    command.args(["validate", "--deny-warnings", "flow.yaml"]).env("PATH", scratch.path());
    let said = Output::of(&mut command).exits(0).stdout;
    assert!(
        said.contains("the syntax of script.py, because there is no program `python3`"),
        "{said}"
    );
}

#[test]
fn validate_starts_no_program_but_an_installed_python() {
    for python in ["./python3", "./link/python3", "python3", "tool"] {
        let flow = record_flow("", &format!("{JSONL}, python: {python}"));
        let scratch = prepared(&flow, "transform = dict", "");
        for name in ["python3", "bin/tool", "link/other"] {
            let file = scratch.write(name, "#!/bin/sh\n: > ran");
            std::fs::set_permissions(file, Permissions::from_mode(0o755)).unwrap();
        }
        symlink("../python3", scratch.path().join("link/python3")).unwrap();
        let mut command = scratch.command();
        command.env("PATH", format!(".:{}/bin", scratch.path().display()));
        let said = Output::of(command.args(["validate", "flow.yaml"])).exits(0).stdout;
        assert!(said.contains("the syntax of script.py") && said.contains("no other"), "{said}");
        assert!(!scratch.has("ran"), "{python}");
    }
}

#[test]
#[ignore = "needs Python"]
fn validate_follows_a_virtual_environment_to_its_python_and_uses_nothing_of_it() {
    let flow = record_flow("", &format!("{JSONL}, python: .venv/bin/python"));
    let scratch = prepared(&flow, "def transform(:", "");
    let mut venv = Command::new("python3");
    Output::of(venv.args(["-m", "venv", "--without-pip", ".venv"]).current_dir(scratch.path()))
        .exits(0);
    scratch.write(".venv/pyvenv.cfg", "home = other/bin");
    for minor in 9..20 {
        scratch.write(&format!("other/lib/python3.{minor}/os.py"), "");
    }
    let said = scratch.run(["validate", "flow.yaml"]).exits(1);
    assert!(said.stdout.contains("has a syntax error at line 1"), "{}", said.stdout);
}

#[test]
#[ignore = "needs Python"]
fn a_mistake_in_a_script_is_found_and_none_of_it_runs() {
    let cases = [
        ("def transform(r):\n  return (", "script.py has a syntax error at line 3"),
        ("def transform(r): pass\nreturn", "at line 3: 'return' outside function"),
        ("def transform(r): pass\n\0", "null bytes"),
        ("def transfrom(r):\n  transform = 1", "script.py defines no function `transform`"),
        ("from os.path import *", ""),
        ("from json import loads as transform", ""),
        ("def make():\n  global transform\n  transform = print\nmake()", ""),
        ("globals()['transform'] = print", ""),
    ];
    for (script, words) in cases {
        let scratch = prepared(&record_flow("", JSONL), &format!("open('ran', 'w')\n{script}"), "");
        for module in ["ast.py", "json.py", "sitecustomize.py"] {
            scratch.write(module, "open('ran', 'w')");
        }
        let found = findings(&scratch);
        assert_eq!(found.len(), usize::from(!words.is_empty()), "{script}: {found:#?}");
        assert!(
            found.iter().all(|it| it["message"].as_str().unwrap().contains(words)),
            "{found:#?}"
        );
        assert!(!scratch.has("ran"));
    }
}

#[test]
#[ignore = "needs Python"]
fn code_is_taken_as_written_and_its_mistakes_are_shown_in_the_flow() {
    let with_line = |line: &str| {
        let step = format!(
            "\n    type: ExecutePython\n    properties:\n      env: {{P: '#{{p}}'}}\n      code: |
        def transform(flowfile):\n          n = 5\n          {line}"
        );
        let body = flow(FILES, &step, &[("success", "${a:replaceNull('')}")]);
        prepared(&format!("parameters: {{p: {{type: string, default: x}}}}\n{body}"), "", "")
    };
    let scratch = with_line("flowfile.attributes['a'] = f'${n} #{n} ' + '#{p}'");
    let [warning] = &findings(&scratch)[..] else { panic!("{:#?}", findings(&scratch)) };
    assert_eq!((&warning["severity"], &warning["line"]), (&"warning".into(), &13.into()));
    scratch.once().exits(0);
    assert_eq!(scratch.lines("out/success"), ["$5 #5 #{p}"]);
    let [error] = &findings(&with_line("n = = 1"))[..] else { panic!() };
    assert_eq!(error["line"], 13);
}

#[test]
#[ignore = "needs Python"]
fn a_script_runs_as_editors_save_it() {
    let scripts: [&[u8]; 3] = [
        b"\xef\xbb\xbfdef transform(r):\r\n\treturn {'n': len('\xc3\xa9')}\r\n",
        b"# -*- coding: latin-1 -*-\ndef transform(r): return {'n': len('\xe9')}",
        b"import dataclasses\n@dataclasses.dataclass\nclass A:\n  n: 'int'\n\
          def transform(r, cache={}): return vars(A(1))\nif __name__ == '__main__': 1 / 0",
    ];
    for script in scripts {
        let scratch = prepared(&record_flow("", JSONL), "", numbered([0]));
        scratch.write("script.py", script);
        scratch.once().exits(0);
        assert_eq!(scratch.read("out/good"), numbered([1]));
    }
    assert_eq!(run(JSONL, "transform = dict", numbered([0])).read("out/good"), numbered([0]));
}

/// The codes of the findings where `make`, `script` and `after` are wired as `more` adds.
fn codes_after(script: &str, after: &str, more: &str) -> Vec<String> {
    codes(&Scratch::with_flow(&format!(
        "processors:
  make: {{type: GenerateFlowFile, properties: {{attributes: {{kind: a, n: 1}}}}}}
  script: {script}
  after: {after}
{more}connections:
  - {{from: make, to: script}}
  - {{from: script, to: after}}
{}",
        if more.is_empty() { "" } else { "  - {from: other, to: after}" }
    )))
}

#[test]
fn the_checker_assumes_nothing_that_a_script_can_make_untrue() {
    let script = step(CODE);
    let needs = |attributes: &str| format!("{{type: Discard, requires: {{{attributes}}}}}");
    assert_eq!(codes_after(&script, &needs("n: int, kind: string, new: 'string?'"), ""), [""; 0]);
    assert_eq!(codes_after(&script, &needs("new: string"), ""), ["maybe-missing-attribute"]);
    assert_eq!(codes_after(&script, &needs("kind: [a]"), ""), ["type-mismatch"]);
    let other = "  other: {type: GenerateFlowFile, properties: {attributes: {new: 1}}}\n";
    assert_eq!(codes_after(&script, &needs("new: 'int?'"), other), ["type-mismatch"]);
}

#[test]
fn only_the_writers_fields_are_known_after_a_script() {
    let script = |fields: &str| {
        let reader = "reader: {format: jsonl, fields: {qty: int}}";
        step(&format!("{CODE}, {reader}, writer: {{format: jsonl, fields: {{{fields}}}}}"))
    };
    let after = format!(
        "{{type: RouteRecord, properties: {{{JSONL}, routes: {{a: '${{.qty:gt(1)}}'}}}}, drop: [a, unmatched]}}"
    );
    assert_eq!(codes_after(&script(""), &after, ""), ["type-mismatch"]);
    assert_eq!(codes_after(&script("qty: 'int?'"), &after, ""), ["missing-field"]);
    assert_eq!(codes_after(&script("qty: int"), &after, ""), [""; 0]);
}

#[test]
#[ignore = "needs Python"]
fn the_flows_in_the_manual_are_valid() {
    let page = std::fs::read_to_string(repo("docs/python.md")).unwrap();
    let scratch = Scratch::new();
    for block in page.split("```").skip(1).step_by(2) {
        let text = block.split_once('\n').unwrap().1;
        if let Some(name) = text.lines().next().unwrap().strip_prefix("# ") {
            scratch.write(name, text);
        }
    }
    let said = scratch.run(["validate", "--deny-warnings", "."]).exits(0).stdout;
    assert_eq!(said.matches(": ok\n").count(), 2, "{said}");
}
