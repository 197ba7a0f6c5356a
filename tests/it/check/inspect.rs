//! `explain`, `graph`, `processors` and `completions`.

use super::QUAKES;
use crate::support::{Output, Scratch};

fn on(text: &str, command: &str, args: &[&str]) -> Output {
    let scratch = Scratch::new();
    scratch.write("a.yaml", text);
    scratch.run([command, "a.yaml"].iter().chain(args))
}

/// The lines of the section under `heading`, with single spaces.
fn section(output: &Output, heading: &str) -> Vec<String> {
    let found = output.stdout.split("\n\n").find(|section| section.starts_with(heading));
    let lines = found.unwrap_or_else(|| panic!("no {heading:?} in {output:#?}")).lines().skip(1);
    lines.map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

#[test]
fn explain_says_what_is_on_a_connection_and_who_set_it() {
    let output = on(QUAKES, "explain", &[]).exits(0);
    assert_eq!(section(&output, "read.success -> split")[0], "content: unknown");
    let lines = section(&output, "extract.success -> route (type quake)");
    assert_eq!(lines[..2], ["content: json", "uuid uuid always built in"]);
    assert_eq!(
        lines[lines.len() - 4..],
        [
            "fragment.count int always set by split",
            "quake.id string always set by extract",
            "magnitude decimal always set by extract",
            "place string? maybe set by extract",
        ]
    );
}

#[test]
fn explain_shows_every_way_out_of_one_processor() {
    let output = on(QUAKES, "explain", &["route"]).exits(0);
    let headings = output.stdout.lines().filter(|line| line.starts_with(char::is_alphabetic));
    assert_eq!(
        headings.collect::<Vec<_>>(),
        [
            "route: RouteOnAttribute",
            "extract.success -> route",
            "route.strong -> save",
            "route.unmatched (dropped)",
            "route.failure (kept as dead letters)",
        ]
    );
    assert_eq!(section(&output, "route:"), ["requires magnitude: decimal"]);
    assert!(on(QUAKES, "explain", &["ruote"]).exits(2).stderr.contains("did you mean `route`?"));
}

#[test]
fn explain_fails_on_an_unmet_need_but_still_shows_the_flow() {
    let output = on(&QUAKES.replace("${quake.id}", "${nope}"), "explain", &[]).exits(1);
    assert!(output.stderr.contains("missing-attribute") && output.stdout.contains("-> save"));
    assert_eq!(on(&QUAKES.replace("SplitJson", "Nope"), "explain", &[]).exits(1).stdout, "");
}

#[test]
fn each_diagram_has_the_types_on_its_edges() {
    let edges = [
        (
            "mermaid",
            r#"n2 -->|"quake (json)<br>quake.id: string<br>magnitude: decimal<br>place: string?"| n3"#,
        ),
        ("dot", r#"n2 -> n3 [label=" quake (json)\l quake.id: string\l magnitude: decimal\l"#),
        ("svg", r#"class="attribute">magnitude: decimal</text>"#),
    ];
    for (format, edge) in edges {
        let diagram = on(QUAKES, "graph", &["--format", format]).exits(0).stdout;
        assert!(diagram.contains(edge), "{diagram}");
    }
}

#[test]
fn a_name_stays_text_in_each_diagram() {
    let text = QUAKES.replace("save", r#"'<i>"&\'"#);
    let names = [
        ("mermaid", "<b>#60;i#62;#34;#38;#92;</b>"),
        ("dot", r#"label="<i>\"&amp;\\\nPutFile""#),
        ("svg", r#">&lt;i&gt;"&amp;\</text>"#),
    ];
    for (format, name) in names {
        let diagram = on(&text, "graph", &["--format", format]).exits(0).stdout;
        assert!(diagram.contains(name), "{diagram}");
    }
}

#[test]
fn processors_lists_every_type_and_describes_one() {
    let scratch = Scratch::new();
    let list = scratch.run(["processors"]).exits(0).stdout;
    let schema = scratch.run(["schema"]).exits(0).json();
    for block in ["Processor", "Service"] {
        let kinds = schema["definitions"][block]["properties"]["type"]["anyOf"].as_array().unwrap();
        for name in kinds.iter().filter_map(|kind| kind["const"].as_str()) {
            assert!(list.lines().any(|line| line.starts_with(&format!("{name} "))), "{list}");
        }
    }
    let entry = scratch.run(["processors", "PutFile"]).exits(0).stdout;
    assert!(entry.contains("directory (path template; required)"), "{entry}");
    assert!(entry.contains("`append`; default `fail`)"), "{entry}");
    assert!(scratch.run(["processors", "putfile"]).exits(2).stderr.contains("mean `PutFile`?"));
}

#[test]
fn completions_know_the_options() {
    for shell in ["bash", "zsh", "fish"] {
        let script = Scratch::new().run(["completions", shell]).exits(0).stdout;
        assert!(script.contains("deny-warnings") && script.contains("sarif"), "{shell}");
    }
}
