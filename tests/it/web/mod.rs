//! ListenHTTP, InvokeHTTP and PollHTTP.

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
mod secrets;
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
