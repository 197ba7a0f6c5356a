//! ListenHTTP, RespondHTTP, InvokeHTTP and PollHTTP.

mod checks;
mod client;
mod denials;
mod invoke;
mod items;
mod listen;
pub mod mock;
mod origins;
mod poll;
mod positions;
mod reload;
mod replies;
mod reply_checks;
mod secrets;
mod signatures;
pub mod wire;

use crate::running::Running;
use crate::support::Scratch;

/// Appends each content to `all` as a line.
pub const SAVE: &str = r#"{type: PutFile, properties: {directory: ., filename: all, if_exists: append, terminator: "\n"}}"#;

/// A flow whose source `take` feeds [`SAVE`]. With `line`, that text is saved in place of the content.
pub fn saving(source: &str, line: Option<&str>) -> String {
    let text = line.map_or("UpdateAttribute, properties: {set: {seen: yes}}".into(), |line| {
        format!("ReplaceText, properties: {{text: {line:?}}}")
    });
    format!(
        "
processors:
  take: {source}
  text: {{type: {text}}}
  save: {SAVE}
connections: [{{from: take, to: text}}, {{from: text, to: save}}]
"
    )
}

fn listener(port: u16, more: &str) -> String {
    format!("{{type: ListenHTTP, properties: {{address: {port}, {more}}}}}")
}

/// A flow whose listener `take` holds its requests for `steps`, which has a step on each line.
/// `links` are the connections, as in `take>work work.failure>refuse`.
fn replying(port: u16, more: &str, steps: &str, links: &str) -> String {
    let mut flow =
        format!("processors:\n  take: {}\n", listener(port, &format!("reply: true, {more}")));
    for step in steps.lines() {
        flow += &format!("  {}\n", step.trim());
    }
    flow += "connections:\n";
    for link in links.split_whitespace() {
        let (from, to) = link.split_once('>').unwrap();
        flow += &format!("  - {{from: {from}, to: {to}}}\n");
    }
    flow
}

fn listening(scratch: &Scratch) -> Running<'_> {
    let mut engine = scratch.start(&[]);
    engine.until_logged("listening on");
    engine
}

/// Asserts that no file below the folder, the store's and the log included, holds `secret`.
#[track_caller]
pub fn assert_nowhere(scratch: &Scratch, secret: &str) {
    for file in scratch.files("") {
        let bytes = std::fs::read(scratch.path().join(&file)).unwrap_or_default();
        assert!(memchr::memmem::find(&bytes, secret.as_bytes()).is_none(), "{file} has the secret");
    }
}
