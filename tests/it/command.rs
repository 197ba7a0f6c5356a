//! ExecuteCommand.

use crate::pipe::Pipe;
use crate::routed::{FILES, counter, flow, refused, run};
use crate::support::{Output, Scratch};

const STATUSES: [(&str, &str); 2] = [
    ("success", "${execution.status} ${execution.error}"),
    ("failure", "${execution.status:replaceNull('none')} ${error.message}"),
];

fn shell(script: &str, more: &str) -> String {
    format!("{{type: ExecuteCommand, properties: {{command: [sh, -c, '{script}'], {more}}}}}")
}

/// Whether the process whose id a command wrote to `pid` has ended.
fn is_gone(scratch: &Scratch) -> bool {
    let stat = format!("/proc/{}/stat", scratch.read("pid").trim());
    std::fs::read_to_string(stat).ok().is_none_or(|stat| stat.contains(") Z "))
}

#[test]
fn content_streams_whatever_order_the_command_reads_and_writes_in() {
    let large: Vec<u8> = (0..3_000_000_u32).map(|n| (n % 251) as u8).collect();
    let cases = [
        ("cat", &large[..]),
        ("head -c 300000 /dev/zero >&2; cat", &large),
        ("head -c 300000 /dev/zero; cat >/dev/null", &[0; 300_000]),
        ("printf unread", b"unread"),
        ("exec >&- 2>&-; cat >/dev/null", b""),
    ];
    for (script, output) in cases {
        let pipe = Pipe::run(&[&shell(script, "")], &[("large", &large)]);
        assert!(pipe.bytes("large") == [output], "{script}: {:?}", pipe.reasons("large"));
    }
    let kept = Pipe::run(&[&shell("echo other", "keep_content: true")], &[("a", b"mine")]);
    assert_eq!(kept.texts("a"), ["mine"]);
}

#[test]
fn an_attribute_stays_one_argument() {
    let step =
        r#"{type: ExecuteCommand, properties: {command: [printf, '[%s]', '${filename}', 010]}}"#;
    let name = "a b; $(echo c) `d` 'e' \"f\" *";
    assert_eq!(Pipe::run(&[step], &[(name, b"")]).texts(name), [format!("[{name}][010]")]);
}

#[test]
fn the_status_and_the_end_of_standard_error_are_kept() {
    let script = "read n; seq 100000 | tr -d \"\\n\" >&2; echo \" end\" >&2; [ $n = 9 ] && kill -9 $$; exit $n";
    let files: [(&str, &[u8]); 3] = [("a", b"1\n"), ("b", b"3\n"), ("c", b"9\n")];
    let scratch = run(&shell(script, "success_statuses: [0, 1]"), &STATUSES, &files);
    let lines = [scratch.lines("out/success"), crate::routed::sorted(&scratch, "failure")].concat();
    let starts = ["1 ", "3 `sh` exited with status 3: ", "none `sh` was killed by signal 9: "];
    assert_eq!(lines.len(), starts.len());
    for (line, start) in lines.iter().zip(starts) {
        assert!(
            line.starts_with(start) && line.ends_with("100000 end") && line.len() < 1100,
            "{line}"
        );
    }
}

#[test]
fn a_transient_error_is_tried_again() {
    let script = "echo >>tries; [ $(wc -l <tries) = 3 ] || exit 75";
    let step = shell(script, "retry_statuses: [75]").replacen('{', "{retry: {backoff: 1ms}, ", 1);
    assert_eq!(run(&step, &STATUSES, &[("a", b"")]).lines("out/success"), ["0 "]);
}

#[test]
fn a_timeout_or_too_much_output_kills_all_that_the_command_started() {
    let cases = [
        ("wait", "timeout: 1s", "was still running after its `timeout` of 1s"),
        ("exit", "timeout: 1s", "left a process that held its output open"),
        ("yes", "max_size: 1 MiB", "wrote more than `max_size`, 1 MiB"),
    ];
    for (then, limit, reason) in cases {
        let step = shell(&format!("sleep 600 & echo $! >pid; {then}"), limit);
        let scratch = Scratch::with_flow(&flow(&counter(1), &step, &STATUSES));
        scratch.start(&[]).until(|| !scratch.lines("out/failure").is_empty() && is_gone(&scratch));
        assert!(scratch.read("out/failure").contains(reason), "{}", scratch.read("out/failure"));
    }
}

#[test]
fn commands_die_with_the_engine_and_their_flowfiles_stay_queued() {
    let step = shell("sleep 600 & echo $! >pid; wait", "");
    for is_killed in [false, true] {
        let scratch = Scratch::with_flow(&flow(&counter(1), &step, &STATUSES));
        let mut engine = scratch.start(&["--stop-timeout", "10ms"]);
        engine.until(|| !scratch.lines("pid").is_empty());
        assert!(!is_gone(&scratch) || !cfg!(target_os = "linux"));
        if is_killed {
            drop(engine)
        } else {
            drop(engine.stop().exits(0))
        }
        scratch.flow(&flow(&counter(1), &shell("true", ""), &STATUSES));
        scratch.start(&[]).until(|| is_gone(&scratch) && scratch.lines("out/success") == ["0 "]);
        assert!(!scratch.has("out/failure"));
    }
}

/// No command ends before all three have started.
#[test]
fn commands_run_side_by_side_outside_the_pool() {
    let script = "echo >>met; until [ $(wc -l <met) = 3 ]; do sleep 0.01; done";
    let step = shell(script, "timeout: 1m").replacen('{', "{concurrency: 3, ", 1);
    let scratch = Scratch::with_flow(&flow(&counter(3), &step, &STATUSES));
    scratch.run(["run", "--once", "--threads", "1", "flow.yaml"]).exits(0);
    assert_eq!(scratch.lines("out/success"), ["0 "; 3]);
}

#[test]
fn a_command_gets_only_the_secrets_that_the_flow_hands_it() {
    let more = "env: {N: '${generate.index}'}, secret_env: {GIVEN: '#{given}'}";
    let step = shell("env >seen; echo \"my $GIVEN\" >&2", more);
    let parameters = "parameters: {given: {type: secret, env: ONE}}\n".to_owned();
    let scratch = Scratch::with_flow(&(parameters + &flow(&counter(1), &step, &STATUSES)));
    let mut command = scratch.command();
    command.args(["run", "--once", "flow.yaml"]).envs([("ONE", "sesame"), ("TWO", "private")]);
    Output::of(&mut command).exits(0);
    let mut seen = scratch.lines("seen");
    seen.retain(|it| ["N=", "GIVEN=", "ONE=", "TWO="].iter().any(|name| it.starts_with(name)));
    seen.sort();
    assert_eq!(seen, ["GIVEN=sesame", "N=0"]);
    assert_eq!(scratch.lines("out/success"), ["0 my ******"]);
}

#[test]
fn a_wrong_command_is_refused_before_any_flowfile_is_taken() {
    let step = |command| format!("{{type: ExecuteCommand, properties: {{command: {command}}}}}");
    refused(&step("[§'${filename}', a]"), "may not choose the program");
    refused(&step("§sort -n"), "must be a list");
    refused(&step("[§sort -n]"), "is not one program");
    refused(&step("[/bin/bash, -ec, §'cat ${filename}']"), "as code");
    refused(&step("[echo, '${nothing}']"), "`nothing`");
    for (program, words) in
        [("[flow.yaml]", "start it with `./`"), ("[./flow.yaml]", "not executable")]
    {
        let scratch = Scratch::with_flow(&flow(FILES, &step(program), &STATUSES));
        let stderr = scratch.once().exits(1).stderr;
        assert!(stderr.contains(words), "{stderr}");
    }
}

#[test]
fn a_flow_test_runs_no_command_and_takes_its_replies_from_mock() {
    let scratch = Scratch::with_flow(&flow(&counter(2), &shell("touch ran", ""), &STATUSES));
    let test = |keys: &str| {
        scratch.write("a.test.yaml", format!("flow: flow.yaml\ntests: [{{name: t, {keys}}}]"));
        scratch.run(["test", "flow.yaml"])
    };
    test(
        "mock: {step: [{content: hi}, {error: broke, attributes: {execution.status: 3}}]},
        expect: {step.success: [{content: hi, attributes: {execution.status: 0}}],
            put-failure: [{content: 3 broke}], step.failure: [{content: 1}]}",
    )
    .exits(0);
    let failing = [
        ("mock: {step: [{attributes: {status: 1}}]}, expect: {}", "cannot set `status`"),
        ("mock: {step: [{error: a, content: b}]}, expect: {}", "keeps the content"),
    ];
    for (keys, words) in failing {
        let output = test(keys).exits(1);
        assert!(output.stdout.contains(words) || output.stderr.contains(words), "{output:?}");
    }
    test("mock: {step: [{}]}, expect: {step.failure: [{error: no reply left}]}").exits(0);
    assert!(!scratch.has("ran"));
}
