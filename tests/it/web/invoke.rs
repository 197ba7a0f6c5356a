//! InvokeHTTP, against servers that the tests play.

use std::time::Duration;

use super::SAVE;
use super::mock::{Mock, hang, reply};
use crate::running::numbers;
use crate::servers::free_port;
use crate::support::{Scratch, gzip};

const FAILED: &str = "${invokehttp.status.code:replaceNull('none')}|\
    ${invokehttp.response.body:replaceNull('none')}|${error.message}";

/// `count` numbered FlowFiles, which also have `more` attributes, go to `call`. Its responses are
/// appended to `all`, and for each failure a line to `failed`.
pub fn calling(count: usize, more: &str, call: &str) -> String {
    format!(
        "
processors:
  make:
    type: GenerateFlowFile
    properties: {{count: {count}, text: '${{generate.index}}', attributes: {{{more}}}}}
  call: {{type: InvokeHTTP, {call}}}
  save: {SAVE}
  explain: {{type: ReplaceText, properties: {{text: {FAILED:?}}}}}
  log: {}
connections:
  - {{from: make, to: call}}
  - {{from: call, to: save}}
  - {{from: call.failure, to: explain}}
  - {{from: explain, to: log}}
",
        SAVE.replace("all", "failed")
    )
}

pub fn once(count: usize, more: &str, call: &str) -> Scratch {
    let scratch = Scratch::with_flow(&calling(count, more, call));
    scratch.once().exits(0);
    scratch
}

#[test]
fn transient_errors_are_retried_in_order_and_the_rest_keep_their_status_and_body() {
    let port = free_port();
    let call = format!("properties: {{method: POST, url: 'http://127.0.0.1:{port}/in'}}");
    let scratch = Scratch::with_flow(&calling(4, "", &call));
    let mut engine = scratch.start(&[]);
    engine.until_logged("Connection refused");
    let mock = Mock::on(port, |request, before| match [401, 404, 408, 503].get(before) {
        Some(&status) => reply(status, &[], format!("not {}", request.text())),
        None => reply(200, &[], format!("got {}", request.text())),
    });
    engine
        .until(|| scratch.lines("all") == ["got 2", "got 3"] && scratch.lines("failed").len() == 2);
    let said = |n, status: &str| {
        format!("{}|not {n}|POST {}/in answered {status}: not {n}", &status[..3], mock.url())
    };
    assert_eq!(scratch.lines("failed"), [said(0, "401 Unauthorized"), said(1, "404 Not Found")]);
    let seen = mock.seen();
    assert_eq!(Vec::from_iter(seen.iter().map(|it| it.text())), ["0", "1", "2", "2", "2", "3"]);
    let keys = Vec::from_iter(seen.iter().map(|it| it.header("idempotency-key").unwrap()));
    assert!(keys[2] == keys[3] && keys[3] == keys[4] && keys[4] != keys[5], "{keys:?}");
}

#[test]
fn the_rules_for_retries_are_the_flows() {
    let mock = Mock::new(|request, _| {
        reply([200, 404, 503, 409][request.text().parse::<usize>().unwrap()], &[], "said")
    });
    let rules = "retry_statuses: [404], success_statuses: [409], keep_content: true";
    let call = format!(
        "retry: {{attempts: 3, backoff: 1ms}}, properties: {{method: PUT, url: '{}', {rules}}}",
        mock.url()
    );
    let scratch = once(4, "", &call);
    assert_eq!(
        Vec::from_iter(mock.seen().iter().map(|it| it.text())),
        ["0", "1", "1", "1", "2", "3"]
    );
    assert_eq!(scratch.lines("all"), ["0", "3"]);
    let failed = scratch.lines("failed");
    assert!(failed[0].starts_with("404|said|") && failed[1].starts_with("503|said|"), "{failed:?}");
}

#[test]
fn retry_after_is_honoured_in_both_forms_up_to_its_cap_and_counts_as_an_attempt() {
    let mock = Mock::new(|_, before| match before {
        0 => reply(429, &["Retry-After: 1"], ""),
        // The server's clock is years behind.
        1 => {
            let date = "Date: Sun, 06 Nov 1994 08:49:37 GMT";
            reply(503, &[date, "Retry-After: Sun, 06 Nov 1994 08:49:38 GMT"], "")
        }
        2 => reply(429, &["Retry-After: 99999999999999999999999"], ""),
        3 => reply(429, &["Retry-After: soon"], "still"),
        _ => reply(200, &[], "done"),
    });
    let call = format!(
        "retry: {{attempts: 4, backoff: 1ms}}, properties: {{url: '{}', max_retry_after: 1200ms}}",
        mock.url()
    );
    let scratch = once(2, "", &call);
    assert!(scratch.read("failed").starts_with("429|still|"));
    assert_eq!(scratch.lines("all"), ["done"]);
    for (pair, least) in mock.times().windows(2).zip([1000, 1000, 1200]) {
        assert!(pair[1] - pair[0] >= Duration::from_millis(least));
    }
}

#[test]
fn a_wait_is_for_the_server_that_asked_for_it() {
    let busy = Mock::new(|_, _| reply(429, &["Retry-After: 3600"], ""));
    let free = Mock::new(|_, _| reply(200, &[], "free"));
    let to =
        format!("to: \"${{generate.index:equals(1):ifElse('{}', '{}')}}\"", free.url(), busy.url());
    let call = "retry: {attempts: 1}, properties: {url: '${to}/x'}";
    let scratch = Scratch::with_flow(&calling(3, &to, call));
    let mut engine = scratch.start(&[]);
    engine.until(|| scratch.lines("all") == ["free"]);
    engine.stop().exits(0);
    assert_eq!((busy.seen().len(), scratch.count("t/make.success:call")), (1, 1));
}

#[test]
fn the_key_is_the_same_after_sigkill() {
    let mock = Mock::new(|_, before| if before < 2 { hang() } else { reply(200, &[], "done") });
    let key = "idempotency_key: '${UUID()}-${now():toNumber()}'";
    let call = format!("properties: {{method: PUT, url: '{}', {key}}}", mock.url());
    let scratch = Scratch::with_flow(&calling(1, "", &call));
    for round in 1..=2 {
        scratch.start(&[]).until(|| mock.seen().len() == round);
    }
    scratch.once().exits(0);
    let keys = Vec::from_iter(
        mock.seen().iter().map(|it| it.header("idempotency-key").unwrap().to_owned()),
    );
    assert_eq!(keys, [&*keys[0]; 3]);
}

#[test]
fn two_calls_for_one_flowfile_have_different_keys() {
    let mock = Mock::new(|_, _| reply(200, &[], ""));
    let call = format!("properties: {{method: POST, url: '{}'}}", mock.url());
    let flow = calling(1, "", &call).replace(SAVE, &format!("{{type: InvokeHTTP, {call}}}"));
    Scratch::with_flow(&flow).once().exits(0);
    let seen = mock.seen();
    assert_ne!(seen[0].header("idempotency-key"), seen[1].header("idempotency-key"));
}

#[test]
fn a_dead_or_hung_endpoint_slows_only_its_own_branch() {
    let (hung, well) = (Mock::new(|_, _| hang()), Mock::new(|it, _| reply(200, &[], &it.body)));
    let post = |url: String| format!("properties: {{method: POST, url: '{url}', timeout: 1h}}");
    let others = format!(
        "  hung: {{type: InvokeHTTP, concurrency: 4, {}}}\n  dead: {{type: InvokeHTTP, {}}}\n  save:",
        post(hung.url()),
        post(format!("http://127.0.0.1:{}", free_port()))
    );
    let flow = calling(500, "", &post(well.url())).replace("  save:", &others);
    let scratch =
        Scratch::with_flow(&(flow + "  - {from: make, to: hung}\n  - {from: make, to: dead}\n"));
    let mut engine = scratch.start(&["--threads", "1", "--stop-timeout", "100ms"]);
    engine.until(|| scratch.lines("all") == numbers(500) && hung.seen().len() == 4);
    engine.stop().exits(0);
    assert_eq!(["hung", "dead"].map(|to| scratch.count(&format!("t/make.success:{to}"))), [500; 2]);
}

#[test]
fn an_attribute_stays_text_in_a_url_and_a_header() {
    let mock = Mock::new(|_, _| reply(200, &[], "ok"));
    let url = format!("{}/a/${{x}}/b?q=${{x}}&r=${{x:urlEncode()}}", mock.url());
    let call = format!("properties: {{url: '{url}', headers: {{X-It: 'is ${{x}}'}}}}");
    once(1, r#"x: "../é ?&#%2F""#, &call);
    let (seen, text) = (mock.seen(), "..%2F%C3%A9%20%3F%26%23%252F");
    assert_eq!(seen[0].target(), format!("/a/{text}/b?q={text}&r={}", text.replace("%20", "+")));
    assert_eq!(seen[0].header("x-it"), Some("is ../é ?&#%2F"));
    for (x, cause) in
        [("..", "`..` from its data"), (r"a\r\nX-Evil: 1", "`X-It` would hold a line end")]
    {
        assert!(once(1, &format!("x: \"{x}\""), &call).read("failed").contains(cause), "{x}");
    }
    assert_eq!(mock.seen().len(), 1);
}

#[test]
fn a_redirect_takes_credentials_only_to_the_same_server_and_never_drops_the_content() {
    let other = Mock::new(|_, _| reply(200, &[], "there"));
    let away = format!("Location: {}/end", other.url());
    let first = Mock::new(move |request, _| match request.target() {
        "/0" => reply(307, &["Location: near"], ""),
        "/near" => reply(308, &[&away], ""),
        "/1" => reply(303, &[&away], ""),
        "/2" => reply(302, &[&away], ""),
        _ => reply(307, &["Location: /3"], ""),
    });
    let auth = "username: ann, password: 'p:w', headers: {X-Key: k, Content-Type: text/csv}";
    let url = format!("{}/${{generate.index}}", first.url());
    let scratch = once(4, "", &format!("properties: {{method: POST, url: '{url}', {auth}}}"));
    assert_eq!(scratch.lines("all"), ["there", "there"]);
    let (near, far, failed) = (&first.seen()[1], other.seen(), scratch.lines("failed"));
    assert_eq!(
        [near.header("authorization"), near.header("x-key")],
        [Some("Basic YW5uOnA6dw=="), Some("k")]
    );
    let sent = far.iter().map(|it| (&*it.line, it.text(), it.header("content-type")));
    let meant = [
        ("POST /end HTTP/1.1", "0".into(), Some("text/csv")),
        ("GET /end HTTP/1.1", String::new(), None),
    ];
    assert_eq!(Vec::from_iter(sent), meant);
    assert!(far.iter().all(|it| it.header("authorization").or(it.header("x-key")).is_none()));
    assert!(
        failed[0].starts_with("302|") && failed[1].contains("more than 10 times"),
        "{failed:?}"
    );
}

#[test]
fn a_response_that_is_cut_short_too_large_or_late_is_never_passed_on() {
    let gzipped = |bytes: &[u8]| reply(200, &["Content-Encoding: gzip"], gzip(bytes));
    let mock = Mock::new(move |request, _| match request.target() {
        "/0" => b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 9\r\n\r\nhalf".into(),
        "/1" => gzipped(&[0; 100_001]),
        _ => gzipped(b"whole"),
    });
    let call = |mock: &Mock, more: &str| {
        format!(
            "retry: {{attempts: 1}}, properties: {{url: '{}/${{generate.index}}', {more}}}",
            mock.url()
        )
    };
    let scratch = once(3, "", &call(&mock, "max_size: 100 KB"));
    assert_eq!(scratch.lines("all"), ["whole"]);
    assert!(scratch.lines("failed")[1].contains("past the `max_size`"));
    let hung = Mock::new(|_, _| hang());
    for (limit, cause) in
        [("timeout", "silent for `timeout`"), ("max_time", "longer than `max_time`")]
    {
        let failed = once(1, "", &call(&hung, &format!("{limit}: 200ms"))).read("failed");
        assert!(failed.contains(cause), "{failed}");
    }
}
