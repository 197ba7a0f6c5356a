//! Against a real server.

use std::io::Read;
use std::process::Command;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use serde_json::json;

use super::{ACCESS_KEY, SECRET_KEY, putting, service};
use crate::running::numbers;
use crate::servers::{Server, free_port, installed};
use crate::support::{Output, PATIENCE, Scratch, repo};
use crate::web::wire::Connection;
use crate::web::{SAVE, assert_nowhere};

pub struct Seaweed {
    pub server: Server,
    /// The port of its own file API, by which the tests look at the bucket.
    filer: u16,
    _folder: Scratch,
}

impl Seaweed {
    fn start() -> Self {
        let (mut command, folder) = (Command::new(installed("weed")), Scratch::new());
        let credentials = json!([{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]);
        let identity = json!({"name": "test", "credentials": credentials, "actions": ["Admin"]});
        folder.write("s3.json", json!({"identities": [identity]}).to_string());
        command.current_dir(folder.path()).args(["server", "-dir=.", "-s3", "-s3.config=s3.json"]);
        command.args(["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"]);
        command.args(["-master.volumeSizeLimitMB=64", "-volume.max=50", "-s3.port.iceberg=0"]);
        // Otherwise the first write waits for an election.
        command.arg("-master.peers=none");
        let [_, _, filer, port] = ["master", "volume", "filer", "s3"].map(|part| {
            let port = free_port();
            command.args([
                format!("-{part}.port={port}"),
                format!("-{part}.port.grpc={}", free_port()),
            ]);
            port
        });
        let seaweed =
            Self { server: Server::start(command, port, &folder), filer, _folder: folder };
        let start = Instant::now();
        while seaweed.ask("PUT /buckets/archive/ready", &"x".repeat(10_000)).is_none() {
            assert!(start.elapsed() < PATIENCE, "{}", seaweed.server.log());
            std::thread::sleep(Duration::from_millis(100));
        }
        seaweed
    }

    /// It starts slowly, so tests that overlap share one, each under its own prefix.
    pub fn running() -> Arc<Self> {
        static SHARED: Mutex<Weak<Seaweed>> = Mutex::new(Weak::new());
        let mut shared = SHARED.lock().unwrap();
        let seaweed = shared.upgrade().unwrap_or_else(|| Arc::new(Self::start()));
        *shared = Arc::downgrade(&seaweed);
        seaweed
    }

    /// The body of a success. In HTTP/1.0 none is chunked.
    fn ask(&self, line: &str, body: &str) -> Option<Vec<u8>> {
        let mut connection = Connection::to(self.filer).ok()?;
        let headers = ["Accept: application/json"];
        connection
            .write(crate::web::wire::bytes(&format!("{line} HTTP/1.0"), &headers, body))
            .ok()?;
        let answer = connection.read().ok().filter(|answer| answer.status() < 300)?;
        Some([answer.body, connection.rest()].concat())
    }

    /// The keys just below `folder`.
    fn keys(&self, folder: &str) -> Vec<String> {
        let listing = self.ask(&format!("GET /buckets/archive/{folder}/?limit=10000"), "");
        let listing: serde_json::Value =
            serde_json::from_slice(&listing.unwrap_or_default()).unwrap_or_default();
        let paths = listing["Entries"].as_array().into_iter().flatten().map(|it| &it["FullPath"]);
        paths.map(|path| path.as_str().unwrap().replace("/buckets/archive/", "")).collect()
    }

    fn get(&self, key: &str) -> Vec<u8> {
        self.ask(&format!("GET /buckets/archive/{key}"), "").unwrap()
    }
}

fn fetching(port: u16, prefix: &str, save: &str) -> String {
    service(port)
        + &format!(
            "
processors:
  list: {{type: ListS3, batch: 7, retry: &retry {{max_backoff: 500ms}}, properties: {{service: b, prefix: {prefix}}}}}
  fetch: {{type: FetchS3Object, retry: *retry, properties: {{service: b}}}}
  pace: {{type: ControlRate, properties: {{max_count: 10, period: 100ms}}}}
  save: {save}
connections:
  - {{from: list, to: pace, back_pressure: {{count: 10}}}}
  - {{from: pace, to: fetch, back_pressure: {{count: 10}}}}
  - {{from: fetch, to: save}}
"
        )
}

#[test]
#[ignore = "needs SeaweedFS and the feature `s3`"]
fn a_numbered_stream_survives_sigkill_and_an_outage_on_its_way_up_and_back() {
    const COUNT: usize = 200;
    let mut seaweed = Seaweed::start();
    let port = seaweed.server.port;
    let make = format!(
        "{{type: GenerateFlowFile, properties: {{count: {COUNT}, text: '${{generate.index}}'}}}}"
    );
    let paced = putting(port, &make, "key: 'n/${now():toNumber()}-${UUID()}'")
        .replace(
            "  put:",
            "  pace: {type: ControlRate, properties: {max_count: 10, period: 100ms}}\n  put:",
        )
        .replace("to: put}", "to: pace}, {from: pace, to: put}");
    let (up, down) = (Scratch::with_flow(&paced), Scratch::with_flow(&fetching(port, "n/", SAVE)));
    for least in [10, 30] {
        up.start(&[]).until(|| seaweed.keys("n").len() >= least);
    }
    // Each engine meets a server that is down, and one of them is in mid-stream when it goes.
    let mut putter = up.start(&[]);
    putter.until(|| seaweed.keys("n").len() >= 50);
    seaweed.server.kill();
    let mut lister = down.start(&[]);
    lister.until_logged("cannot list s3://archive/n/");
    drop(lister);
    seaweed.server.restart();
    putter.until(|| seaweed.keys("n").len() >= COUNT);
    putter.stop().exits(0);
    up.once().exits(0);
    assert_eq!(seaweed.keys("n").len(), COUNT);

    for least in [10, 30] {
        down.start(&[]).until(|| down.lines("all").len() >= least);
    }
    down.once().exits(0);
    let mut lines = down.lines("all");
    lines.sort_by_key(|line| line.parse::<usize>().unwrap());
    assert_eq!(lines, numbers(COUNT));
}

#[test]
#[ignore = "needs SeaweedFS and the feature `s3`"]
fn a_wrong_secret_is_named_without_being_shown_and_loses_nothing() {
    let seaweed = Seaweed::running();
    let make = "{type: GenerateFlowFile, properties: {count: 1, text: kept}}";
    let flow = putting(seaweed.server.port, make, "key: wrong/a").replace(
        "  put:",
        "  list: {type: ListS3, drop: [success], properties: {service: b, prefix: wrong}}\n  put:",
    );
    let scratch = Scratch::with_flow(&flow);
    let mut engine = scratch.start(&["-p", "key=m4rker"]);
    for action in ["write s3://archive/wrong/a", "list s3://archive/wrong"] {
        engine.until_logged(&format!(
            "{action}: the server answered 403 Forbidden: SignatureDoesNotMatch"
        ));
    }
    engine.stop().exits(0);
    assert_nowhere(&scratch, "m4rker");
    scratch.once().exits(0);
    assert_eq!(seaweed.get("wrong/a"), b"kept");
}

#[test]
#[ignore = "needs SeaweedFS and the feature `s3`"]
fn any_name_and_size_goes_up_and_comes_back() {
    let seaweed = Seaweed::running();
    let port = seaweed.server.port;
    let read = "{type: GetFile, properties: {directory: in}}";
    let properties = "key: 'any/${filename}', part_size: 5 MiB, content_type: text/x-test, metadata: {size: '${fileSize}'}";
    let up = Scratch::with_flow(&putting(port, read, properties));
    let bytes = |len: usize| Vec::from_iter((0..len).map(|at| (at % 251) as u8));
    let files =
        [("a b+c%20&é?#.txt", 3), ("empty", 0), ("one-part", 5 << 20), ("parts", (20 << 20) + 1)];
    files.iter().for_each(|(name, len)| drop(up.write(&format!("in/{name}"), bytes(*len))));
    up.once().exits(0);
    assert!(seaweed.get("any/parts") == bytes(files[3].1));

    let save = "{type: PutFile, properties: {directory: \"out/${mime.type:replaceNull('')}\", \
        filename: \"${s3.length}-${s3.key:substringAfter('/')}\"}}";
    let down = Scratch::with_flow(&fetching(port, "any/", save));
    down.once().exits(0);
    assert_eq!(down.files("out").len(), files.len());
    for (name, len) in files {
        let path = down.path().join(format!("out/text/x-test/{len}-{name}"));
        assert!(std::fs::read(path).unwrap() == bytes(len), "{name}");
    }
    let missing = "{type: GenerateFlowFile, properties: {count: 1}}";
    let flow = putting(port, missing, "key: any/none")
        .replace("PutS3Object,", "FetchS3Object, drop: [success],");
    assert!(Scratch::with_flow(&flow).once().exits(3).stderr.contains("NoSuchKey"));
}

#[test]
#[ignore = "needs SeaweedFS and the feature `s3`"]
fn an_object_that_is_written_again_with_the_same_bytes_is_fetched_once() {
    let seaweed = Seaweed::running();
    let port = seaweed.server.port;
    let down = Scratch::with_flow(&fetching(port, "again/", SAVE));
    for text in ["first", "first", "other"] {
        let make = format!("{{type: GenerateFlowFile, properties: {{count: 1, text: {text}}}}}");
        Scratch::with_flow(&putting(port, &make, "key: again/a")).once().exits(0);
        down.once().exits(0);
    }
    assert_eq!(down.lines("all"), ["first", "other"]);
}

#[test]
#[ignore = "needs SeaweedFS and the feature `s3`"]
fn archiving_by_the_example_makes_one_gzipped_object_for_each_kind() {
    let seaweed = Seaweed::running();
    let scratch = Scratch::new();
    scratch.write(
        "in/a.jsonl",
        "{\"kind\":\"a\",\"n\":1}\n{\"kind\":\"b\"}\n{\"kind\":\"a\",\"n\":2}\n",
    );
    let mut command = scratch.command();
    command
        .args(["run", "--once"])
        .arg(repo("flows/archive-to-s3.yaml"))
        .args(["-p", "input=in", "-p"]);
    command.arg(format!("endpoint=http://127.0.0.1:{}", seaweed.server.port));
    command.env("AWS_ACCESS_KEY_ID", ACCESS_KEY).env("AWS_SECRET_ACCESS_KEY", SECRET_KEY);
    Output::of(&mut command).exits(0);
    assert_eq!(seaweed.keys("events"), ["events/a", "events/b"]);
    // Down through the year, the month and the day.
    let key = (0..4).fold("events/a".to_owned(), |folder, _| seaweed.keys(&folder).remove(0));
    let mut text = String::new();
    flate2::read::GzDecoder::new(&*seaweed.get(&key)).read_to_string(&mut text).unwrap();
    assert_eq!(text, "{\"kind\":\"a\",\"n\":1}\n{\"kind\":\"a\",\"n\":2}");
    assert_eq!(scratch.verified(), ["compress", "extract", "merge", "split"]);
}
