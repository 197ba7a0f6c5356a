//! Which certificates a client takes from a server.

use std::process::Command;

use rcgen::{CertificateParams, KeyPair, date_time_ymd};

use super::fed;
use super::servers::{Db, Kind};
use crate::servers::installed;
use crate::support::{Output, Scratch};

test_on!(servers: the_systems_authorities_count_only_without_a_ca);
test_on!([mysql]: mysql_is_reached_with_its_own_certificate);

/// Why a flow cannot connect, or nothing if it can. The system trusts the tests' authority.
fn refusal(db: &Db, options: &str, ca: Option<&str>) -> String {
    let folder = db.folder.path();
    let tls = ca.map(|it| format!(", tls: {{ca: {}/{it}}}", folder.display())).unwrap_or_default();
    let service = format!("{}?{options}'{tls}", db.service().trim_end_matches('\''));
    let scratch = Scratch::with_flow(&fed(&service, "ExecuteSQL", "sql: SELECT 1"));
    scratch.write("in/a", "");
    let mut command = scratch.command();
    command.args(["run", "flow.yaml"]).env("SSL_CERT_FILE", folder.join("ca.pem"));
    let mut engine = scratch.spawn(&mut command);
    let said = || scratch.lines(".stderr").into_iter().find(|it| it.contains("trying again"));
    engine.until(|| scratch.has("out/a") || said().is_some());
    said().unwrap_or_default()
}

#[track_caller]
fn assert_refused(db: &Db, ca: &str, words: &str) {
    let why = refusal(db, "sslmode=require", Some(ca));
    assert!(why.contains(words), "{why}");
}

fn the_systems_authorities_count_only_without_a_ca(db: &Db) {
    assert_eq!(refusal(db, "sslmode=require", None), "");
    assert_refused(db, "other-ca.pem", "UnknownIssuer");
}

fn mysql_is_reached_with_its_own_certificate(db: &Db) {
    let serve = |ca: &str, cert: &str, key: &str| {
        let folder = db.folder.path().display();
        db.sql(&format!(
            "SET GLOBAL ssl_cert = '{folder}/{cert}', GLOBAL ssl_key = '{folder}/{key}';
             SET GLOBAL ssl_ca = '{folder}/{ca}';
             ALTER INSTANCE RELOAD TLS; FLUSH PRIVILEGES"
        ));
    };
    serve("data/ca.pem", "data/server-cert.pem", "data/server-key.pem");
    let said = [
        ("verify_ca", "data/ca.pem"),
        ("required", "data/server-cert.pem"),
        ("required", "data/ca.pem"),
        ("verify_ca", "ca.pem"),
    ]
    .map(|(mode, ca)| refusal(db, &format!("sslmode={mode}"), Some(ca)));
    serve("ca.pem", "server.pem", "server.key");
    assert_eq!(said[..2], ["", ""]);
    assert!(said[2].contains("names no host") && said[3].contains("UnknownIssuer"), "{said:?}");
}

#[test]
#[ignore = "needs PostgreSQL and openssl"]
fn a_certificate_that_is_itself_in_ca_is_trusted() {
    let openssl = installed("openssl");
    // It replaces the certificate, so it has a server of its own.
    let mut db = Db::start(Kind::Postgres);
    let folder = db.folder.path().to_owned();
    let run = |line: &str| {
        Output::of(Command::new(&openssl).args(line.split(' ')).current_dir(&folder)).exits(0)
    };
    let self_signed =
        "req -x509 -key server.key -subj /CN=db -out server.pem -addext subjectAltName=";

    run(&format!("{self_signed}IP:127.0.0.1"));
    db.restart();
    assert_eq!(refusal(&db, "sslmode=require", Some("server.pem")), "");
    assert_refused(&db, "ca.pem", "to trust just that certificate, put it in `tls.ca`");

    run(&format!("{self_signed}DNS:other.example"));
    db.restart();
    assert_refused(&db, "server.pem", "not valid for name");

    run("req -new -key server.key -subj /CN=db -out request.pem");
    run("x509 -req -in request.pem -signkey server.key -out server.pem");
    for version in ["TLSv1.2", "TLSv1.3"] {
        db.sql(&format!("ALTER SYSTEM SET ssl_max_protocol_version = '{version}'"));
        db.restart();
        assert_eq!(refusal(&db, "sslmode=require", Some("server.pem")), "");
    }

    let mut expired = CertificateParams::new(["127.0.0.1".into()]).unwrap();
    expired.not_after = date_time_ymd(2020, 1, 1);
    let key = KeyPair::from_pem(&db.folder.read("server.key")).unwrap();
    db.folder.write("server.pem", expired.self_signed(&key).unwrap().pem());
    db.restart();
    assert_refused(&db, "server.pem", "expired");
}
