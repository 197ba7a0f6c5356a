//! `--params`, and parameters that are lists and maps.

use std::io::Write;

use crate::support::{Output, Scratch};

const FLOW: &str = r##"parameters:
  word: {env: WORD, default: default}
  more: {type: map, default: {extra: none}}
  names: {type: list, default: [word, extra]}
  count: {type: int, default: 1}
processors:
  make: {type: GenerateFlowFile, properties: {count: '#{count}', attributes: {word: '#{word}'}}}
  set: {type: UpdateAttribute, properties: {set: '#{more}'}}
  json: {type: AttributesToJson, properties: {attributes: '#{names}'}}
  save: {type: PutFile, properties: {directory: out, filename: all, if_exists: append, terminator: "\n"}}
connections: [{from: make, to: set}, {from: set, to: json}, {from: json, to: save}]
"##;

fn said(params: impl AsRef<[u8]>, args: &[&str]) -> String {
    let scratch = Scratch::with_flow(FLOW);
    scratch.write("prod.yaml", params);
    let mut command = scratch.command();
    command.args(["run", "--once", ".", "--params", "prod.yaml"]).args(args).env("WORD", "env");
    Output::of(&mut command).exits(0);
    scratch.read("out/all").trim().into()
}

#[test]
fn the_file_ranks_below_the_command_line_and_above_the_environment() {
    assert_eq!(said("# nothing yet\n", &[]), r#"{"word":"env","extra":"none"}"#);
    assert_eq!(said("word: file", &[]), r#"{"word":"file","extra":"none"}"#);
    assert_eq!(said("word: file", &["-p", "word=p"]), r#"{"word":"p","extra":"none"}"#);
}

#[test]
fn lists_and_maps_keep_their_text_and_are_never_expressions() {
    let expected = r##"{"extra":"${uuid} #{word} $${x}","code":"010","n":7}"##;
    let more = r##"{extra: '${uuid} #{word} $${x}', code: '010', n: 7}"##;
    assert_eq!(said(format!("more: {more}\nnames: [extra, code, n]"), &[]), expected);
    let windows = format!("\u{feff}more: {more}\r\nnames:\r\n- extra\r\n- code\r\n- n\r\n");
    assert_eq!(said(windows, &[]), expected);
    assert_eq!(
        said("", &["-p", &format!("more={more}"), "-p", r#"names=["extra","code","n"]"#]),
        expected
    );
}

#[test]
fn a_wrong_value_is_found_at_its_line() {
    let scratch = Scratch::with_flow(FLOW);
    for (params, expected) in [
        ("word: a\ncount: many", "bad-value prod.yaml:2"),
        ("word: a\ncuont: 2", "unknown-parameter prod.yaml:2"),
        ("word: a\nword: b", "duplicate-key prod.yaml:2"),
        ("word:", "bad-value prod.yaml:1"),
        ("word: [a]", "bad-value prod.yaml:1"),
        ("names: word", "bad-value prod.yaml:1"),
        ("names:\n- word\n- extar", "missing-attribute prod.yaml:3"),
        ("more: [a]", "bad-value prod.yaml:1"),
        ("- word", "bad-value prod.yaml:1"),
        ("word: 'a\n", "yaml-syntax prod.yaml:1"),
    ] {
        scratch.write("prod.yaml", params);
        assert_eq!(
            scratch.findings(&["flow.yaml", "--params", "prod.yaml"]),
            [expected],
            "{params}"
        );
        scratch.run(["run", "--once", "flow.yaml", "--params", "prod.yaml"]).exits(1);
    }
    assert_eq!(scratch.findings(&["flow.yaml", "--params", "no.yaml"]), ["unreadable no.yaml:1"]);
    assert_eq!(scratch.findings(&["flow.yaml", "-p", "names=a,b"]), ["bad-value flow.yaml:6"]);
    assert!(!scratch.has("out"));
}

#[test]
fn validate_needs_every_value_that_production_will_not_get_elsewhere() {
    let scratch = Scratch::with_flow(
        "parameters:
  host: {}
  path: {env: API_PATH}
  token: {type: secret}
  headers: {type: map}
processors:
  poll:
    type: PollHTTP
    drop: [success]
    schedule: {every: 1m}
    properties: {url: 'https://#{host}/#{path}?key=#{token}', headers: '#{headers}'}",
    );
    assert!(scratch.findings(&["flow.yaml"]).is_empty());
    scratch.write("prod.yaml", "headers: {}");
    let args = ["flow.yaml", "--params", "prod.yaml"];
    assert_eq!(scratch.findings(&args), ["missing-parameter flow.yaml:4"]);
    scratch.write("prod.yaml", "headers: {}\nhost: api.example");
    assert!(scratch.findings(&args).is_empty());
}

#[test]
fn a_change_to_the_file_reloads_the_flow_and_a_typo_in_it_does_not() {
    let scratch = Scratch::with_flow(
        &FLOW
            .replace("type: GenerateFlowFile,", "type: GenerateFlowFile, schedule: {every: 10ms},"),
    );
    let save = |text: &str| scratch.write("env/prod.yaml", format!("count: 1000000\n{text}"));
    let says = |word: &str| scratch.lines("out/all").last().is_some_and(|it| it.contains(word));
    save("word: first");
    let mut engine = scratch.start(&["--params", "env/prod.yaml"]);
    engine.until(|| says("first"));
    save("word: first\nmore: {extra: second}");
    engine.until(|| says("second"));
    save("wrod: first\nmore: {extra: second}");
    engine.until_logged("did you mean `word`?");
    scratch.write("env/prod.yaml", "");
    engine.until_logged("is empty, so its earlier values stay");
    save("word: third");
    engine.until(|| says("third"));
    let log = engine.stop().exits(0).stderr;
    assert!(log.contains("reloaded t: set restarts\n"), "{log}");
    assert!(!scratch.read("out/all").contains("default"));
}

#[test]
fn diff_shows_what_other_values_would_restart() {
    let scratch = Scratch::with_flow(FLOW);
    scratch.write("old.yaml", "names: [word]");
    scratch.write("new.yaml", "names: [extra]");
    let args = "diff flow.yaml flow.yaml --old-params old.yaml --params new.yaml";
    let shown = scratch.run(args.split(' ')).exits(0).stdout;
    assert_eq!(shown, "PROCESSOR\njson       restarts\n\n3 processors would not stop.\n");
}

#[test]
fn an_expression_in_a_map_gets_a_finding_that_names_the_cause() {
    let scratch = Scratch::with_flow(FLOW);
    scratch.write("prod.yaml", "more: {extra: '${uuid}'}");
    let args = ["flow.yaml", "--params", "prod.yaml"];
    let route = "RouteOnAttribute, drop: [extra, unmatched], properties: {routes: '#{more}'}";
    let routing = format!(
        "parameters: {{more: {{type: map}}}}
processors: {{make: {{type: GenerateFlowFile}}, route: {{type: {route}}}}}
connections: [{{from: make, to: route}}]"
    );
    for (flow, severity) in [(FLOW, "warning"), (&routing, "error")] {
        scratch.flow(flow);
        let [finding] = &scratch.diagnostics(&args)[..] else { panic!("{severity}") };
        assert_eq!(finding["severity"], severity);
        assert!(finding["message"].as_str().unwrap().ends_with("is not evaluated"), "{finding}");
    }
}

#[test]
fn a_program_runs_in_the_folder_of_the_flow_and_gets_paths_that_hold_there() {
    let scratch = Scratch::new();
    scratch.write("flows/a.yaml", "version: 1\nname: t
parameters: {list: {type: list}, filed: {type: path}, given: {type: path}, own: {type: path, default: own}}
processors:
  make: {type: GenerateFlowFile, properties: {count: 1}}
  one: {type: ExecuteCommand, properties: {command: '#{list}'}}
  two:
    type: ExecuteCommand
    drop: [success]
    properties: {command: [sh, -c, 'touch \"$@\" \"$A\"', sh, '#{filed}', '#{own}'], env: {A: '#{given}'}}
connections: [{from: make, to: one}, {from: one, to: two}]");
    scratch.write("env/prod.yaml", "list: [touch, listed]\nfiled: filed");
    scratch.run("run --once flows --params env/prod.yaml -p given=given".split(' ')).exits(0);
    for file in ["flows/listed", "env/filed", "flows/own", "given"] {
        assert!(scratch.has(file), "{file}");
    }
}

#[test]
fn paths_in_a_pipe_start_at_the_working_directory_and_an_empty_pipe_is_refused() {
    let scratch = Scratch::with_flow(&FLOW.replace("directory: out", "directory: '#{word}'"));
    let piped = |text: &str| {
        let mut command = scratch.command();
        let (reader, mut writer) = std::io::pipe().unwrap();
        writer.write_all(text.as_bytes()).unwrap();
        drop(writer);
        Output::of(
            command.args("run --once flow.yaml --params /dev/stdin".split(' ')).stdin(reader),
        )
    };
    assert!(piped("").exits(1).stderr.contains("this file is empty"));
    piped("word: piped").exits(0);
    assert!(scratch.has("piped/all"));
}

#[test]
fn a_map_can_name_a_service_and_a_file_and_the_stored_flow_finds_that_file() {
    let scratch = Scratch::with_flow(
        "parameters: {sql: {type: map}, check: {type: map}}
services: {db: {type: Database, properties: {url: 'sqlite:a.db'}}}
processors:
  make: {type: GenerateFlowFile, properties: {count: 1, text: '{}'}}
  check: {type: ValidateJson, properties: '#{check}'}
  sql: {type: ExecuteSQL, drop: [success], properties: '#{sql}'}
connections: [{from: make, to: check}, {from: check.valid, to: sql}]",
    );
    scratch.write("a.db", "");
    scratch.write("env/schema.json", "{}");
    scratch.write(
        "env/prod.yaml",
        "sql: {service: db, sql: select 1}\ncheck: {schema_file: schema.json}",
    );
    scratch.run("run --once flow.yaml --params env/prod.yaml".split(' ')).exits(0);
    assert_eq!(scratch.run(["replay", "--verify", "--json"]).exits(0).json()["same"], 1);
}
