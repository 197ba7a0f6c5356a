//! `via`, `lease`, ConsumeNats and PublishNats, against a real server on loopback.

mod connectors;
mod edits;
mod key_checks;
mod keys;
mod lease;
mod limits;
mod offline;
mod via;

use std::collections::BTreeSet;
use std::process::Command;

use async_nats::{Client, ConnectOptions, HeaderMap};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::servers::{Server, free_port, installed};
use crate::support::Scratch;

struct Broker {
    server: Server,
    runtime: Runtime,
    folder: Scratch,
}

impl Broker {
    fn start() -> Self {
        Self::with(Scratch::new(), "")
    }

    /// `settings` are lines of the server's configuration, whose paths start at `folder`.
    fn with(folder: Scratch, settings: &str) -> Self {
        let (mut command, port) = (Command::new(installed("nats-server")), free_port());
        let storage =
            if settings.starts_with("jetstream") { "" } else { "jetstream {store_dir: js}" };
        let config = format!("listen: 127.0.0.1:{port}\n{storage}\n{settings}");
        command.arg("-c").arg(folder.write("nats.conf", config)).current_dir(folder.path());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        Self { server: Server::start(command, port, &folder), runtime, folder }
    }

    fn url(&self) -> String {
        format!("nats://127.0.0.1:{}", self.server.port)
    }

    /// A flow's body that has this broker as `bus`, with `more` properties.
    fn flow(&self, more: &str, rest: &str) -> String {
        let url = self.url();
        format!("services: {{bus: {{type: Nats, properties: {{url: '{url}', {more}}}}}}}{rest}")
    }

    fn client<T>(&self, work: impl AsyncFnOnce(Client) -> T) -> T {
        let options = ConnectOptions::new().request_timeout(None).max_reconnects(1);
        self.runtime.block_on(async { work(options.connect(self.url()).await.unwrap()).await })
    }

    fn api(&self, call: &str, body: Value) -> Value {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let reply =
            self.client(async |it| it.request(format!("$JS.API.{call}"), body.into()).await);
        serde_json::from_slice(&reply.unwrap().payload).unwrap()
    }

    fn create(&self, stream: &str, subjects: &str) {
        let config = json!({"name": stream, "subjects": [subjects], "max_msg_size": 100_000});
        assert_eq!(self.api(&format!("STREAM.CREATE.{stream}"), config)["error"], Value::Null);
    }

    fn publish(&self, subject: &str, headers: &HeaderMap, payloads: &[String]) {
        self.client(async |client| {
            for payload in payloads {
                let (subject, payload) = (subject.to_owned(), payload.clone().into());
                client.request_with_headers(subject, headers.clone(), payload).await.unwrap();
            }
        });
    }

    /// The first stream whose name starts so; null if there is none.
    fn stream(&self, start: &str) -> Value {
        let all = self.api("STREAM.LIST", Value::Null);
        let is_it = |it: &&Value| it["config"]["name"].as_str().unwrap().starts_with(start);
        all["streams"].as_array().into_iter().flatten().find(is_it).cloned().unwrap_or_default()
    }

    /// Empties the stream whose name starts so, as a kill at the wrong moment does: the files with
    /// these `extensions` have no bytes, and its consumers keep their places.
    fn lose_count(&mut self, start: &str, extensions: &[&str]) {
        let name = self.stream(start)["config"]["name"].as_str().unwrap().to_owned();
        self.server.end(rustix::process::Signal::INT);
        let messages = self.folder.path().join(format!("js/jetstream/$G/streams/{name}/msgs"));
        for file in std::fs::read_dir(messages).unwrap().map(|it| it.unwrap().path()) {
            if extensions.iter().any(|it| file.extension().unwrap_or_default() == *it) {
                std::fs::write(file, "").unwrap();
            }
        }
        self.server.restart();
    }

    fn holds(&self, start: &str) -> u64 {
        self.stream(start)["state"]["messages"].as_u64().unwrap_or(0)
    }

    /// The consumer of the `via` whose stream's name starts so.
    fn engines(&self, start: &str) -> Value {
        let name = self.stream(start)["config"]["name"].as_str().unwrap_or("none").to_owned();
        self.api(&format!("CONSUMER.INFO.{name}.engines"), Value::Null)
    }
}

/// The whole lines that all of `nodes` have in `file`, repeats included.
fn lines(nodes: &[&Scratch], file: &str) -> Vec<String> {
    let text =
        |node: &&Scratch| std::fs::read_to_string(node.path().join(file)).unwrap_or_default();
    let whole = |text: String| {
        let lines = text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'));
        lines.map(String::from).collect::<Vec<_>>()
    };
    nodes.iter().map(text).flat_map(whole).collect()
}

fn distinct(nodes: &[&Scratch], file: &str) -> BTreeSet<usize> {
    lines(nodes, file).iter().map(|line| line.parse().unwrap()).collect()
}
