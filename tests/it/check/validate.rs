//! The `validate` command: its arguments, its formats and its exit status.

use serde_json::json;

use super::QUAKES;
use crate::support::Scratch;

fn with_slip(name: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write(name, QUAKES.replace("${magnitude", "${magnitud"));
    scratch
}

#[test]
fn json_has_a_record_for_each_finding() {
    let output = with_slip("a.yaml").run(["validate", "a.yaml", "--format", "json"]).exits(1);
    let finding = json!({
        "severity": "error",
        "code": "missing-attribute",
        "message": "`route` reads `magnitud`, which is never there; \
                    it is missing on the path read -> split -> extract -> route",
        "file": "a.yaml",
        "line": 25,
        "column": 27,
        "end_column": 35,
        "help": "did you mean `magnitude`?",
        "related": [{"message": "`magnitude` is set here", "file": "a.yaml", "line": 20, "column": 36}],
    });
    assert_eq!(output.json(), json!({"diagnostics": [finding], "unchecked": []}));
}

#[test]
fn github_gets_one_escaped_command_for_each_finding() {
    let output = with_slip("a,b%.yaml").run(["validate", ".", "--format", "github"]).exits(1);
    let command = "::error file=a%2Cb%25.yaml,line=25,col=27,endColumn=35,title=missing-attribute::\
        `route` reads `magnitud`, which is never there%0A\
        note: it is missing on the path read -> split -> extract -> route%0A\
        line 20: `magnitude` is set here%0Ahelp: did you mean `magnitude`?";
    assert_eq!(output.stdout, format!("{command}\n./a,b%.yaml: failed, 1 error\n"));
}

#[test]
fn sarif_places_each_result_and_names_its_rule() {
    let output = with_slip("my flows/é.yaml").run(["validate", "my flows", "--format", "sarif"]);
    let log = output.exits(1).json();
    let (run, result) = (&log["runs"][0], &log["runs"][0]["results"][0]);
    let place = json!({
        "artifactLocation": {"uri": "my%20flows/%C3%A9.yaml"},
        "region": {"startLine": 25, "startColumn": 27, "endColumn": 35},
    });
    assert_eq!(result["locations"], json!([{"physicalLocation": place}]));
    assert_eq!((&log["version"], &result["level"]), (&json!("2.1.0"), &json!("error")));
    let rules = run["tool"]["driver"]["rules"].as_array().unwrap();
    assert!(rules.iter().any(|rule| rule["id"] == result["ruleId"]));
}

#[test]
fn a_warning_fails_only_when_it_is_denied() {
    let scratch = Scratch::new();
    scratch.write("a.yaml", QUAKES.replace(", type: quake", ""));
    for format in ["human", "json", "github", "sarif"] {
        let args = ["validate", "a.yaml", "--format", format];
        assert!(scratch.run(args).exits(0).stdout.contains("checks nothing"));
        scratch.run(args.into_iter().chain(["--deny-warnings"])).exits(1);
    }
}

#[test]
fn a_folder_stands_for_its_flows_but_not_its_tests() {
    let scratch = Scratch::new();
    scratch.write("flows/a.yaml", QUAKES);
    scratch.write("flows/b.yml", QUAKES.replace("name: quakes", "name: other"));
    for other in ["a.test.yaml", ".hidden.yaml", "notes.txt", "data/c.yaml"] {
        scratch.write(&format!("flows/{other}"), "no: flow");
    }
    let output = scratch.run(["validate", "flows", "./flows/a.yaml"]).exits(0);
    assert_eq!(output.stdout, "flows/a.yaml: ok\nflows/b.yml: ok\n");
}

#[test]
fn two_flows_cannot_have_one_name() {
    let scratch = Scratch::new();
    scratch.write("a.yaml", QUAKES);
    scratch.write("b.yaml", QUAKES);
    let shown = scratch.run(["validate", "a.yaml", "b.yaml"]).exits(1).stdout;
    assert!(shown.contains("`a.yaml` also has a flow named `quakes`\n --> b.yaml:2:7"), "{shown}");
}

#[test]
fn what_cannot_be_read_is_a_finding_and_the_rest_is_still_checked() {
    let scratch = Scratch::new();
    scratch.write("a.yaml", QUAKES);
    scratch.write("empty/notes.txt", "");
    let shown = scratch.run(["validate", "gone.yaml", "empty", "a.yaml"]).exits(1).stdout;
    for words in ["`gone.yaml` cannot be read", "`empty` holds no `*.yaml` flow", "a.yaml: ok"] {
        assert!(shown.contains(words), "{shown}");
    }
    scratch.run(["validate"]).exits(2);
}
