//! `run --listen`, through the binary and a socket on loopback.

mod api;
mod guards;
mod metrics;

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use serde_json::Value;

use crate::running::Running;
use crate::support::Scratch;

const PARKED: &str = "t/make.success:park";
const DEAD: &str = "t/parse.failure";
/// Thirty FlowFiles that fill their queue, and three dead letters.
const FLOW: &str = "
parameters:
  password: {type: secret, default: hunter2-marker}
processors:
  make: {type: GenerateFlowFile, properties: {count: 30, text: 'n${generate.index}'}}
  park: {type: Hold}
  bad: {type: GenerateFlowFile, properties: {count: 3, text: '<b>not json</b>'}}
  parse: {type: EvaluateJsonPath, properties: {attributes: {total: $.total}}}
  end: {type: Discard}
connections:
  - {from: make, to: park, swap_threshold: 10, back_pressure: {count: 30}}
  - {from: bad, to: parse}
  - {from: parse, to: end}
";

#[derive(Clone)]
pub struct Client {
    /// As the engine printed it.
    pub link: String,
    pub address: String,
    token: String,
}

pub struct Response {
    status: u16,
    head: String,
    body: Vec<u8>,
}

/// Starts `flow.yaml` on a free port, with a token of the engine's choice unless `command` has one.
pub fn listen<'a>(scratch: &'a Scratch, command: &mut Command) -> (Running<'a>, Client) {
    let mut engine = scratch.spawn(command.args(["--listen", "0"]));
    engine.until(|| scratch.read(".stdout").ends_with('\n'));
    let link = scratch.read(".stdout").split_whitespace().last().unwrap().to_owned();
    let (address, key) = link.strip_prefix("http://").unwrap().split_once('/').unwrap();
    let token = key.trim_start_matches("#token=").into();
    (engine, Client { address: address.into(), token, link })
}

pub fn run(scratch: &Scratch) -> Command {
    let mut command = scratch.command();
    command.args(["run", "flow.yaml"]).env_remove("FLOWFILE_TOKEN");
    command
}

/// An engine on [`FLOW`] that has done all that it can.
fn settled(scratch: &Scratch) -> (Running<'_>, Client) {
    scratch.flow(FLOW);
    let (mut engine, client) = listen(scratch, &mut run(scratch));
    engine.until(|| {
        let processors = &client.get("/api/status").json()["processors"];
        processors[0]["sent"]["success"] == 30 && processors[3]["dead_letters"] == 3
    });
    (engine, client)
}

impl Client {
    /// With only these headers, and our `Host` unless they have one.
    fn send(&self, line: &str, headers: &[&str], body: &str) -> Response {
        let mut request = format!("{line} HTTP/1.1\r\nConnection: close\r\n");
        if !headers.iter().any(|it| it.starts_with("Host:")) {
            request += &format!("Host: {}\r\n", self.address);
        }
        request.extend(headers.iter().map(|it| format!("{it}\r\n")));
        request += &format!("Content-Length: {}\r\n\r\n{body}", body.len());
        let (mut stream, mut reply) = (TcpStream::connect(&self.address).unwrap(), Vec::new());
        stream.write_all(request.as_bytes()).unwrap();
        stream.read_to_end(&mut reply).unwrap();
        let end = memchr::memmem::find(&reply, b"\r\n\r\n").unwrap() + 4;
        let (body, head) = (reply.split_off(end), String::from_utf8(reply).unwrap());
        Response { status: head[9..12].parse().unwrap(), head, body }
    }

    fn bearer(&self) -> String {
        format!("Authorization: Bearer {}", self.token)
    }

    pub fn get(&self, path: &str) -> Response {
        self.send(&format!("GET {path}"), &[&self.bearer()], "")
    }

    fn post(&self, path: &str, body: Value) -> Response {
        let headers = [&self.bearer(), "Content-Type: application/json"];
        self.send(&format!("POST {path}"), &headers, &body.to_string())
    }
}

impl Response {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.text());
        serde_json::from_slice(&self.body).unwrap()
    }

    #[track_caller]
    fn fails(&self, status: u16, cause: &str) {
        assert_eq!(self.status, status, "{}", self.text());
        let reply: Value = serde_json::from_slice(&self.body).unwrap();
        assert!(reply["error"].as_str().unwrap().contains(cause), "{reply}");
    }
}
