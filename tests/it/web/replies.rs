//! What a client gets from a flow that computes its answer.

use rustix::process::Signal;

use super::reload::reload;
use super::wire::{Connection, Message, ask, bytes};
use super::{SAVE, listening, replying};
use crate::servers::free_port;
use crate::support::{Scratch, case};

const ANSWER: &str = "answer: {type: RespondHTTP}";
const RECORDS: &str = "reader: {format: jsonl, fields: {n: int}}, writer: {format: jsonl}";
/// It takes what is queued at the start, and then nothing for a day.
const STUCK: &str = "work: {type: ControlRate, properties: {max_count: 1, period: 1d}}";

/// A flow in which `steps` come before `answer`. Only a test that fails waits for its timeout.
fn flow(more: &str, steps: &str, links: &str) -> (Scratch, u16) {
    let port = free_port();
    let more = format!("timeout: 10m, {more}");
    (Scratch::with_flow(&replying(port, &more, &format!("{ANSWER}\n{steps}"), links)), port)
}

/// A flow in which the listener feeds a RespondHTTP with these properties.
fn echo(more: &str, properties: &str) -> (Scratch, u16) {
    let port = free_port();
    let answer = format!("answer: {{type: RespondHTTP, properties: {{{properties}}}}}");
    (Scratch::with_flow(&replying(port, more, &answer, "take>answer")), port)
}

fn post(port: u16, body: &str) -> (u16, String) {
    let answer = ask(port, "POST /", &[], body);
    (answer.status(), answer.text())
}

/// Sends a request, and leaves its answer unread.
fn start(port: u16, body: &str) -> Connection {
    let mut connection = Connection::to(port).unwrap();
    connection.write(bytes("POST / HTTP/1.1", &[], body)).unwrap();
    connection
}

#[track_caller]
fn id_in(failure: &Message) -> String {
    failure.text().trim().split_once("its id is ").unwrap().1.into()
}

#[test]
fn the_reply_case_answers_each_of_many_clients_with_its_own_result() {
    let (scratch, port) = (Scratch::new(), free_port());
    std::fs::copy(case("flows/reply.yaml"), scratch.path().join("flow.yaml")).unwrap();
    scratch.run(["validate", "--deny-warnings", "flow.yaml"]).exits(0);
    let mut engine = scratch.start(&["-p", &format!("address=127.0.0.1:{port}")]);
    engine.until_logged("listening on");
    let send = |client: usize| {
        let mut connection = Connection::to(port).unwrap();
        for qty in client * 100..client * 100 + 40 {
            let answer = connection.ask("POST /quote", &[], format!("{{\"qty\": {qty}}}")).unwrap();
            assert_eq!(
                (answer.status(), answer.text()),
                (201, format!("{{\"double\":{}}}", qty * 2))
            );
            assert_eq!(answer.header("content-type"), Some("application/json"));
            assert_eq!(connection.ask("POST /quote", &[], "no json").unwrap().status(), 400);
        }
    };
    std::thread::scope(|scope| (0..8).for_each(|client| drop(scope.spawn(move || send(client)))));
    assert_eq!(scratch.status()["dead_letters"], 0);
    assert_eq!(scratch.verified(), ["compute"]);
}

#[test]
fn a_sink_before_the_answer_has_delivered_when_the_client_hears() {
    let (scratch, port) = flow("", &format!("save: {SAVE}"), "take>save save>answer");
    let _engine = listening(&scratch);
    for count in 1..=20 {
        assert_eq!(post(port, &count.to_string()), (200, count.to_string()));
        assert_eq!(scratch.lines("all").len(), count);
    }
}

#[test]
fn a_dead_letter_answers_500_with_an_id_and_without_its_reason() {
    let steps = [
        "{type: TransformJson, properties: {program: .a.b}}",
        "{type: EvaluateJsonPath, properties: {attributes: {n: $.n}}, provides: {n: int}}",
        "{type: PutFile, properties: {directory: flow.yaml}, retry: {attempts: 2, backoff: 1ms}}",
    ];
    for step in steps {
        let (scratch, port) = flow("", &format!("work: {step}"), "take>work work>answer");
        let _engine = listening(&scratch);
        let failure = ask(port, "POST /", &[], r#"{"a": "secret"}"#);
        let id = id_in(&failure);
        assert_eq!(failure.status(), 500);
        assert_eq!(failure.text(), format!("the request failed; its id is {id}\n"));
        let lineage = scratch.run(["lineage", &id]).exits(0).stdout;
        assert!(lineage.contains("work"), "{lineage}");
        assert_eq!(scratch.status()["dead_letters"], 1);
    }
}

#[test]
fn a_dead_letter_on_a_side_branch_leaves_the_answer_alone() {
    let steps = format!("side: {{type: TransformJson, properties: {{program: .}}}}\nsave: {SAVE}");
    let links = "take>side side>save take>slow slow>answer";
    let slow = "slow: {type: ExecuteCommand, properties: {command: [cat]}}";
    let (scratch, port) = flow("", &format!("{steps}\n{slow}"), links);
    let mut engine = listening(&scratch);
    for _ in 0..5 {
        assert_eq!(post(port, "no json"), (200, "no json".into()));
    }
    engine.until(|| scratch.status()["dead_letters"] == 5);
}

#[test]
fn valid_records_never_answer_for_a_request_that_has_invalid_ones() {
    let convert = format!("work: {{type: ConvertRecord, properties: {{{RECORDS}}}}}");
    let refuse = "slow: {type: ExecuteCommand, properties: {command: [cat]}}
        refuse: {type: RespondHTTP, properties: {status: 422}}";
    let handled = (format!("{convert}\n{refuse}"), "work.invalid>slow slow>refuse", 422);
    for (steps, links, status) in [(convert, "", 500), handled] {
        let (scratch, port) = flow("", &steps, &format!("take>work work>answer {links}"));
        let _engine = listening(&scratch);
        for _ in 0..5 {
            assert_eq!(post(port, "{\"n\":1}\n{\"n\":\"x\"}\n").0, status);
            assert_eq!(post(port, "{\"n\":\"x\"}\n").0, status);
            assert_eq!(post(port, "{\"n\":1}\n"), (200, "{\"n\":1}\n".into()));
        }
    }
}

#[test]
fn valid_records_and_the_report_can_be_merged_into_one_answer() {
    let steps = format!(
        "work: {{type: ConvertRecord, properties: {{{RECORDS}}}}}
        join: {{type: MergeContent, properties: {{by: [reply.token], max_count: 2}}}}"
    );
    let (scratch, port) = flow("", &steps, "take>work work>join work.invalid>join join>answer");
    let _engine = listening(&scratch);
    let (status, both) = post(port, "{\"n\":1}\n{\"n\":\"x\"}\n");
    assert_eq!((status, both.lines().count()), (200, 2), "{both}");
}

#[test]
fn a_record_step_with_no_output_or_with_several_answers_500_at_once() {
    let routes = "routes: {big: '${.n:gt(9)}'}";
    let route = format!("work: {{type: RouteRecord, properties: {{{RECORDS}, {routes}}}}}");
    let part =
        format!("work: {{type: PartitionRecord, properties: {{{RECORDS}, by: {{n: '${{.n}}'}}}}}}");
    for (step, links) in [(route, "work.big>answer work.unmatched>answer"), (part, "work>answer")] {
        let (scratch, port) = flow("", &step, &format!("take>work {links}"));
        let mut engine = listening(&scratch);
        assert_eq!(post(port, "{\"n\":1}\n{\"n\":1}\n"), (200, "{\"n\":1}\n{\"n\":1}\n".into()));
        assert_eq!(post(port, "").0, 500);
        engine.until_logged("t/work: a request failed: the step gave no output");
        assert_eq!(post(port, "{\"n\":1}\n{\"n\":10}\n").0, 500);
        engine.until_logged("its records went into several FlowFiles");
    }
}

#[test]
fn pieces_that_are_put_together_again_give_one_whole_answer() {
    let steps = "split: {type: SplitText}
        work: {type: TransformJson, properties: {program: . + 1}}
        join: {type: MergeContent, properties: {defragment: true, separator: ','}}";
    let (scratch, port) = flow("", steps, "take>split split>work work>join join>answer");
    let _engine = listening(&scratch);
    assert_eq!(post(port, "1\n2\n3\n"), (200, "2,3,4".into()));
    assert_eq!(post(port, "1\nx\n3\n").0, 500);
    let (status, sums) = post(port, &"1\n".repeat(25_000));
    assert!(status == 200 && sums == ["2"; 25_000].join(","));
}

#[test]
fn each_request_of_a_merge_is_answered_from_original() {
    let steps = format!("join: {{type: MergeContent, properties: {{max_count: 2}}}}\nsave: {SAVE}");
    let (scratch, port) = flow("", &steps, "take>join join>save join.original>answer");
    let _engine = listening(&scratch);
    let clients = ["a", "b"].map(|body| start(port, body));
    assert_eq!(clients.map(|mut it| it.read().unwrap().text()), ["a", "b"]);
}

#[test]
fn a_late_answer_is_a_504_and_its_flowfile_goes_on_without_answering_another_request() {
    let port = free_port();
    let version = |time: &str, work: &str| {
        let steps = format!("{ANSWER}\n{work}\nsave: {SAVE}");
        replying(
            port,
            &format!("reply_timeout: {time}"),
            &steps,
            "take>work work>answer answer>save",
        )
    };
    let scratch = Scratch::with_flow(&version("200ms", STUCK));
    let (mut engine, mut kept) = (listening(&scratch), Connection::to(port).unwrap());
    post(port, "first");
    assert_eq!(kept.ask("POST /", &[], "late").unwrap().status(), 504);
    reload(&mut engine, &scratch, &version("10m", STUCK));
    kept.write(bytes("POST / HTTP/1.1", &[], "next")).unwrap();
    engine.until(|| scratch.count("t/take.success:work") == 2);
    // Both the listener and the step change while `next` is open.
    reload(&mut engine, &scratch, &version("9m", &STUCK.replace("count: 1", "count: 99")));
    assert_eq!(kept.read().unwrap().text(), "next");
    engine.until(|| scratch.lines("all") == ["first", "late", "next"]);
    assert_eq!(scratch.status()["dead_letters"], 0);
}

#[test]
fn a_request_that_expires_in_a_queue_is_a_504() {
    let (scratch, port) = flow("", STUCK, "take>work work>answer");
    let text = scratch.read("flow.yaml").replace("to: work}", "to: work, expire_after: 200ms}");
    scratch.write("flow.yaml", text);
    let mut engine = listening(&scratch);
    engine.until(|| post(port, "first").0 == 200);
    let expired = ask(port, "POST /", &[], "second");
    assert_eq!(expired.status(), 504);
    assert!(scratch.run(["lineage", &id_in(&expired)]).exits(0).stdout.contains("expired"));
}

#[test]
fn a_full_queue_is_a_503_and_so_is_a_stop_which_loses_nothing() {
    let steps = format!("{STUCK}\nsave: {SAVE}");
    let (scratch, port) = flow("", &steps, "take>work work>answer answer>save");
    let text =
        scratch.read("flow.yaml").replace("to: work}", "to: work, back_pressure: {count: 2}}");
    scratch.write("flow.yaml", &text);
    let mut engine = scratch.start(&["--stop-timeout", "200ms"]);
    engine.until_logged("listening on");
    assert_eq!(post(port, "a").0, 200);
    let mut open = start(port, "b");
    engine.until(|| scratch.count("t/take.success:work") == 1);
    drop(start(port, "left"));
    engine.until(|| scratch.count("t/take.success:work") == 2);
    assert_eq!(post(port, "refused"), (503, "the queue is full\n".into()));
    engine.stop().exits(0);
    let stopped = open.read().unwrap();
    assert!(stopped.status() == 503 && stopped.text().contains("may still be"), "{stopped:?}");
    scratch.write("flow.yaml", text.replace("count: 1,", "count: 99,"));
    scratch.once().exits(0);
    assert_eq!(scratch.lines("all"), ["a", "b", "left"]);
}

#[test]
fn a_stop_answers_the_open_requests_and_takes_no_new_one() {
    let steps = "log: {type: LogMessage, properties: {message: 'got ${fileSize}'}}
        gate: {type: ExecuteCommand, properties: {command: [sh, gate.sh]}}
        join: {type: MergeContent, properties: {max_age: 50ms}}
        end: {type: Discard}";
    let links = "take>log log>gate gate>join join>end join.original>answer";
    let (scratch, port) = flow("", steps, links);
    scratch.write("gate.sh", "until [ -e open ]; do sleep 0.01; done; cat");
    let mut engine = scratch.start(&["--stop-timeout", "10m"]);
    engine.until_logged("listening on");
    let open = ["a", "bb"].map(|body| start(port, body));
    engine.until_logged("got 1");
    engine.until_logged("got 2");
    engine.signal(Signal::TERM);
    // The log announces the stop just before it begins, but `purge` fails only afterwards.
    let purge = ["queue", "purge", "--yes", "t/answer.failure"];
    engine.until(|| scratch.run(purge).stderr.contains("the engine is stopping"));
    let mut late = Connection::to(port).unwrap();
    assert_eq!(late.ask("DELETE /", &[], "").unwrap().status(), 405);
    late.write(bytes("POST / HTTP/1.1", &[], "late")).unwrap();
    scratch.write("open", "");
    assert_eq!(open.map(|mut it| it.read().unwrap().text()), ["a", "bb"]);
    // The engine may close the connection before it has read the request.
    assert!(late.read().ok().is_none_or(|answer| answer.status() == 503));
    engine.until(|| scratch.read(".stdout").contains("take"));
    assert_eq!(scratch.count("t/take.success:log"), 0);
    assert!(!engine.log().contains("got 4"));
}

#[test]
fn a_full_queue_further_on_is_a_503_until_there_is_room() {
    let steps = "work: {type: TransformJson, properties: {program: .}}\npark: {type: Hold}";
    for from in ["work", "answer"] {
        let (scratch, port) = flow("", steps, &format!("take>work work>answer {from}>park"));
        let text = scratch.read("flow.yaml");
        scratch
            .write("flow.yaml", text.replace("to: park}", "to: park, back_pressure: {count: 1}}"));
        let mut engine = listening(&scratch);
        let queue = format!("t/{from}.success:park");
        assert_eq!(post(port, "1").0, 200);
        engine.until(|| scratch.count(&queue) == 1);
        assert_eq!(post(port, "2"), (503, "the queue is full\n".into()));
        scratch.run(["queue", "purge", "--yes", &queue]).exits(0);
        engine.until(|| post(port, "3") == (200, "3".into()));
    }
}

#[test]
fn every_success_is_delivered_after_a_kill() {
    let (scratch, port) =
        flow("", &format!("{STUCK}\nsave: {SAVE}"), "take>answer answer>work work>save");
    let engine = listening(&scratch);
    let bodies = crate::running::numbers(20);
    bodies.iter().for_each(|body| assert_eq!(post(port, body).0, 200));
    drop(engine);
    scratch.write("flow.yaml", scratch.read("flow.yaml").replace("count: 1,", "count: 99,"));
    scratch.once().exits(0);
    let mut saved = scratch.lines("all");
    saved.dedup();
    assert_eq!(saved, bodies);
}

#[test]
fn a_report_wins_whatever_its_attributes_and_those_of_the_valid_records() {
    let steps = format!(
        "json: {{type: TransformJson, properties: {{program: .}}}}
        work: {{type: ConvertRecord, properties: {{{RECORDS}}}}}
        hide: {{type: UpdateAttribute, properties: {{delete: [error.processor]}}}}
        slow: {{type: ExecuteCommand, properties: {{command: [cat]}}}}
        end: {{type: Discard}}
        refuse: {{type: RespondHTTP, properties: {{status: 422}}}}"
    );
    let links = "take>json json>answer json.failure>work work>answer \
        work.invalid>hide hide>slow slow>end slow>refuse";
    let (scratch, port) = flow("", &steps, links);
    let _engine = listening(&scratch);
    for _ in 0..5 {
        assert_eq!(post(port, "{\"n\":1}\n{\"n\":\"x\"}\n").0, 422);
    }
}

#[test]
#[cfg_attr(not(feature = "sql"), ignore = "needs the feature `sql`")]
fn a_query_with_no_rows_answers_and_another_query_is_a_side_branch() {
    let queries = "{all: SELECT * FROM records, big: SELECT n FROM records WHERE n > 9}";
    let steps = format!(
        "work: {{type: QueryRecord, properties: {{{}, queries: {queries}}}}}\nsave: {SAVE}",
        RECORDS.replace("writer: {format: jsonl}", "writer: {format: json}")
    );
    let (scratch, port) = flow("", &steps, "take>work work.all>save work.big>answer");
    let status = "RespondHTTP, properties: {status: '${record.count:equals(0):ifElse(404, 200)}'}";
    scratch.write("flow.yaml", scratch.read("flow.yaml").replace("RespondHTTP", status));
    let _engine = listening(&scratch);
    assert_eq!(post(port, ""), (404, "[]\n".into()));
    assert_eq!(post(port, "{\"n\":1}"), (404, "[]\n".into()));
    assert_eq!(post(port, "{\"n\":1}\n{\"n\":10}"), (200, "[\n{\"n\":10}\n]\n".into()));
    assert_eq!(post(port, "{\"n\":\"x\"}").0, 500);
    assert_eq!(scratch.verified(), ["work"]);
}

#[test]
#[ignore = "needs Python"]
fn a_script_that_keeps_no_record_answers() {
    let code = "code: 'def transform(record): return None'";
    let step = format!("work: {{type: ExecutePython, properties: {{{RECORDS}, {code}}}}}");
    let (scratch, port) = flow("", &step, "take>work work>answer");
    let _engine = listening(&scratch);
    assert_eq!(post(port, "{\"n\":1}"), (200, String::new()));
}

#[test]
fn a_piece_that_gives_no_output_answers_500_at_once() {
    let steps = format!(
        "split: {{type: SplitJson, properties: {{path: '$[*]'}}}}
        work: {{type: RouteRecord, properties: {{{}, routes: {{big: '${{.n:gt(9)}}'}}}}}}
        join: {{type: MergeContent, properties: {{defragment: true}}}}",
        RECORDS.replace("reader: {format: jsonl", "reader: {format: json")
    );
    let links = "take>split split>work work.big>join work.unmatched>join join>answer";
    let (scratch, port) = flow("", &steps, links);
    let _engine = listening(&scratch);
    assert_eq!(post(port, r#"[[{"n": 1}], [{"n": 10}]]"#).0, 200);
    assert_eq!(post(port, r#"[[{"n": 1}], []]"#).0, 500);
}

#[test]
fn one_of_very_many_partitions_is_no_answer() {
    let step =
        format!("work: {{type: PartitionRecord, properties: {{{RECORDS}, by: {{n: '${{.n}}'}}}}}}");
    let (scratch, port) = flow("query: {pad: pad}", &step, "take>work work>answer");
    let _engine = listening(&scratch);
    // With large attributes, the outputs go to swap files before the commit.
    let line = format!("POST /?pad={}", "x".repeat(30_000));
    let records: String = (0..2000).map(|n| format!("{{\"n\":{n}}}\n")).collect();
    assert_eq!(ask(port, &line, &[], records).status(), 500);
}

#[test]
fn a_flow_can_answer_a_browsers_preflight_request() {
    let site = "https://app.example.com";
    let (scratch, port) = echo(
        &format!("methods: [POST, OPTIONS], origins: ['{site}']"),
        &format!("headers: {{Access-Control-Allow-Origin: '{site}'}}"),
    );
    let _engine = listening(&scratch);
    let answer = ask(port, "OPTIONS /", &[&format!("Origin: {site}")], "");
    assert_eq!((answer.status(), answer.header("access-control-allow-origin")), (200, Some(site)));
}

#[test]
fn status_and_headers_come_from_expressions_and_data_cannot_add_a_header() {
    let (scratch, port) = echo(
        "methods: [GET, POST], query: {code: code, who: who}",
        r#"status: "${code:replaceNull('200')}",
           headers: {X-Who: "${who:replaceNull('')}", X-Asked: "${http.method} ${http.path}"}"#,
    );
    let _engine = listening(&scratch);
    let answer = ask(port, "GET /a/b?code=404&who=Ann", &[], "");
    let seen = (answer.status(), answer.header("x-who"), answer.header("x-asked"));
    assert_eq!(seen, (404, Some("Ann"), Some("GET /a/b")));
    assert_eq!(ask(port, "GET /", &[], "").header("x-who"), None);
    for query in ["who=a%0D%0ASet-Cookie:+b", "code=101", "code=600", "code=ok"] {
        let refused = ask(port, &format!("GET /?{query}"), &[], "");
        assert_eq!((refused.status(), refused.header("set-cookie")), (500, None), "{query}");
    }
    let mut kept = Connection::to(port).unwrap();
    for code in [204, 205, 304, 200] {
        let answer = kept.ask(&format!("POST /?code={code}"), &[], "body").unwrap();
        assert_eq!((answer.status(), answer.body.is_empty()), (code, code != 200));
    }
}

#[test]
fn an_answer_to_head_has_a_length_and_no_body() {
    let step = "work: {type: ReplaceText, properties: {text: hello}}";
    let (scratch, port) = flow("methods: [HEAD]", step, "take>work work>answer");
    let _engine = listening(&scratch);
    let mut connection = Connection::to(port).unwrap();
    connection.write("HEAD / HTTP/1.1\r\nConnection: close\r\n\r\n").unwrap();
    let answer = String::from_utf8(connection.rest()).unwrap();
    assert!(answer.contains("content-length: 5\r\n") && answer.ends_with("\r\n\r\n"), "{answer}");
}

#[test]
fn a_browser_runs_no_script_unless_the_flow_fixes_a_type_for_that() {
    let cases = [
        ("", "text/plain; charset=utf-8", None),
        (
            r#"headers: {Content-Type: "${mime.type:replaceNull('')}"}"#,
            "text/html",
            Some("sandbox"),
        ),
        ("headers: {content-type: text/html}", "text/html", None),
    ];
    for (properties, media_type, policy) in cases {
        let (scratch, port) = echo("", properties);
        let _engine = listening(&scratch);
        let answer = ask(port, "POST /", &["Content-Type: text/html"], "<b>hello</b>");
        assert_eq!(answer.header("content-type"), Some(media_type));
        assert_eq!(answer.header("content-security-policy"), policy);
        assert_eq!(answer.header("x-content-type-options"), Some("nosniff"));
    }
}

#[test]
fn a_large_answer_is_streamed_and_its_slow_client_holds_up_no_other() {
    let log = "log: {type: LogMessage, properties: {message: 'answered ${fileSize}'}}";
    let (scratch, port) = flow("", log, "take>answer answer>log");
    let mut engine = scratch.start(&["--history-size", "0", "--checkpoint-interval", "50ms"]);
    engine.until_logged("listening on");
    let large: Vec<_> = (0..20_000_000_u32).map(|at| (at % 251) as u8).collect();
    let mut slow = Connection::to(port).unwrap();
    slow.write(bytes("POST / HTTP/1.1", &[], &large)).unwrap();
    engine.until_logged("answered 20000000");
    // The answer outlasts its FlowFile, and the name of its file.
    let is_large =
        |file: &String| scratch.path().join(file).metadata().is_ok_and(|it| it.len() > 20_000_000);
    engine.until(|| !scratch.files("").iter().filter(|it| it.contains("content")).any(is_large));
    assert_eq!(post(port, "small"), (200, "small".into()));
    let answer = slow.read().unwrap();
    assert_eq!(answer.header("content-type"), Some("application/octet-stream"));
    assert!(answer.body == large);
}
