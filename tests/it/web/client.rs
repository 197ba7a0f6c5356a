//! InvokeHTTP against servers that answer in unusual ways, and through a proxy.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use super::invoke::{calling, once};
use super::mock::{Mock, hang, reply};
use super::wire::Message;
use super::{listener, listening, saving};
use crate::servers::{certificates, free_port};
use crate::support::{Scratch, gzip};

const UPLOAD_BYTES: usize = 12 << 20;

fn post(url: &str, more: &str) -> String {
    format!(
        "retry: {{attempts: 4, backoff: 1ms}}, properties: {{method: POST, url: '{url}', {more}}}"
    )
}

#[test]
fn a_post_that_was_accepted_is_sent_once_whatever_its_response_is_like() {
    let (zipped, head) = (["Content-Encoding: gzip"], "HTTP/1.1 200 OK\r\nConnection: close\r\n");
    let chunked = |chunks: &str| format!("{head}Transfer-Encoding: chunked\r\n\r\n{chunks}").into();
    let cases: [(Vec<u8>, Result<&str, &str>); 14] = [
        (reply(204, &zipped, ""), Ok("")),
        (reply(200, &zipped, ""), Ok("")),
        (reply(200, &["X-Many: 1"; 140], "ok"), Ok("ok")),
        (reply(200, &["X-Folded: a\r\n b"], "ok"), Ok("ok")),
        (chunked(&format!("2;{}\r\nok\r\n0\r\n\r\n", "x".repeat(48))), Ok("ok")),
        (reply(200, &["Content-Encoding: x-gzip"], gzip(b"ok")), Ok("ok")),
        (reply(200, &["Content-Encoding: GZIP"], [gzip(b"o"), gzip(b"k")].concat()), Ok("ok")),
        (reply(200, &zipped, [&gzip(b"ok"), &b"\r\n\0\0"[..]].concat()), Ok("ok")),
        (reply(200, &zipped, [&gzip(b"ok"), &b"more"[..]].concat()), Err("other bytes follow")),
        (reply(200, &zipped, "plain text, and long enough"), Err("gzip cannot be undone")),
        (reply(200, &zipped, &gzip(b"ok")[..12]), Err("gzip cannot be undone")),
        (chunked("zz\r\n"), Err("malformed")),
        (reply(200, &["Content-Length: many"], ""), Err("malformed")),
        (format!("{head}Content-Length: 9\r\n\r\nhalf").into(), Err("has accepted the POST")),
    ];
    let answers = cases.clone();
    let mock =
        Mock::new(move |request, _| answers[request.text().parse::<usize>().unwrap()].0.clone());
    let scratch = once(cases.len(), "", &post(&mock.url(), ""));
    assert_eq!(mock.seen().len(), cases.len());
    assert_eq!(scratch.lines("all"), Vec::from_iter(cases.iter().filter_map(|case| case.1.ok())));
    let (failed, causes) = (scratch.lines("failed"), cases.iter().filter_map(|case| case.1.err()));
    causes.enumerate().for_each(|(at, cause)| assert!(failed[at].contains(cause), "{failed:#?}"));
}

#[test]
fn after_a_303_only_the_get_is_tried_again() {
    let mock = Mock::new(|request, before| match request.target() {
        "/" => reply(303, &[&format!("Location: /{}", request.text())], ""),
        "/0" if before > 1 => reply(200, &[], "result"),
        _ => reply(503, &[], ""),
    });
    let scratch = once(2, "", &post(&mock.url(), ""));
    assert_eq!(mock.targets().iter().filter(|it| *it == "/").count(), 2);
    assert_eq!(scratch.lines("all"), ["result"]);
    assert!(scratch.read("failed").contains("has accepted the POST"));
}

#[test]
fn a_409_is_waited_out_only_after_a_try_that_got_no_answer() {
    let mock = Mock::new(|request, before| match before {
        0 => b"HTTP/1.1 200 OK\r\nConnection: close".into(),
        3 => reply(200, &[], request.text()),
        _ => reply(409, &[], "conflict"),
    });
    let scratch = once(2, "", &post(&mock.url(), ""));
    assert_eq!((scratch.lines("all"), mock.seen().len()), (vec!["0".into()], 5));
    assert!(scratch.read("failed").starts_with("409|"));
}

/// Starts a server that hands each connection to `serve`, once it has read the request's head.
fn after_head(serve: impl Fn(BufReader<TcpStream>, &str, usize) + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for (before, stream) in listener.incoming().flatten().enumerate() {
            let mut stream = BufReader::new(stream);
            let lines = stream.by_ref().lines().map_while(Result::ok);
            let head = Vec::from_iter(lines.take_while(|line| !line.is_empty())).join("\n");
            serve(stream, &head, before);
        }
    });
    url
}

/// Makes one call with a large content.
fn upload(scratch: &Scratch, call: &str) {
    let generated = "type: GenerateFlowFile\n    properties: {count: 1, text: '${generate.index}', attributes: {}}";
    let read = "type: GetFile\n    properties: {directory: in, min_age: 0s}";
    scratch.flow(&calling(1, "", call).replace(generated, read));
    scratch.write("in/large", large());
    scratch.once().exits(0);
}

fn large() -> Vec<u8> {
    (0..UPLOAD_BYTES).map(|at| b'a' + (at % 23) as u8).collect()
}

#[test]
fn an_answer_on_the_head_of_a_large_upload_is_read() {
    let url = after_head(|mut stream, _, before| {
        let answer = reply([429, 413][before.min(1)], &["Connection: close"], "too much");
        stream.get_mut().write_all(&answer).unwrap();
    });
    let scratch = Scratch::new();
    upload(&scratch, &post(&url, ""));
    assert!(scratch.read("failed").starts_with("413|too much|"), "{}", scratch.read("failed"));
}

#[test]
fn an_early_success_counts_only_if_the_server_takes_all_of_the_content() {
    let (sender, taken) = std::sync::mpsc::channel();
    let url = after_head(move |mut stream, _, before| {
        stream.get_mut().write_all(&reply(200, &[], "ok")).unwrap();
        if before == 0 {
            let mut body = vec![0; UPLOAD_BYTES];
            sender.send(stream.read_exact(&mut body).is_ok() && body == large()).unwrap();
        }
    });
    let (patient, hasty) = (Scratch::new(), Scratch::new());
    upload(&patient, &post(&url, ""));
    assert_eq!((patient.lines("all"), taken.recv().unwrap()), (vec!["ok".into()], true));
    upload(&hasty, &post(&url, ""));
    assert!(hasty.read("failed").contains("did not take all of the content"));
}

#[test]
fn a_proxy_gets_a_plain_request_in_full_and_the_flows_password_for_it() {
    let proxy = Mock::new(|request: &Message, before| match request.line.starts_with("CONNECT") {
        true => reply(403, &[], ""),
        false if before < 5 => reply(407, &[], ""),
        false if before == 5 => reply(200, &[], "passed on"),
        false => hang(),
    });
    let url = format!("http://127.0.0.1:{}/x?y", free_port());
    let through = format!("proxy: '{}'", proxy.url().replace("//", "//ann:p%3Aw@"));
    assert_eq!(once(1, "", &post(&url, &through)).lines("all"), ["passed on"]);
    let seen = &proxy.seen()[0];
    assert_eq!(
        (seen.target(), seen.header("proxy-authorization")),
        (&*url, Some("Basic YW5uOnA6dw=="))
    );
}

#[test]
fn https_goes_through_a_proxy_in_a_tunnel() {
    let (server, client, port) = (Scratch::new(), Scratch::new(), free_port());
    certificates(&server);
    server.flow(&saving(&listener(port, "tls: {cert: server.pem, key: server.key}"), None));
    let mut engine = listening(&server);
    let heads = Arc::new(Mutex::new(Vec::new()));
    let seen = heads.clone();
    let proxy = after_head(move |mut near, head, _| {
        seen.lock().unwrap().push(head.to_owned());
        let (far, mut back) =
            (TcpStream::connect(("127.0.0.1", port)).unwrap(), near.get_ref().try_clone().unwrap());
        back.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| drop(io::copy(&mut &far, &mut back)));
            drop((io::copy(&mut near, &mut &far), far.shutdown(std::net::Shutdown::Both)));
        });
    });
    client.write("ca.pem", server.read("ca.pem"));
    let more = format!("proxy: '{proxy}', tls: {{ca: ca.pem}}, token: t0ken");
    upload(&client, &post(&format!("https://localhost:{port}/"), &more));
    engine.until(|| server.lines("all").first().is_some_and(|line| line.as_bytes() == large()));
    let head = &heads.lock().unwrap()[0];
    assert!(
        head.starts_with(&format!("CONNECT localhost:{port} ")) && !head.contains("t0ken"),
        "{head}"
    );
}
