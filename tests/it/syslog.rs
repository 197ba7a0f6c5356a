//! Listening for syslog.

use std::io::Write;
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::process::Command;
use std::sync::Arc;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};

use crate::running::{Running, numbers};
use crate::servers::{certificates, free_port, installed};
use crate::support::{Output, Scratch};

const HOST: &str = "127.0.0.1";

/// Appends the parts of each message to `out` as JSON, and each invalid one with its reason to `bad`.
fn flow(port: u16, properties: &str) -> String {
    format!(
        r#"
processors:
  listen: {{type: ListenSyslog, properties: {{address: {port}, {properties}}}}}
  parts:
    type: ReplaceText
    properties:
      text: >-
        ["${{syslog.protocol}} ${{syslog.facility}}.${{syslog.severity}} ${{syslog.hostname}}
        ${{syslog.appName:replaceNull('-')}} ${{syslog.procid:replaceNull('-')}}
        ${{syslog.messageid:replaceNull('-')}}", "${{syslog.body:escapeJson()}}",
        "${{syslog.timestamp}}", ${{syslog.structured.data:replaceNull('null')}}]
  save: {{type: PutFile, properties: {{directory: ., filename: out, if_exists: append, terminator: "\n"}}}}
  bad: {{type: PutFile, properties: {{directory: bad, filename: "${{error.message}}", if_exists: append, terminator: "\n"}}}}
connections:
  - {{from: listen, to: parts}}
  - {{from: parts, to: save}}
  - {{from: listen.invalid, to: bad}}
"#
    )
}

fn listening(scratch: &Scratch) -> Running<'_> {
    let mut engine = scratch.start(&[]);
    engine.until_logged("listening on");
    engine
}

/// The last line may still be on its way.
fn taken(scratch: &Scratch) -> Vec<Value> {
    scratch.lines("out").iter().filter_map(|line| line.parse().ok()).collect()
}

fn bodies(scratch: &Scratch) -> Vec<String> {
    taken(scratch).iter().map(|it| it[1].as_str().unwrap().into()).collect()
}

fn set_aside(scratch: &Scratch, why: &str) -> Vec<String> {
    scratch.lines(&format!("bad/the message from {HOST} {why}"))
}

fn datagram(port: u16, bytes: impl AsRef<[u8]>) {
    UdpSocket::bind((HOST, 0)).unwrap().send_to(bytes.as_ref(), (HOST, port)).unwrap();
}

fn connect(port: u16) -> TcpStream {
    TcpStream::connect((HOST, port)).unwrap()
}

#[test]
fn messages_are_read_as_senders_write_them() {
    let port = free_port();
    let scratch = Scratch::with_flow(&flow(port, "time_zone: Europe/Paris"));
    let mut engine = listening(&scratch);
    let cases: &[(&[u8], &str, &str)] = &[
        (
            b"<165>1 2026-03-02T10:00:00.5+02:00 web shop 81 PAY - \xEF\xBB\xBFpaid",
            "20.5 web shop 81 PAY",
            "paid",
        ),
        (br#"<0>1 - - - - - [a@1 k="\"\]\\ \n" k="2"][b] [x] y"#, "0.0 127.0.0.1 - - -", "[x] y"),
        (b"<34>Mar  2 2026 10:00:00 web su[7]: no  way\n", "4.2 web su 7 -", "no  way"),
        (b"<191>1 - web a - - -", "23.7 web a - -", ""),
        (b"<13>Oct 11 22:14:15 cron: no host", "1.5 127.0.0.1 cron - -", "no host"),
        (b"<13>Oct 11 22:14:15 ::1 postfix/smtpd[2] x", "1.5 ::1 postfix/smtpd 2 -", "x"),
        (
            b"<13>2026-03-02T10:00:00Z web last message repeated",
            "1.5 web - - -",
            "last message repeated",
        ),
        (b"<14>1 item sold\0", "1.6 127.0.0.1 - - -", "1 item sold"),
        (b"<14>caf\xE9", "1.6 127.0.0.1 - - -", "caf\u{fffd}"),
    ];
    cases.iter().for_each(|(bytes, ..)| datagram(port, bytes));
    engine.until(|| taken(&scratch).len() == cases.len());
    let taken = taken(&scratch);
    for (parts, (_, header, body)) in taken.iter().zip(cases) {
        assert_eq!((&parts[0], &parts[1]), (&json!(format!("udp {header}")), &json!(body)));
    }
    assert_eq!(taken[0][2], "2026-03-02T08:00:00.5Z");
    assert_eq!(taken[1][3], json!({"a@1": {"k": ["\"]\\ \\n", "2"]}, "b": {}}));
    assert_eq!(taken[2][2], "2026-03-02T09:00:00Z");
}

#[test]
fn routers_and_security_devices_are_read_as_they_mean_it() {
    let port = free_port();
    let scratch = Scratch::with_flow(&flow(port, "time_zone: Asia/Shanghai"));
    let mut engine = listening(&scratch);
    let (cisco, named) = ("127.0.0.1 %SYS-5-X -", "core1 %SYS-5-X -");
    let (local, utc) = ("-06-14T08:53:33.429Z", "-06-14T16:53:33.429Z");
    // The message, its host, program and process, its body, and the end of its time.
    let cases = [
        ("4411: Jun 14 16:53:33.429: %SYS-5-X: a: b", cisco, "a: b", local),
        ("123: *Jun 14 16:53:33.429: %SYS-5-X: x", cisco, "x", local),
        ("123: core1: 000045: .Jun 14 16:53:33.429 UTC: %SYS-5-X: x", named, "x", utc),
        ("123: Jun 14 2020 18:53:33.429 CEST: %SYS-5-X: x", cisco, "x", utc),
        ("123: Jun 14 16:53:33.429 CST: %SYS-5-X: x", cisco, "x", local),
        (": 2020 Jun  4 16:53:33 UTC: %SYS-5-X: x", cisco, "x", "2020-06-04T16:53:33Z"),
        ("123: 1w2d: %SYS-5-X: x", cisco, "x", ""),
        ("Jun 14 2020 16:53:33.429 core1 : %SYS-5-X: x", named, "x", local),
        ("404: not found", "127.0.0.1 - -", "404: not found", ""),
        ("Jun 14 16:53:33.429 su[12]:no space", "127.0.0.1 su 12", "no space", local),
        ("Jun 14 16:53:33.429 web su[12]:no space", "web su 12", "no space", local),
        ("Jun 14 16:53:33.429 su:no space", "127.0.0.1 su -", "no space", local),
        ("Jun 14 16:53:33.429 fe80::1 su:no space", "fe80::1 su -", "no space", local),
        ("Jun 14 16:53:33.429 CEF:0|V|a b|3", "127.0.0.1 - -", "CEF:0|V|a b|3", local),
        ("Jun 14 16:53:33.429 fw LEEF:1.0|V|a b", "fw - -", "LEEF:1.0|V|a b", local),
        ("Jun 14 16:53:33.429 web http://a/b c", "web - -", "http://a/b c", local),
        ("Jun 14 16:53:33.429 a=1 b=2", "127.0.0.1 - -", "a=1 b=2", local),
    ];
    let lines: String = cases.iter().map(|(text, ..)| format!("<189>{text}\n")).collect();
    connect(port).write_all(lines.as_bytes()).unwrap();
    engine.until(|| taken(&scratch).len() == cases.len());
    for (parts, (text, header, body, time)) in taken(&scratch).iter().zip(cases) {
        assert_eq!([&parts[0], &parts[1]], [&json!(format!("tcp 23.5 {header} -")), &json!(body)]);
        assert!(parts[2].as_str().unwrap().ends_with(time), "{text}: {parts}");
    }
}

#[test]
fn what_does_not_parse_is_kept_as_it_came_and_the_connection_goes_on() {
    let port = free_port();
    let scratch = Scratch::with_flow(&flow(port, "max_size: 40 B"));
    let mut engine = listening(&scratch);
    let long = format!("<1>{}", "x".repeat(50));
    let lines = [
        "404 not found",
        "<192>x",
        "<1>1 2026-13-01T00:00:00Z h a - - -",
        "<1>1 - h a - - [x",
        &long,
    ];
    write!(connect(port), "{}\n53 {long}<1>fine\n20 <1>cut", lines.join("\n")).unwrap();
    engine.until(|| set_aside(&scratch, "was cut off by the end of its connection") == ["<1>cut"]);
    engine.until(|| bodies(&scratch) == ["fine"]);
    for (why, expected) in [
        ("does not start with a priority from `<0>` to `<191>`", &lines[..2]),
        ("has a time that is not RFC 3339", &lines[2..3]),
        ("has broken structured data", &lines[3..4]),
        ("is longer than `max_size`", &[&long[..40], &long[40..]].repeat(2)),
    ] {
        engine.until(|| set_aside(&scratch, why) == expected);
    }
}

#[test]
#[ignore = "needs logger"]
fn the_real_logger_is_understood_in_each_of_its_forms() {
    let logger = installed("logger");
    let port = free_port();
    let scratch = Scratch::with_flow(&flow(port, ""));
    let mut engine = listening(&scratch);
    let forms = ["--udp --rfc3164", "--udp --rfc5424", "--tcp --rfc3164", "--tcp --octet-count"];
    for (at, form) in forms.into_iter().enumerate() {
        let text = if at == 3 { "two\nlines" } else { "one line" };
        let mut command = Command::new(&logger);
        command.args(["--server", HOST, "--port", &port.to_string(), "--id=7", "-t", "shop"]);
        Output::of(command.args(["-p", "local0.err"]).args(form.split(' ')).arg(text)).exits(0);
        engine.until(|| taken(&scratch).len() > at);
        let parts = &taken(&scratch)[at];
        let header = parts[0].as_str().unwrap();
        assert!(header.starts_with(&format!("{} 16.3 ", &form[2..5])), "{parts}");
        assert!(header.ends_with(" shop 7 -") && parts[1] == text, "{parts}");
    }
}

#[test]
fn a_connection_lasts_through_reloads_and_a_taken_port_leaves_the_old_flow_serving() {
    let (port, other) = (free_port(), free_port());
    let scratch = Scratch::with_flow(&flow(port, ""));
    let (mut engine, mut sent) = (listening(&scratch), 0);
    let mut stream = connect(port);
    let mut send_until = |engine: &mut Running, text: &str, times: usize| {
        engine.until(|| {
            writeln!(stream, "<1>{sent}").unwrap();
            sent += 1;
            scratch.read(".stderr").matches(text).count() >= times
        });
    };
    for round in 1..=3 {
        scratch.flow(&flow(port, &format!("max_size: {round} KB")));
        send_until(&mut engine, "reloaded", round);
    }
    let held = TcpListener::bind((HOST, other)).unwrap();
    scratch.flow(&flow(other, ""));
    send_until(&mut engine, "cannot listen", 1);
    send_until(&mut engine, "cannot listen", 1);
    engine.until(|| taken(&scratch).len() >= sent);
    assert_eq!(bodies(&scratch), numbers(sent));
    datagram(port, "<1>udp too");
    engine.until(|| taken(&scratch).len() > sent);
    drop(held);
}

#[test]
fn under_back_pressure_tcp_waits_and_udp_is_dropped_and_counted() {
    const COUNT: usize = 400;
    let (port, padding) = (free_port(), " ".repeat(50_000));
    let parked = |sink: &str| {
        format!(
            "processors:\n  listen: {{type: ListenSyslog, properties: {{address: {port}}}}}\n  \
             sink: {sink}\nconnections: [{{from: listen, to: sink, back_pressure: {{count: 1}}}}]"
        )
    };
    let scratch = Scratch::with_flow(&parked("{type: Hold}"));
    let mut engine = listening(&scratch);
    let (mut stream, line_end) = (connect(port), format!("{padding}\n"));
    let sender = std::thread::spawn(move || {
        (0..COUNT)
            .for_each(|it| stream.write_all(format!("<1>{it}{line_end}").as_bytes()).unwrap());
    });
    let queued = || scratch.count("t/listen.success:sink");
    engine.until(|| queued() > 0);
    // Each inbox holds 83 of these. The datagrams go on until theirs is full, and then some more.
    let flood = || (0..3).for_each(|_| datagram(port, format!("<1>udp{padding}")));
    engine.until(|| {
        flood();
        queued() >= 2 * 83
    });
    (0..40).for_each(|_| {
        flood();
        assert!(queued() <= 3 * 83);
    });
    let name = "${syslog.protocol}/${syslog.body:trim()}";
    scratch.flow(&parked(&format!(
        "{{type: PutFile, properties: {{directory: out, filename: '{name}', if_exists: skip}}}}"
    )));
    engine.until_logged("that the flow had no room for");
    sender.join().unwrap();
    engine.until(|| (0..COUNT).all(|it| scratch.has(format!("out/tcp/{it}"))));
}

#[test]
fn with_tls_only_those_who_use_it_are_heard() {
    let port = free_port();
    let scratch = Scratch::with_flow(&flow(port, "tls: {cert: server.pem, key: server.key}"));
    certificates(&scratch);
    let mut engine = listening(&scratch);
    connect(port).write_all(b"<1>in the clear\n").unwrap();
    engine.until_logged("no TLS with 127.0.0.1");
    UdpSocket::bind((HOST, port)).unwrap();

    let mut roots = rustls::RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(scratch.path().join("ca.pem")).unwrap()).unwrap();
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let config = rustls::ClientConfig::builder_with_provider(provider);
    let config = config.with_safe_default_protocol_versions().unwrap();
    let config = config.with_root_certificates(roots).with_no_client_auth();
    let client = rustls::ClientConnection::new(config.into(), HOST.try_into().unwrap()).unwrap();
    let mut stream = rustls::StreamOwned::new(client, connect(port));
    stream.write_all(b"9 <1>sealed").unwrap();
    engine.until(|| bodies(&scratch) == ["sealed"]);
}

#[test]
fn once_leaves_the_port_alone_and_mistakes_are_found_before() {
    let port = free_port();
    let _taken = TcpListener::bind((HOST, port)).unwrap();
    Scratch::with_flow(&flow(port, "")).once().exits(0);
    for (properties, finding) in [
        ("time_zone: Paris", "is not a time zone"),
        ("max_size: 1 GB", "must be from 1 B to 1 MiB"),
        ("protocol: udp, tls: {cert: a, key: b}", "`tls` needs TCP"),
    ] {
        let said = Scratch::with_flow(&flow(port, properties)).run(["validate", "flow.yaml"]);
        assert!(said.exits(1).stdout.contains(finding), "{properties}");
    }
}
