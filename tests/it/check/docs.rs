//! The manual's examples run, and the generated files are up to date.

use std::process::Command;

use flowfile::check::{check, flow_files};
use flowfile::flow::{Code, Mode, Options, Source};
use flowfile::processors::registry;

use super::QUAKES;
use crate::support::{Output, Scratch, case, flowfile, repo};

fn read(file: &str) -> String {
    std::fs::read_to_string(repo(file)).unwrap().replace("\r\n", "\n")
}

/// The code blocks of a page that are in `language`.
fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    let all = page.split("```").skip(1).step_by(2);
    all.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

fn file_name(block: &str) -> &str {
    block.lines().next().unwrap().strip_prefix("# ").unwrap()
}

#[test]
fn the_schema_and_the_reference_are_up_to_date() {
    let generated = [
        ("schema", "schemas/flow.schema.json"),
        ("schema --tests", "schemas/test.schema.json"),
        ("processors --markdown", "docs/processors.md"),
    ];
    for (command, file) in generated {
        let fresh = Output::of(flowfile().args(command.split(' '))).exits(0).stdout;
        assert!(fresh == read(file), "{file} is stale; run `cargo run -q -- {command} > {file}`");
    }
}

/// A YAML block starts with its file's name. A flow that no session finds fault with must be clean.
#[test]
fn each_session_in_the_manual_prints_what_it_shows() {
    let pages = ["language", "ci", "records", "sub-flows", "state"];
    for page in pages.map(|page| read(&format!("docs/{page}.md"))) {
        let (scratch, sessions) = (Scratch::new(), blocks(&page, "console"));
        for block in blocks(&page, "yaml") {
            scratch.write(file_name(block), block);
        }
        for name in blocks(&page, "yaml").into_iter().map(file_name) {
            let is_shown = sessions.iter().any(|it| it.contains("validate") && it.contains(name));
            if name.ends_with(".test.yaml") {
                scratch.run(["test", name]).exits(0);
            } else if !is_shown && !name.starts_with('.') && !name.ends_with(".params.yaml") {
                scratch.run(["validate", "--deny-warnings", name]).exits(0);
            }
        }
        assert!(!blocks(&page, "yaml").is_empty());
        assert_eq!(sessions.len(), page.matches("```console").count());
        for session in sessions {
            let (command, shown) = session.split_once('\n').unwrap();
            let args = command.strip_prefix("$ flowfile ").unwrap().split(' ');
            assert_eq!(scratch.run(args).stdout, shown, "{command}");
        }
    }
}

#[test]
fn the_commands_for_ci_pass_a_clean_flow_and_fail_on_a_warning() {
    let (page, scratch) = (read("docs/ci.md"), Scratch::new());
    let lines = ["sh", "yaml"].into_iter().flat_map(|it| blocks(&page, it)).flat_map(str::lines);
    let commands: Vec<_> = lines.filter_map(|it| Some(&it[it.find("validate --")?..])).collect();
    assert_eq!(commands.len(), 3);
    for (text, status) in [(QUAKES, 0), (&QUAKES.replace(", type: quake", ""), 1)] {
        scratch.write("flows/a.yaml", text);
        for command in &commands {
            scratch.run(command.split(' ')).exits(status);
        }
    }
}

#[test]
fn the_manual_lists_every_code_and_key() {
    let page = read("docs/language.md");
    for code in Code::ALL.iter().filter(|code| **code != Code::Unchecked) {
        let row = format!("| `{code}` | {} |", code.meaning());
        assert!(page.contains(&row), "docs/language.md lacks {row}");
    }
    let schema: serde_json::Value = read("schemas/flow.schema.json").parse().unwrap();
    let parts =
        ["Processor", "Connection", "Parameter", "Type"].map(|it| &schema["definitions"][it]);
    for part in parts.into_iter().chain([&schema]) {
        for key in part["properties"].as_object().unwrap().keys() {
            assert!(page.contains(&format!("`{key}`")), "docs/language.md lacks `{key}`");
        }
    }
}

#[test]
#[ignore = "needs Python's jsonschema and PyYAML"]
fn an_independent_validator_accepts_each_valid_flow_and_no_misspelt_key() {
    let mut files = flow_files(&case("validate")).unwrap();
    let options = Options::new(Mode::Validate);
    files.retain(|file| !check(Source::read(file), &options, &registry()).has_errors());
    for folder in [repo("flows"), case("flows"), case("flows/parts"), case("shapes")] {
        files.extend(flow_files(&folder).unwrap());
    }
    files.push(repo("src/check/tests/quakes.yaml"));
    Output::of(flowfile().args(["validate", "--deny-warnings"]).arg(case("shapes"))).exits(0);
    let script = [repo("tests/it/check/schema.py"), repo("schemas/flow.schema.json")];
    Output::of(Command::new("python3").args(script).args(files)).exits(0);
}
