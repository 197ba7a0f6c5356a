//! The key-value bucket that holds the leases, and the owners of partitions.

use std::task::Waker;

use serde::de::DeserializeOwned;
use serde_json::json;

use super::Nats;
use super::link::{NatsLink, Outgoing};
use super::stream::NatsStream;
use crate::processor::Result;

/// JetStream's two codes for a key that has another revision than was expected.
const WRONG_REVISION: [u32; 2] = [10071, 10164];

#[derive(Clone)]
pub(super) struct Bucket {
    pub stream: NatsStream,
    name: String,
}

impl Bucket {
    /// Connects, and creates the bucket if it does not exist. The flow calls the service `called`.
    pub fn open(service: &Nats, called: &str, waker: &Waker) -> Result<Self> {
        let link = NatsLink::connect(service, called, waker)?.into();
        let name = format!("{}_leases", service.prefix);
        let stream = NatsStream { link, name: format!("KV_{name}") };
        let config = json!({
            "subjects": [format!("$KV.{name}.>")], "max_msgs_per_subject": 1,
            "allow_rollup_hdrs": true, "deny_delete": true,
        });
        stream.ensure(service, config)?;
        Ok(Self { stream, name })
    }

    /// The subject of the key `token`.
    pub fn key(&self, token: &str) -> String {
        format!("$KV.{}.{token}", self.name)
    }

    /// The revision of `key`, and its JSON value. A key that is absent has the default value.
    pub fn read<T: Default + DeserializeOwned>(&self, key: &str) -> Result<(u64, T)> {
        let stored = self.stream.last(key)?;
        let revision = stored.as_ref().map_or(0, |it| it.sequence);
        // A key that was deleted has an empty value.
        let value = stored.filter(|it| !it.payload.is_empty());
        let value = value.map_or(Ok(T::default()), |it| serde_json::from_slice(&it.payload));
        let unreadable =
            |why| self.stream.link.error(format!("the key {key} cannot be read: {why}"));
        Ok((revision, value.map_err(unreadable)?))
    }

    /// Sets `key`, and returns its new revision, unless it no longer had `revision`.
    pub fn swap(&self, key: &str, value: Vec<u8>, revision: u64) -> Result<Option<u64>> {
        let link = &self.stream.link;
        let mut message = Outgoing::plain(key.into(), value);
        message.headers.insert("Nats-Expected-Last-Subject-Sequence", revision.to_string());
        match link.publish(message)? {
            Err(refusal) if WRONG_REVISION.contains(&refusal.err_code) => Ok(None),
            receipt => link.accepted(receipt).map(Some),
        }
    }
}
