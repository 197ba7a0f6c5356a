//! The calls on one stream. A key-value bucket and an object store are streams too.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::Nats;
use super::link::NatsLink;
use crate::processor::{Error, Result};

#[derive(Clone)]
pub(super) struct NatsStream {
    pub link: Arc<NatsLink>,
    pub name: String,
}

#[derive(Deserialize)]
pub(super) struct StreamInfo {
    /// This distinguishes it from an earlier stream of the same name.
    #[serde(default)]
    pub created: String,
    config: Settings,
    pub state: StreamState,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Settings {
    subjects: Vec<String>,
    retention: String,
    mirror: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
pub(super) struct StreamState {
    pub messages: u64,
    pub bytes: u64,
    pub first_seq: u64,
    pub last_seq: u64,
    /// Only those that were asked for.
    #[serde(default)]
    pub subjects: BTreeMap<String, u64>,
}

pub(super) struct StoredMessage {
    pub sequence: u64,
    pub subject: String,
    /// In nanoseconds since 1970.
    pub time: u64,
    /// As they were sent.
    pub headers: Vec<u8>,
    pub payload: Vec<u8>,
}

impl StreamInfo {
    /// Whether only its limits, and never an acknowledgement, make it drop a message.
    pub fn keeps_what_is_read(&self) -> bool {
        self.config.retention == "limits"
    }

    /// Whether each of its numbers is surely a message that matches one of `filters`. A mirror
    /// skips the numbers of what it does not copy.
    pub fn is_all_within(&self, filters: &[&str]) -> bool {
        let Settings { subjects, mirror, .. } = &self.config;
        let are_named = !subjects.is_empty() && subjects.iter().all(|it| filters.contains(&&**it));
        mirror.is_none() && (filters.contains(&">") || are_named)
    }
}

impl StreamState {
    /// No message up to this number is left.
    pub fn dropped_until(&self) -> u64 {
        if self.messages == 0 { self.last_seq } else { self.first_seq.saturating_sub(1) }
    }

    pub fn has_gaps(&self) -> bool {
        self.dropped_until() + self.messages != self.last_seq
    }
}

impl NatsStream {
    /// `None` if there is no such stream.
    pub fn state(&self) -> Result<Option<StreamState>> {
        Ok(self.info(Value::Null)?.map(|it| it.state))
    }

    pub fn describe(&self) -> Result<StreamInfo> {
        self.info(Value::Null)?.ok_or_else(|| self.missing())
    }

    pub fn missing(&self) -> Error {
        self.link.error(format!("there is no stream `{}`", self.name))
    }

    /// The subjects that match `filter` and have messages.
    pub fn subjects(&self, filter: &str) -> Result<Vec<String>> {
        let found = self.info(json!({"subjects_filter": filter}))?;
        Ok(found.into_iter().flat_map(|it| it.state.subjects.into_keys()).collect())
    }

    fn info(&self, body: Value) -> Result<Option<StreamInfo>> {
        self.link.ask(&format!("STREAM.INFO.{}", self.name), body)
    }

    /// Creates the stream with the settings in `config`, unless it exists.
    pub fn ensure(&self, service: &Nats, mut config: Value) -> Result<()> {
        if self.state()?.is_some() {
            return Ok(());
        }
        config["name"] = json!(self.name);
        config["storage"] = json!("file");
        config["num_replicas"] = json!(service.replicas);
        // At a limit that someone sets later, it must refuse what is new and not drop what is old.
        config["discard"] = json!("new");
        match self.link.ask::<IgnoredAny>(&format!("STREAM.CREATE.{}", self.name), config) {
            // Another engine may have been first.
            Err(error) => self.state()?.map(drop).ok_or(error),
            Ok(_) => Ok(()),
        }
    }

    /// The latest message with `subject`.
    pub fn last(&self, subject: &str) -> Result<Option<StoredMessage>> {
        self.get(json!({"last_by_subj": subject}))
    }

    /// The first message with `subject` after number `sequence`.
    pub fn next(&self, subject: &str, sequence: u64) -> Result<Option<StoredMessage>> {
        self.get(json!({"next_by_subj": subject, "seq": sequence + 1}))
    }

    /// The stream's leader answers this, so it is never stale as a direct read can be.
    fn get(&self, which: Value) -> Result<Option<StoredMessage>> {
        #[derive(Deserialize)]
        struct Reply {
            message: Encoded,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Encoded {
            seq: u64,
            subject: String,
            time: String,
            hdrs: String,
            data: String,
        }
        let found = self.link.ask(&format!("STREAM.MSG.GET.{}", self.name), which)?;
        let Some(Reply { message }) = found else { return Ok(None) };
        let decode = |text| BASE64_STANDARD.decode(text).map_err(|it| self.link.error(it));
        Ok(Some(StoredMessage {
            sequence: message.seq,
            subject: message.subject,
            time: message.time.parse().map_or(0, |it: jiff::Timestamp| it.as_nanosecond() as u64),
            headers: decode(message.hdrs)?,
            payload: decode(message.data)?,
        }))
    }

    /// Deletes the messages that match `filter`: all, or those before a number.
    pub fn purge(&self, filter: &str, before: Option<u64>) -> Result<()> {
        let body = json!({"filter": filter, "seq": before.unwrap_or(0)});
        self.link.ask::<IgnoredAny>(&format!("STREAM.PURGE.{}", self.name), body).map(drop)
    }
}
