//! The calls on one stream. A key-value bucket and an object store are streams too.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::Nats;
use super::link::Link;
use crate::processor::Result;

#[derive(Clone)]
pub(super) struct Stream {
    pub link: Arc<Link>,
    pub name: String,
}

#[derive(Default, Deserialize)]
pub(super) struct State {
    pub messages: u64,
    pub bytes: u64,
    pub first_seq: u64,
    pub last_seq: u64,
    /// Only those that were asked for.
    #[serde(default)]
    pub subjects: BTreeMap<String, u64>,
}

pub(super) struct Stored {
    pub sequence: u64,
    pub payload: Vec<u8>,
}

impl Stream {
    /// `None` if there is no such stream.
    pub fn state(&self) -> Result<Option<State>> {
        self.info(Value::Null)
    }

    /// The subjects that match `filter` and have messages.
    pub fn subjects(&self, filter: &str) -> Result<Vec<String>> {
        let state = self.info(json!({"subjects_filter": filter}))?;
        Ok(state.unwrap_or_default().subjects.into_keys().collect())
    }

    fn info(&self, body: Value) -> Result<Option<State>> {
        #[derive(Deserialize)]
        struct Info {
            state: State,
        }
        let info: Option<Info> = self.link.ask(&format!("STREAM.INFO.{}", self.name), body)?;
        Ok(info.map(|info| info.state))
    }

    /// Makes it with the settings in `config`, unless it is there.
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
    pub fn last(&self, subject: &str) -> Result<Option<Stored>> {
        self.get(json!({"last_by_subj": subject}))
    }

    /// The first message with `subject` after number `sequence`.
    pub fn next(&self, subject: &str, sequence: u64) -> Result<Option<Stored>> {
        self.get(json!({"next_by_subj": subject, "seq": sequence + 1}))
    }

    /// The stream's leader answers this, so it is never stale as a direct read can be.
    fn get(&self, which: Value) -> Result<Option<Stored>> {
        #[derive(Deserialize)]
        struct Found {
            message: Encoded,
        }
        #[derive(Deserialize)]
        struct Encoded {
            seq: u64,
            #[serde(default)]
            data: String,
        }
        let found = self.link.ask(&format!("STREAM.MSG.GET.{}", self.name), which)?;
        let Some(Found { message }) = found else { return Ok(None) };
        let payload = BASE64_STANDARD.decode(message.data).map_err(|it| self.link.fault(it))?;
        Ok(Some(Stored { sequence: message.seq, payload }))
    }

    /// Deletes the messages that match `filter`: all, or those before a number.
    pub fn purge(&self, filter: &str, before: Option<u64>) -> Result<()> {
        let body = json!({"filter": filter, "seq": before.unwrap_or(0)});
        self.link.ask::<IgnoredAny>(&format!("STREAM.PURGE.{}", self.name), body).map(drop)
    }
}
