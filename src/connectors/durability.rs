//! No connector lets a FlowFile out before that FlowFile is durable.
//!
//! Each connector gets one FlowFile while the simulated disk holds back every sync of the log. The
//! outside must see nothing until the sync goes through, and must see something afterwards.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::{scope, sleep, spawn};
use std::time::{Duration, Instant};

use crate::builtin::registry;
use crate::check::check;
use crate::engine::{Engine, Settings};
use crate::flow::{Options, Source};
use crate::processor::wiring::Clock;
use crate::processor::{
    Config, Item, Processor, Relationship, Result, Route, Setup, Spec, Transform,
};
use crate::store::disk::sim::SimDisk;

/// How long a connector that does not wait gets to show it. A slow machine cannot fail a good one.
const CHANCE: Duration = Duration::from_millis(400);
const PATIENCE: Duration = Duration::from_secs(60);

const DATABASE: &str = "{type: Database, properties: {url: 'postgres://user@ADDRESS/db'}}";
const BUCKET: &str = "{type: S3, properties: {bucket: files, endpoint: 'http://ADDRESS', \
    credentials: anonymous}}";
const SERVER: &str = "{type: Sftp, properties: {host: 127.0.0.1, port: PORT, user: me, \
    key: FOLDER/file, known_hosts: FOLDER/file}}";

/// A type, its properties, and the service `to` if it needs one.
type Connector = (&'static str, &'static str, Option<&'static str>);

const IN_EVERY_BUILD: &[Connector] = &[
    ("PutFile", "directory: /out", None),
    ("PutFile", "directory: /out, if_exists: append", None),
    ("FetchFile", "directory: FOLDER, filename: file, after: delete", None),
    ("ExecuteCommand", "command: [rm, FOLDER/file]", None),
    ("InvokeHTTP", "url: 'http://ADDRESS/', method: POST", None),
    ("ExecuteSQL", "service: to, sql: SELECT 1", Some(DATABASE)),
    ("PutDatabaseRecord", "service: to, table: t, reader: {format: jsonl}", Some(DATABASE)),
    (
        "LookupRecord",
        "url: 'http://ADDRESS/${uuid}', reader: {format: jsonl}, writer: {format: jsonl}, add: []",
        None,
    ),
    ("RespondHTTP", "status: 200", None),
    (
        "PublishNats",
        "service: to, subject: s",
        Some("{type: Nats, properties: {url: 'nats://ADDRESS'}}"),
    ),
];

const WITH_PYTHON: Connector =
    ("ExecutePython", r#"code: "import os\ndef transform(_): os.remove('FOLDER/file')""#, None);

const WITH_FEATURES: &[Connector] = &[
    ("PutS3Object", "service: to, key: k", Some(BUCKET)),
    ("FetchS3Object", "service: to, key: k", Some(BUCKET)),
    ("PutSFTP", "service: to, directory: in", Some(SERVER)),
    (
        "PublishKafka",
        "service: to, topic: t",
        Some("{type: Kafka, properties: {brokers: 'ADDRESS'}}"),
    ),
    (
        "PublishMQTT",
        "service: to, topic: t",
        Some("{type: Mqtt, properties: {url: 'mqtt://ADDRESS'}}"),
    ),
];

/// A port on loopback, and whether anyone has connected to it. It stays bound until the tests end,
/// so that a late retry cannot reach another test's server.
fn server() -> (u16, Arc<AtomicBool>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let was_called = Arc::new(AtomicBool::new(false));
    let flag = was_called.clone();
    spawn(move || listener.incoming().for_each(|_| flag.store(true, SeqCst)));
    (port, was_called)
}

/// Sends a request to `port`, and notes whether a 200 comes back.
fn client(port: u16, was_answered: Arc<AtomicBool>) {
    let ask = move || -> std::io::Result<bool> {
        let mut stream = TcpStream::connect(("127.0.0.1", port))?;
        stream.write_all(b"POST / HTTP/1.1\r\nContent-Length: 0\r\n\r\n")?;
        let mut start = [0; 12];
        stream.read_exact(&mut start)?;
        Ok(&start == b"HTTP/1.1 200")
    };
    spawn(move || was_answered.store(ask().unwrap(), SeqCst));
}

fn comes_true(within: Duration, condition: impl Fn() -> bool) -> bool {
    let start = Instant::now();
    while !condition() && start.elapsed() < within {
        sleep(Duration::from_millis(5));
    }
    condition()
}

fn acts_before_the_sync(&(name, properties, service): &Connector) -> bool {
    let (port, was_called) = server();
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("file");
    std::fs::write(&file, "").unwrap();
    let services = service.map(|it| format!("services: {{to: {it}}}")).unwrap_or_default();
    let is_answer = name == "RespondHTTP";
    let own_port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let source = if is_answer {
        format!("ListenHTTP, properties: {{address: {own_port}, reply: true, timeout: 5m}}")
    } else {
        "GenerateFlowFile, properties: {count: 1, text: '{}'}".into()
    };
    let dropped = if name == "LookupRecord" { "success, unmatched" } else { "success" };
    let text = format!(
        "version: 1\nname: durable\n{services}\nprocessors:
  make: {{type: {source}}}
  send: {{type: {name}, properties: {{{properties}}}, drop: [{dropped}]}}
connections: [{{from: make, to: send}}]\n"
    );
    let text = text.replace("ADDRESS", "127.0.0.1:PORT").replace("PORT", &port.to_string());
    let text = text.replace("FOLDER", folder.path().to_str().unwrap());
    let registry = registry().with::<Hasty>();
    let report = check(Source::new("durable.yaml", &text), &Options::default(), &registry);
    assert!(!report.has_errors(), "{}", report.render(false));

    let disk = SimDisk::new();
    let settings = Settings { data_dir: "/store".into(), threads: 1, ..Settings::default() };
    let engine = Engine::open_on(report.into_flow(), &settings, disk.volume(), Clock::System);
    let engine = engine.unwrap();
    let handle = engine.handle();
    let has_acted =
        || was_called.load(SeqCst) || !file.exists() || !disk.files(Path::new("/out")).is_empty();
    let gate = disk.log_gate();
    let closed = gate.lock();
    let running = spawn(|| engine.run());
    if is_answer {
        client(own_port, was_called.clone());
    }
    let is_made =
        || handle.summary().is_some_and(|it| it.processors[0].sent.iter().any(|it| it.count > 0));
    assert!(comes_true(PATIENCE, is_made), "{name} got no FlowFile");
    let is_early = comes_true(if name == Hasty::TYPE { PATIENCE } else { CHANCE }, has_acted);
    drop(closed);
    assert!(comes_true(PATIENCE, has_acted), "{name} never acted");
    handle.stop();
    running.join().unwrap().unwrap();
    is_early
}

fn assert_all_wait(connectors: &[Connector]) {
    scope(|scope| {
        for connector in connectors {
            scope.spawn(move || assert!(!acts_before_the_sync(connector), "{connector:?}"));
        }
    });
}

#[test]
fn nothing_leaves_before_it_is_durable() {
    assert_all_wait(IN_EVERY_BUILD);
}

#[test]
#[cfg_attr(not(feature = "full"), ignore = "needs `--features full`")]
fn nothing_leaves_before_it_is_durable_through_the_connectors_of_features() {
    assert_all_wait(WITH_FEATURES);
}

#[test]
#[ignore = "needs Python"]
fn no_script_gets_a_flowfile_before_it_is_durable() {
    assert_all_wait(&[WITH_PYTHON]);
}

#[test]
fn every_connector_that_takes_flowfiles_is_tested_here() {
    let sources = ["Consume", "Get", "List", "Poll", "Query", "Tail"];
    for kind in registry().types().filter(|kind| kind.rust_name.contains("::connectors::")) {
        let is_source = sources.iter().any(|start| kind.name.starts_with(start));
        let mut tested = IN_EVERY_BUILD.iter().chain(WITH_FEATURES).chain([&WITH_PYTHON]);
        let is_tested = tested.any(|it| it.0 == kind.name);
        assert!(is_source || is_tested, "{}", kind.name);
    }
}

/// Deletes a file from a `Transform`, which waits for no sync.
#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Hasty {
    file: String,
}

impl Config for Hasty {
    const TYPE: &str = "Hasty";
    const EXAMPLE: &str = "";

    fn describe(&self) -> Spec {
        Spec::sink(Relationship::success())
    }

    fn build(self: Arc<Self>, _: &Setup) -> Box<dyn Processor> {
        self.into_processor()
    }
}

impl Transform for Hasty {
    fn apply(&self, _: &mut Item) -> Result<Route> {
        std::fs::remove_file(&self.file)?;
        Ok(Route::SUCCESS)
    }
}

#[test]
fn a_processor_that_does_not_wait_is_caught() {
    assert!(acts_before_the_sync(&(Hasty::TYPE, "file: FOLDER/file", None)));
}
