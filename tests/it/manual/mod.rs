//! The tutorial, and the pages on testing and extending, do what they show.

mod connectors;
mod count_words;
mod mask_field;
mod put_journal;
mod record_step;
mod send_line;

use std::path::Path;
use std::process::Command;

use flowfile::check::check;
use flowfile::engine::{Engine, Settings};
use flowfile::flow::{Options, Source};

use crate::support::{Output, Scratch, repo};

fn page(name: &str) -> String {
    std::fs::read_to_string(repo("docs").join(name)).unwrap().replace("\r\n", "\n")
}

/// The language and text of each code block.
fn blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'))
}

/// Saves each YAML block under the name in its first line, and types each command into a shell.
fn follow(name: &str) {
    let (page, scratch) = (page(name), Scratch::new());
    let binaries = Path::new(env!("CARGO_BIN_EXE_flowfile")).parent().unwrap();
    let path = format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap());
    let duration = regex::Regex::new("after [0-9.]+ s").unwrap();
    let mut typed = 0;
    for (language, text) in blocks(&page) {
        if language == "yaml" {
            scratch.write(text.lines().next().unwrap().strip_prefix("# ").unwrap(), text);
        }
        let session = format!("\n{}", if language == "console" { text } else { "" });
        for step in session.split("\n$ ").skip(1) {
            let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
            let mut shell = Command::new("sh");
            shell.args(["-c", &format!("exec 2>&1; {command}")]);
            let printed = Output::of(shell.current_dir(scratch.path()).env("PATH", &path)).stdout;
            let [printed, shown] = [&*printed, shown].map(|it| duration.replace(it.trim_end(), ""));
            assert_eq!(printed, shown, "{name}: {command}");
            typed += 1;
        }
    }
    assert!(typed > 0);
}

#[test]
fn the_tutorial_prints_what_it_shows() {
    follow("tutorial.md");
}

#[test]
fn the_page_on_testing_prints_what_it_shows_and_lists_every_key() {
    follow("testing.md");
    let text = std::fs::read_to_string(repo("schemas/test.schema.json")).unwrap();
    let (schema, page): (serde_json::Value, _) = (text.parse().unwrap(), page("testing.md"));
    for part in schema["definitions"].as_object().unwrap().values().chain([&schema]) {
        for key in part["properties"].as_object().unwrap().keys() {
            assert!(page.contains(&format!("| `{key}` |")), "docs/testing.md lacks `{key}`");
        }
    }
}

#[test]
fn the_page_on_extending_shows_the_tested_files_and_its_transform_runs() {
    let page = page("extending.md");
    let block = |wanted| blocks(&page).find(|(language, _)| *language == wanted).unwrap().1;
    for name in ["count_words", "mask_field", "send_line", "put_journal"] {
        let file = std::fs::read_to_string(repo(&format!("tests/it/manual/{name}.rs"))).unwrap();
        assert!(page.contains(&format!("```rust\n{}```", file.replace("\r\n", "\n"))), "{name}");
    }
    assert!(page.contains(record_step::FLOW));

    let scratch = Scratch::new();
    for (name, text) in [("long", "one two\nthree four"), ("short", "one"), ("blank", " \n")] {
        scratch.write(&format!("inbox/{name}"), text);
    }
    let registry = flowfile::processors::registry().with::<count_words::CountWords>();
    let checked = |text: &str| {
        check(Source::new(scratch.path().join("words.yaml"), text), &Options::default(), &registry)
    };
    assert!(checked(&block("yaml").replace("${words", "${word")).has_errors());
    let mut settings = Settings::default();
    (settings.data_dir, settings.once) = (scratch.path().join("store"), true);
    Engine::open(checked(block("yaml")).into_flow(), &settings).unwrap().run().unwrap();
    assert_eq!(scratch.read("out/4/long"), "one two\nthree four");
    assert_eq!(scratch.read("out/1/short"), "one");
    assert_eq!(scratch.path().join("out").read_dir().unwrap().count(), 2);
}
