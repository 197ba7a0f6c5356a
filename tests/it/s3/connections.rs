//! How requests reach the server: kept connections, silence, retries, redirects and TLS.

use std::io::{BufReader, Write};
use std::net::TcpListener;

use super::putting;
use crate::servers::{certificates, free_port};
use crate::support::Scratch;
use crate::web::mock::{Mock, hang, reply};
use crate::web::saving;
use crate::web::wire::Message;

const ONE: &str = "{type: GenerateFlowFile, properties: {count: 1}}";

fn stored() -> Vec<u8> {
    reply(200, &["ETag: \"e\""], "a body that the library does not read")
}

#[test]
#[cfg_attr(not(feature = "s3"), ignore = "needs the feature `s3`")]
fn uploads_share_one_connection() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let server = std::thread::spawn(move || {
        let mut stream = BufReader::new(listener.accept().unwrap().0);
        drop(listener);
        let mut count = 0;
        while Message::read(&mut stream).is_ok() {
            stream.get_mut().write_all(&stored()).unwrap();
            count += 1;
        }
        count
    });
    let scratch = Scratch::with_flow(&putting(port, &ONE.replace('1', "5"), ""));
    scratch.run(["run", "--once", "flow.yaml", "--give-up-after", "500ms"]).exits(0);
    assert_eq!(server.join().unwrap(), 5);
}

#[test]
#[cfg_attr(not(feature = "s3"), ignore = "needs the feature `s3`")]
fn an_upload_is_repeated_in_place_after_a_hang_up_and_a_503() {
    let mock = Mock::new(|_, before| match before {
        0 => b"HTTP/1.1 200 OK\r\nConnection: close\r\n".into(),
        1 => reply(503, &[], "<Error><Code>SlowDown</Code></Error>"),
        _ => stored(),
    });
    let output = Scratch::with_flow(&putting(mock.port, ONE, "")).once().exits(0);
    assert!(!output.stderr.contains("cannot write"), "{}", output.stderr);
    assert_eq!(mock.seen().len(), 3);
}

#[test]
#[cfg_attr(not(feature = "s3"), ignore = "needs the feature `s3`")]
fn a_silent_server_is_a_transient_error() {
    let mock = Mock::new(|_, before| if before < 3 { hang() } else { stored() });
    let flow = putting(mock.port, ONE, "").replace("bucket: ", "timeout: 200ms, bucket: ");
    assert!(Scratch::with_flow(&flow).once().exits(0).stderr.contains("silent for `timeout`"));
}

#[test]
#[cfg_attr(not(feature = "s3"), ignore = "needs the feature `s3`")]
fn no_redirect_is_followed_and_no_compression_is_asked_for() {
    let mock = Mock::new(|_, before| match before {
        0 => reply(307, &["Location: /elsewhere"], ""),
        _ => stored(),
    });
    let scratch = Scratch::with_flow(&putting(mock.port, ONE, "key: k"));
    assert!(scratch.once().exits(0).stderr.contains("answered 307"));
    assert_eq!(mock.targets(), ["/archive/k", "/archive/k"]);
    assert_eq!(mock.seen()[0].header("accept-encoding"), None);
}

#[test]
#[cfg_attr(not(feature = "s3"), ignore = "needs the feature `s3`")]
fn a_server_that_wants_a_client_certificate_is_named_on_every_attempt() {
    let server = Scratch::new();
    let port = free_port();
    certificates(&server);
    let tls = "tls: {cert: server.pem, key: server.key, ca: ca.pem}";
    server.flow(&saving(
        &format!("{{type: ListenHTTP, properties: {{address: {port}, {tls}}}}}"),
        None,
    ));
    let mut engine = server.start(&[]);
    engine.until_logged("listening on");
    let flow = putting(port, ONE, "")
        .replace("http://127.0.0.1", "https://localhost")
        .replace("bucket: ", "tls: {ca: ca.pem}, bucket: ");
    for _ in 0..5 {
        let client = Scratch::with_flow(&flow);
        client.write("ca.pem", server.read("ca.pem"));
        let log =
            client.run(["run", "--once", "flow.yaml", "--give-up-after", "200ms"]).exits(1).stderr;
        assert!(log.contains("CertificateRequired") && !log.contains("canceled"), "{log}");
    }
}
