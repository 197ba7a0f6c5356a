//! `flowfile test` on sub-flows, on the flows that use them, and with values for parameters.

use crate::support::{Output, Scratch};

const PART: &str = r##"
version: 1
name: part
parameters:
  tags: {type: map, default: {tag: plain}}
inputs:
  raw: {attributes: {size: int, note: "string?"}}
outputs:
  rows: {attributes: {n: int}}
  copy:
  failure:
processors:
  tag: {type: UpdateAttribute, properties: {set: "#{tags}"}}
  parse: {type: EvaluateJsonPath, properties: {attributes: {n: $.n}}, provides: {n: int}}
connections:
  - {from: raw, to: tag}
  - {from: raw, to: copy}
  - {from: tag, to: parse}
  - {from: parse, to: rows}
  - {from: parse.failure, to: failure}
"##;

/// `two.raw` is fed through the port `test.copy`. An instance can have the name `test`.
const FLOW: &str = r##"
version: 1
name: whole
parameters:
  word: {default: hello}
  token: {type: secret}
processors:
  read: {type: GetFile, properties: {directory: in}}
  size: {type: UpdateAttribute, properties: {set: {size: "${file.size}"}}}
  test: {use: parts/part.yaml, with: {tags: {tag: "#{word}"}}}
  two: {use: parts/part.yaml, drop: [copy]}
  call: {use: parts/call.yaml, with: {token: "#{token}"}}
  end: {type: Discard}
  side: {type: Discard}
connections:
  - {from: read, to: size}
  - {from: size, to: test}
  - {from: size, to: side}
  - {from: test.copy, to: two}
  - {from: test.rows, to: end}
  - {from: two.rows, to: end}
  - {from: call, to: end}
"##;

const CALL: &str = r##"
version: 1
name: call
parameters: {token: {type: secret}}
outputs: {answers: }
processors:
  make: {type: GenerateFlowFile, properties: {count: 1}}
  ask: {type: InvokeHTTP, properties: {url: "https://example.com/", headers: {Authorization: "#{token}"}}}
connections: [{from: make, to: ask}, {from: ask, to: answers}]
"##;

const ONE: &str = "{attributes: {size: 1}, json: {n: 1}}";
const TWO: &str = "{attributes: {size: 2}, json: {n: 2}}";

fn project() -> Scratch {
    let scratch = Scratch::new();
    for (name, text) in [("flow.yaml", FLOW), ("parts/part.yaml", PART), ("parts/call.yaml", CALL)]
    {
        scratch.write(name, text);
    }
    scratch
}

fn write_test(scratch: &Scratch, file: &str, flow: &str, keys: &str) {
    scratch.write(file, format!("flow: {flow}\ntests:\n  - {{name: t, {keys}}}\n"));
}

fn test(flow: &str, keys: &str) -> Output {
    let scratch = project();
    write_test(&scratch, "a.test.yaml", flow, keys);
    scratch.run(["test", "a.test.yaml"])
}

#[track_caller]
fn fails(output: Output, words: &str) {
    let stdout = output.exits(1).stdout;
    assert!(stdout.contains(words), "{words} in {stdout}");
}

#[test]
fn a_sub_flow_is_tested_alone_from_its_inputs_to_its_outputs() {
    let alone = |keys: &str| test("parts/part.yaml", keys);
    let given = format!("given: {{raw: [{ONE}, {TWO}]}}");
    alone(&format!("{given}, expect: {{rows: [{ONE}, {TWO}], copy: [{{absent: [n]}}, {TWO}], parse: [{{}}, {{}}]}}")).exits(0);
    fails(
        alone(&format!("{given}, expect: {{rows: [{TWO}, {ONE}]}}")),
        "that `rows` received differs",
    );
    let passing = "{attributes: {size: 1, customer: c}, json: {n: 1}}";
    alone(&format!("given: {{raw: [{passing}]}}, expect: {{rows: [{passing}]}}")).exits(0);

    let given = "given: {raw: [{attributes: {size: 1}, json: {n: x}}]}";
    fails(
        alone(&format!("{given}, expect: {{rows: []}}")),
        "`parse` made 1 unexpected dead letter",
    );
    for key in ["failure", "parse.failure"] {
        alone(&format!("{given}, expect: {{{key}: [{{error: not of type}}]}}")).exits(0);
    }
}

#[test]
fn a_test_names_the_steps_and_ports_of_an_instance() {
    let whole = |keys: &str| test("flow.yaml", keys);
    whole(
        "given: {read: [{json: {n: 1}}, {json: {n: x}}]}, mock: {call/ask: [{content: hi}]},
         expect: {test: [{}, {}], test.raw: [{}, {}], test.rows: [{attributes: {tag: hello}}],
            test.failure: [{}], two/parse.failure: [{}], two/tag: [{}, {}], two.copy: [{}, {}],
            call.answers: [{content: hi}], end: [{}, {}, {}]}",
    )
    .exits(0);
    fails(whole("expect: {}"), "`call/ask` made 1 unexpected dead letter");
    let keys = "given: {call: [], read: [{json: {n: x}}]}, expect: {two.failure: [{}]}";
    fails(whole(keys), "list `test/parse.failure`");
}

#[test]
fn what_is_given_at_a_port_goes_only_to_what_is_behind_it() {
    for (port, test_raw, test_copy, end) in
        [("test.raw", ONE, ONE, "{}, {}"), ("test.copy", "", ONE, "{}"), ("two.raw", "", "", "{}")]
    {
        let keys = format!(
            "given: {{call: [], {port}: [{ONE}]}}, expect: {{side: [], size.success: [],
             test.raw: [{test_raw}], test.copy: [{test_copy}], two: [{ONE}], end: [{end}]}}"
        );
        test("flow.yaml", &keys).exits(0);
    }
    let given = format!("given: {{call: [], two.raw: [{ONE}, {TWO}]}}");
    let keys = format!("{given}, expect: {{two.rows: [{TWO}, {ONE}]}}");
    fails(test("flow.yaml", &keys), "that `two.rows` emitted differs");
}

#[test]
fn each_mistake_about_a_port_is_one_finding_at_its_place() {
    let part = [
        ("given: {raw: [^{}]}, expect: {}", "always has `size`"),
        ("given: {raw: [{attributes: {size: ^big}}]}, expect: {}", "must be of type `int`"),
        ("given: {raw: [{attributes: {size: 1, ^noet: a}}]}, expect: {}", "did you mean `note`?"),
        ("given: {raw: [{attributes: {size: 1, ^n: a}}]}, expect: {}", "a step sets `n`"),
        ("given: {^rows: []}, expect: {}", "`rows` is an output"),
        ("expect: {^raw: []}", "`raw` is an input"),
    ];
    let whole = [
        ("expect: {^two.rwos: []}", "did you mean `rows`?"),
        ("expect: {^two/prase: []}", "did you mean `two/parse`?"),
        ("expect: {^call: []}", "`call` has no input"),
        ("given: {^two: []}, expect: {}", "`two` has more than one output"),
        ("given: {^two.copy: []}, expect: {}", "nothing is connected to `two.copy`"),
        ("given: {two.raw: [^{}]}, expect: {}", "always has `size`"),
        ("mock: {^call: []}, expect: {}", "`call/ask`"),
        ("parameters: {word: ^[a]}, expect: {}", "takes no list or map"),
    ];
    for (flow, mistakes) in [("parts/part.yaml", &part[..]), ("flow.yaml", &whole)] {
        for (keys, words) in mistakes {
            let column = "  - {name: t, ".len() + keys.find('^').unwrap() + 1;
            let stdout = test(flow, &keys.replace('^', "")).exits(1).stdout;
            assert_eq!(stdout.matches("error[").count(), 1, "{stdout}");
            for part in [&format!("a.test.yaml:3:{column}\n"), *words] {
                assert!(stdout.contains(part), "{part} in {stdout}");
            }
        }
    }
}

#[test]
fn a_list_or_a_map_in_a_test_keeps_its_values_as_typed() {
    let tags = r##"{a: 010, b: no, c: 1.10, d: "x, y: \"z\"\n", e: "#{x}", f: "${size}", é: ""}"##;
    let keys = format!(
        "parameters: {{tags: {tags}}}, given: {{raw: [{ONE}]}},
         expect: {{rows: [{{attributes: {tags}, absent: [tag]}}]}}"
    );
    test("parts/part.yaml", &keys).exits(0);
    fails(test("parts/part.yaml", "parameters: {tags: [a]}, expect: {}"), "`tags` is a map");
}

#[test]
fn a_sub_flow_is_tested_without_the_service_that_its_user_lends_it() {
    let scratch = Scratch::new();
    for properties in [
        "PutS3Object, concurrency: 2, properties: {service: '#{lent}', key: a}",
        "PutDatabaseRecord, properties: {service: '#{lent}', table: t, reader: {format: jsonl}}",
        "PublishNats, properties: {service: '#{lent}', subject: a}",
    ] {
        scratch.write(
            "put.yaml",
            format!(
                "version: 1\nname: put\nparameters: {{lent: {{}}}}\ninputs: {{raw: }}\n\
                 processors: {{put: {{type: {properties}}}}}\nconnections: [{{from: raw, to: put}}]"
            ),
        );
        let keys =
            "parameters: {lent: any}, given: {raw: [{json: {n: 1}}]}, expect: {put.success: [{}]}";
        write_test(&scratch, "put.test.yaml", "put.yaml", keys);
        scratch.run(["test", "put.yaml"]).exits(0);
    }
}

#[test]
fn values_rank_as_test_then_p_then_file_and_a_typo_in_the_file_is_refused() {
    let scratch = project();
    let run = |own: &str, file: &str, args: &[&str], word: &str| {
        let keys = format!(
            "parameters: {{{own}}}, given: {{call: [], test.raw: [{ONE}]}},
             expect: {{test.rows: [{{attributes: {{tag: {word}}}}}]}}"
        );
        write_test(&scratch, "a.test.yaml", "flow.yaml", &keys);
        scratch.write("prod.params.yaml", file);
        scratch.run(["test", ".", "--params", "prod.params.yaml"].iter().chain(args))
    };
    // The secret is not even looked at, and `region` is for another flow.
    let file = "word: filed\ntoken: [not, text]\nregion: eu";
    run("", file, &[], "filed").exits(0);
    run("", file, &["-p", "word=typed"], "typed").exits(0);
    run("word: own", file, &["-p", "word=typed"], "own").exits(0);
    fails(run("", "wrod: filed", &[], "hello"), "did you mean `word`?");
    fails(run("", "[word]", &[], "hello"), "must be a map");
    let stderr = run("", "", &["-p", "wrod=typed"], "hello").exits(2).stderr;
    assert!(stderr.contains("did you mean `word`?"), "{stderr}");
}

#[test]
fn a_folder_includes_the_tests_of_the_sub_flows_that_it_uses() {
    let scratch = project();
    let keys =
        format!("given: {{raw: [{ONE}]}}, expect: {{rows: [{{attributes: {{tag: plain}}}}]}}");
    write_test(&scratch, "parts/part.test.yaml", "part.yaml", &keys);
    scratch.write("parts/unused.yaml", PART);
    write_test(&scratch, "parts/unused.test.yaml", "unused.yaml", "expect: {rows: [{}]}");
    for argument in [".", "parts/part.yaml"] {
        assert!(scratch.run(["test", argument]).exits(0).stdout.ends_with("1 passed, 0 failed\n"));
    }
    fails(scratch.run(["test", "parts"]), "1 passed, 1 failed");

    // Values reach a sub-flow only if no flow is tested with it.
    scratch.write("a.params.yaml", "tags: {tag: other}");
    write_test(&scratch, "a.test.yaml", "flow.yaml", "given: {call: []}, expect: {}");
    let with_values = |path| scratch.run(["test", path, "--params", "a.params.yaml"]);
    assert!(with_values(".").exits(0).stdout.ends_with("2 passed, 0 failed\n"));
    fails(with_values("parts/part.yaml"), "found `other`");
}
