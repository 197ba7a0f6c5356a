//! What is erased when a store is opened: a purge that a crash cut short, and in the store of an
//! older release, all that it purged and the passwords that it kept.

use serde_json::Value;

use super::version;
use crate::flow::credentials;
use crate::processor::state::{from_json, to_json};
use crate::store::{self, Redaction, Store};

/// Takes passwords out of the flows, the positions and the URLs that an older release recorded.
pub(crate) const REDACTION: Redaction = Redaction {
    state: |key, value| version::redacted(key, value).or_else(|| redacted_position(key, value)),
    place: credentials::hide,
};

/// A source's position names what it is `of`, which may be a URL.
fn redacted_position(key: &[u8], value: &[u8]) -> Option<Vec<u8>> {
    let mut position: Value = key.ends_with(b"position").then(|| from_json(value).ok())??;
    let of = position.get("of")?.as_str()?;
    position["of"] = Some(credentials::hide(of)).filter(|hidden| hidden != of)?.into();
    Some(to_json(&position))
}

/// Call it before anything else uses the store.
pub(crate) fn finish_if_due(store: &Store) {
    let finish = || -> store::Result<()> {
        if store.is_erasure_due()? {
            store.redact_state(REDACTION, jiff::Timestamp::now().as_millisecond())?;
            store.begin_erasure()?.finish(REDACTION)?;
        }
        Ok(())
    };
    // Starting needs no room. A store that has stopped says so at its next use.
    if let Err(error) = finish() {
        tracing::warn!("purged data may be in the store's files until the next start: {error}");
    }
}
