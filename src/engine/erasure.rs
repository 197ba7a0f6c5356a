//! Erasure at start-up: finishes a purge that a crash interrupted. In the store of an older
//! release, erases everything that it purged, and the passwords that it recorded.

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

/// A source's position has a field `of`, which may hold a URL.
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
        tracing::warn!(
            "cannot erase purged data, so the store's files may hold it until the next start: {error}"
        );
    }
}
