//! Crashes, dead servers, cut connections, passwords and TLS.

use std::io::Read;
use std::net::{Shutdown, TcpListener, TcpStream};

use super::servers::{Db, PASSWORD};
use super::{fed, polled};
use crate::support::{Output, Scratch};

const UPSERT: &str = "table: t, reader: {format: csv}, mode: upsert";

test_on!([sqlite]: a_locked_file_is_waited_for);
test_on!(
    servers:
    a_connection_cut_halfway_through_a_page_loses_and_repeats_nothing,
    a_wrong_password_holds_the_queue_and_is_not_shown,
    tls_is_used_and_verified,
    a_statement_past_the_timeout_is_tried_again,
    an_upsert_survives_a_kill_of_the_engine_and_a_restart_of_the_server,
    a_connection_that_ended_while_idle_costs_no_attempt,
    a_dead_database_slows_only_its_own_branch,
);

fn a_locked_file_is_waited_for(db: &Db) {
    db.create("id int PRIMARY KEY");
    let other = rusqlite::Connection::open(db.folder.path().join("main.db")).unwrap();
    other.execute_batch("BEGIN EXCLUSIVE").unwrap();
    let service = format!("{}, timeout: 1s", db.service());
    let scratch = Scratch::with_flow(&fed(&service, "PutDatabaseRecord", UPSERT));
    scratch.write("in/a", "id\n1\n");
    let mut engine = scratch.start(&[]);
    engine.until_logged("database `main`: database is locked");
    drop(other);
    engine.until(|| scratch.has("out/a"));
    assert_eq!(db.sql("SELECT * FROM t"), ["1"]);
}

/// Passes connections on to `port`, and cuts the first three after so many bytes from the server.
fn flaky(port: u16, bytes: u64) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let own = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for (limit, client) in [bytes, bytes, bytes, u64::MAX].into_iter().zip(listener.incoming())
        {
            let (client, server) =
                (client.unwrap(), TcpStream::connect(("127.0.0.1", port)).unwrap());
            std::thread::scope(|scope| {
                scope.spawn(|| {
                    drop(std::io::copy(&mut &client, &mut &server));
                    server.shutdown(Shutdown::Both)
                });
                drop(std::io::copy(&mut (&server).take(limit), &mut &client));
                drop(client.shutdown(Shutdown::Both));
            });
        }
    });
    own
}

fn a_connection_cut_halfway_through_a_page_loses_and_repeats_nothing(db: &Db) {
    db.create("id int PRIMARY KEY, filler text");
    let rows: Vec<_> = (0..1000).map(|id| format!("({id}, repeat('x', 1000))")).collect();
    db.sql(&format!("INSERT INTO t VALUES {}", rows.join(", ")));
    let url = db.url(&format!("app:{PASSWORD}"), flaky(db.port(), 150_000));
    let scratch = Scratch::with_flow(&polled(&format!("url: '{url}'"), "table: t, page_size: 100"));
    let said = scratch.once().exits(0).stderr;
    assert!(said.contains("trying again"), "{said}");
    assert_eq!(scratch.ids(), Vec::from_iter(0..1000));
}

fn a_wrong_password_holds_the_queue_and_is_not_shown(db: &Db) {
    let wrong = "wr0ng@Marker";
    let in_url = format!("url: '{}'", db.url(&format!("app:{wrong}"), db.port()));
    let apart = |password| format!("url: '{}', password: '{password}'", db.url("app", db.port()));
    for service in [in_url, apart(wrong)] {
        let flow = fed(&service, "ExecuteSQL", "sql: SELECT 1");
        // A refused login says nothing about the FlowFile, so it uses up no attempt.
        let scratch = Scratch::with_flow(&flow.replace("retry: {", "retry: {attempts: 1, "));
        scratch.write("in/a", "");
        let mut engine = scratch.start(&[]);
        engine.until_logged(db.pick(["", "password authentication failed", "Access denied"]));
        assert!(engine.log().contains("database `main`: cannot connect: "), "{}", engine.log());
        engine.until(|| scratch.status().to_string().contains("cannot connect"));
        assert!(!scratch.status().to_string().contains("Marker") && !scratch.has("failure"));
        scratch.flow(&fed(&apart(PASSWORD), "ExecuteSQL", "sql: SELECT 1"));
        engine.until(|| scratch.has("out/a"));
        engine.stop().exits(0);
        let mut search = std::process::Command::new("grep");
        search
            .args(["-r", "-e", "Marker", "-e", "m4rk", "--exclude=flow.yaml"])
            .arg(scratch.path());
        Output::of(&mut search).exits(1);
    }
}

fn tls_is_used_and_verified(db: &Db) {
    let sql = db.pick([
        "",
        "SELECT version FROM pg_stat_ssl WHERE pid = pg_backend_pid()",
        "SHOW STATUS LIKE 'Ssl_version'",
    ]);
    let flow = |service: &str| {
        let properties = format!("writer: {{format: csv}}, sql: \"{sql}\"");
        let scratch = Scratch::with_flow(&fed(service, "ExecuteSQL", &properties));
        scratch.write("in/a", "");
        scratch
    };
    let with = |ca| format!("{}, tls: {{ca: {}/{ca}}}", db.service(), db.folder.path().display());
    for (service, is_encrypted) in [(with("ca.pem"), true), (db.service(), false)] {
        let scratch = flow(&service);
        scratch.once().exits(0);
        assert_eq!(scratch.read("out/a").contains("TLSv1."), is_encrypted);
    }
    let required = format!("{}?sslmode=require'", db.service().trim_end_matches('\''));
    for service in [with("other-ca.pem"), required] {
        flow(&service).start(&[]).until_logged("name the server's authority in `tls.ca`");
    }
}

fn is_waiting_for_a_lock(db: &Db) -> bool {
    let waits = db.sql(db.pick([
        "",
        "SELECT count(*) FROM pg_locks WHERE NOT granted",
        "SHOW STATUS LIKE 'Innodb_row_lock_current_waits'",
    ]));
    !waits[0].ends_with('0')
}

fn a_statement_past_the_timeout_is_tried_again(db: &Db) {
    db.create("id int PRIMARY KEY, n int");
    let held = db.hold("INSERT INTO t VALUES (1, 0)");
    let service = format!("{}, timeout: 1s", db.service());
    let scratch = Scratch::with_flow(&fed(&service, "PutDatabaseRecord", UPSERT));
    scratch.write("in/a", "id,n\n1,1\n");
    let mut engine = scratch.start(&[]);
    engine.until_logged("trying again");
    held.commit();
    engine.until(|| scratch.has("out/a"));
    scratch.took_all();
    assert_eq!(db.sql("SELECT * FROM t"), ["1|1"]);
}

/// A lock on a row in the middle of a file holds the load there, so each fault meets an open transaction.
fn an_upsert_survives_a_kill_of_the_engine_and_a_restart_of_the_server(db: &mut Db) {
    db.create("id int PRIMARY KEY, file int, amount decimal(12, 2)");
    let scratch = Scratch::with_flow(&fed(&db.service(), "PutDatabaseRecord", UPSERT));
    for file in 0..4 {
        let row = |id| format!("{id},{file},{id}.25\n");
        let rows: String = (file * 10_000..file * 10_000 + 15_000).map(row).collect();
        scratch.write(&format!("in/{file}"), format!("id,file,amount\n{rows}"));
    }
    let first = db.hold("INSERT INTO t (id) VALUES (23000)");
    let second = db.hold("INSERT INTO t (id) VALUES (43000)");
    let mut engine = scratch.start(&[]);
    engine.until(|| is_waiting_for_a_lock(db));
    drop((engine, first));
    assert_eq!(db.sql("SELECT count(*) FROM t"), ["15000"]);

    let mut engine = scratch.start(&[]);
    engine.until(|| db.sql("SELECT count(*) FROM t") != ["15000"] && is_waiting_for_a_lock(db));
    db.restart();
    drop(second);
    engine.until(|| scratch.files("out") == ["0", "1", "2", "3"]);
    assert!(engine.stop().exits(0).stderr.contains("trying again"));
    assert!(!scratch.has("invalid") && !scratch.has("failure"));
    let right =
        "SELECT count(*) FROM t WHERE amount = id + 0.25 AND file = least(floor(id / 10000), 3)";
    assert_eq!([db.sql(right), db.sql("SELECT count(*) FROM t")].concat(), ["45000", "45000"]);
}

fn a_connection_that_ended_while_idle_costs_no_attempt(db: &mut Db) {
    db.create("id int PRIMARY KEY, n int");
    let flow = fed(&db.service(), "PutDatabaseRecord", UPSERT);
    let scratch = Scratch::with_flow(&flow.replace("retry: {", "retry: {attempts: 1, "));
    scratch.write("in/first", "id,n\n1,1\n");
    let mut engine = scratch.start(&[]);
    engine.until(|| scratch.has("out/first"));
    db.restart();
    std::fs::rename(scratch.write("a", "id,n\n2,2\n"), scratch.path().join("in/a")).unwrap();
    engine.until(|| scratch.has("out/a") || scratch.has("failure/a"));
    assert_eq!(db.sql("SELECT * FROM t ORDER BY id"), ["1|1", "2|2"]);
}

fn a_dead_database_slows_only_its_own_branch(db: &mut Db) {
    db.crash();
    // It takes connections, and never says a word.
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let (dead, hung) = (db.service(), db.url("app", silent.local_addr().unwrap().port()));
    let scratch = Scratch::with_flow(&format!(
        "services:
  dead: {{type: Database, properties: {{{dead}}}}}
  hung: {{type: Database, properties: {{url: '{hung}'}}}}
processors:
  make: {{type: GenerateFlowFile, properties: {{count: 500, text: '${{generate.index}}'}}}}
  dead: {{type: PutDatabaseRecord, properties: {{service: dead, {UPSERT}}}}}
  hung: {{type: ExecuteSQL, properties: {{service: hung, sql: SELECT 1}}}}
  out: {{type: PutFile, properties: {{directory: out, filename: all, if_exists: append, terminator: \"\\n\"}}}}
connections: [{{from: make, to: dead}}, {{from: make, to: hung}}, {{from: make, to: out}}]
"
    ));
    let mut engine = scratch.start(&["--threads", "1", "--stop-timeout", "1s"]);
    engine.until_logged("database `dead`: cannot connect");
    engine.until(|| scratch.lines("out/all").len() == 500);
    engine.stop().exits(0);
    assert_eq!(["dead", "hung"].map(|it| scratch.count(&format!("t/make.success:{it}"))), [500; 2]);
    db.restart();
}
