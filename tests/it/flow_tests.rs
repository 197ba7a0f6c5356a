//! `flowfile test` and `flowfile init`.

use flowfile::check::flow_files;

use crate::support::{Output, Scratch, flowfile, repo};

/// `two` gets each FlowFile by two ways, in an order that timing decides.
const FLOW: &str = r#"
version: 1
name: demo
parameters:
  input: {type: path}
  word: {default: hello, env: DEMO_WORD}
processors:
  read: {type: GetFile, properties: {directory: '#{input}', after: delete}}
  tag:
    type: UpdateAttribute
    properties: {set: {word: '#{word}', year: "${now():format('yyyy')}", size: '${file.size}'}}
  parse:
    type: EvaluateJsonPath
    properties: {attributes: {n: $.n}}
    provides: {n: int}
  save: {type: PutFile, properties: {directory: out, filename: '${n}'}}
  two: {type: Hold}
connections:
  - {from: read, to: tag}
  - {from: tag, to: parse}
  - {from: parse, to: save}
  - {from: tag, to: two}
  - {from: save, to: two}
"#;

const ONE_AND_TWO: &str = "given: {read: [{json: {n: 1}}, {json: {n: 2}}]}";

/// Runs one test, whose keys are given in YAML's flow style. It is on line 3.
fn test_on(flow: &str, keys: &str, args: &[&str]) -> (Scratch, Output) {
    let scratch = Scratch::new();
    scratch.write("flow.yaml", flow);
    scratch.write("input/one.json", r#"{"n": 1}"#);
    scratch.write("a.test.yaml", format!("flow: flow.yaml\ntests:\n  - {{name: t, {keys}}}\n"));
    let mut command = scratch.command();
    let output = Output::of(command.args(["test", "flow.yaml"]).args(args).env("DEMO_WORD", "env"));
    (scratch, output)
}

#[track_caller]
fn passes(keys: &str) {
    test_on(FLOW, keys, &[]).1.exits(0);
}

#[track_caller]
fn fails(keys: &str, words: &str) {
    let stdout = test_on(FLOW, keys, &[]).1.exits(1).stdout;
    assert!(stdout.contains(words) && stdout.ends_with("0 passed, 1 failed\n"), "{stdout}");
}

/// The tests of ExecutePython run the flows that need Python.
#[test]
fn every_example_flow_has_tests_that_pass() {
    let mut flows = flow_files(&repo("flows")).unwrap();
    flows.retain(|flow| !std::fs::read_to_string(flow).unwrap().contains("type: ExecutePython"));
    Output::of(flowfile().arg("test").args(flows)).exits(0);
}

#[test]
fn a_test_reads_and_leaves_nothing_outside() {
    let keys = "given: {read: [{json: {n: 7}}]}, expect: {save.success: [{attributes: {n: 7}}]}";
    let (scratch, output) = test_on(FLOW, keys, &[]);
    output.exits(0);
    assert_eq!(scratch.path().read_dir().unwrap().count(), 3);
    assert_eq!(scratch.read("input/one.json"), r#"{"n": 1}"#);
    passes("expect: {tag: []}");
}

#[test]
fn the_test_sets_the_clock_and_the_parameters_and_the_environment_does_not() {
    let given = "given: {read: [{file: input/one.json}]}";
    passes(&format!(
        "{given}, expect: {{save: [{{file: input/one.json,
            attributes: {{word: hello, year: 2026, size: 8, filename: one.json}}}}]}}"
    ));
    passes(&format!(
        "now: 1999-12-31T23:30:00-01:00, parameters: {{word: '#{{x}}'}}, {given},
         expect: {{save: [{{attributes: {{word: '#{{x}}', year: 2000}}}}]}}"
    ));
}

#[test]
fn each_kind_of_difference_fails_and_is_shown() {
    let given = r#"given: {read: [{content: "{\"n\": 1,\n\"l\": [9007199254740993, 1.0]}"}]}"#;
    passes(&format!("{given}, expect: {{save: [{{json: {{l: [9007199254740993, 1], n: 1}}}}]}}"));
    for (expected, words) in [
        ("", "a.test.yaml:3: `save` received 1 FlowFile, not 0"),
        ("{}, {}", "received 1 FlowFile, not 2"),
        ("{attributes: {n: 01}}", "attribute `n`: expected `01`, found `1`"),
        ("{attributes: {wrod: hello}}", "found nothing; did you mean `word`?"),
        ("{absent: [n]}", "attribute `n`: expected nothing, found `1`"),
        ("{error: broken}", "error: expected `broken` in it, found nothing"),
        ("{json: {n: 1}}", "$.l: expected nothing"),
        ("{json: {n: '1', l: [9007199254740993, 1]}}", "$.n: expected `\"1\"`, found `1`"),
        ("{json: {n: 1, l: [9007199254740992, 1]}}", "$.l[0]: expected `9007199254740992`"),
        (
            "{content: \"{\\\"n\\\": 1,\\nx\"}",
            "line 2 column 1 (- expected, + found):\n      - x\n",
        ),
        ("{file: input/one.json}", "line 1 column 8"),
    ] {
        fails(&format!("{given}, expect: {{save: [{expected}]}}"), words);
    }
}

#[test]
fn order_counts_only_where_the_flow_fixes_it() {
    let (one, two) = ("{json: {n: 1}}", "{json: {n: 2}}");
    passes(&format!("{ONE_AND_TWO}, expect: {{save: [{one}, {two}]}}"));
    fails(&format!("{ONE_AND_TWO}, expect: {{save: [{two}, {one}]}}"), "FlowFile 1 of 2");
    // Whichever FlowFiles the two open patterns take first, they have to give way.
    for last in [one, two] {
        passes(&format!("{ONE_AND_TWO}, expect: {{two: [{{}}, {{}}, {last}, {last}]}}"));
    }
    fails(&format!("{ONE_AND_TWO}, expect: {{two: [{{}}, {one}, {one}, {one}]}}"), "found `2`");
}

#[test]
fn a_dead_letter_fails_the_test_unless_it_is_expected() {
    let given = "given: {read: [{json: {n: x}}]}";
    fails(&format!("{given}, expect: {{save: []}}"), "`parse` made 1 unexpected dead letter");
    passes(&format!(
        "{given}, expect: {{parse.failure: [{{error: not of type, json: {{n: x}}}}]}}"
    ));
}

#[test]
fn given_can_stand_for_the_output_of_any_processor() {
    passes(
        "given: {parse: [{attributes: {n: 5, year: 1, size: 2}, content: unparsed}]},
         expect: {parse: [], parse.success: [{}], save: [{attributes: {n: 5, word: hello}}]}",
    );
}

#[test]
fn a_generator_runs_unless_it_is_given_and_an_endless_loop_is_stopped() {
    let flow = "
version: 1
name: spin
processors:
  make: {type: GenerateFlowFile, properties: {count: 2, text: 'n${generate.index}'}}
  spin:
    type: RouteOnAttribute
    properties: {routes: {again: '${fileSize:equals(0)}'}}
    drop: [unmatched]
connections: [{from: make, to: spin}, {from: spin.again, to: spin}]
";
    test_on(flow, "expect: {make.success: [{content: n0}, {content: n1}]}", &[]).1.exits(0);
    test_on(flow, "given: {make: [{content: x}]}, expect: {spin: [{content: x}]}", &[]).1.exits(0);
    let output =
        test_on(flow, "given: {make: [{}]}, expect: {}", &["--timeout", "200ms"]).1.exits(1);
    assert!(output.stdout.contains("still running after 200ms"), "{}", output.stdout);
}

#[test]
fn each_mistake_in_a_test_is_one_finding_at_its_place() {
    // `^` marks the place.
    for (keys, code, words) in [
        ("^givn: {}, expect: {}", "unknown-key", "did you mean `given`?"),
        ("expect: {^svae: []}", "unknown-processor", "did you mean `save`?"),
        ("expect: {^parse.falure: []}", "unknown-relationship", "did you mean `failure`?"),
        ("expect: {^read: []}", "bad-value", "write `read.success`"),
        ("expect: {save: ^{content: x}}", "bad-value", "must be a list"),
        ("expect: {save: [^{content: x, json: 1}]}", "bad-value", "only one of"),
        ("expect: {save: [{file: ^gone.txt}]}", "unreadable", "cannot read `gone.txt`"),
        ("now: ^2026-01-01, expect: {}", "bad-value", "RFC 3339"),
        ("parameters: {^wrod: x}, expect: {}", "unknown-parameter", "did you mean `word`?"),
        ("mock: {^save: []}, expect: {}", "bad-value", "calls nothing outside"),
        ("given: {^save.failure: []}, expect: {}", "bad-value", "nothing is connected"),
        ("given: {read: [{attributes: {^filname: a}}]}, expect: {}", "unknown-key", "`filename`?"),
        ("given: {read: [{attributes: {file.size: ^a}}]}, expect: {}", "type-mismatch", "`int`"),
        ("given: {tag: [^{attributes: {size: 1}}]}, expect: {}", "missing-attribute", "`year`"),
    ] {
        let column = "  - {name: t, ".len() + keys.find('^').unwrap() + 1;
        let stdout = test_on(FLOW, &keys.replace('^', ""), &[]).1.exits(1).stdout;
        assert_eq!(stdout.matches("error[").count(), 1, "{stdout}");
        for part in [&format!("error[{code}]"), &format!("a.test.yaml:3:{column}\n"), words] {
            assert!(stdout.contains(part), "{part} in {stdout}");
        }
    }
}

#[test]
fn a_mistake_in_the_flow_is_shown_once_for_all_its_tests() {
    let flow = FLOW.replace("'${n}'", "'${m}'");
    let stdout = test_on(&flow, "expect: {}}\n  - {name: u, expect: {}", &[]).1.exits(1).stdout;
    assert_eq!(stdout.matches("error[missing-attribute]").count(), 1, "{stdout}");
}

#[test]
fn running_no_test_is_a_failure() {
    let (scratch, output) = test_on(FLOW, "expect: {}", &["--only", "other"]);
    assert!(output.exits(1).stderr.contains("no test has `other`"));
    scratch.write("other.yaml", FLOW);
    assert!(scratch.run(["test", "other.yaml"]).exits(1).stderr.contains("no `*.test.yaml`"));
    assert!(scratch.run(["test", "input"]).exits(1).stderr.contains("no `*.test.yaml`"));
    for (text, words) in [
        ("flow: flow.yaml\ntests: []", "`tests` is empty"),
        ("flow: flwo.yaml\ntests: [{name: t, expect: {}}]", "there is no file `flwo.yaml`"),
        ("tests: [{name: t, expect: {}}]", "`flow`"),
        ("", "error["),
    ] {
        scratch.write("b.test.yaml", text);
        let stdout = scratch.run(["test", "flow.yaml"]).exits(1).stdout;
        assert!(stdout.contains(words), "{stdout}");
        assert!(stdout.ends_with("1 passed, 0 failed, 1 file could not run\n"), "{stdout}");
    }
}

#[test]
fn junit_has_each_verdict_and_keeps_text_as_text() {
    let keys = "expect: {}}\n  - {name: \"<a & \\\"b\\\">\\e\", expect: {save: [{}]}";
    let (scratch, output) = test_on(FLOW, keys, &["--junit", "reports/junit.xml"]);
    output.exits(1);
    let xml = scratch.read("reports/junit.xml");
    for part in [
        r#"<testsuite name="a.test.yaml" tests="2" failures="1" errors="0""#,
        r#"name="&lt;a &amp; &quot;b&quot;&gt;\u{1b}" file="a.test.yaml" line="4""#,
        r#"<failure message="a.test.yaml:4: `save` received 0 FlowFiles, not 1">"#,
    ] {
        assert!(xml.contains(part), "{part} in {xml}");
    }
}

#[test]
fn init_writes_a_clean_project_and_never_overwrites() {
    let scratch = Scratch::new();
    scratch.run(["init", "new/project"]).exits(0);
    scratch.run(["validate", "--deny-warnings", "new/project"]).exits(0);
    scratch.run(["test", "new/project"]).exits(0);
    assert_eq!(
        scratch.read("new/project/schemas/flow.schema.json"),
        scratch.run(["schema"]).stdout
    );

    scratch.write("old/flow.test.yaml", "mine");
    assert!(scratch.run(["init", "old"]).exits(1).stderr.contains("`old/flow.test.yaml`"));
    assert_eq!(scratch.read("old/flow.test.yaml"), "mine");
    assert_eq!(scratch.path().join("old").read_dir().unwrap().count(), 1);
}
