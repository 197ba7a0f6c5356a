//! `flowfile eval`.

use std::fs::File;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Output, Scratch, case, flowfile, json_lines, repo};

fn eval(args: &[&str]) -> Output {
    Output::of(flowfile().arg("eval").args(args))
}

fn answers(questions: &Path) -> Vec<Value> {
    let input = File::open(questions).unwrap();
    json_lines(&Output::of(flowfile().args(["eval", "--jsonl"]).stdin(input)).exits(0).stdout)
}

#[test]
fn each_case_gets_the_result_that_nifi_gave() {
    let path = case("expressions.jsonl");
    let (cases, answers) = (json_lines(&std::fs::read_to_string(&path).unwrap()), answers(&path));
    assert!(!cases.is_empty());
    assert_eq!(answers.len(), cases.len());
    for (case, answer) in cases.iter().zip(answers) {
        assert_eq!(answer["value"], case["value"], "{case} gave {answer}");
        assert_eq!(answer["error"].is_string(), case["error"] == true, "{case} gave {answer}");
    }
}

#[test]
fn a_bad_line_gets_an_error_and_the_rest_go_on() {
    let scratch = Scratch::new();
    let input =
        b"\xef\xbb\xbf{\"expr\": \"a\"}\r\n\nnot \xff\n{\"expr\": \"${a:isNull()}\", \"attrs\": {\"a\": null}}";
    let answers = answers(&scratch.write("in.jsonl", input));
    assert_eq!(answers.len(), 3);
    assert_eq!([&answers[0], &answers[2]], [&json!({"value": "a"}), &json!({"value": "true"})]);
    assert!(answers[1]["error"].as_str().unwrap().starts_with("input line 3 is not"));
}

#[test]
fn an_expression_reads_the_attributes_given() {
    let output = eval(&["${a:toUpper()} ${n:plus(1)}", "--attr", "a=x=y", "--attr", "n=1"]);
    assert_eq!(output.exits(0).stdout, "X=Y 2\n");
}

#[test]
fn the_rules_are_strict_unless_lenient_ones_are_asked_for() {
    assert_eq!(eval(&["x${a}"]).exits(1).stderr, "error: there is no attribute \"a\"\n");
    assert_eq!(eval(&["x${a}", "--lenient"]).exits(0).stdout, "x\n");
}

#[test]
fn the_environment_is_not_read() {
    let mut command = flowfile();
    command.args(["eval", "--lenient", "${WORD}${literal(0):format('HH z')}"]);
    let output = Output::of(command.env("WORD", "hidden").env("TZ", "Asia/Seoul"));
    assert_eq!(output.exits(0).stdout, "00 UTC\n");
}

#[test]
fn each_run_draws_another_uuid() {
    assert_ne!(eval(&["${UUID()}"]).exits(0).stdout, eval(&["${UUID()}"]).exits(0).stdout);
}

#[test]
fn a_mistake_is_shown_in_its_place() {
    let expected = "\
error: there is no function `toUper`
  |
1 | é ${a:toUper()}
  |       ^^^^^^
  |
  = help: did you mean `toUpper`?
";
    assert_eq!(eval(&["é ${a:toUper()}"]).exits(1).stderr, expected);
}

#[test]
fn wrong_usage_exits_with_2() {
    for args in [&[][..], &["x", "--jsonl"], &["x", "--attr", "a"], &["--jsonl", "--attr", "a=1"]] {
        eval(args).exits(2);
    }
}

fn manual() -> String {
    std::fs::read_to_string(repo("docs/expressions.md")).unwrap()
}

#[test]
fn the_manual_ends_with_the_list_of_functions() {
    let (manual, tables) = (manual(), eval(&["--functions"]).exits(0).stdout);
    let heading = tables.lines().next().unwrap();
    let (prose, listed) = manual.split_at(manual.find(heading).unwrap());
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(repo("docs/expressions.md"), [prose, &tables].concat()).unwrap();
    } else {
        assert!(listed == tables, "docs/expressions.md is stale: run this with UPDATE_DOCS=1");
    }
}

#[test]
fn the_manuals_commands_print_what_it_shows() {
    let manual = manual();
    let blocks = manual.split("```console").skip(1).map(|rest| rest.split_once("\n```").unwrap().0);
    let sessions: Vec<_> = blocks.flat_map(|block| block.split("\n$ ").skip(1)).collect();
    assert!(!sessions.is_empty());
    for session in sessions {
        let (command, shown) = session.split_once('\n').unwrap();
        let script = format!(r#"flowfile() {{ "$0" "$@" 2>&1; }}; {command}"#);
        let mut shell = Command::new("sh");
        let output = Output::of(shell.args(["-c", &script]).arg(flowfile().get_program()));
        assert_eq!(output.stdout.trim_end(), shown, "{command}");
    }
}
