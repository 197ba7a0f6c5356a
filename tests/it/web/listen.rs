//! What ListenHTTP takes, and what it refuses.

use std::collections::HashSet;
use std::sync::Mutex;

use super::wire::{Connection, ask};
use super::{listener, listening, saving};
use crate::servers::{certificates, free_port};
use crate::support::{Scratch, case, repo};

#[test]
fn every_request_that_got_a_2xx_is_in_the_output_after_sigkill() {
    let flow = case("flows/webhook.yaml");
    let (scratch, port, taken) = (Scratch::new(), free_port(), Mutex::new(Vec::new()));
    std::fs::copy(flow, scratch.path().join("flow.yaml")).unwrap();
    let args = ["-p", "output=out", "-p", &format!("address=127.0.0.1:{port}")];
    for round in 1..=4 {
        let mut engine = scratch.start(&args);
        engine.until_logged("listening on");
        let taken = &taken;
        let send = move |client: usize| -> std::io::Result<()> {
            let mut connection = Connection::to(port)?;
            for number in 0.. {
                // Inline, in a shared file, and in a file of its own.
                let padding = "x".repeat([0, 0, 0, 0, 0, 0, 5_000, 300_000][client]);
                let body = format!("{round}-{client}-{number}{padding}");
                if connection.ask("POST /events", &[], &body)?.status() == 200 {
                    taken.lock().unwrap().push(body);
                }
            }
            Ok(())
        };
        std::thread::scope(|scope| {
            (0..8).for_each(|client| drop(scope.spawn(move || send(client))));
            engine.until(|| taken.lock().unwrap().len() >= 300 * round);
            drop(engine);
        });
    }
    scratch.run(["run", "--once", "flow.yaml"].iter().chain(&args)).exits(0);
    let lines = scratch.lines("out/v1.txt");
    let saved: HashSet<_> = lines.iter().collect();
    assert_eq!(saved.len(), lines.len());
    assert!(taken.into_inner().unwrap().iter().all(|body| saved.contains(body)));
}

#[test]
fn chosen_headers_become_attributes_and_a_broken_promise_is_a_400() {
    let port = free_port();
    let source = listener(port, "headers: {n: X-Number, tags: x-tag}, query: {who: user}")
        .replace("{type", "{provides: {n: int}, type");
    let line = "${n:plus(1)} ${tags:replaceNull('-')} ${who:replaceNull('-')} \
        ${mime.type:replaceNull('-')} ${http.method} ${http.path} ${http.remote.host}";
    let scratch = Scratch::with_flow(&saving(&source, Some(line)));
    let mut engine = listening(&scratch);
    assert!(engine.log().contains(&format!("http://127.0.0.1:{port}/")));
    for (headers, cause) in [(&["X-Number: many"][..], "`n` is \"many\""), (&[], "`n` is missing")]
    {
        let refused = ask(port, "POST /", headers, "");
        assert!(refused.status() == 400 && refused.text().contains(cause), "{refused:?}");
    }
    let headers = ["x-number: 1", "X-Tag: a", "X-Tag: é", "Content-Type: text/csv"];
    assert_eq!(ask(port, "PUT /a%20b?x=1&user=J+%26+K", &headers, "").status(), 200);
    assert_eq!(ask(port, "POST /", &["X-Number: 2"], "").status(), 200);
    engine.until(|| scratch.lines("all").len() == 2);
    let saved = ["2 a, é J & K text/csv PUT /a b 127.0.0.1", "3 - - - POST / 127.0.0.1"];
    assert_eq!(scratch.lines("all"), saved);
    assert_eq!(scratch.status()["dead_letters"], 0);
}

#[test]
fn a_wrong_path_method_token_or_size_makes_no_flowfile() {
    let port = free_port();
    let source = listener(port, "path: /in, token: s3cret, max_size: 1 MB");
    let scratch = Scratch::with_flow(&saving(&source, None));
    let (mut engine, token) = (listening(&scratch), ["Authorization: bearer s3cret"]);
    let mut kept = Connection::to(port).unwrap();
    assert_eq!(kept.ask("POST /other", &token, "a").unwrap().status(), 404);
    assert_eq!(kept.ask("GET /in", &token, "").unwrap().header("allow"), Some("POST, PUT"));
    for wrong in ["X-None: 1", "Authorization: Bearer s3cre", "Authorization: s3cret"] {
        assert_eq!(kept.ask("POST /in", &[wrong], "a").unwrap().status(), 401);
    }
    for size in [1_000_001, 20_000_000] {
        assert_eq!(ask(port, "POST /in", &token, vec![b'a'; size]).status(), 413);
    }
    let long = format!("X-Long: {}", "a".repeat(70_000));
    assert_eq!(ask(port, "POST /in", &[token[0], &long], "a").status(), 431);
    let chunked = |chunks: usize| {
        let mut connection = Connection::to(port).unwrap();
        let head =
            format!("POST /in HTTP/1.1\r\n{}\r\nTransfer-Encoding: chunked\r\n\r\n", token[0]);
        let body = format!("3e8\r\n{}\r\n", "b".repeat(1000)).repeat(chunks);
        connection.write(head + &body + "0\r\n\r\n").unwrap();
        connection.read().unwrap().status()
    };
    assert_eq!((chunked(1001), chunked(1000)), (413, 200));
    let mut cut = Connection::to(port).unwrap();
    cut.write(format!("POST /in HTTP/1.1\r\n{}\r\nContent-Length: 9\r\n\r\nhalf", token[0]))
        .unwrap();
    drop(cut);
    assert_eq!(kept.ask("POST /in?x", &token, "last").unwrap().status(), 200);
    engine.until(|| scratch.lines("all").last().is_some_and(|it| it == "last"));
    assert!(scratch.lines("all") == ["b".repeat(1_000_000), "last".into()]);
}

#[test]
fn a_signature_is_checked_against_published_vectors() {
    // Case 2 of RFC 2202 and of RFC 4231.
    let body = "what do ya want for nothing?";
    let cases = [
        ("algorithm: sha1", "effcdf6ae5eb2fa2d27416d5f184df9c259a7c79"),
        ("prefix: v1=", "v1=5BDCC146BF60754E6A042426089575C75A003F089D2739839DEC58B964EC3843"),
        ("encoding: base64", "W9zBRr9gdU5qBCQmCJV1x1oAPwidJzmDnexYuWTsOEM="),
        (
            "algorithm: sha512",
            "164b7a7bfcf819e2e395fbe73b56e0a387bd64222e831fd610270cd7ea250554\
             9758bf75c05a994a6d034f65f8f0e6fdcaeab1a34d4a6b4b636e070a38bce737",
        ),
    ];
    for (more, signature) in cases {
        let port = free_port();
        let source = listener(port, &format!("signature: {{secret: Jefe, header: X-Sig, {more}}}"));
        let scratch = Scratch::with_flow(&saving(&source, None));
        let (mut engine, header) = (listening(&scratch), format!("X-Sig: {signature}"));
        assert_eq!(ask(port, "POST /", &[], body).status(), 401);
        assert_eq!(ask(port, "POST /", &[&header[..header.len() - 2]], body).status(), 401);
        assert_eq!(ask(port, "POST /", &[&header], body.repeat(20_000)).status(), 401);
        assert_eq!(ask(port, "POST /", &[&header], body).status(), 200, "{more}");
        engine.until(|| scratch.lines("all") == [body]);
    }
}

#[test]
fn the_webhook_example_keeps_a_signed_delivery_once() {
    use hmac::{KeyInit, Mac};
    let (scratch, port) = (Scratch::new(), free_port());
    std::fs::copy(repo("flows/webhook.yaml"), scratch.path().join("flow.yaml")).unwrap();
    let address = format!("address={port}");
    let blank = scratch.run(["run", "flow.yaml", "-p", &address, "-p", "secret= "]).exits(1);
    assert!(blank.stderr.contains("`signature.secret` is empty"), "{blank:?}");
    let mut engine = scratch.start(&["-p", &address, "-p", "secret=key"]);
    engine.until_logged("listening on");
    // Large enough to be signed in several pieces.
    let large = format!("[\"{}\"]", "a".repeat(500_000));
    for (delivery, body) in [(1, &*large), (1, &large), (2, "[2]")] {
        let mac = hmac::Hmac::<sha2::Sha256>::new_from_slice(b"key").unwrap().chain_update(body);
        let hex: String =
            mac.finalize().into_bytes().iter().map(|it| format!("{it:02x}")).collect();
        let headers = [
            &*format!("X-Hub-Signature-256: sha256={hex}"),
            "X-GitHub-Event: push",
            &format!("X-GitHub-Delivery: {delivery}"),
        ];
        assert_eq!(ask(port, "POST /hooks", &headers, body).status(), 200);
    }
    engine.until(|| scratch.lines("out/webhook/push.jsonl") == [&*large, "[2]"]);
    assert_eq!(scratch.verified(), ["compact"]);
}

#[test]
fn a_full_queue_is_a_503_until_there_is_room() {
    let port = free_port();
    let scratch = Scratch::with_flow(&format!(
        "
processors: {{take: {}, park: {{type: Hold}}}}
connections: [{{from: take, to: park, back_pressure: {{count: 3}}}}]",
        listener(port, "")
    ));
    let (mut engine, mut connection) = (listening(&scratch), Connection::to(port).unwrap());
    let answers = [(); 6].map(|()| connection.ask("POST /", &[], "a").unwrap());
    assert_eq!(answers.each_ref().map(|it| it.status()), [200, 200, 200, 503, 503, 503]);
    assert_eq!(answers[5].header("retry-after"), Some("1"));
    assert_eq!(scratch.count("t/take.success:park"), 3);
    scratch.run(["queue", "purge", "--yes", "t/take.success:park"]).exits(0);
    engine.until(|| connection.ask("POST /", &[], "a").unwrap().status() == 200);
}

#[test]
fn connections_past_the_limit_are_turned_away() {
    let port = free_port();
    let scratch =
        Scratch::with_flow(&saving(&listener(port, "max_connections: 2, timeout: 5m"), None));
    let mut engine = listening(&scratch);
    let mut held = [(); 2].map(|()| Connection::to(port).unwrap());
    assert_eq!(ask(port, "POST /", &[], "a").text(), "too many connections\n");
    assert_eq!(held[1].ask("POST /", &[], "a").unwrap().status(), 200);
    drop(held);
    engine.until(|| ask(port, "POST /", &[], "a").status() == 200);
}

#[test]
fn a_slow_client_is_cut_off() {
    let port = free_port();
    let scratch = Scratch::with_flow(&saving(&listener(port, "timeout: 1s"), None));
    let _engine = listening(&scratch);
    let [silent, mut in_head, mut in_body] = [(); 3].map(|()| Connection::to(port).unwrap());
    in_body.write("POST / HTTP/1.1\r\nContent-Length: 100\r\n\r\nhalf").unwrap();
    in_head.write("POST / HTTP/1.1\r\nConte").unwrap();
    assert_eq!(in_body.read().unwrap().status(), 408);
    assert!([silent, in_head, in_body].map(Connection::rest).iter().all(Vec::is_empty));
    assert!(!scratch.has("all"));
}

#[test]
fn tls_is_verified_in_both_directions() {
    let (port, server) = (free_port(), Scratch::new());
    certificates(&server);
    let source = listener(port, "tls: {cert: server.pem, key: server.key, ca: ca.pem}");
    server.flow(&saving(&source, None));
    let mut engine = listening(&server);
    let post = |word: &str, tls: &str| {
        let flow = format!(
            "version: 1
name: {word}
processors:
  make: {{type: GenerateFlowFile, properties: {{count: 1, text: {word}}}}}
  post:
    type: InvokeHTTP
    retry: {{attempts: 1}}
    properties: {{method: POST, url: 'https://localhost:{port}/', tls: {{{tls}}}}}
connections: [{{from: make, to: post}}]"
        );
        server.write("client.yaml", flow);
        server.run(["run", "--once", "client.yaml", "--data-dir", word])
    };
    let identity = "cert: client.pem, key: client.key";
    let distrust = post("distrust", &format!("ca: other-ca.pem, {identity}")).exits(3);
    assert!(distrust.stderr.contains("UnknownIssuer"), "{distrust:?}");
    post("anonymous", "ca: ca.pem").exits(3);
    post("mismatched", "ca: ca.pem, cert: client.pem, key: server.key").exits(1);
    assert!(Connection::to(port).unwrap().ask("POST /", &[], "plain").is_err());
    post("trusted", &format!("ca: ca.pem, {identity}")).exits(0);
    engine.until(|| server.lines("all") == ["trusted"]);
}
