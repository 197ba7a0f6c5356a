//! `retry.attempts`, `concurrency`, and servers that ask for a pause.

use std::collections::BTreeMap;

use crate::running::numbers;
use crate::support::Scratch;
use crate::web::mock::{Mock, reply};

fn calling(count: usize, step: &str) -> Scratch {
    Scratch::with_flow(&format!(
        "
processors:
  make: {{type: GenerateFlowFile, properties: {{count: {count}, text: '${{generate.index}}'}}}}
  call: {step}
connections: [{{from: make, to: call}}]"
    ))
}

fn tally(tries: Vec<String>) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    tries.into_iter().for_each(|it| *counts.entry(it).or_default() += 1);
    counts
}

#[test]
fn each_flowfile_gets_its_own_attempts_at_any_concurrency() {
    // All fail; or a few do, while the successes of the others go on around them.
    for (concurrency, count, every) in [(8, 16, 1), (8, 200, 50), (1, 9, 4)] {
        let fails = move |index: &str| index.parse::<usize>().unwrap() % every == 0;
        let mock =
            Mock::new(move |it, _| reply(if fails(&it.text()) { 503 } else { 200 }, &[], ""));
        let scratch = calling(
            count,
            &format!(
                "{{type: InvokeHTTP, concurrency: {concurrency}, retry: {{attempts: 5, backoff: 1ms}}, \
                 properties: {{method: POST, url: '{}'}}}}",
                mock.url()
            ),
        );
        scratch.once().exits(3);
        let due = numbers(count).into_iter().map(|it| (it.clone(), if fails(&it) { 5 } else { 1 }));
        assert_eq!(tally(mock.seen().iter().map(|it| it.text()).collect()), due.collect());
        assert_eq!(scratch.count("t/call.failure"), count.div_ceil(every) as u64);
    }
}

#[test]
fn each_command_gets_its_own_attempts() {
    let scratch = calling(
        6,
        "{type: ExecuteCommand, concurrency: 4, retry: {attempts: 3, backoff: 1ms}, drop: [success], \
         properties: {command: [sh, -c, 'echo $(cat) >> tries; exit 75'], retry_statuses: [75]}}",
    );
    scratch.once().exits(3);
    assert_eq!(tally(scratch.lines("tries")), numbers(6).into_iter().map(|it| (it, 3)).collect());
}

#[test]
fn a_server_that_asks_for_a_pause_holds_up_only_its_own_flowfiles() {
    let busy = Mock::new(|_, _| reply(429, &["Retry-After: 200"], ""));
    let free = Mock::new(|_, _| reply(200, &[], ""));
    let scratch = Scratch::with_flow(
        r"
processors:
  read: {type: GetFile, properties: {directory: in, min_age: 0s}}
  split: {type: SplitText}
  port: {type: ExtractText, properties: {pattern: '(?<port>\d+) '}, drop: [unmatched]}
  call: {type: InvokeHTTP, properties: {method: POST, url: 'http://127.0.0.1:${port}/'}}
connections: [{from: read, to: split}, {from: split, to: port}, {from: port, to: call}]",
    );
    let lines = |mock: &Mock, from: usize| {
        Vec::from_iter((from..from + 20).map(|n| format!("{} {n}", mock.port)))
    };
    let drop_file = |name: &str, from| {
        let both = lines(&busy, from).into_iter().zip(lines(&free, from));
        let text: String = both.map(|(held, other)| format!("{held}\n{other}\n")).collect();
        std::fs::rename(scratch.write("in/.new", text), scratch.path().join(name)).unwrap();
    };
    drop_file("in/first", 0);
    let mut engine = scratch.start(&[]);
    engine.until(|| free.seen().len() == 20);
    drop_file("in/second", 20);
    engine.until(|| free.seen().len() == 40);
    engine.stop().exits(0);
    let texts = Vec::from_iter(free.seen().iter().map(|it| it.text()));
    assert_eq!(texts, [lines(&free, 0), lines(&free, 20)].concat());
    assert_eq!((busy.seen().len(), scratch.count("t/port.success:call")), (1, 40));
}

#[test]
fn flowfiles_that_were_passed_over_keep_their_order() {
    let busy = Mock::new(|_, before| match before {
        0 => reply(429, &["Retry-After: 1"], ""),
        _ => reply(200, &[], ""),
    });
    let free = Mock::new(|_, _| reply(200, &[], ""));
    let port = format!("${{generate.index:mod(2):equals(0):ifElse({}, {})}}", busy.port, free.port);
    let url = format!("http://127.0.0.1:{port}/");
    calling(8, &format!("{{type: InvokeHTTP, properties: {{method: POST, url: '{url}'}}}}"))
        .once()
        .exits(0);
    let texts = |mock: &Mock| mock.seen().iter().map(|it| it.text()).collect::<String>();
    assert_eq!([texts(&busy), texts(&free)], ["00246", "1357"]);
}

#[test]
fn put_file_with_concurrency_writes_each_file_whole_and_in_order() {
    for (name, if_exists, files) in [("", "fail", 60), (":mod(7)", "append", 7)] {
        let scratch = calling(
            60,
            &format!(
                r#"{{type: PutFile, concurrency: 4, properties: {{directory: out, terminator: "\n",
                  filename: "${{generate.index{name}}}", if_exists: {if_exists}}}}}"#
            ),
        );
        scratch.once().exits(0);
        for file in 0..files {
            let due = Vec::from_iter(numbers(60).into_iter().skip(file).step_by(files));
            assert_eq!(scratch.lines(&format!("out/{file}")), due);
        }
    }
}

#[test]
fn a_concurrency_that_would_be_ignored_is_refused() {
    let scratch = calling(
        1,
        "{type: MergeContent, concurrency: 2, properties: {max_count: 2}, drop: [success]}",
    );
    let findings = scratch.run(["validate", "--format", "json", "flow.yaml"]).exits(1).json();
    assert_eq!(findings["diagnostics"][0]["message"], "`concurrency` does nothing for `call`");
    assert_eq!(findings["diagnostics"][0]["line"], 6);
}
