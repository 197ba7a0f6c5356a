//! FlowFiles that are too large for a message, in a bucket of the broker's object store.
//!
//! The layout is the one that all NATS clients read. The client's own calls are not used, since
//! they name chunks at random, so that nobody can tell whose a half-written object is; and they
//! leave a marker for each deleted one, for ever. Here an object's name starts with the id of the
//! store that wrote it, and that store alone decides whether it was abandoned.

use std::io::Read;

use base64::prelude::{BASE64_URL_SAFE, Engine};
use serde::Deserialize;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::connectors::nats::Nats;
use crate::connectors::nats::link::Outgoing;
use crate::connectors::nats::stream::NatsStream;
use crate::model::StoreId;
use crate::processor::{Error, Result};

/// The size of a chunk, if the server allows it.
const CHUNK_BYTES: usize = 512 << 10;
/// How many chunks are published before their receipts are read.
const CHUNKS_IN_FLIGHT: usize = 8;

pub(super) struct Objects {
    pub stream: NatsStream,
    bucket: String,
}

#[derive(Deserialize)]
pub(super) struct ObjectInfo {
    pub size: u64,
    chunks: u64,
    digest: String,
}

impl Objects {
    /// The bucket for the objects of `queue`.
    pub fn of(queue: &NatsStream) -> Self {
        let stream = NatsStream { link: queue.link.clone(), name: format!("OBJ_{}", queue.name) };
        Self { stream, bucket: queue.name.clone() }
    }

    /// A name that no attempt has had, so that no upload touches an object that is being read.
    pub fn new_name(store: StoreId) -> String {
        format!("{}{}", owner(store), uuid::Uuid::new_v4().simple())
    }

    /// The objects that `store` has written, whole or not.
    pub fn written_by(&self, store: StoreId) -> Result<Vec<String>> {
        let subjects = self.stream.subjects(&self.chunks("*"))?;
        let owner = owner(store);
        let names = subjects.iter().filter_map(|subject| subject.rsplit('.').next());
        Ok(names.filter(|name| name.starts_with(&owner)).map(Into::into).collect())
    }

    pub fn put(&self, service: &Nats, name: &str, mut bytes: impl Read) -> Result<()> {
        let subjects = [self.chunks(">"), format!("$O.{}.M.>", self.bucket)];
        let config = json!({"subjects": subjects, "allow_rollup_hdrs": true, "allow_direct": true});
        self.stream.ensure(service, config)?;
        let link = &self.stream.link;
        let most = link.room_beside(&Default::default()).min(CHUNK_BYTES);
        let mut hash = Sha256::new();
        let mut size = 0u64;
        let mut chunks = 0u64;
        let mut window = Vec::new();
        loop {
            let mut chunk = Vec::with_capacity(most);
            let is_last = bytes.by_ref().take(most as u64).read_to_end(&mut chunk)? < most;
            if !chunk.is_empty() {
                hash.update(&chunk);
                size += chunk.len() as u64;
                chunks += 1;
                window.push(Outgoing::plain(self.chunks(name), chunk));
            }
            if is_last || window.len() == CHUNKS_IN_FLIGHT {
                let mut receipts = Vec::new();
                link.publish_all(std::mem::take(&mut window), |_, it| receipts.push(it))?;
                receipts.into_iter().try_for_each(|receipt| link.accepted(receipt).map(drop))?;
            }
            if is_last {
                break;
            }
        }
        let description = json!({
            "name": name, "bucket": self.bucket, "nuid": name, "size": size, "chunks": chunks,
            "digest": digest(hash), "mtime": jiff::Timestamp::now().to_string(),
        });
        let message = Outgoing::plain(self.description(name), description.to_string());
        link.accepted(link.publish(message)?).map(drop)
    }

    /// A missing object is bad data.
    pub fn describe(&self, name: &str) -> Result<ObjectInfo> {
        let stored = self.stream.last(&self.description(name))?;
        stored.and_then(|it| serde_json::from_slice(&it.payload).ok()).ok_or_else(|| lost(name))
    }

    /// Hands `take` one chunk after another. A missing or damaged chunk is bad data.
    pub fn get(
        &self,
        name: &str,
        description: &ObjectInfo,
        mut take: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let subject = self.chunks(name);
        let mut hash = Sha256::new();
        let mut sequence = 0;
        for _ in 0..description.chunks {
            let chunk = self.stream.next(&subject, sequence)?.ok_or_else(|| lost(name))?;
            hash.update(&chunk.payload);
            take(&chunk.payload)?;
            sequence = chunk.sequence;
        }
        if digest(hash) == description.digest { Ok(()) } else { Err(lost(name)) }
    }

    /// The chunks go last, since they are what [`Self::written_by`] finds.
    pub fn delete(&self, name: &str) -> Result<()> {
        self.stream.purge(&self.description(name), None)?;
        self.stream.purge(&self.chunks(name), None)
    }

    fn chunks(&self, name: &str) -> String {
        format!("$O.{}.C.{name}", self.bucket)
    }

    fn description(&self, name: &str) -> String {
        format!("$O.{}.M.{}", self.bucket, BASE64_URL_SAFE.encode(name))
    }
}

fn owner(store: StoreId) -> String {
    format!("{:016x}-", store.0)
}

fn digest(hash: Sha256) -> String {
    format!("SHA-256={}", BASE64_URL_SAFE.encode(hash.finalize()))
}

fn lost(name: &str) -> Error {
    Error::BadData(format!("the content, the object {name}, is missing or damaged on the broker"))
}
